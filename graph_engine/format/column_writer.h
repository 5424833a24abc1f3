/* Turns the rows of a partition into the sections of its columns. */
#pragma once

#include "common/base/arena.h"
#include "graph_engine/format/packed_values.h"
#include "graph_engine/format/section_writer.h"

#define PT_TILE_ROWS 64

typedef struct {
    const pt_schema *schema;
    pt_draft_section *slots;
    size_t *first[PT_ENTITIES]; /* column of each type, or SIZE_MAX */
    struct pt_column_state *columns;
    pt_arena memory;

    /* Rows of a wide type wait here, and go a column at a time: else each cell would miss the cache. */
    pt_buffer tile;
    size_t tile_column, tile_rows, tile_sizes[PT_TILE_ROWS];
} pt_column_writer;

/* Fills a zeroed writer. Close it after a failure too. */
pontis_error *pt_column_writer_open(pt_column_writer *writer, const pt_schema *schema,
                                    pt_draft_section *slots);
/* Rows come in rank order. */
pontis_error *pt_column_writer_add(pt_column_writer *writer, pt_entity entity, uint32_t type,
                                   pt_packed_values values);
pontis_error *pt_column_writer_finish(pt_column_writer *writer);
void pt_column_writer_close(pt_column_writer *writer);
