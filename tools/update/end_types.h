/* Keeps the edges of an update between the node types that the import declared for them. Where each type has
 * its own ids, swapped ends would name other nodes, which may well exist. */
#pragma once

#include "tools/partition/tables/loader.h"

typedef struct {
    const pt_schema *schema;
    size_t count;
    uint32_t (*relations)[3]; /* the import's, as numbers; PT_NO_TYPE for any */
} pt_end_types;

/* Free *out in any case. */
pontis_error *pt_end_types_open(const pt_manifest *graph, pt_end_types *out);
void pt_end_types_free(pt_end_types *self);
/* Any row may be given, on any thread. */
pontis_error *pt_end_types_check(const pt_end_types *self, const pt_loaded_row *row);
