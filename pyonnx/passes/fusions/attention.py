"""Attention spelled out as two products around a Softmax."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pyonnx.ir import Node, Value
from pyonnx.ops.core.builder import build, fused, op
from pyonnx.passes.fusions import digits, facts
from pyonnx.passes.fusions.facts import FLOAT32, operand
from pyonnx.passes.patterns import Pattern, like, scalar, scalar_operand
from pyonnx.passes.rewriter import fusion, require
from pyonnx.passes.simplifications.reshapes import asked_dims

_VIEWS_SEARCHED = 4
_LARGEST_FACTOR = 1e4  # A product without a larger one might leave the range of float32.


def _spelled_out(
    q: Pattern, kt: Pattern, v: Pattern, bias: Pattern, mask: Pattern, test: Pattern
) -> Pattern:
    scores = like.MatMul(q, kt)
    scores |= scores * scalar("factor") | scores / scalar("divisor")
    scores |= scores + bias
    fill = scalar("fill")
    scores |= like.Where(test, scores, fill).named("kept") | like.Where(test, fill, scores)
    weights = like.Softmax(scores | scores + mask).named("softmax")
    guarded = like.Where(like.IsNaN(weights), 0, weights).named("guard")
    return like.MatMul(weights | guarded, v)


class _Operands(NamedTuple):
    q: Value
    k: Value
    v: Value
    scale: float
    group: int


def _operands(
    q: Value, kt: Value, v: Value, softmax: Node, factor: float, divisor: float
) -> _Operands:
    facts.require_dtype(q, FLOAT32)
    require(min(q.tensor.rank, kt.tensor.rank, v.tensor.rank) > 1, "an operand is a vector")
    axis = softmax.attrs["axis"]  # A mask may have raised the rank of the scores.
    require(
        axis == -1 or axis == softmax.output.tensor.rank - 1, "the Softmax is not over the keys"
    )
    require(divisor != 0 and math.isfinite(factor / divisor), "the scale is not finite")
    (q, q_scale), (kt, k_scale) = _unscaled(q), _unscaled(kt)
    k, group = facts.transposed(kt), 1
    keys, values = _repeated_heads(k), _repeated_heads(v)
    if keys is not None and values is not None and keys.group == values.group:
        k, v, group = keys.unrepeated(), values.unrepeated(), keys.group
    return _Operands(q, k, v, factor / divisor * q_scale * k_scale, group)


def _unscaled(value: Value, depth: int = _VIEWS_SEARCHED) -> tuple[Value, float]:
    """A value without the constant factor that was applied before any changes of shape."""
    node = value.producer
    if node is None or len(value.readers) > 1 or not depth:
        return value, 1.0
    if node.op in ("Reshape", "Transpose"):
        source, scale = _unscaled(operand(node, 0), depth - 1)
        if source is not node.inputs[0]:
            moved = build(node.op, source, *node.inputs[1:], **node.attrs)
            moved.type = value.type
            return moved, scale
    elif node.op in ("Mul", "Div"):
        for index in (1, 0) if node.op == "Mul" else (1,):
            number = scalar_operand(operand(node, index), node)
            if number is None or not 1 / _LARGEST_FACTOR < number < _LARGEST_FACTOR:
                continue
            if node.op == "Mul" or not digits.needs_true_division(number):
                source, scale = _unscaled(operand(node, 1 - index), depth - 1)
                return source, scale * number if node.op == "Mul" else scale / number
    return value, 1.0


class _RepeatedHeads(NamedTuple):
    source: Value
    expand: Node
    group: int

    def unrepeated(self) -> Value:
        dims = self.expand.output.tensor.dims
        if self.source.tensor.dims == (*dims[:-3], *dims[-2:]):
            return self.source
        # The Expand may broadcast other axes too, for all that is known of their sizes.
        others = [axis for axis in range(len(dims)) if axis != len(dims) - 3]
        return op.Expand(self.source, op.Gather(self.expand.inputs[1], others))


def _producer(value: Value | None, *op_types: str) -> Node | None:
    node = None if value is None else value.producer
    return node if node is not None and node.op in op_types else None


def _repeated_heads(value: Value) -> _RepeatedHeads | None:
    """How Unsqueeze, Expand and Reshape made this value by repeating each head, if they did."""
    merge = _producer(value, "Reshape")
    expand = merge and _producer(merge.input(0), "Expand")
    insert = expand and _producer(expand.input(0), "Unsqueeze", "Reshape")
    if expand is None or insert is None:
        return None
    source = operand(insert, 0)
    before, during, after = (x.tensor.shape or () for x in (source, expand.output, value))
    if not len(before) == len(after) == len(during) - 1 > 2:
        return None
    group = during[-3]
    if (
        isinstance(group, int)
        and group > 1
        and insert.output.tensor.shape == (*before[:-2], 1, *before[-2:])
        and operand(expand, 1).tensor.shape == (len(during),)
        and after[-3] == during[-4] * group
        and facts.equal_if_same_size((*during[:-4], *during[-2:]), (*after[:-3], *after[-2:]))
    ):
        return _RepeatedHeads(source, expand, group)
    return None


def _scored(test: Value | None, kept: Node | None) -> Value | None:
    """Where the scores count: a Where that is `kept` has them first, and any other its fill."""
    if test is None or kept is not None:
        return test
    negation = _producer(test, "Not")
    return op.Not(test) if negation is None else operand(negation, 0)


def _combined(
    bias: Value | None, scored: Value | None, fill: float, mask: Value | None
) -> Value | None:
    """One addend that does what these did, in this order, once unscored products are zero."""
    if scored is not None:
        if fill == -math.inf and bias is None and mask is None:
            return scored
        bias = op.Where(scored, bias or np.float32(0), np.float32(fill))
    return bias + mask if bias and mask else bias or mask


@fusion(_spelled_out)
def attention(
    q: Value,
    kt: Value,
    v: Value,
    softmax: Node,
    factor: float = 1.0,
    divisor: float = 1.0,
    bias: Value | None = None,
    test: Value | None = None,
    fill: float = -math.inf,
    kept: Node | None = None,
    mask: Value | None = None,
    guard: Node | None = None,
) -> Value:
    q, k, v, scale, group = _operands(q, kt, v, softmax, factor, divisor)
    scored = _scored(test, kept)
    inputs = q, k, v, _combined(bias, scored, fill, mask), scored
    options = {"nan_to_zero": guard is not None, "divides": digits.needs_true_division(divisor)}
    return fused.Attention(*inputs, scale=scale, group=group, **options)


def _summed_then_scaled(
    q: Pattern, kt: Pattern, v: Pattern, term: Pattern, test: Pattern
) -> Pattern:
    scores = like.MatMul(q, kt)
    scores |= scores + term
    scores |= scores * scalar("factor") | scores / scalar("divisor")
    fill = scalar("fill")
    kept = like.Softmax(like.Where(test, scores, fill).named("kept")).named("softmax")
    filled = like.Softmax(like.Where(test, fill, scores)).named("softmax")
    cleared = like.Where(test, kept, 0) | like.Where(test, 0, filled)
    unmasked = like.Softmax(scores).named("softmax")
    return like.MatMul(cleared.named("clearing") | kept | filled | unmasked, v)


@fusion(_summed_then_scaled)
def conformer_attention(
    q: Value,
    kt: Value,
    v: Value,
    softmax: Node,
    term: Value | None = None,
    factor: float = 1.0,
    divisor: float = 1.0,
    test: Value | None = None,
    fill: float = -math.inf,
    kept: Node | None = None,
    clearing: Node | None = None,
) -> Value:
    """As in speech models, which scale a sum of scores, and mask again after the Softmax."""
    q, k, v, scale, group = _operands(q, kt, v, softmax, factor, divisor)
    if term is not None and factor != divisor:
        is_exact = digits.is_power_of_two(factor / divisor) and abs(factor) < abs(divisor)
        require(is_exact, "scaling the terms apart would round away what they cancel")
        term = op.Mul(term, np.float32(factor / divisor))
    scored = _scored(test, kept)
    inputs = q, k, v, _combined(term, scored, fill, None), scored
    options = {"clears": clearing is not None, "divides": digits.needs_true_division(divisor)}
    return fused.Attention(*inputs, scale=scale, group=group, **options)


def _heads_in_the_batch(
    q: Pattern, kt: Pattern, v: Pattern, bias: Pattern, mask: Pattern, wide: Pattern, flat: Pattern
) -> Pattern:
    scores = like.Reshape(like.MatMul(q, kt), wide).named("split") + bias
    again = like.Reshape(like.Reshape(scores, flat), wide)
    merged = like.Reshape(scores | (scores | again) + mask, flat).named("merge")
    return like.MatMul(like.Softmax(merged).named("softmax"), v)


@fusion(_heads_in_the_batch)
def flattened_attention(
    q: Value,
    kt: Value,
    v: Value,
    split: Node,
    merge: Node,
    softmax: Node,
    bias: Value,
    mask: Value | None = None,
) -> Value:
    """As in BART and CLIP, whose scores are [batch * heads, ...] except while they are masked."""
    heads = _split_heads(q, kt, v, split, merge)
    return _attention_by_heads(q, kt, v, softmax, heads, bias + mask if mask else bias)


def _split_heads(q: Value, kt: Value, v: Value, split: Node, merge: Node) -> int:
    flat, wide = operand(split, 0).tensor.dims, asked_dims(split)
    is_batched = all(x.tensor.rank == 3 and x.tensor.dims[0] == flat[0] for x in (q, kt, v))
    require(is_batched, "queries, keys and values may not be stacks of as many matrices")
    is_split = len(wide) == operand(merge, 0).tensor.rank == 4 and wide[2:] == flat[1:]
    require(is_split and asked_dims(merge) == flat, "the Reshapes may not just split heads")
    return facts.size(wide[1], "the number of heads")


def _attention_by_heads(
    q: Value, kt: Value, v: Value, softmax: Node, heads: int, *masks: Value | None
) -> Value:
    q, k, v, scale, group = _operands(q, kt, v, softmax, 1, 1)
    require(heads > 0 and group == 1, "there are no heads, or they are repeated")
    batch = op.Div(op.Shape(q, end=1), [heads])
    operands = (
        op.Reshape(x, op.Concat(batch, [heads], op.Shape(x, start=1), axis=0), allowzero=1)
        for x in (q, k, v)
    )
    y = fused.Attention(*operands, *masks, scale=scale)
    return op.Reshape(y, op.Concat(op.Shape(q, end=2), op.Shape(v, start=2), axis=0), allowzero=1)


def _weights_in_the_batch(
    q: Pattern, kt: Pattern, v: Pattern, bias: Pattern, mask: Pattern, test: Pattern
) -> Pattern:
    product, fill = like.MatMul(q, kt).named("product"), scalar("fill")
    scores = like.Reshape(product | product + bias).named("split")
    scores |= like.Where(test, scores, fill).named("kept") | like.Where(test, fill, scores)
    weights = like.Softmax(scores | scores + mask).named("softmax")
    return like.MatMul(like.Reshape(weights).named("merge"), v)


@fusion(_weights_in_the_batch)
def relative_attention(
    q: Value,
    kt: Value,
    v: Value,
    product: Node,
    split: Node,
    merge: Node,
    softmax: Node,
    bias: Value | None = None,
    test: Value | None = None,
    fill: float = -math.inf,
    kept: Node | None = None,
    mask: Value | None = None,
) -> Value:
    """As in DeBERTa, which adds terms for relative positions while the heads are in the batch."""
    heads = _split_heads(q, kt, v, split, merge)
    if bias is not None:
        is_whole = bias.tensor.dims == product.output.tensor.dims
        require(is_whole, "the added term may not have the shape of the scores")
        bias = op.Reshape(bias, operand(split, 1), **split.attrs)
    scored = _scored(test, kept)
    masks = _combined(bias, scored, fill, mask), scored
    return _attention_by_heads(q, kt, v, softmax, heads, *masks)


@fusion(_spelled_out)
def standard_attention(
    q: Value,
    kt: Value,
    v: Value,
    softmax: Node,
    factor: float = 1.0,
    divisor: float = 1.0,
    bias: Value | None = None,
    test: Value | None = None,
    mask: Value | None = None,
    guard: Node | None = None,
) -> Value:
    """The standard operator broadcasts less than the products do, and zeroes masked rows."""
    require(not test and not (bias and mask), "the scores are not masked by one addition")
    require(q.tensor.rank == kt.tensor.rank == v.tensor.rank == 4, "an operand's rank is not 4")
    heads, keys = q.tensor.dims[:2], kt.tensor.dims[3]
    same = heads == kt.tensor.dims[:2] == v.tensor.dims[:2]
    require(same, "queries, keys and values may differ in batch size or heads")
    if mask := bias or mask:
        dims = mask.tensor.dims
        fits = facts.varies_only_along(dims, (*q.tensor.dims[:3], keys), range(4))
        require(fits and len(dims) > 1 and dims[-1] == keys, "the mask may not fit the scores")
        require(
            guard or facts.is_finite(mask), "a wholly masked row would give zeros instead of NaN"
        )
    require(factor * divisor > 0, "the scale is not positive")
    require(not digits.needs_true_division(divisor), "the quotients may be exact")
    q, k, v, scale, _ = _operands(q, kt, v, softmax, factor, divisor)
    y: Value = op.Attention(q, k, v, mask, scale=scale)
    if guard is None:
        return y
    unweighted = op.ReduceSum(v * 0, [2])  # What weights of zero give: NaN where a value is.
    return op.Where(op.IsNaN(y), unweighted, y)
