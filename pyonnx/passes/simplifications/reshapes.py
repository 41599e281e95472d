"""Merging Reshape, Flatten, Squeeze and Unsqueeze, and giving them constant targets."""

from __future__ import annotations

from collections.abc import Sequence

from pyonnx.ir import Dim, Node, Value
from pyonnx.ir.symbolic import product
from pyonnx.ops import build, having, op
from pyonnx.passes.simplifications.operands import numbers, operand, producer
from pyonnx.passes.simplifications.sweep import Replacement, Sweep, simplification

_RESHAPES = having("reshapes")
_MAX_CHAIN = 4  # Earlier links have been merged already, if they could be.


@simplification(*_RESHAPES)
def merge_reshapes(node: Node, _: Sweep) -> Replacement:
    """One node from the earliest value of a chain, with no computed input if that can be."""
    chain = [operand(node)]
    while len(chain) < _MAX_CHAIN and (link := chain[0].producer) and _keeps_order(link):
        chain.insert(0, operand(link))
    dims = node.output.tensor.dims
    target = _target(node)
    if any(a != b and not isinstance(a, int) for a, b in zip(target, dims)):
        return None  # Only the run can tell what the target means, or whether it fits.
    if same := next((x for x in chain if x.tensor.shape == dims), None):
        return same
    is_fixed = all(value is None or value.constant is not None for value in node.inputs[1:])
    free_axis = target.index(-1) if -1 in target else None
    for x in chain[:-1] if is_fixed else chain:
        if (merged := _reshaped(x, dims, free_axis)) is not None:
            return merged
    return None


def _keeps_order(node: Node) -> bool:
    """A reshape, or a recurrent layer's Transpose that moves only axes of size one.

    Other such Transposes stay, since the fusions of attention look for them.
    """
    if node.op != "Transpose":
        return node.op in _RESHAPES
    x, perm = operand(node), node.attrs["perm"]
    if x.producer is None or x.producer.op not in ("LSTM", "GRU", "RNN"):
        return False
    shape = x.tensor.shape
    if not perm or shape is None or sorted(perm) != list(range(len(shape))):
        return False
    moved = [axis for axis in perm if shape[axis] != 1]
    return moved == sorted(moved)


def _target(node: Node) -> list[Dim]:
    """A Reshape's target, and nothing for the others. Raises `Unknown` for one that is fed."""
    if node.op == "Reshape":
        return operand(node, 1).tensor.symbols()
    numbers(node, 1, ())
    return []


def _reshaped(x: Value, dims: Sequence[Dim], free_axis: int | None) -> Value | None:
    """`x` with these dims, by a node whose other inputs are constant.

    A -1 is ambiguous when another axis is empty. So one is written only among positive sizes, or
    at the `free_axis`, where the graph had one already.
    """
    own = x.tensor.shape or ()
    if all(isinstance(size, int) for size in dims):
        return op.Reshape(x, list(dims), allowzero=int(0 in dims))
    if (axes := _extra_ones(dims, own)) and x.tensor.shape is not None:
        return op.Unsqueeze(x, axes)
    if axes := _extra_ones(own, dims):
        return op.Squeeze(x, axes)
    if 0 in dims:
        return None
    target = [
        size if isinstance(size, int) else 0 if size in own[i : i + 1] else -1
        for i, size in enumerate(dims)
    ]
    free = [i for i, size in enumerate(target) if size == -1]
    if not free or (len(free) == 1 and (0 not in target or free == [free_axis])):
        return op.Reshape(x, target)
    for axis in range(1, len(own)):
        if tuple(dims) == (product(own[:axis]), product(own[axis:])):
            return op.Flatten(x, axis=axis)
    return None


def _extra_ones(longer: Sequence[Dim], shorter: Sequence[Dim]) -> list[int] | None:
    """The axes of size one that `longer` has beyond `shorter`, if that is all the difference."""
    axes: list[int] = []
    for axis, size in enumerate(longer):
        position = axis - len(axes)
        if size not in shorter[position : position + 1]:
            if size != 1:
                return None
            axes.append(axis)
    return axes if len(longer) - len(axes) == len(shorter) else None


@simplification("Reshape")
def unwrap_transposes(node: Node, _: Sweep) -> Replacement:
    """Leading axes are joined, later ones transposed and the first split again, as for Kᵀ."""
    transpose = producer(operand(node), "Transpose")
    join = producer(operand(transpose), *_RESHAPES)
    x, perm = operand(join), transpose.attrs["perm"]
    if not perm or perm[0] != 0 or len(perm) > x.tensor.rank:
        return None
    dims, extra = x.tensor.dims, x.tensor.rank - len(perm)
    whole = (*range(extra + 1), *(axis + extra for axis in perm[1:]))
    if asked_dims(join)[1:] != dims[extra + 1 :]:
        return None
    if asked_dims(node) != tuple(dims[axis] for axis in whole):
        return None
    return op.Transpose(x, perm=whole)


def asked_dims(node: Node) -> tuple[Dim, ...]:
    """A reshape's dims, with a target's symbolic sizes taken at their word.

    They are the output's unless it is empty, when a computed size of 0 would mean "as before".
    """
    dims = node.output.tensor.dims
    entries = _target(node) or dims
    return tuple(size if isinstance(entry, int) else entry for entry, size in zip(entries, dims))


@simplification("Reshape")
def unwrap_softmaxes(node: Node, _: Sweep) -> Replacement:
    """A Softmax over the last axis, between reshapes that keep that axis, as old opsets give."""
    softmax = producer(operand(node), "Softmax", "LogSoftmax", "Hardmax")
    rows = operand(softmax)
    producer(rows, *_RESHAPES)
    is_last = softmax.attrs["axis"] in (-1, rows.tensor.rank - 1)
    if not is_last or rows.tensor.dims[-1:] != node.output.tensor.dims[-1:]:
        return None
    return build(softmax.op, op.Reshape(rows, operand(node, 1), **node.attrs), axis=-1)
