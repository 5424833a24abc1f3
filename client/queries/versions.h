/* The versions of a graph. Each that is open is a pontis_graph with a manifest of its own, and shares the
 * rest. */
#pragma once

#include "client/core/graph.h"

/* Asks Version, or Counts for every partition. Each row of the reply is a JSON document and a NUL. With a
 * `record`, Version gives the verdict on it. */
pontis_error *pt_ask_about_version(const pontis_graph *graph, const pt_query *query, pt_string_view record,
                                   pt_reply *reply);
/* Release *out with yajl_tree_free(). */
pontis_error *pt_parse_row(const pt_reply *reply, size_t row, yajl_val *out);
