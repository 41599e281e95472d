"""What kernels write to: the launches of one step, for one set of shapes."""

from __future__ import annotations

import contextlib
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pyonnx.backends.gpu.device import Buffer, Device
from pyonnx.backends.gpu.shaders import PARAMETER_BYTES, Operand, Shader, shader_for
from pyonnx.backends.gpu.tensors import (
    FLOAT16,
    FLOAT32,
    MOST_AXES,
    STORED,
    Declined,
    Fed,
    Known,
    Scratch,
    Tensor,
    dense_strides,
    element_of,
    merged,
    require,
    stored,
)
from pyonnx.ir import Array, DType

T = TypeVar("T")

THREADS = 256  # In most workgroups; every adapter allows so many.
PLAIN = "plain"  # The form of a `Known` that is uploaded as it is.
FAULTS = Scratch(-1, -1, 16)  # Where shaders report an index or an integer that is out of range.


class Launch(NamedTuple):
    shader: Shader
    groups: int
    parameters: bytes
    memories: tuple[Scratch | Buffer, ...]


class Hints(NamedTuple):
    """What the graph says of a node."""

    is_static: bool = False  # Whether all its shapes are known at load.
    fixed_axes: tuple[bool, ...] = ()  # Which sizes of its first output are.
    is_product: bool = False
    narrow_weights: bool = False
    narrow_output: bool = False

    def is_fixed(self, axis: int) -> bool:
        return self.is_static or (len(self.fixed_axes) > 0 and self.fixed_axes[axis])


_NO_HINTS = Hints()


