"""The converters, one file for each family of operators."""

from netcli.interchange.importing.operators import (
    activations,
    arithmetic,
    classical,
    control,
    convolution,
    creation,
    indexing,
    normalisation,
    pooling,
    products,
    recurrent,
    reductions,
    resampling,
    sequences,
    shapes,
)
from netcli.interchange.importing.table import CONVERTERS

__all__ = [
    "CONVERTERS",
    "activations",
    "arithmetic",
    "classical",
    "control",
    "convolution",
    "creation",
    "indexing",
    "normalisation",
    "pooling",
    "products",
    "recurrent",
    "reductions",
    "resampling",
    "sequences",
    "shapes",
]
