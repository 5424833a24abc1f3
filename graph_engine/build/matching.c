/* Edges on their way from ids to handles, and the undeclared nodes that are found at their ends. */
#include <stdlib.h>

#include "common/base/try_each.h"
#include "graph_engine/build/edge_spool.h"
#include "graph_engine/build/parts.h"

#define MAX_STRAY_SPOOLS 64
#define SLOTS_AHEAD 16
#define TEXTS_AHEAD 8

typedef uint64_t end_hashes[2];

typedef struct {
    pt_builder *builder;
    size_t lane;
} lane_job;

static bool is_loaded(const pt_builder *builder, uint64_t hash) {
    return pt_scale(hash, builder->slice_count) == builder->loaded_slice;
}

/* Edges whose first `ends` are to be looked up. */
typedef struct {
    const pt_builder *builder;
    const pt_id_table *table;
    const pt_input_edge *edges;
    size_t count, ends;
    end_hashes *hashes;
    const uint64_t *seen_bits; /* or NULL */
} batch;

PT_INLINE void prefetch(const batch *all, size_t i, bool text) {
    for (size_t end = 0; i < all->count && end < all->ends; end++) {
        const pt_id *id = &all->edges[i].ends[end];
        const uint64_t hash = all->hashes[i][end];
        const bool wanted =
            all->builder->slice_count <= 1 || (is_loaded(all->builder, hash) & (id->space != PT_RESOLVED));
        const size_t position = pt_id_position(*id, all->builder->spaces);
        if (!text && all->seen_bits && position < all->builder->seen_bit_count)
            __builtin_prefetch(&all->seen_bits[position / 64]);
        else if (!text)
            pt_id_table_prefetch(all->table, *id, wanted ? hash : 0);
        else if (id->length && wanted)
            pt_id_table_prefetch_text(all->table, *id, hash);
    }
}

/* Look-ups wait on memory, so while edge `i` is handled, the slots and texts of later ones are fetched. To
 * ask for a whole batch at once is slower: the CPU stalls, or drops the requests. */
PT_INLINE void look_ahead(const batch *all, size_t i) {
    prefetch(all, i + SLOTS_AHEAD, false);
    prefetch(all, i + TEXTS_AHEAD, true);
}

PT_INLINE void start_batch(const batch *all) {
    for (size_t i = 0; i < all->count; i++) {
        for (size_t end = 0; end < all->ends; end++)
            all->hashes[i][end] = pt_id_hash(all->edges[i].ends[end]);
        if (i < SLOTS_AHEAD) prefetch(all, i, false);
    }
    for (size_t i = 0; i < TEXTS_AHEAD; i++) prefetch(all, i, true);
}

static pontis_error *refuse_end(pt_builder *builder, const pt_input_edge *edge, size_t end) {
    return pt_builder_bad_row(
        builder, edge->origin,
        PT_ERROR(PT_EDATA, "%s: %s is not declared: no table of nodes has it; --add_missing_nodes adds it",
                 pt_builder_place_id(builder, edge->origin, end).text,
                 pt_builder_name_node(builder, edge->ends[end]).text));
}

/* Resolves the ends that the loaded slice has, and passes the edge on. */
PT_INLINE pontis_error *route(pt_builder *builder, size_t lane, pt_input_edge *edge,
                              const end_hashes hashes) {
    size_t needed = SIZE_MAX;
    for (size_t end = 0; end < 2; end++) {
        if (edge->ends[end].space == PT_RESOLVED) continue;
        if (!is_loaded(builder, hashes[end])) {
            needed = PT_MIN(needed, pt_scale(hashes[end], builder->slice_count));
            continue;
        }
        const uint64_t handle = pt_id_table_find(&builder->table, edge->ends[end], hashes[end]);
        if (handle == PT_NO_HANDLE) return refuse_end(builder, edge, end);
        edge->ends[end] = (pt_id){.space = PT_RESOLVED, .number = handle};
    }
    if (needed != SIZE_MAX)
        return pt_edge_spools_add(&builder->lanes[lane].waiting, builder->scratch, needed, edge);
    return (builder->staged[PT_EDGES] ? pt_builder_stage_edge : pt_builder_sort_edge)(builder, lane, edge);
}

static pontis_error *add_bare_node(pt_builder *builder, size_t lane, pt_id id) {
    return pt_builder_add_node(builder, lane, &(pt_node_record){.id = id, .type = id.space, .weight = 1}, 0);
}

PT_INLINE pontis_error *declare_by_bit(pt_builder *builder, size_t lane, pt_id id, size_t position) {
    pt_builder_lane *mine = &builder->lanes[lane];
    if (!mine->seen_bits) mine->seen_bits = calloc(builder->seen_bit_count / 64, sizeof(uint64_t));
    if (!mine->seen_bits) return pt_out_of_memory();
    if (mine->seen_bits[position / 64] >> position % 64 & 1) return NULL;
    mine->seen_bits[position / 64] |= UINT64_C(1) << position % 64;
    return add_bare_node(builder, lane, id);
}

static size_t stray_spools(const pt_builder *builder) {
    return PT_MIN(builder->lane_bytes / PT_SPOOL_BLOCK / 4 + 1, MAX_STRAY_SPOOLS);
}

static pontis_error *add_undeclared(pt_builder *builder, size_t lane, pt_id id, uint64_t hash) {
    pontis_error *err = pt_id_table_add(&builder->lanes[lane].seen, id, hash, 0);
    return err ? err : add_bare_node(builder, lane, id);
}

