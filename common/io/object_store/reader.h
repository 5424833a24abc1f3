/* An open file of a store. A request costs milliseconds, so it reads ahead where reads follow one another.
 * Threads: reads may overlap. */
#pragma once

#include "common/base/error.h"

typedef struct pt_url_reader pt_url_reader;

pontis_error *pt_url_reader_open(const char *url, pt_url_reader **out, uint64_t *size);
/* The range is within the file. */
pontis_error *pt_url_reader_read(pt_url_reader *reader, uint64_t offset, void *into, size_t bytes);
void pt_url_reader_close(pt_url_reader *reader);
