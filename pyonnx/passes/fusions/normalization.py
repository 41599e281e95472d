"""Layer, RMS, instance and group normalisation spelled out.

The first rules find the bare normalisation and give it a scale of ones; `norm_scale` and
`norm_bias` then take in whatever follows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyonnx.ir import Array, Dim, Node, Value, constant
from pyonnx.ops import build, op
from pyonnx.passes.fusions import digits, facts
from pyonnx.passes.fusions.facts import UP_TO_FLOAT32, operand
from pyonnx.passes.fusions.statistics import reduced_axes, require_lined_up, restored
from pyonnx.passes.patterns import Pattern, any_of, const, like
from pyonnx.passes.rewriter import Refusal, fusion, require

_LAYER, _RMS = "LayerNormalization", "RMSNormalization"
_INSTANCE, _GROUP = "InstanceNormalization", "GroupNormalization"


def _square(x: Pattern) -> Pattern:
    return like.Pow(x, 2) | x * x


def _inverse_root(x: Pattern) -> Pattern:
    return restored(like.Reciprocal(like.Sqrt(x)) | 1 / like.Sqrt(x) | like.Pow(x, -0.5))


def _spellings(x: Pattern, spread: Pattern, scale: Pattern) -> tuple[Pattern, Pattern]:
    """x / sqrt(spread), perhaps scaled on the way; and scale / sqrt(spread) by itself."""
    root = restored(like.Sqrt(spread)).named("divisor")
    inverse = _inverse_root(spread).named("divisor")
    gain = inverse * scale | scale / root
    return x / root | x * (inverse | gain), gain


def _layer_norm(x: Pattern, epsilon: Pattern, scale: Pattern, bias: Pattern) -> Pattern:
    first = like.ReduceMean(x).named("first")
    mean = restored(first).named("mean")
    of_deviations = like.ReduceMean(_square(x - mean)).named("second")
    of_moments = like.ReduceMean(_square(x)).named("second") - _square(first).named("squared")
    variance = restored(of_deviations | of_moments | like.Max(of_moments, 0))
    usual, gain = _spellings(x - mean, variance + epsilon, scale)
    return usual | x * gain + (bias - mean * gain)


@fusion(_layer_norm)
def layer_norm(
    x: Value,
    epsilon: Value,
    first: Node,
    second: Node,
    mean: Node,
    divisor: Node,
    squared: Node | None = None,
    scale: Value | None = None,
    bias: Value | None = None,
) -> Value:
    axes, floor = reduced_axes(x, first, second), facts.number(epsilon, "epsilon", x.tensor.rank)
    require_lined_up(x, axes, mean.output, divisor.output)
    if squared is not None:
        require(first.attrs["keepdims"] == second.attrs["keepdims"], "its keepdims differ")
    y = _normalized(_LAYER, x, axes, floor)
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


def _rms_norm(x: Pattern, epsilon: Pattern, scale: Pattern) -> Pattern:
    power = like.ReduceMean(_square(x)).named("power")
    return _spellings(x, restored(power) + epsilon, scale)[0]


@fusion(_rms_norm)
def rms_norm(
    x: Value, epsilon: Value, power: Node, divisor: Node, scale: Value | None = None
) -> Value:
    axes, floor = reduced_axes(x, power), facts.number(epsilon, "epsilon", x.tensor.rank)
    require_lined_up(x, axes, divisor.output)
    y = _normalized(_RMS, x, axes, floor)
    return y if scale is None else y * scale


def _normalized(op_type: str, x: Value, axes: tuple[int, ...], epsilon: float) -> Value:
    """The bare normalisation over any axes. Others than the last are moved there and back."""
    facts.require_dtype(x, UP_TO_FLOAT32)
    dims, dtype = x.tensor.dims, x.tensor.dtype
    sizes = [dims[axis] for axis in axes]
    if not all(isinstance(size, int) for size in sizes):
        if op_type == _LAYER and axes == tuple(range(2, len(dims))) and isinstance(dims[1], int):
            ones = np.ones(dims[1], dtype)
            return op.InstanceNormalization(x, ones, np.zeros_like(ones), epsilon=epsilon)
        sizes = [1]
    ones = np.ones(np.array(sizes), dtype)
    perm = [axis for axis in range(len(dims)) if axis not in axes] + list(axes)
    if perm == sorted(perm):
        return build(op_type, x, ones, axis=-len(axes), epsilon=epsilon)
    y = build(op_type, op.Transpose(x, perm=perm), ones, axis=-len(axes), epsilon=epsilon)
    return op.Transpose(y, perm=[perm.index(axis) for axis in range(len(perm))])


def _is_all(value: Value | None, neutral: float) -> bool:
    return value is None or (value.constant is not None and bool((value.constant == neutral).all()))


def _is_bare(norm: Node) -> bool:
    return _is_all(norm.input(1), 1) and _is_all(norm.input(2), 0)


def _covers_instances(norm: Node) -> bool:
    """Whether it takes its statistics over all but the first two axes."""
    rank = norm.output.tensor.rank
    return norm.op == _INSTANCE or (norm.op == _LAYER and rank > 2 and _axes(norm)[0] == 2)


def _axes(norm: Node) -> Sequence[int]:
    """The axes along which its scale and bias vary."""
    if norm.op in (_INSTANCE, _GROUP):
        return [1]
    rank = norm.output.tensor.rank
    return range(facts.axes_in([norm.attrs["axis"]], rank)[0], rank)


def _any_norm(x: Pattern) -> Pattern:
    norm = any_of([_LAYER, _RMS, _INSTANCE, _GROUP], x).named("norm")
    return norm | like.Transpose(norm).named("moved")


def _parameter(value: Value, norm: Node, moved: Node | None) -> Value | None:
    """A value that broadcasts against the result, as a scale or bias of `norm`, if it can be."""
    dims, axes = norm.output.tensor.dims, _axes(norm)
    shape = tuple(dims[axis] for axis in axes)
    if value.constant is None:
        fits = moved is None and norm.op in (_LAYER, _RMS) and value.tensor.shape == shape
        return value if fits and value.producer is None else None
    if value.constant.ndim > len(dims) or not all(isinstance(size, int) for size in shape):
        return None
    if moved is None and value.constant.shape == shape and axes[-1] == len(dims) - 1:
        return value
    elements = value.constant.reshape(np.array(facts.aligned(value.constant.shape, len(dims))))
    if moved is not None:
        elements = elements.transpose(np.argsort(facts.permutation(moved)))
    if not facts.varies_only_along(elements.shape, dims, axes):
        return None
    elements = elements.reshape([elements.shape[axis] for axis in axes])
    return constant(np.ascontiguousarray(np.broadcast_to(elements, np.array(shape))), value.name)


def _rebuilt(norm: Node, moved: Node | None, scale: Value | None, bias: Value | None) -> Value:
    y = build(norm.op, norm.input(0), scale, bias, **norm.attrs)
    return y if moved is None else op.Transpose(y, **moved.attrs)


def _times(value: Value, factor: Value) -> Value:
    return constant(digits.scaled(_foldable(value), _foldable(factor)), value.name)


def _foldable(value: Value) -> Array:
    facts.require_dtype(value, facts.WIDE_FLOATS)
    elements = facts.array(value, "a scale or bias")
    require(np.isfinite(elements).all(), "a scale or bias is not finite")
    return elements


def _refuse_if_constant(value: Value) -> None:
    """Only a constant that fails to become a scale or a bias is worth a mention."""
    if value.constant is not None:
        raise Refusal("the constant does not follow the normalised axes")


@fusion(lambda x, factor: _any_norm(x) * factor)
def norm_scale(x: Value, factor: Value, norm: Node, moved: Node | None = None) -> Value | None:
    scale, old_scale, bias = _parameter(factor, norm, moved), operand(norm, 1), norm.input(2)
    if scale is None:
        if moved is None and _is_bare(norm) and _covers_instances(norm):
            gains = facts.along_axis(factor, x.tensor.dims, 1)
            if gains is not None:
                epsilon = norm.attrs["epsilon"]
                return op.InstanceNormalization(x, gains, np.zeros_like(gains), epsilon=epsilon)
        _refuse_if_constant(factor)
        return None
    if _is_bare(norm):
        return _rebuilt(norm, moved, scale, bias)
    return _rebuilt(norm, moved, _times(old_scale, scale), bias and _times(bias, scale))


@fusion(lambda x, addend: _any_norm(x) + addend)
def norm_bias(addend: Value, norm: Node, moved: Node | None = None) -> Value | None:
    if norm.op == _RMS:
        return None
    bias, old_bias = _parameter(addend, norm, moved), norm.input(2)
    if bias is None:
        _refuse_if_constant(addend)
        return None
    if old_bias is not None and not _is_all(old_bias, 0):
        total = digits.merged(_foldable(old_bias), _foldable(bias), after_exact=False)
        bias = constant(total, old_bias.name)
    return _rebuilt(norm, moved, norm.input(1), bias)


@fusion(lambda x: like.Reshape(any_of([_INSTANCE, _LAYER], like.Reshape(x)).named("norm")))
def group_norm(x: Value, norm: Node, root: Node) -> Value | None:
    dims: Sequence[Dim] = x.tensor.dims
    if len(dims) < 3 or not _covers_instances(norm) or not _is_bare(norm):
        return None
    facts.require_dtype(x, UP_TO_FLOAT32)
    batch, groups = norm.output.tensor.dims[:2]
    channels, groups = facts.size(dims[1], "the channel count"), facts.size(groups, "a group count")
    require(batch == dims[0] and groups and channels % groups == 0, "groups cut across channels")
    require(root.output.tensor.dims == dims, "the result may not have the shape of the input")
    ones = np.ones(channels, x.tensor.dtype)
    epsilon = norm.attrs["epsilon"]
    return op.GroupNormalization(x, ones, np.zeros_like(ones), num_groups=groups, epsilon=epsilon)


@fusion(lambda x: like.Cast(any_of([_LAYER, _RMS], like.Cast(x), const("ones")).named("norm")))
def norm_casts(x: Value, ones: Value, norm: Node, root: Node) -> Value | None:
    """A bare normalisation computes in float32 anyway, so the Casts around it can go."""
    narrow = x.tensor.dtype
    if narrow != np.float16 or root.output.tensor.dtype != narrow or not _is_bare(norm):
        return None
    facts.require_dtype(ones, facts.FLOAT32)
    return build(norm.op, x, facts.array(ones, "the scale").astype(narrow), **norm.attrs)
