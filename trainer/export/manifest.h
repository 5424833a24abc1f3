/* The files of an export, and export.json, which lists them. It is removed first and written last, so a
 * folder that has one holds a whole export, and its checksums show any file that is not that export's. */
#pragma once

#include "trainer/options/run_options.h"
#include "trainer/tasks/graph_id.h"

#define PT_EXPORT_MANIFEST "export.json"
#define PT_EXPORT_REPLACEMENT ".replacement"
/* A folder in which `graph_query nearest` keeps files of these two kinds. */
#define PT_EXPORT_INDEXES "nearest_index"
#define PT_INDEX_ENDING ".index"
#define PT_EFFORT_ENDING ".effort"
#define PT_NPY_HEADER_BYTES 128

typedef enum { PT_DOT, PT_COSINE, PT_SIMILARITIES } pt_similarity;
typedef enum {
    PT_EMBEDDING_FILE,
    PT_ID_FILE,
    PT_PREDICTIONS_FILE,
    PT_RELATION_FILE,
    PT_EXPORT_FILES
} pt_export_file;

/* What one worker wrote. */
typedef struct {
    uint64_t rows, bytes[PT_EXPORT_FILES], checksums[PT_EXPORT_FILES];
} pt_export_part;

typedef struct {
    const char *model, *task; /* the task is only written */
    uint64_t epoch;
    pt_graph_id graph; /* only its build is read */
    pt_export_format format;
    pt_similarity similarity;
    size_t dim, relation_dim, part_count;
    bool has_predictions, has_relations;
    pt_export_part *parts;
    const char *model_dir;      /* ".." if the export lies in it */
    uint64_t model_fingerprint; /* 0 if it is not recorded: the epoch must then tell */
    const char *folder;         /* after reading: where the files are */
} pt_export_manifest;

typedef struct {
    char text[PT_NPY_HEADER_BYTES + 1];
    size_t size;
} pt_export_text;

uint64_t pt_export_rows(const pt_export_manifest *manifest);
bool pt_export_has_file(const pt_export_manifest *manifest, pt_export_file file, size_t part);
/* "embedding.npy", or among several parts "embedding-0002.npy". Parquet's readers take a folder as
 * one table, so there it is always like "embedding/part-0002.parquet". */
pt_export_text pt_export_file_name(const pt_export_manifest *manifest, pt_export_file file, size_t part);
/* The folder of such files in Parquet, or NULL if there is never one. */
const char *pt_export_table_name(pt_export_file file);
/* Whether some export, of any format and parts, could have a file of this name. */
bool pt_is_export_file_name(const char *name);
/* What comes before the rows of an embedding file. */
pt_export_text pt_export_heading(const pt_export_manifest *manifest, uint64_t rows);

/* Appends the JSON to `out`. */
pontis_error *pt_export_manifest_text(const pt_export_manifest *manifest, pt_buffer *out);
pontis_error *pt_export_manifest_read(const char *folder, pt_arena *memory, pt_export_manifest *out);
/* If the folder of the exported model now holds another model, sets *model_dir to that folder. Otherwise, and
 * if it holds none, to NULL. */
pontis_error *pt_export_find_newer_model(const char *folder, const pt_export_manifest *manifest,
                                         pt_arena *memory, const char **model_dir);
