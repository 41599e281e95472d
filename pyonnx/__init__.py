"""A fast, small ONNX inference engine for CPUs."""

from pyonnx.errors import (
    Error,
    FileError,
    InputError,
    ModelError,
    OutOfMemoryError,
    UnsupportedError,
)
from pyonnx.session import InferenceSession

__all__ = [
    "Error",
    "FileError",
    "InferenceSession",
    "InputError",
    "ModelError",
    "OutOfMemoryError",
    "UnsupportedError",
]
__version__ = "0.1.0"
