"""ONNX models as layers. Only `files` can be imported without the onnx package."""
