"""What generation must know of a language model's graph, noted before the graph is let go."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pyonnx.ir import Graph, Model, Node, Port, TensorType, Value
from pyonnx.ops import having

IDS, MASK, POSITIONS = "input_ids", "attention_mask", "position_ids"
LOGITS, PAST, PRESENT = "logits", "past", "present"

_GROUP_QUERY = "com.microsoft.GroupQueryAttention"
_LAST_POSITIONS, _BIAS = 5, 10  # Among its inputs.
_LOOKUPS = ("Gather", "com.microsoft.GatherBlockQuantized")
_KEEPING_VALUES = ("Cast", "Expand", "Identity", *having("reshapes"))
_ANGLE_TABLES = {  # Which input is the table of cosines, with a row for each position.
    "RotaryEmbedding": 1,
    "com.microsoft.RotaryEmbedding": 2,
    _GROUP_QUERY: 7,
}
_MASKED_ATTENTION = ("Attention", "pyonnx.Attention")
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
_KEEPING_LENGTHS = (*_KEEPING_VALUES, "Gather", "Slice")
_MOST_TRIVIAL_LENGTH = 2  # A comparison up to this only tells a prompt from a single token.


class Lengths(enum.Enum):
    """How attention can be told that the sequences of a batch differ in length."""

    MASKED = enum.auto()  # By a mask over the padding before them.
    OWN = enum.auto()  # By the length of each; padding comes after them.
    EQUAL = enum.auto()  # In no way that is known.


class Decoder(NamedTuple):
    """A limit is None where the file doesn't reveal it."""

    inputs: list[Port]
    outputs: dict[str, TensorType]  # As inferred, in the model's order.
    vocabulary: int | None
    context: int | None
    lengths: Lengths
    rows_interact: bool  # Whether a token's numbers depend on the others that are in its pass.
    switches: frozenset[int]  # Lengths past which it may compute differently, as Phi-3 does.


def describe_decoder(model: Model, switches: frozenset[int]) -> Decoder | None:
    """None for a model without token ids, logits and a cache."""
    graph = model.graph
    names = {value: port.name for value, port in zip(graph.inputs, model.inputs)}
    results = [port.name for port in model.outputs]
    has_cache = any(name.startswith((PAST, PRESENT)) for name in (*names.values(), *results))
    if not has_cache or IDS not in names.values() or LOGITS not in results:
        return None
    outputs = {name: value.tensor for name, value in zip(results, graph.outputs)}
    limits = list(_limits(graph, names))
    vocabulary, context = (
        min((limit for name, limit in limits if name == kind), default=None)
        for kind in (IDS, POSITIONS)
    )
    nodes = graph.all_nodes()
    rows_interact = any(node.op == "DynamicQuantizeLinear" for node in nodes)
    return Decoder(
        model.inputs, outputs, vocabulary, context, _lengths(nodes), rows_interact, switches
    )


def length_switches(graph: Graph) -> frozenset[int]:
    """A decoder's `switches`, to be found before fusions hide its comparisons."""
    nodes = (node for node in graph.all_nodes() if node.op in _COMPARISONS)
    return frozenset(length for node in nodes for length in _switches(node))


def _switches(node: Node) -> Iterator[int]:
    """Where a comparison of the length with a number may change its answer.

    That is at the number or beside it, as it may be strict or not, and of a count or a position.
    """
    for measured, fixed in (node.inputs, node.inputs[::-1]):
        limit, offset = _whole_number(fixed), _offset_from_length(measured)
        if limit is not None and offset is not None and limit - offset > _MOST_TRIVIAL_LENGTH:
            yield from range(limit - offset - 1, limit - offset + 2)


def _offset_from_length(value: Value | None) -> int | None:
    """What was added to a size or a largest position to make this value, if it is one."""
    offset = 0
    while value is not None and (node := value.producer) is not None:
        if node.op in ("Shape", "Size", "ReduceMax", "ReduceSum"):
            return offset
        value = node.input(0)
        if node.op == "Add" and (added := _whole_number(value)) is not None:
            value, offset = node.input(1), offset + added
        elif node.op == "Add":  # Of a number, or of the cached tokens and the new ones.
            offset += _whole_number(node.input(1)) or 0
        elif node.op == "Sub" and (taken := _whole_number(node.input(1))) is not None:
            offset -= taken
        elif node.op not in _KEEPING_LENGTHS:
            return None
    is_scalar = value is not None and value.constant is None and value.tensor.shape in ((), (1,))
    return offset if is_scalar else None


