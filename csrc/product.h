/* The matrix product: a tile of sums in registers, A read in place, B streamed from a panel. */
#pragma once
#include "epilogue.h"

/* A long k goes in passes, so that a pass's rows of A and its piece of a panel stay in cache. */
#define PASS_DEPTH 768

/* The part of a product that one call of a tile function covers. */
typedef struct {
    int64_t first_tap, end_tap, start, depth; /* Of each of these taps, `depth` from `start`. */
    bool first, last;                         /* Among the passes over k. */
    int64_t column, columns;
    const float *b;
    int64_t b_row, b_panel;
    const char *upcoming; /* The next piece of B, fetched a `fetch_step` at a time meanwhile. */
    int64_t fetch_step;
} Pass;

enum { FETCHES_PER_4_ROWS = PANEL >= 64 ? 4 : 2 };

INLINE void add_outer_product(vec *sums, const float **a, int64_t k, const float *b,
                              int64_t b_panel, const int rows, const int vectors) {
    vec row[8];
    UNROLL for (int j = 0; j < vectors; j++)
        row[j] = load(b + j / TILE_VECTORS * b_panel + j % TILE_VECTORS * LANES);
    UNROLL for (int i = 0; i < rows; i++) {
        vec element = splat(a[i][k]);
        UNROLL for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] = accumulate(sums[i * vectors + j], element, row[j]);
    }
}

/* Adds rows of a matrix to the sums. Only the last vector of a row can be partial. */
INLINE void add_rows(vec *sums, const float *matrix, const int64_t *offsets, int64_t last_lanes,
                     const int rows, const int vectors) {
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < vectors; j++)
            sums[i * vectors + j] +=
                load_up_to(matrix + offsets[i] + j * LANES, j + 1 < vectors ? LANES : last_lanes);
    }
}

INLINE void finish_tile(vec *sums, const Product *p, const Pass *pass, const int64_t *offsets,
                        int64_t last_lanes, const int rows, const int vectors) {
    const Epilogue *epilogue = &p->epilogue;
    float *c = p->c;
    if (pass->first && epilogue->residual)
        add_rows(sums, epilogue->residual, offsets, last_lanes, rows, vectors);
    if (!pass->first || p->accumulate) add_rows(sums, c, offsets, last_lanes, rows, vectors);
    if (pass->last) activate(sums, rows * vectors, epilogue->activation);
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < vectors; j++)
            store_up_to(c + offsets[i] + j * LANES, sums[i * vectors + j],
                        j + 1 < vectors ? LANES : last_lanes);
    }
}

/* `count` tiles of one size, one below the other from `row`. */
INLINE void multiply_tiles(const Product *p, Pass *pass, int64_t row, int64_t count, const int rows,
                           const int vectors) {
    const int64_t depth = pass->depth, b_row = pass->b_row, b_panel = pass->b_panel;
    const int64_t last_lanes = pass->columns - (vectors - 1) * LANES, step = pass->fetch_step;
    const float *soon_read = pass->first && p->epilogue.residual ? p->epilogue.residual : p->c;
    const char *upcoming = pass->upcoming;
    vec bias[8];
    UNROLL for (int j = 0; j < vectors; j++)
        bias[j] = pass->first && p->epilogue.bias
                      ? load_up_to(p->epilogue.bias + pass->column + j * LANES, pass->columns - j * LANES)
                      : splat(0);
    for (; count > 0; count--, row += rows) {
        int64_t offsets[TILE_ROWS];
        UNROLL for (int i = 0; i < rows; i++) {
            offsets[i] = pass->column + (p->c_offsets ? p->c_offsets[row + i] : (row + i) * p->c_row);
            UNROLL for (int j = 0; j < vectors * LANES; j += 16)
                __builtin_prefetch(soon_read + offsets[i] + j);
        }
        vec sums[MOST_SUMS];
        UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = bias[i % vectors];
        const float *b = pass->b;
        for (int64_t tap = pass->first_tap; tap < pass->end_tap; tap++) {
            const float *a[TILE_ROWS];
            UNROLL for (int i = 0; i < rows; i++)
                a[i] = pass->start + (p->a_rows ? p->a_rows[tap * p->m + row + i] + p->a_offset
                                                : p->a + (row + i) * p->a_row);
            int64_t k = 0;
            for (; k + 4 <= depth; k += 4) {
                UNROLL for (int u = 0; u < 4; u++, b += b_row) {
                    add_outer_product(sums, a, k + u, b, b_panel, rows, vectors);
                    if (u % (4 / FETCHES_PER_4_ROWS) == 0)
                        __builtin_prefetch(upcoming, 0, 2), upcoming += step;
                }
            }
            for (; k < depth; k++, b += b_row) add_outer_product(sums, a, k, b, b_panel, rows, vectors);
        }
        if (last_lanes == LANES)
            finish_tile(sums, p, pass, offsets, LANES, rows, vectors);
        else
            finish_tile(sums, p, pass, offsets, last_lanes, rows, vectors);
    }
    pass->upcoming = upcoming;
}

