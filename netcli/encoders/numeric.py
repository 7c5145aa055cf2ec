"""Deciding whether a column holds numbers, reading it as numbers, and standardising them."""

import numpy as np

from netcli.encoders.amounts import (
    MIN_WORD_FRACTION,
    count_words,
    is_formatted,
    is_placeholder,
    read_amount,
    shared_unit,
)
from netcli.encoders.codes import has_lettered_codes
from netcli.encoders.encoder import InvalidCellError
from netcli.errors import InputError, Problem, counted, input_error, quoted
from netcli.readers.column import Column
from netcli.readers.notation import FORMATTED_NUMBER, unit_of
from netcli.readers.places import listed_lines

MAX_CODES = 20  # a column with more distinct numbers than this is a measurement
MAX_FRACTIONS = 5  # and so is one with more distinct fractions than this
MIN_WORDS = 3


def is_all_numbers(column: Column) -> bool:
    return not len(column.with_na_missing().word_rows)


def is_mostly_numbers(column: Column) -> bool:
    """Whether so many cells are numbers that the others are mistakes rather than categories."""
    if not column.cells.has_words or not (words := count_words(some := column.present_sample)):
        return True
    unit = shared_unit(some, words)
    if has_lettered_codes(some, words, unit):
        return False
    numbers = some.numbers
    amounts = {word for word in words if read_amount(word, unit)}
    distinct = np.unique(numbers[~np.isnan(numbers)])
    is_varied = len(distinct) + len(amounts) > MAX_CODES or np.sum(distinct % 1 > 0) > MAX_FRACTIONS
    formatted = sum(words[word] for word in words if is_formatted(word))
    others = words.total() - formatted
    if is_varied:
        others -= sum(words[word] for word in words if word in amounts or is_placeholder(word))
    # Codes such as 1, 2, 3, `4+`: a few numbers, and words that are too common to be typos.
    has_common_words = others >= max(MIN_WORDS, MIN_WORD_FRACTION * len(some))
    return others <= len(some) / 2 and bool(is_varied or formatted or not has_common_words)


def read_numbers(column: Column, other_hint: str = "") -> np.ndarray:
    """Return the column's values, with NaN where missing. Raise if a cell is any other text."""
    column = column.with_na_missing()
    if len(rows := column.word_rows):
        raise _not_numbers_error(column, rows, other_hint)
    return column.numbers


def mean_and_std(values: np.ndarray) -> tuple[float, float]:
    """Return what standardises `values`. If they are all equal, the deviation is 1."""
    if not len(values):
        return 0.0, 1.0
    if values.min() == values.max():  # their computed deviation would be rounding error
        return float(values.flat[0]), 1.0
    return float(values.mean()), float(values.std()) or 1.0


def standardise(values: np.ndarray, mean: float, std: float) -> np.ndarray:
    """Return standard scores as finite float32, with 0 (the mean) where a value is missing."""
    with np.errstate(over="ignore"):
        scores = np.asarray((values - mean) / std, np.float32)
    return scores if np.isfinite(scores).all() else np.asarray(np.nan_to_num(scores))


def describe_moments(mean: float, std: float) -> str:
    return f"mean {rounded(mean)}, standard deviation {rounded(std)}"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def _not_numbers_error(column: Column, rows: np.ndarray, other_hint: str) -> InputError:
    invalid = column.take(rows)
    text, place = invalid.cell(0), invalid.place(0)
    message = f"{quoted(column.name)} is a column of numbers, but {quoted(text)} is not a number"
    if others := len(rows) - 1:
        lines = listed_lines(invalid.file, invalid.lines[1:])
        message += f", nor {'is' if others == 1 else 'are'} {counted(others, 'other cell')}"
        message += f" (line {lines})" if lines else ""
    if FORMATTED_NUMBER.fullmatch(text):
        return input_error(message, place, help=_notation_hint(text, column) + other_hint)
    hint = f"correct the cell, or list {quoted(text)} under `missing`"
    return InvalidCellError(Problem(message, place, help=hint + other_hint))


def _notation_hint(text: str, column: Column) -> str:
    if text.startswith("(") or text.endswith("-"):
        return "write a negative number with a minus before it"
    if unit := unit_of(text):
        texts, codes = column.factorize()
        is_odd = np.array([bool(each) and unit_of(each) != unit for each in texts])[codes]
        if not is_odd.any():
            return f"write every cell as a plain number, without {quoted(unit)}"
        row = int(is_odd.argmax())
        return (
            f"{quoted(unit)} is read only if every cell of the column has it, but line "
            f"{column.line_name(row)} has {quoted(texts[codes[row]])}"
        )
    if "," not in text and text.count(".") < 2:
        return "write a plain number below 3.4e38"
    return (
        "to say if this is a decimal comma or a thousands separator, give the file as "
        '`{path: FILE, decimal: ","}` or `decimal: "."`'
    )
