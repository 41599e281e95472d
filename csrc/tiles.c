/* Compiled once for each instruction set, with -DISA=name, into the table `tiles_name`. */
#include "tiles.h"

#include "copy.h"

static double spin_multiply_adds(int64_t rounds) {
    enum { CHAINS = 12 };
    static volatile float seed = 0.5f;
    vec factor = splat(seed), sums[CHAINS];
    UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = splat(seed + i);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL for (int i = 0; i < CHAINS; i++) sums[i] = muladd(factor, factor, sums[i]);
    }
    UNROLL for (int i = 1; i < CHAINS; i++) sums[0] += sums[i];
    return lane_sum(sums[0]) > 0 ? 2.0 * LANES * CHAINS * rounds : 0;
}

#define QUOTE(name) #name
#define TABLE(isa) const Tiles tiles_##isa
#define WITH(macro, isa) macro(isa)

WITH(TABLE, ISA) = {
    .name = WITH(QUOTE, ISA),
    .lanes = LANES,
    .spin_multiply_adds = spin_multiply_adds,
    .copy_block = copy_block,
};
