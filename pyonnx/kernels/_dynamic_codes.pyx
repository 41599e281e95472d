"""DynamicQuantizeLinear: one pass finds the range, and another makes the codes."""

from cython.parallel cimport prange
from libc.math cimport fmaxf, fminf, rintf
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport strcmp

from pyonnx.kernels._blocking cimport Range, part_of
from pyonnx.kernels._copy cimport rearrange
from pyonnx.kernels._dots cimport dots_of
from pyonnx.kernels._step cimport (
    DECLINED,
    DONE,
    NO_MEMORY,
    Call,
    Status,
    Step,
    allocate,
    allocate_ordered,
    scratch,
    threads_for,
)
from pyonnx.kernels._tensor cimport (
    FLOAT32,
    MAX_RANK,
    UINT8,
    Tensor,
    count,
    memory_order,
    same_layout,
)
from pyonnx.kernels._tiles cimport Loop, LoopFunction, Tiles


cdef class DynamicQuantize(Step):
    """The codes lie in memory as the input does."""

    cdef LoopFunction quantize

    def __init__(self):
        cdef const Loop* loop = self.tiles.loops
        while loop.name != NULL and strcmp(loop.name, "quantize_uint8") != 0:
            loop += 1
        self.quantize = loop.function

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int order[MAX_RANK]
        cdef int64_t n = count(&x)
        cdef int part, threads = threads_for(call, 0.15 * n)
        cdef float bounds[2]
        cdef float scale, zero_point
        cdef float* partial
        if x.dtype != FLOAT32 or call.n_outputs != 3:
            return DECLINED
        memory_order(&x, order)
        y[0] = x
        y[0].dtype, y[1].dtype, y[2].dtype, y[1].rank, y[2].rank = UINT8, FLOAT32, UINT8, 0, 0
        if not allocate_ordered(call, y, order):
            return NO_MEMORY
        if not (allocate(call, y + 1) and allocate(call, y + 2)):
            return NO_MEMORY
        partial = <float*>scratch(call, 2 * threads * sizeof(float))
        if partial == NULL or not (same_layout(&x, y) or rearrange(call, &x, order)):
            return NO_MEMORY

        for part in prange(threads, num_threads=threads, schedule="static"):
            find_bounds(self.tiles, partial + 2 * part, <float*>x.data,
                        part_of(n, part, threads, 64))
        dots_of(self.tiles).find_bounds(bounds, partial, 2 * threads)
        scale = 1 if bounds[0] == bounds[1] else (bounds[1] - bounds[0]) / <float>255
        zero_point = fminf(fmaxf(rintf(-bounds[0] / scale), 0), 255)
        (<float*>y[1].data)[0], (<uint8_t*>y[2].data)[0] = scale, <uint8_t>zero_point
        for part in prange(threads, num_threads=threads, schedule="static"):
            make_codes(self.quantize, y.data, <float*>x.data, part_of(n, part, threads, 64), scale,
                       zero_point)
        return DONE


cdef void find_bounds(const Tiles* tiles, float* bounds, const float* x, Range part) noexcept nogil:
    dots_of(tiles).find_bounds(bounds, x + part.start, part.size)


cdef void make_codes(LoopFunction quantize, char* y, const float* x, Range part, float scale,
                     float zero_point) noexcept nogil:
    cdef const void* operand = x + part.start
    quantize(y + part.start, &operand, part.size, scale, zero_point)
