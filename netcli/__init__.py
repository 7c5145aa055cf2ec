"""netcli: describe a network in YAML, point it at your data, and train it on compiled kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from netcli.system import forks  # noqa: F401 (imported first, so that it sees every fork)

__version__ = "0.1.0"

__all__ = [
    "IndexFault",
    "InputError",
    "Model",
    "Node",
    "ShapeError",
    "State",
    "check_gradients",
    "grad",
    "jit",
    "load",
    "load_graph",
    "ops",
    "save_graph",
    "scan",
    "stabilising",
    "train",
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
    from netcli.api.models import Model, load
    from netcli.api.runs import train
else:
    _MODULES = {
        "Model": "netcli.api.models",
        "load": "netcli.api.models",
        "train": "netcli.api.runs",
    }

    def __getattr__(name: str) -> Any:
        """Import the Python API on first use, so that the command line starts quickly."""
        if name == "ops":
            return importlib.import_module("netcli.ops")
        if name in __all__:
            return getattr(importlib.import_module(_MODULES.get(name, "netcli.api")), name)
        raise AttributeError(f"module 'netcli' has no attribute {name!r}")

    def __dir__() -> "list[str]":
        """List names that are not imported yet too, so that notebooks can complete them."""
        return sorted({*globals(), *__all__})
