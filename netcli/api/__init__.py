"""The Python API, which users reach as `netcli.jit` and so on. See `docs/python.md`."""

from netcli.api.compiled import jit
from netcli.api.differentiation import grad, value_and_grad, vjp
from netcli.api.gradcheck import check_gradients
from netcli.api.saving import load_graph, save_graph
from netcli.api.tracing import State
from netcli.errors import InputError
from netcli.graph import Node, ShapeError
from netcli.graph.stability import stabilising
from netcli.ops.gather_scatter import IndexFault
from netcli.ops.loops import scan

__all__ = [
    "IndexFault",
    "InputError",
    "Node",
    "ShapeError",
    "State",
    "check_gradients",
    "grad",
    "jit",
    "load_graph",
    "save_graph",
    "scan",
    "stabilising",
    "value_and_grad",
    "vjp",
]
