"""Attention, a block of queries at a time, so that the scores never leave the cache.

Inputs are read through their strides, and the output lies in memory with the heads inside the
sequence. So the Reshapes and Transposes that split and join the heads copy nothing.
"""

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from pyonnx.kernels._blocking cimport Range, Tasks, claim, deal, part_of, product_nanoseconds
from pyonnx.kernels._copy cimport make_dense
from pyonnx.kernels._packing cimport pack
from pyonnx.kernels._rows cimport make_rows_contiguous, matrix_of
from pyonnx.kernels._step cimport (
    DECLINED,
    DONE,
    NO_MEMORY,
    Call,
    Status,
    Step,
    allocate_ordered,
    allocate_scratch,
    optional_input,
    scratch,
    threads_for,
)
from pyonnx.kernels._tensor cimport (
    BOOL,
    FLOAT32,
    MAX_RANK,
    Tensor,
    ceil_div,
    count,
    insert_axis,
    offset_of,
    round_up,
    span,
    stretch,
    swap_axes,
    widen_shape,
)
from pyonnx.kernels._tiles cimport Product, plain_product

cdef enum:
    MOST_ROWS = 48
    SCORE_FLOATS = 36864
    FEW_QUERIES = 2  # Up to this many, packing the keys would cost more than it saves.

cdef struct Job:
    Tensor q, k, v, mask, y  # All stretched over the leading axes; k and v over their own heads.
    bint masked
    int64_t queries, keys, depth, width
    int64_t blocks, score_row
    int64_t keys_size, values_size  # Of their packed forms, or 0 to read them in place.


