/* Embeddings with their ids and links, in a file that is searched where it is mapped. Each block has a
 * checksum, which is compared when the block is first read. A mismatch is PT_EDATA.
 *
 * The file is a cache: one with another key, which covers its layout too, is made again.
 * Threads: any number may read one. */
#pragma once

#include "common/io/file.h"
#include "trainer/search/vector_search.h"

#define PT_ABSENT_ID UINT64_MAX

typedef struct pt_index_file pt_index_file;

typedef struct {
    const char *id;
    const float *values;
    uint32_t type;
} pt_index_row;

/* The first rows are those of `set`. The others are only there to be asked about. */
pontis_error *pt_index_file_write(pt_output *output, uint64_t key, const pt_vector_set *set,
                                  const pt_index_row *rows, size_t count);

/* PT_EMISMATCH if it has another key. */
pontis_error *pt_index_file_open(const char *path, uint64_t key, pt_index_file **out);
void pt_index_file_close(pt_index_file *file);
/* Its states are all PT_ROW_PRESENT at first, and may be changed. */
const pt_vector_set *pt_index_file_set(const pt_index_file *file);
/* Tells it from another file with the same key, whose links may differ. */
uint64_t pt_index_file_stamp(const pt_index_file *file);
bool pt_index_file_is_damaged(const pt_index_file *file);

pontis_error *pt_index_file_find(pt_index_file *file, const char *id, uint64_t *row);
pontis_error *pt_index_file_id(pt_index_file *file, uint64_t row, const char **id);
pontis_error *pt_index_file_values(pt_index_file *file, uint64_t row, float *values);
/* Up to `most` random rows of a type: always the same ones. */
pontis_error *pt_index_file_sample(pt_index_file *file, uint32_t type, size_t most, uint64_t *rows,
                                   size_t *count);
