"""Steps that pass along one axis in order: TopK, ArgMax, ArgMin and CumSum.

TopK and CumSum make that axis the rows of a dense matrix, and leave it innermost in their results.
"""

from libc.math cimport isnan
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..core._copy cimport make_dense
from ..core._costs cimport SCAN_ELEMENT, TOP_K_RESULT, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, scratch, shaped_like,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, Tensor, ceil_div, count, is_dense, item_size, move_axis,
    normal_axis, read_ints, remove_axis, span,
)
from ._short cimport ShortTiles, short_tiles

ctypedef fused Ranked:
    float
    double
    int32_t
    int64_t

ctypedef fused Summed:  # Unsigned, as integer sums wrap.
    float
    uint32_t
    uint64_t

cdef struct Candidate:
    int64_t key  # The lower, the better.
    int64_t index

cdef struct Selection:
    const Tensor* x
    const Tensor* y  # The values, then the indices.
    int64_t n, k
    bint largest
    Candidate* memory  # `own_size` for each thread.
    int64_t own_size
    int64_t room  # How many are collected before they are sorted.

cdef struct Search:
    const ShortTiles* shorts
    const float* x
    int64_t* y
    int64_t n
    int64_t places, place_step, step  # As `find_extremes` has them, for each outer index.
    float sign
    bint last

cdef struct Summation:
    const Tensor* x
    const Tensor* y
    int64_t n
    bint exclusive, reverse

cdef enum:
    RUN = 8  # Candidates that are sorted by insertion before merging starts.
    FEWEST_PLACES = 4  # cost: fewer searches than this are not worth a lane each.


cdef bint as_rows(Call* call, Tensor* rows, int axis) noexcept nogil:
    """The first input, dense, with `axis` moved to the end."""
    rows[0] = call.inputs[0][0]
    move_axis(rows, axis, rows.rank - 1)
    return make_dense(call, rows)


cdef bint allocate_rows(Call* call, Tensor* y, const Tensor* rows, int dtype, int64_t length,
                        int axis) noexcept nogil:
    """An output with a gapless row of `length` for each of `rows`, and that axis back in place."""
    shaped_like(y, rows)
    y.dtype = dtype
    y.dims[y.rank - 1] = length
    if not allocate(call, y):
        return False
    move_axis(y, y.rank - 1, axis)
    return True


cdef int scan_threads(const Call* call) noexcept nogil:
    return threads_for(call, SCAN_ELEMENT * count(call.inputs[0]))


cdef class TopK(Step):
    cdef int64_t axis
    cdef bint largest

    def __init__(self, int64_t axis, bint largest):
        self.axis = axis
        self.largest = largest

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef Candidate* memory
        cdef Selection job
        cdef int64_t k = 0, n, rows, room, own_size
        cdef int threads, axis = normal_axis(self.axis, x.rank)
        if axis < 0 or x.dtype not in (FLOAT32, FLOAT64, INT32, INT64):
            return DECLINED
        n = x.dims[axis]
        if read_ints(call.inputs[1], &k, 1) != 1 or not 0 < k <= n:
            return DECLINED
        rows = count(&x) // n
        room = min(n, max(2 * k, RUN))
        threads = threads_for(call, rows * (SCAN_ELEMENT * n + TOP_K_RESULT * k))
        threads = <int>max(1, min(rows, threads))
        own_size = 2 * room + RUN  # The gap keeps threads off each other's cache lines.
        memory = <Candidate*>scratch(call, threads * own_size * sizeof(Candidate))
        if (
            memory == NULL
            or not as_rows(call, &x, axis)
            or not allocate_rows(call, y, &x, x.dtype, k, axis)
            or not allocate_rows(call, y + 1, &x, INT64, k, axis)
        ):
            return NO_MEMORY
        job = Selection(x=&x, y=y, n=n, k=k, largest=self.largest, memory=memory,
                        own_size=own_size, room=room)
        run_tasks(call, select_row, &job, rows, threads)
        return DONE


