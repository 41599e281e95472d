"""Steps that build their output from strided copies of their inputs, of any dtype."""

from libc.stdint cimport int64_t

from ..attention._cache cimport extend_in_place
from ..core._copy cimport copy
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, allocate_like, optional_input,
    shaped_like,
)
from ..core._tensor cimport (
    MAX_RANK, Tensor, count, insert_axis, move_axis, normal_axis, read_ints, restrict_axis,
    same_shape, set_axis, stretch,
)
from ._views cimport AlongAxis

cdef int64_t LARGEST_AMOUNT = 1LL << 31  # Of a pad, repeat or block; keeps products from overflow.
cdef int64_t ZERO = 0

cdef enum Padding:
    CONSTANT
    EDGE
    REFLECT
    WRAP


cdef bint allocate_output(Call* call, const Tensor* like) noexcept nogil:
    """In the order of `like`, unless the caller will get it and wants it row-major."""
    return allocate(call, call.outputs) if call.escapes else allocate_like(call, call.outputs, like)


cdef void split_axis(Tensor* t, int axis, int64_t inner) noexcept nogil:
    """View one axis as two, the second of size `inner`."""
    insert_axis(t, axis + 1)
    set_axis(t, axis + 1, inner, t.strides[axis])
    set_axis(t, axis, t.dims[axis] // inner, t.strides[axis] * inner)


cdef class Concat(AlongAxis):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* largest = call.inputs[0]
        cdef Tensor* y = call.outputs
        cdef Tensor part = largest[0]
        cdef int i, first = 0, axis = normal_axis(self.axis, part.rank)
        cdef int64_t length = 0
        for i in range(call.n_inputs):
            if axis < 0 or call.inputs[i] == NULL or call.inputs[i].rank != part.rank:
                return DECLINED
            part.dims[axis] = call.inputs[i].dims[axis]
            if call.inputs[i].dtype != part.dtype or not same_shape(call.inputs[i], &part):
                return DECLINED
            length += part.dims[axis]
            if count(&part) > count(largest):
                largest = call.inputs[i]
        if extend_in_place(call, y, call.inputs[0], axis, length):
            first = 1
        else:
            shaped_like(y, &part)
            y.dims[axis] = length
            if not allocate_output(call, largest):
                return NO_MEMORY
        length = call.inputs[0].dims[axis] if first else 0
        for i in range(first, call.n_inputs):
            part = y[0]
            restrict_axis(&part, axis, length, call.inputs[i].dims[axis])
            copy(call, &part, call.inputs[i])
            length += part.dims[axis]
        return DONE


cdef class Pad(Step):
    cdef Padding padding

    def __init__(self, str mode):
        self.padding = <Padding><int>["constant", "edge", "reflect", "wrap"].index(mode)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0], filler, filled
        cdef Tensor* y = call.outputs
        cdef int64_t before[MAX_RANK]
        cdef int64_t after[MAX_RANK]
        cdef int64_t size, most
        cdef int axis
        filler.data = <char*>&ZERO
        filler.dtype = x.dtype
        if optional_input(call, 2) != NULL:
            filler = call.inputs[2][0]
            if count(&filler) != 1 or filler.dtype != x.dtype:
                return DECLINED
        if not read_pads(call, before, after):
            return DECLINED
        filler.rank = 0
        shaped_like(y, &x)
        for axis in range(x.rank):
            size = x.dims[axis] + min(before[axis], 0) + min(after[axis], 0)
            most = max(before[axis], after[axis])
            if size < 0 or (self.padding != CONSTANT and (size != x.dims[axis] or size == 0)):
                return DECLINED
            if (self.padding == REFLECT and most >= size) or (self.padding == WRAP and most > size):
                return DECLINED
            y.dims[axis] += before[axis] + after[axis]
            restrict_axis(&x, axis, max(-before[axis], 0), size)
            before[axis] = max(before[axis], 0)
            after[axis] = max(after[axis], 0)
        if not allocate_output(call, &x):
            return NO_MEMORY
        filled = y[0]
        for axis in range(x.rank):
            restrict_axis(&filled, axis, before[axis], x.dims[axis])
        copy(call, &filled, &x)
        for axis in range(x.rank):
            self.fill(call, &filled, &filler, axis, -before[axis], before[axis])
            self.fill(call, &filled, &filler, axis, x.dims[axis], after[axis])
            restrict_axis(&filled, axis, -before[axis], y.dims[axis])
        return DONE

    cdef void fill(self, Call* call, const Tensor* filled, const Tensor* filler, int axis,
                   int64_t start, int64_t length) noexcept nogil:
        """Fill a margin that starts at `start`, counted from the part that is `filled`."""
        cdef Tensor margin = filled[0], source = filled[0]
        cdef int64_t size = filled.dims[axis]
        restrict_axis(&margin, axis, start, length)
        if self.padding == CONSTANT:
            source = filler[0]
        elif self.padding == EDGE:
            restrict_axis(&source, axis, 0 if start < 0 else size - 1, 1)
        elif self.padding == WRAP:
            restrict_axis(&source, axis, size - length if start < 0 else 0, length)
        else:
            restrict_axis(&source, axis, length if start < 0 else size - 2, length)
            source.strides[axis] *= -1
        if length > 0:
            stretch(&source, &margin)
            copy(call, &margin, &source)


