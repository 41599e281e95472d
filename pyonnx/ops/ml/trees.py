"""Ensembles of decision trees. `ensembles` lists their attributes."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.ir import Array, TensorType, symbolic
from pyonnx.ops.core.registry import ML, operator
from pyonnx.ops.core.tables import only_one, remembered
from pyonnx.ops.ml import scoring
from pyonnx.ops.ml.ensembles import Ensemble, read_classifier, read_regressor, read_tree_ensemble

_WALKS_AT_ONCE = 1 << 16

_tree_ensemble = remembered(read_tree_ensemble)
_regressor = remembered(read_regressor)
_classifier = remembered(read_classifier)


def _aggregate(ensemble: Ensemble, rows: Array) -> Array:
    owners, targets, weights = ensemble.forest.votes(rows)
    cells = owners * len(ensemble.base) + targets
    scores = np.zeros(len(rows) * len(ensemble.base))
    if ensemble.aggregate in ("MIN", "MAX"):
        scores[cells] = weights
        (np.minimum if ensemble.aggregate == "MIN" else np.maximum).at(scores, cells, weights)
    else:
        np.add.at(scores, cells, weights)
    if ensemble.aggregate == "AVERAGE":
        scores /= len(ensemble.forest.roots)
    return scores.reshape(len(rows), len(ensemble.base))


def _raw_scores(ensemble: Ensemble, x: Array) -> Array:
    """The scores before their transform, in float64.

    Weights such as 0.1 are inexact, so classes are compared in float32, where an even split ties.
    """
    rows, forest = scoring.feature_rows(x), ensemble.forest
    if rows.shape[1] < forest.width:
        raise ValueError(f"the trees need {forest.width} features, but there are {rows.shape[1]}")
    blocks = np.array_split(rows, len(rows) * len(forest.roots) // _WALKS_AT_ONCE + 1)
    scores = np.vstack([_aggregate(ensemble, block) for block in blocks]) + ensemble.base
    if ensemble.binary_total is None:
        return scores
    return scoring.both_classes(scores.astype(np.float32).astype(np.float64), ensemble.binary_total)


@operator("TreeEnsemble", domain=ML)
def tree_ensemble(x: Array, **attrs: Any) -> Array:
    ensemble = _tree_ensemble(**attrs)
    return scoring.transform(_raw_scores(ensemble, x), ensemble.transform).astype(x.dtype)


@tree_ensemble.shape
def _(x: TensorType, *, n_targets: int | None = None) -> TensorType:
    return x.with_shape(scoring.row_count(x), n_targets or symbolic.unknown())


@operator("TreeEnsembleRegressor", domain=ML)
def tree_ensemble_regressor(x: Array, **attrs: Any) -> Array:
    ensemble = _regressor(**attrs)
    return scoring.transform(_raw_scores(ensemble, x), ensemble.transform).astype(np.float32)


@tree_ensemble_regressor.shape
def _(x: TensorType, *, n_targets: int | None = None) -> TensorType:
    return scoring.scores_type(x, n_targets or symbolic.unknown())


@operator("TreeEnsembleClassifier", domain=ML)
def tree_ensemble_classifier(x: Array, **attrs: Any) -> tuple[Array, Array]:
    ensemble = _classifier(**attrs)
    assert ensemble.labels is not None
    scores = _raw_scores(ensemble, x)
    winners = scores.astype(np.float32).argmax(axis=1)
    transformed = scoring.transform(scores, ensemble.transform)
    return ensemble.labels[winners], transformed.astype(np.float32)


@tree_ensemble_classifier.shape
def _(
    x: TensorType,
    *,
    classlabels_int64s: tuple[int, ...] | None = None,
    classlabels_strings: tuple[str, ...] | None = None,
) -> tuple[TensorType, TensorType]:
    labels = only_one(
        classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings
    )
    return scoring.classifier_types(x, labels, len(labels))
