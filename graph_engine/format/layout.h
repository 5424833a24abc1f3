/* The bytes of a partition file, shared by its writer and reader. docs/internals/format.md describes each
 * section. */
#pragma once

#include <math.h>

#include "graph_engine/format/manifest.h"

#define PT_FILE_VERSION 1
#define PT_FILE_MAGIC "PONTISP\n"
#define PT_SECTION_ALIGNMENT 64
#define PT_SECTION_REQUIRED 1U
#define PT_SECTION_PACKED 2U /* its item size counts bits, and it ends in a pt_packing */

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t partition;
    uint64_t section_count; /* entries follow at once */
    uint64_t file_bytes;
} pt_file_header;

typedef struct {
    uint16_t kind;
    uint16_t flags;
    uint32_t column; /* its number in the schema, for the column sections; else 0 */
    uint64_t item_size;
    uint64_t offset, bytes;
    uint64_t checksum;
} pt_section_entry;

typedef struct {
    uint64_t count;
    uint32_t least, shift; /* as in pt_packed_weights; 0 for indexes */
} pt_packing;

_Static_assert(sizeof(pt_file_header) == 32 && sizeof(pt_section_entry) == 40 && sizeof(pt_packing) == 16,
               "these have no padding");

/* Append only. */
typedef enum {
    PT_SECTION_ID_NUMBERS = 1,
    PT_SECTION_ID_OFFSETS,
    PT_SECTION_ID_TEXT,
    PT_SECTION_NODE_WEIGHTS,
    PT_SECTION_NODE_WEIGHT_SUMS,
    PT_SECTION_POPULARITY,
    PT_SECTION_POPULARITY_SUMS,
    PT_SECTION_DIRECTORY_HASHES,
    PT_SECTION_DIRECTORY_HANDLES,
    PT_SECTION_DIRECTORY_OFFSETS,
    PT_SECTION_DIRECTORY_TEXT,
    PT_SECTION_ROW_OFFSETS,
    PT_SECTION_NEIGHBORS,
    PT_SECTION_EDGE_TYPES,
    PT_SECTION_EDGE_TIMES,
    PT_SECTION_EDGE_WEIGHTS,
    PT_SECTION_EDGE_WEIGHT_SUMS,
    PT_SECTION_ROW_HEAVIEST,
    PT_SECTION_RANKED_EDGES,
    PT_SECTION_RANKED_WEIGHT_SUMS,
    PT_SECTION_COLUMN_VALUES,
    PT_SECTION_COLUMN_OFFSETS,
    PT_SECTION_COLUMN_MISSING,
    /* These are derived, and a reader may do without them. */
    PT_SECTION_TIME_ORDER,
    PT_SECTION_TIMED_NEIGHBORS,
    PT_SECTION_SORTED_TIMES,
    PT_SECTION_TIME_FENCES,
    PT_SECTION_TIMED_WEIGHT_SUMS,
    PT_SECTION_COLUMN_INDEX,
    PT_SECTION_KINDS,
} pt_section_kind;

/* A node has a row of edges for train, and one each for valid and test if the graph holds any out. */
static inline size_t pt_rows_per_node(const pt_schema *schema) {
    return schema->held_out_edges ? 3 : 1;
}

/* degree^0.75 by square roots, which unlike pow() round alike on every machine. */
static inline float pt_popularity(uint64_t degree) {
    const double root = sqrt((double)degree);
    return (float)(root * sqrt(root));
}

/* Unsigned numbers in the order of the times. It is its own inverse. */
PT_INLINE uint64_t pt_time_order(int64_t time) {
    return (uint64_t)time ^ UINT64_C(1) << 63;
}

typedef struct {
    char text[48];
} pt_file_name;

/* Named by its contents, so that no build ever changes a file that another is using. */
static inline pt_file_name pt_partition_file_name(size_t partition, uint64_t checksum) {
    pt_file_name name;
    snprintf(name.text, sizeof name.text, "part-%05u-%016" PRIx64 ".pontis", (unsigned)partition, checksum);
    return name;
}

/* That of a compacted build's recent batches. */
static inline pt_file_name pt_batches_file_name(uint64_t checksum) {
    pt_file_name name;
    snprintf(name.text, sizeof name.text, "batches-%016" PRIx64 ".pontis", checksum);
    return name;
}
