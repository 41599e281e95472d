"""The standard Attention operator, put in terms of our kernel."""

from __future__ import annotations

import math

import numpy as np

from pyonnx.ir import Node, Value
from pyonnx.ops.builder import fused, op
from pyonnx.passes.fusions import facts
from pyonnx.passes.patterns import like
from pyonnx.passes.rewriter import fusion, require

_HEADS_FIRST = (0, 2, 1, 3)
_HIDDEN = np.float32(-np.inf)


def _heads_and_size(x: Value, given_heads: int) -> tuple[int, int]:
    last = facts.size(x.tensor.dims[-1], "the head size")
    if x.tensor.rank == 4:
        heads, size = facts.size(x.tensor.dims[1], "the number of heads"), last
    else:
        require(given_heads > 0 and last % given_heads == 0, "the number of heads is invalid")
        heads, size = given_heads, last // given_heads
    require(heads and size, "there are no heads, or they are empty")
    return heads, size


def _split_heads(x: Value, heads: int, size: int) -> Value:
    return op.Transpose(op.Reshape(x, [0, 0, heads, size]), perm=_HEADS_FIRST)


def _length(x: Value) -> Value:
    return op.Shape(x, start=2, end=3)


def _causal(q: Value, k: Value, past: Value | None) -> Value:
    """Which keys each query sees."""
    rows = op.Range(0, op.Squeeze(_length(q)), 1)
    columns = op.Range(0, op.Squeeze(_length(k)), 1)
    return op.LessOrEqual(
        columns, op.Unsqueeze(rows if past is None else op.Add(rows, _length(past)), [1])
    )


@fusion(lambda q, k, v: like.Attention(q, k, v))
def attention_operator(q: Value, k: Value, v: Value, root: Node) -> dict[Value, Value]:
    attrs = root.attrs
    mask, past_k, past_v, lengths = map(root.input, range(3, 7))
    has_window = attrs["left_window_size"] != -1 or attrs["right_window_size"] != -1
    require(not (lengths or has_window or attrs["softcap"]), "the kernel has no such option")
    require(attrs["softmax_precision"] in (None, 1), "the Softmax is not in float32")
    require(not any(scores.readers for scores in root.outputs[3:]), "the scores are read")
    require((past_k is None) == (past_v is None), "half of the cache is missing")
    for x in q, k, v:
        facts.require_dtype(x, facts.FLOAT32)
    rank = q.tensor.rank
    require(rank in (3, 4) and rank == k.tensor.rank == v.tensor.rank, "the ranks are invalid")
    heads, size = _heads_and_size(q, attrs["q_num_heads"])
    k_heads, k_size = _heads_and_size(k, attrs["kv_num_heads"])
    v_heads, v_size = _heads_and_size(v, attrs["kv_num_heads"])
    require(k_heads == v_heads and heads % k_heads == 0, "the numbers of heads are invalid")
    keys = k.tensor.dims[-2] + (0 if past_k is None else past_k.tensor.dims[-2])
    if mask is not None:
        facts.require_dtype(mask, (*facts.FLOAT32, np.dtype(bool)))
        require(0 < mask.tensor.rank <= 4, "the mask's rank is not 1 to 4")

    if rank == 3:
        q = _split_heads(q, heads, size)
        k, v = _split_heads(k, k_heads, k_size), _split_heads(v, v_heads, v_size)
    if past_k is not None:
        k, v = op.Concat(past_k, k, axis=2), op.Concat(past_v, v, axis=2)
    causal = _causal(q, k, past_k) if attrs["is_causal"] else None
    bias = causal if mask is None else _bias(mask, mask.tensor.dims[-1] == keys, k, causal)
    scale = 1 / math.sqrt(size) if attrs["scale"] is None else attrs["scale"]
    y = fused.Attention(q, k, v, bias, scale=scale, group=heads // k_heads)
    if mask is not None:  # `nan_to_zero` would also hide a NaN that came from the inputs.
        y = op.Where(op.Equal(op.ReduceMax(bias, [-1]), _HIDDEN), np.float32(0), y)
    if rank == 3:
        y = op.Reshape(op.Transpose(y, perm=_HEADS_FIRST), [0, 0, heads * v_size])
    return {old: new for old, new in zip(root.outputs, (y, k, v)) if old.readers}


def _bias(mask: Value, is_whole: bool, k: Value, causal: Value | None) -> Value:
    """What the mask adds to the scores. Keys past its end are hidden."""
    if mask.tensor.dtype == bool:
        mask = op.Where(mask, np.float32(0), _HIDDEN)
    if not is_whole:
        missing = op.Sub(_length(k), op.Shape(mask, start=-1))
        mask = op.Pad(mask, op.Concat([0], missing, axis=0), _HIDDEN, [-1])
    return mask if causal is None else mask + op.Where(causal, np.float32(0), _HIDDEN)
