"""What layers with weights have in common."""

from dataclasses import replace

from netcli.graph import Node, registry
from netcli.nn.layers.arguments import ActivationName
from netcli.nn.scope import Scope


def prefixed(scope: Scope, prefix: str) -> Scope:
    """For one part of a layer, whose weights are still the layer's own: `query_weight`."""
    return replace(scope, path=scope.path + prefix)


def activated(x: Node, activation: ActivationName) -> Node:
    output: Node = registry[activation](x)
    return output


def biased(scope: Scope, x: Node, bias: bool) -> Node:
    return x + scope.parameter("bias", x.shape[-1:], "zeros") if bias else x
