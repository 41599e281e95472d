"""Convolution by Winograd's minimal filtering, on a plane or along one axis.

Inputs and weights are transformed, multiplied point by point, and transformed back. The weights
are transformed on every run from the packed ones that the direct algorithm uses: that costs less
than reading their larger, transformed form from memory, and lets each call choose its algorithm.
Below, `u` holds transformed weights, `v` transformed inputs, and `products` the two multiplied.

With many tiles, all weights are transformed first, and each task takes a block of tiles from input
to output within the cache. With few, all tiles are transformed first, and each task takes panels of
weights. Where that first transform is a small part of the work, each thread does all of it, which
is quicker than reading it from other cores.

A long kernel is cut into pieces, and a strided one into its phases, whose inputs lie side by side
like more channels. So do the layers under the axes of a kernel that the form doesn't take.

Whatever changes a result's bits is decided from one image's shape, never from the batch's.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memset

from ..core._arena cimport PRIVATE_BYTES
from ..core._blocking cimport Range, part_of, product_nanoseconds
from ..core._costs cimport WINOGRAD_LEAST_GAIN, threads_for
from ..core._step cimport Call, Private, own_part, private_scratch, scratch
from ..core._team cimport Tasks, claim, run_tasks, run_work
from ..core._tensor cimport ceil_div, round_up
from ..core._tiles cimport MOST_POINTS, Epilogue, Product, TileEnergy, plain_product, shifted
from ._im2col cimport Convolution
from ._lookahead cimport CACHE_LINE_FLOATS, Lookahead, fetch_next, look_ahead, no_lookahead
from ._window cimport count_taps
from ._winograd_guards cimport convolve_tiles, is_even
from ._winograd_plan cimport (
    Line, Place, Plan, find_cell, find_line, make_plan, output_offset, outputs_down, panel_width,
    place_of, plan_nanoseconds, tiles_per_image, transform_nanoseconds, weights_at,
)

cdef enum:
    FEW_TILES = 64
    MANY_TILES = 1000  # From here on, blocks are whole tiles of the product.
    BLOCK_FLOATS = 40960  # Of a block's transformed inputs and products,
    LOWEST_BLOCK = 24  # but within these numbers of tiles.
    TALLEST_BLOCK = 48
    STREAMED_FLOATS = 1 << 20  # More transformed weights than this come from afar for every block,
    STREAMING_BLOCK = 72  # so blocks are this tall.
    SLICE_ROWS = 1728  # Of the transformed weights, over all points, that a task holds at once,
    SLICE_FLOATS = 55296  # or more if a panel is so narrow that they are fewer floats than this.
    CACHED_FLOATS = 131072  # What a second-level cache can be trusted to keep.
    SKEW = CACHE_LINE_FLOATS  # Keeps the points of one tile out of each other's cache sets.

cdef double PLANAR_LEAD = 1.25  # In lines of tiles, which reach a row below their results.
cdef double MOST_REPEATED = 0.12  # The share of the work that threads may spend on repeats.

cdef struct Job:
    Plan plan
    const float* importance
    uint8_t* uneven  # 1 for each tile that is left to the direct algorithm.
    int threads
    int64_t depth  # Sums are cut after every so many terms.
    float* first  # The first transform, or NULL if each thread makes its own.
    int64_t stride  # Between its points.
    Private owned
    int64_t slices, unit  # By blocks: the parts of a panel's transform, and of a block's tiles.
    int64_t bands, width  # By panels: the parts of the tiles, and a task's columns.


cdef bint winograd_pays(const Call* call, const Convolution* c) noexcept nogil:
    cdef Plan plan
    if not make_plan(&plan, call.tiles, c):
        return False
    cdef int64_t stops = plan.deep.stops * plan.down.stops * plan.across.stops
    cdef int64_t terms = count_taps(&c.geometry) * c.depth
    return (WINOGRAD_LEAST_GAIN * plan_nanoseconds(&plan, tiles_per_image(&plan))
            < product_nanoseconds(call.tiles, stops, c.n, terms))


cdef bint winograd(Call* call, const Convolution* c, const float* importance) noexcept nogil:
    """Writes each result once. False if memory ran out."""
    cdef Job job
    cdef const Plan* plan = &job.plan
    cdef bint done
    make_plan(&job.plan, call.tiles, c)
    job.importance = importance
    job.threads = threads_for(call, plan_nanoseconds(plan, plan.n_tiles))
    job.depth = plan.k
    if are_few(plan, tiles_per_image(plan)):
        job.depth = max(SLICE_ROWS, SLICE_FLOATS // plan.tiles.panel) // plan.points
        job.depth = min(round_up(job.depth, CACHE_LINE_FLOATS), plan.k)
    job.uneven = <uint8_t*>scratch(call, plan.n_tiles)
    if job.uneven == NULL:
        return False
    memset(job.uneven, 0, plan.n_tiles)
    done = by_panels(call, &job) if are_few(plan, plan.n_tiles) else by_blocks(call, &job)
    return done and convolve_tiles(call, plan, job.uneven)


cdef inline bint are_few(const Plan* plan, int64_t n_tiles) noexcept nogil:
    return n_tiles <= FEW_TILES and 2 * n_tiles <= plan.convolution.n


cdef bint reserve(Call* call, Job* job, int64_t rows, int64_t own) noexcept nogil:
    """Find room for a first transform of so many rows, and `own` more floats for each thread."""
    cdef const Plan* plan = &job.plan
    cdef int64_t stride = rows * plan.k + SKEW, whole = plan.points * stride
    cdef double repeats = (job.threads - 1) * transform_nanoseconds(plan, stride)
    job.stride = stride
    job.first = NULL
    if ((own + whole) * <int64_t>sizeof(float) <= PRIVATE_BYTES
            and repeats <= MOST_REPEATED * plan_nanoseconds(plan, plan.n_tiles)):
        own += whole
    else:
        job.first = <float*>scratch(call, whole * sizeof(float))
        if job.first == NULL:
            return False
    job.owned = private_scratch(call, job.threads, own * sizeof(float))
    return job.owned.start != NULL


cdef bint by_blocks(Call* call, Job* job) noexcept nogil:
    cdef const Plan* plan = &job.plan
    cdef int64_t panels = ceil_div(plan.width, plan.tiles.panel), row = plan.k + plan.width
    cdef int64_t height = min(max(BLOCK_FLOATS // (plan.points * row), LOWEST_BLOCK), TALLEST_BLOCK)
    cdef int64_t blocks
    if plan.points * plan.k * plan.width > STREAMED_FLOATS:
        height = STREAMING_BLOCK
    blocks = round_up(ceil_div(plan.n_tiles, height), job.threads)
    job.slices = ceil_div(job.threads, panels)
    job.unit = plan.tiles.tile_rows if plan.n_tiles > MANY_TILES else 1
    height = round_up(ceil_div(plan.n_tiles, blocks), job.unit)
    if not reserve(call, job, plan.width, plan.points * (height * row + 2 * SKEW)):
        return False
    if job.first != NULL:
        run_tasks(call, share_weights, job, panels * job.slices, job.threads)
    run_work(call, run_blocks, job, blocks, job.threads)
    return True


cdef bint share_weights(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    transform_slice(job, job.first, task // job.slices,
                    part_of(job.plan.k, task % job.slices, job.slices, 1))
    return True


cdef void transform_slice(const Job* job, float* u, int64_t panel, Range rows) noexcept nogil:
    cdef int64_t column = panel * job.plan.tiles.panel, width = panel_width(&job.plan, column)
    transform_weights(&job.plan, u + column * job.plan.k + rows.start * width, job.stride,
                      Range(column, width), rows)


cdef void run_blocks(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef const Plan* plan = &job.plan
    cdef float* own = <float*>own_part(job.owned, thread)
    cdef float* u = job.first
    cdef int64_t panel, task = claim(tasks, thread)
    if u == NULL and task >= 0:
        u = own
        own += plan.points * job.stride
        for panel in range(ceil_div(plan.width, plan.tiles.panel)):
            transform_slice(job, u, panel, Range(0, plan.k))
    while task >= 0:
        run_block(job, part_of(plan.n_tiles, task, tasks.count, job.unit), u, own)
        task = claim(tasks, thread)


cdef void run_block(const Job* job, Range block, const float* u, float* v) noexcept nogil:
    """The transforms of a large image would wait for memory, so each stage fetches for another."""
    cdef const Plan* plan = &job.plan
    cdef const Convolution* c = plan.convolution
    cdef int64_t v_stride = block.size * plan.k + SKEW
    cdef int64_t product_stride = block.size * plan.width + SKEW
    cdef float* products = v + plan.points * v_stride
    cdef int64_t point, x_image = c.geometry.x_image, y_image = c.geometry.y_image
    cdef Product product
    cdef Lookahead ahead
    if c.geometry.axes[2].y_stride != c.n:  # A phase writes only some of the pixels.
        y_image = 0
    transform_inputs(job, block, v, v_stride,
                     upcoming_pixels(job, block, c.epilogue.residual, y_image, block.size))
    if all_uneven(job, block):
        return
    ahead = upcoming_pixels(job, block, c.y, y_image, plan.points)
    for point in range(plan.points):
        fetch_next(&ahead)
        product = plain_product(products + point * product_stride, plan.width,
                                v + point * v_stride, plan.k, u + point * job.stride, block.size,
                                plan.width, plan.k)
        if job.depth == plan.k:
            plan.tiles.multiply(&product)
        else:
            multiply_in_slices(job, &product)
    transform_outputs(job, block, Range(0, c.n), products, product_stride, plan.width,
                      upcoming_pixels(job, Range(block.start + block.size, block.size),
                                      c.geometry.x, x_image, block.size))


cdef Lookahead upcoming_pixels(const Job* job, Range block, const float* tensor, int64_t image,
                               int64_t steps) noexcept nogil:
    """The block's share of a tensor, but far enough on to hold the last pixel that it touches."""
    cdef const Plan* plan = &job.plan
    cdef int64_t floats = plan.convolution.geometry.images * image
    cdef double first = block.start + 2 * plan.across.dilation
    if plan.down.kernel > 1:
        first = block.start + plan.tiles_across * plan.down.dilation * PLANAR_LEAD
    if floats < CACHED_FLOATS or plan.points * job.stride > CACHED_FLOATS:
        floats = 0
    return look_ahead(tensor, floats, first / plan.n_tiles, (first + block.size) / plan.n_tiles,
                      steps)


