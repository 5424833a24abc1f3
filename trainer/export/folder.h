/* The folder of an export, and replacing the export in it without ever losing both.
 *
 * No store replaces several files at once. So a new export is first made whole in a folder within the old
 * one, and then copied out. While the outer folder has no export.json, the inner one is the export. */
#pragma once

#include "trainer/export/barrier.h"

typedef struct {
    const char *path, *replacement;
    bool replaces; /* the new files go to `replacement` first */
} pt_export_folder;

static inline const char *pt_export_destination(const pt_export_folder *output) {
    return output->replaces ? output->replacement : output->path;
}

/* Refuses a folder that holds a file of any export. */
pontis_error *pt_export_folder_require_empty(const pt_export_folder *output);
/* For the chief: finishes or clears away what an interrupted export left, and sets `replaces`. */
pontis_error *pt_export_folder_prepare(pt_export_folder *output, pt_export_barrier *barrier);
/* For the chief, once the replacement is whole: puts it in the old export's place. */
pontis_error *pt_export_folder_install(const pt_export_folder *output, pt_export_barrier *barrier);
/* The first removes export.json, without which the files are no export. The second also removes them. */
pontis_error *pt_export_remove_manifest(const char *folder);
pontis_error *pt_export_remove(const char *folder);
/* Makes the folder of a file like "embedding/part-0000.parquet". Other files need none. */
pontis_error *pt_export_make_table(const char *folder, const char *name);
/* Not while workers write: their files have no names yet, so their folders are empty. */
void pt_export_remove_empty_tables(const char *folder);
