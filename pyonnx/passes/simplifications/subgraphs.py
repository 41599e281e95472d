"""Moving what is known across the border of a subgraph."""

from __future__ import annotations

from pyonnx.ir import Node, Value, constant
from pyonnx.passes.simplifications.operands import numbers
from pyonnx.passes.simplifications.sweep import Replacement, Sweep, keep_captures, simplification

_MAX_COPIED = 1024  # A file would hold a sunk constant once for each subgraph.


@simplification("If")
def inline_known_branches(node: Node, sweep: Sweep) -> Replacement:
    condition = numbers(node, 0)
    if len(condition) != 1:
        return None
    name = "then_branch" if condition[0] else "else_branch"
    branch = node.attrs[name]
    if branch.inputs or len(branch.outputs) != len(node.outputs):
        return None
    return sweep.inline(branch, node.inputs[node.capture_ranges()[name]])


@simplification()
def sink_constants(node: Node, sweep: Sweep) -> Replacement:
    """A captured constant becomes the subgraph's own, so that it can be folded and packed there."""

    def stays_captured(inner: Value, outer: Value) -> bool:
        if outer.constant is None or (sweep.portable and outer.constant.size > _MAX_COPIED):
            return True
        inner.replace_with(constant(outer.constant, outer.name))
        return False

    if node.attrs and node.subgraphs:
        keep_captures(node, stays_captured)
    return None
