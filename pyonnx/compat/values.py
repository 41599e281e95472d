"""onnxruntime's OrtValue and IOBinding, over NumPy arrays."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from pyonnx.ir import Array, DType, TensorType, dtypes
from pyonnx.ir.types import onnx_name
from pyonnx.metadata import ValueInfo


class OrtValue:
    """A tensor, or any other value that a model can give."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    @classmethod
    def ortvalue_from_numpy(
        cls, array: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """Shares the memory of a contiguous array."""
        _require_cpu(device_type)
        if array.dtype.kind in "OSUT":
            raise RuntimeError("an OrtValue can't be made from strings; feed the array itself")
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        dtype = _dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"an array of {data.dtype} can't be viewed as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return cls.ortvalue_from_numpy(np.zeros(shape, _dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not self.is_tensor():
            raise RuntimeError("only an OrtValue that is a tensor can be read as an array")
        return self.contents

    def update_inplace(self, data: Array | OrtValue) -> None:
        target, source = self.numpy(), np.asarray(data)
        if (target.dtype, target.size) != (source.dtype, source.size):
            raise RuntimeError(
                f"an OrtValue of {TensorType.of(target)} can't take {TensorType.of(source)}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self.contents:
            return f"seq({OrtValue(self.contents[0]).data_type()})"
        return onnx_name(TensorType(self.numpy().dtype))

    def element_type(self) -> int:
        return dtypes.to_code(self.numpy().dtype)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self.contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self.contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        values = self.contents
        return isinstance(values, list) and all(isinstance(x, np.ndarray) for x in values)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()


class _Session(Protocol):
    def get_inputs(self) -> list[ValueInfo]: ...
    def get_overridable_initializers(self) -> list[ValueInfo]: ...


class IOBinding:
    """Feeds, and places for outputs, that last from run to run."""

    def __init__(self, session: _Session) -> None:
        ports = (*session.get_inputs(), *session.get_overridable_initializers())
        self._input_names = [port.name for port in ports]
        self.feeds: dict[str, Any] = {}
        self.outputs: dict[str, OrtValue] = {}  # In the order in which they were first bound.
        self.buffers: dict[str, Array] = {}  # For the outputs that the caller gave a place.

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"the model has no input {name!r}; it takes {self._input_names}")
        self.feeds[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue.contents)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.bind_cpu_input(name, _array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self.outputs[name] = OrtValue(None)
            self.buffers.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` must be given with `buffer_ptr`")
        else:
            self.bind_ortvalue_output(name, OrtValue(_array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.buffers[name] = ortvalue.numpy()
        self.outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return list(self.outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [x.contents.copy() if x.has_value() else None for x in self.outputs.values()]

    def clear_binding_inputs(self) -> None:
        self.feeds.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()
        self.buffers.clear()

    def synchronize_inputs(self) -> None:
        """There is no device to wait for."""

    synchronize_outputs = synchronize_inputs


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"pyonnx has no device {device_type!r}; use 'cpu'")


def _dtype(element_type: Any) -> DType:
    """From ONNX's code, or from anything that NumPy takes for a dtype."""
    is_code = isinstance(element_type, int)
    return dtypes.from_code(element_type) if is_code else np.dtype(element_type)


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    """A view of memory that the caller keeps alive."""
    dtype, size = _dtype(element_type), math.prod(shape)
    if dtype.hasobject or min(shape, default=0) < 0 or (size and not address):
        raise RuntimeError(f"can't bind {dtype}{list(shape)} at address {address}")
    memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
