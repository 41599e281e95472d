"""Operators that run a subgraph: If, Loop, Scan and SequenceMap."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.ir import Array, Dim, Graph, SequenceType, TensorType, Type, Value
from pyonnx.ir.symbolic import is_nonnegative, maximum, unknown
from pyonnx.ops.core.bodies import Body, BodyRule
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import normal_axis
from pyonnx.ops.core.operands import BOOL, INT64, inserted, replaced, scalar
from pyonnx.ops.core.registry import operator
from pyonnx.ops.tensor.containers import common_type, element_type

_MAX_VISITS = 3  # To a body, in search of types that last. Nested loops multiply them.


def _truth(condition: TensorType) -> bool | None:
    known = condition.contents is not None and condition.contents.dtype == BOOL
    return bool(condition.numbers()[0]) if known and condition.size == 1 else None


@operator("If")
def if_else(condition: Array, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple(then_branch() if scalar(condition, "the condition") else else_branch())


@if_else.shape
def _(condition: TensorType, *, then_branch: BodyRule, else_branch: BodyRule) -> tuple[Type, ...]:
    if_true, if_false = then_branch(), else_branch()
    if len(if_true) != len(if_false):
        raise ValueError(f"the branches have {len(if_true)} and {len(if_false)} outputs")
    if (truth := _truth(condition)) is not None:
        if_true = if_false = if_true if truth else if_false
    return tuple(map(common_type, if_true, if_false))


def _kept(parts: Sequence[Any]) -> list[Array]:
    """Copies of one trip's results, since a view would keep a whole tensor of each trip alive."""
    copies = [part.copy() for part in parts if isinstance(part, np.ndarray)]
    if len(copies) < len(parts):
        raise ValueError("what a subgraph gives for each trip or element must be a tensor")
    return copies


def _shapes(values: Sequence[Any]) -> list[tuple[int, ...]]:
    return [getattr(value, "shape", ()) for value in values]


def _stack(parts: Sequence[Array], axis: int) -> Array:
    if len({part.shape for part in parts}) > 1:
        raise ValueError("a scan output must have the same shape in every iteration")
    stacked = np.concatenate(parts, axis=None).reshape(len(parts), *parts[0].shape)
    return np.moveaxis(stacked, 0, axis)


def _empty_stack(body: Body, shapes: Sequence[Sequence[int]], index: int, axis: int) -> Array:
    """The body's output `index` stacked over no trips, whose inputs would have had these shapes."""
    dims, dtype = body.signature.unrun_output(index, [*shapes, *_shapes(body.captured)])
    shape = (0,) if dims is None else inserted(dims, normal_axis(axis, len(dims) + 1), 0)
    return np.empty(shape, dtype)


def _stack_type(part: Type, trips: Dim, axis: int) -> Type:
    if not isinstance(part, TensorType):
        raise ValueError("a scan output must be a tensor")
    if part.shape is None:
        return part
    dims = part.shape
    if not is_nonnegative(trips - 1):  # Without a trip, only fixed sizes are sure to be kept.
        dims = tuple(size if isinstance(size, int) else unknown() for size in dims)
    return part.with_shape(*inserted(dims, normal_axis(axis, part.rank + 1), trips))


def _lasting_types(
    body: BodyRule,
    before: Sequence[Type],
    initial: Sequence[Type],
    after: Sequence[Type] = (),
    first: int = 0,
) -> tuple[list[Type], list[Type]]:
    """The types of a loop's carried values, and of its body's other outputs.

    The body takes `before`, the carried values and `after`. It gives the carried values from its
    output `first` on. Each size that an iteration changes is made unknown, until no more do.
    """
    varying: set[Dim] = set()

    def vary(size: Dim) -> Dim:
        if size not in varying:
            varying.add(size := unknown())
        return size

    carried = [common_type(kind, kind) for kind in initial]
    for visit in itertools.count(1):
        outputs = body([*before, *carried, *after])
        if len(outputs) < first + len(carried):
            raise ValueError(
                f"the body has {len(outputs)} outputs for {len(carried)} carried values"
            )
        widened = [common_type(old, new, vary) for old, new in zip(carried, outputs[first:])]
        if widened == carried:
            break
        carried = widened if visit < _MAX_VISITS else [TensorType()] * len(carried)
    final = list(map(common_type, initial, outputs[first:]))
    return final, [*outputs[:first], *outputs[first + len(carried) :]]


