/* What every stage of a build may read: the options, the threads, the memory and the schema. The stages never
 * change it. A stage keeps its own state to itself, and allocates it from `memory`. */
#pragma once

#include "common/sort/sorter.h"
#include "graph_engine/build/input_log.h"
#include "graph_engine/build/options.h"
#include "graph_engine/format/layout.h"

typedef struct {
    const pt_build_options *options;
    pt_pool *pool;
    pt_scratch *scratch;
    size_t lanes, lane_bytes; /* the threads, and what each may hold for one sorter */
    size_t table_bytes;       /* for tables of ids */
    pt_arena *memory;         /* lasts as long as the build; not for the pool's threads */
    pt_input_log *log;

    /* From pt_builder_begin() on. */
    pt_schema schema;
    uint32_t *edge_types; /* the schema's number for each of the importer's */
    bool given_weights;   /* of edges: --merge_edges gives them weights in any case */
    size_t id_spaces;
    const bool *declared; /* for each id space */
    bool all_declared;
} pt_build_context;

/* Sets `schema`, `edge_types` and `given_weights` from the importer's schema, with the edge types that
 * --undirected pairs and --reverse adds. Types stay in name order, so an added one renumbers others. */
pontis_error *pt_build_copy_schema(pt_build_context *build, const pt_schema *given);
/* Sets the same from a built graph's schema, which is kept. */
pontis_error *pt_build_keep_schema(pt_build_context *build, const pt_schema *built);

/* With a bucket for every partition. */
static inline pt_sorter_settings pt_build_sorting(const pt_build_context *build, bool unique) {
    return (pt_sorter_settings){.scratch = build->scratch,
                                .buckets = build->options->num_partitions,
                                .lanes = build->lanes,
                                .lane_bytes = build->lane_bytes,
                                .unique = unique};
}
