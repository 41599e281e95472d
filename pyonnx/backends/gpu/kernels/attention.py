"""Attention, and the position embeddings and caches around it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import apply, copy, evaluate
from pyonnx.backends.gpu.kernels.expressions import Formula, Term
from pyonnx.backends.gpu.kernels.indexing import take
from pyonnx.backends.gpu.kernels.movement import concat, extend, flip, reshape
from pyonnx.backends.gpu.kernels.reductions import reduce
from pyonnx.backends.gpu.kernels.registry import kernel
from pyonnx.backends.gpu.tensors import (
    BOOL,
    FLOAT16,
    FLOAT32,
    INTEGERS,
    Declined,
    Tensor,
    require,
    shader_axes,
)
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import Array, Node
from pyonnx.ops.fused.layers import early_share
from pyonnx.ops.microsoft.decoding import is_plain_group_query

_BLOCK = 32  # Queries of a workgroup, and columns of the values that it weighs at a time.
_THIN_QUERIES = 4
_WIDEST_VALUES = 256  # Columns whose sums fit in registers. More take several launches.
_NO_WINDOW = 2**30


def _attend(
    trace: Trace,
    reads: dict[str, Tensor | None],
    scale: float,
    group: int,
    has_fixed_size: bool,
    **options: int,
) -> Tensor:
    """`reads` are all [..., rows, columns]: q, k and v, and any of mask, scored and lengths."""
    tensors = {name: x for name, x in reads.items() if x is not None}
    q, k, v = (tensors[name] for name in "qkv")
    require(min(q.ndim, k.ndim, v.ndim) >= 2 + (group > 1))
    (keys, size), value_size = k.shape[-2:], v.shape[-1]
    require(q.shape[-1] == size and v.shape[-2] == keys and keys)
    leading = {name: x.shape[:-2] for name, x in tensors.items()}
    if group > 1:
        leading |= {name: (*leading[name][:-1], leading[name][-1] * group) for name in "kv"}
    heads, queries = np.broadcast_shapes(*leading.values()), q.shape[-2]
    q = q.broadcast((*heads, queries, size))
    order = (*(axis for axis in q.order if axis != q.ndim - 1), q.ndim - 1)
    tensors["y"] = result = trace.result((*heads, queries, value_size), order=order)

    split = (*heads[:-1], heads[-1] // group, group) if group > 1 else heads
    for name, x in tensors.items():
        matrix = (queries, keys) if name in ("mask", "scored") else x.shape[-2:]
        if group > 1 and name in ("k", "v"):
            x = reshape(trace, x, (*x.shape[:-2], 1, *matrix))
        else:
            x = reshape(trace, x.broadcast((*heads, *matrix)), (*split, *matrix))
        tensors[name] = x.broadcast((*split, *matrix))
    parameters = _addressing(split, tensors) | {"queries": queries, "keys": keys, "size": size}
    early = early_share(scale)
    parameters |= {"early_scale": early, "late_scale": scale / early}
    parameters |= {"late_divisor": early / (scale or 1.0), "divides": 0}
    parameters |= {"nan_to_zero": 0, "blind_is_zero": 0, "window": _NO_WINDOW} | options
    y, wide = tensors.pop("y"), has_fixed_size and value_size % 4 == 0
    for start in range(0, value_size, _WIDEST_VALUES):
        width = min(value_size - start, _WIDEST_VALUES)
        own = tensors | {"v": tensors["v"].part(-1, start, width)}
        _launch(trace, own, y.part(-1, start, width), parameters, wide)
    trace.flops = 2.0 * math.prod(heads) * queries * keys * (size + value_size)
    return result


def _addressing(heads: tuple[int, ...], tensors: dict[str, Tensor]) -> dict[str, Any]:
    names = ("q", "k", "v", "y", "mask", "scored", "lengths")
    absent = (0,) * (len(heads) + 2)
    strides = {name: tensors[name].strides if name in tensors else absent for name in names}
    of_heads = {f"{name}_heads": own[:-2] for name, own in strides.items()}
    parameters = shader_axes({"heads": heads, **of_heads})
    for name, own in strides.items():
        parameters[f"{name}_row"], parameters[f"{name}_step"] = own[-2:]
    return parameters


def _launch(
    trace: Trace, reads: dict[str, Tensor], y: Tensor, parameters: dict[str, Any], wide: bool
) -> None:
    *heads, queries, width = y.shape
    chunks, blocks = groups_for(width, _BLOCK), groups_for(queries, _BLOCK)
    parameters = parameters | {"value_size": width, "chunks": chunks, "blocks": blocks}
    chosen = trace.algorithm = "thin" if queries <= _THIN_QUERIES else "blocked"
    is_boolean = "mask" in reads and reads["mask"].dtype == BOOL
    for form, groups in ("thin", queries * chunks), ("blocked", blocks):
        if form == chosen or trace.compiles_spares:
            trace.launch(
                f"{form}_attention",
                math.prod(heads) * groups,
                reads,
                {"y": y},
                parameters,
                wide=wide,
                spare=form != chosen,
                is_boolean=is_boolean,
                chunks=chunks,
            )


@kernel("pyonnx.Attention", dtypes={FLOAT32, BOOL})
def attention(
    trace: Trace,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    scored: Tensor | None = None,
    *,
    scale: float,
    group: int,
    nan_to_zero: bool,
    divides: bool,
    clears: bool,
) -> Tensor:
    require(q.dtype == k.dtype == v.dtype == FLOAT32 and (not scored or scored.dtype == BOOL))
    reads = {"q": q, "k": k, "v": v, "mask": mask, "scored": scored}
    options = dict.fromkeys(("nan_to_zero", "blind_is_zero"), int(nan_to_zero))
    options |= {"divides": int(divides), "clears": int(clears and not nan_to_zero)}
    y = _attend(trace, reads, scale, group, trace.hints.is_fixed(-1), **options)
    if scored and options["clears"]:  # A row that scores nothing is zero, not NaN.
        scores_any = reduce(trace, "max", scored, [scored.ndim - 1]) if scored.ndim else scored
        y = apply(trace, "Where", scores_any, y, np.float32(0))
    return y


def _rotated(trace: Trace, x: Tensor, cos: Tensor, sin: Tensor, pair_axis: int) -> Tensor:
    """`x` has each pair on an axis of its own, which is one of the last two."""

    def write(f: Formula, x: Term, cos: Term, turned: Term, signs: Term, sin: Term) -> Term:
        return f.of("Add", f.of("Mul", x, cos), f.of("Mul", f.of("Mul", turned, signs), sin))

    signs = np.array([-1, 1], np.float32).reshape((2, 1) if pair_axis == -2 else (2,))
    uploaded = trace.once_for_step("signs", lambda: trace.constant(signs))
    turned = flip(x, [x.ndim + pair_axis])
    return evaluate(trace, [x, cos, turned, uploaded, sin], write)


@kernel("pyonnx.Rotary")
def rotary(trace: Trace, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    shape = np.broadcast_shapes(x.shape, cos.shape, sin.shape)
    require(x.shape[-1] == shape[-1])
    halves = (*shape[:-1], 2, shape[-1] // 2)
    x, cos, sin = (reshape(trace, z.broadcast(shape), halves) for z in (x, cos, sin))
    return reshape(trace, _rotated(trace, x, cos, sin, -2), shape)


def _split_heads(trace: Trace, x: Tensor, heads: int) -> Tensor:
    require(x.ndim == 3 and heads > 0)
    return reshape(trace, x, (*x.shape[:2], heads, x.shape[2] // heads)).moved(2, 1)


def _merge_heads(trace: Trace, x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return reshape(trace, x.moved(1, 2), (batch, length, heads * size))


@kernel("RotaryEmbedding", dtypes=INTEGERS | {FLOAT32})
def rotary_embedding(
    trace: Trace,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int,
    num_heads: int,
    rotary_embedding_dim: int,
) -> Tensor:
    heads = x if x.ndim == 4 else _split_heads(trace, x, num_heads)
    width, size = rotary_embedding_dim or heads.shape[3], heads.shape[3]
    if positions is not None:
        require(cos.ndim == sin.ndim == 2)
        cos, sin = (take(trace, table, positions, 0, wraps=0) for table in (cos, sin))
    require(0 < width <= size and cos.shape == sin.shape and cos.shape[2:] == (width // 2,))
    pairs = (width // 2, 2) if interleaved else (2, width // 2)
    angles = (cos.shape[0], 1, cos.shape[1], *((pairs[0], 1) if interleaved else (1, pairs[1])))
    paired = reshape(trace, heads.part(3, 0, width), (*heads.shape[:3], *pairs))
    cos, sin = (reshape(trace, table, angles).broadcast(paired.shape) for table in (cos, sin))
    y = _rotated(trace, paired, cos, sin, -1 if interleaved else -2)
    y = reshape(trace, y, (*heads.shape[:3], width))
    if width < size:
        y = concat(trace, y, heads.part(3, width, size - width), axis=3)
    return y if x.ndim == 4 else _merge_heads(trace, y)


@kernel("com.microsoft.RotaryEmbedding", dtypes=INTEGERS | {FLOAT32})
def vendor_rotary_embedding(
    trace: Trace,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int,
    is_packed_batching: int,
    num_heads: int,
    rotary_embedding_dim: int,
) -> Tensor:
    require(not is_packed_batching and x.ndim in (3, 4))
    if positions.ndim < 2:
        steps = trace.constant(np.arange(x.shape[-2], dtype=positions.dtype))
        positions = apply(trace, "Add", reshape(trace, positions, (1, 1)), steps)
    heads = num_heads or x.shape[-1] // max(2 * cos.shape[-1], 1)
    attrs = {"interleaved": interleaved, "rotary_embedding_dim": rotary_embedding_dim}
    return rotary_embedding(trace, x, cos, sin, positions, num_heads=heads, **attrs)


def _unless_plain(node: Node) -> str:
    has_usual_ports = not any(node.inputs[9:]) and len(node.outputs) == 3
    is_plain = has_usual_ports and is_plain_group_query(node.attrs)
    return "" if is_plain else "the GPU's kernel lacks one of its options"


@kernel(
    "com.microsoft.GroupQueryAttention",
    dtypes=INTEGERS | {FLOAT32, FLOAT16},
    on_host=(6,),
    refusal=_unless_plain,
)
def group_query_attention(
    trace: Trace,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    lengths: Tensor,
    total_length: Array,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    *_: None,
    do_rotary: int,
    kv_num_heads: int,
    local_window_size: int,
    num_heads: int,
    rotary_interleaved: int,
    scale: float,
) -> tuple[Tensor, ...]:
    q, k, v = _heads_of(trace, query, key, value, num_heads, kv_num_heads)
    (batch, _heads, length, size), total = q.shape, int(total_length.item())
    require(k.shape == v.shape == (batch, kv_num_heads, length, size) and lengths.dtype in INTEGERS)
    lengths = reshape(trace, lengths, (batch, 1, 1, 1))
    pasts = [past or trace.empty((batch, kv_num_heads, 0, size)) for past in (past_key, past_value)]
    held = pasts[0].shape[2]
    require(all(x.shape == (batch, kv_num_heads, held, size) for x in pasts))
    require(pasts[0].dtype == pasts[1].dtype)
    keys, values = (_present(trace, past, max(held, total), lengths, length) for past in pasts)
    reads = {"q": q, "k": k, "v": v, "lengths": lengths}
    if do_rotary:
        reads |= _angles(trace, cos, sin, size)
    options = {"total": total, "past": held, "interleaved": rotary_interleaved}
    queries = _append(trace, reads, keys, values, options)
    y = _attend(
        trace,
        {"q": queries, "k": keys, "v": values, "lengths": lengths},
        scale or size**-0.5,
        num_heads // kv_num_heads,
        has_fixed_size=True,
        blind_is_zero=1,
        window=min(local_window_size, _NO_WINDOW) if local_window_size > 0 else _NO_WINDOW,
    )
    return _merge_heads(trace, y), keys, values


def _heads_of(
    trace: Trace, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, kv_heads: int
) -> list[Tensor]:
    require(kv_heads > 0 and heads % kv_heads == 0 and (key is None) == (value is None))
    require(all(x.dtype == FLOAT32 for x in (query, key, value) if x))
    if key and value:
        counted = (query, heads), (key, kv_heads), (value, kv_heads)
        return [_split_heads(trace, x, count) for x, count in counted]
    whole = _split_heads(trace, query, heads + 2 * kv_heads)
    runs = (0, heads), (heads, kv_heads), (heads + kv_heads, kv_heads)
    return [whole.part(1, start, count) for start, count in runs]


def _angles(trace: Trace, cos: Tensor | None, sin: Tensor | None, size: int) -> dict[str, Tensor]:
    if cos is None or sin is None:
        raise Declined
    require(cos.shape == sin.shape and cos.ndim == 2 and 2 * cos.shape[1] <= size)
    tables = {"cosines": cos, "sines": sin}
    return {name: x if x.is_dense else copy(trace, x) for name, x in tables.items()}


def _append(
    trace: Trace, reads: dict[str, Tensor], keys: Tensor, values: Tensor, options: dict[str, int]
) -> Tensor:
    """Add k and v to the cache, and give q. With tables of angles, q and k are rotated first."""
    batch, heads, length, size = reads["q"].shape
    queries = trace.empty((batch, length, heads, size))
    sizes = (size, heads + keys.shape[1], length, batch)
    count = math.prod(sizes)
    parameters: dict[str, Any] = {"sizes": sizes, "count": count, "heads": heads, **options}
    parameters["lengths_step"] = reads["lengths"].strides[0]
    writes = {"queries": queries, "keys": keys, "values": values}
    for name in ("q", "k", "v", "keys", "values"):
        strides = (reads | writes)[name].strides
        parameters[f"{name}_strides"] = (strides[3], strides[1], strides[2], strides[0])
    if "cosines" in reads:
        parameters["angles"], parameters["half"] = reads["cosines"].shape
    is_half = keys.dtype == FLOAT16
    trace.launch(
        "append", groups_for(count), reads, writes, parameters, may_fault=True, is_half=is_half
    )
    return queries.moved(2, 1)


def _present(trace: Trace, past: Tensor, capacity: int, lengths: Tensor, new: int) -> Tensor:
    """The cache itself if it has room; else a copy of each sequence's past, and then zeros."""
    shape = (*past.shape[:2], capacity, past.shape[3])
    if room := trace.room_after(past, shape):
        return room

    def write(f: Formula, place: Term, last: Term, cached: Term) -> Term:
        return f.of("Where", f.of("Less", place, last), cached, f.scalar(0, past.dtype))

    # `lengths` has each sequence's last position, which counts the new tokens.
    places = trace.constant(np.arange(new - 1, capacity + new - 1, dtype=lengths.dtype)[:, None])
    return evaluate(trace, [places, lengths, extend(trace, past, shape)], write)
