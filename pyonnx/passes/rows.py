"""Computing only the row that is read later, such as a classifier's first token.

Where only the first or last index of an axis is read, the selection moves up past the operators
that treat that axis's rows separately. Those two indices exist whatever the axis's size, even in an
operand that is broadcast along it, so only ranks need to be known.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from pyonnx.ir import Graph, Node, Unknown, Value
from pyonnx.ops import traits_of
from pyonnx.ops.core.builder import fused, op
from pyonnx.ops.core.operands import AXIS_END
from pyonnx.shapes import infer_node

NAME = "unread_rows"


def skip_unread_rows(graph: Graph) -> None:
    for scope in graph.walk():
        for root in [node for node in scope.nodes if node.op == "Gather"]:
            if selection := _selection(root):
                axis, index = selection
                _restrict(
                    _region(root, root.inputs[0]),
                    axis,
                    functools.partial(_end_row, axis=axis, index=index),
                )
        scope.tidy()


def offer_last_row(graph: Graph, index: int) -> None:
    """Let a generation compute only the last token's row of this output. Plain runs compute all.

    The rows of a matrix are left alone, as they may be those of several sequences.
    """
    output = graph.outputs[index]
    node = output.producer
    if node is None or len(output.readers) > 1 or graph.outputs.count(output) > 1:
        return
    if node.op == "If":
        for branch in node.subgraphs.values():
            if len(branch.outputs) == len(node.outputs):
                offer_last_row(branch, node.outputs.index(output))
    elif len(output.tensor.shape or ()) > 2:
        _restrict(_region(graph.result, output), -2, fused.LastRow)
        graph.tidy()


def _end_row(value: Value, axis: int, index: int) -> Value:
    return op.Slice(value, [index], [AXIS_END if index else 1], [axis])


def _selection(gather: Node) -> tuple[int, int] | None:
    """The axis, counted from the back, and the index, if one end of an outer axis is gathered."""
    data, indices = gather.inputs
    shape = data.tensor.shape if data else None
    if not shape or indices is None or indices.constant is None or indices.constant.size != 1:
        return None
    axis, index = gather.attrs["axis"], indices.constant.item()
    axis -= len(shape) if axis >= 0 else 0
    return (
        (axis, index)
        if -len(shape) <= axis < -1 and shape[axis] != 1 and index in (0, -1)
        else None
    )


def _is_row_wise(node: Node) -> bool:
    """Whether the node mixes nothing but the last axis, and all its ranks are known."""
    try:
        ranks = [value.tensor.rank for value in node.inputs if value is not None]
    except Unknown:
        return False
    traits = traits_of(node.op)
    if traits.row_wise:
        return node.attrs.get("axis", -1) in (-1, ranks[0] - 1)
    if traits.rows:
        return ranks[0] > 1 and all(ranks[i] == 2 for i in traits.weights)
    return bool(traits.loop) or node.op == "pyonnx.Elementwise"


def _row_inputs(node: Node) -> list[int]:
    """The positions of the inputs that have the node's rows, which a product's weights don't."""
    rows = traits_of(node.op).rows
    return [i for i, value in enumerate(node.inputs) if value and (not rows or i in rows)]


def _region(root: Node, source: Value | None) -> list[Node]:
    """The nodes needed only for the row that `root` reads of `source`, each after its readers."""
    region: dict[Node, None] = {}
    pending = [source.producer] if source and source.producer else []
    while pending:
        node = pending.pop()
        uses = (
            value is source if reader is root else reader in region and i in _row_inputs(reader)
            for value in node.outputs
            for reader in value.readers
            for i, read in enumerate(reader.inputs)
            if read is value
        )
        if node not in region and _is_row_wise(node) and all(uses):
            region[node] = None
            pending += node.producers()
    return list(region)


def _restrict(region: list[Node], axis: int, select: Callable[[Value], Value]) -> None:
    if not any(traits_of(node.op).rows for node in region):
        return
    members, rows = set(region), dict[Value, Value]()
    for node in reversed(region):
        inputs = list(node.inputs)
        for i in _row_inputs(node):
            value = inputs[i]
            if value is None or value.producer in members or value.tensor.rank < -axis:
                continue
            if value not in rows and value.tensor.dims[axis] != 1:
                rows[value] = select(value)
                infer_node(rows[value].producer)  # type: ignore[arg-type]
            inputs[i] = rows.get(value, value)
        node.set_inputs(inputs)
        infer_node(node)
