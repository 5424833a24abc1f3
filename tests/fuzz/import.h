/* What fuzz targets share. Each aborts if it cannot do its work. */
#pragma once

#include "tools/partition/schema/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void pt_fuzz_must(pontis_error *err);
/* One thread, two partitions and little memory; the output is in a folder that goes when the process ends. */
pt_partition_settings pt_fuzz_settings(void);
/* The path of `name` in that folder. It lasts as long as the process. */
const char *pt_fuzz_path(const char *name);
/* Writes a file there, with its folders, and gives its path. */
const char *pt_fuzz_file(const char *name, const void *data, size_t size);
/* Removes a file or a folder there, with all that is in it. */
void pt_fuzz_remove(const char *name);
/* The input may be refused, but a graph that is made of it must pass the full check. */
void pt_fuzz_import(pt_partition_settings *settings);
/* Whether the text has a number that, as a count of nodes, is believed but takes seconds to import. */
bool pt_fuzz_has_slow_count(const uint8_t *data, size_t size);
