"""Elementwise operators and chains of them, as programs over the loops of csrc/rows/loops.h."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pyonnx.backends.cpu.kernels.elementwise._elementwise import Elementwise
from pyonnx.backends.cpu.lowering.registry import Native, Target, lowering
from pyonnx.ir import Node, Value, dtypes
from pyonnx.ops import OPERATORS, having
from pyonnx.ops.core.numerics import finite_range
from pyonnx.ops.fused.chains import Link
from pyonnx.ops.fused.layers import Activation

_POWERS = {2: "square", 3: "cube", -1: "reciprocal", 0.5: "half_power"}


class _Instruction(NamedTuple):
    loop: str  # Empty if there is none, and the step then declines.
    operands: Sequence[int]  # Numbered as a link's are; -1 is the previous instruction's result.
    alpha: float = 0.0
    beta: float = 0.0


@lowering(*having("loop"), "pyonnx.Elementwise")
def elementwise(node: Node, target: Target) -> Native:
    operands = tuple(None if value is None else i for i, value in enumerate(node.inputs))
    links = node.attrs.get("links") or [Link(node.op, operands, node.attrs)]
    detail = "+".join(link.op for link in links) if len(links) > 1 else ""
    step = Elementwise(len(node.inputs), _program(links, node.inputs))
    step.keeps_shape = node.op in ("PRelu", "Clip")
    step.takes_numbers = node.op == "Clip"
    return Native(step, detail=detail)


def _program(
    links: Sequence[Link], inputs: Sequence[Value | None]
) -> list[tuple[str, int, list[int], float, float]]:
    """The instructions over registers. No loop writes to one that it reads: dtypes may differ."""
    last_use = {operand: i for i, link in enumerate(links) for operand in link.operands}
    registers, free, count = list(range(len(inputs))), list[int](), len(inputs)
    program: list[tuple[str, int, list[int], float, float]] = []
    for i, link in enumerate(links):
        for loop, operands, alpha, beta in _translate(link, inputs):
            read = [registers[operand] if operand >= 0 else program[-1][1] for operand in operands]
            program.append((loop, free.pop() if free else count, read, alpha, beta))
            count = max(count, program[-1][1] + 1)
        registers.append(program[-1][1])
        ended = {o for o in link.operands if o is not None and last_use[o] == i}
        free += sorted(registers[operand] for operand in ended if operand >= len(inputs))
    return program


def _translate(link: Link, inputs: Sequence[Value | None]) -> Iterator[_Instruction]:
    op, attrs = link.op, link.attrs
    x, *others = operands = [operand for operand in link.operands if operand is not None]
    loop, alpha, beta = Activation.of(op, attrs)
    if OPERATORS[op].form.max_inputs is None:
        for i, other in enumerate(others or [x]):  # The maximum of one operand is a copy of it.
            yield _Instruction(loop if others else "max", [-1 if i else x, other])
    elif op == "Clip":
        yield from _clip(x, *link.operands[1:], inputs=inputs)
    elif op == "Pow" and (exponent := _number(inputs, others[0])) in _POWERS:
        yield _Instruction(_POWERS[exponent], [x])
    elif op == "Cast":
        yield _Instruction(f"{loop}_{dtypes.from_code(attrs['to']).name}", [x])
    elif grid := attrs.get("grid"):
        loop = f"{loop}_{grid.dtype.name}" if op == "pyonnx.QuantizeLinear" else loop
        yield _Instruction(loop, [x], grid.scale, grid.zero_point)
    else:
        yield _Instruction("" if attrs.get("fmod") else loop, operands, alpha, beta)


def _clip(
    x: int, low: int | None = None, high: int | None = None, *, inputs: Sequence[Value | None]
) -> Iterator[_Instruction]:
    """An omitted bound is the furthest finite number, which the loops know only for float32."""
    given = (inputs[i] for i in (x, low, high) if i is not None and i < len(inputs))
    known = [value.tensor.dtype for value in given if value and value.tensor.dtype is not None]
    is_float32 = known[0] == np.float32 if known else x >= len(inputs)
    clamp = "clamp" if is_float32 else ""
    if known and known[0].kind in "iu":
        low, high = x if low is None else low, -1 if high is None else high
    lowest, highest = finite_range(np.dtype(np.float32))
    if low is None:
        yield _Instruction(clamp, [x], lowest, np.inf)
    else:
        yield _Instruction("max", [x, low])
    if high is None:
        yield _Instruction(clamp, [-1], -np.inf, highest)
    else:
        yield _Instruction("min", [-1, high])


def _number(inputs: Sequence[Value | None], operand: int) -> Any:
    """The value of an operand that is a constant scalar, or None."""
    value = inputs[operand] if operand < len(inputs) else None
    array = value.constant if value else None
    return array.item() if array is not None and array.size == 1 else None
