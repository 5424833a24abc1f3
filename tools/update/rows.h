/* The tables of an update, read in full and kept as JSON in the order in which they take effect. That order
 * does not depend on the threads, so the same files always give the same records. */
#pragma once

#include "common/sort/sorter.h"
#include "graph_engine/updates/batch.h"
#include "tools/update/settings.h"

/* *out has one bucket, and a record for each row. Free it in any case, before the builder is closed. */
pontis_error *pt_read_update_rows(pt_table_update *update, pt_builder *builder, pt_sorter **out);

static inline pt_update_table pt_list_of_row(const pt_record *row) {
    return (pt_update_table)(row->key.high / 2);
}

static inline pt_origin pt_origin_of_row(const pt_record *row) {
    return row->key.low;
}
