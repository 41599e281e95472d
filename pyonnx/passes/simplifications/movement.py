"""Merging successive nodes that only move elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyonnx.ir import Node, Unknown, Value
from pyonnx.ops import op
from pyonnx.passes.simplifications.operands import numbers, operand, producer
from pyonnx.passes.simplifications.sweep import Replacement, Sweep, simplification

_MAX_INDICES = 1 << 16
_MAX_PARTS = 64


@simplification("Transpose")
def merge_transposes(node: Node, _: Sweep) -> Replacement:
    """Two become one or none, and an implied permutation is spelled out."""
    x, perm = operand(node), _permutation(node)
    if x.producer is not None and x.producer.op == "Transpose":
        first = _permutation(x.producer)
        x, perm = operand(x.producer), tuple(first[axis] for axis in perm)
    if perm == tuple(range(len(perm))):
        return x
    return None if x is node.inputs[0] and node.attrs["perm"] else op.Transpose(x, perm=perm)


def _permutation(node: Node) -> Sequence[int]:
    rank = node.output.tensor.rank  # Unknown if the permutation is invalid.
    return tuple(node.attrs["perm"] or reversed(range(rank)))


@simplification("Gather")
def merge_gathers(node: Node, _: Sweep) -> Replacement:
    """Picking from what was picked, both with constant indices."""
    picked = operand(node)
    inner = producer(picked, "Gather")
    x, first, second = operand(inner), operand(inner, 1).constant, operand(node, 1).constant
    if first is None or second is None or node.output.tensor.shape is None:
        return None
    inner_axis = inner.attrs["axis"] % x.tensor.rank
    axis = node.attrs["axis"] % picked.tensor.rank - inner_axis
    if not 0 <= axis < first.ndim or second.dtype.kind != "i":
        return None
    length = first.shape[axis]
    if not ((-length <= second) & (second < length)).all():
        return None
    if first.size * second.size > _MAX_INDICES * length:
        return None
    return op.Gather(x, np.take(first, second, axis), axis=inner_axis)


@simplification("Slice")
def merge_slices(node: Node, _: Sweep) -> Replacement:
    """Two with constant bounds, on different axes. A shared slice stays, as patterns name it."""
    inner = producer(operand(node), "Slice")
    first, second = _bounds(inner), _bounds(node)
    if first.keys() & second.keys() or len(inner.output.readers) > 1:
        return None
    bounds = first | second
    starts, ends, steps = np.array(list(bounds.values()), np.int64).reshape(-1, 3).T
    return op.Slice(operand(inner), starts, ends, list(bounds), steps)


def _bounds(node: Node) -> dict[int, tuple[int, int, int]]:
    """The start, end and step of each axis that is cut."""
    rank = node.output.tensor.rank
    starts, ends = numbers(node, 1), numbers(node, 2)
    axes, steps = numbers(node, 3, range(len(starts))), numbers(node, 4, [1] * len(starts))
    if not all(type(number) is int for number in (*starts, *ends, *axes, *steps)):
        raise Unknown
    return {axis % rank: bounds for axis, bounds in zip(axes, zip(starts, ends, steps))}


@simplification("Concat")
def merge_concats(node: Node, _: Sweep) -> Replacement:
    """Empty parts are left out, and a part that is itself a Concat gives its own parts."""
    rank = node.output.tensor.rank
    axis = node.attrs["axis"] % rank
    parts: list[Value] = []
    for part in filter(None, node.inputs):
        inner = part.producer
        is_nested = inner and inner.op == "Concat" and inner.attrs["axis"] % rank == axis
        if inner and is_nested and len(part.readers) == 1 and len(inner.inputs) < _MAX_PARTS:
            parts += filter(None, inner.inputs)
        elif part.tensor.shape is None or part.tensor.shape[axis] != 0:
            parts.append(part)
    return op.Concat(*parts, axis=axis) if parts and tuple(parts) != node.inputs else None
