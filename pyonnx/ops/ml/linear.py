"""Linear models."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Array, TensorType
from pyonnx.ops.core.common import matmul
from pyonnx.ops.core.registry import ML, operator
from pyonnx.ops.core.tables import array_of, only_one
from pyonnx.ops.ml import scoring


def affine(
    x: Array, coefficients: tuple[float, ...], intercepts: tuple[float, ...], n: int
) -> Array:
    """`n` scores for each row, in float32 for such rows and otherwise in float64."""
    rows = scoring.feature_rows(x)
    dtype = np.float32 if rows.dtype == np.float32 else np.float64
    weights = scoring.matrix("coefficients", array_of(coefficients, dtype), n, rows.shape[1])
    scores = matmul(rows.astype(dtype, copy=False), weights.T)
    if not intercepts:
        return scores
    return scores + scoring.matrix("intercepts", array_of(intercepts, dtype), 1, n)


@operator("LinearRegressor", domain=ML)
def linear_regressor(
    x: Array,
    *,
    coefficients: tuple[float, ...],
    intercepts: tuple[float, ...] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Array:
    scores = affine(x, coefficients, intercepts, targets)
    return scoring.transform(scores, post_transform).astype(np.float32, copy=False)


@linear_regressor.shape
def _(x: TensorType, *, targets: int) -> TensorType:
    return scoring.scores_type(x, targets)


@operator("LinearClassifier", domain=ML)
def linear_classifier(
    x: Array,
    *,
    coefficients: tuple[float, ...],
    classlabels_ints: tuple[int, ...] | None = None,
    classlabels_strings: tuple[str, ...] | None = None,
    intercepts: tuple[float, ...] = (),
    multi_class: int = 0,  # Tells how the model was trained; `post_transform` has the consequence.
    post_transform: str = "NONE",
) -> tuple[Array, Array]:
    labels = only_one(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    if len(labels) == 2 and len(coefficients) == scoring.feature_rows(x).shape[1]:
        margin = affine(x, coefficients, intercepts, 1)
        winners = (margin[:, 0] > 0).astype(np.intp)
        scores = scoring.both_classes(margin, total=post_transform == "NONE")  # As onnxruntime.
    else:
        scores = affine(x, coefficients, intercepts, len(labels))
        winners = scores.argmax(axis=1)
    return labels[winners], scoring.transform(scores, post_transform).astype(np.float32, copy=False)


@linear_classifier.shape
def _(
    x: TensorType,
    *,
    classlabels_ints: tuple[int, ...] | None,
    classlabels_strings: tuple[str, ...] | None,
) -> tuple[TensorType, TensorType]:
    labels = only_one(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    return scoring.classifier_types(x, labels, len(labels))
