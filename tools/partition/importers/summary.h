/* What graph_partition says of a graph on standard output, as text or with --json as JSON. */
#pragma once

#include "tools/partition/schema/settings.h"

typedef struct {
    const pt_partition_settings *settings;
    const pt_schema *schema;
    pt_text_list notes;
    const pt_manifest *manifest;   /* NULL in a dry run, and then there are no counts */
    const pt_build_report *report; /* NULL unless the graph was written just now */
    double seconds;
    bool drops_updates;      /* of a graph that was replaced */
    uint64_t newest_version; /* that --verify has read in the log */
} pt_summary;

pontis_error *pt_print_summary(const pt_summary *summary);
