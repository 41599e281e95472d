"""How an operator gets a native step.

    @lowering("Gather")
    def gather(node: Node, target: Target) -> Native | None:
        return Native(Gather(node.attrs["axis"]))

Returning None leaves the node to its NumPy form. The function's name, with `_kernel` added, turns
the lowering off in `disable=`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from pyonnx.backends.cpu.kernels.core._step import Step
from pyonnx.backends.cpu.weights import WeightStore
from pyonnx.importing import Registry
from pyonnx.ir import Node

MOST_AXES = 8  # Of a step's tensors: MAX_RANK in kernels/core/_tensor.pxd.


class Native(NamedTuple):
    """See `Lowered` for what it means to have absorbed an input."""

    step: Step
    absorbed: tuple[int, ...] = ()
    detail: str = ""  # Follows the kernel's name in the profile.


@dataclass(frozen=True)
class Target:
    """What all the lowerings of one session share."""

    disabled: Collection[str] = ()
    threads: int = 1  # For packing.
    weights: WeightStore = field(default_factory=WeightStore)


Lowering: TypeAlias = Callable[[Node, Target], Native | None]

LOWERINGS: Registry[list[Lowering]] = Registry()
ALGORITHMS: list[str] = []


def lowering(*ops: str, preferred: bool = False) -> Callable[[Lowering], Lowering]:
    """A `preferred` lowering is tried before an operator's general one."""

    def register(function: Lowering) -> Lowering:
        for op in ops:
            known = LOWERINGS.declare(op, [])
            known.insert(0 if preferred else len(known), function)
        return function

    return register


def algorithm(name: str) -> str:
    """Declare a fast algorithm that `disable=` can name."""
    ALGORITHMS.append(name)
    return name


def switch_name(function: Lowering) -> str:
    return f"{function.__name__}_kernel"
