"""Gathers and scatters. A shader checks each index, and reports one that is out of range."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import copy, zeroed
from pyonnx.backends.gpu.kernels.registry import kernel, unless_constant
from pyonnx.backends.gpu.tensors import (
    ALL_DTYPES,
    FLOAT32,
    INTEGERS,
    Known,
    Shape,
    Tensor,
    require,
    shader_axes,
)
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import Node
from pyonnx.ops.core.common import normal_axis
from pyonnx.ops.quantized.packed_formats import unpack_bits

_MOST_DEPTH = 4  # Indices in a tuple: their limits and steps are vectors.
_NO_END = 2**31 - 1


def _addressing(
    table: Tensor, indices: Tensor, axes: Sequence[int], y: Tensor, strides: Sequence[Shape]
) -> dict[str, Any]:
    """The parameters of `gather.wgsl`. `strides` are the table's and the indices' on y's axes."""
    require(indices.dtype in INTEGERS and len(axes) <= _MOST_DEPTH)
    names = ("sizes", "table_strides", "indices_strides", "y_strides")
    spare = (0,) * (_MOST_DEPTH - len(axes))
    return shader_axes(dict(zip(names, (y.shape, *strides, y.strides))), y.order) | {
        "limits": (*(table.shape[axis] for axis in axes), *spare),
        "steps": (*(table.strides[axis] for axis in axes), *spare),
        "tuple_step": indices.strides[-1] if len(axes) > 1 else 0,
        "count": y.size,
        "first": 0,
        "last": _NO_END,
        "wraps": 1,
    }


def _gather(
    trace: Trace, table: Tensor, indices: Tensor, y: Tensor, depth: int, parameters: dict[str, Any]
) -> Tensor:
    require(y.size or not indices.size)  # Else no thread would check the indices.
    reads = {"table": table, "indices": indices}
    trace.launch(
        "gather", groups_for(y.size), reads, {"y": y}, parameters, may_fault=True, depth=depth
    )
    return y


def take(
    trace: Trace,
    x: Tensor,
    indices: Tensor,
    axis: int,
    order: Sequence[int] | None = None,
    into: Tensor | None = None,
    **overrides: Any,
) -> Tensor:
    """As `np.take`. `overrides` replace parameters of the shader."""
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    y = into or trace.result(shape, x.dtype, order)
    before, after = x.strides[:axis], x.strides[axis + 1 :]
    strides = (
        (*before, *[0] * indices.ndim, *after),
        (*[0] * len(before), *indices.strides, *[0] * len(after)),
    )
    return _gather(trace, x, indices, y, 1, _addressing(x, indices, [axis], y, strides) | overrides)


@kernel("Gather", dtypes=ALL_DTYPES, as_known=(0, 1))
def gather(trace: Trace, x: Tensor | Known, indices: Tensor | Known, *, axis: int) -> Tensor:
    axis = normal_axis(axis, len(x.shape))
    if isinstance(x, Known) and 4 * x.array.size > trace.limits.binding and axis == 0:
        return _gather_from_parts(trace, x, trace.tensor(indices))
    x = trace.tensor(x)
    if isinstance(indices, Known) and not indices.shape:
        require(indices.dtype in INTEGERS)
        row = x.part(axis, range(x.shape[axis])[indices.array.item()], 1).moved(axis, 0)
        trace.algorithm = "as a view"
        return row.view(row.shape[1:], row.strides[1:])
    indices = trace.tensor(indices)
    return take(trace, x, indices, axis, x.order if indices.ndim == 1 else None)


def _gather_from_parts(trace: Trace, x: Known, indices: Tensor) -> Tensor:
    """A table that is too large for one binding has a buffer for each run of rows."""
    rows = trace.limits.binding // (4 * math.prod(x.shape[1:]))
    require(rows)
    starts = range(0, x.shape[0], rows)
    parts = trace.once(x, "parts", lambda: [trace.constant(x.array[i : i + rows]) for i in starts])
    y = trace.result((*indices.shape, *x.shape[1:]), x.dtype)
    for first, part in zip(starts, parts):
        whole = part.view(x.shape, part.strides)
        take(trace, whole, indices, 0, into=y, first=first, last=first + rows)
    return y


def _element_addressing(x: Tensor, indices: Tensor, axis: int, y: Tensor) -> dict[str, Any]:
    axis = normal_axis(axis, x.ndim)
    require(indices.ndim == x.ndim and y.shape == indices.shape)
    require(all(i == axis or indices.shape[i] <= size for i, size in enumerate(x.shape)))
    strides = tuple(stride * (i != axis) for i, stride in enumerate(x.strides))
    return _addressing(x, indices, [axis], y, (strides, indices.strides))


