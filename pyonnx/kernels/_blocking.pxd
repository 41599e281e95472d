"""Cutting a product into tasks: blocks of rows that stay in cache, and ranges of panels."""

from libc.stdint cimport int64_t

from pyonnx.kernels._step cimport Call, threads_for
from pyonnx.kernels._tensor cimport ceil_div, round_up
from pyonnx.kernels._tiles cimport Tiles

cdef enum:
    CACHED_FLOATS = 49152  # Of A, in one pass over a block: well within any L2 cache.
    PASS_DEPTH = 768
    MOST_BLOCK_ROWS = 144

cdef struct Blocking:
    int threads
    int64_t down, across  # Blocks in one product.

cdef struct Range:
    int64_t start, size


cdef inline Range part_of(int64_t total, int64_t index, int64_t parts, int64_t unit) noexcept nogil:
    """One of `parts` nearly equal ranges, which start on multiples of `unit`."""
    cdef int64_t units = ceil_div(total, unit)
    cdef int64_t start = min(units * index // parts * unit, total)
    return Range(start, min(units * (index + 1) // parts * unit, total) - start)


cdef inline double product_nanoseconds(const Tiles* tiles, double m, double n,
                                       double k) noexcept nogil:
    """A rough time on one thread. With few rows, reading B takes longer than the arithmetic."""
    return (m + 4) * (n + 4) * (k + 4) * 0.16 / tiles.lanes


cdef inline Blocking block_products(const Call* call, int64_t products, int64_t m, int64_t n,
                                    int64_t k) noexcept nogil:
    """The grid that leaves the least to the busiest thread, counting its reads of A and B."""
    cdef const Tiles* tiles = call.tiles
    cdef int threads = threads_for(call, products * product_nanoseconds(tiles, m, n, k))
    cdef int64_t height = min(CACHED_FLOATS // max(min(k, PASS_DEPTH), 1), MOST_BLOCK_ROWS)
    cdef int64_t panels = ceil_div(n, tiles.panel), least_down = ceil_div(m, height)
    cdef int64_t across, down, rows, columns, extra
    cdef double cost, least = -1
    cdef Blocking best = Blocking(threads, least_down, 1)
    for across in range(1, min(threads, panels) + 1):
        for extra in range(2):
            down = round_up(least_down, ceil_div(threads, across * products)) if extra else least_down
            down = min(down, m)
            rows, columns = ceil_div(m, down), min(ceil_div(panels, across) * tiles.panel, n)
            cost = ceil_div(products * down * across, threads) * (
                <double>rows * columns + 4 * rows + 6 * columns
            )
            if least < 0 or cost < least:
                least, best = cost, Blocking(threads, down, across)
    return best
