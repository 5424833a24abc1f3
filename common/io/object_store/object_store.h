/* The file seam's side for URLs: it finds the driver, and tries again while the store is away. Each function
 * is as its namesake in file.h. */
#pragma once

#include "common/io/object_store/driver.h"

/* Fails for a local path that was surely meant as a URL, such as s3:/bucket/G. */
pontis_error *pt_url_refuse_lookalike(const char *path);

pontis_error *pt_url_inspect(const char *url, pt_stored_file *out);
pontis_error *pt_url_read_whole(const char *url, size_t most_bytes, pt_buffer *out);
/* Of the version in `file`. */
pontis_error *pt_url_read(const char *url, const pt_stored_file *file, uint64_t offset, void *into,
                          size_t bytes);
pontis_error *pt_url_write(const char *url, const void *data, size_t bytes);
pontis_error *pt_url_remove(const char *url);
pontis_error *pt_url_make_folder(const char *url);
pontis_error *pt_url_list(const char *url, pontis_error *(*visit)(void *context, const char *name),
                          void *context);
