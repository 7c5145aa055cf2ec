"""The converters, one file for each family of operators."""

from netcli.interchange.onnx_import.operators import (
    activations,
    arithmetic,
    control,
    convolution,
    creation,
    indexing,
    ml,
    normalisation,
    pooling,
    products,
    recurrent,
    reductions,
    resampling,
    sequences,
    shapes,
)
from netcli.interchange.onnx_import.registry import CONVERTERS

__all__ = [
    "CONVERTERS",
    "activations",
    "arithmetic",
    "control",
    "convolution",
    "creation",
    "indexing",
    "ml",
    "normalisation",
    "pooling",
    "products",
    "recurrent",
    "reductions",
    "resampling",
    "sequences",
    "shapes",
]
