/* Edges in a spool, packed small: there may be billions. */
#pragma once

#include "tools/partition/builder.h"

pontis_error *pt_edge_spool_add(pt_spool *spool, const pt_input_edge *edge);
/* Takes up to PT_EDGE_BATCH edges. Their texts and values lie in `bytes`, whose contents it replaces. */
pontis_error *pt_edge_spool_take(pt_spool_reader *reader, pt_buffer *bytes, pt_input_edge *edges,
                                 size_t *count);
