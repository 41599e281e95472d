"""Rotary position embedding on the two halves of the last axis."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t

from pyonnx.kernels._rows cimport make_rows_contiguous, row_of, row_offset
from pyonnx.kernels._step cimport (
    DECLINED,
    DONE,
    NO_MEMORY,
    Call,
    Status,
    Step,
    allocate,
    threads_for,
)
from pyonnx.kernels._storage cimport (
    Stages,
    make_stages,
    place_floats,
    read_floats,
    stage,
    stored_as,
    takes_floats,
    write_floats,
)
from pyonnx.kernels._tensor cimport Tensor, count, stretch


cdef class Rotary(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        cdef Tensor operands[3]
        cdef int64_t row, n, misfits = 0
        cdef int i, threads = threads_for(call, 0.4 * count(call.inputs[0]))
        cdef Stages stages
        y[0] = call.inputs[0][0]
        y.buffer, y.dtype = NULL, stored_as(call, 0)
        if not takes_floats(call, 1) or y.rank == 0 or count(y) == 0 or y.dims[y.rank - 1] % 2:
            return DECLINED
        for i in range(3):
            operands[i] = call.inputs[i][0]
            if not stretch(&operands[i], y):
                return DECLINED
            if not make_rows_contiguous(call, &operands[i]):
                return NO_MEMORY
        n = y.dims[y.rank - 1]
        if not allocate(call, y) or not make_stages(call, &stages, threads, 2, n):
            return NO_MEMORY
        for row in prange(count(y) // n, num_threads=threads, schedule="static"):
            misfits += not self.rotate(y, operands, row, &stages, threadid())
        return DECLINED if misfits else DONE

    cdef bint rotate(self, const Tensor* y, const Tensor* operands, int64_t row,
                     const Stages* stages, int thread) noexcept nogil:
        cdef int64_t n = y.dims[y.rank - 1]
        cdef const float* x = read_floats(self.tiles, operands, row_offset(operands, row), n,
                                          stage(stages, thread, 0))
        cdef float* rotated = place_floats(y, row * n, stage(stages, thread, 1))
        self.tiles.rotate_row(rotated, x, row_of(operands + 1, row), row_of(operands + 2, row),
                              n // 2)
        return write_floats(self.tiles, y, row * n, n, rotated)
