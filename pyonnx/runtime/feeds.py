"""Checking a caller's feeds against what the model declares, before any kernel runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from pyonnx.errors import InputError
from pyonnx.ir import Array, DType, MapType, OptionalType, Port, SequenceType, TensorType, Type


class FeedChecker:
    """`ignored` names may be fed, but are not needed."""

    def __init__(
        self, ports: Sequence[Port], defaults: Mapping[str, Array], ignored: Collection[str]
    ) -> None:
        self._ports = ports
        self._defaults = defaults
        self._known = {*(port.name for port in ports), *ignored}

    def __call__(self, feeds: Mapping[str, Any]) -> list[Any]:
        """The values for the model's inputs, in order."""
        if not self._known.issuperset(feeds):
            unknown = [name for name in feeds if name not in self._known]
            raise InputError(f"the model has no input {_names(unknown)}; {self._expected()}")
        values = []
        for port in self._ports:
            if port.name in feeds:
                values.append(_check(port.name, port.type, feeds[port.name]))
            elif port.name in self._defaults or isinstance(port.type, OptionalType):
                values.append(self._defaults.get(port.name))
            else:
                missing = [p.name for p in self._required() if p.name not in feeds]
                raise InputError(f"no value was fed for {_names(missing)}; {self._expected()}")
        return values

    def _required(self) -> list[Port]:
        return [
            port
            for port in self._ports
            if port.name not in self._defaults and not isinstance(port.type, OptionalType)
        ]

    def _expected(self) -> str:
        listed = ", ".join(f"{port.name!r} ({port.type})" for port in self._required())
        return f"it takes {listed or 'no inputs'}"


def _names(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names))


def _check(name: str, expected: Type, value: Any) -> Any:
    if isinstance(expected, TensorType):
        return _check_tensor(name, expected, value)
    if isinstance(expected, OptionalType):
        return None if value is None else _check(name, expected.element, value)
    if isinstance(expected, SequenceType) and isinstance(value, list | tuple):
        element = expected.element
        if isinstance(element, TensorType):
            element = TensorType(element.dtype)  # Files often declare one element's shape only.
        return [_check(name, element, item) for item in value]
    if isinstance(expected, MapType) and isinstance(value, Mapping):
        return dict(value)
    wanted = "list" if isinstance(expected, SequenceType) else "dict"
    raise InputError(f"input {name!r} must be a {wanted}, but is a {type(value).__name__}")


def _check_tensor(name: str, expected: TensorType, value: Any) -> Array:
    array = value
    if type(array) is not np.ndarray or array.dtype != expected.dtype or array.dtype.hasobject:
        array = _as_array(name, expected.dtype, value)
    if expected.shape is not None:
        if len(expected.shape) != array.ndim:
            raise InputError(
                f"input {name!r} must have rank {len(expected.shape)}, as {expected}, "
                f"but has shape {list(array.shape)}"
            )
        for dim, size in zip(expected.shape, array.shape):
            if type(dim) is int and dim != size:
                raise InputError(
                    f"input {name!r} must be {expected}, but has shape {list(array.shape)}: "
                    f"a dimension is {size} where the model needs {dim}"
                )
    return array


def _as_array(name: str, dtype: DType | None, value: Any) -> Array:
    """Python numbers and lists take the model's dtype; an array is never cast."""
    try:
        array = _without_copy(value, dtype)
        if type(value) in (list, tuple, int, float) and dtype is not None and _holds(dtype, array):
            array = np.array(value, dtype)
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input {name!r} can't be read as an array: {error}") from error
    if array.dtype.kind in "OSUT" and (dtype is None or dtype.hasobject):
        return _as_strings(name, array)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if dtype is not None and array.dtype != dtype:
        if dtype.hasobject:
            raise InputError(f"input {name!r} must hold strings, but has dtype {array.dtype}")
        raise InputError(
            f"input {name!r} must have dtype {dtype}, but has {array.dtype}; "
            f"convert it with .astype({dtype.name!r})"
        )
    return array


def _without_copy(value: Any, dtype: DType | None) -> Array:
    """`__array__` comes before DLPack, through which NumPy takes neither strings nor bfloat16."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    is_buffer = isinstance(value, bytes) and dtype is not None and not dtype.hasobject
    return np.asarray(memoryview(value) if is_buffer else value)


def _holds(dtype: DType, numbers: Array) -> bool:
    """Whether `dtype` is of a kind that can hold these Python numbers."""
    both_integer = numbers.dtype.kind in "iu" and dtype.kind in "iu"
    castable = numbers.size == 0 or both_integer or np.can_cast(numbers.dtype, dtype, "same_kind")
    return castable and not dtype.hasobject


def _as_strings(name: str, array: Array) -> Array:
    try:
        texts = [
            item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()
        ]
    except UnicodeDecodeError as error:
        raise InputError(f"input {name!r} holds bytes that are not UTF-8: {error}") from error
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"input {name!r} must hold strings, but has a {type(text).__name__}")
    return np.array(texts, object).reshape(array.shape)
