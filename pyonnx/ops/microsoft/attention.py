"""Attention, MultiHeadAttention and QAttention, rebuilt around the standard Attention.

Some inputs mean different things at different ranks, which are not known at import. They are
told apart by arithmetic on their shapes, which the optimizer folds away.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.ir import Value
from pyonnx.ir.dtypes import INT64_CODE
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.operands import AXIS_END
from pyonnx.ops.core.registry import MICROSOFT, composite
from pyonnx.ops.microsoft.activations import plus
from pyonnx.ops.microsoft.products import matmul_integer_to_float

_SWAP_HEADS_AND_LENGTH = (0, 2, 1, 3)
_BEFORE_SOFTMAX = 2


def _size(x: Value, axis: int) -> Value:
    return op.Gather(op.Shape(x), [axis])


def _reshaped(x: Value, *sizes: Any) -> Value:
    return op.Reshape(x, op.Concat(*sizes, axis=0), allowzero=1)


def _split_heads(x: Value, heads: int) -> Value:
    x = _reshaped(x, op.Shape(x, end=2), [heads], _size(x, 2) / heads)
    return op.Transpose(x, perm=_SWAP_HEADS_AND_LENGTH)


def _with_heads(x: Value, heads: int) -> Value:
    """[batch, length, heads * size] or [batch, heads, length, size], as the latter."""
    outer = op.Gather(op.Concat(op.Shape(x, start=1, end=-2), [1], axis=0), [0])
    batch, length, inner = _size(x, 0), _size(x, -2), heads / outer
    size = _size(x, -1) / inner
    x = op.Transpose(_reshaped(x, batch, outer, length, inner, size), perm=[0, 1, 3, 2, 4])
    return _reshaped(x, batch, [heads], length, size)


def _visible_keys(mask: Value, batch: Value, total: Value) -> Value:
    """A padding mask of any kind, as booleans of [batch, 1, 1 or queries, keys].

    At rank 2 or 3 it has a flag for each key. A vector starts with where each sequence ends, and
    if it has two numbers for each sequence, goes on with where each starts.
    """
    rank, count = op.Shape(op.Shape(mask)), _size(mask, 0)
    ones = op.Slice([1, 1, 1, 1], rank, [AXIS_END])
    mask = _reshaped(op.Cast(mask, to=INT64_CODE), count, ones, op.Shape(mask, start=1))
    ends = op.Slice(mask, [0], batch)
    has_starts = op.Cast(op.Equal(count, batch * 2), to=INT64_CODE)
    starts = op.Slice(mask, count - batch, [AXIS_END]) * has_starts
    keys = op.Range(0, op.Squeeze(total), 1) * op.Cast(op.Equal(rank, 1), to=INT64_CODE)
    return op.And(op.Less(keys, ends), op.GreaterOrEqual(keys, starts))


def _earlier_keys(length: Value, cached: Value, total: Value) -> Value:
    """A causal mask. Unlike in the standard one, the last query sees all keys, however many."""
    queries = op.Unsqueeze(op.Range(0, op.Squeeze(length), 1), [1])
    limits = op.Where(op.Equal(queries, length - 1), total, queries + cached)
    return op.LessOrEqual(op.Range(0, op.Squeeze(total), 1), limits)


def _as_bias(visible: Value, penalty: float, like: Value) -> Value:
    return op.Where(visible, *(op.CastLike(np.float32(x), like) for x in (0, penalty)))


def _attend(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    bias: Value | None,
    past: list[Value],
    past_length: Value | None,
    *,
    causal: int,
    mask_filter_value: float,
    scale: float,
    n_outputs: int,
) -> list[Value]:
    """The output, present keys, present values and scores, or the first `n_outputs` of them.

    With a `past_length`, the past is the start of a buffer, and the present is that buffer again.
    """
    buffers = past if past_length is not None else []
    if buffers:
        used = op.Reshape(op.Cast(past_length, to=INT64_CODE), [1])
        past = [op.Slice(buffer, [0], used, [2]) for buffer in buffers]
    total = _size(k, 2) + _size(past[0], 2) if past else _size(k, 2)
    if mask is not None:
        bias = plus(_as_bias(_visible_keys(mask, _size(q, 0), total), mask_filter_value, q), bias)
    if causal:
        earlier = _earlier_keys(_size(q, 2), total - _size(k, 2), total)
        bias = plus(_as_bias(earlier, -np.inf, q), bias)
    attrs = {"scale": scale or None}
    if n_outputs > 3:
        attrs["qk_matmul_output_mode"] = _BEFORE_SOFTMAX
    y, *rest = op.Attention(q, k, v, bias, *past, n_outputs=n_outputs, **attrs)
    for i, buffer in enumerate(buffers[: len(rest)]):
        rest[i] = op.Concat(rest[i], op.Slice(buffer, total, [AXIS_END], [2]), axis=2)
    y = op.Transpose(y, perm=_SWAP_HEADS_AND_LENGTH)
    return [_reshaped(y, op.Shape(y, end=2), _size(y, 2) * _size(y, 3)), *rest]


def _self_attention(
    projected: Value,
    mask: Value | None,
    past: Value | None,
    bias: Value | None = None,
    past_length: Value | None = None,
    *,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: tuple[int, ...] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    n_outputs: int,
) -> tuple[Value, ...]:
    """Attention on Q, K and V side by side, with the keys and values of a cache stacked."""
    if do_rotary:
        raise NotImplementedError("do_rotary; use RotaryEmbedding and MultiHeadAttention instead")
    if past_present_share_buffer and past_length is None:
        raise ValueError("past_present_share_buffer needs the input past_sequence_length")
    if qkv_hidden_sizes:
        parts = op.Split(projected, qkv_hidden_sizes, axis=-1, n_outputs=3)
    else:
        parts = op.Split(projected, axis=-1, num_outputs=3, n_outputs=3)
    q, k, v = (_split_heads(part, num_heads) for part in parts)
    y, *present = _attend(
        q,
        k,
        v,
        mask,
        bias,
        [] if past is None else [op.Gather(past, 0), op.Gather(past, 1)],
        past_length if past_present_share_buffer else None,
        causal=unidirectional,
        mask_filter_value=mask_filter_value,
        scale=scale,
        n_outputs=1 if n_outputs == 1 else 3,
    )
    return (y, op.Concat(*(op.Unsqueeze(x, [0]) for x in present), axis=0)) if present else (y,)


@composite("Attention", domain=MICROSOFT)
def attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    past_length: Value | None = None,
    *,
    n_outputs: int,
    **attrs: Any,
) -> tuple[Value, ...]:
    projected = plus(op.MatMul(x, weights), bias)
    return _self_attention(
        projected, mask, past, attention_bias, past_length, n_outputs=n_outputs, **attrs
    )


@composite("QAttention", domain=MICROSOFT)
def quantized_attention(
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero_point: Value | None = None,
    weight_zero_point: Value | None = None,
    past: Value | None = None,
    *,
    n_outputs: int,
    **attrs: Any,
) -> tuple[Value, ...]:
    projected = matmul_integer_to_float(
        x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point, bias
    )
    return _self_attention(projected, mask, past, n_outputs=n_outputs, **attrs)


def _unpacked(packed: Value, count: int) -> list[Value]:
    """The parts of [batch, length, heads, count, size], each with its heads first."""
    parts = (op.Gather(packed, index, axis=3) for index in range(count))
    return [op.Transpose(part, perm=_SWAP_HEADS_AND_LENGTH) for part in parts]


@composite("MultiHeadAttention", domain=MICROSOFT, group="attention")
def multi_head_attention(
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_length: Value | None = None,
    cache_indirection: Value | None = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    n_outputs: int,
) -> tuple[Value, ...]:
    if cache_indirection is not None:
        raise NotImplementedError("it has a cache_indirection, which serves beam search")
    if (past_key is None) != (past_value is None):
        raise ValueError("past_key and past_value must be given together")
    if key is None:
        q, k, v = _unpacked(query, 3)
    elif value is None:
        q, k, v = _split_heads(query, num_heads), *_unpacked(key, 2)
    else:
        q = _split_heads(query, num_heads)
        k, v = _with_heads(key, num_heads), _with_heads(value, num_heads)
    if bias is not None:
        widths = op.Concat(*(_size(x, 3) for x in (q, k, v)), axis=0) * num_heads
        parts = op.Split(bias, widths, n_outputs=3)
        q_bias, k_bias, v_bias = (op.Reshape(part, [num_heads, 1, -1]) for part in parts)
        if value is not None:  # Keys and values of rank 4 come from a cache, and have their bias.
            is_new = op.CastLike(op.Equal(op.Size(op.Shape(value)), 3), bias)
            k_bias, v_bias = k_bias * is_new, v_bias * is_new
        q, k, v = q + q_bias, k + k_bias, v + v_bias
    outputs = _attend(
        q,
        k,
        v,
        mask,
        attention_bias,
        [x for x in (past_key, past_value) if x is not None],
        past_length,
        causal=unidirectional,
        mask_filter_value=mask_filter_value,
        scale=scale,
        n_outputs=n_outputs,
    )
    return tuple(outputs)
