from pyonnx.kernels._im2col cimport Convolution
from pyonnx.kernels._step cimport Call, Status


cdef bint winograd_pays(const Call* call, const Convolution* convolution) noexcept nogil
cdef Status winograd(Call* call, const Convolution* convolution) noexcept nogil
