"""Convolutions over any number of axes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from netcli import ops
from netcli.graph import Node, Shape, ShapeError
from netcli.interchange.onnx_import.layout import channels_first, channels_last, permute
from netcli.interchange.onnx_import.registry import Static, converter
from netcli.ops.arguments import check_choice
from netcli.ops.convolution import Geometry, conv_image, conv_output, with_bias
from netcli.ops.promotion import promote
from netcli.ops.slicing import pad_or_crop
from netcli.ops.windows import Slide, fold_windows, transposed_size, window_geometry

Lengths = Sequence[int] | None


def _pairs(pads: Lengths, axes: int) -> list[tuple[int, int]]:
    """Convert ONNX's `pads`, all starts and then all ends, to (before, after) pairs."""
    pads = pads or [0] * 2 * axes
    return list(zip(pads[:axes], pads[axes:], strict=True))


def geometry_of(
    image: Shape,
    size: Sequence[int],
    strides: Lengths,
    dilations: Lengths,
    pads: Lengths,
    auto_pad: str = "NOTSET",
) -> Geometry:
    check_choice("it", "auto_pad", auto_pad, ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
    padding = "same" if auto_pad.startswith("SAME") else _pairs(pads, len(image))
    found = window_geometry("it", image, size, strides or 1, padding, dilations or 1)
    if auto_pad == "SAME_LOWER":
        return tuple(replace(each, before=each.after, after=each.before) for each in found)
    return found


def kernel_order(ndim: int) -> tuple[int, ...]:
    """Return the permutation from ONNX's kernel axes (OIHW) to netcli's (HWIO)."""
    return (*range(2, ndim), 1, 0)


def _operands(x: Node, kernel: Node, channels: int, groups: int) -> list[Node]:
    fits = x.ndim == kernel.ndim > 2 and groups > 0 and x.shape[1] == channels
    if not fits or kernel.shape[0] % groups:
        raise ShapeError(f"the kernel does not match the input's channels, in {groups} group(s)")
    return promote([channels_last(x), permute(kernel, kernel_order(kernel.ndim))], "float")


@converter("Conv")
def convolve(
    x: Node,
    kernel: Node,
    bias: Node | None = None,
    auto_pad: str = "NOTSET",
    dilations: Lengths = None,
    group: int = 1,
    kernel_shape: Lengths = None,
    pads: Lengths = None,
    strides: Lengths = None,
) -> Node:
    x, kernel = _operands(x, kernel, kernel.shape[1] * group, group)
    geometry = geometry_of(x.shape[1:-1], kernel.shape[:-2], strides, dilations, pads, auto_pad)
    return channels_first(with_bias("it", conv_output(x, kernel, geometry, group), bias))


@converter("ConvTranspose")
def conv_transpose(
    x: Node,
    kernel: Node,
    bias: Node | None = None,
    auto_pad: str = "NOTSET",
    dilations: Lengths = None,
    group: int = 1,
    kernel_shape: Lengths = None,
    output_padding: Lengths = None,
    output_shape: Lengths = None,
    pads: Lengths = None,
    strides: Lengths = None,
) -> Node:
    """Compute the full, unpadded transposed convolution, then crop or extend it."""
    x, kernel = _operands(x, kernel, kernel.shape[0], group)
    counts, size = x.shape[1:-1], kernel.shape[:-2]
    image = transposed_size("it", counts, size, strides or 1, "valid", dilations or 1)
    geometry = geometry_of(image, size, strides, dilations, None)
    extras, crops = output_padding or [0] * len(size), _pairs(pads, len(size))
    if not output_shape and auto_pad.startswith("SAME"):
        output_shape = [slide.count * slide.stride for slide in geometry]
    if output_shape:
        wanted = zip(image, extras, output_shape[-len(size) :], strict=True)
        halves = [divmod(length + extra - goal, 2) for length, extra, goal in wanted]
        crops = [(n, n + odd) if auto_pad == "SAME_UPPER" else (n + odd, n) for n, odd in halves]
    widths = [(-a, extra - b) for (a, b), extra in zip(crops, extras, strict=True)]
    output = pad_or_crop(conv_image(x, kernel, geometry, group), [(0, 0), *widths, (0, 0)])
    return channels_first(with_bias("it", output, bias))


@converter("Col2Im")
def columns_to_image(
    x: Node,
    image_shape: Static,
    block_shape: Static,
    dilations: Lengths = None,
    pads: Lengths = None,
    strides: Lengths = None,
) -> Node:
    geometry: Sequence[Slide] = geometry_of(image_shape, block_shape, strides, dilations, pads)
    cells = ops.reshape(x, (x.shape[0], -1, math.prod(block_shape), x.shape[2]))
    shape = (x.shape[0], *(slide.count for slide in geometry), *block_shape, cells.shape[1])
    return channels_first(fold_windows(ops.reshape(permute(cells, (0, 3, 2, 1)), shape), geometry))
