"""Convolution by Winograd's minimal filtering, on a plane or along one axis.

Inputs and weights are transformed, multiplied point by point, and transformed back. The weights
are transformed on every run from the packed ones that the direct algorithm uses: that costs less
than reading their larger, transformed form from memory, and lets each call choose its algorithm.

With many tiles, all weights are transformed first, and each task takes a block of tiles from input
to output within the cache. With few, all tiles are transformed first, and each task takes panels of
weights. Where that first transform is a small part of the work, each thread does all of it, which
is quicker than reading it from other cores. A long kernel is cut into pieces, whose inputs lie side
by side like more channels.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from pyonnx.kernels._blocking cimport Range, Tasks, claim, deal, part_of, product_nanoseconds
from pyonnx.kernels._im2col cimport Convolution
from pyonnx.kernels._pool cimport PRIVATE_BYTES
from pyonnx.kernels._step cimport (
    DECLINED,
    DONE,
    NO_MEMORY,
    Call,
    Private,
    Status,
    own_part,
    private_scratch,
    scratch,
    threads_for,
)
from pyonnx.kernels._tensor cimport ceil_div, round_up
from pyonnx.kernels._tiles cimport (
    MOST_POINTS,
    Epilogue,
    Product,
    Tiles,
    Winograd,
    encoded_floats,
    plain_product,
    shifted,
)
from pyonnx.kernels._window cimport Axis, count_stops, count_taps

cdef enum:
    LONGEST_PIECE = 7
    BLOCK_FLOATS = 40960  # Of a block's transformed inputs and products.
    SLICE_ROWS = 1728  # Of the transformed weights, over all points, that a task holds at once.
    SKEW = 16  # Keeps the points of one tile out of each other's cache sets.

cdef struct Plan:
    const Convolution* convolution
    const Tiles* tiles
    Winograd form
    Axis down, across  # A line's kernel lies `across`.
    int64_t points, pieces
    int64_t tiles_down, tiles_across, n_tiles
    int64_t k, width  # Of each point's product: channels of all pieces, and padded columns.
    bint few_tiles


cdef bint make_plan(const Call* call, const Convolution* c, Plan* plan) noexcept nogil:
    cdef Axis down = c.geometry.axes[1], across = c.geometry.axes[2]
    cdef int taps, points
    if c.groups != 1 or c.geometry.axes[0].size != 1 or c.geometry.axes[0].stops != 1:
        return False
    if c.geometry.axes[0].kernel != 1 or c.geometry.axes[0].before != 0:
        return False
    if across.kernel == 1:
        down, across = across, down
    if across.kernel == 1 or across.stride != 1 or across.dilation < 1:
        return False
    if down.kernel == 1:
        plan.pieces = ceil_div(across.kernel, LONGEST_PIECE)
        taps = ceil_div(across.kernel, plan.pieces)
        points = 8 if taps <= 4 else 10
    elif down.kernel == across.kernel and across.kernel in (3, 5) and down.stride == 1:
        plan.pieces, taps, points = 1, across.kernel, across.kernel + 3
    else:
        return False
    plan.form = Winograd(points, points - taps + 1, taps, down.kernel > 1)
    plan.convolution, plan.tiles, plan.down, plan.across = c, call.tiles, down, across
    plan.points = points * points if plan.form.planar else points
    plan.tiles_down = count_tiles(&down, plan.form.outputs) if plan.form.planar else down.stops
    plan.tiles_across = count_tiles(&across, plan.form.outputs)
    plan.n_tiles = c.geometry.images * plan.tiles_down * plan.tiles_across
    plan.k, plan.width = plan.pieces * round_up(c.depth,
                                                call.tiles.lanes), round_up(c.n, call.tiles.lanes)
    plan.few_tiles = plan.n_tiles <= 64 and plan.n_tiles * 2 <= c.n
    return plan.pieces == 1 or c.depth % call.tiles.lanes == 0


cdef inline int64_t count_tiles(const Axis* axis, int outputs) noexcept nogil:
    """A dilated axis is that many sequences, interleaved."""
    cdef int64_t period = outputs * axis.dilation
    return axis.stops // period * axis.dilation + min(axis.stops % period, axis.dilation)


cdef inline int64_t first_stop(const Axis* axis, int outputs, int64_t tile) noexcept nogil:
    return tile // axis.dilation * axis.dilation * outputs + tile % axis.dilation


cdef double nanoseconds(const Plan* plan) noexcept nogil:
    cdef double vectors = <double>plan.points / plan.tiles.lanes
    cdef double transforms = plan.n_tiles * (plan.k + plan.width) + 0.7 * plan.k * plan.width
    return vectors * (0.16 * max(plan.n_tiles, 4) * (plan.k + 4) * plan.width + 1.6 * transforms)


cdef bint winograd_pays(const Call* call, const Convolution* c) noexcept nogil:
    cdef Plan plan
    return c.depth >= 8 and make_plan(call, c, &plan) and 1.1 * nanoseconds(&plan) < (
        product_nanoseconds(call.tiles, count_stops(&c.geometry), c.n,
                            count_taps(&c.geometry) * c.depth)
    )


cdef Status winograd(Call* call, const Convolution* convolution) noexcept nogil:
    """Declines if a result is not finite, since it would have spread to the whole of its tile."""
    cdef Plan plan
    cdef int threads
    make_plan(call, convolution, &plan)
    threads = threads_for(call, nanoseconds(&plan))
    return by_panels(call, &plan, threads) if plan.few_tiles else by_blocks(call, &plan, threads)


cdef bint each_transforms(const Plan* plan, int threads, int64_t rows,
                          int64_t own) noexcept nogil:
    """Whether each thread should make the first transform, of so many rows, beside `own` floats."""
    cdef int64_t floats = plan.points * (rows * plan.k + SKEW)
    return ((own + floats) * <int64_t>sizeof(float) <= PRIVATE_BYTES
            and (threads - 1) * 1.6 * floats / plan.tiles.lanes <= 0.12 * nanoseconds(plan))


cdef Status by_blocks(Call* call, const Plan* plan, int threads) noexcept nogil:
    cdef const Tiles* tiles = plan.tiles
    cdef int64_t task, thread, failures = 0, panels = ceil_div(plan.width, tiles.panel)
    cdef int64_t u_stride = plan.k * plan.width + SKEW, slices = ceil_div(threads, panels)
    cdef int64_t height = max(BLOCK_FLOATS // (plan.points * (plan.k + plan.width)), 24)
    cdef int64_t blocks = round_up(ceil_div(plan.n_tiles, min(height, 48)), threads)
    cdef int64_t unit = tiles.tile_rows if plan.n_tiles > 1000 else 1
    cdef int64_t own = plan.points * (
        (ceil_div(ceil_div(plan.n_tiles, unit), blocks) * unit) * (plan.k + plan.width) + 2 * SKEW
    )
    cdef bint apart = each_transforms(plan, threads, plan.width, own)
    cdef int64_t whole = plan.points * u_stride
    cdef float* u = NULL if apart else <float*>scratch(call, whole * sizeof(float))
    cdef Private owned = private_scratch(call, threads, (own + apart * whole) * sizeof(float))
    cdef Tasks tasks
    if owned.start == NULL or (u == NULL and not apart):
        return NO_MEMORY
    if not apart:
        for task in prange(panels * slices, num_threads=threads, schedule="static"):
            transform_slice(plan, u, u_stride, task // slices * tiles.panel,
                            part_of(plan.k, task % slices, slices, 1))
    deal(call, &tasks, blocks, threads)
    for thread in prange(tasks.threads, num_threads=tasks.threads, schedule="static"):
        failures += run_blocks(plan, &tasks, thread, unit, u, u_stride,
                               <float*>own_part(owned, thread))
    return DECLINED if failures else DONE


cdef int64_t run_blocks(const Plan* plan, Tasks* tasks, int thread, int64_t unit, float* u,
                        int64_t u_stride, float* own) noexcept nogil:
    """How many blocks were not finite. Without `u`, the weights are transformed here."""
    cdef int64_t task = claim(tasks, thread), failures = 0, panel
    if u == NULL and task >= 0:
        u, own = own, own + plan.points * u_stride
        for panel in range(ceil_div(plan.width, plan.tiles.panel)):
            transform_slice(plan, u, u_stride, panel * plan.tiles.panel, Range(0, plan.k))
    while task >= 0:
        failures += not run_block(plan, part_of(plan.n_tiles, task, tasks.count, unit), u, u_stride,
                                  own)
        task = claim(tasks, thread)
    return failures


cdef void transform_slice(const Plan* plan, float* u, int64_t u_stride, int64_t column,
                          Range rows) noexcept nogil:
    cdef int64_t width = panel_width(plan, column)
    transform_weights(plan, u + column * plan.k + rows.start * width, u_stride,
                      Range(column, width), rows)


cdef bint run_block(const Plan* plan, Range block, const float* u, int64_t u_stride,
                    float* v) noexcept nogil:
    cdef int64_t v_stride = block.size * plan.k + SKEW, m_stride = block.size * plan.width + SKEW
    cdef float* products = v + plan.points * v_stride
    cdef int64_t point
    cdef Product product
    transform_inputs(plan, block, v, v_stride)
    for point in range(plan.points):
        product = plain_product(products + point * m_stride, plan.width, v + point * v_stride,
                                plan.k, u + point * u_stride, block.size, plan.width, plan.k)
        plan.tiles.multiply(&product)
    return transform_outputs(plan, block, Range(0, plan.convolution.n), products, m_stride,
                             plan.width)


cdef Status by_panels(Call* call, const Plan* plan, int threads) noexcept nogil:
    cdef const Tiles* tiles = plan.tiles
    cdef int64_t task, thread, failures = 0, v_stride = plan.n_tiles * plan.k + SKEW
    cdef int64_t depth = min(round_up(SLICE_ROWS // plan.points, 16), plan.k)
    cdef int64_t width = tiles.panel, whole = plan.points * v_stride
    cdef int64_t own = plan.points * ((depth + plan.n_tiles) * tiles.panel + 2 * SKEW)
    cdef bint apart = each_transforms(plan, threads, plan.n_tiles, own)
    cdef float* v = NULL if apart else <float*>scratch(call, whole * sizeof(float))
    cdef Private owned = private_scratch(call, threads, (own + apart * whole) * sizeof(float))
    cdef Tasks tasks
    if owned.start == NULL or (v == NULL and not apart):
        return NO_MEMORY
    if not apart:
        for task in prange(plan.n_tiles, num_threads=threads, schedule="static"):
            transform_inputs(plan, Range(task, 1), v + task * plan.k, v_stride)
    while width % (2 * tiles.lanes) == 0 and ceil_div(plan.width, width) < threads:
        width //= 2
    deal(call, &tasks, ceil_div(plan.width, width), threads)
    for thread in prange(tasks.threads, num_threads=tasks.threads, schedule="static"):
        failures += run_panels(plan, &tasks, thread, width, depth, v, v_stride,
                               <float*>own_part(owned, thread))
    return DECLINED if failures else DONE


cdef int64_t run_panels(const Plan* plan, Tasks* tasks, int thread, int64_t width, int64_t depth,
                        float* v, int64_t v_stride, float* own) noexcept nogil:
    """How many panels were not finite. Without `v`, the inputs are transformed here."""
    cdef int64_t task = claim(tasks, thread), failures = 0
    if v == NULL and task >= 0:
        v, own = own, own + plan.points * v_stride
        transform_inputs(plan, Range(0, plan.n_tiles), v, v_stride)
    while task >= 0:
        failures += not run_panel(plan, task * width, width, v, v_stride, depth, own)
        task = claim(tasks, thread)
    return failures


cdef bint run_panel(const Plan* plan, int64_t column, int64_t widest, const float* v,
                    int64_t v_stride, int64_t depth, float* u) noexcept nogil:
    """A panel of the output's channels, or a part of one."""
    cdef int64_t width = min(widest, plan.width - column), point, start = 0
    cdef int64_t u_stride = depth * width + SKEW, m_stride = plan.n_tiles * width + SKEW
    cdef float* products = u + plan.points * u_stride
    cdef const Convolution* c = plan.convolution
    cdef int64_t taps = count_taps(&c.geometry), upcoming, tap, row
    cdef Range rows
    cdef Product product
    while start < plan.k:
        rows = Range(start, min(depth, plan.k - start))
        transform_weights(plan, u, u_stride, Range(column, width), rows)
        # The products fetch the next slice of each tap's weights from memory.
        upcoming = start + depth if start + depth < plan.k else taps * c.depth
        for point in range(plan.points):
            product = plain_product(products + point * m_stride, width,
                                    v + point * v_stride + start,
                                    plan.k, u + point * u_stride, plan.n_tiles, width, rows.size)
            product.accumulate = start > 0
            tap = point * taps // plan.points
            row = point * taps % plan.points * depth // plan.points
            product.upcoming = weights_at(plan, column, upcoming + tap * c.depth + row)
            plan.tiles.multiply(&product)
        start += depth
    return transform_outputs(plan, Range(0, plan.n_tiles), Range(column, min(width, c.n - column)),
                             products, m_stride, width)


