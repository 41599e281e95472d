"""Copying between any two layouts; this is also the transpose kernel."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from pyonnx.kernels._step cimport Call, allocate_scratch, threads_for
from pyonnx.kernels._tensor cimport (
    Tensor,
    ceil_div,
    count,
    is_dense,
    item_size,
    move_axis,
    offset_of,
    span,
)
from pyonnx.kernels._walk cimport merge_walk

cdef enum:
    BLOCK = 8192  # Elements in one task.
    TRANSPOSED_SIDE = 64


cdef void copy(const Call* call, const Tensor* target, const Tensor* source) noexcept nogil:
    """The two have one shape and dtype, and don't overlap. `source` may be misaligned."""
    cdef Tensor pair[2]
    cdef int64_t size = item_size(source.dtype), width, height, across, down, task
    cdef int axis, last, threads = threads_for(call, count(source) * size * 0.05)
    if count(source) == 0:
        return
    pair[0], pair[1] = target[0], source[0]
    merge_walk(pair, 2)
    last = pair.rank - 1
    width = min(pair.dims[last], BLOCK)
    for axis in range(last):
        if pair[1].strides[axis] == 1 and pair[1].strides[last] not in (0, 1):
            move_axis(&pair[0], axis, last - 1)
            move_axis(&pair[1], axis, last - 1)
            width = min(width, max(TRANSPOSED_SIDE, BLOCK // pair.dims[last - 1] // 16 * 16))
            break
    height = BLOCK // width
    across, down = ceil_div(pair.dims[last], width), ceil_div(pair.dims[last - 1], height)
    if threads == 1:
        for task in range(span(pair, 0, last - 1) * down * across):
            copy_block(call, pair, task, width, height, across, down)
        return
    for task in prange(span(pair, 0, last - 1) * down * across, num_threads=threads,
                       schedule="static"):
        copy_block(call, pair, task, width, height, across, down)


cdef void copy_block(const Call* call, const Tensor* pair, int64_t task, int64_t width,
                     int64_t height, int64_t across, int64_t down) noexcept nogil:
    cdef int k, last = pair.rank - 1
    cdef int64_t column = task % across * width, row = task // across % down * height
    cdef int64_t size = item_size(pair.dtype)
    cdef char* starts[2]
    for k in range(2):
        starts[k] = pair[k].data + size * (
            offset_of(pair + k, last - 1, task // across // down)
            + row * pair[k].strides[last - 1] + column * pair[k].strides[last]
        )
    call.tiles.copy_block(
        starts[0], pair[0].strides[last - 1], pair[0].strides[last],
        starts[1], pair[1].strides[last - 1], pair[1].strides[last],
        min(height, pair.dims[last - 1] - row), min(width, pair.dims[last] - column), size,
    )


cdef bint rearrange(Call* call, Tensor* t, const int* order) noexcept nogil:
    """Replace the descriptor `t` by that of a scratch copy in this memory order."""
    cdef Tensor source = t[0]
    if not allocate_scratch(call, t, order):
        return False
    copy(call, t, &source)
    return True


cdef bint make_dense(Call* call, Tensor* t) noexcept nogil:
    """Make the descriptor `t` row-major and gapless, by a scratch copy if it is not."""
    return is_dense(t) or rearrange(call, t, NULL)
