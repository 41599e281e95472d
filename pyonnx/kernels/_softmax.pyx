"""Softmax and LogSoftmax. The output has its axis innermost in memory, wherever that axis lies."""

from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t

from pyonnx.kernels._rows cimport allocate_or_overwrite, as_matrix, row_offset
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
from pyonnx.kernels._tensor cimport Tensor, count, move_axis, normal_axis


cdef class Softmax(Step):
    cdef int64_t axis
    cdef bint logarithm

    def __init__(self, int64_t axis, bint logarithm):
        self.axis, self.logarithm = axis, logarithm

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int axis = normal_axis(self.axis, x.rank), last = x.rank - 1
        cdef int threads = threads_for(call, 0.5 * count(&x))
        cdef int64_t row, misfits = 0
        cdef Stages stages
        if not takes_floats(call, 1) or axis < 0:
            return DECLINED
        move_axis(&x, axis, last)
        y[0] = x
        y.buffer, y.dtype = NULL, stored_as(call, 0)
        if not as_matrix(call, &x, last) or not make_stages(call, &stages, threads, 1, x.dims[1]):
            return NO_MEMORY
        if not (allocate_or_overwrite(call, y, 0) if axis == last else allocate(call, y)):
            return NO_MEMORY
        move_axis(y, last, axis)
        if count(y) > 0:
            for row in prange(x.dims[0], num_threads=threads, schedule="static"):
                misfits += not self.run_row(y, &x, row, stage(&stages, threadid(), 0))
        return DECLINED if misfits else DONE

    cdef bint run_row(self, const Tensor* y, const Tensor* x, int64_t row,
                      float* buffer) noexcept nogil:
        cdef int64_t n = x.dims[1]
        cdef const float* scores = read_floats(self.tiles, x, row_offset(x, row), n, buffer)
        cdef float* weights = place_floats(y, row * n, buffer)
        self.tiles.softmax_row(weights, scores, n, self.logarithm)
        return write_floats(self.tiles, y, row * n, n, weights)
