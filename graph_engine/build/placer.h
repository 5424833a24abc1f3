/* Moves the nodes to the partitions that --placement asks for.
 *
 * Every build first places nodes by the hashes of their ids, and resolves and splits the edges with those
 * handles. So no split depends on the placement. Then this chooses each node's partition, and has nodes and
 * edges sorted again under their new handles.
 *
 * Locality goes by the train edges alone, and never by labels, so that a handle tells nothing of what is held
 * out. Only if the held-out edges then upset the balance does it start again, with their bytes added to their
 * sources' weights. They never link nodes. */
#pragma once

#include "graph_engine/build/edge_sorter.h"

typedef struct pt_placer pt_placer;

/* *out is NULL if the hashes decide. Close it even after a failure. */
pontis_error *pt_placer_open(const pt_build_context *build, pt_node_sorter *nodes, pt_edge_sorter *edges,
                             pt_placer **out);
void pt_placer_close(pt_placer *placer);
/* Once the nodes are numbered: refuses a graph that is too large for --memory_limit. */
pontis_error *pt_placer_check_size(const pt_placer *placer);
/* A row of the user's placement. */
pontis_error *pt_placer_add(pt_placer *placer, size_t lane, pt_id id, uint32_t partition, pt_origin origin);
/* After both sorters have finished. */
pontis_error *pt_placer_run(pt_placer *placer);
