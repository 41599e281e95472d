"""Which of Winograd's forms serves a convolution, where its tiles lie, and what they cost."""

from libc.stdint cimport int64_t, uint64_t

from ..core._costs cimport MULTIPLY_ADD, PRODUCT_MARGIN, WINOGRAD_VECTOR, WINOGRAD_WEIGHT
from ..core._tensor cimport ceil_div, round_up
from ..core._tiles cimport Tiles, Winograd, encoded_floats
from ._im2col cimport Convolution
from ._window cimport Axis, Geometry, count_taps

cdef enum:
    FEWEST_CHANNELS = 8
    LONGEST_PIECE = 7

cdef struct Plan:
    const Convolution* convolution
    const Tiles* tiles
    Winograd form
    Axis deep, down, across  # A line's kernel lies `across`.
    int64_t height  # Of the kernel's part that the form takes: all rows if it is planar, else one.
    int64_t layers  # How many such parts the kernel has.
    int64_t pieces  # Of a row: its phases if there is a stride, or else short runs of taps.
    int64_t piece_step  # The taps from the start of one piece to the next.
    int64_t points
    int64_t tiles_down, tiles_across, n_tiles
    int64_t depth, width  # The channels and the columns, as whole vectors.
    int64_t k  # Of each point's product: the channels of all layers and pieces.

cdef struct Place:
    int64_t image, deep, down, across  # A tile's first stop.

cdef struct Line:  # Of the input, under a tile.
    int64_t start, size  # The size is 0 in the padding.
    int64_t first  # The tile's first column.


cdef inline bint choose_form(Plan* plan, const Tiles* tiles, const Convolution* c) noexcept nogil:
    """The part of a plan that needs no input's size, or False if no form serves."""
    cdef bint upright = c.geometry.axes[2].kernel == 1
    cdef Axis down = c.geometry.axes[2 if upright else 1]
    cdef Axis across = c.geometry.axes[1 if upright else 2]
    cdef bint planar = (down.kernel == across.kernel and across.kernel in (3, 5)
                        and down.stride == across.stride == 1)
    cdef int taps, points
    if c.groups != 1 or c.depth < FEWEST_CHANNELS or count_taps(&c.geometry) == 0:
        return False
    plan.pieces = ceil_div(across.kernel, LONGEST_PIECE) if across.stride == 1 else across.stride
    taps = ceil_div(across.kernel, plan.pieces)
    if not 2 <= taps <= LONGEST_PIECE or (across.stride > 1 and across.dilation > 1):
        return False
    points = taps + 3 if planar else 8 if taps <= 4 else 10
    plan.convolution = c
    plan.tiles = tiles
    plan.form = Winograd(points=points, outputs=points - taps + 1, taps=taps, planar=planar)
    plan.deep = c.geometry.axes[0]
    plan.down = down
    plan.across = across
    plan.height = down.kernel if planar else 1
    plan.layers = plan.deep.kernel * down.kernel // plan.height
    plan.piece_step = taps if across.stride == 1 else 1
    plan.points = points * points if planar else points
    plan.depth = round_up(c.depth, tiles.lanes)
    plan.width = round_up(c.n, tiles.lanes)
    plan.k = plan.layers * plan.pieces * plan.depth
    return True


cdef inline bint make_plan(Plan* plan, const Tiles* tiles, const Convolution* c) noexcept nogil:
    if not choose_form(plan, tiles, c):
        return False
    plan.tiles_down = count_tiles(&plan.down, outputs_down(plan))
    plan.tiles_across = count_tiles(&plan.across, plan.form.outputs)
    plan.n_tiles = c.geometry.images * tiles_per_image(plan)
    return True


cdef inline int outputs_down(const Plan* plan) noexcept nogil:
    return plan.form.outputs if plan.form.planar else 1


cdef inline int64_t tiles_per_image(const Plan* plan) noexcept nogil:
    return plan.deep.stops * plan.tiles_down * plan.tiles_across


cdef inline int64_t count_tiles(const Axis* axis, int outputs) noexcept nogil:
    """A dilated axis is that many sequences, interleaved."""
    cdef int64_t period = outputs * axis.dilation
    return axis.stops // period * axis.dilation + min(axis.stops % period, axis.dilation)


