"""Depthwise convolution on one or two axes, optionally of a pointwise convolution's result.

A band of the image is laid out one panel of channels at a time, with its padding, in a slab that
stays in cache. When a pointwise convolution comes first, its product writes the slab, and the wide
tensor between the two never exists.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core._blocking cimport Range, part_of
from ..core._costs cimport DEPTHWISE_OPERATION, DEPTHWISE_RESULT, tasks_for, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Private, Status, all_float32, optional_input, own_part,
    private_scratch,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport Tensor, ceil_div, count, is_dense, round_up
from ..core._tiles cimport (
    SLAB_OVERRUN, Depthwise, Encoding, Epilogue, Product, Tiles, encoded_floats, plain_product,
    shifted,
)
from ..matmul._fused cimport Fused
from ..matmul._packing cimport Packed
from ._depthwise_lines cimport convolve_lines, suits_lines
from ._direct cimport direct, output_order, planar_pays
from ._im2col cimport Convolution, describe_weights
from ._window cimport Axis, Geometry, Window, bind, cells_inside, cells_under, count_taps, extent

cdef enum:
    SLAB_FLOATS = 6144
    EXPANDED_SLAB_FLOATS = 24576  # Larger, because the cells that two bands share are made twice.
    NARROWEST_BAND = 21  # In results.
    WIDEST_BAND = 252
    EXPANSION_BIAS = 5  # Its position among the inputs.

cdef double NARROWER_BANDS_COST = 0.97  # At most, against wide ones.

cdef struct Job:
    const Tiles* tiles
    Geometry geometry
    Axis down, across
    int64_t channels
    const float* weights
    float* y
    Epilogue epilogue
    const float* expansion  # The pointwise weights, or NULL.
    Encoding encoding
    int64_t depth
    Epilogue expansion_epilogue
    int64_t bands_down, bands_across, channel_parts
    int64_t slab_line, slab_size
    int64_t table_size  # The cells that the expansion makes: each has an offset and a pointer.
    Private slabs


cdef class DepthwiseConv(Fused):
    """`expansion` holds the activation of the pointwise convolution, whose bias is an input."""

    cdef Window window
    cdef Packed weights, expansion_weights
    cdef Fused expansion
    cdef bint expands

    def __init__(self, Window window not None, Packed weights not None,
                 Packed expansion_weights=None, Fused expansion=None):
        self.window = window
        self.weights = weights
        self.expands = expansion_weights is not None
        self.expansion_weights = expansion_weights
        self.expansion = expansion or Fused()

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef const Tensor* bias = optional_input(call, EXPANSION_BIAS)
        cdef Status status
        cdef Convolution c
        cdef bint planar
        cdef Job job
        job.tiles = self.tiles
        job.channels = self.weights.n
        job.weights = self.weights.data
        job.expansion = NULL
        job.depth = job.channels
        if self.expands:
            job.expansion = self.expansion_weights.data
            job.depth = self.expansion_weights.k
            job.encoding = self.expansion_weights.encoding
        if (not all_float32(call) or not self.window.slide(&x, &job.geometry, y)
                or x.dims[1] != job.depth):
            return DECLINED
        if bias != NULL and not (count(bias) == job.channels and is_dense(bias)):
            return DECLINED
        job.expansion_epilogue = Epilogue(NULL, NULL, NULL)
        if bias != NULL:
            job.expansion_epilogue.bias = <float*>bias.data
        if self.expansion.activated:
            job.expansion_epilogue.activation = &self.expansion.activation
        y.dims[1] = job.channels
        memset(&c, 0, sizeof(c))
        c.geometry = job.geometry
        describe_weights(&c, self.weights, job.channels, True)
        planar = not self.expands and count(y) > 0 and planar_pays(call, &c, &x)
        status = self.open_output(call, output_order(y.rank, planar), job.channels, True,
                                  &job.epilogue)
        if status != DONE:
            return status
        job.y = <float*>y.data
        call.flops = 2.0 * count(y) * count_taps(&job.geometry)
        if planar:
            c.y, c.epilogue = job.y, job.epilogue
            return self.close_output(call) if direct(call, &c, &x, True) else NO_MEMORY
        if self.expands:
            call.flops += 2.0 * count(&x) * job.channels
        if count(y) > 0 and not (bind(call, &job.geometry, &x, y, 0) and run_bands(call, &job)):
            return NO_MEMORY
        return self.close_output(call)


cdef inline int64_t cells_made(const Axis* axis, int64_t bands) noexcept nogil:
    return axis.size + (bands - 1) * max(extent(axis) - axis.stride, 0)


cdef int64_t cut_bands(Job* job, int64_t bands_across) noexcept nogil:
    """Make the bands as tall as a slab allows, and give the cells that they hold in all."""
    cdef int64_t panel = job.tiles.panel, lines
    cdef int64_t budget = SLAB_FLOATS if job.expansion == NULL else EXPANDED_SLAB_FLOATS
    cdef int64_t tiles = ceil_div(ceil_div(job.across.stops, SLAB_OVERRUN), bands_across)
    job.slab_line = cells_under(&job.across, tiles * SLAB_OVERRUN) * panel
    lines = (budget * max(panel // 32, 1) // job.slab_line - extent(&job.down)) // job.down.stride
    job.bands_down = ceil_div(job.down.stops, max(lines + 1, extent(&job.down)))
    job.bands_across = bands_across
    return cells_made(&job.down, job.bands_down) * cells_made(&job.across, bands_across)


cdef void choose_bands(Job* job) noexcept nogil:
    """Wide ones, unless narrower and taller ones save the pointwise convolution work."""
    cdef int64_t best = ceil_div(job.across.stops, WIDEST_BAND), least = cut_bands(job, best)
    cdef int64_t across, cells
    if job.expansion != NULL:
        for across in range(best + 1, min(best + 8, job.across.stops // NARROWEST_BAND + 1)):
            cells = cut_bands(job, across)
            if cells < NARROWER_BANDS_COST * least:
                best = across
                least = cells
        cut_bands(job, best)


cdef bint run_bands(Call* call, Job* job) noexcept nogil:
    cdef int64_t panel = job.tiles.panel, bands, strips
    cdef double nanoseconds = call.flops * DEPTHWISE_OPERATION / job.tiles.lanes
    cdef int threads = threads_for(call, nanoseconds + DEPTHWISE_RESULT * count(call.outputs))
    if job.expansion == NULL and suits_lines(&job.geometry):
        return convolve_lines(call, &job.geometry, job.weights, &job.epilogue, threads)
    job.down, job.across = job.geometry.axes[1], job.geometry.axes[2]
    if job.across.stops == 1 and job.across.kernel == 1:
        job.down, job.across = job.across, job.down
    choose_bands(job)
    if job.bands_down > 1 and job.geometry.images * job.bands_across == 1:
        job.bands_down = min(round_up(job.bands_down, threads), job.down.stops)
    strips = job.geometry.images * job.bands_across * ceil_div(job.channels, panel)
    job.bands_down = max(job.bands_down, min(ceil_div(threads, strips), job.down.stops))
    bands = job.geometry.images * job.bands_down * job.bands_across
    job.channel_parts = min(ceil_div(tasks_for(threads, nanoseconds), bands),
                            ceil_div(job.channels, panel))
    job.slab_size = cells_under(&job.down, ceil_div(job.down.stops, job.bands_down)) * job.slab_line
    job.table_size = job.slab_size // panel if job.expansion != NULL else 0
    job.slabs = private_scratch(
        call, threads, job.slab_size * sizeof(float) + 2 * job.table_size * sizeof(int64_t)
    )
    if job.slabs.start == NULL:
        return False
    return run_tasks(call, run_band, job, bands * job.channel_parts, threads)


cdef bint run_band(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef float* slab = <float*>own_part(job.slabs, thread)
    cdef const Tiles* tiles = job.tiles
    cdef const Axis* down = &job.down
    cdef const Axis* across = &job.across
    cdef int64_t band = task // job.channel_parts, panel = tiles.panel, i, j, channel, offset
    cdef int64_t image = band // job.bands_across // job.bands_down
    cdef Range channels = part_of(job.channels, task % job.channel_parts, job.channel_parts, panel)
    cdef Range lines = part_of(down.stops, band // job.bands_across % job.bands_down,
                               job.bands_down, 1)
    cdef Range pixels = part_of(across.stops, band % job.bands_across, job.bands_across,
                                SLAB_OVERRUN)
    cdef Range rows = cells_inside(down, lines), columns = cells_inside(across, pixels)
    cdef const float* x = (
        job.geometry.x + image * job.geometry.x_image
        + (lines.start * down.stride - down.before + rows.start) * down.x_stride
        + (pixels.start * across.stride - across.before + columns.start) * across.x_stride
    )
    cdef float* inside = slab + rows.start * job.slab_line + columns.start * panel
    cdef int64_t* offsets = <int64_t*>(slab + job.slab_size)
    cdef const float** cells = <const float**>(offsets + job.table_size)
    cdef Product product
    cdef Depthwise d
    clear_margins(job, slab, cells_under(down, lines.size), rows, columns,
                  channels.size % tiles.lanes != 0)
    for i in range(rows.size if job.expansion != NULL else 0):
        for j in range(columns.size):
            cells[i * columns.size + j] = x + i * down.x_stride + j * across.x_stride
            offsets[i * columns.size + j] = i * job.slab_line + j * panel
    d.slab, d.slab_line = slab, job.slab_line
    d.size = [lines.size, pixels.size]
    d.kernel = [down.kernel, across.kernel]
    d.stride = [down.stride, across.stride]
    d.dilation = [down.dilation, across.dilation]
    d.y_stride = [down.y_stride, across.y_stride]
    offset = (
        image * job.geometry.y_image + lines.start * down.y_stride + pixels.start * across.y_stride
    )

    channel = channels.start
    while channel < channels.start + channels.size:
        d.channels = min(panel, job.channels - channel)
        if job.expansion != NULL:
            product = plain_product(inside, 0, NULL, 0, job.expansion,
                                    rows.size * columns.size, d.channels, job.depth)
            product.a_rows = cells
            product.c_offsets = offsets
            product.encoding = job.encoding
            product.b += encoded_floats(job.encoding, job.depth, channel)
            product.epilogue = shifted(&job.expansion_epilogue, channel, 0)
            tiles.multiply(&product)
        else:
            for i in range(rows.size):
                tiles.copy_block(inside + i * job.slab_line, panel, 1,
                                 x + i * down.x_stride + channel,
                                 across.x_stride, 1, columns.size, d.channels, sizeof(float))
        d.weights = job.weights + channel * down.kernel * across.kernel
        d.y = job.y + offset + channel
        d.epilogue = shifted(&job.epilogue, channel, offset + channel)
        tiles.depthwise(&d)
        channel += panel
    return True


cdef void clear_margins(const Job* job, float* slab, int64_t lines, Range rows, Range columns,
                        bint all_of_it) noexcept nogil:
    """Zero what the image will not cover."""
    cdef int64_t line, panel = job.tiles.panel, end = (columns.start + columns.size) * panel
    for line in range(lines):
        if all_of_it or not rows.start <= line < rows.start + rows.size:
            memset(slab, 0, job.slab_line * sizeof(float))
        else:
            memset(slab, 0, columns.start * panel * sizeof(float))
            memset(slab + end, 0, (job.slab_line - end) * sizeof(float))
        slab += job.slab_line
