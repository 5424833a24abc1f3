#include "trainer/inputs/columns.h"

#include <stdlib.h>
#include <string.h>

#include "client/core/graph.h"

size_t pt_node_column(const pontis_graph *graph, uint32_t type, const char *name) {
    const pt_named_columns named = pt_schema_columns_named(&graph->manifest->schema, PT_NODES, name);
    for (size_t i = 0; i < named.count; i++)
        if (pontis_feature_type(graph, named.numbers[i]) == type) return named.numbers[i];
    return PT_NO_COLUMN;
}

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

pontis_error *pt_names_split(pt_arena *arena, const char *option, const char *text, pt_text_list *out) {
    char *rest = pt_arena_text(arena, text, strlen(text));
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

pontis_error *pt_names_append(pt_buffer *text, const char *name) {
    return pt_buffer_printf(text, "%s%s", text->size ? "," : "", name);
}
