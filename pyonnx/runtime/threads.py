"""How many threads a run uses."""

from __future__ import annotations

import functools
import math
import os
import threading
from pathlib import Path

from pyonnx.kernels._cpu import OPENMP
from pyonnx.kernels._pool import Pool


class Cores:
    """Shares the cores between the calls that are running in this process.

    A call's share changes, from its next step on, whenever another call starts or ends.
    """

    def __init__(self) -> None:
        self._wanted: dict[Pool, int] = {}  # By running call.
        self._lock = threading.RLock()
        self._team_started = False
        self._team_lost = False

    def share(self, wanted: int) -> int:
        if wanted == 1 or self._team_lost or not OPENMP:
            return 1
        self._team_started = True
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

    def after_fork(self) -> None:
        """GNU OpenMP would wait forever for the parent's workers, so the child does without."""
        self._team_lost = self._team_started
        self._wanted, self._lock = {}, threading.RLock()

    def _divide(self) -> None:
        for pool, wanted in tuple(self._wanted.items()):
            pool.threads = self.share(wanted)


CORES = Cores()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CORES.after_fork)


@functools.cache
def default_threads() -> int:
    """OMP_NUM_THREADS, or the least of physical cores, affinity mask and cgroup quota."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cores = {
        _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in os.sched_getaffinity(0)
    }
    quota = _read("/sys/fs/cgroup/cpu.max").split() or [
        _read(f"/sys/fs/cgroup/cpu/cpu.cfs_{part}_us") for part in ("quota", "period")
    ]
    if all(figure.isdecimal() for figure in quota):
        return min(len(cores), math.ceil(int(quota[0]) / int(quota[1])))
    return len(cores)


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
