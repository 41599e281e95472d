"""Walking a Program: each stretch of the GPU's steps is traced once, and then only replayed."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from pyonnx.backends.gpu.context import GpuContext
from pyonnx.backends.gpu.kernels.elementwise import copy
from pyonnx.backends.gpu.recording import Recording
from pyonnx.backends.gpu.steps import SIZE_READERS, Step, Walk, Wanted
from pyonnx.backends.gpu.tensors import STORED, Declined, Fed, Known, Tensor
from pyonnx.backends.gpu.trace import Launch, Trace
from pyonnx.backends.gpu.twins import Traced
from pyonnx.ir import Array
from pyonnx.runtime import backend
from pyonnx.runtime.backend import StepReport
from pyonnx.runtime.program import OMITTED, Instruction


class Plan:
    """`host` runs the same instructions, with steps only for those that the GPU lacks."""

    def __init__(
        self, instructions: Sequence[Instruction], constants: Sequence[Array], host: backend.Plan
    ) -> None:
        self.instructions, self.host = instructions, host
        self.steps: list[Step] = [x.step for x in instructions]  # type: ignore[misc]
        self.constants: dict[int, Known | None] = {OMITTED: None}
        self.constants.update((-2 - i, Known(array, True)) for i, array in enumerate(constants))
        self.consulted: dict[int, tuple[int, ...]] = {}  # By stretch: slots that decide its shapes.
        self._mark_steering()

    def _mark_steering(self) -> None:
        """Find the steps whose results decide a later step's shapes."""
        needed: set[int] = set()
        for instruction, step in zip(reversed(self.instructions), reversed(self.steps)):
            step.steers = not needed.isdisjoint(instruction.outputs)
            needed.difference_update(instruction.outputs)
            if step.steers and instruction.op not in SIZE_READERS:
                needed.update(instruction.inputs)
            elif step.kernel is not None:
                needed.update(_host_inputs(instruction, step))

    def open(self, context: GpuContext) -> Frame:
        return Frame(self, context)


class Stretch:
    """A recording, and where it leaves the walk."""

    def __init__(self) -> None:
        self.recording: Recording
        self.stop = 0
        self.is_declined = False  # Whether the instruction at `stop` is for the CPU.
        self.dropped: list[int] = []  # Slots that it empties.
        self.grown: set[object] = set()  # The memory of the caches that it makes longer.
        self.last: Traced | None = None  # Its last step, for the profile.


