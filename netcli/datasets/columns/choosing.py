"""The type and options of each column: those that the config gives, or else the default."""

import unicodedata
from collections.abc import Container, Iterator, Sequence

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.columns.categories import MAX_ONE_HOT
from netcli.datasets.encoding import CategoryColumn, ColumnEncoding
from netcli.datasets.numeric import is_all_numbers, is_meant_as_numbers
from netcli.datasets.profiles import MIN_ROWS, counts_rows, guess_type
from netcli.datasets.reading.layout import column_name, listed_inputs, typed_columns
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.times import read_dates
from netcli.errors import InputError, Problem
from netcli.spec.columns import ColumnSpec, ColumnType, DateSpec, parse_column
from netcli.spec.data import DataSpec


def given_specs(rows: Rows, data: DataSpec) -> dict[str, ColumnSpec]:
    """What `columns` says, by the name of each column."""
    if (layout := rows.layout) is None:
        return {}
    typed = typed_columns(data, layout.header, layout.width)
    return {column_name(layout.header, at): data.columns[key] for at, key in typed.items()}


def choose_specs(
    columns: Sequence[Column], rows: Rows, training: np.ndarray, data: DataSpec
) -> list[ColumnSpec]:
    """For the columns of one input."""
    given = given_specs(rows, data)
    wanted = {*rows.targets, *(listed_inputs(data, rows.layout) if rows.layout else ())}
    if (time := rows.keys.get("time")) and rows.time_format and time.name not in given:
        names = {column.name for column in columns}
        # Its steps may have settled what its cells leave in doubt.
        if time.name in names and _date_problem(time, training):
            given[time.name] = DateSpec(type="date", format=rows.time_format)
    types = {
        column.name: _default_type(column, training, len(columns) == 1, column.name in wanted)
        for column in columns
        if column.name not in given
    }
    if not given.keys() & {column.name for column in columns} and set(types.values()) == {"id"}:
        types = {column.name: _plain_type(column) for column in columns}  # an input needs a column
    return [given.get(column.name) or parse_column(types[column.name]) for column in columns]


def about_unread_dates(
    columns: Sequence[tuple[Column, ColumnEncoding]], training: np.ndarray, given: Container[str]
) -> Iterator[str]:
    for column, fitted in columns:
        is_guessed = isinstance(fitted, CategoryColumn) and column.name not in given
        if is_guessed and (problem := _date_problem(column, training)):
            yield (
                f"{quoted(column.name)} is read as categories, because {problem.message}; "
                f"to read it as dates, {problem.help}"
            )


def has_few_repeats(values: int, rows: int) -> bool:
    return rows >= MIN_ROWS and values > rows / 2


def lookalikes(values: Sequence[str]) -> tuple[str, str] | None:
    """The first two that differ only in case, spacing or a final full stop."""
    spellings: dict[str, str] = {}
    for value in values:
        likeness = " ".join(unicodedata.normalize("NFKC", value).casefold().rstrip(".").split())
        if (first := spellings.setdefault(likeness, value)) != value:
            return first, value
    return None


def _default_type(
    column: Column, training: np.ndarray, is_lone: bool, is_wanted: bool
) -> ColumnType:
    """The guess, unless the column does well enough as plain numbers or one-hot categories.

    Those were once the only types, and a config must go on meaning what it meant.
    """
    guess = guess_type(column)
    if guess in ("number", "category") or (guess == "image" and is_lone):
        return guess
    if guess == "id" and (is_wanted or (is_all_numbers(column) and not counts_rows(column))):
        return _plain_type(column)
    if guess == "date" and _date_problem(column, training):
        return "category" if len(column.take(training).coded()[0]) <= MAX_ONE_HOT else guess
    return "category" if _suits_one_hot(column, training) else guess


def _date_problem(column: Column, training: np.ndarray) -> Problem | None:
    """Why a column that would be taken for dates cannot be read as them."""
    if guess_type(column) == "date" and not _suits_one_hot(column, training):
        try:
            read_dates(column, None)
        except InputError as error:
            return error.problems[0]
    return None


def _plain_type(column: Column) -> ColumnType:
    return "number" if is_all_numbers(column) else "category"


def _suits_one_hot(column: Column, training: np.ndarray) -> bool:
    values, _ = column.take(training).coded()
    return not (
        len(values) > MAX_ONE_HOT
        or has_few_repeats(len(values), len(training))
        or lookalikes(values)
        or not np.isnan(column.numbers).all()
        or is_meant_as_numbers(column)
    )
