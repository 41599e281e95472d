# cython: initializedcheck=False
"""Preparing numeric features: scaling, filling in, selecting and joining."""

import numpy as np

from libc.math cimport INFINITY, fabs, isnan, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from ..core._copy cimport make_dense
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate
from ..core._tensor cimport (
    FLOAT32, FLOAT64, INT32, INT64, Tensor, count, item_size, same_shape, shape_matrix, span,
)
from ..core._tiles cimport REDUCE_MAGNITUDES, REDUCE_SQUARES
from ._tables cimport integer_at, is_number, number, number_at

cdef enum:
    RUN = 8  # Of floats: a loop of this fixed length becomes vector instructions.

cdef enum Norm:
    MAX
    L1
    L2

cdef double SAFE_SIZE = 1e15  # Up to this, and down to its inverse, float32 holds a square.


cdef Status prepare(Call* call, Tensor* x, int dtype) noexcept nogil:
    """Make `x` the first input without gaps, and allocate an output of its shape."""
    x[0] = call.inputs[0][0]
    if not is_number(x.dtype) or x.rank == 0:
        return DECLINED
    call.outputs.dtype = dtype
    call.outputs.rank = x.rank
    call.outputs.dims = x.dims
    return DONE if make_dense(call, x) and allocate(call, call.outputs) else NO_MEMORY


cdef inline bint fits_features(const Tensor* x, int64_t values) noexcept nogil:
    """Whether so many values are one for all the features, or one for each."""
    return values == 1 or 0 < values == x.dims[x.rank - 1]


