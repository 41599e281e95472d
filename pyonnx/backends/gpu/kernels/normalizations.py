"""Softmax and the normalisations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import along, apply, evaluate
from pyonnx.backends.gpu.kernels.expressions import Formula, Term
from pyonnx.backends.gpu.kernels.movement import reshape
from pyonnx.backends.gpu.kernels.reductions import mean, norm, reduce
from pyonnx.backends.gpu.kernels.registry import kernel
from pyonnx.backends.gpu.tensors import FLOAT32, Tensor, require, shader_axes
from pyonnx.backends.gpu.trace import THREADS, Trace, groups_for
from pyonnx.ir import Node
from pyonnx.ops.core.common import normal_axis

_LEAST_WIDTH = 8  # Threads for a row.
_LONGEST_ROW = 1 << 23


def _rows(
    trace: Trace,
    reads: dict[str, Tensor | None],
    has_fixed_length: bool,
    epsilon: float = 0.0,
    **constants: Any,
) -> tuple[Tensor, Tensor | None]:
    """Work on the last axis of `x`, or of its sum with `addend`, which is then given too."""
    x, addend = reads["x"], reads.get("addend")
    assert x is not None
    order = [axis for axis in x.order if axis != x.ndim - 1]
    length, rows = x.shape[-1], math.prod(x.shape[:-1])
    require(length <= _LONGEST_ROW)
    y = trace.result(x.shape, order=(*order, x.ndim - 1))
    added = addend and trace.empty(x.shape, order=(*order, x.ndim - 1))
    width = min(max(1 << (groups_for(length, 8) - 1).bit_length(), _LEAST_WIDTH), THREADS)
    lists = {"sizes": x.shape, "x_strides": x.strides, "addend_strides": (addend or x).strides}
    parameters = shader_axes(lists, order)
    parameters |= {f"{name}_step": tensor.strides[-1] for name, tensor in reads.items() if tensor}
    parameters |= {"rows": rows, "length": length, "width": width, "epsilon": float(epsilon)}
    groups, wide = groups_for(rows, THREADS // width), has_fixed_length and length % 4 == 0
    trace.launch(
        "rows", groups, reads, {"y": y, "added": added}, parameters, wide=wide, **constants
    )
    return y, added


def _declare_softmax(op: str) -> None:
    @kernel(op)
    def softmax(trace: Trace, x: Tensor, *, axis: int) -> Tensor:
        axis = normal_axis(axis, x.ndim)
        kind = {"is_softmax": True, "is_logarithm": op == "LogSoftmax"}
        y, _ = _rows(trace, {"x": x.moved(axis, -1)}, trace.hints.is_fixed(axis), **kind)
        return y.moved(-1, axis)


_declare_softmax("Softmax")
_declare_softmax("LogSoftmax")


def _normalized(
    trace: Trace,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None,
    axis: int,
    epsilon: float,
    addend: Tensor | None = None,
    is_centred: bool = True,
) -> tuple[Tensor, Tensor | None]:
    axis = normal_axis(axis, x.ndim)
    length = math.prod(x.shape[axis:])
    reads: dict[str, Tensor | None] = {"x": reshape(trace, x, (*x.shape[:axis], length))}
    factors = [factor and factor.broadcast(x.shape) for factor in (scale, bias)]
    varies = any(any(factor.strides[:axis]) for factor in factors if factor)
    if varies:  # From row to row, as where a model conditions its normalisations.
        factors = [trace.constant(np.broadcast_to(np.float32(1), x.shape)), None]
    for name, factor in zip(("scale", "bias"), factors):
        row = factor and factor.view(x.shape[axis:], factor.strides[axis:])
        reads[name] = row and reshape(trace, row, (length,))
    is_fixed = all(map(trace.hints.is_fixed, range(axis, x.ndim)))
    y, added = _rows(trace, reads | {"addend": addend}, is_fixed, epsilon, is_centred=is_centred)
    y = reshape(trace, y, x.shape)
    if varies:
        y = apply(trace, "Mul", y, scale)
        y = apply(trace, "Add", y, bias) if bias else y
    return y, added


@kernel("LayerNormalization")
def layer_norm(
    trace: Trace,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    n_outputs: int,
) -> tuple[Tensor, ...]:
    y, _ = _normalized(trace, x, scale, bias, axis, epsilon)
    if n_outputs == 1:
        return (y,)
    require(stash_type == 1)
    centre, variance = _moments(trace, x, range(normal_axis(axis, x.ndim), x.ndim))
    deviation = apply(trace, "Sqrt", apply(trace, "Add", variance, np.float32(epsilon)))
    return y, centre, apply(trace, "Reciprocal", deviation)


@kernel("pyonnx.AddLayerNormalization")
def add_layer_norm(
    trace: Trace, a: Tensor, b: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float
) -> tuple[Tensor, Tensor | None]:
    shape = np.broadcast_shapes(a.shape, b.shape)
    a, b = (b, a) if a.shape != shape else (a, b)  # The first decides how the results lie.
    return _normalized(trace, a.broadcast(shape), scale, bias, -1, epsilon, b.broadcast(shape))


@kernel("RMSNormalization")
def rms_norm(trace: Trace, x: Tensor, scale: Tensor, *, axis: int, epsilon: float) -> Tensor:
    return _normalized(trace, x, scale, None, axis, epsilon, is_centred=False)[0]


def _moments(trace: Trace, x: Tensor, axes: range) -> tuple[Tensor, Tensor]:
    """The mean of what a first mean leaves corrects its rounding."""
    rough = mean(trace, x, axes)
    centre = apply(trace, "Add", rough, mean(trace, x, axes, centres=rough))
    return centre, mean(trace, x, axes, term="value * value", centres=centre)


def _standardized(
    trace: Trace, x: Tensor, moments: tuple[Tensor, ...], epsilon: float, *factors: Tensor
) -> Tensor:
    """`moments` are the mean and the variance, and `factors` the scale and the bias."""

    def write(f: Formula, x: Term, centre: Term, variance: Term, scale: Term, bias: Term) -> Term:
        deviation = f.of("Sqrt", f.of("Add", variance, f.scalar(epsilon, FLOAT32)))
        return f.of("Add", f.of("Mul", f.of("Sub", x, centre), f.of("Div", scale, deviation)), bias)

    return evaluate(trace, [x, *moments, *factors], write)


def _unless_training(node: Node) -> str:
    return "the GPU's kernel doesn't train" if node.attrs["training_mode"] else ""


@kernel("BatchNormalization", refusal=_unless_training)
def batch_norm(trace: Trace, x: Tensor, *vectors: Tensor, epsilon: float) -> Tensor:
    scale, bias, centre, variance = (along(vector, x, 1) for vector in vectors)
    return _standardized(trace, x, (centre, variance), epsilon, scale, bias)


@kernel("InstanceNormalization")
def instance_norm(
    trace: Trace, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float
) -> Tensor:
    moments = _moments(trace, x, range(2, x.ndim))
    return _standardized(trace, x, moments, epsilon, along(scale, x, 1), along(bias, x, 1))


@kernel("GroupNormalization")
def group_norm(
    trace: Trace, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float
) -> Tensor:
    require(num_groups > 0 and scale.shape == bias.shape == x.shape[1:2])
    split = (num_groups, x.shape[1] // num_groups)
    groups = reshape(trace, x, (x.shape[0], *split, *x.shape[2:]))
    factors = (reshape(trace, vector, (*split, *[1] * (x.ndim - 2))) for vector in (scale, bias))
    moments = _moments(trace, groups, range(2, groups.ndim))
    return reshape(trace, _standardized(trace, groups, moments, epsilon, *factors), x.shape)


@kernel("LpNormalization")
def lp_norm(trace: Trace, x: Tensor, *, axis: int, p: int) -> Tensor:
    def write(f: Formula, x: Term, size: Term) -> Term:
        is_zero = f.of("Equal", size, f.scalar(0, FLOAT32))
        return f.of("Div", x, f.of("Where", is_zero, f.scalar(1, FLOAT32), size))

    require(p in (1, 2))
    axes = [normal_axis(axis, x.ndim)]
    size = norm(trace, x, axes) if p == 2 else reduce(trace, "sum", x, axes, term="abs(value)")
    return evaluate(trace, [x, size], write)
