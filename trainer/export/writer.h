/* One worker's files of an export. None has a name until all are published. */
#pragma once

#include "trainer/export/manifest.h"
#include "trainer/export/predictions.h"
#include "trainer/tasks/context.h"

typedef struct pt_export_writer pt_export_writer;

/* Borrows the first three. Close *out even after a failure. */
pontis_error *pt_export_writer_open(const char *folder, const pt_export_manifest *manifest,
                                    const pt_context *context, size_t part, uint64_t rows,
                                    pt_export_writer **out);
/* A row of each matrix for each node. `predictions` are read only if the export has them for nodes. */
pontis_error *pt_export_writer_add(pt_export_writer *writer, const uint64_t *nodes, size_t count,
                                   const float *embeddings, const float *predictions);
/* Those of edges are added here. */
pt_prediction_table *pt_export_writer_predictions(pt_export_writer *writer);
/* Writes what is held back, after the last row. */
pontis_error *pt_export_writer_finish(pt_export_writer *writer);
pontis_error *pt_export_writer_publish(pt_export_writer *writer, pt_export_part *out);
/* Unless `keep`, it also removes what it has published. */
void pt_export_writer_close(pt_export_writer *writer, bool keep);
