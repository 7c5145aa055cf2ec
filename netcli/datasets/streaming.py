"""Rows to predict, read and encoded a chunk at a time."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from netcli.datasets import cautions
from netcli.datasets.blocks import row_blocks
from netcli.datasets.dataset import Chunk, Field, Split
from netcli.datasets.encoding import Encoding
from netcli.datasets.forecasting import forecast_chunk
from netcli.datasets.inputs import encode_input
from netcli.datasets.reading.layout import nowhere
from netcli.datasets.reading.matching import Match
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.sources import Reader
from netcli.datasets.records import as_trained
from netcli.errors import counted, input_error
from netcli.spec.sources import Source

_COUNT = re.compile(r"\b([0-9][0-9,]*) (row|value)s?\b")


def stream_unlabelled(source: Source, encoding: Encoding, history: bool = False) -> Iterator[Chunk]:
    """The rows of `source` in order, or its series' last windows. The last chunk has the warnings.

    With `history`, the earlier windows of each series come before its last.
    """
    if encoding.text:
        raise input_error(
            "this is a language model, which continues a text rather than predicting rows",
            help="use `netcli generate CHECKPOINT --prompt TEXT`",
        )
    reader = Reader(Path(), encoding.missing, Match(encoding, is_labelled=False), encoding.labels)
    if encoding.window:
        rows = reader.read(source, (0, 0), nowhere)
        return iter([forecast_chunk(rows, encoding, encoding.window, history)])
    return _with_warnings_last(_chunks(reader.stream(source, nowhere), encoding))


def _chunks(stream: Iterable[Rows], encoding: Encoding) -> Iterator[Chunk]:
    width = sum(math.prod(fitted.shape) for fitted in encoding.inputs.values())
    for read in stream:
        rows = as_trained(read, encoding, is_labelled=False)
        for block in row_blocks(len(rows), width):
            part = rows.take(block)
            inputs = {
                name: Field(encode_input(part.inputs[name], fitted, part.file))
                for name, fitted in encoding.inputs.items()
            }
            yield Chunk(
                split=Split(inputs, {}, np.arange(len(part), dtype=np.int32)),
                ids={column.name: column.texts() for column in part.ids},
                warnings=[
                    *(() if block[0] else rows.warnings),
                    *cautions.about_new_rows(part, encoding),
                ],
            )


def _with_warnings_last(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    warnings: dict[str, str] = {}
    chunk = next(chunks, None)
    while chunk:
        for warning in chunk.warnings:
            topic = _COUNT.split(warning)[0]
            warnings[topic] = _summed(warnings[topic], warning) if topic in warnings else warning
        following = next(chunks, None)
        yield replace(chunk, warnings=[] if following else list(warnings.values()))
        chunk = following


def _summed(first: str, second: str) -> str:
    """Of two warnings that agree up to a count, the first with the sum of both."""
    if not (counts := [found for text in (first, second) if (found := _COUNT.search(text))]):
        return first
    total = sum(int(found[1].replace(",", "")) for found in counts)
    return _COUNT.sub(counted(total, counts[0][2]), first, count=1)
