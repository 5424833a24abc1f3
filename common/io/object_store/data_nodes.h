/* The HDFS data nodes that have failed this process lately. A name node sends callers to a dead one for
 * minutes, unless they exclude it. Threads: any number at once. */
#pragma once

#include "common/base/arena.h"

/* `url` is where a name node sent us. */
void pt_data_node_exclude(const char *url);
/* "&excludedatanodes=...", or "" if there are none. NULL when memory runs out. */
const char *pt_data_nodes_excluded(pt_arena *memory);
void pt_data_nodes_readmit(void);
