/* The tables that a command line names, and the features that they have between them. */
#pragma once

#include "tools/partition/table.h"

/* Zeroed is empty. */
typedef struct {
    size_t count;
    pt_table *tables; /* those of nodes first */
    bool id_space_per_type;
    pt_names feature_names[PT_ENTITIES];
    pt_buffer features[PT_ENTITIES]; /* a pt_feature for each name */
    pt_arena memory;
} pt_table_set;

/* Free *out in any case. */
pontis_error *pt_table_set_open(const pt_partition_settings *settings, pt_builder *builder,
                                pt_table_set *out);
/* The number of the feature that a field holds, or PT_NO_NAME. */
uint32_t pt_table_set_feature(const pt_table_set *set, const pt_table *table, size_t field);
void pt_table_set_free(pt_table_set *set);
