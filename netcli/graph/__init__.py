"""The computation graph: immutable nodes with static shapes, traversal and autodiff."""

from netcli.graph.autodiff import gradients
from netcli.graph.leaves import as_node, constant, default_float, float_default, uniform, variable
from netcli.graph.node import Array, DType, Node, Origin, Shape, ShapeError, made_by
from netcli.graph.op import Op, registry
from netcli.graph.program import Program
from netcli.graph.traversal import Rules, rewrite, substitute, topological

__all__ = [
    "Array",
    "DType",
    "Node",
    "Op",
    "Origin",
    "Program",
    "Rules",
    "Shape",
    "ShapeError",
    "as_node",
    "constant",
    "default_float",
    "float_default",
    "gradients",
    "made_by",
    "registry",
    "rewrite",
    "substitute",
    "topological",
    "uniform",
    "variable",
]
