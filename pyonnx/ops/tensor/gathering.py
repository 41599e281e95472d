"""Operators that read or write elements at given indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.ir import Array, Dim, TensorType, Value
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import check_choice, normal_axis, same_type
from pyonnx.ops.core.numerics import accumulator, cast_back, numbers
from pyonnx.ops.core.operands import check_same_dtype, checked_indices, integers, replaced
from pyonnx.ops.core.registry import composite, operator

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@operator("Gather", copies=True, selects=True, looks_up=True)
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    axis = normal_axis(axis, x.ndim)
    # Unlike `take`, indexing doesn't first copy a table that is strided or misaligned.
    y = x[(slice(None),) * axis + (checked_indices(indices, x.shape[axis]).ravel(),)]
    return y.reshape(replaced(x.shape, axis, *indices.shape))


@gather.shape
def _(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    return x.with_shape(*replaced(x.dims, normal_axis(axis, x.rank), *indices.dims))


def _element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """A NumPy index that follows `indices` on one axis, and their own position on the others."""
    axis = normal_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ValueError(f"indices has rank {indices.ndim}, but the data has rank {x.ndim}")
    if any(i != axis and indices.shape[i] > size for i, size in enumerate(x.shape)):
        raise ValueError(f"indices may be larger than the data only on axis {axis}")
    grid = np.indices(indices.shape, sparse=True)
    return replaced(grid, axis, checked_indices(indices, x.shape[axis]))


@operator("GatherElements", selects=True)
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_element_index(x, indices, axis)]


@gather_elements.shape
def _(x: TensorType, indices: TensorType) -> TensorType:
    return x.with_rank(x.rank) if indices.shape is None else indices.with_dtype(x.dtype)


def _addressed_shape(data: Sequence[Dim], indices: Sequence[Dim], batch_dims: int) -> Any:
    """The shape of what index tuples address, or None if their length is not known."""
    if not 0 <= batch_dims < min(len(data), len(indices)):
        raise ValueError(f"the data and the indices must both have a rank above {batch_dims}")
    depth = indices[-1]
    if not isinstance(depth, int):
        return None
    if batch_dims + depth > len(data):
        raise ValueError(
            f"indices of length {depth} are too long for {len(data) - batch_dims} axes"
        )
    return (*indices[:-1], *data[batch_dims + depth :])


def _tuple_index(x: Array, indices: Array, batch_dims: int) -> tuple[Array, ...]:
    """A NumPy index into `x[None]`, whose new axis lets tuples be empty or stand alone."""
    if indices.shape[:batch_dims] != x.shape[:batch_dims]:
        raise ValueError(f"the data and the indices must agree on their first {batch_dims} axes")
    tuples = indices[None]
    batches = np.indices(tuples.shape[:-1], sparse=True)[1 : batch_dims + 1]
    columns = map(checked_indices, np.moveaxis(tuples, -1, 0), x.shape[batch_dims:])
    return (np.broadcast_to(0, tuples.shape[:-1]), *batches, *columns)


@operator("GatherND", selects=True)
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    shape = _addressed_shape(x.shape, indices.shape, batch_dims)
    return x[None][_tuple_index(x, indices, batch_dims)].reshape(shape)


@gather_nd.shape
def _(x: TensorType, indices: TensorType, *, batch_dims: int) -> TensorType:
    return TensorType(x.dtype, _addressed_shape(x.dims, indices.dims, batch_dims))


def _scatter(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    check_choice("reduction", reduction, "none", "mean", *_REDUCTIONS)
    check_same_dtype(x, updates)
    if reduction == "none":
        y = x.copy()
        y[index] = np.ascontiguousarray(updates)  # Of twin indices, the last then wins.
        return y
    if reduction == "mean":
        return cast_back(_scatter_mean(numbers(x), index, updates), x)
    y = x.astype(accumulator(x) if reduction in ("add", "mul") else x.dtype, order="C")
    targets = np.arange(x.size).reshape(x.shape)[index]  # `at` is quick only on vectors.
    _REDUCTIONS[reduction].at(y.ravel(), targets.ravel(), cast_back(updates, y).ravel())
    return cast_back(y, x)


def _scatter_mean(x: Array, index: tuple[Array, ...], updates: Array) -> Array:
    """Each term is divided before it is added, so that no sum overflows."""
    wide: Any = {"i": np.int64, "u": np.uint64}.get(x.dtype.kind, np.float64)
    x, updates = x.astype(wide), updates.astype(wide)
    counts = _scatter(np.ones_like(x), index, np.ones_like(updates), "add")
    if wide is np.float64:
        return _scatter(x / counts, index, updates / counts[index], "add")
    quotients, remainders = (
        _scatter(own, index, added, "add")
        for own, added in zip(np.divmod(x, counts), np.divmod(updates, counts[index]))
    )
    return quotients + remainders // counts


def _check_updates(updates: Array, shape: Sequence[int]) -> None:
    if updates.shape != tuple(shape):
        raise ValueError(f"updates has shape {list(updates.shape)}, but must have {list(shape)}")


@operator("ScatterElements", lifts=True, shape=same_type)
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    _check_updates(updates, indices.shape)
    return _scatter(x, _element_index(x, indices, axis), updates, reduction)


@composite("Scatter")
def scatter(x: Value, indices: Value, updates: Value, *, axis: int = 0) -> Value:
    return op.ScatterElements(x, indices, updates, axis=axis)


@operator("ScatterND", lifts=True, shape=same_type)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    _check_updates(updates, _addressed_shape(x.shape, indices.shape, 0))
    return _scatter(x[None], _tuple_index(x, indices, 0), updates[None], reduction)[0]


@operator("TensorScatter", shape=same_type)
def tensor_scatter(
    cache: Array,
    update: Array,
    write_indices: Array | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Array:
    check_choice("mode", mode, "linear", "circular")
    check_same_dtype(cache, update)
    axis = normal_axis(axis, cache.ndim)
    if axis == 0:
        raise ValueError("axis must not be the batch axis")
    batch, capacity = cache.shape[0], cache.shape[axis]
    if update.ndim != cache.ndim or update.shape[axis] > capacity:
        raise ValueError(f"the update must have the cache's rank, and be no longer on axis {axis}")
    length = update.shape[axis]
    _check_updates(update, replaced(cache.shape, axis, length))

    starts = [0] * batch if write_indices is None else integers(write_indices, "write_indices")
    if len(starts) != batch:
        raise ValueError(f"write_indices has {len(starts)} entries for a batch of {batch}")
    if mode == "linear" and not all(0 <= start <= capacity - length for start in starts):
        raise IndexError(f"{length} positions from {starts} don't fit in a cache of {capacity}")
    positions = np.add.outer(np.array(starts, np.intp), np.arange(length)) % max(capacity, 1)
    y = cache.copy()
    np.moveaxis(y, axis, 1)[np.arange(batch)[:, None], positions] = np.moveaxis(update, axis, 1)
    return y
