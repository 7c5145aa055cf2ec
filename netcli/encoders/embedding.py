"""Expanding a table's stored columns to features: one-hot categories, bins and learned vectors."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.encoders.encoder import Bins, Encoder, Lookup, OneHot
from netcli.graph import Node, constant
from netcli.nn import Scope
from netcli.nn.initialisers import normal
from netcli.nn.scope import TableFeatures
from netcli.ops.gather_scatter import gather

EMBEDDING_STD = 0.05  # small, so that a rare value, which is barely trained, adds little noise


class _LookupColumn(NamedTuple):
    number: int  # the column's index in the input
    positions: range  # in a stored row
    vectors: int  # its rows in the embedding table


def embed_columns(
    scope: Scope, columns: Sequence[tuple[int, Encoder]], values: Node, name: str
) -> Node:
    """Concatenate the plain and one-hot features, the bins and the learned vectors.

    `columns` has the encoders in their stored order, each with its index in the input.
    """
    sources: list[int] = []  # the stored position that each plain or one-hot feature comes from
    matches: list[int] = []  # the index that a one-hot feature stands for, or else 0
    binned: dict[int, tuple[float, ...]] = {}
    lookups = defaultdict[tuple[int, int], list[_LookupColumn]](list)  # by units and width
    start = 0
    for number, column in columns:
        positions = range(start, start := start + column.width)
        match column.embedding:
            case Lookup(vectors, units):
                lookups[units, column.width].append(_LookupColumn(number, positions, vectors))
            case OneHot(size):
                sources += [positions[0]] * size
                matches += range(1, size + 1)
            case other:
                sources += positions
                matches += [0] * len(positions)
                if isinstance(other, Bins):
                    binned[positions[0]] = other.edges
    plain = [_one_hot(select_features(values, sources), matches)] if sources else []
    bins = _bins(select_features(values, list(binned)), list(binned.values())) if binned else None
    learned = [
        _look_up(scope, f"{name}_{group[0].number}", values, group, units)
        for (units, _), group in lookups.items()
    ]
    flat_bins = [] if bins is None else [ops.reshape(bins, (*values.shape[:-1], -1))]
    parts = [*plain, *flat_bins, *learned]
    features = parts[0] if len(parts) == 1 else ops.concat(parts, axis=-1)
    numeric = [source for source, match in zip(sources, matches, strict=True) if not match]
    numbers = select_features(values, numeric) if numeric else None
    scope.variables.tables[features] = TableFeatures(numbers, bins, [*plain, *learned])
    return features


def table_sizes(name: str, columns: Sequence[Encoder]) -> dict[str, list[int]]:
    """Return how many vectors each column has in each of an input's tables, by their names."""
    groups = defaultdict[tuple[int, int], dict[int, int]](dict)
    for number, column in enumerate(columns):
        if isinstance(lookup := column.embedding, Lookup):
            groups[lookup.units, column.width][number] = lookup.vectors
    return {f"{name}_{min(sizes)}": list(sizes.values()) for sizes in groups.values()}


def _one_hot(values: Node, matches: Sequence[int]) -> Node:
    """Replace each value that has a match by whether it equals that."""
    if not any(matches):
        return values
    wanted = constant(matches, values.dtype)
    return ops.where(wanted > 0, ops.astype(values == wanted, values.dtype), values)


def select_features(values: Node, positions: Sequence[int]) -> Node:
    """Select features along the last axis, by a slice if they are contiguous."""
    if list(positions) != list(range(positions[0], positions[-1] + 1)):
        return gather("columns", values, constant(positions, np.int32), axis=values.ndim - 1)
    if len(positions) == values.shape[-1]:
        return values
    return values[..., positions[0] : positions[-1] + 1]


def _bins(numbers: Node, edges: Sequence[Sequence[float]]) -> Node:
    """Return the piecewise-linear encoding of Gorishniy, Rubachev and Babenko (2022).

    Each feature is the fraction of a bin that lies below the number. Columns with fewer bins are
    padded with zeros, so that one broadcast encodes all columns.
    """
    starts, inverse_widths = np.zeros((2, len(edges), max(map(len, edges)) - 1), numbers.dtype)
    for row, own in enumerate(edges):
        starts[row, : len(own) - 1] = own[:-1]
        inverse_widths[row, : len(own) - 1] = 1 / np.diff(own)
    return ops.clip((numbers[..., None] - constant(starts)) * constant(inverse_widths), 0, 1)


def _look_up(
    scope: Scope, name: str, values: Node, group: Sequence[_LookupColumn], units: int
) -> Node:
    """Return each column's mean embedding, from one shared table. Index 0 is padding."""
    sizes = {each.number: each.vectors for each in group}  # a column known ahead comes twice
    first_rows = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    table = scope.parameter(name, (sum(sizes.values()), units), normal(EMBEDDING_STD))
    scope.variables.embedding_and_head_weights.add(table)

    rows = values.shape[:-1]
    stored = select_features(values, [position for each in group for position in each.positions])
    stored = ops.reshape(ops.stop_gradient(stored), (*rows, len(group), len(group[0].positions)))
    offsets = constant([[first_rows[each.number]] for each in group], np.int32)
    vectors = gather("columns", table, ops.astype(ops.maximum(stored - 1, 0), np.int32) + offsets)
    is_present = ops.minimum(stored, 1)
    mean_weights = is_present / ops.maximum(ops.sum(is_present, axis=-1, keepdims=True), 1)
    means = ops.sum(vectors * mean_weights[..., None], axis=-2)
    return ops.reshape(means, (*rows, len(group) * units))
