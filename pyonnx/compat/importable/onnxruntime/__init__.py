"""pyonnx's implementation of onnxruntime's Python inference API."""

from onnxruntime import capi as capi
from pyonnx.compat.api import *  # noqa: F403
from pyonnx.compat.api import __version__ as __version__
