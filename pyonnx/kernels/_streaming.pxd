from pyonnx.kernels._heads cimport Job
from pyonnx.kernels._step cimport Call, Status


cdef bint suits_streaming(const Job* job) noexcept nogil
cdef Status stream_keys(Call* call, const Job* job) noexcept nogil
