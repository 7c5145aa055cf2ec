"""Export rules for convolution and pooling. ONNX puts the channels first."""

import math
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, constant
from netcli.interchange.onnx_export.operators import operator_like, rule
from netcli.ops.arguments import Pair, replace_at
from netcli.ops.convolution import Geometry
from netcli.ops.gather_scatter import gather
from netcli.ops.promotion import as_float
from netcli.ops.shapes import move_axis
from netcli.ops.slicing import pad_or_crop
from netcli.ops.windows import Padding, Slide, window_geometry, windows


def _window_operator(
    node: Node, name: str, geometry: Geometry, x: Node, *kernels: Node, **settings: Any
) -> Node:
    result = operator_like(
        move_axis(node, -1, 1),
        name,
        move_axis(x, -1, 1),
        *(ops.permute_dims(kernel, (-1, -2, *range(len(geometry)))) for kernel in kernels),
        kernel_shape=[slide.size for slide in geometry],
        strides=[slide.stride for slide in geometry],
        dilations=[slide.dilation for slide in geometry],
        pads=[slide.before for slide in geometry] + [slide.after for slide in geometry],
        **settings,
    )
    return move_axis(result, 1, -1)


@rule("_conv_output")
def conv_output(node: Node, x: Node, kernel: Node, geometry: Geometry, groups: int) -> Node:
    return _window_operator(node, "Conv", geometry, x, kernel, group=groups)


@rule("_conv_image")
def conv_image(node: Node, output: Node, kernel: Node, geometry: Geometry, groups: int) -> Node:
    uncovered = [(slide.unpadded.length - slide.reach) % slide.stride for slide in geometry]
    return _window_operator(
        node, "ConvTranspose", geometry, output, kernel, group=groups, output_padding=uncovered
    )


@rule("_conv_kernel")
def conv_kernel(node: Node, x: Node, output: Node, geometry: Geometry, groups: int) -> Node:
    count, cells = math.prod(output.shape[:-1]), math.prod(node.shape[:-2])
    patches = ops.reshape(windows(x, geometry), (count, cells, groups, -1))
    products = ops.einsum("ncgi,ngo->cigo", patches, ops.reshape(output, (count, groups, -1)))
    return ops.reshape(products, node.shape)


@rule("max_pool1d", "max_pool2d", "avg_pool1d", "avg_pool2d")
def pool(node: Node, x: Node, size: Pair, stride: Pair | None, padding: Padding) -> Node:
    geometry = window_geometry(
        node.op.name, x.shape[1:-1], size, size if stride is None else stride, padding
    )
    name = "MaxPool" if node.op.name.startswith("max") else "AveragePool"
    return _window_operator(node, name, geometry, as_float(x))


def _gather_by_reference(node: Node, numbered: np.ndarray, cells: Node, axis: int) -> Node:
    """Export a view as a gather, whose indices come from running its reference on `numbered`."""
    assert node.op.reference
    sources = node.op.reference(numbered, axis=0, slide=node.attributes["slide"])
    return gather(node.op.name, cells, constant(sources), axis)


@rule("_unfold")
def unfold(node: Node, x: Node, axis: int, slide: Slide) -> Node:
    return _gather_by_reference(node, np.arange(x.shape[axis]), x, axis)


@rule("_covers")
def covers(node: Node, x: Node, axis: int, slide: Slide) -> Node:
    """Gather from the windows, after prepending a zero for the positions that none covers."""
    flat = ops.reshape(x, (*x.shape[:axis], slide.count * slide.size, *x.shape[axis + 2 :]))
    cells = pad_or_crop(flat, replace_at([(0, 0)] * flat.ndim, axis, (1, 0)))
    return _gather_by_reference(
        node, np.arange(1, cells.shape[axis]).reshape(-1, slide.size), cells, axis
    )
