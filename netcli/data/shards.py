"""Dividing encoded rows among ranks. Rank 0 calls these functions while it leads."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from netcli.data.dataset import Dataset, Field, Split
from netcli.data.memory import ENCODED_FRACTION, Allocator
from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.encoders import Input
from netcli.readers.column import Cells, Column, NumberCells, TextCells
from netcli.system import sharded_rows
from netcli.system.mapped import row_blocks
from netcli.system.remote import Remote
from netcli.system.sharded_rows import ShardedRows, local_rows, map_shards

MAX_REPLICATED_TARGET_BYTES = 8  # of a row; scoring reads targets often, and positions are as large


def encode_in_parts(remote: Remote, rows: Rows, preprocessor: Preprocessor) -> dict[str, Field]:
    """Have each rank encode its own rows of the inputs that are large, and keep them."""
    fields = {}
    for name, fitted in preprocessor.inputs.items():
        if isinstance(columns := rows.inputs[name], np.ndarray):
            continue
        vectors = (x for x in map(_vector, columns) if isinstance(x, ShardedRows))
        bounds = remote.ranks.shard_bounds(len(rows))
        if parsed := next((x.bounds for x in vectors), None):
            bounds = tuple(rows.source_indices.searchsorted(parsed).tolist())
        elif len(rows) * math.prod(fitted.row_shape) < sharded_rows.MIN_SHARDED_BYTES:
            continue
        if np.diff(bounds).all():
            parts = _divide(rows, columns, bounds, parsed or bounds)
            calls = [partial(_encode, remote, fitted, x, rows.file, bounds) for x in parts]
            values, dtypes = zip(*remote.call(calls), strict=True)
            dtype = np.result_type(*dtypes)
            fields[name] = Field(map_shards(values[0], partial(np.asarray, dtype=dtype)))
    return fields


def _vector(column: Column) -> object:
    return column.cells.codes if isinstance(column.cells, TextCells) else column.cells.values


def _divide(
    rows: Rows, columns: list[Column], bounds: tuple[int, ...], parsed: tuple[int, ...]
) -> list[list[Column]]:
    """Return each rank's columns. Those that it has `parsed` refer to the cells that it holds."""
    parts = []
    for (start, stop), (first, last) in zip(pairwise(bounds), pairwise(parsed), strict=True):
        part, taken = [], None if rows.indices is None else rows.indices[start:stop] - first
        all_lines, own_lines = None, rows.lines[start:stop]
        for column in columns:
            if isinstance(_vector(column), ShardedRows):
                all_lines = column.cell_lines[first:last] if all_lines is None else all_lines
                part.append(replace(column, cell_lines=all_lines, rows=taken))
            else:
                cells = _copy_cells(column.take(slice(start, stop)))
                part.append(replace(column, cells=cells, cell_lines=own_lines, rows=None))
        parts.append(part)
    return parts


def _copy_cells(column: Column) -> Cells:
    """Return just the cells that a column shows."""
    rows = slice(None) if column.rows is None else column.rows

    def copied(cells: TextCells) -> TextCells:
        texts, codes = cells.factorize(rows)
        return replace(cells, texts=texts, codes=codes.astype(np.int32))

    if isinstance(cells := column.cells, TextCells):
        return copied(cells)
    return NumberCells(cells.values[rows], cells.words and copied(cells.words))


def _encode(
    remote: Remote, fitted: Input, columns: list[Column], file: str, bounds: tuple[int, ...]
) -> tuple[np.ndarray, np.dtype]:
    def local(cells: Cells) -> Cells:
        if isinstance(cells, TextCells):
            return replace(cells, codes=local_rows(cells.codes))
        words = cells.words and replace(cells.words, codes=local_rows(cells.words.codes))
        return NumberCells(local_rows(cells.values), words)

    own = [replace(column, cells=local(column.cells)) for column in columns]
    encoded = fitted.transform(own, file, _allocator(remote))
    return ShardedRows.of(remote, encoded, bounds), encoded.dtype


def deal_out(remote: Remote, dataset: Dataset) -> Dataset:
    """Divide among the ranks the large arrays that rank 0 has encoded by itself."""
    dealt: dict[int, np.ndarray] = {}  # by id, since fields share them

    def sharded(field: Field, is_target: bool) -> Field:
        values = field.values
        is_narrow = is_target and values.nbytes <= MAX_REPLICATED_TARGET_BYTES * len(values)
        is_small = is_narrow or values.nbytes < sharded_rows.MIN_SHARDED_BYTES
        if not (is_small or field.is_sharded or id(values) in dealt):
            dealt[id(values)] = _deal(remote, values)
        return replace(field, values=dealt.get(id(values), values))

    def with_shards(split: Split) -> Split:
        inputs = {name: sharded(x, False) for name, x in split.inputs.items()}
        targets = {name: sharded(x, True) for name, x in split.targets.items()}
        return replace(split, inputs=inputs, targets=targets)

    return dataset.mapped(with_shards)


def _deal(remote: Remote, values: np.ndarray) -> np.ndarray:
    sharded = remote.call_all(partial(_empty, remote, values.shape, values.dtype.type))[0]
    for block in row_blocks(values):
        sharded[block] = values[block]
    return sharded


def _empty(remote: Remote, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    local = _allocator(remote)((len(remote.ranks.shard_range(shape[0])), *shape[1:]), dtype)
    return ShardedRows.of(remote, local, remote.ranks.shard_bounds(shape[0]))


def _allocator(remote: Remote) -> Allocator:
    return Allocator(ENCODED_FRACTION / remote.ranks.local_count)
