"""The experimental operators that ONNX dropped after opset 9, which older converters wrote."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Value
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.operands import AXIS_END
from pyonnx.ops.core.registry import composite
from pyonnx.ops.nn.normalization import mean_variance_normalization


@composite("Affine")
def affine(x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x * alpha + beta


@composite("Scale")
def scaled(x: Value, *, scale: float = 1.0) -> Value:
    return x * scale


@composite("ScaledTanh")
def scaled_tanh(x: Value, *, alpha: float, beta: float) -> Value:
    return op.Tanh(x * beta) * alpha


@composite("ParametricSoftplus")
def parametric_softplus(x: Value, *, alpha: float, beta: float) -> Value:
    return op.Softplus(x * beta) * alpha


@composite("ImageScaler")
def image_scaler(x: Value, *, bias: tuple[float, ...] = (), scale: float = 1.0) -> Value:
    y = x * scale
    return y + np.reshape(bias, (-1, 1, 1)) if bias else y


@composite("Crop")
def crop(x: Value, *, border: tuple[int, ...], scale: tuple[int, ...] = ()) -> Value:
    """`scale` is the height and width to keep, in place of the right and bottom borders."""
    if len(border) != 4 or min(border) < 0:
        raise ValueError(f"border is {list(border)}, but must be left, top, right and bottom")
    left, top, right, bottom = border
    if not scale:
        return op.Slice(x, [top, left], [-bottom or AXIS_END, -right or AXIS_END], [2, 3])
    if len(scale) != 2 or min(scale) < 1:
        raise ValueError(f"scale is {list(scale)}, but must be a height and a width")
    y = op.Slice(x, [top, left], [top + scale[0], left + scale[1]], [2, 3])
    return op.Reshape(y, [0, 0, *scale])  # Fails if the image was too small, which Slice allows.


@composite("DynamicSlice")
def dynamic_slice(x: Value, starts: Value, ends: Value, axes: Value | None = None) -> Value:
    return op.Slice(x, starts, ends, axes)


@mean_variance_normalization.before(9)
def _(x: Value, *, across_channels: int = 0, normalize_variance: int = 1) -> Value:
    axes = [0, 1, 2, 3] if across_channels else [0, 2, 3]
    if normalize_variance:
        return op.MeanVarianceNormalization(x, axes=axes)
    return x - op.ReduceMean(x, axes)
