"""csrc/matmul/dots.h, which has the contracts, and what the steps that call it share."""

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint8_t
from libc.string cimport memset

from ..core._step cimport Call, optional_input
from ..core._tensor cimport INT8, UINT8, Tensor, count, item_size
from ..core._tiles cimport Epilogue, Tiles, flag, shifted

cdef extern from "matmul/dots.h" nogil:
    ctypedef int DotType  # A tensor's dtype.

    ctypedef struct DotKernel:
        const char* name
        const char* precision
        int speedup
        const DotKernel* unpaired

    ctypedef struct DotMatrix:
        int64_t k, n, words
        const DotKernel* kernel
        int32_t* panels
        int32_t* sums
        const int32_t* zero_points
        float* scales
        const int32_t* spills
        const int64_t* spill_starts

    ctypedef struct DotRow:
        float scale

    ctypedef struct DotCodes:
        DotType type
        int64_t m, taps, depth
        const uint8_t* a
        int64_t a_row
        const uint8_t** a_rows
        int64_t a_offset
        int32_t zero_point
        float scale

    ctypedef struct DotProduct:
        int64_t m, column, n
        const DotRow* a
        const DotMatrix* b
        DotType c_type
        void* c
        int64_t c_row
        const int64_t* c_offsets
        const int32_t* integer_bias
        Epilogue epilogue
        flag rounded
        float low, high, step
        const uint8_t* residual_codes
        DotType residual_type
        int32_t residual_zero_point
        float residual_scale
        float c_factor
        int32_t c_zero_point

    ctypedef struct Dots:
        const DotKernel* kernels
        flag is_native(const DotKernel* kernel) noexcept nogil
        void pack(const DotMatrix* b, int64_t column, const void* strip,
                  DotType type) noexcept nogil
        int64_t spill(const DotMatrix* b, int64_t column, int32_t* spills) noexcept nogil
        void encode_codes(DotRow* rows, void* memory, const DotCodes* a,
                          const DotMatrix* b) noexcept nogil
        void encode_floats(DotRow* rows, void* memory, const float* a, int64_t a_row, int64_t m,
                           const DotMatrix* b) noexcept nogil
        void multiply(const DotProduct* product) noexcept nogil
        void find_bounds(float* bounds, const float* x, int64_t n) noexcept nogil
        void depthwise_codes(const DotProduct* product, const DotCodes* x,
                             const int16_t* weights) noexcept nogil
        void largest_codes(uint8_t* y, const int64_t* offsets, const DotCodes* x) noexcept nogil

    int64_t dot_words(const DotKernel* kernel, int64_t k)
    int64_t dot_row_bytes(int64_t k)
    const Dots* dots_of(const Tiles* tiles)


cdef inline DotProduct plain_dot_product(DotType c_type, int64_t c_row) noexcept nogil:
    """A product with no operands yet, and none of the optional stages."""
    cdef DotProduct product
    memset(&product, 0, sizeof(product))
    product.c_type, product.c_row = c_type, c_row
    product.c_factor = 1
    return product


cdef inline DotProduct from_column(const DotProduct* whole, int64_t column,
                                   int64_t offset) noexcept nogil:
    """As `shifted`, for the output and all its stages."""
    cdef DotProduct part = whole[0]
    part.c = <char*>part.c + offset * item_size(part.c_type)
    part.epilogue = shifted(&whole.epilogue, column, offset)
    if part.integer_bias != NULL:
        part.integer_bias += column
    if part.residual_codes != NULL:
        part.residual_codes += offset
    return part


cdef inline bint read_zero_point(const Call* call, int codes, int position,
                                 int32_t* value) noexcept nogil:
    """False unless these inputs are 8-bit codes, and one zero point of their type or none."""
    cdef const Tensor* zero_point = optional_input(call, position)
    cdef int dtype = call.inputs[codes].dtype
    value[0] = 0
    if zero_point != NULL:
        if zero_point.dtype != dtype or count(zero_point) != 1:
            return False
        value[0] = <uint8_t>zero_point.data[0]
        if dtype == INT8:
            value[0] = <int8_t>value[0]
    return dtype in (UINT8, INT8)
