"""Matrix products on all threads, with constant weights packed at load or others as they come."""

from libc.stdint cimport int64_t

from ..core._blocking cimport (
    Blocking, Range, block_products, columns_of, count_tasks, product_nanoseconds, rows_of,
)
from ..core._costs cimport SMALL_PRODUCT, threads_for
from ..core._rows cimport as_matrix, make_rows_contiguous, matrix_of
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Private, Status, all_float32, own_part, private_scratch,
    shaped_like,
)
from ..core._team cimport Tasks, claim, run_tasks, run_work
from ..core._tensor cimport (
    Tensor, ceil_div, count, insert_axis, offset_of, remove_axis, restrict_axis, round_up, span,
    stretch, swap_axes, widen_shape,
)
from ..core._tiles cimport Epilogue, Product, Tiles, encoded_floats, plain_product, shifted
from ._fused cimport BIAS, Fused
from ._packing cimport Packed, pack

cdef extern from "matmul/small_tiles.h" nogil:
    enum:
        SMALL_FLOATS

    ctypedef struct SmallTiles:
        void multiply(float* c, int64_t c_row, const float* a, int64_t a_row, const float* b,
                      int64_t b_row, int64_t b_column, int64_t m, int64_t n,
                      int64_t k) noexcept nogil

    const SmallTiles* small_tiles(const Tiles* tiles)

cdef enum:
    PACKED_FLOATS = 65536  # Of B at a time, when it is packed as it comes.
    SHALLOW_DEPTH = 128  # The widest panel then holds SMALL_FLOATS.
    THIN_COLUMNS = 4  # So few are quicker with vectors along the depth,
    THIN_DEPTH = 16  # if that is more than this.
    SHALLOW_ROWS = 256  # In one task, which packs its own columns of B.

cdef struct Single:  # A product whose right operand is packed.
    const Tiles* tiles
    const Product* product
    Blocking blocking

cdef struct Batch:  # Products of one size, whose right operands are not.
    const Tiles* tiles
    const SmallTiles* smalls
    Tensor a, b
    Product first
    Blocking blocking
    Private panels


cdef void gemm(Call* call, const Product* product) noexcept nogil:
    """A product with A in place and B packed."""
    cdef Single job
    if product.m == 0 or product.n == 0:
        return
    job.tiles = call.tiles
    job.product = product
    job.blocking = block_products(call, 1, product.m, product.n, product.depth)
    if count_tasks(job.blocking) == 1:
        call.tiles.multiply(product)
    else:
        run_tasks(call, multiply_block, &job, count_tasks(job.blocking), job.blocking.threads)


