"""Attention, a block of queries at a time, so that the scores never leave the cache.

Inputs are read through their strides, and the output lies in memory with the heads inside the
sequence. So the Reshapes and Transposes that split and join the heads copy nothing.
"""

from libc.math cimport INFINITY, fabs, frexp, ldexp
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from ..core._blocking cimport Range, part_of, product_nanoseconds
from ..core._copy cimport copy, make_dense
from ..core._costs cimport threads_for
from ..core._float_mode cimport FLUSHING_MODE
from ..core._rows cimport make_rows_contiguous, matrix_of
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Private, Status, Step, allocate_ordered, allocate_scratch,
    bare_call, optional_input, own_part, private_scratch, shaped_like,
)
from ..core._team cimport Tasks, claim, run_work
from ..core._tensor cimport (
    BOOL, FLOAT32, MAX_RANK, Tensor, ceil_div, count, insert_axis, offset_of, round_up, set_axis,
    span, stretch, widen_shape,
)
from ..core._tiles cimport REDUCE_MAGNITUDES, REDUCE_MAX, Tiles, flag
from ._heads cimport Job, head_row
from ._streaming cimport stream_keys, suits_streaming

cdef extern from "rows/attention_tiles.h" nogil:
    ctypedef struct QueryBlock:
        int64_t queries, keys, depth, width
        int64_t first_key
        const float* q
        const float* k
        const float* v
        const float* mask
        const uint8_t* scored
        float* y
        int64_t q_row, k_row, v_row, mask_row, scored_row, y_row
        float early_scale, scale, divisor
        flag nan_to_zero, clears
        float* memory

    ctypedef struct AttentionTiles:
        void attend(const QueryBlock* block) noexcept nogil

    const AttentionTiles* attention_tiles(const Tiles* tiles)

cdef enum:
    SKIPPED_KEYS = 32  # Hidden keys are skipped in runs of this many.

# While scores stay within ±MODERATE, a key masked with HIDDEN or less gets a weight of exactly
# zero beside one masked with more than -MODERATE.
cdef double HIDDEN = -1e35, MODERATE = 1e30

cdef struct Layout:
    const Job* job
    Private memory
    int64_t blocks
    int64_t copied  # The floats of a head's keys and values, or 0 to read those in place.
    int64_t value_row  # In that copy.

cdef struct Head:
    int64_t index
    Tensor keys, values
    double magnitude  # Of all keys and values together, or -1 until it is needed.


