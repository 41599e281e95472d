"""Convolution of a few channels, such as an image's, or to a few, such as a mask's.

A band of the input, in whatever layout, is copied with its padding into a slab of one plane for
each channel. Each term of a window then lies at a fixed offset, and needs no pointer of its own.

With few outputs, vectors run along a line, and the output is planar too. So they do wherever that
saves transposing: in a depthwise convolution of planes, and for a model's own result.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core._blocking cimport Range, part_of, product_nanoseconds
from ..core._costs cimport tasks_for, threads_for
from ..core._step cimport Call, Private, own_part, private_scratch, scratch
from ..core._team cimport run_tasks
from ..core._tensor cimport Tensor, ceil_div, round_up
from ..core._tiles cimport PASS_DEPTH, STORED_FLOAT32, Epilogue, Tiles, shifted
from ._im2col cimport Convolution
from ._lookahead cimport CACHE_LINE_FLOATS
from ._window cimport AXES, Axis, cells_inside, cells_under, count_stops, count_taps, extent

cdef extern from "conv/direct_tiles.h" nogil:
    enum:
        LINE_OVERRUN

    ctypedef struct Band:
        const float* x
        const int64_t* offsets
        int64_t lines, pixels, stride, terms, n
        int64_t x_line, y_line, y_plane
        const float* weights
        float* y
        Epilogue epilogue

    ctypedef struct DirectTiles:
        void shallow(const Band* band) noexcept nogil
        void planar(const Band* band, int64_t first, int64_t count) noexcept nogil

    const DirectTiles* direct_tiles(const Tiles* tiles)

cdef enum:
    FEW_CHANNELS = 8
    FEW_OUTPUTS = 4
    FEW_TAPS = 16  # With more, transposing a depthwise input costs less than unaligned loads.
    FEW_TERMS = 128  # With more, transposing the result is a small part of the work.
    SHORTEST_LINE = 12  # In results.
    BAND_UNIT = 42  # Of a band's width: whole tiles of `shallow`, for every build.
    WIDEST_BAND = 336
    SLAB_FLOATS = 6144
    THIN_SLAB_FLOATS = 65536  # For few outputs, where the copy is much of the work.
    MOST_SLAB_FLOATS = 196608  # For a band of one line. Beyond it, im2col serves.

cdef struct Job:
    const Tiles* tiles
    const DirectTiles* kernels
    const Convolution* c
    const Tensor* x
    Axis deep, down, across
    bint planar
    int64_t phases  # Into how many planes the cells of a line are dealt, to leave a stride of 1.
    int64_t unit, bands_down, bands_across
    int64_t line, plane, planes  # Of the slab: a plane for each tap of `deep`, channel and phase.
    int64_t* offsets
    Private slabs


cdef bint fits_slab(const Convolution* c) noexcept nogil:
    cdef const Axis* across = &c.geometry.axes[2]
    cdef double floats = cells_under(across, min(across.stops, WIDEST_BAND) + CACHE_LINE_FLOATS)
    floats *= <double>extent(&c.geometry.axes[1]) * c.geometry.axes[0].kernel * c.depth
    return (c.matrices == NULL and c.encoding.storage == STORED_FLOAT32 and not c.bundle
            and floats <= MOST_SLAB_FLOATS and c.geometry.axes[1].dilation <= 2)


cdef bint planar_pays(const Call* call, const Convolution* c, const Tensor* x) noexcept nogil:
    """Whether vectors should run along the lines, and the output be planar."""
    cdef const Axis* across = &c.geometry.axes[2]
    cdef int64_t taps = count_taps(&c.geometry), lanes = call.tiles.lanes
    cdef bint has_planes = x.strides[x.rank - 1] == 1
    if across.stops < max(2 * lanes, SHORTEST_LINE) or not fits_slab(c):
        return False
    if c.groups > 1:
        return (c.depthwise and has_planes and across.stride == 1
                and (taps <= FEW_TAPS or c.groups < lanes))
    if c.n <= min(FEW_OUTPUTS, lanes // 2) and across.stride == 1 and (taps > 1 or has_planes):
        return True
    return (call.escapes and has_planes and taps * c.depth <= FEW_TERMS
            and across.stride <= across.kernel and (taps == 1 or c.depth < FEW_CHANNELS))


cdef bint shallow_pays(const Convolution* c) noexcept nogil:
    """Whether to use a slab with vectors over the filters, for a channels-last output."""
    cdef const Axis* across = &c.geometry.axes[2]
    cdef int64_t taps = count_taps(&c.geometry)
    return (c.groups == 1 and c.depth < FEW_CHANNELS and taps > 1 and taps * c.depth <= PASS_DEPTH
            and across.stride in (1, 2, 4) and across.stops >= SHORTEST_LINE and fits_slab(c))


cdef bint direct(Call* call, const Convolution* c, const Tensor* x, bint planar) noexcept nogil:
    """Writes each result once. False if memory ran out."""
    cdef int64_t terms = count_taps(&c.geometry) * c.depth, strips
    cdef double nanoseconds = product_nanoseconds(call.tiles, count_stops(&c.geometry),
                                                  c.groups * c.n, terms)
    cdef int i, threads = threads_for(call, nanoseconds)
    cdef Axis axes[AXES]
    cdef Job job
    for i in range(AXES):
        axes[i] = c.geometry.axes[i]
    for i in range(2, x.rank):
        axes[AXES - x.rank + i].x_stride = x.strides[i]
    job.deep, job.down, job.across = axes[0], axes[1], axes[2]
    job.tiles, job.kernels = call.tiles, direct_tiles(call.tiles)
    job.c, job.x = c, x
    job.planar = planar
    job.phases = job.across.stride if planar else 1
    job.unit = <int64_t>CACHE_LINE_FLOATS if planar else <int64_t>BAND_UNIT
    job.bands_across = ceil_div(job.across.stops, WIDEST_BAND)
    strips = c.geometry.images * c.groups * job.deep.stops * job.bands_across
    shape_slab(&job, ceil_div(tasks_for(threads, nanoseconds), strips))
    job.offsets = <int64_t*>scratch(call, terms * sizeof(int64_t))
    job.slabs = private_scratch(call, threads,
                                (job.planes * job.plane + LINE_OVERRUN) * sizeof(float))
    if job.offsets == NULL or job.slabs.start == NULL:
        return False
    locate_terms(&job)
    call.kernel = "direct"
    if planar:
        call.kernel = "direct-planar"
    return run_tasks(call, run_band, &job, strips * job.bands_down, threads)


cdef void shape_slab(Job* job, int64_t wanted_bands) noexcept nogil:
    """A plane is an odd number of cache lines, which spreads the planes over the cache's sets."""
    cdef bint is_thin = job.planar and job.c.depth >= FEW_CHANNELS
    cdef int64_t budget = THIN_SLAB_FLOATS if is_thin else SLAB_FLOATS, lines
    cdef int64_t pixels = round_up(ceil_div(job.across.stops, job.bands_across), job.unit)
    job.line = ceil_div(cells_under(&job.across, min(pixels, job.across.stops)), job.phases)
    job.line = round_up(job.line, job.tiles.lanes)
    job.planes = job.deep.kernel * job.c.depth * job.phases
    lines = (budget // (job.planes * job.line) - extent(&job.down)) // job.down.stride + 1
    job.bands_down = ceil_div(job.down.stops, max(lines, min(job.down.kernel, 4)))
    job.bands_down = min(max(job.bands_down, wanted_bands), job.down.stops)
    lines = cells_under(&job.down, ceil_div(job.down.stops, job.bands_down))
    job.plane = round_up(lines * job.line, CACHE_LINE_FLOATS) | CACHE_LINE_FLOATS


cdef void locate_terms(Job* job) noexcept nogil:
    cdef int64_t* offset = job.offsets
    cdef int64_t d, i, j, channel, cell, plane
    for d in range(job.deep.kernel):
        for i in range(job.down.kernel):
            for j in range(job.across.kernel):
                cell = j * job.across.dilation
                for channel in range(job.c.depth):
                    plane = (d * job.c.depth + channel) * job.phases + cell % job.phases
                    offset[0] = (plane * job.plane + i * job.down.dilation * job.line
                                 + cell // job.phases)
                    offset += 1


cdef bint run_band(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef const Convolution* c = job.c
    cdef float* slab = <float*>own_part(job.slabs, thread)
    cdef int64_t sheet = task // job.bands_across // job.bands_down, i, offset
    cdef int64_t stop = sheet % job.deep.stops, group = sheet // job.deep.stops % c.groups
    cdef int64_t image = sheet // job.deep.stops // c.groups
    cdef Range lines = part_of(job.down.stops, task // job.bands_across % job.bands_down,
                               job.bands_down, 1)
    cdef Range pixels = part_of(job.across.stops, task % job.bands_across, job.bands_across,
                                job.unit)
    cdef Band band
    fill_slab(job, slab, <const float*>job.x.data + image * job.x.strides[0]
              + group * job.x.strides[1], stop, lines, pixels)
    band.offsets, band.weights = job.offsets, c.weights
    band.pixels, band.stride = pixels.size, job.across.stride
    band.terms, band.n = count_taps(&c.geometry) * c.depth, c.groups * c.n
    band.x_line, band.y_line = job.line, job.across.stops
    band.y_plane = job.deep.stops * job.down.stops * job.across.stops
    band.lines = lines.size if job.planar and job.down.stride == 1 else 1
    for i in range(lines.size // band.lines):
        band.x = slab + i * job.down.stride * job.line
        offset = (stop * job.down.stops + lines.start + i) * job.across.stops + pixels.start
        if job.planar:
            offset += (image * band.n + group) * band.y_plane
        else:
            offset = (image * band.y_plane + offset) * c.n
        band.y = c.y + offset
        band.epilogue = shifted(&c.epilogue, 0, offset)
        if job.planar:
            job.kernels.planar(&band, group, c.n)
        else:
            job.kernels.shallow(&band)
    return True


cdef void fill_slab(const Job* job, float* slab, const float* image, int64_t stop, Range lines,
                    Range pixels) noexcept nogil:
    """With the cells under one stop of `deep`."""
    cdef const Axis* down = &job.down
    cdef const Axis* across = &job.across
    cdef Range rows = cells_inside(down, lines), columns = cells_inside(across, pixels)
    cdef int64_t layer_floats = job.c.depth * job.phases * job.plane, d, layer, cell
    cdef int64_t end = columns.start + columns.size
    cdef bint is_padded = (rows.size < cells_under(down, lines.size)
                           or columns.size < cells_under(across, pixels.size))
    cdef const float* x
    for d in range(job.deep.kernel):
        layer = stop * job.deep.stride + d * job.deep.dilation - job.deep.before
        if is_padded or not 0 <= layer < job.deep.size:
            memset(slab, 0, layer_floats * sizeof(float))
        if rows.size and 0 <= layer < job.deep.size:
            x = (image + layer * job.deep.x_stride
                 + (lines.start * down.stride - down.before + rows.start) * down.x_stride)
            for cell in range(columns.start, min(columns.start + job.phases, end)):
                copy_phase(
                    job,
                    slab + cell % job.phases * job.plane + rows.start * job.line
                    + cell // job.phases,
                    x + (pixels.start * across.stride - across.before + cell) * across.x_stride,
                    rows.size, ceil_div(end - cell, job.phases),
                )
        slab += layer_floats


cdef void copy_phase(const Job* job, float* slab, const float* x, int64_t rows,
                     int64_t columns) noexcept nogil:
    """Of all channels, in blocks that have the input's innermost axis."""
    cdef int64_t plane = job.phases * job.plane, x_channel = job.x.strides[1], i
    cdef int64_t x_column = job.phases * job.across.x_stride
    if x_channel == 1 and job.c.depth > 1:
        for i in range(rows):
            job.tiles.copy_block(slab + i * job.line, plane, 1, x + i * job.down.x_stride, 1,
                                 x_column, job.c.depth, columns, sizeof(float))
    else:
        for i in range(job.c.depth):
            job.tiles.copy_block(slab + i * plane, job.line, 1, x + i * x_channel,
                                 job.down.x_stride, x_column, rows, columns, sizeof(float))
