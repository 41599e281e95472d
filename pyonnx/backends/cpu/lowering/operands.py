"""What the lowerings of products and convolutions share."""

from __future__ import annotations

import numpy as np

from pyonnx.backends.cpu.kernels.matmul._fused import Fused
from pyonnx.ir import Array, Value
from pyonnx.ops.fused.layers import CLAMPS, Activation

CODES = (np.dtype(np.uint8), np.dtype(np.int8))


def float_constant(value: Value | None) -> Array | None:
    """The array of a float32 constant that is not empty."""
    array = None if value is None else value.constant
    return array if array is not None and array.dtype == np.float32 and array.size else None


def code_constant(value: Value | None) -> Array | None:
    """The array of an 8-bit constant that is not empty."""
    array = None if value is None else value.constant
    return array if array is not None and array.dtype in CODES and array.size else None


def activate(step: Fused, activation: Activation | None) -> str:
    """Give the step its activation, and return the name that the profile shows."""
    if activation is None:
        return ""
    if activation.name in CLAMPS:
        step.activate("clamp", *CLAMPS[activation.name])
    else:
        step.activate(*activation)
    return activation.name
