"""Convolutions of 8-bit codes. Outputs are channels-last in memory, whatever the input was."""

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memset

from ..core._copy cimport make_dense, rearrange
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate_ordered, optional_input,
)
from ..core._tensor cimport FLOAT32, INT32, INT8, UINT8, Tensor, count, same_layout, same_shape
from ..core._tiles cimport STRIP, Activation
from ..matmul._dot_packing cimport DotWeights
from ..matmul._dots cimport DotMatrix, DotProduct, read_zero_point
from ._im2col cimport Convolution, convolve, join_taps, take_input, take_matrices
from ._window cimport Window, channels_last

cdef enum:  # The inputs of pyonnx.QLinearConv. ConvInteger has those before the scale.
    X_ZERO_POINT = 2
    SCALE = 4
    OFFSETS = 5
    BIAS = 6
    ADDEND = 7


cdef class IntegerConv(Step):
    """ConvInteger, and pyonnx.QLinearConv once `round_to` and `add` have given its attributes.

    `weights` has a row for each tap and channel. It is packed, or for a depthwise convolution is
    an array of [taps, channels], less its zero points.
    """

    cdef Window window
    cdef DotWeights packed
    cdef const int16_t[:, ::1] depthwise
    cdef int32_t[::1] depthwise_sums
    cdef int64_t channels, filters
    cdef DotProduct stages  # Its `c_type` is 0 unless the result is rounded to codes.
    cdef Activation limits

    def __init__(self, Window window not None, weights not None, int64_t channels):
        self.window = window
        self.channels = channels
        self.filters = channels
        if isinstance(weights, DotWeights):
            self.packed = weights
            self.filters = weights.groups * weights.n
        else:
            padded = np.append(weights, [0] * STRIP).astype(np.int16)
            self.depthwise = padded[: weights.size].reshape(weights.shape)
            self.depthwise_sums = weights.sum(axis=0, dtype=np.int32)
        self.stages.c_factor = 1

    def round_to(self, grid):
        """The scaled sums count steps of this grid."""
        self.stages.c_type, self.stages.c_zero_point = code_type(grid), grid.zero_point
        self.stages.low, self.stages.high = grid.low - grid.zero_point, grid.high - grid.zero_point
        self.stages.step = grid.scale
        self.limit(grid, 1)

    def add(self, addend, total):
        """Add codes on the grid `addend` to the result so far, and round to `total`."""
        self.stages.rounded = self.stages.c_type != 0
        self.stages.residual_type = code_type(addend)
        self.stages.residual_scale = addend.scale
        self.stages.residual_zero_point = addend.zero_point
        self.stages.c_type, self.stages.c_zero_point = code_type(total), total.zero_point
        self.stages.c_factor = 1 / np.float32(total.scale)
        self.limit(total, total.scale)

    cdef limit(self, grid, float step):
        """The tile saturates by itself, and needs a clamp only for a narrower range."""
        self.limits.alpha = (grid.low - grid.zero_point) * step
        self.limits.beta = (grid.high - grid.zero_point) * step
        self.stages.epilogue.activation = &self.limits if grid.high - grid.low < 255 else NULL

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef Convolution c
        cdef DotMatrix depthwise
        cdef Status status
        memset(&c, 0, sizeof(c))
        if not read_zero_point(call, 0, X_ZERO_POINT, &c.x.zero_point):
            return DECLINED
        if not self.window.slide(&x, &c.geometry, y) or x.dims[1] != self.channels:
            return DECLINED
        y.dims[1] = self.filters
        y.dtype = self.stages.c_type
        if y.dtype == 0:
            y.dtype = INT32 if optional_input(call, SCALE) == NULL else FLOAT32
        if not allocate_ordered(call, y, channels_last(y.rank)):
            return NO_MEMORY
        if self.packed is None:
            memset(&depthwise, 0, sizeof(depthwise))
            depthwise.k, depthwise.n = self.depthwise.shape[0], self.filters
            depthwise.sums = &self.depthwise_sums[0]
            c.groups, c.n = 1, self.filters
            c.matrices = &depthwise
            c.depthwise_codes = &self.depthwise[0, 0]
            call.kernel = "depthwise"
        elif not take_matrices(call, &c, self.packed):
            return NO_MEMORY
        c.product = self.stages
        c.product.c, c.product.c_type = y.data, y.dtype
        c.depth = self.channels // c.groups
        call.flops = 2.0 * count(y) * c.matrices.k
        status = read_parameters(call, &c)
        if status != DONE or count(y) == 0:
            return status
        if not take_input(call, &c, &x):
            return NO_MEMORY
        join_taps(&c)
        return DONE if convolve(call, &c, 1) else NO_MEMORY


cdef int code_type(grid) except -1:
    return INT8 if grid.dtype == np.int8 else UINT8


cdef Status read_parameters(Call* call, Convolution* c) noexcept nogil:
    """Point the stages at the inputs from the scale on."""
    cdef const Tensor* y = call.outputs
    cdef char* vectors[ADDEND]
    cdef Tensor t
    cdef int64_t i
    for i in range(SCALE, ADDEND):
        vectors[i] = NULL
        if optional_input(call, i) != NULL:
            t = call.inputs[i][0]
            if t.dtype != (INT32 if i == OFFSETS else FLOAT32) or count(&t) not in (1, y.dims[1]):
                return DECLINED
            if count(&t) == 1:
                t.rank = 1
                t.dims[0] = y.dims[1]
                t.strides[0] = 0
            if not make_dense(call, &t):
                return NO_MEMORY
            vectors[i] = t.data
    c.product.integer_bias = <int32_t*>vectors[OFFSETS]
    c.product.epilogue.bias = <float*>vectors[BIAS]
    for i in range(c.groups if vectors[SCALE] != NULL else 0):
        c.matrices[i].scales = <float*>vectors[SCALE] + i * c.matrices.n
    if optional_input(call, ADDEND) != NULL:
        t = call.inputs[ADDEND][0]
        if t.dtype != <int>c.product.residual_type or not same_shape(&t, y):
            return DECLINED
        if not (same_layout(&t, y) or rearrange(call, &t, channels_last(y.rank))):
            return NO_MEMORY
        c.product.residual_codes = <uint8_t*>t.data
    return DONE
