"""Activation functions."""

import math

import numpy as np

from netcli import ops
from netcli.graph import Node
from netcli.graph.samples import Sample, nonzero, normal
from netcli.ops.arguments import as_real, normalise_axes
from netcli.ops.arithmetic import SPECIAL, UNARY
from netcli.ops.declare import composite, elementwise
from netcli.ops.promotion import as_float
from netcli.ops.transcendental import EXTREME

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772

AWAY_FROM_ZERO = Sample(nonzero(3, 19))
ROWS = (Sample(normal(3, 19)), Sample(normal(4, 2) + 1000, axis=0))

relu = elementwise(
    name="relu",
    summary="`x` where positive, else 0. NaN propagates, and the gradient at 0 is 0.",
    meaning=lambda x: np.maximum(x, 0),
    # Read from the result, so that the input need not be kept for the backward pass.
    derivative=lambda x, result: result > 0,
    kernel="where({x} <= 0, 0, {x})",
    samples=[AWAY_FROM_ZERO],
    edges=SPECIAL,
)

sigmoid = elementwise(
    name="sigmoid",
    summary="`1 / (1 + exp(-x))`, without overflow.",
    meaning=lambda x: 1 / (1 + np.exp(-x)),
    # Not `1 - result`, which a stabilising rule would turn into a second exponential.
    derivative=lambda x, result: result - result * result,
    kernel="1 / (1 + exp(-{x}))",
    operands="float",
    dear=True,
    samples=UNARY,
    edges=EXTREME,
)

softplus = elementwise(
    name="softplus",
    summary="`log(1 + exp(x))`, without overflow.",
    meaning=lambda x: np.logaddexp(x, 0),
    derivative=lambda x, result: sigmoid(x),
    kernel="maximum({x}, 0) + log1p(exp(-absolute({x})))",
    operands="float",
    dear=True,
    samples=UNARY,
    edges=EXTREME,
)


@composite(samples=[AWAY_FROM_ZERO, Sample(nonzero(5), negative_slope=0.2)], edges=SPECIAL)
def leaky_relu(x: Node, /, negative_slope: float = 0.01) -> Node:
    """`x` where positive, else `negative_slope * x`, which also gives the gradient at 0."""
    return ops.where(x > 0, x, as_real("leaky_relu", "the slope", negative_slope) * x)


@composite(samples=[AWAY_FROM_ZERO, Sample(nonzero(5), alpha=0.5)], edges=EXTREME)
def elu(x: Node, /, alpha: float = 1.0) -> Node:
    """`x` where positive, else `alpha * expm1(x)`, which also gives the gradient at 0."""
    alpha = as_real("elu", "alpha", alpha)
    # The branch not taken must not overflow, or its gradient would be 0 * inf.
    return ops.where(x > 0, x, alpha * ops.expm1(ops.where(x > 0, 0, x)))


@composite(samples=[UNARY[0], Sample(normal(5), approximate=True)], edges=EXTREME)
def gelu(x: Node, /, approximate: bool = False) -> Node:
    """`x` times the normal distribution function of `x`. `approximate` chooses the tanh form."""
    if approximate:
        return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + ops.erf(x * math.sqrt(0.5)))


@composite(samples=UNARY[:1], edges=EXTREME)
def silu(x: Node, /) -> Node:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


@composite(samples=[AWAY_FROM_ZERO], edges=EXTREME)
def selu(x: Node, /) -> Node:
    """A scaled `elu` that keeps activations standardised (Klambauer et al., 2017)."""
    return SELU_SCALE * elu(x, SELU_ALPHA)


def _subtract_max(name: str, x: Node, axis: int) -> Node:
    x, axes = as_float(x), normalise_axes(name, axis, x.shape)
    return x - ops.stop_gradient(ops.max(x, axes, keepdims=True)) if x.size else x


@composite(
    samples=ROWS,
    pullback=lambda cotangent, result, x, axis: [
        result * (cotangent - ops.sum(cotangent * result, axis, keepdims=True))
    ],
)
def softmax(x: Node, /, axis: int = -1) -> Node:
    """`exp(x) / sum(exp(x))` along `axis`, safe for large inputs."""
    weights = ops.exp(_subtract_max("softmax", x, axis))
    return weights / ops.sum(weights, axis, keepdims=True)


@composite(samples=ROWS)
def log_softmax(x: Node, /, axis: int = -1) -> Node:
    """Log-probabilities along `axis`, safe for large inputs."""
    shifted = _subtract_max("log_softmax", x, axis)
    return shifted - ops.log(ops.sum(ops.exp(shifted), axis, keepdims=True))
