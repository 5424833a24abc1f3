/* Inside the builder.
 *
 * Nodes are sorted into handle order, and their ids into the directory. Edges trade their ids for handles in
 * a table of the directory, and are sorted into the order of the files. If the table would not fit, the
 * directory is cut by hash into slices that are loaded in turn, and each edge waits in a spool for the first
 * slice that it still needs. */
#pragma once

#include "common/progress.h"
#include "common/sorter.h"
#include "tools/partition/builder.h"
#include "tools/partition/id_table.h"

#define PT_LINE_BITS 44

typedef struct {
    pt_id_table seen;  /* undeclared nodes that this lane has added lately */
    pt_buffer waiting; /* a pt_spool for each slice */
    uint64_t edge_rows, edges_sorted;
    bool held_out;
    char apart[PT_CACHE_LINE];
} pt_builder_lane;

struct pt_builder {
    const pt_partition_settings *settings;
    pt_pool *pool;
    pt_graph_writer *writer;
    pt_scratch *scratch;
    size_t lane_count, lane_bytes, table_bytes;
    pt_builder_lane *lanes;
    pt_buffer sources, notes;
    pt_arena memory;

    pt_schema schema;
    uint32_t *edge_types; /* the schema's number for each of the importer's */
    bool *declared, all_declared;

    pt_sorter *nodes, *directory, *edges; /* each with a bucket for every partition */
    uint64_t *first_handles;              /* of each partition, and then the node count */
    size_t slice_count;                   /* 0 until the nodes are numbered */
    size_t loaded_slice;                  /* SIZE_MAX for none */
    pt_id_table table;
    pt_progress progress;
};

/* The builder's schema, from the importer's. */
pontis_error *pt_builder_adopt_schema(pt_builder *builder, const pt_schema *schema);
/* "the node "user:7"", and the place of a record's id number `end`, for messages. */
pt_place pt_builder_name_node(const pt_builder *builder, pt_id id);
pt_place pt_builder_place_id(const pt_builder *builder, pt_origin origin, size_t end);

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
