/* Inside the writer: the sections of a file as they grow, and what its parts share. */
#pragma once

#include "common/io/file.h"
#include "graph_engine/format/layout.h"
#include "graph_engine/format/writer.h"

typedef struct {
    pt_spool spool;
    size_t item_size; /* 0 for indexes: they are spooled as uint64, and narrowed at the end if they fit */
    uint64_t largest; /* of the indexes */
    bool omitted;
} pt_draft_section;

/* A file has a slot for each kind of section before the columns', and then three for each column. */
#define PT_SLOTS_PER_COLUMN 3

static inline size_t pt_column_slot(size_t column, pt_section_kind kind) {
    return column * PT_SLOTS_PER_COLUMN + kind;
}

static inline size_t pt_slot_count(const pt_schema *schema) {
    return pt_column_slot(schema->column_count, PT_SECTION_COLUMN_VALUES);
}

PT_INLINE pontis_error *pt_draft_add_index(pt_draft_section *section, uint64_t index) {
    section->largest = PT_MAX(section->largest, index);
    return pt_spool_append(&section->spool, &index, sizeof index);
}

/* Appends the tree over float32 `weights` to the empty `sums`. */
pontis_error *pt_draft_add_tree(const pt_spool *weights, pt_spool *sums);

typedef struct {
    uint64_t bytes, checksum;
    pt_buffer groups[PT_ENTITIES];
    pt_output *output; /* until it is published */
    bool finished;
    bool is_new; /* no file had its name, so it is ours to take back */
} pt_written_partition;

#define PT_UNPUBLISHED_FILES 4

struct pt_graph_writer {
    char *folder;
    size_t existing_length; /* the start of `folder` that was there before */
    pt_claim *claim;
    bool overwrite, committed;
    pt_buffer old_files; /* pt_file_name */
    pt_graph_plan plan;
    pt_written_partition *partitions;
    /* The last partitions to be written, plus 1. Each waits here while the disk takes its file. */
    _Atomic uint32_t unpublished[PT_UNPUBLISHED_FILES], files_written;
    /* The columns of each type, as lists that end with SIZE_MAX. */
    size_t *first_column[PT_ENTITIES], *next_column;
    pt_arena memory;
};

/* Writes the file, and notes its size and checksum in the graph. It is published a few files later. */
pontis_error *pt_draft_write(pt_graph_writer *graph, uint32_t partition, const pt_draft_section *slots);
pontis_error *pt_draft_publish_rest(pt_graph_writer *graph);

/* The column sections of one file. Set `graph` and `slots`, and leave the rest zero. */
typedef struct {
    const pt_graph_writer *graph;
    pt_draft_section *slots;
    struct pt_column_state *states;
} pt_column_writer;

pontis_error *pt_column_writer_start(pt_column_writer *columns);
/* The rows of a type come in rank order. */
pontis_error *pt_column_writer_add(pt_column_writer *columns, pt_entity entity, uint32_t type,
                                   pt_packed_values values);
pontis_error *pt_column_writer_finish(pt_column_writer *columns);
void pt_column_writer_free(pt_column_writer *columns);
