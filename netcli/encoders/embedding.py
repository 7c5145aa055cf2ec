"""Expanding a table's stored columns to features: one-hot categories, bins and learned vectors."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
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
# A weighted sum is multiplied by this, so that usual learning rates move it fast enough. Stored
# weights depend on it.
WEIGHTED_GAIN = 4.0
WEIGHTED_STD = 0.005
WEIGHTED_SUFFIX = "_ngrams"  # of such a table's name, so that a config can select them all


class _LookupColumn(NamedTuple):
    number: int  # the column's index in the input
    positions: range  # in a stored row
    lookup: Lookup


def embed_columns(
    scope: Scope, columns: Sequence[tuple[int, Encoder]], values: Node, name: str
) -> Node:
    """Concatenate the plain and one-hot features, the bins and the learned vectors.

    `columns` has the encoders in their stored order, each with its index in the input.
    """
    sources: list[int] = []  # the stored position that each plain or one-hot feature comes from
    matches: list[int] = []  # the index that a one-hot feature stands for, or else 0
    binned: dict[int, tuple[float, ...]] = {}
    lookups = defaultdict[Hashable, list[_LookupColumn]](list)  # by their table
    start = 0
    for number, column in columns:
        positions = range(start, start := start + column.width)
        match column.embedding:
            case Lookup() as lookup:
                key = _table_key(number, lookup, column.width)
                lookups[key].append(_LookupColumn(number, positions, lookup))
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
        (_weighted_sums if group[0].lookup.is_weighted else _means)(
            scope, f"{name}_{group[0].number}", values, group
        )
        for group in lookups.values()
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
    groups = defaultdict[Hashable, dict[int, int]](dict)
    for number, column in enumerate(columns):
        if isinstance(lookup := column.embedding, Lookup):
            groups[_table_key(number, lookup, column.width)][number] = lookup.vectors
    return {f"{name}_{min(sizes)}": list(sizes.values()) for sizes in groups.values()}


def _table_key(number: int, lookup: Lookup, width: int) -> Hashable:
    """Columns of one shape share a table. A weighted one has its own, as its width may grow."""
    return number if lookup.is_weighted else (lookup.units, width)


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


def _weighted_sums(scope: Scope, name: str, values: Node, group: Sequence[_LookupColumn]) -> Node:
    """Return the weighted sum of a column's vectors; twice, if the column is also known ahead."""
    lookup, sums = group[0].lookup, []
    shape = lookup.vectors, lookup.units
    table = scope.parameter(name + WEIGHTED_SUFFIX, shape, normal(WEIGHTED_STD))
    scope.variables.embedding_and_head_weights.add(table)
    for each in group:
        stored, slots = select_features(values, each.positions), len(each.positions) // 2
        indices = ops.maximum(ops.stop_gradient(stored[..., :slots]) - 1, 0)
        weights = stored[..., slots:] * WEIGHTED_GAIN
        if scope.is_training and lookup.dropout:
            weights = ops.dropout(weights, lookup.dropout)
        vectors = gather("columns", table, ops.astype(indices, np.int32))
        sums.append(ops.sum(vectors * weights[..., None], axis=-2))
    return sums[0] if len(sums) == 1 else ops.concat(sums, axis=-1)


def _means(scope: Scope, name: str, values: Node, group: Sequence[_LookupColumn]) -> Node:
    """Return each column's mean embedding, from one shared table. Index 0 is padding."""
    sizes = {x.number: x.lookup.vectors for x in group}  # a column known ahead comes twice
    units = group[0].lookup.units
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
