"""Finding the fewest layers that must keep more bits for a model to stay accurate."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable

from pyonnx.ir import Graph, Model, Value
from pyonnx.progress import Progress
from pyonnx.tools.losses import OutputError
from pyonnx.tools.quantizing import balancing
from pyonnx.tools.quantizing.codes import Store
from pyonnx.tools.quantizing.layers import Form, Layer, Plan, before_rounding, weights_only
from pyonnx.tools.quantizing.spelling import Quantizer
from pyonnx.tools.quantizing.statistics import Statistics
from pyonnx.tools.quantizing.trials import Judge, Probe, open_session

_PROBED_SAMPLES = 2  # Every layer costs a run of each.
_PROBING = 0.6  # Its share of the progress of a search.


class Planner:
    """Tries plans on one model, given what is known of its activations."""

    def __init__(self, model: Model, known: dict[Value, Statistics]) -> None:
        self.split: list[Layer] = []  # Those whose outlying channels are in float32.
        self._model = model
        self._store = Store()
        self._known = known
        self._tried: dict[tuple[Form, ...], list[OutputError]] = {}

    def write(self, plan: Plan) -> Graph:
        graph = self._model.graph
        return Quantizer(graph, plan, self._store, self._known).copy(graph)

    def errors(self, plan: Plan, judge: Judge) -> list[OutputError]:
        key = tuple(plan.values())
        if key not in self._tried:
            self._tried[key] = judge.errors(open_session(self._model, self.write(plan)))
        return self._tried[key]

    def loss(self, plan: Plan, judge: Judge) -> float:
        return judge.loss(self.errors(plan, judge))

    def steady(self, plan: Plan, judge: Judge) -> Plan | None:
        """A plan under which the outputs can keep their sizes, so that errors can be measured.

        Where the model decides those sizes, the layers that do so stay float32, unless they are
        most of it.
        """

        def keeps_sizes(plan: Plan) -> bool:
            return all(map(_is_comparable, self.errors(_mildest(plan), judge)))

        if all(map(_is_comparable, self.errors(plan, judge))) or keeps_sizes(plan):
            return plan
        deciding = before_rounding(self._model.graph, plan)
        if 2 * sum(layer.size for layer in deciding) > sum(layer.size for layer in plan):
            return None
        plan = plan | dict.fromkeys(deciding, Form.FLOAT32)
        return plan if keeps_sizes(plan) else None

    def refine(self, plan: Plan, judge: Judge, allowed: float, progress: Progress) -> Plan:
        """A plan that loses no more than `allowed`. The remedies come cheapest first.

        The first two change the float32 graph. Then layers get 8-bit weights and float32
        activations. If even that form loses half of what is allowed, some stay float32.
        """

        def is_enough() -> bool:
            return self.loss(plan, judge) <= allowed

        if Form.BLOCKS not in plan.values():
            narrow = [layer for layer, form in plan.items() if form is not Form.FLOAT32]
            if any(layer.node.op == "Conv" for layer in narrow):
                balancing.balance_convolutions(narrow, self._known)
                self._note_change()
            if not is_enough():
                self._split(plan, judge, is_enough, stage(progress, 0, 0.3))
        if is_enough():
            return plan
        wider = _mildest(plan)
        if self.loss(wider, judge) > allowed / 2:
            widest = dict.fromkeys(plan, Form.FLOAT32)
            chosen = self._widen(wider, widest, judge, allowed / 2, stage(progress, 0.3, 0.6))
            plan = plan | {layer: Form.FLOAT32 for layer in plan if chosen[layer] != wider[layer]}
            wider = chosen
        return self._widen(plan, wider, judge, allowed, stage(progress, 0.6, 1))

    def _note_change(self) -> None:
        self._tried.clear()
        for scope in self._model.graph.walk():
            scope.tidy()

    def _split(
        self, plan: Plan, judge: Judge, is_enough: Callable[[], bool], progress: Progress
    ) -> None:
        """Split off the outlying channels of ever more products, those that lose most first."""
        found = {
            layer: channels
            for layer, form in plan.items()
            if form in (Form.DYNAMIC, Form.STATIC)
            if (channels := balancing.outlying_channels(layer, self._known)) is not None
        }
        losses = self._losses({x: plan[x] for x in found}, judge, stage(progress, 0, _PROBING))
        ranked = sorted(losses, key=lambda layer: -losses[layer])
        shared = balancing.shared_weights(plan)
        while (done := len(self.split)) < len(ranked) and not is_enough():
            for layer in ranked[done : done + done // 2 + 1]:
                balancing.split_off(layer, found[layer], self._known, layer in shared)
                self.split.append(layer)
            self._note_change()
            stage(progress, _PROBING, 1)(len(self.split), len(ranked))

    def _widen(
        self, plan: Plan, wider: Plan, judge: Judge, allowed: float, progress: Progress
    ) -> Plan:
        """Take from `wider` the layers that lose most for their size, until the loss is allowed."""
        if self.loss(plan, judge) <= allowed:
            return plan
        narrow = {layer: form for layer, form in plan.items() if form != wider[layer]}
        losses = self._losses(narrow, judge, stage(progress, 0, _PROBING))
        for layer, form in narrow.items():
            if form is Form.BLOCKS or wider[layer] is Form.FLOAT32:
                losses[layer] /= layer.size
        ranked = sorted(losses, key=lambda layer: -losses[layer])
        trials = itertools.count()

        def widened(count: int) -> Plan:
            return plan | {layer: wider[layer] for layer in ranked[:count]}

        def is_enough(count: int) -> bool:
            stage(progress, _PROBING, 1)(next(trials), len(ranked).bit_length())
            return self.loss(widened(count), judge) <= allowed

        return widened(bisect.bisect_left(range(len(ranked)), True, lo=1, key=is_enough))

    def _losses(self, plan: Plan, judge: Judge, progress: Progress) -> dict[Layer, float]:
        """What each of these layers costs the outputs, when all the others are float32."""
        losses: dict[Layer, float] = {}
        if plan:
            probe = Probe(self._model, plan, self._store, self._known)
            for layer in plan:
                losses[layer] = judge.loss(judge.errors(probe.with_only(layer), _PROBED_SAMPLES))
                progress(len(losses), len(plan))
        return losses


def _mildest(plan: Plan) -> Plan:
    return {x: form if form is Form.FLOAT32 else weights_only(x) for x, form in plan.items()}


def _is_comparable(error: OutputError) -> bool:
    return (error.cosine, error.largest) != (0, 1)


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of work that is this share of a longer one."""
    return lambda done, total: progress(start + (end - start) * done / total, 1)
