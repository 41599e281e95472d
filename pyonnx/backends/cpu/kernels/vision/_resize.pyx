"""Resize, in the memory order of its input.

A pass resamples one axis, the columns, and with it the axis just outside, the rows, if that
changes too. Each input row is resampled once, into a small ring from which output rows are blended.
Where the rows become fewer they are blended first, as resampling single floats is the dearer part.
"""

from cython cimport final
from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..core._copy cimport make_dense
from ..core._costs cimport BLEND_TAP_CHANNEL, RESIZE_TAP_PLAN, tasks_for, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate_ordered, allocate_scratch,
    optional_input, scratch, shaped_like, share,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    FLOAT32, MAX_RANK, Tensor, ceil_div, count, memory_order, normal_axis, read_ints, set_axis,
    span,
)
from ._blend cimport (
    CUBIC, NEAREST, BlendTiles, Taps, allocate_taps, blend_tiles, clamp, cubic_weight, filter_named,
    round_down, some_taps, whole_lines,
)

cdef enum Transform:
    HALF_PIXEL
    PYTORCH_HALF_PIXEL
    ALIGN_CORNERS
    ASYMMETRIC

cdef enum Rounding:
    PREFER_FLOOR
    PREFER_CEIL
    FLOOR
    CEIL

cdef enum:
    BLOCK = 4096  # Floats of an output row in one task. Even, so that no doubled pair is split.
    BAND = 32  # Output rows in one task, unless that would leave threads idle.
    LOWEST_BAND = 12  # For threads of unequal speed. Each band blends its first rows anew.

TRANSFORMS = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")

cdef struct Axis:
    int64_t size
    int64_t resized
    double scale
    bint exact  # The scale is resized / size, and was not given.

cdef struct Pass:
    const BlendTiles* tiles
    const float* x  # [planes][height][width][channels]
    float* y
    int64_t height, width, channels
    Taps rows  # Their offsets are row numbers.
    Taps columns
    bint doubles  # The columns are single floats, and each is taken twice.
    bint rows_first
    int64_t block  # Columns in one task.
    int64_t band  # Rows in one task.
    int64_t slot  # Floats in one row of the ring.
    float* rings  # One for each thread.
    int64_t* ledgers  # For each thread: which row each slot of its ring holds, and one row's taps.

cdef struct Weighing:
    void* step
    Axis axis
    Taps taps
    int64_t stride
    double narrowing  # Of distances: below 1 where antialiasing widens the filter.


