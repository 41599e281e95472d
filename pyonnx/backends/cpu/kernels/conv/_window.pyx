"""Where the windows of a convolution or a pool lie, for up to three spatial axes."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core._copy cimport copy, rearrange
from ..core._step cimport Call, allocate_scratch, scratch, shaped_like
from ..core._tensor cimport FLOAT32, Tensor, ceil_div, count, item_size, restrict_axis

cdef int[3][5] CHANNELS_LAST = [[0, 2, 1, 0, 0], [0, 2, 3, 1, 0], [0, 2, 3, 4, 1]]
cdef int64_t LARGEST_ATTRIBUTE = 1 << 20  # Keeps all arithmetic on them far from overflow.


cdef const int* channels_last(int rank) noexcept nogil:
    return CHANNELS_LAST[rank - 3]


cdef list checked(values, int length, int64_t least):
    """An omitted attribute has its `least` value on every axis."""
    values = list(values or [least] * length)
    if len(values) != length or min(values) < least or max(values) > LARGEST_ATTRIBUTE:
        raise ValueError("an attribute of the window is out of range")
    return values


cdef class Window:
    """ONNX's attributes. Raises ValueError for those that are invalid, or beyond the kernels.

    One that `may_overhang`, as a pool's, has a stop even if it is a little longer than the input.
    """

    def __init__(self, kernel, *, strides=None, dilations=None, pads=None, auto_pad="NOTSET",
                 ceil_mode=0, may_overhang=False, output_padding=None, output_shape=None):
        cdef int i, at, rank = len(kernel)
        if not 1 <= rank <= AXES or auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
            raise ValueError("no kernel takes this window")
        kernel = checked(kernel, rank, 1)
        strides = checked(strides, rank, 1)
        dilations = checked(dilations, rank, 1)
        pads = checked(pads, 2 * rank, 0)
        if auto_pad != "NOTSET":
            pads = [0] * (2 * rank)
        self.rank = rank
        self.has_output_size = bool(output_shape)
        self.same = auto_pad.startswith("SAME")
        self.same_upper = auto_pad == "SAME_UPPER"
        self.ceil_mode = ceil_mode and auto_pad == "NOTSET"
        self.may_overhang = may_overhang
        if output_shape and len(output_shape) == rank + 2:
            output_shape = output_shape[2:]
        output_padding = checked(output_padding, rank, 0)
        output_shape = checked(output_shape, rank, 0)
        for i in range(AXES):
            self.axes[i] = Axis(size=1, stops=1, kernel=1, stride=1, dilation=1, before=0, after=0,
                                x_stride=0, y_stride=0)
        for i in range(rank):
            at = AXES - rank + i
            self.axes[at] = Axis(size=0, stops=0, kernel=kernel[i], stride=strides[i],
                                 dilation=dilations[i], before=pads[i], after=pads[rank + i],
                                 x_stride=0, y_stride=0)
            self.output_padding[at] = output_padding[i]
            self.output_size[at] = output_shape[i]

    cdef bint slide(self, const Tensor* x, Geometry* geometry, Tensor* y) noexcept nogil:
        """Place the windows on `x`, and shape `y` like `x` with an element for each stop."""
        cdef Axis* axis
        cdef int64_t slack
        cdef int i
        if not start_geometry(self, x, geometry, y):
            return False
        for i in range(self.rank):
            axis = &geometry.axes[AXES - self.rank + i]
            slack = axis.before + axis.size + axis.after - extent(axis)
            if self.same:
                axis.stops = ceil_div(axis.size, axis.stride)
                split_padding(self, axis, max((axis.stops - 1) * axis.stride - slack, 0))
            elif slack < 0:
                if not self.may_overhang or slack <= -axis.stride or axis.size == 0:
                    return False
                axis.stops = 1
            elif self.ceil_mode:
                axis.stops = min(ceil_div(slack + axis.stride, axis.stride),
                                 ceil_div(axis.before + axis.size, axis.stride))
            else:
                axis.stops = (slack + axis.stride) // axis.stride
            y.dims[2 + i] = axis.stops
        return True

    cdef bint spread(self, const Tensor* x, Geometry* geometry, Tensor* y) noexcept nogil:
        """As `slide`, for a transposed convolution: `stops` becomes the output's size."""
        cdef Axis* axis
        cdef int64_t reach
        cdef int i, at
        if not start_geometry(self, x, geometry, y):
            return False
        for i in range(self.rank):
            at = AXES - self.rank + i
            axis = &geometry.axes[at]
            reach = (axis.size - 1) * axis.stride + extent(axis) + self.output_padding[at]
            if self.has_output_size:
                axis.stops = self.output_size[at]
                split_padding(self, axis, max(reach - axis.stops, 0))
            elif self.same:
                axis.stops = axis.size * axis.stride
                split_padding(self, axis, reach - axis.stops)
            else:
                axis.stops = reach - axis.before - axis.after
            if axis.stops < 0:
                return False
            y.dims[2 + i] = axis.stops
        return True


