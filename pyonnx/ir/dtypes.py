"""ONNX's element types as NumPy dtypes. Strings are `str` objects in object arrays."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from pyonnx.errors import UnsupportedError
from pyonnx.importing import needing


class Element(NamedTuple):
    code: int
    onnx_name: str
    numpy_name: str
    bits: int


ELEMENTS = (
    Element(1, "float", "float32", 32),
    Element(2, "uint8", "uint8", 8),
    Element(3, "int8", "int8", 8),
    Element(4, "uint16", "uint16", 16),
    Element(5, "int16", "int16", 16),
    Element(6, "int32", "int32", 32),
    Element(7, "int64", "int64", 64),
    Element(8, "string", "object", 0),
    Element(9, "bool", "bool", 8),
    Element(10, "float16", "float16", 16),
    Element(11, "double", "float64", 64),
    Element(12, "uint32", "uint32", 32),
    Element(13, "uint64", "uint64", 64),
    Element(14, "complex64", "complex64", 64),
    Element(15, "complex128", "complex128", 128),
    Element(16, "bfloat16", "bfloat16", 16),
    Element(17, "float8e4m3fn", "float8_e4m3fn", 8),
    Element(18, "float8e4m3fnuz", "float8_e4m3fnuz", 8),
    Element(19, "float8e5m2", "float8_e5m2", 8),
    Element(20, "float8e5m2fnuz", "float8_e5m2fnuz", 8),
    Element(21, "uint4", "uint4", 4),
    Element(22, "int4", "int4", 4),
    Element(23, "float4e2m1", "float4_e2m1fn", 4),
    Element(24, "float8e8m0", "float8_e8m0fnu", 8),
    Element(25, "uint2", "uint2", 2),
    Element(26, "int2", "int2", 2),
    Element(27, "float6e2m3", "float6_e2m3fn", 6),
    Element(28, "float6e3m2", "float6_e3m2fn", 6),
)


class Half(NamedTuple):
    """A 16-bit float type, described without its dtype, which may be slow to import."""

    code: int
    numpy_name: str
    normal_range: tuple[float, float]
    spare_bits: int  # Those of a float32 that it lacks.


HALVES = {  # By the name that `precision=` takes.
    "bf16": Half(16, "bfloat16", (2.0**-126, 255 * 2.0**120), 0xFFFF),
    "fp16": Half(10, "float16", (2.0**-14, 65504.0), 0x1FFF),
}
FLOAT32_CODE, INT32_CODE, INT64_CODE = 1, 6, 7  # For Cast's `to`, and attributes like it.

_LAST_NUMPY_CODE = 15
_BY_CODE = {element.code: element for element in ELEMENTS}
_BY_NAME = {element.numpy_name: element for element in ELEMENTS}


@functools.cache
def from_code(code: int) -> np.dtype[Any]:
    """The dtype for a `TensorProto.DataType`."""
    if code not in _BY_CODE:
        raise UnsupportedError(f"element type {code} is not one that pyonnx knows")
    name = _BY_CODE[code].numpy_name
    if code <= _LAST_NUMPY_CODE:
        return np.dtype(name)
    with needing("ml_dtypes", f"the element type {name}"):
        import ml_dtypes  # Slow to import, and most models don't need it.

    return np.dtype(getattr(ml_dtypes, name))


@functools.cache
def element(dtype: np.dtype[Any]) -> Element:
    name = "object" if dtype.kind in "US" else dtype.name
    if name not in _BY_NAME:
        raise UnsupportedError(f"ONNX has no element type for {dtype}")
    return _BY_NAME[name]


def as_array(data: Any) -> np.ndarray[Any, np.dtype[Any]]:
    """As `np.asarray`, but Python's integers become int64 where NumPy's default has 32 bits too."""
    array = np.asarray(data)
    is_default = array.dtype == np.intp and isinstance(data, int | list | tuple | range)
    return array.astype(np.int64, copy=False) if is_default else array


def to_code(dtype: np.dtype[Any]) -> int:
    return element(dtype).code


@functools.cache
def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether this is a real floating type, the narrow ones included."""
    return "float" in dtype.name


@functools.cache
def is_integer(dtype: np.dtype[Any]) -> bool:
    """Whether this is an integer type, the 4- and 2-bit ones included."""
    return "int" in dtype.name
