/* The functions of file.h, for URLs. Each finds the driver for the scheme, and retries while the store is
 * unavailable. */
#pragma once

#include "common/io/object_store/driver.h"

/* Fails for a local path that was surely meant as a URL, such as s3:/bucket/G. */
pontis_error *pt_url_refuse_lookalike(const char *path);

pontis_error *pt_url_inspect(const char *url, pt_stored_file *out);
pontis_error *pt_url_read_whole(const char *url, size_t most_bytes, pt_buffer *out);
/* `staging` is the URL of a staging folder of fence.h, or "". */
pontis_error *pt_url_write(const char *url, const char *staging, const void *data, size_t bytes);
pontis_error *pt_url_remove(const char *url, const char *staging);
pontis_error *pt_url_revoke(const char *staging);
pontis_error *pt_url_make_folder(const char *url);
pontis_error *pt_url_list(const char *url, pt_text_visitor *visit, void *context);

/* An open file. A request costs milliseconds, so it reads ahead where reads follow one another. Threads:
 * reads may overlap. */
typedef struct pt_url_reader pt_url_reader;

pontis_error *pt_url_reader_open(const char *url, pt_url_reader **out, uint64_t *size);
/* The range is within the file. */
pontis_error *pt_url_reader_read(pt_url_reader *reader, uint64_t offset, void *into, size_t bytes);
void pt_url_reader_close(pt_url_reader *reader);
