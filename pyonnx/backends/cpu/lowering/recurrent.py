"""Recurrent layers."""

from __future__ import annotations

import numpy as np

from pyonnx.backends.cpu.kernels.matmul._recurrent import Recurrent
from pyonnx.backends.cpu.lowering.operands import float_constant
from pyonnx.backends.cpu.lowering.packing import packed, weights_in
from pyonnx.backends.cpu.lowering.registry import Native, Target, lowering
from pyonnx.ir import Node

_CELLS = {  # The number of gates, and the usual activations.
    "RNN": (1, ["tanh"]),
    "GRU": (3, ["sigmoid", "tanh"]),
    "LSTM": (4, ["sigmoid", "tanh", "tanh"]),
}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


@lowering(*_CELLS)
def recurrent(node: Node, target: Target) -> Native | None:
    attrs, w, r = node.attrs, weights_in(node, node.inputs[1]), weights_in(node, node.inputs[2])
    if w is None or r is None or not w.ndim == r.ndim == 3 or not _is_usual(node):
        return None
    directions, hidden = _DIRECTIONS.get(attrs["direction"], 0), attrs["hidden_size"] or r.shape[2]
    gates = _CELLS[node.op][0] * hidden
    zeros = np.zeros((directions, 2 * gates), np.float32)
    bias = zeros if node.input(3) is None else float_constant(node.input(3))
    if bias is None or bias.shape != zeros.shape:
        return None
    if w.shape[:2] != (directions, gates) or r.shape != (directions, gates, hidden):
        return None
    # A GRU that resets its state before the product multiplies for its third gate apart.
    early = 2 * hidden if node.op == "GRU" and not attrs["linear_before_reset"] else gates
    step = Recurrent(
        packed([w.swapaxes(1, 2)], target, node.precision),
        packed([r[:, :early].swapaxes(1, 2)], target, node.precision),
        packed([r[:, early:].swapaxes(1, 2)], target, node.precision) if early < gates else None,
        bias,
        reverse=attrs["direction"] == "reverse",
        batch_first=attrs["layout"],
    )
    return Native(step, (1, 2, 3))


def _is_usual(node: Node) -> bool:
    usual = _CELLS[node.op][1]
    activations = [name.lower() for name in node.attrs["activations"] or usual * 2]
    return (
        activations in (usual * 2, usual * _DIRECTIONS.get(node.attrs["direction"], 0))
        and node.attrs["clip"] is None
        and node.attrs["layout"] in (0, 1)
        and not node.attrs.get("input_forget")
        and node.input(7) is None
        and len(node.outputs) <= (3 if node.op == "LSTM" else 2)
    )
