/* Moving from a build to the one that compaction has made of it. A build holds on to its successor, so only
 * the first call has to open it. None holds on to an earlier one, which goes when its last user does. */
#pragma once

#include "client/core/graph.h"

/* False if the conf names a fingerprint or a list of servers, or hosts a shard. */
bool pt_graph_may_move(const pontis_graph *graph);

typedef enum {
    PT_IF_RETIRING,   /* only if the graph's servers are going */
    PT_IF_ROLLED_OUT, /* as soon as there is a successor */
    PT_AFTER_FAILURE  /* likewise, and it waits for the successor's servers, and fails without them */
} pt_move_occasion;

/* Gives the own version of the build that has replaced the graph's, or NULL. It takes none that was compacted
 * after `version`. */
pontis_error *pt_open_successor(pontis_graph *graph, pt_move_occasion occasion, uint64_t version,
                                pontis_graph **out);
