from libc.stdint cimport int64_t

from ..core._step cimport Call, Status, Step
from ..core._tiles cimport Activation, Epilogue

cdef enum:  # Positions among the inputs.
    BIAS = 2
    RESIDUAL = 3


cdef class Fused(Step):
    cdef Activation activation
    cdef bint activated
    cdef int residual_index

    cdef Status open_output(self, Call* call, const int* order, int64_t columns, bint in_place,
                            Epilogue* epilogue) noexcept nogil
    cdef Status close_output(self, Call* call) noexcept nogil