cdef class Attention(Step):
    """Its inputs and options are those of `pyonnx.ops.fused.layers.attention`."""

    cdef float early_scale, scale, divisor
    cdef int64_t group
    cdef bint nan_to_zero, clears

    def __init__(self, double scale, int64_t group, bint nan_to_zero, bint divides=False,
                 bint clears=False):
        cdef int exponent = 1
        if group < 1:
            raise ValueError("group must be positive")
        if fabs(scale) < 1:  # Applied first, its power of two keeps products from overflowing.
            frexp(scale, &exponent)
        self.early_scale = ldexp(0.5, exponent)
        self.scale = 1 if divides else scale / self.early_scale
        self.divisor = self.early_scale / scale if divides else 1
        self.group = group
        self.nan_to_zero = nan_to_zero
        self.clears = clears
        self.mode = FLUSHING_MODE

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef Status status = self.prepare(call, &job)
        if status != DONE:
            return status
        job.tiles = self.tiles
        job.group = self.group
        job.early_scale = self.early_scale
        job.scale = self.scale
        job.divisor = self.divisor
        job.nan_to_zero = self.nan_to_zero
        job.clears = self.clears and job.selective
        job.heads = span(&job.y, 0, job.y.rank - 2)
        job.score_row = round_up(job.keys, 16) | 16  # An odd number of cache lines.
        call.flops = 2.0 * job.heads * job.queries * job.keys * (job.depth + job.width)
        return stream_keys(call, &job) if suits_streaming(&job) else attend_by_blocks(call, &job)

    cdef Status prepare(self, Call* call, Job* job) noexcept nogil:
        """Broadcast the inputs together, and allocate the output."""
        cdef Tensor* y = call.outputs
        cdef Tensor shape, other
        cdef int order[MAX_RANK]
        cdef int i, last
        for i in range(3):
            other = call.inputs[i][0]
            if other.dtype != FLOAT32 or other.rank < 2 + (self.group > 1) or count(&other) == 0:
                return DECLINED
        job.q = call.inputs[0][0]
        job.k = call.inputs[1][0]
        job.v = call.inputs[2][0]
        job.depth = job.q.dims[job.q.rank - 1]
        job.width = job.v.dims[job.v.rank - 1]
        job.keys = job.k.dims[job.k.rank - 2]
        job.masked = optional_input(call, 3) != NULL
        if job.k.dims[job.k.rank - 1] != job.depth or job.v.dims[job.v.rank - 2] != job.keys:
            return DECLINED
        shape = job.q
        shape.dims[shape.rank - 1] = job.keys
        for i in range(1, 3):
            other = call.inputs[i][0]
            other.dims[other.rank - 2] = other.dims[other.rank - 1] = 1
            if self.group > 1:
                other.dims[other.rank - 3] *= self.group
            if not widen_shape(&shape, &other):
                return DECLINED
        job.selective = optional_input(call, 4) != NULL
        if job.masked:
            job.mask = call.inputs[3][0]
            if job.mask.dtype not in (FLOAT32, BOOL) or not widen_shape(&shape, &job.mask):
                return DECLINED
        if job.selective:
            job.scored = call.inputs[4][0]
            if job.scored.dtype != BOOL or not widen_shape(&shape, &job.scored):
                return DECLINED
        if shape.dims[shape.rank - 1] != job.keys or count(&shape) == 0:
            return DECLINED
        if job.masked:
            if not make_additive(call, &job.mask, job.keys):
                return NO_MEMORY
            stretch(&job.mask, &shape)
        if job.selective:
            view_whole_rows(&job.scored, job.keys)
            if not make_rows_contiguous(call, &job.scored):
                return NO_MEMORY
            stretch(&job.scored, &shape)
        if not make_rows_contiguous(call, &job.q):
            return NO_MEMORY

        last = shape.rank - 1
        job.queries = shape.dims[shape.rank - 2]
        shaped_like(y, &shape)
        y.dims[last] = job.width
        for i in range(y.rank):
            order[i] = i
        if y.rank >= 4 and not call.escapes:
            order[last - 2], order[last - 1] = order[last - 1], order[last - 2]
        if not allocate_ordered(call, y, order):
            return NO_MEMORY
        job.y = y[0]
        shape.dims[last] = job.depth
        stretch(&job.q, &shape)
        if self.group > 1:
            shape.dims[last - 2] //= self.group
        shape.dims[last - 1] = job.keys
        stretch(&job.k, &shape)
        shape.dims[last] = job.width
        stretch(&job.v, &shape)
        return DONE


cdef Status attend_by_blocks(Call* call, const Job* job) noexcept nogil:
    cdef int64_t own, panel = job.tiles.panel, vectors = ceil_div(job.queries, job.tiles.lanes)
    cdef int last = job.y.rank - 1
    cdef double each = product_nanoseconds(job.tiles, job.queries, job.keys, job.depth + job.width)
    cdef int threads = threads_for(call, job.heads * each)
    cdef Layout layout
    layout.job = job
    layout.blocks = max(ceil_div(job.queries, panel), min(ceil_div(threads, job.heads), vectors))
    layout.copied = 0
    layout.value_row = job.width + 16 * (job.width % 128 == 0)  # A column then spans the cache.
    if job.queries > panel or job.k.strides[last] != 1 or job.v.strides[last] != 1:
        layout.copied = job.keys * (job.depth + layout.value_row)
    own = (job.keys + job.depth + job.width) * panel + round_up(layout.copied, 16)
    layout.memory = private_scratch(call, threads, own * sizeof(float))
    if layout.memory.start == NULL:
        return NO_MEMORY
    run_work(call, run_blocks, &layout, job.heads * layout.blocks, threads)
    return DONE


