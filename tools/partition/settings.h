/* The command line of graph_partition. */
#pragma once

#include "common/options.h"
#include "graph_engine/format/schema.h"

typedef struct {
    pt_text_list nodes, edges, columns, column;
    const char *numpy;
    pt_label_kind label_kind; /* PT_NOT_A_LABEL: infer it */
    bool undirected, reverse;

    const char *output, *temp_dir;
    size_t num_partitions, threads, memory_limit;
    bool overwrite, wide_handles, json;
} pt_partition_settings;
