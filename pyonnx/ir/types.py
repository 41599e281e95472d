"""What is known about a value before the model runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from pyonnx.ir import dtypes
from pyonnx.ir.symbolic import Dim, product, unknown

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]

MAX_RANK = 64  # NumPy's limit.


class Unknown(Exception):
    """A fact that was asked for is not known before run time."""


@dataclass(frozen=True, slots=True)
class TensorType:
    """A tensor's dtype and shape; each is None where it is unknown.

    `contents` holds the elements, if known: a constant's own array, or an object array of `Dim`
    for a small integer tensor that was computed from shapes.
    """

    dtype: DType | None = None
    shape: tuple[Dim, ...] | None = None
    contents: Array | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(array.dtype, array.shape, array)

    @property
    def dims(self) -> tuple[Dim, ...]:
        """The shape. Raises `Unknown` if not even the rank is known."""
        if self.shape is None:
            raise Unknown
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Dim:
        return product(self.dims)

    def with_shape(self, *dims: Dim) -> TensorType:
        return TensorType(self.dtype, dims)

    def with_rank(self, rank: int) -> TensorType:
        return self.with_shape(*(unknown() for _ in range(rank)))

    def with_dtype(self, dtype: Any) -> TensorType:
        return TensorType(None if dtype is None else np.dtype(dtype), self.shape)

    def without_contents(self) -> TensorType:
        return self if self.contents is None else TensorType(self.dtype, self.shape)

    def numbers(self) -> list[Any]:
        """The elements as Python numbers. Raises `Unknown` unless every one is known."""
        if self.contents is None:
            raise Unknown
        elements: list[Any] = self.contents.ravel().tolist()
        if self.contents.dtype == object and not all(isinstance(e, int) for e in elements):
            raise Unknown
        return elements

    def symbols(self) -> list[Dim]:
        """The elements of an integer tensor, some perhaps symbolic. Raises `Unknown`."""
        if self.contents is None:
            raise Unknown
        return list(self.contents.ravel().tolist())

    def __str__(self) -> str:
        dtype = "?" if self.dtype is None else "string" if self.dtype == object else self.dtype
        return f"{dtype}[{'...' if self.shape is None else ', '.join(map(str, self.shape))}]"


@dataclass(frozen=True, slots=True)
class SequenceType:
    """A Python list at run time."""

    element: Type


@dataclass(frozen=True, slots=True)
class OptionalType:
    """The element itself, or None, at run time."""

    element: Type


@dataclass(frozen=True, slots=True)
class MapType:
    """A Python dict at run time."""

    key: DType
    value: Type


Type: TypeAlias = TensorType | SequenceType | OptionalType | MapType


def onnx_name(kind: Type) -> str:
    """The type as ONNX spells it, such as `seq(tensor(float))`."""
    match kind:
        case SequenceType(element):
            return f"seq({onnx_name(element)})"
        case OptionalType(element):
            return f"optional({onnx_name(element)})"
        case MapType(key, value):
            return f"map({dtypes.element(key).onnx_name},{onnx_name(value)})"
    return f"tensor({'undefined' if kind.dtype is None else dtypes.element(kind.dtype).onnx_name})"
