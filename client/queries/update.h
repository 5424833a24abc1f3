/* Writing to a graph. The writer appends to the log itself, with its own rights to the folder or the topic.
 * Servers only read it, so being allowed to ask them is no leave to write. */
#pragma once

#include "client/core/graph.h"

typedef struct {
    uint64_t version;
    bool is_repeat; /* an earlier try had been applied, as that version */
} pt_receipt;

/* pontis_update(), which tells less. */
pontis_error *pt_update_graph(pontis_graph *graph, pt_string_view record, pt_receipt *out);
