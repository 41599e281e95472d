"""Changing a model's free dimensions and initializers, as SessionOptions can ask."""

from __future__ import annotations

import os

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import external_data_helper, numpy_helper

from pyonnx.compat.options import Overrides
from pyonnx.errors import FileError, InputError, NotAModelError
from pyonnx.formats.files import read_file
from pyonnx.ir import Array, TensorType, dtypes


def overridden(source: str | bytes, overrides: Overrides) -> onnx.ModelProto:
    contents = source if isinstance(source, bytes) else bytes(read_file(source, mmap=False))
    try:
        model = onnx.load_model_from_string(contents)
    except DecodeError as error:
        raise NotAModelError(f"the model is damaged, or is not an ONNX model: {error}") from None
    for port in (*model.graph.input, *model.graph.output):
        for dim in port.type.tensor_type.shape.dim:
            _fix_size(dim, overrides)
    for tensor in model.graph.initializer:
        if tensor.name in overrides.initializers:
            _replace(tensor, overrides.initializers[tensor.name].numpy())
    if isinstance(source, str):  # Only now, as the files of replaced tensors needn't exist.
        try:
            external_data_helper.load_external_data_for_model(model, os.path.dirname(source))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise FileError(f"can't read the external data of {source}: {error}") from None
    return model


def _fix_size(dim: onnx.TensorShapeProto.Dimension, overrides: Overrides) -> None:
    size = overrides.sizes_by_denotation.get(dim.denotation.lower())
    size = overrides.sizes_by_name.get(dim.dim_param, size)
    if size is not None and not (dim.HasField("dim_value") and dim.dim_value >= 0):
        dim.dim_value = size


def _replace(tensor: onnx.TensorProto, array: Array) -> None:
    declared = TensorType(dtypes.from_code(tensor.data_type), tuple(tensor.dims))
    if declared != TensorType.of(array):
        raise InputError(
            f"the initializer {tensor.name!r} is {declared}, "
            f"so it can't be replaced by {TensorType.of(array)}"
        )
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
