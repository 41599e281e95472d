"""RNN, GRU and LSTM: three cells, and one driver for directions, layouts and lengths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyonnx.ir import Array, Dim, TensorType, Value
from pyonnx.ir.symbolic import unknown
from pyonnx.ops.core.builder import build
from pyonnx.ops.core.common import check_choice, matmul, widen
from pyonnx.ops.core.registry import Operator, operator

Floats: TypeAlias = Sequence[float] | None
Function: TypeAlias = Callable[[Array], Array]

# Each with its default alpha and beta, or None where it takes none.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], float | None, float | None]] = {
    "relu": (lambda x: np.maximum(x, 0), None, None),
    "tanh": (np.tanh, None, None),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), None, None),
    "affine": (lambda x, alpha, beta: alpha * x + beta, 1.0, 0.0),
    "leakyrelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), 0.01, None),
    "thresholdedrelu": (lambda x, alpha: np.where(x < alpha, 0, x), 1.0, None),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), 1.0, 1.0),
    "hardsigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), 0.2, 0.5),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), 1.0, None),
    "softsign": (lambda x: x / (1 + np.abs(x)), None, None),
    "softplus": (lambda x: np.logaddexp(x, 0), None, None),
}


class Weights(NamedTuple):
    """What one direction's cell works with."""

    direction: int
    recurrence: Array  # [hidden, gates * hidden]
    bias: Array  # The recurrence's; the input's is added before the cell runs.
    activations: Sequence[Function]


# From the weights, one step's projected input and the states, to the next states, hidden first.
Cell: TypeAlias = Callable[..., tuple[Array, ...]]


def _count_directions(direction: str) -> int:
    check_choice("direction", direction, "forward", "reverse", "bidirectional")
    return 2 if direction == "bidirectional" else 1


def _activations(
    usual: Sequence[str], direction: str, names: Sequence[str] | None, alphas: Floats, betas: Floats
) -> list[Sequence[Function]]:
    """Each direction's functions. Only those that take an alpha or a beta use one up."""
    needed = len(usual) * _count_directions(direction)
    names = names or [*usual, *usual]
    if len(names) not in (needed, 2 * len(usual)):
        raise ValueError(f"activations has {len(names)} names, but needs {needed}")
    supplies = iter(alphas or ()), iter(betas or ())

    def bind(name: str) -> Function:
        check_choice("an activation", name.lower(), *_ACTIVATIONS)
        function, alpha, beta = _ACTIVATIONS[name.lower()]
        arguments = [next(s, d) for s, d in zip(supplies, (alpha, beta)) if d is not None]
        return lambda x: function(x, *arguments)

    functions = [bind(name) for name in names]
    return [functions[start : start + len(usual)] for start in range(0, needed, len(usual))]


def _clipper(clip: float | None) -> Function:
    if clip is None:
        return lambda x: x
    if not clip > 0:
        raise ValueError(f"clip is {clip}, but must be positive")
    return lambda x: np.clip(x, -clip, clip)


def _operand(name: str, given: Array | None, shape: tuple[int, ...], like: Array) -> Array:
    """An input with its shape checked, or zeros if it was omitted."""
    if given is None:
        return np.zeros(shape, like.dtype)
    if given.shape != shape:
        raise ValueError(f"{name} has the shape {list(given.shape)}, but needs {list(shape)}")
    return widen(given)


def _scan(
    cell: Cell,
    weights: Weights,
    inputs: Array,
    lengths: Array,
    states: list[Array],
    y: Array,
    backward: bool,
) -> None:
    """Run one direction, filling `y` and updating `states`. Each row starts at its own end."""
    shortest, steps = lengths.min(initial=len(y)), range(lengths.max(initial=0))
    for step in reversed(steps) if backward else steps:
        rows = slice(None) if step < shortest else np.flatnonzero(lengths > step)
        results = cell(weights, inputs[step, rows], *(state[rows] for state in states))
        y[step, rows] = results[0]
        for state, result in zip(states, results):
            state[rows] = result
    for state in states:
        state[lengths == 0] = 0  # There is no last output; onnxruntime gives zeros too.


