"""A table's columns as standardised numbers and one-hot categories."""

from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import Column, in_order, quoted
from netcli.datasets.encoding import CategoryColumn, ColumnEncoding, NumberColumn
from netcli.datasets.numeric import is_meant_as_numbers, mean_and_std, read_numbers, standardise
from netcli.errors import InputError, Place, Problem, input_error


def fit_features(
    columns: Sequence[Column], training: np.ndarray, most_categories: int
) -> tuple[ColumnEncoding, ...]:
    """A column's type comes from all its cells, and its statistics from the `training` rows."""
    fitted = []
    problems: list[Problem] = []
    for column in columns:
        try:
            if is_meant_as_numbers(column):
                fitted.append(_fit_number(column, training))
            else:
                fitted.append(_fit_category(column, training, most_categories))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return tuple(fitted)


def encode_features(columns: Sequence[Column], encodings: Sequence[ColumnEncoding]) -> np.ndarray:
    width = sum(len(encoding.meanings) for encoding in encodings)
    encoded = np.zeros((len(columns[0]), width), dtype=np.float32)
    start = 0
    for column, encoding in zip(columns, encodings, strict=True):
        if isinstance(encoding, NumberColumn):
            numbers = read_numbers(column)
            encoded[:, start] = standardise(numbers, encoding.mean, encoding.std)
            if encoding.flagged:
                encoded[:, start + 1] = np.isnan(numbers)
        else:
            indices = category_indices(column, encoding)
            seen = np.flatnonzero(indices >= 0)
            encoded[seen, start + indices[seen]] = 1
        start += len(encoding.meanings)
    return encoded


def category_indices(column: Column, encoding: CategoryColumn) -> np.ndarray:
    """Each cell's place among the categories, or -1 for one that training never saw."""
    known = {category: index for index, category in enumerate(encoding.categories)}
    return np.array([known.get(text, -1) for text in column.texts()])


def _fit_number(column: Column, training: np.ndarray) -> ColumnEncoding:
    numbers = read_numbers(column, "; or leave the column out with `ignore`")[training]
    is_missing = np.isnan(numbers)
    mean, std = mean_and_std(numbers[~is_missing])
    return NumberColumn(name=column.name, mean=mean, std=std, flagged=bool(is_missing.any()))


def _fit_category(column: Column, training: np.ndarray, most: int) -> ColumnEncoding:
    categories = in_order(set(column.take(training).texts()))
    if len(categories) > most:
        raise input_error(
            f"{quoted(column.name)} has {len(categories):,} different values, such as "
            f"{quoted(categories[-1])}; a column may have at most {most:,} categories",
            Place(column.file),
            help="if it holds ids, dates or free text, leave it out with `ignore`; to embed it, "
            "give it a group of its own under `inputs`",
        )
    return CategoryColumn(name=column.name, categories=categories)
