/* Replaces the ids at the ends of edges by handles, and finds the nodes that only edges name.
 *
 * It looks ids up in a table of the directory. If that would not fit in memory, the directory is cut by hash
 * into slices, which are loaded in turn, and each edge waits in a spool for the first slice that it still
 * needs. Edges also wait while undeclared nodes may yet come, since until then no handle is known. */
#pragma once

#include "graph_engine/build/edge_splitter.h"

typedef struct pt_id_resolver pt_id_resolver;

/* Resolved edges go to the splitter, or if that is NULL to `edges`. */
pontis_error *pt_id_resolver_open(const pt_build_context *build, pt_node_sorter *nodes,
                                  pt_edge_splitter *splitter, pt_edge_sorter *edges, pt_id_resolver **out);
void pt_id_resolver_close(pt_id_resolver *resolver);
/* All declared nodes have been added. If there are no others, it finishes the node sorter. */
pontis_error *pt_id_resolver_end_nodes(pt_id_resolver *resolver);
/* At most PT_EDGE_BATCH at once. */
pontis_error *pt_id_resolver_add(pt_id_resolver *resolver, size_t lane, const pt_input_edge *edges,
                                 size_t count);
/* Finishes the node sorter if it has not, passes on the edges that wait, and frees the table. */
pontis_error *pt_id_resolver_finish(pt_id_resolver *resolver);
