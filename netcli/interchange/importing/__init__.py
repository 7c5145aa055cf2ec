"""ONNX models as layers. Only `file` can be imported without the onnx package."""
