"""Products of rows rounded to int8 with 4-bit blocks. block_dot_tiles.h has the contracts."""

from libc.stdint cimport int64_t

from ..core._blocking cimport Blocking, block_products, count_tasks
from ..core._costs cimport DOT_SPEEDUP
from ..core._step cimport Call, Private, own_part, private_scratch
from ..core._team cimport Tasks, claim, run_work
from ..core._tensor cimport ceil_div
from ..core._tiles cimport STORED_BLOCKS, Product, Tiles
from ._dot_packing cimport Kernel
from ._dots cimport DotKernel
from ._gemm cimport PackedMatMul, block_of
from ._packing cimport Packed

cdef extern from "matmul/block_dot_tiles.h" nogil:
    ctypedef struct BlockDotTiles:
        void round_rows(char* rows, const Product* product) noexcept nogil
        void multiply(const Product* product, const char* rows,
                      const DotKernel* kernel) noexcept nogil

    const BlockDotTiles* block_dot_tiles(const Tiles* tiles)
    int64_t rounded_row_bytes(const Product* product)

cdef struct Job:
    const Tiles* tiles
    const BlockDotTiles* dots
    const Product* product
    const DotKernel* kernel
    Blocking blocking
    Private rows


cdef class BlockDotMatMul(PackedMatMul):
    """On the instructions of a kernel that multiplies bytes. All give the same results."""

    cdef const BlockDotTiles* dots
    cdef const DotKernel* kernel

    def __init__(self, Packed weights not None, Kernel kernel not None):
        if weights.encoding.storage != STORED_BLOCKS or weights.encoding.bits != 4:
            raise ValueError("the weights must be blocks of 4 bits")
        if not kernel.multiplies_bytes:
            raise ValueError("the kernel must multiply bytes")
        PackedMatMul.__init__(self, weights)
        self.dots = block_dot_tiles(self.tiles)
        self.kernel = kernel.described

    cdef bint multiply(self, Call* call, const Product* product) noexcept nogil:
        cdef Job job
        cdef int64_t height
        if product.m == 0 or product.n == 0:
            return True
        job.tiles, job.dots = call.tiles, self.dots
        job.product = product
        job.kernel = self.kernel
        job.blocking = block_products(call, 1, product.m, product.n, product.depth // DOT_SPEEDUP)
        height = ceil_div(product.m, job.blocking.down)
        job.rows = private_scratch(call, job.blocking.threads, height * rounded_row_bytes(product))
        if job.rows.start == NULL:
            return False
        run_work(call, multiply_tasks, &job, count_tasks(job.blocking), job.blocking.threads)
        return True


cdef void multiply_tasks(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    """Successive tasks mostly share their rows of A, which are then rounded once."""
    cdef const Job* job = <const Job*>shared
    cdef char* rows = <char*>own_part(job.rows, thread)
    cdef int64_t task = claim(tasks, thread), rounded = -1, band
    cdef Product block
    while task >= 0:
        block = block_of(job.tiles, job.product, job.blocking, task)
        band = task // job.blocking.slices % job.blocking.down
        if band != rounded:
            job.dots.round_rows(rows, &block)
            rounded = band
        job.dots.multiply(&block, rows, job.kernel)
        task = claim(tasks, thread)
