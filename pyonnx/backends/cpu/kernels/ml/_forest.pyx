# cython: initializedcheck=False
"""Ensembles of decision trees, on the flat form of `pyonnx.ops.ml.forest`.

A walk down a tree is a chain of dependent loads and of tests that can't be predicted. So several
walks advance together, without branching: each one's waits are filled with the others' work.
"""

import numpy as np

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

from ..core._copy cimport make_dense
from ..core._costs cimport TREE_WALK, tasks_for, threads_for
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, Step, allocate, scratch
from ..core._team cimport run_tasks
from ..core._tensor cimport FLOAT32, FLOAT64, Tensor, ceil_div, count, round_up, shape_matrix
from ._scores cimport Transform, apply_transform
from ._tables cimport Choices, is_number, number_at

cdef enum:
    LANES = 16  # Walks that advance together.
    BLOCK_ROWS = 128  # Rows that go down a tree while it is in cache,
    FEWEST_BLOCK_ROWS = 32  # and how few they may become, for threads of unequal speed.

cdef struct Node:  # A value in [low, high] goes to the second child, any other to the first.
    double low
    double high
    int32_t feature
    int32_t is_branch
    int32_t children[2]

cdef struct Vote:
    double weight
    int64_t target

cdef struct Job:
    void* step
    const Tensor* x
    Tensor* scores
    int64_t* winners
    int64_t rows, block_rows
    double* sums  # `room` for each thread.
    int64_t room


cdef class Trees(Step):
    """Sums or averages the votes. A classifier gives its labels first, then its scores."""

    cdef Node[::1] nodes
    cdef Vote[::1] votes
    cdef const int32_t[::1] roots
    cdef const int32_t[::1] first_vote
    cdef const double[::1] base
    cdef Choices labels
    cdef int64_t width, targets, columns
    cdef double divisor, binary_total
    cdef Transform transform
    cdef bint classifies, keeps_dtype

    def __init__(self, ensemble, int transform):
        forest = ensemble.forest
        labels = ensemble.labels
        self.nodes = records(
            low=forest.low,
            high=forest.high,
            feature=forest.features.astype(np.int32),
            is_branch=forest.is_branch.astype(np.int32),
            children=forest.children.astype(np.int32),
        )
        counted = forest.vote_weights != 0  # Most of a random forest's votes are zero.
        self.votes = records(
            weight=forest.vote_weights[counted], target=forest.vote_targets[counted]
        )
        self.first_vote = np.append(0, counted.cumsum())[forest.first_vote].astype(np.int32)
        self.roots = forest.roots.astype(np.int32)
        self.width = forest.width
        self.base = ensemble.base
        self.targets = len(ensemble.base)
        self.columns = self.targets if ensemble.binary_total is None else 2
        self.binary_total = ensemble.binary_total or 0
        self.divisor = len(forest.roots) if ensemble.aggregate == "AVERAGE" else 1
        self.transform = <Transform>transform
        self.keeps_dtype = ensemble.keeps_dtype
        self.classifies = labels is not None
        if self.classifies:
            self.labels = Choices(labels)

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* scores = call.outputs + self.classifies
        cdef int64_t* winners
        cdef int64_t rows, block_rows, room
        cdef Job job
        cdef int threads
        cdef double* sums
        if not is_number(x.dtype) or x.rank not in (1, 2):
            return DECLINED
        if self.keeps_dtype and x.dtype not in (FLOAT32, FLOAT64):
            return DECLINED
        if x.dims[x.rank - 1] < max(self.width, 1) or call.n_outputs != 1 + self.classifies:
            return DECLINED

        rows = x.dims[0] if x.rank == 2 else 1
        cdef double nanoseconds = TREE_WALK * rows * self.roots.shape[0]
        threads = threads_for(call, nanoseconds)
        block_rows = ceil_div(rows, tasks_for(threads, nanoseconds))
        block_rows = min(max(block_rows, FEWEST_BLOCK_ROWS), <int64_t>BLOCK_ROWS)
        block_rows = max(1, min(block_rows, ceil_div(rows, threads)))
        room = round_up(block_rows * self.targets + self.columns, 16)
        sums = <double*>scratch(call, threads * room * sizeof(double))
        shape_matrix(scores, x.dtype if self.keeps_dtype else FLOAT32, rows, self.columns)
        if sums == NULL or not make_dense(call, &x) or not allocate(call, scores):
            return NO_MEMORY
        winners = <int64_t*>scratch(call, rows * sizeof(int64_t))
        if winners == NULL or not make_floating(call, &x):
            return NO_MEMORY

        job = Job(step=<void*>self, x=&x, scores=scores, winners=winners, rows=rows,
                  block_rows=block_rows, sums=sums, room=room)
        run_tasks(call, predict_block, &job, ceil_div(rows, block_rows), threads)
        if not self.classifies:
            return DONE
        call.outputs.rank = 1
        call.outputs.dims[0] = rows
        return self.labels.write(call, call.outputs, winners)

    cdef void predict(self, const Tensor* x, int64_t first, int64_t rows, double* sums,
                      Tensor* scores, int64_t* winners) noexcept nogil:
        """`sums` has room for the rows' targets, and for one row of scores after them."""
        cdef int64_t row, i, features = x.dims[x.rank - 1]
        cdef double* line = sums + rows * self.targets
        for i in range(rows * self.targets):
            sums[i] = 0
        if x.dtype == FLOAT32:
            add_votes(self, <float*>x.data + first * features, rows, features, sums)
        else:
            add_votes(self, <double*>x.data + first * features, rows, features, sums)

        for row in range(first, first + rows):
            for i in range(self.targets):
                line[i] = sums[(row - first) * self.targets + i] / self.divisor + self.base[i]
            if self.columns > self.targets:  # One score stands for two classes.
                line[1] = <float>line[0]
                line[0] = self.binary_total - line[1]
            if self.classifies:
                winners[row] = winner(line, self.columns)
            apply_transform(self.transform, line, self.columns)
            for i in range(self.columns):
                if scores.dtype == FLOAT32:
                    (<float*>scores.data)[row * self.columns + i] = <float>line[i]
                else:
                    (<double*>scores.data)[row * self.columns + i] = line[i]


