"""Layers, initialisers and optimizers: plain functions that build graph."""

from netcli.nn import layers, optimizers
from netcli.nn.declare import LAYERS, OPTIMIZERS
from netcli.nn.scope import Ledger, Scope

__all__ = ["LAYERS", "OPTIMIZERS", "Ledger", "Scope", "layers", "optimizers"]
