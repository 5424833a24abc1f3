/* Checks a graph folder in full: all that a server checks as it loads, and all that is ordered or derived. */
#pragma once

#include "common/base/pool.h"
#include "graph_engine/format/manifest.h"

/* Each thread maps one partition at a time. `pool` may be NULL. The caller frees *out. */
pontis_error *pt_graph_verify(const char *folder, pt_pool *pool, pt_manifest **out);
