/* A partition file, read into memory or mapped, verified, and viewed as arrays. */
#pragma once

#include "common/io/file.h"
#include "graph_engine/format/id.h"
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
    pt_index index; /* if it has one: the rows that are missing, then the others by key, then by row */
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
/* Fills only the directory of a zeroed partition, and reads no more of the file. A failure leaves it zeroed.
 */
pontis_error *pt_partition_load_directory(const char *folder, const pt_manifest *manifest, uint32_t number,
                                          pt_partition *partition);
void pt_partition_unload(pt_partition *partition);

PT_INLINE bool pt_partition_is_loaded(const pt_partition *partition) {
    return partition->adjacency.offsets.data != NULL;
}

#define PT_DIRECTORY_GUESSES 3

/* Asks for the memory that pt_partition_find_node() reads at a depth below PT_DIRECTORY_GUESSES. It reads
 * that of the lower ones. */
void pt_partition_prefetch_node(const pt_partition *partition, const pt_manifest *manifest, uint64_t hash,
                                unsigned depth);
/* The handle of an id that the partition's directory would list, or PT_NO_NODE. */
uint64_t pt_partition_find_node(const pt_partition *partition, const pt_manifest *manifest, pt_id id);

/* Returns the length of a row, and its first item's number. */
PT_INLINE uint64_t pt_ragged_row(const pt_ragged *ragged, uint64_t row, uint64_t *first) {
    *first = ragged->offsets.data ? pt_index_at(ragged->offsets, row) : 0;
    return ragged->offsets.data ? pt_index_at(ragged->offsets, row + 1) - *first : 0;
}

PT_INLINE bool pt_column_is_missing(const pt_column_data *column, uint64_t row) {
    return column->missing && column->missing[row / 8] >> row % 8 & 1;
}

/* The rank of the edge at a position, which is of the column's type. Both count from the partition's first.
 */
PT_INLINE uint64_t pt_edge_rank(const pt_partition *partition, size_t column, uint64_t position) {
    const pt_column_data *data = &partition->columns[column];
    return partition->ranked_edges.data ? pt_packed_lower_bound(partition->ranked_edges, data->first_rank,
                                                                data->first_rank + data->rows, position)
                                        : position;
}

/* The same for an edge of any type. */
uint64_t pt_rank_of_edge(const pt_partition *partition, const pt_manifest *manifest, uint64_t position);

/* The values that a node or edge of this rank has in a column, or NULL if they are missing. */
PT_INLINE const void *pt_partition_cell(const pt_partition *partition, const pt_schema *schema, size_t column,
                                        uint64_t rank, uint64_t *count) {
    const pt_column_data *data = &partition->columns[column];
    const uint64_t row = rank - data->first_rank, width = schema->columns[column].width;
    *count = 0;
    if (row >= data->rows || pt_column_is_missing(data, row)) return NULL;
    uint64_t first = row * width;
    *count = width ? width : pt_ragged_row(&data->values, row, &first);
    return data->values.data + first * pt_column_value_size(&schema->columns[column]);
}
