"""Embedding tables in 16 bits."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from pyonnx.ir import Array, Graph, Node, Value, constant
from pyonnx.ir.storage import file_map_of
from pyonnx.passes.precision import ranges
from pyonnx.shapes import infer_node

_SMALLEST_TABLE = 1 << 12  # Elements; below it, widening the rows costs more than it saves.


def narrow_tables(graph: Graph, precision: str, lookups: Collection[Node], portable: bool) -> None:
    """Make each table that only these Gathers read narrow, and widen the rows that they take.

    In a session, a mapped table that a product is tied to stays in its file: the product's packed
    weights are then the only copy in memory.
    """
    constants = graph.constants()
    for table in constants:
        array, gathers = table.constant, list(table.readers)
        if array is None or array.ndim < 2 or array.size < _SMALLEST_TABLE:
            continue
        if not all(node in lookups for node in gathers):
            continue
        if not portable and file_map_of(array) and _is_tied(array, constants):
            continue
        if (narrow := ranges.narrowed(array, precision)) is not None:
            table.replace_with(constant(narrow))
            for gather in gathers:
                _widen_rows(gather)
    graph.tidy()


def _is_tied(table: Array, constants: list[Value]) -> bool:
    arrays = (value.constant for value in constants if value.constant is not None)
    return any(array is not table and np.may_share_memory(array, table) for array in arrays)


def _widen_rows(gather: Node) -> None:
    rows = Node("Gather", gather.inputs, gather.attrs, name=gather.name)
    infer_node(rows)
    gather.output.replace_with(ranges.cast(rows.output, ranges.FLOAT32_CODE))
