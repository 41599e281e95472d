"""One forward walk that infers, merges and simplifies each node in turn.

Half of an exported transformer is shape arithmetic that repeats from layer to layer. When a node
is reached its inputs are already final, so a repeat is recognised before any work is spent on it,
and nothing has to be run to a fixed point.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from pyonnx.ir import Graph, Node, Unknown, Value
from pyonnx.ops import OPERATORS
from pyonnx.passes.simplifications.equality import ConstantPool, node_key
from pyonnx.passes.simplifications.sources import SizeSources
from pyonnx.shapes import infer_node

MERGING = "merge_duplicates"

Replacement = Value | Sequence[Value] | None
Rewrite = Callable[[Node, "Sweep"], Replacement]


class Simplification(NamedTuple):
    name: str
    ops: Collection[str]  # Empty for any.
    rewrite: Rewrite


def simplification(*ops: str) -> Callable[[Rewrite], Simplification]:
    """Declare a rule: given a typed node, it returns values equal to its outputs, or None.

    Letting `Unknown` escape is the same as returning None. The nodes that a rule makes are
    simplified in turn, but only by the other rules, so rules can't loop.
    """
    return lambda rewrite: Simplification(rewrite.__name__, ops, rewrite)


class Sweep:
    """The state of one walk over one graph."""

    def __init__(
        self, rules: Sequence[Simplification], disabled: Collection[str], portable: bool
    ) -> None:
        self.portable = portable
        self.sources = SizeSources()
        self.folded_growth = 0
        self._rules = [rule for rule in rules if rule.name not in disabled]
        self._disabled = disabled
        self._rules_by_op: dict[str, list[Simplification]] = {}
        self._active: set[str] = set()
        self._pool = None if MERGING in disabled else ConstantPool()
        self._computed: dict[Hashable, Sequence[Value]] = {}
        self._final: dict[Value, Value] = {}
        self._kept: list[Node] = []

    def run(self, graph: Graph) -> None:
        """Simplify a tidy graph and its subgraphs, and leave them tidy and typed."""
        for value in (*graph.inputs, *graph.captures):
            self.sources.settle(value)
        for node in graph.nodes:
            self._visit(node)
        self._rewire(graph.result)
        graph.nodes = _with_early_shapes(self._kept)
        graph.tidy()

    def inline(self, graph: Graph, captured: Iterable[Value | None]) -> list[Value]:
        """Take over the nodes of a subgraph that has no inputs, and give its outputs."""
        self._final.update(
            (inner, outer) for inner, outer in zip(graph.captures, captured) if outer
        )
        for node in graph.nodes:
            self._visit(node)
        return [self._resolve(value) for value in graph.outputs]

    def _resolve(self, value: Value) -> Value:
        final = self._final.get(value)
        if final is None:
            pool = None if value.constant is None else self._pool
            final = self._final[value] = value if pool is None else pool.share(value)
        return final

    def _rewire(self, node: Node) -> None:
        inputs = tuple([value and self._resolve(value) for value in node.inputs])
        if inputs != node.inputs:
            node.set_inputs(inputs)

    def _visit(self, node: Node) -> None:
        self._rewire(node)
        if self._pool is None or not OPERATORS[node.op].pure:
            results = self._simplify(node)
        else:
            key = node_key(node)
            results = self._computed.get(key) or self._simplify(node)
            self._computed[key] = results
        for old, new in zip(node.outputs, results):
            self._final[old] = new
            new.name = new.name or old.name

    def _simplify(self, node: Node) -> Sequence[Value]:
        infer_node(node)
        for rule in self._rules_for(node.op):
            try:
                made = None if rule.name in self._active else rule.rewrite(node, self)
            except Unknown:
                continue
            if made is not None:
                return self._adopt([made] if isinstance(made, Value) else made, rule, node)
        if node.attrs and node.subgraphs:
            for subgraph in node.subgraphs.values():
                Sweep(self._rules, self._disabled, self.portable).run(subgraph)
            keep_captures(node, lambda inner, _: bool(inner.readers))
        self.sources.record(node)
        self._kept.append(node)
        return node.outputs

    def _rules_for(self, op: str) -> list[Simplification]:
        if op not in self._rules_by_op:
            self._rules_by_op[op] = [rule for rule in self._rules if op in (rule.ops or (op,))]
        return self._rules_by_op[op]

    def _adopt(self, made: Sequence[Value], rule: Simplification, old: Node) -> list[Value]:
        self._active.add(rule.name)
        for value in made:
            self._visit_new(value, old.name)
        self._active.remove(rule.name)
        return [self._resolve(value) for value in made]

    def _visit_new(self, value: Value, name: str) -> None:
        node = value.producer
        if node is not None and value not in self._final:
            node.name = name
            for operand in filter(None, node.inputs):
                self._visit_new(operand, name)
            self._visit(node)


def keep_captures(node: Node, is_kept: Callable[[Value, Value], bool]) -> None:
    """Narrow a node's captures; `is_kept` sees each placeholder, and the value that feeds it."""
    inputs = list(node.operands)
    for name, captured in node.capture_ranges().items():
        graph: Graph = node.attrs[name]
        pairs = zip(graph.captures, filter(None, node.inputs[captured]))
        kept = {inner: outer for inner, outer in pairs if is_kept(inner, outer)}
        graph.captures = list(kept)
        inputs += kept.values()
    node.set_inputs(inputs)


def _with_early_shapes(nodes: Sequence[Node]) -> list[Node]:
    """Each Shape node directly after its input is made, so that it keeps no tensor alive."""
    readers: dict[Node | None, list[Node]] = {}
    for node in nodes:
        if node.op == "Shape" and node.inputs[0] is not None:
            readers.setdefault(node.inputs[0].producer, []).append(node)
    ordered = readers.get(None, [])
    for node in nodes:
        ordered.append(node)
        ordered += readers.get(node, ())
    return list(dict.fromkeys(ordered))
