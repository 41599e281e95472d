from pyonnx.kernels._step cimport Call
from pyonnx.kernels._tiles cimport Product


cdef void gemm(Call* call, const Product* product) noexcept nogil
