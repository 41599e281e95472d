"""Steps that only describe their input's memory anew, or read its shape."""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from ..core._copy cimport rearrange
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, fits_memory, optional_input, share,
)
from ..core._tensor cimport (
    INT64, MAX_RANK, Tensor, ceil_div, count, insert_axis, merge_axes, normal_axis, read_axes,
    read_ints, remove_axis, restrict_axis, set_axis, shape_matrix, shape_vector, span, stretch,
    widen_shape,
)

cdef enum:
    MOST_PARTS = 256


cdef bint restride(const Tensor* x, Tensor* y) noexcept nogil:
    """Find strides that show the elements of `x` in the dims of `y`, if there are any."""
    cdef int x_first, y_first, x_end = 0, y_end = 0, axis
    cdef int64_t x_size, y_size, stride = 1
    while y_end < y.rank:
        x_first = x_end
        y_first = y_end
        y_end += 1
        x_size = 1
        y_size = y.dims[y_first]
        while x_size != y_size and count(x) > 0:
            if x_size < y_size:
                x_size *= x.dims[x_end]
                x_end += 1
            else:
                y_size *= y.dims[y_end]
                y_end += 1
        if not merge_axes(x, x_first, x_end, &stride):
            return False
        for axis in range(y_end - 1, y_first - 1, -1):
            y.strides[axis] = stride
            stride *= y.dims[axis]
    return True


cdef Status reshape(Call* call, Tensor* y) noexcept nogil:
    """Give the first input the rank and dims of `y`, copying only if its strides don't allow it."""
    cdef Tensor x = call.inputs[0][0]
    if not fits_memory(y) or count(y) != count(&x):
        return DECLINED
    if not restride(&x, y):
        if not rearrange(call, &x, NULL):
            return NO_MEMORY
        restride(&x, y)
    y.data = x.data
    y.buffer = x.buffer
    y.dtype = x.dtype
    share(call.outputs, y)
    return DONE


cdef class AlongAxis(Step):
    def __init__(self, int64_t axis):
        self.axis = axis