cdef inline int64_t first_stop(const Axis* axis, int outputs, int64_t tile) noexcept nogil:
    return tile // axis.dilation * axis.dilation * outputs + tile % axis.dilation


cdef inline Place place_of(const Plan* plan, int64_t tile) noexcept nogil:
    cdef int64_t line = tile // plan.tiles_across, down = line % plan.tiles_down
    cdef int64_t sheet = line // plan.tiles_down
    return Place(
        image=sheet if plan.deep.stops == 1 else sheet // plan.deep.stops,
        deep=0 if plan.deep.stops == 1 else sheet % plan.deep.stops,
        down=first_stop(&plan.down, plan.form.outputs, down) if plan.form.planar else down,
        across=first_stop(&plan.across, plan.form.outputs, tile % plan.tiles_across),
    )


cdef inline Line find_line(const Plan* plan, Place place, int64_t layer, int64_t i) noexcept nogil:
    """Row `i` of a tile's layer."""
    cdef const Geometry* g = &plan.convolution.geometry
    cdef int64_t deep_tap = layer, plane, row
    cdef Line line
    if plan.layers != plan.deep.kernel:
        deep_tap = layer // plan.down.kernel
        i += layer % plan.down.kernel
    plane = place.deep * plan.deep.stride + deep_tap * plan.deep.dilation - plan.deep.before
    row = place.down * plan.down.stride + i * plan.down.dilation - plan.down.before
    line.start = place.image * g.x_image + plane * plan.deep.x_stride + row * plan.down.x_stride
    line.size = plan.across.size if 0 <= row < plan.down.size and 0 <= plane < plan.deep.size else 0
    line.first = place.across * plan.across.stride - plan.across.before
    return line


cdef inline const float* find_cell(const Plan* plan, Line line, int64_t j) noexcept nogil:
    """The cell under tap `j` of the tile's first window, were the kernel long enough."""
    cdef int64_t column = line.first + j * plan.across.dilation
    if <uint64_t>column >= <uint64_t>line.size:
        return plan.convolution.geometry.padding
    return plan.convolution.geometry.x + line.start + column * plan.across.x_stride


cdef inline int64_t output_offset(const Plan* plan, Place place, int i, int j) noexcept nogil:
    """Where a tile's result goes, or -1 if it lies past the output's edge."""
    cdef const Geometry* g = &plan.convolution.geometry
    cdef int64_t down = place.down + i * plan.down.dilation
    cdef int64_t across = place.across + j * plan.across.dilation
    if down >= plan.down.stops or across >= plan.across.stops:
        return -1
    return (g.y_start + place.image * g.y_image + place.deep * plan.deep.y_stride
            + down * plan.down.y_stride + across * plan.across.y_stride)


cdef inline int64_t panel_width(const Plan* plan, int64_t column) noexcept nogil:
    return min(plan.tiles.panel, plan.width - column // plan.tiles.panel * plan.tiles.panel)


cdef inline const float* weights_at(const Plan* plan, int64_t column, int64_t row) noexcept nogil:
    cdef const Convolution* c = plan.convolution
    cdef int64_t inside = column % plan.tiles.panel
    cdef int64_t rows = count_taps(&c.geometry) * c.depth
    return (c.weights
            + encoded_floats(c.encoding, rows, column - inside)
            + encoded_floats(c.encoding, row, panel_width(plan, column))
            + encoded_floats(c.encoding, 1, inside))


cdef inline double transform_nanoseconds(const Plan* plan, double floats) noexcept nogil:
    """A rough time to transform inputs or outputs, with this many floats at each point."""
    return WINOGRAD_VECTOR * plan.points * floats / plan.tiles.lanes


cdef inline double plan_nanoseconds(const Plan* plan, double n_tiles) noexcept nogil:
    """A rough time on one thread."""
    cdef double terms = max(n_tiles, PRODUCT_MARGIN) * (plan.k + PRODUCT_MARGIN) * plan.width
    cdef double floats = n_tiles * (plan.k + plan.width) + WINOGRAD_WEIGHT * plan.k * plan.width
    return (MULTIPLY_ADD * plan.points * terms / plan.tiles.lanes
            + transform_nanoseconds(plan, floats))