@final
cdef class Resize(Step):
    cdef int filter
    cdef Transform transform
    cdef Rounding rounding
    cdef double cubic_a
    cdef bint antialias, exclude_outside
    cdef int64_t axes[MAX_RANK]
    cdef int n_axes  # Zero means all.

    def __init__(self, mode, transform, rounding, cubic_a, antialias, exclude_outside, axes):
        self.filter = filter_named(mode)
        self.transform = TRANSFORMS.index(transform)
        self.rounding = ROUNDINGS.index(rounding)
        self.cubic_a = cubic_a
        self.antialias = antialias
        self.exclude_outside = exclude_outside
        if len(axes) > MAX_RANK:
            raise ValueError("too many axes")
        self.n_axes = len(axes)
        for i, axis in enumerate(axes):
            self.axes[i] = axis

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* given = call.inputs[0]
        cdef Tensor x = given[0]
        cdef Tensor* y = call.outputs
        cdef Axis by_axis[MAX_RANK]
        cdef Axis axes[MAX_RANK]  # In memory order, as are the dims of `x`.
        cdef int order[MAX_RANK]
        cdef int i, changes = 0
        if x.dtype != FLOAT32 or count(&x) == 0 or not self.read_targets(call, by_axis):
            return DECLINED
        shaped_like(y, &x)
        memory_order(given, order)
        for i in range(x.rank):
            axes[i] = by_axis[order[i]]
            set_axis(&x, i, given.dims[order[i]], given.strides[order[i]])
            y.dims[order[i]] = axes[i].resized
            changes += axes[i].scale != 1
        if changes == 0:
            share(y, given)
            return DONE
        if not (allocate_ordered(call, y, order) and make_dense(call, &x)):
            return NO_MEMORY
        return DONE if self.run_passes(call, x, axes, changes) else NO_MEMORY

    cdef bint read_targets(self, const Call* call, Axis* axes) noexcept nogil:
        """Find what becomes of each axis; false if that is invalid, or the result is empty."""
        cdef const Tensor* x = call.inputs[0]
        cdef const Tensor* scales = unless_empty(optional_input(call, 2))
        cdef const Tensor* sizes = unless_empty(optional_input(call, 3))
        cdef int64_t wanted[MAX_RANK]
        cdef int i, axis, seen = 0, n = self.n_axes or x.rank
        if (scales == NULL) == (sizes == NULL):
            return False
        if sizes != NULL and read_ints(sizes, wanted, MAX_RANK) != n:
            return False
        if scales != NULL and (scales.dtype != FLOAT32 or scales.rank != 1 or count(scales) != n):
            return False
        for axis in range(x.rank):
            axes[axis] = Axis(size=x.dims[axis], resized=x.dims[axis], scale=1, exact=True)
        for i in range(n):
            axis = normal_axis(self.axes[i], x.rank) if self.n_axes else i
            if axis < 0 or seen >> axis & 1:
                return False
            seen |= 1 << axis
            if sizes != NULL:
                axes[axis].resized = wanted[i]
                axes[axis].scale = <double>wanted[i] / x.dims[axis]
            else:
                scale_axis(&axes[axis], (<float*>scales.data)[i * scales.strides[0]])
            if axes[axis].resized < 1:
                return False
        return True

    cdef bint run_passes(self, Call* call, Tensor x, const Axis* axes, int changes) noexcept nogil:
        cdef Tensor y
        cdef Pass plan
        cdef Axis rows, unchanged = Axis(size=1, resized=1, scale=1, exact=True)
        cdef int axis, first = x.rank
        for axis in range(x.rank - 1, -1, -1):
            if axis >= first or axes[axis].scale == 1:
                continue
            first = axis - 1 if axis > 0 and axes[axis - 1].scale != 1 else axis
            rows = axes[first] if first < axis else unchanged
            changes -= axis - first + 1
            y = x
            y.dims[first] = axes[first].resized
            y.dims[axis] = axes[axis].resized
            if changes == 0:
                y.data = call.outputs.data
            elif not allocate_scratch(call, &y, NULL):
                return False
            plan.x = <float*>x.data
            plan.y = <float*>y.data
            plan.height = rows.size
            plan.width = axes[axis].size
            plan.channels = span(&x, axis + 1, x.rank)
            if not (self.make_taps(call, &plan.rows, rows, 1)
                    and self.make_taps(call, &plan.columns, axes[axis], plan.channels)
                    and run_pass(call, &plan, span(&x, 0, first))):
                return False
            x = y
        return True

    cdef bint make_taps(self, Call* call, Taps* taps, Axis axis, int64_t stride) noexcept nogil:
        cdef double stretch = max(1 / axis.scale, 1.0) if self.antialias else 1
        cdef int64_t width = 1
        cdef Weighing job
        if self.filter != NEAREST and axis.scale != 1:
            width = -2 * round_down(-stretch * (self.filter // 2))
        if not allocate_taps(call, taps, axis.resized, width):
            return False
        job.step = <void*>self
        job.axis = axis
        job.taps = taps[0]
        job.stride = stride
        job.narrowing = 1 / stretch
        cdef int threads = threads_for(call, axis.resized * width * RESIZE_TAP_PLAN)
        return run_tasks(call, find_taps, &job, axis.resized, threads)

    cdef inline double position(self, Axis axis, int64_t cell) noexcept nogil:
        """Where an output cell lies in the input, rounded just as the NumPy form rounds it."""
        cdef double shift = 0 if self.transform == ASYMMETRIC else 0.5
        if axis.resized == 1 and self.transform in (ALIGN_CORNERS, PYTORCH_HALF_PIXEL):
            return 0
        if self.transform == ALIGN_CORNERS:
            return <double>cell * (axis.size - 1) / (axis.resized - 1)
        if axis.exact:
            return (cell + shift) * axis.size / axis.resized - shift
        if self.filter == NEAREST:
            return <float>((cell + shift) / axis.scale) - shift
        return (cell + shift) / axis.scale - shift

    cdef inline int64_t nearest(self, double position) noexcept nogil:
        if self.rounding == PREFER_FLOOR:
            return -round_down(0.5 - position)
        if self.rounding == PREFER_CEIL:
            return round_down(position + 0.5)
        return round_down(position) if self.rounding == FLOOR else -round_down(-position)

    cdef inline void weigh(self, const Weighing* job, Taps point, int64_t cell) noexcept nogil:
        cdef double position = self.position(job.axis, cell), distance, weight, total = 0
        cdef int64_t k, size = job.axis.size, first = round_down(position) + 1 - point.width // 2
        if point.width == 1:
            point.offsets[0] = clamp(self.nearest(position), size) * job.stride
            return
        for k in range(point.width):
            distance = fabs(position - (first + k)) * job.narrowing
            if self.exclude_outside and not 0 <= first + k < size:
                weight = 0
            elif self.filter == CUBIC:
                weight = cubic_weight(distance, self.cubic_a)
            else:
                weight = max(1 - distance, 0.0)
            point.offsets[k] = clamp(first + k, size) * job.stride
            point.weights[k] = <float>weight
            total += weight
        if self.exclude_outside or self.antialias:
            for k in range(point.width):
                point.weights[k] = <float>(point.weights[k] / total)


cdef bint find_taps(const void* shared, int64_t cell, int thread) noexcept nogil:
    cdef const Weighing* job = <const Weighing*>shared
    (<Resize>job.step).weigh(job, some_taps(job.taps, cell, 1), cell)
    return True


cdef inline const Tensor* unless_empty(const Tensor* t) noexcept nogil:
    return t if t != NULL and count(t) > 0 else NULL


cdef void scale_axis(Axis* axis, float scale) noexcept nogil:
    """As `scaled_size` in the NumPy form; the new size is zero if the scale is unusable."""
    cdef double size = axis.size * <double>scale
    axis[0] = Axis(size=axis.size, resized=0, scale=scale, exact=False)
    if 0 < size < 1e12:
        axis.resized = <int64_t>(size if round_down(scale * 16) == scale * 16 else <float>size)


cdef bint doubles(Taps taps) noexcept nogil:
    """Whether they take each float twice, in order."""
    cdef int64_t i
    for i in range(taps.points):
        if taps.offsets[i] != i // 2:
            return False
    return taps.width == 1


cdef bint run_pass(Call* call, Pass* plan, int64_t planes) noexcept nogil:
    cdef double floats = <double>planes * plan.rows.points * plan.columns.points * plan.channels
    cdef double nanoseconds = floats * BLEND_TAP_CHANNEL * plan.columns.width
    cdef int threads = threads_for(call, nanoseconds)
    cdef int64_t blocks, rows
    cdef int64_t depth = plan.rows.width, stride = whole_lines(depth)
    plan.tiles = blend_tiles(call.tiles)
    plan.doubles = doubles(plan.columns)
    plan.block = min(ceil_div(BLOCK, plan.channels), plan.columns.points)
    blocks = ceil_div(plan.columns.points, plan.block)
    plan.rows_first = depth > 1 and blocks == 1 and plan.rows.points < plan.height
    plan.slot = whole_lines((plan.width if plan.rows_first else plan.block) * plan.channels)
    if depth == 1:
        plan.slot = 0
    rows = planes * blocks * plan.rows.points
    plan.band = max(rows // tasks_for(threads, nanoseconds), LOWEST_BAND)
    plan.band = max(1, min(plan.band, rows // threads, <int64_t>BAND))
    plan.rings = <float*>scratch(call, threads * depth * plan.slot * sizeof(float))
    plan.ledgers = <int64_t*>scratch(call, threads * 2 * stride * sizeof(int64_t))
    if plan.rings == NULL or plan.ledgers == NULL:
        return False
    cdef int64_t bands = ceil_div(plan.rows.points, plan.band)
    return run_tasks(call, run_tile, plan, planes * bands * blocks, threads)


cdef bint run_tile(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Pass* plan = <const Pass*>shared
    cdef int64_t bands = ceil_div(plan.rows.points, plan.band)
    cdef int64_t blocks = ceil_div(plan.columns.points, plan.block)
    resize_tile(plan, task // blocks // bands, task // blocks % bands * plan.band,
                task % blocks * plan.block, plan.rings + thread * plan.rows.width * plan.slot,
                plan.ledgers + thread * 2 * whole_lines(plan.rows.width))
    return True


cdef void resize_tile(const Pass* plan, int64_t plane, int64_t top, int64_t left, float* ring,
                      int64_t* ledger) noexcept nogil:
    cdef Taps columns = some_taps(plan.columns, left, min(plan.block, plan.columns.points - left))
    cdef int64_t x_row = plan.width * plan.channels, y_row = plan.columns.points * plan.channels
    cdef int64_t i, k, row, slot, depth = plan.rows.width, floats = columns.points * plan.channels
    cdef const float* x = plan.x + plane * plan.height * x_row
    cdef float* y = plan.y + (plane * plan.rows.points + top) * y_row + left * plan.channels
    cdef Taps slots = Taps(offsets=ledger + depth, weights=NULL, points=1, width=depth)
    for k in range(depth):
        ledger[k] = -1
    for i in range(top, min(top + plan.band, plan.rows.points)):
        if plan.rows_first:
            for k in range(depth):
                slots.offsets[k] = plan.rows.offsets[i * depth + k] * x_row
            slots.weights = plan.rows.weights + i * depth
            plan.tiles.blend(ring, x, slots, x_row, False)
            resize_row(plan, y, ring, columns)
        elif depth > 1:
            for k in range(depth):
                row = plan.rows.offsets[i * depth + k]
                slot = row % depth
                if ledger[slot] != row:
                    ledger[slot] = row
                    resize_row(plan, ring + slot * plan.slot, x + row * x_row, columns)
                slots.offsets[k] = slot * plan.slot
            slots.weights = plan.rows.weights + i * depth
            plan.tiles.blend(y, ring, slots, floats, False)
        elif i > top and plan.rows.offsets[i] == plan.rows.offsets[i - 1]:
            memcpy(y, y - y_row, floats * sizeof(float))
        else:
            resize_row(plan, y, x + plan.rows.offsets[i] * x_row, columns)
        y += y_row


cdef void resize_row(const Pass* plan, float* y, const float* x, Taps taps) noexcept nogil:
    cdef int64_t i, channels = plan.channels
    if taps.width > 1:
        plan.tiles.blend(y, x, taps, channels, False)
    elif channels > 1:
        for i in range(taps.points):
            memcpy(y + i * channels, x + taps.offsets[i], channels * sizeof(float))
    elif plan.doubles:
        plan.tiles.double_floats(y, x + taps.offsets[0], taps.points)
    else:
        for i in range(taps.points):
            y[i] = x[taps.offsets[i]]
