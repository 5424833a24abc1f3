/* A served model's learned rows, as one thread reads them. A node's row is found by its handle, but a node
 * that has come since the model was loaded may be one that it knows by id. */
#pragma once

#include "trainer/serving/served_model.h"

/* Zeroed is closed. */
typedef struct {
    pt_variables variables;
    const pt_served_model *served;
    const pt_model *view; /* says which version or overlay the handles are of */
    pt_buffer keys, late_nodes, ids;
    pontis_result *named, *found;
} pt_served_rows;

/* Close it even after a failure. */
pontis_error *pt_served_rows_open(pt_served_rows *rows, const pt_served_model *served, pt_model *view);
void pt_served_rows_close(pt_served_rows *rows);
/* A shallow model's row for a node that training never met is random. An encoder can embed any. */
pontis_error *pt_can_embed(pt_served_rows *rows, uint64_t node, bool *out);
