"""A table's columns, each fitted and encoded as its type asks, and laid side by side."""

from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.columns import booleans, categories, dates, numbers, words
from netcli.datasets.encoding import (
    BooleanColumn,
    CategoryColumn,
    ColumnEncoding,
    DateColumn,
    IdColumn,
    NumberColumn,
    TextColumn,
)
from netcli.errors import InputError, Problem
from netcli.spec.columns import (
    CategoryOptions,
    CategorySpec,
    ColumnSpec,
    DateSpec,
    NumberOptions,
    NumberSpec,
    TextSpec,
)
from netcli.spec.data import DataSpec


def fit_features(
    columns: Sequence[Column], specs: Sequence[ColumnSpec], training: np.ndarray, data: DataSpec
) -> tuple[ColumnEncoding, ...]:
    """Each column's statistics come from the `training` rows alone."""
    fitted = []
    problems: list[Problem] = []
    for column, spec in zip(columns, specs, strict=True):
        try:
            fitted.append(_fit(column, spec, training, data))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return tuple(fitted)


def encode_features(columns: Sequence[Column], encodings: Sequence[ColumnEncoding]) -> np.ndarray:
    """float32 rows, each of which depends on its own cells alone."""
    widths = [encoding.width for encoding in encodings]
    # A column is written far faster where its values lie together.
    encoded = np.zeros((len(columns[0]), sum(widths)), dtype=np.float32, order="F")
    parts = np.split(encoded, np.cumsum(widths)[:-1], axis=1)
    for column, encoding, part in zip(columns, encodings, parts, strict=True):
        _encode(column, encoding, part)
    return np.ascontiguousarray(encoded)


def _fit(column: Column, spec: ColumnSpec, training: np.ndarray, data: DataSpec) -> ColumnEncoding:
    own = spec.model_dump(exclude={"type"}, exclude_none=True)
    match spec:
        case NumberSpec():
            scaling = (data.numbers or NumberOptions()).model_copy(update=own)
            return numbers.fit(column, training, scaling)
        case CategorySpec():
            if spec.embedding:  # asked for by name, however few its values
                own = {"most_one_hot": 0, **own}
            embedding = (data.categories or CategoryOptions()).model_copy(update=own)
            return categories.fit(column, training, embedding)
        case DateSpec():
            return dates.fit(column, training, spec.format)
        case TextSpec():
            return words.fit(column, training, spec)
    if spec.type == "boolean":
        return booleans.fit(column, training)
    return IdColumn(name=column.name, missing_share=float(column.missing[training].mean()))


def _encode(column: Column, encoding: ColumnEncoding, into: np.ndarray) -> None:
    match encoding:
        case NumberColumn():
            numbers.encode(column, encoding, into)
        case CategoryColumn():
            categories.encode(column, encoding, into)
        case BooleanColumn():
            booleans.encode(column, encoding, into)
        case DateColumn():
            dates.encode(column, encoding, into)
        case TextColumn():
            words.encode(column, encoding, into)
