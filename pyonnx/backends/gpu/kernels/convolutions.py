"""Convolutions and pools. Their results are shaped NCHW, and stored with the channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pyonnx.backends.gpu.kernels.elementwise import copy, evaluate
from pyonnx.backends.gpu.kernels.expressions import Formula, epilogue
from pyonnx.backends.gpu.kernels.movement import as_rows, extend, flip, reshape
from pyonnx.backends.gpu.kernels.multiplying import Finish, Left, Right, multiply, weights
from pyonnx.backends.gpu.kernels.products import finished_apart, fits
from pyonnx.backends.gpu.kernels.reductions import mean, reduce
from pyonnx.backends.gpu.kernels.registry import kernel
from pyonnx.backends.gpu.tensors import Known, Tensor, require
from pyonnx.backends.gpu.trace import Trace, groups_for
from pyonnx.ir import Node
from pyonnx.ops.fused.layers import Activation
from pyonnx.ops.nn.convolution import conv_transpose_windows, conv_windows
from pyonnx.ops.nn.windows import Window, sliding_windows

_SPATIAL_AXES = 3
_FEW_CHANNELS = 4  # So many are gathered from their planes; more are first put side by side.
_WIDEST_UNROLLED = 7
_MOST_TAPS = 1 << 14  # For one thread. Some drivers cut longer loops short.


def _spatial(numbers: Sequence[int], filler: int, last: int = 0) -> tuple[int, ...]:
    """As a shader has them: the innermost axis first."""
    return (*numbers[::-1], *[filler] * (_SPATIAL_AXES - len(numbers)), last)


def _geometry(x: Tensor, windows: Sequence[Window]) -> dict[str, Any]:
    require(len(windows) <= _SPATIAL_AXES)
    return {
        "stops": _spatial([w.stops for w in windows], 1, x.shape[0]),
        "extent": _spatial(x.shape[2:], 1),
        "image": _spatial(x.strides[2:], 0, x.strides[0]),
        "strides": _spatial([w.stride for w in windows], 1),
        "dilations": _spatial([w.dilation for w in windows], 1),
        "before": _spatial([w.before for w in windows], 0),
        "a_step": x.strides[1],
    }


def _channels_last(trace: Trace, x: Tensor) -> Tensor:
    if x.strides[1] == 1 or x.shape[1] <= _FEW_CHANNELS:
        return x
    return copy(trace, x, (0, *range(2, x.ndim), 1))


def _image(trace: Trace, batch: int, channels: int, windows: Sequence[Window]) -> Tensor:
    return trace.empty((batch, *(window.stops for window in windows), channels)).moved(-1, 1)


def _pixels(trace: Trace, image: Tensor) -> Tensor:
    """[places, channels]."""
    return as_rows(trace, image.moved(1, -1))


def _filters(trace: Trace, w: Any, group: int) -> Any:
    """[outputs, channels, *taps] as [group, taps * channels, outputs], with channels in fours."""
    outputs, channels, taps = w.shape[0] // group, w.shape[1], math.prod(w.shape[2:])
    padded = groups_for(channels, 4) * 4
    w = reshape(trace, w, (group, outputs, channels, taps)).transpose((0, 3, 2, 1))
    w = extend(trace, w, (group, taps, padded, outputs))
    return reshape(trace, w, (group, taps * padded, outputs))


def _implicit_product(
    trace: Trace, x: Tensor, b: list[Right], windows: Sequence[Window], y: Tensor, finish: Finish
) -> None:
    """`y` and the residual are [places, channels]; the groups are a batch of products."""
    group = b[0].tensor.shape[0]
    channels = x.shape[1] // group

    def by_group(matrix: Tensor) -> Tensor:
        matrix = matrix.broadcast(y.shape)
        return reshape(trace, matrix, (y.shape[0], group, y.shape[1] // group)).moved(1, 0)

    kernel_shape = ", ".join(map(str, _spatial([w.kernel for w in windows], 1)[:-1]))
    a = Left(
        x.view((group, 1, 1), (channels * x.strides[1], 0, 0)),
        _geometry(x, windows)
        | {"channels": channels, "padded_channels": groups_for(channels, 4) * 4},
        {"is_convolution": True, "kernel": kernel_shape},
    )
    bias, residual = (added and by_group(added) for added in finish.added)
    if x.ndim > 3 and all(map(trace.hints.is_fixed, range(2, x.ndim))):
        trace.compiles_spares = False  # Only the batch can change, and seldom does.
    multiply(trace, a, b, by_group(y), Finish(bias, residual, finish.activation), True)


def _slide(
    trace: Trace,
    x: Tensor,
    windows: Sequence[Window],
    y: Tensor,
    taps: Tensor | None,
    finish: Finish,
    parameters: dict[str, Any],
    **constants: Any,
) -> None:
    """A window over each channel by itself. `y` and the residual are [places, channels]."""
    require(math.prod(window.kernel for window in windows) <= _MOST_TAPS)
    activation, own = epilogue(finish.activation)
    count = y.shape[0] * groups_for(y.shape[1], 4)
    parameters = parameters | own | _geometry(x, windows) | {"count": count, "channels": y.shape[1]}
    parameters["kernel"] = _spatial([window.kernel for window in windows], 1)
    reads = {"b": taps, "bias": finish.bias, "residual": finish.residual}
    for name, tensor in reads.items():
        if tensor is not None:
            parameters[f"{name}_row"], parameters[f"{name}_step"] = (0, *tensor.strides)[-2:]
    trace.launch(
        "window",
        groups_for(count),
        {"a": x, **reads},
        {"y": y},
        parameters,
        wide=y.shape[1] % 4 == 0,
        activation=activation,
        width=windows[-1].kernel * (windows[-1].kernel <= _WIDEST_UNROLLED),
        **constants,
    )


@kernel("Conv", "pyonnx.Conv", as_known=(1,))
def conv(
    trace: Trace,
    x: Tensor,
    w: Tensor | Known,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: Activation | None = None,
    group: int = 1,
    **attrs: Any,
) -> Tensor:
    windows = conv_windows(x.shape, w.shape, group=group, **attrs)
    require(all(w.shape) and (bias is None or bias.shape == w.shape[:1]))
    y = _image(trace, x.shape[0], w.shape[0], windows)
    if not fits(Finish(residual=residual), y.shape):
        plain = conv(trace, x, w, bias, group=group, **attrs)
        return finished_apart(trace, plain, Finish(None, residual, activation))
    x, taps = _channels_last(trace, x), math.prod(w.shape[2:])
    finish = Finish(bias, residual and _pixels(trace, residual.broadcast(y.shape)), activation)
    if group == x.shape[1] == w.shape[0]:
        (b,) = weights(
            trace, w, "taps", lambda w: reshape(trace, w, (group, taps)).transpose((1, 0))
        )
        _slide(trace, x, windows, _pixels(trace, y), b.tensor, finish, {})
        trace.algorithm = f"depthwise {activation.name if activation else ''}"
    else:
        filters = weights(trace, w, ("filters", group), lambda w: _filters(trace, w, group))
        _implicit_product(trace, x, filters, windows, _pixels(trace, y), finish)
    trace.flops = 2.0 * y.size * w.shape[1] * taps
    return y


def _phase_filters(trace: Trace, w: Any, group: int, windows: Sequence[Window]) -> Any:
    """A transposed convolution's weights, as a plain one's that has outputs for every phase."""
    rank, channels, outputs = len(windows), w.shape[0] // group, w.shape[1]
    leading = (group, channels, outputs)
    w = reshape(trace, w, (*leading, *(n for window in windows for n in (window.kernel, 1))))
    w = extend(trace, w, (*leading, *(n for x in windows for n in (x.kernel, x.dilation))))
    w = reshape(trace, w, (*leading, *(x.kernel * x.dilation for x in windows)))
    reaches = list(map(_reach, windows))
    w = extend(trace, w, (*leading, *(n * x.stride for n, x in zip(reaches, windows))))
    w = reshape(trace, w, (*leading, *(m for n, x in zip(reaches, windows) for m in (n, x.stride))))
    taps, phases = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    w = flip(w, taps).transpose((0, *phases, 2, 1, *taps))
    count = group * math.prod(window.stride for window in windows) * outputs
    return _filters(trace, reshape(trace, w, (count, channels, *reaches)), group)


def _reach(window: Window) -> int:
    """How many cells of the input meet in one of the output."""
    return groups_for(window.kernel * window.dilation, window.stride)


@kernel("ConvTranspose", "pyonnx.ConvTranspose", as_known=(1,))
def conv_transpose(
    trace: Trace,
    x: Tensor,
    w: Tensor | Known,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: Activation | None = None,
    group: int = 1,
    **attrs: Any,
) -> Tensor:
    """Each cell of a stride is a channel of one plain convolution, so `x` needs no gaps."""
    windows = conv_transpose_windows(x.shape, w.shape, group=group, **attrs)
    batch, outputs, rank = x.shape[0], w.shape[1], len(windows)
    require(all(w.shape) and (bias is None or bias.shape == (group * outputs,)))
    plain, strides = [], [window.stride for window in windows]
    for size, window in zip(x.shape[2:], windows):
        first, reach = window.before // window.stride, _reach(window)
        stops = groups_for(window.before + window.size, window.stride) - first
        plain.append(Window(size, stops, reach, 1, 1, reach - 1 - first, 0))
    purpose = ("phases", group, *((window.stride, window.dilation) for window in windows))
    filters = weights(trace, w, purpose, lambda w: _phase_filters(trace, w, group, windows))
    phases = math.prod(strides)
    y = _image(trace, batch, group * phases * outputs, plain)
    if bias is not None:
        spread = reshape(trace, bias, (group, 1, outputs)).broadcast((group, phases, outputs))
        bias = reshape(trace, spread, (y.shape[1],))
    if any(_reach(window) * window.stride > window.kernel for window in windows):
        # The filters were filled up with zeros, which would spread NaN to cells it doesn't reach.
        x = evaluate(trace, [x], Formula.finite, order=(0, *range(2, x.ndim), 1), is_result=False)
    finish = Finish(bias, None, None if residual else activation)
    _implicit_product(trace, _channels_last(trace, x), filters, plain, _pixels(trace, y), finish)

    y = reshape(trace, y.moved(1, -1), (batch, *y.shape[2:], group, *strides, outputs))
    cells = (axis for i in range(1, rank + 1) for axis in (i, i + rank + 1))
    sizes = (window.stops * stride for window, stride in zip(plain, strides))
    y = y.transpose((0, *cells, rank + 1, y.ndim - 1))
    y = reshape(trace, y, (batch, *sizes, group * outputs)).moved(-1, 1)
    for axis, window in enumerate(windows, 2):
        y = y.part(axis, window.before % window.stride, window.size)
    trace.flops = 2.0 * x.size * math.prod(w.shape[1:])
    return finished_apart(trace, y, Finish(None, residual, activation)) if residual else y


def _covers_axis(window: Window) -> bool:
    """What it overhangs doesn't count, unlike padding."""
    is_padded = window.before or window.after
    return window.stops == window.dilation == 1 and window.kernel >= window.size and not is_padded


