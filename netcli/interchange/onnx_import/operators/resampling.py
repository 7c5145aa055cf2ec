"""Image interpolation: `Resize` and `Upsample` at static coordinates, `GridSample` at dynamic."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, constant
from netcli.interchange.onnx_import.layout import channels_first, channels_last, on_axis
from netcli.interchange.onnx_import.registry import CallSite, Static, converter
from netcli.ops.arguments import MAX_STATIC_INDICES, check_choice, check_limit
from netcli.ops.gather_scatter import gather, positions

_TIE_TOLERANCE = 1e-6  # as in onnxruntime, a coordinate this near to halfway counts as halfway
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at.astype(float) - 0.5 - _TIE_TOLERANCE),
    "round_prefer_ceil": lambda at: np.floor(at.astype(float) + 0.5 + _TIE_TOLERANCE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _cubic(distance: Any, a: float) -> tuple[Any, Any]:
    """Return the cubic weights of Keys (1981), for distances up to 1 and from 1 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return near, (((distance - 5) * distance + 8) * distance - 4) * a


def _source_coordinates(
    how: str, old: int, new: int, scale: float, crop: list[float], dtype: type[np.floating]
) -> Array:
    """Return the input coordinate of each output pixel along one axis, computed in `dtype`."""
    cells, offset = np.arange(new, dtype=dtype), old / 2 * (1 - new / (dtype(scale) * old))
    centred = (cells + 0.5) / scale - 0.5
    along = cells / (new - 1) if new > 1 else np.full(new, 0.5, dtype)
    places = {
        "half_pixel": centred,
        "half_pixel_symmetric": (offset + (np.arange(new) + 0.5) / dtype(scale) - 0.5).astype(
            dtype
        ),
        "pytorch_half_pixel": centred * (new > 1),
        "align_corners": cells * (old - 1) / max(new - 1, 1),
        "asymmetric": cells / scale,
        "tf_half_pixel_for_nn": (cells + 0.5) / scale,
        "tf_crop_and_resize": (crop[0] + along * (crop[1] - crop[0])) * (old - 1),
    }
    check_choice("it", "coordinate_transformation_mode", how, tuple(places))
    return np.asarray(places[how])


def _taps(places: Array, mode: str, shrink: float, a: float) -> tuple[Array, Array]:
    """Return each coordinate's neighbouring pixels and weights. Antialiasing widens the filter."""
    reach = math.ceil((2 if mode == "cubic" else 1) / shrink)
    check_limit("it", "elements along an axis", 2 * reach * len(places), MAX_STATIC_INDICES)
    cells = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
    distance = np.abs(cells - places[:, None]) * shrink
    if mode == "cubic":
        return cells, np.select([distance <= 1, distance < 2], _cubic(distance, a))
    return cells, np.maximum(1 - distance, 0)


def _interpolate(
    cells: Array, weights: Array | None, outside: Array, fill: float, axis: int, x: Node
) -> Node:
    behind = (1,) * (x.ndim - 1 - axis)
    x = gather("Resize", x, constant(np.clip(cells, 0, x.shape[axis] - 1), np.int64), axis)
    if weights is not None:
        normalised = (weights / weights.sum(1, keepdims=True)).reshape(weights.shape + behind)
        x = ops.astype(ops.sum(x * normalised.tolist(), axis + 1), x.dtype)
    if outside.any():
        return ops.where(outside.reshape(-1, *behind), ops.astype(fill, x.dtype), x)
    return x


