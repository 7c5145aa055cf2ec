"""Determinants and inverses, by Gaussian elimination with complete pivoting."""

from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, ShapeError, constant, gradients
from netcli.graph.forms import Routine
from netcli.graph.samples import Draw, Sample, near_one, normal
from netcli.ops.conversion import distinct
from netcli.ops.declare import composite, primitive
from netcli.ops.gather_scatter import gather, positions
from netcli.ops.linear_algebra import diagonal
from netcli.ops.promotion import as_float
from netcli.ops.shapes import move_axis


def _eliminate(matrix: int, result: Any, x: Any, n: int) -> None:
    """Find row operations `L` and column operations `R` that make `L @ x @ R` diagonal.

    The result holds that diagonal matrix, `L`, and `R` transposed. A swap negates one of the two
    rows, so `L` and `R` have determinant 1. A zero pivot means that the remaining block is zero.
    """
    work = 3 * matrix * n * n
    left, right = work + n * n, work + 2 * n * n
    for i in range(n * n):
        result[work + i] = x[matrix * n * n + i]
        result[left + i] = result[right + i] = i % (n + 1) == 0
    for k in range(n):
        row = column = k
        for i in range(k, n):
            for j in range(k, n):
                if abs(result[work + i * n + j]) > abs(result[work + row * n + column]):
                    row, column = i, j
        # Rows first, and then columns, which are rows with the strides exchanged.
        for pivot, down, across, record in ((row, n, 1, left), (column, 1, n, right)):
            for j in range(n if pivot != k else 0):
                a, b = work + k * down + j * across, work + pivot * down + j * across
                result[a], result[b] = result[b], -result[a]
                a, b = record + k * n + j, record + pivot * n + j
                result[a], result[b] = result[b], -result[a]
        corner = result[work + k * n + k]
        for down, across, record in ((n, 1, left), (1, n, right)):
            for i in range(k + 1, n if corner != 0 else 0):
                factor = result[work + i * down + k * across] / corner
                for j in range(k + 1, n if record == left else 0):
                    result[work + i * n + j] -= factor * result[work + k * n + j]
                for j in range(n):
                    result[record + i * n + j] -= factor * result[record + k * n + j]
                result[work + i * down + k * across] = 0


def _eliminate_reference(x: Array) -> Array:
    """Run the kernel's own routine, since the factors are not unique. Tests compare with LAPACK."""
    result, n = np.empty(3 * x.size, x.dtype), x.shape[-1]
    for matrix in range(x.size // max(n * n, 1)):
        _eliminate(matrix, result, x.ravel(), n)
    return result.reshape(*x.shape[:-2], 3, n, n)


@primitive(
    reference=_eliminate_reference,
    form=Routine(_eliminate, lambda x: (x.size // x.shape[-1] ** 2, x.shape[-1])),
)
def _factors(x: Node, /) -> Node:
    _check_square("elimination", x)
    return Node.of(_factors, [x], (*x.shape[:-2], 3, *x.shape[-2:]), x.dtype)


def _check_square(name: str, x: Node) -> None:
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"{name} needs square matrices, but got the shape {x.shape}")


def _pivots(x: Node) -> Node:
    return diagonal(_factors(x)[..., 0, :, :])


def _between_factors(x: Node, middle: Node) -> Node:
    """Return `R @ diag(middle) @ L`, for the factors from `_eliminate`."""
    _, left, right = ops.unstack(_factors(x), -3)
    return ops.matmul(right, middle[..., None] * left, transpose_a=True)


def _cofactors_by_minors(x: Node) -> Node:
    n = x.shape[-1]
    others = constant([np.delete(np.arange(n), i) for i in range(n)], np.int64)
    minors = gather("det", gather("det", x, others, x.ndim - 1), others, x.ndim - 2)
    signs = 1 - 2 * ((positions(n, 0, 2) + positions(n, 1, 2)) % 2)
    return _determinant(move_axis(minors, -3, -2)) * signs


def _cofactors_vjp(cotangent: Node, result: Node, x: Node) -> list[Node]:
    """Differentiate through the minors: O(n**5), but correct at singular matrices, to any order."""
    own = distinct(x)
    return gradients([_cofactors_by_minors(own)], [own], [cotangent])


@composite(pullback=_cofactors_vjp)
def _cofactors(x: Node, /) -> Node:
    before, after = (ops.cumprod(_pivots(x), -1, True, reverse) for reverse in (False, True))
    return ops.matrix_transpose(_between_factors(x, before * after))


@composite(
    pullback=lambda cotangent, result, x: [
        cotangent[..., None, None] * _cofactors(x) if x.size else x
    ]
)
def _determinant(x: Node, /) -> Node:
    return ops.prod(_pivots(x), -1)


@composite(
    pullback=lambda cotangent, result, x: [
        -ops.matmul(ops.matmul(result, cotangent, transpose_a=True), result, transpose_b=True)
    ]
)
def _inverse(x: Node, /) -> Node:
    return _between_factors(x, 1 / _pivots(x))


def _invertible(*shape: int) -> Draw:
    """Random well-conditioned matrices that need pivoting."""

    def domain(random: "np.random.Generator", shape: tuple[int, ...]) -> Array:
        orthogonal = np.linalg.qr(random.standard_normal((*shape[:-1], shape[-2])))[0]
        return np.resize(orthogonal, shape) * near_one(shape[-1])(random)

    return Draw(
        shape, lambda random, shape: domain(random, shape) if len(shape) > 1 else np.ones(shape)
    )


@composite(samples=[Sample(_invertible(2, 4, 4)), Sample(normal(1, 1))])
def det(x: Node, /) -> Node:
    """The determinant of the last two axes. Its gradient is the cofactors, even when singular."""
    _check_square("det", x)
    return _determinant(as_float(x))


@composite(samples=[Sample(_invertible(2, 4, 4))])
def inv(x: Node, /) -> Node:
    """The inverse of the last two axes. A singular matrix gives values that are not finite."""
    _check_square("inv", x)
    return _inverse(as_float(x))
