"""Activations that exporters spell out in arithmetic."""

from __future__ import annotations

import math

from pyonnx.ir import Node, Value
from pyonnx.ops import op
from pyonnx.passes.fusions.facts import UP_TO_FLOAT32, WIDE_FLOATS, require_dtype
from pyonnx.passes.patterns import Pattern, is_close, like, product, scalar
from pyonnx.passes.rewriter import fusion, require

_CUBIC = 0.044715
_SLOPE = math.sqrt(2 / math.pi)


@fusion(lambda x: product(x, like.Erf(product(x, math.sqrt(0.5))) + 1, 0.5))
def gelu(x: Value) -> Value:
    require_dtype(x, UP_TO_FLOAT32)
    return op.Gelu(x)


def _tanh_gelu(x: Pattern) -> Pattern:
    def times_square(c: float) -> Pattern:
        return product(x, x, c) | like.Pow(x, 2) * c

    cubic = like.Pow(x, 3) * _CUBIC | product(x, x, x, _CUBIC) | product(x, like.Pow(x, 2), _CUBIC)
    argument = (
        (x + cubic) * _SLOPE
        | product(x, times_square(_CUBIC) + 1, _SLOPE)
        | x * (times_square(_CUBIC * _SLOPE) + _SLOPE)
    )
    return product(x, like.Tanh(argument) + 1, 0.5)


@fusion(_tanh_gelu)
def gelu_tanh(x: Value) -> Value:
    require_dtype(x, UP_TO_FLOAT32)
    return op.Gelu(x, approximate="tanh")


@fusion(lambda x: x * like.Sigmoid(x | x * scalar("alpha")))
def silu(x: Value, alpha: float = 1.0) -> Value:
    require_dtype(x, UP_TO_FLOAT32)
    require(math.isfinite(alpha), "the slope is not finite")
    return op.Swish(x, alpha=alpha)


def _ramp(x: Pattern) -> Pattern:
    return like.Clip(x + 3, 0, 6) | like.Min(like.Relu(x + 3) | like.Max(x + 3, 0), 6)


@fusion(lambda x: product(_ramp(x), 1 / 6) | like.Clip(x * scalar("alpha") + scalar("beta"), 0, 1))
def hard_sigmoid(x: Value, alpha: float = 1 / 6, beta: float = 0.5) -> Value:
    require_dtype(x, UP_TO_FLOAT32)
    return op.HardSigmoid(x, alpha=alpha, beta=beta)


@fusion(lambda x: x * like.HardSigmoid(x).named("gate") | product(x, _ramp(x), 1 / 6))
def hard_swish(x: Value, gate: Node | None = None) -> Value:
    require_dtype(x, UP_TO_FLOAT32)
    if gate is not None:
        alpha, beta = gate.attrs["alpha"], gate.attrs["beta"]
        require(is_close(alpha, 1 / 6, x) and beta == 0.5, "alpha and beta are not 1/6 and 1/2")
    return op.HardSwish(x)


@fusion(lambda x, y: x * (like.Reciprocal(like.Sqrt(y)) | 1 / like.Sqrt(y)))
def reciprocal_sqrt(x: Value, y: Value) -> Value:
    require_dtype(y, WIDE_FLOATS)
    return x / op.Sqrt(y)
