"""Preparing numeric features: scaling, filling in, selecting and joining."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyonnx.ir import Array, TensorType, dtypes, symbolic
from pyonnx.ops.core.common import check_choice, same_type
from pyonnx.ops.core.numerics import euclidean_norm, numbers, total
from pyonnx.ops.core.operands import checked_indices
from pyonnx.ops.core.registry import ML, operator
from pyonnx.ops.core.tables import array_of
from pyonnx.ops.ml import scoring


def _as_float32(x: TensorType) -> TensorType:
    return x.with_dtype(np.float32)


def _per_feature(name: str, attribute: tuple[float, ...], x: Array, dtype: Any) -> Array:
    features = x.shape[-1] if x.ndim else 1
    if len(attribute) not in (1, features):
        raise ValueError(f"{name} has {len(attribute)} values, but there are {features} features")
    values = array_of(attribute, dtype)
    return values if x.ndim else values[0]


@operator("Scaler", domain=ML, shape=_as_float32)
def scaler(x: Array, *, offset: tuple[float, ...] = (), scale: tuple[float, ...] = ()) -> Array:
    dtype = np.float32 if numbers(x).dtype == np.float32 else np.float64
    shifted = x - _per_feature("offset", offset or (0.0,), x, dtype)
    scaled = shifted * _per_feature("scale", scale or (1.0,), x, dtype)
    return scaled.astype(np.float32, copy=False)


@operator("Normalizer", domain=ML, shape=_as_float32)
def normalizer(x: Array, *, norm: str = "MAX") -> Array:
    check_choice("norm", norm, "MAX", "L1", "L2")
    rows = scoring.feature_rows(x)
    rows = rows if dtypes.is_float(rows.dtype) else rows.astype(np.float64)
    if norm == "MAX":
        size = rows.max(axis=1, keepdims=True, initial=-np.inf)
    else:
        size = total(np.abs(rows), [1]) if norm == "L1" else euclidean_norm(rows, [1])
    return (rows / np.where(size == 0, 1, size)).astype(np.float32, copy=False).reshape(x.shape)


@operator("Binarizer", domain=ML, shape=same_type)
def binarizer(x: Array, *, threshold: float = 0.0) -> Array:
    return np.asarray(numbers(x) > threshold).astype(x.dtype)


@operator("Imputer", domain=ML, shape=same_type)
def imputer(
    x: Array,
    *,
    imputed_value_floats: tuple[float, ...] = (),
    imputed_value_int64s: tuple[int, ...] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Array:
    if dtypes.is_float(numbers(x).dtype):
        missing = np.isnan(x) if math.isnan(replaced_value_float) else x == replaced_value_float
        imputed = _per_feature("imputed_value_floats", imputed_value_floats, x, x.dtype)
    else:
        missing = x == replaced_value_int64
        imputed = _per_feature("imputed_value_int64s", imputed_value_int64s, x, x.dtype)
    return np.where(missing, imputed, x)


@operator("ArrayFeatureExtractor", domain=ML)
def array_feature_extractor(x: Array, indices: Array) -> Array:
    if x.ndim == 0:
        raise ValueError("a scalar has no features to extract")
    return np.atleast_2d(x)[..., checked_indices(indices, x.shape[-1]).ravel()]


@array_feature_extractor.shape
def _(x: TensorType, indices: TensorType) -> TensorType:
    count = symbolic.unknown() if indices.shape is None else indices.size
    return x.with_shape(*(x.dims[:-1] or (1,)), count)


@operator("FeatureVectorizer", domain=ML)
def feature_vectorizer(*inputs: Array, inputdimensions: tuple[int, ...]) -> Array:
    """Each input is cut or padded with zeros to its stated width."""
    if len(inputs) != len(inputdimensions) or min(inputdimensions, default=-1) < 0:
        raise ValueError(f"inputdimensions must hold a width for each of {len(inputs)} inputs")
    parts = []
    for x, width in zip(inputs, inputdimensions):
        rows = np.atleast_2d(numbers(x))
        rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))[:, :width].astype(np.float32)
        parts.append(np.pad(rows, [(0, 0), (0, width - rows.shape[1])]))
    return np.hstack(parts)


@feature_vectorizer.shape
def _(first: TensorType, *_: TensorType, inputdimensions: tuple[int, ...]) -> TensorType:
    return scoring.scores_type(first, sum(inputdimensions))
