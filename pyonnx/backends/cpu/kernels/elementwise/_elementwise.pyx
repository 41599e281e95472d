"""Elementwise operators with broadcasting, alone or as a chain that passes over memory once.

The tensors are cut into pieces that fit the first-level cache, and a small program of flat loops
runs on each piece. An operand that is broadcast or strided is first laid flat in a register, which
is a buffer of one piece, and stays there for as long as the next pieces need the same elements.
One that is stored in 16 bits is widened on its way there, and the result narrowed on its way out.
"""

from libc.stdint cimport int64_t
from libc.string cimport strcmp

from ..core._blocking cimport Range, part_of
from ..core._costs cimport ELEMENT_INSTRUCTION, ELEMENT_PASS, tasks_for, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, allocate_like, can_overwrite,
    fits_memory, scratch, share,
)
from ..core._storage cimport holds_floats, read_floats, stored_as, write_floats, writes_narrow
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    BOOL, FLOAT32, Tensor, count, is_dense, is_stored_narrow, item_size, round_up, same_shape,
    stretch, widen_shape,
)
from ..core._tiles cimport Loop, LoopFunction, Tiles
from ..core._walk cimport Grid, Piece, cut_walk, piece_of, start_of

cdef enum:
    MOST_INPUTS = 12
    MOST_INSTRUCTIONS = 48
    MOST_REGISTERS = MOST_INPUTS + MOST_INSTRUCTIONS
    MOST_TYPINGS = 12
    PIECE = 1024  # Elements.
    TRANSPOSED_WIDTH = 32

cdef struct Instruction:
    const Loop* typings[MOST_TYPINGS]  # The loops of its name, one for each dtype.
    int target, arity
    int operands[3]
    float alpha, beta

cdef struct Job:
    void* step
    Tensor tensors[MOST_INPUTS + 1]  # The output, then the inputs.
    LoopFunction functions[MOST_INSTRUCTIONS]
    Grid grid
    int64_t largest_item  # In bytes, as are the next two.
    int64_t register_size
    int64_t own_size  # Of each thread's registers.
    char* registers
    int64_t parts
    bint infallible  # No loop can fail half-way, so the output may overwrite an input.


