"""Gather along one axis. The table may be misaligned, so an embedding can stay in its file."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from ..core._copy cimport copy, make_dense
from ..core._costs cimport GATHER_ELEMENT, GATHER_ROW, tasks_for, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, allocate_like, optional_input, scratch,
    shaped_like, share,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    FLOAT32, INT32, INT64, MAX_RANK, UINT8, Tensor, ceil_div, count, insert_axis, item_size,
    merge_axes, normal_axis, offset_of, remove_axis, restrict_axis, span,
)
from ..core._tiles cimport Tiles
from ._views cimport AlongAxis

cdef extern from "rows/bag_tiles.h" nogil:
    ctypedef struct Bags:
        const char* table
        int64_t row_bytes, width
        int64_t size
        double factor

    ctypedef struct BagTiles:
        void sum_bags(float* y, const Bags* bags, const int64_t* rows, int64_t n) noexcept nogil

    const BagTiles* bag_tiles(const Tiles* tiles)

cdef enum:
    TASK_BYTES = 16384
    STRIDED_COST = 8  # Of a row that is read through strides, in rows of a whole transposition.

cdef struct Job:
    const Tensor* x
    char* y
    int axis
    const int64_t* rows
    int64_t n_rows, row_size
    int64_t task_rows, tasks  # For each position of the axes before `axis`.

cdef struct BagJob:
    const BagTiles* tiles
    const Bags* bags
    const int64_t* rows
    float* y
    int64_t count, per_task


cdef class Gather(AlongAxis):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0], indices = call.inputs[1][0]
        cdef Tensor* y = call.outputs
        cdef int64_t* rows = NULL
        cdef int64_t i, stride, n = count(&indices), size, per_task
        cdef Job job
        cdef int axis = normal_axis(self.axis, x.rank)
        if axis < 0 or x.rank - 1 + indices.rank > MAX_RANK:
            return DECLINED
        cdef Status status = read_rows(call, x.dims[axis], &rows)
        if status != DONE:
            return status
        if indices.rank == 0:
            restrict_axis(&x, axis, rows[0], 1)
            remove_axis(&x, axis)
            if axis < x.rank and <size_t>x.data % item_size(x.dtype) == 0:
                share(y, &x)  # As a Slice would; but a last axis would leave it without rows.
                return DONE
            shaped_like(y, &x)
            if not allocate_like(call, y, &x):
                return NO_MEMORY
            copy(call, y, &x)
            return DONE

        shaped_like(y, &x)
        remove_axis(y, axis)
        for i in range(indices.rank):
            insert_axis(y, axis + i)
            y.dims[axis + i] = indices.dims[i]
        if not allocate(call, y):
            return NO_MEMORY
        if count(y) == 0:
            return DONE
        if not (merge_axes(&x, axis + 1, x.rank, &stride) and stride == 1):
            if n * STRIDED_COST <= x.dims[axis] and span(&x, axis + 1, x.rank) > 1:
                gather_strided(call, y, &x, axis, rows, n)
                return DONE
            if not make_dense(call, &x):
                return NO_MEMORY
        size = span(&x, axis + 1, x.rank) * item_size(x.dtype)
        per_task = ceil_div(TASK_BYTES, size)
        job = Job(x=&x, y=y.data, axis=axis, rows=rows, n_rows=n, row_size=size, task_rows=per_task,
                  tasks=ceil_div(n, per_task))
        cdef int threads = threads_for(call, count(y) * (GATHER_ELEMENT + GATHER_ROW / size))
        run_tasks(call, gather_rows, &job, span(&x, 0, axis) * job.tasks, threads)
        return DONE


cdef void gather_strided(Call* call, const Tensor* y, const Tensor* x, int axis,
                         const int64_t* rows, int64_t n) noexcept nogil:
    """A few rows of a table that is not row-major, such as an embedding tied to the logits'."""
    cdef Tensor flat = x[0], source, target
    cdef int64_t i, stride = 1
    flat.data = y.data
    flat.dims[axis] = n
    for i in range(flat.rank - 1, -1, -1):
        flat.strides[i] = stride
        stride *= flat.dims[i]
    for i in range(n):
        source = x[0]
        target = flat
        restrict_axis(&source, axis, rows[i], 1)
        restrict_axis(&target, axis, i, 1)
        copy(call, &target, &source)


