/* A log that is read while it grows. A store cannot append, so there the whole file is written again from
 * time to time, and at the close. */
#pragma once

#include "common/io/file.h"

/* Zeroed is closed. */
typedef struct {
    pt_path path;
    int fd;             /* of a local file; else -1 */
    pt_buffer contents; /* of a URL */
    size_t bytes_stored;
    double next_upload;
} pt_growing_file;

/* Keeps the whole lines that are there: a writer that died in the middle of one must not spoil the next. */
pontis_error *pt_growing_file_open(pt_growing_file *file, const char *folder, const char *name);
pontis_error *pt_growing_file_append(pt_growing_file *file, const void *data, size_t bytes);
pontis_error *pt_growing_file_close(pt_growing_file *file) PT_MUST_USE;
