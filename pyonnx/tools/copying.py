"""Copies of a graph in which some nodes are written differently. Arrays are shared."""

from __future__ import annotations

from collections.abc import Sequence

from pyonnx.ir import Graph, Node, Value

Inputs = list[Value | None]


def stand_in(value: Value) -> Value:
    """A value like this one, without its producer and readers."""
    new = Value(value.name, value.type)
    new.constant = value.constant
    return new


class Copier:
    """Makes an exact copy, unless a subclass overrides `write`."""

    def copy(self, graph: Graph) -> Graph:
        starts = (*graph.inputs, *graph.captures, *graph.constants())
        new = {value: stand_in(value) for value in starts}
        nodes = []
        for node in graph.nodes:
            results = self.write(node, [value and new[value] for value in node.inputs])
            for old, result in zip(node.outputs, results):
                new[old] = result
                result.name = result.name or old.name
                result.type = old.type
            nodes += [result.producer for result in results if result.producer]
        inputs, outputs, captures = (
            [new[value] for value in values]
            for values in (graph.inputs, graph.outputs, graph.captures)
        )
        result_graph = Graph(inputs, outputs, nodes, captures, graph.name)
        result_graph.declared_inputs = graph.declared_inputs
        result_graph.declared_outputs = graph.declared_outputs
        return result_graph

    def write(self, node: Node, inputs: Inputs) -> Sequence[Value]:
        """New values for the node's outputs, from the copies of its inputs."""
        return self.copy_node(node, inputs).outputs

    def copy_node(self, node: Node, inputs: Inputs) -> Node:
        attrs = node.attrs | {name: self.copy(body) for name, body in node.subgraphs.items()}
        return Node(node.op, inputs, attrs, len(node.outputs), node.name, node.opset)
