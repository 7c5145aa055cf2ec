"""Ops that summarise each window of an image."""

import math

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.samples import Sample, distinct
from netcli.ops.arguments import Pair
from netcli.ops.declare import composite, promote
from netcli.ops.indexing import positions
from netcli.ops.windows import Padding, slides, windows


def _first_takes_all(cotangent: Node, result: Node, x: Node, axes: tuple[int, ...]) -> list[Node]:
    window = [length if axis in axes else 1 for axis, length in enumerate(x.shape)]
    cells = ops.reshape(positions(math.prod(window), dtype=np.int32), window)
    first = ops.min(ops.where(x < result, math.prod(window), cells), axes, keepdims=True)
    return [ops.where(cells == first, cotangent, 0)]


@composite(pullback=_first_takes_all)
def _first_max(x: Node, /, axes: tuple[int, ...]) -> Node:
    """The largest, whose gradient goes to the first of a tie."""
    return ops.max(x, axes, keepdims=True)


@composite(
    samples=[
        Sample(distinct(2, 4, 6, 9), 2),
        Sample(distinct(1, 5, 6, 2), 3, stride=2, padding="same"),
        Sample(distinct(1, 7, 5, 1), (2, 3), stride=(3, 1)),
    ]
)
def max_pool2d(
    x: Node, /, size: Pair, stride: Pair | None = None, padding: Padding = "valid"
) -> Node:
    """The largest in each window of NHWC images. `stride` defaults to `size`.

    Padding is never chosen, and a tie goes to the first cell in row-major order.
    """
    if x.ndim != 4:
        raise ShapeError(f"max_pool2d needs images with 4 axes, but got the shape {x.shape}")
    geometry = slides(
        "max_pool2d", x.shape[1:-1], size, size if stride is None else stride, padding
    )
    cells = windows(promote([x], "float")[0], geometry, -math.inf)
    return ops.reshape(_first_max(cells, (3, 4)), (*cells.shape[:3], x.shape[-1]))
