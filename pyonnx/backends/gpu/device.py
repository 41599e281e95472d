"""An open adapter: its limits, buffers, pipelines and queue. Only this module calls the device."""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import os
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._ffi import ffi, lib

from pyonnx.backends.gpu.shaders import PARAMETER_BYTES, Shader
from pyonnx.errors import DeviceError, OutOfMemoryError
from pyonnx.ir import Array
from pyonnx.runtime.backend import DeviceInfo
from pyonnx.runtime.memory import ALLOCATION_LIMIT

_USAGE = wgpu.BufferUsage
STORAGE = _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST
UNIFORM = _USAGE.UNIFORM | _USAGE.COPY_DST
STAGING = _USAGE.MAP_READ | _USAGE.COPY_DST

_FEATURES = {"shader-f16", "timestamp-query"}
_FULL_GRIDS = {"discrete": 256, "integrated": 128, "software": 4}
_MOST_PIPELINES = 1024
_INDEXABLE_BYTES = 1 << 30  # Shaders count elements in i32, and need room to run past the end.
_MOST_STAGED = 1 << 28  # Bytes of uploads, of which wgpu keeps a copy until the next submission.
_SERIALS = itertools.count()


class Limits(NamedTuple):
    binding: int  # Bytes of one tensor.
    groups: int  # Along one side of a dispatch.
    buffers: int  # That one shader may bind.
    alignment: int  # Of a dispatch's parameters.
    full_grid: int  # Workgroups that keep it busy. WebGPU doesn't tell, so this goes by its kind.


class Buffer:
    """Memory on the device. A later one has a higher `serial`."""

    __slots__ = ("__weakref__", "handle", "serial", "size")

    def __init__(self, handle: Any, size: int) -> None:
        self.handle, self.size, self.serial = handle, size, next(_SERIALS)


class Dispatch(NamedTuple):
    pipeline: Any
    bindings: Any
    parameters_at: Any  # As the C array that wgpu-native reads.
    grid: tuple[int, int]


class Copy(NamedTuple):
    source: Buffer
    start: int  # In the buffer that the host reads.
    size: int


