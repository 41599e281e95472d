"""Operators that copy elements without computing on them."""

from __future__ import annotations

from pyonnx.ir import Node
from pyonnx.kernels._gather import Gather
from pyonnx.runtime.lowering.registry import Native, Target, lowering


@lowering("Gather")
def gather(node: Node, target: Target) -> Native:
    return Native(Gather(node.attrs["axis"]))
