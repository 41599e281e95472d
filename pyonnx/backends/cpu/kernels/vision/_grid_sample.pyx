"""GridSample on images. The taps of a run of points are found once, and serve every channel."""

from cython cimport final
from libc.math cimport fabs, fmodf
from libc.stdint cimport int64_t

from ..core._copy cimport make_dense
from ..core._costs cimport GRID_TAP_CHANNEL, GRID_TAP_PLAN, threads_for
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, Step, shaped_like
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, Tensor, ceil_div, count
from ._blend cimport (
    LINEAR, NEAREST, BlendTiles, Taps, allocate_taps, blend_tiles, clamp, cubic_weight,
    filter_named, prepare_sampling, round_down, sample, some_taps,
)

cdef enum Padding:
    ZEROS
    BORDER
    REFLECTION

cdef enum:
    TASK_TAPS = 1024

cdef int64_t OUTSIDE = -(1LL << 60)  # Stays negative when the other axis's offset is added.
cdef float FARTHEST = 1e20  # Below this, a coordinate times a size is finite.
cdef double CUBIC_A = -0.75  # Resize's `cubic_coeff_a`, which GridSample fixes.

cdef struct AxisTaps:
    int64_t offsets[4]
    float weights[4]

cdef struct Job:
    void* step
    const Tensor* x
    const Tensor* y
    const float* grid
    int64_t points, run  # Of an image, and of a task.
    Taps taps  # A run's for each thread.


@final
cdef class GridSample(Step):
    cdef const BlendTiles* blends
    cdef int filter
    cdef Padding padding
    cdef bint align_corners

    def __init__(self, mode, padding, align_corners):
        self.filter = filter_named(mode)
        self.padding = <Padding>("zeros", "border", "reflection").index(padding)
        self.align_corners = align_corners
        self.blends = blend_tiles(self.tiles)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0], grid = call.inputs[1][0]
        cdef Tensor* y = call.outputs
        cdef int64_t i
        cdef Job job
        cdef int64_t width = self.filter * self.filter
        if x.dtype != FLOAT32 or grid.dtype != FLOAT32 or x.rank != 4 or grid.rank != 4:
            return DECLINED
        if grid.dims[0] != x.dims[0] or grid.dims[3] != 2 or count(&x) == 0:
            return DECLINED
        if not make_dense(call, &grid):
            return NO_MEMORY
        for i in range(count(&grid)):
            if not fabs((<float*>grid.data)[i]) < FARTHEST:
                return DECLINED
        shaped_like(y, &x)
        y.dims[2] = grid.dims[1]
        y.dims[3] = grid.dims[2]
        job.points = y.dims[2] * y.dims[3]
        job.run = TASK_TAPS // width
        if not prepare_sampling(call, &x, y, <double>x.dims[0] * job.points * width):
            return NO_MEMORY
        cdef double each_tap = count(y) * GRID_TAP_CHANNEL + count(&grid) * GRID_TAP_PLAN
        cdef int threads = threads_for(call, each_tap * width)
        if not allocate_taps(call, &job.taps, threads * job.run, width):
            return NO_MEMORY
        job.step = <void*>self
        job.x = &x
        job.y = y
        job.grid = <float*>grid.data
        run_tasks(call, sample_task, &job, x.dims[0] * ceil_div(job.points, job.run), threads)
        return DONE

    cdef void sample_run(self, const Tensor* y, const Tensor* x, int64_t image, int64_t first,
                         const float* grid, Taps taps) noexcept nogil:
        cdef AxisTaps rows, columns
        cdef int64_t i, at = 0
        cdef int row, column
        for i in range(taps.points):
            self.find_taps(&columns, grid[2 * i], x.dims[3], x.strides[3])
            self.find_taps(&rows, grid[2 * i + 1], x.dims[2], x.strides[2])
            for row in range(self.filter):
                for column in range(self.filter):
                    taps.offsets[at] = rows.offsets[row] + columns.offsets[column]
                    taps.weights[at] = rows.weights[row] * columns.weights[column]
                    at += 1
        sample(self.blends, y, image, first, x, image, taps, False)

    cdef inline void find_taps(self, AxisTaps* taps, float coordinate, int64_t size,
                               int64_t stride) noexcept nogil:
        cdef float position = self.position(coordinate, size)
        cdef int64_t cell = round_down(position)
        cdef float fraction = position - cell
        cdef int k
        if self.filter == LINEAR:
            taps.weights[0] = 1 - fraction
            taps.weights[1] = fraction
        elif self.filter == NEAREST:  # A tie goes to the even cell.
            cell += (position > cell + 0.5) | (position == cell + 0.5) & cell & 1
            taps.weights[0] = 1
        else:
            cell -= 1
            for k in range(4):
                taps.weights[k] = <float>cubic_weight(fabs(fraction + 1 - k), CUBIC_A)
        for k in range(self.filter):
            if 0 <= cell + k < size:
                taps.offsets[k] = (cell + k) * stride
            elif self.padding == ZEROS:
                taps.offsets[k] = OUTSIDE
            else:
                taps.offsets[k] = self.padded(cell + k, size) * stride

    cdef inline float position(self, float coordinate, int64_t size) noexcept nogil:
        """In cells, and near the image. It is rounded just as the NumPy form rounds it."""
        cdef float one = 1, half = 0.5, position, reach
        if self.align_corners:
            position = (coordinate + one) * half * (size - 1)
        else:
            position = ((coordinate + one) * size - one) * half
        if self.padding != REFLECTION:
            return min(max(position, <float>-3), <float>(size + 2))
        reach = 2 * self.period(size)
        return position if fabs(position) < reach else fmodf(position, reach)

    cdef inline int64_t period(self, int64_t size) noexcept nogil:
        return max(2 * size - 2, 1) if self.align_corners else 2 * size

    cdef int64_t padded(self, int64_t cell, int64_t size) noexcept nogil:
        cdef int64_t period = self.period(size)
        if self.padding == BORDER:
            return clamp(cell, size)
        cell = (cell % period + period) % period
        return min(cell, period - cell - (0 if self.align_corners else 1))


cdef bint sample_task(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t runs = ceil_div(job.points, job.run)
    cdef int64_t image = task // runs, first = task % runs * job.run
    (<GridSample>job.step).sample_run(
        job.y, job.x, image, first, job.grid + 2 * (image * job.points + first),
        some_taps(job.taps, thread * job.run, min(job.run, job.points - first)),
    )
    return True
