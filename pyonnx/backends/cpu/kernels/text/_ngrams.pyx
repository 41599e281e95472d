# cython: initializedcheck=False
"""Counting the n-grams of a vocabulary, which is a trie over the numbers of its words."""

import numpy as np

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from ..core._objects cimport ObjectStep
from ..core._step cimport DECLINED, DONE, NO_MEMORY, Call, Status, allocate
from ..core._tensor cimport FLOAT32, Tensor, count
from ..ml._tables cimport Keys

cdef enum:
    NOWHERE = -1


cdef class CountNgrams(ObjectStep):
    """`vocabulary` maps each n-gram, a tuple, to its column.

    The trie's first nodes are the words. Its other edges lie in a hash table with open addressing.
    """

    cdef Keys words
    cdef int64_t[::1] edges  # For each place in the table: the key of an edge, or NOWHERE.
    cdef int64_t[::1] children  # For each place in the table.
    cdef const int64_t[::1] columns  # For each node: its n-gram's, or NOWHERE.
    cdef const float[::1] weights
    cdef int64_t shortest, longest, widest_step
    cdef bint counts_once, is_weighted

    def __init__(self, dict vocabulary, dtype, weights, lengths, int64_t most_skipped,
                 bint counts_once):
        cdef int64_t node, key, place
        numbers = {}
        for gram in vocabulary:
            for word in gram:
                numbers.setdefault(word, len(numbers))
        self.words = Keys(np.array(list(numbers), dtype))
        most_edges = sum(map(len, vocabulary)) - len(vocabulary)
        self.edges = np.full(2 << most_edges.bit_length(), NOWHERE, np.int64)
        self.children = np.full(len(self.edges), NOWHERE, np.int64)
        columns = [NOWHERE] * len(numbers)
        for gram, column in vocabulary.items():
            node = numbers[gram[0]]
            for word in gram[1:]:
                key = self.key(node, numbers[word])
                place = self.place(key)
                if self.edges[place] == NOWHERE:
                    self.edges[place] = key
                    self.children[place] = len(columns)
                    columns.append(NOWHERE)
                node = self.children[place]
            columns[node] = column
        self.columns = np.array(columns, np.int64)
        self.weights = weights
        self.is_weighted = (weights != 1).any()
        self.shortest = lengths.start
        self.longest = lengths.stop - 1
        self.widest_step = min(most_skipped, 1LL << 32) + 1  # The bound keeps it from overflowing.
        self.counts_once = counts_once

    cdef inline int64_t key(self, int64_t node, int64_t word) noexcept nogil:
        return node * (self.words.count + 1) + word

    cdef inline int64_t place(self, int64_t key) noexcept nogil:
        """Where the edge is, or would be."""
        cdef int64_t mask = self.edges.shape[0] - 1
        cdef int64_t place = <int64_t>(<uint64_t>key * 0x9E3779B97F4A7C15ULL >> 32) & mask
        while self.edges[place] != key and self.edges[place] != NOWHERE:
            place = (place + 1) & mask
        return place

    cdef Status run(self, Call* call) noexcept nogil:
        cdef Tensor x = call.inputs[0][0]
        cdef Tensor* y = call.outputs
        cdef int64_t width = self.weights.shape[0]
        cdef int64_t* words = NULL
        cdef int64_t length, row
        cdef Status status = self.words.find(call, &x, False, &words)
        if status != DONE:
            return status
        if x.rank not in (1, 2):
            return DECLINED
        length = x.dims[x.rank - 1]
        y.dtype = FLOAT32
        y.rank = x.rank
        y.dims[0] = x.dims[0]
        y.dims[y.rank - 1] = width
        if not allocate(call, y):
            return NO_MEMORY
        memset(y.data, 0, count(y) * sizeof(float))
        for row in range(count(y) // width):
            self.count_row(<float*>y.data + row * width, words + row * length, length)
        return DONE

    cdef void count_row(self, float* y, const int64_t* words, int64_t length) noexcept nogil:
        cdef int64_t steps = min(self.widest_step, length) if self.longest > 1 else 1
        cdef int64_t step, start, column
        for step in range(1, steps + 1):
            for start in range(length):
                if words[start] < self.words.count:
                    self.count_from(y, words + start, length - start, step)
        if self.is_weighted:
            for column in range(self.weights.shape[0]):
                y[column] *= self.weights[column]

    cdef inline void count_from(self, float* y, const int64_t* words, int64_t length,
                                int64_t step) noexcept nogil:
        """The n-grams that start at the first word. It counts by itself only with a step of 1."""
        cdef int64_t node = words[0]
        cdef int64_t n, column
        for n in range(1, self.longest + 1):
            column = self.columns[node]
            if column != NOWHERE and n >= self.shortest and (n > 1 or step == 1):
                y[column] = 1 if self.counts_once else y[column] + 1
            if n == self.longest or n * step >= length:
                return
            node = self.children[self.place(self.key(node, words[n * step]))]
            if node == NOWHERE:
                return
