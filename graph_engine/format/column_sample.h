/* A sample of a column of texts or int64 values. The manifest alone says which nodes are in it, so the
 * importer, which reads files, and the trainer, which may ask servers, see the same values. */
#pragma once

#include "common/base/text.h"
#include "graph_engine/format/manifest.h"

/* Consecutive nodes of one group. */
typedef struct {
    const pt_group *group;
    size_t column;  /* of the group's type */
    uint64_t first; /* a handle */
    size_t count;
} pt_sample_run;

typedef struct {
    int64_t value; /* of a text, its hash */
    pt_split split;
} pt_sampled_value;

/* Zeroed is empty. */
typedef struct {
    pt_entity entity; /* set it first for a column of edges */
    pt_buffer runs;
    uint64_t population;   /* the nodes that it stands for */
    size_t missing, rises; /* the latter counts the numbers that are above the one before */
    pt_buffer values;      /* those that are not missing */
    pt_buffer items;       /* the same for the parts of the texts, if each were a list */
    size_t with_bars;      /* the texts that have a | */
} pt_column_sample;

/* Chooses the runs, among the types that have the column. */
pontis_error *pt_column_sample_plan(const pt_manifest *manifest, const char *name, pt_column_sample *sample);
/* Adds a row as it is stored. `kind` is PT_INT64 or PT_BYTES. */
pontis_error *pt_column_sample_add(pt_column_sample *sample, pt_column_kind kind, pt_string_view row,
                                   pt_split split);
/* Adds the rows of all runs, from files that were just written or verified. It reads nothing but those. */
pontis_error *pt_column_sample_read(const char *folder, const pt_manifest *manifest,
                                    pt_column_sample *sample);
void pt_column_sample_free(pt_column_sample *sample);
