"""Convolutions with constant weights, and pools."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from pyonnx.backends.cpu.kernels.conv._conv import Conv, can_bundle
from pyonnx.backends.cpu.kernels.conv._conv_transpose import ConvTranspose
from pyonnx.backends.cpu.kernels.conv._depthwise import DepthwiseConv
from pyonnx.backends.cpu.kernels.conv._pooling import Pooling
from pyonnx.backends.cpu.kernels.conv._window import Window
from pyonnx.backends.cpu.kernels.matmul._fused import Fused
from pyonnx.backends.cpu.kernels.matmul._packing import Packed
from pyonnx.backends.cpu.lowering.operands import activate
from pyonnx.backends.cpu.lowering.packing import packed, weights_in
from pyonnx.backends.cpu.lowering.registry import Native, Target, algorithm, lowering
from pyonnx.ir import Array, Node

WINOGRAD = algorithm("winograd")

Phase: TypeAlias = tuple[int, range]  # A remainder over the stride, and the taps that leave it.

_WINDOW_ATTRIBUTES = (
    "strides",
    "dilations",
    "pads",
    "auto_pad",
    "ceil_mode",
    "output_padding",
    "output_shape",
)
_MOST_PHASES = 4096
_MOST_SLAB_DILATION = 4  # Beyond it, most of a slab would be cells that no window of it reads.


def window_of(node: Node, kernel: Sequence[int]) -> Window:
    if tuple(node.attrs.get("kernel_shape") or kernel) != tuple(kernel):
        raise ValueError("kernel_shape differs from the weights'")
    given = {name: node.attrs[name] for name in _WINDOW_ATTRIBUTES if name in node.attrs}
    return Window(kernel, may_overhang=node.op.endswith("Pool"), **given)


def _by_group(w: Array, groups: int) -> Array:
    if groups < 1 or w.ndim < 3:
        raise ValueError("these are no weights of a convolution")
    return w.reshape(groups, -1, *w.shape[1:])


def group_matrices(w: Array, groups: int) -> Array:
    """A Conv's weights as [groups, *kernel, channels, filters]."""
    return np.moveaxis(_by_group(w, groups), (1, 2), (-1, -2))


def is_depthwise(w: Array, groups: int) -> bool:
    return groups > 1 and w.shape[:2] == (groups, 1)


def _taps_by_channel(w: Array) -> Array:
    """Depthwise weights as one matrix: [1, *kernel, channels]."""
    return np.moveaxis(w[:, 0], 0, -1)[None]


def _taps_by_exchange(w: Array) -> Array:
    """Square groups as one matrix, [1, *kernel, r, channels]: from input i to output i ^ r."""
    inputs, size = np.arange(len(w)), w.shape[1]
    exchanged = w[inputs ^ np.arange(size)[:, None], inputs % size]
    return np.moveaxis(exchanged, (0, 1), (-2, -1))[None]


@lowering("Conv", "pyonnx.Conv")
def conv(node: Node, target: Target) -> Native | None:
    w, groups = weights_in(node, node.inputs[1]), node.attrs.get("group", 1)
    if w is None:
        return None
    window, channels = window_of(node, w.shape[2:]), w.shape[1] * groups
    step: Fused
    if groups > 1 and len(w) == channels and can_bundle(w.shape[1]):
        weights = packed([_taps_by_exchange(w)], target)
        step = Conv(window, weights, channels, depthwise=True, bundle=w.shape[1])
        return Native(step, (1,), activate(step, node.attrs.get("activation")))
    depthwise = is_depthwise(w, groups)
    matrices = _taps_by_channel(w) if depthwise else group_matrices(w, groups)
    weights = packed([matrices], target, None if depthwise else node.precision)
    if depthwise and w.ndim <= 4 and max(node.attrs.get("dilations") or [1]) <= _MOST_SLAB_DILATION:
        step = DepthwiseConv(window, weights)
    else:
        step = Conv(window, weights, channels, depthwise, WINOGRAD not in target.disabled)
    return Native(step, (1,), activate(step, node.attrs.get("activation")))


