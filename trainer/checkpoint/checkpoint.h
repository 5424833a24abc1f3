/* One checkpoint: a file of rows from each store that held some, all named for it. The files never change;
 * the index (index.h) commits them. docs/distributed.md has the format. */
#pragma once

#include "trainer/variables/variables.h"

typedef struct {
    uint64_t steps;
    uint64_t batches; /* every batch below this number has been learned from */
} pt_position;

typedef struct {
    uint64_t bytes, checksum;
} pt_part_seal;

typedef enum { PT_NEEDS_NO_SCORE, PT_AWAITS_SCORE, PT_SCORED, PT_SCORE_STATES } pt_score_state;

typedef struct {
    uint64_t examples; /* 0 if there are no validation nodes */
    double score, loss;
} pt_validation;

typedef struct {
    uint64_t id; /* unique, even among attempts at the same step */
    pt_position position;
    pt_score_state state;
    pt_validation validation;
    size_t part_count; /* part i has the slices s with s % part_count == i */
    pt_part_seal parts[PT_SLICES];
} pt_checkpoint;

typedef struct {
    char text[80];
} pt_checkpoint_name;

/* "step-STEPS-ID", and then the suffix. */
pt_checkpoint_name pt_checkpoint_file(const pt_checkpoint *checkpoint, const char *suffix);
pt_checkpoint_name pt_checkpoint_part_file(const pt_checkpoint *checkpoint, size_t part);

/* Writes all of a store as one part. Needs only the checkpoint's id and position. */
pontis_error *pt_checkpoint_write_part(const char *folder, const pt_checkpoint *checkpoint, size_t part,
                                       const pt_store *store, pt_part_seal *out);
/* A new store with the slices s that have s % count == index, from a checkpoint of any number of parts. */
pontis_error *pt_checkpoint_load(const char *folder, const pt_checkpoint *checkpoint,
                                 const pt_store_plan *plan, size_t index, size_t count, pt_store **out);
/* Its learned tables as variables to read. They are mapped, so this takes no memory of their size. */
pontis_error *pt_checkpoint_variables_new(const char *folder, const pt_checkpoint *checkpoint,
                                          pt_weights *weights, const pt_optimizer *optimizer,
                                          pt_variables **out);
