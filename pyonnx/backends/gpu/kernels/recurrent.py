"""LSTM, GRU and RNN: one product for all the inputs, and then a launch for each step in time."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.elementwise import copy
from pyonnx.backends.gpu.kernels.movement import as_rows, extend, reshape
from pyonnx.backends.gpu.kernels.multiplying import Finish, Left, multiply, weights
from pyonnx.backends.gpu.kernels.registry import kernel
from pyonnx.backends.gpu.tensors import Known, Tensor, require
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import Node

_CELLS = {  # The number of gates, and the usual activations.
    "RNN": (1, ["tanh"]),
    "GRU": (3, ["sigmoid", "tanh"]),
    "LSTM": (4, ["sigmoid", "tanh", "tanh"]),
}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
_UNITS = 16  # Of a workgroup.


def _refusal(node: Node) -> str:
    attrs, usual = node.attrs, _CELLS[node.op][1]
    activations = [name.lower() for name in attrs["activations"] or usual]
    if node.input(4) is not None:
        return "the GPU's kernel takes no sequence_lens"
    is_usual = (
        activations in (usual, usual * 2)
        and attrs["clip"] is None
        and not attrs.get("input_forget")
        and attrs.get("linear_before_reset", True)
        and node.input(7) is None
    )
    return "" if is_usual else "the GPU's kernel lacks one of its options"


def _by_unit(trace: Trace, x: Any, gates: int) -> Any:
    """[directions, gates * units, columns] as [directions, columns, units, 4 gates]."""
    directions, rows, columns = x.shape
    x = reshape(trace, x, (directions, gates, rows // gates, columns)).transpose((0, 3, 2, 1))
    return extend(trace, x, (*x.shape[:3], 4))


def _declare(op: str) -> None:
    gates = _CELLS[op][0]

    @kernel(op, as_known=(1, 2), refusal=_refusal)
    def recurrent(
        trace: Trace,
        x: Tensor,
        w: Tensor | Known,
        r: Tensor | Known,
        bias: Tensor | None = None,
        sequence_lens: None = None,
        *initial: Tensor | None,
        direction: str,
        hidden_size: int | None,
        layout: int,
    ) -> tuple[Tensor, ...]:
        x = x.moved(0, 1) if layout else x
        (length, batch, features), directions = x.shape, _DIRECTIONS.get(direction, 0)
        hidden = hidden_size or r.shape[-1]
        rows, shape = (directions, gates * hidden), (directions, batch, hidden)
        require(x.size and w.shape == (*rows, features) and r.shape == (*rows, hidden))
        bias = bias or trace.constant(np.zeros((directions, 2 * rows[1]), np.float32))
        require(bias.shape == (directions, 2 * rows[1]) and layout in (0, 1))
        biases = _by_unit(trace, reshape(trace, bias, (directions, 2, rows[1])).moved(1, 2), gates)
        # The inputs' bias joins their projection, and the state's is added at each step.
        early, late = (copy(trace, biases.part(1, i, 1)) for i in (0, 1))
        width = directions * hidden * 4

        def projection(w: Any) -> Any:
            by_feature = _by_unit(trace, w, gates).transpose((1, 0, 2, 3))
            return reshape(trace, by_feature, (features, width))

        def recurrence(r: Any) -> Any:
            return reshape(trace, _by_unit(trace, r, gates), (directions * hidden, hidden * 4))

        projected = trace.empty((length * batch, width))
        finish = Finish(reshape(trace, early, (width,)))
        matrix = weights(trace, w, "projection", projection)
        multiply(trace, Left.of(as_rows(trace, x)), matrix, projected, finish, True)
        (packed,) = weights(trace, r, "recurrence", recurrence)
        reads = {"projected": projected, "bias": late}
        reads["r"] = packed.tensor if packed.is_packed else copy(trace, packed.tensor)
        names = "hc" if op == "LSTM" else "h"
        states = {n: _state(trace, s, shape, layout) for n, s in zip(names, (*initial, None, None))}
        y = trace.empty((length, *shape))
        last = _run(
            trace, reads, states, y, is_gated=op == "GRU", is_reversed=direction == "reverse"
        )
        trace.flops = 2.0 * y.size * gates * (features + hidden)
        return (y.moved(2, 0), *(s.moved(1, 0) for s in last)) if layout else (y, *last)


def _state(trace: Trace, given: Tensor | None, shape: tuple[int, ...], layout: int) -> Tensor:
    if given is None:
        return copy(trace, trace.constant(np.broadcast_to(np.float32(0), shape)))
    given = given.moved(0, 1) if layout else given
    require(given.shape == shape)
    return copy(trace, given)


def _run(
    trace: Trace,
    reads: dict[str, Tensor],
    states: dict[str, Tensor],
    y: Tensor,
    is_gated: bool,
    is_reversed: bool,
) -> list[Tensor]:
    """The last states. Each step reads one set of them, and writes the other."""
    length, directions, batch, hidden = y.shape
    blocks = groups_for(hidden, _UNITS)
    parameters = {"tiles": (blocks, batch, directions, 1), "hidden": hidden}
    parameters |= {"length": length, "is_reversed": int(is_reversed)}
    spare = {name: trace.empty(state.shape) for name, state in states.items()}
    for time in range(length):
        writes = {"y": y} | {f"next_{name}": state for name, state in spare.items()}
        groups, own = blocks * batch * directions, parameters | {"time": time}
        trace.launch("recurrent", groups, reads | states, writes, own, is_gated=is_gated)
        states, spare = spare, states
    return list(states.values())


for _op in _CELLS:
    _declare(_op)
