"""Tracing one instruction: from the shapes and strides of its inputs to its launches."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyonnx.backends.gpu.device import Device
from pyonnx.backends.gpu.kernels import Kernel
from pyonnx.backends.gpu.kernels.registry import ALL
from pyonnx.backends.gpu.tensors import Declined, Fed, Known, Tensor, phantom, require
from pyonnx.backends.gpu.trace import Hints, Trace
from pyonnx.backends.gpu.twins import FEW, Traced, likeness
from pyonnx.errors import MISFITS, Error, warn_if_fault
from pyonnx.ir import Array
from pyonnx.ops.core.registry import as_outputs
from pyonnx.runtime.program import Instruction

SIZE_READERS = ("Shape", "Size")
FEWEST_WEIGHTS = 4096  # A larger constant is uploaded once, and not in part for each recording.


class Wanted(Exception):
    """The host must see some values of the device before it can plan any further."""


@dataclass
class Walk:
    """What the steps of one recording share."""

    device: Device
    rooms: dict[Tensor, Tensor] | None  # As a `Trace` has them.
    consult: Callable[[Fed], Array]  # Gives the elements, on which the recording then depends.
    traces: dict[Hashable, Traced] = field(default_factory=dict)


class Step:
    """`kernel` is None for a node that the GPU lacks; `host` is then the CPU's step, if any."""

    def __init__(self, kernel: Kernel | None, hints: Hints, is_pure: bool, host: object) -> None:
        self.kernel, self.hints, self.is_pure, self.host = kernel, hints, is_pure, host
        self.steers = False  # Whether a later step needs its result on the host.
        self._last: dict[bool, Traced] = {}  # By whether it was for a generation.
        self._kind: Hashable = None
        self._has_launched = False
        self._kept: dict[Hashable, Any] = {}

    def is_planned(self, instruction: Instruction, inputs: list[Any]) -> bool:
        """Whether it is arithmetic on sizes, which the host does once for each recording."""
        if instruction.op in SIZE_READERS:
            return isinstance(inputs[0], Tensor | Known | Fed)
        is_forced = self.kernel is None or self.steers
        if not self.is_pure or (self.hints.is_product and not is_forced):
            return False
        return all(
            x is None
            or (
                type(x) is Known
                and (is_forced or not x.is_constant or x.array.size <= FEWEST_WEIGHTS)
            )
            or (type(x) is Fed and self.steers and math.prod(x.shape) <= FEW)
            for x in inputs
        )

    def trace(self, instruction: Instruction, index: int, inputs: list[Any], walk: Walk) -> Traced:
        """Raises `Declined` or `Wanted`. Inputs that it or a twin has just seen cost little."""
        is_decoding = walk.rooms is not None
        last = self._last.get(is_decoding)
        if last is not None and last.inputs == inputs:
            return last
        if self._kind is None:
            self._kind = self._kind_of(instruction)
        key = self._kind, likeness(inputs, walk.rooms)
        if twin := walk.traces.get(key):
            traced = twin.given_to(index, inputs)
        else:
            traced = walk.traces[key] = self._trace_anew(instruction, index, inputs, walk, last)
        if traced.is_repeatable:
            self._last[is_decoding] = traced
        return traced

    def _kind_of(self, instruction: Instruction) -> Hashable:
        """Equal for steps that do the same. The text of an array may leave digits out."""
        attrs = instruction.attrs
        is_usual = self.kernel is not None or instruction.op in SIZE_READERS
        if not is_usual or any(isinstance(value, np.ndarray) for value in attrs.values()):
            return self
        form = id(instruction.form.function), len(instruction.outputs)
        return repr((instruction.op, form, attrs, self.hints, self.steers))

    def _trace_anew(
        self,
        instruction: Instruction,
        index: int,
        inputs: list[Any],
        walk: Walk,
        last: Traced | None,
    ) -> Traced:
        consulted = False

        def array(value: Any) -> Any:
            nonlocal consulted
            if type(value) is Tensor:
                raise Wanted
            require(value is None or isinstance(value, Known | Fed))
            consulted |= type(value) is Fed
            return walk.consult(value) if type(value) is Fed else value and value.array

        try:
            if self.is_planned(instruction, inputs) or (self.kernel and self.kernel.on_host is ALL):
                traced = self._evaluate(instruction, inputs, array, last)
            else:
                trace = Trace(walk.device, index, self.hints, walk.rooms, self._kept)
                trace.compiles_spares = not (self.hints.is_static or self._has_launched)
                traced = self._launch(instruction, inputs, array, trace)
                self._has_launched = True
        except Error:
            raise
        except MISFITS as error:
            if self.kernel is not None:
                warn_if_fault(error, f"the GPU's kernel for {instruction.label}")
            raise Declined from error  # The NumPy form will name the fault.
        return traced._replace(step=index, is_repeatable=not (consulted or traced.grown))

    def _evaluate(
        self,
        instruction: Instruction,
        inputs: list[Any],
        array: Callable[[Any], Any],
        last: Traced | None,
    ) -> Traced:
        if instruction.op in SIZE_READERS:
            arrays = [phantom(inputs[0].shape)]
        else:
            arrays = list(map(array, inputs))
        try:
            with np.errstate(all="ignore"):
                results = instruction.form.apply(
                    arrays, instruction.attrs, len(instruction.outputs)
                )
        except (MemoryError, *MISFITS) as error:
            raise Declined from error
        require(all(isinstance(y, np.ndarray | np.generic) for y in results))
        earlier = last.outputs if last else [None] * len(results)
        outputs = [_known(np.asarray(y), old) for y, old in zip(results, earlier)]
        return Traced(0, inputs, outputs, [], [], "once for these shapes", is_on_host=True)

    def _launch(
        self, instruction: Instruction, inputs: list[Any], array: Callable[[Any], Any], trace: Trace
    ) -> Traced:
        kernel, count = self.kernel, len(instruction.outputs)
        if kernel is None:
            raise Declined
        operands = []
        for position, value in enumerate(inputs):
            if position in kernel.on_host:
                value = array(value)
            elif value is not None:
                require(isinstance(value, Tensor | Known | Fed) and value.dtype in kernel.dtypes)
                if not (type(value) is Known and position in kernel.as_known):
                    value = trace.tensor(value)
            operands.append(value)
        keywords = kernel.form.keywords(instruction.attrs, count)
        outputs = as_outputs(kernel.form.function(trace, *operands, **keywords), count)
        require(all(trace.can_fetch(y) for y in outputs if type(y) is Tensor))
        return Traced(0, inputs, outputs, trace.launches, trace.grown, trace.algorithm, trace.flops)


def _known(array: Array, earlier: object) -> Known:
    """The earlier value if it is equal, so that the steps that read it see no change."""
    if (
        isinstance(earlier, Known)
        and array.size <= FEW
        and (array.dtype, array.shape) == (earlier.dtype, earlier.shape)
        and array.tobytes() == earlier.array.tobytes()
    ):
        return earlier
    return Known(array.copy() if array.size <= FEW else array)
