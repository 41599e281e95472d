"""Fetching a large tensor a little ahead of a loop that would otherwise wait for memory."""

from libc.stdint cimport int64_t

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address, int for_writing, int locality)

cdef enum:
    CACHE_LINE_FLOATS = 16

cdef struct Lookahead:
    const float* start
    int64_t done, end, step


cdef inline Lookahead no_lookahead() noexcept nogil:
    return Lookahead(NULL, 0, 0, 0)


cdef inline Lookahead look_ahead(const float* tensor, int64_t floats, double start, double end,
                                 int64_t steps) noexcept nogil:
    """To fetch, in so many steps, what lies between two shares of a tensor, which may be NULL."""
    cdef int64_t first = <int64_t>(floats * start), last = <int64_t>(floats * min(end, 1.0))
    if tensor == NULL or last <= first:
        return no_lookahead()
    return Lookahead(tensor, first, last, (last - first) // steps + 1)


cdef inline void fetch_next(Lookahead* ahead) noexcept nogil:
    cdef int64_t done = ahead.done, end = min(done + ahead.step, ahead.end)
    while done < end:
        prefetch(ahead.start + done, 0, 2)
        done += CACHE_LINE_FLOATS
    ahead.done = done
