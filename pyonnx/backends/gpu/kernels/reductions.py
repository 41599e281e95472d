"""Reductions, searches and running sums."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import apply
from pyonnx.backends.gpu.kernels.movement import flip, output_shape, reshape
from pyonnx.backends.gpu.kernels.registry import kernel
from pyonnx.backends.gpu.tensors import BOOL, FLOAT32, FLOATS, INT64, Tensor, require, shader_axes
from pyonnx.backends.gpu.trace import THREADS, Trace, groups_for
from pyonnx.ir import Array
from pyonnx.ops.core.common import axis_set, normal_axis

_NUMBERS = frozenset([FLOAT32, INT64, np.dtype(np.int32)])
_SHORT_RUN, _LONG_RUN = 32, 1024  # Elements for a thread: too few to split, and too many not to.
_SPACED_WIDTH = 16  # Threads that share a result, where neighbours have different ones.
_SCAN_THREADS = 64
_COMBINATIONS = {  # For floats and for integers; and, if that can overflow, the same in floats.
    "sum": ("a + b", "a + b", "vec4f(a) + vec4f(b)"),
    "product": ("a * b", "a * b", "vec4f(a) * vec4f(b)"),
    "max": ("larger(a, b)", "max(a, b)", ""),
    "min": ("smaller(a, b)", "min(a, b)", ""),
    "argmax": ("b > a", "b > a", ""),
    "argmin": ("b < a", "b < a", ""),
}


def reduce(
    trace: Trace,
    kind: str,
    x: Tensor,
    axes: Sequence[int],
    *,
    term: str = "value",
    divisor: float = 1.0,
    centres: Tensor | None = None,
    is_backward: bool = False,
    may_split: bool = True,
) -> Tensor:
    """Combine `term` over the axes, which stay with a size of one.

    Args:
        kind: A key of `_COMBINATIONS`.
        term: WGSL in an element's `value`.
        centres: For each result, what to take from its elements first. It lies as the result does.
        is_backward: Whether a search counts its index from the end.
        may_split: Whether a long run may be cut into parts, which a second launch joins.
    """
    kept = [axis for axis in x.order if axis not in axes]
    gone = [axis for axis in x.order if axis in axes]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    count, length = math.prod(shape), math.prod(x.shape[axis] for axis in gone)
    require(length)
    moving = [axis for axis in x.order if x.shape[axis] > 1]
    is_inner = not moving or moving[-1] in axes or count < THREADS // _SPACED_WIDTH
    width = min(
        1 << (groups_for(length, 4) - 1).bit_length(), THREADS if is_inner else _SPACED_WIDTH
    )
    groups, is_search = groups_for(count, THREADS // width), kind.startswith("arg")
    may_split &= not is_search
    run = min(max(length * groups // (width * trace.limits.full_grid), _SHORT_RUN), _LONG_RUN)
    parts = groups_for(length, width * run) if may_split else 1
    require(length <= parts * width * _LONG_RUN * _SHORT_RUN)

    y = trace.empty((*shape, parts), INT64 if is_search else x.dtype, (*x.order, x.ndim))
    parameters: dict[str, Any] = {"count": count, "length": length, "width": width, "parts": parts}
    for name, chosen in ("kept", kept), ("reduced", gone):
        parameters |= shader_axes({name: x.shape, f"{name}_strides": x.strides}, chosen)
    parameters |= {"part": groups_for(length, parts), "is_inner": int(is_inner), "divisor": divisor}
    parameters |= {"origin": (length - 1) * is_backward, "direction": -1 if is_backward else 1}
    of_floats, of_integers, estimate = _COMBINATIONS[kind]
    is_float = x.dtype == FLOAT32
    trace.launch(
        "reduce",
        groups * parts,
        {"x": x, "centres": centres},
        {"y": y},
        parameters,
        may_fault=not is_float and bool(estimate),
        scalar="f32" if is_float else "i32",
        combine=of_floats if is_float else of_integers,
        estimate=estimate,
        term=term,
        ending="quotient(vec4f(own.value), vec4f(p.divisor)).x" if is_float else "own.value",
        is_search=is_search,
    )
    if parts > 1:
        y = reduce(trace, kind, y, [x.ndim], may_split=False)
    elif may_split and trace.compiles_spares:
        with trace.only_compiling():
            reduce(trace, kind, y, [x.ndim], may_split=False)
    return y.view(shape, y.strides[:-1])


def mean(trace: Trace, x: Tensor, axes: Sequence[int], **options: Any) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    return reduce(trace, "sum", x, axes, divisor=float(count), **options)


def norm(trace: Trace, x: Tensor, axes: Sequence[int]) -> Tensor:
    """Euclidean. The squares are of fractions of the largest element, so that none overflows."""
    largest = reduce(trace, "max", x, axes, term="abs(value)")
    unit = apply(trace, "Clip", largest, np.float32(2**-100), np.float32(2**100))
    squares = reduce(trace, "sum", apply(trace, "Div", x, unit), axes, term="value * value")
    return apply(trace, "Mul", apply(trace, "Sqrt", squares), unit)


def _log_sum_exp(trace: Trace, x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = apply(trace, "Clip", reduce(trace, "max", x, axes))  # To the finite range.
    sums = reduce(trace, "sum", x, axes, term="exponential(vec4f(value)).x", centres=peak)
    return apply(trace, "Add", apply(trace, "Log", sums), peak)


def _declare_reduction(op: str, function: Any, dtypes: frozenset[Any]) -> None:
    @kernel(op, dtypes=dtypes, on_host=(1,))
    def reduction(trace: Trace, x: Tensor, axes: Array | None = None, **attrs: Any) -> Tensor:
        listed = [] if axes is None else axes.ravel().tolist()
        is_all = not listed and not attrs["noop_with_empty_axes"]
        y = function(trace, x, range(x.ndim) if is_all else axis_set(listed, x.ndim))
        return reshape(trace, y, output_shape(op, x, axes, **attrs))


def _plain(kind: str, term: str = "value") -> Any:
    return lambda trace, x, axes: reduce(trace, kind, x, axes, term=term)


_declare_reduction("ReduceSum", _plain("sum"), _NUMBERS)
_declare_reduction("ReduceProd", _plain("product"), _NUMBERS)
_declare_reduction("ReduceMax", _plain("max"), _NUMBERS | {BOOL})
_declare_reduction("ReduceMin", _plain("min"), _NUMBERS | {BOOL})
_declare_reduction("ReduceL1", _plain("sum", "abs(value)"), FLOATS)
_declare_reduction("ReduceSumSquare", _plain("sum", "value * value"), FLOATS)
_declare_reduction("ReduceMean", mean, FLOATS)
_declare_reduction("ReduceL2", norm, FLOATS)
_declare_reduction("ReduceLogSumExp", _log_sum_exp, FLOATS)
_declare_reduction(
    "ReduceLogSum",
    lambda trace, x, axes: apply(trace, "Log", reduce(trace, "sum", x, axes)),
    FLOATS,
)


def _declare_search(op: str) -> None:
    @kernel(op, dtypes=_NUMBERS)
    def search(
        trace: Trace, x: Tensor, *, axis: int, keepdims: int, select_last_index: int
    ) -> Tensor:
        axes = [normal_axis(axis, x.ndim)]
        searched = flip(x, axes) if select_last_index else x
        y = reduce(trace, op.lower(), searched, axes, is_backward=bool(select_last_index))
        return reshape(trace, y, output_shape(op, x, axis=axis, keepdims=keepdims))


_declare_search("ArgMax")
_declare_search("ArgMin")


@kernel("GlobalAveragePool")
def global_average_pool(trace: Trace, x: Tensor) -> Tensor:
    require(x.ndim >= 2)
    return mean(trace, x, range(2, x.ndim))


@kernel("GlobalMaxPool")
def global_max_pool(trace: Trace, x: Tensor) -> Tensor:
    require(x.ndim >= 2)
    return reduce(trace, "max", x, range(2, x.ndim))


@kernel("CumSum", dtypes=_NUMBERS, on_host=(1,))
def cum_sum(trace: Trace, x: Tensor, axis: Array, *, exclusive: int, reverse: int) -> Tensor:
    along = normal_axis(axis.item(), x.ndim)
    result = trace.empty(x.shape, x.dtype, x.order)
    x, y = (flip(z, [along] if reverse else []).moved(along, -1) for z in (x, result))
    run = groups_for(x.shape[-1], _SCAN_THREADS)
    require(run <= _LONG_RUN * 16)
    lists = {"sizes": x.shape, "x_strides": x.strides, "y_strides": y.strides}
    parameters = shader_axes(lists, range(x.ndim - 1))
    parameters |= {"x_step": x.strides[-1], "y_step": y.strides[-1], "length": x.shape[-1]}
    parameters |= {"run": run, "exclusive": exclusive}
    is_float, rows = x.dtype == FLOAT32, math.prod(x.shape[:-1])
    scalar = "f32" if is_float else "i32"
    trace.launch(
        "scan", rows, {"x": x}, {"y": y}, parameters, may_fault=not is_float, scalar=scalar
    )
    return result
