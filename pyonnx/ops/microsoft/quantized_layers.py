"""The convolution and the embedding layer that onnxruntime's quantiser writes."""

from __future__ import annotations

from typing import Any

from pyonnx.ir import Value
from pyonnx.ops.core.builder import microsoft, op
from pyonnx.ops.core.registry import MICROSOFT, composite
from pyonnx.ops.microsoft.quantized import on_channels_last


@composite("QLinearConv", domain=MICROSOFT)
def qlinear_conv(
    x: Value, x_scale: Value, x_zero_point: Value, w: Value, *rest: Value | None, **attrs: Any
) -> Value:
    """With `channels_last`, the weights still have their channels first."""
    channels_last = attrs.pop("channels_last", 0)

    def convolve(image: Value) -> Value:
        return op.QLinearConv(image, x_scale, x_zero_point, w, *rest, **attrs)

    if not channels_last:
        return convolve(x)
    spatial_rank = len(attrs.get("kernel_shape") or (w.tensor.shape or ())[2:])
    if not spatial_rank:
        raise NotImplementedError("channels_last needs kernel_shape, or weights of a known rank")
    return on_channels_last(convolve, x, spatial_rank)


@composite("QEmbedLayerNormalization", domain=MICROSOFT)
def quantized_embed_layer_normalization(
    word_ids: Value,
    segment_ids: Value | None,
    words: Value,
    positions: Value,
    segments: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None,
    word_scale: Value,
    position_scale: Value,
    segment_scale: Value | None,
    gamma_scale: Value,
    beta_scale: Value,
    word_zero_point: Value,
    position_zero_point: Value,
    segment_zero_point: Value | None,
    gamma_zero_point: Value,
    beta_zero_point: Value,
    *,
    epsilon: float = 1e-12,
) -> tuple[Value, Value]:
    """The words are looked up as codes, so that their table is never dequantised whole."""
    if segments is not None and segment_scale is None:
        raise ValueError("segment_embedding needs segment_embedding_scale")
    rows = op.Gather(words, op.Reshape(word_ids, [-1]))
    row_ids = op.Reshape(op.Range(0, op.Size(word_ids), 1), op.Shape(word_ids), allowzero=1)
    y, lengths = microsoft.EmbedLayerNormalization(
        row_ids,
        segment_ids,
        op.DequantizeLinear(rows, word_scale, word_zero_point),
        op.DequantizeLinear(positions, position_scale, position_zero_point),
        segments and op.DequantizeLinear(segments, segment_scale, segment_zero_point),
        op.DequantizeLinear(gamma, gamma_scale, gamma_zero_point),
        op.DequantizeLinear(beta, beta_scale, beta_zero_point),
        mask,
        epsilon=epsilon,
        n_outputs=2,
    )
    return y, lengths
