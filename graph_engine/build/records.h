/* What an importer gives the builder besides the writer's nodes, and what it gets back. */
#pragma once

#include "graph_engine/format/partition_writer.h"

#define PT_EDGE_BATCH 256
#define PT_PARTITION_BITS 16

/* Where a record came from: a source's first origin plus a line. Earlier records have lower origins. */
typedef uint64_t pt_origin;

typedef struct {
    const char *path;       /* copied */
    const char *unit;       /* what its origins count, such as "line"; kept */
    pt_shown id_columns[2]; /* where a node's id, or an edge's two, stand */
    int tag;                /* the importer's own */
} pt_source;

/* For a message, such as "edges.csv, line 7". */
typedef struct {
    char text[1024];
} pt_place;

typedef struct {
    pt_id ends[2];
    uint32_t type;
    pt_split split;
    float weight;
    int64_t time;
    pt_packed_values values;
    pt_origin origin;
    uint64_t random_key; /* the builder sets it */
} pt_input_edge;

/* What the summary says beyond the manifest. An edge and its added reverse count once. */
typedef struct {
    uint64_t edge_rows, merged_rows, repeats, self_loops, skipped_rows;
    uint64_t dropped_repeats, moved_reverses, kept_reverses; /* rows that overlapped a held-out edge */
    uint64_t spilled_bytes;

    /* Of the train edges. */
    uint64_t nodes_with_neighbors;
    uint64_t nodes_with_any_edge; /* in either direction; UINT64_MAX if these two were not counted */
    uint64_t asymmetry;           /* a sum of hashes that is 0 if each has a reverse */
    /* By how many of the lowest bits of their ends' partitions agree. So those below `i` are cut by 2^i
     * shards, and the last are within one partition. */
    uint64_t by_shared_bits[PT_PARTITION_BITS + 1];

    pt_text_list notes; /* they last as long as the builder */
} pt_build_report;
