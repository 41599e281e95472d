"""Resize, an axis at a time, with the taps that the NumPy form would use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.backends.gpu.kernels.registry import ALL_BUT_FIRST, kernel
from pyonnx.backends.gpu.tensors import Tensor, require, shader_axes
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import Array, Node
from pyonnx.ops.core.common import normal_axes
from pyonnx.ops.nn.interpolation import Taps
from pyonnx.ops.nn.resize import CROP, axis_taps, checked_method, stretches_of


def _unless_cropping(node: Node) -> str:
    crops = node.attrs["coordinate_transformation_mode"] == CROP
    return "the GPU's kernel doesn't crop" if crops else ""


@kernel("Resize", on_host=ALL_BUT_FIRST, refusal=_unless_cropping)
def resize(
    trace: Trace,
    x: Tensor,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
    *,
    axes: Sequence[int] | None,
    extrapolation_value: float,
    keep_aspect_ratio_policy: str,
    **attrs: Any,
) -> Tensor:
    require(x.size)
    method, axes = checked_method(**attrs), normal_axes(axes or range(x.ndim), x.ndim)
    lengths = [x.shape[axis] for axis in axes]
    stretches = stretches_of(lengths, scales, sizes, keep_aspect_ratio_policy)
    for axis, stretch in sorted(zip(axes, stretches), key=lambda pair: pair[1].scale):
        if stretch.scale != 1:
            require(stretch.resized)
            y = trace.empty((*x.shape[:axis], stretch.resized, *x.shape[axis + 1 :]), order=x.order)
            _resample(trace, x, axis, axis_taps(stretch, method), y)
            x = y
    return x


def _resample(trace: Trace, x: Tensor, axis: int, taps: Taps, y: Tensor) -> None:
    count = taps.cells.shape[1]
    lists = {
        "sizes": y.shape,
        "x_strides": [stride * (i != axis) for i, stride in enumerate(x.strides)],
        "taps_strides": [count * (i == axis) for i in range(x.ndim)],
    }
    parameters = shader_axes(lists, x.order)
    parameters |= {"count": y.size, "taps": count, "step": x.strides[axis]}
    weights, cells = np.array(taps.weights, np.float32), np.array(taps.cells, np.int32)
    reads = {"x": x, "cells": trace.constant(cells), "weights": trace.constant(weights)}
    trace.launch("resample", groups_for(y.size), reads, {"y": y}, parameters)