cdef void run_blocks(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    cdef const Layout* layout = <const Layout*>shared
    cdef const Job* job = layout.job
    cdef float* memory = <float*>own_part(layout.memory, thread)
    cdef Head held
    cdef Range rows
    cdef int64_t block = claim(tasks, thread), head
    held.index = -1
    if layout.value_row > job.width:  # The padding counts in `held.magnitude`.
        memset(memory, 0, layout.copied * sizeof(float))
    while block >= 0:
        head = block // layout.blocks
        if head // job.group != held.index:
            hold_head(layout, &held, head // job.group, memory)
        rows = part_of(job.queries, block % layout.blocks, layout.blocks, job.tiles.lanes)
        attend(job, head, rows, &held, keys_needed(job, layout, head, rows, &held),
               memory + round_up(layout.copied, 16))
        block = claim(tasks, thread)


cdef void hold_head(const Layout* layout, Head* held, int64_t index, float* memory) noexcept nogil:
    """Rows that lie far apart evict each other, so those that are read often are copied."""
    cdef const Job* job = layout.job
    held.index = index
    held.keys = matrix_of(&job.k, index)
    held.values = matrix_of(&job.v, index)
    held.magnitude = -1
    if layout.copied:
        move_matrix(job.tiles, &held.keys, memory, job.depth)
        move_matrix(job.tiles, &held.values, memory + job.keys * job.depth, layout.value_row)


cdef void move_matrix(const Tiles* tiles, Tensor* matrix, float* memory,
                      int64_t row) noexcept nogil:
    cdef Call alone = bare_call(tiles, 1)
    cdef Tensor source = matrix[0]
    matrix.data = <char*>memory
    matrix.strides[0] = row
    matrix.strides[1] = 1
    copy(&alone, matrix, &source)


cdef Range keys_needed(const Job* job, const Layout* layout, int64_t head, Range rows,
                       Head* held) noexcept nogil:
    """The keys without the first and last ones, if those provably can't affect these rows.

    A hidden NaN or infinity does reach the result, and so does a hidden key in a row with no other.
    """
    cdef const Tiles* tiles = job.tiles
    cdef const float* mask
    cdef Range every = Range(0, job.keys), keys
    cdef int64_t i
    cdef double magnitude
    if not job.masked or not layout.copied or job.keys <= SKIPPED_KEYS:
        return every
    if job.mask.strides[job.mask.rank - 2] == 0:
        keys = visible_keys(job, head, Range(0, 1))
    else:
        keys = visible_keys(job, head, rows)
    if not 0 < keys.size < job.keys:
        return every
    if held.magnitude < 0:
        held.magnitude = tiles.reduce_row(REDUCE_MAGNITUDES, <float*>held.keys.data, layout.copied)
    for i in range(rows.start, rows.start + rows.size):
        mask = head_row(&job.mask, head, i) + keys.start
        magnitude = tiles.reduce_row(REDUCE_MAGNITUDES, head_row(&job.q, head, i), job.depth)
        if not magnitude * held.magnitude * (1 + fabs(job.scale / job.divisor)) < MODERATE:
            return every
        if not (mask[0] > -MODERATE or tiles.reduce_row(REDUCE_MAX, mask, keys.size) > -MODERATE):
            return every
    return keys


cdef Range visible_keys(const Job* job, int64_t head, Range rows) noexcept nogil:
    """From the first to the last run of keys that is not wholly hidden from these rows."""
    cdef const Tiles* tiles = job.tiles
    cdef const float* mask
    cdef int64_t i, start = visible_start(tiles, head_row(&job.mask, head, rows.start), job.keys)
    cdef int64_t end = visible_end(tiles, head_row(&job.mask, head, rows.start + rows.size - 1),
                                   job.keys)
    for i in range(rows.start, rows.start + rows.size):
        mask = head_row(&job.mask, head, i)
        if not is_hidden(tiles, mask, start):
            start = visible_start(tiles, mask, start)
        if not is_hidden(tiles, mask + end, job.keys - end):
            end = visible_end(tiles, mask, job.keys)
    return Range(start, end - start)


cdef inline bint is_hidden(const Tiles* tiles, const float* mask, int64_t n) noexcept nogil:
    return n == 0 or (mask[0] <= HIDDEN and tiles.reduce_row(REDUCE_MAX, mask, n) <= HIDDEN)


cdef int64_t visible_start(const Tiles* tiles, const float* mask, int64_t end) noexcept nogil:
    cdef int64_t start = 0
    while start + SKIPPED_KEYS < end and is_hidden(tiles, mask + start, SKIPPED_KEYS):
        start += SKIPPED_KEYS
    return start


cdef int64_t visible_end(const Tiles* tiles, const float* mask, int64_t end) noexcept nogil:
    cdef int64_t start = (end - 1) // SKIPPED_KEYS * SKIPPED_KEYS
    while start > 0 and is_hidden(tiles, mask + start, end - start):
        end = start
        start -= SKIPPED_KEYS
    return end


cdef void attend(const Job* job, int64_t head, Range rows, const Head* held, Range keys,
                 float* memory) noexcept nogil:
    """Compute these rows of the output from these keys."""
    cdef int across = job.y.rank - 2
    cdef QueryBlock block = QueryBlock(
        queries=rows.size, keys=keys.start + keys.size, depth=job.depth, width=job.width,
        first_key=keys.start,
        q=head_row(&job.q, head, rows.start), k=<float*>held.keys.data, v=<float*>held.values.data,
        mask=NULL, scored=NULL, y=head_row(&job.y, head, rows.start),
        q_row=job.q.strides[across], k_row=held.keys.strides[0], v_row=held.values.strides[0],
        mask_row=0, scored_row=0, y_row=job.y.strides[across],
        early_scale=job.early_scale, scale=job.scale, divisor=job.divisor,
        nan_to_zero=job.nan_to_zero, clears=job.clears, memory=memory,
    )
    if job.masked:
        block.mask = head_row(&job.mask, head, rows.start)
        block.mask_row = job.mask.strides[across]
    if job.selective:
        block.scored_row = job.scored.strides[across]
        block.scored = <uint8_t*>job.scored.data + offset_of(&job.scored, across, head)
        block.scored += rows.start * block.scored_row
    attention_tiles(job.tiles).attend(&block)


cdef void view_whole_rows(Tensor* mask, int64_t keys) noexcept nogil:
    """Give a mask an element for each key, and repeat nothing else that is broadcast."""
    cdef int axis
    if mask.rank == 0:
        insert_axis(mask, 0)
    for axis in range(mask.rank - 1):
        if mask.strides[axis] == 0:
            mask.dims[axis] = 1
    if mask.dims[mask.rank - 1] == 1:
        set_axis(mask, mask.rank - 1, keys, 0)


cdef bint make_additive(Call* call, Tensor* mask, int64_t keys) noexcept nogil:
    """Make the mask float32 with whole, contiguous rows."""
    cdef const uint8_t* allowed
    cdef int64_t i
    view_whole_rows(mask, keys)
    if mask.dtype == FLOAT32:
        return make_rows_contiguous(call, mask)
    if not make_dense(call, mask):
        return False
    allowed = <uint8_t*>mask.data
    mask.dtype = FLOAT32
    if not allocate_scratch(call, mask, NULL):
        return False
    for i in range(count(mask)):
        (<float*>mask.data)[i] = 0 if allowed[i] else -INFINITY
    return True
