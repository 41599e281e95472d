"""Subgraphs as control flow sees them, and what is known of one without running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pyonnx.ir import Dim, DType, Graph, TensorType, Type, Value


class Signature(NamedTuple):
    """A subgraph's types: as its file declares them, and as inferred. It holds no weights."""

    declared_inputs: Sequence[Type]
    declared_outputs: Sequence[Type]
    inputs: Sequence[TensorType]  # Captures come last.
    outputs: Sequence[TensorType]

    @staticmethod
    def of(graph: Graph) -> Signature:
        def types(values: Sequence[Value]) -> list[TensorType]:
            return [value.tensor.without_contents() for value in values]

        inferred = types([*graph.inputs, *graph.captures]), types(graph.outputs)
        return Signature(graph.declared_inputs, graph.declared_outputs, *inferred)

    def one_element_shape(self, index: int, rank: int = 0) -> tuple[int, ...]:
        """The shape of an input of one element: it has its declared rank, or else this one."""
        shape = _tensor(self.declared_inputs, index).shape
        return (1,) * (rank if shape is None else len(shape))

    def unrun_output(
        self, index: int, shapes: Sequence[Sequence[int]]
    ) -> tuple[list[int] | None, DType]:
        """The shape and dtype that an output would have, given inputs of these shapes.

        What inference leaves open is as declared. A size that is still open is 0.
        """
        sizes: dict[Dim, int] = {}
        for kind, shape in zip(self.inputs, shapes):
            sizes.update((d, n) for d, n in zip(kind.shape or (), shape) if not isinstance(d, int))
        inferred, declared = _tensor(self.outputs, index), _tensor(self.declared_outputs, index)
        dtype = np.dtype(
            next((t.dtype for t in (inferred, declared) if t.dtype is not None), np.float32)
        )
        stated = [size if isinstance(size, int) else 0 for size in declared.shape or ()]
        if inferred.shape is None:
            return None if declared.shape is None else stated, dtype
        if len(stated) != inferred.rank:
            stated = [0] * inferred.rank
        pairs = zip(inferred.shape, stated)
        return [d if isinstance(d, int) else sizes.get(d, n) for d, n in pairs], dtype


def _tensor(types: Sequence[Type], index: int) -> TensorType:
    kind = types[index] if index < len(types) else None
    return kind if isinstance(kind, TensorType) else TensorType()


class Body(Protocol):
    """A subgraph as a NumPy form sees it, with its captures bound."""

    signature: Signature
    captured: list[Any]

    def __call__(self, *inputs: Any) -> list[Any]: ...


class BodyRule(Protocol):
    """A subgraph as a shape rule sees it.

    Its values keep the types of the last call, whose inputs must therefore hold in every iteration.
    """

    @property
    def signature(self) -> Signature: ...

    def __call__(self, inputs: Sequence[Type] = ()) -> list[Type]: ...
