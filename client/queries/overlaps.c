#include "client/queries/overlaps.h"

#include <stdlib.h>
#include <string.h>

#include "client/core/graph.h"
#include "client/queries/result.h"
#include "common/base/stop.h"
#include "common/base/text.h"
#include "graph_engine/format/schema.h"

#define CHUNK 4096
#define CLEAN_ENOUGH (16 * CHUNK) /* shuffled held-out edges without an overlap: the rest are not read */
#define MAX_OVERLAPS 250000       /* the list goes with every request for neighbours */

static int by_ends_and_type(const void *left, const void *right) {
    const pt_edge_key *a = left, *b = right;
    if (a->source != b->source) return a->source < b->source ? -1 : 1;
    if (a->target != b->target) return a->target < b->target ? -1 : 1;
    return (a->type > b->type) - (a->type < b->type);
}

static size_t key_count(const pt_buffer *keys) {
    return keys->size / sizeof(pt_edge_key);
}

static void sort_without_repeats(pt_buffer *overlaps) {
    pt_edge_key *keys = overlaps->data;
    size_t kept = 0;
    if (!keys) return;
    qsort(keys, key_count(overlaps), sizeof *keys, by_ends_and_type);
    for (size_t i = 0; i < key_count(overlaps); i++)
        if (!kept || by_ends_and_type(&keys[kept - 1], &keys[i])) keys[kept++] = keys[i];
    overlaps->size = kept * sizeof *keys;
}

bool pt_is_added_reverse(const pontis_graph *graph, uint32_t type) {
    const char *name = pontis_type_name(graph, PONTIS_EDGES, type);
    const char *partner = pontis_type_name(graph, PONTIS_EDGES, pontis_type_reverse(graph, type));
    return partner && !strncmp(name, "rev_", 4) && !strcmp(name + 4, partner);
}

/* Not if it mirrors a row that goes the same way as the held-out edge. Of undirected rows between types of
 * nodes, the import has seen which way they were written. */
static bool may_be_reverse(const pontis_graph *graph, uint32_t type) {
    return pontis_type_reverse(graph, type) == type ? !pontis_graph_has_typed_ids(graph)
                                                    : !pt_is_added_reverse(graph, type);
}

/* Whether the import would have kept it too, had an update's rows been among its own. */
static bool is_given_reverse(const pontis_graph *graph, uint32_t type) {
    return !pontis_graph_version(graph) ||
           (graph->built->manifest->import.splits.kept_reverses &&
            pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_ANY) >
                pontis_graph_count(graph, PONTIS_EDGES, type, PONTIS_SPLIT_TRAIN));
}

bool pt_gives_away(const pontis_graph *graph, pt_edge_key train, int64_t time, bool reversed,
                   int64_t held_out_time, unsigned flags) {
    if (time != PT_NO_TIME && time < held_out_time) return false;
    if (flags & PT_KEEP_LATER_EVENTS && time > held_out_time) return false;
    if (!reversed) return true;
    if (flags & PT_KEEP_GIVEN_REVERSES && time <= held_out_time &&
        is_given_reverse(graph, (uint32_t)train.type))
        return false;
    return train.source != train.target && may_be_reverse(graph, (uint32_t)train.type);
}

static pontis_error *add_overlaps(pontis_graph *graph, const pontis_result *held_out, bool reversed,
                                  unsigned flags, pontis_result *found, pt_buffer *overlaps) {
    const uint64_t *ends[] = {pontis_result_sources(held_out), pontis_result_nodes(held_out)};
    const uint32_t *types = pontis_result_types(held_out);
    const size_t count = pontis_result_rows(held_out);
    pontis_error *err = pontis_find_edges(graph, ends[reversed], ends[!reversed], reversed ? NULL : types,
                                          count, NULL, found);
    for (size_t i = 0; !err && i < count; i++) {
        if (flags & PT_SKIP_ADDED_REVERSES && pt_is_added_reverse(graph, types[i])) continue;
        for (size_t e = pontis_result_offsets(found)[i]; !err && e < pontis_result_offsets(found)[i + 1];
             e++) {
            const int64_t time = pontis_result_times(found)[e],
                          held_out_time = pontis_result_times(held_out)[i];
            const pt_edge_key key = {.source = ends[reversed][i],
                                     .target = ends[!reversed][i],
                                     .type = pontis_result_types(found)[e]};
            if (pt_gives_away(graph, key, time, reversed, held_out_time, flags))
                err = pt_buffer_append(overlaps, &key, sizeof key);
        }
    }
    return err;
}

