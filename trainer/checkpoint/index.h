/* index.json, which lists the checkpoints of a model_dir and describes their model. Replacing that file
 * commits a change, and the files that it no longer names are removed afterwards. */
#pragma once

#include "trainer/checkpoint/model_file.h"
#include "trainer/tasks/graph_id.h"
#include "trainer/variables/checkpoint.h"

/* A process that was restarted, and what that cost. */
typedef struct {
    char process[32];
    bool rewound;        /* its slices, or in a synchronous job everything, went back to a checkpoint */
    uint64_t rewound_to; /* that checkpoint's step */
    uint64_t steps_lost; /* PT_UNKNOWN_STEPS if the only process that knew is the one that died */
} pt_restart;

#define PT_UNKNOWN_STEPS UINT64_MAX

typedef struct {
    pt_path folder, path;
    yajl_val tree;
    yajl_val model;    /* as model.bin describes it; NULL if there is no index file */
    pt_graph_id graph; /* that the run is on. The latest checkpoint's rows are under that build's handles */
    pt_epochs epochs;  /* on that graph. Format 1 does not have their length */
    pt_optimizer_kind optimizer;
    uint64_t seed;
    pt_buffer tables;      /* of pt_table_spec */
    pt_buffer checkpoints; /* of pt_checkpoint, oldest first */
    uint64_t best;         /* an id, or 0 */
    pt_buffer restarts;    /* of pt_restart */
} pt_checkpoint_index;

/* Touches no file. */
void pt_index_init(pt_checkpoint_index *index, const char *model_dir);
/* Replaces the contents with the file's. Without a file it is empty. */
pontis_error *pt_index_read(pt_checkpoint_index *index);
void pt_index_clear(pt_checkpoint_index *index);
void pt_index_free(pt_checkpoint_index *index);

static inline size_t pt_index_count(const pt_checkpoint_index *index) {
    return index->checkpoints.size / sizeof(pt_checkpoint);
}

/* Each is NULL if there is none. */
pt_checkpoint *pt_checkpoint_at(const pt_checkpoint_index *index, size_t number);
pt_checkpoint *pt_index_latest(const pt_checkpoint_index *index);
pt_checkpoint *pt_index_best(const pt_checkpoint_index *index);

/* That of its checkpoints, which borrows its tables. Of the optimizer it has only the kind. */
pt_table_store_plan pt_index_store_plan(const pt_checkpoint_index *index);
/* Whether its checkpoints have the same tables, in the same order, whatever their float types. */
bool pt_index_has_tables_of(const pt_checkpoint_index *index, const pt_weights *weights);

/* That of its history, or PT_F32. */
pt_float_type pt_index_history_type(const pt_checkpoint_index *index);

/* Keeps the last `keep`, the best, and any that await a score, and writes the file. The run is then on the
 * model's graph. */
pontis_error *pt_index_commit(pt_checkpoint_index *index, const pt_model *model, size_t keep);
/* Appends the paths of the files of all other checkpoints, each with its NUL. */
pontis_error *pt_index_list_outdated(const pt_checkpoint_index *index, pt_buffer *paths);
void pt_restarts_write(const pt_checkpoint_index *index, pt_json_writer *json);

/* An evaluator leaves its score in a file beside the checkpoint, for the chief to take in. */
pontis_error *pt_score_file_write(const pt_checkpoint_index *index, const pt_checkpoint *checkpoint,
                                  pt_validation validation);
pontis_error *pt_score_file_read(const pt_checkpoint_index *index, const pt_checkpoint *checkpoint,
                                 pt_validation *out, bool *found);
