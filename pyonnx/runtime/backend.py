"""What the runtime asks of a device.

A back end lowers the nodes that it supports to steps of its own, and keeps their values. Every
other node runs as its NumPy form, on arrays that the frame gives out and takes back.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from pyonnx.ir import Array, Graph, Node
from pyonnx.passes.pipeline import Passes

if TYPE_CHECKING:
    from pyonnx.runtime.program import Instruction


class Lowered(NamedTuple):
    """`absorbed` lists the inputs that the step has packed; they reach it as omitted.

    NumPy can't stand in without them, so such a step may decline only inputs that are invalid.
    """

    step: object
    kernel: str  # Its name in the profile.
    absorbed: tuple[int, ...] = ()


class DeviceInfo(NamedTuple):
    """A device that can run models."""

    name: str  # What `device=` takes.
    kind: str  # "cpu"; or a GPU that is "discrete", "integrated", "virtual" or "software".
    interface: str  # The instruction set, or the graphics interface.
    fp16: bool  # Whether `precision="fp16"` narrows anything there.


class Placement(NamedTuple):
    """Where a node runs: on the "cpu", on the "gpu", or only in the "plan" for some shapes."""

    name: str
    op: str
    device: str
    reason: str  # Why it is not on the back end's own device.


class StepReport(NamedTuple):
    algorithm: str = ""  # If the step had a choice.
    flops: float = 0.0
    device: str = "cpu"
    seconds: float | None = None  # By the device's own clock, if it has one.


class Backend(Protocol):
    def passes(self) -> Passes:
        """Its own stages, by their place in the pipeline."""

    def switches(self) -> Collection[str] | None:
        """The names of its kernels and algorithms, for `disable=`. None accepts any."""

    def target(self, disabled: Collection[str], threads: int | None) -> Target:
        """For the programs of one session."""

    def context(self) -> Context:
        """For one call at a time."""

    def decoding_context(self) -> DecodingContext:
        """For the calls of a generation, whose logits may have only their last row."""

    def numpy_rules(self, context: Context | None = None) -> AbstractContextManager[object]:
        """What must hold while NumPy computes: for a call, or without one at load."""

    def instruction_set(self) -> str:
        """What its steps are written in."""

    def peak_flops(self, threads: int) -> float:
        """The best rate of float32 arithmetic, by a short trial. Infinite if it is unknown."""

    def placements(self, graph: Graph) -> list[Placement]:
        """For a graph that its passes have seen. Empty if it has only one device."""


class Target(Protocol):
    def lower(self, node: Node, /) -> Lowered | None:
        """None for a node that it doesn't support."""

    def lower_nested(self, instruction: Instruction, /) -> Lowered | None:
        """A step for a node with subgraphs, asked for once those are Programs."""

    def plan(
        self, instructions: Sequence[Instruction], constants: Sequence[Array], n_slots: int
    ) -> Plan: ...


class Plan(Protocol):
    def open(self, context: Any, /) -> Frame:
        """Empty slots for one run, in a context of the same back end."""


class Context(Protocol):
    """The buffers, the share of the device and the stop flag of a call."""

    cancelled: bool

    def begin(self, threads: int | None) -> None: ...

    def end(self) -> None:
        """Called even if `begin` was interrupted."""

    def recycle(self) -> bool:
        """Get ready for another call. False if it can't serve one."""

    def shrink(self) -> None:
        """Give back the memory that is not in use."""


class Mirror(Protocol):
    """A device's copy of a stack of arrays. It is given the same view of each, to say where."""

    def tensors(self, views: Sequence[Array]) -> list[Any]:
        """Those parts of it, as values for `Frame.store`."""

    def copy(self, targets: Sequence[Array], sources: Sequence[Array]) -> None:
        """Within itself."""

    def fetch(self, views: Sequence[Array]) -> None:
        """Bring these up to date."""


class DecodingContext(Context, Protocol):
    def mirror(self, stack: Array, is_empty: bool) -> Mirror | None:
        """None if the cache should stay where it is. An empty one has only zeros."""

    def lasting(self, arrays: Sequence[Array]) -> Sequence[Any]:
        """Values for inputs that never change, and that later runs are likely to get too."""

    def offer(self, rooms: list[Any]) -> None:
        """Let the next run grow these tensors of the cache in place; each is a `Room`."""

    def strays_of(self, frame: Any, presents: tuple[int, ...]) -> list[int]:
        """The indices of the rooms whose presents the run has put elsewhere."""


class Frame(Protocol):
    """The values of one run, by slot."""

    def store(self, slots: tuple[int, ...], values: Iterable[Any]) -> None:
        """From the host. The values are never written to."""

    def load(self, slots: tuple[int, ...]) -> list[Any]:
        """To the host, with arrays read-only."""

    def take(self, slot: int) -> tuple[Any, bool]:
        """To the host as a result, and whether that is already the caller's own."""

    def adopt(self, slots: tuple[int, ...], source: Any, source_slots: tuple[int, ...]) -> None:
        """Share values with another frame of the same context."""

    def release(self, slots: tuple[int, ...]) -> None: ...

    def advance(self, index: int, end: int) -> int:
        """Run steps from `index`, and give that of the first that NumPy must run, or `end`.

        Gives its complement if a step ran out of memory.
        """

    def last_step(self) -> StepReport | tuple[str, float]:
        """A compiled frame, which knows nothing of the runtime, gives just the first two fields."""

    def close(self) -> None: ...