cdef class Elementwise(Step):
    """`program` lists (loop, target, operands, alpha, beta), over registers.

    The first registers hold the inputs, and the last instruction gives the output.
    """

    cdef Instruction program[MOST_INSTRUCTIONS]
    cdef public bint keeps_shape  # The other inputs may not enlarge the first.
    cdef public bint takes_numbers  # They must have one element each.
    cdef int length, n_inputs, n_registers
    cdef int64_t read_inputs  # A bit for each. The others only take part in broadcasting.

    def __init__(self, int n_inputs, program):
        cdef Instruction* instruction = self.program
        cdef const Loop* loop
        cdef int found, i
        if n_inputs > MOST_INPUTS or not 0 < len(program) <= MOST_INSTRUCTIONS:
            raise ValueError("the program is empty or too large")
        self.length = len(program)
        self.n_inputs = n_inputs
        for name, instruction.target, operands, instruction.alpha, instruction.beta in program:
            name = name.encode()
            loop = self.tiles.loops
            found = 0
            while loop.name != NULL:
                if strcmp(loop.name, name) == 0:
                    instruction.typings[found] = loop
                    found += 1
                loop += 1
            instruction.arity = len(operands)
            for i in range(instruction.arity):
                instruction.operands[i] = operands[i]
                self.read_inputs |= 1LL << instruction.operands[i]
            self.n_registers = max(self.n_registers, instruction.target + 1)
            instruction += 1

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Job job
        cdef Tensor* y = call.outputs
        cdef int i, threads
        cdef double nanoseconds
        y.rank = 0
        y.dtype = self.choose_loops(call, &job)
        for i in range(self.n_inputs):
            if not widen_shape(y, operand(call, i)):
                return DECLINED
        if y.dtype == 0 or not fits_memory(y):
            return DECLINED
        for i in range(1, call.n_inputs if self.takes_numbers else 0):
            if call.inputs[i] != NULL and count(call.inputs[i]) != 1:
                return DECLINED
        if self.keeps_shape and not same_shape(y, call.inputs[0]):
            return DECLINED
        if y.dtype == FLOAT32:
            y.dtype = stored_as(call, 0)
        if not self.place_output(call, job.infallible and not writes_narrow(call)):
            return NO_MEMORY
        if count(y) == 0:
            return DONE
        job.tensors[0] = y[0]
        for i in range(self.n_inputs):
            job.tensors[i + 1] = operand(call, i)[0]
            stretch(&job.tensors[i + 1], y)
        job.grid = cut_walk(job.tensors, self.n_inputs + 1, PIECE, TRANSPOSED_WIDTH, 1)
        job.register_size = round_up(job.grid.width * job.grid.height * job.largest_item, 64) + 64
        nanoseconds = count(y) * (ELEMENT_PASS + ELEMENT_INSTRUCTION * self.length)
        threads = threads_for(call, nanoseconds)
        job.own_size = (self.n_registers + 1) * job.register_size  # The last changes widths.
        job.registers = <char*>scratch(call, threads * job.own_size)
        if job.registers == NULL:
            return NO_MEMORY
        job.step = <void*>self
        job.parts = tasks_for(threads, nanoseconds)
        return DONE if run_tasks(call, run_part, &job, job.parts, threads) else DECLINED

    cdef int choose_loops(self, const Call* call, Job* job) noexcept nogil:
        """Gives the output's dtype, or 0 if some loop lacks the dtypes that reach it."""
        cdef int dtypes[MOST_REGISTERS]
        cdef const Instruction* instruction = self.program
        cdef const Loop* loop
        cdef int i, typing, k
        job.largest_item = 1
        job.infallible = True
        for i in range(self.n_inputs):
            dtypes[i] = FLOAT32 if holds_floats(operand(call, i)) else operand(call, i).dtype
            job.largest_item = max(job.largest_item, item_size(dtypes[i]))
        for i in range(self.length):
            instruction = &self.program[i]
            for typing in range(MOST_TYPINGS):
                loop = instruction.typings[typing]
                if loop == NULL:
                    return 0
                for k in range(instruction.arity):
                    if loop.operands[k] != dtypes[instruction.operands[k]]:
                        break
                else:
                    break
            job.functions[i] = loop.function
            dtypes[instruction.target] = loop.result
            job.largest_item = max(job.largest_item, item_size(loop.result))
            job.infallible &= loop.result == FLOAT32 or loop.result == BOOL
        return dtypes[instruction.target]

    cdef bint place_output(self, Call* call, bint may_overwrite) noexcept nogil:
        """Follow the largest input's memory order, preferring one that a convolution left."""
        cdef Tensor* y = call.outputs
        cdef const Tensor* x
        cdef Tensor like
        cdef int i, leader = 0
        for i in range(self.n_inputs):
            x = operand(call, i)
            if count(x) + (not is_dense(x)) > count(operand(call, leader)):
                leader = i
        if call.escapes:
            return allocate(call, y)
        like = operand(call, leader)[0]
        stretch(&like, y)
        for i in range(self.n_inputs):
            x = operand(call, i)
            if (may_overwrite and x.dtype == y.dtype and same_shape(x, y) and can_overwrite(call, i)
                    and is_dense(x) == is_dense(&like)):
                share(y, x)
                return True
        return allocate_like(call, y, &like)

    cdef bint run_pieces(self, const Job* job, int64_t part, char* buffers) noexcept nogil:
        cdef const Tensor* t
        cdef int i, k
        cdef Range pieces = part_of(job.grid.pieces, part, job.parts, 1)
        cdef Piece piece
        cdef int64_t index, n, shape, held_shape = 0
        cdef char* registers[MOST_REGISTERS]
        cdef char* start
        cdef char* held[MOST_INPUTS]  # Where the piece that each input's register holds starts.
        cdef const void* operands[3]
        cdef const Instruction* instruction = self.program
        cdef char* target = NULL
        cdef char* spare = buffers + self.n_registers * job.register_size
        for k in range(self.n_inputs, self.n_registers):
            registers[k] = buffers + k * job.register_size
        for index in range(pieces.start, pieces.start + pieces.size):
            piece = piece_of(job.tensors, &job.grid, index)
            n = piece.rows * piece.columns
            shape = piece.rows * 2 * PIECE + piece.columns  # Both, in one number to compare.
            for k in range(self.n_inputs):
                t = &job.tensors[k + 1]
                registers[k] = start = start_of(t, piece)
                if (self.read_inputs >> k) & 1 and not is_register(t, piece):
                    registers[k] = buffers + k * job.register_size
                    if held_shape != shape or held[k] != start:
                        load(self.tiles, registers[k], t, start, piece, spare)
                    held[k] = start
            held_shape = shape
            t = &job.tensors[0]
            start = start_of(t, piece)
            for i in range(self.length):
                instruction = &self.program[i]
                for k in range(instruction.arity):
                    operands[k] = registers[instruction.operands[k]]
                target = registers[instruction.target]
                if i == self.length - 1 and is_register(t, piece):
                    target = start
                if not job.functions[i](target, operands, n, instruction.alpha, instruction.beta):
                    return False
            if target != start and not store(self.tiles, target, t, start, piece, spare):
                return False
        return True


