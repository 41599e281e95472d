"""Normalisations, most of them joined to the sum that feeds them."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Value
from pyonnx.ir.dtypes import FLOAT32_CODE, INT32_CODE
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import check_choice
from pyonnx.ops.core.registry import MICROSOFT, composite
from pyonnx.ops.microsoft.activations import plus


def _inverse_rms(x: Value, axes: object, epsilon: float, dtype: int = FLOAT32_CODE) -> Value:
    x = op.Cast(x, to=dtype)
    return op.Reciprocal(op.Sqrt(op.ReduceMean(x * x, axes) + epsilon))


@composite("SimplifiedLayerNormalization", stands_for="RMSNormalization")
def simplified_layer_normalization(
    x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Value, Value]:
    y = op.RMSNormalization(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)
    axes = op.Range(axis, 0 if axis < 0 else op.Size(op.Shape(x)), 1)
    return y, _inverse_rms(x, axes, epsilon, stash_type)


@composite("SkipLayerNormalization", domain=MICROSOFT, stands_for="LayerNormalization")
def skip_layer_normalization(
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Value, ...]:
    total = plus(x, bias) + skip
    # The statistics get a node of their own, which is dropped unless they are read.
    _, mean, inverse_deviation = op.LayerNormalization(total, scale, epsilon=epsilon, n_outputs=3)
    y = op.LayerNormalization(total, scale, shift, epsilon=epsilon)
    return y, mean, inverse_deviation, total


@composite("SkipSimplifiedLayerNormalization", domain=MICROSOFT, stands_for="RMSNormalization")
def skip_simplified_layer_normalization(
    x: Value, skip: Value, scale: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> tuple[Value, ...]:
    total = plus(x, bias) + skip
    inverse_rms = _inverse_rms(total, [-1], epsilon)
    mean = op.Expand(np.float32(0), op.Shape(inverse_rms))
    return op.RMSNormalization(total, scale, epsilon=epsilon), mean, inverse_rms, total


@composite("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    word_ids: Value,
    segment_ids: Value | None,
    words: Value,
    positions: Value,
    segments: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    position_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Value, ...]:
    if (segment_ids is None) != (segments is None):
        raise ValueError("segment_ids and segment_embedding must be given together")
    if position_ids is None:
        position_ids = op.Range(0, op.Gather(op.Shape(word_ids), 1), 1)
    total = op.Gather(words, word_ids) + op.Gather(positions, position_ids)
    if segments is not None:
        total += op.Gather(segments, segment_ids)
    if mask is None:
        lengths = op.Expand(np.int32(0), op.Shape(word_ids, end=1))
    else:
        lengths = op.ReduceSum(op.Cast(op.Equal(mask, np.int32(1)), to=INT32_CODE), [1], keepdims=0)
    return op.LayerNormalization(total, scale, shift, epsilon=epsilon), lengths, total


@composite("GroupNorm", domain=MICROSOFT, stands_for="GroupNormalization")
def group_norm(
    x: Value,
    scale: Value,
    shift: Value,
    *,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
    groups: int,
) -> Value:
    check_choice("activation", activation, 0, 1)
    if channels_last:
        x = op.Transpose(x, perm=[0, 3, 1, 2])
    scale, shift = op.CastLike(scale, x), op.CastLike(shift, x)
    y = op.GroupNormalization(x, scale, shift, epsilon=epsilon, num_groups=groups)
    y = op.Swish(y) if activation else y
    return op.Transpose(y, perm=[0, 2, 3, 1]) if channels_last else y
