"""Operators that move no data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pyonnx.backends.cpu.kernels.core._step import Step
from pyonnx.backends.cpu.kernels.movement import _views
from pyonnx.backends.cpu.lowering.registry import MOST_AXES, Native, Target, lowering
from pyonnx.ir import Node


def _transpose(attrs: Mapping[str, Any]) -> Step | None:
    perm = attrs["perm"]
    valid = perm is None or (len(perm) <= MOST_AXES and sorted(perm) == list(range(len(perm))))
    return _views.Transpose(perm) if valid else None


_STEPS: dict[str, Callable[[Mapping[str, Any]], Step | None]] = {
    "Identity": lambda attrs: _views.Identity(),
    "Reshape": lambda attrs: _views.Reshape(attrs["allowzero"]),
    "Flatten": lambda attrs: _views.Flatten(attrs["axis"]),
    "Squeeze": lambda attrs: _views.Squeeze(),
    "Unsqueeze": lambda attrs: _views.Unsqueeze(),
    "Transpose": _transpose,
    "Expand": lambda attrs: _views.Expand(),
    "Slice": lambda attrs: _views.Slice(),
    "Split": lambda attrs: _views.Split(attrs["axis"]),
}


@lowering(*_STEPS)
def view(node: Node, target: Target) -> Native | None:
    if node.attrs.get("num_outputs") not in (None, len(node.outputs)):
        return None
    step = _STEPS[node.op](node.attrs)
    return Native(step) if step else None


@lowering("Shape", "Size")
def shape(node: Node, target: Target) -> Native:
    if node.op == "Size":
        return Native(_views.Size())
    return Native(_views.Shape(node.attrs["start"], node.attrs["end"]))