pontis_error *pt_find_overlaps(pontis_graph *graph, const pontis_options *held_out, unsigned flags,
                               pt_buffer *overlaps) {
    uint64_t total = 0;
    pontis_result *edges = NULL, *found = NULL;
    pontis_error *err = pontis_pass_length(graph, PONTIS_EDGES, held_out, &total);
    if (!err) err = pontis_result_new(&edges);
    if (!err) err = pontis_result_new(&found);
    /* No import has seen an update's rows, so a sample says nothing of them. */
    const uint64_t enough = pontis_graph_version(graph) ? total : (uint64_t)CLEAN_ENOUGH;
    for (uint64_t done = 0; !err && done < total && (done < enough || overlaps->size); done += CHUNK) {
        const size_t before = overlaps->size;
        err = pt_check_stop();
        if (!err) err = pontis_pass_read(graph, PONTIS_EDGES, done, CHUNK, 0, held_out, edges);
        if (!err) err = add_overlaps(graph, edges, false, flags, found, overlaps);
        if (!err) err = add_overlaps(graph, edges, true, flags, found, overlaps);
        if (overlaps->size > before) sort_without_repeats(overlaps);
        if (!err && key_count(overlaps) > MAX_OVERLAPS)
            err = PT_ERROR(
                PT_EDATA,
                "more than %s train edges repeat or reverse a held-out edge, and would give it away: "
                "split the graph with graph_partition --split_edges",
                pt_count_text(MAX_OVERLAPS).text);
    }
    pontis_result_free(found);
    pontis_result_free(edges);
    return err;
}

bool pt_is_overlap(const pt_buffer *overlaps, pt_edge_key edge) {
    return overlaps->size &&
           bsearch(&edge, overlaps->data, key_count(overlaps), sizeof edge, by_ends_and_type);
}

/* The copies that --undirected or --reverse made of them. */
static pontis_error *add_mirrors(const pontis_graph *graph, pt_buffer *overlaps) {
    pontis_error *err = NULL;
    for (size_t i = 0, count = key_count(overlaps); !err && i < count; i++) {
        const pt_edge_key key = ((const pt_edge_key *)overlaps->data)[i];
        const pt_edge_key mirror = {.source = key.target,
                                    .target = key.source,
                                    .type = pontis_type_reverse(graph, (uint32_t)key.type)};
        if (mirror.type != PONTIS_NO_TYPE) err = pt_buffer_append(overlaps, &mirror, sizeof mirror);
    }
    sort_without_repeats(overlaps);
    return err;
}

static pontis_error *find_keys(pontis_graph *graph, const pt_buffer *overlaps, pontis_result *result) {
    const pt_edge_key *keys = overlaps->data;
    const size_t count = key_count(overlaps);
    pt_arena memory = {0};
    uint64_t *ends = pt_arena_alloc(&memory, 2 * count, sizeof *ends);
    uint32_t *types = pt_arena_alloc(&memory, count, sizeof *types);
    pontis_error *err = ends && types ? NULL : pt_out_of_memory();
    for (size_t i = 0; ends && types && i < count; i++) {
        ends[i] = keys[i].source;
        ends[count + i] = keys[i].target;
        types[i] = (uint32_t)keys[i].type;
    }
    if (!err) err = pontis_find_edges(graph, ends, ends + count, types, count, NULL, result);
    pt_arena_free(&memory);
    return err;
}

pontis_error *pontis_find_overlaps(pontis_graph *graph, pontis_result *result) {
    const pontis_options *none = NULL;
    pontis_options *held_out = NULL;
    pt_buffer overlaps = {0};
    pontis_error *err = pt_result_begin(result, graph, &none, "find_overlaps", "");
    if (!err) err = pontis_options_new(&held_out);
    if (!err) err = pontis_options_set(held_out, "edge_splits", "valid,test");
    if (!err) err = pt_find_overlaps(graph, held_out, PT_SKIP_ADDED_REVERSES, &overlaps);
    if (!err) err = add_mirrors(graph, &overlaps);
    err = err ? pt_result_end(result, err) : find_keys(graph, &overlaps, result);
    pt_buffer_free(&overlaps);
    pontis_options_free(held_out);
    return err;
}