cdef bint gather_rows(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t outer = task // job.tasks, first = task % job.tasks * job.task_rows
    cdef int64_t item = item_size(job.x.dtype)
    copy_rows(job.y + (outer * job.n_rows + first) * job.row_size,
              job.x.data + offset_of(job.x, job.axis, outer) * item, job.x.strides[job.axis] * item,
              job.rows + first, min(job.task_rows, job.n_rows - first), job.row_size)
    return True


cdef class EmbeddingBag(Step):
    """The sums or means of the rows of a matrix that the indices' last axis lists."""

    cdef const BagTiles* own_tiles
    cdef bint averages

    def __init__(self, bint averages):
        self.own_tiles = bag_tiles(self.tiles)
        self.averages = averages

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0], indices = call.inputs[1][0]
        cdef Tensor* y = call.outputs
        cdef int64_t n = count(&indices), last = indices.rank - 1
        cdef int64_t* rows = NULL
        if x.dtype != FLOAT32 or x.rank != 2 or count(&x) == 0 or last < 0 or n == 0:
            return DECLINED
        cdef Status status = read_rows(call, x.dims[0], &rows)
        if status != DONE:
            return status
        if x.strides[1] != 1 and not make_dense(call, &x):
            return NO_MEMORY
        shaped_like(y, &indices)
        y.dtype = FLOAT32
        y.dims[last] = x.dims[1]
        if not allocate(call, y):
            return NO_MEMORY
        cdef int64_t size = indices.dims[last]
        cdef Bags bags = Bags(table=x.data, row_bytes=x.strides[0] * 4, width=x.dims[1], size=size,
                              factor=1.0 / size if self.averages else 1.0)
        cdef double work = n * (GATHER_ROW + bags.width * GATHER_ELEMENT)
        cdef int threads = threads_for(call, work)
        cdef BagJob job = BagJob(tiles=self.own_tiles, bags=&bags, rows=rows, y=<float*>y.data,
                                 count=n // size,
                                 per_task=ceil_div(n // size, tasks_for(threads, work)))
        run_tasks(call, sum_bags, &job, ceil_div(job.count, job.per_task), threads)
        return DONE


cdef bint sum_bags(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const BagJob* job = <const BagJob*>shared
    cdef int64_t first = task * job.per_task
    job.tiles.sum_bags(job.y + first * job.bags.width, job.bags, job.rows + first * job.bags.size,
                       min(job.per_task, job.count - first))
    return True


cdef class GatherBlocks(Step):
    """Rows of a matrix of packed codes, with a scale and perhaps a zero point for each block."""

    cdef int bits
    cdef int64_t block

    def __init__(self, int bits, int64_t block):
        if bits not in (2, 4, 8) or block < 1:
            raise ValueError("the codes' layout is invalid")
        self.bits = bits
        self.block = block

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* codes = call.inputs[0]
        cdef const Tensor* scales = call.inputs[2]
        cdef const Tensor* zeros = optional_input(call, 3)
        cdef Tensor indices = call.inputs[1][0]
        cdef Tensor* y = call.outputs
        cdef int64_t i, width, blocks, n = count(&indices)
        cdef int64_t* rows = NULL
        if codes.rank != 2 or indices.rank == MAX_RANK:
            return DECLINED
        width = codes.dims[1] * 8 // self.bits
        blocks = ceil_div(width, self.block)
        if codes.dtype != UINT8 or not is_matrix(scales, FLOAT32, codes.dims[0], blocks):
            return DECLINED
        if zeros and not is_matrix(zeros, UINT8, codes.dims[0], ceil_div(blocks * self.bits, 8)):
            return DECLINED
        cdef Status status = read_rows(call, codes.dims[0], &rows)
        if status != DONE:
            return status
        shaped_like(y, &indices)
        y.dtype = FLOAT32
        y.dims[y.rank] = width
        y.rank += 1
        if not allocate(call, y):
            return NO_MEMORY
        for i in range(n):
            self.decode(<float*>y.data + i * width, width, rows[i], codes, scales, zeros)
        return DONE

    cdef void decode(self, float* y, int64_t width, int64_t row, const Tensor* codes,
                     const Tensor* scales, const Tensor* zeros) noexcept nogil:
        cdef int64_t block, j
        cdef int zero = 1 << (self.bits - 1)
        cdef float scale
        for block in range(scales.dims[1]):
            scale = (<float*>scales.data)[row * scales.strides[0] + block * scales.strides[1]]
            if zeros != NULL:
                zero = code_at(zeros, row, block, self.bits)
            for j in range(block * self.block, min((block + 1) * self.block, width)):
                y[j] = (code_at(codes, row, j, self.bits) - zero) * scale


cdef inline bint is_matrix(const Tensor* t, int dtype, int64_t rows, int64_t n) noexcept nogil:
    return t.dtype == dtype and t.rank == 2 and t.dims[0] == rows and t.dims[1] == n


cdef inline int code_at(const Tensor* t, int64_t row, int64_t index, int bits) noexcept nogil:
    cdef int64_t bit = index * bits
    cdef uint8_t byte = (<uint8_t*>t.data)[row * t.strides[0] + (bit >> 3) * t.strides[1]]
    return (byte >> (bit & 7)) & ((1 << bits) - 1)


cdef Status read_rows(Call* call, int64_t limit, int64_t** result) noexcept nogil:
    """The second input's indices, counted from the front, in scratch memory."""
    cdef Tensor indices = call.inputs[1][0]
    cdef int64_t i, row, n = count(&indices)
    if indices.dtype not in (INT32, INT64):
        return DECLINED
    cdef int64_t* rows = <int64_t*>scratch(call, n * sizeof(int64_t))
    if rows == NULL or not make_dense(call, &indices):
        return NO_MEMORY
    for i in range(n):
        row = (<int64_t*>indices.data)[i] if indices.dtype == INT64 else (<int32_t*>indices.data)[i]
        if not -limit <= row < limit:
            return DECLINED
        rows[i] = row + limit if row < 0 else row
    result[0] = rows
    return DONE


cdef void copy_rows(char* y, const char* x, int64_t stride, const int64_t* rows, int64_t n,
                    int64_t size) noexcept nogil:
    cdef int64_t i
    if size == 4:  # A constant size makes each copy one move.
        for i in range(n):
            memcpy(y + i * 4, x + rows[i] * stride, 4)
    else:
        for i in range(n):
            memcpy(y + i * size, x + rows[i] * stride, size)
