"""Joining the elementwise operators that no fusion took into chains."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyonnx.ir import Graph, Node, Value
from pyonnx.ops import traits_of
from pyonnx.ops.fused.chains import Link
from pyonnx.passes.fusions.facts import aligned
from pyonnx.passes.precision.ranges import is_float32, is_narrow

NAME = "elementwise_chains"

_CHAINED_DTYPES = tuple(map(np.dtype, ("float32", "int64", "int32", "bool")))


class Limits(NamedTuple):
    """The most that one chain may have."""

    inputs: int
    links: int


def join_chains(graph: Graph, most: Limits) -> None:
    """From the last node back, each chain takes in the producers that only it reads."""
    for scope in graph.walk():
        for node in reversed(scope.nodes):
            if node.inputs and _can_link(node):
                members = _grow(node, most)
                if len(members) > 1:
                    _replace(members)
        scope.tidy()


def _can_link(node: Node) -> bool:
    if not traits_of(node.op).loop:
        return False
    if "grid" in node.attrs:  # Between float32 and codes.
        return True
    values = [value for value in (*node.inputs, *node.outputs) if value is not None]
    if node.op == "Cast" and any(map(is_float32, values)) and any(map(is_narrow, values)):
        return True
    if node.op == "Clip" and not all(_is_number_beside(v, values[0]) for v in values[1:-1]):
        return False
    return all(
        value.tensor.dtype is not None and value.tensor.dtype in _CHAINED_DTYPES for value in values
    )


def _is_number_beside(bound: Value, x: Value) -> bool:
    """A chain broadcasts all its inputs together, so a bound must not add to the shape."""
    shape = bound.tensor.shape
    return shape is not None and set(shape) <= {1} and len(shape) <= len(x.tensor.shape or ())


def _grow(root: Node, most: Limits) -> list[Node]:
    """The chain's nodes, each before all that it reads."""
    members = {root: None}
    inputs = {value for value in root.inputs if value is not None}
    pending = root.producers()
    while pending and len(members) < most.links:
        node = pending.pop()
        if node in members or not _can_link(node) or _is_broadcast(node.output, root.output):
            continue
        widened = (inputs | {value for value in node.inputs if value is not None}) - {node.output}
        if len(widened) <= most.inputs and all(reader in members for reader in node.output.readers):
            members[node], inputs = None, widened
            pending += node.producers()
    return list(members)


def _is_broadcast(inner: Value, result: Value) -> bool:
    """Whether `inner` looks smaller than `result`, so that a chain would compute it many times."""
    small, large = inner.tensor.shape, result.tensor.shape
    if small is None or large is None:
        return small is not None and all(dim == 1 for dim in small)
    return any(a == 1 and b != 1 for a, b in zip(aligned(small, len(large)), large))


def _replace(members: list[Node]) -> None:
    root, nodes = members[0], members[::-1]
    operands = (value for node in nodes for value in node.inputs if value is not None)
    inputs = list(dict.fromkeys(value for value in operands if value.producer not in members))
    numbers = {value: i for i, value in enumerate([*inputs, *(node.output for node in nodes)])}
    links = tuple(
        Link(node.op, tuple(numbers[v] if v else None for v in node.inputs), node.attrs)
        for node in nodes
    )
    chain = Node("pyonnx.Elementwise", inputs, {"links": links}, name=root.name)
    chain.output.type = root.output.type
    root.output.replace_with(chain.output)
