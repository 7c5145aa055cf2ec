"""Deciding whether a column holds numbers, and reading it as numbers."""

import re
from collections import Counter

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.errors import InputError, Problem, counted, input_error, listed

# Among numbers these mean "missing", in any case. Among words they are words: `NA` is a region.
GAP_MARKERS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."})

MAX_CODES = 20  # a column with more distinct numbers than this is a measurement
MIN_WORD_SHARE = 0.1  # fewer words than this among numeric codes are taken for slips
MIN_WORDS = 3

# A number dressed for people: `1,5`, `1 200`, `$3.50`, `12%`, `(40)`, or with a typeset minus.
_DRESSED_NUMBER = re.compile(
    r"[-+\u2212($€£¥'\s]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-%$€£¥)\s]*"
)
_UNIT = re.compile("[%$€£¥]")


class StrayCellError(InputError):
    """A cell that does not suit its column, and that a config could list under `missing`."""


def unit_of(text: str) -> str:
    """The percent or currency sign of a number that has one."""
    found = _UNIT.search(text)
    return found[0] if found and _DRESSED_NUMBER.fullmatch(text) else ""


def without_gaps(column: Column) -> Column:
    """The column with the usual markers of a missing number taken as missing."""
    words, _ = column.take(column.words).coded()
    return column.without(word for word in words if word.lower() in GAP_MARKERS)


def is_all_numbers(column: Column) -> bool:
    return not len(without_gaps(column).words)


def is_meant_as_numbers(column: Column) -> bool:
    """Whether most cells are numbers, so that the others are mistakes rather than categories."""
    column = without_gaps(column)
    texts, codes = column.take(column.words).coded()
    if not texts:
        return True
    words = Counter(dict(zip(texts, np.bincount(codes).tolist(), strict=True)))
    numbers = column.numbers
    plain = numbers[~np.isnan(numbers)]
    dressed = sum(count for word, count in words.items() if _DRESSED_NUMBER.fullmatch(word))
    others = words.total() - dressed
    filled = len(plain) + words.total()
    if others > filled / 2:
        return False
    # Codes such as 1, 2, 3, `4+`: a few numbers, and words that are too common to be slips.
    has_common_words = others >= max(MIN_WORDS, MIN_WORD_SHARE * filled)
    return bool(dressed) or not has_common_words or len(np.unique(plain)) > MAX_CODES


def read_numbers(column: Column, other_hint: str = "") -> np.ndarray:
    """The column's values, with NaN where missing. Any other text is an error."""
    column = without_gaps(column)
    if len(column.words):
        raise _stray_cells(column, other_hint)
    return column.numbers


def mean_and_std(values: np.ndarray) -> tuple[float, float]:
    """What standardises `values`. Without any spread to divide by, the deviation is 1."""
    if not len(values):
        return 0.0, 1.0
    if values.min() == values.max():  # their computed deviation would be rounding error
        return float(values.flat[0]), 1.0
    return float(values.mean()), float(values.std()) or 1.0


def standardise(values: np.ndarray, mean: float, std: float) -> np.ndarray:
    """Standard scores as finite float32, with 0 (the mean) where a value is missing."""
    with np.errstate(over="ignore"):
        scores = np.asarray((values - mean) / std, np.float32)
    return scores if np.isfinite(scores).all() else np.asarray(np.nan_to_num(scores))


def _stray_cells(column: Column, other_hint: str) -> InputError:
    strays = column.take(column.words)
    texts = strays.texts()
    first = quoted(texts[0])
    message = f"{quoted(strays.name)} is a column of numbers, but {first} is not a number"
    if len(texts) > 1:
        lines = listed((str(line) for line in strays.lines[1:] if line), most=5)
        message += (
            f", nor {'is' if len(texts) == 2 else 'are'} {counted(len(texts) - 1, 'other cell')}"
        )
        message += f" (line {lines})" if lines else ""
    if _DRESSED_NUMBER.fullmatch(texts[0]):
        hint = _dressed_hint(texts[0], column)
        return input_error(message, strays.place(0), help=hint + other_hint)
    hint = f"correct the cell, or list {first} under `missing`"
    return StrayCellError(Problem(message, strays.place(0), help=hint + other_hint))


def _dressed_hint(text: str, column: Column) -> str:
    if text.startswith("(") or text.endswith("-"):
        return "write a negative number with a minus before it"
    if unit := unit_of(text):
        texts, codes = column.coded()
        is_odd = np.array([bool(each) and unit_of(each) != unit for each in texts])[codes]
        if not is_odd.any():
            return f"write every cell as a plain number, without {quoted(unit)}"
        row = int(is_odd.argmax())
        return (
            f"{quoted(unit)} is read only if every cell of the column has it, but line "
            f"{column.lines[row]} has {quoted(texts[codes[row]])}"
        )
    if "," not in text and text.count(".") < 2:
        return "write a plain number below 3.4e38"
    return (
        "to say if this is a decimal comma or a thousands separator, give the file as "
        '`{path: FILE, decimal: ","}` or `decimal: "."`'
    )
