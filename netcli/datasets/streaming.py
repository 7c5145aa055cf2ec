"""Rows to predict, read and encoded a chunk at a time."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.datasets import cautions
from netcli.datasets.blocks import row_blocks
from netcli.datasets.dataset import Chunk, Field, Split, position_dtype
from netcli.datasets.encoding import Encoding
from netcli.datasets.forecasting import forecast_chunk
from netcli.datasets.inputs import encode_input
from netcli.datasets.numeric import StrayCellError
from netcli.datasets.reading.layout import nowhere
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.sources import Reader
from netcli.datasets.records import as_trained
from netcli.datasets.tally import Tally
from netcli.errors import InputError
from netcli.spec.sources import Source


def stream_unlabelled(source: Source, encoding: Encoding, history: bool = False) -> Iterator[Chunk]:
    """The rows of `source` in order, or its series' last windows. The last chunk has the warnings.

    With `history`, the earlier windows of each series come before its last.
    """
    reader = Reader(Path(), encoding.missing, Match(encoding, is_labelled=False), encoding.labels)
    if encoding.window:
        rows = reader.read(source, (0, 0), nowhere)
        with _without_config():
            return iter([forecast_chunk(rows, encoding, encoding.window, history)])
    return _with_warnings_last(_chunks(reader.stream(source, nowhere), encoding))


def _chunks(stream: Iterable[Rows], encoding: Encoding) -> Iterator[tuple[Chunk, list[Tally]]]:
    width = sum(math.prod(fitted.shape) for fitted in encoding.inputs.values())
    for read in stream:
        rows = as_trained(read, encoding, is_labelled=False)
        for block in row_blocks(len(rows), width):
            part = rows.take(block)
            with _without_config():
                inputs = {
                    name: Field(encode_input(part.inputs[name], fitted, part.file))
                    for name, fitted in encoding.inputs.items()
                }
            chunk = Chunk(
                split=Split(inputs, {}, np.arange(len(part), dtype=position_dtype(len(part)))),
                ids={column.name: column.texts() for column in part.ids},
                warnings=[],
            )
            yield chunk, [*map(Tally, rows.warnings), *cautions.tally_new_rows(part, encoding)]


def _with_warnings_last(parts: Iterator[tuple[Chunk, list[Tally]]]) -> Iterator[Chunk]:
    totals: dict[str, Tally] = {}
    part = next(parts, None)
    while part:
        chunk, tallies = part
        for tally in tallies:
            total = totals.get(tally.topic, replace(tally, count=0))
            totals[tally.topic] = replace(total, count=total.count + tally.count)
        part = next(parts, None)
        yield chunk if part else replace(chunk, warnings=list(map(str, totals.values())))


@contextmanager
def _without_config() -> Iterator[None]:
    """Rows to predict come with no config, so a stray cell has no hint there."""
    try:
        yield
    except StrayCellError as error:
        hint = "correct the cell, or empty it if its value is unknown"
        raise InputError(*(replace(problem, help=hint) for problem in error.problems)) from None
