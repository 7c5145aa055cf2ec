"""Networks for tables, and embeddings that let them bend sharply along each number."""

import math
from typing import Annotated

from pydantic import Field

from netcli import ops
from netcli.graph import Node, Shape, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.initialisers import Initialiser, filled, normal, random_signs, uniform
from netcli.nn.layers.arguments import Activation, Length, Positive, Rate
from netcli.nn.layers.inputs import InputShapeError, require_features
from netcli.nn.layers.weights import apply_activation, linear
from netcli.nn.scope import Scope

Units = Annotated[Length, Doc("Width of each hidden layer, and of the output.")]
Depth = Annotated[int, Field(gt=0, le=100), Doc("The number of hidden layers.")]
Dropout = Annotated[Rate, Doc("The fraction to drop after each hidden layer.")]
EmbeddingUnits = Annotated[Length, Doc("New features for each number.")]

SCALE_SPEED = 6.0


def _parameter(scope: Scope, name: str, shape: Shape, init: Initialiser, speed: float) -> Node:
    """Return a weight that Adam moves `speed` times as fast, as it is stored divided by that."""
    return speed * scope.parameter(name, shape, lambda *given: init(*given) / speed)


def _dropout(scope: Scope, x: Node, rate: float) -> Node:
    """Dropout at a rate that is read at run time, so that an ensemble's members share kernels."""
    if not scope.is_training:
        return x
    kept = scope.setting("kept", 1 - rate)
    return ops.where(ops.random_uniform(x.shape) < kept, x * (1 / kept), 0)


def _require_vectors(x: Node) -> None:
    require_features(x)
    if x.ndim != 2:
        raise InputShapeError("(features)", "put `flatten` before it")


@layer
def periodic_embedding(
    scope: Scope,
    x: Node,
    /,
    units: EmbeddingUnits = 3,
    frequencies: Annotated[Length, Doc("Cosines of each number.")] = 16,
    scale: Annotated[Positive, Doc("The standard deviation of the first frequencies.")] = 0.1,
) -> Node:
    """Appends learned mixtures of cosines of each number (Gorishniy et al., 2022)."""
    _require_vectors(x)
    numbers = table.numbers if (table := scope.variables.tables.get(x)) else x
    if numbers is None:
        return x
    count = numbers.shape[1]
    shape = count, frequencies
    frequency = _parameter(scope, "frequency", shape, normal(2 * math.pi * scale), 2 * math.pi)
    phase = scope.parameter("phase", shape, uniform(math.pi))
    weight = scope.parameter("weight", (count, units, frequencies), uniform(frequencies**-0.5))
    waves = ops.cos(numbers[..., None] * frequency + phase)
    mixed = ops.sum(waves[:, :, None] * weight, -1)
    return ops.concat([x, ops.reshape(mixed, (x.shape[0], -1))], -1)


@layer
def piecewise_linear_embedding(scope: Scope, x: Node, /, units: EmbeddingUnits = 8) -> Node:
    """Replaces each number's bins by a learned projection of them (Gorishniy et al., 2022)."""
    _require_vectors(x)
    if x in scope.variables.tokens:  # a lone category
        return x
    if not (table := scope.variables.tables.get(x)):
        raise ShapeError("it reads a table's own columns, so put it first")
    if table.bins is None:
        return x
    count, bins = table.bins.shape[1:]
    weight = scope.parameter("weight", (count, units, bins), normal(1 / bins))
    mixed = ops.sum((table.bins[:, :, None] - 0.5) * weight, -1)
    return ops.concat([*table.unbinned, ops.reshape(mixed, (x.shape[0], -1))], -1)


@layer
def realmlp(
    scope: Scope,
    x: Node,
    /,
    units: Units = 256,
    depth: Depth = 3,
    activation: Activation = "selu",
    dropout: Dropout = 0.15,
) -> Node:
    """A scale for each input, then layers with parametric activations (Holzmüller et al., 2024)."""
    require_features(x)
    x = x * _parameter(scope, "scale", x.shape[-1:], filled(1), SCALE_SPEED)
    for number in range(1, depth + 1):
        inputs = x.shape[-1]
        weight = scope.parameter(f"weight_{number}", (inputs, units), normal(1))
        x = x @ weight * inputs**-0.5
        x = x + _parameter(scope, f"bias_{number}", (units,), normal(0.5), 0.1)
        bend = _parameter(scope, f"bend_{number}", (units,), filled(1), 0.1)
        x = _dropout(scope, x + bend * (apply_activation(x, activation) - x), dropout)
    return x / math.sqrt(units)


@layer
def tabm(
    scope: Scope,
    x: Node,
    /,
    units: Units = 256,
    depth: Depth = 3,
    submodels: Annotated[int, Field(gt=0, le=1024), Doc("How many share the matrices.")] = 16,
    activation: Activation = "relu",
    dropout: Dropout = 0.1,
) -> Node:
    """Perceptrons that share their matrices and differ in their scales (Gorishniy et al., 2025).

    In training, the submodels take the batch's rows in turn. Otherwise each reads every row, and
    the output is their mean, so that a `head` gives the mean of their predictions.
    """
    _require_vectors(x)
    rows = x.shape[0]
    if scope.is_training:
        x = ops.pad(x, [(0, -rows % submodels), (0, 0)])
    x = ops.reshape(x, (-1, submodels if scope.is_training else 1, x.shape[-1]))
    signs = scope.parameter("input_scale", (submodels * x.shape[-1],), random_signs)
    x = x * ops.reshape(signs, (submodels, -1))
    for number in range(1, depth + 1):
        x = linear(scope, x, units, False, "lecun_uniform", f"layer_{number}_")
        scale = scope.parameter(f"scale_{number}", (submodels * units,), "ones")
        bias = scope.parameter(f"bias_{number}", (submodels * units,), "zeros")
        x = x * ops.reshape(scale, (submodels, units)) + ops.reshape(bias, (submodels, units))
        x = _dropout(scope, apply_activation(x, activation), dropout)
    return ops.reshape(x, (-1, units))[:rows] if scope.is_training else ops.mean(x, 1)
