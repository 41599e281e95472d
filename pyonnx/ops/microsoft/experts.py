"""Mixtures of experts. Each expert becomes a subgraph, so its weights are packed like any others,
and it runs only when a token chooses it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from pyonnx.ir import Graph, Node, Value, constant
from pyonnx.ops.core.builder import fused, microsoft, op
from pyonnx.ops.core.common import check_choice
from pyonnx.ops.core.operands import AXIS_END
from pyonnx.ops.core.registry import FUSED, MICROSOFT, composite
from pyonnx.ops.fused.weights import rows_as_blocks
from pyonnx.ops.microsoft.activations import plus
from pyonnx.ops.microsoft.refusals import refuse_unless

Pick = Callable[[Value], Value]  # From a tensor of all the experts to one expert's part.
Layer = Callable[[Value, Pick], Value]

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": op.Relu,
    "gelu": lambda x: op.Gelu(x, approximate="tanh"),
    "silu": lambda x: x * op.Sigmoid(x),
    "identity": lambda x: x,
}


def _expert_graph(network: Layer, number: int) -> tuple[Graph, list[Value]]:
    """The subgraph of one expert, and the values that it captures."""
    x, index = Value(), Value()
    captures: dict[Value, Value] = {}

    def pick(tensor: Value) -> Value:
        if tensor.constant is not None and number >= 0:
            return constant(tensor.constant[number], f"{tensor.name}[{number}]")
        return op.Gather(captures.setdefault(tensor, Value()), index)

    y = network(x, pick)
    return Graph([x, index], [y], captures=list(captures.values())), list(captures)


def _halves(x: Value, fusion: int) -> Sequence[Value]:
    if fusion == 2:
        return list(op.Split(x, axis=1, num_outputs=2, n_outputs=2))
    return [op.Slice(x, [first], [AXIS_END], [1], [2]) for first in (0, 1)]


def _mixture(
    operands: Sequence[Value | None],
    weights: Value,
    up: Layer,
    down: Layer,
    gated: Layer | None,
    *,
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    activation_type: str = "relu",
    k: int = 1,
    normalize_routing_weights: int = 0,
    swiglu_fusion: int = 0,
    swiglu_limit: float | None = None,
    swiglu_limit_after_activation: int = 0,
    use_sparse_mixer: int = 0,
) -> Value:
    refuse_unless(0, use_sparse_mixer=use_sparse_mixer)
    refuse_unless(0, swiglu_limit_after_activation=swiglu_limit_after_activation)
    if activation_type not in _ACTIVATIONS:
        refuse_unless("swiglu", activation_type=activation_type)
    if activation_type == "swiglu":
        check_choice("swiglu_fusion", swiglu_fusion, *((1, 2) if gated is None else (0,)))

    def network(x: Value, pick: Pick) -> Value:
        hidden = up(x, pick)
        if activation_type != "swiglu":
            hidden = _ACTIVATIONS[activation_type](hidden)
            return down(hidden if gated is None else hidden * gated(x, pick), pick)
        gate, linear = _halves(hidden, swiglu_fusion) if gated is None else (hidden, gated(x, pick))
        if swiglu_limit is not None:
            gate = op.Clip(gate, None, gate.like(swiglu_limit))
            linear = op.Clip(linear, linear.like(-swiglu_limit), linear.like(swiglu_limit))
        return down(gate * op.Sigmoid(gate * activation_alpha) * (linear + activation_beta), pick)

    inputs = list(operands)
    attrs: dict[str, Any] = {"k": k, "normalize": normalize_routing_weights}
    for number in [-1] if weights.constant is None else range(len(weights.constant)):
        attrs[f"expert_{number}"], captured = _expert_graph(network, number)
        inputs += captured
    return Node(f"{FUSED}.Experts", inputs, attrs).output


def _dense(weights: Value, bias: Value | None) -> Layer:
    return lambda x, pick: op.Gemm(x, pick(weights), bias and pick(bias), transB=1)


@composite("MoE", domain=MICROSOFT)
def mixture_of_experts(
    x: Value,
    router_probs: Value,
    fc1: Value,
    fc1_bias: Value | None,
    fc2: Value,
    fc2_bias: Value | None = None,
    fc3: Value | None = None,
    fc3_bias: Value | None = None,
    **attrs: Any,
) -> Value:
    up, down = _dense(fc1, fc1_bias), _dense(fc2, fc2_bias)
    gated = None if fc3 is None else _dense(fc3, fc3_bias)
    return _mixture([x, router_probs, None], fc1, up, down, gated, **attrs)


def _quantized(
    weights: Value,
    scales: Value | None,
    bias: Value | None,
    zero_points: Value | None,
    bits: int,
    block_size: int,
    accuracy_level: int,
) -> Layer:
    if scales is None:
        raise ValueError("each tensor of weights needs its scales")
    if bits not in (2, 4, 8):
        refuse_unless(4, expert_weight_bits=bits)
    sizes: Any = *(weights.tensor.shape or ())[1:], *(scales.tensor.shape or ())[1:2]
    if len(sizes) != 3 or not all(isinstance(size, int) and size > 0 for size in sizes):
        raise NotImplementedError("its weights and scales must have shapes that are known at load")
    rows = sizes[2]
    depth = sizes[0] * sizes[1] * 8 // (bits * rows)
    is_by_row = scales.tensor.rank == 2
    if is_by_row:
        block_size = max(math.gcd(depth, 128), 16)
    layout: dict[str, Any] = {"bits": bits, "block_size": block_size}

    def layer(x: Value, pick: Pick) -> Value:
        operands = [pick(tensor) for tensor in (weights, scales, zero_points) if tensor]
        arrays = [value.constant for value in operands if value.constant is not None]
        if is_by_row and len(arrays) == len(operands):  # Folding would stop at its limit.
            operands = [constant(array) for array in rows_as_blocks(*arrays, **layout)]
        elif is_by_row:
            operands = fused.RowsAsBlocks(*operands, n_outputs=3, **layout)
        y = microsoft.MatMulNBits(
            x, *operands, K=depth, N=rows, accuracy_level=accuracy_level, **layout
        )
        return plus(y, bias and pick(bias))

    return layer


@composite("QMoE", domain=MICROSOFT)
def quantized_mixture_of_experts(
    x: Value,
    router_probs: Value,
    fc1: Value,
    fc1_scales: Value | None,
    fc1_bias: Value | None,
    fc2: Value,
    fc2_scales: Value | None = None,
    fc2_bias: Value | None = None,
    fc3: Value | None = None,
    fc3_scales: Value | None = None,
    fc3_bias: Value | None = None,
    fc1_zero_points: Value | None = None,
    fc2_zero_points: Value | None = None,
    fc3_zero_points: Value | None = None,
    router_weights: Value | None = None,
    fc1_global_scale: Value | None = None,
    fc2_global_scale: Value | None = None,
    fc1_act_scale: Value | None = None,
    fc2_act_scale: Value | None = None,
    fc1_act_block_scale: Value | None = None,
    fc2_act_block_scale: Value | None = None,
    *,
    accuracy_level: int = 0,
    block_size: int = 0,
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    **attrs: Any,
) -> Value:
    """As in onnxruntime on a CPU, shares that come from `router_probs` always sum to one."""
    refuse_unless("int", quant_type=quant_type)
    refuse_unless(0, weights_prepacked=max(weights_prepacked, 0))
    refuse_unless(None, fc1_global_scale=fc1_global_scale, fc2_global_scale=fc2_global_scale)
    refuse_unless(None, fc1_act_scale=fc1_act_scale, fc1_act_block_scale=fc1_act_block_scale)
    refuse_unless(None, fc2_act_scale=fc2_act_scale, fc2_act_block_scale=fc2_act_block_scale)

    def layer(
        weights: Value, scales: Value | None, bias: Value | None, zeros: Value | None, bits: int
    ) -> Layer:
        bits = bits or expert_weight_bits
        return _quantized(weights, scales, bias, zeros, bits, block_size, accuracy_level)

    if router_weights is None:
        attrs["normalize_routing_weights"] = 1
    up = layer(fc1, fc1_scales, fc1_bias, fc1_zero_points, fc1_expert_weight_bits)
    down = layer(fc2, fc2_scales, fc2_bias, fc2_zero_points, fc2_expert_weight_bits)
    gated = None
    if fc3 is not None:
        gated = layer(fc3, fc3_scales, fc3_bias, fc3_zero_points, fc3_expert_weight_bits)
    return _mixture([x, router_probs, router_weights], fc1, up, down, gated, **attrs)
