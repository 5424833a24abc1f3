#include "trainer/export/node_set.h"

#include "sampler/relabel.h"
#include "trainer/export/fields.h"
#include "trainer/options/query_options.h"

#define IDS_AT_ONCE 4096
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

pontis_error *pt_every_node(pontis_graph *graph, pt_node_set *out) {
    *out = (pt_node_set){0};
    pontis_error *err = pt_live_nodes_find(graph, &out->all);
    out->count = out->all.count;
    return err;
}

pontis_error *pt_nodes_of_types(const pontis_graph *graph, const char *types, pt_node_set *out) {
    *out = (pt_node_set){0};
    pontis_error *err =
        pt_options_from((pt_named_value[]){{"node_types", types}, {"shuffle", "false"}, {0}}, &out->pass);
    if (!err) err = pontis_pass_length(graph, PONTIS_NODES, out->pass, &out->count);
    return pt_error_prefix(err, "--export_types");
}

/* Gives the distinct nodes in rising order, and where each of `nodes` is among them. */
static pontis_error *find_distinct(const pt_buffer *nodes, const pontis_graph *graph, pt_buffer *distinct,
                                   pt_buffer *places) {
    const size_t count = nodes->size / sizeof(uint64_t);
    pt_relabel_scratch scratch = {0};
    pontis_error *err = pt_buffer_resize(places, count, sizeof(uint32_t));
    if (!err)
        err =
            pt_relabel(distinct, nodes->data, count, pontis_graph_node_limit(graph), &scratch, places->data);
    pt_relabel_scratch_free(&scratch);
    return err;
}

pontis_error *pt_node_set_sort(pt_node_set *set, const pontis_graph *graph) {
    pt_buffer sorted = {0}, places = {0};
    pontis_error *err = find_distinct(&set->listed, graph, &sorted, &places);
    pt_buffer_free(&places);
    pt_buffer_free(&set->listed);
    *set = (pt_node_set){sorted.size / sizeof(uint64_t), .listed = sorted};
    return err;
}

static pontis_error *drop_repeats(pt_node_set *set, const pontis_graph *graph) {
    pt_buffer distinct = {0}, places = {0};
    pontis_error *err = find_distinct(&set->listed, graph, &distinct, &places);
    for (size_t i = 0; !err && i < places.size / sizeof(uint32_t); i++) {
        uint64_t *untaken = (uint64_t *)distinct.data + ((const uint32_t *)places.data)[i];
        if (*untaken != PONTIS_NO_HANDLE) ((uint64_t *)set->listed.data)[set->count++] = *untaken;
        *untaken = PONTIS_NO_HANDLE;
    }
    set->listed.size = set->count * sizeof(uint64_t);
    pt_buffer_free(&distinct);
    pt_buffer_free(&places);
    return err;
}

typedef struct {
    pt_lines lines;
    pt_buffer names, starts;
    pontis_result *found;
} id_file;

static pontis_error *add_some_ids(id_file *file, pontis_graph *graph, pt_buffer *nodes) {
    uint64_t numbers[IDS_AT_ONCE];
    const char *line = NULL;
    size_t count = 0, length = 0;
    pontis_error *err = NULL;
    file->names.size = 0;
    while (!err && count < IDS_AT_ONCE && pt_lines_take(&file->lines, &line, &length)) {
        if (!length) continue;
        numbers[count++] = file->lines.number;
        err = pt_error_prefix(pt_field_read(line, length, &file->names), "line %" PRIu64, file->lines.number);
    }
    if (!err) err = pt_fields_list(&file->names, &file->starts);
    const char *const *ids = (const char *const *)file->starts.data;
    if (err || !count) return err;
    err = pontis_find_nodes(graph, ids, count, file->found);
    for (size_t i = 0; !err && i < count; i++)
        if (pontis_result_status(file->found)[i] != PONTIS_ROW_OK)
            err = PT_ERROR(PT_ENOTFOUND, "line %" PRIu64 ": the graph has no node \"%.200s\"", numbers[i],
                           ids[i]);
    return err ? err : pt_buffer_append(nodes, pontis_result_nodes(file->found), count * sizeof(uint64_t));
}

pontis_error *pt_nodes_of_id_file(pontis_graph *graph, const char *path, pt_node_set *out) {
    *out = (pt_node_set){0};
    id_file file = {0};
    pontis_error *err = pt_lines_open(path, &file.lines);
    if (!err) err = pontis_result_new(&file.found);
    const size_t mark = strlen(BYTE_ORDER_MARK);
    if (!err && pt_input_size(file.lines.input) >= mark && !memcmp(file.lines.next, BYTE_ORDER_MARK, mark))
        file.lines.next += mark;
    while (!err && file.lines.next != file.lines.end)
        err = pt_error_prefix(add_some_ids(&file, graph, &out->listed), "%s", path);
    if (!err && !out->listed.size) err = PT_ERROR(PT_EDATA, "%s holds no id", path);
    pontis_result_free(file.found);
    pt_buffer_free(&file.starts);
    pt_buffer_free(&file.names);
    pt_lines_close(&file.lines);
    return err ? err : drop_repeats(out, graph);
}

void pt_node_set_free(pt_node_set *set) {
    pt_buffer_free(&set->listed);
    pontis_options_free(set->pass);
    pt_live_nodes_free(&set->all);
    *set = (pt_node_set){0};
}

pontis_error *pt_node_set_read(const pt_node_set *set, pontis_graph *graph, uint64_t first, size_t count,
                               pontis_result *scratch, pt_buffer *out) {
    out->size = 0;
    pontis_error *err = pt_buffer_resize(out, count, sizeof(uint64_t));
    if (!err && set->pass) err = pontis_pass_read(graph, PONTIS_NODES, first, count, 0, set->pass, scratch);
    const uint64_t *listed = set->listed.size ? (const uint64_t *)set->listed.data + first : NULL;
    if (set->pass) listed = pontis_result_nodes(scratch);
    if (!err && !listed) pt_live_nodes_read(&set->all, first, count, out->data);
    if (!err && listed && count) memcpy(out->data, listed, count * sizeof *listed);
    return err;
}

uint64_t pt_node_set_position(const pt_node_set *set, uint64_t node) {
    if (!set->listed.size) return pt_live_node_position(&set->all, node);
    const uint64_t *listed = set->listed.data;
    uint64_t first = 0;
    for (uint64_t count = set->count; count > 1; count -= count / 2)
        first += listed[first + count / 2] <= node ? count / 2 : 0;
    return first;
}
