"""RNN, GRU and LSTM with constant weights and the usual activations.

The inputs of all time steps are multiplied at once. The recurrence then runs in tasks of one
direction and some rows of the batch, which never wait for each other.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from ..core._blocking cimport FEWEST_TASK_ROWS, Range, part_of, product_nanoseconds
from ..core._copy cimport copy, make_dense
from ..core._costs cimport tasks_for, threads_for
from ..core._float_mode cimport FLUSHING_MODE
from ..core._rows cimport as_matrix
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, allocate_scratch, bare_call,
    optional_input, scratch,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    FLOAT32, INT32, Tensor, ceil_div, count, move_axis, same_shape, swap_axes,
)
from ..core._tiles cimport LoopFunction, Product, float_loop, plain_product
from ._gemm cimport gemm
from ._packing cimport Packed

cdef enum:  # Positions among the inputs.
    LENGTHS = 4
    INITIAL_STATES = 5

cdef enum:
    FEWEST_THREAD_ROWS = 4  # Of the batch, since each task reads all of its direction's weights.

cdef enum Cell:
    PLAIN
    GRU_RESET_BEFORE
    GRU_RESET_AFTER
    LSTM

cdef struct Job:
    void* step
    int64_t steps, batch, parts
    const int32_t* lengths
    float* from_input  # [direction, step, row, gates]
    float* from_state  # [direction, row, gates], and as many rows of reset states after that.
    float* y  # [step, direction, row, hidden]
    float* h  # [direction, row, hidden]
    float* c  # Likewise: the cells of an LSTM.


cdef class Recurrent(Step):
    """Weights have a group for each direction.

    `candidate_weights` are those of a GRU's third gate if its reset comes before the product, and
    `state_weights` are then the other two's. `biases` is float32 [direction, 2, gates].
    """

    cdef Cell cell
    cdef Packed input_weights, state_weights, candidate_weights
    cdef bytes biases
    cdef const float* bias
    cdef int64_t directions, hidden, gates
    cdef bint reverse, batch_first
    cdef LoopFunction tanh

    def __init__(self, Packed input_weights not None, Packed state_weights not None,
                 Packed candidate_weights, biases, bint reverse, bint batch_first):
        self.input_weights = input_weights
        self.state_weights = state_weights
        self.candidate_weights = candidate_weights
        self.reverse = reverse
        self.batch_first = batch_first
        self.directions = input_weights.groups
        self.hidden = state_weights.k
        self.gates = input_weights.n
        gru = GRU_RESET_BEFORE if candidate_weights else GRU_RESET_AFTER
        self.cell = {1: PLAIN, 3: gru, 4: LSTM}[self.gates // self.hidden]
        self.biases = biases.tobytes()
        self.tanh = float_loop(self.tiles, "tanh")
        self.bias = <float*><char*>self.biases
        self.mode = FLUSHING_MODE

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Job job
        cdef Product product
        cdef int64_t direction, rows
        cdef int threads
        cdef double nanoseconds
        cdef Status status
        if x.dtype != FLOAT32 or x.rank != 3 or x.dims[2] != self.input_weights.k:
            return DECLINED
        if self.batch_first:
            swap_axes(&x, 0, 1)
        job.steps = x.dims[0]
        job.batch = x.dims[1]
        rows = x.dims[0] * x.dims[1]
        status = self.prepare(call, &job)
        if status != DONE:
            return status
        job.from_input = <float*>scratch(call, self.directions * rows * self.gates * sizeof(float))
        job.from_state = <float*>scratch(
            call, 2 * self.directions * job.batch * self.gates * sizeof(float)
        )
        if job.from_input == NULL or job.from_state == NULL or not as_matrix(call, &x, 2):
            return NO_MEMORY
        for direction in range(self.directions):
            product = self.gate_product(
                self.input_weights, direction, job.from_input + direction * rows * self.gates,
                <float*>x.data, x.strides[0], rows, self.bias + 2 * direction * self.gates,
            )
            gemm(call, &product)

        nanoseconds = self.directions * job.steps * product_nanoseconds(
            self.tiles, job.batch, self.gates, self.hidden
        )
        threads = threads_for(call, nanoseconds)
        job.parts = max(
            min(ceil_div(threads, self.directions), ceil_div(job.batch, FEWEST_THREAD_ROWS)),
            min(tasks_for(threads, nanoseconds) // self.directions,
                job.batch // FEWEST_TASK_ROWS // threads * threads),
        )
        job.step = <void*>self
        if self.directions * job.parts == 1:
            self.recur(call, &job, 0, Range(0, job.batch))
        else:
            run_tasks(call, recur_part, &job, self.directions * job.parts, threads)
        call.flops = 2.0 * self.directions * rows * self.gates * (x.dims[1] + self.hidden)
        return DONE

    cdef Status prepare(self, Call* call, Job* job) noexcept nogil:
        """Read the lengths, and allocate the outputs with the states at their initial values."""
        cdef Tensor state, given
        cdef Tensor* y = call.outputs
        cdef float* states[2]
        cdef int64_t i, size = self.directions * job.batch * self.hidden * sizeof(float)
        job.lengths = NULL
        if optional_input(call, LENGTHS) != NULL:
            given = call.inputs[LENGTHS][0]
            if given.dtype != INT32 or given.rank != 1 or count(&given) != job.batch:
                return DECLINED
            if not make_dense(call, &given):
                return NO_MEMORY
            job.lengths = <int32_t*>given.data
            for i in range(job.batch):
                if not 0 <= job.lengths[i] <= job.steps:
                    return DECLINED
        y.dtype = FLOAT32
        y.rank = 4
        y.dims[0], y.dims[1] = job.steps, self.directions
        y.dims[2], y.dims[3] = job.batch, self.hidden
        if not allocate(call, y):
            return NO_MEMORY
        for i in range(2):
            state.dtype = FLOAT32
            state.rank = 3
            state.dims[0], state.dims[1], state.dims[2] = self.directions, job.batch, self.hidden
            if not (allocate(call, &state)
                    if i + 1 < call.n_outputs else allocate_scratch(call, &state, NULL)):
                return NO_MEMORY
            states[i] = <float*>memset(state.data, 0, size)
            if self.batch_first:
                swap_axes(&state, 0, 1)
            if i + 1 < call.n_outputs:
                y[i + 1] = state
            if optional_input(call, INITIAL_STATES + i) != NULL:
                given = call.inputs[INITIAL_STATES + i][0]
                if given.dtype != FLOAT32 or not same_shape(&given, &state):
                    return DECLINED
                copy(call, &state, &given)
        job.y = <float*>y.data
        job.h = states[0]
        job.c = states[1]
        if self.batch_first:
            move_axis(y, 2, 0)
        return DONE

    cdef void recur(self, Call* call, const Job* job, int64_t direction,
                    Range rows) noexcept nogil:
        """Take some rows of the batch through all time steps. An empty sequence ends in zeros."""
        cdef int64_t n = self.hidden, gates = self.gates, first = direction * job.batch + rows.start
        cdef int64_t i, step, row, size = n * sizeof(float)
        cdef float* h = job.h + first * n
        cdef float* c = job.c + first * n
        cdef float* from_state = job.from_state + first * gates
        cdef float* reset = from_state + self.directions * job.batch * gates
        cdef const float* bias = self.bias + (2 * direction + 1) * gates
        cdef const float* from_input
        cdef float* y
        cdef Product product
        for i in range(job.steps):
            step = job.steps - 1 - i if direction == 1 or self.reverse else i
            from_input = job.from_input + ((direction * job.steps + step) * job.batch
                                           + rows.start) * gates
            y = job.y + (step * self.directions * job.batch + first) * n
            product = self.gate_product(self.state_weights, direction, from_state, h, n, rows.size,
                                        bias)
            if self.cell in (PLAIN, LSTM):
                product.epilogue.residual = from_input
            gemm(call, &product)
            if self.cell == GRU_RESET_BEFORE:
                for row in range(rows.size):
                    self.tiles.gru_reset(reset + row * gates, h + row * n, from_input + row * gates,
                                         from_state + row * gates, n)
                product = self.gate_product(self.candidate_weights, direction, from_state + 2 * n,
                                            reset, gates, rows.size, bias + 2 * n)
                gemm(call, &product)
            for row in range(rows.size):
                if job.lengths != NULL and step >= job.lengths[rows.start + row]:
                    memset(y + row * n, 0, size)
                else:
                    self.update(h + row * n, c + row * n, from_input + row * gates,
                                from_state + row * gates)
                    memcpy(y + row * n, h + row * n, size)
        for row in range(rows.size):
            if job.steps == 0 or (job.lengths != NULL and job.lengths[rows.start + row] == 0):
                memset(h + row * n, 0, size)
                memset(c + row * n, 0, size)

    cdef Product gate_product(self, Packed weights, int64_t direction, float* gates, const float* h,
                              int64_t h_row, int64_t rows, const float* bias) noexcept nogil:
        cdef const float* b = weights.data + direction * weights.group_stride
        cdef Product product = plain_product(
            gates, self.gates, h, h_row, b, rows, weights.n, weights.k
        )
        product.epilogue.bias = bias
        product.encoding = weights.encoding
        return product

    cdef void update(self, float* h, float* c, const float* from_input,
                     const float* from_state) noexcept nogil:
        if self.cell == LSTM:
            self.tiles.lstm_cell(h, c, from_state, self.hidden)
        elif self.cell == PLAIN:
            self.tanh(h, <const void**>&from_state, self.hidden, 0, 0)
        else:
            self.tiles.gru_cell(h, from_input, from_state, self.hidden,
                                self.cell == GRU_RESET_AFTER)


cdef bint recur_part(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef Call alone = bare_call((<Recurrent>job.step).tiles, 1)
    (<Recurrent>job.step).recur(&alone, job, task // job.parts,
                                part_of(job.batch, task % job.parts, job.parts, 1))
    return True
