/* A saved model: the best one of a finished or stopped run. This opens it, and copies what it has learned
 * into a model on the same or another graph. */
#pragma once

#include "trainer/checkpoint/ids.h"
#include "trainer/checkpoint/index.h"
#include "trainer/checkpoint/model_file.h"

/* Zeroed is empty. */
typedef struct {
    const char *folder;
    pt_model_file file;
    yajl_val description;
    const char *path; /* where that is from */

    /* If it has learned tables, which are in its best checkpoint. */
    pt_checkpoint_index index;
    pt_table_store_plan plan;
    pt_mapped_checkpoint *tables;

    /* From pt_saved_model_adopt(). */
    const pt_weights *weights;
    pt_node_matches matches;              /* empty unless it has node tables, and they are of another graph */
    uint64_t kept_ids, new_ids, lost_ids; /* all 0 without node tables */
} pt_saved_model;

/* `folder` is kept. The model is to be closed even after a failure. */
pontis_error *pt_saved_model_open(pt_saved_model *saved, const char *folder);
/* For a model that was opened with its description: sets the dense weights, and matches the nodes. */
pontis_error *pt_saved_model_adopt(pt_saved_model *saved, pt_model *model);
/* After that: all of the model's tables, a row at a time. Stored tables are left empty. */
pt_row_source pt_saved_model_rows(const pt_saved_model *saved);
void pt_saved_model_close(pt_saved_model *saved);

/* Writes the one part of `to`: the rows of `from` under the handles of the model's graph, without any
 * history. */
pontis_error *pt_checkpoint_move_rows(const char *folder, const pt_checkpoint *from, const pt_model *model,
                                      pt_checkpoint *to);

/* Whether its keys are handles, and its rows learned. */
bool pt_is_node_table(const pt_table_spec *table);
bool pt_has_node_tables(const pt_weights *weights);

/* What tells a saved model from every other, so that an export can say which it is of. Never 0. */
uint64_t pt_model_fingerprint(const pt_model_file *file, const pt_checkpoint_index *index);
/* Of the model in a folder, with its epoch; 0 if it has none. */
pontis_error *pt_model_fingerprint_read(const char *folder, uint64_t *out, uint64_t *epoch);
