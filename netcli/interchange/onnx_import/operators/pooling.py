"""Pooling over any number of axes."""

import math
from dataclasses import replace

import numpy as np

from netcli import ops
from netcli.graph import Node, uniform
from netcli.interchange.onnx_import.layout import channels_first, channels_last
from netcli.interchange.onnx_import.operators.convolution import Lengths, geometry_of
from netcli.interchange.onnx_import.registry import CallSite, Static, converter
from netcli.ops.convolution import Geometry
from netcli.ops.gather_scatter import positions
from netcli.ops.pooling import cell_axes, max_pool
from netcli.ops.windows import Slide, pad_image, transposed_size, windows


def _apply_ceil_mode(geometry: Geometry, ceil_mode: int) -> Geometry:
    """Pad the end for one more, partial window, unless that window would start in the padding."""

    def rounded(slide: Slide) -> Slide:
        longer = replace(slide, after=slide.after + slide.stride - 1)
        start = (longer.count - 1) * slide.stride - slide.before
        after = max(start + slide.reach - slide.length, slide.after)
        return replace(slide, after=after) if start < slide.length else slide

    return tuple(map(rounded, geometry)) if ceil_mode else geometry


def _sums(x: Node, geometry: Geometry) -> Node:
    return ops.sum(windows(x, geometry), cell_axes(x))


@converter("MaxPool")
def convert_max_pool(
    x: Node,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Lengths = None,
    pads: Lengths = None,
    storage_order: int = 0,
    strides: Lengths = None,
    site: CallSite,
) -> tuple[Node, Node | None]:
    geometry = geometry_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    geometry = _apply_ceil_mode(geometry, ceil_mode)
    pooled = channels_first(ops.astype(max_pool(channels_last(x), geometry), x.dtype))
    return pooled, _max_indices(x, geometry, storage_order) if site.outputs > 1 else None


def _max_indices(x: Node, geometry: Geometry, storage_order: int) -> Node:
    places = ops.reshape(positions(x.size), x.shape)
    if storage_order:  # column-major indices within each image
        turned = ops.reshape(places, x.shape[:2] + x.shape[:1:-1])
        places = ops.permute_dims(turned, (0, 1, *range(x.ndim - 1, 1, -1)))
    shape = (x.shape[0], *(slide.count for slide in geometry), -1, x.shape[1])
    values = ops.reshape(windows(channels_last(x * 1.0), geometry, -math.inf), shape)
    places = ops.reshape(windows(channels_last(places), geometry), shape)
    found = ops.take_along_axis(places, ops.argmax(values, -2, keepdims=True), -2)
    return channels_first(found[..., 0, :])


@converter("MaxUnpool")
def unpool(
    x: Node,
    places: Node,
    output_shape: Static = None,
    *,
    kernel_shape: list[int],
    pads: Lengths = None,
    strides: Lengths = None,
) -> Node:
    padding = np.reshape(pads, (2, -1)).T.tolist() if pads else 0
    shape = x.shape[:2] + transposed_size("it", x.shape[2:], kernel_shape, strides or 1, padding, 1)
    zeros = uniform(0, (math.prod(output_shape or shape),), x.dtype)
    filled = ops.scatter(zeros, ops.reshape(places, -1), ops.reshape(x, -1))
    return ops.reshape(filled, output_shape or shape)


@converter("AveragePool")
def average_pool(
    x: Node,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Lengths = None,
    pads: Lengths = None,
    strides: Lengths = None,
) -> Node:
    x = channels_last(x)
    geometry = geometry_of(x.shape[1:-1], kernel_shape, strides, dilations, pads, auto_pad)
    rounded = _apply_ceil_mode(geometry, ceil_mode)
    # ONNX's reference counts the cells that `ceil_mode` adds as padding, and PyTorch does not.
    # Follow PyTorch, which probably trained the model, unless there are dilations, which it lacks.
    if count_include_pad:
        geometry = rounded if any(slide.dilation > 1 for slide in geometry) else geometry
        x, pairs = pad_image(x, geometry), zip(geometry, rounded, strict=True)
        rounded = tuple(replace(old.unpadded, after=new.after - old.after) for old, new in pairs)
    if not any(slide.before or slide.after for slide in rounded):
        return channels_first(_sums(x, rounded) / math.prod(kernel_shape))
    real = uniform(1, (1, *x.shape[1:-1], 1), x.dtype)
    return channels_first(_sums(x, rounded) / _sums(real, rounded))


@converter("LpPool")
def lp_pool(
    x: Node,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Lengths = None,
    p: int = 2,
    pads: Lengths = None,
    strides: Lengths = None,
) -> Node:
    geometry = geometry_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    cells = windows(channels_last(x), _apply_ceil_mode(geometry, ceil_mode))
    return channels_first(ops.norm(cells, cell_axes(x), p))


@converter("GlobalAveragePool")
def global_average_pool(x: Node) -> Node:
    return channels_first(ops.mean(channels_last(x), range(1, x.ndim - 1), keepdims=True))


@converter("GlobalMaxPool")
def global_max_pool(x: Node) -> Node:
    return channels_first(ops.max(channels_last(x), range(1, x.ndim - 1), keepdims=True))


@converter("GlobalLpPool")
def global_lp_pool(x: Node, p: int = 2) -> Node:
    return channels_first(ops.norm(channels_last(x), range(1, x.ndim - 1), p, keepdims=True))
