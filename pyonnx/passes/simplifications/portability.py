"""Spellings that a written file needs for other engines to run it."""

from __future__ import annotations

from pyonnx.ir import Node
from pyonnx.ops import op
from pyonnx.passes.simplifications.operands import operand
from pyonnx.passes.simplifications.sweep import Replacement, Sweep, simplification


@simplification("Swish")
def spell_out_swish(node: Node, sweep: Sweep) -> Replacement:
    """onnxruntime has Swish at opset 24 only."""
    if not sweep.portable:
        return None
    x, alpha = operand(node), node.attrs["alpha"]
    return x * op.Sigmoid(x if alpha == 1 else x * alpha)
