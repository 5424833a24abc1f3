/* Inside the builder.
 *
 * Nodes are sorted into handle order, and their ids into the directory. Edges trade their ids for handles in
 * a table of the directory, and are sorted into the order of the files. If the table would not fit, the
 * directory is cut by hash into slices that are loaded in turn, and each edge waits in a spool for the first
 * slice that it still needs. What is to be split, or has splits, is staged in one more sorter on its way. */
#pragma once

#include "common/cli/progress.h"
#include "common/sort/sorter.h"
#include "graph_engine/build/builder.h"
#include "graph_engine/build/id_table.h"
#include "graph_engine/build/split_assigner.h"

#define PT_LINE_BITS 44

typedef struct {
    uint64_t *seen_bits; /* by pt_id_position(), in place of `seen` for small numbers; NULL until needed */
    pt_id_table seen;    /* undeclared nodes that this lane has added lately */
    pt_buffer strays;    /* spools of those that `seen` had no room for */
    pt_buffer waiting;   /* a pt_spool for each slice */
    uint64_t edge_rows, edges_sorted, dropped_repeats, moved_reverses, kept_reverses;
    bool held_out;
    char apart[PT_CACHE_LINE];
} pt_builder_lane;

struct pt_builder {
    const pt_build_options *options;
    pt_pool *pool;
    pt_graph_writer *writer;
    pt_scratch *scratch;
    size_t lane_count, lane_bytes, table_bytes;
    size_t seen_bytes, seen_bit_count; /* a lane's part of table_bytes, while nodes are found among edges */
    pt_builder_lane *lanes;
    pt_buffer sources, notes;
    pt_arena memory;

    pthread_mutex_t skipping;
    pt_sorter *skipped; /* messages by origin; NULL until there is one */
    uint64_t skipped_rows;

    pt_schema schema;
    uint32_t *edge_types; /* the schema's number for each of the importer's */
    unsigned type_bits;   /* that an edge type takes */
    size_t spaces;
    bool *declared, all_declared;
    bool given_weights; /* of edges: --merge_edges gives them weights in any case */

    pt_split_assigner assigners[PT_ENTITIES];
    pt_sorter *staged[PT_ENTITIES]; /* NULL unless needed */
    bool *splits_type;              /* for each of the importer's edge types */
    size_t *first_column;           /* of each node type, and then the end of the last */

    pt_sorter *nodes, *directory, *edges; /* each with a bucket for every partition */
    uint64_t *first_handles;              /* of each partition, and then the node count */
    size_t slice_count;                   /* 0 until the nodes are numbered */
    size_t loaded_slice;                  /* SIZE_MAX for none */
    pt_id_table table;
    _Atomic uint64_t *linked_bits; /* by handle: the ends of train edges. NULL unless they are counted */
    pt_progress progress;
};

/* The builder's schema, from the importer's. */
pontis_error *pt_builder_adopt_schema(pt_builder *builder, const pt_schema *schema);
/* "the node "user:7"", and the place of a record's id number `end`, for messages. */
pt_place pt_builder_name_node(const pt_builder *builder, pt_id id);
pt_place pt_builder_place_id(const pt_builder *builder, pt_origin origin, size_t end);

pt_place pt_builder_name_handle(const pt_builder *builder, uint64_t handle);
/* Refuses or skips the later of two nodes with one id. */
pontis_error *pt_builder_duplicate(pt_builder *builder, pt_id id, pt_origin origin, pt_origin first);
/* Logs the skipped rows that it has not logged yet. */
pontis_error *pt_builder_list_skipped(pt_builder *builder);

/* Of a sorter with a bucket for every partition. */
pt_sorter_settings pt_builder_sorting(const pt_builder *builder, bool unique);
/* Adds a record that begins with the id's text and a NUL, which orders records by it. The caller fills *more.
 */
pontis_error *pt_sort_with_id(pt_sorter *sorter, size_t lane, size_t bucket, pt_sort_key key, pt_id id,
                              size_t more_bytes, char **more);

pontis_error *pt_builder_plan_node_splits(pt_builder *builder);
pontis_error *pt_builder_plan_edge_splits(pt_builder *builder, const pt_schema *given);

/* A pass over one bucket of what is staged. */
typedef struct {
    pt_builder *builder;
    size_t lane;
    bool dealing;   /* otherwise it fills the dealer */
    uint64_t count; /* of what the dealer is to deal */
    bool had_splits;
    pt_sort_key last_key; /* these four are the visitor's memory */
    pt_buffer last;
    pt_origin last_origin;
    bool pair_is_counted;
} pt_staged_pass;

/* Visits all that is staged, to fill the dealer if there is a rule, and again to deal. Nothing is staged
 * then. */
pontis_error *pt_builder_deal(pt_builder *builder, pt_entity entity,
                              pontis_error *(*visit)(void *pass, const pt_record *record));
pontis_error *pt_builder_deal_nodes(pt_builder *builder);
pontis_error *pt_builder_deal_edges(pt_builder *builder);

/* Each takes a record whose split is final. An edge's ends are handles. */
pontis_error *pt_builder_sort_node(pt_builder *builder, size_t lane, const pt_node_record *node,
                                   pt_origin origin);
pontis_error *pt_builder_sort_edge(pt_builder *builder, size_t lane, const pt_input_edge *edge);
pontis_error *pt_builder_stage_edge(pt_builder *builder, size_t lane, const pt_input_edge *edge);

PT_INLINE uint32_t pt_builder_owner(const pt_builder *builder, uint64_t handle) {
    const uint64_t *first = builder->first_handles;
    for (size_t count = builder->options->num_partitions; count > 1; count -= count / 2)
        first += (first[count / 2] <= handle) * (count / 2);
    return (uint32_t)(first - builder->first_handles);
}

/* Adds the last of the nodes that were found at the ends of edges. */
pontis_error *pt_builder_end_undeclared(pt_builder *builder);
/* Fixes every node's handle, and sorts the directory. */
pontis_error *pt_builder_number_nodes(pt_builder *builder);
/* Loads each slice of the directory in turn, refusing duplicate ids, and resumes its edges. The last one
 * stays. */
pontis_error *pt_builder_sweep(pt_builder *builder);
/* Moves on the edges that wait for the loaded slice. */
pontis_error *pt_builder_resume_edges(pt_builder *builder);

/* Each gives one partition's records to its writer. */
pontis_error *pt_builder_write_nodes(pt_builder *builder, uint32_t partition, pt_partition_writer *writer);
pontis_error *pt_builder_write_edges(pt_builder *builder, uint32_t partition, pt_partition_writer *writer,
                                     pt_build_report *report);