cdef bint make_floating(Call* call, Tensor* x) noexcept nogil:
    """Replace gapless integers with float64."""
    cdef double* wide
    cdef int64_t i
    if x.dtype in (FLOAT32, FLOAT64):
        return True
    wide = <double*>scratch(call, count(x) * sizeof(double))
    if wide == NULL:
        return False
    for i in range(count(x)):
        wide[i] = number_at(x, i)
    x.dtype = FLOAT64
    x.data = <char*>wide
    return True


cdef bint predict_block(const void* shared, int64_t block, int thread) noexcept nogil:
    cdef const Job* job = <const Job*>shared
    cdef int64_t first = block * job.block_rows
    (<Trees>job.step).predict(job.x, first, min(job.block_rows, job.rows - first),
                              job.sums + thread * job.room, job.scores, job.winners)
    return True


def records(**columns):
    """Parallel arrays as one array of structs."""
    layout = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    return np.rec.fromarrays(list(columns.values()), layout)


cdef void add_votes(Trees trees, const floating* x, int64_t rows, int64_t features,
                    double* sums) noexcept nogil:
    """Walks are taken tree by tree, so the lanes hold several rows, or else several trees.

    Either way a row's votes are added in the order of the trees.
    """
    cdef int32_t at[LANES]
    cdef const floating* values[LANES]
    cdef double* totals[LANES]
    cdef int64_t tree = 0, row = 0, vote, left = rows * trees.roots.shape[0]
    cdef int lane
    while left > 0:
        for lane in range(LANES):
            at[lane] = trees.roots[tree]
            values[lane] = x + row * features
            totals[lane] = sums + row * trees.targets
            row += lane + 1 < left  # Spare lanes repeat the last walk.
            if row == rows:
                tree += 1
                row = 0
        descend(&trees.nodes[0], at, values)
        for lane in range(min(left, <int64_t>LANES)):
            for vote in range(trees.first_vote[at[lane]], trees.first_vote[at[lane] + 1]):
                totals[lane][trees.votes[vote].target] += trees.votes[vote].weight
        left -= LANES


cdef inline void descend(const Node* nodes, int32_t* at, const floating** values) noexcept nogil:
    """Move every lane to its leaf. One that gets there early steps in place."""
    cdef const Node* node
    cdef double value
    cdef int lane, walking = True
    while walking:
        walking = False
        for lane in range(LANES):
            node = nodes + at[lane]
            value = values[lane][node.feature]
            at[lane] = node.children[(node.low <= value) & (value <= node.high)]
            walking |= nodes[at[lane]].is_branch


cdef inline int64_t winner(const double* scores, int64_t n) noexcept nogil:
    """The first of the largest, compared in float32."""
    cdef int64_t i, best = 0
    for i in range(1, n):
        if <float>scores[i] > <float>scores[best]:
            best = i
    return best
