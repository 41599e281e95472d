"""Softmax, LogSoftmax and Hardmax."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.ir import Array, Value
from pyonnx.ops.core.builder import build, op
from pyonnx.ops.core.common import normal_axis, same_type
from pyonnx.ops.core.numerics import cast_back, floats, log_total_exp, total
from pyonnx.ops.core.registry import Operator, operator


def _below_peak(x: Array, axis: int) -> Array:
    wide = floats(x)
    return wide - wide.max(normal_axis(axis, x.ndim), keepdims=True, initial=-np.inf)


@operator("Softmax", group="normalisations", never_negative=True)
def softmax(x: Array, *, axis: int = -1) -> Array:
    weights = np.exp(_below_peak(x, axis))
    weights /= cast_back(total(weights, [axis]), weights)
    return cast_back(weights, x)


@operator("LogSoftmax", group="normalisations")
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    shifted = _below_peak(x, axis)
    shifted -= cast_back(log_total_exp(shifted, [axis]), shifted)
    return cast_back(shifted, x)


@operator("Hardmax", decides=True, lifts=True)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    axis = normal_axis(axis, x.ndim)
    y = np.zeros_like(x)
    if x.size:
        np.put_along_axis(y, floats(x).argmax(axis, keepdims=True), 1, axis)
    return y


def _declare_shape_and_older_form(declared: Operator[..., Any]) -> None:
    declared.shape(same_type)

    @declared.before(13)
    def _(x: Value, *, axis: int = 1) -> Value:
        """`axis` and all later ones counted as one."""
        if axis == -1:
            return build(declared.name, x)
        rows = build(declared.name, op.Flatten(x, axis=axis))
        return op.Reshape(rows, op.Shape(x), allowzero=1)


_declare_shape_and_older_form(softmax)
_declare_shape_and_older_form(log_softmax)
_declare_shape_and_older_form(hardmax)
