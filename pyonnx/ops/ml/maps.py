"""Between tensors and maps."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyonnx.ir import Array, MapType, SequenceType, TensorType, Type, Value, dtypes, symbolic
from pyonnx.ir.dtypes import as_array
from pyonnx.ops.core.builder import ml, op
from pyonnx.ops.core.common import check_choice
from pyonnx.ops.core.registry import ML, operator
from pyonnx.ops.core.tables import only_one
from pyonnx.ops.ml import scoring
from pyonnx.ops.ml.encoders import find
from pyonnx.ops.tensor.cast import convert

_CASTS = {"TO_FLOAT": np.float32, "TO_INT64": np.int64, "TO_STRING": object}
_ANY_OPSET = 2**63  # Beyond all that a file can ask for, so that each of its nodes is rebuilt.


@operator("ZipMap", domain=ML)
def zip_map(
    x: Array,
    *,
    classlabels_int64s: tuple[int, ...] | None = None,
    classlabels_strings: tuple[str, ...] | None = None,
) -> list[dict[Any, float]]:
    labels = only_one(
        classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings
    )
    rows, keys = scoring.feature_rows(x), labels.tolist()
    if rows.shape[1] != len(keys):
        raise ValueError(f"it has {len(keys)} labels, but there are {rows.shape[1]} columns")
    return [dict(zip(keys, row)) for row in rows.tolist()]


@zip_map.shape
def _(x: TensorType, *, classlabels_strings: tuple[str, ...] | None) -> SequenceType:
    key = np.dtype(object if classlabels_strings else np.int64)
    return SequenceType(MapType(key, TensorType(np.dtype(np.float32))))


def _column(items: Any) -> Array:
    """A map's keys or values, as strings or in whichever type holds the numbers exactly."""
    items = list(items)
    if items and all(isinstance(item, str) for item in items):
        return np.array(items, object)  # NumPy's own strings are each as wide as the longest.
    array = as_array(items)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise ValueError("a map must hold either numbers or strings")
    return array


@operator("DictVectorizer", domain=ML)
def dict_vectorizer(
    x: dict[Any, Any],
    *,
    int64_vocabulary: tuple[int, ...] | None = None,
    string_vocabulary: tuple[str, ...] | None = None,
) -> Array:
    """Keys outside the vocabulary are ignored."""
    vocabulary = only_one(int64_vocabulary=int64_vocabulary, string_vocabulary=string_vocabulary)
    if not x:
        return np.zeros((1, len(vocabulary)))
    found, values = find(_column(x), vocabulary), _column(x.values())
    y = np.full((1, len(vocabulary)), "" if values.dtype == object else 0, values.dtype)
    y[0, found[found >= 0]] = values[found >= 0]
    return y


@dict_vectorizer.shape
def _(x: Type, **vocabularies: Any) -> TensorType:
    return TensorType(None, (1, len(only_one(**vocabularies))))


@dict_vectorizer.before(_ANY_OPSET)
def _(x: Value, **vocabularies: Any) -> Value:
    """A dict of Python numbers has no dtype, so the declared one is imposed on the result."""
    y = ml.DictVectorizer(x, **vocabularies)
    declared = x.type.value if isinstance(x.type, MapType) else None
    if not isinstance(declared, TensorType) or declared.dtype is None:
        return y
    return op.Cast(y, to=dtypes.to_code(declared.dtype))


@operator("CastMap", domain=ML)
def cast_map(
    x: dict[int, Any], *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> Array:
    check_choice("cast_to", cast_to, *_CASTS)
    check_choice("map_form", map_form, "DENSE", "SPARSE")
    keys, dtype = sorted(x), np.dtype(_CASTS[cast_to])
    values = _column(x[key] for key in keys)
    values = convert(values if values.dtype == object else values.astype(np.float32), dtype)
    if map_form == "DENSE":
        return values[None]
    if keys and not 0 <= keys[0] <= keys[-1] < max_map:
        raise IndexError(f"keys run from {keys[0]} to {keys[-1]}, but must be in [0, {max_map})")
    y = np.full((1, max_map), "0.f" if dtype.hasobject else 0, dtype)  # onnxruntime's filler.
    y[0, keys] = values
    return y


@cast_map.shape
def _(x: Type, *, cast_to: str, map_form: str, max_map: int) -> TensorType:
    check_choice("cast_to", cast_to, *_CASTS)
    length = max_map if map_form == "SPARSE" else symbolic.unknown()
    return TensorType(np.dtype(_CASTS[cast_to]), (1, length))
