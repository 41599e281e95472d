"""Operators on boxes: pooling regions of interest, and suppressing overlaps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.ir import Array, Dim, TensorType, Value
from pyonnx.ir.symbolic import unknown
from pyonnx.ops.core.builder import op
from pyonnx.ops.core.common import check_choice, widen
from pyonnx.ops.core.registry import operator
from pyonnx.ops.core.traits import ALL, LATER
from pyonnx.ops.nn.interpolation import Taps, filter_taps


def _check_regions(x: Array, boxes: Array, images: Array) -> None:
    if not np.isfinite(boxes).all():
        raise ValueError("a box has a coordinate that is not finite")
    if not ((images >= 0) & (images < len(x))).all():
        raise IndexError(f"a batch index is out of range for {len(x)} images")


def _regions_type(x: TensorType, rois: TensorType, bins: Sequence[int]) -> TensorType:
    def dim(tensor: TensorType, axis: int, rank: int) -> Dim:
        if tensor.shape is not None and tensor.rank != rank:
            raise ValueError("the input must have rank 4, and the boxes rank 2")
        return unknown() if tensor.shape is None else tensor.dims[axis]

    if len(bins) != 2 or min(bins) < 1:
        raise ValueError(f"the output's height and width are {list(bins)}, but must be positive")
    return x.with_shape(dim(rois, 0, 2), dim(x, 1, 4), *bins)


def _regions_output(x: Array, rois: Array, bins: Sequence[int]) -> Array:
    shape: Any = _regions_type(TensorType.of(x), TensorType.of(rois), bins).shape
    return np.zeros(shape, x.dtype)


def _bin_taps(start: Any, length: Any, bins: int, ratio: int, size: int) -> tuple[Taps, int]:
    """The taps [bins, taps] of each bin's samples on one axis, and how many samples a bin has.

    Samples beyond the image read cell `size`, which the caller fills with zero. Adaptive samples
    are at least half a cell apart, so all but a bounded run of them can be left out.
    """
    width = length / bins
    samples = ratio or max(math.ceil(width), 0)
    edges = start + np.arange(bins, dtype=width.dtype)[:, None] * width
    numbers = np.arange(ratio or min(samples, 2 * size + 8), dtype=width.dtype)
    if len(numbers) < samples:
        numbers = numbers + np.floor((-2 - edges) / width * samples).clip(0, samples - len(numbers))
    positions = edges + (numbers + 0.5) * width / samples
    cells, weights = filter_taps(positions.clip(0, size - 1), "linear")
    inside = ((positions >= -1) & (positions <= size))[..., None]
    cells = np.where(inside, np.minimum(cells, size - 1), size)
    return Taps(cells.reshape(bins, -1), weights.reshape(bins, -1)), samples


@operator("RoiAlign", since=10, exact=LATER)
def roi_align(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    """As ONNX's own cases have it, `max` is over the weighted taps, not the blended samples."""
    transform = coordinate_transformation_mode
    check_choice("mode", mode, "avg", "max")
    check_choice("coordinate_transformation_mode", transform, "half_pixel", "output_half_pixel")
    y = _regions_output(x, rois, (output_height, output_width))
    if rois.shape[1] != 4 or batch_indices.shape != rois.shape[:1]:
        raise ValueError("the boxes must be [count, 4], and the batch indices [count]")
    if sampling_ratio < 0:
        raise ValueError(f"sampling_ratio is {sampling_ratio}, but must not be negative")
    corners = widen(rois) * spatial_scale - (0.5 if transform == "half_pixel" else 0)
    lengths = corners[:, 2:] - corners[:, :2]
    _check_regions(x, lengths, batch_indices)
    if transform != "half_pixel":
        lengths = np.maximum(lengths, 1)
    if not x.size:
        return y
    pixels = np.pad(widen(x).transpose(0, 2, 3, 1), [(0, 0), (0, 1), (0, 1), (0, 0)])
    for out, image, (left, top), (width, height) in zip(y, batch_indices, corners[:, :2], lengths):
        rows, n_rows = _bin_taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns, n_columns = _bin_taps(left, width, output_width, sampling_ratio, x.shape[3])
        if n_rows and n_columns:
            taps = pixels[image][rows.cells[:, :, None, None], columns.cells]
            taps *= np.multiply.outer(rows.weights, columns.weights)[..., None]
            if mode == "avg":
                pooled = taps.sum((1, 3), np.float64) / n_rows / n_columns
            else:
                pooled = taps.max((1, 3))
            out[...] = pooled.transpose(2, 0, 1)
    return y


