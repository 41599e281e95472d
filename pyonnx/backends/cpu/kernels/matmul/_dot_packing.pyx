"""Laying out the right operand of a dot product as panels of int8 or bfloat16."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..core._arrays cimport describe
from ..core._costs cimport PACKING_WORTH_SHARING
from ..core._isa cimport selected_tiles
from ..core._step cimport Call, bare_call
from ..core._team cimport run_tasks
from ..core._tensor cimport (
    FLOAT32, INT8, UINT8, Tensor, ceil_div, item_size, remove_axis, restrict_axis, round_up, span,
)
from ..core._tiles cimport STRIP, Tiles
from ._dots cimport DotKernel, DotMatrix, Dots, dot_words, dots_of
from ._packing cimport Matrices, copy_columns

# For each row of a panel. Rectified codes are mostly small, and then need no pairing of B.
cdef double MOST_SPILLS = 0.3, MOST_SPILLS_IF_RECTIFIED = 0.02

cdef struct Job:
    const Tiles* tiles
    void* weights  # The DotWeights that are being made.
    const Tensor* pieces
    int64_t n_pieces, strips
    char* buffers  # `strip_bytes` for each thread.
    int64_t strip_bytes


cdef class Kernel:
    """A DotKernel. Unless it `is_native`, this processor may run it slowly or not at all."""

    @property
    def multiplies_bytes(self):
        """Rather than bfloat16, or codes that it first widens to int16."""
        return self.precision == "int8" and self.name != "shorts"


def dot_kernels():
    """Those of the selected instruction set, best first."""
    cdef const Dots* dots = dots_of(selected_tiles())
    cdef const DotKernel* described = dots.kernels
    cdef Kernel kernel
    kernels = []
    while described.name != NULL:
        kernel = Kernel()
        kernel.described = described
        kernel.name = described.name.decode()
        kernel.precision = described.precision.decode()
        kernel.speedup = described.speedup
        kernel.is_native = dots.is_native(described)
        kernels.append(kernel)
        described += 1
    return kernels


cdef class DotWeights(Matrices):
    """For dot products, of pieces that have one dtype.

    8-bit codes may come with `zero_points` and `scales` that broadcast to [groups, n]. float32 is
    rounded to the kernel's precision; for int8, `scales` is not finite where a column isn't.
    `rectified` says that the other operand's zero point is its lowest code; it affects only speed.
    """

    def __init__(self, Kernel kernel not None, pieces, allocate, int threads, *, zero_points=0,
                 scales=None, bint rectified=False):
        cdef const Tiles* tiles = selected_tiles()
        cdef DotMatrix* b = &self.first
        dtype = pieces[0].dtype
        bfloat16 = kernel.precision == "bf16"
        self.measure(pieces)
        shape = (self.groups, self.n)
        if dtype == np.float32:
            self.scales = None if bfloat16 else np.empty(shape, np.float32)
        elif bfloat16:
            raise ValueError("only float32 can be packed as bfloat16")
        else:
            if scales is not None:
                self.scales = np.full(shape, scales, np.float32)
            lowered = np.full(shape, zero_points, np.int32) - (128 if dtype == np.uint8 else 0)
            self.zero_points = lowered if lowered.any() else None
        b.kernel = kernel.described
        b.k, b.n = self.k, self.n
        b.words = dot_words(b.kernel, self.k)
        self.group_stride = b.words * round_up(self.n, tiles.lanes)
        self.group_panels = ceil_div(self.n, tiles.panel)
        self.memory = allocate(self.groups * self.group_stride * sizeof(int32_t))
        self.sums = np.empty(shape, np.int32)
        b.panels = <int32_t*>data_of(self.memory)
        b.sums = <int32_t*>data_of(self.sums)
        b.zero_points = <int32_t*>data_of(self.zero_points)
        b.scales = <float*>data_of(self.scales)
        is_shared = self.groups * self.k * self.n > PACKING_WORTH_SHARING
        pack_pieces(self, tiles, pieces, threads if is_shared else 1)
        if b.kernel.unpaired != NULL and dtype != np.float32:
            pair_codes(self, tiles, allocate,
                       MOST_SPILLS_IF_RECTIFIED if rectified else MOST_SPILLS)

    cdef DotMatrix matrix(self, int64_t group) noexcept nogil:
        cdef DotMatrix b = self.first
        b.panels += group * self.group_stride
        b.sums += group * b.n
        if b.zero_points != NULL:
            b.zero_points += group * b.n
        if b.scales != NULL:
            b.scales += group * b.n
        if b.spill_starts != NULL:
            b.spill_starts += group * self.group_panels
        return b


cdef char* data_of(array) except? NULL:
    return NULL if array is None else <char*><size_t>array.__array_interface__["data"][0]


cdef void pack_pieces(DotWeights self, const Tiles* tiles, pieces, int threads) except *:
    cdef int64_t n_pieces = len(pieces), strips = ceil_div(self.n, STRIP), i
    cdef int64_t strip_bytes = self.k * STRIP * pieces[0].itemsize
    descriptors = np.empty(n_pieces * sizeof(Tensor), np.uint8)
    buffers = np.empty(threads * strip_bytes, np.uint8)
    cdef Tensor* described = <Tensor*>data_of(descriptors)
    cdef Call call = bare_call(tiles, threads)
    cdef Job job = Job(tiles=tiles, weights=<void*>self, pieces=described, n_pieces=n_pieces,
                       strips=strips, buffers=data_of(buffers), strip_bytes=strip_bytes)
    held = []
    for i in range(n_pieces):
        held.append(describe(pieces[i], described + i, True))
        if (described[i].dtype not in (FLOAT32, UINT8, INT8)
                or described[i].dtype != described[0].dtype
                or span(described + i, 0, described[i].rank - 1) != self.groups * self.k):
            raise ValueError("the pieces must be float32 or 8-bit, and differ only in columns")
    with nogil:
        run_tasks(&call, pack_task, &job, self.groups * strips, threads)


cdef void pair_codes(DotWeights self, const Tiles* tiles, allocate, double most_spills) except *:
    """Pair the packed matrices, unless their spills would cost more than that saves."""
    cdef int64_t panels = self.groups * self.group_panels, i
    spill_starts = np.zeros(panels + 1, np.int64)
    cdef int64_t* starts = <int64_t*>data_of(spill_starts)
    cdef int32_t* spills
    for i in range(panels):
        starts[i + 1] = starts[i] + spill(self, tiles, i, NULL)
    if starts[panels] > most_spills * panels * self.first.words:
        self.first.kernel = self.first.kernel.unpaired
    elif starts[panels] > 0:
        self.spills = allocate(starts[panels] * (tiles.panel + 1) * sizeof(int32_t))
        spills = <int32_t*>data_of(self.spills)
        for i in range(panels):
            spill(self, tiles, i, spills + starts[i] * (tiles.panel + 1))
        self.spill_starts = spill_starts
        self.first.spill_starts = starts
        self.first.spills = spills


cdef int64_t spill(DotWeights self, const Tiles* tiles, int64_t panel, int32_t* spills) noexcept:
    cdef DotMatrix b = self.matrix(panel // self.group_panels)
    return dots_of(tiles).spill(&b, panel % self.group_panels * tiles.panel, spills)


cdef bint pack_task(const void* shared, int64_t task, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t group = task // job.strips
    cdef DotMatrix b = (<DotWeights>job.weights).matrix(group)
    pack_strip(job.tiles, &b, task % job.strips * STRIP, job.pieces, job.n_pieces, group,
               job.buffers + thread * job.strip_bytes)
    return True


cdef void pack_strip(const Tiles* tiles, const DotMatrix* b, int64_t column, const Tensor* pieces,
                     int64_t n_pieces, int64_t group, char* strip) noexcept nogil:
    """Pack a group's columns from `column` by way of `strip`: k by STRIP elements."""
    cdef int64_t size = item_size(pieces.dtype), first = 0, i, start, end
    cdef int last
    cdef Tensor source
    if column + STRIP > b.n:
        memset(strip, 0, b.k * STRIP * size)
    for i in range(n_pieces):
        source = pieces[i]
        restrict_axis(&source, 0, group, 1)
        remove_axis(&source, 0)
        last = source.rank - 1
        start, end = max(first, column), min(first + source.dims[last], column + STRIP)
        if start < end:
            copy_columns(tiles, strip + (start - column) * size, STRIP, source, start - first,
                         end - start)
        first += pieces[i].dims[last + 1]
    dots_of(tiles).pack(b, column, strip, pieces.dtype)
