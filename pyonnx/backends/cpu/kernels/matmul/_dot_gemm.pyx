"""Matrix products on int8 or bfloat16 weights, on all threads."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from ..core._arrays cimport describe
from ..core._blocking cimport Blocking, Range, block_products, columns_of, count_tasks, rows_of
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Private, Status, all_float32, allocate, own_part,
    private_scratch, take,
)
from ..core._team cimport Tasks, claim, run_work
from ..core._tensor cimport (
    FLOAT32, INT32, INT8, UINT8, Tensor, ceil_div, count, insert_axis, offset_of, remove_axis,
    round_up, span,
)
from ..core._tiles cimport STRIP, Tiles
from ._dot_packing cimport DotWeights, Kernel, pack_strip
from ._dots cimport (
    DotCodes, DotKernel, DotMatrix, DotProduct, DotRow, dot_row_bytes, dot_words, dots_of,
    from_column, plain_dot_product, read_zero_point,
)
from ._fused cimport BIAS
from ._gemm cimport MatrixStep, take_stacks

cdef enum:  # Positions among the inputs of a ScaledMatMul.
    A_SCALE = 4
    A_ZERO_POINT = 5

cdef struct Job:  # Products of one size, over the leading axes of `a`.
    const Tiles* tiles
    Tensor a
    DotCodes codes  # The scale and zero point, if `a` holds codes.
    DotMatrix matrix
    const Tensor* b  # What each thread must pack into a matrix of its own, or NULL.
    int32_t b_zero_point
    DotProduct first
    Blocking blocking
    Private workspaces

cdef struct Workspace:  # Of one thread.
    DotRow* rows
    char* encoded
    char* strip
    int32_t* panels
    int32_t* sums
    int32_t* zero_points


cdef class DotMatMul(MatrixStep):
    """Rows of float32, under any leading axes, times one constant matrix."""

    cdef DotWeights weights

    def __init__(self, DotWeights weights not None, bint is_gemm=False, bint transpose_a=False):
        MatrixStep.__init__(self, is_gemm, transpose_a)
        self.weights = weights

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef Status status = self.take_operands(call, &job) if all_float32(call) else DECLINED
        return self.multiply_to_floats(call, &job) if status == DONE else status

    cdef Status take_operands(self, Call* call, Job* job) noexcept nogil:
        job.matrix = self.weights.matrix(0)
        job.b = NULL
        return self.take_rows(call, &job.a, job.matrix.k, job.matrix.n)

    cdef Status multiply_to_floats(self, Call* call, Job* job) noexcept nogil:
        job.first = plain_dot_product(FLOAT32, job.matrix.n)
        cdef Status status = self.open_product(call, job.matrix.n, &job.first.epilogue)
        if status != DONE:
            return status
        return self.close_output(call) if multiply(call, job) else NO_MEMORY


cdef class ScaledMatMul(DotMatMul):
    """Rows of codes, whose scale and zero point come at run time, times a constant matrix."""

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef const Tensor* scale = call.inputs[A_SCALE]
        cdef Status status
        cdef int i
        for i in range(BIAS, A_SCALE + 1):
            if call.inputs[i] != NULL and call.inputs[i].dtype != FLOAT32:
                return DECLINED
        if count(scale) != 1 or not read_zero_point(call, 0, A_ZERO_POINT, &job.codes.zero_point):
            return DECLINED
        job.codes.scale = (<float*>scale.data)[0]
        status = self.take_operands(call, &job)
        return self.multiply_to_floats(call, &job) if status == DONE else status


cdef class IntegerMatMul(DotMatMul):
    """A product of codes: int32 sums, or (sums + offsets) * scales as float32 or as codes.

    `positions` are those of A's zero point, B and B's zero point among the inputs. If `weights`
    is just a Kernel, B is packed as it comes, and `scale` serves all its columns.
    """

    cdef int a_zero_point, b, b_zero_point, dtype
    cdef float scale
    cdef int32_t zero_point
    cdef const int32_t* offsets
    cdef object held_offsets
    cdef const DotKernel* kernel

    def __init__(self, weights not None, positions, dtype, *, float scale=1,
                 offsets=None, int zero_point=0, bint is_gemm=False, bint transpose_a=False):
        cdef Tensor t
        MatrixStep.__init__(self, is_gemm, transpose_a)
        if isinstance(weights, Kernel):
            self.kernel = (<Kernel>weights).described
        else:
            self.weights = weights
        self.a_zero_point, self.b, self.b_zero_point = positions
        self.scale, self.zero_point = scale, zero_point
        describe(np.empty(0, dtype), &t)
        self.dtype = t.dtype
        if self.dtype not in (INT32, FLOAT32, UINT8, INT8):
            raise ValueError("the result must be int32, float32 or 8-bit codes")
        if offsets is not None:
            self.held_offsets = describe(np.full(weights.n, offsets, np.int32), &t)
            self.offsets = <int32_t*>t.data

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef Tensor b
        cdef Status status
        if self.is_gemm and call.inputs[0].rank != 2:  # Unlike Gemm, QGemm takes only matrices.
            return DECLINED
        if not read_zero_point(call, 0, self.a_zero_point, &job.codes.zero_point):
            return DECLINED
        if self.weights is None:
            status = self.take_matrices(call, &job, &b)
        else:
            status = self.take_operands(call, &job)
        if status != DONE:
            return status
        job.codes.scale = self.scale
        job.first = plain_dot_product(self.dtype, job.matrix.n)
        job.first.integer_bias = self.offsets
        job.first.c_zero_point = self.zero_point
        call.outputs.dtype = self.dtype
        return DONE if allocate(call, call.outputs) and multiply(call, &job) else NO_MEMORY

    cdef Status take_matrices(self, Call* call, Job* job, Tensor* b) noexcept nogil:
        """As `take_operands`, for two stacks of matrices that broadcast."""
        cdef Tensor* a = &job.a
        a[0], b[0] = call.inputs[0][0], call.inputs[self.b][0]
        job.b = b
        if a.rank < 2 or b.rank < 2:
            return DECLINED
        if not read_zero_point(call, self.b, self.b_zero_point, &job.b_zero_point):
            return DECLINED
        job.b_zero_point -= 128 if b.dtype == UINT8 else 0
        memset(&job.matrix, 0, sizeof(DotMatrix))
        job.matrix.kernel = self.kernel if self.kernel.unpaired == NULL else self.kernel.unpaired
        job.matrix.k, job.matrix.n = a.dims[a.rank - 1], b.dims[b.rank - 1]
        job.matrix.words = dot_words(self.kernel, job.matrix.k)
        return take_stacks(call, a, b)


cdef bint multiply(Call* call, Job* job) noexcept nogil:
    """Compute the output, which has its memory. False if there is none for scratch."""
    cdef const DotMatrix* b = &job.matrix
    cdef int64_t products = span(&job.a, 0, job.a.rank - 2), m = job.a.dims[job.a.rank - 2]
    cdef Workspace unplaced
    call.flops = 2.0 * count(call.outputs) * b.k
    if count(call.outputs) == 0:
        return True
    job.first.c = call.outputs.data
    job.first.m = m
    # A float32 product of this depth would take about as long.
    job.blocking = block_products(call, products, m, b.n, b.k // b.kernel.speedup)
    job.tiles = call.tiles
    job.workspaces = private_scratch(call, job.blocking.threads, lay_out(job, NULL, &unplaced))
    if job.workspaces.start == NULL:
        return False
    run_work(call, multiply_tasks, job, products * count_tasks(job.blocking), job.blocking.threads)
    return True


cdef int64_t lay_out(const Job* job, char* memory, Workspace* space) noexcept nogil:
    """Place a workspace in `memory`, and give its size."""
    cdef const DotMatrix* b = &job.matrix
    cdef int64_t height = ceil_div(job.first.m, job.blocking.down), size = 0
    cdef int64_t vector = round_up(b.n, STRIP) * sizeof(int32_t)
    space.rows = <DotRow*>take(memory, &size, height * sizeof(DotRow))
    space.encoded = take(memory, &size, height * dot_row_bytes(b.k))
    if job.b != NULL:
        space.strip = take(memory, &size, b.k * STRIP)
        space.panels = <int32_t*>take(memory, &size, b.words * vector)
        space.sums = <int32_t*>take(memory, &size, vector)
        space.zero_points = <int32_t*>take(memory, &size, vector)
    return size


cdef void multiply_tasks(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    """Successive tasks mostly share their rows of A, which are then encoded once."""
    cdef const Job* job = <const Job*>shared
    cdef const Tiles* tiles = job.tiles
    cdef int64_t per_product = count_tasks(job.blocking), task = claim(tasks, thread)
    cdef int64_t index, first_row, packed = -1, encoded = -1
    cdef DotMatrix matrix = job.matrix
    cdef DotProduct block
    cdef Range rows, columns
    cdef Workspace space
    lay_out(job, <char*>own_part(job.workspaces, thread), &space)
    while task >= 0:
        index = task // per_product
        rows = rows_of(job.blocking, task % per_product, job.first.m)
        columns = columns_of(job.blocking, task % per_product, matrix.n, tiles.panel)
        first_row = index * job.first.m + rows.start
        if job.b != NULL and packed != index:
            packed = index
            pack_matrix(tiles, job, index, &space, &matrix)
        if encoded != first_row:
            encoded = first_row
            encode(tiles, job, index, rows, &space, &matrix)
        block = from_column(&job.first, columns.start, first_row * matrix.n + columns.start)
        block.a, block.b = space.rows, &matrix
        block.m, block.column, block.n = rows.size, columns.start, columns.size
        dots_of(tiles).multiply(&block)
        task = claim(tasks, thread)


cdef void encode(const Tiles* tiles, const Job* job, int64_t index, Range rows,
                 const Workspace* space, const DotMatrix* matrix) noexcept nogil:
    cdef const Tensor* a = &job.a
    cdef int64_t row = a.strides[a.rank - 2]
    cdef int64_t offset = offset_of(a, a.rank - 2, index) + rows.start * row
    cdef DotCodes codes = job.codes
    if a.dtype == FLOAT32:
        dots_of(tiles).encode_floats(space.rows, space.encoded, <float*>a.data + offset, row,
                                     rows.size, matrix)
    else:
        codes.type = a.dtype
        codes.m, codes.taps, codes.depth = rows.size, 1, matrix.k
        codes.a, codes.a_row = <uint8_t*>a.data + offset, row
        codes.a_rows = NULL
        dots_of(tiles).encode_codes(space.rows, space.encoded, &codes, matrix)


cdef void pack_matrix(const Tiles* tiles, const Job* job, int64_t index, const Workspace* space,
                      DotMatrix* matrix) noexcept nogil:
    cdef Tensor piece = job.b[0]
    cdef int64_t i
    piece.data += offset_of(&piece, piece.rank - 2, index)
    while piece.rank > 2:
        remove_axis(&piece, 0)
    insert_axis(&piece, 0)
    matrix.panels = space.panels
    matrix.sums = space.sums
    for i in range(ceil_div(matrix.n, STRIP)):
        pack_strip(tiles, matrix, i * STRIP, &piece, 1, 0, space.strip)
    if job.b_zero_point != 0:
        matrix.zero_points = space.zero_points
        for i in range(matrix.n):
            space.zero_points[i] = job.b_zero_point
