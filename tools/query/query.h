/* One run of one command: what it was asked, and the steps that commands share. */
#pragma once

#include <pontis/pontis.h>

#include "common/options.h"
#include "tools/query/output.h"

typedef struct {
    uint64_t count, limit, seed;
    const char *fanouts, *name;
} pt_command_settings;

typedef struct {
    pontis_graph *graph;
    const pontis_options *options;
    pt_command_settings settings;
    pt_text_list ids;

    /* A handle for each id. A known node stands in for an unknown one, so that the others keep their
     * positions and so their draws; if none is known, `node_count` is 0. */
    uint64_t *nodes;
    size_t node_count;

    pontis_result *found, *answer, *names;
    pt_records records;
} pt_query;

/* Set the first four members, and `records.layout`. This finds the ids. */
pontis_error *pt_query_begin(pt_query *query);
/* Prints what remains and frees the rest. Fails if an id was unknown. */
pontis_error *pt_query_end(pt_query *query);

/* Fetches the ids of these nodes, in place of the earlier ones, for pt_query_name(). */
pontis_error *pt_query_fetch_names(pt_query *query, const uint64_t *nodes, size_t count);
const char *pt_query_name(const pt_query *query, size_t index);

/* Writes a record for each id: `describe` adds to that of a known one, and an unknown one gets an error. */
pontis_error *pt_query_each_id(pt_query *query, const void *context,
                               void (*describe)(const pt_query *query, const void *context, size_t row,
                                                pt_json_writer *json));
/* Writes only the errors, for a command whose answer needs every id. Fails if there are any. */
pontis_error *pt_query_require_ids(pt_query *query);

/* Null for an edge without one. */
void pt_write_edge_time(pt_json_writer *json, const char *key, int64_t time);
/* As a string, so that no reader rounds it. */
void pt_write_u64_text(pt_json_writer *json, const char *key, uint64_t number);
