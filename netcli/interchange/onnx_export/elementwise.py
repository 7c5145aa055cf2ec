"""Export rules for elementwise ops."""

import math
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import DType, Node, as_node, float_default, registry
from netcli.graph.forms import KERNEL_FUNCTIONS, Elementwise
from netcli.graph.op import internal
from netcli.interchange.onnx_export.operators import (
    cast,
    elementwise_operator,
    literal,
    rule,
    widen,
)

_FUNCTIONS = ("abs", "sqrt", "exp", "log", "erf", "sigmoid", "sin", "cos", "tan")
_DIRECT_OPERATORS = {
    **{
        name: name.title() for name in (*_FUNCTIONS, "asin", "acos", "atan", "sinh", "cosh", "tanh")
    },
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg"},
    **{"maximum": "Max", "minimum": "Min", "equal": "Equal", "greater": "Greater", "less": "Less"},
    **{"greater_equal": "GreaterOrEqual", "less_equal": "LessOrEqual"},
}
_LOGIC = {"logical_and": "And", "logical_or": "Or", "logical_not": "Not"}
_OP_NAMES = {"absolute": "abs", "rint": "round", "split_mix": "_mix", "top_bits": "_top_bits"}


def from_kernel(node: Node) -> Node | None:
    """Lower an elementwise op with no rule, such as a plugin's, by its kernel expression."""
    if not isinstance(form := node.op.form, Elementwise):
        return None
    every = registry | internal
    names: dict[str, Any] = {name: every[_OP_NAMES.get(name, name)] for name in KERNEL_FUNCTIONS}
    operands = {f"x{number}": x for number, x in enumerate(node.inputs)}
    with float_default(next((x.dtype for x in node.inputs if x.is_float), np.float64)):
        # The expression is part of the op's declaration, and holds nothing from a config.
        result = eval(form.template.format(*operands), {"__builtins__": {}, **names}, operands)
    return ops.broadcast_to(ops.astype(as_node(result), node.dtype), node.shape)


@rule(*_DIRECT_OPERATORS)
def direct_operator(node: Node, *inputs: Node) -> Node:
    wide = [widen(x) for x in inputs]
    is_comparison = node.dtype == bool and node.op not in (ops.maximum, ops.minimum)
    result = elementwise_operator(
        _DIRECT_OPERATORS[node.op.name], *wide, dtype=bool if is_comparison else None
    )
    return ops.astype(result, node.dtype)


@rule(*_LOGIC)
def logic(node: Node, *inputs: Node) -> Node:
    return elementwise_operator(_LOGIC[node.op.name], *inputs)


@rule("not_equal")
def not_equal(node: Node, a: Node, b: Node) -> Node:
    return ~(a == b)


@rule("isnan")
def isnan(node: Node, x: Node) -> Node | None:
    return elementwise_operator("IsNaN", x, dtype=bool) if x.is_float else None


@rule("where")
def where(node: Node, condition: Node, a: Node, b: Node) -> Node:
    return ops.astype(elementwise_operator("Where", condition, widen(a), widen(b)), node.dtype)


@rule("astype")
def astype(node: Node, x: Node, dtype: DType) -> Node:
    """Saturate casts from float to integer, where ONNX leaves overflow undefined."""
    if not x.is_float or dtype.kind not in "iu":
        return cast(x, dtype)
    limits = np.iinfo(dtype)
    low, high = float(limits.min), limits.max + 1.0
    inside = cast(ops.where((x >= low) & (x < high), x, 0), dtype)
    below, above = dtype.type(limits.min), dtype.type(limits.max)
    return ops.where(x < low, below, ops.where(x >= high, above, inside))


@rule("relu")
def relu(node: Node, x: Node) -> Node:
    return elementwise_operator("Relu", x) if x.is_float else ops.maximum(x, 0)


@rule("leaky_relu")
def leaky_relu(node: Node, x: Node, negative_slope: float) -> Node | None:
    is_single = x.dtype == np.float32  # ONNX's attributes are float32
    return elementwise_operator("LeakyRelu", x, alpha=float(negative_slope)) if is_single else None


@rule("elu")
def elu(node: Node, x: Node, alpha: float) -> Node | None:
    return elementwise_operator("Elu", x, alpha=float(alpha)) if x.dtype == np.float32 else None


@rule("floor", "ceil", "round")
def rounding(node: Node, x: Node) -> Node:
    return elementwise_operator(node.op.name.title(), x) if x.is_float else x


@rule("trunc")
def trunc(node: Node, x: Node) -> Node:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x))


@rule("log2", "log10")
def logarithm(node: Node, x: Node) -> Node:
    return ops.log(x) / math.log(2 if node.op is ops.log2 else 10)


@rule("log1p")
def log1p(node: Node, x: Node) -> Node:
    """Compute `log(1 + x)`, times a factor that corrects for the rounding of `1 + x`."""
    total = 1 + x
    return ops.where((total == 1) | (x == math.inf), x, ops.log(total) * (x / (total - 1)))


@rule("expm1")
def expm1(node: Node, x: Node) -> Node:
    half = ops.tanh(x / 2)
    return ops.where(abs(x) < 0.5, 2 * half / (1 - half), ops.exp(x) - 1)


@rule("pow")
def power(node: Node, a: Node, b: Node) -> Node:
    if a.is_float:
        return elementwise_operator("Pow", a, b)
    a, b = widen(a), widen(b)
    return ops.astype(
        ops.where((b < 0) & (abs(a) != 1), 0, elementwise_operator("Pow", a, abs(b))), node.dtype
    )


@rule("remainder", "floor_divide")
def division(node: Node, a: Node, b: Node) -> Node:
    if a.is_float:
        rest = elementwise_operator("Mod", a, b, fmod=1)
        is_over = (rest != 0) & ((rest < 0) != (b < 0))
        quotient = ops.where(
            b == 0, a / b, ops.round((a - rest) / b) - ops.astype(is_over, a.dtype)
        )
        rest = ops.where(is_over, rest + b, rest)
    else:
        a, b = widen(a), widen(b)
        is_unsafe = (b == 0) | (b == -1)  # either can trap in the processor
        safe = ops.where(is_unsafe, 1, b)
        rest = elementwise_operator("Mod", a, safe, fmod=0)
        quotient = ops.where(is_unsafe, a * b, elementwise_operator("Div", a - rest, safe))
    return ops.astype(rest if node.op is ops.remainder else quotient, node.dtype)


def _unsigned(number: int) -> Node:
    return literal(np.array(number, np.uint64))


def _shift_right(bits: Node, count: Node) -> Node:
    return elementwise_operator("BitShift", bits, count, direction="RIGHT")


@rule("_mix")
def split_mix(node: Node, a: Node, b: Node) -> Node:
    def xor_shift(bits: Node, shift: int) -> Node:
        return elementwise_operator("BitwiseXor", bits, _shift_right(bits, _unsigned(shift)))

    distance = elementwise_operator("Mul", cast(b + 1, np.uint64), _unsigned(0x9E3779B97F4A7C15))
    bits = elementwise_operator("Add", cast(a, np.uint64), distance)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = elementwise_operator("Mul", xor_shift(bits, shift), _unsigned(factor))
    return cast(xor_shift(bits, 31), node.dtype)


@rule("_top_bits")
def top_bits(node: Node, a: Node, b: Node) -> Node:
    return cast(_shift_right(cast(a, np.uint64), cast(64 - b, np.uint64)), node.dtype)
