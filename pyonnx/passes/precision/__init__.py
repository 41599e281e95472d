"""Mixed precision: what a float32 model stores and multiplies in narrower types."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyonnx.errors import InputError
from pyonnx.ir import Graph, Node
from pyonnx.passes.precision import policy
from pyonnx.passes.precision.kept import Kept

PRECISIONS = ("fp32", "fp16", "bf16", "int8")


class Precision(NamedTuple):
    """What the user asked for."""

    name: str = "fp32"
    keep_float32: frozenset[str] = frozenset()


def checked_precision(name: str, keep_float32: Iterable[str] = ()) -> Precision:
    if not isinstance(name, str) or name not in PRECISIONS:
        raise InputError(
            f"precision is {name!r}, but must be one of {', '.join(map(repr, PRECISIONS))}"
        )
    is_list = isinstance(keep_float32, Iterable) and not isinstance(keep_float32, str)
    names = list(keep_float32) if is_list else [keep_float32]
    if not all(isinstance(kept, str) for kept in names):
        raise InputError(
            f"keep_float32 must be a list of node names and operator types, not {keep_float32!r}"
        )
    return Precision(name, frozenset(map(str, names)))


class Narrowing:
    """Made from a graph as it was read, and applied to it once it is optimised."""

    def __init__(self, graph: Graph, precision: Precision) -> None:
        self._name = precision.name
        self._kept = Kept(graph, precision.keep_float32)

    def apply(self, graph: Graph) -> None:
        if self._name == "fp32":
            return
        kept = self._kept.find(graph)
        for scope in graph.walk():
            for node in scope.nodes:
                if policy.has_weights(node) and node not in kept and _is_float32(node):
                    node.precision = self._name


def _is_float32(product: Node) -> bool:
    return any(value and value.tensor.dtype == np.float32 for value in product.inputs)
