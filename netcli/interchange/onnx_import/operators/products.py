"""Linear algebra."""

from netcli import ops
from netcli.graph import Node
from netcli.interchange.onnx_import.registry import converter


@converter("MatMul")
def matmul(a: Node, b: Node) -> Node:
    return ops.astype(a @ b, a.dtype)


@converter("Gemm")
def gemm(
    a: Node,
    b: Node,
    c: Node | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    product = ops.matmul(a, b, bool(transA), bool(transB))
    product = product if alpha == 1 else alpha * product
    if c is not None and beta:
        product += c if beta == 1 else beta * c
    return ops.astype(product, a.dtype)


@converter("Einsum")
def einsum(*operands: Node, equation: str) -> Node:
    return ops.astype(ops.einsum(equation.replace(" ", ""), *operands), operands[0].dtype)


@converter("Det")
def determinant(x: Node) -> Node:
    return ops.det(x)
