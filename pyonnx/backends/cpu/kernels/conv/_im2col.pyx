"""Convolution as a product whose rows are windows, found a block at a time through pointers."""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from ..core._blocking cimport Blocking, Range, block_products, columns_of, count_tasks, rows_of
from ..core._costs cimport DEPTHWISE_CODE_TAP, DOT_SPEEDUP, PRODUCT_MARGIN, tasks_for, threads_for
from ..core._step cimport Call, Private, own_part, private_scratch, scratch, take
from ..core._team cimport Tasks, claim, run_work
from ..core._tensor cimport FLOAT32, Tensor, ceil_div, round_up
from ..core._tiles cimport (
    WINDOW_WEIGHTED, Product, Tiles, Windows, encoded_floats, plain_product, plain_windows, shifted,
)
from ..matmul._dot_packing cimport DotWeights
from ..matmul._dots cimport (
    DotCodes, DotMatrix, DotProduct, DotRow, dot_row_bytes, dots_of, from_column,
)
from ._window cimport AXES, TABLE_CELLS, Axis, bind, count_stops, count_taps, pad_lines, tabulate

cdef extern from "conv/group_tiles.h" nogil:
    ctypedef struct GroupTiles:
        void convolve(const Windows* windows, int64_t size) noexcept nogil

    const GroupTiles* group_tiles(const Tiles* tiles)

cdef enum:
    FEW_CHANNELS = 8  # Below this, a tap is too short to be worth its own pointer,
    FEW_DOT_CHANNELS = 16  # or below this for dot products.
    BLOCK_ELEMENTS = 1 << 17  # Of a block's encoded rows, which stay in the second-level cache,
    LOWEST_DOT_BLOCK = 32  # unless that would leave fewer rows.

cdef struct Job:
    const Tiles* tiles
    const Convolution* parts
    int64_t n_parts
    int64_t height, taps  # Of the largest block.
    Blocking blocking
    Private workspaces

cdef struct Workspace:  # One thread's. Successive tasks often share their block of windows.
    int64_t first_stop, group  # What is tabulated and encoded; -1 for nothing.
    int64_t* offsets
    const float** cells
    DotRow* rows
    float* window
    char* encoded


cdef bint take_matrices(Call* call, Convolution* c, DotWeights weights) noexcept nogil:
    cdef int64_t group
    c.groups, c.n = weights.groups, weights.n
    c.matrices = <DotMatrix*>scratch(call, weights.groups * sizeof(DotMatrix))
    for group in range(c.groups if c.matrices != NULL else 0):
        c.matrices[group] = weights.matrix(group)
    return c.matrices != NULL


cdef inline bint has_runs(const Convolution* c) noexcept nogil:
    """Whether the taps of a line may be adjacent in memory."""
    cdef const Axis* line = &c.geometry.axes[AXES - 1]
    return c.groups == 1 and c.depthwise_codes == NULL and line.kernel > 1 and line.dilation == 1


cdef bint take_input(Call* call, Convolution* c, Tensor* x) noexcept nogil:
    """Bind the geometry. The padding holds the input's zero point."""
    cdef bint is_shallow = c.depth < (FEW_CHANNELS if c.matrices == NULL else FEW_DOT_CHANNELS)
    c.x.type = x.dtype
    c.x.scale = 1
    if is_shallow and has_runs(c):
        if not pad_lines(call, x, &c.geometry.axes[AXES - 1], c.x.zero_point):
            return False
    return bind(call, &c.geometry, x, call.outputs, c.x.zero_point)


cdef void join_taps(Convolution* c) noexcept nogil:
    """Make the taps of a line one, if they are adjacent in memory."""
    cdef Axis* across = &c.geometry.axes[AXES - 1]
    if has_runs(c) and across.before == across.after == 0 and across.x_stride == c.depth:
        c.depth *= across.kernel
        across.kernel = 1


cdef bint convolve(Call* call, const Convolution* parts, int64_t n_parts) noexcept nogil:
    """Run convolutions that read one input, and differ only in geometry, weights and `n`."""
    cdef int64_t i, m = 0, n = 0
    cdef Workspace unplaced
    cdef Job job
    job.tiles = call.tiles
    job.parts, job.n_parts = parts, n_parts
    job.taps = 0
    for i in range(n_parts):
        m = max(m, count_stops(&parts[i].geometry))
        n += parts[i].groups * parts[i].n
        job.taps = max(job.taps, count_taps(&parts[i].geometry))
    if m == 0 or n == 0:
        return True
    job.blocking = choose_blocks(call, parts, m, n, job.taps)
    job.height = ceil_div(m, job.blocking.down)
    job.workspaces = private_scratch(call, job.blocking.threads, lay_out(&job, NULL, &unplaced))
    if job.workspaces.start == NULL:
        return False
    run_work(call, convolve_blocks, &job, count_tasks(job.blocking), job.blocking.threads)
    return True


