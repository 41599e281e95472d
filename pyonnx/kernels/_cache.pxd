from libc.stdint cimport int64_t

from pyonnx.kernels._step cimport Call
from pyonnx.kernels._tensor cimport Tensor


cdef bint extend_in_place(Call* call, Tensor* y, const Tensor* x, int axis,
                          int64_t length) noexcept nogil