@converter("Resize")
def resize(
    x: Node,
    roi: Static = None,
    scales: Static = None,
    sizes: Static = None,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    *,
    site: CallSite,
) -> Node:
    how, axes = coordinate_transformation_mode, axes or list(range(x.ndim))
    # Before opset 11 there is no `roi`, and the spec leaves the sampling open: follow onnxruntime.
    if is_legacy := site.opset < 11:
        roi, scales, how = None, scales or roi, "asymmetric"
    check_choice("it", "mode", mode, ("nearest", "linear", "cubic"))
    check_choice("it", "nearest_mode", nearest_mode, tuple(_ROUNDINGS))
    olds, is_cropped = [x.shape[axis] for axis in axes], how == "tf_crop_and_resize"
    if not sizes:
        sizes = [int(np.float32(scale) * old) for scale, old in zip(scales, olds, strict=True)]
    else:
        scales = [new / old for new, old in zip(sizes, olds, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            scale = {"not_larger": min, "not_smaller": max}[keep_aspect_ratio_policy](scales)
            scales, sizes = [scale] * len(axes), [int(scale * old + 0.5) for old in olds]
    if is_legacy and sizes == olds:
        return x
    # Scales are float32. In float64, 3 / float32(0.6) falls just short of 5, in another cell.
    dtype = np.float32 if mode == "nearest" else np.float64
    crops = np.reshape(roi, (2, -1)).T.tolist() if is_cropped else [[0.0, 1.0]] * len(axes)
    for axis, old, new, scale, crop in zip(axes, olds, sizes, scales, crops, strict=True):
        if scale == 1 and crop == [0, 1]:
            continue
        if is_legacy:
            nearest_mode = "ceil" if scale < 1 else "floor"
        places = _source_coordinates(
            how, old, check_limit("it", "cells", new, MAX_STATIC_INDICES), scale, crop, dtype
        )
        cells, weights = _ROUNDINGS[nearest_mode](places), None
        if mode != "nearest":
            cells, weights = _taps(places, mode, min(scale, 1) if antialias else 1, cubic_coeff_a)
            weights = weights * ((cells >= 0) & (cells < old)) if exclude_outside else weights
        outside = is_cropped & ((places < 0) | (places > old - 1))
        blend = functools.partial(_interpolate, cells, weights, outside, extrapolation_value)
        x = on_axis(blend, [x], axis)
    return x


@converter("Upsample")
def upsample(x: Node, scales: Static, mode: str = "nearest", *, site: CallSite) -> Node:
    mode = mode.removeprefix("bi")
    return resize(x, scales=scales, mode=mode, site=CallSite(10, 1, site.mode))


def _reflect(at: Node, low: float, high: float) -> Node:
    span = high - low
    return high - abs((at - low) % (2 * span) - span) if span else ops.zeros_like(at)


def _grid_taps(
    at: Node, length: int, mode: str, padding: str, align_corners: int
) -> list[tuple[Node, Node]]:
    """Return each coordinate's neighbours and weights along one axis, which spans -1 to 1."""
    low, high = (0, length - 1) if align_corners else (-0.5, length - 0.5)
    at = low + (at + 1) / 2 * (high - low)
    if padding == "reflection" and mode != "cubic":
        at = _reflect(at, low, high)
    first = ops.round(at) if mode == "nearest" else ops.floor(at)
    taps = []
    for offset in {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}[mode]:
        cell = first + offset
        distance = at - cell if offset < 1 else cell - at
        weight = 1 - distance if mode == "linear" else ops.ones_like(at)
        if mode == "cubic":
            weight = _cubic(distance, -0.75)[offset in (-1, 2)]
        if padding == "zeros":
            weight = ops.where((cell >= 0) & (cell < length), weight, 0)
        cell = _reflect(cell, low, high) if padding == "reflection" else cell
        taps.append((ops.clip(ops.astype(cell, np.int64), 0, length - 1), weight))
    return taps


@converter("GridSample")
def grid_sample(
    x: Node, grid: Node, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Node:
    check_choice("it", "mode", mode := mode.removeprefix("bi"), ("nearest", "linear", "cubic"))
    check_choice("it", "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    check_limit("it", "axes", x.ndim, 5)
    image, pixels = x.shape[2:], ops.reshape(channels_last(x), (-1, x.shape[1]))
    by_axis = zip(ops.unstack(grid, -1)[::-1], image, strict=True)
    taps = [_grid_taps(at, length, mode, padding_mode, align_corners) for at, length in by_axis]
    terms = []
    for corner in itertools.product(*taps):
        pixel = positions(x.shape[0], 0, grid.ndim - 1)
        for (cell, _), length in zip(corner, image, strict=True):
            pixel = pixel * length + cell
        corner_weight = functools.reduce(ops.multiply, [weight for _, weight in corner])
        terms.append(gather("GridSample", pixels, pixel) * corner_weight[..., None])
    return channels_first(functools.reduce(ops.add, terms))
