/* Conditions on the nodes that a hop reaches. */
#pragma once

#include "client/core/selection.h"
#include "client/queries/route.h"

/* pt_select_neighbors(), and "where" too. The request then lives no longer than the graph. */
pontis_error *pt_select_hop(const pontis_graph *graph, const pontis_options *options, const uint64_t *nodes,
                            size_t count, uint64_t fanout, pt_arena *memory, pt_request *out);

/* Asks a query of matches about every partition. */
pontis_error *pt_ask_partitions(const pontis_graph *graph, const pt_query *query, pt_words condition,
                                pt_arena *memory, pt_reply *reply);
