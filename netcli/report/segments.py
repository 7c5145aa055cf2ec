"""Segments: the rows that share a category, or a range of a number."""

import math
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from netcli.data import Preprocessor
from netcli.data.profiles import Cells
from netcli.data.rows import Rows
from netcli.encoders import Encoder, NumberTarget, Target
from netcli.encoders.encoder import Lookup
from netcli.graph import Array
from netcli.readers.column import Column
from netcli.report.data import Segment, Segments

BANDS = 5  # of a number
MAX_LABELS, MAX_SHOWN = 50, 12
MIN_ROWS, MIN_FRACTION = 10, 0.01
FALSE_ALARM_RATE = 0.05  # over all the segments

Named = Iterator[tuple[str, Array]]  # a description of some rows, and their indices


def cut_column(column: Column, encoder: Encoder | None) -> Named:
    """Yield the commonest labels, or else ranges in order. Free text has only its missing cells."""
    cells = Cells.of_column(column, encoder) if encoder else None
    is_missing = cells.is_missing if cells else column.missing
    present = np.flatnonzero(~is_missing)
    if not (encoder and cells) or cells.labels:
        yield from _by_label(column, cells, present)
    elif len(cells.values):
        yield from _by_range(column, cells.values, present)
    elif encoder.width and not isinstance(encoder.embedding, Lookup):  # such as a date
        yield from _by_range(
            column, encoder.transform(column).reshape(len(column), -1)[:, 0], present
        )
    if is_missing.any():
        yield "(missing)", np.flatnonzero(is_missing)


def _by_label(column: Column, cells: Cells | None, present: Array) -> Named:
    codes = cells.values if cells else column.factorize()[1]
    found, counts = np.unique(own := np.nan_to_num(codes[present], nan=-1), return_counts=True)
    for code in found[np.argsort(-counts, kind="stable")[:MAX_LABELS]]:
        rows = present[own == code]
        yield "(unseen)" if code < 0 else column.cell(int(rows[0])), rows


def _by_range(column: Column, values: Array, present: Array) -> Named:
    if not len(present := present[~np.isnan(values[present])]):
        return
    distinct = np.unique(own := values[present])
    if len(distinct) > 2 * BANDS:
        distinct = np.quantile(own, np.arange(1, BANDS) / BANDS, method="lower")
    bands = distinct.searchsorted(own)
    for rows in (present[bands == band] for band in np.unique(bands)):
        ends = (column.cell(int(rows[at])) for at in (values[rows].argmin(), values[rows].argmax()))
        yield " to ".join(dict.fromkeys(ends)), rows


def worst_segments(
    preprocessor: Preprocessor, rows: Rows, target: Target, outputs: Array, expected: Array
) -> Segments | None:
    """Rank the segments of `rows` by their error rate, or by their mean absolute error."""
    sizes, is_wrong = (x.reshape(len(outputs), -1) for x in target.row_errors(outputs, expected))
    is_number = isinstance(target, NumberTarget)
    errors: Array = np.asarray(is_wrong.any(axis=1))
    if isinstance(target, NumberTarget):
        errors = sizes.mean(axis=1) * target.std
    columns: list[tuple[Column, Encoder | None]] = [*preprocessor.encoded_columns(rows)]
    if (series := rows.keys.get("series")) and series.name not in (x.name for x, _ in columns):
        columns.append((series, None))
    least = max(MIN_ROWS, MIN_FRACTION * len(rows))
    found = [
        (column.name, name, errors[own])
        for column, encoder in columns
        for name, own in cut_column(column, encoder)
        if least <= len(own) < len(rows)
    ]
    if not (found and errors.any() and np.isfinite(errors).all()):
        return None
    overall, z = float(errors.mean()), NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / len(found))
    segments = []
    for column_name, name, own in sorted(found, key=lambda each: -each[2].mean())[:MAX_SHOWN]:
        # The larger spread is the safer guess, where errors are skewed.
        spread = float(max(errors.std(), own.std()))
        margin = z * spread * math.sqrt(1 / len(own) - 1 / len(rows))
        error = float(own.mean())
        segments.append(Segment(column_name, name, len(own), error, error > overall + margin))
    return Segments(target.name, is_number, len(rows), overall, segments)
