"""What sets the calls of a generation apart: a cache that grows in place, and rows left unread.

Both hang on the context that a call runs in. So one Program serves generations and plain runs
alike, subgraphs need nothing handed down, and no feed of a plain run can be taken for a cache.
"""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int64_t

from ..core._arena cimport Context, Room
from ..core._arrays cimport describe
from ..core._step cimport DECLINED, DONE, Call, Status, Step, share
from ..core._tensor cimport Tensor, restrict_axis, same_layout


cdef class CacheContext(Context):
    """A context whose calls may lengthen some of their inputs into the memory that follows them."""

    def __dealloc__(self):
        PyMem_Free(self.arena.rooms)

    def offer(self, list rooms):
        """Each starts with an array, an axis, and a length that the caller keeps memory for."""
        cdef Room* room = <Room*>PyMem_Realloc(self.arena.rooms, (len(rooms) + 1) * sizeof(Room))
        if room == NULL:
            raise MemoryError
        self.arena.rooms = room
        self.arena.n_rooms = 0
        for past, axis, length, _ in rooms:
            describe(past, &room.filled, True)
            room.axis = axis
            room.capacity = length
            room += 1
        self.arena.n_rooms = len(rooms)

    def strays(self, list presents):
        """Which of these, one for each room, are not all of that room."""
        cdef Tensor present
        cdef const Room* room
        cdef int i
        found = []
        for i in range(self.arena.n_rooms):
            room = self.arena.rooms + i
            describe(presents[i], &present, True)
            if not is_in(&present, room) or room.filled.dims[room.axis] != room.capacity:
                found.append(i)
        return found


cdef inline bint is_in(const Tensor* t, const Room* room) noexcept nogil:
    """Whether `t` is all that the room holds."""
    cdef const Tensor* filled = &room.filled
    return t.data == filled.data and t.dtype == filled.dtype and same_layout(t, filled)


cdef bint extend_in_place(Call* call, Tensor* y, const Tensor* x, int axis,
                          int64_t length) noexcept nogil:
    """If `x` is a cache with room for `length`, make `y` that longer view, for the step to fill.

    `x` is then no longer all that its room holds, so a second reader can't extend it too.
    """
    cdef Room* room
    cdef int i
    for i in range(call.arena.n_rooms):
        room = call.arena.rooms + i
        if is_in(x, room) and axis == room.axis and length <= room.capacity:
            room.filled.dims[axis] = length
            share(y, x)
            y.dims = room.filled.dims
            y.strides = room.filled.strides
            return True
    return False


cdef class LastRow(Step):
    """Its input, of which a generation gets only the last row."""

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        if call.inputs[0].rank < 2:
            return DECLINED
        share(y, call.inputs[0])
        if call.arena.rooms != NULL and y.dims[y.rank - 2] > 1:
            restrict_axis(y, y.rank - 2, y.dims[y.rank - 2] - 1, 1)
        return DONE
