"""ONNX's own node cases, each also with less, or more, declared about its inputs."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper

VARIANTS = ("declared", "symbolic", "unranked", "steered", "constant")


@functools.cache
def _cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The generators overflow on purpose.
        from onnx.backend.test.case.node import collect_testcases

        return [(case.name, case.model, case.data_sets[0][0]) for case in collect_testcases()]


def _as_feed(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return list(map(_as_feed, value))
    return value if value is None or isinstance(value, dict) else np.asarray(value)


def _steers(array):
    return array.size <= 8 and (array.dtype.kind in "ib" or array.ndim <= 1)


def node_cases(variant):
    """Names, models and feeds. "steered" has symbolic data, and constant axes, sizes and so on."""
    for name, original, inputs in _cases():
        if any(word in name for word in ("bernoulli", "random", "multinomial", "training_dropout")):
            continue
        model = onnx.ModelProto()
        model.CopyFrom(original)
        model.ir_version = max(model.ir_version, 4)
        feeds = {info.name: _as_feed(x) for info, x in zip(model.graph.input, inputs)}
        for index, info in reversed(list(enumerate(model.graph.input))):
            if not info.type.HasField("tensor_type") or variant == "declared":
                continue
            if variant == "constant" or (variant == "steered" and _steers(feeds[info.name])):
                tensor = numpy_helper.from_array(feeds.pop(info.name), info.name)
                model.graph.initializer.append(tensor)
                del model.graph.input[index]
            elif variant == "unranked":
                info.type.tensor_type.ClearField("shape")
            else:
                for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                    dim.dim_param = f"d{index}_{axis}"
        yield name, model, feeds


def faults_over(variant, check):
    """What goes wrong in `check(model, feeds)`, by case."""
    faults = {}
    for name, model, feeds in node_cases(variant):
        try:
            check(model, feeds)
        except Exception as error:
            faults[name] = f"{type(error).__name__}: {error}"
    return faults
