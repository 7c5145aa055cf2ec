"""A quick test, as graph, of whether `ShiftMonitor` or the reader could object to some rows.

It may raise a false alarm, which only costs time, but never misses. If rows in several batches
would get a warning, some batch raises the alarm, since no average exceeds its largest term.
"""

import math
from collections.abc import Iterable

import numpy as np

from netcli import ops
from netcli.data.profiles import QUANTILES, Cells, Profile
from netcli.data.shift import MIN_DISTANCE, MIN_EVIDENCE, effective_rows, near_range
from netcli.graph import Node, constant
from netcli.ops.gather_scatter import positions

MARGIN = 1e-4  # for the rounding of float32


def is_not_finite(x: Node) -> Node:
    return ops.isnan(ops.sum(x * 0))


def min_distance(profiles: Iterable[Profile], rows: int) -> float:
    """Return the Kuiper statistic below which so many rows cannot get a warning."""
    count = max((effective_rows(rows, profile) for profile in profiles), default=0)
    return max(MIN_DISTANCE, math.sqrt(MIN_EVIDENCE / 2 / count)) - MARGIN if count else math.inf


def is_unusual(rows: Node, profiles: list[Profile | None], count: Node, distance: Node) -> Node:
    """Screen the first `count` rows. `profiles` are those of `Cells.of_tensor`, in its order."""
    size, cells = rows.shape[0], rows
    if not Cells.has_features(rows.shape):
        cells = ops.mean(ops.astype(ops.reshape(rows, (size, -1)), np.float64), 1, keepdims=True)
    # A missing profile, and the end of a short one, get an edge that every value is below.
    edges, usual = np.full((2, QUANTILES + 3, len(profiles)), np.array([np.inf, 1])[:, None, None])
    low, high = np.full((2, len(profiles)), [[-np.inf], [np.inf]])
    for at, profile in enumerate(profiles):
        if profile and (known := len(profile.quantiles)):
            edges[:known, at], usual[:known, at] = profile.quantiles, profile.fractions
            low[at], high[at] = near_range(profile)
    is_given = positions(size, ndim=3, dtype=np.int32) < count

    def fraction(holds: Node) -> Node:
        return ops.sum(ops.astype(holds & is_given, np.float32), 0) / count

    exact = ops.astype(cells[:, None], np.float64)
    is_far = fraction((exact < constant(low)) | (exact > constant(high))) >= 0.5 - MARGIN
    alarm = is_not_finite(cells) | ops.any(is_far)
    if size == 1:
        return alarm | (distance <= 1)
    gaps = fraction(cells[:, None] <= constant(edges, cells.dtype)) - constant(usual, np.float32)
    spread = ops.maximum(ops.max(gaps, 0), 0) - ops.minimum(ops.min(gaps, 0), 0)
    return alarm | ops.any(spread >= distance)
