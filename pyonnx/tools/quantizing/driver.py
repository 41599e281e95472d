"""From an optimised float32 model to a quantised one, and an account of how it went."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pyonnx.errors import InputError
from pyonnx.ir import Model, Value
from pyonnx.passes.precision import Scope
from pyonnx.progress import Progress
from pyonnx.tools.comparing import arrays_in
from pyonnx.tools.losses import OutputError
from pyonnx.tools.made_up import SMALL_VOCABULARY, required_inputs
from pyonnx.tools.quantizing import layers
from pyonnx.tools.quantizing.grids import rounded_results
from pyonnx.tools.quantizing.layers import Form, Layer
from pyonnx.tools.quantizing.planning import Planner, stage
from pyonnx.tools.quantizing.samples import NO_DATA, Feeds, Sample, SampleData, make_up
from pyonnx.tools.quantizing.statistics import Statistics
from pyonnx.tools.quantizing.trials import Judge, Observer

# How far below 1 the cosine may fall on the samples. Other inputs may lose more, so it is less than
# the 0.02 and 0.07 that a file should keep to.
ALLOWED_LOSSES = {"int8": 0.012, "int4": 0.05}
_MADE_UP_SHARE = 0.6  # Of that, on made-up inputs, which tend to lose less than real ones.

_SPLIT = "its outlying channels in float32"
_MEASURED_SAMPLES = 8  # The rest only add to the ranges.
_FIRST_STAGE = 0.15  # Of the progress, for all that comes before the search.


class Widened(NamedTuple):
    node: str
    op: str
    form: str


class Outcome(NamedTuple):
    forms: dict[str, int]  # How many layers have each.
    widened: list[Widened]  # The layers that keep more bits, for the sake of the answer.
    errors: list[OutputError]  # Empty if nothing could be measured.
    samples: int  # How many of the user's were measured; 0 for made-up ones.


def quantize(
    model: Model, scopes: Iterable[Scope], precision: str, data: SampleData, progress: Progress
) -> Outcome:
    """Replace the graph of an optimised model."""
    found = list(layers.find_layers(model.graph, scopes))
    narrowest = layers.in_4_bits if precision == "int4" else layers.without_calibration
    plan = {layer: narrowest(layer) for layer in found}
    judge, known = _observe(model, found, data) if found or data != NO_DATA else (None, {})
    if data.calibration is not None and precision == "int8":
        plan |= {x: Form.STATIC for x in found if layers.has_integer_form(x) and x.data in known}
    progress(_FIRST_STAGE, 1)

    planner, chosen, errors = Planner(model, known), plan, []
    if all(form is Form.FLOAT32 for form in plan.values()):
        warnings.warn("the model has no float32 weights that are worth quantising", stacklevel=2)
    elif judge is None or (start := planner.steady(plan, judge)) is None:
        fault = "fails, is random or gives NaN" if judge is None else "changes its outputs' sizes"
        inputs = "made-up inputs" if data == NO_DATA else "the samples"
        warnings.warn(
            f"no error was measured, as the model {fault} on {inputs}; check the file on real ones",
            stacklevel=2,
        )
        chosen = plan | {x: layers.weights_only(x) for x in found if _is_risky(x, plan[x])}
    else:
        allowed = ALLOWED_LOSSES[precision] * (_MADE_UP_SHARE if data == NO_DATA else 1)
        chosen = planner.refine(start, judge, allowed, stage(progress, _FIRST_STAGE, 1))
        errors = planner.errors(chosen, judge)
    model.graph = planner.write(chosen)

    forms = list(chosen.values())
    widened = dict.fromkeys(planner.split, _SPLIT) | {
        x: chosen[x].value for x in found if chosen[x] != plan[x]
    }
    return Outcome(
        {form.value: forms.count(form) for form in Form if form in forms},
        [Widened(x.name, x.node.op_type, widened[x]) for x in found if x in widened],
        errors,
        0 if judge is None or not errors or data == NO_DATA else len(judge.feeds),
    )


def _is_risky(layer: Layer, form: Form) -> bool:
    """Unchecked, convolutions keep 8-bit weights: of speech and images, they bear the least."""
    return layer.node.op == "Conv" and form in (Form.DYNAMIC, Form.BLOCKS)


def _observe(
    model: Model, found: Sequence[Layer], data: SampleData
) -> tuple[Judge | None, dict[Value, Statistics]]:
    """Run the float32 model on the calibration, or else the samples, or else made-up inputs."""
    integers = list(filter(layers.has_integer_form, found))
    results = {} if data.calibration is None else rounded_results(model.graph, integers)
    axes: dict[Value, int | None] = dict.fromkeys(results, 1)
    for layer in integers:
        axis = 1 if layer.node.op == "Conv" else -1
        if axes.setdefault(layer.data, axis) != axis:
            axes[layer.data] = None
    observer = Observer(model, axes)
    if (given := data.samples if data.calibration is None else data.calibration) is not None:
        judge, known = _judge(model, observer, given), observer.take()
        if data.calibration is not None and (blank := _blank_inputs(model, axes, known)):
            raise InputError(
                f"the calibration has only zeros for {blank}; give inputs like the real ones"
            )
        if data.samples is not None and data.samples is not given:
            judge = _judge(model, observer, data.samples)
        return judge, known
    rows = (len(layer.weights[0]) for layer in found if layer.is_table)
    for candidate in make_up(model, max(rows, default=SMALL_VOCABULARY)):
        try:
            judge = _judge(model, observer, (Sample("", feeds) for feeds in candidate))
        except InputError:
            observer.take()
        else:
            return judge, observer.take() if judge else {}
    return None, {}


def _blank_inputs(model: Model, watched: Collection[Value], known: Collection[Value]) -> str:
    """The required inputs, if the model's layers read all of them directly and saw no range."""
    ports = required_inputs(model)
    values = (value for port, value in zip(model.inputs, model.graph.inputs) if port in ports)
    is_blank = all(value in watched and value not in known for value in values)
    return ", ".join(repr(port.name) for port in ports) if is_blank else ""


def _judge(model: Model, observer: Observer, samples: Iterable[Sample]) -> Judge | None:
    """Run every sample. None if the outputs say nothing, or differ between runs of one sample."""
    feeds: list[Feeds] = []
    expected = []
    for sample in samples:
        outputs = observer.run(sample)
        if len(feeds) < _MEASURED_SAMPLES:
            feeds.append(copy.deepcopy(dict(sample.feeds)))  # A loader may reuse its buffers.
            expected.append(outputs)
    judge = Judge([port.name for port in model.outputs], feeds, expected)
    is_steady = all(error.largest == 0 for error in judge.errors(observer.session, count=1))
    return judge if is_steady and any((x == x).any() for x in arrays_in(expected)) else None
