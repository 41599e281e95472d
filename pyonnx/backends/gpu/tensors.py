"""The values that a kernel sees, and arithmetic on their strides.

The device stores every integer and boolean as an i32. A value that doesn't fit one is never
rounded or wrapped: its node runs on the CPU.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pyonnx.backends.gpu.device import Buffer
from pyonnx.ir import Array, DType

Shape: TypeAlias = tuple[int, ...]

FLOAT32, FLOAT16, BOOL, INT64 = map(np.dtype, ("float32", "float16", "bool", "int64"))
INTEGERS = frozenset(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
FLOATS = frozenset([FLOAT32])
ALL_DTYPES = INTEGERS | {FLOAT32, FLOAT16, BOOL}
STORED = {  # By the `element` of a tensor, which is its type in WGSL.
    "f32": FLOAT32,
    "f16": FLOAT16,
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
}
MOST_AXES = 8


class Declined(Exception):
    """The GPU doesn't serve these inputs, so the NumPy form must."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


class Scratch(NamedTuple):
    """Memory that has yet to get a buffer. A step that is traced again names the same one."""

    step: int  # -1 for what comes from the host.
    number: int  # Among the step's, or the slot that the host fills.
    size: int


class Fed(NamedTuple):
    """An array of the host's, whose elements may change from run to run."""

    slot: int
    dtype: DType
    shape: Shape


class Known:
    """An array that is the same whenever a recording runs: a constant, or a function of sizes."""

    __slots__ = ("array", "dtype", "forms", "is_constant", "shape")

    def __init__(self, array: Array, is_constant: bool = False) -> None:
        self.array, self.dtype, self.shape = array, array.dtype, array.shape
        self.is_constant = is_constant  # Whether it is the same for all shapes, too.
        self.forms: dict[Hashable, Any] = {}  # On the device, by what they are for.


@dataclass(slots=True, unsafe_hash=True)
class Tensor:
    """Elements on the device. Strides and the offset count elements. It is never changed."""

    memory: Scratch | Buffer
    element: str  # How they are stored.
    dtype: DType  # What the model calls them.
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def order(self) -> Shape:
        """The axes from the outermost in memory to the innermost. Idle ones keep their place."""
        moving = [axis for axis, size in enumerate(self.shape) if size > 1 and self.strides[axis]]
        ranked = iter(sorted(moving, key=lambda axis: -abs(self.strides[axis])))
        return tuple(next(ranked) if axis in moving else axis for axis in range(self.ndim))

    @property
    def is_dense(self) -> bool:
        """Whether it has its elements in C order, without gaps."""
        return not self.size or merged(self.shape, self.strides)[1][0] in ((), (1,))

    def at(self, memory: Scratch | Buffer) -> Tensor:
        return Tensor(memory, self.element, self.dtype, self.shape, self.strides, self.offset)

    def view(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> Tensor:
        offset = self.offset + skip
        return Tensor(self.memory, self.element, self.dtype, tuple(shape), tuple(strides), offset)

    def transpose(self, axes: Sequence[int]) -> Tensor:
        return self.view([self.shape[i] for i in axes], [self.strides[i] for i in axes])

    def moved(self, source: int, target: int) -> Tensor:
        axes = list(range(self.ndim))
        axes.insert(target % self.ndim, axes.pop(source))
        return self.transpose(axes)

    def part(self, axis: int, start: int, length: int) -> Tensor:
        shape = list(self.shape)
        shape[axis] = length
        return self.view(shape, self.strides, start * self.strides[axis])

    def broadcast(self, shape: Sequence[int]) -> Tensor:
        added = len(shape) - self.ndim
        require(added >= 0 and all(n in (1, m) for n, m in zip(self.shape, shape[added:])))
        strides = (stride * (size != 1) for size, stride in zip(self.shape, self.strides))
        return self.view(shape, (*[0] * added, *strides))

    def reshaped(self, shape: Sequence[int]) -> Tensor | None:
        """None if no strides give that shape."""
        require(math.prod(shape) == self.size)
        if not self.size:
            return self.view(shape, dense_strides(shape))
        sizes, (steps,) = merged(self.shape, self.strides)
        runs, strides = list(zip(sizes, steps)), []
        left, step = 1, 1
        for size in reversed(shape):
            if left == 1 and runs:
                left, step = runs.pop()
            if left % size:
                return None
            strides.append(step)
            left, step = left // size, step * size
        return self.view(shape, strides[::-1])

    def viewed(self, function: Callable[[Array], Sequence[Array]]) -> list[Tensor]:
        """The views that NumPy would take. The memory that they are given is never touched."""
        itemsize = STORED[self.element].itemsize
        memory = np.empty(self.memory.size // itemsize, np.uint8)
        offset, strides = (self.offset, self.strides) if self.size else (0, (0,) * self.ndim)
        views = function(np.ndarray(self.shape, np.uint8, memory, offset, strides))
        require(all(isinstance(view, np.ndarray) and view.base is memory for view in views))
        start = address(memory) + self.offset
        return [self.view(view.shape, view.strides, address(view) - start) for view in views]


def address(array: Array) -> int:
    start: int = array.__array_interface__["data"][0]
    return start


def phantom(shape: Sequence[int]) -> Array:
    """An array without memory, for a NumPy form that reads only its shape."""
    return np.ndarray(shape, np.uint8, bytes(1), 0, (0,) * len(shape))


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def merged(shape: Sequence[int], *strides: Sequence[int]) -> tuple[Shape, list[Shape]]:
    """The same walk over several tensors, on as few axes as possible."""
    sizes: list[int] = []
    steps: list[tuple[int, ...]] = []
    for size, step in zip(shape, zip(*strides)):
        if size == 1:
            continue
        if sizes and steps[-1] == tuple([size * stride for stride in step]):
            sizes[-1] *= size
            steps[-1] = step
        else:
            sizes.append(size)
            steps.append(step)
    return tuple(sizes), list(zip(*steps)) or [()] * len(strides)


def shader_axes(
    lists: Mapping[str, Sequence[int]], order: Sequence[int] | None = None
) -> dict[str, Any]:
    """Parameters of WGSL's type `Axes`, by name: merged, and with the innermost axis first.

    The first list has the sizes, and each other one a tensor's strides. `order` picks the axes to
    walk, from the outermost.
    """
    chosen = (x if order is None else [x[axis] for axis in order] for x in lists.values())
    sizes, strides = merged(*chosen)
    spare = MOST_AXES - len(sizes)
    require(spare >= 0)
    padded = [sizes[::-1] + (1,) * spare, *(own[::-1] + (0,) * spare for own in strides)]
    return dict(zip(lists, padded))


def element_of(dtype: DType) -> str:
    """How the device stores this type, unless the precision policy narrows it."""
    require(dtype in ALL_DTYPES)
    return "f32" if dtype.kind == "f" else "i32"


def stored(array: Array, element: str) -> Array:
    """In C order, as the device holds it."""
    result = array.astype(STORED[element], order="C", copy=False)
    if element == "i32" and not np.can_cast(array.dtype, np.int32):
        require((result == array).all())
    return result
