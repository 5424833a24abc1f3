/* One run of one command: what it was asked, and the steps that commands share. */
#pragma once

#include <pontis/pontis.h>

#include "common/cli/options.h"
#include "tools/query/output.h"

typedef struct {
    uint64_t count, limit, length, seed;
    const char *fanouts, *name, *before, *export, *for_each, *relation;
    pt_text_list exclude;
    bool without_reverses, without_neighbors, heads, allow_stale;
    int similarity; /* negative leaves it to the export */
} pt_command_settings;

typedef struct {
    pontis_graph *graph;
    pontis_options *options;
    pt_command_settings settings;
    pt_text_list ids;
    pontis_entity entity; /* for a command that takes "nodes" or "edges" instead */

    /* A handle for each id. A known node stands in for an unknown one, so that the others keep their
     * positions and so their draws; if none is known, `node_count` is 0. */
    uint64_t *nodes;
    size_t node_count;

    pontis_result *found, *answer, *more, *names;
    pt_records records;
} pt_command_context;

/* Set the first five members, and `records.layout`. This finds the ids. */
pontis_error *pt_command_begin(pt_command_context *inquiry);
/* Passes --exclude and --before on to the options. */
pontis_error *pt_command_narrow(pt_command_context *inquiry, size_t ids_per_row);
/* Prints what remains and frees the rest. Fails if an id was unknown. */
pontis_error *pt_command_end(pt_command_context *inquiry);

/* Fetches the ids of these nodes, in place of the earlier ones, for pt_command_name(). */
pontis_error *pt_command_fetch_names(pt_command_context *inquiry, const uint64_t *nodes, size_t count);
const char *pt_command_name(const pt_command_context *inquiry, size_t index);

/* Writes a record for each id: `describe` adds to that of a known one, and an unknown one gets an error. */
pontis_error *pt_command_each_id(pt_command_context *inquiry, const void *context,
                                 void (*describe)(const pt_command_context *inquiry, const void *context,
                                                  size_t row, pt_json_writer *json));
/* Writes only the errors, for a command whose answer needs every id. Fails if there are any. */
pontis_error *pt_command_require_ids(pt_command_context *inquiry);

/* For an answer of whole edges: fetches the sources' names, then the targets', and into `more` the feature of
 * --name. Then each can be written as a record. */
pontis_error *pt_command_prepare_edges(pt_command_context *inquiry);
pontis_error *pt_command_write_edge(pt_command_context *inquiry, size_t row);

/* Each type has its own column of a name, with its own classes. Past the last feature if it has none. */
size_t pt_feature_of_type(const pontis_graph *graph, pontis_entity entity, const char *name, uint32_t type);
/* The member "value", as the user's table gave it. */
void pt_write_value(const pontis_graph *graph, size_t feature, const pontis_result *result, size_t row,
                    pt_json_writer *json);
/* Null for an edge without one. */
void pt_write_edge_time(pt_json_writer *json, const char *key, int64_t time);
/* As a string, so that no reader rounds it. */
void pt_write_u64_text(pt_json_writer *json, const char *key, uint64_t number);
