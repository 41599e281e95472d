"""InstanceNormalization and GroupNormalization, with the channels first or last in memory."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core._copy cimport make_dense
from ..core._costs cimport GROUP_NORM_ELEMENT, threads_for
from ..core._step cimport (
    DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate_like, can_overwrite, scratch,
    shaped_like, share,
)
from ..core._storage cimport (
    Stages, make_stages, place_floats, read_floats, stage, stored_as, takes_floats, write_floats,
    writes_narrow,
)
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, Tensor, ceil_div, count, is_dense, move_axis, span
from ..core._tiles cimport Tiles

cdef enum:
    CHUNK = 32768  # Elements in a task. Fixed, so that sums don't depend on the thread count.
    EVEN_ENOUGH = 4  # With this many groups of planes for each thread, a task is a whole group.

cdef struct Job:
    const Tiles* tiles
    const Tensor* x
    const Tensor* scale
    const Tensor* bias
    const Tensor* y
    float epsilon
    Stages stages
    bint channels_last
    int64_t images, channels, pixels, chunk_pixels, chunks
    int64_t groups, group_size
    float* origins  # [image, channel]: each channel's first pixel.
    double* moments  # [image, chunk, 2, channel], about the origins.
    float* factors  # [image, 3, channel]: shift, scale and bias.


cdef class GroupNorm(Step):
    """With no `groups`, each channel is one."""

    cdef int64_t groups
    cdef float epsilon

    def __init__(self, int64_t groups, float epsilon):
        self.groups = groups
        self.epsilon = epsilon

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0], turned = x
        cdef Tensor* y = call.outputs
        cdef int64_t task, groups, staged
        cdef int i, threads = threads_for(call, GROUP_NORM_ELEMENT * count(&x))
        cdef Job job
        cdef bint fits
        if not takes_floats(call, 1) or x.rank < 3 or count(&x) == 0:
            return DECLINED
        job.images = x.dims[0]
        job.channels = x.dims[1]
        job.pixels = span(&x, 2, x.rank)
        groups = self.groups if self.groups else job.channels
        for i in range(1, 3):
            if (call.inputs[i].rank != 1 or call.inputs[i].dims[0] != job.channels
                    or job.channels % groups):
                return DECLINED
        move_axis(&turned, 1, x.rank - 1)
        job.channels_last = is_dense(&turned) and not is_dense(&x)
        if not job.channels_last and not make_dense(call, &x):
            return NO_MEMORY
        job.chunk_pixels = max(CHUNK // job.channels, 64 if job.channels_last else 1024)
        job.chunks = ceil_div(job.pixels, job.chunk_pixels)
        job.moments = <double*>scratch(call, span(&x, 0, 2) * job.chunks * 2 * sizeof(double))
        job.factors = <float*>scratch(call, span(&x, 0, 2) * 3 * sizeof(float))
        job.origins = <float*>scratch(call, span(&x, 0, 2) * sizeof(float))
        staged = min(job.chunk_pixels, job.pixels) * (job.channels if job.channels_last else 1)
        if job.moments == NULL or job.factors == NULL or job.origins == NULL:
            return NO_MEMORY
        if not make_stages(call, &job.stages, threads, 1, staged):
            return NO_MEMORY
        if (x.data == call.inputs[0].data and x.dtype == FLOAT32 and not writes_narrow(call)
                and can_overwrite(call, 0)):
            share(y, &x)
        else:
            shaped_like(y, &x)
            y.dtype = stored_as(call, 0)
            if not allocate_like(call, y, &x):
                return NO_MEMORY
        job.tiles = self.tiles
        job.x = &x
        job.y = y
        job.scale, job.bias = call.inputs[1], call.inputs[2]
        job.epsilon = self.epsilon
        job.groups = groups
        job.group_size = job.channels // groups

        find_origins(&job)
        if not job.channels_last and job.images * groups >= EVEN_ENOUGH * threads:
            fits = run_tasks(call, run_group, &job, job.images * groups, threads)
            return DONE if fits else DECLINED
        run_tasks(call, measure, &job, job.images * job.chunks, threads)
        for task in range(job.images * groups):
            find_factors(&job, task // groups, task % groups)
        if not run_tasks(call, apply_factors, &job, job.images * job.chunks, threads):
            return DECLINED
        return DONE


cdef void find_factors(const Job* job, int64_t image, int64_t group) noexcept nogil:
    """Join a group's moments, about its first origin, into the factors of its channels."""
    cdef int64_t channel, chunk, size = job.group_size
    cdef const float* origins = job.origins + image * job.channels
    cdef float* factors = job.factors + image * 3 * job.channels
    cdef const double* moments
    cdef double origin = origins[group * size], distance, first = 0, second = 0, scale
    for channel in range(group * size, (group + 1) * size):
        distance = origins[channel] - origin
        first += job.pixels * distance
        second += job.pixels * distance * distance
        for chunk in range(job.chunks):
            moments = job.moments + (image * job.chunks + chunk) * 2 * job.channels + channel
            first += moments[0]
            second += moments[job.channels] + 2 * distance * moments[0]
    first /= size * job.pixels
    cdef double mean = origin + first, variance = second / (size * job.pixels) - first * first
    cdef double deviation = sqrt((0 if variance < 0 else variance) + job.epsilon)
    for channel in range(group * size, (group + 1) * size):
        scale = element(job.scale, channel) / deviation
        factors[channel] = mean
        factors[job.channels + channel] = scale
        # The bias takes up what the mean lost in becoming a float32.
        factors[2 * job.channels + channel] = (
            element(job.bias, channel) - (mean - factors[channel]) * scale
        )


