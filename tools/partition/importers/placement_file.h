/* --placement FILE: a table of each node's id and partition, in any form that a table of nodes may have. */
#pragma once

#include "tools/partition/tables/table_set.h"

/* Zeroed has no rows. Release `parts.at` with free(). */
typedef struct {
    pt_table_set *set;
    pt_partition_settings settings; /* without those that tell how the graph's tables are written */
    pt_table_options options;
    pt_table_list parts;
} pt_placement_file;

/* Before the graph is read, so that a fault shows early: finds the columns, and checks the partitions. */
pontis_error *pt_placement_file_open(pt_table_set *set, pt_placement_file *out);
/* After it: gives the rows to the builder. */
pontis_error *pt_placement_file_read(pt_placement_file *file);