def _whole_number(value: Value | None) -> int | None:
    """As `_integer`, but a float will do, since lengths are often compared as floats."""
    array = value.constant if value else None
    if array is not None and array.size == 1 and array.dtype.kind == "f":
        return int(array.item()) if array.item().is_integer() else None
    return _integer(value)


def _lengths(nodes: list[Node]) -> Lengths:
    """GroupQueryAttention sees padding only if it is given each length, or else a bias."""
    kinds = {
        (_is_counted(node.input(_LAST_POSITIONS)), node.input(_BIAS) is not None)
        for node in nodes
        if node.op == _GROUP_QUERY
    }
    if kinds == {(True, False)} and not any(node.op in _MASKED_ATTENTION for node in nodes):
        return Lengths.OWN
    return Lengths.MASKED if kinds <= {(False, True)} else Lengths.EQUAL


def _is_counted(lengths: Value | None) -> bool:
    """Whether these are given, or are the sums of a mask's rows, and not just its width."""
    while lengths is not None and (node := lengths.producer) is not None:
        if node.op in ("ReduceSum", "Shape"):
            return node.op == "ReduceSum"
        lengths = node.input(0)
    return lengths is not None and lengths.name == "seqlens_k"


def _limits(graph: Graph, names: Mapping[Value, str]) -> Iterator[tuple[str, int]]:
    """For each table that token ids or positions index, which of them, and how many it serves."""
    for node in graph.nodes:
        if node.op in _LOOKUPS and node.attrs.get("axis", node.attrs.get("gather_axis")) == 0:
            name, offset = _source(node.input(1), names)
            if rows := _rows(node.input(0)):
                yield name, rows - offset
        elif node.op in _ANGLE_TABLES and node.attrs.get("do_rotary", True):
            if rows := _rows(node.input(_ANGLE_TABLES[node.op])):
                yield POSITIONS, rows
        elif node.op == "If":
            for branch, captured in node.capture_ranges().items():
                pairs = zip(node.attrs[branch].captures, node.inputs[captured])
                inner_names = {inner: names.get(outer, "") for inner, outer in pairs if outer}
                yield from _limits(node.attrs[branch], inner_names)


def _rows(table: Value | None) -> int:
    """The most rows that a matrix can have, or 0 if it is none or that is unknown."""
    shape = table.tensor.shape if table else None
    if table is None or shape is None or len(shape) != 2:
        return 0
    if isinstance(shape[0], int):
        return shape[0]
    node = table.producer
    return _rows(node.input(0)) if node and node.op == "Slice" else 0


def _source(indices: Value | None, names: Mapping[Value, str]) -> tuple[str, int]:
    """The input that the indices come from, or "", and the number that is added on the way."""
    offset = 0
    while indices is not None and (node := indices.producer) is not None:
        if _counts_tokens(node):
            return POSITIONS, offset
        if node.op == "Add" and (added := _integer(node.input(1))) is not None:
            offset += added
        elif node.op not in _KEEPING_VALUES:
            break
        indices = node.input(0)
    return names.get(indices, "") if indices else "", offset


def _counts_tokens(node: Node) -> bool:
    """Whether this is how a model without `position_ids` counts on from the cache's length."""
    if node.op == "Range":
        return _integer(node.input(0)) is None and _integer(node.input(2)) == 1
    if node.op != "Add" or _integer(node.input(1)) is not None:
        return False
    steps = node.inputs[0].producer if node.inputs[0] else None
    return steps is not None and steps.op == "Range" and _integer(steps.input(2)) == 1


def _integer(value: Value | None) -> int | None:
    array = value.constant if value else None
    is_integer = array is not None and array.size == 1 and array.dtype.kind in "iu"
    return int(array.item()) if array is not None and is_integer else None