/* Once a lane has no room for more ids, the strays go to spools by their hash. Each spool has so few
 * different ones that their repeats are cheap to drop later. */
PT_INLINE pontis_error *declare(pt_builder *builder, size_t lane, pt_id id, uint64_t hash) {
    pt_builder_lane *mine = &builder->lanes[lane];
    const size_t position = pt_id_position(id, builder->spaces);
    if (builder->declared[id.space]) return NULL;
    if (position < builder->seen_bit_count) return declare_by_bit(builder, lane, id, position);
    if (pt_id_table_find(&mine->seen, id, hash) != PT_NO_HANDLE) return NULL;
    if (!mine->strays.size && pt_id_table_has_room(&mine->seen, id, builder->seen_bytes))
        return add_undeclared(builder, lane, id, hash);
    return pt_edge_spools_add(&mine->strays, builder->scratch, pt_scale(hash, stray_spools(builder)),
                              &(pt_input_edge){.ends[0] = id});
}

/* If even these are too many, the lane forgets them, and the sorter of nodes drops the repeats. */
static pontis_error *declare_strays(void *context, pt_input_edge *strays, size_t count) {
    const lane_job *job = context;
    pt_id_table *seen = &job->builder->lanes[job->lane].seen;
    end_hashes hashes[PT_EDGE_BATCH];
    const batch all = {job->builder, seen, strays, count, 1, hashes, NULL};
    start_batch(&all);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        look_ahead(&all, i);
        const pt_id id = strays[i].ends[0];
        if (pt_id_table_find(seen, id, hashes[i][0]) != PT_NO_HANDLE) continue;
        if (!pt_id_table_has_room(seen, id, job->builder->seen_bytes)) pt_id_table_clear(seen);
        err = add_undeclared(job->builder, job->lane, id, hashes[i][0]);
    }
    return err;
}

static pontis_error *settle_strays(void *context, size_t spool, size_t lane) {
    lane_job job = {context, lane};
    pontis_error *err = NULL;
    pt_id_table_clear(&job.builder->lanes[lane].seen);
    job.builder->lanes[lane].seen.other_slices = stray_spools(job.builder) - 1;
    for (size_t from = 0; !err && from < job.builder->lane_count; from++)
        err = pt_edge_spools_drain(&job.builder->lanes[from].strays, spool, declare_strays, &job);
    return err;
}

pontis_error *pt_builder_end_undeclared(pt_builder *builder) {
    for (size_t i = 0; i < builder->lane_count; i++) {
        pt_id_table_free(&builder->lanes[i].seen);
        free(builder->lanes[i].seen_bits);
        builder->lanes[i].seen_bits = NULL;
    }
    pontis_error *err = pt_try_each(builder->pool, stray_spools(builder), settle_strays, builder);
    for (size_t i = 0; i < builder->lane_count; i++) pt_id_table_free(&builder->lanes[i].seen);
    return err;
}

/* Clears what will not be read, because zeros take no room in a spool. */
PT_INLINE void prepare(const pt_builder *builder, pt_input_edge *edge, const end_hashes hashes) {
    if (!builder->schema.timed_edges) edge->time = 0;
    if (!builder->given_weights) edge->weight = 0;
    if (!builder->declared[edge->ends[0].space] && !builder->declared[edge->ends[1].space]) edge->origin = 0;
    edge->random_key = builder->staged[PT_EDGES]
                           ? pt_subkey(pt_subkey(builder->options->seed, PT_MIN(hashes[0], hashes[1])),
                                       PT_MAX(hashes[0], hashes[1]))
                           : 0;
}

pontis_error *pt_builder_add_edges(pt_builder *builder, size_t lane, const pt_input_edge *edges,
                                   size_t count) {
    const bool declaring = !builder->slice_count;
    end_hashes hashes[PT_EDGE_BATCH];
    const pt_builder_lane *mine = &builder->lanes[lane];
    const batch all = {builder,        declaring ? &mine->seen : &builder->table, edges, count, 2, hashes,
                       mine->seen_bits};
    start_batch(&all);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        look_ahead(&all, i);
        pt_input_edge edge = edges[i];
        prepare(builder, &edge, hashes[i]);
        for (size_t end = 0; !err && declaring && end < 2; end++)
            err = declare(builder, lane, edge.ends[end], hashes[i][end]);
        if (!err) err = route(builder, lane, &edge, hashes[i]);
    }
    return err;
}

static pontis_error *resume_batch(void *context, pt_input_edge *edges, size_t count) {
    const lane_job *job = context;
    end_hashes hashes[PT_EDGE_BATCH];
    const batch all = {job->builder, &job->builder->table, edges, count, 2, hashes, NULL};
    start_batch(&all);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        look_ahead(&all, i);
        err = route(job->builder, job->lane, &edges[i], hashes[i]);
    }
    pt_progress_add(&job->builder->progress, count, NULL);
    return err;
}

static pontis_error *resume_lane(void *context, size_t lane, size_t thread) {
    (void)thread;
    lane_job job = {context, lane};
    return pt_edge_spools_drain(&job.builder->lanes[lane].waiting, job.builder->loaded_slice, resume_batch,
                                &job);
}

pontis_error *pt_builder_resume_edges(pt_builder *builder) {
    return pt_try_each(builder->pool, builder->lane_count, resume_lane, builder);
}
