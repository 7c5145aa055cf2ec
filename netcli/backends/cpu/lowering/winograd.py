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


def _transform_tiles(tiles: Node, matrix: Array, across: int = 1) -> Node:
    """Apply the transform `matrix` to an array of shape (*tiles, cell, cell, channel)."""
    memory, start, axes = resolve_strides(tiles)
    side, channels = len(matrix), tiles.shape[-1]
    shape = math.prod(tiles.shape[:-3]) // across, side, across, side, channels
    rows = tuple(map(tuple, matrix.tolist()))
    return transform(memory, shape, start=start, axes=axes, matrix=rows)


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
    kernel = _transform_tiles(ops.permute_dims(kernel, (2, 0, 1, 3)), matrices.kernel)
    right = ops.permute_dims(ops.reshape(kernel, (-1, SIDE**2, channels)), (1, 0, 2))
    products = contract(_image_tiles(x, geometry), right, inner=1)
    step = matrices.output.shape[1]
    across = math.ceil(width / step)
    image = _transform_tiles(
        ops.reshape(products, (-1, SIDE, SIDE, channels)), matrices.output.T, across
    )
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
