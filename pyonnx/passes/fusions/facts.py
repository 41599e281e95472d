"""Questions that many rules ask of their operands. Those that can't be answered raise."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pyonnx.ir import Array, Dim, Node, Value, constant, symbolic
from pyonnx.ops import op
from pyonnx.ops.core.numerics import finite_range
from pyonnx.passes.rewriter import Refusal, require

FLOAT32 = (np.dtype("float32"),)
UP_TO_FLOAT32 = (*FLOAT32, np.dtype("float16"))  # What fused standard operators compute exactly.
WIDE_FLOATS = (*FLOAT32, np.dtype("float64"))  # What can be folded without losing digits.
FLOATS = (*UP_TO_FLOAT32, np.dtype("float64"))
BYTES = (np.dtype("uint8"), np.dtype("int8"))


def require_dtype(value: Value, allowed: Sequence[np.dtype[np.generic]]) -> None:
    dtype = value.tensor.dtype
    if dtype is None or dtype not in allowed:
        raise Refusal(f"the type is {dtype or 'unknown'}, not {' or '.join(map(str, allowed))}")


def operand(node: Node, index: int) -> Value:
    value = node.input(index)
    if value is None:
        raise Refusal(f"input {index} of {node.describe()} is missing")
    return value


def array(value: Value, role: str) -> Array:
    if value.constant is None:
        raise Refusal(f"{role} is not a constant")
    return value.constant


def number(value: Value, role: str, rank: int) -> float:
    """The element of a constant that acts as a scalar beside a tensor of this rank."""
    elements = array(value, role)
    require(elements.size == 1 and elements.ndim <= rank, f"{role} is not a scalar")
    return float(elements.item())


def bounds(clamp: Node, rank: int) -> tuple[float, float]:
    """The lower and the upper one of a Relu or a Clip, on a float32 tensor of this rank."""
    if clamp.op == "Relu":
        return 0.0, math.inf
    low, high = (
        default if bound is None else number(bound, "a bound", rank)
        for bound, default in zip(map(clamp.input, (1, 2)), finite_range(np.dtype(np.float32)))
    )
    return low, high


def size(dim: Dim, role: str) -> int:
    if not isinstance(dim, int):
        raise Refusal(f"{role} is unknown until run time")
    return dim


def is_finite(mask: Value) -> bool:
    """Whether a value is a finite constant, or a choice between two."""
    node = mask.producer
    choices = node.inputs[1:] if node is not None and node.op == "Where" else [mask]
    return all(x and x.constant is not None and np.isfinite(x.constant).all() for x in choices)


def axes_in(listed: Sequence[int], rank: int) -> tuple[int, ...]:
    """Axes counted from the front. Invalid ones are left for the run to report."""
    axes = tuple(axis % rank for axis in listed if -rank <= axis < rank)
    require(len(set(axes)) == len(listed), "its axes are invalid")
    return axes


def aligned(dims: Sequence[Dim], rank: int) -> tuple[Dim, ...]:
    """The dims as broadcasting sees them beside a tensor of this rank."""
    return (1,) * (rank - len(dims)) + tuple(dims)


def varies_only_along(dims: Sequence[Dim], target: Sequence[Dim], axes: Sequence[int]) -> bool:
    """Whether `dims` provably broadcasts to `target`, with size 1 outside `axes`."""
    return len(dims) <= len(target) and all(
        dim == 1 or (axis in axes and dim == target[axis])
        for axis, dim in enumerate(aligned(dims, len(target)))
    )


def equal_if_same_size(before: Sequence[Dim], after: Sequence[Dim]) -> bool:
    """Whether a Reshape between these dims, if it succeeds, leaves each as it is.

    Exporters take the new dims from one input, and the old ones are often that input's broadcast
    with another's. Then no axis can grow, and so none can shrink.
    """
    return len(before) == len(after) and all(
        old == new
        or (
            not isinstance(old, int)
            and not isinstance(new, int)
            and symbolic.broadcast(old, new) == old
        )
        for old, new in zip(before, after)
    )


def along_axis(value: Value, target: Sequence[Dim], axis: int) -> Array | None:
    """A constant as a vector with an element for each index of `axis`, if it broadcasts as one."""
    length = target[axis]
    if value.constant is None or not isinstance(length, int):
        return None
    if not varies_only_along(value.constant.shape, target, [axis]):
        return None
    flat = value.constant.reshape(-1)
    return flat if flat.size == length else np.repeat(flat, length)


def has_strides_or_pads(conv: Node) -> bool:
    return set(conv.attrs["strides"] or [1]) != {1} or any(conv.attrs["pads"] or ())


def permutation(transpose: Node) -> tuple[int, ...]:
    perm = transpose.attrs["perm"]
    if perm is None:
        return tuple(reversed(range(operand(transpose, 0).tensor.rank)))
    return axes_in(perm, len(perm))


def last_two_swapped(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def transposed(value: Value) -> Value:
    """`value` with its last two axes swapped, adding no Transpose to one that is already there."""
    if value.constant is not None:
        return constant(value.constant.swapaxes(-1, -2), value.name, value.tensor.dtype)
    perm = last_two_swapped(value.tensor.rank)
    if value.producer is not None and value.producer.op == "Transpose":
        earlier = permutation(value.producer)
        value, perm = operand(value.producer, 0), tuple(earlier[axis] for axis in perm)
    return value if perm == tuple(range(len(perm))) else op.Transpose(value, perm=perm)
