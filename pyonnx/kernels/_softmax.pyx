"""Softmax and LogSoftmax. The output has its axis innermost in memory, wherever that axis lies."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from pyonnx.kernels._rows cimport allocate_or_overwrite, as_matrix, row_of
from pyonnx.kernels._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, threads_for
from pyonnx.kernels._tensor cimport FLOAT32, Tensor, count, move_axis, normal_axis


cdef class Softmax(Step):
    cdef int64_t axis
    cdef bint logarithm

    def __init__(self, int64_t axis, bint logarithm):
        self.axis, self.logarithm = axis, logarithm

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int axis = normal_axis(self.axis, x.rank), last = x.rank - 1
        cdef int64_t row
        if x.dtype != FLOAT32 or axis < 0:
            return DECLINED
        move_axis(&x, axis, last)
        y[0] = x
        y.buffer = NULL
        if not as_matrix(call, &x, last):
            return NO_MEMORY
        if not (allocate_or_overwrite(call, y, 0) if axis == last else allocate(call, y)):
            return NO_MEMORY
        move_axis(y, last, axis)
        if count(y) > 0:
            for row in prange(x.dims[0], num_threads=threads_for(call, 0.5 * count(y)), schedule="static"):
                self.tiles.softmax_row(<float*>y.data + row * x.dims[1], row_of(&x, row), x.dims[1], self.logarithm)
        return DONE
