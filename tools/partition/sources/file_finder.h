/* Finds the inputs that a word of the command line names. Files that a job is still writing are refused, so
 * that no graph is made of half its data. */
#pragma once

#include "common/base/arena.h"
#include "tools/partition/sources/stream.h"

/* Set `scratch` and leave the rest zero. */
typedef struct {
    pt_scratch *scratch;
    pt_buffer pipes; /* a pt_feed for each pipe */
    bool took_stdin;
    pt_arena memory;
} pt_feeds;

/* `word` is a file, a pipe, "-" for standard input, a folder of parts, or a pattern with * ? or [...]. Gives
 * at least one feed, in the order of their names. They last as long as `feeds`. */
pontis_error *pt_feeds_find(pt_feeds *feeds, const char *word, const pt_feed **found, size_t *count);
void pt_feeds_free(pt_feeds *feeds);
