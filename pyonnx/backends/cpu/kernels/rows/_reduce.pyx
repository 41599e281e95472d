"""Reductions over any axes, and the global pools.

In memory order, the input is seen as [outer, reduced, inner]; it is copied first if the reduced
axes are not neighbours there.
"""

from cython cimport final
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdint cimport int64_t, uint64_t

from ..core._copy cimport rearrange
from ..core._costs cimport REDUCE_ELEMENT, REDUCE_ROW, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate_ordered, optional_input, scratch,
    shaped_like,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    FLOAT32, INT64, MAX_RANK, Tensor, ceil_div, count, memory_order, read_axes, remove_axis,
)
from ..core._tiles cimport (
    REDUCE_MAGNITUDES, REDUCE_MAX, REDUCE_MIN, REDUCE_SQUARES, REDUCE_SUM, Reduction,
)
from ._short cimport SHORT_ROW, ShortTiles, short_tiles

cdef enum:
    CHUNK = 32768  # Elements in a task. Fixed, so that sums don't depend on the thread count.
    WIDTH = 256  # Columns in a task.
    SUMMED_WIDTH = 1024  # Of a task that sums a few rows.

cdef double TINY_SQUARES = 1e-30  # A smaller sum may have lost terms that underflow in float32.

KINDS = {
    "Sum": REDUCE_SUM,
    "Mean": REDUCE_SUM,
    "SumSquare": REDUCE_SQUARES,
    "L2": REDUCE_SQUARES,
    "L1": REDUCE_MAGNITUDES,
    "Max": REDUCE_MAX,
    "Min": REDUCE_MIN,
}

cdef struct Job:
    void* step
    const float* x
    float* y
    int64_t outer, reduced, inner
    int64_t chunk_rows, chunks, strips
    double* partial  # [outer, chunk, inner], if there are several chunks.


@final
cdef class Reduce(Step):
    """`spatial` reduces every axis after the second, instead of those that input 1 names."""

    cdef Reduction kind
    cdef const ShortTiles* shorts
    cdef double neutral
    cdef bint averages, takes_root, keep_dims, spatial

    def __init__(self, str name, bint keep_dims, bint spatial):
        self.kind = KINDS[name]
        self.shorts = short_tiles(self.tiles)
        self.averages = name == "Mean"
        self.takes_root = name == "L2"
        self.keep_dims = keep_dims
        self.spatial = spatial
        self.neutral = {"Max": -INFINITY, "Min": INFINITY}.get(name, 0)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int order[MAX_RANK]
        cdef int axis, axes = (1 << x.rank) - 1, threads
        cdef int64_t task
        cdef Job job
        if self.spatial:
            axes &= ~3
        elif optional_input(call, 1) != NULL:
            axes = read_axes(call.inputs[1], x.rank)
        cdef bint is_count = x.dtype == INT64 and self.kind == REDUCE_SUM and not self.averages
        if not (x.dtype == FLOAT32 or is_count) or axes <= 0 or count(&x) == 0:
            return DECLINED
        memory_order(&x, order)
        if not split_axes(&x, order, axes, &job):
            put_last(order, x.rank, axes)
            if not rearrange(call, &x, order):
                return NO_MEMORY
            split_axes(&x, order, axes, &job)
        shaped_like(y, &x)
        for axis in range(x.rank):
            if (axes >> axis) & 1:
                y.dims[axis] = 1
        if not allocate_ordered(call, y, order):
            return NO_MEMORY
        for axis in range(x.rank - 1, -1, -1):
            if (axes >> axis) & 1 and not self.keep_dims:
                remove_axis(y, axis)

        if is_count:
            sum_integers(<uint64_t*>y.data, <uint64_t*>x.data, &job)
            return DONE
        job.x = <float*>x.data
        job.y = <float*>y.data
        job.partial = NULL
        job.chunk_rows = CHUNK // min(job.inner, WIDTH)
        job.strips = ceil_div(job.inner, WIDTH)
        job.chunks = ceil_div(job.reduced, job.chunk_rows)
        if job.chunks > 1:
            job.partial = <double*>scratch(call, count(y) * job.chunks * sizeof(double))
            if job.partial == NULL:
                return NO_MEMORY
        threads = threads_for(call, REDUCE_ELEMENT * count(&x) + REDUCE_ROW * job.outer)
        job.step = <void*>self
        if job.inner == job.chunks == 1:
            run_tasks(call, run_row, &job, job.outer, threads)
            return DONE
        if self.kind == REDUCE_SUM and job.reduced <= SHORT_ROW and job.inner > 1:
            job.strips = ceil_div(job.inner, SUMMED_WIDTH)
            run_tasks(call, run_strip, &job, job.outer * job.strips, threads)
            return DONE
        run_tasks(call, run_chunk, &job, job.outer * job.chunks * job.strips, threads)
        for task in range(count(y) if job.chunks > 1 else 0):
            job.y[task] = self.finish(&job, task, self.join_chunks(&job, task))
        return DONE

    cdef void reduce_row(self, const Job* job, int64_t row) noexcept nogil:
        cdef double total = self.tiles.reduce_row(self.kind, job.x + row * job.reduced, job.reduced)
        job.y[row] = self.finish(job, row, total)

    cdef void sum_strip(self, const Job* job, int64_t outer, int64_t column) noexcept nogil:
        cdef int64_t i, at = outer * job.inner + column
        cdef int64_t width = min(SUMMED_WIDTH, job.inner - column)
        cdef float divisor = job.reduced if self.averages else 1
        if self.shorts.sum_rows(job.y + at, job.x + outer * job.reduced * job.inner + column,
                                job.inner, job.reduced, width, divisor):
            return
        for i in range(at, at + width):
            if not isfinite(job.y[i]):
                job.y[i] = self.finish(job, i, job.y[i])

    cdef void reduce_chunk(self, const Job* job, int64_t index, int64_t column) noexcept nogil:
        cdef int64_t outer = index // job.chunks, start = index % job.chunks * job.chunk_rows
        cdef int64_t rows = min(job.chunk_rows, job.reduced - start)
        cdef int64_t i, at, width = min(WIDTH, job.inner - column)
        cdef const float* x = job.x + (outer * job.reduced + start) * job.inner + column
        cdef double totals[WIDTH]
        if job.inner == 1:
            totals[0] = self.tiles.reduce_row(self.kind, x, rows)
        else:
            for i in range(width):
                totals[i] = self.neutral
            self.tiles.reduce_columns(self.kind, totals, x, job.inner, rows, width)
        for i in range(width):
            at = index * job.inner + column + i
            if job.chunks > 1:
                job.partial[at] = totals[i]
            else:
                job.y[at] = self.finish(job, at, totals[i])

    cdef double join_chunks(self, const Job* job, int64_t index) noexcept nogil:
        cdef int64_t outer = index // job.inner
        cdef const double* parts = job.partial + outer * job.chunks * job.inner + index % job.inner
        cdef double total = parts[0], part
        cdef int64_t chunk
        for chunk in range(1, job.chunks):
            part = parts[chunk * job.inner]
            if self.kind not in (REDUCE_MAX, REDUCE_MIN):
                total += part
            elif part != part or (part > total if self.kind == REDUCE_MAX else part < total):
                total = part
        return total

    cdef float finish(self, const Job* job, int64_t index, double total) noexcept nogil:
        cdef bint is_doubtful = not isfinite(total) or (self.takes_root and total < TINY_SQUARES)
        if is_doubtful and self.kind not in (REDUCE_MAX, REDUCE_MIN):
            total = self.sum_in_double(job, index)
        return total / job.reduced if self.averages else sqrt(total) if self.takes_root else total

    cdef double sum_in_double(self, const Job* job, int64_t index) noexcept nogil:
        """For terms that overflow or vanish in float32, though the result may not."""
        cdef const float* x = job.x + index // job.inner * job.reduced * job.inner
        cdef double term, total = 0
        cdef int64_t i
        for i in range(job.reduced):
            term = x[i * job.inner + index % job.inner]
            if self.kind != REDUCE_SUM:
                term = term * term if self.kind == REDUCE_SQUARES else fabs(term)
            total += term
        return total


