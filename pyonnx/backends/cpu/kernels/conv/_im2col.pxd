from libc.stdint cimport int16_t, int64_t

from ..core._step cimport Call, all_float32, optional_input
from ..core._tensor cimport Tensor
from ..core._tiles cimport Encoding, Epilogue
from ..matmul._dot_packing cimport DotWeights
from ..matmul._dots cimport DotCodes, DotMatrix, DotProduct
from ..matmul._fused cimport BIAS
from ..matmul._packing cimport Packed
from ._window cimport Geometry

cdef struct Convolution:
    Geometry geometry
    int64_t groups, depth, n  # `depth` input and `n` output channels in each group.
    const float* weights  # Packed, `group_stride` apart; depthwise, as one matrix of taps.
    int64_t group_stride
    bint depthwise
    int64_t bundle  # If set, `depthwise` channels mix in groups of this size: see group_tiles.h.
    float* y
    Epilogue epilogue
    Encoding encoding
    DotMatrix* matrices  # For dot products, which read the fields from here on: one for each group.
    const int16_t* depthwise_codes  # If set, there is one group, and these are its weights.
    DotCodes x  # The input's type, scale and zero point.
    DotProduct product  # The output and its stages, from the first channel.


cdef bint take_matrices(Call* call, Convolution* c, DotWeights weights) noexcept nogil
cdef bint take_input(Call* call, Convolution* c, Tensor* x) noexcept nogil
cdef void join_taps(Convolution* c) noexcept nogil
cdef bint convolve(Call* call, const Convolution* parts, int64_t n_parts) noexcept nogil


cdef inline void describe_weights(Convolution* c, Packed weights, int64_t channels,
                                  bint depthwise) noexcept nogil:
    c.weights, c.group_stride = weights.data, weights.group_stride
    c.encoding = weights.encoding
    c.depthwise = depthwise
    c.groups = weights.n if depthwise else weights.groups
    c.n = 1 if depthwise else weights.n
    c.depth = channels // c.groups


cdef inline bint has_usual_inputs(const Call* call) noexcept nogil:
    cdef const Tensor* bias = optional_input(call, BIAS)
    return all_float32(call) and (bias == NULL or bias.rank == 1)