cdef class Scaler(Step):
    cdef const float[::1] offsets, scales
    cdef const double[::1] wide_offsets, wide_scales

    def __init__(self, offsets, scales):
        both = np.array(np.broadcast_arrays(offsets or (0.0,), scales or (1.0,)), np.float64)
        self.wide_offsets, self.wide_scales = both
        self.offsets, self.scales = both.astype(np.float32)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x
        cdef Status status = prepare(call, &x, FLOAT32)
        cdef int64_t width = self.scales.shape[0]
        cdef int64_t row, i
        cdef double shifted
        cdef float* y
        if status != DONE:
            return status
        if not fits_features(&x, width):
            return DECLINED
        for row in range(count(&x) // width):
            y = <float*>call.outputs.data + row * width
            if x.dtype == FLOAT32:
                scale_row(y, <float*>x.data + row * width, &self.offsets[0], &self.scales[0], width)
                continue
            for i in range(width):
                shifted = number_at(&x, row * width + i) - self.wide_offsets[i]
                y[i] = <float>(shifted * self.wide_scales[i])
        return DONE


cdef inline void scale_row(float* y, const float* x, const float* offsets, const float* scales,
                           int64_t n) noexcept nogil:
    cdef float scaled[RUN]
    cdef int64_t i
    while n >= RUN:
        for i in range(RUN):
            scaled[i] = (x[i] - offsets[i]) * scales[i]
        memcpy(y, scaled, sizeof(scaled))
        x += RUN
        y += RUN
        offsets += RUN
        scales += RUN
        n -= RUN
    for i in range(n):
        y[i] = (x[i] - offsets[i]) * scales[i]


cdef class Normalizer(Step):
    cdef Norm norm

    def __init__(self, norm):
        self.norm = <Norm>("MAX", "L1", "L2").index(norm)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x
        cdef Status status = prepare(call, &x, FLOAT32)
        cdef int64_t width, row, i
        cdef double size
        cdef float* y
        if status != DONE:
            return status
        if x.rank > 2:
            return DECLINED
        width = x.dims[x.rank - 1]
        for row in range(span(&x, 0, x.rank - 1) if width else 0):
            y = <float*>call.outputs.data + row * width
            if x.dtype == FLOAT32 and self.norm != MAX:
                size = self.quick_size(<float*>x.data + row * width, width)
                if 1 / SAFE_SIZE < size < SAFE_SIZE:
                    divide_row(y, <float*>x.data + row * width, <float>size, width)
                    continue
            size = self.size(&x, row * width, width)
            if not fabs(size) < INFINITY:
                return DECLINED
            for i in range(width):
                y[i] = <float>(number_at(&x, row * width + i) / (size if size != 0 else 1))
        return DONE

    cdef double quick_size(self, const float* x, int64_t n) noexcept nogil:
        if self.norm == L1:
            return self.tiles.reduce_row(REDUCE_MAGNITUDES, x, n)
        return sqrt(self.tiles.reduce_row(REDUCE_SQUARES, x, n))

    cdef double size(self, const Tensor* x, int64_t first, int64_t n) noexcept nogil:
        """Not finite if an element is NaN."""
        cdef double peak = -INFINITY
        cdef double total = 0
        cdef double value
        cdef int64_t i
        for i in range(first, first + n):
            value = number_at(x, i)
            if value != value:
                return value
            peak = max(peak, value if self.norm == MAX else fabs(value))
        if self.norm == MAX or peak == 0:
            return peak
        for i in range(first, first + n):
            value = fabs(number_at(x, i))
            total += value if self.norm == L1 else (value / peak) * (value / peak)
        return total if self.norm == L1 else peak * sqrt(total)


cdef inline void divide_row(float* y, const float* x, float divisor, int64_t n) noexcept nogil:
    cdef float quotients[RUN]
    cdef int64_t i
    while n >= RUN:
        for i in range(RUN):
            quotients[i] = x[i] / divisor
        memcpy(y, quotients, sizeof(quotients))
        x += RUN
        y += RUN
        n -= RUN
    for i in range(n):
        y[i] = x[i] / divisor


cdef class Binarizer(Step):
    cdef double threshold

    def __init__(self, double threshold):
        self.threshold = threshold

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x
        cdef Status status = prepare(call, &x, call.inputs[0].dtype)
        cdef char* y = call.outputs.data
        if status != DONE:
            return status
        if x.dtype == FLOAT32:
            binarize(<float*>y, <float*>x.data, count(&x), <float>self.threshold)
        elif x.dtype == FLOAT64:
            binarize(<double*>y, <double*>x.data, count(&x), self.threshold)
        elif x.dtype == INT32:
            binarize(<int32_t*>y, <int32_t*>x.data, count(&x), self.threshold)
        else:
            binarize(<int64_t*>y, <int64_t*>x.data, count(&x), self.threshold)
        return DONE


cdef void binarize(number* y, number* x, int64_t n, double threshold) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        y[i] = <double>x[i] > threshold


cdef class Imputer(Step):
    """For float32, float64 and int64. A list of imputed values is empty if it doesn't apply."""

    cdef float[::1] floats
    cdef double[::1] doubles
    cdef int64_t[::1] integers
    cdef double missing_float
    cdef int64_t missing_integer

    def __init__(self, floats, integers, double missing_float, int64_t missing_integer):
        self.floats = np.array(floats, np.float32)
        self.doubles = np.array(floats, np.float64)
        self.integers = np.array(integers, np.int64)
        self.missing_float = missing_float
        self.missing_integer = missing_integer

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x
        cdef Status status = prepare(call, &x, call.inputs[0].dtype)
        cdef int64_t width = self.integers.shape[0] if x.dtype == INT64 else self.floats.shape[0]
        cdef char* y = call.outputs.data
        if status != DONE:
            return status
        if x.dtype == INT32 or not fits_features(&x, width):
            return DECLINED
        if x.dtype == FLOAT32:
            impute[float](<float*>y, &x, &self.floats[0], width, <float>self.missing_float)
        elif x.dtype == FLOAT64:
            impute[double](<double*>y, &x, &self.doubles[0], width, self.missing_float)
        else:
            impute[int64_t](<int64_t*>y, &x, &self.integers[0], width, self.missing_integer)
        return DONE


cdef inline void impute(number* y, const Tensor* x, number* imputed, int64_t width,
                        number missing) noexcept nogil:
    cdef number* row = <number*>x.data
    cdef bint seeks_nan = isnan(<double>missing)
    cdef bint is_missing
    cdef int64_t i
    for _ in range(count(x) // width):
        for i in range(width):
            is_missing = isnan(<double>row[i]) if seeks_nan else row[i] == missing
            y[i] = imputed[i] if is_missing else row[i]
        row += width
        y += width


cdef class ArrayFeatureExtractor(Step):
    cdef Status run(self, Call* call) noexcept nogil:
        if call.n_inputs != 2 or call.inputs[1] == NULL:
            return DECLINED
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor indices = call.inputs[1][0]
        cdef Tensor* y = call.outputs
        cdef int64_t size = item_size(x.dtype)
        cdef int64_t picked = count(&indices)
        cdef int64_t width, rows, row, i, index
        if x.rank == 0 or indices.dtype not in (INT32, INT64):
            return DECLINED
        width = x.dims[x.rank - 1]
        y.dtype = x.dtype
        y.rank = max(x.rank, 2)
        y.dims = x.dims
        if x.rank == 1:
            y.dims[0] = 1
        y.dims[y.rank - 1] = picked
        if not (make_dense(call, &x) and make_dense(call, &indices) and allocate(call, y)):
            return NO_MEMORY
        for i in range(picked):
            if not -width <= integer_at(&indices, i) < width:
                return DECLINED
        rows = span(&x, 0, x.rank - 1) if picked else 0
        for row in range(rows):
            for i in range(picked):
                index = integer_at(&indices, i)
                index += row * width + (width if index < 0 else 0)
                if size == 4:
                    (<int32_t*>y.data)[row * picked + i] = (<int32_t*>x.data)[index]
                elif size == 8:
                    (<int64_t*>y.data)[row * picked + i] = (<int64_t*>x.data)[index]
                else:
                    memcpy(y.data + (row * picked + i) * size, x.data + index * size, size)
        return DONE


cdef class FeatureVectorizer(Step):
    cdef const int64_t[::1] widths
    cdef int64_t total

    def __init__(self, widths):
        if min(widths) < 0:
            raise ValueError("a width is negative")
        self.widths = np.array(widths, np.int64)
        self.total = sum(widths)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        cdef Tensor x
        cdef int64_t rows = row_count(call.inputs[0])
        cdef int64_t first = 0
        cdef int64_t features, row, i
        cdef float* line
        cdef int part
        if call.n_inputs != self.widths.shape[0] or self.total == 0:
            return DECLINED
        for part in range(call.n_inputs):
            if call.inputs[part] == NULL or not is_number(call.inputs[part].dtype):
                return DECLINED
            if row_count(call.inputs[part]) != rows:
                return DECLINED
        shape_matrix(y, FLOAT32, rows, self.total)
        if not allocate(call, y):
            return NO_MEMORY
        memset(y.data, 0, count(y) * sizeof(float))
        for part in range(call.n_inputs):
            x = call.inputs[part][0]
            if not make_dense(call, &x):
                return NO_MEMORY
            features = span(&x, x.rank > 1, x.rank)
            for row in range(rows):
                line = <float*>y.data + row * self.total + first
                for i in range(min(features, self.widths[part])):
                    line[i] = <float>number_at(&x, row * features + i)
            first += self.widths[part]
        return DONE


cdef inline int64_t row_count(const Tensor* x) noexcept nogil:
    return x.dims[0] if x.rank > 1 else 1


cdef class LongSum(Step):
    """Adds any number of float tensors of one shape, as an ensemble does its members' scores."""

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor* y = call.outputs
        cdef Tensor x
        cdef Status status = prepare(call, &x, call.inputs[0].dtype)
        cdef int64_t i
        cdef int term
        if status != DONE:
            return status
        if x.dtype not in (FLOAT32, FLOAT64):
            return DECLINED
        memcpy(y.data, x.data, count(y) * item_size(y.dtype))
        for term in range(1, call.n_inputs):
            if call.inputs[term] == NULL:
                return DECLINED
            x = call.inputs[term][0]
            if x.dtype != y.dtype or not same_shape(&x, y):
                return DECLINED
            if not make_dense(call, &x):
                return NO_MEMORY
            if x.dtype == FLOAT32:
                for i in range(count(y)):
                    (<float*>y.data)[i] += (<float*>x.data)[i]
            else:
                for i in range(count(y)):
                    (<double*>y.data)[i] += (<double*>x.data)[i]
        return DONE
