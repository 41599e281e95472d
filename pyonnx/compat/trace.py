"""The trace file that onnxruntime's `enable_profiling` asks for."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from pyonnx.formats.files import replacing
from pyonnx.runtime.profile import StepProfile

_MOST_EVENTS = 1_000_000


class Trace:
    """Events in Chrome's trace format, under the names that onnxruntime gives them."""

    def __init__(self, prefix: str) -> None:
        now = datetime.datetime.now()
        self.path = f"{prefix}_{now:%Y-%m-%d_%H-%M-%S}_{now.microsecond // 1000:03}.json"
        self._origin = time.perf_counter()
        self._events: list[dict[str, Any]] = []

    @contextlib.contextmanager
    def span(self, name: str, steps: Iterable[StepProfile] = ()) -> Iterator[None]:
        """Record the block, and within it, end to end, the steps that it has added to `steps`."""
        start = time.perf_counter()
        yield
        self._add("Session", name, start, time.perf_counter() - start, {})
        for step in steps:
            details = {"op_name": step.op, "provider": "CPUExecutionProvider"}
            self._add("Node", f"{step.name}_kernel_time", start, step.seconds, details)
            start += step.seconds

    def write(self) -> None:
        with replacing(self.path) as file:
            file.write(json.dumps(self._events).encode())

    def _add(self, kind: str, name: str, start: float, seconds: float, args: object) -> None:
        if len(self._events) < _MOST_EVENTS:
            begin, end = (int((start + lapse - self._origin) * 1e6) for lapse in (0, seconds))
            where = {"pid": os.getpid(), "tid": threading.get_native_id()}
            when = {"ph": "X", "ts": begin, "dur": end - begin}
            self._events.append({"cat": kind, "name": name, **where, **when, "args": args})
