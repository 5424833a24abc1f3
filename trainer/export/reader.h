/* An export's embeddings read back, whatever its format and parts. */
#pragma once

#include "trainer/export/manifest.h"

/* The visitor may change the values. */
typedef pontis_error *pt_export_visitor(void *context, const char *const *ids, float *values, size_t rows);

/* Visits all rows in order, some thousands at a time. A file is verified before any of it is visited. */
pontis_error *pt_export_read(const pt_export_manifest *manifest, pt_export_visitor *visit, void *context);
/* The same for the relations of an export that has them. */
pontis_error *pt_export_read_relations(const pt_export_manifest *manifest, pt_export_visitor *visit,
                                       void *context);
/* That the files of its embeddings and ids are there, with their sizes. It reads none of them. */
pontis_error *pt_export_check_sizes(const pt_export_manifest *manifest);