cdef bint select_row(const void* shared, int64_t row, int thread) noexcept nogil:
    cdef const Selection* job = <const Selection*>shared
    cdef Candidate* best = job.memory + thread * job.own_size
    cdef int64_t* indices = <int64_t*>job.y[1].data + row * job.k
    cdef char* x = job.x.data + row * job.n * item_size(job.x.dtype)
    cdef char* y = job.y.data + row * job.k * item_size(job.x.dtype)
    if job.x.dtype == FLOAT32:
        select(<float*>y, indices, job.k, <float*>x, job.n, job.largest, best, job.room)
    elif job.x.dtype == FLOAT64:
        select(<double*>y, indices, job.k, <double*>x, job.n, job.largest, best, job.room)
    elif job.x.dtype == INT32:
        select(<int32_t*>y, indices, job.k, <int32_t*>x, job.n, job.largest, best, job.room)
    else:
        select(<int64_t*>y, indices, job.k, <int64_t*>x, job.n, job.largest, best, job.room)
    return True


cdef inline int64_t ascending_key(Ranked value) noexcept nogil:
    """An integer that compares as the value does, with NaN above everything."""
    cdef double wide = <double>value
    cdef int64_t bits = 0
    if Ranked is float or Ranked is double:
        memcpy(&bits, &wide, 8)
        return INT64_MAX if isnan(wide) else -(bits & INT64_MAX) if bits < 0 else bits
    else:
        return value


cdef void select(Ranked* values, int64_t* indices, int64_t k, Ranked* x, int64_t n, bint largest,
                 Candidate* best, int64_t room) noexcept nogil:
    """Collect what beats the `k`th best so far; whenever `room` is full, sort and keep `k`.

    `best` holds twice `room`. Sorting is stable, so ties go to the lower index.
    """
    cdef int64_t i = 0, filled = 0, flip = -1 if largest else 0
    cdef Ranked bound = 0
    while i < n:
        best[filled] = Candidate(key=ascending_key(x[i]) ^ flip, index=i)
        filled += 1
        i += 1
        if filled == room:
            sort(best, best + room, filled)
            filled = k
            bound = x[best[k - 1].index]
        if i >= room and largest:
            while i < n and x[i] <= bound:
                i += 1
        elif i >= room:
            while i < n and x[i] >= bound:
                i += 1
    if filled > k:
        sort(best, best + room, filled)
    for i in range(k):
        indices[i] = best[i].index
        values[i] = x[best[i].index]


cdef void sort(Candidate* items, Candidate* spare, int64_t n) noexcept nogil:
    """A stable merge sort, with `spare` room for half the items."""
    cdef int64_t i, left = 0, half = n // 2, right = half
    cdef Candidate item
    cdef Candidate* heads[2]
    cdef bint right_first
    if n <= RUN:
        for right in range(1, n):
            item = items[right]
            i = right
            while i > 0 and item.key < items[i - 1].key:
                items[i] = items[i - 1]
                i -= 1
            items[i] = item
        return
    sort(items, spare, half)
    sort(items + half, spare, n - half)
    memcpy(spare, items, half * sizeof(Candidate))
    while left < half and right < n:  # Without a branch, which would be mispredicted half the time.
        heads[0] = spare + left
        heads[1] = items + right
        right_first = items[right].key < spare[left].key
        items[left + right - half] = heads[right_first][0]
        right += right_first
        left += 1 - right_first
    memcpy(items + left + right - half, spare + left, (half - left) * sizeof(Candidate))


cdef class ArgExtreme(Step):
    """ArgMax or ArgMin. Of equal elements it takes the first, or the `last`."""

    cdef int64_t axis
    cdef bint largest, keepdims, last

    def __init__(self, int64_t axis, bint largest, bint keepdims, bint last):
        self.axis = axis
        self.largest = largest
        self.keepdims = keepdims
        self.last = last

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef Search job
        cdef int axis = normal_axis(self.axis, x.rank)
        if axis < 0 or x.dtype != FLOAT32 or x.dims[axis] == 0:
            return DECLINED
        cdef int64_t n = x.dims[axis]
        cdef int64_t inner = span(&x, axis + 1, x.rank), tasks
        shaped_like(y, &x)
        y.dtype = INT64
        y.dims[axis] = 1
        job = Search(shorts=short_tiles(self.tiles), x=NULL, y=NULL, n=n, places=inner,
                     place_step=1, step=inner, sign=1 if self.largest else -1, last=self.last)
        if inner < FEWEST_PLACES or n > INT32_MAX or not is_dense(&x):
            job.places, job.place_step, job.step = count(y), n, 1
            if not as_rows(call, &x, axis):
                return NO_MEMORY
        if not allocate(call, y):
            return NO_MEMORY
        job.x = <float*>x.data
        job.y = <int64_t*>y.data
        if job.places < FEWEST_PLACES or n > INT32_MAX:
            run_tasks(call, search_row, &job, count(y), scan_threads(call))
        else:
            tasks = count(y) // job.places * ceil_div(job.places, task_places(&job))
            run_tasks(call, search_places, &job, tasks, scan_threads(call))
        if not self.keepdims:
            remove_axis(y, axis)
        return DONE


