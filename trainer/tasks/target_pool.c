#include "trainer/tasks/target_pool.h"

#include "client/core/options.h"

#define SAMPLE_SIZE ((uint64_t)1 << 20)
#define EDGES_AT_ONCE 65536

static uint64_t types_of(const pt_pooled_target *target) {
    return (uint64_t)target->edge_type << 32 | target->node_type;
}

static int by_types_and_node(const void *left, const void *right) {
    const pt_pooled_target *a = left, *b = right;
    if (types_of(a) != types_of(b)) return types_of(a) < types_of(b) ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

static pontis_error *add_targets(pt_target_pool *pool, const pt_model *model) {
    const size_t count = pontis_result_rows(model->read);
    const uint64_t *nodes = pontis_result_nodes(model->read);
    pontis_error *err = pontis_describe_nodes(model->graph, nodes, count, model->scratch);
    for (size_t i = 0; !err && i < count; i++) {
        const pt_pooled_target target = {pontis_result_types(model->read)[i],
                                         pontis_result_types(model->scratch)[i], nodes[i]};
        err = pt_buffer_append(&pool->targets, &target, sizeof target);
    }
    return err;
}

pontis_error *pt_target_pool_fill(pt_target_pool *pool, const pt_model *model, const char *splits) {
    const pt_named_value selection[] = {
        {"edge_types", model->objective.passes[PONTIS_SPLIT_TRAIN]->edge_types},
        {"edge_where", pt_target_condition(model->settings)},
        {"edge_splits", splits},
        {0}};
    pontis_options *pass = NULL;
    uint64_t length = 0;
    pontis_error *err = pt_options_from(selection, &pass);
    if (!err) err = pontis_pass_length(model->graph, PONTIS_EDGES, pass, &length);
    for (uint64_t first = 0; !err && first < PT_MIN(length, SAMPLE_SIZE); first += EDGES_AT_ONCE) {
        err = pontis_pass_read(model->graph, PONTIS_EDGES, first, EDGES_AT_ONCE, 0, pass, model->read);
        if (!err) err = add_targets(pool, model);
    }
    pontis_options_free(pass);
    pt_pooled_target *targets = pool->targets.data;
    const size_t count = pool->targets.size / sizeof *targets;
    if (err || !count) return err;
    qsort(targets, count, sizeof *targets, by_types_and_node);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (by_types_and_node(&targets[kept - 1], &targets[i])) targets[kept++] = targets[i];
    pool->targets.size = kept * sizeof *targets;
    return NULL;
}

/* The first target whose types are not below these. */
static size_t lower_bound(const pt_target_pool *pool, uint64_t types) {
    size_t low = 0, high = pool->targets.size / sizeof(pt_pooled_target);
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (types_of((const pt_pooled_target *)pool->targets.data + middle) < types)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const pt_pooled_target *pt_target_pool_find(const pt_target_pool *pool, uint32_t edge_type,
                                            uint32_t node_type, size_t *count) {
    const uint64_t types = types_of(&(pt_pooled_target){edge_type, node_type, 0});
    const size_t first = lower_bound(pool, types);
    *count = lower_bound(pool, types + 1) - first;
    return *count ? (const pt_pooled_target *)pool->targets.data + first : NULL;
}
