#include "trainer/inputs/columns.h"

#include <xxhash.h>

#include "client/core/graph.h"
#include "sampler/index.h"
#include "trainer/options/query_options.h"

#define SAMPLE_SIZE 16384
#define LEAST_USES 5 /* of a category, on average */

size_t pt_node_column(const pontis_graph *graph, uint32_t type, const char *name) {
    const pt_named_columns named = pt_schema_columns_named(&graph->manifest->schema, PT_NODES, name);
    for (size_t i = 0; i < named.count; i++)
        if (pontis_feature_type(graph, named.numbers[i]) == type) return named.numbers[i];
    return PT_NO_COLUMN;
}

static pontis_error *sample_column(pontis_graph *graph, const char *name, pontis_result *values) {
    pt_buffer types = {0};
    pontis_options *options = NULL;
    pontis_result *nodes = NULL;
    pontis_error *err = pontis_result_new(&nodes);
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_NODES); type++)
        if (pt_node_column(graph, type, name) != PT_NO_COLUMN)
            err = pt_type_list_add(&types, pontis_type_name(graph, PONTIS_NODES, type));
    if (!err) err = pt_options_from((pt_named_value[]){{"node_types", types.data}, {0}}, &options);
    if (!err) err = pontis_pass_read(graph, PONTIS_NODES, 0, SAMPLE_SIZE, 0, options, nodes);
    if (!err)
        err = pontis_features(graph, PONTIS_NODES, name, pontis_result_nodes(nodes),
                              pontis_result_rows(nodes), values);
    pontis_result_free(nodes);
    pontis_options_free(options);
    pt_buffer_free(&types);
    return err;
}

pontis_error *pt_column_repeats(pontis_graph *graph, size_t feature, bool *out) {
    const size_t item = pontis_feature_storage(graph, feature) == PONTIS_BYTES ? 1 : sizeof(int64_t);
    uint64_t hashes[SAMPLE_SIZE];
    size_t count = 0, distinct = 0;
    pontis_result *values = NULL;
    pontis_error *err = pontis_result_new(&values);
    if (!err) err = sample_column(graph, pontis_feature_name(graph, feature), values);
    const size_t rows = err ? 0 : pontis_result_rows(values);
    for (size_t i = 0; i < rows; i++) {
        const uint64_t *bounds = pontis_result_offsets(values) + i;
        if (pontis_result_status(values)[i] == PONTIS_ROW_OK && bounds[0] < bounds[1])
            hashes[count++] = XXH3_64bits((const char *)pontis_result_values(values) + bounds[0] * item,
                                          (bounds[1] - bounds[0]) * item);
    }
    qsort(hashes, count, sizeof *hashes, pt_compare_handles);
    for (size_t i = 0; i < count; i++) distinct += !i || hashes[i] != hashes[i - 1];
    *out = distinct + (count < rows) > 1 && distinct * LEAST_USES <= count;
    pontis_result_free(values);
    return err;
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

pontis_error *pt_names_split(pt_arena *arena, const char *option, const char *text, pt_text_list *out) {
    char *rest = pt_arena_strdup(arena, text);
    const size_t most = strlen(text) / 2 + 1;
    const char **sorted = (const char **)pt_arena_alloc(arena, most, sizeof *sorted);
    *out = (pt_text_list){pt_arena_alloc(arena, most, sizeof *out->items), 0};
    if (!rest || !sorted || !out->items) return pt_out_of_memory();
    for (; rest; out->count++) {
        const char *name = strsep(&rest, ",");
        if (!*name) return PT_ERROR(PT_EINVAL, "%s has an empty name: \"%s\"", option, text);
        sorted[out->count] = out->items[out->count] = name;
    }
    qsort((void *)sorted, out->count, sizeof *sorted, compare_texts);
    for (size_t i = 1; i < out->count; i++)
        if (!strcmp(sorted[i - 1], sorted[i]))
            return PT_ERROR(PT_EINVAL, "%s names \"%s\" twice", option, sorted[i]);
    return NULL;
}
