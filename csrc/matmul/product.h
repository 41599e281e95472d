/* The matrix product: a tile of sums in registers, A read in place, B streamed from a panel. */
#pragma once
#include "matmul/encodings.h"
#include "matmul/thin_product.h"
#ifdef ARM_PRODUCTS
#include "matmul/arm_sums.h"
#endif

/* Narrow weights are decoded a pass of a panel at a time, into this many floats on the stack. Its
 * rows must be a multiple of LONGEST_BLOCK. musl, which has no macro, gives a thread 128 KiB. */
#if defined(__linux__) && !defined(__GLIBC__)
#define DECODED_FLOATS MIN(PASS_DEPTH * PANEL, 16384)
#else
#define DECODED_FLOATS MIN(PASS_DEPTH * PANEL, 32768)
#endif

enum { FETCHES_PER_4_ROWS = PANEL >= 64 ? 4 : 2 };

INLINE void add_outer_product(vec *sums, const float **a, int64_t k, const float *b,
                              int64_t b_panel, const int rows, const int vectors,
                              const Storage storage) {
    vec row[8];
    UNROLL for (int j = 0; j < vectors; j++)
        row[j] = load_weights(b + j / TILE_VECTORS * b_panel, j % TILE_VECTORS * LANES, storage);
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

INLINE void start_sums(vec *sums, const Product *p, const Pass *pass, const int vectors) {
    const float *bias = pass->first ? p->epilogue.bias : NULL;
    UNROLL for (int j = 0; j < vectors; j++)
        sums[j] = bias ? load_up_to(bias + pass->column + j * LANES, pass->columns - j * LANES)
                       : splat(0);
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
                           const int vectors, const Storage storage) {
    const int64_t depth = pass->depth, b_row = pass->b_row, b_panel = pass->b_panel;
    const int64_t last_lanes = pass->columns - (vectors - 1) * LANES, step = pass->fetch_step;
    const float *residual = pass->first && p->epilogue.residual != p->c ? p->epilogue.residual : 0;
    const char *upcoming = pass->upcoming;
    vec bias[8];
    start_sums(bias, p, pass, vectors);
    for (; count > 0; count--, row += rows) {
        int64_t offsets[TILE_ROWS];
        UNROLL for (int i = 0; i < rows; i++) {
            offsets[i] = offset_in_c(p, pass, row + i);
            UNROLL for (int j = 0; j < vectors * LANES; j += 16) {
                __builtin_prefetch(p->c + offsets[i] + j, 1);
                if (residual) __builtin_prefetch(residual + offsets[i] + j);
            }
        }
        vec sums[MOST_SUMS];
        UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = bias[i % vectors];
        const float *b = pass->b;
        for (int64_t tap = pass->first_tap; tap < pass->end_tap; tap++) {
            const float *a[TILE_ROWS];
            UNROLL for (int i = 0; i < rows; i++) a[i] = row_of_a(p, pass, tap, row + i);
            int64_t k = 0;
            for (; k + 4 <= depth; k += 4) {
#ifdef ARM_PRODUCTS
                add_four_by_lanes(sums, a, k, b, b_row, b_panel, rows, vectors, storage);
                b += 4 * b_row;
                UNROLL for (int u = 0; u < FETCHES_PER_4_ROWS; u++)
                    __builtin_prefetch(upcoming, 0, 2), upcoming += step;
#else
                UNROLL for (int u = 0; u < 4; u++, b += b_row) {
                    add_outer_product(sums, a, k + u, b, b_panel, rows, vectors, storage);
                    if (u % (4 / FETCHES_PER_4_ROWS) == 0)
                        __builtin_prefetch(upcoming, 0, 2), upcoming += step;
                }
#endif
            }
            for (; k < depth; k++, b += b_row)
                add_outer_product(sums, a, k, b, b_panel, rows, vectors, storage);
        }
        if (last_lanes == LANES)
            finish_tile(sums, p, pass, offsets, LANES, rows, vectors);
        else
            finish_tile(sums, p, pass, offsets, last_lanes, rows, vectors);
    }
    pass->upcoming = upcoming;
}

/* One row by whole panels of quantised blocks, decoded on the way into the sums. */
INLINE void multiply_row_by_blocks(const Product *p, const Pass *pass, const int bits) {
    enum { VECTORS = 4 };
    const int per_word = 32 / bits, length = p->encoding.block;
    const int64_t offset = offset_in_c(p, pass, 0);
    const float *a = p->a + pass->start, *b = pass->b;
    vec sums[VECTORS];
    start_sums(sums, p, pass, VECTORS);
    for (int64_t start = 0; start < pass->depth; start += length) {
        Block blocks[VECTORS];
        UNROLL for (int j = 0; j < VECTORS; j++)
            blocks[j] = open_block(b + j / TILE_VECTORS * pass->b_panel + j % TILE_VECTORS * LANES,
                                   PANEL, p->encoding);
        for (int k = 0; k < length; k += per_word) {
            UNROLL for (int j = 0; j < VECTORS; j++) {
                const float *words = blocks[j].words + k / per_word * PANEL;
                __builtin_prefetch(words + 256);
                UNROLL for (int i = 0; i < per_word; i++)
                    sums[j] = accumulate(sums[j], splat(a[start + k + i]),
                                         block_weight(blocks + j, (uvec)load(words), i, bits));
            }
        }
        b += encoded_floats(p->encoding, length, PANEL);
    }
    finish_tile(sums, p, pass, &offset, LANES, 1, VECTORS);
}

/* Every size of tile within a panel, on float32. Flat ones span panels, so that a product of a row
 * or two still has enough independent sums; being bound by memory, they also read 16 bits. */
#define EACH_HEIGHT(X, vectors)                                                \
    X(1, vectors, FLOAT32) X(2, vectors, FLOAT32) X(3, vectors, FLOAT32)       \
    X(4, vectors, FLOAT32) X(5, vectors, FLOAT32) IF_SIX_ROWS(X(6, vectors, FLOAT32))
#define EACH_HALF(X, rows, vectors) X(rows, vectors, FLOAT16) X(rows, vectors, BFLOAT16)
#if TILE_VECTORS == 4
#define WIDER_TILES(X) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define WIDER_TILES(X) X(1, 4, FLOAT32) X(2, 4, FLOAT32)
#endif
#define EACH_TILE(X)                                                           \
    EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) WIDER_TILES(X) X(1, 8, FLOAT32)        \
    EACH_HALF(X, 1, 8) EACH_HALF(X, 1, 4) EACH_HALF(X, 2, 4)

