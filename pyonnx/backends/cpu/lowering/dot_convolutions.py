"""Convolutions on dot-product instructions: of 8-bit codes, and of narrowed float32."""

from __future__ import annotations

import math

import numpy as np

from pyonnx.backends.cpu.kernels.conv._conv import Conv
from pyonnx.backends.cpu.kernels.conv._integer_conv import IntegerConv
from pyonnx.backends.cpu.lowering import dots
from pyonnx.backends.cpu.lowering.convolutions import (
    WINOGRAD,
    group_matrices,
    is_depthwise,
    window_of,
)
from pyonnx.backends.cpu.lowering.operands import CODES, activate, code_constant, float_constant
from pyonnx.backends.cpu.lowering.registry import Native, Target, lowering
from pyonnx.ir import Array, Node, Value
from pyonnx.ops.quantized.quantization import spread

_VECTOR_DTYPES = (np.float32, np.int32, np.float32)  # Of pyonnx.QLinearConv's inputs 4 to 6.
_FEWEST_CHANNELS = 16  # Of a narrowed layer's input, which keeps the first layer in float32.
_FEWEST_WINOGRAD_PIXELS = 256  # From here on, Winograd is more than twice as fast as im2col.
_FEWEST_FILTERS_OVER_WINOGRAD = 128  # From here on, an int8 kernel is faster still,
_SPEEDUP_OVER_WINOGRAD = 3  # if it gains this much on float32.


@lowering("ConvInteger", "pyonnx.QLinearConv")
def integer_conv(node: Node, target: Target) -> Native | None:
    w, groups = code_constant(node.inputs[1]), node.attrs.get("group", 1)
    zero_points = code_constant(node.input(3)) if node.input(3) else np.zeros((), np.int8)
    if w is None or zero_points is None:
        return None
    dtypes = {value.tensor.dtype for value in (node.inputs[0], node.input(2)) if value}
    if len(dtypes) > 1 or not dtypes.issubset(CODES):
        return None
    if any(v and v.tensor.dtype != dtype for v, dtype in zip(node.inputs[4:], _VECTOR_DTYPES)):
        return None
    window, channels = window_of(node, w.shape[2:]), w.shape[1] * groups
    zero_points = np.broadcast_to(spread(zero_points, (len(w),), 0), len(w))
    if is_depthwise(w, groups):
        step = IntegerConv(window, w.reshape(groups, -1).T.astype(np.int32) - zero_points, channels)
    else:
        pieces, zero_points = [group_matrices(w, groups)], zero_points.reshape(groups, -1)
        kernel, rectified = dots.integer_kernel(target), _is_lowest_code(node.input(2))
        weights = dots.dot_weights(
            pieces, target, kernel, rectified=rectified, zero_points=zero_points
        )
        step = IntegerConv(window, weights, channels)
    if rounding := node.attrs.get("rounding"):
        step.round_to(rounding)
    if addition := node.attrs.get("addition"):
        step.add(*addition)
    return Native(step, (1,), "add" if addition else "")


def _is_lowest_code(zero_point: Value | None) -> bool:
    code = code_constant(zero_point)
    return code is not None and bool((code == np.iinfo(code.dtype).min).all())


@lowering("Conv", "pyonnx.Conv", preferred=True)
def narrow_conv(node: Node, target: Target) -> Native | None:
    w, groups = float_constant(node.inputs[1]), node.attrs.get("group", 1)
    if w is None or not (kernel := dots.kernel_for(node.precision, target)):
        return None
    window, matrices = window_of(node, w.shape[2:]), group_matrices(w, groups)
    depth, filters = w.size // len(w), len(w) // groups
    if w.shape[1] < _FEWEST_CHANNELS or depth < dots.SHALLOWEST or filters < dots.NARROWEST:
        return None
    is_quick = kernel.precision == "int8" and kernel.speedup >= _SPEEDUP_OVER_WINOGRAD
    beats_winograd = is_quick and filters >= _FEWEST_FILTERS_OVER_WINOGRAD
    if WINOGRAD not in target.disabled and _suits_winograd(node, w) and not beats_winograd:
        return None
    if (weights := dots.narrowed_weights([matrices], target, kernel)) is None:
        return None
    step = Conv(window, weights, w.shape[1] * groups)
    detail = f"{node.precision} {activate(step, node.attrs.get('activation'))}"
    return Native(step, (1,), detail.strip())


def _suits_winograd(node: Node, w: Array) -> bool:
    """A size that is unknown until run time is taken to be large."""
    kernel, sizes = w.shape[2:], (node.output.tensor.shape or ())[2:]
    is_line = kernel[-1] == math.prod(kernel) >= 3
    if not (is_line or kernel in ((3, 3), (5, 5))) or node.attrs.get("group", 1) != 1:
        return False
    known = [size for size in sizes if isinstance(size, int)]
    is_large = len(known) < len(kernel) or math.prod(known) >= _FEWEST_WINOGRAD_PIXELS
    return is_large and max(node.attrs.get("strides") or [1]) == 1