cdef bint start_geometry(Window window, const Tensor* x, Geometry* geometry,
                         Tensor* y) noexcept nogil:
    cdef int i
    if x.rank != window.rank + 2:
        return False
    geometry.axes = window.axes
    geometry.images = x.dims[0]
    geometry.y_start = 0
    for i in range(window.rank):
        geometry.axes[AXES - window.rank + i].size = x.dims[2 + i]
    shaped_like(y, x)
    return True


cdef void split_padding(Window window, Axis* axis, int64_t total) noexcept nogil:
    axis.before = total >> 1 if window.same_upper else total - (total >> 1)
    axis.after = total - axis.before


cdef bint bind(Call* call, Geometry* geometry, Tensor* x, const Tensor* y,
               float padding) noexcept nogil:
    """Point the geometry at these tensors; `x` becomes a copy if its channels are not adjacent."""
    cdef float* cell = <float*>scratch(call, x.dims[1] * geometry.axes[2].kernel * sizeof(float))
    cdef int64_t i
    if cell == NULL:
        return False
    if x.strides[1] != 1 and x.dims[1] > 1 and not rearrange(call, x, channels_last(x.rank)):
        return False
    if x.dtype == FLOAT32:
        for i in range(x.dims[1] * geometry.axes[2].kernel):
            cell[i] = padding
    else:
        memset(cell, <int>padding, x.dims[1] * geometry.axes[2].kernel)
    geometry.item = item_size(x.dtype)
    geometry.x = <float*>x.data
    geometry.padding = cell
    geometry.x_image, geometry.y_image = x.strides[0], y.strides[0]
    for i in range(2, x.rank):
        geometry.axes[AXES - x.rank + i].x_stride = x.strides[i]
        geometry.axes[AXES - x.rank + i].y_stride = y.strides[i]
    return True


cdef bint pad_lines(Call* call, Tensor* x, Axis* across, int byte) noexcept nogil:
    """Replace `x` by a channels-last copy that holds the padding of its last axis."""
    cdef Tensor source = x[0], inner
    x.dims[x.rank - 1] = across.size = across.before + across.size + across.after
    if not allocate_scratch(call, x, channels_last(x.rank)):
        return False
    if across.before or across.after:
        memset(x.data, byte, count(x) * item_size(x.dtype))
    inner = x[0]
    restrict_axis(&inner, x.rank - 1, across.before, source.dims[x.rank - 1])
    copy(call, &inner, &source)
    across.before = across.after = 0
    return True


cdef void tabulate(const Geometry* geometry, int64_t first, int64_t m, const float** cells,
                   int64_t* y_offsets) noexcept nogil:
    """For `m` stops from the `first`: the cell under each tap, and where the result goes."""
    cdef Axis deep = geometry.axes[0], down = geometry.axes[1], across = geometry.axes[2]
    cdef int64_t done = 0, run, line, image, d, h, w, i, j, tap, row, plane, cell, size
    cdef const float** column
    cdef const char* start
    while done < m:
        line = (first + done) // across.stops
        w = (first + done) % across.stops
        h = line % down.stops
        d = line // down.stops % deep.stops
        image = line // down.stops // deep.stops
        run = min(across.stops - w, m - done)
        for i in range(run):
            y_offsets[done + i] = (geometry.y_start + image * geometry.y_image + d * deep.y_stride
                                   + h * down.y_stride + (w + i) * across.y_stride)
        column = cells + done
        for i in range(deep.kernel):
            plane = d * deep.stride + i * deep.dilation - deep.before
            for j in range(down.kernel):
                row = h * down.stride + j * down.dilation - down.before
                start = <char*>geometry.x + geometry.item * (
                    image * geometry.x_image + plane * deep.x_stride + row * down.x_stride
                )
                size = across.size if 0 <= plane < deep.size and 0 <= row < down.size else 0
                for tap in range(across.kernel):
                    cell = w * across.stride + tap * across.dilation - across.before
                    tabulate_run(column, run, start, cell, &across, size, geometry)
                    column += m
        done += run


cdef inline void tabulate_run(const float** cells, int64_t n, const char* line, int64_t cell,
                              const Axis* axis, size_t size, const Geometry* g) noexcept nogil:
    cdef int64_t i, stride = axis.stride, x_stride = axis.x_stride * g.item
    cdef const float* padding = g.padding
    for i in range(n):
        cells[i] = <const float*>(line + cell * x_stride) if <size_t>cell < size else padding
        cell += stride
