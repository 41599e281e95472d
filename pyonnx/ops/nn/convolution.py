"""Convolutions over any number of spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyonnx.ir import Array, Dim, TensorType
from pyonnx.ir.symbolic import differ, product
from pyonnx.ops.core.common import check_choice, matmul, widen
from pyonnx.ops.core.operands import symbolic_sizes
from pyonnx.ops.core.registry import operator
from pyonnx.ops.nn.windows import Ints, Window, overlaps, sliding_windows, transposed_windows

_BAND_ELEMENTS = 1 << 21  # How much of the im2col matrix exists at a time.


def _kernel(x: Sequence[Dim], w: Sequence[Dim], kernel_shape: Ints) -> Sequence[Dim]:
    if len(x) != len(w) or len(x) < 3:
        raise ValueError("the input and the weights need the same rank, of 3 or more")
    if kernel_shape and any(map(differ, kernel_shape, w[2:])):
        raise ValueError(f"kernel_shape is {list(kernel_shape)}, but the weights' is {list(w[2:])}")
    return kernel_shape or w[2:]


def _check_channels(given: Dim, expected: Dim, grouped: Dim, group: int) -> None:
    if group < 1 or (isinstance(grouped, int) and grouped % group):
        raise ValueError(f"the weights' {grouped} channels don't divide into {group} groups")
    if differ(given, expected):
        raise ValueError(f"the input has {given} channels, but the weights expect {expected}")


def conv_windows(
    x: Sequence[Dim],
    w: Sequence[Dim],
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> list[Window]:
    """Check the shapes of a Conv's input and weights against its attributes, and place it."""
    kernel = _kernel(x, w, kernel_shape)
    _check_channels(x[1], w[1] * group, w[0], group)
    windows = sliding_windows(x[2:], kernel, strides, dilations, pads, auto_pad)
    for window in windows:
        if window.stops == 0 and differ(window.size, 0):
            raise ValueError(f"a kernel of {window.extent} doesn't fit an axis of {window.size}")
    return windows


def conv_transpose_windows(
    x: Sequence[Dim], w: Sequence[Dim], *, group: int = 1, kernel_shape: Ints = None, **attrs: Any
) -> list[Window]:
    """Check the shapes of a ConvTranspose's input and weights, and place it."""
    kernel = _kernel(x, w, kernel_shape)
    _check_channels(x[1], w[0], w[0], group)
    return transposed_windows(x[2:], kernel, **attrs)


def add_bias(y: Array, bias: Array | None) -> Array:
    """Add one value to each channel of `y`, in place."""
    if bias is not None:
        if bias.shape[-1:] != y.shape[1:2] or bias.size != y.shape[1]:
            raise ValueError(f"the bias needs one value for each of {y.shape[1]} output channels")
        y += widen(bias).reshape(bias.shape[-1:] + (1,) * (y.ndim - 2))
    return y


def _patches(x: Array, windows: Sequence[Window]) -> Array:
    """A view [N, C, *kernel, *stops] of the zero-padded input."""
    padded = np.pad(x, [(0, 0), (0, 0), *((w.before, w.after) for w in windows)])
    spatial = tuple(range(2, x.ndim))
    view = sliding_window_view(padded, tuple(w.extent for w in windows), spatial)
    steps = [1, 1, *(w.stride for w in windows), *(w.dilation for w in windows)]
    view = view[tuple(slice(None, None, step) for step in steps)]
    return np.moveaxis(view, spatial, range(-len(windows), 0))