cdef bint run_part(const void* shared, int64_t part, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    return (<Elementwise>job.step).run_pieces(job, part, job.registers + thread * job.own_size)


cdef inline const Tensor* operand(const Call* call, int index) noexcept nogil:
    """An omitted input is never read, so any other can stand in for it."""
    return call.inputs[index if call.inputs[index] != NULL else 0]


cdef inline bint is_flat(const Tensor* t, Piece piece) noexcept nogil:
    cdef bint rows_touch = piece.rows == 1 or t.strides[t.rank - 2] == piece.columns
    return rows_touch and (piece.columns == 1 or t.strides[t.rank - 1] == 1)


cdef inline bint is_register(const Tensor* t, Piece piece) noexcept nogil:
    """Whether the loops can work on a piece of `t` where it lies."""
    return is_flat(t, piece) and not is_stored_narrow(t.dtype)


cdef inline void load(const Tiles* tiles, char* values, const Tensor* t, char* start, Piece piece,
                      char* spare) noexcept nogil:
    cdef bint is_narrow = is_stored_narrow(t.dtype)
    cdef Tensor flat
    flat.dtype = t.dtype
    flat.data = start
    if not is_flat(t, piece):
        flat.data = spare if is_narrow else values
        tiles.copy_block(flat.data, piece.columns, 1, start, t.strides[t.rank - 2],
                         t.strides[t.rank - 1], piece.rows, piece.columns, item_size(t.dtype))
    if is_narrow:
        read_floats(tiles, &flat, 0, piece.rows * piece.columns, <float*>values)


cdef inline bint store(const Tiles* tiles, char* values, const Tensor* t, char* start, Piece piece,
                       char* spare) noexcept nogil:
    cdef Tensor flat
    flat.dtype = t.dtype
    flat.data = values
    if is_stored_narrow(t.dtype):
        flat.data = start if is_flat(t, piece) else spare
        if not write_floats(tiles, &flat, 0, piece.rows * piece.columns, <float*>values):
            return False
    if flat.data != start:
        tiles.copy_block(start, t.strides[t.rank - 2], t.strides[t.rank - 1], flat.data,
                         piece.columns, 1, piece.rows, piece.columns, item_size(t.dtype))
    return True
