"""The errors that pyonnx raises. Each is also the built-in that a caller would expect."""

# What code that was written for valid nodes raises on an invalid one.
MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Error(Exception):
    """The base of every error that pyonnx raises."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class ModelError(Error, ValueError):
    """The model is damaged, or breaks the rules of ONNX."""


class UnsupportedError(Error, NotImplementedError):
    """The model is valid, but needs something that pyonnx lacks."""


class InputError(Error, ValueError):
    """A feed or an option is wrong, or a node can't compute on the values that reached it."""


class OutOfMemoryError(Error, MemoryError):
    """A tensor is larger than the memory that can be had."""


class NotAModelError(ModelError):
    """The file can't even be decoded as ONNX."""


class NodeError(InputError):
    """The feeds were accepted, but a node can't compute on the values that reached it."""


class CancelledError(Error):
    """The run was asked to stop."""
