"""Operators that keep their weights or vocabularies in attributes, and so need tables of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pyonnx.ir import Array

P = ParamSpec("P")
R = TypeVar("R")

_TABLES_KEPT = 64


class _Arguments:
    """Equal only to the very same objects: hashing a million numbers is as slow as reading them."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = (
            args,
            kwargs,
        )  # While these are held, no other object has their ids.
        self._identity = (*map(id, args), *kwargs, *map(id, kwargs.values()))

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Arguments) and self._identity == other._identity


def remembered(make: Callable[P, R]) -> Callable[P, R]:
    """Make a table from a node's attributes on its first run only. Nothing may change the table."""

    @functools.lru_cache(_TABLES_KEPT)
    def cached(arguments: _Arguments) -> R:
        return make(*arguments.args, **arguments.kwargs)

    @functools.wraps(make)
    def recall(*args: P.args, **kwargs: P.kwargs) -> R:
        return cached(_Arguments(args, kwargs))

    return recall


@remembered
def array_of(attribute: tuple[Any, ...] | Array, dtype: Any) -> Array:
    return np.asarray(attribute, dtype)


def only_one(**alternatives: Any) -> Array:
    """The one attribute that is given, as an array of the type that its name mentions."""
    given = [name for name, attribute in alternatives.items() if attribute is not None]
    if len(given) > 1:
        given = [name for name in given if len(alternatives[name])]
    if len(given) != 1:
        raise ValueError(f"it needs exactly one of the attributes {', '.join(alternatives)}")
    name = given[0]
    if name.endswith("tensor"):
        return alternatives[name]
    dtype = object if "string" in name else np.float32 if "float" in name else np.int64
    return array_of(alternatives[name], dtype)


def positions(table: Mapping[Any, int], keys: Iterable[Any]) -> Array:
    """What the table holds for each key, with -1 for a missing one."""
    return np.fromiter(map(table.get, keys, itertools.repeat(-1)), np.intp)
