"""DynamicQuantizeLinear: one pass finds the range, and another makes the codes."""

from libc.math cimport fmaxf, fminf, rintf
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport strcmp

from ..core._blocking cimport Range, part_of
from ..core._copy cimport rearrange
from ..core._costs cimport QUANTIZE_ELEMENT, tasks_for, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, allocate_ordered, scratch, shaped_like,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, MAX_RANK, UINT8, Tensor, count, memory_order, same_layout
from ..core._tiles cimport Loop, LoopFunction, Tiles
from ._dots cimport dots_of

cdef enum:
    PART_UNIT = 64  # Keeps two tasks from writing codes to one cache line.

cdef struct Job:
    const Tiles* tiles
    LoopFunction quantize
    const float* x
    char* y
    int64_t count, parts
    float* bounds  # Two for each part.
    float scale, zero_point


cdef class DynamicQuantize(Step):
    """The codes lie in memory as the input does."""

    cdef LoopFunction quantize

    def __cinit__(self):
        cdef const Loop* loop = self.tiles.loops
        while loop.name != NULL and strcmp(loop.name, "quantize_uint8") != 0:
            loop += 1
        self.quantize = loop.function

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int order[MAX_RANK]
        cdef int64_t n = count(&x)
        cdef int threads = threads_for(call, QUANTIZE_ELEMENT * n)
        cdef int64_t parts = tasks_for(threads, QUANTIZE_ELEMENT * n)
        cdef float bounds[2]
        cdef float* partial
        cdef Job job
        if x.dtype != FLOAT32 or call.n_outputs != 3:
            return DECLINED
        memory_order(&x, order)
        shaped_like(y, &x)
        y[0].dtype, y[1].dtype, y[2].dtype = UINT8, FLOAT32, UINT8
        y[1].rank = y[2].rank = 0
        if not allocate_ordered(call, y, order):
            return NO_MEMORY
        if not (allocate(call, y + 1) and allocate(call, y + 2)):
            return NO_MEMORY
        partial = <float*>scratch(call, 2 * parts * sizeof(float))
        if partial == NULL or not (same_layout(&x, y) or rearrange(call, &x, order)):
            return NO_MEMORY

        job = Job(tiles=self.tiles, quantize=self.quantize, x=<float*>x.data, y=y.data, count=n,
                  parts=parts, bounds=partial, scale=1, zero_point=0)
        run_tasks(call, find_bounds, &job, parts, threads)
        dots_of(self.tiles).find_bounds(bounds, partial, 2 * parts)
        if bounds[0] != bounds[1]:
            job.scale = (bounds[1] - bounds[0]) / <float>255
        job.zero_point = fminf(fmaxf(rintf(-bounds[0] / job.scale), 0), 255)
        (<float*>y[1].data)[0] = job.scale
        (<uint8_t*>y[2].data)[0] = <uint8_t>job.zero_point
        run_tasks(call, make_codes, &job, parts, threads)
        return DONE


cdef bint find_bounds(const void* shared, int64_t index, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Range part = part_of(job.count, index, job.parts, PART_UNIT)
    dots_of(job.tiles).find_bounds(job.bounds + 2 * index, job.x + part.start, part.size)
    return True


cdef bint make_codes(const void* shared, int64_t index, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Range part = part_of(job.count, index, job.parts, PART_UNIT)
    cdef const void* operand = job.x + part.start
    job.quantize(job.y + part.start, &operand, part.size, job.scale, job.zero_point)
    return True
