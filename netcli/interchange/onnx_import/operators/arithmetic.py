"""Arithmetic, logic and casts, element by element."""

import functools
import math
from collections.abc import Callable
from typing import Any

from netcli import ops
from netcli.graph import Node
from netcli.interchange.onnx_import.registry import CallSite, converter


def _sign(x: Node) -> Node:
    """Return -1 or 1, never 0, so that `x * _sign(x)` has a non-zero derivative at 0."""
    return ops.astype(ops.where(x < 0, -1, 1), x.dtype)


def _divide(a: Node, b: Node) -> Node:
    """Divide, rounding an integer quotient towards 0."""
    return a / b if a.is_float else abs(a) // abs(b) * _sign(a) * _sign(b)


def _asinh(x: Node) -> Node:
    size = x * _sign(x)
    return _sign(x) * ops.log1p(size + size * (size / (1 + ops.sqrt(1 + size * size))))


def log_sum_exp(x: Node, axes: Any) -> Node:
    """Compute logsumexp, keeping the axes. It uses `log1p`, so that tiny terms are not lost."""
    largest = ops.stop_gradient(ops.max(x, axes, keepdims=True))
    largest = ops.where(ops.isfinite(largest), largest, 0)
    is_largest = ops.astype(x == largest, x.dtype)
    rest = ops.sum(ops.exp(x - largest) - is_largest, axes, keepdims=True)
    return largest + ops.log1p(rest + (ops.sum(is_largest, axes, keepdims=True) - 1))


def _log(x: Node) -> Node:
    """Take the logarithm, stably for the `log(sum(exp(x)))` that exporters often write out."""
    match x:
        case Node(ops.sum, [Node(ops.exp, [terms])], {"axis": axes}) if terms.size:
            return ops.reshape(log_sum_exp(terms, axes), x.shape)
    return ops.log(x)


# The result has the dtype of the first input, where netcli might widen it.
NUMERIC: dict[str, Callable[..., Node]] = {
    "Abs": ops.abs,
    "Acos": ops.acos,
    "Acosh": lambda x: ops.log1p(x - 1 + ops.sqrt(x - 1) * ops.sqrt(x + 1)),
    "Add": ops.add,
    "Asin": ops.asin,
    "Asinh": _asinh,
    "Atan": ops.atan,
    "Atanh": lambda x: (ops.log1p(x) - ops.log1p(-x)) / 2,
    "Ceil": ops.ceil,
    "Cos": ops.cos,
    "Cosh": ops.cosh,
    "Div": _divide,
    "Erf": ops.erf,
    "Exp": ops.exp,
    "Expm1": ops.expm1,
    "Floor": ops.floor,
    "Log": _log,
    "Log1p": ops.log1p,
    "Max": lambda *arrays: functools.reduce(ops.maximum, arrays),
    "Mean": lambda *arrays: functools.reduce(ops.add, arrays) / len(arrays),
    "Min": lambda *arrays: functools.reduce(ops.minimum, arrays),
    "Mul": ops.multiply,
    "Neg": ops.negative,
    "Pow": ops.pow,
    "Reciprocal": ops.reciprocal,
    "Round": ops.round,
    "Sign": ops.sign,
    "Sin": ops.sin,
    "Sinh": ops.sinh,
    "Sqrt": ops.sqrt,
    "Sub": ops.subtract,
    "Sum": lambda *arrays: functools.reduce(ops.add, arrays),
    "Tan": ops.tan,
}
LOGICAL: dict[str, Callable[..., Node]] = {
    "And": ops.logical_and,
    "Equal": ops.equal,
    "Greater": ops.greater,
    "GreaterOrEqual": ops.greater_equal,
    "IsNaN": ops.isnan,
    "Less": ops.less,
    "LessOrEqual": ops.less_equal,
    "Not": ops.logical_not,
    "Or": ops.logical_or,
    "Where": ops.where,
    "Xor": ops.not_equal,
}


def _declare(operator: str, function: Callable[..., Node]) -> None:
    @converter(operator, pointwise=True)
    def convert(*inputs: Node) -> Node:
        result = function(*inputs)
        return ops.astype(result, inputs[0].dtype) if operator in NUMERIC else result


for _operator, _function in (NUMERIC | LOGICAL).items():
    _declare(_operator, _function)


@converter("Mod", pointwise=True)
def mod(a: Node, b: Node, fmod: int = 0) -> Node:
    return ops.astype(abs(a) % abs(b) * _sign(a) if fmod else a % b, a.dtype)


@converter("Clip", pointwise=True)
def clip(x: Node, min: Node | float | None = None, max: Node | float | None = None) -> Node:
    return ops.astype(ops.clip(x, min, max), x.dtype)


@converter("IsInf", pointwise=True)
def is_infinite(x: Node, detect_negative: int = 1, detect_positive: int = 1) -> Node:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


@converter("Cast", pointwise=True)
def cast(x: Node, *, to: int, saturate: int = 1, round_mode: str = "up", site: CallSite) -> Node:
    """Cast `x`. `saturate` and `round_mode` apply only to 8-bit floats, so they are unused."""
    return ops.astype(x, site.dtype(to))


@converter("CastLike")
def cast_like(x: Node, like: Node, saturate: int = 1, round_mode: str = "up") -> Node:
    return ops.astype(x, like.dtype)
