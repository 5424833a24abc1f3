/* Tables of things that a user picks by name. A row starts with a pt_catalog_entry, and a zeroed row ends the
 * table, so a new row is found, listed in errors and shown in --help with no other change. */
#pragma once

#include "common/base/buffer.h"

typedef struct {
    const char *name, *summary;
} pt_catalog_entry;

typedef struct {
    const char *noun; /* such as "model" */
    const void *rows;
    size_t row_size;
} pt_catalog;

/* The row of this name; or NULL, and in *err an error that lists the names. */
const void *pt_catalog_find(const pt_catalog *catalog, const char *name, pontis_error **err);
/* `opening`, and then the rows of each catalog until a NULL. Without memory it gives `opening` alone. */
const char *pt_catalog_usage(pt_buffer *text, const char *opening, const pt_catalog *const *catalogs);
