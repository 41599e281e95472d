"""What sets the calls of a generation apart: a cache that grows in place, and rows left unread.

Both hang on the pool that a call runs in. So one Program serves generations and plain runs alike,
subgraphs need nothing handed down, and no feed of a plain run can be taken for a cache.
"""

import numpy as np

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int64_t

from pyonnx.kernels._arrays cimport as_array, describe
from pyonnx.kernels._pool cimport Pool, Room
from pyonnx.kernels._step cimport DECLINED, DONE, Call, Status, Step, share
from pyonnx.kernels._tensor cimport OPAQUE, Tensor, narrow, same_layout, same_shape


cdef class CachePool(Pool):
    """A pool that also holds a key-value cache, whose tensors start as `pasts`."""

    cdef list stores

    def __init__(self, pasts, axes):
        cdef Room* room
        cdef int i
        self.arena.rooms = <Room*>PyMem_Malloc(len(pasts) * sizeof(Room))
        if self.arena.rooms == NULL:
            raise MemoryError
        self.stores = []
        for i in range(len(pasts)):
            room = self.arena.rooms + i
            self.stores.append(describe(pasts[i], &room.filled))
            if room.filled.dtype == OPAQUE or not 0 <= axes[i] < room.filled.rank:
                raise ValueError("a cache is an array of a native type, with an axis to grow along")
            room.axis, room.capacity = axes[i], 0
        self.arena.n_rooms = len(pasts)

    def __dealloc__(self):
        PyMem_Free(self.arena.rooms)

    def reserve(self, int64_t capacity):
        """Move the cache to memory that has room for this many tokens."""
        cdef int i
        for i, past in enumerate(self.pasts()):
            self.move(i, past, capacity)

    def pasts(self):
        """The cache's tensors, as read-only views."""
        return [
            as_array(&self.arena.rooms[i].filled, self.stores[i], False)
            for i in range(self.arena.n_rooms)
        ]

    def keep(self, list presents):
        """Make these the cache. Only those that did not grow in place are copied."""
        cdef Tensor present, expected
        cdef Room* room
        cdef int i
        for i, array in enumerate(presents[: self.arena.n_rooms]):
            room = self.arena.rooms + i
            array = describe(array, &present)
            if is_in(&present, room):
                continue
            expected = room.filled
            if present.rank == expected.rank:
                expected.dims[room.axis] = present.dims[room.axis]
            if present.dtype != expected.dtype or not same_shape(&present, &expected):
                raise ValueError("a present tensor differs from its past in more than its length")
            self.move(i, array, room.capacity)

    cdef move(self, int index, array, int64_t capacity):
        """Copy to new memory, since another present may still be a view of the old."""
        cdef Room* room = self.arena.rooms + index
        shape = list(array.shape)
        shape[room.axis] = max(capacity, array.shape[room.axis])
        self.stores[index] = describe(np.empty(shape, array.dtype), &room.filled)
        room.capacity, room.filled.dims[room.axis] = shape[room.axis], array.shape[room.axis]
        np.copyto(as_array(&room.filled, self.stores[index], True), array)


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
            y.dims, y.strides = room.filled.dims, room.filled.strides
            return True
    return False


cdef class LastRow(Step):
    """Its input, of which a generation gets only the last row."""

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        if call.inputs[0].rank < 2:
            return DECLINED
        share(y, call.inputs[0])
        if call.arena.n_rooms and y.dims[y.rank - 2] > 1:
            narrow(y, y.rank - 2, y.dims[y.rank - 2] - 1, 1)
        return DONE
