#include "trainer/export/sweep.h"

#include "client/core/prefetcher.h"
#include "trainer/tasks/temporal.h"

#define MAX_SEEDS 16384

typedef struct {
    const pt_sweep *sweep;
    uint64_t next;
    size_t seeds_to_try;
    pt_buffer fanouts, costs;
} sweeper;

/* Only one is made at a time, since each starts where the one before it ended. */
typedef struct {
    sweeper *state;
    pt_batch batch;
} item;

static pontis_error *count_most_drawn(const char *hop, uint64_t *out) {
    pt_arena memory = {0};
    pt_fanouts fanouts = {0};
    pontis_error *err = pt_fanouts_parse(hop, &memory, &fanouts);
    for (size_t g = 0; !err && g < fanouts.hops->group_count; g++) *out += fanouts.hops->groups[g].count;
    pt_arena_free(&memory);
    return err;
}

/* Keeps as many seeds as fit, if all `nodes` get their edges. `owners` gives each node's seed, unless they
 * are the seeds. */
static pontis_error *fit_budget(sweeper *state, pt_batch *batch, const uint64_t *nodes,
                                const uint32_t *owners, size_t count, size_t hop) {
    const pt_sweep *sweep = state->sweep;
    const size_t seeds = pt_batch_seed_count(batch);
    uint64_t most = 0;
    pontis_error *err = count_most_drawn(sweep->hops.items[hop], &most);
    if (!err) err = pontis_degrees(sweep->model->graph, nodes, count, NULL, batch->scratch);
    if (!err) err = pt_buffer_resize(&state->costs, seeds, sizeof(uint64_t));
    if (err) return err;
    uint64_t *costs = memset(state->costs.data, 0, state->costs.size);
    const uint64_t *degrees = pontis_result_degrees(batch->scratch);
    for (size_t i = 0; i < count; i++) costs[owners ? owners[i] : i] += 1 + PT_MIN(degrees[i], most);
    size_t kept = 1;
    for (uint64_t spent = costs[0]; kept < seeds && (spent += costs[kept]) <= sweep->budget;) kept++;
    batch->seeds.size = kept * sizeof(uint64_t);
    return NULL;
}

static pontis_error *sample(sweeper *state, pt_batch *batch, size_t hops, bool with_inputs) {
    const pt_sweep *sweep = state->sweep;
    pontis_error *err = NULL;
    state->fanouts.size = 0;
    for (size_t hop = 0; !err && hop < hops; hop++)
        err = pt_buffer_printf(&state->fanouts, "%s%s", hop ? "," : "", sweep->hops.items[hop]);
    if (!err && sweep->at_node_times) err = pt_temporal_cut_off_seeds(batch, false);
    batch->without_inputs = !with_inputs;
    return err ? err : pt_batch_fetch(batch, state->fanouts.data);
}

static pontis_error *fill(pontis_graph *graph, void *context) {
    item *own = context;
    sweeper *state = own->state;
    const pt_sweep *sweep = state->sweep;
    pt_batch *batch = &own->batch;
    const size_t tried = PT_MIN(state->seeds_to_try, sweep->end - state->next);
    batch->first = state->next;
    batch->key = sweep->model->settings->seed;
    batch->sampling->first_hop = sweep->first_hop;
    pontis_error *err =
        pt_node_set_read(sweep->nodes, graph, batch->first, tried, batch->read, &batch->seeds);
    const size_t hops = sweep->counts_seeds ? 0 : sweep->hops.count;
    if (!err && hops) err = fit_budget(state, batch, batch->seeds.data, NULL, tried, 0);
    for (size_t hop = 1; !err && hop < hops; hop++) {
        err = sample(state, batch, hop, false);
        if (!err)
            err = fit_budget(state, batch, batch->nodes, pontis_blocks_node_seeds(batch->blocks),
                             batch->node_count, hop);
    }
    if (!err) err = sample(state, batch, sweep->hops.count, sweep->with_inputs);
    batch->count = pt_batch_seed_count(batch);
    state->next += batch->count;
    /* Asking about many more than fit would cost more than the batch. */
    state->seeds_to_try = PT_MIN(2 * batch->count, PT_MIN(sweep->budget, MAX_SEEDS));
    return err;
}

pontis_error *pt_sweep_run(const pt_sweep *sweep,
                           pontis_error *(*visit)(void *context, const pt_batch *batch), void *context) {
    sweeper state = {.sweep = sweep, .next = sweep->first, .seeds_to_try = PT_MIN(sweep->budget, MAX_SEEDS)};
    item ring[2] = {{.state = &state}, {.state = &state}};
    pt_prefetcher *prefetcher = NULL;
    pontis_error *err =
        pt_prefetcher_new(sweep->model->graph, fill, ring, sizeof *ring, PT_COUNT(ring), &prefetcher);
    for (item *own = ring; !err && own < ring + PT_COUNT(ring); own++) {
        err = pt_batch_init(&own->batch, &sweep->model->batches, false);
        if (!err) own->batch.sampling->draws_by_node = true;
        if (!err && sweep->takes_all) err = pontis_options_set(own->batch.sampling, "replace", "false");
    }
    if (!err && state.next < sweep->end) pt_prefetcher_start(prefetcher);
    for (const item *ready = NULL; !err && (ready = pt_prefetcher_take(prefetcher));) {
        err = pt_prefetcher_wait(prefetcher);
        if (!err && state.next < sweep->end) pt_prefetcher_start(prefetcher);
        if (!err) err = visit(context, &ready->batch);
    }
    pt_prefetcher_free(prefetcher);
    for (size_t i = 0; i < PT_COUNT(ring); i++) pt_batch_free(&ring[i].batch);
    pt_buffer_free(&state.fanouts);
    pt_buffer_free(&state.costs);
    return err;
}
