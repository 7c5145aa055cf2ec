"""Layers, losses, optimizers and schedules, as plain functions that build graphs."""

from netcli.nn import heads, layers, losses, onnx_layer, optimizers, schedules
from netcli.nn.declare import LAYERS, LOSSES, OPTIMIZERS, SCHEDULES
from netcli.nn.scope import Ledger, Scope

__all__ = [
    "LAYERS",
    "LOSSES",
    "OPTIMIZERS",
    "SCHEDULES",
    "Ledger",
    "Scope",
    "heads",
    "layers",
    "losses",
    "onnx_layer",
    "optimizers",
    "schedules",
]
