/* What `nearest` needs of an export: the rows of the nodes that it asks about, and of those that it may
 * answer with. They are matched to the graph by id, and spill to a temporary file when they are many. */
#pragma once

#include "common/sort/spool.h"
#include "tools/query/relation.h"
#include "tools/query/top_k.h"

typedef struct {
    pt_spool nodes, values;
    uint64_t count;
    pt_buffer read_nodes, read_values;
} pt_row_spool;

/* Zeroed is empty. For a cosine the rows have a length of 1, or 0. With a relation they are as it makes them.
 */
typedef struct {
    size_t dim;
    double longest; /* candidate */
    pt_row_spool queries, candidates;
    bool *is_exported; /* with ids, which then each have a query, of zeros if this is false */
    pt_relation relation;
    pt_scratch *scratch;
    pt_arena memory;
} pt_embeddings;

/* Free *out even after a failure. */
pontis_error *pt_embeddings_load(pt_command_context *inquiry, pt_embeddings *out);
/* Up to `most` rows, which last until the next read. */
pontis_error *pt_row_spool_read(pt_row_spool *rows, size_t dim, uint64_t first, size_t most,
                                pt_node_rows *out);
void pt_embeddings_free(pt_embeddings *embeddings);