class Trace:
    """Only the calls of a generation have `rooms`: from a cache to what it may become in place.

    `kept` belongs to the step, and outlives the trace.
    """

    def __init__(
        self,
        device: Device,
        step: int = 0,
        hints: Hints = _NO_HINTS,
        rooms: Mapping[Tensor, Tensor] | None = None,
        kept: dict[Hashable, Any] | None = None,
    ) -> None:
        self.device, self.limits, self.hints = device, device.limits, hints
        self.is_decoding = rooms is not None
        self.compiles_spares = False  # Whether to compile the forms that other shapes would choose.
        self._kept, self._only_compiles = {} if kept is None else kept, False
        self.launches: list[Launch] = []
        self.grown: list[Scratch | Buffer] = []
        self.algorithm, self.flops = "", 0.0
        self._step, self._count, self._rooms = step, 0, rooms or {}

    def empty(
        self,
        shape: Sequence[int],
        dtype: DType = FLOAT32,
        order: Sequence[int] | None = None,
        element: str | None = None,
    ) -> Tensor:
        """`order` lists the axes from the outermost in memory."""
        element = element or element_of(dtype)
        self._count += 1
        memory = Scratch(self._step, self._count, self._rounded(math.prod(shape), element))
        return Tensor(memory, element, dtype, tuple(shape), dense_strides(shape, order))

    def result(
        self, shape: Sequence[int], dtype: DType = FLOAT32, order: Sequence[int] | None = None
    ) -> Tensor:
        """As `empty`, in 16 bits if the precision policy says so of the node's output."""
        is_narrow = self.hints.narrow_output and dtype == FLOAT32
        return self.empty(shape, dtype, order, "f16" if is_narrow else None)

    def _rounded(self, count: int, element: str) -> int:
        """Buffers come in few sizes, so that other shapes can reuse them."""
        size = max(count * STORED[element].itemsize, 4096)
        require(size <= self.limits.binding)
        unit = 1 << (size.bit_length() - 2)
        return min(-(-size // unit) * unit, self.limits.binding)

    def can_fetch(self, x: Tensor) -> bool:
        """Whether the host could read it. A view may be too large or tangled to copy to C order."""
        fits = 4 * x.size <= self.limits.binding
        if fits and (x.ndim <= MOST_AXES or len(merged(x.shape, x.strides)[0]) <= MOST_AXES):
            return True
        return x.is_dense and not x.offset

    def room_after(self, past: Tensor, shape: Sequence[int]) -> Tensor | None:
        """`past`, made longer in place, if it is a cache that is due to have this shape."""
        whole = self._rooms.get(past)
        if whole is None or whole.shape != tuple(shape) or past.memory in self.grown:
            return None
        self.grown.append(past.memory)
        return whole

    def tensor(self, value: Tensor | Known | Fed | Array) -> Tensor:
        """Any value, on the device."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, Fed):
            element = element_of(value.dtype)
            memory = Scratch(-1, value.slot, self._rounded(math.prod(value.shape), element))
            return Tensor(memory, element, value.dtype, value.shape, dense_strides(value.shape))
        if isinstance(value, Known):
            return self.once(value, PLAIN, lambda: self.constant(value.array))
        return self.constant(value)

    def constant(self, array: Array, element: str | None = None) -> Tensor:
        """An array in a buffer of its own. What is broadcast is stored once."""
        if element is None:
            is_half = array.dtype == FLOAT16 and "shader-f16" in self.device.features
            element = "f16" if is_half else element_of(array.dtype)
        core = np.asarray(array[tuple(slice(None if step else 1) for step in array.strides)])
        require(core.size * STORED[element].itemsize <= self.limits.binding)
        buffer = self.device.holding(stored(core, element))
        tensor = Tensor(buffer, element, array.dtype, core.shape, dense_strides(core.shape))
        return tensor if core.shape == array.shape else tensor.broadcast(array.shape)

    def once(self, value: Known, purpose: Hashable, make: Callable[[], T]) -> T:
        """`make()`, kept for as long as the value."""
        return _once(value.forms, purpose, make)

    def once_for_step(self, purpose: Hashable, make: Callable[[], T]) -> T:
        """`make()`, which may depend only on the node's constants and attributes."""
        return _once(self._kept, purpose, make)

    @contextlib.contextmanager
    def only_compiling(self) -> Iterator[None]:
        """For launches that these shapes don't need, but others may."""
        earlier, self._only_compiles = self._only_compiles, True
        try:
            yield
        finally:
            self._only_compiles = earlier

    def launch(
        self,
        file: str,
        groups: int,
        reads: Mapping[str, Tensor | None],
        writes: Mapping[str, Tensor | None],
        parameters: Mapping[str, Any],
        *,
        wide: bool = False,
        may_fault: bool = False,
        spare: bool = False,
        **constants: Hashable,
    ) -> None:
        """Run a file of `wgsl/` in this many workgroups.

        Args:
            parameters: The fields of `p`: ints, floats, and tuples of 4 or 8 ints.
            wide: Whether the shader writes only aligned vectors.
            may_fault: Whether it calls `fault_if`.
            spare: Only compile it, as other shapes may need it.
            constants: What the file's `$name`, `#if` and `#for` read.
        """
        fields: list[tuple[str, str]] = []
        numbers: list[float] = []
        scalars = {"groups": groups}
        for name, value in parameters.items():  # Vectors come first, where they are aligned.
            if type(value) is tuple:
                fields.append((name, f"{len(value)}i"))
                numbers += value
            else:
                scalars[name] = value
        operands, memories = [], []
        for access, tensors in ("read", reads), ("write4" if wide else "write", writes):
            for name, tensor in tensors.items():
                if tensor is not None:
                    operands.append(Operand(name, tensor.element, access))
                    memories.append(tensor.memory)
                    scalars[f"{name}_at"] = tensor.offset
        fields += [(name, "f" if type(x) is float else "i") for name, x in scalars.items()]
        numbers += scalars.values()
        memories += [FAULTS] * may_fault
        require(len(memories) <= self.limits.buffers and groups <= self.limits.groups**2)
        shader = shader_for(
            file, tuple(constants.items()), tuple(operands), tuple(fields), may_fault
        )
        if spare or self._only_compiles or not groups:
            self.device.pipeline(shader)
            return
        try:
            packed = shader.pack(*numbers)
        except struct.error as error:  # A number needs more than 32 bits.
            raise Declined from error
        require(len(packed) <= PARAMETER_BYTES)
        self.launches.append(Launch(shader, groups, packed, tuple(memories)))


def _once(made: dict[Hashable, Any], purpose: Hashable, make: Callable[[], T]) -> T:
    if purpose not in made:
        made[purpose] = make()
    result: T = made[purpose]
    return result


def groups_for(count: int, each: int = THREADS) -> int:
    return -(-count // each)
