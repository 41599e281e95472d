"""csrc/tiles.h, which has the contracts."""

from libc.stdint cimport int64_t

cdef extern from "tiles.h" nogil:
    ctypedef struct Tiles:
        const char* name
        int lanes
        double (*spin_multiply_adds)(int64_t rounds) noexcept nogil
        void (*copy_block)(void* y, int64_t y_row, int64_t y_column, const void* x, int64_t x_row,
                           int64_t x_column, int64_t rows, int64_t columns,
                           int64_t size) noexcept nogil
