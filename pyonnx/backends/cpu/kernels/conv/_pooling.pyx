"""MaxPool and AveragePool, with vectors over the channels."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from ..core._blocking cimport Range, part_of
from ..core._costs cimport POOL_TAP, POOL_TAP_CHANNEL, tasks_for, threads_for
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate_ordered, scratch
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, INT8, UINT8, Tensor, ceil_div, count, round_up
from ..core._tiles cimport WINDOW_MAX, WINDOW_SUM, Windows, plain_windows
from ..matmul._dots cimport DotCodes, dots_of
from ._plane_pooling cimport pool_planes, suits_planes
from ._window cimport (
    AXES, TABLE_CELLS, Axis, Geometry, Window, bind, cells_counted, channels_last, count_stops,
    count_taps, tabulate,
)

cdef enum:
    MOST_AVERAGED = 16384  # A longer sum in float32 would drift.

cdef struct Job:
    void* step
    const Geometry* geometry
    const Tensor* y
    int64_t blocks
    int64_t* tables  # `table_size` numbers for each thread.
    int64_t table_size


cdef class Pooling(Step):
    cdef Window window
    cdef bint average, count_padding

    def __init__(self, Window window not None, bint average, bint count_padding):
        self.window = window
        self.average = average
        self.count_padding = count_padding

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef Geometry geometry
        cdef int64_t taps, stops, blocks, table_size
        cdef Job job
        cdef int64_t* tables
        cdef int threads
        cdef double tap_cost
        cdef float padding = 0 if self.average else lowest_value(x.dtype)
        if x.dtype != FLOAT32 and (self.average or x.dtype not in (UINT8, INT8)):
            return DECLINED
        if not self.window.slide(&x, &geometry, y):
            return DECLINED
        drop_overhang(&geometry)
        taps = count_taps(&geometry)
        stops = count_stops(&geometry)
        if self.average and taps > MOST_AVERAGED:
            return DECLINED
        if count(y) > 0 and suits_planes(&geometry, &x):
            if not pool_planes(call, &geometry, &x, self.average, self.count_padding):
                return NO_MEMORY
            return DONE
        if not allocate_ordered(call, y, channels_last(y.rank)):
            return NO_MEMORY
        if count(y) == 0:
            return DONE
        tap_cost = POOL_TAP + POOL_TAP_CHANNEL * y.dims[1]
        threads = threads_for(call, tap_cost * stops * taps)
        blocks = round_up(ceil_div(stops, ceil_div(TABLE_CELLS, taps)), threads)
        blocks = min(max(blocks, tasks_for(threads, tap_cost * stops * taps)), stops)
        table_size = round_up((taps + 2) * ceil_div(stops, blocks), 8)
        tables = <int64_t*>scratch(call, threads * table_size * sizeof(int64_t))
        if tables == NULL or not bind(call, &geometry, &x, y, padding):
            return NO_MEMORY
        job = Job(step=<void*>self, geometry=&geometry, y=y, blocks=blocks, tables=tables,
                  table_size=table_size)
        run_tasks(call, pool_block, &job, blocks, threads)
        return DONE

    cdef void pool(self, const Geometry* geometry, const Tensor* y, Range stops,
                   int64_t* offsets) noexcept nogil:
        """`offsets` starts a table that also has room for each stop's divisor and cells."""
        cdef float* divisors = <float*>(offsets + stops.size)
        cdef const float** cells = <const float**>(offsets + 2 * stops.size)
        cdef Windows windows
        cdef DotCodes codes
        tabulate(geometry, stops.start, stops.size, cells, offsets)
        if y.dtype != FLOAT32:
            codes.type = y.dtype
            codes.m, codes.taps, codes.depth = stops.size, count_taps(geometry), y.dims[1]
            codes.a_rows = <const uint8_t**>cells
            dots_of(self.tiles).largest_codes(<uint8_t*>y.data, offsets, &codes)
            return
        if self.average:
            self.count_cells(geometry, stops, divisors)
        windows = plain_windows(WINDOW_SUM if self.average else WINDOW_MAX, <float*>y.data, offsets,
                                cells, stops.size, count_taps(geometry), y.dims[1])
        windows.divisors = divisors
        self.tiles.combine_windows(&windows)

    cdef void count_cells(self, const Geometry* geometry, Range stops,
                          float* divisors) noexcept nogil:
        cdef const Axis* axes = &geometry.axes[0]
        cdef int64_t i, line, above = 0, pixel = stops.start % axes[2].stops
        for i in range(stops.size):
            if i == 0 or pixel == 0:
                line = (stops.start + i) // axes[2].stops
                above = cells_counted(axes + 1, line % axes[1].stops, self.count_padding)
                above *= cells_counted(axes, line // axes[1].stops % axes[0].stops,
                                       self.count_padding)
            divisors[i] = max(above * cells_counted(axes + 2, pixel, self.count_padding), 1)
            pixel = pixel + 1 if pixel + 1 < axes[2].stops else 0


cdef float lowest_value(int dtype) noexcept nogil:
    return 0 if dtype == UINT8 else -128 if dtype == INT8 else -INFINITY


cdef void drop_overhang(Geometry* geometry) noexcept nogil:
    """Exporters write a global pool as a huge window. Taps past the padding count for nothing."""
    cdef Axis* axis
    cdef int i
    for i in range(AXES):
        axis = &geometry.axes[i]
        axis.kernel = min(axis.kernel,
                          max(ceil_div(axis.before + axis.size + axis.after, axis.dilation), 1))


cdef bint pool_block(const void* shared, int64_t block, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Range stops = part_of(count_stops(job.geometry), block, job.blocks, 1)
    (<Pooling>job.step).pool(job.geometry, job.y, stops, job.tables + thread * job.table_size)
    return True
