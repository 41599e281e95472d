"""The nodes that the user keeps in float32, followed through the rewrites that replace them."""

from __future__ import annotations

from collections.abc import Collection

from pyonnx.errors import InputError
from pyonnx.ir import Graph, Node
from pyonnx.ops import OPERATORS
from pyonnx.passes.precision import policy


class Kept:
    """Made before a graph is optimised, and asked afterwards.

    A rewrite hands a value's name on to its replacement. So the work of a node that is gone is
    done by the new nodes just before the first names downstream of it that are left.
    """

    def __init__(self, graph: Graph, names: Collection[str]) -> None:
        self._names = frozenset(names)
        nodes = graph.all_nodes() if names else []
        known = {name.rpartition(".")[2] for name in (OPERATORS if names else ())}.union(
            *map(_labels, nodes)
        )
        if unknown := self._names - known:
            raise InputError(
                f"keep_float32 has {', '.join(sorted(map(repr, unknown)))}, which is neither the "
                "name of a node in this model nor an operator type; `pyonnx inspect` lists both"
            )
        self._results = [v.name for node in nodes if self._is_named(node) for v in node.outputs]
        self._successors: dict[str, list[str]] = {}
        for value in (value for node in nodes for value in node.outputs if value.name):
            following = (output.name for reader in value.readers for output in reader.outputs)
            self._successors.setdefault(value.name, []).extend(following)

    def find(self, graph: Graph) -> set[Node]:
        """The nodes of the optimised graph that do any of the work of a kept one."""
        nodes = graph.all_nodes() if self._names else []
        left = self._first_left({value.name for node in nodes for value in node.outputs})
        pending = [node for node in nodes if any(value.name in left for value in node.outputs)]
        found: set[Node] = set()
        while pending:
            node = pending.pop()
            if node not in found:
                found.add(node)
                inner = (v for v in node.inputs if v and v.name not in self._successors)
                pending += (value.producer for value in inner if value.producer)
        return found.union(filter(self._is_named, nodes))

    def _is_named(self, node: Node) -> bool:
        return not self._names.isdisjoint(_labels(node))

    def _first_left(self, present: Collection[str]) -> set[str]:
        seen, pending = {""}, list(self._results)
        while pending:
            name = pending.pop()
            if name not in seen:
                seen.add(name)
                pending += () if name in present else self._successors[name]
        return seen.intersection(present) - {""}


def _labels(node: Node) -> set[str]:
    """A node without a name goes by that of its first output, as it does in messages."""
    name = node.title
    return {name, node.op, node.op_type, *policy.op_types(node)} - {""}
