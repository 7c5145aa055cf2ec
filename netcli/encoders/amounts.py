"""Words that stand among measurements, such as `<5`, `12 kg`, `unknown` and `#DIV/0!`."""

import math
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from netcli.encoders.spelling import normalise, unquote
from netcli.readers.column import NA_MARKERS, Column, parse_number
from netcli.readers.notation import FORMATTED_NUMBER, is_number

MIN_WORD_FRACTION = 0.1  # fewer words than this among numbers are taken for slips
MIN_UNIT_FRACTION = 0.9  # of the cells that have a unit, those that must have the same one

_PLACEHOLDER = re.compile(
    r"unk(nown)?|missing|undefined|unavailable|unspecified|tb[acd]|n\.?[ad]|n/[dk]|\\n"
    r"|not[ _](known|available|applicable|recorded|reported|measured|given|stated)|no[ _](data|answer)"
    r"|\(?(blank|null|empty)\)?|#[a-z/0]+[!?]|[-?.*#_–—]+"  # noqa: RUF001 (dashes)
)
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥~≈])\s*|(?<=\d)\+$")
_ATTACHED_UNITS = "[kmµc]?g|lbs?|oz|[kcm]m|ft|in|mi|m[lL]|cc|k?W|kWh|[kMG]?Hz|[KMG]B|°[CF]?|hp|px"
_WITH_UNIT = re.compile(rf"(\S*[\d.])(?:\s+([^\d\s][^\s]{{0,9}})|({_ATTACHED_UNITS}))")


def is_placeholder(text: str) -> bool:
    """Whether the text only says that there is no value, as `unknown` and `#DIV/0!` do."""
    return (word := normalise(text)) in NA_MARKERS or bool(_PLACEHOLDER.fullmatch(word))


def is_formatted(text: str) -> bool:
    """Whether the text is a number in a notation that needs reading, as `1,5` and `$3` are."""
    bare = text.strip("-+\u2212()%$€£¥ \u00a0")
    return bool(FORMATTED_NUMBER.fullmatch(text)) and is_number(bare)


def read_amount(text: str, unit: str = "", reads_bounds: bool = True) -> str:
    """Return the plain number in `'1.5'`, `12 kg` or `<5`, or else nothing."""
    text = _BOUND.sub("", unquote(text)) if reads_bounds else unquote(text)
    if unit and (parts := _split_unit(text))[1] == unit:
        text = parts[0]
    return "" if math.isnan(parse_number(text)) else text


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


def _split_unit(text: str) -> tuple[str, str]:
    match = _WITH_UNIT.fullmatch(text)
    if not match or math.isnan(parse_number(match[1])):
        return text, ""
    return match[1], _singular(match[2] or match[3])


def _singular(unit: str) -> str:
    return re.sub(r"(?<=\w\w)s$", "", unit.lower().rstrip("."))
