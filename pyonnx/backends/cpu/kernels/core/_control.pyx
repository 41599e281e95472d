"""If, Loop and Scan, for subgraphs that are native steps throughout.

They write to none of their inputs. So if a step within declines, they decline too, and the NumPy
form starts over. From then on they decline at once, as that step would probably do so again.
"""

from array import array

cimport cython
from libc.stdint cimport INT64_MAX, int64_t

from ._arena cimport release
from ._copy cimport copy
from ._frame cimport Plan, Run, execute, find, may_go_on
from ._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, bare_call, scratch, share,
)
from ._storage cimport reads_narrow
from ._tensor cimport (
    BOOL, INT64, MAX_RANK, OPAQUE, Tensor, count, insert_axis, move_axis, normal_axis, read_ints,
    remove_axis, restrict_axis, same_shape,
)

cdef enum:
    FIRST_ROWS = 16  # Of a Loop's scan output, which doubles whenever it is full.

cdef char TRUE = 1


@cython.internal
cdef class Numbers:
    """A list of ints that can be read without the GIL."""

    cdef bytes memory
    cdef const int* at
    cdef int count

    def __init__(self, values):
        self.memory = array("i", values).tobytes()
        self.at = <int*><char*>self.memory
        self.count = len(values)


cdef class Body:
    """A subgraph's Program. It captures the node's inputs from `first_captured` on."""

    cdef Plan plan
    cdef Numbers inputs, outputs
    cdef int n_own, first_captured
    cdef bint has_declined

    def __init__(self, Plan plan not None, inputs, outputs, int first_captured, int n_captured):
        self.plan = plan
        self.inputs = Numbers(inputs)
        self.outputs = Numbers(outputs)
        self.n_own = len(inputs) - n_captured
        self.first_captured = first_captured

    cdef bint open(self, Call* call, Run* run) noexcept nogil:
        """Empty slots, in scratch memory."""
        cdef int i
        run[0] = (<Run*>call)[0]
        run.call = bare_call(call.tiles, 1)
        run.call.arena = call.arena
        run.call.inputs = <const Tensor**>scratch(call, self.plan.widest * sizeof(Tensor*))
        run.instructions = self.plan.instructions
        run.constants = self.plan.constants
        run.slots = <Tensor*>scratch(call, self.plan.n_slots * sizeof(Tensor))
        for i in range(self.plan.n_slots if run.slots != NULL else 0):
            run.slots[i].buffer = NULL
        return run.slots != NULL and run.call.inputs != NULL

    cdef inline Tensor* input(self, Run* run, int index) noexcept nogil:
        return run.slots + self.inputs.at[index]

    cdef inline const Tensor* output(self, Run* run, int index) noexcept nogil:
        return find(run, self.outputs.at[index])

    cdef Status evaluate(self, const Call* call, Run* run) noexcept nogil:
        """Once the inputs that are not captures have been given."""
        cdef int i, index = 0
        cdef Status status
        for i in range(self.n_own, self.inputs.count):
            share(self.input(run, i), call.inputs[self.first_captured + i - self.n_own])
        if not may_go_on(run):  # It may have no steps at all.
            return DECLINED
        status = execute(run, &index, self.plan.n_instructions)
        for i in range(self.outputs.count if status == DONE else 0):
            if self.output(run, i).dtype == OPAQUE:
                status = DECLINED
        if status == DECLINED and may_go_on(run):
            self.has_declined = True
        return status

    cdef void clear(self, Run* run) noexcept nogil:
        cdef int i
        for i in range(self.plan.n_slots):
            release(run.call.arena, run.slots[i].buffer)
            run.slots[i].buffer = NULL


cdef class If(Step):
    cdef Body if_true, if_false

    def __init__(self, Body if_true not None, Body if_false not None):
        self.if_true = if_true
        self.if_false = if_false

    cdef Status run(self, Call* call) noexcept nogil:
        if not is_truth(call.inputs[0]):
            return DECLINED
        if call.inputs[0].data[0]:
            return run_branch(self.if_true, call)
        return run_branch(self.if_false, call)


