/* Sorts the nodes into the order of their handles, and their ids into the directory.
 *
 * A node belongs to the partition that its id's hash names, unless it is given another or moved. There it is
 * ordered by type, split and id, and its handle is its rank among all nodes. So no handle is known until the
 * last node has been added. */
#pragma once

#include "graph_engine/build/context.h"

typedef struct pt_node_sorter pt_node_sorter;

/* Refuses a --split_nodes that the schema cannot serve. Close *out even after a failure. */
pontis_error *pt_node_sorter_open(const pt_build_context *build, pt_node_sorter **out);
void pt_node_sorter_close(pt_node_sorter *nodes);
/* An undeclared node may be added several times. */
pontis_error *pt_node_sorter_add(pt_node_sorter *nodes, size_t lane, const pt_node_record *node,
                                 pt_origin origin);
/* To this partition, and with the split that it has. */
pontis_error *pt_node_sorter_add_to(pt_node_sorter *nodes, size_t lane, const pt_node_record *node,
                                    pt_origin origin, uint32_t partition);

/* What a table of all ids must hold, in the terms of id_table.h. */
typedef struct {
    uint64_t count, text_bytes, positions;
} pt_id_totals;

/* Assigns the splits and fixes the handles. Only then do the functions below tell anything. */
pontis_error *pt_node_sorter_finish(pt_node_sorter *nodes, pt_id_totals *out);
/* The first handle of each partition, and then the node count. The array never moves. */
const uint64_t *pt_node_sorter_first_handles(const pt_node_sorter *nodes);

/* Sets `bytes`, by handle, to about what each node of the partition takes in its file, without its edges. */
pontis_error *pt_node_sorter_weigh(const pt_node_sorter *nodes, size_t partition, uint64_t *bytes);
/* `places` has a partition for each handle, which it replaces by the node's new handle. It is kept. */
pontis_error *pt_node_sorter_move(pt_node_sorter *nodes, uint32_t *places);

typedef struct {
    pt_id id;
    uint64_t hash, handle;
    pt_origin origin;
} pt_directory_entry;

typedef pontis_error *pt_entry_visitor(void *context, const pt_directory_entry *entry);

/* Visits one partition's entries by hash. Of equal ids, the one that is earlier in the input comes first. */
pontis_error *pt_node_sorter_scan_directory(const pt_node_sorter *nodes, size_t partition,
                                            pt_entry_visitor *visit, void *context);
/* Gives the writer one partition's nodes and directory. */
pontis_error *pt_node_sorter_write(const pt_node_sorter *nodes, size_t partition,
                                   pt_partition_writer *writer);

/* For messages, such as: the user "7". The second reads through a partition. */
pt_place pt_node_name(const pt_schema *schema, pt_id id);
pt_place pt_node_sorter_name(const pt_node_sorter *nodes, uint64_t handle);
/* Refuses or skips the later of two nodes with one id. */
pontis_error *pt_refuse_duplicate(const pt_build_context *build, pt_id id, pt_origin origin, pt_origin first);

PT_INLINE uint32_t pt_handle_owner(const uint64_t *first_handles, size_t partitions, uint64_t handle) {
    const uint64_t *first = first_handles;
    for (size_t count = partitions; count > 1; count -= count / 2)
        first += (first[count / 2] <= handle) * (count / 2);
    return (uint32_t)(first - first_handles);
}
