/* One run of graph_partition, apart from its command line. */
#pragma once

#include "tools/partition/schema/settings.h"

/* Checks the settings, imports, and prints the summary. An input may change them: a symmetric matrix is
 * undirected. */
pontis_error *pt_partition_graph(pt_partition_settings *settings);
