"""Operators on codes, as the real operator between a dequantisation and a quantisation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyonnx.ir import Value
from pyonnx.ir.dtypes import FLOAT32_CODE
from pyonnx.ops.core.builder import build, op
from pyonnx.ops.core.registry import MICROSOFT, OPERATORS, composite


@composite("QuantizeLinear", domain=MICROSOFT)
def quantize_linear(
    x: Value, scale: Value, zero_point: Value | None = None, *, axis: int = 1
) -> Value:
    return op.QuantizeLinear(x, scale, zero_point, axis=axis)


@composite("DequantizeLinear", domain=MICROSOFT)
def dequantize_linear(
    x: Value, scale: Value, zero_point: Value | None = None, *, axis: int = 1
) -> Value:
    return op.DequantizeLinear(x, scale, zero_point, axis=axis)


def _quantized_like(codes: Value, y: Value, scale: Value, zero_point: Value | None) -> Value:
    return op.QuantizeLinear(y, scale, zero_point or op.CastLike(np.int8(0), codes))


def _declare_binary(op_type: str) -> None:
    @composite(f"QLinear{op_type}", domain=MICROSOFT)
    def binary(
        a: Value,
        a_scale: Value,
        a_zero_point: Value | None,
        b: Value,
        b_scale: Value,
        b_zero_point: Value | None,
        y_scale: Value,
        y_zero_point: Value | None = None,
    ) -> Value:
        left = op.DequantizeLinear(a, a_scale, a_zero_point)
        right = op.DequantizeLinear(b, b_scale, b_zero_point)
        return _quantized_like(a, build(op_type, left, right), y_scale, y_zero_point)


def _declare_unary(op_type: str, real: Callable[..., Value]) -> None:
    @composite(f"QLinear{op_type}", domain=MICROSOFT)
    def unary(
        x: Value,
        x_scale: Value,
        x_zero_point: Value | None,
        y_scale: Value,
        y_zero_point: Value | None = None,
        **attrs: Any,
    ) -> Value:
        y = real(op.DequantizeLinear(x, x_scale, x_zero_point), **attrs)
        return _quantized_like(x, y, y_scale, y_zero_point)


def _softmax(x: Value, *, axis: int = -1, opset: int) -> Value:
    older_form = OPERATORS["Softmax"].expansion(opset)
    return older_form.function(x, axis=axis) if older_form else op.Softmax(x, axis=axis)


def on_channels_last(layer: Callable[[Value], Value], x: Value, spatial_rank: int) -> Value:
    """Apply a layer that takes and gives its channels first, to an image that has them last."""
    last = spatial_rank + 1
    y = layer(op.Transpose(x, perm=[0, last, *range(1, last)]))
    return op.Transpose(y, perm=[0, *range(2, last + 1), 1])


def _average_pool(x: Value, *, channels_last: int = 0, **attrs: Any) -> Value:
    if not channels_last:
        return op.AveragePool(x, **attrs)
    spatial_rank = len(attrs.get("kernel_shape", ()))
    return on_channels_last(lambda image: op.AveragePool(image, **attrs), x, spatial_rank)


def _global_average_pool(x: Value, *, channels_last: int = 0) -> Value:
    if channels_last:
        return op.ReduceMean(x, op.Range(1, op.Size(op.Shape(x, start=1)), 1))
    return op.GlobalAveragePool(x)


_declare_binary("Add")
_declare_binary("Mul")
_declare_unary("Sigmoid", op.Sigmoid)
_declare_unary("LeakyRelu", op.LeakyRelu)
_declare_unary("Softmax", _softmax)
_declare_unary("AveragePool", _average_pool)
_declare_unary("GlobalAveragePool", _global_average_pool)


def _dequantized_triples(inputs: tuple[Value, ...]) -> list[Value]:
    if not inputs or len(inputs) % 3:
        raise ValueError("each tensor must be followed by its scale and its zero point")
    return [op.DequantizeLinear(*inputs[i : i + 3]) for i in range(0, len(inputs), 3)]


@composite("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(y_scale: Value, y_zero_point: Value, *inputs: Value, axis: int) -> Value:
    y = op.Concat(*_dequantized_triples(inputs), axis=axis)
    return op.QuantizeLinear(y, y_scale, y_zero_point)


@composite("QLinearWhere", domain=MICROSOFT)
def qlinear_where(condition: Value, *inputs: Value) -> Value:
    if len(inputs) != 8:
        raise ValueError(f"there are {len(inputs) + 1} inputs, but there must be 9")
    return op.QuantizeLinear(op.Where(condition, *_dequantized_triples(inputs[:6])), *inputs[6:])


def _lstm_weights(codes: Value, scale: Value, zero_point: Value) -> Value:
    """Codes of [directions, inputs, gates], with parameters for each direction or each gate."""
    scale, zero_point = op.Reshape(scale, [0, 1, -1]), op.Reshape(zero_point, [0, 1, -1])
    weights = (op.Cast(codes, to=FLOAT32_CODE) - op.Cast(zero_point, to=FLOAT32_CODE)) * scale
    return op.Transpose(weights, perm=[0, 2, 1])


@composite("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_quantize_lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None,
    sequence_lengths: Value | None,
    initial_h: Value | None,
    initial_c: Value | None,
    peepholes: Value | None,
    w_scale: Value,
    w_zero_point: Value,
    r_scale: Value,
    r_zero_point: Value,
    *,
    n_outputs: int,
    **attrs: Any,
) -> tuple[Value, ...]:
    """The input and the state stay in float32, where onnxruntime rounds them to 8 bits."""
    w, r = _lstm_weights(w, w_scale, w_zero_point), _lstm_weights(r, r_scale, r_zero_point)
    rest = bias, sequence_lengths, initial_h, initial_c, peepholes
    return op.LSTM(x, w, r, *rest, n_outputs=n_outputs, **attrs)