cdef inline int64_t panel_width(const Plan* plan, int64_t column) noexcept nogil:
    return min(plan.tiles.panel, plan.width - column // plan.tiles.panel * plan.tiles.panel)


cdef inline const float* weights_at(const Plan* plan, int64_t column, int64_t row) noexcept nogil:
    cdef const Convolution* c = plan.convolution
    cdef int64_t inside = column % plan.tiles.panel
    return (c.weights
            + encoded_floats(c.encoding, count_taps(&c.geometry) * c.depth, column - inside)
            + encoded_floats(c.encoding, row, panel_width(plan, column))
            + encoded_floats(c.encoding, 1, inside))


cdef void transform_weights(const Plan* plan, float* u, int64_t u_stride, Range columns,
                            Range rows) noexcept nogil:
    """These rows and columns of one panel. Rows that pad the channels become zero."""
    cdef const Convolution* c = plan.convolution
    cdef int64_t width = columns.size, stored = panel_width(plan, columns.start)
    cdef int64_t depth = plan.k // plan.pieces
    cdef int64_t row = rows.start, end = rows.start + rows.size, piece, channel, n, point, i
    while row < end:
        piece, channel = row // depth, row % depth
        if channel < c.depth:
            n = min(c.depth - channel, end - row) if width == stored else 1
            plan.tiles.winograd_weights(
                plan.form, u, u_stride,
                weights_at(plan, columns.start, piece * plan.form.taps * c.depth + channel),
                c.encoding.storage, c.depth * stored, plan.across.kernel - piece * plan.form.taps,
                n * width,
            )
        else:
            n = 1
            for point in range(plan.points):
                for i in range(width):
                    u[point * u_stride + i] = 0
        row += n
        u += n * width


cdef struct Place:
    int64_t image, down, across  # A tile's first stop.


cdef inline Place place_of(const Plan* plan, int64_t tile) noexcept nogil:
    cdef int64_t line = tile // plan.tiles_across, down = line % plan.tiles_down
    return Place(
        line // plan.tiles_down,
        first_stop(&plan.down, plan.form.outputs, down) if plan.form.planar else down,
        first_stop(&plan.across, plan.form.outputs, tile % plan.tiles_across),
    )


cdef void transform_inputs(const Plan* plan, Range block, float* v,
                           int64_t v_stride) noexcept nogil:
    cdef const Convolution* c = plan.convolution
    cdef const float* cells[MOST_POINTS]
    cdef const float* line
    cdef int64_t tile, piece, row, cell
    cdef int i, j, side = plan.form.points
    cdef Place place
    for tile in range(block.start, block.start + block.size):
        place = place_of(plan, tile)
        for piece in range(plan.pieces):
            for i in range(side if plan.form.planar else 1):
                row = place.down * plan.down.stride + i * plan.down.dilation - plan.down.before
                line = c.geometry.x + place.image * c.geometry.x_image + row * plan.down.x_stride
                for j in range(side):
                    cell = place.across + (piece * plan.form.taps
                                           + j) * plan.across.dilation - plan.across.before
                    cells[i * side + j] = (
                        line + cell * plan.across.x_stride
                        if 0 <= row < plan.down.size and 0 <= cell < plan.across.size
                        else c.geometry.padding
                    )
            plan.tiles.winograd_input(plan.form, v + piece * c.depth, v_stride, cells, c.depth)
        v += plan.k


cdef bint transform_outputs(const Plan* plan, Range block, Range columns, const float* products,
                            int64_t m_stride, int64_t row) noexcept nogil:
    cdef const Convolution* c = plan.convolution
    cdef Epilogue epilogue = shifted(&c.epilogue, columns.start, columns.start)
    cdef int64_t offsets[MOST_POINTS]
    cdef int64_t tile, down, across
    cdef int i, j, side = plan.form.outputs
    cdef bint finite = True
    cdef Place place
    for tile in range(block.start, block.start + block.size):
        place = place_of(plan, tile)
        for i in range(side if plan.form.planar else 1):
            down = place.down + i * plan.down.dilation
            for j in range(side):
                across = place.across + j * plan.across.dilation
                offsets[i * side + j] = (
                    place.image * c.geometry.y_image + down * plan.down.y_stride
                    + across * plan.across.y_stride
                    if down < plan.down.stops and across < plan.across.stops
                    else -1
                )
        finite &= plan.tiles.winograd_output(plan.form, c.y + columns.start, offsets, products,
                                             m_stride, columns.size, &epilogue)
        products += row
    return finite
