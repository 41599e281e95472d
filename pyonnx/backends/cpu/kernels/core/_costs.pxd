"""What work costs, and so how many threads and tasks it is worth.

The figures are nanoseconds on one core. All are rough estimates, good to a small factor: they
decide how work is shared, never its result, unless noted. The comment on each group names the
benchmark in which a wrong one shows. Sizes of blocks, and the shapes at which one kernel gives way
to another, stand beside the code that they shape.
"""

from libc.stdint cimport int64_t

from ._step cimport Call

cdef extern from *:  # Cython's own constants are whole numbers, so these are C literals.
    # Sharing: `benchmarks.compare`, against the same with `--threads 1`.
    const double THREAD_WORTH "4000.0"  # The least work that repays another thread.
    const double SHORTEST_TASK "12000.0"

    # Elementwise, rows and movement: `benchmarks.operators`. For each element, unless named.
    const double ELEMENT_PASS "0.1"
    const double ELEMENT_INSTRUCTION "0.07"
    const double SOFTMAX_ELEMENT "0.5"
    const double LAYER_NORM_ELEMENT "0.3"
    const double GROUP_NORM_ELEMENT "0.15"
    const double REDUCE_ELEMENT "0.06"
    const double REDUCE_ROW "5.0"
    const double SCAN_ELEMENT "1.0"
    const double TOP_K_RESULT "50.0"
    const double COPY_BYTE "0.05"
    const double COPY_BLOCK "1.0"
    const double GATHER_ELEMENT "0.3"
    const double GATHER_ROW "8.0"

    # Vision: `benchmarks.operators`. A tap is one of the cells that a point blends.
    const double RESIZE_TAP_PLAN "3.0"
    const double BLEND_TAP_CHANNEL "0.2"
    const double ROI_READ "2.0"
    const double GRID_TAP_CHANNEL "0.3"
    const double GRID_TAP_PLAN "1.0"
    const double SUPPRESSION_SCORE "4.0"

    # Decoders: `benchmarks.generation`.
    const double ROTARY_ELEMENT "0.4"
    const double CACHE_FLOAT "0.2"  # Reading a float of the keys or values,
    const double CACHE_FLOAT_QUERY "0.05"  # and using it for one query.

    # Products: `benchmarks.kernels`. The first five also choose between Winograd and im2col.
    const double MULTIPLY_ADD "0.16"  # Of vectors.
    const double PRODUCT_MARGIN "4.0"  # Starting and storing cost so many rows, columns or terms.
    const double WINOGRAD_VECTOR "1.6"  # Transforming one at a point.
    const double WINOGRAD_WEIGHT "0.7"  # Transforming a weight, against an input.
    const double WINOGRAD_LEAST_GAIN "1.1"  # Over the direct algorithm, for it to be chosen.
    const double SMALL_PRODUCT "20.0"  # Starting a shallow one.
    const double BLOCK_ROW "4.0"  # Reading a row of A, against a result of the block,
    const double BLOCK_COLUMN "6.0"  # and a column of B.

    # Windows and codes: `benchmarks.compare` and `benchmarks.precision`.
    const double DEPTHWISE_OPERATION "0.15"  # On a vector.
    const double DEPTHWISE_RESULT "0.45"
    const double DEPTHWISE_CODE_TAP "0.3"  # On a vector.
    const double POOL_TAP "1.0"
    const double POOL_TAP_CHANNEL "0.05"
    const double PLANE_POOL_ELEMENT "0.3"
    const double QUANTIZE_ELEMENT "0.15"

    # Classical models: `benchmarks.classical`.
    const double LINEAR_WEIGHT "0.1"
    const double VECTOR_FEATURE "0.2"
    const double EXPONENTIAL "10.0"
    const double TREE_WALK "10.0"

cdef enum:
    TASKS_PER_THREAD = 16  # Enough for threads of unequal speed to end together.
    DOT_SPEEDUP = 2  # Over float32, of a convolution or a product of blocks on dot instructions.
    PACKING_WORTH_SHARING = 50_000  # Weights: `benchmarks.startup`.


cdef inline int threads_for(const Call* call, double nanoseconds) noexcept nogil:
    """How many threads to use for work that would take about this long on one."""
    return <int>max(1.0, min(<double>call.threads, nanoseconds / THREAD_WORTH))


cdef inline int64_t tasks_for(int threads, double nanoseconds) noexcept nogil:
    """How many tasks to make of work that can be cut anywhere."""
    if threads == 1:
        return 1
    return threads * <int64_t>max(1.0, min(nanoseconds / threads / SHORTEST_TASK, TASKS_PER_THREAD))
