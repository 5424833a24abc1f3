/* Decides whether a batch can be applied, and finds its handles. The verdict rests only on what every shard
 * knows, the schema and the nodes of the whole graph, so all reach the same one. */
#pragma once

#include "graph_engine/updates/batch.h"
#include "graph_engine/updates/changes.h"

/* Zeroed is empty. */
typedef struct {
    pt_stamped_list added_nodes;   /* of pt_added_node, whose texts are the batch's */
    pt_stamped_list removed_nodes; /* of pt_stamped, each once */
    bool rewrites_nodes;           /* it removes one, or changes a cell of one that was there */
    pt_slab memory;
} pt_update_plan;

/* Gives each row its handles and its type, and each cell its column. `directories` has every partition's.
 * PT_EDATA names the table, the row and the cause. Free *out in any case. */
pontis_error *pt_update_plan_make(pt_snapshot at, const pt_partition *directories, pt_update_batch *batch,
                                  pt_update_plan *out);
/* The same for rows that have been looked up in a graph with this node limit: each end has its handle there
 * or PT_NO_NODE, and a node that was found has its `found_type`. */
pontis_error *pt_update_plan_found(const pt_manifest *manifest, uint64_t node_limit, pt_update_batch *batch,
                                   pt_update_plan *out);
void pt_update_plan_free(pt_update_plan *plan);

/* Of the edge that a planned row also adds from its target to its source, or PT_NO_TYPE. */
static inline uint32_t pt_reverse_type(const pt_schema *schema, const pt_update_row *row) {
    const uint32_t reverse = schema->types[PT_EDGES][row->type].reverse;
    return reverse == row->type && row->handles[0] == row->handles[1] ? PT_NO_TYPE : reverse;
}
