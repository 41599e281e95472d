"""Views, which only change strides, and the operators that copy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import apply, copy, evaluate, zeroed
from pyonnx.backends.gpu.kernels.indexing import take
from pyonnx.backends.gpu.kernels.registry import ALL, ALL_BUT_FIRST, kernel
from pyonnx.backends.gpu.tensors import ALL_DTYPES, Shape, Tensor, phantom, require, shader_axes
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import Array, TensorType
from pyonnx.ops import OPERATORS
from pyonnx.ops.core.common import normal_axes, normal_axis

Either = TypeVar("Either", Tensor, Array)  # Weights are rearranged where they are.


def output_shape(op: str, *inputs: Tensor | Array | None, **attrs: Any) -> Shape:
    """By the operator's shape rule, which also checks the inputs."""

    def type_of(x: Tensor | Array) -> TensorType:
        return TensorType(x.dtype, x.shape) if isinstance(x, Tensor) else TensorType.of(x)

    declared = OPERATORS[op]
    types = [None if x is None else type_of(x) for x in inputs]
    shape: Shape = declared.output_type(*types, **declared.form.defaults | attrs).dims
    return shape


def reshape(trace: Trace, x: Either, shape: Sequence[int]) -> Either:
    if not isinstance(x, Tensor):
        return x.reshape(shape)
    if trace.compiles_spares:  # Other shapes may need the copy.
        with trace.only_compiling():
            copy(trace, x.view((), ()))
    y = x.reshaped(shape) or copy(trace, x).reshaped(shape)
    assert y is not None
    return y


def flip(x: Either, axes: Sequence[int]) -> Either:
    if not isinstance(x, Tensor):
        return np.flip(x, tuple(axes))
    strides = [-stride if axis in axes else stride for axis, stride in enumerate(x.strides)]
    return x.view(x.shape, strides, sum(max(x.shape[i] - 1, 0) * x.strides[i] for i in axes))


def extend(trace: Trace, x: Either, shape: Sequence[int]) -> Either:
    """With zeros after the end of each axis."""
    if tuple(shape) == x.shape:
        return x
    if not isinstance(x, Tensor):
        return np.pad(x, [(0, new - old) for old, new in zip(x.shape, shape)])
    y = zeroed(trace, shape, x.dtype)
    place(trace, x, y.view(x.shape, y.strides))
    return y


def place(trace: Trace, x: Tensor, y: Tensor) -> None:
    """Copy into a view of the same shape."""
    require(x.shape == y.shape and x.dtype == y.dtype)
    lists = {"sizes": y.shape, "x_strides": x.strides, "y_strides": y.strides}
    parameters = shader_axes(lists, y.order) | {"count": y.size}
    trace.launch("place", groups_for(y.size), {"x": x}, {"y": y}, parameters)


def _declare_view(op: str) -> None:
    @kernel(op, dtypes=ALL_DTYPES, on_host=ALL_BUT_FIRST)
    def view(trace: Trace, x: Tensor, *others: Array | None, n_outputs: int, **attrs: Any) -> Any:
        form = OPERATORS[op].form
        return tuple(x.viewed(lambda array: form.apply([array, *others], attrs, n_outputs)))


def _declare_reshape(op: str) -> None:
    @kernel(op, dtypes=ALL_DTYPES, on_host=ALL_BUT_FIRST)
    def view(trace: Trace, x: Tensor, *others: Array | None, **attrs: Any) -> Tensor:
        (y,) = OPERATORS[op].form.apply([phantom(x.shape), *others], attrs, 1)
        return reshape(trace, x, y.shape)


for _op in ("Expand", "Slice", "Split"):
    _declare_view(_op)
for _op in ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"):
    _declare_reshape(_op)


@kernel("Transpose", dtypes=ALL_DTYPES)
def transpose(trace: Trace, x: Tensor, *, perm: Sequence[int] | None) -> Tensor:
    axes = range(x.ndim)[::-1] if perm is None else normal_axes(perm, x.ndim)
    require(sorted(axes) == list(range(x.ndim)))
    return x.transpose(axes)


@kernel("pyonnx.LastRow", dtypes=ALL_DTYPES)
def last_row(trace: Trace, x: Tensor) -> Tensor:
    return x.part(-2, x.shape[-2] - 1, 1) if trace.is_decoding and x.shape[-2] else x


@kernel("Range", "ConstantOfShape", on_host=ALL)
def planned(trace: Trace, *inputs: Array) -> Tensor:
    """Never called: a node whose inputs are all on the host is evaluated there."""
    raise NotImplementedError


