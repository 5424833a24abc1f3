#include "graph_engine/build/id_resolver.h"

#include "graph_engine/build/edge_spool.h"
#include "graph_engine/build/id_table.h"

#define MAX_OVERFLOW_SPOOLS 64
#define SLOTS_AHEAD 16
#define TEXTS_AHEAD 8

typedef uint64_t end_hashes[2];

typedef struct {
    /* The undeclared nodes that this lane has added, so that it adds few of them twice. */
    uint64_t *seen_bits; /* of small numbers, by pt_id_position(); NULL until needed */
    pt_id_table seen;    /* of other ids */
    pt_buffer overflow;  /* spools of the ids that `seen` had no room for */

    pt_buffer waiting; /* a spool of edges for each slice */
    char apart[PT_CACHE_LINE];
} resolver_lane;

struct pt_id_resolver {
    const pt_build_context *build;
    pt_node_sorter *nodes;
    pt_edge_splitter *splitter;
    pt_edge_sorter *edges;
    size_t seen_bytes,
        seen_bit_count;  /* a lane's share of the table's memory, until the nodes are numbered */
    size_t slice_count;  /* 0 until then */
    size_t loaded_slice; /* SIZE_MAX for none */
    pt_id_table table;
    pt_origin last_origin; /* of the entry that was loaded last */
    pt_progress progress;
    resolver_lane lanes[];
};

pontis_error *pt_id_resolver_open(const pt_build_context *build, pt_node_sorter *nodes,
                                  pt_edge_splitter *splitter, pt_edge_sorter *edges, pt_id_resolver **out) {
    const size_t share = build->table_bytes / build->lanes;
    *out = pt_arena_alloc(build->memory, 1, sizeof **out + build->lanes * sizeof(resolver_lane));
    if (!*out) return pt_out_of_memory();
    **out = (pt_id_resolver){.build = build,
                             .nodes = nodes,
                             .splitter = splitter,
                             .edges = edges,
                             .seen_bytes = share - share / 8,
                             .seen_bit_count = pt_round_up(share, 64),
                             .loaded_slice = SIZE_MAX};
    return NULL;
}

static void forget_seen(pt_id_resolver *resolver) {
    for (resolver_lane *lane = resolver->lanes; lane < resolver->lanes + resolver->build->lanes; lane++) {
        pt_id_table_free(&lane->seen);
        free(lane->seen_bits);
        lane->seen_bits = NULL;
    }
}

void pt_id_resolver_close(pt_id_resolver *resolver) {
    if (!resolver) return;
    for (size_t i = 0; i < resolver->build->lanes; i++) {
        pt_edge_spools_free(&resolver->lanes[i].waiting);
        pt_edge_spools_free(&resolver->lanes[i].overflow);
    }
    forget_seen(resolver);
    pt_id_table_free(&resolver->table);
}

typedef struct {
    pt_id_resolver *resolver;
    size_t lane;
} lane_job;

static bool is_loaded(const pt_id_resolver *resolver, uint64_t hash) {
    return pt_scale(hash, resolver->slice_count) == resolver->loaded_slice;
}

