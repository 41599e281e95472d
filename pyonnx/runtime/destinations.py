"""Writing a run's outputs into arrays that the caller provides."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyonnx.errors import InputError
from pyonnx.ir import Array, TensorType


class Destinations:
    """They are written after the run, all or none, so any of them may also be a feed."""

    def __init__(self, out: Mapping[str, Any], names: Sequence[str]) -> None:
        """`names` are those of the run's results, in order."""
        if not isinstance(out, Mapping):
            raise InputError(
                f"out must be a dict from output names to arrays, not a {type(out).__name__}"
            )
        for name in out:
            if name not in names:
                raise InputError(f"out has {name!r}, but the run gives only {list(names)}")
        self._names = names
        self._given = dict(out)
        self._arrays = {name: _writable(name, target) for name, target in out.items()}
        for (first, a), (second, b) in itertools.combinations(self._arrays.items(), 2):
            if np.shares_memory(a, b):
                raise InputError(f"out[{first!r}] and out[{second!r}] overlap in memory")

    def fill(self, results: Sequence[Any]) -> list[Any]:
        """The results, with the caller's own objects in place of those that were written."""
        by_name = dict(zip(self._names, results))
        for name, array in self._arrays.items():
            result = by_name[name]
            if not isinstance(result, np.ndarray):
                raise InputError(f"the output {name!r} is not a tensor, so it can't be in out")
            if TensorType.of(result) != TensorType.of(array):
                raise InputError(
                    f"out[{name!r}] is {TensorType.of(array)}, "
                    f"but the output is {TensorType.of(result)}"
                )
        for name, array in self._arrays.items():
            np.copyto(array, by_name[name])
        return [self._given.get(name, result) for name, result in zip(self._names, results)]


def _writable(name: str, target: Any) -> Array:
    """A view of the target's own memory; `__array__` might give a copy, so it is never asked."""
    try:
        if isinstance(target, np.ndarray):
            array = np.asarray(target)
        elif hasattr(target, "__dlpack__"):
            array = np.from_dlpack(target)
        else:
            array = np.asarray(memoryview(target))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"out[{name!r}] can't be written to as an array: {error}") from error
    if not array.flags.writeable:
        raise InputError(f"out[{name!r}] is read-only")
    return array
