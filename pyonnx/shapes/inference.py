"""The driver: it applies each operator's shape rule, and gives rules their subgraphs.

Every type holds in any run in which its node succeeds. A node that provably can't succeed is an
error only to a strict caller; otherwise nothing is known of its outputs, and the run reports it.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyonnx.errors import ModelError, warn_if_fault
from pyonnx.ir import Graph, Node, TensorType, Type, Unknown, Value, constant
from pyonnx.ir.types import MAX_RANK
from pyonnx.ops import OPERATORS
from pyonnx.ops.core.bodies import Signature
from pyonnx.ops.core.registry import Form
from pyonnx.shapes.contents import with_contents
from pyonnx.shapes.evaluation import FAILURES

# A Loop's rule visits its body several times, so the cost is exponential in the nesting.
_MAX_DEPTH = 6


def infer_graph(graph: Graph, *, strict: bool = False) -> None:
    """Type every value, at every depth, from the types of the graph's inputs."""
    for scope in graph.walk():
        for node in scope.nodes:
            infer_node(node, strict=strict and scope is graph)


def infer_node(node: Node, *, strict: bool = False, depth: int = 0) -> None:
    """Type a node's outputs, and its subgraphs' inputs and captures, from its inputs."""
    try:
        types = _output_types(node, depth)
        for kind in types:  # A chain of Gathers would double the rank at every node.
            if isinstance(kind, TensorType) and len(kind.shape or ()) > MAX_RANK:
                raise ValueError(f"its output would have more than {MAX_RANK} axes")
    except FAILURES as error:
        if strict:
            shapes = ", ".join(str(value.type) for value in node.inputs if value is not None)
            raise ModelError(f"{node.describe()} can't run on {shapes}: {error}") from error
        if all(isinstance(value.type, TensorType) for value in node.inputs if value):
            warn_if_fault(error, f"the shape rule for {node.describe()}")
        _open_subgraphs(node)
        types = [TensorType()] * len(node.outputs)
    for value, kind in zip(node.outputs, types):
        value.type = kind


def _output_types(node: Node, depth: int) -> list[Type]:
    operands, attrs = node.inputs, node.attrs
    subgraphs = node.subgraphs if attrs else {}
    if subgraphs:
        _open_subgraphs(node)
        operands = node.operands
        attrs = attrs | {name: _Body(graph, depth + 1) for name, graph in subgraphs.items()}
    operator = OPERATORS[node.op]
    if operator.composite:
        return _expanded_types(node, operator.form)
    rule = operator.shape_rule
    if rule is None or (subgraphs and depth >= _MAX_DEPTH):
        return [TensorType()] * len(node.outputs)
    inputs = [None if value is None else value.type for value in operands]
    try:
        types = rule.apply(inputs, attrs, len(node.outputs))
    except Unknown:
        first = operands[0] if operands else None
        types = [TensorType(None if first is None else first.tensor.dtype)] * len(node.outputs)
    return types if subgraphs else with_contents(node, types)


def _expanded_types(node: Node, expansion: Form) -> list[Type]:
    """A composite that was kept whole is typed through a copy that is spelled out."""

    def stand_in(value: Value) -> Value:
        return Value(type=value.type) if value.constant is None else constant(value.constant)

    inputs = [value and stand_in(value) for value in node.inputs]
    outputs = [y or Value() for y in expansion.apply(inputs, node.attrs, len(node.outputs))]
    infer_graph(Graph([], outputs))
    return [value.type for value in outputs]


def _open_subgraphs(node: Node) -> None:
    """Give captures their outer types, and forget what an earlier visit knew of the inputs."""
    for name, captured in node.capture_ranges().items():
        graph: Graph = node.attrs[name]
        for value in graph.inputs:
            value.type = TensorType()
        for inner, outer in zip(graph.captures, node.inputs[captured]):
            assert outer is not None
            inner.type = outer.type


class _Body:
    """A subgraph as a shape rule sees it. Its inputs keep the types of the last call."""

    def __init__(self, graph: Graph, depth: int) -> None:
        self._graph = graph
        self._depth = depth

    @property
    def signature(self) -> Signature:
        return Signature.of(self._graph)

    def __call__(self, inputs: Sequence[Type] = ()) -> list[Type]:
        for value, kind in zip(self._graph.inputs, inputs):
            value.type = kind
        for node in self._graph.nodes:
            infer_node(node, depth=self._depth)
        return [value.type for value in self._graph.outputs]