@kernel("Concat", dtypes=ALL_DTYPES)
def concat(trace: Trace, *parts: Tensor, axis: int) -> Tensor:
    first, axis = parts[0], normal_axis(axis, parts[0].ndim)
    require(all(x.ndim == first.ndim for x in parts))
    shape = (*first.shape[:axis], sum(x.shape[axis] for x in parts), *first.shape[axis + 1 :])
    start = 0
    if y := trace.room_after(first, shape):
        start, parts, trace.algorithm = first.shape[axis], parts[1:], "in place"
    else:
        y = trace.result(shape, first.dtype, max(parts, key=lambda x: x.size).order)
    for x in parts:
        place(trace, x, y.part(axis, start, x.shape[axis]))
        start += x.shape[axis]
    return y


@kernel("Tile", dtypes=ALL_DTYPES, on_host=ALL_BUT_FIRST)
def tile(trace: Trace, x: Tensor, repeats: Array) -> Tensor:
    shape = output_shape("Tile", x, repeats)
    require(len(shape) == x.ndim == repeats.size)
    sizes = [n for pair in zip(repeats.ravel().tolist(), x.shape) for n in pair]
    return reshape(trace, x.view(sizes, [n for stride in x.strides for n in (0, stride)]), shape)


@kernel("Pad", dtypes=ALL_DTYPES, on_host=ALL_BUT_FIRST)
def pad(
    trace: Trace,
    x: Tensor,
    pads: Array,
    fill: Array | None = None,
    axes: Array | None = None,
    *,
    mode: str,
) -> Tensor:
    shape = output_shape("Pad", x, pads, fill, axes)
    chosen = range(x.ndim) if axes is None else normal_axes(axes.ravel().tolist(), x.ndim)
    margins = dict(zip(chosen, zip(*pads.reshape(2, -1).tolist())))
    if mode != "constant":
        for axis, (before, after) in margins.items():
            if before or after:
                places = np.arange(x.shape[axis])
                cells = OPERATORS["Pad"](places, np.array([before, after]), mode=mode)
                x = take(trace, x, trace.constant(cells), axis, x.order)
        return x
    require(fill is None or not fill.size or (fill.size, fill.dtype) == (1, x.dtype))
    value = fill.flat[0] if fill is not None and fill.size else x.dtype.type(0)
    inner = y = evaluate(trace, [value], lambda _, term: term, shape=shape, order=x.order)
    for axis, (before, after) in margins.items():
        length = max(x.shape[axis] + min(before, 0) + min(after, 0), 0)
        x, inner = x.part(axis, max(-before, 0), length), inner.part(axis, max(before, 0), length)
    place(trace, x, inner)
    return y


@kernel("Trilu", dtypes=ALL_DTYPES, on_host=ALL_BUT_FIRST)
def trilu(trace: Trace, x: Tensor, k: Array | None = None, *, upper: int) -> Tensor:
    kept = OPERATORS["Trilu"](np.ones(x.shape[-2:], bool), k, upper=upper)
    return apply(trace, "Where", trace.constant(kept), x, x.dtype.type(0))


@kernel("DepthToSpace", dtypes=ALL_DTYPES)
def depth_to_space(trace: Trace, x: Tensor, *, blocksize: int, mode: str) -> Tensor:
    shape = output_shape("DepthToSpace", x, blocksize=blocksize, mode=mode)
    (batch, _, height, width), block = x.shape, (blocksize, blocksize)
    split = (*block, shape[1]) if mode == "DCR" else (shape[1], *block)
    axes = (0, 4, 1, 5, 2, 3) if mode == "DCR" else (0, 4, 2, 5, 3, 1)
    cells = reshape(trace, x, (batch, *split, height, width)).transpose(axes)
    return reshape(trace, cells, (batch, *shape[2:], shape[1])).moved(-1, 1)


@kernel("SpaceToDepth", dtypes=ALL_DTYPES)
def space_to_depth(trace: Trace, x: Tensor, *, blocksize: int, mode: str) -> Tensor:
    batch, depth, height, width = output_shape("SpaceToDepth", x, blocksize=blocksize, mode=mode)
    cells = reshape(trace, x, (batch, x.shape[1], height, blocksize, width, blocksize))
    axes = (0, 2, 4, 3, 5, 1) if mode == "DCR" else (0, 2, 4, 1, 3, 5)
    return reshape(trace, cells.transpose(axes), (batch, height, width, depth)).moved(-1, 1)


def as_rows(trace: Trace, x: Tensor) -> Tensor:
    """A matrix whose rows are the last axis."""
    return reshape(trace, x, (math.prod(x.shape[:-1]), math.prod(x.shape[-1:])))
