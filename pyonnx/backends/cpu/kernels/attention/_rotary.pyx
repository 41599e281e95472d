"""Rotary position embedding."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ..core._copy cimport make_dense
from ..core._costs cimport ROTARY_ELEMENT, threads_for
from ..core._rows cimport make_rows_contiguous, row_of, row_offset
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, optional_input, shaped_like,
)
from ..core._storage cimport (
    Stages, make_stages, place_floats, read_floats, stage, stored_as, takes_floats, write_floats,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, INT64, Tensor, count, same_shape, stretch, swap_axes
from ..core._tiles cimport Tiles
from ._heads cimport split_heads

cdef struct Rotation:
    const Tiles* tiles
    Tensor operands[3]  # The input, the cosines and the sines.
    const Tensor* y
    Stages stages


cdef class Rotary(Step):
    """Rotates the two halves of the last axis, by tables that broadcast to the input."""

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        cdef int64_t n
        cdef Rotation job
        cdef int i, threads = threads_for(call, ROTARY_ELEMENT * count(call.inputs[0]))
        shaped_like(y, call.inputs[0])
        y.dtype = stored_as(call, 0)
        if not takes_floats(call, 1) or y.rank == 0 or count(y) == 0 or y.dims[y.rank - 1] % 2:
            return DECLINED
        for i in range(3):
            job.operands[i] = call.inputs[i][0]
            if not stretch(&job.operands[i], y):
                return DECLINED
            if not make_rows_contiguous(call, &job.operands[i]):
                return NO_MEMORY
        n = y.dims[y.rank - 1]
        if not allocate(call, y) or not make_stages(call, &job.stages, threads, 2, n):
            return NO_MEMORY
        job.tiles = self.tiles
        job.y = y
        return DONE if run_tasks(call, rotate_row, &job, count(y) // n, threads) else DECLINED


cdef bint rotate_row(const void* shared, int64_t row, int thread) noexcept nogil:
    cdef const Rotation* job = <const Rotation*>shared
    cdef int64_t n = job.y.dims[job.y.rank - 1]
    cdef const float* x = read_floats(job.tiles, job.operands, row_offset(job.operands, row), n,
                                      stage(&job.stages, thread, 0))
    cdef float* rotated = place_floats(job.y, row * n, stage(&job.stages, thread, 1))
    job.tiles.rotate_row(rotated, x, row_of(job.operands + 1, row), row_of(job.operands + 2, row),
                         n // 2, n // 2)
    return write_floats(job.tiles, job.y, row * n, n, rotated)


cdef struct Lookup:
    void* step
    Tensor x, y  # [batch, length, heads, size]
    Tensor cos, sin
    Tensor positions  # [batch, length], unless they count on from `first`.
    int64_t first


cdef class RotaryEmbedding(Step):
    """Looks up each token's angles by its position. `heads` and `width` are 0 if not given.

    The Microsoft operator has the positions as its second input, where one alone is that of the
    first token, and can do without `heads`.
    """

    cdef int64_t heads, width
    cdef bint interleaved, microsoft

    def __init__(self, int64_t heads, int64_t width, bint interleaved, bint microsoft):
        self.heads = heads
        self.width = width
        self.interleaved = interleaved
        self.microsoft = microsoft

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Lookup job
        cdef Tensor* y = call.outputs
        cdef int64_t heads = self.heads
        cdef const Tensor* positions = optional_input(call, 1 if self.microsoft else 3)
        job.x = call.inputs[0][0]
        job.cos = call.inputs[1 + self.microsoft][0]
        job.sin = call.inputs[2 + self.microsoft][0]
        if positions == NULL or not fits_lookup(&job, positions):
            return DECLINED
        shaped_like(y, &job.x)
        job.positions = positions[0]
        if not (
            allocate(call, y) and make_dense(call, &job.positions)
            and make_rows_contiguous(call, &job.x)
            and make_rows_contiguous(call, &job.cos) and make_rows_contiguous(call, &job.sin)
        ):
            return NO_MEMORY
        job.y = y[0]
        if heads == 0 and self.microsoft:
            heads = y.dims[y.rank - 1] // (2 * job.cos.dims[1])
        if y.rank == 3 and not (split_heads(&job.x, heads) and split_heads(&job.y, heads)):
            return DECLINED
        swap_axes(&job.x, 1, 2)
        swap_axes(&job.y, 1, 2)
        cdef int64_t width = self.width or job.x.dims[3]
        if width != 2 * job.cos.dims[1] or width > job.x.dims[3] or not self.check_positions(&job):
            return DECLINED
        job.step = <void*>self
        cdef int threads = threads_for(call, ROTARY_ELEMENT * count(y))
        run_tasks(call, run_token, &job, job.x.dims[0] * job.x.dims[1], threads)
        return DONE

    cdef bint check_positions(self, Lookup* job) noexcept nogil:
        """Whether all are in the tables. Sets `first`, to -1 if each token has its own."""
        cdef const int64_t* listed = <int64_t*>job.positions.data
        cdef Tensor tokens = job.x
        cdef int64_t i, rows = job.cos.dims[0]
        tokens.rank = 2
        job.first = -1
        if job.positions.rank < 2:
            if not self.microsoft or count(&job.positions) != 1:
                return False
            job.first = listed[0]
            return 0 <= job.first <= rows - tokens.dims[1]
        for i in range(count(&job.positions)):
            if not 0 <= listed[i] < rows:
                return False
        return stretch(&job.positions, &tokens)

    cdef void rotate_token(self, const Lookup* job, int64_t token) noexcept nogil:
        cdef int64_t batch = token // job.x.dims[1], index = token % job.x.dims[1]
        cdef int64_t _, i, half = job.cos.dims[1], position = job.first + index
        if job.first < 0:
            position = (<int64_t*>job.positions.data)[
                batch * job.positions.strides[0] + index * job.positions.strides[1]
            ]
        cdef const float* cos = row_of(&job.cos, position)
        cdef const float* sin = row_of(&job.sin, position)
        cdef const float* x = row_of(&job.x, token * job.x.dims[2])
        cdef float* y = row_of(&job.y, token * job.x.dims[2])
        for _ in range(job.x.dims[2]):
            if self.interleaved:
                for i in range(half):
                    y[2 * i] = x[2 * i] * cos[i] - x[2 * i + 1] * sin[i]
                    y[2 * i + 1] = x[2 * i] * sin[i] + x[2 * i + 1] * cos[i]
            else:
                self.tiles.rotate_row(y, x, cos, sin, half, 0)
            memcpy(y + 2 * half, x + 2 * half, (job.x.dims[3] - 2 * half) * sizeof(float))
            x += job.x.strides[2]
            y += job.y.strides[2]


cdef bint run_token(const void* shared, int64_t token, int thread) noexcept nogil:
    cdef const Lookup* job = <const Lookup*>shared
    (<RotaryEmbedding>job.step).rotate_token(job, token)
    return True


cdef bint fits_lookup(const Lookup* job, const Tensor* positions) noexcept nogil:
    return (
        job.x.dtype == job.cos.dtype == job.sin.dtype == FLOAT32 and positions.dtype == INT64
        and job.x.rank in (3, 4) and job.cos.rank == 2 and same_shape(&job.cos, &job.sin)
        and count(&job.x) > 0 and count(&job.cos) > 0
    )
