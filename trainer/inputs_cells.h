/* What the parts of pt_inputs_read() share: a column's value for each node, wherever it was fetched. */
#pragma once

#include "trainer/inputs.h"
#include "trainer/nn/ops.h"

typedef struct {
    const uint8_t *status;
    const uint64_t *offsets;
    const void *values;
} pt_column_part;

typedef struct {
    const pt_input_nodes *nodes;
    pt_column_part of_batch, of_others;
} pt_column_cells;

typedef struct {
    const pt_column_part *part;
    size_t row;
} pt_cell;

PT_INLINE pt_cell pt_cell_at(const pt_column_cells *cells, size_t node) {
    const pt_input_nodes *nodes = cells->nodes;
    if (node >= nodes->batch_count) return (pt_cell){&cells->of_others, node - nodes->batch_count};
    return (pt_cell){&cells->of_batch, nodes->origins ? nodes->origins[node] : node};
}

PT_INLINE bool pt_cell_is_missing(pt_cell cell) {
    return cell.part->status[cell.row] == PONTIS_ROW_MISSING;
}

/* Each node's embedding is the mean of some of the looked-up rows. */
typedef struct {
    pt_lookup *lookup;
    pt_adjacency means;
} pt_bags;

/* For a column of categories or of id lists. `types` are the nodes', or NULL if the graph has only one. */
pt_bags pt_bags_look_up(const pt_input_column *column, const pt_column_cells *cells, const uint32_t *types,
                        pt_lookups *lookups);