cdef void multiply_in_slices(const Job* job, const Product* whole) noexcept nogil:
    """Add up in the order of `run_panel`, which one image of this batch would get."""
    cdef const Plan* plan = &job.plan
    cdef Product part = whole[0]
    cdef int64_t panel, column, index, start
    for panel in range(ceil_div(plan.width, plan.tiles.panel)):
        column = panel * plan.tiles.panel
        part.c = whole.c + column
        part.n = panel_width(plan, column)
        for index in range(ceil_div(plan.k, job.depth)):
            start = index * job.depth
            part.a = whole.a + start
            part.b = whole.b + column * plan.k + start * part.n
            part.depth = min(job.depth, plan.k - start)
            part.accumulate = start > 0
            plan.tiles.multiply(&part)


cdef bint by_panels(Call* call, Job* job) noexcept nogil:
    """For more threads than panels, the panels are halved, and then the tiles cut into bands.

    Bands come last because each transforms the weights again.
    """
    cdef const Plan* plan = &job.plan
    cdef int64_t parts, own = (job.depth + plan.n_tiles) * plan.tiles.panel + 2 * SKEW
    job.width = plan.tiles.panel
    while job.width > plan.tiles.lanes and ceil_div(plan.width, job.width) < job.threads:
        job.width //= 2
    parts = ceil_div(plan.width, job.width)
    job.bands = min(max(job.threads // parts, 1), plan.n_tiles)
    if not reserve(call, job, plan.n_tiles, plan.points * own):
        return False
    if job.first != NULL:
        run_tasks(call, share_inputs, job, plan.n_tiles, job.threads)
    run_work(call, run_panels, job, parts * job.bands, job.threads)
    return True


cdef bint share_inputs(const void* shared, int64_t tile, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    transform_inputs(job, Range(tile, 1), job.first + tile * job.plan.k, job.stride, no_lookahead())
    return True


cdef void run_panels(const void* shared, Tasks* tasks, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef const Plan* plan = &job.plan
    cdef float* own = <float*>own_part(job.owned, thread)
    cdef float* v = job.first
    cdef int64_t task = claim(tasks, thread)
    cdef Range band
    if v == NULL and task >= 0:
        v = own
        own += plan.points * job.stride
        transform_inputs(job, Range(0, plan.n_tiles), v, job.stride, no_lookahead())
    while task >= 0:
        band = part_of(plan.n_tiles, task % job.bands, job.bands, 1)
        if not all_uneven(job, band):
            run_panel(job, band, task // job.bands * job.width, v + band.start * plan.k, own)
        task = claim(tasks, thread)


cdef void run_panel(const Job* job, Range band, int64_t column, const float* v,
                    float* u) noexcept nogil:
    """A panel of the output's channels, or a part of one."""
    cdef const Plan* plan = &job.plan
    cdef const Convolution* c = plan.convolution
    cdef int64_t width = min(job.width, plan.width - column), depth = job.depth
    cdef int64_t u_stride = depth * width + SKEW, product_stride = band.size * width + SKEW
    cdef float* products = u + plan.points * u_stride
    cdef int64_t taps = count_taps(&c.geometry), point, row, start = 0
    cdef int64_t shares[MOST_POINTS]
    cdef const float* upcoming
    cdef Range rows
    cdef Product product
    for point in range(plan.points):  # The products fetch the next slice of each tap's weights.
        row = point * taps // plan.points * c.depth
        row += point * taps % plan.points * depth // plan.points
        shares[point] = weights_at(plan, column, row) - weights_at(plan, column, 0)
    while start < plan.k:
        rows = Range(start, min(depth, plan.k - start))
        transform_weights(plan, u, u_stride, Range(column, width), rows)
        upcoming = weights_at(plan, column,
                              start + depth if start + depth < plan.k else taps * c.depth)
        for point in range(plan.points):
            product = plain_product(products + point * product_stride, width,
                                    v + point * job.stride + start, plan.k,
                                    u + point * u_stride, band.size, width, rows.size)
            product.accumulate = start > 0
            product.upcoming = upcoming + shares[point]
            plan.tiles.multiply(&product)
        start += depth
    transform_outputs(job, band, Range(column, min(width, c.n - column)), products, product_stride,
                      width, no_lookahead())


cdef inline bint all_uneven(const Job* job, Range block) noexcept nogil:
    return memchr(job.uneven + block.start, 0, block.size) == NULL


cdef void transform_weights(const Plan* plan, float* u, int64_t u_stride, Range columns,
                            Range rows) noexcept nogil:
    """These rows and columns of one panel. Rows that pad the channels become zero."""
    cdef const Convolution* c = plan.convolution
    cdef int64_t width = columns.size, stored = panel_width(plan, columns.start)
    cdef int64_t depth = plan.depth, stride = plan.across.stride, layer, tap
    cdef int64_t row = rows.start, end = rows.start + rows.size, first_tap, channel, n, point
    while row < end:
        layer = row // depth // plan.pieces
        first_tap = row // depth % plan.pieces * plan.piece_step
        tap = layer * plan.height * plan.across.kernel + first_tap
        channel = row % depth
        if channel < c.depth:
            n = min(c.depth - channel, end - row) if width == stored else 1
            plan.tiles.winograd_weights(
                plan.form, u, u_stride,
                weights_at(plan, columns.start, tap * c.depth + channel),
                c.encoding.storage, stride * c.depth * stored,
                ceil_div(plan.across.kernel - first_tap, stride), n * width,
            )
        else:
            n = 1
            for point in range(plan.points):
                memset(u + point * u_stride, 0, width * sizeof(float))
        row += n
        u += n * width


cdef void transform_inputs(const Job* job, Range block, float* v, int64_t v_stride,
                           Lookahead ahead) noexcept nogil:
    """Also marks the uneven tiles. Threads that each transform a tile agree on that."""
    cdef const Plan* plan = &job.plan
    cdef const float* cells[MOST_POINTS]
    cdef int64_t tile, layer, piece, stride = plan.across.stride
    cdef int i, j, side = plan.form.points
    cdef Line line
    cdef TileEnergy energy, of_piece
    cdef Place place
    for tile in range(block.start, block.start + block.size):
        fetch_next(&ahead)
        place = place_of(plan, tile)
        energy = TileEnergy(0, 0)
        for layer in range(plan.layers):
            for piece in range(plan.pieces):
                for i in range(side if plan.form.planar else 1):
                    line = find_line(plan, place, layer, i)
                    for j in range(side):
                        cells[i * side + j] = find_cell(plan, line,
                                                        piece * plan.piece_step + j * stride)
                of_piece = plan.tiles.winograd_input(plan.form, v, v_stride, cells, job.importance,
                                                     plan.convolution.depth)
                energy.total += of_piece.total
                if piece == 0:  # Others may have fewer taps than their form.
                    energy.least_witness += of_piece.least_witness
                v += plan.depth
        if not is_even(plan, place, job.importance, energy):
            job.uneven[tile] = 1


cdef void transform_outputs(const Job* job, Range block, Range columns, const float* products,
                            int64_t product_stride, int64_t row, Lookahead ahead) noexcept nogil:
    cdef const Plan* plan = &job.plan
    cdef const Convolution* c = plan.convolution
    cdef Epilogue epilogue = shifted(&c.epilogue, columns.start, columns.start)
    cdef int64_t offsets[MOST_POINTS]
    cdef int64_t index
    cdef int i, j, side = plan.form.outputs
    cdef Place place
    for index in range(block.size):
        fetch_next(&ahead)
        if job.uneven[block.start + index]:
            continue
        place = place_of(plan, block.start + index)
        for i in range(outputs_down(plan)):
            for j in range(side):
                offsets[i * side + j] = output_offset(plan, place, i, j)
        plan.tiles.winograd_output(plan.form, c.y + columns.start, offsets, products + index * row,
                                   product_stride, columns.size, &epilogue)
