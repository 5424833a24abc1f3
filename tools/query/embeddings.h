/* What `nearest` needs of an export: the rows of the nodes that it asks about, and of those that it may
 * answer with. They are matched to the graph by id, and spill to a temporary file when they are many. */
#pragma once

#include "common/sort/spool.h"
#include "tools/query/command_context.h"
#include "trainer/nn/cpu/top_k.h"

typedef struct {
    pt_spool nodes, values;
    uint64_t count;
    pt_buffer read_nodes, read_values;
} pt_row_spool;

/* Zeroed is empty. Rows are normalised for a cosine, or changed by the relation: a score is a dot product. */
typedef struct {
    size_t dim;
    double longest; /* the greatest length of a candidate */
    pt_row_spool queries, candidates;
    bool *is_exported;    /* of each id that was given; one that is not has a query of zeros */
    const char *relation; /* the name of a knowledge graph's relation, or NULL */
    pt_scratch *scratch;
} pt_embeddings;

/* Free *out even after a failure. */
pontis_error *pt_embeddings_load(pt_command_context *cmd, pt_embeddings *out);
/* Up to `max_rows` rows, which last until the next read. */
pontis_error *pt_row_spool_read(pt_row_spool *rows, size_t dim, uint64_t first, size_t max_rows,
                                pt_node_rows *out);
void pt_embeddings_free(pt_embeddings *embeddings);
