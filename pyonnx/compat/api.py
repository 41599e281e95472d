"""The names of the top-level module `onnxruntime`."""

from __future__ import annotations

import pyonnx
from pyonnx.compat.binding import IOBinding
from pyonnx.compat.devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    get_ep_devices,
)
from pyonnx.compat.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from pyonnx.compat.providers import get_available_providers
from pyonnx.compat.session import InferenceSession
from pyonnx.compat.values import OrtValue, copy_tensors
from pyonnx.metadata import ModelMetadata
from pyonnx.metadata import ValueInfo as NodeArg
from pyonnx.ops.math.randomness import set_seed

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtMemoryInfoDeviceType",
    "OrtValue",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "cuda_version",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_version_string",
    "has_collective_ops",
    "package_name",
    "preload_dlls",
    "print_debug_info",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "version",
]
__version__ = "1.32.0"  # The release of onnxruntime whose behaviour is followed.
version = __version__
package_name = "onnxruntime"
cuda_version = ""


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"pyonnx {pyonnx.__version__}, in the place of onnxruntime {__version__}"


def print_debug_info() -> None:
    print(get_build_info())


def has_collective_ops() -> bool:
    return False


def _without_effect(*args: object, **kwargs: object) -> None:
    """pyonnx has no log, telemetry, GPU libraries, shared arena or global thread pool to set."""


SessionIOBinding = IOBinding
get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = _without_effect
set_default_logger_severity = set_default_logger_verbosity = _without_effect
set_global_thread_pool_sizes = _without_effect
set_default_logger_callback = _without_effect
create_and_register_allocator = create_and_register_allocator_v2 = _without_effect
