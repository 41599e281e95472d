"""Where a graph can get each symbolic size from at run time."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from pyonnx.ir import Dim, Node, TensorType, Value
from pyonnx.shapes.contents import is_symbolic

_PRODUCTS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})


class Axis(NamedTuple):
    tensor: Value
    position: int


class SizeSources:
    """The tensors that have each size on an axis, and the small ones that hold it.

    A Shape node that reads a value inside a pattern blocks its fusion. So sizes are read from the
    earliest settled tensor, one that no fusion swallows: an input or an output of the graph, or
    what a product with weights reads. Failing that, from where the graph itself first read them.
    """

    def __init__(self) -> None:
        self._settled: dict[Dim, Axis] = {}
        self._read: dict[Dim, Axis] = {}
        self._held: dict[Hashable, Value] = {}

    def settle(self, value: Value) -> None:
        _note_axes(self._settled, value)

    def note_read(self, value: Value) -> None:
        _note_axes(self._read, value)

    def record(self, node: Node) -> None:
        """Learn from a node that stays in the graph."""
        if node.op_type in _PRODUCTS:
            x, weights = node.input(0), node.input(1)
            if x is not None and weights is not None and weights.constant is not None:
                self.settle(x)
        for value in node.outputs:
            if is_symbolic(value.tensor):
                self._held.setdefault(_key(value.tensor), value)
            elif any(reader.op == "Result" for reader in value.readers):
                self.settle(value)

    def axis(self, size: Dim) -> Axis | None:
        return self._settled.get(size) or self._read.get(size)

    def holder(self, kind: TensorType) -> Value | None:
        """An earlier value with the same symbolic contents."""
        return self._held.get(_key(kind))


def _key(kind: TensorType) -> Hashable:
    return kind.dtype, kind.shape, *kind.symbols()


def _note_axes(table: dict[Dim, Axis], value: Value) -> None:
    for position, size in enumerate(value.tensor.shape or ()):
        if not isinstance(size, int) and size not in table:
            table[size] = Axis(value, position)
