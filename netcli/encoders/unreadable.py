"""The few cells among dates, times or durations that are none. They count as missing."""

import re
from collections.abc import Iterator

import numpy as np

from netcli.encoders.encoder import InvalidCellError
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import Problem, listed, quoted
from netcli.readers.column import Column
from netcli.readers.places import listed_lines

MIN_READ_FRACTION = 0.8  # of a column's cells; the others are then mistakes
MAX_PLACEHOLDERS = 5  # different ones, which may then fill any number of cells
# As `unknown`, `TBD`, `0000-00-00`, `-1` and `99/99/9999` are.
_PLACEHOLDER = re.compile(r"[^1-9]*|-1|-?9{2,}(?:\W9{2,})*")


def are_placeholders(column: Column) -> np.ndarray:
    """Whether each cell, unless it is a value, only says that there is none."""
    texts, codes = column.factorize()
    return np.array([bool(_PLACEHOLDER.fullmatch(text)) for text in texts], bool)[codes]


def unread_rows(column: Column, values: np.ndarray) -> np.ndarray:
    """Return the cells that are not missing, but have NaN among `values`."""
    rows = np.flatnonzero(np.isnan(values))
    return np.asarray(rows[~column.take(rows).with_na_missing().missing]) if len(rows) else rows


def mistaken_rows(column: Column, values: np.ndarray) -> np.ndarray:
    """Return those of `unread_rows` that are no placeholders."""
    rows = unread_rows(column, values)
    return np.asarray(rows[~are_placeholders(column.take(rows))]) if len(rows) else rows


def has_few_mistakes(column: Column, values: np.ndarray) -> bool:
    read = np.count_nonzero(~np.isnan(values))
    return bool(read >= MIN_READ_FRACTION * (read + len(mistaken_rows(column, values))))


def is_mostly_read(column: Column, values: np.ndarray) -> bool:
    """Whether cells, none of them missing, are of the type that gave `values`."""
    if (is_read := ~np.isnan(values)).mean() >= MIN_READ_FRACTION:
        return True
    if not is_read.any() or not has_few_mistakes(column, values):
        return False
    others = len(column.take(np.flatnonzero(~is_read)).factorize()[0])
    return others <= MAX_PLACEHOLDERS and 2 * others < len(np.unique(values[is_read]))


def unreadable_error(invalid: Column, holds: str, hint: str) -> InvalidCellError:
    lines = listed_lines(invalid.file, invalid.lines[1:])
    message = (
        f"{quoted(invalid.name)} is a column of {holds}, but {quoted(invalid.cell(0))} is not one"
        + (f", nor is line {lines}" if lines else "")
    )
    return InvalidCellError(Problem(message, invalid.place(0), help=hint))


def require_readable(column: Column, values: np.ndarray, holds: str, hint: str) -> None:
    """Raise if the cells that have no value are too many to be slips."""
    if not has_few_mistakes(column, values):
        raise unreadable_error(column.take(mistaken_rows(column, values)), holds, hint)


def unread_warnings(column: Column, values: np.ndarray, noun: str) -> Iterator[DataWarning]:
    if len(rows := unread_rows(column, values)):
        template = f"{{column}} has no {noun} in {{count}} ({{example}}), read as missing"
        examples = listed(map(quoted, column.take(rows).sample().factorize()[0]), most=3)
        yield DataWarning(template, column.name, len(rows), example=examples)


def unread_decisions(column: Column, values: np.ndarray, noun: str) -> Iterator[Decision]:
    for each in unread_warnings(column, values, noun):
        template = f"{each.template}; `type: category` under `columns` keeps every cell"
        yield Decision(template, each.column, each.count, example=each.example, joins_columns=False)