cdef bint run_row(const void* shared, int64_t row, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    (<Reduce>job.step).reduce_row(job, row)
    return True


cdef bint run_strip(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    (<Reduce>job.step).sum_strip(job, task // job.strips, task % job.strips * SUMMED_WIDTH)
    return True


cdef bint run_chunk(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    (<Reduce>job.step).reduce_chunk(job, task // job.strips, task % job.strips * WIDTH)
    return True


cdef bint split_axes(const Tensor* x, const int* order, int axes, Job* job) noexcept nogil:
    """Size the job's three axes; false unless `x` is gapless with its reduced axes together."""
    cdef int i, axis
    job.outer = job.reduced = job.inner = 1
    for i in range(x.rank - 1, -1, -1):
        axis = order[i]
        if x.dims[axis] == 1:
            continue
        if x.strides[axis] != job.outer * job.reduced * job.inner:
            return False
        if (axes >> axis) & 1:
            if job.outer > 1:
                return False
            job.reduced *= x.dims[axis]
        elif job.reduced > 1:
            job.outer *= x.dims[axis]
        else:
            job.inner *= x.dims[axis]
    return True


cdef void put_last(int* order, int rank, int axes) noexcept nogil:
    """Move the axes whose bits are set to the end of `order`."""
    cdef int moved[MAX_RANK]
    cdef int i, reduced, n = 0
    for reduced in range(2):
        for i in range(rank):
            if (axes >> order[i]) & 1 == reduced:
                moved[n] = order[i]
                n += 1
    for i in range(rank):
        order[i] = moved[i]


cdef void sum_integers(uint64_t* y, const uint64_t* x, const Job* job) noexcept nogil:
    """As when a mask's tokens are counted. Unsigned, so that an overflow wraps as NumPy's does."""
    cdef int64_t outer, _, i
    for outer in range(job.outer):
        for i in range(job.inner):
            y[outer * job.inner + i] = 0
        for _ in range(job.reduced):
            for i in range(job.inner):
                y[outer * job.inner + i] += x[i]
            x += job.inner
