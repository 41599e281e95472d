"""Pointwise convolutions, moved to where they have less to do.

One of a Concat is a sum of convolutions of the parts. One of a Resize may go before it, as the
first mixes only channels and the second only pixels.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyonnx.ir import Array, Dim, Node, Value, constant, symbolic
from pyonnx.ops import op
from pyonnx.passes.fusions import digits, facts
from pyonnx.passes.fusions.facts import operand
from pyonnx.passes.patterns import const, like
from pyonnx.passes.rewriter import fusion, require

_CHANNEL_PASS = 24  # cost: of resizing or adding one channel of a pixel, in multiply-adds.
_TYPICAL_SIZE = 512  # cost: stands for every size that is not known until run time.


class _Part(NamedTuple):
    value: Value
    weights: Array  # The Conv's, for this part's channels.


def _pointwise_weights(conv: Node) -> Array | None:
    w = facts.array(operand(conv, 1), "the weight")
    is_plain = conv.attrs["group"] == 1 and not facts.has_strides_or_pads(conv)
    is_pointwise = is_plain and set(w.shape[2:]) == {1} and w.size
    return w if is_pointwise and conv.output.tensor.dtype == w.dtype == np.float32 else None


def _typical_count(dims: Sequence[Dim]) -> int:
    sizes = [symbolic.estimate(dim, _TYPICAL_SIZE) for dim in dims]
    return math.prod(size or 0 for size in sizes)


def _early_resize(part: _Part, added_passes: int) -> Node | None:
    """The Resize that makes this part, if the Conv may go before it, and would gain by that."""
    resize, (width, depth) = part.value.producer, part.weights.shape[:2]
    if resize is None or resize.op != "Resize" or len(part.value.readers) > 1:
        return None
    attrs, scales = resize.attrs, resize.input(2)
    before, after = operand(resize, 0).tensor.shape, part.value.tensor.shape
    if not before or not after or not before[1] == after[1] == depth:
        return None
    if attrs["axes"] is not None and not set(attrs["axes"]).isdisjoint((1, 1 - len(after))):
        return None
    if attrs["coordinate_transformation_mode"] == "tf_crop_and_resize":
        return None
    if attrs["keep_aspect_ratio_policy"] != "stretch" or attrs["mode"] == "cubic":
        return None
    is_scaled = attrs["axes"] is None and scales is not None and scales.tensor.size != 0
    if is_scaled and scales and (scales.constant is None or scales.constant[1] != 1):
        return None
    if attrs["mode"] != "nearest" and digits.may_sum_exactly(part.weights):
        return None
    small, large = _typical_count(before[2:]), _typical_count(after[2:])
    saved = width * depth * (large - small)
    spent = _CHANNEL_PASS * large * (width - depth + added_passes * width)
    return resize if 0 < small < large and saved > spent else None


def _conv(conv: Node, x: Value, weights: Array, bias: Value | None = None) -> Value:
    kernel = constant(np.ascontiguousarray(weights), operand(conv, 1).name)
    return op.Conv(x, kernel, bias, **conv.attrs)


def _resized_conv(conv: Node, resize: Node, weights: Array, bias: Value | None = None) -> Value:
    sizes = resize.input(3)
    if sizes is not None and sizes.tensor.size != 0 and resize.attrs["axes"] is None:
        is_channels = np.arange(weights.ndim) == 1
        if sizes.constant is None:
            sizes = op.Where(is_channels, len(weights), sizes)
        else:
            sizes = constant(np.where(is_channels, len(weights), sizes.constant))
    small = _conv(conv, operand(resize, 0), weights, bias)
    return op.Resize(small, resize.input(1), resize.input(2), sizes, **resize.attrs)


@fusion(lambda: like.Conv(like.Resize().named("resize"), const("weights")))
def conv_before_resize(resize: Node, root: Node) -> Value | None:
    weights, bias = _pointwise_weights(root), root.input(2)
    if weights is None or not _early_resize(_Part(resize.output, weights), added_passes=0):
        return None
    is_blended = resize.attrs["mode"] != "nearest"
    if is_blended and bias and not digits.suits_a_bias(facts.array(bias, "the bias")):
        return None
    return _resized_conv(root, resize, weights, bias)


def _parts(concat: Node, weights: Array) -> list[_Part]:
    values = [operand(concat, i) for i in range(len(concat.inputs))]
    require(all(x.tensor.rank == weights.ndim for x in values), "the ranks differ")
    depths = (facts.size(x.tensor.dims[1], "a part's channel count") for x in values)
    ends = [0, *itertools.accumulate(depths)]
    require(ends[-1] == weights.shape[1], "the weights are for another channel count")
    return [_Part(x, weights[:, start:end]) for x, start, end in zip(values, ends, ends[1:])]


@fusion(lambda: like.Conv(like.Concat().named("concat"), const("weights")))
def split_conv(concat: Node, root: Node) -> Value | None:
    """The last Conv gets the bias, and later takes the other terms as its residual."""
    weights, bias = _pointwise_weights(root), root.input(2)
    if weights is None or concat.attrs["axis"] not in (1, 1 - weights.ndim):
        return None
    parts = [(part, _early_resize(part, added_passes=1)) for part in _parts(concat, weights)]
    early = [(resize, part.weights) for part, resize in parts if resize]
    late = [part for part, resize in parts if not resize]
    if not early or not late:
        return None
    terms = [_resized_conv(root, resize, kernel) for resize, kernel in early]
    rest = op.Concat(*(part.value for part in late), axis=1) if late[1:] else late[0].value
    last = _conv(root, rest, np.concatenate([part.weights for part in late], axis=1), bias)
    return op.Add(last, functools.reduce(op.Add, terms))
