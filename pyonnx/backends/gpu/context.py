"""The buffers and recordings of one call, which later calls reuse."""

from __future__ import annotations

import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from pyonnx.backends.gpu.device import STORAGE, Buffer, Device
from pyonnx.backends.gpu.tensors import Tensor
from pyonnx.runtime.backend import Context

if TYPE_CHECKING:
    from pyonnx.backends.gpu.frame import Frame, Stretch

_MOST_RECORDINGS = 32  # Beyond one for each stretch.
_MOST_BINDINGS = 4096  # For one buffer.


class GpuContext:
    """`host` is the context of the nodes that run on the CPU."""

    def __init__(self, device: Device, host: Context) -> None:
        self.device, self.host = device, host
        self.frames: list[Frame] = []
        self.rooms: dict[Tensor, Tensor] | None = None  # As a `Trace` has them.
        self.offered: list[Tensor] = []  # Those that it may become, which are not read back.
        self.shrink()

    @property
    def cancelled(self) -> bool:
        return self.host.cancelled

    @cancelled.setter
    def cancelled(self, value: bool) -> None:
        self.host.cancelled = value

    def begin(self, threads: int | None) -> None:
        self.host.begin(threads)

    def end(self) -> None:
        self.host.end()

    def recycle(self) -> bool:
        return self.host.recycle() and not self.frames and self.is_sound

    def shrink(self) -> None:
        self.host.shrink()
        self.is_sound = True  # False while a submission is under way, and if it was interrupted.
        self.parameters_of: dict[Buffer, object] = {}  # What each uniform buffer holds now.
        self._pool: dict[tuple[int, int], list[Buffer]] = defaultdict(list)
        self._pooled: set[Buffer] = set()
        self._recordings: OrderedDict[Hashable, Stretch] = OrderedDict()
        self._starts: set[Hashable] = set()  # Of the stretches that have been recorded.
        self._bindings: weakref.WeakKeyDictionary[Buffer, dict[Hashable, Any]]
        self._bindings = weakref.WeakKeyDictionary()

    def recall(self, key: Hashable) -> Stretch | None:
        stretch = self._recordings.get(key)
        if stretch is not None:
            self._recordings.move_to_end(key)
        return stretch

    def remember(self, start: Hashable, key: Hashable, stretch: Stretch) -> None:
        self._starts.add(start)
        self._recordings[key] = stretch
        if len(self._recordings) > _MOST_RECORDINGS + len(self._starts):
            self._recordings.popitem(last=False)

    def held(self) -> frozenset[Buffer]:
        """The pool's buffers that have the values of open frames."""
        values = (value for frame in self.frames for value in frame.values.values())
        return frozenset(self._pooled.intersection(x.memory for x in values if type(x) is Tensor))

    def borrow(self, size: int, taken: Collection[Buffer] = (), usage: int = STORAGE) -> Buffer:
        """All recordings share the pool, as only one runs at a time."""
        alike = self._pool[usage, size]
        for buffer in alike:
            if buffer not in taken:
                return buffer
        alike.append(self.device.allocate(size, usage))
        self._pooled.add(alike[-1])
        return alike[-1]

    def bindings(
        self, writes: tuple[bool, ...], parameters: Buffer, buffers: Sequence[Buffer]
    ) -> Any:
        """A bind group holds on to its buffers, so it is kept only while the newest one lives."""
        owner = parameters
        for buffer in buffers:
            if buffer not in self._pooled and (owner is parameters or buffer.serial > owner.serial):
                owner = buffer
        known = self._bindings.setdefault(owner, {})
        key = (writes, parameters.serial, *[buffer.serial for buffer in buffers])
        if key not in known:
            if len(known) >= _MOST_BINDINGS:
                known.clear()
            known[key] = self.device.bind(writes, parameters, buffers)
        return known[key]