def convolve(x: Array, w: Array, *, group: int = 1, **attrs: Any) -> Array:
    """Conv without a bias, computed in the dtype that `x` and `w` share, whatever it is."""
    windows = conv_windows(x.shape, w.shape, group=group, **attrs)
    y = np.zeros((len(x), len(w), *(window.stops for window in windows)), x.dtype)
    if not y.size or not x.size:
        return y
    patches = _patches(x, windows)
    filters = w.reshape(group, len(w) // group, -1)
    rows = max(_BAND_ELEMENTS * y.shape[2] // patches.size, 1)
    for start in range(0, y.shape[2], rows):
        band: Any = (..., slice(start, start + rows), *[slice(None)] * (x.ndim - 3))
        columns = patches[band].reshape(len(x), group, filters.shape[2], -1)
        y[band] = matmul(filters, np.ascontiguousarray(columns)).reshape(y[band].shape)
    return y


@operator("Conv", group="products", weights=(1,))
def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    y = convolve(
        widen(x),
        widen(w),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return add_bias(y, bias).astype(x.dtype, copy=False)


def _of_equal_rank(x: TensorType, w: TensorType) -> tuple[Sequence[Dim], Sequence[Dim]]:
    """Both shapes, where one of unknown rank takes the other's."""
    return x.shape or x.with_rank(w.rank).dims, w.shape or w.with_rank(x.rank).dims


@conv.shape
def conv_type(x: TensorType, w: TensorType, *_: TensorType | None, **attrs: Any) -> TensorType:
    x_dims, w_dims = _of_equal_rank(x, w)
    windows = conv_windows(x_dims, w_dims, **attrs)
    return x.with_shape(x_dims[0], w_dims[0], *(window.stops for window in windows))


@operator("ConvTranspose", group="products", weights=(1,))
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    windows = conv_transpose_windows(
        x.shape,
        w.shape,
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        output_padding=output_padding,
        output_shape=output_shape,
        pads=pads,
        strides=strides,
    )
    batch, channels, *counts = x.shape
    filters = widen(w).reshape(group, channels // group, *w.shape[1:]).swapaxes(1, 2)
    pixels = widen(x).reshape(batch, group, channels // group, math.prod(counts))
    y = np.zeros((batch, group * w.shape[1], *(window.size for window in windows)), pixels.dtype)
    for tap, stops, cells in overlaps(windows):
        spread = matmul(np.ascontiguousarray(filters[tap]), pixels)
        y[cells] += spread.reshape(*y.shape[:2], *counts)[stops]
    return add_bias(y, bias).astype(x.dtype, copy=False)


@conv_transpose.shape
def _(x: TensorType, w: TensorType, *_: TensorType | None, **attrs: Any) -> TensorType:
    x_dims, w_dims = _of_equal_rank(x, w)
    sizes = (window.size for window in conv_transpose_windows(x_dims, w_dims, **attrs))
    return x.with_shape(x_dims[0], w_dims[1] * attrs.get("group", 1), *sizes)


@operator("Col2Im", since=18)
def col2im(
    columns: Array,
    image_shape: Array,
    block_shape: Array,
    *,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Array:
    sizes, block = image_shape.ravel().tolist(), block_shape.ravel().tolist()
    windows = sliding_windows(sizes, block, strides, dilations, pads)
    counts = [window.stops for window in windows]
    taps, stops = math.prod(block), math.prod(counts)
    if columns.ndim != 3 or columns.shape[1] % taps or columns.shape[2] != stops:
        raise ValueError(f"the input must have the shape [N, C * {taps}, {stops}]")
    leading = len(columns), columns.shape[1] // taps
    blocks = widen(columns).reshape(*leading, *block, *counts)
    blocks = np.moveaxis(blocks, range(2, 2 + len(block)), range(-len(block), 0))
    image = np.zeros((*leading, *sizes), blocks.dtype)
    for tap, places, cells in overlaps(windows):
        image[cells] += blocks[tap][places]
    return image.astype(columns.dtype, copy=False)


@col2im.shape
def _(columns: TensorType, image_shape: TensorType, block_shape: TensorType) -> TensorType:
    batch, rows, _ = columns.dims
    taps = product(symbolic_sizes(block_shape))
    if taps == 0:
        raise ValueError("block_shape must hold positive sizes")
    return columns.with_shape(batch, rows // taps, *symbolic_sizes(image_shape))


@operator("CausalConvWithState", since=27)
def causal_conv_with_state(
    x: Array,
    w: Array,
    bias: Array | None = None,
    past: Array | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Array, Array]:
    check_choice("activation", activation, "none", "silu", "swish")
    if x.ndim != 3 or w.ndim != 3 or w.shape[:2] != (x.shape[1], 1):
        raise ValueError("the input must be [N, C, length], and the weights [C, 1, kernel]")
    if dilation < 1 or w.shape[2] < 1:
        raise ValueError("the kernel's size and dilation must be positive")
    length = x.shape[2]
    state_shape = (*x.shape[:2], (w.shape[2] - 1) * dilation)
    if past is not None and past.shape != state_shape:
        raise ValueError(f"the past state must have the shape {list(state_shape)}")
    history = np.concatenate([np.zeros(state_shape, x.dtype) if past is None else past, x], axis=2)
    samples, filters = widen(history), widen(w)
    y = np.zeros(x.shape, samples.dtype)
    for tap in range(w.shape[2]):
        y += filters[:, :, tap] * samples[:, :, tap * dilation : tap * dilation + length]
    add_bias(y, bias)
    if activation != "none":
        y /= 1 + np.exp(-y)
    return y.astype(x.dtype, copy=False), history[:, :, length:]


@causal_conv_with_state.shape
def _(
    x: TensorType, w: TensorType, *_: TensorType | None, dilation: int
) -> tuple[TensorType, TensorType]:
    (batch, channels, length), (_filters, _one, kernel) = _of_equal_rank(x, w)
    state = x.with_shape(batch, channels, (kernel - 1) * dilation)
    return x.with_shape(batch, channels, length), state
