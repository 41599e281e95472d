"""Running a Program. A stretch of the back end's steps is one call; NumPy fills the gaps."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyonnx.errors import MISFITS, CancelledError, Error, NodeError
from pyonnx.ir import TensorType
from pyonnx.runtime.backend import Backend, Context, Frame
from pyonnx.runtime.memory import ALLOCATION_LIMIT, out_of_memory
from pyonnx.runtime.program import Instruction, Program

_BEYOND_PACKED_WEIGHTS = (
    "its kernel takes only the types that ONNX allows with its weights, and at most 8 axes; "
    "for more axes, declare the ranks of the model's inputs"
)


class Executor:
    """Runs one call at a time, in a context that it keeps between calls."""

    def __init__(self, backend: Backend, context: Context | None = None) -> None:
        self.backend, self.context = backend, context or backend.context()

    def run(self, program: Program, inputs: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        """The outputs with these indices, as values that belong to the caller."""
        self.stop_if_cancelled()
        frame = program.plan.open(self.context)
        try:
            frame.store(program.inputs, inputs)
            self.walk(program, frame)
            results = []  # A comprehension, or a call for each, would slow a tiny model.
            for index in wanted:
                slot = program.outputs[index]
                try:
                    value, is_own = frame.take(slot)
                    results.append(value if is_own else _fresh(value))
                except MemoryError as error:
                    raise out_of_memory(f"the output {_describe(frame.load((slot,)))}") from error
            return results
        finally:
            frame.close()

    def walk(self, program: Program, frame: Frame) -> None:
        index, end = 0, len(program.instructions)
        while (index := frame.advance(index, end)) != end:
            self.stand_in(program, frame, index)
            index += 1

    def step(self, program: Program, frame: Frame, index: int) -> bool:
        """One instruction alone, for a walk that looks between them. False if NumPy stood in."""
        if (stop := frame.advance(index, index + 1)) <= index:
            self.stand_in(program, frame, stop)
        return stop > index

    def stand_in(self, program: Program, frame: Frame, index: int) -> None:
        """Deal with the instruction at which `Frame.advance` stopped."""
        self.stop_if_cancelled()
        instruction = program.instructions[~index if index < 0 else index]
        if instruction.bodies and instruction.op == "If" and self._branch(instruction, frame):
            return
        inputs = load_inputs(instruction, frame)
        try:
            if index < 0:
                raise MemoryError
            outputs = self._apply_form(instruction, inputs)
            if instruction.absorbed:
                raise ValueError(_BEYOND_PACKED_WEIGHTS)
            if any(getattr(y, "nbytes", 0) > ALLOCATION_LIMIT for y in outputs):
                raise MemoryError  # A view, which costs nothing until someone walks all of it.
            frame.store(instruction.outputs, outputs)
        except Error:
            raise
        except MemoryError as error:
            subject = f"{instruction.label}, on inputs {_describe(inputs)},"
            inputs = outputs = []  # The exception would keep them, while memory is short.
            raise out_of_memory(subject) from error.with_traceback(None)
        except MISFITS as error:
            raise NodeError(
                f"{instruction.label} failed on inputs {_describe(inputs)}: {error}"
            ) from error
        frame.release(instruction.releases)

    def stop_if_cancelled(self) -> None:
        if self.context.cancelled:
            raise CancelledError("the run was cancelled")

    def _branch(self, instruction: Instruction, frame: Frame) -> bool:
        """Run a valid If without making arrays of its values, which a small model would notice."""
        (condition,) = frame.load(instruction.inputs[:1])
        if not isinstance(condition, np.ndarray) or condition.size != 1:
            return False
        program, captured = instruction.bodies["then_branch" if condition else "else_branch"]
        sources = instruction.inputs[captured]
        if (len(program.inputs), len(program.outputs)) != (len(sources), len(instruction.outputs)):
            return False
        inner = program.plan.open(self.context)
        try:
            inner.adopt(program.inputs, frame, sources)
            self.walk(program, inner)
            frame.adopt(instruction.outputs, inner, program.outputs)
        finally:
            inner.close()
        frame.release(instruction.releases)
        return True

    def _apply_form(self, instruction: Instruction, inputs: list[Any]) -> list[Any]:
        attrs = instruction.attrs
        if instruction.bodies:
            attrs = dict(attrs)
            for name, (program, captured) in instruction.bodies.items():
                attrs[name] = _Body(self, program, inputs[captured])
            inputs = inputs[: min(captured.start for _, captured in instruction.bodies.values())]
        with np.errstate(all="ignore"), self.backend.numpy_rules(self.context):
            return instruction.form.apply(inputs, attrs, len(instruction.outputs))


class _Body:
    """A subgraph with its captures bound, as a NumPy form sees it."""

    def __init__(self, executor: Executor, program: Program, captured: list[Any]) -> None:
        self._executor, self._program, self.captured = executor, program, captured
        self.signature = program.signature

    def __call__(self, *inputs: Any) -> list[Any]:
        program = self._program
        expected = len(program.inputs) - len(self.captured)
        if len(inputs) != expected:
            raise ValueError(f"its subgraph takes {expected} inputs, but gets {len(inputs)}")
        self._executor.stop_if_cancelled()  # The body may have no steps at all.
        frame = program.plan.open(self._executor.context)
        try:
            frame.store(program.inputs, (*inputs, *self.captured))
            self._executor.walk(program, frame)
            return frame.load(program.outputs)
        finally:
            frame.close()


def load_inputs(instruction: Instruction, frame: Frame) -> list[Any]:
    inputs = frame.load(instruction.inputs)
    for position, stand_in in instruction.absorbed.items():
        inputs[position] = stand_in
    return inputs


def load_outputs(instruction: Instruction, frame: Frame) -> list[Any]:
    """Those that something reads; the others are gone once it has run."""
    return frame.load(tuple(s for s in instruction.outputs if s not in instruction.releases))


def _fresh(value: Any) -> Any:
    if isinstance(value, list):
        return [_fresh(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else copy.copy(value)


def _describe(values: Sequence[Any]) -> str:
    return ", ".join(
        str(TensorType(v.dtype, v.shape)) if isinstance(v, np.ndarray) else type(v).__name__
        for v in values
    )
