/* What the parts of pt_inputs_read() share: a column's value for each node, wherever it was fetched. */
#pragma once

#include "trainer/inputs/inputs.h"
#include "trainer/nn/ops.h"

typedef struct {
    const uint8_t *status;
    const uint64_t *offsets;
    const void *values;
    bool is_located; /* the values are the rows' addresses */
} pt_column_part;

typedef struct {
    pt_column_part of_batch, of_others;
    bool has_gaps;
} pt_column_cells;

/* Those nodes of a batch that have one layout. */
typedef struct pt_input_group {
    const pt_inputs *inputs;
    const pt_input_layout *layout;
    const pt_input_nodes *nodes;
    const pt_column_cells *cells; /* of each column */
    const uint32_t *types;        /* of each node; NULL if they do not matter */
    size_t count;
    uint32_t *members; /* their places among the nodes; NULL if they are all */

    /* With resident inputs, its dense cells are not to be read. */
    const struct pt_input_group *absent; /* has them, for the members that the device lacks */
    const uint32_t *slots;               /* of each member, for pt_picked_rows() */
} pt_input_group;

typedef struct {
    const pt_column_part *part;
    size_t row;
} pt_cell;

PT_INLINE size_t pt_group_member(const pt_input_group *group, size_t i) {
    return group->members ? group->members[i] : i;
}

PT_INLINE pt_cell pt_cell_at(const pt_input_group *group, size_t column, size_t i) {
    const pt_input_nodes *nodes = group->nodes;
    const pt_column_cells *cells = &group->cells[column];
    const size_t node = pt_group_member(group, i);
    if (node >= nodes->batch_count) return (pt_cell){&cells->of_others, node - nodes->batch_count};
    return (pt_cell){&cells->of_batch, nodes->origins ? nodes->origins[node] : node};
}

PT_INLINE bool pt_cell_is_missing(pt_cell cell) {
    return cell.part->status[cell.row] == PONTIS_ROW_MISSING;
}

/* inputs_groups.c: a group for each layout, or NULL if the tape has failed. */
pt_input_group *pt_input_groups(const pt_inputs *inputs, const pt_input_nodes *nodes, pt_tape *tape);

/* inputs_dense.c: the group's numbers and indicators, as a tensor or as a sparse matrix. */
pt_tensor *pt_dense_join(const pt_input_group *group, pt_tape *tape);
pt_adjacency pt_dense_join_sparse(const pt_input_group *group, pt_tape *tape);

/* inputs_bags.c. Each node's embedding is the mean of some of the looked-up rows. */
typedef struct {
    pt_input_column *column;
    pt_lookup *lookup;
    uint32_t *members;
    pt_adjacency means;
} pt_bags;

/* For a column of categories or of id lists, or for the nodes' own. */
pt_bags pt_bags_look_up(const pt_input_group *group, size_t column, const pt_net *net, pt_lookups *lookups);
/* Once the lookups have been fetched. */
pt_tensor *pt_bags_average(pt_bags *bags, pt_tape *tape);
