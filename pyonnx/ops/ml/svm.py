"""Support vector machines, laid out as in libsvm. They compute in float64."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pyonnx.ir import Array, TensorType
from pyonnx.ops.core.common import check_choice, matmul
from pyonnx.ops.core.registry import ML, operator
from pyonnx.ops.core.tables import array_of, only_one, remembered
from pyonnx.ops.ml import scoring
from pyonnx.ops.ml.linear import affine
from pyonnx.ops.nn.activations import sigmoid

_KERNEL_BLOCK = 1 << 18  # How many kernel values are held at once.


def _numbers(name: str, attribute: tuple[float, ...], rows: int, columns: int) -> Array:
    return scoring.matrix(name, array_of(attribute, np.float64), rows, columns)


@remembered
def _centred(support_vectors: tuple[float, ...], count: int) -> tuple[Array, Array, Array]:
    """The vectors' mean, the vectors less that, and the squares of their lengths."""
    vectors = array_of(support_vectors, np.float64).reshape(count, -1)
    centre = vectors.mean(axis=0)  # Keeps the expanded square of a distance from cancelling.
    return centre, vectors - centre, np.square(vectors - centre).sum(axis=1)


def _kernel(
    rows: Array,
    support_vectors: tuple[float, ...],
    count: int,
    kind: str,
    parameters: tuple[float, ...],
) -> Array:
    gamma, offset, degree = parameters or (0.0, 0.0, 0.0)
    vectors = _numbers("support_vectors", support_vectors, count, rows.shape[1])
    if kind == "RBF":
        centre, vectors, vector_squares = _centred(support_vectors, count)
        rows = rows - centre
        squares = np.square(rows).sum(axis=1, keepdims=True) + vector_squares
        return np.exp(-gamma * np.maximum(squares - 2 * matmul(rows, vectors.T), 0))
    products = matmul(rows, vectors.T)
    if kind == "POLY":
        return (gamma * products + offset) ** degree
    return np.tanh(gamma * products + offset) if kind == "SIGMOID" else products


def _kernel_blocks(
    x: Array,
    support_vectors: tuple[float, ...],
    count: int,
    kind: str,
    parameters: tuple[float, ...],
) -> Iterator[Array]:
    """Each row's kernel values with the `count` support vectors, some rows at a time."""
    check_choice("kernel_type", kind, "LINEAR", "POLY", "RBF", "SIGMOID")
    rows = scoring.feature_rows(x).astype(np.float64)
    for block in np.array_split(rows, len(rows) // max(_KERNEL_BLOCK // count, 64) + 1):
        yield _kernel(block, support_vectors, count, kind, parameters)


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
        blocks = _kernel_blocks(x, support_vectors, n_supports, kernel_type, kernel_params)
        scores = np.vstack([matmul(block, weights) for block in blocks]) + rho[0]
    else:
        scores = affine(x, coefficients, (), 1) + rho[0]
    if one_class:
        scores = np.where(scores > 0, 1.0, -1.0)
    return scoring.transform(scores, post_transform).astype(np.float32)


@svm_regressor.shape
def _(x: TensorType) -> TensorType:
    return scoring.scores_type(x, 1)


@remembered
def _pairs(classes: int) -> tuple[Array, ...]:
    return np.triu_indices(classes, 1)


def _duels(
    kernel: Array, coefficients: tuple[float, ...], vectors_per_class: tuple[int, ...]
) -> Array:
    """A score for each pair of classes. A class's vectors have a weight against each other one."""
    classes = len(vectors_per_class)
    weights = _numbers("coefficients", coefficients, classes - 1, kernel.shape[1]).T
    edges = itertools.pairwise(itertools.accumulate(vectors_per_class, initial=0))
    sides = np.stack([matmul(kernel[:, a:b], weights[a:b]) for a, b in edges], axis=1)
    first, second = _pairs(classes)
    return sides[:, first, second - 1] + sides[:, second, first]


def _couple(first_wins: Array, classes: int) -> Array:
    """Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng (2004).

    It minimises pᵀQp a coordinate at a time, and stops each row where libsvm would.
    """
    first, second = _pairs(classes)
    beats = np.zeros((len(first_wins), classes, classes))
    beats[:, first, second], beats[:, second, first] = first_wins, 1 - first_wins
    q = np.eye(classes) * np.square(beats).sum(axis=1, keepdims=True) - beats * beats.mT
    p = np.full((len(q), classes), 1 / classes)
    for _ in range(100):
        gradient = (q * p[:, None]).sum(axis=2)
        excess = gradient - (gradient * p).sum(axis=1, keepdims=True)
        unsettled = np.abs(excess).max(axis=1) >= 0.005 / classes
        if not unsettled.any():
            break
        for k in range(classes):
            step = unsettled * ((gradient * p).sum(axis=1) - gradient[:, k]) / q[:, k, k]
            p[:, k] += step
            total = p.sum(axis=1, keepdims=True)
            p /= total
            gradient = (gradient + step[:, None] * q[:, k]) / total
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
        if len(vectors_per_class) != classes or min(vectors_per_class) < 0:
            raise ValueError(f"vectors_per_class must have a count for each of {classes} classes")
        first, second = _pairs(classes)
        count = sum(vectors_per_class)
        blocks = _kernel_blocks(x, support_vectors, count, kernel_type, kernel_params)
        scores = np.vstack([_duels(block, coefficients, vectors_per_class) for block in blocks])
        scores += _numbers("rho", rho, 1, len(first))
        ranking = np.zeros((len(scores), classes), np.intp)
        winners = np.where(scores > 0, first, second)
        np.add.at(ranking, (np.arange(len(scores))[:, None], winners), 1)
        if prob_a:
            slope = _numbers("prob_a", prob_a, 1, len(first))
            offset = _numbers("prob_b", prob_b, 1, len(first))
            scores = _couple(np.clip(sigmoid(-(slope * scores + offset)), 1e-7, 1 - 1e-7), classes)
        elif classes == 2:
            scores = scoring.both_classes(scores, total=0)
    transformed = scoring.transform(scores, post_transform)
    return labels[ranking.argmax(axis=1)], transformed.astype(np.float32)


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
