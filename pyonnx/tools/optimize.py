"""`pyonnx.optimize`: the pipeline, from a file to a file that any engine can run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from pyonnx import formats
from pyonnx.backends import limited_memory
from pyonnx.errors import InputError
from pyonnx.ir import Model, Node, Port, TensorType, Value, constant
from pyonnx.ops import OPERATORS
from pyonnx.passes.pipeline import Job, run_pipeline
from pyonnx.passes.precision import checked_precision
from pyonnx.passes.report import Report
from pyonnx.progress import Progress, ignore_progress
from pyonnx.runtime.collector import collected_at_the_end
from pyonnx.tools.inputs import InputShapes, constrain_inputs
from pyonnx.tools.opsets import FALLBACK_OPSET, FUSIONS_AFTER_FALLBACK, choose_opset
from pyonnx.tools.quantizing.samples import NO_DATA, Feeds, SampleData, numbered

if TYPE_CHECKING:
    import onnx

    from pyonnx.tools.quantizing.driver import Outcome

FILE_PRECISIONS = ("fp32", "fp16", "int8", "int4")


@collected_at_the_end()
def optimize(
    model: formats.ModelSource,
    input_shapes: InputShapes | None = None,
    *,
    precision: str = "fp32",
    keep_float32: Iterable[str] = (),
    calibration: Iterable[Feeds] | None = None,
    samples: Iterable[Feeds] | None = None,
) -> onnx.ModelProto:
    """A smaller model that gives the same answers, with the same inputs, outputs and metadata.

    It is standard ONNX at opset 25, but for vendor operators that the model came with. A model
    keeps a later opset if it uses an operator that changed after 25, and gets opset 21 if it uses
    one that onnxruntime has only up to there: the random ones, RoiAlign and two rare pools.

    Args:
        model: A path, bytes, a binary file or an `onnx.ModelProto`, which is left as it is.
        input_shapes: Sizes to fix, by input. The result accepts no others, and is often smaller.
        precision: "fp16" stores weights, and the activations between safe operators, in float16.
            "int8" and "int4" quantise; layers that would spoil the answer keep more bits.
        keep_float32: Names of nodes, and operator types, that `precision` leaves alone.
        calibration: Feeds like those that the model will get. "int8" then fixes the activations'
            ranges beforehand, as QDQ, instead of finding them during each run.
        samples: Feeds on which to measure which layers need more bits. By default, those of
            `calibration`, or else made-up ones.
    """
    data = SampleData(numbered(calibration, "calibration"), numbered(samples, "samples"))
    with limited_memory("optimising the model"):
        loaded = formats.read_model(model)
        optimize_in_place(loaded, input_shapes, None, precision, keep_float32, data)
        proto: onnx.ModelProto = formats.to_proto(loaded, loaded.opsets)
    return proto


def optimize_in_place(
    model: Model,
    input_shapes: InputShapes | None,
    report: Report | None = None,
    precision: str = "fp32",
    keep_float32: Iterable[str] = (),
    data: SampleData = NO_DATA,
    progress: Progress = ignore_progress,
) -> Outcome | None:
    """Take a model from what its file has to what should be written, its opsets included.

    If it is quantised, the result says how.
    """
    if precision not in FILE_PRECISIONS:
        raise InputError(
            f"a file's precision is one of {', '.join(map(repr, FILE_PRECISIONS))}, "
            f"not {precision!r}; 'bf16' is an option of InferenceSession"
        )
    quantizes = precision in ("int8", "int4")
    if quantizes:
        from pyonnx.tools.quantizing import driver, layers  # Kept out of `import pyonnx`.

        layers.freeze_weights(model)
    elif data != NO_DATA:
        raise InputError(
            f"calibration and samples are for the precisions 'int8' and 'int4', not {precision!r}"
        )
    asked = checked_precision("int8" if quantizes else precision, keep_float32)
    if input_shapes is not None:
        constrain_inputs(model, input_shapes)
    opset = choose_opset(model)
    disable = FUSIONS_AFTER_FALLBACK if opset == FALLBACK_OPSET else ()
    job = Job(model, disabled=disable, precision=asked, portable=True, report=report)
    run_pipeline(job, {})
    model.opsets[""] = opset
    outcome = None
    if quantizes:
        scopes = job.narrowing.scopes(model.graph)
        outcome = driver.quantize(model, scopes, precision, data, progress)
    for graph in model.graph.walk():
        for node in graph.nodes:
            _drop_implied_attributes(node)
            _unshare_zero_points(node)
    model.outputs = list(map(_with_known_sizes, model.outputs, model.graph.outputs))
    return outcome


def _drop_implied_attributes(node: Node) -> None:
    """Our defaults include some, such as 0 heads, that the standard expresses only by omission."""
    import onnx.defs

    if onnx.defs.has(node.op_type, domain=node.domain):
        declared = onnx.defs.get_schema(node.op_type, domain=node.domain).attributes
        for name, default in OPERATORS[node.op].form.defaults.items():
            is_optional = name in declared and not declared[name].required
            if is_optional and np.array_equal(node.attrs[name], default):
                del node.attrs[name]


def _unshare_zero_points(node: Node) -> None:
    """Give int8 weights zero points of their own, where equal ones have been merged.

    With `session.x64quantprecision`, onnxruntime adds an unsigned copy for each such node. It is
    named after the original, so a second reader of that makes the load fail.
    """
    arrays = {value: value.constant for value in filter(None, node.inputs)}
    signed = {value: x for value, x in arrays.items() if x is not None and x.dtype == np.int8}
    if len(signed) > 1:
        own = {value: constant(x.copy(), value.name) for value, x in signed.items() if x.ndim < 2}
        node.set_inputs([value and own.get(value, value) for value in node.inputs])


def _with_known_sizes(port: Port, value: Value) -> Port:
    """An output's declaration, with numbers for the named sizes that turn out to be fixed."""
    inferred = value.tensor.shape
    if not isinstance(port.type, TensorType) or port.type.shape is None or inferred is None:
        return port
    if len(inferred) != port.type.rank:
        return port
    sizes = (new if isinstance(new, int) else old for old, new in zip(port.type.shape, inferred))
    return Port(port.name, port.type.with_shape(*sizes), port.doc)
