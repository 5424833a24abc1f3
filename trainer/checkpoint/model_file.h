/* A trained model in one file: a header, a JSON description, the weights and a checksum.
 * docs/internals/checkpoints.md has the layout. */
#pragma once

#include "common/io/file.h"
#include "trainer/tasks/model.h"

#define PT_MODEL_FILE "model.bin"
#define PT_OVERTAKEN "overtaken" /* in the description of a model that has learned from such a graph */

/* Zeroed is empty. */
typedef struct {
    pt_path path;
    pt_buffer bytes;
    yajl_val description;
    char *weights; /* floats, not aligned */
    size_t weight_count;
    uint64_t epoch;
    bool has_tables; /* learned ones, which are not in the file */
} pt_model_file;

/* Replaces the file, whole or not at all. */
pontis_error *pt_model_file_write(const char *path, const pt_model *model, uint64_t epoch);

/* Reads and verifies the one in a model's folder. `file` is to be freed even after a failure. */
pontis_error *pt_model_file_read(pt_model_file *file, const char *folder);
/* What a model is, apart from its weights, as members of the JSON object that is being written. */
void pt_model_describe(const pt_model *model, pt_json_writer *json);
/* Sets the options of such a description, from the file at `path`. One that the user gave another value is
 * refused by name, but a warm start may change those that give the weights neither shape nor meaning. */
pontis_error *pt_model_restore_settings(yajl_val description, const char *path, pt_settings *settings,
                                        bool is_warm_start);
void pt_model_file_free(pt_model_file *file);
