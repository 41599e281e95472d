"""Operators that read a tensor's shape, or give its elements another one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.ir import Array, Dim, TensorType, Type, Value
from pyonnx.ir.symbolic import broadcast, is_nonnegative, product, unknown
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import axis_set, broadcast_dims, normal_axes
from pyonnx.ops.core.operands import (
    INT64,
    check_sizes,
    integers,
    known_length,
    sizes,
    symbolic_sizes,
)
from pyonnx.ops.core.registry import operator


@operator("Identity", group="movement", view=True)
def identity(x: Any) -> Any:
    return x


@identity.shape
def _(x: Type) -> Type:
    return x.without_contents() if isinstance(x, TensorType) else x


@operator("Shape", selects=True)
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], INT64)


@shape_of.shape
def _(x: TensorType, *, start: int, end: int | None) -> TensorType:
    return TensorType(INT64, (unknown() if x.shape is None else len(x.shape[start:end]),))


@operator("Size", selects=True)
def size_of(x: Array) -> Array:
    return np.array(x.size, INT64)


@size_of.shape
def _(x: TensorType) -> TensorType:
    return TensorType(INT64, ())


def _reshaped(dims: Sequence[Dim], target: Sequence[Dim], allowzero: int) -> list[Any]:
    """`target`, with its zeros and its -1 worked out."""
    misfit = "shape {} can't be reshaped to {}"
    copied = [] if allowzero else [i for i, size in enumerate(target) if size == 0]
    if target.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in target):
        raise ValueError(
            f"the new shape {list(target)} may have one -1, and no other negative size"
        )
    if copied and copied[-1] >= len(dims):
        raise ValueError(f"{misfit.format(list(dims), list(target))}: a 0 has no axis to copy")

    result = [dims[i] if i in copied else size for i, size in enumerate(target)]
    if -1 in target:
        # Leaving out the copied axes keeps the quotient defined when one of them is empty.
        total = product(size for i, size in enumerate(dims) if i not in copied)
        given = product(size for size in target if size != -1 and (allowzero or size != 0))
        if given == 0:
            raise ValueError(f"{misfit.format(list(dims), list(target))}: the -1 could be any size")
        result[target.index(-1)] = total // given
    before, after = product(dims), product(result)
    if isinstance(before, int) and isinstance(after, int) and before != after:
        raise ValueError(misfit.format(list(dims), list(target)))
    return result


@operator("Reshape", group="movement", view=True, reshapes=True)
def reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    return x.reshape(_reshaped(x.shape, integers(shape, "shape"), allowzero))


def _is_literal(target: Sequence[Dim], index: int, x: TensorType, allowzero: int) -> bool:
    """Whether a symbolic entry of a new shape is the size itself, and not a 0 or a -1 in disguise.

    A 0 that copies an empty axis is as good as literal. So is a factor of the input's size, as a 0
    that copies anything else then fails, unless a -1 or a second 0 empties the output anyway.
    That second 0 is overlooked, or nothing would be known after [b*s, 8] became [b, s, 8].
    """
    entry = target[index]
    if x.shape is None:
        return is_nonnegative(entry if allowzero else entry - 1)
    if entry in x.shape[index : index + 1]:
        return True
    if not is_nonnegative(entry) and not _is_run_of(x.shape, entry):
        return False
    if allowzero or index >= x.rank or is_nonnegative(entry - 1):
        return True
    copied = x.shape[index]
    if not isinstance(copied, int) and broadcast(copied, entry) == copied:
        return True
    fixed = product(size for size in x.shape if isinstance(size, int) and size)
    if _divides(entry, copied * fixed):
        return True
    return -1 not in target and x.size != 0 and _divides(entry, x.size)


def _is_run_of(dims: Sequence[Dim], size: Dim) -> bool:
    """Whether `size` is the product of some neighbouring axes, and so not negative."""
    return any(size == product(dims[i:j]) for j in range(len(dims) + 1) for i in range(j))


def _divides(factor: Dim, size: Dim) -> bool:
    return size // factor * factor == size


@reshape.shape
def _(x: TensorType, shape: TensorType, *, allowzero: int) -> TensorType:
    target = symbolic_sizes(shape)
    doubtful = [
        i
        for i, entry in enumerate(target)
        if not isinstance(entry, int) and not _is_literal(target, i, x, allowzero)
    ]
    for i in doubtful:
        target[i] = unknown()
    if x.shape is None:
        special = (-1,) if allowzero else (-1, 0)
        return x.with_shape(*(unknown() if entry in special else entry for entry in target))
    if len(doubtful) == 1 and sum(isinstance(e, int) and e > 0 for e in target) == len(target) - 1:
        target[doubtful[0]] = -1  # Only one size can fit.
    return x.with_shape(*_reshaped(x.shape, target, allowzero))


@reshape.before(5)
def _(x: Value, *, shape: tuple[int, ...]) -> Value:
    return op.Reshape(x, shape)


def _flattened(dims: Sequence[Dim], axis: int) -> tuple[Any, Any]:
    if not -len(dims) <= axis <= len(dims):
        raise ValueError(f"axis {axis} is out of range for rank {len(dims)}")
    return product(dims[:axis]), product(dims[axis:])


@operator("Flatten", group="movement", view=True, reshapes=True)
def flatten(x: Array, *, axis: int = 1) -> Array:
    return x.reshape(_flattened(x.shape, axis))


@flatten.shape
def _(x: TensorType, *, axis: int) -> TensorType:
    return x.with_rank(2) if x.shape is None else x.with_shape(*_flattened(x.shape, axis))


def _squeezed(dims: Sequence[Dim], axes: Sequence[int] | None) -> list[Any]:
    if not axes:
        return [size for size in dims if size != 1]
    axes = axis_set(axes, len(dims))
    for axis in axes:
        if isinstance(dims[axis], int) and dims[axis] != 1:
            raise ValueError(f"axis {axis} has size {dims[axis]}, so it can't be squeezed")
    return [size for axis, size in enumerate(dims) if axis not in axes]


@operator("Squeeze", group="movement", view=True, reshapes=True)
def squeeze(x: Array, axes: Array | None = None) -> Array:
    return x.reshape(_squeezed(x.shape, None if axes is None else integers(axes, "axes")))


@squeeze.shape
def _(x: TensorType, axes: TensorType | None = None) -> TensorType:
    if axes is None or axes.size == 0:
        if all(isinstance(size, int) or is_nonnegative(size - 2) for size in x.dims):
            return x.with_shape(*_squeezed(x.dims, None))
        return TensorType(x.dtype)
    if axes.contents is None:  # Several may name one axis.
        return x.with_rank(x.rank - 1) if axes.size == 1 else TensorType(x.dtype)
    return x.with_shape(*_squeezed(x.dims, axes.numbers()))


@squeeze.before(13)
def _(x: Value, *, axes: tuple[int, ...] = ()) -> Value:
    return op.Squeeze(x, axes or None)


def _unsqueezed(dims: Sequence[Dim], axes: Sequence[int]) -> list[Any]:
    result = list(dims)
    for axis in sorted(normal_axes(axes, len(dims) + len(axes))):
        result.insert(axis, 1)
    return result


@operator("Unsqueeze", group="movement", view=True, reshapes=True)
def unsqueeze(x: Array, axes: Array) -> Array:
    return x.reshape(_unsqueezed(x.shape, integers(axes, "axes")))


@unsqueeze.shape
def _(x: TensorType, axes: TensorType) -> TensorType:
    if axes.contents is None:
        return x.with_rank(x.rank + known_length(axes))
    return x.with_shape(*_unsqueezed(x.dims, axes.numbers()))


@unsqueeze.before(13)
def _(x: Value, *, axes: tuple[int, ...]) -> Value:
    return op.Unsqueeze(x, axes)


@operator("Expand", group="movement", view=True)
def expand(x: Array, shape: Array) -> Array:
    dims: Any = broadcast_dims(x.shape, sizes(shape, "shape"))
    return np.broadcast_to(x, dims)


@expand.shape
def _(x: TensorType, shape: TensorType) -> TensorType:
    target = symbolic_sizes(shape)
    check_sizes(target, "shape")
    return x.with_shape(*broadcast_dims(x.dims, target))


def _permutation(perm: Sequence[int] | None, rank: int) -> Sequence[int]:
    if perm is None:
        return range(rank)[::-1]
    if sorted(perm) != list(range(rank)):
        raise ValueError(f"perm is {list(perm)}, but must name each of {rank} axes once")
    return perm


@operator("Transpose", group="movement", view=True)
def transpose(x: Array, *, perm: tuple[int, ...] | None = None) -> Array:
    return x.transpose(_permutation(perm, x.ndim))


@transpose.shape
def _(x: TensorType, *, perm: tuple[int, ...] | None) -> TensorType:
    if x.shape is None and perm is not None:
        return x.with_rank(len(perm))
    return x.with_shape(*(x.dims[axis] for axis in _permutation(perm, x.rank)))