cdef bint read_pads(const Call* call, int64_t* before, int64_t* after) noexcept nogil:
    cdef int64_t pads[2 * MAX_RANK]
    cdef int64_t axes[MAX_RANK]
    cdef int i, axis, seen = 0, rank = call.inputs[0].rank, n = rank
    for i in range(rank):
        axes[i] = i
        before[i] = after[i] = 0
    if optional_input(call, 3) != NULL:
        n = read_ints(call.inputs[3], axes, rank)
    if n < 0 or read_ints(call.inputs[1], pads, 2 * n) != 2 * n:
        return False
    for i in range(2 * n):
        if not -LARGEST_AMOUNT < pads[i] < LARGEST_AMOUNT:
            return False
    for i in range(n):
        axis = normal_axis(axes[i], rank)
        if axis < 0 or (seen >> axis) & 1:
            return False
        seen |= 1 << axis
        before[axis] = pads[i]
        after[axis] = pads[n + i]
    return True


cdef class Tile(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0], tiled
        cdef Tensor* y = call.outputs
        cdef int64_t repeats[MAX_RANK]
        cdef int axis, rank = x.rank
        if count(&x) == 0 or read_ints(call.inputs[1], repeats, MAX_RANK) != x.rank:
            return DECLINED
        shaped_like(y, &x)
        for axis in range(x.rank):
            rank += repeats[axis] != 1
            if (rank > MAX_RANK or not 0 <= repeats[axis] < LARGEST_AMOUNT
                    or x.dims[axis] > LARGEST_AMOUNT):
                return DECLINED
            y.dims[axis] *= repeats[axis]
        if not allocate_output(call, &x):
            return NO_MEMORY
        tiled = y[0]
        for axis in range(y.rank - 1, -1, -1):
            if repeats[axis] != 1:
                split_axis(&tiled, axis, x.dims[axis])
                insert_axis(&x, axis)
        stretch(&x, &tiled)
        copy(call, &tiled, &x)
        return DONE


cdef class MoveBlocks(Step):
    """DepthToSpace, or with `to_depth` its inverse."""

    cdef int64_t size
    cdef bint to_depth, channels_outermost

    def __init__(self, int64_t size, bint to_depth, str mode):
        if not 0 < size < 1 << 15 or mode not in ("DCR", "CRD"):
            raise ValueError("the block size or the mode is invalid")
        self.size = size
        self.to_depth = to_depth
        self.channels_outermost = mode == "CRD"

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Tensor* y = call.outputs
        cdef Tensor deep, wide
        cdef int64_t size = self.size, area = size * size
        cdef int axis
        if x.rank != 4 or count(x) == 0:
            return DECLINED
        shaped_like(y, x)
        y.dims[1] = x.dims[1] * area if self.to_depth else x.dims[1] // area
        for axis in range(2, 4):
            y.dims[axis] = x.dims[axis] // size if self.to_depth else x.dims[axis] * size
        if count(y) != count(x):
            return DECLINED
        if not allocate_output(call, x):
            return NO_MEMORY
        deep = y[0] if self.to_depth else x[0]
        wide = x[0] if self.to_depth else y[0]
        split_axis(&wide, 3, size)  # Both become [N, C, H, size, W, size].
        split_axis(&wide, 2, size)
        split_axis(&deep, 1, area if self.channels_outermost else wide.dims[1])
        if not self.channels_outermost:
            move_axis(&deep, 2, 1)
        split_axis(&deep, 2, size)
        move_axis(&deep, 3, 5)
        move_axis(&deep, 2, 3)
        copy(call, &deep if self.to_depth else &wide, &wide if self.to_depth else &deep)
        return DONE
