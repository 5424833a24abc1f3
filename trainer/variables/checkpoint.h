/* The files of one checkpoint: a part, which is a file of rows, from each table store that held some. They
 * never change, and they count only once the index (trainer/checkpoint/index.h) lists them. Any number of
 * stores can load a checkpoint of any number of parts. docs/internals/checkpoints.md has the format. */
#pragma once

#include "trainer/variables/variables.h"

typedef struct {
    uint64_t steps;
    uint64_t batches; /* every batch below this number has been learned from */
} pt_position;

/* What the index records of a part, so that damage is found. */
typedef struct {
    uint64_t bytes, checksum;
} pt_part_digest;

typedef enum { PT_NEEDS_NO_SCORE, PT_AWAITS_SCORE, PT_SCORED, PT_SCORE_STATES } pt_score_state;

typedef struct {
    uint64_t examples; /* 0 if there are no validation nodes */
    double score, loss;
} pt_validation;

typedef struct {
    uint64_t id; /* unique, even among attempts at the same step */
    pt_position position;
    uint64_t graph_key; /* pt_graph_key() of the graph whose nodes it has rows for */
    pt_score_state state;
    pt_validation validation;
    size_t part_count; /* part i has the slices s with s % part_count == i */
    pt_part_digest parts[PT_SLICES];
} pt_checkpoint;

typedef struct {
    char text[80];
} pt_checkpoint_name;

/* "step-STEPS-ID", and then the suffix. */
pt_checkpoint_name pt_checkpoint_file(const pt_checkpoint *checkpoint, const char *suffix);
pt_checkpoint_name pt_checkpoint_part_file(const pt_checkpoint *checkpoint, size_t part);

typedef struct {
    pontis_error *(*put)(void *context, const pt_keyed_row *row);
    void *context;
} pt_row_sink;

/* Gives each table's rows, as the plan shapes them, by slice and then by key. */
typedef struct {
    pontis_error *(*give)(const void *context, const pt_table_store_plan *plan, size_t table,
                          pt_row_sink sink);
    const void *context;
} pt_row_source;

pt_row_source pt_table_store_rows(const pt_table_store *store);
/* Gives one table's rows in that order, once. `lock` is that of whoever changes them meanwhile, or NULL. */
pontis_error *pt_row_snapshot_give(pt_row_snapshot *rows, size_t row_bytes, pthread_rwlock_t *lock,
                                   pt_row_sink sink);
/* A new store. */
pontis_error *pt_table_store_from_rows(const pt_table_store_plan *plan, pt_row_source rows,
                                       pt_table_store **out);

/* Writes one part, a row at a time. Needs only the checkpoint's id and position. */
pontis_error *pt_checkpoint_write_rows(const char *folder, const pt_checkpoint *checkpoint, size_t part,
                                       const pt_table_store_plan *plan, pt_row_source rows,
                                       pt_part_digest *out);
/* A new store with the slices s that have s % count == index, from a checkpoint of any number of parts. */
pontis_error *pt_checkpoint_load(const char *folder, const pt_checkpoint *checkpoint,
                                 const pt_table_store_plan *plan, size_t index, size_t count,
                                 pt_table_store **out);
/* A new store with only the dense table. */
pontis_error *pt_checkpoint_load_dense(const char *folder, const pt_checkpoint *checkpoint,
                                       const pt_table_store_plan *plan, pt_table_store **out);

/* Its learned tables, checked and mapped, so this takes no memory of their size. */
typedef struct pt_mapped_checkpoint pt_mapped_checkpoint;

pontis_error *pt_checkpoint_map(const char *folder, const pt_checkpoint *checkpoint,
                                const pt_table_store_plan *plan, pt_mapped_checkpoint **out);
/* Rows of pt_table_store_row_bytes(), in key order. */
const char *pt_mapped_slice(const pt_mapped_checkpoint *view, size_t table, size_t slice, uint64_t *count);
/* NULL if there is none. */
const pt_keyed_row *pt_mapped_find(const pt_mapped_checkpoint *view, size_t table, uint64_t key);
void pt_mapped_close(pt_mapped_checkpoint *view);
/* The same as variables to read. */
pontis_error *pt_checkpoint_variables_new(const char *folder, const pt_checkpoint *checkpoint,
                                          pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_variables **out);
