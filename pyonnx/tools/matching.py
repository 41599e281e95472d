"""Pairing the nodes of two graphs by what they compute and how they are joined.

Nodes that can be told from all others are paired first, and pairs then spread along the edges,
on ever weaker evidence. Names only break ties at the end, so renaming changes nothing.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from pyonnx.ir import Array, Graph, Node, Value
from pyonnx.ir.storage import release_pages
from pyonnx.ops import OPERATORS

_Key: TypeAlias = Callable[[Node], Hashable]


class Fingerprints:
    """Hashable stand-ins for attributes and weights, equal just where those are."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[Array, Hashable]] = {}  # Holding an array reserves its id.

    def of(self, item: Any) -> Hashable:
        if isinstance(item, np.ndarray):
            if id(item) not in self._digests:
                self._digests[id(item)] = item, (item.dtype, item.shape, _digest(item))
            return self._digests[id(item)][1]
        if isinstance(item, tuple) and item and isinstance(item[0], np.ndarray):
            return tuple(map(self.of, item))
        return Graph if isinstance(item, Graph) else repr(item)  # Unlike NaN, "nan" equals itself.


def _digest(array: Array) -> bytes:
    if array.dtype.hasobject:
        return hashlib.sha256(ascii(array.tolist()).encode()).digest()
    digest = hashlib.sha256(array.ravel().view(np.uint8).data).digest()
    release_pages(array)
    return digest


def attributes(node: Node) -> dict[str, Any]:
    """The node's own, and the defaults that its version of the operator has for the rest."""
    if node.op not in OPERATORS:
        return node.attrs
    operator = OPERATORS[node.op]
    attrs = {**(operator.expansion(node.opset) or operator.form).defaults, **node.attrs}
    return {name: attr for name, attr in attrs.items() if attr is not None}


class Matching:
    """`nodes` and `values` lead from the old graph to the new. Constants are never paired.

    `inputs` and `outputs` are the pairs of values that the caller knows to correspond.
    """

    def __init__(
        self,
        old: Graph,
        new: Graph,
        inputs: Iterable[tuple[Value, Value]],
        outputs: Iterable[tuple[Value, Value]],
        fingerprints: Fingerprints,
    ) -> None:
        self.nodes: dict[Node, Node] = {}
        self.values = dict(inputs)
        self._old, self._new, self._outputs = old, new, list(outputs)
        self._unpaired = {*old.nodes, *new.nodes}
        content = {node: _content(node, fingerprints) for node in self._unpaired}.__getitem__

        self._pair_distinct(self._histories(content).__getitem__)
        self._pair_distinct(content)
        self._spread(content)
        self._spread(_operator)
        self._pair_distinct(lambda node: (node.op, node.title))
        self._spread(_operator)
        for key in (content, _operator):
            self._pair_twins(key)
        self._pair_twins(lambda node: None)  # One operator in the place of another.

    def _histories(self, content: _Key) -> dict[Node, int]:
        """For each node, a hash of all the computation that leads up to it."""
        of_value: dict[Value | None, Hashable] = {}
        for index, pair in enumerate(self.values.items()):
            of_value |= dict.fromkeys(pair, index)
        of_node = {}
        for node in (*self._old.nodes, *self._new.nodes):
            of_node[node] = hash((content(node), *map(of_value.get, node.inputs)))
            of_value |= {value: (of_node[node], i) for i, value in enumerate(node.outputs)}
        return of_node

    def _pair(self, old: Node, new: Node) -> None:
        self.nodes[old] = new
        self.values.update(zip(old.outputs, new.outputs))
        self._unpaired -= {old, new}

    def _groups(self, nodes: Iterable[Node], key: _Key) -> dict[Hashable, list[Node]]:
        groups = defaultdict(list)
        for node in filter(self._unpaired.__contains__, nodes):
            groups[key(node)].append(node)
        return groups

    def _distinct(
        self, old: Iterable[Node], new: Iterable[Node], key: _Key
    ) -> Iterator[tuple[Node, Node]]:
        """The pairs of unpaired nodes whose key no other one on either side has."""
        others = self._groups(new, key)
        for value, group in self._groups(old, key).items():
            if len(group) == len(others[value]) == 1:
                yield group[0], others[value][0]

    def _pair_distinct(self, key: _Key) -> None:
        for pair in self._distinct(self._old.nodes, self._new.nodes, key):
            self._pair(*pair)

    def _spread(self, key: _Key) -> None:
        """Pair the producers and the readers of values that correspond, where their keys agree."""
        pending = deque([*self._outputs, *self.values.items()])
        for old, new in self.nodes.items():
            pending += _input_pairs(old, new)
        while pending:
            a, b = pending.popleft()
            producers = ([value.producer] if value.producer else [] for value in (a, b))
            for olds, news in (producers, (a.readers, b.readers)):
                for old, new in self._distinct(olds, news, key):
                    self._pair(old, new)
                    pending += (*_input_pairs(old, new), *zip(old.outputs, new.outputs))

    def _pair_twins(self, key: _Key) -> None:
        """Pair, in order, nodes that read the same values, even if several do."""

        def place(node: Node, inputs: Iterable[Value | None]) -> Hashable:
            return key(node), *(value for value in inputs if value and value.constant is None)

        others = self._groups(self._new.nodes, lambda node: place(node, node.inputs))
        for old in filter(self._unpaired.__contains__, self._old.nodes):
            if twins := others[place(old, (v and self.values.get(v, v) for v in old.inputs))]:
                self._pair(old, twins.pop(0))


def _content(node: Node, fingerprints: Fingerprints) -> int:
    attrs = frozenset((name, fingerprints.of(attr)) for name, attr in attributes(node).items())
    constants = (fingerprints.of(value and value.constant) for value in node.operands)
    return hash((node.op, attrs, *constants))


def _operator(node: Node) -> str:
    return node.op


def _input_pairs(old: Node, new: Node) -> list[tuple[Value, Value]]:
    return [(a, b) for a, b in zip(old.inputs, new.inputs) if a and b]
