#include <stdlib.h>
#include <string.h>

#include "trainer/nn/tiles.h"
#include "trainer/variables/variables.h"

typedef struct {
    pt_variables seam;
    pt_weights *weights;
    pt_optimizer optimizer;
    pt_pool *pool;
    uint64_t steps, examples;
    float state[]; /* the optimizer's, tile by tile */
} local_variables;

static void update_tile(const void *context, pt_tile tile) {
    local_variables *local = (local_variables *)context;
    float *gradient = local->weights->gradient + tile.first;
    const pt_update update = {.values = local->weights->values + tile.first,
                              .state = local->state + tile.first * pt_optimizer_slots(&local->optimizer),
                              .gradient = gradient,
                              .count = tile.end - tile.first,
                              .gradient_scale = 1 / (float)local->examples,
                              .step = local->steps};
    pt_optimizer_apply(&local->optimizer, &update);
    memset(gradient, 0, update.count * sizeof *gradient);
}

static pontis_error *pull(pt_variables *variables) {
    (void)variables; /* the values are the only copy */
    return NULL;
}

static pontis_error *push(pt_variables *variables, uint64_t examples) {
    local_variables *local = (local_variables *)variables;
    if (!examples) return NULL;
    local->steps++;
    local->examples = examples;
    pt_for_tiles(local->pool, local->weights->size, pt_tile_rows(1), update_tile, local);
    return NULL;
}

static void release(pt_variables *variables) {
    free(variables);
}

pontis_error *pt_local_variables_new(pt_weights *weights, const pt_optimizer *optimizer, pt_pool *pool,
                                     pt_variables **out) {
    *out = NULL;
    const size_t state_size = weights->size * pt_optimizer_slots(optimizer);
    local_variables *local = calloc(1, sizeof *local + state_size * sizeof(float));
    if (!local) return pt_out_of_memory();
    local->seam = (pt_variables){pull, push, release};
    local->weights = weights;
    local->optimizer = *optimizer;
    local->pool = pool;
    *out = &local->seam;
    return NULL;
}