cdef Status run_branch(Body body, Call* call) noexcept nogil:
    cdef Run run
    cdef Status status
    cdef int i
    if body.has_declined or reads_narrow(call):
        return DECLINED
    if not body.open(call, &run):
        return NO_MEMORY
    status = body.evaluate(call, &run)
    for i in range(call.n_outputs if status == DONE else 0):
        share(call.outputs + i, body.output(&run, i))
    body.clear(&run)
    return status


cdef class Repetition(Step):
    """Between trips, the step's first outputs hold the carried values, and the others the stacks.

    The carried values start at these places: among the node's inputs and the body's, and among
    the body's outputs.
    """

    cdef Body body
    cdef int n_carried, first_input, first_output

    cdef Status start(self, Call* call, Run* run) noexcept nogil:
        cdef int i
        if self.body.has_declined or reads_narrow(call):
            return DECLINED
        for i in range(self.n_carried):
            share(call.outputs + i, call.inputs[self.first_input + i])
        return DONE if self.body.open(call, run) else NO_MEMORY

    cdef Status make_trip(self, Call* call, Run* run) noexcept nogil:
        """The carried values move into the body, which may then overwrite them."""
        cdef Status status
        cdef int i
        for i in range(self.n_carried):
            self.body.input(run, self.first_input + i)[0] = call.outputs[i]
            call.outputs[i].buffer = NULL
        status = self.body.evaluate(call, run)
        for i in range(self.n_carried if status == DONE else 0):
            share(call.outputs + i, self.body.output(run, self.first_output + i))
        return status


cdef class Loop(Repetition):
    """A rank is that of an input of the body; -1 gives the condition the rank of the node's."""

    cdef int counter_rank, condition_rank

    def __init__(self, Body body not None, int n_carried, int counter_rank, int condition_rank):
        self.body = body
        self.n_carried = n_carried
        self.first_input = 2
        self.first_output = 1
        self.counter_rank = counter_rank
        self.condition_rank = condition_rank

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* condition = call.inputs[1]
        cdef int64_t trips = 0, limit = INT64_MAX
        cdef int i, rank = self.condition_rank
        cdef bint goes_on = True
        cdef Status status
        cdef Run run
        if call.inputs[0] != NULL and read_ints(call.inputs[0], &limit, 1) != 1:
            return DECLINED
        if limit < 1 or (condition != NULL and not (is_truth(condition) and condition.data[0])):
            return DECLINED
        if rank < 0:
            rank = 0 if condition == NULL else condition.rank
        status = self.start(call, &run)
        while status == DONE and goes_on and trips < limit:
            status = self.count_trip(&run, trips, rank)
            if status == DONE:
                status = self.make_trip(call, &run)
            if status == DONE and not is_truth(self.body.output(&run, 0)):
                status = DECLINED
            goes_on = status == DONE and self.body.output(&run, 0).data[0]
            for i in range(self.n_carried, call.n_outputs):
                if status == DONE:
                    status = append(call, i, self.body.output(&run, 1 + i), trips, limit)
            self.body.clear(&run)
            trips += 1
        for i in range(self.n_carried, call.n_outputs):
            call.outputs[i].dims[0] = trips
        return status

    cdef Status count_trip(self, Run* run, int64_t trip, int condition_rank) noexcept nogil:
        cdef Tensor* counter = self.body.input(run, 0)
        cdef Tensor* condition = self.body.input(run, 1)
        make_single(condition, BOOL, condition_rank)
        condition.data = &TRUE
        make_single(counter, INT64, self.counter_rank)
        if not allocate(&run.call, counter):
            return NO_MEMORY
        (<int64_t*>counter.data)[0] = trip
        return DONE


