"""Computing at load what doesn't depend on the feeds."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Array, DType, Node, constant
from pyonnx.ir.storage import release_pages
from pyonnx.passes.simplifications.sweep import Replacement, Sweep, simplification
from pyonnx.shapes.contents import is_concrete, static_size
from pyonnx.shapes.evaluation import evaluate

# How far constants may outgrow those that they are made from: in elements for a session, which
# gains from widened weights, and in bytes for a file, which doesn't.
_MAX_NODE_GROWTH = 1 << 20
_MAX_GRAPH_GROWTH = 1 << 24


@simplification()
def fold_constants(node: Node, sweep: Sweep) -> Replacement:
    """Quantised weights stay as they are. A node that fails is left for the run to report."""
    if node.op_type == "DequantizeLinear":
        return None
    if all(is_concrete(value.tensor) for value in node.outputs):
        return [constant(value.tensor.contents) for value in node.outputs]
    if any(value is not None and value.constant is None for value in node.inputs) or node.subgraphs:
        return None

    def cost(size: int, dtype: DType | None) -> int:
        return size * dtype.itemsize if sweep.portable and dtype is not None else size

    arrays = [value.constant for value in set(node.inputs) if value and value.constant is not None]
    given = sum(cost(x.size, x.dtype) for x in arrays)
    allowed = given + min(_MAX_NODE_GROWTH, _MAX_GRAPH_GROWTH - sweep.folded_growth)
    if sum(cost(static_size(y.type) or 0, y.tensor.dtype) for y in node.outputs) > allowed:
        return None
    results = evaluate(node, [None if x is None else x.constant for x in node.inputs])
    if results is None or (made := sum(cost(y.size, y.dtype) for y in results)) > allowed:
        return None
    sweep.folded_growth += max(made - given, 0)
    _release_consumed(arrays, results)
    return [constant(y) for y in results]


def _release_consumed(inputs: list[Array], results: list[Array]) -> None:
    for x in inputs:
        if not any(np.may_share_memory(x, y) for y in results):
            release_pages(x)
