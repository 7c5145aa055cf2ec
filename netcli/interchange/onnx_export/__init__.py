"""Converts a graph to ONNX operators, which can be written as ONNX or run by NumPy alone."""