cdef class Identity(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        share(call.outputs, call.inputs[0])
        return DONE


cdef class Reshape(Step):
    cdef bint allow_zero

    def __init__(self, bint allow_zero):
        self.allow_zero = allow_zero

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Tensor y
        cdef int axis, inferred = -1
        y.rank = read_ints(call.inputs[1], y.dims, MAX_RANK)
        if y.rank < 0 or call.inputs[1].rank != 1:
            return DECLINED
        for axis in range(y.rank):
            if y.dims[axis] == 0 and not self.allow_zero:
                if axis >= x.rank:
                    return DECLINED
                y.dims[axis] = x.dims[axis]
            elif y.dims[axis] == -1 and inferred < 0:
                inferred = axis
                y.dims[axis] = 1
        if inferred >= 0:
            if not fits_memory(&y) or count(&y) == 0:
                return DECLINED
            y.dims[inferred] = count(x) // count(&y)
        return reshape(call, &y)


cdef class Flatten(AlongAxis):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int axis = x.rank if self.axis == x.rank else normal_axis(self.axis, x.rank)
        cdef Tensor y
        if axis < 0:
            return DECLINED
        shape_matrix(&y, x.dtype, span(x, 0, axis), span(x, axis, x.rank))
        return reshape(call, &y)


cdef class Squeeze(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor y = call.inputs[0][0]
        cdef const Tensor* axes = optional_input(call, 1)
        cdef int axis, bits = 0 if axes == NULL else read_axes(axes, y.rank)
        if axes != NULL and bits <= 0:
            return DECLINED
        for axis in range(y.rank - 1, -1, -1):
            if (bits >> axis) & 1 or (axes == NULL and y.dims[axis] == 1):
                if y.dims[axis] != 1:
                    return DECLINED
                remove_axis(&y, axis)
        share(call.outputs, &y)
        return DONE


cdef class Unsqueeze(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor y = call.inputs[0][0]
        cdef int64_t rank = y.rank + count(call.inputs[1])
        cdef int axis, bits = read_axes(call.inputs[1], <int>rank) if rank <= MAX_RANK else -1
        if bits < 0:
            return DECLINED
        for axis in range(rank):
            if (bits >> axis) & 1:
                insert_axis(&y, axis)
        share(call.outputs, &y)
        return DONE


cdef class Transpose(Step):
    """`perm` is a permutation of at most MAX_RANK axes, or None to reverse them all."""

    cdef int rank
    cdef int perm[MAX_RANK]

    def __init__(self, perm):
        self.rank = -1 if perm is None else len(perm)
        if self.rank > MAX_RANK:
            raise ValueError("too many axes")
        for axis in range(self.rank):
            self.perm[axis] = perm[axis]

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int axis, source
        if self.rank >= 0 and self.rank != x.rank:
            return DECLINED
        share(call.outputs, x)
        for axis in range(x.rank):
            source = self.perm[axis] if self.rank >= 0 else x.rank - 1 - axis
            set_axis(call.outputs, axis, x.dims[source], x.strides[source])
        return DONE


cdef class Expand(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor y = call.inputs[0][0], shape = y
        shape.rank = read_ints(call.inputs[1], shape.dims, MAX_RANK)
        if shape.rank < 0 or not widen_shape(&shape, &y) or not fits_memory(&shape):
            return DECLINED
        stretch(&y, &shape)
        share(call.outputs, &y)
        return DONE


cdef class Slice(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor y = call.inputs[0][0]
        cdef int64_t lists[4][MAX_RANK]  # starts, ends, axes, steps
        cdef int i, axis, seen = 0, n = read_ints(call.inputs[1], lists[0], MAX_RANK)
        for i in range(MAX_RANK):
            lists[2][i] = i
            lists[3][i] = 1
        for i in range(1, 4):
            if optional_input(call, i + 1) and read_ints(call.inputs[i + 1], lists[i], n) != n:
                return DECLINED
        for i in range(n):
            axis = normal_axis(lists[2][i], y.rank)
            if axis < 0 or (seen >> axis) & 1 or lists[3][i] == 0:
                return DECLINED
            seen |= 1 << axis
            slice_axis(&y, axis, lists[0][i], lists[1][i], lists[3][i])
        if n < 0:
            return DECLINED
        share(call.outputs, &y)
        return DONE


cdef void slice_axis(Tensor* t, int axis, int64_t start, int64_t end, int64_t step) noexcept nogil:
    cdef int64_t size = t.dims[axis], backward = step < 0, length
    if size == 0:
        return
    step = min(max(step, -size), size)
    start = min(max(start + size if start < 0 else start, 0), size - backward)
    end = min(max(end + size if end < 0 else end, -backward), size - backward)
    length = max(ceil_div(start - end if backward else end - start, llabs(step)), 0)
    restrict_axis(t, axis, start if length else 0, length)
    t.strides[axis] *= step


cdef class Split(AlongAxis):
    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef int64_t sizes[MOST_PARTS]
        cdef int64_t start = 0
        cdef int i, n = call.n_outputs, axis = normal_axis(self.axis, x.rank)
        if axis < 0 or n > MOST_PARTS:
            return DECLINED
        for i in range(n):
            sizes[i] = x.dims[axis] // n
        if optional_input(call, 1) and read_ints(call.inputs[1], sizes, n) != n:
            return DECLINED
        for i in range(n):
            if not 0 <= sizes[i] <= x.dims[axis] - start:
                return DECLINED
            share(call.outputs + i, x)
            restrict_axis(call.outputs + i, axis, start, sizes[i])
            start += sizes[i]
        return DONE if start == x.dims[axis] else DECLINED


cdef class Shape(Step):
    cdef int64_t start, end

    def __init__(self, int64_t start, end):
        self.start = start
        self.end = MAX_RANK if end is None else end

    cdef Status run(self, Call* call) noexcept nogil:
        cdef const Tensor* x = call.inputs[0]
        cdef Tensor* y = call.outputs
        cdef int64_t i, start = max(self.start + x.rank if self.start < 0 else self.start, 0)
        cdef int64_t end = min(self.end + x.rank if self.end < 0 else self.end, x.rank)
        shape_vector(y, INT64, end - start if end > start else 0)
        if not allocate(call, y):
            return NO_MEMORY
        for i in range(y.dims[0]):
            (<int64_t*>y.data)[i] = x.dims[start + i]
        return DONE


cdef class Size(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        call.outputs.dtype = INT64
        call.outputs.rank = 0
        if not allocate(call, call.outputs):
            return NO_MEMORY
        (<int64_t*>call.outputs.data)[0] = count(call.inputs[0])
        return DONE
