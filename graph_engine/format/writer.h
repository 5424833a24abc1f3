/* Writes a graph's folder, which changes all at once or not at all.
 *
 * Open the graph, begin it with its schema, write every partition (partition_writer.h), and commit. Until the
 * commit an old graph in the folder stays whole, and closing takes back everything that was written. */
#pragma once

#include "graph_engine/format/section_writer.h"

typedef struct pt_graph_writer pt_graph_writer;

/* What a compaction takes over from the old build and its updates. An import's is zeroed. */
typedef struct {
    pt_update_origin origin; /* the writer sets `batches_checksum` and `log` */
    pt_string_view batches;  /* the file of recent batches */
    int64_t built_after;     /* the old build's `built_at`, which this one's passes whatever the clock says */
} pt_graph_ancestry;

/* The last step before the manifest is published, which its failure prevents. Zeroed is none. */
typedef struct {
    pontis_error *(*run)(void *context, const pt_manifest *manifest);
    void *context;
} pt_commit_hook;

typedef struct {
    const pt_schema *schema; /* kept */
    size_t partition_count;
    uint64_t node_count; /* of the whole graph */
    bool wide;           /* 64 bits for every index, even where 32 would do */
    pt_scratch *scratch;
    size_t sort_bytes; /* the memory in which a partition puts its edges in rank order and in time order */
    pt_import_settings import; /* what it points to is kept */
    const char *update_log;    /* kept; NULL for the default */
    pt_graph_ancestry ancestry;
    pt_commit_hook before_commit;
} pt_graph_plan;

/* Makes the folder. One that has files is refused without `overwrite`, and even with it only the files of a
 * graph are ever replaced or removed. Close *out even after a failure. */
pontis_error *pt_graph_writer_open(const char *folder, bool overwrite, pt_graph_writer **out);
pontis_error *pt_graph_writer_begin(pt_graph_writer *graph, const pt_graph_plan *plan);
/* The caller frees *out. */
pontis_error *pt_graph_writer_commit(pt_graph_writer *graph, pt_manifest **out);
void pt_graph_writer_close(pt_graph_writer *graph);

/* For partition_writer.c. The first refuses a partition that is not left to write. The second takes its
 * sections and its buffers of pt_group. */
pontis_error *pt_graph_writer_plan(const pt_graph_writer *graph, uint32_t partition,
                                   const pt_graph_plan **out);
pontis_error *pt_graph_writer_put(pt_graph_writer *graph, uint32_t partition, const pt_draft_section *slots,
                                  const pt_buffer groups[PT_ENTITIES]);