/* Every size of tile within a panel, and a few flat ones that span panels, so that a product of
 * few rows still has enough independent sums. */
#define EACH_HEIGHT(X, vectors) \
    X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if TILE_VECTORS == 4
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4) X(1, 8)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) X(1, 4) X(2, 4) X(1, 8)
#endif

#define DEFINE_TILE(rows, vectors)                                                              \
    static void tiles_##rows##x##vectors(const Product *p, Pass *pass, int64_t row, int64_t n) { \
        multiply_tiles(p, pass, row, n, rows, vectors);                                         \
    }
#define LIST_TILE(rows, vectors) [rows][vectors] = tiles_##rows##x##vectors,
EACH_TILE(DEFINE_TILE)
static void (*const tile_functions[TILE_ROWS + 1][9])(const Product *, Pass *, int64_t, int64_t) = {
    EACH_TILE(LIST_TILE)};

/* One pass over every column. The rows are shared evenly, so that no tile is left very flat. */
static void multiply_pass(const Product *p, Pass *pass) {
    const int64_t k = p->taps * p->depth, skipped = pass->first_tap * p->depth + pass->start;
    const int64_t covered = (pass->end_tap - pass->first_tap) * pass->depth;
    const uint32_t tiles = (p->m + TILE_ROWS - 1) / TILE_ROWS;
    const uint32_t rows = (uint32_t)p->m / tiles, taller = (uint32_t)p->m % tiles;
    pass->b_panel = p->b_row ? PANEL : k * PANEL;
    pass->fetch_step = p->b_row || (tiles == 1 && !p->upcoming) ? 0 : MIN(64, 16 * PANEL / FETCHES_PER_4_ROWS / tiles + 1);
    for (pass->column = 0; pass->column < p->n; pass->column += pass->columns) {
        int64_t left = p->n - pass->column, vectors = 8;
        while (vectors > TILE_VECTORS && !(p->m <= 2 && tile_functions[rows][vectors] && left >= vectors * LANES))
            vectors /= 2;
        pass->columns = MIN(left, vectors * LANES);
        vectors = whole_vectors(pass->columns) / LANES;
        pass->b_row = p->b_row ? p->b_row : MIN(vectors * LANES, PANEL);
        pass->b = p->b + pass->column / PANEL * pass->b_panel + skipped * pass->b_row;
        const float *upcoming = left > PANEL ? pass->b + pass->b_panel
                                : !pass->last ? p->b + (skipped + covered) * PANEL
                                : p->upcoming ? p->upcoming
                                              : p->b + whole_vectors(p->n) * k;
        pass->upcoming = (const char *)(pass->fetch_step ? upcoming : pass->b);
        if (taller) tile_functions[rows + 1][vectors](p, pass, 0, taller);
        tile_functions[rows][vectors](p, pass, taller * (rows + 1), tiles - taller);
    }
}

/* The length of each of the fewest equal parts of `total` that are at most `limit`. */
INLINE int64_t equal_part(int64_t total, int64_t limit) {
    if (total <= limit) return MAX(total, 1);
    int64_t parts = (total + limit - 1) / limit;
    return (total + parts - 1) / parts;
}

static void multiply(const Product *p) {
    if (p->m == 0) return;
    const int64_t depth = (equal_part(p->depth, PASS_DEPTH) + 3) / 4 * 4;
    const int64_t taps = p->taps == 1 || depth < p->depth ? 1 : equal_part(p->taps, PASS_DEPTH / depth);
    Pass pass = {.first = true};
    do {
        pass.end_tap = MIN(pass.first_tap + taps, p->taps);
        pass.depth = MIN(depth, p->depth - pass.start);
        bool taps_done = pass.start + pass.depth == p->depth;
        pass.last = taps_done && pass.end_tap == p->taps;
        multiply_pass(p, &pass);
        pass.first = false;
        pass.start = taps_done ? 0 : pass.start + depth;
        pass.first_tap = taps_done ? pass.end_tap : pass.first_tap;
    } while (!pass.last);
}

static void dot_rows(float *y, const float *x, const float *matrix, int64_t row, int64_t rows,
                     int64_t depth) {
    for (int64_t i = 0; i < rows; i += LANES) {
        vec sums[LANES];
        const float *starts[LANES];
        UNROLL for (int r = 0; r < LANES; r++)
            sums[r] = splat(0), starts[r] = matrix + MIN(i + r, rows - 1) * row;
        for (int64_t k = 0; k < depth; k += LANES) {
            vec part = load_up_to(x + k, depth - k);
            UNROLL for (int r = 0; r < LANES; r++)
                sums[r] = muladd(part, load_up_to(starts[r] + k, depth - k), sums[r]);
        }
        transpose(sums);
        UNROLL for (int r = 1; r < LANES; r++) sums[0] += sums[r];
        store_up_to(y + i, sums[0], rows - i);
    }
}
