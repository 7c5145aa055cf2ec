"""Words that stand among measurements, such as `<5`, `12 kg`, `unknown` and `#DIV/0!`."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from netcli.encoders.spelling import normalise, unquote
from netcli.readers.column import NA_MARKERS, Column, canonical, parse_number
from netcli.readers.notation import FORMATTED_NUMBER, is_number, shown_marks

DecimalMarks = Literal[".,", ",."]

MIN_WORD_FRACTION = 0.1  # fewer words than this among numbers are taken for slips
MAX_DIGITS = 38  # that float32 holds
MIN_UNIT_FRACTION = 0.9  # of the cells that have a unit, those that must have the same one

_PLACEHOLDER = re.compile(
    r"unk(nown)?|missing|undefined|unavailable|unspecified|tb[acd]|n\.?[ad]|n/[dk]|\\n"
    r"|not[ _](known|available|applicable|recorded|reported|measured|given|stated)"
    r"|no[ _](data|answer)|\(?(blank|null|empty)\)?|#[a-z/0]+[!?]|[-?.*#_–—]+"  # noqa: RUF001 (dashes)
)
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥~≈])\s*|(?<=\d)\+$")
_MULTIPLES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9"}  # all of which have the unit `k`
_ATTACHED_UNITS = "[kmµc]?g|lbs?|oz|[kcm]m|ft|in|mi|m[lL]|cc|k?Wh?|[kMG]?Hz|[KMG]B|°[CF]?|hp|[kKMB]"
_WITH_UNIT = re.compile(rf"(\S*[\d.])(?:\s+([^\d\s][^\s]{{0,9}})|({_ATTACHED_UNITS}))")


def is_placeholder(text: str) -> bool:
    """Whether the text only says that there is no value, as `unknown` and `#DIV/0!` do."""
    return (word := normalise(text)) in NA_MARKERS or bool(_PLACEHOLDER.fullmatch(word))


def is_formatted(text: str) -> bool:
    """Whether the text is a number in a notation that needs reading, as `1,5` and `$3` are."""
    bare = text.strip("-+\u2212()%$€£¥ \u00a0")
    is_huge = len(bare) > MAX_DIGITS or "e" in bare.lower()
    return bool(FORMATTED_NUMBER.fullmatch(text)) and is_number(bare) and not is_huge


def read_amount(text: str, unit: str = "", decimal: str = ".,", reads_bounds: bool = True) -> str:
    """Return the plain number in `'1.5'`, `1,200 kg`, `2.5K` or `<5`, or else nothing.

    The first of the `decimal` marks that suits the number is taken.
    """
    bare = _BOUND.sub("", unquote(text)) if reads_bounds else unquote(text)
    exponent = ""
    if unit and (parts := _split_unit(bare))[1] == unit:
        bare, exponent = parts[0], _MULTIPLES.get(bare.removeprefix(parts[0]), "")
    for mark in decimal if bare != text else "":  # a lone `1,200` is for its reader to settle
        other = "," if mark == "." else "."
        is_grouped = re.fullmatch(rf"-?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?", bare)
        plain = (bare.replace(other, "") if is_grouped else bare).replace(mark, ".")
        if not math.isnan(number := parse_number(plain + exponent)):
            return canonical(repr(number)) if exponent else plain
    return ""


def count_words(column: Column) -> Counter[str]:
    """Count the cells that are neither numbers nor missing, by their text."""
    column = column.with_na_missing()
    if not len(rows := column.word_rows):
        return Counter()
    texts, codes = column.take(rows).factorize()
    return Counter(dict(zip(texts, np.bincount(codes).tolist(), strict=True)))


def shared_unit(column: Column, words: Mapping[str, int]) -> str:
    """Return the unit of the column, if its name or enough of its cells give one.

    A few cells are no proof: `6 months` may stand among years.
    """
    units = Counter[str]()
    for word, count in words.items():
        if unit := _split_unit(word)[1]:
            units[unit] += count
    for unit, count in units.most_common(1):
        is_named = unit in map(_singular, re.split(r"[\s_()\[\],]", column.name))
        is_common = count >= MIN_WORD_FRACTION * len(column)
        if is_named or (is_common and count >= MIN_UNIT_FRACTION * units.total()):
            return unit
    return ""


def decimal_marks(words: Iterable[str]) -> DecimalMarks:
    """Return the decimal marks to try in words such as `1,5 kg`, the likelier first."""
    numbers = (_split_unit(_BOUND.sub("", word))[0] for word in words)
    return ",." if shown_marks(numbers) == "," else ".,"


def _split_unit(text: str) -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(text)
    if not match or not is_number(match[1]):
        return text, ""
    return match[1], "k" if match[3] in _MULTIPLES else _singular(match[2] or match[3])


def _singular(unit: str) -> str:
    return re.sub(r"(?<=\w\w)s$", "", unit.lower().rstrip("."))