@kernel("GatherElements", dtypes=ALL_DTYPES)
def gather_elements(trace: Trace, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    y = trace.result(indices.shape, x.dtype)
    return _gather(trace, x, indices, y, 1, _element_addressing(x, indices, axis, y))


def _addressed_shape(x: Tensor, indices: Tensor, batch: int) -> Shape:
    require(0 <= batch < min(x.ndim, indices.ndim) and indices.shape[:batch] == x.shape[:batch])
    require(0 < indices.shape[-1] <= x.ndim - batch)
    return (*indices.shape[:-1], *x.shape[batch + indices.shape[-1] :])


def _tuple_addressing(x: Tensor, indices: Tensor, batch: int, y: Tensor) -> dict[str, Any]:
    end = batch + indices.shape[-1]
    strides = (
        (*x.strides[:batch], *[0] * (indices.ndim - 1 - batch), *x.strides[end:]),
        (*indices.strides[:-1], *[0] * (x.ndim - end)),
    )
    return _addressing(x, indices, range(batch, end), y, strides)


@kernel("GatherND", dtypes=ALL_DTYPES)
def gather_nd(trace: Trace, x: Tensor, indices: Tensor, *, batch_dims: int) -> Tensor:
    y = trace.result(_addressed_shape(x, indices, batch_dims), x.dtype)
    parameters = _tuple_addressing(x, indices, batch_dims, y)
    return _gather(trace, x, indices, y, indices.shape[-1], parameters)


def _unless_reducing(node: Node) -> str:
    return "" if node.attrs["reduction"] == "none" else "the GPU's kernel has no reductions"


def _scatter(
    trace: Trace,
    y: Tensor,
    indices: Tensor,
    updates: Tensor,
    depth: int,
    parameters: dict[str, Any],
) -> Tensor:
    """Each place is first claimed by the last update for it, which alone then writes it."""
    require(updates.dtype == y.dtype and (updates.size or not indices.size))
    claims = zeroed(trace, y.shape, np.dtype(np.int32))
    atomic = dataclasses.replace(claims, element="atomic")
    groups = groups_for(updates.size)
    constants: dict[str, Any] = {"depth": depth, "scatters": True}
    reads: dict[str, Tensor] = {"indices": indices}
    trace.launch(
        "gather", groups, reads, {"claims": atomic}, parameters, may_fault=True, **constants
    )
    reads |= {"claimed": claims, "updates": updates}
    trace.launch("gather", groups, reads, {"table": y}, parameters, may_fault=True, **constants)
    return y


@kernel("ScatterND", dtypes=ALL_DTYPES, refusal=_unless_reducing)
def scatter_nd(trace: Trace, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    require(updates.shape == _addressed_shape(x, indices, 0))
    y, updates = copy(trace, x), updates if updates.is_dense else copy(trace, updates)
    parameters = _tuple_addressing(y, indices, 0, updates)
    return _scatter(trace, y, indices, updates, indices.shape[-1], parameters)


@kernel("ScatterElements", dtypes=ALL_DTYPES, refusal=_unless_reducing)
def scatter_elements(
    trace: Trace, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int
) -> Tensor:
    y, updates = copy(trace, x), updates if updates.is_dense else copy(trace, updates)
    return _scatter(trace, y, indices, updates, 1, _element_addressing(y, indices, axis, updates))


def _unless_rows(node: Node) -> str:
    table = node.input(0)
    if unless_constant(0, 2, 3)(node) or not table or table.tensor.rank != 2:
        return "the GPU's kernel takes only a constant matrix"
    is_usual = node.attrs["gather_axis"] in (0, -2) and node.attrs["quantize_axis"] in (1, -1)
    return "" if is_usual else "the GPU's kernel gathers only rows that have blocks of their own"


@kernel(
    "com.microsoft.GatherBlockQuantized", dtypes=INTEGERS, on_host=(0, 2, 3), refusal=_unless_rows
)
def gather_blocks(
    trace: Trace,
    table: Any,
    indices: Tensor,
    scales: Any,
    zeros: Any = None,
    *,
    bits: int,
    block_size: int,
) -> Tensor:
    """The table stays packed. An index out of range gives zeros, as the operator says."""
    is_packed = table.dtype == np.uint8
    require(bits in (2, 4, 8) if is_packed else table.dtype.name in ("int4", "uint4"))
    bits = bits if is_packed else 4
    rows, width = len(table), table.shape[1] * (8 // bits if is_packed else 1)
    require(block_size > 0 and scales.shape == (rows, -(-width // block_size)))

    def upload() -> dict[str, Tensor]:
        bias = 8 if table.dtype.name == "int4" else 0  # Makes every code unsigned.
        offsets = np.full(scales.shape, 1 << (bits - 1) if is_packed else bias, np.float32)
        if zeros is not None:
            given = unpack_bits(zeros, bits) if is_packed and bits < 8 else zeros.astype(np.int16)
            offsets[...] = given[:, : scales.shape[1]] + bias
        codes = table
        if not is_packed:
            fields = (table.astype(np.int8) + bias).view(np.uint8)
            fields = np.pad(fields, [(0, 0), (0, width % 2)])
            codes = fields[:, ::2] | fields[:, 1::2] << 4
        words = np.pad(codes, [(0, 0), (0, -codes.shape[1] % 4)]).view(np.uint32)
        return {
            "words": trace.constant(words, "u32"),
            "scales": trace.constant(np.array(scales, np.float32, order="C")),
            "zeros": trace.constant(offsets),
        }

    reads = trace.once_for_step("packed", upload)
    y = trace.empty((*indices.shape, width), scales.dtype)
    parameters = shader_axes({"sizes": indices.shape, "indices_strides": indices.strides})
    parameters |= {"count": y.size, "rows": rows}
    parameters |= {"width": width, "block": block_size, "blocks": scales.shape[1]}
    parameters |= {"row_words": reads["words"].shape[1]}
    is_half = scales.dtype != FLOAT32
    reads = reads | {"indices": indices}
    trace.launch(
        "packed_rows", groups_for(y.size), reads, {"y": y}, parameters, bits=bits, is_half=is_half
    )
    return y
