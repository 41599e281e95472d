"""Support vector machines, laid out as in libsvm. They compute in float64."""

from __future__ import annotations

import numpy as np

from pyonnx.ir import Array, TensorType
from pyonnx.ops.activations import sigmoid
from pyonnx.ops.common import check_choice, matmul
from pyonnx.ops.ml import scoring
from pyonnx.ops.ml.linear import affine
from pyonnx.ops.registry import ML, operator
from pyonnx.ops.tables import array_of, only_one

_KERNEL_BLOCK = 1 << 18  # How many kernel values are held at once.


def _numbers(name: str, attribute: tuple[float, ...], rows: int, columns: int) -> Array:
    return scoring.matrix(name, array_of(attribute, np.float64), rows, columns)


def _kernel(rows: Array, vectors: Array, kind: str, parameters: tuple[float, ...]) -> Array:
    gamma, offset, degree = parameters or (0.0, 0.0, 0.0)
    if kind == "RBF":
        centre = vectors.mean(axis=0)  # Keeps the expanded square from cancelling.
        rows, vectors = rows - centre, vectors - centre
        squares = np.square(rows).sum(axis=1, keepdims=True) + np.square(vectors).sum(axis=1)
        return np.exp(-gamma * np.maximum(squares - 2 * matmul(rows, vectors.T), 0))
    products = matmul(rows, vectors.T)
    if kind == "POLY":
        return (gamma * products + offset) ** degree
    return np.tanh(gamma * products + offset) if kind == "SIGMOID" else products


def _decisions(
    x: Array,
    support_vectors: tuple[float, ...],
    weights: Array,
    kind: str,
    parameters: tuple[float, ...],
) -> Array:
    """For each row, its kernel values with the support vectors, times `weights`."""
    check_choice("kernel_type", kind, "LINEAR", "POLY", "RBF", "SIGMOID")
    rows = scoring.feature_rows(x).astype(np.float64)
    vectors = _numbers("support_vectors", support_vectors, len(weights), rows.shape[1])
    blocks = np.array_split(rows, len(rows) // max(_KERNEL_BLOCK // len(vectors), 64) + 1)
    return np.vstack(
        [matmul(_kernel(block, vectors, kind, parameters), weights) for block in blocks]
    )


@operator("SVMRegressor", domain=ML)
def svm_regressor(
    x: Array,
    *,
    coefficients: tuple[float, ...],
    rho: tuple[float, ...],
    kernel_params: tuple[float, ...] = (),
    kernel_type: str = "LINEAR",
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    support_vectors: tuple[float, ...] = (),
) -> Array:
    if n_supports:
        weights = _numbers("coefficients", coefficients, n_supports, 1)
        scores = _decisions(x, support_vectors, weights, kernel_type, kernel_params) + rho[0]
    else:
        scores = affine(x, coefficients, (), 1) + rho[0]
    if one_class:
        scores = np.where(scores > 0, 1.0, -1.0)
    return scoring.transform(scores, post_transform).astype(np.float32)


@svm_regressor.shape
def _(x: TensorType) -> TensorType:
    return scoring.scores_type(x, 1)


def _pair_weights(coefficients: tuple[float, ...], vectors_per_class: tuple[int, ...]) -> Array:
    """Each support vector's weight in the duel of each pair of classes."""
    classes = len(vectors_per_class)
    packed = _numbers("coefficients", coefficients, classes - 1, sum(vectors_per_class)).T
    owner = np.repeat(np.arange(classes), vectors_per_class)[:, None]
    first, second = np.triu_indices(classes, 1)
    return (owner == first) * packed[:, second - 1] + (owner == second) * packed[:, first]


def _couple(first_wins: Array, classes: int) -> Array:
    """Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng (2004).

    It minimises pᵀQp a coordinate at a time, and stops each row where libsvm would.
    """
    first, second = np.triu_indices(classes, 1)
    beats = np.zeros((len(first_wins), classes, classes))
    beats[:, first, second], beats[:, second, first] = first_wins, 1 - first_wins
    q = np.eye(classes) * np.square(beats).sum(axis=1, keepdims=True) - beats * beats.mT
    p = np.full((len(q), classes), 1 / classes)

    def excess() -> Array:
        gradient = (q * p[:, None]).sum(axis=2)
        return gradient - (gradient * p).sum(axis=1, keepdims=True)

    for _ in range(100):
        unsettled = np.abs(excess()).max(axis=1) >= 0.005 / classes
        if not unsettled.any():
            break
        for k in range(classes):
            p[:, k] -= unsettled * excess()[:, k] / q[:, k, k]
            p /= p.sum(axis=1, keepdims=True)
    return p


@operator("SVMClassifier", domain=ML)
def svm_classifier(
    x: Array,
    *,
    coefficients: tuple[float, ...],
    rho: tuple[float, ...],
    classlabels_ints: tuple[int, ...] | None = None,
    classlabels_strings: tuple[str, ...] | None = None,
    kernel_params: tuple[float, ...] = (),
    kernel_type: str = "LINEAR",
    post_transform: str = "NONE",
    prob_a: tuple[float, ...] = (),
    prob_b: tuple[float, ...] = (),
    support_vectors: tuple[float, ...] = (),
    vectors_per_class: tuple[int, ...] = (),
) -> tuple[Array, Array]:
    """The class that wins the most duels. The scores are probabilities, or else the duels' own."""
    labels = only_one(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    classes = len(labels)
    if not any(vectors_per_class):
        scores = ranking = affine(x, coefficients, (), classes) + rho[0]
    else:
        if len(vectors_per_class) != classes:
            raise ValueError(f"vectors_per_class must have an entry for each of {classes} classes")
        first, second = np.triu_indices(classes, 1)
        weights = _pair_weights(coefficients, vectors_per_class)
        scores = _decisions(x, support_vectors, weights, kernel_type, kernel_params)
        scores += _numbers("rho", rho, 1, len(first))
        ranking = np.zeros((len(scores), classes), np.intp)
        np.add.at(
            ranking, (np.arange(len(scores))[:, None], np.where(scores > 0, first, second)), 1
        )
        if prob_a:
            slope, offset = (
                _numbers("prob_a", prob_a, 1, len(first)),
                _numbers("prob_b", prob_b, 1, len(first)),
            )
            scores = _couple(np.clip(sigmoid(-(slope * scores + offset)), 1e-7, 1 - 1e-7), classes)
        elif classes == 2:
            scores = scoring.both_classes(scores, total=0)
    return labels[ranking.argmax(axis=1)], scoring.transform(scores, post_transform).astype(
        np.float32
    )


@svm_classifier.shape
def _(
    x: TensorType,
    *,
    classlabels_ints: tuple[int, ...] | None,
    classlabels_strings: tuple[str, ...] | None,
    prob_a: tuple[float, ...],
    vectors_per_class: tuple[int, ...],
) -> tuple[TensorType, TensorType]:
    labels = only_one(classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings)
    classes = len(labels)
    gives_duels = any(vectors_per_class) and not prob_a and classes != 2
    return scoring.classifier_types(
        x, labels, classes * (classes - 1) // 2 if gives_duels else classes
    )
