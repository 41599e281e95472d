"""ConvTranspose as one small convolution for each phase of the stride: no product is with a zero.

Outputs are channels-last in memory, so neighbouring phases that read the same cells can be one
convolution with more filters.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from ..core._arena cimport release
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, scratch
from ..core._tensor cimport Buffer, Tensor, ceil_div, count
from ..matmul._fused cimport Fused
from ..matmul._packing cimport Packed
from ._im2col cimport Convolution, convolve, describe_weights, has_usual_inputs
from ._window cimport AXES, Axis, Geometry, Window, bind, channels_last, count_taps
from ._winograd cimport winograd, winograd_pays
from ._winograd_guards cimport channel_importance

cdef struct Phase:
    Convolution convolution  # Its geometry has only the kernel, and the steps between the taps.
    int64_t remainder[AXES]  # What the taps' reach leaves over the stride.
    int64_t first_tap[AXES]
    const float* importance  # NULL unless Winograd's algorithm may be used.


cdef class ConvTranspose(Fused):
    """`phases` lists, for each, its weights and a (remainder, falling range of taps) for each axis.

    Weights with several times `filters` columns also serve the next remainders of the last axis.
    """

    cdef Window window
    cdef list kept  # What the phases point into.
    cdef bytearray memory  # Of the phases.
    cdef Phase* phases
    cdef int64_t n_phases, channels, filters, longest_run

    def __init__(self, Window window not None, list phases not None, int64_t channels,
                 int64_t filters, bint depthwise, bint allow_winograd):
        cdef Phase* phase
        cdef bytearray importance
        self.window = window
        self.channels = channels
        self.filters = filters
        self.kept = [phases]
        self.n_phases = len(phases)
        self.memory = bytearray(len(phases) * sizeof(Phase))
        phase = self.phases = <Phase*><char*>self.memory
        for weights, axes in phases:
            describe_weights(&phase.convolution, weights, channels, depthwise)
            describe_taps(phase, window, [(0, range(1))] * (AXES - len(axes)) + list(axes))
            self.longest_run = max(self.longest_run, (<Packed>weights).n // filters)
            if allow_winograd:
                importance = channel_importance(self.tiles, &phase.convolution)
                self.kept.append(importance)
                if importance is not None:
                    phase.importance = <float*><char*>importance
            phase += 1

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef Convolution whole
        cdef Status status
        cdef bint may_use_winograd = False
        cdef int64_t i
        memset(&whole, 0, sizeof(whole))
        if not has_usual_inputs(call) or not self.window.spread(&x, &whole.geometry, y):
            return DECLINED
        if x.dims[1] != self.channels:
            return DECLINED
        y.dims[1] = self.filters
        for i in range(self.n_phases):
            may_use_winograd |= self.phases[i].importance != NULL
        status = self.open_output(call, channels_last(y.rank), self.filters, not may_use_winograd,
                                  &whole.epilogue)
        if status != DONE:
            return status
        whole.y = <float*>y.data
        call.flops = (2.0 * count(&x) * count_taps(&whole.geometry) * self.filters
                      / self.phases.convolution.groups)
        if count(y) > 0 and not (bind(call, &whole.geometry, &x, y, 0)
                                 and self.repeat_bias(call, &whole)
                                 and self.run_phases(call, &whole)):
            return NO_MEMORY
        return self.close_output(call)

    cdef bint repeat_bias(self, Call* call, Convolution* whole) noexcept nogil:
        """Once for each pixel that a phase writes at a stop."""
        cdef int64_t i, size = self.filters * sizeof(float)
        cdef char* repeated
        if whole.epilogue.bias == NULL or self.longest_run <= 1:
            return True
        repeated = <char*>scratch(call, self.longest_run * size)
        for i in range(self.longest_run if repeated != NULL else 0):
            memcpy(repeated + i * size, whole.epilogue.bias, size)
        whole.epilogue.bias = <float*>repeated
        return repeated != NULL

    cdef bint run_phases(self, Call* call, const Convolution* whole) noexcept nogil:
        """The direct ones run together, so that they read a block of the input while it is near."""
        cdef Convolution* parts = <Convolution*>scratch(call, self.n_phases * sizeof(Convolution))
        cdef Buffer* kept = call.scratch
        cdef int64_t i, n_direct = 0
        if parts == NULL:
            return False
        for i in range(self.n_phases):
            parts[n_direct] = narrow_to_phase(whole, self.phases + i)
            if self.phases[i].importance == NULL or not winograd_pays(call, parts + n_direct):
                n_direct += 1
                continue
            if call.kernel == NULL:
                call.kernel = "winograd"
            if not winograd(call, parts + n_direct, self.phases[i].importance):
                return False
            release_scratch(call, kept)
        return convolve(call, parts, n_direct)


cdef void release_scratch(Call* call, const Buffer* kept) noexcept nogil:
    """Give back what was taken after `kept`, for the next phase to use."""
    cdef Buffer* buffer
    while call.scratch != kept:
        buffer = call.scratch
        call.scratch = buffer.next
        release(call.arena, buffer)


cdef int describe_taps(Phase* phase, Window window, list axes) except -1:
    cdef Axis* axis
    cdef int i
    for i, (remainder, taps) in enumerate(axes):
        axis = &phase.convolution.geometry.axes[i]
        axis.kernel = len(taps)
        axis.stride = 1
        axis.dilation = abs(taps.step) * window.axes[i].dilation // window.axes[i].stride
        phase.remainder[i] = remainder
        phase.first_tap[i] = taps.start
    return 0


cdef Convolution narrow_to_phase(const Convolution* whole, const Phase* phase) noexcept nogil:
    """Cell i and tap t reach output i * stride + t * dilation - before; solve that for i."""
    cdef Convolution part = phase.convolution
    cdef Geometry* geometry = &part.geometry
    cdef Axis* axis
    cdef int64_t first
    cdef int i
    part.geometry = whole.geometry
    part.y = whole.y
    part.epilogue = whole.epilogue
    for i in range(AXES):
        axis = &geometry.axes[i]
        first = ((phase.remainder[i] - axis.before) % axis.stride + axis.stride) % axis.stride
        geometry.y_start += first * axis.y_stride
        axis[0] = Axis(
            size=axis.size,
            stops=ceil_div(axis.stops - first, axis.stride),
            kernel=phase.convolution.geometry.axes[i].kernel,
            stride=1,
            dilation=phase.convolution.geometry.axes[i].dilation,
            before=(phase.first_tap[i] * axis.dilation - first - axis.before) // axis.stride,
            after=0,
            x_stride=axis.x_stride,
            y_stride=axis.y_stride * axis.stride,
        )
    return part
