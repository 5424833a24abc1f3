/* In an update nothing is inferred: a feature is the graph's column of its name, and is read as the import
 * read that. */
#pragma once

#include "tools/partition/schema/column_stats.h"

/* The first of the columns of that name, or NULL; also without a graph. */
const pt_column *pt_known_column(const pt_manifest *graph, pt_entity entity, const char *name);
/* Gives the feature its `known`, `spelling` and kinds, unless the graph lacks it. */
pontis_error *pt_adopt_feature(const pt_partition_settings *settings, pt_entity entity, pt_feature *feature);
/* Adds the classes of the column and of its namesakes in other types. */
pontis_error *pt_add_known_classes(const pt_schema *schema, const pt_column *column, pt_names *classes);
/* The width that the column and its namesakes share, or 0. */
uint32_t pt_known_width(const pt_schema *schema, const pt_column *column);
