/* Sorts a partition's rows by the values of a column. */
#pragma once

#include "common/sort/sorter.h"
#include "graph_engine/format/section_writer.h"

/* Fills the column's index from its other sections, which are complete. */
pontis_error *pt_draft_add_column_index(const pt_schema *schema, size_t column, pt_sorter_settings sorting,
                                        pt_draft_section *slots);