@roi_align.shape
def _(
    x: TensorType, rois: TensorType, _: TensorType, *, output_height: int, output_width: int
) -> TensorType:
    return _regions_type(x, rois, (output_height, output_width))


@roi_align.before(16)
def _(
    *inputs: Value, coordinate_transformation_mode: str = "output_half_pixel", **attrs: Any
) -> Value:
    return op.RoiAlign(
        *inputs, coordinate_transformation_mode=coordinate_transformation_mode, **attrs
    )


def _bin_maxima(x: Array, axis: int, first: Any, last: Any, bins: int) -> tuple[Array, Array]:
    """The maxima over `bins` parts of cells `first` to `last`, and which parts have any cells.

    `x` ends in a spare cell on this axis, since `reduceat` can't stop at the very end.
    """
    width = max(last - first + 1, first.dtype.type(1)) / bins
    edges = np.arange(bins + 1, dtype=first.dtype) * width
    bounds = np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], axis=1) + first
    bounds = bounds.clip(0, x.shape[axis] - 1).astype(np.int64)
    low, high = bounds.min(), bounds.max()
    region = x.take(np.arange(low, high + 1), axis)
    maxima = np.maximum.reduceat(region, bounds.ravel() - low, axis)
    return maxima.take(np.arange(0, 2 * bins, 2), axis), bounds[:, 0] < bounds[:, 1]


@operator("MaxRoiPool", exact=LATER)
def max_roi_pool(
    x: Array, rois: Array, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Array:
    y = _regions_output(x, rois, pooled_shape)
    if rois.shape[1] != 5:
        raise ValueError("the boxes must be [count, 5]")
    images, scaled = widen(rois)[:, 0], widen(rois)[:, 1:] * spatial_scale
    _check_regions(x, scaled, images)
    corners = np.trunc(scaled + np.copysign(0.5, scaled))
    padded = np.pad(widen(x), [(0, 0), (0, 0), (0, 1), (0, 1)])
    for out, image, (left, top, right, bottom) in zip(y, images, corners):
        strips, rows = _bin_maxima(padded[int(image)], 1, top, bottom, pooled_shape[0])
        maxima, columns = _bin_maxima(strips, 2, left, right, pooled_shape[1])
        out[...] = np.where(rows[:, None] & columns, maxima, 0)
    return y


@max_roi_pool.shape
def _(x: TensorType, rois: TensorType, *, pooled_shape: Sequence[int]) -> TensorType:
    return _regions_type(x, rois, pooled_shape)


def _select(low: Array, high: Array, order: Array, limit: int, threshold: float) -> list[int]:
    """Greedily take boxes in `order`, dropping those that overlap a taken one too much."""
    areas = (high - low).prod(axis=1)
    taken: list[int] = []
    while order.size and len(taken) < limit:
        best, order = order[0], order[1:]
        taken.append(best)
        sides = np.minimum(high[order], high[best]) - np.maximum(low[order], low[best])
        shared = np.maximum(sides, 0).prod(axis=1)
        order = order[~(shared / (areas[order] + areas[best] - shared) > threshold)]
    return taken


def _scalar(name: str, value: Array | None, default: Any) -> Any:
    if value is not None and value.size > 1:
        raise ValueError(f"{name} must be a single number")
    return default if value is None or not value.size else value.item()


@operator("NonMaxSuppression", since=10, exact=ALL)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    """A score must exceed the threshold. Of equal scores the first wins, and NaN comes last."""
    check_choice("center_point_box", center_point_box, 0, 1)
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise ValueError("the boxes must be [N, count, 4], and the scores [N, classes, count]")
    limit = _scalar("max_output_boxes_per_class", max_output_boxes_per_class, 0)
    overlap = _scalar("iou_threshold", iou_threshold, 0)
    least = _scalar("score_threshold", score_threshold, None)
    if not 0 <= overlap <= 1:
        raise ValueError(f"iou_threshold is {overlap}, but must be from 0 to 1")
    a, b = np.split(widen(boxes), 2, axis=2)
    low, high = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    selected = []
    for image, category in np.ndindex(scores.shape[:2]):
        row = widen(scores[image, category])
        candidates = np.arange(len(row)) if least is None else np.flatnonzero(row > least)
        order = candidates[np.argsort(-row[candidates], kind="stable")]
        taken = _select(low[image], high[image], order, limit, overlap)
        selected += [(image, category, box) for box in taken]
    return np.array(selected, np.int64).reshape(-1, 3)


@non_max_suppression.shape
def _(*_: TensorType | None) -> TensorType:
    return TensorType(np.dtype(np.int64), (unknown(), 3))
