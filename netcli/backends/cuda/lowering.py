"""Convolutions become products by im2col, and products go to cuBLAS, unless they are small."""

import math
from typing import NamedTuple

from netcli import ops
from netcli.compiler.fusion import copied
from netcli.compiler.grouped_convolution import example_convolution, merge_groups, split_groups
from netcli.compiler.strides import Axis, coalesce_axes, resolve_strides
from netcli.graph import Node, Op, Rules, Shape
from netcli.graph.forms import Tuned
from netcli.ops.convolution import conv_image, conv_kernel, conv_output
from netcli.ops.linear_algebra import batched_product
from netcli.ops.windows import fold_windows, windows

SMALL_PRODUCT = 2**21  # multiply-adds; up to here, a launch costs more than the arithmetic

lowering = Rules()


class Operand(NamedTuple):
    """A batch of column-major matrices, as cuBLAS takes it. Strides are in elements."""

    start: int
    is_transposed: bool
    leading: int  # from one column to the next
    stride: int  # from one matrix to the next


class Gemm(NamedTuple):
    """A batch of `products` matrix products of `a`, which is m by k, and `b`, which is k by n."""

    a: Operand
    b: Operand
    m: int
    n: int
    k: int
    products: int


product: Op[Node] = Op(
    "_product",
    "A `gemm` over the memory of `a` and `b`.",
    lambda a, b, shape, gemm: Node.of(product, [a, b], shape, a.dtype, gemm=gemm),
    form=Tuned(),
)


def _operand(x: Node) -> tuple[Node, Operand]:
    """Describe `x` to cuBLAS, which sees a row-major matrix as its transpose. Copy if needed."""
    memory, start, (*stack, rows, columns) = resolve_strides(x)
    (_, stride), *others = coalesce_axes(stack)[0] or [Axis(1, 0)]
    for is_transposed, along, across in ((False, columns, rows), (True, rows, columns)):
        if not others and stride >= 0 and along.stride == 1 and across.stride >= along.extent:
            return memory, Operand(start, is_transposed, across.stride, stride)
    return _operand(copied(x))


def _is_small(node: Node) -> bool:
    """Return whether to skip cuBLAS: the product is small, of integers, or memory-bound."""
    depth = node.inputs[0].shape[-1]
    return node.size * depth <= SMALL_PRODUCT or not node.is_float or 1 in (depth, *node.shape[-2:])


@lowering.rule(example=lambda x: batched_product(x[:1], ops.matrix_transpose(x)))
def small_product(node: Node) -> Node | None:
    """Lower a small product to a plain sum, which fuses with its neighbours."""
    if node.op is not batched_product or not _is_small(node):
        return None
    left, right = node.inputs
    return ops.astype(ops.sum(left[..., None] * right[..., None, :, :], -2), node.dtype)


@lowering.rule(example=lambda x: batched_product(x, ops.matrix_transpose(x)))
def large_product(node: Node) -> Node | None:
    """Lower a product to cuBLAS, which is column-major and so computes `right.T @ left.T`."""
    if node.op is not batched_product:
        return None
    (left, b), (right, a) = map(_operand, node.inputs)
    (*stack, n, m), k = node.shape, node.inputs[0].shape[-1]
    return product(right, left, node.shape, Gemm(a, b, m, n, k, math.prod(stack)))


def _as_matrices(x: Node, groups: int, leading: int) -> Node:
    """Reshape `x` to one matrix per group, whose rows are the first `leading` axes."""
    return ops.reshape(split_groups(x, groups), (groups, math.prod(x.shape[:leading]), -1))


def _patches(node: Node) -> Node:
    """Return the im2col matrices, which the output and the kernel gradient both use."""
    x, given = node.inputs[0], node.attributes
    return _as_matrices(windows(x, given["geometry"]), given["groups"], x.ndim - 1)


def _by_channels(node: Node, x: Node) -> Node:
    return _as_matrices(x, node.attributes["groups"], x.ndim - 1)


def _from_matrices(matrices: Node, shape: Shape) -> Node:
    """Undo `_as_matrices`."""
    return merge_groups(ops.reshape(matrices, (matrices.shape[0], *shape[:-1], -1)))


@lowering.rule(example=example_convolution("output", channels=2))
def patches_times_kernel(node: Node) -> Node | None:
    if node.op is not conv_output:
        return None
    return _from_matrices(
        batched_product(_patches(node), _by_channels(node, node.inputs[1])), node.shape
    )


@lowering.rule(example=example_convolution("kernel", channels=2))
def patches_times_output(node: Node) -> Node | None:
    if node.op is not conv_kernel:
        return None
    patches = ops.matrix_transpose(_patches(node))
    return _from_matrices(batched_product(patches, _by_channels(node, node.inputs[1])), node.shape)


@lowering.rule(example=example_convolution("image", channels=2))
def col2im(node: Node) -> Node | None:
    if node.op is not conv_image:
        return None
    output, kernel = (_by_channels(node, x) for x in node.inputs)
    shape = (*node.inputs[0].shape[:-1], *node.inputs[1].shape[:-2], node.shape[-1])
    patches = _from_matrices(batched_product(output, ops.matrix_transpose(kernel)), shape)
    return fold_windows(patches, node.attributes["geometry"])
