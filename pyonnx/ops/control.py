"""Operators that run a subgraph: If, Loop, Scan and SequenceMap."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from pyonnx.ir import Array, Dim, Graph, SequenceType, TensorType, Type, Value
from pyonnx.ir.symbolic import is_nonnegative, maximum, unknown
from pyonnx.ops.builder import op
from pyonnx.ops.common import normal_axis
from pyonnx.ops.containers import common_type, element_type
from pyonnx.ops.operands import BOOL, INT64, inserted, replaced, scalar
from pyonnx.ops.registry import operator

_MAX_VISITS = 3  # To a body, in search of types that last. Nested loops multiply them.


class Body(Protocol):
    """A subgraph as a NumPy form sees it, with its captures bound."""

    declared_outputs: list[Type]

    def __call__(self, *inputs: Any) -> list[Any]: ...


class BodyRule(Protocol):
    """A subgraph as a shape rule sees it.

    Its values keep the types of the last call, whose inputs must therefore hold in every iteration.
    """

    declared_outputs: list[Type]

    def __call__(self, inputs: Sequence[Type] = ()) -> list[Type]: ...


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


def _empty_stack(body: Body | BodyRule, index: int, axis: int) -> tuple[list[int], Any]:
    """The shape and dtype of a scan output after no trips, when only the file can tell them."""
    match body.declared_outputs[index : index + 1]:
        case [TensorType(dtype, shape)]:
            dims = [size if isinstance(size, int) else 0 for size in shape or ()]
            dims.insert(0 if shape is None else normal_axis(axis, len(dims) + 1), 0)
            return dims, np.dtype(np.float32) if dtype is None else dtype
    return [0], np.dtype(np.float32)


def _stack(trips: Sequence[Sequence[Array]], body: Body, first: int, i: int, axis: int) -> Array:
    """Scan output `i`, where those of the body begin at its output `first`."""
    if not trips:
        return np.empty(*_empty_stack(body, first + i, axis))
    parts = [trip[i] for trip in trips]
    if any(part.shape != parts[0].shape for part in parts):
        raise ValueError(f"scan output {i} must have the same shape in every iteration")
    return np.stack(parts, axis)


def _stack_type(part: Type, trips: Dim, body: BodyRule, index: int, axis: int) -> Type:
    if not isinstance(part, TensorType):
        raise TypeError("a scan output must be a tensor")
    stacked = part.without_contents()
    if part.shape is not None:
        stacked = part.with_shape(*inserted(part.shape, normal_axis(axis, part.rank + 1), trips))
    if is_nonnegative(trips - 1):
        return stacked
    dims, dtype = _empty_stack(body, index, axis)
    empty = replaced(dims, axis % len(dims), trips)
    return common_type(stacked, TensorType(dtype, empty))


def _lasting_types(
    body: BodyRule, before: Sequence[Type], initial: Sequence[Type], after: Sequence[Type] = ()
) -> tuple[list[Type], list[Type]]:
    """The types of a loop's carried values, and of its body's other outputs.

    The body takes `before`, the carried values and `after`, and gives the carried values first.
    Each size that an iteration changes is made unknown, until no more do.
    """
    varying: set[Dim] = set()

    def vary(size: Dim) -> Dim:
        if size not in varying:
            varying.add(size := unknown())
        return size

    carried = [common_type(kind, kind) for kind in initial]
    for visit in itertools.count(1):
        outputs = body([*before, *carried, *after])
        if len(outputs) < len(carried):
            raise ValueError(
                f"the body has {len(outputs)} outputs for {len(carried)} carried values"
            )
        widened = [common_type(old, new, vary) for old, new in zip(carried, outputs)]
        if widened == carried:
            break
        carried = widened if visit < _MAX_VISITS else [TensorType()] * len(carried)
    final = list(map(common_type, initial, outputs))
    return final, outputs[len(carried) :]


@operator("Loop")
def loop(
    trip_count: Array | None = None,
    condition: Array | None = None,
    *carried: Any,
    body: Body,
    n_outputs: int,
) -> tuple[Any, ...]:
    """With a trip count alone, the body's condition is ignored. With neither, it ends the loop."""
    counts_only = condition is None and trip_count is not None
    state = [np.array(True) if condition is None else condition, *carried]
    trips = []
    for i in (
        itertools.count() if trip_count is None else range(scalar(trip_count, "the trip count"))
    ):
        if not (counts_only or scalar(state[0], "the condition")):
            break
        outputs = body(np.array(i, INT64), *state)
        state = outputs[: len(state)]
        if len(outputs) > len(state):
            trips.append(outputs[len(state) :])
    stacks = (_stack(trips, body, len(state), i, 0) for i in range(n_outputs - len(carried)))
    return *state[1:], *stacks


@loop.shape
def _(
    trip_count: TensorType | None = None,
    condition: TensorType | None = None,
    *carried: Type,
    body: BodyRule,
) -> tuple[Type, ...]:
    initial = [condition or TensorType(BOOL, ()), *carried]
    final, parts = _lasting_types(body, [TensorType(INT64, ())], initial)
    trips: Dim = unknown()
    if trip_count is not None and trip_count.contents is not None:
        (limit,) = trip_count.symbols()
        if condition is None:
            trips = maximum(limit, 0)
        elif _truth(condition) and is_nonnegative(limit - 1):
            trips += 1
    stacks = (_stack_type(part, trips, body, i, 0) for i, part in enumerate(parts, len(initial)))
    return *final[1:], *stacks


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
    for i in range(len(sources[0])):
        outputs = body(*state, *(x[i, ...] for x in sources))
        state = outputs[:n_state]
        trips.append(outputs[n_state:])
    stacks = (
        _stack(trips[::-1] if backward else trips, body, n_state, i, axis)
        for i, (axis, backward) in enumerate(zip(output_axes, output_directions))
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
    return *final, *(
        _stack_type(part, trips, body, n_state + i, axes[i]) for i, part in enumerate(parts)
    )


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
    results = [body(*elements) for elements in zip(sequence, *columns)]
    return tuple([result[i] for result in results] for i in range(n_outputs))


@sequence_map.shape
def _(*inputs: Type, body: BodyRule) -> tuple[Type, ...]:
    outputs = body([element_type(x) if isinstance(x, SequenceType) else x for x in inputs])
    return tuple(SequenceType(common_type(kind, kind)) for kind in outputs)
