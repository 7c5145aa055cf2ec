"""Converts a graph to ONNX operators, which can be written as ONNX or run by NumPy alone."""

from netcli.interchange.onnx_export.dynamic_batch import with_dynamic_batch
from netcli.interchange.onnx_export.graph import OnnxGraph, to_onnx_graph

__all__ = ["OnnxGraph", "to_onnx_graph", "with_dynamic_batch"]