class Device:
    """`counts` tallies what it has been asked to do, for tests and benchmarks."""

    def __init__(self, info: DeviceInfo, adapter: Any) -> None:
        limits = adapter.limits
        self.info, self.counts = info, Counter[str]()
        self.limits = Limits(
            min(
                limits["max-storage-buffer-binding-size"],
                limits["max-buffer-size"],
                _INDEXABLE_BYTES,
                ALLOCATION_LIMIT,
            )
            & -16,
            limits["max-compute-workgroups-per-dimension"],
            limits["max-storage-buffers-per-shader-stage"],
            max(limits["min-uniform-buffer-offset-alignment"], 16),
            _FULL_GRIDS.get(info.kind, _FULL_GRIDS["discrete"]),
        )
        self.features = _FEATURES.intersection(adapter.features)
        self.is_lost, self._process, self._staged = False, os.getpid(), 0
        try:
            self.handle = adapter.request_device_sync(required_features=sorted(self.features))
        except RuntimeError as error:
            raise DeviceError(
                f"{info.name} can't be opened ({error}); update its driver or use another device"
            ) from error
        self.pipeline = functools.lru_cache(_MOST_PIPELINES)(self._compile)
        self._layout = functools.cache(self._make_layout)
        _OPEN.add(self)

    def check(self) -> None:
        if self.is_lost:
            raise DeviceError(
                f"{self.info.name} was lost, as it is when its driver is reset or a run outlasts "
                'the system\'s watchdog; make a new session, with smaller inputs or device="cpu"'
            )
        if self._process != os.getpid():
            raise DeviceError(
                f"{self.info.name} was opened before this process was forked; "
                'start processes with "spawn", or first use the GPU after the fork'
            )

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Make wgpu's errors ours."""
        self.check()
        try:
            yield
        except wgpu.GPUError as error:
            reason = " ".join(str(error).split())
            if isinstance(error, MemoryError) or "enough memory" in reason:
                raise OutOfMemoryError(
                    f"{self.info.name} has too little free memory; use smaller inputs or "
                    'precision="fp16", end other programs that use it, or use device="cpu"'
                ) from error
            self.is_lost |= "device is lost" in reason
            self.check()
            raise DeviceError(
                f'{self.info.name} failed ({reason}); update its driver, or use device="cpu"'
            ) from error

    def allocate(self, size: int, usage: int = STORAGE) -> Buffer:
        """Zeroed, and a whole number of vectors long."""
        size = max(-(-size // 16) * 16, 16)
        return Buffer(self.handle.create_buffer(size=size, usage=usage), size)

    def write(self, buffer: Buffer, data: Array) -> None:
        """Takes effect before the next submission's commands."""
        flat = data.reshape(-1).view(np.uint8)
        if flat.size % 4:
            flat = np.pad(flat, (0, -flat.size % 4))
        if flat.size:
            self.handle.queue.write_buffer(buffer.handle, 0, flat)
            self.counts["uploads"] += 1
            self.counts["bytes uploaded"] += flat.size

    def holding(self, data: Array) -> Buffer:
        buffer = self.allocate(data.nbytes)
        self.write(buffer, data)
        self._staged += buffer.size
        if self._staged > _MOST_STAGED:
            self.submit(self.encode((), (), None), 0)
        return buffer

    def _make_layout(self, writes: tuple[bool, ...]) -> Any:
        kinds = [
            {"type": "uniform", "has_dynamic_offset": True},
            *({"type": "storage" if is_written else "read-only-storage"} for is_written in writes),
        ]
        stage = wgpu.ShaderStage.COMPUTE
        entries = [{"binding": i, "visibility": stage, "buffer": k} for i, k in enumerate(kinds)]
        return self.handle.create_bind_group_layout(entries=entries)

    def _compile(self, shader: Shader) -> Any:
        self.counts["shaders"] += 1
        groups = [self._layout(shader.writes)]
        return self.handle.create_compute_pipeline(
            layout=self.handle.create_pipeline_layout(bind_group_layouts=groups),
            compute={
                "module": self.handle.create_shader_module(code=shader.source()),
                "entry_point": "main",
            },
        )

    def bind(self, writes: tuple[bool, ...], parameters: Buffer, buffers: Sequence[Buffer]) -> Any:
        self.counts["bind groups"] += 1
        resources = [{"buffer": parameters.handle, "offset": 0, "size": PARAMETER_BYTES}]
        resources += [buffer.handle for buffer in buffers]
        entries = [{"binding": i, "resource": resource} for i, resource in enumerate(resources)]
        return self.handle.create_bind_group(layout=self._layout(writes), entries=entries)

    def dispatch(self, shader: Shader, bindings: Any, parameters_at: int, groups: int) -> Dispatch:
        """The groups are laid out in as many rows as the adapter needs."""
        rows = -(-groups // self.limits.groups)
        offsets = ffi.new("uint32_t[]", [parameters_at])
        return Dispatch(self.pipeline(shader), bindings, offsets, (-(-groups // rows), rows))

    def encode(
        self, dispatches: Sequence[Dispatch], copies: Sequence[Copy], staging: Buffer | None
    ) -> Any:
        """Commands for one submission, which end by copying results to `staging`."""
        encoder = self.handle.create_command_encoder()
        _add_pass(encoder, dispatches)
        for source, start, size in copies:
            assert staging is not None
            encoder.copy_buffer_to_buffer(source.handle, 0, staging.handle, start, size)
        return encoder.finish()

    def submit(self, commands: Any, dispatches: int) -> None:
        self.check()  # wgpu-native ends the process if it is given work for a lost device.
        self.handle.queue.submit([commands])
        self._staged = 0
        self.counts["submissions"] += 1
        self.counts["dispatches"] += dispatches

    @contextlib.contextmanager
    def reading(self, staging: Buffer, size: int) -> Iterator[Any]:
        """Wait for the queue, and lend the first bytes of the buffer."""
        self.counts["read-backs"] += 1
        self.counts["bytes read back"] += size
        try:
            staging.handle.map_async("READ_NOSYNC", 0, size).sync_wait()
        except RuntimeError:
            self.is_lost = True
        self.check()
        try:
            yield staging.handle.read_mapped(copy=False)
        finally:
            staging.handle.unmap()

    def seconds_for(self, dispatches: Sequence[Dispatch]) -> float | None:
        """Run them between two timestamps. None if the adapter has no clock."""
        if "timestamp-query" not in self.features:
            return None
        queries = self.handle.create_query_set(type="timestamp", count=2)
        ticks = self.allocate(16, _USAGE.QUERY_RESOLVE | _USAGE.COPY_SRC)
        staging = self.allocate(16, STAGING)
        encoder = self.handle.create_command_encoder()
        ends = {"beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
        _add_pass(encoder, dispatches, {"query_set": queries, **ends})
        encoder.resolve_query_set(queries, 0, 2, ticks.handle, 0)
        encoder.copy_buffer_to_buffer(ticks.handle, 0, staging.handle, 0, 16)
        self.submit(encoder.finish(), len(dispatches))
        with self.reading(staging, 16) as memory:
            start, end = np.frombuffer(memory, np.uint64).tolist()
        nanoseconds = lib.wgpuQueueGetTimestampPeriod(self.handle.queue._internal)
        return max(end - start, 0) * nanoseconds * 1e-9


def _add_pass(encoder: Any, dispatches: Sequence[Dispatch], timestamps: Any = None) -> None:
    """These calls skip wgpu's wrappers, which cost more than they do; `finish` reports errors."""
    work = encoder.begin_compute_pass(timestamp_writes=timestamps)
    native, current = work._internal, None
    for pipeline, bindings, parameters_at, (width, height) in dispatches:
        if pipeline is not current:
            lib.wgpuComputePassEncoderSetPipeline(native, pipeline._internal)
            current = pipeline
        lib.wgpuComputePassEncoderSetBindGroup(native, 0, bindings._internal, 1, parameters_at)
        lib.wgpuComputePassEncoderDispatchWorkgroups(native, width, height, 1)
    work.end()


def _note_loss(record: logging.LogRecord) -> bool:
    """wgpu tells of a lost device only in its log, and doesn't say which one it was."""
    if record.getMessage() == "DEVICE LOST!":
        for device in _OPEN:
            device.is_lost = True
    return True


_OPEN: weakref.WeakSet[Device] = weakref.WeakSet()
logging.getLogger("wgpu").addFilter(_note_loss)