class Frame:
    """A slot has a `Tensor`, a `Known`, or any value of the host's."""

    def __init__(self, plan: Plan, context: GpuContext) -> None:
        self.plan, self.context = plan, context
        self.values: dict[int, Any] = {}
        self._gives_results = True  # Whether the host wants its outputs.
        self._position = 0
        self._own: set[int] = set()  # Slots whose arrays nobody else has.
        self._last: Stretch | StepReport = StepReport()
        context.frames.append(self)

    def store(self, slots: tuple[int, ...], values: Iterable[Any]) -> None:
        for slot, value in zip(slots, values):
            self.values[slot] = np.asarray(value) if isinstance(value, np.generic) else value
        self._own.difference_update(slots)

    def load(self, slots: tuple[int, ...]) -> list[Any]:
        values = {slot: self._value(slot) for slot in slots}
        while tensors := {slot: x for slot, x in values.items() if type(x) is Tensor}:
            values |= fetch(self.context, tensors)
        return [_read_only(values[slot]) for slot in slots]

    def take(self, slot: int) -> tuple[Any, bool]:
        if slot in self._own:
            self._own.remove(slot)
            return self.values[slot], True
        if type(value := self._value(slot)) is Tensor:
            return fetch(self.context, {slot: value})[slot], True
        return _read_only(value), False

    def adopt(self, slots: tuple[int, ...], source: Frame, source_slots: tuple[int, ...]) -> None:
        if self is self.context.frames[-1]:  # A branch of the If at which `source` has stopped.
            is_last = source._position == len(source.plan.instructions) - 1
            self._gives_results = source._gives_results and is_last
        source._own.difference_update(source_slots)
        self.store(slots, list(map(source._value, source_slots)))

    def release(self, slots: tuple[int, ...]) -> None:
        for slot in slots:
            self.values.pop(slot, None)

    def close(self) -> None:
        self.values.clear()
        self.context.frames.remove(self)

    def _value(self, slot: int) -> Any:
        return self.plan.constants[slot] if slot < 0 else self.values.get(slot)

    def advance(self, index: int, end: int) -> int:
        careful_until = 0  # After a fault, steps run singly until the one that has it is found.
        while index < end:
            if self.context.cancelled:
                return index
            stretch = self._stretch(index, index + 1 if index < careful_until else end)
            if not self._replay(stretch):
                if stretch.stop <= index + 1:
                    return index
                careful_until = stretch.stop
                continue
            index = self._position = stretch.stop
            if stretch.is_declined:
                if (stop := self._run_on_host(index)) <= index:
                    return stop
                index = stop
        return end

    def last_step(self) -> StepReport:
        """A step of the GPU's runs again, between timestamps."""
        stretch = self._last
        if isinstance(stretch, StepReport):
            return stretch
        assert stretch.last is not None
        if stretch.last.is_on_host:
            return StepReport(stretch.last.algorithm, seconds=0.0)
        device, seconds = self.context.device, 0.0
        if dispatches := stretch.recording.dispatches[: len(stretch.last.launches)]:
            with device.reporting():
                seconds = device.seconds_for(dispatches)  # type: ignore[assignment]
        return StepReport(stretch.last.algorithm, stretch.last.flops, "gpu", seconds)

    def _run_on_host(self, index: int) -> int:
        """As `advance`, for one instruction on the CPU's back end."""
        instruction = self.plan.instructions[index]
        if self.plan.steps[index].host is None:
            return index
        inputs = tuple({slot for slot in instruction.inputs if slot >= 0})
        outputs = tuple(slot for slot in instruction.outputs if slot not in instruction.releases)
        frame = self.plan.host.open(self.context.host)
        try:
            frame.store(inputs, self.load(inputs))
            if (stop := frame.advance(index, index + 1)) > index:
                self._last = StepReport(*frame.last_step())
                self.release(instruction.releases)
                self.store(outputs, [_detached(*frame.take(slot)) for slot in outputs])
            return stop
        finally:
            frame.close()

    def _replay(self, stretch: Stretch) -> bool:
        """False if it met a fault, which leaves every value as it was."""
        context = self.context
        fetched = stretch.recording.run(context, self.values)
        if fetched is None:
            return False
        self.release(tuple(stretch.dropped))
        self.values |= stretch.recording.kept
        self.values |= fetched
        self._own.difference_update(stretch.recording.kept)
        self._own.update(fetched)
        if stretch.grown:
            context.rooms = _without(context.rooms, stretch.grown)
        self._last = stretch
        return True

    def _stretch(self, start: int, end: int) -> Stretch:
        """An earlier one, if all that it depends on is the same. It may stop before `end`."""
        context, plan = self.context, self.plan
        inputs = {slot: _described(slot, value) for slot, value in self.values.items()}
        rooms = tuple((context.rooms or {}).values())
        setting = (plan, start, end, self._gives_results, context.held(), rooms)

        def key() -> Hashable:
            consulted = (self.values.get(slot) for slot in plan.consulted.get(start, ()))
            contents = (x.tobytes() if isinstance(x, np.ndarray) else None for x in consulted)
            return setting, tuple(inputs.items()), plan.consulted.get(start), *contents

        stretch = context.recall(key())
        if stretch is None:
            with context.device.reporting():
                stretch = self._record(start, end, inputs)
            context.remember((plan, start), key(), stretch)
        return stretch

    def _record(self, start: int, end: int, inputs: dict[int, Any]) -> Stretch:
        """Trace steps until one needs the host, and plan to fetch what the host then wants."""
        plan, context = self.plan, self.context
        stretch, values = Stretch(), {**plan.constants, **inputs}
        launches: list[Launch] = []
        wanted: Iterable[int] = ()

        def consult(fed: Fed) -> Array:
            if fed.slot not in (known := plan.consulted.get(start, ())):
                plan.consulted[start] = (*known, fed.slot)
            array: Array = self.values[fed.slot]
            return array.copy()

        walk = Walk(context.device, context.rooms and dict(context.rooms), consult)
        for index in range(start, end):
            instruction, step = plan.instructions[index], plan.steps[index]
            operands = [values.get(slot) for slot in instruction.inputs]
            try:
                traced = step.trace(instruction, index, operands, walk)
            except Wanted:
                wanted = _host_inputs(instruction, step)
                break
            except Declined:
                stretch.is_declined, wanted = True, self._read_by_host(index, end)
                break
            launches += traced.launches
            values.update(zip(instruction.outputs, traced.outputs))
            for slot in instruction.releases:
                values.pop(slot, None)
            if traced.grown and walk.rooms:
                stretch.grown.update(traced.grown)
                for x in operands:
                    if type(x) is Tensor and x.memory in traced.grown:
                        walk.rooms.pop(x, None)
            stretch.last = traced
        else:
            index = end
            if end == len(plan.instructions) and self._gives_results:
                caches = {room.memory for room in context.offered}
                wanted = [s for s, x in values.items() if getattr(x, "memory", None) not in caches]

        tensors = {slot: x for slot in wanted if type(x := values.get(slot)) is Tensor}
        trace = Trace(context.device, len(plan.instructions))
        fetched = _for_the_host(trace, tensors)
        kept = {
            slot: value
            for slot, value in values.items()
            if slot >= 0 and slot not in fetched and value is not inputs.get(slot)
        }
        stretch.recording = Recording(context, launches + trace.launches, kept, fetched)
        stretch.stop, stretch.dropped = index, [slot for slot in inputs if slot not in values]
        return stretch

    def _read_by_host(self, index: int, end: int) -> list[int]:
        """The slots that this instruction reads, and the CPU's that follow it."""
        instructions, steps = self.plan.instructions, self.plan.steps
        later = itertools.takewhile(lambda i: steps[i].kernel is None, range(index + 1, end))
        slots: list[int] = []
        for instruction in (instructions[i] for i in (index, *later)):
            if instruction.op == "If":  # Its branches read the rest where it is.
                return [*slots, instruction.inputs[0]]
            if instruction.op not in SIZE_READERS:
                slots += instruction.inputs
        return slots


