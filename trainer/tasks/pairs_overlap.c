/* Train edges that would give a held-out edge away: its repeats and reverses that are not earlier. A pair's
 * score has neither direction nor type, so these are no examples and carry no messages. The import has
 * removed most of them, but not the reverses in a knowledge graph, or the repeats at a later time. */
#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/stop.h"
#include "graph_engine/format/schema.h"
#include "sampler/row.h"
#include "trainer/tasks/pairs.h"

#define CHUNK 4096
#define CLEAN_ENOUGH (16 * CHUNK) /* shuffled held-out edges without an overlap: the rest are not read */
#define MAX_OVERLAPS 250000       /* the list goes with every request for neighbours */

static int by_ends_and_type(const void *left, const void *right) {
    const pt_edge_key *a = left, *b = right;
    if (a->source != b->source) return a->source < b->source ? -1 : 1;
    if (a->target != b->target) return a->target < b->target ? -1 : 1;
    return (a->type > b->type) - (a->type < b->type);
}

static size_t overlap_count(const pt_pair_state *state) {
    return state->overlaps.size / sizeof(pt_edge_key);
}

static void sort_without_repeats(pt_pair_state *state) {
    pt_edge_key *keys = state->overlaps.data;
    size_t kept = 0;
    if (!keys) return;
    qsort(keys, overlap_count(state), sizeof *keys, by_ends_and_type);
    for (size_t i = 0; i < overlap_count(state); i++)
        if (!kept || by_ends_and_type(&keys[kept - 1], &keys[i])) keys[kept++] = keys[i];
    state->overlaps.size = kept * sizeof *keys;
}

/* Not if it mirrors a row that goes the same way as the held-out edge. Of undirected rows between types of
 * nodes, the import has seen which way they were written. */
static bool may_be_reverse(const pontis_graph *graph, uint32_t type) {
    return pontis_type_reverse(graph, type) == type ? !pontis_graph_has_typed_ids(graph)
                                                    : !pt_is_added_reverse(graph, type);
}

static pontis_error *add_overlaps(const pt_trainer *trainer, const pontis_result *held_out, bool turned,
                                  pontis_result *found) {
    pt_pair_state *state = trainer->objective.state;
    const uint64_t *ends[] = {pontis_result_sources(held_out), pontis_result_nodes(held_out)};
    const size_t count = pontis_result_rows(held_out);
    pontis_error *err = pontis_find_edges(trainer->graph, ends[turned], ends[!turned],
                                          turned ? NULL : pontis_result_types(held_out), count, NULL, found);
    for (size_t i = 0; !err && i < count; i++)
        for (size_t e = pontis_result_offsets(found)[i]; !err && e < pontis_result_offsets(found)[i + 1];
             e++) {
            const int64_t time = pontis_result_times(found)[e];
            const pt_edge_key key = {ends[turned][i], ends[!turned][i], pontis_result_types(found)[e]};
            if (time != PT_NO_TIME && time < pontis_result_times(held_out)[i]) continue;
            if (!turned || (key.source != key.target && may_be_reverse(trainer->graph, (uint32_t)key.type)))
                err = pt_buffer_append(&state->overlaps, &key, sizeof key);
        }
    return err;
}

pontis_error *pt_pairs_find_overlaps(pt_trainer *trainer) {
    pt_pair_state *state = trainer->objective.state;
    const uint64_t total =
        trainer->objective.seeds[PONTIS_SPLIT_VALID] + trainer->objective.seeds[PONTIS_SPLIT_TEST];
    pontis_result *held_out = NULL, *found = NULL;
    pontis_error *err = pontis_result_new(&held_out);
    if (!err) err = pontis_result_new(&found);
    for (uint64_t done = 0; !err && done < total && (done < CLEAN_ENOUGH || state->overlaps.size);
         done += CHUNK) {
        const size_t before = state->overlaps.size;
        err = pt_check_stop();
        if (!err)
            err = pontis_pass_read(trainer->graph, PONTIS_EDGES, done, CHUNK, 0, state->held_out, held_out);
        if (!err) err = add_overlaps(trainer, held_out, false, found);
        if (!err) err = add_overlaps(trainer, held_out, true, found);
        if (state->overlaps.size > before) sort_without_repeats(state);
        if (!err && overlap_count(state) > MAX_OVERLAPS)
            err = PT_ERROR(
                PT_EDATA,
                "more than %s train edges repeat or reverse a held-out edge, and would give it away: "
                "split the graph with graph_partition --split_edges",
                pt_count_text(MAX_OVERLAPS).text);
    }
    pontis_result_free(found);
    pontis_result_free(held_out);
    if (!err && state->overlaps.size)
        pt_log(PT_LOG_INFO, "%s train edges repeat or reverse a held-out edge, and are left out",
               pt_count_text(overlap_count(state)).text);
    return err;
}

bool pt_pairs_is_overlap(const pt_pair_state *state, uint64_t source, uint64_t target, uint32_t type) {
    const pt_edge_key key = {source, target, type};
    return state->overlaps.size &&
           bsearch(&key, state->overlaps.data, overlap_count(state), sizeof key, by_ends_and_type);
}

pontis_error *pt_pairs_hide(pt_pair_batch *own, uint64_t source, uint64_t target, uint32_t type) {
    pontis_error *err = pt_buffer_append(&own->sources, &source, sizeof source);
    if (!err) err = pt_buffer_append(&own->others, &target, sizeof target);
    return err ? err : pt_buffer_append(&own->numbers, &type, sizeof type);
}

pontis_error *pt_pairs_exclude(const pt_pair_state *state, pt_pair_batch *own, pontis_options *options) {
    const pt_edge_key *keys = state->overlaps.data;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < overlap_count(state); i++)
        err = pt_pairs_hide(own, keys[i].source, keys[i].target, (uint32_t)keys[i].type);
    return err ? err
               : pontis_options_exclude_edges(options, own->sources.data, own->others.data, own->numbers.data,
                                              own->numbers.size / sizeof(uint32_t));
}
