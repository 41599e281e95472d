"""Reading the small inputs that steer an operator: sizes, axes, counts and indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from pyonnx.ir import Array, Dim, TensorType, Unknown
from pyonnx.ir.symbolic import unknown
from pyonnx.ir.types import MAX_RANK

T = TypeVar("T")

INT64 = np.dtype(np.int64)
BOOL = np.dtype(np.bool_)
AXIS_END = 2**63 - 1  # As the end of a Slice, it takes all that is left.


def _check_integer(x: Array, name: str) -> None:
    if x.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, not {x.dtype}")


def integers(x: Array, name: str) -> list[int]:
    _check_integer(x, name)
    if x.ndim > 1:
        raise ValueError(f"{name} must be a vector, but has shape {list(x.shape)}")
    return x.ravel().tolist()


def sizes(x: Array, name: str) -> list[int]:
    numbers = integers(x, name)
    check_sizes(numbers, name)
    return numbers


def check_sizes(dims: Sequence[Dim], name: str) -> None:
    if any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise ValueError(f"{name} is {list(dims)}, but a size can't be negative")


def scalar(x: Array, name: str) -> Any:
    """The only element, as a Python number; exporters often give a scalar as a vector of one."""
    if x.size != 1:
        raise ValueError(f"{name} must have one element, but has shape {list(x.shape)}")
    return x.item()


def checked_indices(indices: Array, size: int) -> Array:
    """Indices that NumPy can use on an axis of this size. Negative ones stay negative."""
    _check_integer(indices, "indices")
    if indices.size:
        for index in (int(indices.min()), int(indices.max())):
            if not -size <= index < size:
                raise IndexError(f"index {index} is out of range for an axis of size {size}")
    return indices.astype(np.intp, order="C", copy=False)


def check_same_dtype(*arrays: Array | None) -> None:
    if len(found := {x.dtype for x in arrays if x is not None}) > 1:
        names = " and ".join(sorted(dtype.name for dtype in found))
        raise ValueError(f"the tensors must have one dtype, but have {names}")


def zero_of(x: Array) -> Array:
    return np.array("", object) if x.dtype == object else np.zeros((), x.dtype)


def known_length(x: TensorType) -> int:
    """How many entries a shape or a list of axes has. Raises `Unknown`."""
    length = x.size
    if not isinstance(length, int) or length > MAX_RANK:
        raise Unknown
    return length


def symbolic_sizes(x: TensorType) -> list[Dim]:
    """The entries of a vector of sizes, as far as known. Raises `Unknown` if its length isn't."""
    return [unknown() for _ in range(known_length(x))] if x.contents is None else x.symbols()


def symbolic_count(x: TensorType) -> Dim:
    """The value of a scalar that counts something."""
    if x.contents is None or x.contents.size != 1:
        return unknown()
    (count,) = x.symbols()
    return int(count) if isinstance(count, float) else count


def replaced(items: Sequence[T], index: int, *new: T) -> tuple[T, ...]:
    """`items`, with any number of others in place of the one at a non-negative index."""
    return (*items[:index], *new, *items[index + 1 :])


def inserted(items: Sequence[T], index: int, new: T) -> tuple[T, ...]:
    return (*items[:index], new, *items[index:])
