/* A partition file, read into memory or mapped, verified, and viewed as arrays. */
#pragma once

#include "common/io/file.h"
#include "graph_engine/format/manifest.h"
#include "sampler/row.h"

/* Rows of any length: row i is items offsets[i] to offsets[i + 1]. Without offsets, every row is empty. */
typedef struct {
    pt_index offsets;
    const char *data;
} pt_ragged;

typedef struct {
    uint64_t first_rank, rows; /* of its type, counted from the partition's first */
    pt_ragged values;          /* a fixed-width column has no offsets */
    const uint8_t *missing;    /* NULL if no value is */
} pt_column_data;

typedef struct {
    pt_out_edges adjacency;
    uint64_t edges;
    pt_packed ranked_edges;        /* absent where an edge's rank is its position */
    pt_weight_tree ranked_weights; /* of edges, in rank order */
    pt_weight_tree node_weights, popularity;

    const uint64_t *id_numbers;
    pt_ragged id_texts;
    uint64_t directory_size;
    const uint64_t *directory_hashes;
    pt_index directory_handles;
    pt_ragged directory_texts;

    pt_column_data *columns; /* as in the schema */

    pt_input *mapped_file;
    void *memory;
    pt_arena time_order_memory; /* where the file has none */
} pt_partition;

/* Fills a zeroed partition. After success no query can read outside the file, whatever its bytes. Unload it
 * after a failure too. */
pontis_error *pt_partition_load(const char *folder, const pt_manifest *manifest, uint32_t number, bool map,
                                pt_partition *partition);
/* The same over a file's bytes, which are aligned and outlive the partition. */
pontis_error *pt_partition_view(const void *bytes, const pt_manifest *manifest, uint32_t number,
                                pt_partition *partition);
void pt_partition_unload(pt_partition *partition);

/* Returns the length of a row, and its first item's number. */
PT_INLINE uint64_t pt_ragged_row(const pt_ragged *ragged, uint64_t row, uint64_t *first) {
    *first = ragged->offsets.data ? pt_index_at(ragged->offsets, row) : 0;
    return ragged->offsets.data ? pt_index_at(ragged->offsets, row + 1) - *first : 0;
}

PT_INLINE bool pt_column_is_missing(const pt_column_data *column, uint64_t row) {
    return column->missing && column->missing[row / 8] >> row % 8 & 1;
}
