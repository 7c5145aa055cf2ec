"""netcli: describe a network in YAML, point it at your data, and train it on compiled kernels."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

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
    "ops",
    "save_graph",
    "scan",
    "stabilising",
    "value_and_grad",
    "vjp",
]

if TYPE_CHECKING:
    from netcli import ops
    from netcli.api import (
        IndexFault,
        InputError,
        Node,
        ShapeError,
        State,
        check_gradients,
        grad,
        jit,
        load_graph,
        save_graph,
        scan,
        stabilising,
        value_and_grad,
        vjp,
    )
else:

    def __getattr__(name: str) -> Any:
        """The Python API is imported on first use, so that the command line starts quickly."""
        if name == "ops":
            return importlib.import_module("netcli.ops")
        if name in __all__:
            return getattr(importlib.import_module("netcli.api"), name)
        raise AttributeError(f"module 'netcli' has no attribute {name!r}")
