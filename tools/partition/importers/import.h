/* One run of graph_partition, apart from its command line. */
#pragma once

#include "tools/partition/schema/settings.h"

/* Checks the settings, imports, and prints the summary. An input may change them: a symmetric matrix is
 * undirected. */
pontis_error *pt_partition_graph(pt_partition_settings *settings);
/* For --verify: checks the graph in full, and says what it holds. */
pontis_error *pt_verify_and_report(const pt_partition_settings *settings);
