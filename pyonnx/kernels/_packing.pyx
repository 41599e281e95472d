"""Laying out the right operand of a product as the panels that the tiles stream."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.string cimport memset

from pyonnx.kernels._arrays cimport describe
from pyonnx.kernels._copy cimport copy
from pyonnx.kernels._cpu cimport selected_tiles
from pyonnx.kernels._step cimport Call
from pyonnx.kernels._tensor cimport (
    FLOAT32,
    Tensor,
    ceil_div,
    count,
    narrow,
    remove_axis,
    round_up,
    span,
)
from pyonnx.kernels._tiles cimport Tiles

cdef enum:
    TASK_COLUMNS = 64  # Whole panels, for every instruction set.


cdef void pack(const Tiles* tiles, float* packed, int64_t n, int64_t first,
               const Tensor* columns) noexcept nogil:
    """Fill in the columns from `first` of a packed matrix with `n` in all.

    The last axis of `columns` is the columns, and all the others together are k.
    """
    cdef int axis, last = columns.rank - 1
    cdef int64_t k = span(columns, 0, last), end = first + columns.dims[last]
    cdef int64_t column = first, start, width, stride
    cdef Tensor source, target
    cdef Call call
    call.tiles, call.threads = tiles, 1
    while column < end:
        start = column // tiles.panel * tiles.panel
        width = min(tiles.panel, round_up(n - start, tiles.lanes))
        if column == start and start + width > n:
            memset(packed + start * k, 0, k * width * sizeof(float))
        source = columns[0]
        narrow(&source, last, column - first, min(start + width, end) - column)
        target, stride = source, width
        target.data, target.strides[last] = <char*>(packed + start * k + column - start), 1
        for axis in range(last - 1, -1, -1):
            target.strides[axis] = stride
            stride *= target.dims[axis]
        copy(&call, &target, &source)
        column += source.dims[last]


cdef class Packed:
    """Constant matrices, one for each group, packed for the selected instruction set.

    `pieces` are float32 arrays of shape [groups, *k, columns], laid side by side; they may be
    misaligned. `allocate(size)` gives the bytes to pack into.
    """

    def __init__(self, pieces, allocate, int threads):
        cdef const Tiles* tiles = selected_tiles()
        cdef Tensor piece, memory
        cdef int64_t first = 0, task, tasks
        self.groups, self.n = len(pieces[0]), sum([array.shape[array.ndim - 1] for array in pieces])
        self.k = 1
        for size in pieces[0].shape[1 : pieces[0].ndim - 1]:
            self.k *= size
        self.group_stride = self.k * round_up(self.n, tiles.lanes)
        self.memory = describe(allocate(self.groups * self.group_stride * sizeof(float)), &memory)
        self.data = <float*>memory.data
        for array in pieces:
            array = describe(array, &piece, True)
            if piece.dtype != FLOAT32 or span(&piece, 0, piece.rank - 1) != self.groups * self.k:
                raise ValueError("the pieces must be float32, and differ only in their columns")
            tasks = ceil_div(piece.dims[piece.rank - 1], TASK_COLUMNS)
            for task in prange(self.groups * tasks, nogil=True, schedule="static", num_threads=(
                threads if count(&piece) > 50_000 and first % TASK_COLUMNS == 0 else 1
            )):
                pack_task(self, tiles, piece, first, task // tasks, task % tasks * TASK_COLUMNS)
            first += piece.dims[piece.rank - 1]


cdef void pack_task(Packed self, const Tiles* tiles, Tensor piece, int64_t first, int64_t group,
                    int64_t start) noexcept nogil:
    narrow(&piece, 0, group, 1)
    remove_axis(&piece, 0)
    narrow(&piece, piece.rank - 1, start, min(TASK_COLUMNS, piece.dims[piece.rank - 1] - start))
    pack(tiles, <float*>self.data + group * self.group_stride, self.n, first + start, &piece)
