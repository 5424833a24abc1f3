/* Seeded inputs for the tests of ops and models. */
#pragma once

#include <math.h>

#include "common/arena.h"
#include "sampler/random.h"
#include "tests/unit/check.h"
#include "trainer/models/model.h"

/* Uniform in [-1, 1). */
static inline float *random_floats(pt_arena *arena, size_t count, uint64_t seed) {
    float *values = pt_arena_alloc(arena, count, sizeof *values);
    pt_random random = pt_random_stream(seed, 0);
    for (size_t i = 0; i < count; i++) values[i] = (float)(2 * pt_random_unit(&random) - 1);
    return values;
}

/* Row i has i % degrees edges, so some have none; neighbours may repeat. */
static inline pt_adjacency random_edges(pt_arena *arena, size_t rows, size_t sources, size_t degrees,
                                        bool self) {
    uint64_t *offsets = pt_arena_alloc(arena, rows + 1, sizeof *offsets);
    for (size_t i = 0; i < rows; i++) offsets[i + 1] = offsets[i] + i % degrees;
    uint32_t *neighbors = pt_arena_alloc(arena, offsets[rows], sizeof *neighbors);
    pt_random random = pt_random_stream(rows, sources);
    for (size_t e = 0; e < offsets[rows]; e++) neighbors[e] = (uint32_t)pt_random_below(&random, sources);
    const float *own = self ? random_floats(arena, rows, 2) : NULL;
    return (pt_adjacency){rows, sources, offsets, neighbors, random_floats(arena, offsets[rows], 1), own};
}

/* Fails on NaN too. */
static inline void expect_near(const char *what, size_t index, double got, double wanted, double tolerance) {
    if (!(fabs(got - wanted) <= tolerance)) fail_msg("%s: [%zu] is %.7g, not %.7g", what, index, got, wanted);
}

static inline void expect_values(const char *what, const float *got, const float *wanted, size_t count) {
    for (size_t i = 0; i < count; i++) expect_near(what, i, got[i], wanted[i], 1e-5);
}