/* Edges whose first `ends` are to be looked up. */
typedef struct {
    const pt_id_resolver *resolver;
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
            all->resolver->slice_count <= 1 || (is_loaded(all->resolver, hash) & (id->space != PT_RESOLVED));
        const size_t position = pt_id_position(*id, all->resolver->build->id_spaces);
        if (!text && all->seen_bits && position < all->resolver->seen_bit_count)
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

static pontis_error *refuse_end(pt_id_resolver *resolver, const pt_input_edge *edge, size_t end) {
    return pt_input_log_bad_row(
        resolver->build->log, edge->origin,
        PT_ERROR(PT_EDATA, "%s: %s is not declared: no table of nodes has it; --add_missing_nodes adds it",
                 pt_input_log_place(resolver->build->log, edge->origin, end).text,
                 pt_node_name(&resolver->build->schema, edge->ends[end]).text));
}

/* Resolves the ends that the loaded slice has, and passes the edge on. */
PT_INLINE pontis_error *route(pt_id_resolver *resolver, size_t lane, pt_input_edge *edge,
                              const end_hashes hashes) {
    size_t needed = SIZE_MAX;
    for (size_t end = 0; end < 2; end++) {
        if (edge->ends[end].space == PT_RESOLVED) continue;
        if (!is_loaded(resolver, hashes[end])) {
            needed = PT_MIN(needed, pt_scale(hashes[end], resolver->slice_count));
            continue;
        }
        const uint64_t handle = pt_id_table_find(&resolver->table, edge->ends[end], hashes[end]);
        if (handle == PT_NO_HANDLE) return refuse_end(resolver, edge, end);
        edge->ends[end] = (pt_id){.space = PT_RESOLVED, .number = handle};
    }
    if (needed != SIZE_MAX)
        return pt_edge_spools_add(&resolver->lanes[lane].waiting, resolver->build->scratch, needed, edge);
    return resolver->splitter ? pt_edge_splitter_add(resolver->splitter, lane, edge)
                              : pt_edge_sorter_add(resolver->edges, lane, edge);
}

static pontis_error *add_bare_node(pt_id_resolver *resolver, size_t lane, pt_id id) {
    return pt_node_sorter_add(resolver->nodes, lane,
                              &(pt_node_record){.id = id, .type = id.space, .weight = 1}, 0);
}

PT_INLINE pontis_error *declare_by_bit(pt_id_resolver *resolver, size_t lane, pt_id id, size_t position) {
    resolver_lane *mine = &resolver->lanes[lane];
    if (!mine->seen_bits) mine->seen_bits = calloc(resolver->seen_bit_count / 64, sizeof(uint64_t));
    if (!mine->seen_bits) return pt_out_of_memory();
    if (mine->seen_bits[position / 64] >> position % 64 & 1) return NULL;
    mine->seen_bits[position / 64] |= UINT64_C(1) << position % 64;
    return add_bare_node(resolver, lane, id);
}

static size_t overflow_spools(const pt_id_resolver *resolver) {
    return PT_MIN(resolver->build->lane_bytes / PT_SPOOL_BLOCK / 4 + 1, MAX_OVERFLOW_SPOOLS);
}

static pontis_error *add_undeclared(pt_id_resolver *resolver, size_t lane, pt_id id, uint64_t hash) {
    pontis_error *err = pt_id_table_add(&resolver->lanes[lane].seen, id, hash, 0);
    return err ? err : add_bare_node(resolver, lane, id);
}

/* Once a lane has no room for more ids, further ones go to spools by their hash. Each spool has so few
 * different ones that their repeats are cheap to drop later. */
PT_INLINE pontis_error *declare(pt_id_resolver *resolver, size_t lane, pt_id id, uint64_t hash) {
    resolver_lane *mine = &resolver->lanes[lane];
    const size_t position = pt_id_position(id, resolver->build->id_spaces);
    if (resolver->build->declared[id.space]) return NULL;
    if (position < resolver->seen_bit_count) return declare_by_bit(resolver, lane, id, position);
    if (pt_id_table_find(&mine->seen, id, hash) != PT_NO_HANDLE) return NULL;
    if (!mine->overflow.size && pt_id_table_has_room(&mine->seen, id, resolver->seen_bytes))
        return add_undeclared(resolver, lane, id, hash);
    return pt_edge_spools_add(&mine->overflow, resolver->build->scratch,
                              pt_scale(hash, overflow_spools(resolver)), &(pt_input_edge){.ends[0] = id});
}

/* If even these are too many, the lane forgets them, and the sorter of nodes drops the repeats. */
static pontis_error *declare_overflow(void *context, pt_input_edge *ids, size_t count) {
    const lane_job *job = context;
    pt_id_table *seen = &job->resolver->lanes[job->lane].seen;
    end_hashes hashes[PT_EDGE_BATCH];
    const batch all = {
        .resolver = job->resolver, .table = seen, .edges = ids, .count = count, .ends = 1, .hashes = hashes};
    start_batch(&all);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        look_ahead(&all, i);
        const pt_id id = ids[i].ends[0];
        if (pt_id_table_find(seen, id, hashes[i][0]) != PT_NO_HANDLE) continue;
        if (!pt_id_table_has_room(seen, id, job->resolver->seen_bytes)) pt_id_table_clear(seen);
        err = add_undeclared(job->resolver, job->lane, id, hashes[i][0]);
    }
    return err;
}

static pontis_error *drain_overflow(void *context, size_t spool, size_t lane) {
    lane_job job = {.resolver = context, .lane = lane};
    pontis_error *err = NULL;
    pt_id_table_clear(&job.resolver->lanes[lane].seen);
    job.resolver->lanes[lane].seen.other_slices = overflow_spools(job.resolver) - 1;
    for (size_t from = 0; !err && from < job.resolver->build->lanes; from++)
        err = pt_edge_spools_drain(&job.resolver->lanes[from].overflow, spool, declare_overflow, &job);
    return err;
}

/* Clears what will not be read, because zeros take no room in a spool. */
PT_INLINE void prepare(const pt_id_resolver *resolver, pt_input_edge *edge, const end_hashes hashes) {
    const pt_build_context *build = resolver->build;
    if (!build->schema.timed_edges) edge->time = 0;
    if (!build->given_weights) edge->weight = 0;
    if (!build->declared[edge->ends[0].space] && !build->declared[edge->ends[1].space]) edge->origin = 0;
    edge->random_key = resolver->splitter
                           ? pt_subkey(pt_subkey(build->options->seed, PT_MIN(hashes[0], hashes[1])),
                                       PT_MAX(hashes[0], hashes[1]))
                           : 0;
}