def fetch(context: GpuContext, tensors: dict[int, Tensor]) -> dict[int, Array]:
    """The first of these, and as many more as fit one read-back."""
    with context.device.reporting():
        trace = Trace(context.device)
        fetched = _for_the_host(trace, tensors)
        recording = Recording(context, trace.launches, {}, fetched)
    results = recording.run(context, {})
    assert results is not None
    return results


def _for_the_host(trace: Trace, tensors: dict[int, Tensor]) -> dict[int, Tensor]:
    """Those that fit one read-back, each at the start of its memory and in C order."""
    fetched: dict[int, Tensor] = {}
    total = 0
    for slot, tensor in tensors.items():
        total += tensor.size * STORED[tensor.element].itemsize + 16
        if fetched and total > trace.limits.binding:
            break
        fetched[slot] = tensor if tensor.is_dense and not tensor.offset else copy(trace, tensor)
    return fetched


def _without(rooms: dict[Tensor, Tensor] | None, grown: Collection[object]) -> dict[Tensor, Tensor]:
    """A cache may grow once in a run."""
    return {past: whole for past, whole in (rooms or {}).items() if past.memory not in grown}


def _host_inputs(instruction: Instruction, step: Step) -> list[int]:
    positions = step.kernel.on_host if step.kernel else ()
    return [slot for position, slot in enumerate(instruction.inputs) if position in positions]


def _described(slot: int, value: Any) -> Any:
    """What a recording may depend on. Of a sequence or a map that is nothing but its type."""
    if isinstance(value, np.ndarray):
        return Fed(slot, value.dtype, value.shape)
    return value if value is None or isinstance(value, Tensor | Known) else type(value)


def _read_only(value: Any) -> Any:
    value = value.array if type(value) is Known else value
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _detached(value: Any, is_own: bool) -> Any:
    return value.copy() if isinstance(value, np.ndarray) and not is_own else value
