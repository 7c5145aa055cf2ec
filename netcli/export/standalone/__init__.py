"""The code of an exported Python file. It may import only NumPy and the standard library.

The modules are joined after `onnx_export/runtime.py`, without their imports from netcli.
"""
