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
void pt_update_plan_free(pt_update_plan *plan);
