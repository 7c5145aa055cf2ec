"""Ops that change the size of an image: pooling and resizing."""

import math
from collections.abc import Sequence

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError, constant, uniform
from netcli.graph.samples import Sample, distinct, normal
from netcli.ops.arguments import MAX_STATIC_INDICES, Pair, check_choice, check_limit, per_axis
from netcli.ops.declare import composite
from netcli.ops.gather_scatter import gather
from netcli.ops.promotion import as_float
from netcli.ops.sorting import first_match, flat_indices
from netcli.ops.windows import Padding, Slide, window_geometry, windows


def _first_max_vjp(cotangent: Node, result: Node, x: Node, axes: tuple[int, ...]) -> list[Node]:
    cells = flat_indices(x, axes, np.int32)
    return [ops.where(cells == first_match(x, result, axes, cells), cotangent, 0)]


@composite(pullback=_first_max_vjp)
def _first_max(x: Node, /, axes: tuple[int, ...]) -> Node:
    """The maximum over `axes`. In a tie, the first element gets the whole gradient."""
    return ops.max(x, axes, keepdims=True)


def _geometry(
    name: str, ndim: int, x: Node, size: Pair, stride: Pair | None, padding: Padding
) -> tuple[Slide, ...]:
    if x.ndim != ndim:
        raise ShapeError(f"{name} needs {ndim} axes, but got the shape {x.shape}")
    geometry = window_geometry(
        name, x.shape[1:-1], size, size if stride is None else stride, padding
    )
    if any(max(slide.before, slide.after) >= slide.size for slide in geometry):
        raise ShapeError(
            f"{name} needs less padding than its window of {size}, or a window would be all "
            f"padding, but got {padding} for the shape {x.shape}"
        )
    return geometry


def cell_axes(x: Node) -> tuple[int, ...]:
    """Return the axes of `windows(x)` that run within a window."""
    return tuple(range(x.ndim - 1, 2 * x.ndim - 3))


def max_pool(x: Node, geometry: Sequence[Slide]) -> Node:
    cells, axes = windows(as_float(x), geometry, -math.inf), cell_axes(x)
    return ops.squeeze(_first_max(cells, axes), axes)


def _average_pool(x: Node, geometry: Sequence[Slide]) -> Node:
    x = as_float(x)
    real = uniform(1, (1, *x.shape[1:-1], 1), x.dtype)
    total, count = (ops.sum(windows(each, geometry), cell_axes(x)) for each in (x, real))
    is_padded = any(slide.before or slide.after for slide in geometry)
    return total / (count if is_padded else math.prod(slide.size for slide in geometry))


IMAGES = (
    Sample(distinct(2, 4, 6, 9), 2),
    Sample(distinct(1, 5, 6, 2), 3, stride=2, padding="same"),
    Sample(distinct(1, 7, 5, 1), (2, 3), stride=(3, 1)),
)
SERIES = (Sample(distinct(2, 7, 9), 2), Sample(distinct(1, 6, 2), 3, stride=2, padding="same"))


@composite(samples=IMAGES)
def max_pool2d(
    x: Node, /, size: Pair, stride: Pair | None = None, padding: Padding = "valid"
) -> Node:
    """The maximum of each window of NHWC images. `stride` defaults to `size`.

    Padding is as in `conv2d`, and is ignored. In a tie, the first element in row-major order gets
    the gradient.
    """
    return max_pool(x, _geometry("max_pool2d", 4, x, size, stride, padding))


@composite(samples=SERIES)
def max_pool1d(
    x: Node, /, size: int, stride: int | None = None, padding: Padding = "valid"
) -> Node:
    """`max_pool2d` over one axis, NWC."""
    return max_pool(x, _geometry("max_pool1d", 3, x, size, stride, padding))


@composite(samples=IMAGES)
def avg_pool2d(
    x: Node, /, size: Pair, stride: Pair | None = None, padding: Padding = "valid"
) -> Node:
    """The mean of each window of NHWC images. `stride` defaults to `size`.

    Padding is as in `conv2d`, and is not counted.
    """
    return _average_pool(x, _geometry("avg_pool2d", 4, x, size, stride, padding))


@composite(samples=SERIES)
def avg_pool1d(
    x: Node, /, size: int, stride: int | None = None, padding: Padding = "valid"
) -> Node:
    """`avg_pool2d` over one axis, NWC."""
    return _average_pool(x, _geometry("avg_pool1d", 3, x, size, stride, padding))


@composite(
    samples=[
        Sample(normal(2, 3, 4, 3), (6, 3)),
        Sample(normal(1, 3, 5, 2), (7, 2), method="bilinear"),
    ]
)
def resize(x: Node, /, size: Pair, method: str = "nearest") -> Node:
    """NHWC images at another height and width, by `nearest` or `bilinear`.

    Pixel centres lie at half-integers, and nothing is antialiased.
    """
    if x.ndim != 4 or 0 in x.shape[1:3]:
        raise ShapeError(f"resize needs images with 4 axes and some pixels, but got {x.shape}")
    check_choice("resize", "method", method, ("nearest", "bilinear"))
    x = x if method == "nearest" else as_float(x)
    for axis, new in enumerate(per_axis("resize", "the size", size, 2), 1):
        if (old := x.shape[axis]) == new:
            continue
        check_limit("resize", "pixels along an axis", new, MAX_STATIC_INDICES)
        doubled_centres = (2 * np.arange(new) + 1) * old
        if method == "nearest":
            x = gather("resize", x, constant(doubled_centres // (2 * new)), axis)
            continue
        centres = np.clip(doubled_centres / (2 * new) - 0.5, 0, old - 1)
        low, high = (
            gather("resize", x, constant(edge(centres), np.int64), axis)
            for edge in (np.floor, np.ceil)
        )
        fraction = constant(np.reshape(centres % 1, (new, *[1] * (3 - axis))), x.dtype)
        x = (1 - fraction) * low + fraction * high
    return x
