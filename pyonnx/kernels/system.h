/* The little that the kernels need from the operating system and the OpenMP runtime. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#ifdef __linux__
#include <sys/mman.h>
static inline void prefer_huge_pages(void *start, size_t bytes) {
    madvise(start, bytes, MADV_HUGEPAGE);
}
#else
static inline void prefer_huge_pages(void *start, size_t bytes) { (void)start, (void)bytes; }
#endif

#ifdef _OPENMP
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#endif

static inline int product_overflows(int64_t a, int64_t b, int64_t *product) {
    return __builtin_mul_overflow(a, b, product);
}
