"""LayerNormalization and RMSNormalization, optionally of a sum."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from pyonnx.kernels._copy cimport make_dense
from pyonnx.kernels._rows cimport allocate_or_overwrite, as_matrix, row_of
from pyonnx.kernels._step cimport (
    DECLINED,
    DONE,
    NO_MEMORY,
    Call,
    Status,
    Step,
    all_float32,
    allocate,
    optional_input,
    threads_for,
)
from pyonnx.kernels._tensor cimport Tensor, count, narrow, normal_axis, stretch, widen_shape
from pyonnx.kernels._tiles cimport LoopFunction, float_loop

cdef struct Job:
    Tensor terms[2]
    const float* scale
    const float* bias
    float* y
    float* total


cdef class LayerNorm(Step):
    """Inputs: x, a second term if it `adds`, scale and bias. The sum is then the second output."""

    cdef int64_t axis
    cdef float epsilon
    cdef bint centred
    cdef int n_terms
    cdef LoopFunction add

    def __init__(self, int64_t axis, float epsilon, bint centred, bint adds):
        self.axis, self.epsilon, self.centred, self.n_terms = axis, epsilon, centred, 1 + adds
        self.add = float_loop(self.tiles, "add")

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        cdef Status status
        cdef int64_t row
        cdef int i, axis
        cdef Job job
        y[0] = call.inputs[0][0]
        y.buffer = NULL
        if not all_float32(call) or not widen_shape(y, call.inputs[self.n_terms - 1]):
            return DECLINED
        axis = normal_axis(self.axis, y.rank)
        if axis < 0 or count(y) == 0:
            return DECLINED
        status = read_parameter(call, self.n_terms, axis, &job.scale)
        if status == DONE:
            status = read_parameter(call, self.n_terms + 1, axis, &job.bias)
        if status != DONE:
            return status
        for i in range(self.n_terms):
            job.terms[i] = call.inputs[i][0]
            stretch(&job.terms[i], y)
            if not as_matrix(call, &job.terms[i], axis):
                return NO_MEMORY
        if call.n_outputs > 1:
            y[1] = y[0]
            if not allocate(call, y + 1):
                return NO_MEMORY
        if not allocate_or_overwrite(call, y, 0):
            return NO_MEMORY
        job.y, job.total = <float*>y.data, <float*>y[call.n_outputs - 1].data
        for row in prange(job.terms.dims[0], num_threads=threads_for(call, 0.3 * count(y)),
                          schedule="static"):
            self.normalize(&job, row)
        return DONE

    cdef void normalize(self, const Job* job, int64_t row) noexcept nogil:
        cdef int64_t n = job.terms.dims[1]
        cdef const float* x = row_of(job.terms, row)
        cdef const void* operands[2]
        if self.n_terms == 2:
            operands[0], operands[1] = x, row_of(job.terms + 1, row)
            x = job.total + row * n
            self.add(<float*>x, operands, n, 0, 0)
        self.tiles.normalize_row(job.y + row * n, x, n, job.scale, job.bias, self.epsilon, self.centred)


cdef Status read_parameter(Call* call, int index, int axis, const float** values) noexcept nogil:
    """One value for each element of a row. Declines a parameter that varies between rows."""
    cdef Tensor parameter, row = call.outputs[0]
    cdef int i
    values[0] = NULL
    if optional_input(call, index) == NULL:
        return DONE
    parameter = call.inputs[index][0]
    for i in range(axis):
        narrow(&row, i, 0, 1)
    if not stretch(&parameter, &row):
        return DECLINED
    if not make_dense(call, &parameter):
        return NO_MEMORY
    values[0] = <float*>parameter.data
    return DONE
