"""Typing a graph as its file has it, whatever its operators are.

Shape rules know only the newest form of an operator, so each node is typed through an upgraded
copy. A node that pyonnx can't run leaves the types after it unknown, and nothing worse.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from pyonnx.errors import ModelError, UnsupportedError
from pyonnx.ir import Graph, Model, Node
from pyonnx.ops import OPERATORS
from pyonnx.passes.upgrade import upgrade
from pyonnx.shapes import infer_graph
from pyonnx.tools.copying import Copier, stand_in


@dataclass
class Survey:
    """What typing found, for the nodes at every depth."""

    upgraded: dict[Node, Graph] = field(default_factory=dict)  # What a node stands for, typed.
    unsupported: list[Node] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # Why other nodes can't run.


def survey(graph: Graph) -> Survey:
    """Give every value a type that follows from the types of the graph's inputs."""
    found = Survey()
    _type_nodes(graph, found, strict=True)
    return found


def _type_nodes(graph: Graph, found: Survey, strict: bool) -> None:
    """A subgraph is not held `strict`, as it may be a branch for other shapes."""
    for node in graph.nodes:
        copy = _copy_alone(node)
        try:
            found.upgraded[node] = _type_through(copy, node, strict)
        except UnsupportedError:
            if not node.subgraphs or node.op not in OPERATORS:  # Else an inner node is to blame.
                found.unsupported.append(node)
        except ModelError as error:
            found.faults.append(str(error))
        for name, captured in node.capture_ranges().items():
            body, typed = node.attrs[name], copy.subgraphs.get(name)
            sources = [*node.inputs[captured], *(typed.inputs if typed else ())]
            for value, source in zip((*body.captures, *body.inputs), filter(None, sources)):
                value.type = source.type
            _type_nodes(body, found, strict=False)


def _type_through(copy: Node, node: Node, strict: bool) -> Graph:
    read = [index for index, value in enumerate(node.outputs) if value.readers]
    graph = Graph([], [copy.outputs[index] for index in read])
    upgrade(Model(graph, [], []))
    infer_graph(graph, strict=strict)
    for index, value in zip(read, graph.outputs):
        node.outputs[index].type = value.type
    return graph


def _copy_alone(node: Node) -> Node:
    """A copy that reads stand-ins for the node's inputs, and has subgraphs of its own."""
    copy = Copier().copy_node(node, [value and stand_in(value) for value in node.inputs])
    copy.name = node.title
    return copy
