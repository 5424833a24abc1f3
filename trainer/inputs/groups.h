/* A batch's columns as they were fetched, and its nodes in groups that share a layout.
 *
 * The batch's own nodes are fetched ahead, on the graph's threads. A step with history reaches further nodes,
 * which are fetched when they are read. pt_cell_at() finds a value wherever it was fetched. */
#pragma once

#include "trainer/inputs/inputs.h"
#include "trainer/nn/ops.h"

/* A batch's values of each column. Zeroed is empty. */
typedef struct {
    pontis_result **columns;
    /* With resident inputs, the dense columns are fetched only for the nodes that the device lacks. */
    pt_buffer absent; /* their handles */
    pt_buffer slots; /* of each node: its row on the device, or with PT_UPLOADED_SLOT its place among those */
} pt_fetched_inputs;

/* Free them even after a failure. */
pontis_error *pt_fetched_inputs_init(pt_fetched_inputs *fetched, const pt_inputs *inputs);
void pt_fetched_inputs_free(pt_fetched_inputs *fetched, const pt_inputs *inputs);
/* Threads: any. */
pontis_error *pt_inputs_fetch(const pt_inputs *inputs, const uint64_t *nodes, size_t count,
                              pt_fetched_inputs *out);

/* The nodes of a batch, perhaps in another order, and perhaps followed by others. */
typedef struct {
    const pt_fetched_inputs *fetched; /* for the nodes of the batch */
    const uint64_t *nodes;
    size_t count, batch_count;
    const uint32_t *origins; /* the row in the batch of each of the first `batch_count`; NULL if in order */
    const uint32_t *types;   /* given for edges, and NULL for nodes */
} pt_input_nodes;

/* What one thread needs to read inputs. */
typedef struct {
    const pt_inputs *inputs;
    pontis_result *types;
    pt_fetched_inputs others; /* for nodes that the batch lacks */
    struct pt_key_counts {
        uint64_t read, unseen;
    } * keys; /* in scoring, for each column and then for the nodes' own rows */
} pt_input_reader;

/* Free it even after a failure. */
pontis_error *pt_input_reader_init(pt_input_reader *reader, const pt_inputs *inputs);
void pt_input_reader_free(pt_input_reader *reader);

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
    if (node >= nodes->batch_count)
        return (pt_cell){.part = &cells->of_others, .row = node - nodes->batch_count};
    return (pt_cell){.part = &cells->of_batch, .row = nodes->origins ? nodes->origins[node] : node};
}

PT_INLINE bool pt_cell_is_missing(pt_cell cell) {
    return cell.part->status[cell.row] == PONTIS_ROW_MISSING;
}

/* A group for each layout, or NULL if the tape has failed. */
pt_input_group *pt_input_groups(pt_input_reader *reader, const pt_input_nodes *nodes, pt_tape *tape);
