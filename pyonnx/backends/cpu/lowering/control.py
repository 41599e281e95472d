"""If, Loop and Scan. They are lowered last, once their subgraphs are Programs."""

from __future__ import annotations

from collections.abc import Iterable

from pyonnx.backends.cpu.kernels.core._control import Body, If, Loop, Scan
from pyonnx.backends.cpu.kernels.core._step import Step
from pyonnx.backends.cpu.lowering.registry import MOST_AXES, algorithm
from pyonnx.runtime.program import OMITTED, Instruction, Program

NATIVE_SUBGRAPHS = algorithm("control_kernel")


def control_step(instruction: Instruction) -> Step | None:
    """None unless the node is valid, and its subgraphs have a step for every instruction."""
    make = {"If": _if, "Loop": _loop, "Scan": _scan}.get(instruction.op)
    inner = (one for program, _ in instruction.bodies.values() for one in program.instructions)
    required = instruction.inputs[2 if instruction.op == "Loop" else 0 :]
    if make is None or OMITTED in required or any(one.step is None for one in inner):
        return None
    return make(instruction)


def _if(node: Instruction) -> Step | None:
    if_true, if_false = (
        _body(*node.bodies[name], 0, len(node.outputs)) for name in ("then_branch", "else_branch")
    )
    return If(if_true, if_false) if if_true and if_false else None


def _loop(node: Instruction) -> Step | None:
    program, captured = node.bodies["body"]
    n_carried, shape_of = captured.start - 2, program.signature.one_element_shape
    body = _body(program, captured, captured.start, 1 + len(node.outputs))
    counter_rank = len(shape_of(0))
    condition_rank = len(shape_of(1)) if shape_of(1, 0) == shape_of(1, 1) else -1
    fits = 0 <= n_carried <= len(node.outputs) and max(counter_rank, condition_rank) <= MOST_AXES
    return Loop(body, n_carried, counter_rank, condition_rank) if body and fits else None


def _scan(node: Instruction) -> Step | None:
    program, captured = node.bodies["body"]
    n_scanned = node.attrs["num_scan_inputs"]
    n_carried = captured.start - n_scanned
    body = _body(program, captured, captured.start, len(node.outputs))
    if body is None or n_scanned < 1 or not 0 <= n_carried <= len(node.outputs):
        return None
    counts = {"input": n_scanned, "output": len(node.outputs) - n_carried}
    lists = [
        [entry for side, n in counts.items() for entry in _first(node, f"scan_{side}_{kind}", n)]
        for kind in ("axes", "directions")
    ]
    if any(len(one) != sum(counts.values()) or max(map(abs, one)) > MOST_AXES for one in lists):
        return None
    return Scan(body, n_carried, n_scanned, *lists)


def _first(node: Instruction, attribute: str, count: int) -> Iterable[int]:
    given = node.attrs[attribute]
    return [0] * count if given is None else given[:count]


def _body(program: Program, captured: slice, n_inputs: int, n_outputs: int) -> Body | None:
    n_captured = captured.stop - captured.start
    if (len(program.inputs), len(program.outputs)) != (n_inputs + n_captured, n_outputs):
        return None
    if OMITTED in program.outputs:
        return None
    return Body(program.plan, program.inputs, program.outputs, captured.start, n_captured)
