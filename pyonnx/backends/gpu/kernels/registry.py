"""How an operator gets a kernel on the GPU.

    @kernel("Softmax")
    def softmax(trace: Trace, x: Tensor, *, axis: int) -> Tensor: ...

It is called as the NumPy form is, but once for each set of shapes, and it only lists launches.
It raises `Declined`, or what the NumPy form would, for inputs that it doesn't serve.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from pyonnx.backends.gpu.tensors import FLOATS
from pyonnx.ir import DType, Node
from pyonnx.ops.core.registry import Form

F = TypeVar("F", bound=Callable[..., Any])

ALL = range(1 << 30)  # Positions of inputs, for `on_host` and `as_known`.
ALL_BUT_FIRST = ALL[1:]


class Kernel(NamedTuple):
    form: Form
    dtypes: Collection[DType]
    on_host: Collection[int]
    as_known: Collection[int]
    refusal: Callable[[Node], str]

    @property
    def name(self) -> str:
        return self.form.function.__name__.strip("_")

    @property
    def switch(self) -> str:
        """What turns it off in `disable=`."""
        return f"gpu_{self.name}_kernel"


KERNELS: dict[str, Kernel] = {}


def kernel(
    *ops: str,
    dtypes: Collection[DType] = FLOATS,
    on_host: Collection[int] = (),
    as_known: Collection[int] = (),
    refusal: Callable[[Node], str] = lambda node: "",
) -> Callable[[F], F]:
    """Inputs arrive as a `Tensor`, of one of these dtypes.

    Args:
        on_host: The inputs that decide shapes, and arrive as arrays.
        as_known: Those that stay a `Known` if they are one, as weights that it packs do.
        refusal: Says why it can't run a node, if that is known at load.
    """

    def register(function: F) -> F:
        for op in ops:
            KERNELS[op] = Kernel(Form(function), dtypes, on_host, as_known, refusal)
        return function

    return register


def unless_constant(*positions: int) -> Callable[[Node], str]:
    """The refusal of a kernel that packs these inputs once."""

    def refusal(node: Node) -> str:
        is_constant = all(x is None or x.constant is not None for x in map(node.input, positions))
        return "" if is_constant else "the GPU's kernel takes only constant weights"

    return refusal
