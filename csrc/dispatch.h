/* Which builds of the tiles this processor can run. Compiled for the baseline instruction set. */
#pragma once
#include "tiles.h"

extern const Tiles tiles_avx512, tiles_avx2, tiles_neon, tiles_portable;

/* Fills `tiles`, best first, and returns how many there are. */
static inline int runnable_tiles(const Tiles **tiles) {
    int n = 0;
#ifdef __x86_64__
    __builtin_cpu_init();
#ifdef EMULATE_AVX512
    tiles[n++] = &tiles_avx512;
#else
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        tiles[n++] = &tiles_avx512;
#endif
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) tiles[n++] = &tiles_avx2;
#elif defined(__aarch64__)
    tiles[n++] = &tiles_neon;
#endif
    tiles[n++] = &tiles_portable;
    return n;
}
