"""Looking up categories, and going between tensors and maps."""

import numpy as np

from cpython.dict cimport PyDict_Copy
from libc.stdint cimport int64_t
from libc.string cimport memset

from ..core._copy cimport make_dense
from ..core._objects cimport ObjectStep, give
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, allocate
from ..core._tensor cimport FLOAT32, FLOAT64, MAX_RANK, OPAQUE, Tensor, count, shape_matrix
from ._tables cimport Choices, Keys, number_at


cdef class Translate(ObjectStep):
    """`values` has one for each key, and then the default."""

    cdef Keys keys
    cdef Choices values

    def __init__(self, keys, values):
        if values.size != keys.size + 1:
            raise ValueError("each key needs a value")
        self.keys = Keys(keys)
        self.values = Choices(values)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef int64_t* positions = NULL
        cdef Status status = self.keys.find(call, &x, False, &positions)
        if status != DONE:
            return status
        call.outputs.rank = x.rank
        call.outputs.dims = x.dims
        return self.values.write(call, call.outputs, positions)


cdef class OneHotEncoder(ObjectStep):
    cdef Keys categories
    cdef bint allows_unknown

    def __init__(self, categories, bint allows_unknown):
        self.categories = Keys(categories)
        self.allows_unknown = allows_unknown

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int64_t width = self.categories.count
        cdef int64_t* positions = NULL
        cdef int64_t i
        cdef Status status = self.categories.find(call, &x, True, &positions)
        if status != DONE:
            return status
        if x.rank == MAX_RANK:
            return DECLINED
        y.dtype = FLOAT32
        y.rank = x.rank + 1
        y.dims = x.dims
        y.dims[x.rank] = width
        if not allocate(call, y):
            return NO_MEMORY
        memset(y.data, 0, count(y) * sizeof(float))
        for i in range(count(&x)):
            if positions[i] < width:
                (<float*>y.data)[i * width + positions[i]] = 1
            elif not self.allows_unknown:
                return DECLINED
        return DONE


cdef class ZipMap(ObjectStep):
    cdef list labels
    cdef dict blank  # Copying it is quicker than growing a dict.

    def __init__(self, list labels):
        self.labels = labels
        self.blank = dict.fromkeys(labels)

    cdef Status run_with_gil(self, Call* call) except *:
        cdef Tensor x = call.inputs[0][0]
        cdef int64_t columns = len(self.labels)
        cdef int64_t row, column
        cdef list maps = []
        cdef dict scores
        if x.dtype not in (FLOAT32, FLOAT64) or x.rank not in (1, 2):
            return DECLINED
        if x.dims[x.rank - 1] != columns or columns == 0:
            return DECLINED
        if not make_dense(call, &x):
            return NO_MEMORY
        for row in range(count(&x) // columns):
            scores = PyDict_Copy(self.blank)
            for column in range(columns):
                scores[self.labels[column]] = number_at(&x, row * columns + column)
            maps.append(scores)
        return give(call, call.outputs, maps)


cdef class DictVectorizer(ObjectStep):
    """For maps to Python numbers among which is a float, so that the row is of float64."""

    cdef dict columns
    cdef int64_t width
    cdef type key_type

    def __init__(self, vocabulary):
        self.width = len(vocabulary)
        self.columns = dict(zip(vocabulary.tolist(), range(self.width)))
        self.key_type = str if vocabulary.dtype == np.object_ else int

    cdef Status run_with_gil(self, Call* call) except *:
        cdef Tensor* y = call.outputs
        cdef bint has_floats = False
        cdef int64_t column
        if call.inputs[0].dtype != OPAQUE:
            return DECLINED
        cdef dict features = <object><void*>call.inputs[0].data
        shape_matrix(y, FLOAT64, 1, self.width)
        if features is None or not allocate(call, y):
            return DECLINED
        memset(y.data, 0, self.width * sizeof(double))
        for key, value in features.items():
            if type(key) is not self.key_type:
                return DECLINED
            if isinstance(value, float):
                has_floats = True
            elif type(value) is not int or value.bit_length() > 53:
                return DECLINED
            column = self.columns.get(key, -1)
            if column >= 0:
                (<double*>y.data)[column] = value
        return DONE if has_floats else DECLINED
