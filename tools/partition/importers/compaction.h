/* --compact: gives the builder one version of a graph, which is its build and the updates since. It only
 * reads the graph and its log, so servers and writers go on meanwhile. */
#pragma once

#include "tools/partition/importers/log_handover.h"

typedef struct pt_compaction pt_compaction;

/* Begins the build, and adds all nodes and edges. In `settings->build` it sets what goes into the manifest,
 * and takes from the old build a `num_partitions` of 0 and a `placement` of NULL. That stays NULL if nodes
 * keep partitions that no hash gave them. Free *out in any case, but only once the builder is closed. */
pontis_error *pt_compaction_feed(pt_partition_settings *settings, pt_builder *builder,
                                 pt_log_handover *handover, pt_compaction **out);
void pt_compaction_free(pt_compaction *compaction);