typedef void TileFunction(const Product *p, Pass *pass, int64_t row, int64_t count);

#define DEFINE_TILE(rows, vectors, storage)                                                  \
    static void tiles_##rows##x##vectors##_##storage(const Product *p, Pass *pass, int64_t row, \
                                                     int64_t count) {                        \
        multiply_tiles(p, pass, row, count, rows, vectors, STORED_##storage);                \
    }
#define LIST_TILE(rows, vectors, storage) \
    [STORED_##storage][rows][vectors] = tiles_##rows##x##vectors##_##storage,
EACH_TILE(DEFINE_TILE)

static void tiles_1x4_BLOCKS(const Product *p, Pass *pass, int64_t row, int64_t count) {
    (void)row, (void)count;
    p->encoding.bits == 4 ? multiply_row_by_blocks(p, pass, 4) : multiply_row_by_blocks(p, pass, 8);
}

static TileFunction *const tile_functions[STORED_BLOCKS + 1][TILE_ROWS + 1][9] = {
    EACH_TILE(LIST_TILE) LIST_TILE(1, 4, BLOCKS)};

/* How many vectors wide a flat tile that reads B as it is stored can be, or 0 if there is none. */
INLINE int flat_vectors(const Product *p, const Pass *pass, int64_t columns_left) {
    if (p->m > 2 || (p->encoding.storage == STORED_BLOCKS && pass->depth % p->encoding.block))
        return 0;
    for (int vectors = 8; vectors >= 4; vectors /= 2)
        if (tile_functions[p->encoding.storage][p->m][vectors] && columns_left >= vectors * LANES)
            return vectors;
    return 0;
}

/* One pass over every column. The rows are shared evenly, so that no tile is left very flat. */
static void multiply_pass(const Product *p, Pass *pass, float *decoded) {
    const Encoding encoding = p->encoding;
    const int64_t k = p->taps * p->depth, skipped = pass->first_tap * p->depth + pass->start;
    const int64_t covered = (pass->end_tap - pass->first_tap) * pass->depth;
    const uint32_t tiles = (p->m + TILE_ROWS - 1) / TILE_ROWS;
    const uint32_t rows = (uint32_t)p->m / tiles, taller = (uint32_t)p->m % tiles;
    const uint32_t row_bytes = encoded_floats(encoding, LONGEST_BLOCK, 4 * PANEL) / LONGEST_BLOCK;
    const bool fetches = !p->b_row && (tiles > 1 || p->upcoming || decoded);
    const int64_t fetch_step =
        fetches ? MIN(64, 4 * row_bytes / FETCHES_PER_4_ROWS / tiles + 1) : 0;
    pass->b_panel = p->b_row ? PANEL : encoded_floats(encoding, k, PANEL);
    for (pass->column = 0; pass->column < p->n; pass->column += pass->columns) {
        const int64_t left = p->n - pass->column, flat = flat_vectors(p, pass, left);
        pass->columns = flat ? flat * LANES : MIN(left, PANEL);
        const int64_t vectors = whole_vectors(pass->columns) / LANES;
        const int64_t width = p->b_row ? p->b_row : MIN(vectors * LANES, PANEL);
        pass->b =
            p->b + pass->column / PANEL * pass->b_panel + encoded_floats(encoding, skipped, width);
        pass->b_row = flat ? encoded_floats(encoding, 1, width) : width;

        const float *upcoming =
            left > PANEL  ? pass->b + pass->b_panel
            : !pass->last ? p->b + encoded_floats(encoding, skipped + covered, PANEL)
            : p->upcoming ? p->upcoming
                          : p->b + encoded_floats(encoding, k, whole_vectors(p->n));
        pass->fetch_step = flat && !p->upcoming ? 0 : fetch_step;
        pass->upcoming = (const char *)(pass->fetch_step ? upcoming : pass->b);
        if (decoded && !flat) {
            decode_rows(decoded, pass->b, width, covered, encoding);
            pass->b = decoded;
        }
        if (is_thin(pass)) {
            multiply_thin(p, pass);
            continue;
        }

        TileFunction *const(*sized)[9] = tile_functions[flat ? encoding.storage : STORED_FLOAT32];
        if (taller) sized[rows + 1][vectors](p, pass, 0, taller);
        sized[rows][vectors](p, pass, taller * (rows + 1), tiles - taller);
    }
}

/* The length of each of the fewest equal parts of `total` that are at most `limit`. */
INLINE int64_t equal_part(int64_t total, int64_t limit) {
    if (total <= limit) return MAX(total, 1);
    int64_t parts = (total + limit - 1) / limit;
    return (total + parts - 1) / parts;
}

static void multiply_in_passes(const Product *p, int64_t longest, float *decoded) {
    const int64_t unit = p->encoding.storage == STORED_BLOCKS ? p->encoding.block : 4;
    const int64_t depth = (equal_part(p->depth, longest) + unit - 1) & -unit;
    const int64_t taps =
        p->taps == 1 || depth < p->depth ? 1 : equal_part(p->taps, longest / depth);
    Pass pass = {.first = true};
    do {
        pass.end_tap = MIN(pass.first_tap + taps, p->taps);
        pass.depth = MIN(depth, p->depth - pass.start);
        bool taps_done = pass.start + pass.depth == p->depth;
        pass.last = taps_done && pass.end_tap == p->taps;
        multiply_pass(p, &pass, decoded);
        pass.first = false;
        pass.start = taps_done ? 0 : pass.start + depth;
        pass.first_tap = taps_done ? pass.end_tap : pass.first_tap;
    } while (!pass.last);
}

/* Apart, so that float32 products need no large stack frame. */
static __attribute__((noinline)) void multiply_decoding(const Product *p) {
    vec decoded[DECODED_FLOATS / LANES];
    multiply_in_passes(p, DECODED_FLOATS / PANEL, (float *)decoded);
}

static void multiply(const Product *p) {
    if (p->m == 0) return;
    p->encoding.storage == STORED_FLOAT32 ? multiply_in_passes(p, PASS_DEPTH, NULL)
                                          : multiply_decoding(p);
}
