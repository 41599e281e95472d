"""DecoderMaskedMultiHeadAttention: MultiHeadAttention for one new token, in beam searches."""

from __future__ import annotations

from pyonnx.ir import Value
from pyonnx.ir.dtypes import INT64_CODE
from pyonnx.ops.core.builder import microsoft, op
from pyonnx.ops.core.registry import MICROSOFT, composite


def _as_each_beam_sees_it(cache: Value, indirection: Value, past_length: Value) -> Value:
    """`indirection` is [batch, beams, positions], and names the beam that holds each position."""
    batch, beams, positions = (op.Gather(op.Shape(indirection), axis) for axis in range(3))
    is_used = op.Less(op.Range(0, positions, 1), past_length)
    sources = op.Where(is_used, op.Cast(indirection, to=INT64_CODE), 0)
    sources += op.Unsqueeze(op.Range(0, batch, 1) * beams, [1, 2])
    sources = op.Unsqueeze(op.Flatten(sources, axis=2), [1, 3])
    return op.GatherElements(cache, op.Expand(sources, op.Shape(cache)), axis=0)


@composite("DecoderMaskedMultiHeadAttention", domain=MICROSOFT)
def decoder_masked_multi_head_attention(
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    past_length: Value | None = None,
    beam_width: Value | None = None,
    cache_indirection: Value | None = None,
    bias: Value | None = None,
    *,
    mask_filter_value: float = -10000.0,
    num_heads: int,
    output_qk: int = 0,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    n_outputs: int,
) -> tuple[Value, ...]:
    """Without a past it is cross attention. `beam_width` repeats a size of `cache_indirection`."""
    if n_outputs > 3 and not output_qk:
        raise ValueError("the output qk needs output_qk")
    if key is None:
        query, key, value = op.Split(query, axis=2, num_outputs=3, n_outputs=3)
    past = [cache for cache in (past_key, past_value) if cache is not None]
    if past and not (past_present_share_buffer and past_length):
        raise ValueError("a past needs past_present_share_buffer and past_sequence_length")

    def attend(caches: list[Value], count: int) -> tuple[Value, ...]:
        return microsoft.MultiHeadAttention(
            *(query, key, value, bias, mask, attention_bias),
            *([*caches, past_length] if caches else []),
            mask_filter_value=mask_filter_value,
            num_heads=num_heads,
            scale=scale,
            n_outputs=count,
        )

    outputs = attend(past, n_outputs)
    if not past or cache_indirection is None:
        return outputs
    used = op.Cast(past_length, to=INT64_CODE)
    seen = attend([_as_each_beam_sees_it(x, cache_indirection, used) for x in past], n_outputs)
    return seen[0], *outputs[1:3], *seen[3:]
