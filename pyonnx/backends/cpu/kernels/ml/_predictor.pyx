# cython: initializedcheck=False
"""The base of models that score each row of features by itself, in float64."""

import numpy as np

cimport cython
from libc.stdint cimport int64_t

from ..core._copy cimport make_dense
from ..core._costs cimport threads_for
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, scratch
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, FLOAT64, Tensor, round_up, shape_matrix
from ._scores cimport apply_transform
from ._tables cimport Choices, is_number, number_at

cdef extern from "matmul/double_panels.h" nogil:
    enum: PANEL
    void panel_products(double* sums, const double* panel, const double* row, int64_t features)
    void panel_distances(double* sums, const double* panel, const double* row, int64_t features)

cdef struct Job:
    void* step
    const Tensor* x
    const Tensor* scores
    int64_t* winners
    double* memory  # `room` for each thread.
    int64_t room


cdef class Predictor(Step):
    """A classifier gives its labels first, then its scores. `transform` is a code of ONNX's."""

    def __init__(self, labels, int transform, int64_t features, int64_t columns):
        if features < 1 or columns < 1:
            raise ValueError("a model needs features and scores")
        self.labels = None if labels is None else Choices(labels)
        self.transform = <Transform>transform
        self.features = features
        self.columns = columns

    cdef int64_t predict(self, const Tensor* x, int64_t row, double* scores,
                         double* work) noexcept nogil:
        """Write a row's scores as they are before their transform, and give its class."""
        return 0

    cdef Status run(self, Call* call) noexcept nogil:
        cdef bint classifies = self.labels is not None
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* scores = call.outputs + classifies
        cdef int64_t rows
        cdef int threads
        cdef Job job
        if not is_number(x.dtype) or x.rank not in (1, 2) or call.n_outputs != 1 + classifies:
            return DECLINED
        if x.dims[x.rank - 1] != self.features:
            return DECLINED
        rows = x.dims[0] if x.rank == 2 else 1
        shape_matrix(scores, x.dtype if self.keeps_dtype else FLOAT32, rows, self.columns)
        if not make_dense(call, &x) or not allocate(call, scores):
            return NO_MEMORY

        threads = threads_for(call, rows * self.row_nanoseconds)
        job.step = <void*>self
        job.x = &x
        job.scores = scores
        job.room = round_up(self.columns + self.work, 16)
        job.memory = <double*>scratch(call, threads * job.room * sizeof(double))
        job.winners = <int64_t*>scratch(call, rows * sizeof(int64_t))
        if job.memory == NULL or job.winners == NULL:
            return NO_MEMORY
        run_tasks(call, predict_row, &job, rows, threads)
        if not classifies:
            return DONE
        call.outputs.rank = 1
        call.outputs.dims[0] = rows
        return self.labels.write(call, call.outputs, job.winners)


cdef bint predict_row(const void* shared, int64_t row, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t columns = job.scores.dims[1]
    cdef double* line = job.memory + thread * job.room
    cdef int64_t i
    job.winners[row] = (<Predictor>job.step).predict(job.x, row, line, line + columns)
    apply_transform((<Predictor>job.step).transform, line, columns)
    for i in range(columns):
        if job.scores.dtype == FLOAT64:
            (<double*>job.scores.data)[row * columns + i] = line[i]
        else:
            (<float*>job.scores.data)[row * columns + i] = <float>line[i]
    return True


cdef void widen_row(double* wide, const Tensor* x, int64_t row) noexcept nogil:
    cdef int64_t features = x.dims[x.rank - 1]
    cdef int64_t i
    for i in range(features):
        wide[i] = number_at(x, row * features + i)


@cython.final
cdef class Vectors:
    """The rows of a matrix, in panels that hold one feature of several rows side by side."""

    def __init__(self, matrix):
        self.count, self.features = matrix.shape
        self.room = round_up(self.count, PANEL)
        padded = np.zeros((self.room, self.features))
        padded[:self.count] = matrix
        self.panels = padded.reshape(-1, PANEL, self.features).transpose(0, 2, 1).ravel()

    cdef void products(self, double* results, const double* row) noexcept nogil:
        cdef int64_t panel
        for panel in range(self.room // PANEL):
            panel_products(results + panel * PANEL, &self.panels[panel * PANEL * self.features],
                           row, self.features)

    cdef void squared_distances(self, double* results, const double* row) noexcept nogil:
        cdef int64_t panel
        for panel in range(self.room // PANEL):
            panel_distances(results + panel * PANEL, &self.panels[panel * PANEL * self.features],
                            row, self.features)
