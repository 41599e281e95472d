"""How many cores and how much memory this process may use."""

from __future__ import annotations

import functools
import math
import os
from pathlib import Path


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


def memory_size() -> int | None:
    """The lesser of physical memory and the cgroup's limit, in bytes. Windows gives None."""
    if not hasattr(os, "sysconf"):
        return None
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cap = _read("/sys/fs/cgroup/memory.max") or _read("/sys/fs/cgroup/memory/memory.limit_in_bytes")
    return min(physical, int(cap)) if cap.isdecimal() else physical


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
