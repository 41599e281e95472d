"""Which build of the tiles this processor runs, and how fast it can go."""

import time

from cython.parallel cimport prange

from pyonnx.kernels._tiles cimport Tiles

cdef extern from "dispatch.h" nogil:
    int runnable_tiles(const Tiles** tiles)

cdef extern from "system.h":
    const bint HAS_OPENMP
    bint end_workers()

cdef const Tiles* runnable[4]
cdef int n_runnable = runnable_tiles(runnable)
cdef const Tiles* selected = runnable[0]

OPENMP = HAS_OPENMP


cdef const Tiles* selected_tiles() noexcept nogil:
    return selected


def available_isas():
    """The instruction sets that this processor runs, best first."""
    return [runnable[i].name.decode() for i in range(n_runnable)]


def selected_isa():
    return selected.name.decode()


def select_isa(name):
    """Choose the instruction set of the steps that are made from now on."""
    global selected
    selected = runnable[<int>available_isas().index(name)]


def prepare_fork():
    """Whether a child that this thread forks next can use threads."""
    return end_workers()


def fma_peak(int threads=1):
    """The best rate of float32 multiply-adds, in GFLOP/s, in a second of short trials."""
    cdef double flops, best = 0
    cdef int _thread
    for _ in range(400):
        flops = 0
        start = time.perf_counter()
        for _thread in prange(threads, num_threads=threads, nogil=True):
            flops += selected.spin_multiply_adds(1_000_000)
        best = max(best, flops / (time.perf_counter() - start) / 1e9)
    return best
