"""Conv with constant weights: each call picks its algorithm by the shapes.

Outputs are channels-last in memory, whatever the input was, but for those of `planar_pays`.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core._isa cimport selected_tiles
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status
from ..core._tensor cimport FLOAT32, Tensor, count, merge_axes, move_axis
from ..core._tiles cimport Product, plain_product
from ..matmul._dot_packing cimport DotWeights
from ..matmul._fused cimport Fused
from ..matmul._gemm cimport gemm
from ..matmul._packing cimport Packed
from ._direct cimport direct, output_order, planar_pays, shallow_pays
from ._im2col cimport (
    Convolution, convolve, describe_weights, has_usual_inputs, join_taps, take_input, take_matrices,
)
from ._window cimport AXES, Window, count_stops, count_taps
from ._winograd cimport winograd, winograd_pays
from ._winograd_guards cimport channel_importance


def can_bundle(int64_t size):
    """Whether groups of so many inputs and outputs fill a vector."""
    return size > 1 and selected_tiles().lanes % size == 0


cdef class Conv(Fused):
    """`weights` has a row for each tap and channel; if `depthwise`, a column for each channel.

    With a `bundle`, depthwise weights have that many rows for each tap, as group_tiles.h says.
    """

    cdef Window window
    cdef Packed weights
    cdef DotWeights dot_weights  # In their place, for windows that are narrowed as they are read.
    cdef int64_t channels, bundle
    cdef bint depthwise
    cdef bytearray importance
    cdef const float* importance_data  # NULL unless Winograd's algorithm may be used.

    def __init__(self, Window window not None, weights not None, int64_t channels,
                 bint depthwise=False, bint allow_winograd=False, int64_t bundle=0):
        cdef Convolution c
        self.window = window
        if isinstance(weights, DotWeights):
            self.dot_weights = weights
        else:
            self.weights = weights
        self.channels = channels
        self.depthwise = depthwise
        self.bundle = bundle
        if allow_winograd and self.weights is not None:
            c.geometry.axes = window.axes
            describe_weights(&c, self.weights, channels, depthwise)
            self.importance = channel_importance(self.tiles, &c)
        if self.importance is not None:
            self.importance_data = <float*><char*>self.importance

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef Convolution c
        cdef Status status
        cdef bint planar, by_winograd
        memset(&c, 0, sizeof(c))
        if not has_usual_inputs(call) or not self.window.slide(&x, &c.geometry, y):
            return DECLINED
        if x.dims[1] != self.channels:
            return DECLINED
        if self.weights is not None:
            describe_weights(&c, self.weights, self.channels, self.depthwise)
        elif not take_matrices(call, &c, self.dot_weights):
            return NO_MEMORY
        c.depth = self.channels // c.groups
        y.dims[1] = c.groups * c.n
        c.bundle = self.bundle
        planar = planar_pays(call, &c, &x)
        by_winograd = self.importance_data != NULL and winograd_pays(call, &c)
        status = self.open_output(call, output_order(y.rank, planar), y.dims[1], not by_winograd,
                                  &c.epilogue)
        if status != DONE:
            return status
        c.y = <float*>y.data
        call.flops = 2.0 * count(y) * count_taps(&c.geometry) * max(c.depth, c.bundle)
        if count(y) > 0 and (planar or shallow_pays(&c)):
            status = DONE if direct(call, &c, &x, planar) else NO_MEMORY
        elif count(y) > 0:
            status = convolve_channels_last(call, &c, &x,
                                            self.importance_data if by_winograd else NULL)
        return self.close_output(call) if status == DONE else status


cdef Status convolve_channels_last(Call* call, Convolution* c, Tensor* x,
                                   const float* importance) noexcept nogil:
    """By Winograd's algorithm if the channels' `importance` is given."""
    if not take_input(call, c, x):
        return NO_MEMORY
    if importance != NULL:
        call.kernel = "winograd"
        return DONE if winograd(call, c, importance) else NO_MEMORY
    if c.matrices != NULL:
        call.kernel = "dots"
        c.product.c, c.product.c_type = c.y, FLOAT32
        c.product.epilogue = c.epilogue
    elif c.groups == 1 and multiply_pixels(call, c, x):
        call.kernel = "gemm"
        return DONE
    elif c.bundle:
        call.kernel = "bundles"
    else:
        call.kernel = "im2col"
    join_taps(c)
    return DONE if convolve(call, c, 1) else NO_MEMORY


cdef bint multiply_pixels(Call* call, const Convolution* c, const Tensor* x) noexcept nogil:
    """Run a pointwise convolution as a plain product, if its pixels are evenly spaced."""
    cdef Tensor pixels = x[0]
    cdef Product product
    cdef int64_t row
    cdef int i
    for i in range(AXES):
        if (c.geometry.axes[i].kernel != 1 or c.geometry.axes[i].stride != 1
                or c.geometry.axes[i].stops != c.geometry.axes[i].size):
            return False
    move_axis(&pixels, 1, pixels.rank - 1)
    if not merge_axes(&pixels, 0, pixels.rank - 1, &row):
        return False
    product = plain_product(c.y, c.n, c.geometry.x, row, c.weights, count_stops(&c.geometry), c.n,
                            c.depth)
    product.epilogue = c.epilogue
    product.encoding = c.encoding
    gemm(call, &product)
    return True
