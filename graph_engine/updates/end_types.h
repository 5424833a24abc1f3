/* Keeps the edges of an update between the node types that the import declared for them. Where each type has
 * its own ids, swapped ends would name other nodes, which may well exist. */
#pragma once

#include "graph_engine/format/id.h"
#include "graph_engine/format/manifest.h"

/* `type` may be PT_NO_TYPE, for any. */
pontis_error *pt_check_end_types(const pt_manifest *manifest, uint32_t type, const pt_id ends[2]);
