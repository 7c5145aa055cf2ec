"""A quick test, as graph, of whether `ShiftMonitor` or the reader could object to some rows.

It may raise a false alarm, which only costs time, but never misses.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from netcli import ops
from netcli.data.profiles import QUANTILES, Cells, Profile
from netcli.data.shift import MIN_DISTANCE, MIN_EVIDENCE, effective_rows, near_range
from netcli.graph import Node, constant, variable
from netcli.ops.gather_scatter import positions

MARGIN = 1e-4  # for the rounding of float32
# The rows in this batch, those in it and the earlier ones, and in the last batch `min_distance`.
# Before that it is infinite.
SETTINGS = variable("screen/settings", (3,), np.float32)


def is_not_finite(x: Node) -> Node:
    return ops.isnan(ops.sum(x * 0))


def min_distance(profiles: Iterable[Profile], rows: int) -> float:
    """Return the Kuiper statistic below which so many rows cannot get a warning."""
    count = max((effective_rows(rows, profile) for profile in profiles), default=0)
    return max(MIN_DISTANCE, math.sqrt(MIN_EVIDENCE / 2 / count)) - MARGIN if count else math.inf


def screen(rows: Node, profiles: Sequence[Profile | None]) -> tuple[Node, dict[Node, Node]]:
    """Return the alarm for a batch, and the updates of the counts that later batches add to.

    `profiles` are those of `Cells.of_tensor`, in its order.
    """
    (size, *_), (count, total, distance), cells = rows.shape, SETTINGS, rows
    if not Cells.has_features(rows.shape):
        cells = ops.mean(ops.astype(ops.reshape(rows, (size, -1)), np.float64), 1, keepdims=True)
    # A missing profile, and the end of a short one, get an edge that every value is below.
    shape = QUANTILES + 3, len(profiles)
    edges, usual = np.full(shape, np.inf), np.ones(shape, np.float32)
    low, high = np.full((2, len(profiles)), [[-np.inf], [np.inf]])
    for at, profile in enumerate(profiles):
        if profile and (known := len(profile.quantiles)):
            edges[:known, at], usual[:known, at] = profile.quantiles, profile.fractions
            low[at], high[at] = near_range(profile)
    updates = {}

    def fraction(name: str, holds: Node) -> Node:
        is_counted = holds & (positions(size, ndim=3, dtype=np.int32) < count)
        earlier = variable(f"screen/{name}", holds.shape[1:], np.float32)
        updates[earlier] = ops.sum(ops.astype(is_counted, np.float32), 0) + ops.where(
            count == total, 0, earlier
        )
        return updates[earlier] / total

    exact = ops.astype(cells[:, None], np.float64)
    far = fraction("far", (exact < constant(low)) | (exact > constant(high)))
    gaps = fraction("below", cells[:, None] <= constant(edges, cells.dtype)) - constant(usual)
    spread = ops.maximum(ops.max(gaps, 0), 0) - ops.minimum(ops.min(gaps, 0), 0)
    has_shifted = ops.any((far >= 0.5 - MARGIN) | (spread >= distance)) & (distance < math.inf)
    return has_shifted | is_not_finite(cells), updates
