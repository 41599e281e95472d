"""ONNX files in and out. Reading needs only NumPy; writing imports `onnx` when it is called."""

from pyonnx.formats.reader import ModelSource, read_model

__all__ = ["ModelSource", "read_model"]
