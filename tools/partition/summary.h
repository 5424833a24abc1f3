/* What graph_partition says of a graph, on standard output. */
#pragma once

#include "graph_engine/build/builder.h"
#include "tools/partition/settings.h"

pontis_error *pt_print_summary(const pt_partition_settings *settings, const pt_manifest *manifest,
                               const pt_build_report *report, double seconds);
/* For --dry_run, after pt_builder_begin(): the notes, types and columns. */
pontis_error *pt_print_inferred(const pt_partition_settings *settings, const pt_builder *builder);
/* For --verify: checks the graph in full, and says what it holds. */
pontis_error *pt_verify_and_report(const pt_partition_settings *settings);
