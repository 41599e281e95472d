"""The engines under comparison, each at its best in float32, behind one interface.

An engine is imported only when it is asked for, so that a process holds just one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Feeds: TypeAlias = dict[str, Array]
Source: TypeAlias = str | bytes  # A model's path, or its contents.
Run: TypeAlias = Callable[[Feeds], list[Any]]


def load_pyonnx(model: Source, threads: int) -> Run:
    import pyonnx

    session = pyonnx.InferenceSession(model, threads=threads)
    return lambda feeds: session.run(None, feeds)


def load_onnxruntime(model: Source, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)


def load_openvino(model: Source, threads: int) -> Run:
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # It would silently pick bf16.
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).to_tuple())


ENGINES = {"pyonnx": load_pyonnx, "onnxruntime": load_onnxruntime, "openvino": load_openvino}
