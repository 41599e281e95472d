"""Matrix products with transposes, scales or quantisation built in."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.ir import Array, TensorType, Value
from pyonnx.ir.dtypes import FLOAT32_CODE
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import matmul, widen
from pyonnx.ops.core.registry import MICROSOFT, composite, operator
from pyonnx.ops.microsoft.activations import plus
from pyonnx.ops.quantized.products import matmul_integer, requantized, typed_like
from pyonnx.ops.quantized.quantization import spread


def _axis_order(rank: int, transpose: int, transpose_batch: int = 0) -> list[int]:
    """With `transpose_batch`, the rows are the first axis and the batch follows them."""
    order = list(range(rank))
    if rank > 1 and transpose_batch:
        order.insert(-1, order.pop(0))
    if rank > 1 and transpose:
        order.insert(-1, order.pop())
    return order


def _transposed_type(x: TensorType, *flags: int) -> TensorType:
    if x.shape is None:
        return x
    return x.with_shape(*(x.dims[axis] for axis in _axis_order(x.rank, *flags)))


@operator("FusedMatMul", domain=MICROSOFT, stands_for="MatMul")
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    left = widen(a).transpose(_axis_order(a.ndim, transA, transBatchA))
    right = widen(b).transpose(_axis_order(b.ndim, transB, transBatchB))
    return np.asarray(matmul(left, right) * alpha, a.dtype)


@fused_matmul.shape
def _(
    a: TensorType, b: TensorType, *, transA: int, transB: int, transBatchA: int, transBatchB: int
) -> TensorType:
    left, right = _transposed_type(a, transA, transBatchA), _transposed_type(b, transB, transBatchB)
    return typed_like("MatMul", left, right, a.dtype)


@operator("QGemm", domain=MICROSOFT)
def qgemm(
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    bias: Array | None = None,
    y_scale: Array | None = None,
    y_zero_point: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("A and B must be matrices")
    if (y_scale is None) != (y_zero_point is None):
        raise ValueError("y_scale and y_zero_point must be given together")
    sums = matmul_integer(a.T if transA else a, b.T if transB else b, a_zero_point, b_zero_point)
    if bias is not None:
        sums += bias
    scale = alpha * a_scale.reshape(()) * spread(b_scale, sums.shape, 1)
    if y_scale is None or y_zero_point is None:
        return sums.astype(np.float32) * scale
    return requantized(sums, scale, y_scale, y_zero_point)


@qgemm.shape
def _(*inputs: Any, transA: int, transB: int) -> TensorType:
    a, b = _transposed_type(inputs[0], transA), _transposed_type(inputs[3], transB)
    y_zero_point = inputs[8] if len(inputs) > 8 else None
    return typed_like("MatMul", a, b, np.float32 if y_zero_point is None else y_zero_point.dtype)


@composite("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = op.Cast(op.MatMulInteger(a, b, a_zero_point, b_zero_point), to=FLOAT32_CODE)
    scale = op.Cast(a_scale, to=FLOAT32_CODE) * op.Cast(b_scale, to=FLOAT32_CODE)
    return plus(op.CastLike(sums * scale, b_scale), bias)


@composite("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    a: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Value:
    codes, a_scale, a_zero_point = op.DynamicQuantizeLinear(a, n_outputs=3)
    return matmul_integer_to_float(codes, b, a_scale, b_scale, a_zero_point, b_zero_point, bias)