cdef int64_t task_places(const Search* job) noexcept nogil:
    """Neighbouring places are taken in long runs, which can be fetched ahead."""
    return 256 if job.place_step == 1 else 16


cdef bint search_places(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Search* job = <const Search*>shared
    cdef int64_t parts = ceil_div(job.places, task_places(job))
    cdef int64_t before = task // parts * job.places, first = task % parts * task_places(job)
    job.shorts.find_extremes(
        job.y + before + first, job.x + before * job.n + first * job.place_step,
        min(task_places(job), job.places - first), job.place_step, job.n, job.step, job.sign,
        job.last,
    )
    return True


cdef bint search_row(const void* shared, int64_t row, int thread) noexcept nogil:
    cdef const Search* job = <const Search*>shared
    job.y[row] = find_extreme(job.x + row * job.n, job.n, job.sign, job.last)
    return True


cdef int64_t find_extreme(const float* x, int64_t n, float sign, bint last) noexcept nogil:
    """Where `sign * x` is greatest, or NaN."""
    cdef int64_t step = -1 if last else 1, i = n - 1 if last else 0, found = i
    cdef float best = sign * x[i]
    while 0 <= i < n:
        if not sign * x[i] <= best:
            found = i
            best = sign * x[i]
            if isnan(best):
                break
        i += step
    return found


cdef class CumSum(Step):
    cdef bint exclusive, reverse

    def __init__(self, bint exclusive, bint reverse):
        self.exclusive = exclusive
        self.reverse = reverse

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int64_t along = 0, n
        cdef Summation job
        cdef int axis
        if x.dtype not in (FLOAT32, INT32, INT64) or read_ints(call.inputs[1], &along, 1) != 1:
            return DECLINED
        axis = normal_axis(along, x.rank)
        if axis < 0 or count(&x) == 0:
            return DECLINED
        n = x.dims[axis]
        if not as_rows(call, &x, axis) or not allocate_rows(call, y, &x, x.dtype, n, axis):
            return NO_MEMORY
        job = Summation(x=&x, y=y, n=n, exclusive=self.exclusive, reverse=self.reverse)
        run_tasks(call, sum_row, &job, span(&x, 0, x.rank - 1), scan_threads(call))
        return DONE


cdef bint sum_row(const void* shared, int64_t row, int thread) noexcept nogil:
    cdef const Summation* job = <const Summation*>shared
    cdef char* x = job.x.data + row * job.n * item_size(job.x.dtype)
    cdef char* y = job.y.data + row * job.n * item_size(job.x.dtype)
    if job.x.dtype == FLOAT32:
        accumulate(<float*>y, <float*>x, job.n, job.exclusive, job.reverse)
    elif job.x.dtype == INT32:
        accumulate(<uint32_t*>y, <uint32_t*>x, job.n, job.exclusive, job.reverse)
    else:
        accumulate(<uint64_t*>y, <uint64_t*>x, job.n, job.exclusive, job.reverse)
    return True


cdef void accumulate(Summed* y, Summed* x, int64_t n, bint exclusive, bint reverse) noexcept nogil:
    cdef int64_t step = -1 if reverse else 1, i = n - 1 if reverse else 0
    cdef double precise = 0  # A float32 sum would drift.
    cdef Summed before, total = 0
    while 0 <= i < n:
        before = total
        if Summed is float:
            precise += x[i]
            total = <float>precise
        else:
            total += x[i]
        y[i] = before if exclusive else total
        i += step
