"""Softmax and LogSoftmax spelled out, with the maximum subtracted first."""

from __future__ import annotations

import math

from pyonnx.ir import Node, Value
from pyonnx.ops import op
from pyonnx.passes.fusions.facts import FLOATS, require_dtype
from pyonnx.passes.fusions.statistics import reduced_axes, require_lined_up, restored
from pyonnx.passes.patterns import Pattern, like
from pyonnx.passes.rewriter import fusion, require


def _shifted(x: Pattern) -> Pattern:
    largest = like.ReduceMax(x).named("largest")
    return x - restored(largest | like.Max(largest, -math.inf)).named("peak")


def _total(x: Pattern) -> Pattern:
    return like.ReduceSum(like.Exp(_shifted(x))).named("summed")


def _axis(x: Value, largest: Node, summed: Node, peak: Node, total: Node) -> int:
    require_dtype(x, FLOATS)
    axes = reduced_axes(x, largest, summed)
    require(len(axes) == 1, "it is over several axes")
    require_lined_up(x, axes, peak.output, total.output)
    return axes[0]


@fusion(lambda x: like.Exp(_shifted(x)) / restored(_total(x)).named("total"))
def softmax(x: Value, largest: Node, summed: Node, peak: Node, total: Node) -> Value:
    return op.Softmax(x, axis=_axis(x, largest, summed, peak, total))


@fusion(lambda x: _shifted(x) - restored(like.Log(restored(_total(x)))).named("total"))
def log_softmax(x: Value, largest: Node, summed: Node, peak: Node, total: Node) -> Value:
    return op.LogSoftmax(x, axis=_axis(x, largest, summed, peak, total))
