"""All that a plugin needs to add an op or a layer. See `docs/extending.md`."""

from netcli.graph.samples import Sample, between, distinct, integers, nonzero, normal, positive
from netcli.nn.declare import Doc, layer
from netcli.nn.scope import Scope
from netcli.ops.declare import composite, elementwise

__all__ = [
    "Doc",
    "Sample",
    "Scope",
    "between",
    "composite",
    "distinct",
    "elementwise",
    "integers",
    "layer",
    "nonzero",
    "normal",
    "positive",
]
