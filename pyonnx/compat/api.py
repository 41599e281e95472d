"""The names of the top-level module `onnxruntime`."""

from __future__ import annotations

import pyonnx
from pyonnx.compat.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pyonnx.compat.session import PROVIDER, InferenceSession
from pyonnx.compat.values import IOBinding, OrtValue
from pyonnx.metadata import ModelMetadata
from pyonnx.metadata import ValueInfo as NodeArg
from pyonnx.ops.randomness import set_seed

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]
__version__ = "1.32.0"  # The release of onnxruntime whose behaviour is followed.


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"pyonnx {pyonnx.__version__}, in the place of onnxruntime {__version__}"


def _without_effect(*args: object, **kwargs: object) -> None:
    """pyonnx has no log, telemetry, GPU libraries or global thread pool to configure."""


SessionIOBinding = IOBinding
get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = _without_effect
set_default_logger_severity = set_default_logger_verbosity = _without_effect
set_global_thread_pool_sizes = _without_effect