cdef Blocking choose_blocks(const Call* call, const Convolution* c, int64_t m, int64_t n,
                            int64_t taps) noexcept nogil:
    cdef int64_t k = taps * c.depth, blocks
    cdef double nanoseconds
    cdef Blocking blocking
    if c.depthwise_codes != NULL:
        nanoseconds = (taps + PRODUCT_MARGIN) * m * n * DEPTHWISE_CODE_TAP / call.tiles.lanes
        blocking.threads = threads_for(call, nanoseconds)
        blocks = ceil_div(m, ceil_div(TABLE_CELLS, taps))
        blocks = max(blocks, tasks_for(blocking.threads, nanoseconds))
    elif c.matrices != NULL:
        blocking = block_products(call, 1, m, n, k // DOT_SPEEDUP)
        blocking.down = max(blocking.down, ceil_div(m, max(BLOCK_ELEMENTS // k, LOWEST_DOT_BLOCK)))
        return blocking
    else:
        blocking = block_products(call, 1, m, n, k * c.bundle if c.bundle else k)
        if not c.depthwise:
            return blocking
        blocks = count_tasks(blocking)
    return Blocking(threads=blocking.threads, across=1, down=min(blocks, m), slices=1)


cdef int64_t lay_out(const Job* job, void* memory, Workspace* own) noexcept nogil:
    """Place an empty workspace in `memory`, and give its size."""
    cdef const Convolution* c = job.parts
    cdef int64_t size = 0
    own.first_stop = -1
    if c.matrices != NULL and c.depthwise_codes == NULL:
        own.encoded = take(memory, &size, job.height * dot_row_bytes(c.matrices.k))
        own.window = <float*>take(memory, &size, round_up(c.matrices.k, 2) * sizeof(float))
        own.rows = <DotRow*>take(memory, &size, job.height * sizeof(DotRow))
    own.offsets = <int64_t*>take(memory, &size, job.height * sizeof(int64_t))
    own.cells = <const float**>take(memory, &size, job.height * job.taps * sizeof(void*))
    return size


cdef void convolve_blocks(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t i, task = claim(tasks, thread)
    cdef Workspace own
    lay_out(job, own_part(job.workspaces, thread), &own)
    while task >= 0:
        for i in range(job.n_parts):
            convolve_block(job, job.parts + i, task, &own)
        task = claim(tasks, thread)


cdef void convolve_block(const Job* job, const Convolution* c, int64_t task,
                         Workspace* own) noexcept nogil:
    cdef Range rows = rows_of(job.blocking, task, count_stops(&c.geometry))
    cdef int64_t width = round_up(c.n, job.tiles.panel), group
    cdef Range columns = columns_of(job.blocking, task, c.groups * width, job.tiles.panel), part
    cdef Windows windows
    if own.first_stop != rows.start or job.n_parts > 1:
        own.first_stop = rows.start
        own.group = -1
        tabulate(&c.geometry, rows.start, rows.size, own.cells, own.offsets)
    if c.depthwise:
        windows = plain_windows(WINDOW_WEIGHTED, c.y, own.offsets, own.cells, rows.size,
                                count_taps(&c.geometry), c.groups)
        windows.weights = c.weights
        windows.epilogue = c.epilogue
        if c.bundle:
            group_tiles(job.tiles).convolve(&windows, c.bundle)
        else:
            job.tiles.combine_windows(&windows)
        return
    for group in range(columns.start // width, ceil_div(columns.start + columns.size, width)):
        part.start = max(columns.start - group * width, 0)
        part.size = min(columns.start + columns.size - group * width, c.n) - part.start
        if c.matrices == NULL:
            multiply_floats(job.tiles, c, rows.size, group, part, own)
        else:
            multiply_dots(job.tiles, c, rows.size, group, part, own)


cdef void multiply_floats(const Tiles* tiles, const Convolution* c, int64_t m, int64_t group,
                          Range columns, const Workspace* own) noexcept nogil:
    cdef int64_t channel = group * c.n + columns.start
    cdef Product product = plain_product(c.y + channel, 0, NULL, 0, c.weights, m, columns.size,
                                         c.depth)
    product.taps = count_taps(&c.geometry)
    product.a_rows, product.a_offset = own.cells, group * c.depth
    product.encoding = c.encoding
    product.b += group * c.group_stride
    product.b += encoded_floats(c.encoding, product.taps * c.depth, columns.start)
    product.c_offsets = own.offsets
    product.epilogue = shifted(&c.epilogue, channel, channel)
    tiles.multiply(&product)


cdef void multiply_dots(const Tiles* tiles, const Convolution* c, int64_t m, int64_t group,
                        Range columns, Workspace* own) noexcept nogil:
    """The windows are encoded first, unless they already are."""
    cdef int64_t channel = group * c.n + columns.start
    cdef DotProduct product = from_column(&c.product, channel, channel)
    cdef DotCodes x = c.x
    x.m, x.taps, x.depth = m, count_taps(&c.geometry), c.depth
    x.a_rows, x.a_offset = <const uint8_t**>own.cells, group * c.depth
    product.m, product.column, product.n = m, columns.start, columns.size
    product.b = c.matrices + group
    product.c_offsets = own.offsets
    if c.depthwise_codes != NULL:
        dots_of(tiles).depthwise_codes(&product, &x, c.depthwise_codes)
        return
    if own.group != group:
        own.group = group
        if <int>x.type == FLOAT32:
            encode_windows(tiles, own, &x, product.b)
        else:
            dots_of(tiles).encode_codes(own.rows, own.encoded, &x, product.b)
    product.a = own.rows
    dots_of(tiles).multiply(&product)


cdef void encode_windows(const Tiles* tiles, Workspace* own, const DotCodes* x,
                         const DotMatrix* b) noexcept nogil:
    """Each window of floats is one row, and so has an int8 scale of its own."""
    cdef const float* window = own.window
    cdef int64_t i, tap
    for i in range(x.m):
        if x.taps == 1:
            window = own.cells[i] + x.a_offset
        else:
            for tap in range(x.taps):
                memcpy(own.window + tap * x.depth, own.cells[tap * x.m + i] + x.a_offset,
                       x.depth * sizeof(float))
        dots_of(tiles).encode_floats(own.rows + i, own.encoded + i * dot_row_bytes(b.k), window,
                                     0, 1, b)