cdef inline float element(const Tensor* vector, int64_t index) noexcept nogil:
    return (<float*>vector.data)[index * vector.strides[0]]


cdef void find_origins(const Job* job) noexcept nogil:
    cdef int64_t image, channel, at, step = 1 if job.channels_last else job.pixels
    cdef float* origin = job.origins
    for image in range(job.images):
        for channel in range(job.channels):
            at = image * job.channels * job.pixels + channel * step
            origin[0] = read_floats(job.tiles, job.x, at, 1, origin)[0]
            origin += 1


cdef bint measure(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t image = task // job.chunks, chunk = task % job.chunks
    cdef float* buffer = stage(&job.stages, thread, 0)
    cdef const float* origins = job.origins + image * job.channels
    cdef double* moments = job.moments + (image * job.chunks + chunk) * 2 * job.channels
    cdef int64_t start = chunk * job.chunk_pixels, n = min(job.chunk_pixels, job.pixels - start)
    cdef int64_t channel, at = image * job.channels * job.pixels
    cdef const float* x
    if job.channels_last:
        memset(moments, 0, 2 * job.channels * sizeof(double))
        x = read_floats(job.tiles, job.x, at + start * job.channels, n * job.channels, buffer)
        job.tiles.column_moments(moments, origins, x, job.channels, n, job.channels)
        return True
    for channel in range(job.channels):
        measure_plane(job, image, channel, chunk, buffer)
    return True


cdef void measure_plane(const Job* job, int64_t image, int64_t channel, int64_t chunk,
                        float* buffer) noexcept nogil:
    cdef int64_t plane = image * job.channels + channel, start = chunk * job.chunk_pixels
    cdef int64_t n = min(job.chunk_pixels, job.pixels - start)
    cdef double* moments = job.moments + (image * job.chunks + chunk) * 2 * job.channels + channel
    cdef const float* x = read_floats(job.tiles, job.x, plane * job.pixels + start, n, buffer)
    cdef double[2] pair = [0, 0]
    job.tiles.row_moments(pair, job.origins[plane], x, n)
    moments[0] = pair[0]
    moments[job.channels] = pair[1]


cdef bint run_group(const void* shared, int64_t task, int thread) noexcept nogil:
    """The same sums as the separate stages make, but the planes are still in cache for the last."""
    cdef const Job* job = <const Job*>shared
    cdef int64_t image = task // job.groups, first = task % job.groups * job.group_size
    cdef float* buffer = stage(&job.stages, thread, 0)
    cdef const float* factors = job.factors + image * 3 * job.channels
    cdef int64_t channel, chunk, start
    cdef bint fits = True
    for channel in range(first, first + job.group_size):
        for chunk in range(job.chunks):
            measure_plane(job, image, channel, chunk, buffer)
    find_factors(job, image, task % job.groups)
    for channel in range(first, first + job.group_size):
        for chunk in range(job.chunks):
            start = chunk * job.chunk_pixels
            fits &= standardize(job, (image * job.channels + channel) * job.pixels + start,
                                min(job.chunk_pixels, job.pixels - start), factors + channel,
                                buffer)
    return fits


cdef bint apply_factors(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t image = task // job.chunks, chunk = task % job.chunks
    cdef float* buffer = stage(&job.stages, thread, 0)
    cdef const float* factors = job.factors + image * 3 * job.channels
    cdef int64_t start = chunk * job.chunk_pixels, n = min(job.chunk_pixels, job.pixels - start), i
    cdef int64_t first = image * job.channels * job.pixels + start
    cdef bint fits = True
    if job.channels_last:
        for i in range(image * job.pixels + start, image * job.pixels + start + n):
            fits &= standardize(job, i * job.channels, job.channels, factors, buffer)
    else:
        for i in range(job.channels):
            fits &= standardize(job, first + i * job.pixels, n, factors + i, buffer)
    return fits


cdef inline bint standardize(const Job* job, int64_t at, int64_t n, const float* factors,
                             float* buffer) noexcept nogil:
    cdef float* y = place_floats(job.y, at, buffer)
    job.tiles.standardize(y, read_floats(job.tiles, job.x, at, n, buffer), n, factors,
                          factors + job.channels, factors + 2 * job.channels, job.channels_last)
    return write_floats(job.tiles, job.y, at, n, y)
