/* The inner loops, as one table of functions for each instruction set. */
#pragma once
#include <stdint.h>

typedef struct {
    const char *name;
    int lanes;
    double (*spin_multiply_adds)(int64_t rounds);
    void (*copy_block)(void *y, int64_t y_row, int64_t y_column, const void *x, int64_t x_row,
                       int64_t x_column, int64_t rows, int64_t columns, int64_t size);
} Tiles;
