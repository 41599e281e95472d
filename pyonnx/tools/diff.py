"""How two models differ, whatever their nodes and values are called."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyonnx.ir import Array, Graph, Model, Node, Port, TensorType, Type, Value
from pyonnx.ir.printer import format_attribute
from pyonnx.passes.outputs import freeze_defaults
from pyonnx.tools.inputs import type_inputs
from pyonnx.tools.inspect import describe_file, named_opsets
from pyonnx.tools.matching import Fingerprints, Matching, attributes
from pyonnx.tools.survey import survey

_Pairs: TypeAlias = list[tuple[Value, Value]]

KINDS = ("interface", "opset", "node", "connection", "attribute", "weight", "shape")
LABEL = "label"  # The kind of a difference that changes no result: a port's name, or metadata.
_ABSENT = "absent"
_BLOCK = 1 << 20  # Elements compared at a time, which bounds the temporaries.


class Difference(NamedTuple):
    kind: str
    where: str  # In the old model's names, unless only the new one has it.
    old: str
    new: str
    detail: str = ""


def diff(old: Model, new: Model) -> list[Difference]:
    """The differences, by kind and then in running order. Types the models as it goes."""
    for model in (old, new):
        freeze_defaults(model)
        type_inputs(model, {})
        survey(model.graph)
    comparison = _Comparison()
    comparison.entries("opset", "", _used_opsets(old), _used_opsets(new))
    comparison.entries(LABEL, "", _labels(old), _labels(new))
    inputs = comparison.ports("input", old.inputs, new.inputs)
    outputs = comparison.ports("output", old.outputs, new.outputs)
    comparison.graphs(
        old.graph,
        new.graph,
        [(old.graph.inputs[i], new.graph.inputs[j]) for i, j in inputs],
        {
            f"output {old.outputs[i].name!r}": (old.graph.outputs[i], new.graph.outputs[j])
            for i, j in outputs
        },
    )
    return sorted(comparison.found, key=lambda found: (*KINDS, LABEL).index(found.kind))


def _used_opsets(model: Model) -> dict[str, int]:
    used = {node.domain or "ai.onnx" for node in model.graph.all_nodes()}
    return {domain: opset for domain, opset in named_opsets(model).items() if domain in used}


def _labels(model: Model) -> dict[str, Any]:
    labels = describe_file(model)
    properties = labels.pop("properties")
    return labels | {f"property {name!r}": text for name, text in properties.items()}


class _Comparison:
    def __init__(self) -> None:
        self.found: list[Difference] = []
        self._fingerprints = Fingerprints()

    def entries(
        self, kind: str, owner: str, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> None:
        for name in {**old, **new}:
            a, b = old.get(name), new.get(name)
            if self._fingerprints.of(a) != self._fingerprints.of(b):
                self._add(kind, f"{name}{owner}", _spell(a), _spell(b), _element_changes(a, b))

    def ports(self, side: str, old: list[Port], new: list[Port]) -> list[tuple[int, int]]:
        """The indices of the ports that correspond: by name, and the rest in order."""
        olds, news = ({port.name: i for i, port in enumerate(ports)} for ports in (old, new))
        pairs = [(i, news[name]) for name, i in olds.items() if name in news]
        if [j for _, j in pairs] != sorted(j for _, j in pairs):
            kind = "interface" if side == "output" else LABEL  # Outputs come back as a list.
            self._add(kind, f"the order of {side}s", ", ".join(olds), ", ".join(news))
        lost, gained = [n for n in olds if n not in news], [n for n in news if n not in olds]
        for a, b in itertools.zip_longest(lost, gained):
            if b is None:
                self._add("interface", f"{side} {a!r}", old[olds[a]].type, _ABSENT)
            elif a is None:
                self._add("interface", f"{side} {b!r}", _ABSENT, new[news[b]].type)
            else:
                self._add(LABEL, f"the name of {side} {olds[a]}", repr(a), repr(b))
                pairs.append((olds[a], news[b]))
        for i, j in pairs:
            if _outline(old[i].type) != _outline(new[j].type):
                self._add("interface", f"{side} {old[i].name!r}", old[i].type, new[j].type)
        return pairs

    def graphs(
        self, old: Graph, new: Graph, inputs: _Pairs, outputs: Mapping[str, tuple[Value, Value]]
    ) -> None:
        matching = Matching(old, new, inputs, outputs.values(), self._fingerprints)
        for node in old.nodes:
            if node in matching.nodes:
                self._nodes(node, matching.nodes[node], matching)
            else:
                self._add("node", node.describe(), node.op, _ABSENT)
        paired = set(matching.nodes.values())
        for node in itertools.filterfalse(paired.__contains__, new.nodes):
            self._add("node", node.describe(), _ABSENT, node.op)
        for where, (a, b) in outputs.items():
            self._operands(where, a, b, matching)

    def _nodes(self, old: Node, new: Node, matching: Matching) -> None:
        where = old.describe()
        if old.op != new.op:
            self._add("node", where, old.op, new.op)
        else:
            self.entries("attribute", f" of {where}", attributes(old), attributes(new))
            if len(old.outputs) != len(new.outputs):  # Even an unread one changes what Split gives.
                counts = len(old.outputs), len(new.outputs)
                self._add("attribute", f"the number of outputs of {where}", *counts)
        for index, (a, b) in enumerate(itertools.zip_longest(old.operands, new.operands)):
            self._operands(f"input {index} of {where}", a, b, matching)
        for index, (a, b) in enumerate(zip(old.outputs, new.outputs)):
            if _conflict(a.tensor, b.tensor):
                self._add("shape", f"output {index} of {where}", a.type, b.type)
        for name in filter(new.subgraphs.__contains__, old.subgraphs):
            self._subgraphs(name, old, new, matching)

    def _subgraphs(self, name: str, old: Node, new: Node, matching: Matching) -> None:
        a, b, where = old.attrs[name], new.attrs[name], f"{name} of {old.describe()}"
        sizes = [f"{len(body.inputs)} inputs, {len(body.outputs)} outputs" for body in (a, b)]
        if sizes[0] != sizes[1]:
            self._add("attribute", where, *sizes)
        placeholders = dict(_captures(new, name))
        inputs = [
            (inner, placeholders[matching.values[outer]])
            for outer, inner in _captures(old, name)
            if matching.values.get(outer) in placeholders
        ]
        outputs = {f"output {i} of {where}": p for i, p in enumerate(zip(a.outputs, b.outputs))}
        self.graphs(a, b, [*zip(a.inputs, b.inputs), *inputs], outputs)

    def _operands(
        self, where: str, old: Value | None, new: Value | None, matching: Matching
    ) -> None:
        if old and new and old.constant is not None and new.constant is not None:
            if self._fingerprints.of(old.constant) != self._fingerprints.of(new.constant):
                spelled = format_attribute(old.constant), format_attribute(new.constant)
                changes = _element_changes(old.constant, new.constant)
                self._add("weight", f"{old.name!r}, {where}", *spelled, changes)
        elif (old and matching.values.get(old, old)) is not new:
            self._add("connection", where, _source(old), _source(new))

    def _add(self, kind: str, where: str, *sides: object) -> None:
        self.found.append(Difference(kind, where, *map(str, sides)))


def _captures(node: Node, name: str) -> Iterator[tuple[Value, Value]]:
    """Each outer value that a subgraph reads, with its placeholder inside."""
    return zip(filter(None, node.inputs[node.capture_ranges()[name]]), node.attrs[name].captures)


def _spell(attr: Any) -> str:
    if isinstance(attr, float):  # In full, or two that differ might look the same.
        return repr(attr).removesuffix(".0")
    return _ABSENT if attr is None else format_attribute(attr)


def _source(value: Value | None) -> str:
    if value is None:
        return _ABSENT
    origin = "input" if value.constant is None else "constant"
    return f"{value.name!r} ({value.producer.op if value.producer else origin})"


def _outline(kind: Type) -> object:
    """The type without the names of its free sizes."""
    if not isinstance(kind, TensorType):
        return str(kind)
    return str(kind.dtype), kind.shape and [d if isinstance(d, int) else None for d in kind.shape]


def _conflict(old: TensorType, new: TensorType) -> bool:
    """Whether the types differ in something that is known of both."""
    if old.dtype is not None and new.dtype is not None and old.dtype != new.dtype:
        return True
    if old.shape is None or new.shape is None:
        return False
    sizes = zip(old.shape, new.shape)
    return old.rank != new.rank or any(a != b for a, b in sizes if type(a) is type(b) is int)


def _element_changes(old: Any, new: Any) -> str:
    """How far two lists or arrays of one shape are apart."""
    if not isinstance(old, np.ndarray | tuple) or not isinstance(new, np.ndarray | tuple):
        return ""
    if any(isinstance(x, tuple) and x and isinstance(x[0], np.ndarray) for x in (old, new)):
        return ""
    a, b = (np.asarray(x, object if _is_text(x) else None) for x in (old, new))
    if a.shape != b.shape:
        return ""
    if a.dtype.hasobject or b.dtype.hasobject:
        return f"{np.count_nonzero(a != b):,} of {a.size:,} elements differ"
    count, largest = 0, 0.0
    wide: type = complex if "c" in (a.dtype.kind, b.dtype.kind) else float
    if a.dtype == b.dtype and a.dtype in (np.int64, np.uint64):
        wide = object  # A float would round them.
    for x, y in zip(_blocks(a, wide), _blocks(b, wide)):
        changed = (x != y) & ((x == x) | (y == y))
        count += int(np.count_nonzero(changed))
        largest = np.abs(x[changed] - y[changed]).max(initial=largest)
    return f"{count:,} of {a.size:,} elements differ, by at most {largest:.3g}"


def _is_text(attr: Array | tuple[Any, ...]) -> bool:
    return isinstance(attr, tuple) and any(isinstance(item, str) for item in attr[:1])


def _blocks(array: Array, wide: type) -> Iterable[Array]:
    flat = array.ravel()
    return (flat[start : start + _BLOCK].astype(wide) for start in range(0, flat.size, _BLOCK))
