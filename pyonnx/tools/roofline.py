"""How fast this machine can go, and so how long a step must take at the least."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from pyonnx.backends import default_backend
from pyonnx.ir import Array
from pyonnx.runtime.profile import StepProfile

_WORKING_SETS = (1 << 20, 1 << 23, 1 << 27)  # Bytes: a core's cache, the shared one, and memory.
_BYTES_PER_TRIAL = 1 << 27
_TRIALS = 5


class Limit(NamedTuple):
    seconds: float
    bound_by: str  # "arithmetic" or "memory"; empty for a step that does next to no work.


class Machine(NamedTuple):
    isa: str
    threads: int
    flops_per_second: float
    bytes_per_second: dict[int, float]  # By the size of the working set, smallest first.

    def limit(self, step: StepProfile) -> Limit:
        """The longer of the times for the step's arithmetic and for its memory traffic."""
        fitting = (rate for size, rate in self.bytes_per_second.items() if step.traffic <= size)
        moving = step.traffic / next(fitting, min(self.bytes_per_second.values()))
        computing = step.flops / self.flops_per_second
        if computing > moving:
            return Limit(computing, "arithmetic")
        return Limit(moving, "memory" if moving else "")


def measure_machine(threads: int) -> Machine:
    """Takes a second or two."""
    with ThreadPoolExecutor(threads) as pool:
        rates = {size: _copy_rate(pool, threads, size) for size in _WORKING_SETS}
    backend = default_backend()
    return Machine(backend.instruction_set(), threads, backend.peak_flops(threads), rates)


def _copy_rate(pool: ThreadPoolExecutor, threads: int, size: int) -> float:
    """Bytes read and written per second, when each thread copies its share of `size` bytes."""
    share = max(size // threads, _WORKING_SETS[0])
    repeats = max(_BYTES_PER_TRIAL // (share * threads), 1)
    halves = np.ones((threads, 2, share // 2), np.uint8)

    def copy(own: Array) -> None:
        for _ in range(repeats):
            np.copyto(own[0], own[1])

    def trial() -> float:
        start = time.perf_counter()
        list(pool.map(copy, halves))
        return time.perf_counter() - start

    return repeats * halves.nbytes / min(trial() for _ in range(_TRIALS))
