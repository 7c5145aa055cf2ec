"""Normalisation layers, each with a learned scale for every channel."""

from typing import Annotated

from pydantic import Field

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.layers.arguments import Bias, Length, Positive
from netcli.nn.layers.inputs import require_features, require_positions
from netcli.nn.layers.weights import add_bias
from netcli.nn.scope import Scope
from netcli.ops.normalisation import channel_moments, scaled_by_batch

Epsilon = Annotated[Positive, Doc("Added to the variance, so that nothing is divided by zero.")]


def _scale(scope: Scope, x: Node) -> Node:
    require_features(x)
    return scope.parameter("scale", x.shape[-1:], "ones")


def next_statistics(
    x: Node, running_mean: Node, running_variance: Node, momentum: float
) -> dict[Node, Node]:
    """Return the next running mean and variance, moved by `momentum` towards the batch's."""
    (mean, variance), count = channel_moments(x), x.size // x.shape[-1]
    moved = {running_mean: running_mean + momentum * (mean - running_mean)}
    if count > 1:  # the unbiased variance of one value is undefined
        unbiased = variance * (count / (count - 1))
        moved[running_variance] = running_variance + momentum * (unbiased - running_variance)
    return moved


@layer
def batch_norm(
    scope: Scope,
    x: Node,
    /,
    momentum: Annotated[
        float, Field(gt=0, le=1), Doc("The weight of each batch in the running statistics.")
    ] = 0.1,
    epsilon: Epsilon = 1e-5,
    bias: Bias = True,
) -> Node:
    """Standardises each channel: over the batch in training, and else by running statistics."""
    scale = _scale(scope, x)
    running_mean = scope.state("mean", scale.shape, "zeros")
    running_variance = scope.state("variance", scale.shape, "ones")
    if not scope.is_training or scope.is_frozen:
        factor = scale * ops.rsqrt(running_variance + epsilon)
        return add_bias(scope, (x - running_mean) * factor, bias)
    for state, value in next_statistics(x, running_mean, running_variance, momentum).items():
        scope.carry(state, value)
    return add_bias(scope, scaled_by_batch(x, scale, epsilon), bias)


@layer
def layer_norm(scope: Scope, x: Node, /, epsilon: Epsilon = 1e-5, bias: Bias = True) -> Node:
    """Standardises over the last axis."""
    return add_bias(scope, ops.layer_norm(x, _scale(scope, x), epsilon=epsilon), bias)


@layer
def rms_norm(scope: Scope, x: Node, /, epsilon: Epsilon = 1e-6) -> Node:
    """Divides by the root mean square over the last axis."""
    return ops.rms_norm(x, _scale(scope, x), epsilon=epsilon)


@layer
def group_norm(
    scope: Scope,
    x: Node,
    /,
    groups: Annotated[Length, Doc("The number of groups of adjacent channels.")] = 32,
    epsilon: Epsilon = 1e-5,
    bias: Bias = True,
) -> Node:
    """Standardises each row over its positions and each group of channels."""
    scale = _scale(scope, x)
    if scale.size % groups:
        raise ShapeError(f"{groups} groups must divide the {scale.size} channels")
    return add_bias(scope, ops.group_norm(x, groups, scale, epsilon=epsilon), bias)


@layer
def instance_norm(scope: Scope, x: Node, /, epsilon: Epsilon = 1e-5, bias: Bias = True) -> Node:
    """Standardises each channel of each row over its positions."""
    scale = _scale(scope, x)
    require_positions(x)
    return add_bias(scope, ops.instance_norm(x, scale, epsilon=epsilon), bias)