def _pool(
    trace: Trace, x: Tensor, attrs: dict[str, Any], count_include_pad: int = 0, **constants: Any
) -> Tensor:
    windows = sliding_windows(x.shape[2:], attrs.pop("kernel_shape"), **attrs, may_overhang=True)
    if x.size and all(map(_covers_axis, windows)):
        axes = range(2, x.ndim)  # A reduction has more threads for it.
        return mean(trace, x, axes) if "is_average" in constants else reduce(trace, "max", x, axes)
    y = _image(trace, x.shape[0], x.shape[1], windows)
    counted = {
        "counted_from": _spatial([-w.before * bool(count_include_pad) for w in windows], 0),
        "counted_to": _spatial([w.size + w.after * bool(count_include_pad) for w in windows], 1),
    }
    _slide(trace, x, windows, _pixels(trace, y), None, Finish(), counted, **constants)
    return y


def _unless_indices(node: Node) -> str:
    return "the GPU's kernel gives no indices" if len(node.outputs) > 1 else ""


@kernel("MaxPool", refusal=_unless_indices)
def max_pool(trace: Trace, x: Tensor, *, storage_order: int, **attrs: Any) -> Tensor:
    return _pool(trace, x, attrs, is_maximum=True)


@kernel("AveragePool")
def average_pool(trace: Trace, x: Tensor, *, count_include_pad: int, **attrs: Any) -> Tensor:
    return _pool(trace, x, attrs, count_include_pad, is_average=True)
