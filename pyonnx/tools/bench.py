"""Timing a model, and timing it on onnxruntime for comparison.

The engines take turns, so that a change in the machine's load falls on both. Before each turn
there is a pause, in which the last engine's threads stop spinning.
"""

from __future__ import annotations

import importlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyonnx.formats.encryption import decrypt
from pyonnx.formats.files import read_file
from pyonnx.progress import Progress

Run: TypeAlias = Callable[[], list[Any]]

_TURNS = 5
_PAUSE_SECONDS = 0.1
_FATAL_ONLY = 4  # A log level. What onnxruntime would log as an error, it also raises.


class Latency(NamedTuple):
    """Of one engine's runs. Times are in milliseconds."""

    runs: int
    min: float
    p50: float
    p90: float
    p99: float
    max: float
    mean: float

    @staticmethod
    def of(seconds: list[float]) -> Latency:
        times = np.array(seconds) * 1e3
        low, p50, p90, p99, high = np.percentile(times, [0, 50, 90, 99, 100]).tolist()
        return Latency(len(seconds), low, p50, p90, p99, high, float(times.mean()))


def race(
    engines: Mapping[str, Run], seconds: float, runs: int | None, progress: Progress
) -> dict[str, Latency]:
    """Time each engine for `runs` runs or, without that, for about `seconds`."""
    samples: dict[str, list[float]] = {name: [] for name in engines}
    turns = min(_TURNS, runs or _TURNS)
    for turn in range(turns):
        for index, (name, run) in enumerate(engines.items()):
            if len(engines) > 1:
                time.sleep(_PAUSE_SECONDS)
            run()  # Untimed: it wakes the threads and fills the caches.
            deadline = time.perf_counter() + seconds / turns
            is_over = False
            while not is_over:
                start = time.perf_counter()
                run()
                end = time.perf_counter()
                samples[name].append(end - start)
                is_over = (
                    len(samples[name]) * turns >= runs * (turn + 1) if runs else end > deadline
                )
            progress(turn * len(engines) + index + 1, turns * len(engines))
    return {name: Latency.of(times) for name, times in samples.items()}


def open_onnxruntime(path: str, key: bytes | None, threads: int) -> Any:
    """Its session on the CPU, fully optimised. An encrypted model reaches it in memory."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    model = path if key is None else bytes(decrypt(read_file(path), key, path))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
