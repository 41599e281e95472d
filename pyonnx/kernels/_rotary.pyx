"""Rotary position embedding on the two halves of the last axis."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from pyonnx.kernels._rows cimport make_rows_contiguous, row_of
from pyonnx.kernels._step cimport (
    DECLINED,
    DONE,
    NO_MEMORY,
    Call,
    Status,
    Step,
    all_float32,
    allocate,
    threads_for,
)
from pyonnx.kernels._tensor cimport Tensor, count, stretch


cdef class Rotary(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        cdef Tensor operands[3]
        cdef int64_t row, n
        cdef int i
        y[0] = call.inputs[0][0]
        y.buffer = NULL
        if not all_float32(call) or y.rank == 0 or count(y) == 0 or y.dims[y.rank - 1] % 2:
            return DECLINED
        for i in range(3):
            operands[i] = call.inputs[i][0]
            if not stretch(&operands[i], y):
                return DECLINED
            if not make_rows_contiguous(call, &operands[i]):
                return NO_MEMORY
        if not allocate(call, y):
            return NO_MEMORY
        n = y.dims[y.rank - 1]
        for row in prange(count(y) // n, num_threads=threads_for(call, 0.4 * count(y)), schedule="static"):
            self.tiles.rotate_row(<float*>y.data + row * n, row_of(operands, row),
                                  row_of(operands + 1, row), row_of(operands + 2, row), n // 2)
        return DONE
