#include "tools/query/query.h"

#include <stdlib.h>

#include "graph_engine/format/schema.h"

static bool is_known(const pt_query *query, size_t row) {
    return pontis_result_status(query->found)[row] == PONTIS_ROW_OK;
}

static pontis_error *find_ids(pt_query *query) {
    const size_t count = query->ids.count;
    pontis_error *err = pontis_find_nodes(query->graph, query->ids.items, count, query->found);
    if (err) return err;
    size_t stand_in = 0;
    while (stand_in < count && !is_known(query, stand_in)) stand_in++;
    query->nodes = calloc(count, sizeof *query->nodes);
    if (!query->nodes) return pt_out_of_memory();
    query->node_count = stand_in < count ? count : 0;
    for (size_t row = 0; row < query->node_count; row++)
        query->nodes[row] = pontis_result_nodes(query->found)[is_known(query, row) ? row : stand_in];
    return NULL;
}

pontis_error *pt_query_begin(pt_query *query) {
    pontis_error *err = pontis_result_new(&query->found);
    if (!err) err = pontis_result_new(&query->answer);
    if (!err) err = pontis_result_new(&query->names);
    if (!err && query->ids.count) err = find_ids(query);
    return err;
}

static pontis_error *check_ids(const pt_query *query) {
    size_t unknown = 0, first = 0;
    for (size_t row = 0; query->nodes && row < query->ids.count; row++)
        if (!is_known(query, row) && !unknown++) first = row;
    if (!unknown) return NULL;
    const char *id = query->ids.items[first];
    if (unknown == 1) return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\"", id);
    return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\", nor %zu more of these ids", id, unknown - 1);
}

pontis_error *pt_query_end(pt_query *query) {
    pontis_error *err = pt_records_finish(&query->records);
    if (!err) err = check_ids(query);
    pontis_result_free(query->names);
    pontis_result_free(query->answer);
    pontis_result_free(query->found);
    free(query->nodes);
    return err;
}

pontis_error *pt_query_fetch_names(pt_query *query, const uint64_t *nodes, size_t count) {
    return pontis_node_ids(query->graph, nodes, count, query->names);
}

const char *pt_query_name(const pt_query *query, size_t index) {
    return (const char *)pontis_result_values(query->names) + pontis_result_offsets(query->names)[index];
}

pontis_error *pt_query_each_id(pt_query *query, const void *context,
                               void (*describe)(const pt_query *query, const void *context, size_t row,
                                                pt_json_writer *json)) {
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < query->ids.count; row++) {
        const bool known = is_known(query, row);
        if (known && !describe) continue;
        pt_json_writer *json = pt_record_begin(&query->records);
        pt_json_string(json, "id", query->ids.items[row]);
        if (known)
            describe(query, context, row, json);
        else
            pt_json_string(json, "error", "unknown id");
        err = pt_record_end(&query->records);
    }
    return err;
}

pontis_error *pt_query_require_ids(pt_query *query) {
    pontis_error *err = pt_query_each_id(query, NULL, NULL);
    return err ? err : check_ids(query);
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
