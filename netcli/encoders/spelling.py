"""Telling when two cells, such as `Yes` and `yes.`, spell one value."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

import numpy as np

from netcli.encoders.warnings import Decision
from netcli.errors import quoted
from netcli.readers.column import Column, canonical

# What makes no difference between two spellings. `exact`: nothing, but `7.0` is `7`. `cased`:
# quotes, spacing and a trailing period. `loose`: case too. `truth`: `yes` is also `true` and `1`.
Matching = Literal["exact", "cased", "loose", "truth"]

TRUTHS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1, "n": 0, "y": 1}
MAX_SYMBOL_LENGTH = 4  # of a word such as `mW`, whose odd capital is meant

_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_QUOTED = re.compile(r"""b?(['"])(.+)\1""")
_SPARE = re.compile(r"(?<!\w) | (?!\w)|(?<=[^.])\.$")  # spaces beside a sign, and the last period
_LETTER_CODE = re.compile(r"[^\W\d]|(?:([a-z])(?:/?\1)+)+", re.IGNORECASE)  # `a`, `Aa` or `AaBb`


def unquote(text: str) -> str:
    """Return the text within `'yes'`, as ARFF writes it, or within `b'yes'`, as Python does."""
    return match[2].strip() if (match := _QUOTED.fullmatch(text)) else text


def normalise(text: str, matching: Matching = "loose") -> str:
    """Return what all the spellings of one value have in common."""
    if matching != "exact" and not (text.isalnum() and text.isascii()):
        text = _SPARE.sub("", " ".join(unicodedata.normalize("NFKC", unquote(text)).split()))
    text = canonical(text)
    if matching in ("exact", "cased"):
        return text
    text = text.casefold()
    return str(TRUTHS.get(text, text)) if matching == "truth" else text


def are_truths(texts: Iterable[str]) -> bool:
    """Whether all that are not empty spell a truth value, and some do so in words."""
    filled = set()
    for text in filter(None, texts):
        if (word := normalise(text)) not in TRUTHS:
            return False
        filled.add(word)
    return not filled <= {"0", "1"}


def choose_matching(texts: Collection[str], merges: bool | None = None) -> Matching:
    """Return how to match a column's distinct `texts`. `merges` is the config's choice, if any."""
    if merges is False:
        return "exact"
    groups: dict[str, set[str]] = {}
    for text in filter(None, texts):
        groups.setdefault(normalise(text), set()).add(normalise(text, "cased"))
    if are_truths(groups) and len(groups) > 2:
        return "truth"
    if merges or any(len(x) <= len(groups) <= 3 and x <= groups.keys() for x in _INITIALS):
        return "loose"
    judged = [group for group in groups.values() if len(group) > 1] or list(groups.values())
    cased = sum(any(map(_case_matters, group)) for group in judged)
    return "cased" if cased > len(judged) / 2 else "loose"


def group_spellings(column: Column, matching: Matching) -> list[list[str]]:
    """Return the spellings of each value, the commonest first. A tie goes to the earliest."""
    texts, codes = column.factorize()
    if len({normalise(text, matching) for text in texts}) == len(texts):
        return [[text] for text in texts]
    first_rows = np.full(len(texts), len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    counts, sizes = Counter[str](), np.bincount(codes).tolist()
    for text, size in zip(texts, sizes, strict=True):
        counts[canonical(text)] += size  # so that `7` and `7.0` tie
    groups: dict[str, list[str]] = {}
    for at in first_rows.argsort().tolist():
        groups.setdefault(normalise(texts[at], matching), []).append(texts[at])
    return [sorted(group, key=lambda x: -counts[canonical(x)]) for group in groups.values()]


def describe_merges(column: Column, matching: Matching) -> Iterator[Decision]:
    """Give an example of spellings that were merged, or else of some that were kept apart."""
    if matching == "exact":
        return
    for first, *others in group_spellings(column, "loose" if matching == "cased" else matching):
        if other := next((x for x in others if canonical(x) != canonical(first)), None):
            is_merged = normalise(first, matching) == normalise(other, matching)
            template = (
                "spellings such as {example} are one value in {column}; "
                "`categories: {{merge_spellings: false}}` keeps them apart"
                if is_merged
                else "codes such as {example} are different values in {column}; "
                "`categories: {{merge_spellings: true}}` merges them"
            )
            yield Decision(template, column.name, example=f"{quoted(first)} and {quoted(other)}")
            return


def _case_matters(text: str) -> bool:
    """Whether the text is a letter, a genotype, or a code with capitals where no word has them."""
    is_odd = text not in (text.lower(), text.upper(), text.title(), text.capitalize())
    is_code = len(text) <= MAX_SYMBOL_LENGTH or (text.isalnum() and not text.isalpha())
    return bool(_LETTER_CODE.fullmatch(text)) or (is_odd and is_code)
