"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyonnx.ir import Array, Dim, DType, TensorType, Value, dtypes
from pyonnx.ir.symbolic import ceil_divide, maximum, unknown
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import normal_axis
from pyonnx.ops.core.operands import (
    INT64,
    check_same_dtype,
    check_sizes,
    inserted,
    scalar,
    sizes,
    symbolic_count,
    symbolic_sizes,
)
from pyonnx.ops.core.registry import operator
from pyonnx.ops.core.traits import ALL


def fill_value(value: Array | None) -> Array:
    """ConstantOfShape's attribute, as a 0-d array."""
    if value is None:
        return np.zeros((), np.float32)
    scalar(value, "value")
    return value.reshape(())


@operator("ConstantOfShape")
def constant_of_shape(shape: Array, *, value: Array | None = None) -> Array:
    return np.full(sizes(shape, "shape"), fill_value(value))


@constant_of_shape.shape
def _(shape: TensorType, *, value: Array | None) -> TensorType:
    dtype = fill_value(value).dtype
    if shape.shape is None or not isinstance(shape.size, int):
        return TensorType(dtype)
    dims = symbolic_sizes(shape)
    check_sizes(dims, "shape")
    return TensorType(dtype, tuple(dims))


def _range_length(start: Any, limit: Any, delta: Any) -> Any:
    """From three Python floats, or two `Dim`s and an int."""
    if delta == 0:
        raise ValueError("delta must not be zero")
    if isinstance(delta, int):
        return maximum(ceil_divide(limit - start if delta > 0 else start - limit, abs(delta)), 0)
    steps = (limit - start) / delta
    if not steps < math.inf:
        raise ValueError(f"the range from {start} to {limit} by {delta} has no finite length")
    return math.ceil(max(steps, 0))


@operator("Range", exact=ALL)
def range_of(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    """Each element is computed in 64 bits and rounded once, which serves any `stash_type`."""
    check_same_dtype(start, limit, delta)
    first, step = scalar(start, "start"), scalar(delta, "delta")
    length = _range_length(first, scalar(limit, "limit"), step)
    y = np.empty(length, start.dtype)  # Refuses lengths at which `arange` would overflow.
    y[...] = first + np.arange(length) * step
    return y


@range_of.shape
def _(start: TensorType, limit: TensorType, delta: TensorType) -> TensorType:
    known = [x.symbols() for x in (start, limit, delta) if x.contents is not None]
    length: Dim = unknown()
    match known:
        case [[int() | float() as first], [int() | float() as last], [int() | float() as step]]:
            length = _range_length(first, last, step)
        case [[first], [last], [int() | float() as step]]:  # Floats may hold sizes too.
            if not any(isinstance(x, float) and x % 1 != 0 for x in (first, last, step)):
                whole = (int(x) if isinstance(x, float) else x for x in (first, last, step))
                length = _range_length(*whole)
    return start.with_shape(length)


def _eye_dtype(like: DType | None, code: int | None) -> DType | None:
    return like if code is None else dtypes.from_code(code)


@operator("EyeLike")
def eye_like(x: Array, *, dtype: int | None = None, k: int = 0) -> Array:
    if x.ndim != 2:
        raise ValueError(f"the input must be a matrix, but has rank {x.ndim}")
    rows, columns = x.shape
    return np.eye(rows, columns, k, dtype=_eye_dtype(x.dtype, dtype))


@eye_like.shape
def _(x: TensorType, *, dtype: int | None) -> TensorType:
    return (x.with_rank(2) if x.shape is None else x).with_dtype(_eye_dtype(x.dtype, dtype))


@operator("OneHot", exact=slice(2))
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    classes = scalar(depth, "depth")
    if not 0 <= classes < math.inf:
        raise ValueError(f"depth is {classes}, but must be a number of classes")
    if values.shape != (2,):
        raise ValueError(f"values must be [off, on], but has shape {list(values.shape)}")
    classes = int(classes)
    axis = normal_axis(axis, indices.ndim + 1)
    y = np.full(inserted(indices.shape, axis, classes), values[0], values.dtype)
    if indices.dtype == np.uint64:
        indices = np.minimum(indices, classes)  # The largest would wrap to negative ones.
    hot = np.expand_dims(indices, axis).astype(INT64)
    where = np.nonzero((hot >= -classes) & (hot < classes))
    y[(*where[:axis], hot[where], *where[axis + 1 :])] = values[1]
    return y


@one_hot.shape
def _(indices: TensorType, depth: TensorType, values: TensorType, *, axis: int) -> TensorType:
    if indices.shape is None:
        return TensorType(values.dtype)
    dims = inserted(indices.shape, normal_axis(axis, indices.rank + 1), symbolic_count(depth))
    check_sizes(dims, "the result's shape")
    return values.with_shape(*dims)


@one_hot.before(11)
def _(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    """A negative index chose no class."""
    indices = op.Cast(indices, to=dtypes.to_code(INT64))
    no_class = np.iinfo(INT64).max
    return op.OneHot(op.Where(op.Less(indices, 0), no_class, indices), depth, values, axis=axis)
