"""Helpers for layers with weights: projection, bias and activation."""

from netcli.graph import Node, registry
from netcli.nn.initialisers import get_initialiser
from netcli.nn.layers.arguments import ActivationName, Init
from netcli.nn.scope import Scope


def apply_activation(x: Node, activation: ActivationName) -> Node:
    output: Node = registry[activation](x)
    return output


def add_bias(scope: Scope, x: Node, bias: bool, prefix: str = "") -> Node:
    return x + scope.parameter(f"{prefix}bias", x.shape[-1:], "zeros") if bias else x


def linear(scope: Scope, x: Node, units: int, bias: bool, init: Init, prefix: str = "") -> Node:
    """Return `x @ weight + bias`. `prefix` distinguishes several projections in one layer."""
    weight = scope.parameter(f"{prefix}weight", (x.shape[-1], units), get_initialiser(init))
    return add_bias(scope, x @ weight, bias, prefix)
