"""Activations, and dropout."""

import math
from collections.abc import Callable

from netcli import ops
from netcli.graph import Node, ShapeError, uniform
from netcli.interchange.onnx_import.layout import on_axis
from netcli.interchange.onnx_import.operators.arithmetic import log_sum_exp
from netcli.interchange.onnx_import.operators.shapes import flatten
from netcli.interchange.onnx_import.registry import CallSite, Static, converter
from netcli.ops.arguments import check_choice
from netcli.ops.gather_scatter import positions

GELU_TAIL = -3.5

ACTIVATIONS: dict[str, Callable[..., Node]] = {
    "Celu": lambda x, alpha=1.0: alpha * ops.elu(x / alpha),
    "Elu": lambda x, alpha=1.0: ops.elu(x, alpha),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: ops.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * ops.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha=0.01: ops.leaky_relu(x, alpha),
    "Mish": lambda x: x * ops.tanh(ops.softplus(x)),
    "PRelu": lambda x, slope: ops.where(x < 0, slope * x, x),
    "Relu": lambda x: ops.relu(x),
    "Selu": lambda x, alpha=1.67326319217, gamma=1.05070102215: gamma * ops.elu(x, alpha),
    "Sigmoid": lambda x: ops.sigmoid(x),
    "Softplus": lambda x: ops.softplus(x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x, alpha=1.0: x * ops.sigmoid(alpha * x),
    "Tanh": lambda x: ops.tanh(x),
    "ThresholdedRelu": lambda x, alpha=1.0: ops.where(x > alpha, x, 0),
}
for _operator, _function in ACTIVATIONS.items():
    converter(_operator, pointwise=True)(_function)


@converter("Gelu", pointwise=True)
def gelu(x: Node, approximate: str = "none") -> Node:
    check_choice("it", "approximate", approximate, ("none", "tanh"))
    if approximate == "tanh" or x.dtype.itemsize > 4:
        return ops.gelu(x, approximate == "tanh")
    # Far below 0, `1 + erf` cancels in float32. There, Laplace's continued fraction is closer.
    square = ops.square(ops.clip(x, -20, GELU_TAIL))
    fraction = ((square + 9) * square + 8) / ((square + 10) * square + 15)
    tail = ops.exp(square / -2) * fraction / -math.sqrt(2 * math.pi)
    return ops.where(x < GELU_TAIL, tail, ops.gelu(x))


def _log_softmax(x: Node, axis: int) -> Node:
    """Compute log-softmax with small relative error even near 0, as ONNX's tests require."""
    shifted = x - ops.stop_gradient(ops.max(x, axis, keepdims=True))
    return shifted - log_sum_exp(shifted, axis)


def _hardmax(x: Node, axis: int) -> Node:
    first = ops.argmax(x, axis, keepdims=True)
    return ops.astype(first == positions(x.shape[axis], axis % x.ndim, x.ndim), x.dtype)


def _over_an_axis(operator: str, function: Callable[[Node, int], Node]) -> None:
    @converter(operator)
    def convert(x: Node, axis: int | None = None, *, site: CallSite) -> Node:
        """Before opset 13, the operator spans all the axes from `axis` on."""
        axis = (-1 if site.opset >= 13 else 1) if axis is None else axis
        if site.opset < 13 and axis not in (-1, x.ndim - 1):
            return ops.reshape(function(flatten(x, axis), -1), x.shape)
        result: Node = on_axis(lambda axis, x: function(x, axis), [x], axis)
        return result


_over_an_axis("Softmax", ops.softmax)
_over_an_axis("LogSoftmax", _log_softmax)
_over_an_axis("Hardmax", _hardmax)


@converter("Dropout", pointwise=True)
def dropout(
    x: Node, ratio: Static = None, training_mode: Static = False, seed: int = 0, *, site: CallSite
) -> tuple[Node, Node]:
    rate = 0.5 if ratio is None else ratio
    if training_mode and rate and not site.mode.is_layer:
        raise ShapeError("it draws random numbers")
    if not site.mode.is_tuning:
        return x, uniform(True, x.shape, bool)
    factor = ops.dropout(uniform(1, x.shape, x.dtype), rate)
    return x * factor, factor != 0