@operator("Loop")
def loop(
    trip_count: Array | None = None,
    condition: Array | None = None,
    *carried: Any,
    body: Body,
    n_outputs: int,
) -> tuple[Any, ...]:
    """The body's condition ends the loop even if the node has none: exporters spell `break` so."""
    counter = body.signature.one_element_shape(0)
    condition_rank = 0 if condition is None else condition.ndim
    going = np.ones(body.signature.one_element_shape(1, condition_rank), BOOL)
    goes_on = condition is None or scalar(condition, "the condition")
    first_scanned = 1 + len(carried)
    trips = []
    count = None if trip_count is None else scalar(trip_count, "the trip count")
    for i in itertools.count() if count is None else range(count):
        if not goes_on:
            break
        outputs = body(np.array(i, INT64).reshape(counter), going, *carried)
        goes_on, carried = scalar(outputs[0], "the condition"), tuple(outputs[1:first_scanned])
        if len(outputs) > first_scanned:
            trips.append(_kept(outputs[first_scanned:]))
    if trips:
        return *carried, *(_stack(parts, 0) for parts in zip(*trips))
    shapes = [counter, going.shape, *_shapes(carried)]
    scanned = range(first_scanned, n_outputs + 1)
    return *carried, *(_empty_stack(body, shapes, index, 0) for index in scanned)


@loop.shape
def _(
    trip_count: TensorType | None = None,
    condition: TensorType | None = None,
    *carried: Type,
    body: BodyRule,
) -> tuple[Type, ...]:
    signature = body.signature
    shapes = {signature.one_element_shape(1, rank) for rank in _possible_ranks(condition)}
    going = TensorType.of(np.ones(min(shapes), BOOL)) if len(shapes) == 1 else TensorType(BOOL)
    counter = TensorType(INT64, signature.one_element_shape(0))
    final, (goes_on, *parts) = _lasting_types(body, [counter, going], carried, first=1)
    trips: Dim = unknown()
    starts = condition is None or _truth(condition)
    if starts and trip_count is not None and trip_count.contents is not None:
        (limit,) = trip_count.symbols()
        if isinstance(goes_on, TensorType) and _truth(goes_on):
            trips = maximum(limit, 0)
        elif is_nonnegative(limit - 1):
            trips += 1
    return *final, *(_stack_type(part, trips, 0) for part in parts)


def _possible_ranks(condition: TensorType | None) -> tuple[int, ...]:
    """Two of them stand for any."""
    if condition is None:
        return (0,)
    return (0, 1) if condition.shape is None else (condition.rank,)


def _one_each(name: str, values: Sequence[int] | None, count: int) -> Sequence[int]:
    if values is not None and len(values) < count:
        raise ValueError(f"{name} has {len(values)} entries, but needs {count}")
    return [0] * count if values is None else values[:count]


def _state_count(n_inputs: int, num_scan_inputs: int) -> int:
    if not 1 <= num_scan_inputs <= n_inputs:
        raise ValueError(f"num_scan_inputs is {num_scan_inputs}, but must be 1 to {n_inputs}")
    return n_inputs - num_scan_inputs


@operator("Scan")
def scan(
    *inputs: Array,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] | None = None,
    scan_input_directions: tuple[int, ...] | None = None,
    scan_output_axes: tuple[int, ...] | None = None,
    scan_output_directions: tuple[int, ...] | None = None,
    n_outputs: int,
) -> tuple[Array, ...]:
    n_state = _state_count(len(inputs), num_scan_inputs)
    input_axes = _one_each("scan_input_axes", scan_input_axes, num_scan_inputs)
    input_directions = _one_each("scan_input_directions", scan_input_directions, num_scan_inputs)
    output_axes = _one_each("scan_output_axes", scan_output_axes, n_outputs - n_state)
    output_directions = _one_each(
        "scan_output_directions", scan_output_directions, len(output_axes)
    )
    sources = [
        np.moveaxis(x, normal_axis(axis, x.ndim), 0)[:: -1 if backward else 1]
        for x, axis, backward in zip(inputs[n_state:], input_axes, input_directions)
    ]
    if len(set(map(len, sources))) > 1:
        raise ValueError(
            f"the scan inputs must have one length, but have {list(map(len, sources))}"
        )

    state, trips = list(inputs[:n_state]), []
    if not len(sources[0]):
        shapes = [*_shapes(state), *(x.shape[1:] for x in sources)]
        indexed = enumerate(output_axes, n_state)
        return *state, *(_empty_stack(body, shapes, index, axis) for index, axis in indexed)
    for i in range(len(sources[0])):
        outputs = body(*state, *(x[i, ...] for x in sources))
        state = outputs[:n_state]
        trips.append(_kept(outputs[n_state:]))
    stacks = (
        _stack(parts[::-1] if backward else parts, axis)
        for parts, axis, backward in zip(zip(*trips), output_axes, output_directions)
    )
    return *state, *stacks