def _recur(
    cell: Cell,
    gates: int,
    inputs: tuple[Array, Array, Array, Array | None, Array | None],
    initial: Sequence[Array | None],
    activations: Sequence[Sequence[Function]],
    direction: str,
    hidden_size: int | None,
    layout: int,
) -> tuple[Array, ...]:
    x, w, r, bias, lengths = inputs
    check_choice("layout", layout, 0, 1)
    if x.ndim != 3 or r.ndim != 3:
        raise ValueError("X, W and R must have rank 3")

    def flip(array: Array) -> Array:
        return array.swapaxes(0, 1) if layout else array

    sequence = flip(widen(x))
    steps, batch, features = sequence.shape
    directions, hidden = len(activations), hidden_size or r.shape[2]
    w = _operand("W", w, (directions, gates * hidden, features), sequence)
    r = _operand("R", r, (directions, gates * hidden, hidden), sequence)
    bias = _operand("B", bias, (directions, 2 * gates * hidden), sequence)
    lengths = np.full(batch, steps) if lengths is None else lengths
    if lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"sequence_lens must hold {batch} lengths from 0 to {steps}")
    state_shape = (batch, directions, hidden) if layout else (directions, batch, hidden)
    states = [_operand("an initial state", s, state_shape, sequence).copy() for s in initial]

    y = np.zeros((steps, directions, batch, hidden), sequence.dtype)
    rows = sequence.reshape(steps * batch, features)
    for d in range(directions):
        input_bias, recurrence_bias = np.split(bias[d], 2)
        projected = (matmul(rows, w[d].T) + input_bias).reshape(steps, batch, gates * hidden)
        weights = Weights(d, r[d].T, recurrence_bias, activations[d])
        backward = d == 1 or direction == "reverse"
        _scan(cell, weights, projected, lengths, [flip(s)[d] for s in states], y[:, d], backward)
    outputs = y.transpose(2, 0, 1, 3) if layout else y, *states
    return tuple(output.astype(x.dtype, copy=False) for output in outputs)


@operator("RNN", lifts=True, weights=(1, 2))
def rnn(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    sequence_lens: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Array, ...]:
    clipped = _clipper(clip)

    def cell(weights: Weights, projected: Array, h: Array) -> tuple[Array]:
        (f,) = weights.activations
        return (f(clipped(projected + matmul(h, weights.recurrence) + weights.bias)),)

    functions = _activations(["Tanh"], direction, activations, activation_alpha, activation_beta)
    inputs = x, w, r, bias, sequence_lens
    return _recur(cell, 1, inputs, [initial_h], functions, direction, hidden_size, layout)


@operator("GRU", since=3, lifts=True, weights=(1, 2))
def gru(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    sequence_lens: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Array, ...]:
    clipped = _clipper(clip)

    def cell(weights: Weights, projected: Array, h: Array) -> tuple[Array]:
        f, g = weights.activations
        gates, new = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)

        def recurred(state: Array, part: slice) -> Array:
            return matmul(state, weights.recurrence[:, part]) + weights.bias[part]

        update, reset = np.split(f(clipped(projected[:, gates] + recurred(h, gates))), 2, axis=1)
        kept = reset * recurred(h, new) if linear_before_reset else recurred(reset * h, new)
        return ((1 - update) * g(clipped(projected[:, new] + kept)) + update * h,)

    usual = ["Sigmoid", "Tanh"]
    functions = _activations(usual, direction, activations, activation_alpha, activation_beta)
    inputs = x, w, r, bias, sequence_lens
    return _recur(cell, 3, inputs, [initial_h], functions, direction, hidden_size, layout)


@operator("LSTM", lifts=True, weights=(1, 2))
def lstm(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    sequence_lens: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Floats = None,
    activation_beta: Floats = None,
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Array, ...]:
    """`clip` bounds the four gates' inputs, and not the cell state."""
    clipped = _clipper(clip)
    if peepholes is not None:
        peepholes = _operand("P", peepholes, (len(r), 3 * r.shape[-1]), x).reshape(len(r), 3, -1)

    def cell(weights: Weights, projected: Array, h: Array, c: Array) -> tuple[Array, Array]:
        f, g, squash = weights.activations
        sums = np.split(projected + matmul(h, weights.recurrence) + weights.bias, 4, axis=1)

        def gate(index: int, state: Array) -> Array:
            peep = 0 if peepholes is None else peepholes[weights.direction, index] * state
            return f(clipped(sums[index] + peep))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(clipped(sums[3]))
        return gate(1, c) * squash(c), c

    usual = ["Sigmoid", "Tanh", "Tanh"]
    functions = _activations(usual, direction, activations, activation_alpha, activation_beta)
    inputs, initial = (x, w, r, bias, sequence_lens), (initial_h, initial_c)
    return _recur(cell, 4, inputs, initial, functions, direction, hidden_size, layout)


@rnn.shape
@gru.shape
@lstm.shape
def recurrent_types(
    x: TensorType,
    w: TensorType,
    r: TensorType,
    *_: TensorType | None,
    direction: str,
    hidden_size: int | None,
    layout: int = 0,
) -> tuple[TensorType, ...]:
    first, second, _features = x.shape or x.with_rank(3).dims
    directions = _count_directions(direction)
    hidden: Dim = hidden_size or (r.shape[-1] if r.shape else unknown())
    state = (first, directions, hidden) if layout else (directions, second, hidden)
    y = (first, second, directions, hidden) if layout else (first, *state)
    return x.with_shape(*y), x.with_shape(*state), x.with_shape(*state)


def _declare_older_form(layer: Operator[..., Any]) -> None:
    @layer.before(7)
    def _(
        *inputs: Value | None, output_sequence: int = 0, n_outputs: int, **attrs: Any
    ) -> tuple[Value, ...]:
        """The attribute only said whether the first output could be omitted."""
        return build(layer.name, *inputs, n_outputs=n_outputs, **attrs)


_declare_older_form(rnn)
_declare_older_form(gru)
_declare_older_form(lstm)
