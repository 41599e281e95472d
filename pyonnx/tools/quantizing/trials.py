"""Running a model, and quantised copies of it, to learn ranges and errors."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyonnx import formats
from pyonnx.errors import InputError
from pyonnx.ir import Array, Graph, Model, Node, TensorType, Value, dtypes
from pyonnx.ops.core.custom import CustomOperator, operator
from pyonnx.session import InferenceSession
from pyonnx.tools.comparing import arrays_in
from pyonnx.tools.copying import Copier, Inputs, stand_in
from pyonnx.tools.losses import OutputError, output_error
from pyonnx.tools.quantizing.codes import Store
from pyonnx.tools.quantizing.grids import after_clamp
from pyonnx.tools.quantizing.layers import Form, Layer, Plan
from pyonnx.tools.quantizing.noise import FIXED_NOISE
from pyonnx.tools.quantizing.samples import Feeds, Sample
from pyonnx.tools.quantizing.spelling import Speller
from pyonnx.tools.quantizing.statistics import Statistics

_DOMAIN = "quantizing"  # Of the operators through which a trial calls back. No file has them.


def open_session(
    model: Model, graph: Graph, *operators: CustomOperator[..., Any]
) -> InferenceSession:
    proto = formats.to_proto(dataclasses.replace(model, graph=graph), model.opsets)
    return InferenceSession(proto, operators=[*operators, *FIXED_NOISE])


class Judge:
    """Compares a session's outputs with the float32 model's."""

    def __init__(self, names: Sequence[str], feeds: list[Feeds], expected: list[list[Any]]) -> None:
        self._names = names
        self.feeds = feeds
        self._expected = expected

    def errors(self, session: InferenceSession, count: int | None = None) -> list[OutputError]:
        """Over the first `count` samples, or all. A run that fails is wholly wrong."""
        try:
            actual = [session.run(None, feeds) for feeds in self.feeds[:count]]
        except InputError:
            return [OutputError(name, 0.0, 1.0) for name in self._names]
        columns = zip(self._names, zip(*actual), zip(*self._expected[:count]))
        return [output_error(name, list(got), list(wanted)) for name, got, wanted in columns]

    def loss(self, errors: Sequence[OutputError]) -> float:
        """1 less the worst cosine. Labels flip at near ties, so count only if they are all."""
        reals = [
            error
            for error, value in zip(errors, self._expected[0])
            if any(dtypes.is_float(x.dtype) for x in arrays_in(value))
        ]
        return 1 - min((error.cosine for error in reals or errors), default=1.0)


class Observer(Copier):
    """Runs the float32 model, and notes some activations, given with the axis of their channels."""

    def __init__(self, model: Model, watched: Mapping[Value, int | None]) -> None:
        self._statistics: dict[Value, Statistics] = {}
        self._numbers = {value: number for number, value in enumerate(watched)}
        values = list(watched)

        @operator("Observe", domain=_DOMAIN)
        def observe(x: Array, *, number: int) -> Array:
            value = values[number]
            if x.size:
                new, old = Statistics.of(x, watched[value]), self._statistics.get(value)
                self._statistics[value] = new if old is None else old.joined(new)
            return x

        observe.shape(lambda x: x)
        self.session = open_session(model, self.copy(model.graph), observe)

    def write(self, node: Node, inputs: Inputs) -> Sequence[Value]:
        """A value is observed on the way to its first reader."""
        for position, (old, new) in enumerate(zip(node.inputs, inputs)):
            if old is not None and old in self._numbers and node.op != "Shape":
                attrs = {"number": self._numbers.pop(old)}
                inputs[position] = Node(f"{_DOMAIN}.Observe", [new], attrs).output
        return self.copy_node(node, inputs).outputs

    def run(self, sample: Sample) -> list[Any]:
        try:
            outputs = self.session.run(None, sample.feeds)
        except InputError as error:
            raise type(error)(f"{sample.label} doesn't suit the model: {error}") from error
        for value, statistics in self._statistics.items():
            if not np.isfinite(statistics.span):
                raise InputError(
                    f"{sample.label} puts NaN or an infinity into {value.name!r}, "
                    "which then has no range; leave that sample out"
                )
        return outputs

    def take(self) -> dict[Value, Statistics]:
        """What was noted of the activations that ran and were not all zeros, and start afresh."""
        noted, self._statistics = self._statistics, {}
        return {value: statistics for value, statistics in noted.items() if statistics.has_range}


class Probe(Copier):
    """One session in which any single layer can be switched from float32 to its planned form."""

    def __init__(
        self, model: Model, plan: Plan, store: Store, known: Mapping[Value, Statistics]
    ) -> None:
        self._plan = {layer.node: (layer, form) for layer, form in plan.items()}
        self._numbers = {layer: number for number, layer in enumerate(plan)}
        self._speller = Speller(store, known, plan)
        self._known = known
        self._chosen = -1

        @operator("IsChosen", domain=_DOMAIN)
        def is_chosen(x: Array, *, number: int) -> Array:
            return np.array(number == self._chosen)

        is_chosen.shape(lambda x: TensorType(np.dtype(bool), ()))
        self._session = open_session(model, self.copy(model.graph), is_chosen)

    def with_only(self, layer: Layer) -> InferenceSession:
        self._chosen = self._numbers[layer]
        return self._session

    def write(self, node: Node, inputs: Inputs) -> Sequence[Value]:
        if node not in self._plan:
            return self.copy_node(node, inputs).outputs
        layer, form = self._plan[node]
        attrs = {"number": self._numbers[layer]}
        chosen = Node(f"{_DOMAIN}.IsChosen", [inputs[layer.data_position]], attrs).output
        then_branch, first = self._branch(layer, form, inputs)
        else_branch, second = self._branch(layer, Form.FLOAT32, inputs)
        branches = {"then_branch": then_branch, "else_branch": else_branch}
        return Node("If", [chosen, *first, *second], branches, len(node.outputs)).outputs

    def _branch(self, layer: Layer, form: Form, inputs: Inputs) -> tuple[Graph, list[Value]]:
        """The layer as a subgraph, and the values that it captures."""
        inner = {value: stand_in(value) for value in inputs if value}
        results = list(self._speller.write(layer, form, [v and inner[v] for v in inputs]))
        clamped = after_clamp(layer.node.output)
        if form is Form.STATIC and layer.node.op == "Conv" and clamped in self._known:
            results[0] = self._speller.round(results[0], clamped)
        for old, result in zip(layer.node.outputs, results):
            result.type = old.type
        captured = [outer for outer in inner if outer.constant is None]
        return Graph([], results, captures=[inner[outer] for outer in captured]), captured