cdef class Scan(Repetition):
    """`axes` and `backward` have an entry for each scanned input, and then for each such output."""

    cdef int n_scanned
    cdef Numbers axes, backward

    def __init__(self, Body body not None, int n_carried, int n_scanned, axes, backward):
        self.body = body
        self.n_carried = n_carried
        self.n_scanned = n_scanned
        self.axes = Numbers(axes)
        self.backward = Numbers(backward)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef int64_t trip = 0, trips = self.count_trips(call)
        cdef Status status
        cdef Run run
        cdef int i, axis
        if trips < 1:
            return DECLINED
        status = self.start(call, &run)
        while status == DONE and trip < trips:
            self.give_slices(call, &run, trip, trips)
            status = self.make_trip(call, &run)
            if status == DONE:
                status = self.take_slices(call, &run, trip, trips)
            self.body.clear(&run)
            trip += 1
        for i in range(self.n_carried, call.n_outputs if status == DONE else 0):
            axis = self.axes.at[self.n_scanned + i - self.n_carried]
            axis = normal_axis(axis, call.outputs[i].rank)
            if axis < 0:
                return DECLINED
            move_axis(call.outputs + i, 0, axis)
        return status

    cdef int64_t count_trips(self, const Call* call) noexcept nogil:
        """The length that the scanned inputs share, or -1."""
        cdef const Tensor* x
        cdef int64_t trips = -1
        cdef int i, axis
        for i in range(self.n_scanned):
            x = call.inputs[self.n_carried + i]
            axis = normal_axis(self.axes.at[i], x.rank)
            if axis < 0 or (i > 0 and x.dims[axis] != trips):
                return -1
            trips = x.dims[axis]
        return trips

    cdef void give_slices(self, Call* call, Run* run, int64_t trip, int64_t trips) noexcept nogil:
        cdef Tensor* x
        cdef int i, axis
        for i in range(self.n_scanned):
            x = self.body.input(run, self.n_carried + i)
            share(x, call.inputs[self.n_carried + i])
            axis = normal_axis(self.axes.at[i], x.rank)
            restrict_axis(x, axis, trips - 1 - trip if self.backward.at[i] else trip, 1)
            remove_axis(x, axis)

    cdef Status take_slices(self, Call* call, Run* run, int64_t trip, int64_t trips) noexcept nogil:
        cdef Status status = DONE
        cdef bint backward
        cdef int i
        for i in range(self.n_carried, call.n_outputs):
            backward = self.backward.at[self.n_scanned + i - self.n_carried]
            if status == DONE and trip == 0:
                status = start_stack(call, call.outputs + i, self.body.output(run, i), trips)
            if status == DONE:
                status = put_row(call, call.outputs + i, trips - 1 - trip if backward else trip,
                                 self.body.output(run, i))
        return status


cdef inline bint is_truth(const Tensor* t) noexcept nogil:
    return t.dtype == BOOL and count(t) == 1


cdef void make_single(Tensor* t, int dtype, int rank) noexcept nogil:
    t.dtype = dtype
    t.rank = 0
    while t.rank < rank:
        insert_axis(t, 0)


cdef Status start_stack(Call* call, Tensor* stack, const Tensor* row, int64_t rows) noexcept nogil:
    if row.rank == MAX_RANK:
        return DECLINED
    stack[0] = row[0]
    stack.buffer = NULL
    insert_axis(stack, 0)
    stack.dims[0] = rows
    return DONE if allocate(call, stack) else NO_MEMORY


cdef Status put_row(Call* call, const Tensor* stack, int64_t at, const Tensor* row) noexcept nogil:
    cdef Tensor place = stack[0]
    restrict_axis(&place, 0, at, 1)
    remove_axis(&place, 0)
    if row.dtype != place.dtype or not same_shape(row, &place):
        return DECLINED
    copy(call, &place, row)
    return DONE


cdef Status append(Call* call, int output, const Tensor* row, int64_t rows,
                   int64_t limit) noexcept nogil:
    """Add a row to a stack that has `rows`, and that will never have more than `limit`."""
    cdef Tensor* stack = call.outputs + output
    cdef Tensor full = stack[0], start
    cdef Status status = DONE
    if rows == 0:
        status = start_stack(call, stack, row, min(limit, <int64_t>FIRST_ROWS))
    elif rows == stack.dims[0]:
        stack.dims[0] = min(limit, 2 * rows)
        if allocate(call, stack):
            start = stack[0]
            start.dims[0] = rows
            copy(call, &start, &full)
        else:
            status = NO_MEMORY
        release(call.arena, full.buffer)
    return put_row(call, stack, rows, row) if status == DONE else status
