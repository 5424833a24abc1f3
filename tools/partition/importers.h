/* An importer reads one kind of input into a builder. A new one is a file, and a row in
 * graph_partition_main.c. */
#pragma once

#include "tools/partition/builder.h"

/* The names of types that the input does not name are pt_entity_names[]. */
pontis_error *pt_import_tables(const pt_partition_settings *settings, pt_builder *builder);
pontis_error *pt_import_numpy(const pt_partition_settings *settings, pt_builder *builder);
