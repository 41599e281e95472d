"""Pools of an input whose channels lie apart. So do the output's, and nothing is transposed."""

from libc.stdint cimport int64_t

from ..core._blocking cimport Range, part_of
from ..core._costs cimport PLANE_POOL_ELEMENT, threads_for
from ..core._step cimport Call, Private, allocate, own_part, private_scratch, scratch
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, Tensor, ceil_div, count
from ..core._tiles cimport Tiles, flag
from ._window cimport Axis, Geometry, cells_counted, cells_inside, cells_under, extent

cdef extern from "conv/pool_tiles.h" nogil:
    enum:
        POOL_OVERRUN

    ctypedef struct PoolAxis:
        int64_t stops, kernel, stride, dilation
        int64_t cells, first, inside
        const float* counts

    ctypedef struct PoolBand:
        PoolAxis down, across
        const float* x
        float* y
        float* buffer
        int64_t x_line, y_line

    ctypedef struct PoolTiles:
        void pool_band(const PoolBand* band, flag average) noexcept nogil

    const PoolTiles* pool_tiles(const Tiles* tiles)

cdef enum:
    SHORTEST_LINE = 16
    LONGEST_STRIDE = 8  # Windows are made at every cell, and those between the stops dropped.
    BUFFER_FLOATS = 4096

cdef struct Job:
    const PoolTiles* tiles
    const Tensor* x
    float* y
    Axis down, across
    bint average
    float* counts  # For each stop down, and then for each across.
    int64_t bands_down, bands_across
    Private buffers


cdef bint suits_planes(const Geometry* geometry, const Tensor* x) noexcept nogil:
    cdef const Axis* across = &geometry.axes[2]
    return (x.dtype == FLOAT32 and x.rank <= 4 and x.strides[x.rank - 1] == 1
            and across.size >= SHORTEST_LINE and across.stride <= LONGEST_STRIDE
            and extent(across) <= BUFFER_FLOATS)


cdef bint pool_planes(Call* call, const Geometry* geometry, const Tensor* x, bint average,
                      bint count_padding) noexcept nogil:
    """Allocates the output, which is shaped and not empty. False if memory ran out."""
    cdef int threads = threads_for(call, PLANE_POOL_ELEMENT * count(x))
    cdef int64_t i, cells
    cdef Job job
    job.tiles, job.x, job.average = pool_tiles(call.tiles), x, average
    job.down, job.across = geometry.axes[1], geometry.axes[2]
    job.down.x_stride = x.strides[2] if x.rank == 4 else 0
    job.bands_across = ceil_div(job.across.stops * job.across.stride, BUFFER_FLOATS)
    cells = cells_under(&job.across, ceil_div(job.across.stops, job.bands_across))
    job.bands_down = ceil_div(job.down.stops, ceil_div(BUFFER_FLOATS, cells))
    cells *= ceil_div(job.down.stops, job.bands_down)
    job.buffers = private_scratch(call, threads, (cells + POOL_OVERRUN) * sizeof(float))
    job.counts = <float*>scratch(call, (job.down.stops + job.across.stops) * sizeof(float))
    if job.buffers.start == NULL or job.counts == NULL or not allocate(call, call.outputs):
        return False
    job.y = <float*>call.outputs.data
    if average:
        for i in range(job.down.stops):
            job.counts[i] = cells_counted(&job.down, i, count_padding)
        for i in range(job.across.stops):
            job.counts[job.down.stops + i] = cells_counted(&job.across, i, count_padding)
    return run_tasks(call, run_band, &job,
                     x.dims[0] * x.dims[1] * job.bands_down * job.bands_across, threads)


cdef inline int64_t cut_axis(PoolAxis* part, const Axis* axis, Range stops,
                             const float* counts) noexcept nogil:
    """Gives the first of the image's cells that lie under these stops."""
    cdef Range inside = cells_inside(axis, stops)
    part[0] = PoolAxis(stops=stops.size, kernel=axis.kernel, stride=axis.stride,
                       dilation=axis.dilation, cells=cells_under(axis, stops.size),
                       first=inside.start, inside=inside.size, counts=counts + stops.start)
    return stops.start * axis.stride - axis.before + inside.start


cdef bint run_band(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef const Tensor* x = job.x
    cdef int64_t plane = task // job.bands_across // job.bands_down
    cdef Range lines = part_of(job.down.stops, task // job.bands_across % job.bands_down,
                               job.bands_down, 1)
    cdef Range pixels = part_of(job.across.stops, task % job.bands_across, job.bands_across, 1)
    cdef PoolBand band
    cdef int64_t row = cut_axis(&band.down, &job.down, lines, job.counts)
    cdef int64_t column = cut_axis(&band.across, &job.across, pixels, job.counts + job.down.stops)
    band.x_line, band.y_line = job.down.x_stride, job.across.stops
    band.x = (<const float*>x.data + plane // x.dims[1] * x.strides[0]
              + plane % x.dims[1] * x.strides[1] + row * band.x_line + column)
    band.y = job.y + (plane * job.down.stops + lines.start) * band.y_line + pixels.start
    band.buffer = <float*>own_part(job.buffers, thread)
    job.tiles.pool_band(&band, job.average)
    return True