cdef bint multiply_block(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Single* job = <const Single*>shared
    cdef Product block = block_of(job.tiles, job.product, job.blocking, task)
    job.tiles.multiply(&block)
    return True


cdef Product block_of(const Tiles* tiles, const Product* whole, Blocking blocking,
                      int64_t task) noexcept nogil:
    cdef Range rows = rows_of(blocking, task, whole.m)
    cdef Range columns = columns_of(blocking, task, whole.n, tiles.panel)
    cdef int64_t offset = rows.start * whole.c_row + columns.start
    cdef Product block = whole[0]
    block.m, block.n = rows.size, columns.size
    block.a += rows.start * whole.a_row
    block.b += encoded_floats(whole.encoding, whole.depth, columns.start)
    block.c += offset
    block.epilogue = shifted(&whole.epilogue, columns.start, offset)
    return block


cdef class MatrixStep(Fused):
    """The shapes of MatMul and Gemm, whatever multiplies them. Gemm's C is a residual."""

    def __init__(self, bint is_gemm, bint transpose_a):
        self.is_gemm = is_gemm
        self.transpose_a = transpose_a
        if is_gemm:
            self.residual_index = BIAS

    cdef Status take_rows(self, Call* call, Tensor* a, int64_t k, int64_t n) noexcept nogil:
        """Make `a` a matrix of the input's rows, and shape its product with one of k by n."""
        a[0] = call.inputs[0][0]
        if self.transpose_a and a.rank > 1:
            swap_axes(a, a.rank - 2, a.rank - 1)
        if a.rank == 0 or a.dims[a.rank - 1] != k:
            return DECLINED
        shaped_like(call.outputs, a)
        call.outputs.dims[a.rank - 1] = n
        return DONE if as_matrix(call, a, a.rank - 1) else NO_MEMORY

    cdef Status open_product(self, Call* call, int64_t n, Epilogue* epilogue) noexcept nogil:
        """As `open_output`, but Gemm's C may not enlarge the result."""
        cdef Status status = self.open_output(call, NULL, n, True, epilogue)
        cdef bint is_enlarged = status == DONE and call.outputs.buffer == NULL
        return DECLINED if self.is_gemm and is_enlarged else status


cdef Status take_stacks(Call* call, Tensor* a, Tensor* b) noexcept nogil:
    """Broadcast two stacks of matrices against each other, and shape their product."""
    cdef Tensor* y = call.outputs
    cdef Tensor shape = b[0]
    cdef int64_t k = a.dims[a.rank - 1], n = b.dims[b.rank - 1]
    shaped_like(y, a)
    y.dims[y.rank - 1] = n
    shape.dims[b.rank - 2] = a.dims[a.rank - 2]
    if b.dims[b.rank - 2] != k or not widen_shape(y, &shape):
        return DECLINED
    if not make_rows_contiguous(call, a):
        return NO_MEMORY
    shape = y[0]
    shape.dims[y.rank - 1] = k
    stretch(a, &shape)
    shape.dims[y.rank - 2], shape.dims[y.rank - 1] = k, n
    stretch(b, &shape)
    return DONE


cdef class PackedMatMul(MatrixStep):
    """Any number of rows, under any leading axes, times one constant matrix."""

    def __init__(self, Packed weights not None, bint is_gemm=False, bint transpose_a=False):
        MatrixStep.__init__(self, is_gemm, transpose_a)
        self.weights = weights

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor a
        cdef Tensor* y = call.outputs
        cdef int64_t k = self.weights.k, n = self.weights.n
        cdef Product product
        cdef Epilogue epilogue
        cdef Status status = self.take_rows(call, &a, k, n) if all_float32(call) else DECLINED
        if status == DONE:
            status = self.open_product(call, n, &epilogue)
        if status != DONE:
            return status
        product = plain_product(<float*>y.data, n, <float*>a.data, a.strides[0],
                                self.weights.data, a.dims[0], n, k)
        product.epilogue = epilogue
        product.encoding = self.weights.encoding
        call.flops = 2.0 * count(y) * k
        return self.close_output(call) if self.multiply(call, &product) else NO_MEMORY

    cdef bint multiply(self, Call* call, const Product* product) noexcept nogil:
        """False if there is no memory for scratch."""
        gemm(call, product)
        return True


cdef class MatMul(MatrixStep):
    """NumPy's matmul, or with `is_gemm` the product of two matrices that may be transposed."""

    cdef bint transpose_b

    def __init__(self, bint is_gemm=False, bint transpose_a=False, bint transpose_b=False):
        MatrixStep.__init__(self, is_gemm, transpose_a)
        self.transpose_b = transpose_b

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Batch batch
        cdef Tensor* a = &batch.a
        cdef Tensor* b = &batch.b
        cdef Tensor* y = call.outputs
        cdef int64_t m, n, k
        cdef Epilogue epilogue
        cdef Status status
        a[0], b[0] = call.inputs[0][0], call.inputs[1][0]
        if not all_float32(call) or a.rank == 0 or b.rank == 0:
            return DECLINED
        if self.is_gemm and not a.rank == b.rank == 2:
            return DECLINED
        if self.transpose_a:
            swap_axes(a, 0, 1)
        if self.transpose_b:
            swap_axes(b, 0, 1)
        if a.rank == 1:
            insert_axis(a, 0)
        if b.rank == 1:
            insert_axis(b, 1)
        m, k, n = a.dims[a.rank - 2], a.dims[a.rank - 1], b.dims[b.rank - 1]
        status = take_stacks(call, a, b)
        if status != DONE:
            return status
        if call.inputs[0].rank == 1:
            remove_axis(y, y.rank - 2)
        if call.inputs[1].rank == 1:
            remove_axis(y, y.rank - 1)
        status = self.open_product(call, n, &epilogue)
        if status != DONE:
            return status
        batch.first = plain_product(<float*>y.data, n, <float*>a.data, a.strides[a.rank - 2], NULL,
                                    m, n, k)
        batch.first.epilogue = epilogue
        if count(y) > 0 and is_shallow(self.tiles, &batch):
            multiply_shallow(call, &batch)
        elif count(y) > 0 and not multiply_batch(call, &batch):
            return NO_MEMORY
        call.flops = 2.0 * count(y) * k
        return self.close_output(call)


cdef bint is_shallow(const Tiles* tiles, const Batch* batch) noexcept nogil:
    """Whether starting and storing the sums is much of the work."""
    cdef const Product* p = &batch.first
    cdef const int64_t* strides = batch.b.strides + batch.b.rank - 2
    if p.epilogue.bias != NULL or p.epilogue.residual != NULL or p.epilogue.activation != NULL:
        return False
    if p.n > tiles.panel and reads_in_place(tiles, p.m, p.n, strides):
        return False
    return (0 < p.depth <= (SHALLOW_DEPTH if p.n > THIN_COLUMNS else THIN_DEPTH)
            and (strides[0] == 1 or strides[1] == 1))


cdef inline bint reads_in_place(const Tiles* tiles, int64_t m, int64_t n,
                                const int64_t* strides) noexcept nogil:
    """Whether B, of these strides, is read just once, and needs no packing for that."""
    return m <= tiles.tile_rows and strides[1] == 1 and strides[0] != 0 and n % tiles.lanes == 0


cdef void multiply_shallow(Call* call, Batch* batch) noexcept nogil:
    cdef const Product* p = &batch.first
    cdef int64_t products = span(&batch.a, 0, batch.a.rank - 2), panel = call.tiles.panel
    cdef double each = SMALL_PRODUCT + product_nanoseconds(call.tiles, p.m, p.n, p.depth)
    cdef int threads = threads_for(call, products * each)
    batch.smalls = small_tiles(call.tiles)
    batch.tiles = call.tiles
    batch.blocking = Blocking(
        threads=threads,
        across=ceil_div(p.n, SMALL_FLOATS // p.depth // panel * panel),
        down=max(ceil_div(p.m, SHALLOW_ROWS), min(ceil_div(threads, products), p.m)),
        slices=1,
    )
    run_tasks(call, multiply_small, batch, products * count_tasks(batch.blocking), threads)


cdef bint multiply_small(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Batch* batch = <const Batch*>shared
    cdef const Product* p = &batch.first
    cdef int leading = batch.b.rank - 2
    cdef const int64_t* strides = batch.b.strides + leading
    cdef int64_t parts = count_tasks(batch.blocking), index = task
    cdef Range rows = Range(0, p.m), columns = Range(0, p.n)
    if parts > 1:  # The divisions would take longer than a tiny product.
        index = task // parts
        rows = rows_of(batch.blocking, task % parts, p.m)
        columns = columns_of(batch.blocking, task % parts, p.n, batch.tiles.panel)
    cdef const float* a = p.a + offset_of(&batch.a, leading, index) + rows.start * p.a_row
    cdef const float* b = <float*>batch.b.data + offset_of(&batch.b, leading, index)
    batch.smalls.multiply(p.c + (index * p.m + rows.start) * p.n + columns.start, p.n, a, p.a_row,
                          b + columns.start * strides[1], strides[0], strides[1], rows.size,
                          columns.size, p.depth)
    return True


cdef bint multiply_batch(Call* call, Batch* batch) noexcept nogil:
    """Each thread packs a strip of B at a time. False if there is no memory for that."""
    cdef const Product* first = &batch.first
    cdef int64_t products = span(&batch.a, 0, batch.a.rank - 2), strip_floats
    cdef Blocking blocking = block_products(call, products, first.m, first.n, first.depth)
    cdef int64_t panels = ceil_div(first.n, call.tiles.panel)
    cdef int64_t strips = ceil_div(first.n * first.depth + 1, PACKED_FLOATS)
    blocking.across = min(round_up(strips, blocking.across * blocking.slices), panels)
    blocking.slices = 1
    batch.blocking = blocking
    strip_floats = ceil_div(panels, blocking.across) * call.tiles.panel * first.depth
    batch.tiles = call.tiles
    batch.panels = private_scratch(call, blocking.threads, strip_floats * sizeof(float))
    if batch.panels.start == NULL:
        return False
    run_work(call, multiply_tasks, batch, products * count_tasks(blocking), blocking.threads)
    return True


cdef void multiply_tasks(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    """Successive tasks mostly share their columns of B, which are then packed once."""
    cdef const Batch* batch = <const Batch*>shared
    cdef const Tiles* tiles = batch.tiles
    cdef float* panels = <float*>own_part(batch.panels, thread)
    cdef int64_t per_product = count_tasks(batch.blocking), task = claim(tasks, thread), offset
    cdef const char* packed = NULL  # Strips of overlapping matrices may differ in width alone.
    cdef int64_t packed_width = 0
    cdef Product product, block
    cdef Tensor b
    cdef Range columns
    while task >= 0:
        product = batch.first
        offset = task // per_product * batch.first.m * batch.first.n
        product.a += offset_of(&batch.a, batch.a.rank - 2, task // per_product)
        product.b = panels
        product.c = product.c + offset
        product.epilogue = shifted(&product.epilogue, 0, offset)
        block = block_of(tiles, &product, batch.blocking, task % per_product)
        columns = columns_of(batch.blocking, task % per_product, product.n, tiles.panel)
        b = matrix_of(&batch.b, task // per_product)
        restrict_axis(&b, 1, columns.start, columns.size)
        if reads_in_place(tiles, product.m, columns.size, b.strides):
            block.b, block.b_row = <float*>b.data, b.strides[0]
        else:
            if b.data != packed or columns.size != packed_width:
                pack(tiles, panels, columns.size, 0, &b)
                packed = b.data
                packed_width = columns.size
            block.b = panels
        tiles.multiply(&block)
        task = claim(tasks, thread)
