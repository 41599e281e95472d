"""The GPU's side of the back-end protocol."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pyonnx.backends.gpu import adapters, placement
from pyonnx.backends.gpu.cache import GpuDecodingContext
from pyonnx.backends.gpu.context import GpuContext
from pyonnx.backends.gpu.device import Device
from pyonnx.backends.gpu.frame import Plan
from pyonnx.backends.gpu.kernels import KERNELS
from pyonnx.backends.gpu.passes import passes_for
from pyonnx.backends.gpu.steps import Step
from pyonnx.backends.gpu.trace import Hints
from pyonnx.ir import Array, Graph, Node, Value
from pyonnx.passes.pipeline import Passes
from pyonnx.passes.precision import policy
from pyonnx.runtime.backend import Backend, DeviceInfo, Lowered, Placement, Target
from pyonnx.runtime.program import Instruction

_DEVICES: dict[DeviceInfo, Device] = {}
_opening = threading.Lock()


def devices() -> list[DeviceInfo]:
    return list(adapters.adapters())


class Gpu:
    """On the adapter with this in its name. `host` runs the nodes that it lacks."""

    def __init__(self, name: str, host: Backend) -> None:
        with _opening:
            info = adapters.choose(name)
            if info not in _DEVICES or _DEVICES[info].is_lost:
                _DEVICES[info] = Device(info, adapters.adapters()[info])
            self.device, self.host = _DEVICES[info], host
        self.device.check()

    def passes(self) -> Passes:
        return passes_for(self.device)

    def switches(self) -> list[str]:
        own = (kernel.switch for kernel in KERNELS.values())
        return list(dict.fromkeys([*own, *(self.host.switches() or ())]))

    def target(self, disabled: Collection[str], threads: int | None) -> GpuTarget:
        return GpuTarget(disabled, self.host.target(disabled, threads))

    def context(self) -> GpuContext:
        return GpuContext(self.device, self.host.context())

    def decoding_context(self) -> GpuDecodingContext:
        return GpuDecodingContext(self.device, self.host.context())

    def numpy_rules(self, context: Any = None) -> AbstractContextManager[object]:
        return self.host.numpy_rules(context and context.host)

    def instruction_set(self) -> str:
        return f"WGSL on {self.device.info.name}"

    def peak_flops(self, threads: int) -> float:
        return math.inf

    def placements(self, graph: Graph) -> list[Placement]:
        found = []
        for scope in graph.walk():
            planned = placement.planned_nodes(scope)
            for node in scope.nodes:
                reason = placement.PLANNED if node in planned else placement.refusal(node)
                device = "plan" if node in planned else "cpu" if reason else "gpu"
                found.append(Placement(node.title, node.op_type, device, reason))
        return found


class GpuTarget:
    """Its kernels absorb no weights, so NumPy can stand in for any that meets a limit."""

    def __init__(self, disabled: Collection[str], host: Target) -> None:
        self._disabled, self._host = disabled, host

    def lower(self, node: Node) -> Lowered:
        is_pure = placement.is_pure(node)
        if not placement.refusal(node, self._disabled):
            kernel = KERNELS[node.op]
            return Lowered(Step(kernel, _hints(node), is_pure, None), kernel.name)
        node.precision = "fp32"
        for value in node.outputs:
            value.storage = "fp32"
        step, name, absorbed = self._host.lower(node) or (None, "numpy", ())
        return Lowered(Step(None, Hints(), is_pure and not absorbed, step), name, absorbed)

    def lower_nested(self, instruction: Instruction) -> None:
        return None

    def plan(self, instructions: Sequence[Any], constants: Sequence[Array], n_slots: int) -> Plan:
        on_host = [x._replace(step=x.step.host, bodies={}, escapes=True) for x in instructions]
        return Plan(instructions, constants, self._host.plan(on_host, constants, n_slots))


def _hints(node: Node) -> Hints:
    def fixed_axes(value: Value) -> tuple[bool, ...]:
        return tuple(isinstance(dim, int) for dim in value.tensor.shape or ())

    values = filter(None, (*node.inputs, *node.outputs))
    return Hints(
        is_static=all(x.tensor.shape is not None and all(fixed_axes(x)) for x in values),
        fixed_axes=fixed_axes(node.output),
        is_product=policy.has_weights(node),
        narrow_weights=node.precision == "fp16",
        narrow_output=node.output.storage == "fp16",
    )
