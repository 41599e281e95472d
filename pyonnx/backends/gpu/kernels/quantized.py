"""Quantised operators. Codes are centred and multiplied as floats, which GPUs are fastest at."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.convolutions import conv
from pyonnx.backends.gpu.kernels.elementwise import along, apply, evaluate
from pyonnx.backends.gpu.kernels.expressions import Formula, Term
from pyonnx.backends.gpu.kernels.products import matmul
from pyonnx.backends.gpu.kernels.reductions import reduce
from pyonnx.backends.gpu.kernels.registry import kernel, unless_constant
from pyonnx.backends.gpu.tensors import FLOAT32, INTEGERS, Known, Tensor, require
from pyonnx.backends.gpu.trace import Trace
from pyonnx.ir import Array, DType, Node, dtypes
from pyonnx.ops import OPERATORS
from pyonnx.ops.fused.layers import Activation

_DTYPES = INTEGERS | {FLOAT32}
_UINT8 = np.dtype(np.uint8)


def _along(x: Tensor, axis: int, *parameters: Tensor | None) -> list[Tensor]:
    """The scales and zero points that are given, made to broadcast against `x`."""
    given = [p for p in parameters if p is not None]
    return [p.view((), ()) if p.size == 1 and p.ndim < 2 else along(p, x, axis) for p in given]


def _cast(formula: Formula, x: Term, dtype: DType = FLOAT32) -> Term:
    return formula.of("Cast", x, to=dtypes.element(dtype).code)


def _unless_blocked(node: Node) -> str:
    return "the GPU's kernel takes no blocks" if node.attrs["block_size"] else ""


@kernel("DequantizeLinear", dtypes=_DTYPES, refusal=_unless_blocked)
def dequantize(
    trace: Trace,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    output_dtype: int = 0,
) -> Tensor:
    def write(f: Formula, codes: Term, step: Term, *zeros: Term) -> Term:
        steps = [_cast(f, term) for term in (codes, *zeros)]
        return f.of("Mul", f.of("Sub", *steps) if zeros else steps[0], step)

    require(output_dtype in (0, 1) and x.dtype in INTEGERS and (not zero or zero.dtype == x.dtype))
    return evaluate(trace, [x, *_along(x, axis, scale, zero)], write)


@kernel("QuantizeLinear", dtypes=_DTYPES, refusal=_unless_blocked)
def quantize(
    trace: Trace,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    output_dtype: int = 0,
    precision: int = 0,
) -> Tensor:
    def write(f: Formula, number: Term, step: Term, *zeros: Term) -> Term:
        codes = f.of("Round", f.of("Div", number, step))
        codes = f.of("Sum", codes, *(_cast(f, term) for term in zeros))
        ends = (f.scalar(end, FLOAT32) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max))
        return _cast(f, f.of("Clip", codes, *ends), dtype)

    dtype = dtypes.from_code(output_dtype) if output_dtype else zero.dtype if zero else _UINT8
    require(precision in (0, 1) and x.dtype == FLOAT32 and (not zero or zero.dtype == dtype))
    require(dtype in INTEGERS and dtype.itemsize <= 2)
    return evaluate(trace, [x, *_along(x, axis, scale, zero)], write)


@kernel("DynamicQuantizeLinear")
def dynamic_quantize(trace: Trace, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    def step_between(f: Formula, low: Term, high: Term) -> Term:
        span, one = f.of("Add", high, low), f.scalar(1, FLOAT32)
        step = f.of("Div", span, f.scalar(255, FLOAT32))
        return f.of("Where", f.of("Equal", span, f.scalar(0, FLOAT32)), one, step)

    below, above = (  # How far the range reaches on each side of zero.
        reduce(trace, "max", x, range(x.ndim), term=f"relu(vec4f({sign}value)).x").view((), ())
        for sign in ("-", "")
    )
    scale = evaluate(trace, [below, above], step_between)
    zero = quantize(trace, below, scale)
    return quantize(trace, x, scale, zero), scale, zero


def _weights(trace: Trace, codes: Array, scale: Array, zero: Array, axis: int) -> Known:
    def decode() -> Known:
        return Known(OPERATORS["DequantizeLinear"](codes, scale, zero, axis=axis), is_constant=True)

    return trace.once_for_step("weights", decode)


@kernel("pyonnx.ScaledMatMul", dtypes=_DTYPES, on_host=(1, 6, 7), refusal=unless_constant(1, 6, 7))
def scaled_matmul(
    trace: Trace,
    a: Tensor,
    b: Array,
    bias: Tensor | None,
    residual: Tensor | None,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b_scale: Array,
    b_zero: Array,
    *,
    activation: Activation | None,
) -> Tensor:
    require(a_scale.size == 1 and (not a_zero or a_zero.size == 1))
    x = dequantize(trace, a, a_scale.view((), ()), a_zero and a_zero.view((), ()))
    weights = _weights(trace, b, b_scale, b_zero, -1)
    return matmul(trace, x, weights, bias, residual, activation=activation)


def _centred_weights(trace: Trace, codes: Array, zero: Array, axis: int) -> Known:
    return _weights(trace, codes, np.ones((), FLOAT32), zero, axis)


def _centred(trace: Trace, codes: Tensor, zero: Tensor) -> Tensor:
    require(zero.size == 1)
    one = trace.once_for_step("one", lambda: trace.constant(np.ones((), FLOAT32)))
    return dequantize(trace, codes, one, zero.view((), ()))


def _requantized(trace: Trace, sums: Tensor, axis: int, *grids: Tensor) -> Tensor:
    """`grids` are the two operands' scales, and the result's scale and zero point."""
    left, right, scale, zero = grids
    require(left.size == scale.size == 1)
    step = apply(trace, "Mul", *_along(sums, axis, left, right))
    return quantize(trace, apply(trace, "Mul", sums, step), scale, zero)


@kernel("QLinearMatMul", dtypes=_DTYPES, on_host=(3, 5), refusal=unless_constant(3, 5))
def quantized_matmul(
    trace: Trace,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Array,
    b_scale: Tensor,
    b_zero: Array,
    *grid: Tensor,
) -> Tensor:
    sums = matmul(trace, _centred(trace, a, a_zero), _centred_weights(trace, b, b_zero, -1))
    return _requantized(trace, sums, -1, a_scale, b_scale, *grid)


@kernel("QLinearConv", dtypes=_DTYPES, on_host=(3, 5), refusal=unless_constant(3, 5))
def quantized_conv(
    trace: Trace,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Array,
    w_scale: Tensor,
    w_zero: Array,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attrs: Any,
) -> Tensor:
    offsets = bias and evaluate(trace, [bias], _cast)
    filters = _centred_weights(trace, w, w_zero, 0)
    sums = conv(trace, _centred(trace, x, x_zero), filters, offsets, **attrs)
    return _requantized(trace, sums, 1, x_scale, w_scale, y_scale, y_zero)
