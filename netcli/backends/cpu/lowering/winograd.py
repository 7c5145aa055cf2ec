"""Convolution with fewer multiplications, by Winograd's minimal filtering (Lavin and Gray, 2016).

The image is split into overlapping 6 by 6 tiles. Constant matrices transform each tile, and the
kernel, to 36 numbers per channel. The convolution is then 36 matrix products, followed by an
inverse transform. A 3 by 3 kernel gives 4 by 4 outputs per tile, for a quarter of the
multiplications.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.backends.cpu.host import host_vectors
from netcli.backends.cpu.lowering.convolutions import transposed_geometry
from netcli.backends.cpu.lowering.products import contract
from netcli.compiler.strides import resolve_strides
from netcli.graph import Array, Node, Op, Rules, Shape
from netcli.graph.forms import Tuned
from netcli.ops.convolution import Geometry, conv_kernel, conv_output
from netcli.ops.windows import Slide, windows

POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # and infinity; magnitudes near 1 round the least
SIDE = len(POINTS) + 1
# The cost of a transform in multiplications, for each of a tile's 36 numbers:
TRANSFORM_COST = 10  # of one channel of an image
KERNEL_COST = 48  # of one pair of channels

winograd = Rules()


def _transform(x: Node, shape: Shape, /, **attributes: object) -> Node:
    return Node.of(transform, [x], shape, x.dtype, **attributes)


transform = Op(
    "_transform",
    "`matrix @ tile @ matrix.T` for each channel of each tile, which `axes` find in the input. "
    "The result is (tiles, cell, `across` more tiles, cell, channel).",
    _transform,
    form=Tuned(),
)


def _transform_tiles(tiles: Node, matrix: Array, across: int = 1, channel_axes: int = 1) -> Node:
    """Apply the transform `matrix` to an array of shape (*tiles, cell, cell, *channels)."""
    memory, start, axes = resolve_strides(tiles)
    side, channels = len(matrix), math.prod(tiles.shape[-channel_axes:])
    shape = math.prod(tiles.shape[: -2 - channel_axes]) // across, side, across, side, channels
    rows, strides = tuple(map(tuple, matrix.tolist())), (axes[:-channel_axes], axes[-channel_axes:])
    return transform(memory, shape, start=start, axes=strides, matrix=rows)


class _Matrices(NamedTuple):
    """The Toom-Cook matrices: two evaluate polynomials at `POINTS`, and one interpolates."""

    output: Array
    kernel: Array
    image: Array

    @staticmethod
    def of(size: int) -> "_Matrices":
        def powers(count: int) -> Array:
            return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])

        others = [[other for other in POINTS if other != point] for point in POINTS]
        scales = [np.prod(np.subtract(*pair)) for pair in zip(POINTS, others, strict=True)]
        image = [[*np.poly(roots)[::-1], 0] for roots in others] + [np.poly(POINTS)[::-1]]
        kernel = powers(size) / np.array([*scales, 1])[:, None]
        return _Matrices(powers(SIDE + 1 - size), kernel, np.array(image))


def _is_worthwhile(image: Node, output: Node, geometry: Geometry, groups: int) -> bool:
    """Return whether Winograd applies and saves a fifth of the work.

    float64 is chosen for accuracy, so it always uses direct convolution.
    """
    is_plain = groups == 1 and all(s.stride == s.dilation == 1 for s in geometry)
    is_square = [slide.size for slide in geometry] in ([3, 3], [4, 4], [5, 5])
    if not (is_plain and is_square and image.dtype == np.float32):
        return False
    size, inputs, outputs = geometry[0].size, image.shape[-1], output.shape[-1]
    tiles = image.shape[0] * math.prod(math.ceil(s.count / (SIDE + 1 - size)) for s in geometry)
    each = inputs * outputs + TRANSFORM_COST * (inputs + outputs)
    by_tiles = SIDE**2 * (tiles * each + KERNEL_COST * inputs * outputs)
    return by_tiles < 0.8 * output.size * size**2 * inputs


def _image_tiles(x: Node, geometry: Geometry) -> Node:
    """Return the transformed tiles of the padded image, as (tile, 36, channel)."""
    step = SIDE + 1 - geometry[0].size
    tiled = [replace(s, size=SIDE, stride=step, after=s.after + -s.count % step) for s in geometry]
    found = _transform_tiles(windows(x, tiled), _Matrices.of(geometry[0].size).image)
    return ops.reshape(found, (-1, SIDE**2, x.shape[-1]))


def _kernel_tiles(kernel: Node, matrix: Array, panels: int) -> Node:
    """Return the transformed kernel, as (panel, 36, input, the panel's outputs)."""
    is_transposed = resolve_strides(kernel).axes[-2].stride == 1  # as for an input's gradient
    kernel = ops.reshape(kernel, (*kernel.shape[:3], panels, -1))
    tiles = ops.permute_dims(kernel, (3, 4, 0, 1, 2) if is_transposed else (3, 2, 0, 1, 4))
    found = ops.reshape(_transform_tiles(tiles, matrix), (panels, -1, SIDE**2, tiles.shape[-1]))
    return ops.permute_dims(found, (0, 2, 3, 1) if is_transposed else (0, 2, 1, 3))


def _multiply_tiles(tiles: Node, kernel: Node, matrix: Array) -> Node:
    """Return the products, as (tile, 36, panel, the panel's outputs).

    With more outputs than tiles, the transformed kernel is the larger operand. It is then made
    and used a panel at a time, and stays in the cache.
    """
    outputs, width = kernel.shape[-1], host_vectors().panel_width(kernel.dtype.itemsize)
    has_panels = outputs % width == 0 and outputs > width
    if not has_panels or outputs < tiles.shape[0]:
        return contract(tiles, _kernel_tiles(kernel, matrix, 1)[0], inner=1)[:, :, None]
    right = _kernel_tiles(kernel, matrix, outputs // width)
    left = ops.permute_dims(tiles, (1, 0, 2))
    left = ops.broadcast_to(left, (right.shape[0], *left.shape))
    return ops.permute_dims(contract(left, right, stacked=2), (2, 1, 0, 3))


def _example(x: Node) -> tuple[Node, Node, Geometry]:
    """Return an image, a kernel and their geometry, large enough for Winograd to apply."""
    x = ops.reshape(ops.astype(x, np.float32), -1)
    image, kernel = ops.tile(x, 4096), ops.tile(x, 216)
    geometry = (Slide(32, 3, before=1, after=1),) * 2
    return ops.reshape(image, (4, 32, 32, 24)), ops.reshape(kernel, (3, 3, 24, 24)), geometry


@winograd.rule(example=lambda x: conv_output(*_example(x), 1))
def winograd_output(node: Node) -> Node | None:
    if node.op is not conv_output or not _is_worthwhile(node.inputs[0], node, **node.attributes):
        return None
    (x, kernel), geometry = node.inputs, node.attributes["geometry"]
    matrices, (batch, height, width, channels) = _Matrices.of(kernel.shape[0]), node.shape
    products = _multiply_tiles(_image_tiles(x, geometry), kernel, matrices.kernel)
    step = matrices.output.shape[1]
    across = math.ceil(width / step)
    products = ops.reshape(products, (-1, SIDE, SIDE, *products.shape[2:]))
    image = _transform_tiles(products, matrices.output.T, across, channel_axes=2)
    return ops.reshape(image, (batch, -1, across * step, channels))[:, :height, :width]


@winograd.rule(example=lambda x: conv_kernel(_example(x)[0], *_example(x)[::2], 1))
def winograd_kernel_gradient(node: Node) -> Node | None:
    """Compute the kernel gradient as the adjoint of the input gradient, reusing its tiles."""
    if node.op is not conv_kernel:
        return None
    if not _is_worthwhile(node.inputs[0], node.inputs[1], **node.attributes):
        return None
    (x, output), (size, _, inputs, outputs) = node.inputs, node.shape
    matrices, step = _Matrices.of(size), SIDE + 1 - size
    squares = [Slide(length, step, step, after=-length % step) for length in x.shape[1:-1]]
    left = ops.reshape(
        _transform_tiles(windows(x, squares), matrices.output), (-1, SIDE**2, inputs)
    )
    right = _image_tiles(*transposed_geometry(output, node.attributes["geometry"]))
    products = contract(ops.permute_dims(left, (1, 2, 0)), ops.permute_dims(right, (1, 0, 2)), 1)
    cells = ops.permute_dims(ops.reshape(products, (SIDE, SIDE, inputs, outputs)), (2, 0, 1, 3))
    kernel = _transform_tiles(cells, matrices.kernel.T[::-1])  # reversed, to flip the kernel
    return ops.permute_dims(ops.reshape(kernel, (inputs, size, size, outputs)), (1, 2, 0, 3))
