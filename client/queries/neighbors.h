/* What the trainer asks about neighbours, beyond the public calls. */
#pragma once

#include <pontis/pontis.h>

/* pontis_find_edges(), but of each pair only the latest `limit`, latest first. The `degrees` count all, at a
 * cost that does not grow with them. */
pontis_error *pt_find_latest_edges(pontis_graph *graph, const uint64_t *sources, const uint64_t *targets,
                                   const uint32_t *types, size_t count, uint64_t limit,
                                   const pontis_options *options, pontis_result *result);
