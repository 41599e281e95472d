"""Every spelling of a quantised convolution becomes `pyonnx.QLinearConv`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pyonnx.backends.cpu.passes.quantized.operands import (
    DEQUANTIZE,
    channel_vector,
    channel_weights,
    dequantized,
    dequantized_constant,
    grid_of,
    quantized,
)
from pyonnx.ir import Array, Node, Value
from pyonnx.ops.core.builder import build
from pyonnx.ops.fused.quantized import Addition, Grid
from pyonnx.passes.dequantization import known_array
from pyonnx.passes.fusions import digits, facts
from pyonnx.passes.fusions.facts import FLOAT32, operand
from pyonnx.passes.patterns import Pattern, any_of, const, like
from pyonnx.passes.rewriter import Refusal, fusion, require

_INTEGER_CONV = "pyonnx.QLinearConv"


class _Inputs(NamedTuple):
    x: Value | None
    w: Value | None
    x_zero_point: Value | Array | None
    w_zero_point: Value | Array | None
    scale: Value | Array | None
    offsets: Value | Array | None = None
    bias: Value | Array | None = None
    addend: Value | None = None


def _changed(conv: Node, attrs: dict[str, Any], **inputs: Any) -> Value:
    return build(_INTEGER_CONV, *_Inputs(*conv.inputs)._replace(**inputs), **conv.attrs | attrs)


def _integer_conv() -> Pattern:
    return any_of([_INTEGER_CONV]).named("conv")


def _gives_reals(conv: Node) -> bool:
    return conv.attrs["rounding"] is None and conv.attrs["addition"] is None


def _zero_point(grid: Grid) -> Array:
    return np.array(grid.zero_point, grid.dtype)


@fusion(lambda x: like.Conv(dequantized(x, "source"), dequantized_constant("filters")))
def qdq_conv(x: Value, source: Node, filters: Node, root: Node) -> Value:
    facts.require_dtype(x, facts.BYTES)
    grid, weights, given = source.attrs["grid"], channel_weights(filters, 0), root.input(2)
    bias = None if given is None else known_array(given, "the bias")
    require(bias is None or bias.shape == weights.scale.shape, "the bias doesn't fit the weight")
    scale = np.float32(grid.scale) * weights.scale
    inputs = _Inputs(x, filters.inputs[0], _zero_point(grid), weights.zero_point, scale, bias=bias)
    return build(_INTEGER_CONV, *inputs, **root.attrs)


@fusion(lambda x: like.QLinearConv(x))
def qlinear_conv(x: Value, root: Node) -> Value:
    _, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = (operand(root, i) for i in range(8))
    source, grid = (
        grid_of(x_scale, x_zero, x.tensor.dtype),
        grid_of(y_scale, y_zero, y_zero.tensor.dtype),
    )
    if source is None or grid is None or grid.dtype not in facts.BYTES:
        raise Refusal("a scale or zero point is not a constant scalar")
    facts.require_dtype(w_scale, FLOAT32)
    require(w.tensor.rank > 2, "the weight has too few axes")
    channels = len(facts.array(w, "the weight"))
    scale = channel_vector(facts.array(w_scale, "the weight's scale"), channels, "a scale")
    scale = np.float32(source.scale) * scale / np.float32(grid.scale)
    inputs = _Inputs(x, w, x_zero, w_zero, scale, offsets=root.input(8))
    return build(_INTEGER_CONV, *inputs, rounding=grid, **root.attrs)


@fusion(lambda x, w, scale: like.Cast(like.ConvInteger(x, w).named("conv")) * scale)
def scaled_conv_integer(x: Value, w: Value, scale: Value, conv: Node, root: Node) -> Value | None:
    """What follows DynamicQuantizeLinear."""
    facts.require_dtype(root.output, FLOAT32)
    dims = (1, w.tensor.dims[0], *[1] * (w.tensor.rank - 2))
    require(
        facts.varies_only_along(scale.tensor.dims, dims, [1]),
        "the scale doesn't follow the output channels",
    )
    return build(_INTEGER_CONV, x, w, conv.input(2), conv.input(3), scale, **conv.attrs)


@fusion(lambda: _integer_conv() + const("addend"))
def integer_conv_bias(conv: Node, addend: Value) -> Value | None:
    if not _gives_reals(conv) or _Inputs(*conv.inputs).bias is not None:
        return None
    w = operand(conv, 1).tensor
    bias = facts.along_axis(addend, (1, w.dims[0], *[1] * (w.rank - 2)), 1)
    return None if bias is None else _changed(conv, {}, bias=bias)


def _clamped(x: Pattern) -> Pattern:
    return x | any_of(["Relu", "Clip"], x).named("clamp")


def _clamped_grid(grid: Grid, clamp: Node | None) -> Grid:
    """The grid that rounds as `clamp` followed by `grid` would."""
    require(grid.dtype in facts.BYTES, "the codes have more than 8 bits")
    require(not digits.needs_true_division(grid.scale), "the scale's reciprocal would break ties")
    if clamp is None:
        return grid
    low, high = facts.bounds(clamp, 1)
    require(low <= high, "the bounds are not in order")
    ends = grid.quantize(np.array([low, high], np.float32))
    return grid._replace(low=int(ends[0]), high=int(ends[1]))


@fusion(lambda: quantized(_clamped(_integer_conv())))
def integer_conv_rounding(conv: Node, root: Node, clamp: Node | None = None) -> Value:
    grid, bias = _clamped_grid(root.attrs["grid"], clamp), conv.input(_Inputs._fields.index("bias"))
    step = np.float32(grid.scale)
    return _changed(
        conv,
        {"rounding": grid},
        scale=facts.array(operand(conv, _Inputs._fields.index("scale")), "the scale") / step,
        bias=None if bias is None else facts.array(bias, "the bias") / step,
    )


def _added_to(addend: Pattern) -> Pattern:
    rounded = any_of([DEQUANTIZE], _integer_conv()).named("rounded")
    return (rounded | _integer_conv()) + dequantized(addend, "source")


@fusion(lambda addend: quantized(_clamped(_added_to(addend))))
def integer_conv_add(
    conv: Node,
    addend: Value,
    source: Node,
    root: Node,
    rounded: Node | None = None,
    clamp: Node | None = None,
) -> Value | None:
    if conv.attrs["addition"] is not None or addend is conv.output:
        return None
    facts.require_dtype(addend, facts.BYTES)
    require(addend.tensor.dims == conv.output.tensor.dims, "the shapes may differ")
    rounding = conv.attrs["rounding"]
    if rounded is not None:
        read: Grid = rounded.attrs["grid"]
        require(read.zero_point == rounding.zero_point, "the codes change their zero point")
        rounding = rounding._replace(scale=read.scale)
    addition = Addition(source.attrs["grid"], _clamped_grid(root.attrs["grid"], clamp))
    return _changed(conv, {"rounding": rounding, "addition": addition}, addend=addend)