@scan.shape
def _(
    *inputs: TensorType,
    body: BodyRule,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] | None,
    scan_output_axes: tuple[int, ...] | None,
) -> tuple[Type, ...]:
    n_state = _state_count(len(inputs), num_scan_inputs)
    trips: Dim = unknown()
    slices = []
    for x, axis in zip(
        inputs[n_state:], _one_each("scan_input_axes", scan_input_axes, num_scan_inputs)
    ):
        if x.shape is None:
            slices.append(x)
        else:
            slices.append(x.with_shape(*replaced(x.shape, normal_axis(axis, x.rank))))
            trips = trips if isinstance(trips, int) else x.shape[axis]
    final, parts = _lasting_types(body, (), inputs[:n_state], slices)
    axes = _one_each("scan_output_axes", scan_output_axes, len(parts))
    return *final, *(_stack_type(part, trips, axis) for part, axis in zip(parts, axes))


@scan.before(9)
def _(
    lengths: Value | None,
    *inputs: Value,
    body: Graph,
    num_scan_inputs: int,
    directions: tuple[int, ...] | None = None,
    n_outputs: int,
) -> tuple[Value, ...]:
    """Every tensor had a batch axis first, so this is a Scan over the batch of Scans over time."""
    n_operands = len(inputs) - len(body.captures)
    n_state = _state_count(n_operands, num_scan_inputs)
    sample, captures = [Value() for _ in range(n_operands)], [Value() for _ in body.captures]
    sources = sample[n_state:]
    if lengths is not None:
        inputs = inserted(inputs, n_operands, lengths)
        sample.append(Value())
        length = op.Unsqueeze(sample[-1], [0])
        unused = op.Pad(op.Shape(sources[0], end=1) - length, [1, 0])
        sources = [op.Slice(x, [0], length) for x in sources]

    results = op.Scan(
        *sample[:n_state],
        *sources,
        *captures,
        body=body,
        num_scan_inputs=num_scan_inputs,
        scan_input_directions=directions,
        n_outputs=len(body.outputs),
    )
    if lengths is not None:
        results = [*results[:n_state], *(op.Pad(y, unused, None, [0]) for y in results[n_state:])]
    per_sample = Graph(sample, results, captures=captures, name=f"{body.name}_per_sample")
    per_sample.declared_outputs = [
        kind.with_shape(unknown(), *kind.shape)
        if i >= n_state and isinstance(kind, TensorType) and kind.shape is not None
        else kind
        for i, kind in enumerate(body.declared_outputs)
    ]
    return op.Scan(*inputs, body=per_sample, num_scan_inputs=len(sample), n_outputs=n_outputs)


@operator("SequenceMap")
def sequence_map(
    sequence: list[Array], *others: Any, body: Body, n_outputs: int
) -> tuple[list[Array], ...]:
    columns = [x if isinstance(x, list) else [x] * len(sequence) for x in others]
    if not isinstance(sequence, list) or any(len(x) != len(sequence) for x in columns):
        raise ValueError("the first input must be a sequence, and all sequences of one length")
    results = [_kept(body(*elements)) for elements in zip(sequence, *columns)]
    return tuple([result[i] for result in results] for i in range(n_outputs))


@sequence_map.shape
def _(*inputs: Type, body: BodyRule) -> tuple[Type, ...]:
    outputs = body([element_type(x) if isinstance(x, SequenceType) else x for x in inputs])
    return tuple(SequenceType(common_type(kind, kind)) for kind in outputs)
