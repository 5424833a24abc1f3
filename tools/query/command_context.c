#include "tools/query/command_context.h"

#include <stdlib.h>
#include <string.h>

#include "client/core/graph.h"

static bool is_known(const pt_command_context *inquiry, size_t row) {
    return pontis_result_status(inquiry->found)[row] == PONTIS_ROW_OK;
}

static pontis_error *find_ids(pt_command_context *inquiry) {
    const size_t count = inquiry->ids.count;
    pontis_error *err = pontis_find_nodes(inquiry->graph, inquiry->ids.items, count, inquiry->found);
    if (err) return err;
    size_t stand_in = 0;
    while (stand_in < count && !is_known(inquiry, stand_in)) stand_in++;
    inquiry->nodes = calloc(count, sizeof *inquiry->nodes);
    if (!inquiry->nodes) return pt_out_of_memory();
    inquiry->node_count = stand_in < count ? count : 0;
    for (size_t row = 0; row < inquiry->node_count; row++)
        inquiry->nodes[row] = pontis_result_nodes(inquiry->found)[is_known(inquiry, row) ? row : stand_in];
    return NULL;
}

pontis_error *pt_command_begin(pt_command_context *inquiry) {
    pontis_error *err = pontis_result_new(&inquiry->found);
    if (!err) err = pontis_result_new(&inquiry->answer);
    if (!err) err = pontis_result_new(&inquiry->more);
    if (!err) err = pontis_result_new(&inquiry->names);
    if (!err && inquiry->ids.count) err = find_ids(inquiry);
    return err;
}

static pontis_error *check_ids(const pt_command_context *inquiry) {
    size_t unknown = 0, first = 0;
    for (size_t row = 0; inquiry->nodes && row < inquiry->ids.count; row++)
        if (!is_known(inquiry, row) && !unknown++) first = row;
    if (!unknown) return NULL;
    const char *id = inquiry->ids.items[first];
    const pt_schema *schema = &inquiry->graph->manifest->schema;
    if (schema->id_space_per_type && !strchr(id, ':'))
        return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\": each type has its own ids, as in %s:%s",
                        id, schema->types[PT_NODES][0].name, id);
    if (unknown == 1) return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\"", id);
    return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\", nor %zu more of these ids", id, unknown - 1);
}

pontis_error *pt_command_end(pt_command_context *inquiry) {
    pontis_error *err = pt_records_finish(&inquiry->records);
    if (!err) err = check_ids(inquiry);
    pontis_result_free(inquiry->names);
    pontis_result_free(inquiry->more);
    pontis_result_free(inquiry->answer);
    pontis_result_free(inquiry->found);
    free(inquiry->nodes);
    return err;
}

pontis_error *pt_command_fetch_names(pt_command_context *inquiry, const uint64_t *nodes, size_t count) {
    return pontis_node_ids(inquiry->graph, nodes, count, inquiry->names);
}

const char *pt_command_name(const pt_command_context *inquiry, size_t index) {
    return (const char *)pontis_result_values(inquiry->names) + pontis_result_offsets(inquiry->names)[index];
}

pontis_error *pt_command_each_id(pt_command_context *inquiry, const void *context,
                                 void (*describe)(const pt_command_context *inquiry, const void *context,
                                                  size_t row, pt_json_writer *json)) {
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < inquiry->ids.count; row++) {
        const bool known = is_known(inquiry, row);
        if (known && !describe) continue;
        pt_json_writer *json = pt_record_begin(&inquiry->records);
        pt_json_string(json, "id", inquiry->ids.items[row]);
        if (known)
            describe(inquiry, context, row, json);
        else
            pt_json_string(json, "error", "unknown id");
        err = pt_record_end(&inquiry->records);
    }
    return err;
}

pontis_error *pt_command_require_ids(pt_command_context *inquiry) {
    pontis_error *err = pt_command_each_id(inquiry, NULL, NULL);
    return err ? err : check_ids(inquiry);
}

void pt_write_edge_time(pt_json_writer *json, const char *key, int64_t time) {
    if (time == PT_NO_TIME)
        pt_json_null(json, key);
    else
        pt_json_i64(json, key, time);
}

void pt_write_u64_text(pt_json_writer *json, const char *key, uint64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    pt_json_string(json, key, digits);
}
