"""Graphs, nodes and values.

A graph is whatever its outputs depend on. To rewrite one, make new nodes, call `replace_with` on
the old values, and `tidy` the graph once at the end of the pass.

Subgraphs are closed. What a subgraph reads from outside is a placeholder in its `captures`, fed
by an extra input of the node that holds it. So a capture is an ordinary use, a graph output is a
use by the graph's `result` node, and no pass has to look across scopes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from pyonnx.errors import ModelError
from pyonnx.ir.dtypes import as_array
from pyonnx.ir.types import Array, DType, TensorType, Type

_NOTHING_KNOWN = TensorType()


class Value:
    """A graph input, a constant or one output of a node.

    Names are for people: they may be empty or repeat. `type` holds only what was inferred or is
    checked at run time, never a file's `value_info`. A constant's array is never written to.
    `storage` is "fp16" or "bf16" for a float32 activation that its kernel should write in 16 bits.
    """

    __slots__ = ("constant", "name", "producer", "readers", "storage", "type")
    __array_ufunc__ = None  # Makes `array * value` build a node.

    def __init__(self, name: str = "", type: Type = _NOTHING_KNOWN) -> None:
        self.name = name
        self.type = type
        self.storage = "fp32"
        self.constant: Array | None = None
        self.producer: Node | None = None
        self.readers: dict[Node, None] = {}  # An ordered set.

    @property
    def tensor(self) -> TensorType:
        """The type as a tensor; of a sequence, map or optional it knows nothing."""
        return self.type if isinstance(self.type, TensorType) else _NOTHING_KNOWN

    def replace_with(self, new: Value) -> None:
        """Make every reader read `new`, which must not depend on this value."""
        if new is self:
            return
        for reader in self.readers:
            reader.inputs = tuple(new if value is self else value for value in reader.inputs)
            new.readers[reader] = None
        self.readers = {}
        new.name = new.name or self.name
        if self.producer is not None:
            self.producer.detach_if_unread()

    def like(self, other: Value | Array | float) -> Value:
        """`other` as a value of this one's dtype."""
        if isinstance(other, Value):
            return other
        if self.tensor.dtype is not None:
            return constant(np.asarray(other, self.tensor.dtype))
        return Node("CastLike", (constant(other), self)).output

    def __add__(self, other: Value | Array | float) -> Value:
        return Node("Add", (self, self.like(other))).output

    def __sub__(self, other: Value | Array | float) -> Value:
        return Node("Sub", (self, self.like(other))).output

    def __mul__(self, other: Value | Array | float) -> Value:
        return Node("Mul", (self, self.like(other))).output

    def __truediv__(self, other: Value | Array | float) -> Value:
        return Node("Div", (self, self.like(other))).output

    def __rsub__(self, other: Array | float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: Array | float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return Node("Neg", (self,)).output

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"<Value {self.name!r} {self.type}>"


def constant(data: Any, name: str = "", dtype: DType | None = None) -> Value:
    """Weights may stand for their values in a wider `dtype`, which saves a copy before packing."""
    array = as_array(data)
    kind = TensorType.of(array)
    value = Value(name, kind if dtype is None or dtype == array.dtype else kind.with_dtype(dtype))
    value.constant = array
    return value


class Node:
    """One use of an operator.

    `op` is qualified by any domain but the standard one: `Conv`, `ai.onnx.ml.ZipMap`. An omitted
    input is None. Attributes are ints, floats, strs, arrays, types, graphs, or tuples of these.
    `opset` is the version that the file asked for, and None once the node has the newest form.
    `precision` is how narrow its kernel may make the weights and operands of a float32 node.
    """

    __slots__ = ("attrs", "inputs", "name", "op", "opset", "outputs", "precision")

    def __init__(
        self,
        op: str,
        inputs: Iterable[Value | None],
        attrs: dict[str, Any] | None = None,
        n_outputs: int = 1,
        name: str = "",
        opset: int | None = None,
    ) -> None:
        self.op = op
        self.name = name
        self.opset = opset
        self.precision = "fp32"
        self.attrs = attrs or {}
        self.inputs: tuple[Value | None, ...] = ()
        self.set_inputs(inputs)
        self.outputs = tuple(Value() for _ in range(n_outputs))
        for value in self.outputs:
            value.producer = self

    @property
    def op_type(self) -> str:
        return self.op.rpartition(".")[2]

    @property
    def domain(self) -> str:
        return self.op.rpartition(".")[0]

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {name: attr for name, attr in self.attrs.items() if isinstance(attr, Graph)}

    @property
    def operands(self) -> tuple[Value | None, ...]:
        """The inputs that the operator declares, without those that feed captures."""
        captured = sum(len(graph.captures) for graph in self.subgraphs.values())
        return self.inputs[: len(self.inputs) - captured]

    def capture_ranges(self) -> dict[str, slice]:
        """For each subgraph attribute, which of `inputs` feed its captures."""
        ranges, start = {}, len(self.operands)
        for name, graph in self.subgraphs.items():
            ranges[name] = slice(start, start + len(graph.captures))
            start += len(graph.captures)
        return ranges

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def set_inputs(self, inputs: Iterable[Value | None]) -> None:
        new = tuple(inputs)
        for value in self.inputs:
            if value is not None:
                value.readers.pop(self, None)
        self.inputs = new
        for value in new:
            if value is not None:
                value.readers[self] = None

    def is_read(self) -> bool:
        return any(value.readers for value in self.outputs)

    def detach_if_unread(self) -> None:
        """Take this node, and all that only it needed, out of the use lists."""
        pending = [self]
        while pending:
            node = pending.pop()
            if node.inputs and not node.is_read():
                pending += node.producers()
                node.set_inputs(())

    def producers(self) -> list[Node]:
        return [v.producer for v in self.inputs if v is not None and v.producer is not None]

    @property
    def title(self) -> str:
        """What users know it by: its name, or for want of one that of its first output."""
        return self.name or self.output.name

    def describe(self) -> str:
        """How error messages name this node."""
        name = self.name or next((value.name for value in self.outputs if value.name), "")
        return f"node {name!r} ({self.op})" if name else f"a {self.op} node"

    def __repr__(self) -> str:
        return f"<{self.describe()}>"


class Graph:
    """`nodes` is complete, live and in running order after `tidy`; rewrites leave it stale."""

    def __init__(
        self,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        nodes: Sequence[Node] = (),
        captures: Sequence[Value] = (),
        name: str = "",
    ) -> None:
        self.name = name
        self.inputs = list(inputs)
        self.captures = list(captures)
        self.declared_inputs: list[Type] = []  # A subgraph's, for the rank of a Loop's counter.
        self.declared_outputs: list[Type] = []  # A subgraph's, for a Loop or Scan of no trips.
        self.result = Node("Result", outputs, n_outputs=0)
        self.nodes = list(nodes)
        self.tidy()

    @property
    def outputs(self) -> list[Value]:
        return [value for value in self.result.inputs if value is not None]

    def tidy(self) -> None:
        """Drop dead nodes, and put each new one before its first reader; keep the order else."""
        live = {self.result}
        pending = [self.result]
        while pending:
            for value in pending.pop().inputs:
                if value is not None and value.producer and value.producer not in live:
                    live.add(value.producer)
                    pending.append(value.producer)
        self.nodes = _in_running_order([*(n for n in self.nodes if n in live), self.result])[:-1]
        for value in self.values():
            if not live.issuperset(value.readers):
                value.readers = {reader: None for reader in value.readers if reader in live}

    def constants(self) -> list[Value]:
        inputs = (value for node in (*self.nodes, self.result) for value in node.inputs)
        return list({v: None for v in inputs if v is not None and v.constant is not None})

    def values(self) -> Iterator[Value]:
        yield from self.inputs
        yield from self.captures
        yield from self.constants()
        for node in self.nodes:
            yield from node.outputs

    def walk(self) -> Iterator[Graph]:
        """This graph, then its subgraphs at every depth. Each may be rewritten as it is yielded."""
        yield self
        for node in self.nodes:
            if node.attrs:
                for subgraph in node.subgraphs.values():
                    yield from subgraph.walk()

    def all_nodes(self) -> list[Node]:
        """Those of its subgraphs too."""
        return [node for graph in self.walk() for node in graph.nodes]


def _in_running_order(roots: Iterable[Node]) -> list[Node]:
    placed: dict[Node, None] = {}
    waiting: set[Node] = set()
    for root in roots:
        stack = [root]
        while stack:
            node = stack[-1]
            missing = [] if node in placed else [p for p in node.producers() if p not in placed]
            if not missing:
                placed[stack.pop()] = None
            elif node in waiting:
                raise ModelError(f"the graph has a cycle through {node.describe()}")
            else:
                waiting.add(node)
                stack += reversed(missing)
    return list(placed)