@lowering("pyonnx.ConvPair")
def conv_pair(node: Node, target: Target) -> Native | None:
    w, first_w = weights_in(node, node.inputs[1]), weights_in(node, node.inputs[4])
    if w is None or first_w is None:
        return None
    first_weights = packed([first_w.reshape(first_w.shape[:2]).T[None]], target, node.precision)
    window, weights = window_of(node, w.shape[2:]), packed([_taps_by_channel(w)], target)
    first = Fused()
    step = DepthwiseConv(window, weights, first_weights, first)
    names = (
        activate(first, node.attrs["first_activation"]),
        activate(step, node.attrs.get("activation")),
    )
    return Native(step, (1, 4), "+".join(filter(None, names)))


@lowering("ConvTranspose", "pyonnx.ConvTranspose")
def conv_transpose(node: Node, target: Target) -> Native | None:
    w, groups = weights_in(node, node.inputs[1]), node.attrs.get("group", 1)
    if w is None:
        return None
    kernel, ones = w.shape[2:], (1,) * (w.ndim - 2)
    window, strides = window_of(node, kernel), node.attrs.get("strides") or ones
    if math.prod(strides) > _MOST_PHASES:
        return None
    depthwise = is_depthwise(w, groups)
    matrices = (
        _taps_by_channel(w) if depthwise else np.moveaxis(_by_group(w, groups), (1, 2), (-2, -1))
    )
    *outer, last = map(_phases, kernel, strides, node.attrs.get("dilations") or ones)
    runs = _runs(node, last, kernel[-1]) if groups == 1 else [[phase] for phase in last]
    phases: list[tuple[Packed, Sequence[Phase]]] = []
    for axes, run in itertools.product(itertools.product(*outer), runs):
        pieces = [_weights_of(matrices, (*axes, phase)) for phase in run]
        weights = packed(pieces, target, None if depthwise else node.precision)
        phases.append((weights, (*axes, run[0])))
    allows_winograd = WINOGRAD not in target.disabled
    step = ConvTranspose(window, phases, len(w), groups * w.shape[1], depthwise, allows_winograd)
    return Native(step, (1,), activate(step, node.attrs.get("activation")))


def _phases(kernel: int, stride: int, dilation: int) -> list[Phase]:
    """The taps come last first, which is the order of the cells that they read."""
    period = stride // math.gcd(stride, dilation)
    first_taps = {tap * dilation % stride: tap for tap in range(period)}
    return [
        (rest, range(first_taps.get(rest, kernel), kernel, period)[::-1]) for rest in range(stride)
    ]


def _runs(node: Node, phases: list[Phase], kernel: int) -> list[list[Phase]]:
    """The last axis's phases, in runs that read the same cells and write neighbouring pixels."""
    attrs, stride = node.attrs, len(phases)
    is_plain = attrs.get("auto_pad", "NOTSET") == "NOTSET" and not attrs.get("output_shape")
    if not is_plain or (attrs.get("dilations") or [1])[-1] != 1:
        return [[phase] for phase in phases]
    pads = attrs.get("pads") or (0, 0)
    before, after = pads[len(pads) // 2 - 1], pads[-1]
    surplus = (kernel + (attrs.get("output_padding") or [0])[-1] - before - after) % stride

    def kind(phase: Phase) -> tuple[int, int, bool]:
        shift, first_pixel = divmod(phase[0] - before, stride)
        return len(phase[1]), shift, first_pixel < surplus

    return [list(run) for _, run in itertools.groupby(phases, kind)]


def _weights_of(matrices: Array, axes: Sequence[Phase]) -> Array:
    """The taps that one phase of each axis has."""
    for axis, (_, taps) in enumerate(axes, 1):
        chosen = slice(taps.start, None, taps.step) if taps else slice(0)
        matrices = matrices[(*[slice(None)] * axis, chosen)]
    return matrices


@lowering("MaxPool", "AveragePool")
def pool(node: Node, target: Target) -> Native | None:
    if len(node.outputs) > 1 or node.attrs.get("storage_order", 0) not in (0, 1):
        return None
    window = window_of(node, node.attrs["kernel_shape"])
    return Native(Pooling(window, node.op == "AveragePool", node.attrs.get("count_include_pad", 0)))
