"""The layers of a plain multilayer perceptron."""

from typing import Annotated

from netcli import ops
from netcli.graph import Node
from netcli.nn.declare import Doc, layer
from netcli.nn.layers.arguments import Activation, Bias, Init, Length, Rate
from netcli.nn.layers.inputs import require_features
from netcli.nn.layers.weights import apply_activation, linear
from netcli.nn.scope import Scope


@layer
def dense(
    scope: Scope,
    x: Node,
    /,
    units: Annotated[Length, Doc("Width of the output.")],
    activation: Activation = "identity",
    bias: Bias = True,
    init: Init = "glorot_uniform",
) -> Node:
    """A fully connected layer over the last axis."""
    require_features(x)
    return apply_activation(linear(scope, x, units, bias, init), activation)


@layer
def flatten(scope: Scope, x: Node, /) -> Node:
    """Flattens every axis but the batch into one."""
    return ops.reshape(x, (x.shape[0], -1))


@layer
def dropout(
    scope: Scope, x: Node, /, rate: Annotated[Rate, Doc("The fraction to drop.")] = 0.5
) -> Node:
    """In training, sets values to zero at random and scales up the rest."""
    return ops.dropout(x, rate)
