/* Sorting neighbours by id. A shard cannot do it: it holds only handles, and the ids are with their owners.
 */
#pragma once

#include "client/queries/route.h"

/* Sorts each row by id space, then numbers by value, then texts by their bytes, and keeps the first `limit`.
 */
pontis_error *pt_order_by_id(const pontis_graph *graph, pt_router *router, uint64_t limit, pt_reply *reply);