cdef class Attention(Step):
    cdef float scale
    cdef int64_t group
    cdef bint nan_to_zero

    def __init__(self, float scale, int64_t group, bint nan_to_zero):
        if group < 1:
            raise ValueError("group must be positive")
        self.scale, self.group, self.nan_to_zero = scale, group, nan_to_zero

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef int64_t heads, rows, thread, own, lanes = self.tiles.lanes
        cdef int threads
        cdef float* owned
        cdef Tasks tasks
        cdef Status status = self.prepare(call, &job)
        if status != DONE:
            return status
        heads = span(&job.y, 0, job.y.rank - 2)
        call.flops = 2.0 * heads * job.queries * job.keys * (job.depth + job.width)
        threads = threads_for(call, heads * product_nanoseconds(self.tiles, job.queries, job.keys, job.depth + job.width))
        job.score_row = round_up(job.keys, 16) | 16  # An odd number of cache lines.
        rows = min(max(SCORE_FLOATS // job.score_row // 6 * 6, 12), MOST_ROWS)
        job.blocks = ceil_div(job.queries, rows)
        job.keys_size = job.depth * round_up(job.keys, lanes)
        job.values_size = job.keys * round_up(job.width, lanes)
        if job.queries <= FEW_QUERIES and job.k.strides[job.k.rank - 1] == 1:
            job.keys_size = 0
        if job.queries <= 12 and job.width % lanes == 0 and job.v.strides[job.v.rank - 1] == 1 and job.v.strides[job.v.rank - 2] != 0:
            job.values_size = 0
        own = round_up(job.keys_size + job.values_size + min(rows, job.queries) * job.score_row, 16)
        owned = <float*>scratch(call, threads * own * sizeof(float))
        if owned == NULL:
            return NO_MEMORY
        deal(&tasks, heads * job.blocks, threads)
        for thread in prange(tasks.threads, num_threads=tasks.threads, schedule="static"):
            self.run_blocks(&job, &tasks, thread, owned + thread * own)
        return DONE

    cdef Status prepare(self, Call* call, Job* job) noexcept nogil:
        """Broadcast the inputs together, and allocate the output."""
        cdef Tensor* y = call.outputs
        cdef Tensor shape, other
        cdef int order[MAX_RANK]
        cdef int i, last
        for i in range(3):
            if call.inputs[i].dtype != FLOAT32 or call.inputs[i].rank < 2 + (self.group > 1) or count(call.inputs[i]) == 0:
                return DECLINED
        job.q, job.k, job.v = call.inputs[0][0], call.inputs[1][0], call.inputs[2][0]
        job.depth, job.width = job.q.dims[job.q.rank - 1], job.v.dims[job.v.rank - 1]
        job.keys, job.masked = job.k.dims[job.k.rank - 2], optional_input(call, 3) != NULL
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
        if job.masked:
            job.mask = call.inputs[3][0]
            if job.mask.dtype not in (FLOAT32, BOOL) or not widen_shape(&shape, &job.mask):
                return DECLINED
            if shape.dims[shape.rank - 1] != job.keys or count(&shape) == 0:
                return DECLINED
            if not make_additive(call, &job.mask, job.keys):
                return NO_MEMORY
            stretch(&job.mask, &shape)
        if not make_rows_contiguous(call, &job.q):
            return NO_MEMORY

        last, job.queries = shape.rank - 1, shape.dims[shape.rank - 2]
        y[0] = shape
        y.dims[last] = job.width
        for i in range(y.rank):
            order[i] = i
        if y.rank >= 4 and not call.escapes:
            order[last - 2], order[last - 1] = last - 1, last - 2
        if not allocate_ordered(call, y, order):
            return NO_MEMORY
        job.y, shape.dims[last] = y[0], job.depth
        stretch(&job.q, &shape)
        if self.group > 1:
            shape.dims[last - 2] //= self.group
        shape.dims[last - 1] = job.keys
        stretch(&job.k, &shape)
        shape.dims[last] = job.width
        stretch(&job.v, &shape)
        return DONE

    cdef void run_blocks(self, const Job* job, Tasks* tasks, int thread, float* memory) noexcept nogil:
        cdef Tensor keys, values
        cdef int64_t block = claim(tasks, thread), head, packed_head = -1
        while block >= 0:
            head = block // job.blocks
            if head // self.group != packed_head:
                packed_head = head // self.group
                keys, values = matrix_of(&job.k, packed_head), matrix_of(&job.v, packed_head)
                if job.keys_size:
                    swap_axes(&keys, 0, 1)
                    pack(self.tiles, memory, job.keys, 0, &keys)
                    keys.data = <char*>memory
                if job.values_size:
                    pack(self.tiles, memory + job.keys_size, job.width, 0, &values)
                    values.data, values.strides[0] = <char*>(memory + job.keys_size), 0
            self.attend(job, head, part_of(job.queries, block % job.blocks, job.blocks, 6), &keys,
                        &values, memory + job.keys_size + job.values_size)
            block = claim(tasks, thread)

    cdef void attend(self, const Job* job, int64_t head, Range rows, const Tensor* keys,
                     const Tensor* values, float* scores) noexcept nogil:
        cdef int across = job.y.rank - 2
        cdef int64_t q_row = job.q.strides[across], y_row = job.y.strides[across], i
        cdef const float* q = <float*>job.q.data + offset_of(&job.q, across, head) + rows.start * q_row
        cdef float* y = <float*>job.y.data + offset_of(&job.y, across, head) + rows.start * y_row
        cdef const float* mask = NULL
        cdef float factors[MOST_ROWS]
        cdef float zero = 0
        cdef Product product
        if job.keys_size:
            product = plain_product(scores, job.score_row, q, q_row, <float*>keys.data, rows.size, job.keys, job.depth)
            self.tiles.multiply(&product)
        if job.masked:
            mask = <float*>job.mask.data + offset_of(&job.mask, across, head) + rows.start * job.mask.strides[across]
        for i in range(rows.size):
            if not job.keys_size:
                self.tiles.dot_rows(scores + i * job.score_row, q + i * q_row, <float*>keys.data, keys.strides[0], job.keys, job.depth)
            factors[i] = 1 / self.tiles.exponentiate_scores(scores + i * job.score_row, mask, job.keys, self.scale)
            if self.nan_to_zero and factors[i] != factors[i]:
                memset(scores + i * job.score_row, 0, job.keys * sizeof(float))
                factors[i] = 1
            if job.masked:
                mask += job.mask.strides[across]
        product = plain_product(y, y_row, scores, job.score_row, <float*>values.data, rows.size, job.width, job.keys)
        product.b_row = values.strides[0]
        self.tiles.multiply(&product)
        for i in range(rows.size):
            self.tiles.standardize(y + i * y_row, y + i * y_row, job.width, &zero, factors + i, &zero, 0)


cdef bint make_additive(Call* call, Tensor* mask, int64_t keys) noexcept nogil:
    """Make the mask float32 with whole, contiguous rows, without repeating what is broadcast."""
    cdef const uint8_t* allowed
    cdef int64_t i
    cdef int axis
    if mask.rank == 0:
        insert_axis(mask, 0)
    for axis in range(mask.rank - 1):
        if mask.strides[axis] == 0:
            mask.dims[axis] = 1
    if mask.dims[mask.rank - 1] == 1:
        mask.dims[mask.rank - 1], mask.strides[mask.rank - 1] = keys, 0
    if mask.dtype == FLOAT32:
        return make_rows_contiguous(call, mask)
    if not make_dense(call, mask):
        return False
    allowed, mask.dtype = <uint8_t*>mask.data, FLOAT32
    if not allocate_scratch(call, mask, NULL):
        return False
    for i in range(count(mask)):
        (<float*>mask.data)[i] = 0 if allowed[i] else -INFINITY
    return True
