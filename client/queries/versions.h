/* The versions of a graph. Each that is open is a pontis_graph with a manifest of its own, and shares the
 * rest. */
#pragma once

#include "client/queries/successor.h"

/* Asks Version, or Counts for every partition. Each row of the reply is a JSON document and a NUL. With a
 * `record`, Version gives the verdict on it. `movable_up_to` is as in pt_call_needs. */
pontis_error *pt_ask_about_version(const pontis_graph *graph, const pt_query *query, pt_string_view record,
                                   uint64_t movable_up_to, pt_reply *reply);
/* Does something with a graph. */
typedef pontis_error *pt_graph_step(pontis_graph *graph, void *context);

/* Runs the step on the graph, or on its successor if the occasion says so. If it fails for a reason that
 * another build may mend, it runs again there. It takes no build that was compacted after `version`. */
pontis_error *pt_on_live_build(pontis_graph *graph, pt_move_occasion occasion, uint64_t version,
                               pt_graph_step *step, void *context);
/* pontis_graph_at() within the graph's own build. */
pontis_error *pt_open_version(pontis_graph *graph, uint64_t version, uint64_t movable_up_to,
                              pontis_graph **out);
/* Release *out with yajl_tree_free(). */
pontis_error *pt_parse_row(const pt_reply *reply, size_t row, yajl_val *out);
