#include "tools/query/command_context.h"

#include "client/core/graph.h"
#include "client/core/selection.h"
#include "client/core/times.h"

static bool is_known(const pt_command_context *cmd, size_t row) {
    return pontis_result_status(cmd->found)[row] == PONTIS_ROW_OK;
}

static pontis_error *find_ids(pt_command_context *cmd) {
    const size_t count = cmd->ids.count;
    pontis_error *err = pontis_find_nodes(cmd->graph, cmd->ids.items, count, cmd->found);
    if (err) return err;
    size_t stand_in = 0;
    while (stand_in < count && !is_known(cmd, stand_in)) stand_in++;
    cmd->nodes = pt_arena_alloc(&cmd->memory, count, sizeof *cmd->nodes);
    if (!cmd->nodes) return pt_out_of_memory();
    cmd->node_count = stand_in < count ? count : 0;
    for (size_t row = 0; row < cmd->node_count; row++)
        cmd->nodes[row] = pontis_result_nodes(cmd->found)[is_known(cmd, row) ? row : stand_in];
    return NULL;
}

static pontis_error *find_excluded(pt_command_context *cmd, const char *text, uint64_t *source,
                                   uint64_t *target, uint32_t *type) {
    pt_text_list parts = {0};
    pontis_error *err = pt_select_names(text, &cmd->memory, &parts);
    if (err) return err;
    if (parts.count < 2 || parts.count > 3)
        return PT_ERROR(PT_EINVAL, "write SRC,DST or SRC,DST,TYPE, and a comma in an id as \\,");
    *type = PONTIS_ANY_TYPE;
    if (parts.count == 3) err = pontis_type_find(cmd->graph, PONTIS_EDGES, parts.items[2], type);
    if (!err) err = pontis_find_nodes(cmd->graph, parts.items, 2, cmd->answer);
    if (err) return err;
    *source = pontis_result_nodes(cmd->answer)[0];
    *target = pontis_result_nodes(cmd->answer)[1];
    if (*source != PONTIS_NO_HANDLE && *target != PONTIS_NO_HANDLE) return NULL;
    return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\"", parts.items[*source != PONTIS_NO_HANDLE]);
}

static pontis_error *set_excluded(pt_command_context *cmd) {
    const pt_text_list edges = cmd->settings.exclude;
    uint64_t *ends = pt_arena_alloc(&cmd->memory, 2 * edges.count, sizeof *ends);
    uint32_t *types = pt_arena_alloc(&cmd->memory, edges.count, sizeof *types);
    if (!ends || !types) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < edges.count; i++)
        err = pt_error_prefix(find_excluded(cmd, edges.items[i], &ends[i], &ends[edges.count + i], &types[i]),
                              "--exclude %s", edges.items[i]);
    return err ? err
               : pontis_options_exclude_edges(cmd->options, ends, ends + edges.count, types, edges.count);
}

static pontis_error *set_cutoffs(pt_command_context *cmd, size_t ids_per_row) {
    const size_t rows = cmd->ids.count / ids_per_row;
    pt_text_list texts = {0};
    int64_t *times = pt_arena_alloc(&cmd->memory, rows, sizeof *times);
    if (!times) return pt_out_of_memory();
    pontis_error *err = pt_select_names(cmd->settings.before, &cmd->memory, &texts);
    if (err) return err;
    if (texts.count != 1 && texts.count != rows)
        return PT_ERROR(PT_EINVAL, "--before takes one time or %zu, not %zu", rows, texts.count);
    for (size_t row = 0; !err && row < rows; row++)
        err = pt_parse_edge_time(cmd->graph->manifest, texts.items[texts.count == 1 ? 0 : row], &times[row]);
    if (err) return pt_error_prefix(err, "--before");
    return pontis_options_set_cutoffs(cmd->options, times, cmd->node_count / ids_per_row);
}

pontis_error *pt_command_begin(pt_command_context *cmd, size_t ids_per_row) {
    pontis_error *err = pontis_result_new(&cmd->found);
    if (!err) err = pontis_result_new(&cmd->answer);
    if (!err) err = pontis_result_new(&cmd->more);
    if (!err) err = pontis_result_new(&cmd->names);
    if (!err && cmd->ids.count) err = find_ids(cmd);
    if (!err && cmd->settings.exclude.count) err = set_excluded(cmd);
    if (!err) err = pt_parameters_bind_all(cmd->options, cmd->settings.parameter);
    if (!err && cmd->settings.before) err = set_cutoffs(cmd, ids_per_row);
    return err;
}

static pontis_error *check_ids(const pt_command_context *cmd) {
    size_t unknown = 0, first = 0;
    for (size_t row = 0; cmd->nodes && row < cmd->ids.count; row++)
        if (!is_known(cmd, row) && !unknown++) first = row;
    if (!unknown) return NULL;
    const char *id = cmd->ids.items[first];
    const pt_schema *schema = &cmd->graph->manifest->schema;
    if (schema->id_space_per_type && !strchr(id, ':'))
        return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\": each type has its own ids, as in %s:%s",
                        id, schema->types[PT_NODES][0].name, id);
    if (unknown == 1) return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\"", id);
    return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\", nor %zu more of these ids", id, unknown - 1);
}

pontis_error *pt_command_end(pt_command_context *cmd) {
    pontis_error *err = pt_records_finish(&cmd->records);
    if (!err) err = check_ids(cmd);
    pontis_result_free(cmd->names);
    pontis_result_free(cmd->more);
    pontis_result_free(cmd->answer);
    pontis_result_free(cmd->found);
    pt_arena_free(&cmd->memory);
    return err;
}

pontis_error *pt_command_fetch_names(pt_command_context *cmd, const uint64_t *nodes, size_t count) {
    return pontis_node_ids(cmd->graph, nodes, count, cmd->names);
}

const char *pt_command_name(const pt_command_context *cmd, size_t index) {
    return (const char *)pontis_result_values(cmd->names) + pontis_result_offsets(cmd->names)[index];
}

pontis_error *pt_command_fetch_end_names(pt_command_context *cmd) {
    const size_t count = pontis_result_items(cmd->answer), bytes = count * sizeof(uint64_t);
    pt_buffer ends = {0};
    pontis_error *err = pt_buffer_append(&ends, pontis_result_sources(cmd->answer), bytes);
    if (!err) err = pt_buffer_append(&ends, pontis_result_nodes(cmd->answer), bytes);
    if (!err) err = pt_command_fetch_names(cmd, ends.data, 2 * count);
    pt_buffer_free(&ends);
    return err;
}

pontis_error *pt_command_each_id(pt_command_context *cmd, pt_describe_id *describe) {
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < cmd->ids.count; row++) {
        const bool known = is_known(cmd, row);
        if (known && !describe) continue;
        pt_json_writer *json = pt_record_begin(&cmd->records);
        pt_json_string(json, "id", cmd->ids.items[row]);
        if (known)
            describe(cmd, row, json);
        else
            pt_json_string(json, "error", "unknown id");
        err = pt_record_end(&cmd->records);
    }
    return err;
}

pontis_error *pt_command_require_ids(pt_command_context *cmd) {
    pontis_error *err = pt_command_each_id(cmd, NULL);
    return err ? err : check_ids(cmd);
}
