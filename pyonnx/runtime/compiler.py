"""From a graph to a Program: a step for each node, a slot for each value, and when to free it."""

from __future__ import annotations

import functools
import gc
from collections import Counter
from collections.abc import Iterable

import numpy as np

from pyonnx.ir import Array, Graph, Node, Value
from pyonnx.ir.storage import WORTH_MAPPING, release_pages, views_a_file
from pyonnx.ops import OPERATORS, traits_of
from pyonnx.ops.core.bodies import Signature
from pyonnx.ops.core.custom import CUSTOM
from pyonnx.ops.core.tables import NodeForm
from pyonnx.runtime.backend import Lowered, Target
from pyonnx.runtime.program import OMITTED, Instruction, Program
from pyonnx.runtime.sharing import UNPACKED, shared


def compile_graph(
    graph: Graph, target: Target, *, nested: bool = False, consume: bool = False
) -> Program:
    """The Program keeps no reference to the graph, nor to weights that its steps have packed.

    With `consume`, the graph loses each weight once that is packed, and is of no use afterwards.
    """
    if consume and not nested:
        gc.collect(0)  # Nodes that the passes dropped are cycles, and hold weights too.
    natives = _lowered(graph, target, consume)
    absorbed = {node: native.absorbed if native else () for node, native in natives.items()}
    nodes, last_reader = _needed(graph, absorbed)
    escaping = set() if nested else _escaping(graph)
    slots = _Slots()
    inputs = slots.assign([*graph.inputs, *graph.captures])

    compile_body = functools.partial(compile_graph, target=target, nested=True, consume=consume)
    instructions = []
    for node in nodes:
        native = natives[node]
        read = [None if i in absorbed[node] else value for i, value in enumerate(node.inputs)]
        operands, outputs = tuple(map(slots.find, read)), slots.assign(node.outputs)
        ending = (v for v in (*read, *node.outputs) if v and last_reader.get(v, node) is node)
        instructions.append(
            Instruction(
                name=node.title,
                op=_operator_type(node),
                label=node.describe(),
                kernel=native.kernel if native else "numpy",
                step=native.step if native else None,
                form=NodeForm(OPERATORS[node.op].form),
                attrs={k: v for k, v in node.attrs.items() if not isinstance(v, Graph)},
                inputs=operands,
                outputs=outputs,
                releases=slots.free(ending),
                escapes=node in escaping,
                absorbed={i: _stand_in(value) for i in absorbed[node] if (value := node.input(i))},
                bodies={
                    name: (compile_body(node.attrs[name]), captured)
                    for name, captured in node.capture_ranges().items()
                },
            )
        )
        if instructions[-1].bodies and (whole := target.lower_nested(instructions[-1])):
            instructions[-1] = instructions[-1]._replace(step=whole.step, kernel=whole.kernel)
    outputs = tuple(map(slots.find, graph.outputs))
    plan = target.plan(instructions, slots.constants, slots.count)
    return Program(tuple(instructions), plan, inputs, outputs, Signature.of(graph))


def _lowered(graph: Graph, target: Target, consume: bool) -> dict[Node, Lowered | None]:
    uses = Counter(value for node in (*graph.nodes, graph.result) for value in node.inputs)
    natives = {}
    for node in graph.nodes:
        native = natives[node] = target.lower(node)
        if consume and native is not None and native.absorbed:
            _end_uses(list(map(node.input, native.absorbed)), uses)
    return natives


def _end_uses(values: list[Value | None], uses: Counter[Value | None]) -> None:
    """Drop the constants that nothing else reads, also behind nodes that then needn't run."""
    while values:
        value = values.pop()
        uses[value] -= 1
        if value is not None and not uses[value]:
            value.constant, value.type = None, value.tensor.without_contents()
            if value.producer and not any(uses[output] for output in value.producer.outputs):
                values += value.producer.inputs


def _operator_type(node: Node) -> str:
    return node.attrs["call"].name.rpartition(".")[2] if node.op == CUSTOM else node.op_type


def _needed(
    graph: Graph, absorbed: dict[Node, tuple[int, ...]]
) -> tuple[list[Node], dict[Value, Node]]:
    """The nodes that must run, given what was packed, and the last reader of each value."""
    last_reader = dict.fromkeys(graph.outputs, graph.result)
    nodes = []
    for node in reversed(graph.nodes):
        if any(value in last_reader for value in node.outputs):
            nodes.append(node)
            for index, value in enumerate(node.inputs):
                if value is not None and index not in absorbed[node]:
                    last_reader.setdefault(value, node)
    return nodes[::-1], last_reader


def _escaping(graph: Graph) -> set[Node]:
    nodes = set()
    for output in graph.outputs:
        value: Value | None = output
        while value is not None and value.producer is not None and value.producer not in nodes:
            nodes.add(value.producer)
            value = value.producer.inputs[0] if traits_of(value.producer.op).view else None
    return nodes


def _stand_in(value: Value) -> Array:
    shape = [dim if isinstance(dim, int) else 1 for dim in value.tensor.dims]
    return np.broadcast_to(np.zeros((), value.tensor.dtype), shape)


class _Slots:
    def __init__(self) -> None:
        self.count = 0
        self.constants: list[Array] = []
        self._slots: dict[Value, int] = {}
        self._unused: list[int] = []

    def assign(self, values: Iterable[Value]) -> tuple[int, ...]:
        """Successive slots for new values."""
        values = list(values)
        if len(values) == 1 and self._unused:
            slots: tuple[int, ...] = (self._unused.pop(),)
        else:
            slots = tuple(range(self.count, self.count + len(values)))
            self.count += len(values)
        self._slots.update(zip(values, slots))
        return slots

    def find(self, value: Value | None) -> int:
        if value is None:
            return OMITTED
        if value not in self._slots:
            self._slots[value] = -2 - len(self.constants)
            array = _usable_constant(value)
            self.constants.append(shared([array], UNPACKED, lambda: array))
        return self._slots[value]

    def free(self, values: Iterable[Value]) -> tuple[int, ...]:
        slots = tuple({slot for value in values if (slot := self._slots[value]) >= 0})
        self._unused += slots
        return slots


def _usable_constant(value: Value) -> Array:
    """The array, aligned and of its dtype. Only lookups read misaligned tables."""
    array = value.constant
    assert array is not None
    array = array.astype(value.tensor.dtype, copy=False)
    is_usable = array.flags.aligned or (
        array.ndim > 1
        and all(traits_of(n.op).looks_up and value not in n.inputs[1:] for n in value.readers)
    )
    if is_usable and (array.nbytes >= WORTH_MAPPING or not views_a_file(array)):
        return array
    copy = array.copy()
    release_pages(array)
    return copy
