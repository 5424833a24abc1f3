/* Edges that wait in spools for their ends to be resolved. They are packed small, since there may be
 * billions. */
#pragma once

#include "graph_engine/build/records.h"

/* In place of an id's space: its number is already the handle. */
#define PT_RESOLVED UINT32_MAX

/* `spools` is an array of pt_spool, which grows to have number `which`. */
pontis_error *pt_edge_spools_add(pt_buffer *spools, pt_scratch *scratch, size_t which,
                                 const pt_input_edge *edge);
/* Empties one spool through `visit`, in batches that it may change. It may add to the other spools. */
pontis_error *pt_edge_spools_drain(pt_buffer *spools, size_t which,
                                   pontis_error *(*visit)(void *context, pt_input_edge *edges, size_t count),
                                   void *context);
void pt_edge_spools_free(pt_buffer *spools);