pontis_error *pt_id_resolver_add(pt_id_resolver *resolver, size_t lane, const pt_input_edge *edges,
                                 size_t count) {
    const bool declaring = !resolver->slice_count;
    end_hashes hashes[PT_EDGE_BATCH];
    const resolver_lane *mine = &resolver->lanes[lane];
    const batch all = {.resolver = resolver,
                       .table = declaring ? &mine->seen : &resolver->table,
                       .edges = edges,
                       .count = count,
                       .ends = 2,
                       .hashes = hashes,
                       .seen_bits = mine->seen_bits};
    start_batch(&all);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        look_ahead(&all, i);
        pt_input_edge edge = edges[i];
        prepare(resolver, &edge, hashes[i]);
        for (size_t end = 0; !err && declaring && end < 2; end++)
            err = declare(resolver, lane, edge.ends[end], hashes[i][end]);
        if (!err) err = route(resolver, lane, &edge, hashes[i]);
    }
    return err;
}

static pontis_error *resume_batch(void *context, pt_input_edge *edges, size_t count) {
    const lane_job *job = context;
    end_hashes hashes[PT_EDGE_BATCH];
    const batch all = {.resolver = job->resolver,
                       .table = &job->resolver->table,
                       .edges = edges,
                       .count = count,
                       .ends = 2,
                       .hashes = hashes};
    start_batch(&all);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        look_ahead(&all, i);
        err = route(job->resolver, job->lane, &edges[i], hashes[i]);
    }
    pt_progress_add(&job->resolver->progress, count, NULL);
    return err;
}

static pontis_error *resume_lane(void *context, size_t lane, size_t thread) {
    (void)thread;
    lane_job job = {.resolver = context, .lane = lane};
    return pt_edge_spools_drain(&job.resolver->lanes[lane].waiting, job.resolver->loaded_slice, resume_batch,
                                &job);
}

/* Passes on the edges that wait for the loaded slice. */
static pontis_error *resume_edges(pt_id_resolver *resolver) {
    return pt_try_each(resolver->build->pool, resolver->build->lanes, resume_lane, resolver);
}

static pontis_error *advance_to(pt_id_resolver *resolver, size_t slice) {
    pontis_error *err = NULL;
    for (; !err && resolver->loaded_slice < slice; resolver->loaded_slice++) {
        err = resume_edges(resolver);
        pt_id_table_clear(&resolver->table);
    }
    return err;
}

/* Under --skip_bad_rows the duplicates are gone by now. */
static pontis_error *load_entry(void *context, const pt_directory_entry *entry) {
    pt_id_resolver *resolver = context;
    pontis_error *err = advance_to(resolver, pt_scale(entry->hash, resolver->slice_count));
    if (err) return err;
    if (pt_id_table_find(&resolver->table, entry->id, entry->hash) != PT_NO_HANDLE)
        return pt_refuse_duplicate(resolver->build, entry->id, entry->origin, resolver->last_origin);
    resolver->last_origin = entry->origin;
    return pt_id_table_add(&resolver->table, entry->id, entry->hash, entry->handle);
}

/* Loads each slice of the directory in turn, and resumes its edges. The last one stays. */
static pontis_error *load_slices(pt_id_resolver *resolver) {
    resolver->loaded_slice = 0;
    pontis_error *err = NULL;
    for (size_t p = 0; !err && p < resolver->build->options->num_partitions; p++)
        err = pt_node_sorter_scan_directory(resolver->nodes, p, load_entry, resolver);
    if (!err) err = advance_to(resolver, resolver->slice_count - 1);
    return err ? err : resume_edges(resolver);
}

/* Fixes the handles, and plans a table for them. */
static pontis_error *number_nodes(pt_id_resolver *resolver) {
    pt_id_totals ids = {0};
    pontis_error *err = pt_node_sorter_finish(resolver->nodes, &ids);
    if (err) return err;
    const size_t room = resolver->build->table_bytes,
                 hashed_bytes = pt_id_table_bytes(ids.count, ids.text_bytes);
    const bool array_fits =
        ids.count < UINT32_MAX && ids.positions <= PT_MIN(hashed_bytes, room) / sizeof(uint32_t);
    const size_t slices = resolver->slice_count = array_fits ? 1 : PT_MAX(pt_ceil_div(hashed_bytes, room), 1);
    if (array_fits) return pt_id_table_use_array(&resolver->table, ids.positions, resolver->build->id_spaces);
    resolver->table.other_slices = slices - 1;
    return pt_id_table_reserve(&resolver->table, pt_ceil_div(ids.count, slices), ids.text_bytes / slices);
}

/* Where it can, this loads the directory now, so that edges need not wait. */
pontis_error *pt_id_resolver_end_nodes(pt_id_resolver *resolver) {
    if (!resolver->build->all_declared) return NULL;
    pontis_error *err = number_nodes(resolver);
    return err || resolver->slice_count > 1 ? err : load_slices(resolver);
}

pontis_error *pt_id_resolver_finish(pt_id_resolver *resolver) {
    forget_seen(resolver);
    pontis_error *err =
        pt_try_each(resolver->build->pool, overflow_spools(resolver), drain_overflow, resolver);
    forget_seen(resolver);
    if (!err && !resolver->slice_count) err = number_nodes(resolver);
    if (!err && resolver->loaded_slice == SIZE_MAX) {
        pt_progress_start(&resolver->progress, "matching ids", "edges", 0);
        err = load_slices(resolver);
        pt_progress_finish(&resolver->progress);
    }
    pt_id_table_free(&resolver->table);
    return err;
}
