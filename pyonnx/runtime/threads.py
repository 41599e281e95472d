"""How many threads a run uses."""

from __future__ import annotations

import os
import threading
import warnings

from pyonnx.kernels._cpu import OPENMP, prepare_fork
from pyonnx.kernels._pool import Pool
from pyonnx.runtime.machine import default_threads

MOST_THREADS = 1024


def session_threads(asked: int | None) -> int:
    wanted = asked or min(default_threads(), MOST_THREADS)
    if wanted > 1 and not OPENMP:
        warnings.warn(
            "pyonnx was built without OpenMP, so it runs on one thread; "
            "build it with a compiler that has OpenMP, or pass threads=1",
            stacklevel=1,
        )
    return wanted


class Cores:
    """Shares the cores between the calls that are running in this process.

    A call's share changes, from its next step on, whenever another call starts or ends.
    """

    def __init__(self) -> None:
        self._wanted: dict[Pool, int] = {}  # By running call.
        self._lock = threading.RLock()
        self._has_team = OPENMP
        self._forking = threading.local()

    def share(self, wanted: int) -> int:
        if wanted == 1 or not self._has_team:
            return 1
        calls = len(self._wanted)
        return wanted if calls <= 1 else max(1, min(wanted, default_threads() // calls))

    def enter(self, pool: Pool, wanted: int) -> None:
        with self._lock:
            self._wanted[pool] = wanted
            self._divide()

    def leave(self, pool: Pool) -> None:
        with self._lock:
            self._wanted.pop(pool, None)
            if self._wanted:
                self._divide()

    def before_fork(self) -> None:
        self._forking.keeps_team = self._has_team and prepare_fork()

    def after_fork(self) -> None:
        self._has_team = self._forking.keeps_team
        self._wanted, self._lock = {}, threading.RLock()

    def _divide(self) -> None:
        for pool, wanted in tuple(self._wanted.items()):
            pool.threads = self.share(wanted)


CORES = Cores()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=CORES.before_fork, after_in_child=CORES.after_fork)
