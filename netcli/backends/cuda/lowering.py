"""Convolutions become products by im2col, and products go to cuBLAS, unless they are small."""

import math
from typing import NamedTuple

from netcli import ops
from netcli.compiler.channels import by_group, example_face, joined
from netcli.compiler.fusion import copied
from netcli.compiler.strides import Axis, merged, strided
from netcli.graph import Node, Op, Rules, Shape
from netcli.graph.forms import Tuned
from netcli.ops.convolution import conv_image, conv_kernel, conv_output
from netcli.ops.linear_algebra import batched_product
from netcli.ops.windows import fold_windows, windows

SMALL_PRODUCT = 2**21  # multiply-adds; up to here, a launch costs more than the arithmetic

lowering = Rules()


class Operand(NamedTuple):
    """A stack of matrices as cuBLAS takes it: by columns, with its distances in elements."""

    start: int
    is_transposed: bool
    leading: int  # from one column to the next
    stride: int  # from one matrix to the next


class Gemm(NamedTuple):
    """So many `products` of `a`, which is m by k, and `b`, which is k by n."""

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
    """The transpose of `x`, which is what its rows are to a reader of columns."""
    memory, start, (*stack, rows, columns) = strided(x)
    (_, stride), *others = merged(stack)[0] or [Axis(1, 0)]
    for is_transposed, along, across in ((False, columns, rows), (True, rows, columns)):
        if not others and stride >= 0 and along.stride == 1 and across.stride >= along.extent:
            return memory, Operand(start, is_transposed, across.stride, stride)
    return _operand(copied(x))


def _is_small(node: Node) -> bool:
    """Or else of integers, or a vector's, which is bound by memory."""
    depth = node.inputs[0].shape[-1]
    return node.size * depth <= SMALL_PRODUCT or not node.is_float or 1 in (depth, *node.shape[-2:])


@lowering.rule(example=lambda x: batched_product(x[:1], ops.matrix_transpose(x)))
def small_product(node: Node) -> Node | None:
    """As a plain sum, it fuses with its neighbours."""
    if node.op is not batched_product or not _is_small(node):
        return None
    left, right = node.inputs
    return ops.astype(ops.sum(left[..., None] * right[..., None, :, :], -2), node.dtype)


@lowering.rule(example=lambda x: batched_product(x, ops.matrix_transpose(x)))
def large_product(node: Node) -> Node | None:
    """By columns, the result is the right operand's transpose times the left's."""
    if node.op is not batched_product:
        return None
    (left, b), (right, a) = map(_operand, node.inputs)
    (*stack, n, m), k = node.shape, node.inputs[0].shape[-1]
    return product(right, left, node.shape, Gemm(a, b, m, n, k, math.prod(stack)))


def _matrices(x: Node, groups: int, leading: int) -> Node:
    """A matrix for each group, whose rows are the `leading` axes."""
    return ops.reshape(by_group(x, groups), (groups, math.prod(x.shape[:leading]), -1))


def _patches(node: Node) -> Node:
    """The im2col matrices. The output and the kernel's gradient share them."""
    x, given = node.inputs[0], node.attributes
    return _matrices(windows(x, given["geometry"]), given["groups"], x.ndim - 1)


def _by_channels(node: Node, x: Node) -> Node:
    return _matrices(x, node.attributes["groups"], x.ndim - 1)


def _shaped(matrices: Node, shape: Shape) -> Node:
    """The inverse of `_matrices`."""
    return joined(ops.reshape(matrices, (matrices.shape[0], *shape[:-1], -1)))


@lowering.rule(example=example_face("output", channels=2))
def patches_times_kernel(node: Node) -> Node | None:
    if node.op is not conv_output:
        return None
    return _shaped(batched_product(_patches(node), _by_channels(node, node.inputs[1])), node.shape)


@lowering.rule(example=example_face("kernel", channels=2))
def patches_times_output(node: Node) -> Node | None:
    if node.op is not conv_kernel:
        return None
    patches = ops.matrix_transpose(_patches(node))
    return _shaped(batched_product(patches, _by_channels(node, node.inputs[1])), node.shape)


@lowering.rule(example=example_face("image", channels=2))
def patches_laid_back(node: Node) -> Node | None:
    if node.op is not conv_image:
        return None
    output, kernel = (_by_channels(node, x) for x in node.inputs)
    shape = (*node.inputs[0].shape[:-1], *node.inputs[1].shape[:-2], node.shape[-1])
    patches = _shaped(batched_product(output, ops.matrix_transpose(kernel)), shape)
    return fold_windows(patches, node.attributes["geometry"])
