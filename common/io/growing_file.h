/* A log that is read while it grows. A store cannot append, so there the whole file is written again from
 * time to time, and at the close. */
#pragma once

#include "common/io/file.h"

/* Zeroed is closed. */
typedef struct {
    pt_path path;
    pt_output *output;  /* of a local file */
    pt_buffer contents; /* of a URL */
    size_t bytes_stored;
    double next_upload;
} pt_growing_file;

/* Keeps the whole lines that are there: a writer that died in the middle of one must not spoil the next. One
 * that is only frozen can add nothing more to a local file. */
pontis_error *pt_growing_file_open(pt_growing_file *file, const char *folder, const char *name);
pontis_error *pt_growing_file_append(pt_growing_file *file, const void *data, size_t bytes);
pontis_error *pt_growing_file_close(pt_growing_file *file) PT_MUST_USE;
/* Keeps the writer of a local file from adding to it, without opening it. */
pontis_error *pt_growing_file_seal(const char *path);
