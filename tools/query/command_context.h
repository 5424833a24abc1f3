/* One run of one command: what it was asked, and the steps that commands share. */
#pragma once

#include <pontis/pontis.h>

#include "common/cli/options.h"
#include "tools/query/output.h"

typedef struct {
    uint64_t count, limit, length, seed;
    const char *fanouts, *name, *before, *export, *for_each, *relation, *output, *index_dir;
    pt_text_list exclude, parameter;
    bool without_reverses, without_neighbors, heads, allow_stale, overwrite, exact;
    int similarity; /* negative leaves it to the export */
} pt_command_settings;

typedef struct {
    pontis_graph *graph;
    pontis_options *options;
    pt_command_settings settings;
    pt_text_list ids;
    pontis_entity entity; /* for a command that takes "nodes" or "edges" instead */
    bool of_placement;    /* or "placement", whose entity is the nodes */

    /* A handle for each id. A known node stands in for an unknown one, so that the others keep their
     * positions and so their draws; if none is known, `node_count` is 0. */
    uint64_t *nodes;
    size_t node_count;

    pontis_result *found, *names; /* the ids' handles, and the ids of pt_command_fetch_names() */
    pontis_result *answer, *more; /* for the command's own queries */
    pt_records records;
    pt_arena memory; /* lasts as long as the command */
} pt_command_context;

/* Set the first six members, and `records.layout`. This finds the ids, and passes --exclude, --parameter and
 * --before on to the options, as the handles and times that the library takes. */
pontis_error *pt_command_begin(pt_command_context *cmd, size_t ids_per_row);
/* Prints what remains and frees the rest. Fails if an id was unknown. */
pontis_error *pt_command_end(pt_command_context *cmd);

/* Fetches the ids of these nodes, in place of the earlier ones, for pt_command_name(). */
pontis_error *pt_command_fetch_names(pt_command_context *cmd, const uint64_t *nodes, size_t count);
const char *pt_command_name(const pt_command_context *cmd, size_t index);
/* The same for an answer of whole edges: the sources first, then the targets. */
pontis_error *pt_command_fetch_end_names(pt_command_context *cmd);

/* Writes a record for each id: `describe` adds to that of a known one, and an unknown one gets an error. */
typedef void pt_describe_id(const pt_command_context *cmd, size_t row, pt_json_writer *json);
pontis_error *pt_command_each_id(pt_command_context *cmd, pt_describe_id *describe);
/* Writes only the errors, for a command whose answer needs every id. Fails if there are any. */
pontis_error *pt_command_require_ids(pt_command_context *cmd);
