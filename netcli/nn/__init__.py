"""Layers, losses, optimizers and schedules, as plain functions that build graphs."""

from netcli.nn import heads, layers, losses, onnx_layer, optimizers, pretrained_layer, schedules
from netcli.nn.declare import LAYERS, LOSSES, OPTIMIZERS, SCHEDULES
from netcli.nn.scope import Scope, VariableRegistry

__all__ = [
    "LAYERS",
    "LOSSES",
    "OPTIMIZERS",
    "SCHEDULES",
    "Scope",
    "VariableRegistry",
    "heads",
    "layers",
    "losses",
    "onnx_layer",
    "optimizers",
    "pretrained_layer",
    "schedules",
]
