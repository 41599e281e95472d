"""Profiles in Chrome's trace event format, which Perfetto opens."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from pyonnx.formats.files import replacing
from pyonnx.runtime import Profile

Event: TypeAlias = dict[str, Any]


def span(
    name: str, category: str, start: float, seconds: float, thread: int = 0, **details: Any
) -> Event:
    """One bar of the timeline. Viewers nest it under any bar of its thread that encloses it."""
    return {
        "name": name,
        "cat": category,
        "ph": "X",
        "ts": start * 1e6,
        "dur": seconds * 1e6,
        "pid": os.getpid(),
        "tid": thread,
        "args": details,
    }


def step_spans(profile: Profile, start: float = 0.0, thread: int = 0) -> list[Event]:
    """The steps end to end from `start` seconds on, without the pauses that timing them adds."""
    events = []
    for step in profile.steps:
        details = {"node": step.name, "op_name": step.op, "kernel": step.kernel}
        sizes = {"shapes": step.shapes, "flops": step.flops}
        events.append(span(step.op, "Node", start, step.seconds, thread, **details, **sizes))
        start += step.seconds
    return events


def write_trace(events: Iterable[Event], path: str) -> None:
    """A JSON array of the events, as onnxruntime also writes."""
    with replacing(path) as file:
        file.write(("[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n").encode())
