"""Computing only the row that is read later, such as a classifier's first token.

Where only the first or last index of an axis is read, the selection moves up past the operators
that treat that axis's rows separately. Those two indices exist whatever the axis's size, even in an
operand that is broadcast along it, so only ranks need to be known.
"""

from __future__ import annotations

from pyonnx.ir import Graph, Node, Unknown, Value
from pyonnx.ops import op
from pyonnx.ops.chains import ELEMENTWISE
from pyonnx.shapes import infer_node

NAME = "unread_rows"

_NORMS = ("LayerNormalization", "RMSNormalization", "pyonnx.AddLayerNormalization")
_PRODUCTS = ("MatMul", "pyonnx.MatMul")
_END = 2**63 - 1


def skip_unread_rows(graph: Graph) -> None:
    for scope in graph.walk():
        for root in [node for node in scope.nodes if node.op == "Gather"]:
            if selection := _selection(root):
                _narrow(_region(root), *selection)
        scope.tidy()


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
    if node.op in _NORMS:
        return node.attrs.get("axis", -1) in (-1, ranks[0] - 1)
    return ranks[1] == 2 and ranks[0] > 1 if node.op in _PRODUCTS else node.op in ELEMENTWISE


def _row_inputs(node: Node) -> list[int]:
    """The positions of the inputs that have the node's rows, which a product's weights don't."""
    if node.op == "Gather":
        return [0]
    weights = 1 if node.op in _PRODUCTS else None
    return [i for i, value in enumerate(node.inputs) if value is not None and i != weights]


def _region(root: Node) -> list[Node]:
    """The nodes that are needed for the root's row alone, each after all its readers."""
    region, pending = {root: None}, root.producers()
    while pending:
        node = pending.pop()
        uses = (
            reader in region and i in _row_inputs(reader)
            for value in node.outputs
            for reader in value.readers
            for i, read in enumerate(reader.inputs)
            if read is value
        )
        if node not in region and _is_row_wise(node) and all(uses):
            region[node] = None
            pending += node.producers()
    return list(region)


def _narrow(region: list[Node], axis: int, index: int) -> None:
    if not any(node.op in _PRODUCTS for node in region):
        return
    members, rows = set(region), dict[Value, Value]()
    for node in reversed(region[1:]):
        inputs = list(node.inputs)
        for i in _row_inputs(node):
            value = inputs[i]
            if value is None or value.producer in members or value.tensor.rank < -axis:
                continue
            if value not in rows:
                rows[value] = op.Slice(value, [index], [_END if index else 1], [axis])
                infer_node(rows[value].producer)  # type: ignore[arg-type]
            inputs[i] = rows[value]
        node.set_inputs(inputs)
        infer_node(node)
