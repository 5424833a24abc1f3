/* What graph_partition says of the graph that it wrote, on standard output. */
#pragma once

#include "tools/partition/builder.h"

pontis_error *pt_print_summary(const pt_partition_settings *settings, const pt_manifest *manifest,
                               const pt_build_report *report, double seconds);
