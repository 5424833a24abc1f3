/* Seeded inputs for the tests of ops and models. */
#pragma once

#include <math.h>
#include <stdio.h>

#include "common/base/arena.h"
#include "sampler/random.h"
#include "tests/unit/check.h"
#include "trainer/tasks/catalog.h"

/* Uniform in [-1, 1). */
static inline float *random_floats(pt_arena *arena, size_t count, uint64_t seed) {
    float *values = pt_arena_alloc(arena, count, sizeof *values);
    pt_random random = pt_random_stream(seed, 0);
    for (size_t i = 0; i < count; i++) values[i] = (float)(2 * pt_random_unit(&random) - 1);
    return values;
}

enum { RANDOM_TYPES = 3 };

/* Row i has i % degrees edges, so some have none; neighbours may repeat. */
static inline pt_adjacency random_edges(pt_arena *arena, size_t rows, size_t sources, size_t degrees,
                                        bool self) {
    uint64_t *offsets = pt_arena_alloc(arena, rows + 1, sizeof *offsets);
    for (size_t i = 0; i < rows; i++) offsets[i + 1] = offsets[i] + i % degrees;
    uint32_t *neighbors = pt_arena_alloc(arena, offsets[rows], sizeof *neighbors);
    pt_random random = pt_random_stream(rows, sources);
    for (size_t e = 0; e < offsets[rows]; e++) neighbors[e] = (uint32_t)pt_random_below(&random, sources);
    uint32_t *types = pt_arena_alloc(arena, offsets[rows], sizeof *types);
    for (size_t e = 0; e < offsets[rows]; e++) types[e] = (uint32_t)pt_random_below(&random, RANDOM_TYPES);
    const float *own = self ? random_floats(arena, rows, 2) : NULL;
    return (pt_adjacency){rows, sources,       offsets, neighbors, random_floats(arena, offsets[rows], 1),
                          own,  .types = types};
}

typedef struct {
    pt_settings settings;
    const pt_architecture *architecture;
} test_model;

/* From options such as "model=gat heads=2". The model's own defaults are left out. It must not move. */
static inline void open_model(test_model *out, const char *options) {
    pt_settings *settings = &out->settings;
    pt_settings_init(settings);
    assert_ok(pt_options_set_defaults(&settings->model_options));
    char words[200];
    snprintf(words, sizeof words, "%s", options);
    for (char *rest = words; rest;) {
        char *value = strsep(&rest, " ");
        const char *name = strsep(&value, "=");
        assert_ok(pt_options_set(&settings->model_options, name, value));
    }
    pontis_error *err = NULL;
    const pt_named_architecture *named = pt_catalog_find(&pt_models, settings->model, &err);
    assert_ok(err);
    out->architecture = named->architecture;
}

static inline void close_model(test_model *model) {
    pt_options_free(&model->settings.model_options);
}

static inline bool asks_for_gcn_coefficients(const test_model *model) {
    pt_named_value sampling[4] = {{0}};
    if (model->architecture->plan) assert_ok(model->architecture->plan(&model->settings, false, sampling));
    return sampling[0].value && !strcmp(sampling[0].value, "gcn");
}

/* Fails on NaN too. */
static inline void expect_near(const char *what, size_t index, double got, double wanted, double tolerance) {
    if (!(fabs(got - wanted) <= tolerance)) fail_msg("%s: [%zu] is %.7g, not %.7g", what, index, got, wanted);
}

static inline void expect_values(const char *what, const float *got, const float *wanted, size_t count) {
    for (size_t i = 0; i < count; i++) expect_near(what, i, got[i], wanted[i], 1e-5);
}
