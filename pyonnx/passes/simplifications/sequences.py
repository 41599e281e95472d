"""Replacing sequences of a known length by their elements."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Node, Unknown, Value, constant
from pyonnx.ops import op
from pyonnx.passes.simplifications.operands import numbers, operand, producer
from pyonnx.passes.simplifications.sweep import Replacement, Sweep, simplification

_MAX_LENGTH = 256


@simplification(
    "ConcatFromSequence", "SequenceAt", "SequenceErase", "SequenceInsert", "SequenceLength"
)
def unpack_sequences(node: Node, _: Sweep) -> Replacement:
    """A position that is out of range is left for the run to report."""
    items = _elements(operand(node))
    count = len(items)
    if node.op == "SequenceLength":
        return constant(np.int64(count))
    if node.op == "ConcatFromSequence":
        axis = node.attrs["axis"]
        parts = [op.Unsqueeze(x, [axis]) for x in items] if node.attrs["new_axis"] else items
        return op.Concat(*parts, axis=axis) if parts else None
    if node.op == "SequenceInsert":
        items.insert(_position(numbers(node, 2, [count]), -count, count), operand(node, 1))
    elif node.op == "SequenceErase":
        del items[_position(numbers(node, 1, [-1]), -count, count - 1)]
    else:
        return items[_position(numbers(node, 1), -count, count - 1)]
    return op.SequenceConstruct(*items) if items else None


def _position(given: list[int], lowest: int, highest: int) -> int:
    if len(given) != 1 or not isinstance(given[0], int) or not lowest <= given[0] <= highest:
        raise Unknown
    return given[0]


def _elements(sequence: Value) -> list[Value]:
    node = producer(sequence, "SequenceConstruct", "SequenceEmpty", "SplitToSequence")
    if len(node.inputs) > _MAX_LENGTH:
        raise Unknown
    return _pieces(node) if node.op == "SplitToSequence" else list(filter(None, node.inputs))


def _pieces(node: Node) -> list[Value]:
    """What a SplitToSequence holds, from a Split."""
    x, axis, split = operand(node), node.attrs["axis"], node.input(1)
    if not -x.tensor.rank <= axis < x.tensor.rank:
        raise Unknown
    lengths = numbers(node, 1, [1])
    if split is None or split.tensor.rank == 0:
        size, (step,) = x.tensor.dims[axis], lengths
        if not isinstance(size, int) or step <= 0 or size > step * _MAX_LENGTH:
            raise Unknown
        lengths = [min(step, size - start) for start in range(0, size, step)]
    if not 0 < len(lengths) <= _MAX_LENGTH:
        raise Unknown
    pieces = op.Split(x, lengths, axis=axis, n_outputs=len(lengths))
    if split is None and not node.attrs["keepdims"]:
        return [op.Squeeze(piece, [axis]) for piece in pieces]
    return list(pieces)
