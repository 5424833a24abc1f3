/* Which columns can be inputs. */
#include <string.h>

#include "common/base/log.h"
#include "trainer/inputs/layouts.h"

const char *pt_input_kind_name(pontis_feature_kind kind) {
    static const char *const names[] = {
        [PONTIS_DENSE] = "dense numbers",
        [PONTIS_INT64] = "int64 values",
        [PONTIS_CATEGORY] = "categories",
        [PONTIS_ID_LIST] = "id lists",
        [PONTIS_FLOAT_LIST] = "lists of unequal length",
        [PONTIS_BYTES] = "text",
    };
    return names[kind];
}

static bool is_reserved(const char *name) {
    return !strcmp(name, "label") || !strcmp(name, "time");
}

/* The first feature of nodes that has this name, or PT_NO_COLUMN. */
static size_t first_column(const pontis_graph *graph, const char *name) {
    size_t first = PT_NO_COLUMN;
    for (uint32_t type = 0; first == PT_NO_COLUMN && type < pontis_type_count(graph, PONTIS_NODES); type++)
        first = pt_node_column(graph, type, name);
    return first;
}

/* A name has one kind on all types. */
pontis_error *pt_input_column_check(const pontis_graph *graph, const char *name) {
    const size_t first = first_column(graph, name);
    if (is_reserved(name)) return PT_ERROR(PT_EINVAL, "that name is reserved");
    if (first == PT_NO_COLUMN) return PT_ERROR(PT_EINVAL, "no node has it");
    if (strchr(name, ',')) return PT_ERROR(PT_EINVAL, "its name has a comma");
    const pontis_feature_kind kind = pontis_feature_storage(graph, first);
    if (kind == PONTIS_DENSE || kind == PONTIS_CATEGORY || kind == PONTIS_ID_LIST) return NULL;
    return PT_ERROR(PT_EINVAL, "it holds %s, and only dense numbers, categories and id lists can be inputs",
                    pt_input_kind_name(kind));
}

pontis_error *pt_features_choose(const pontis_graph *graph, pt_settings *settings) {
    pt_buffer chosen = {0};
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < pontis_feature_count(graph); f++) {
        const char *name = pontis_feature_name(graph, f);
        if (is_reserved(name) || first_column(graph, name) != f) continue;
        pontis_error *unfit = pt_input_column_check(graph, name);
        if (unfit)
            pt_log(PT_LOG_WARNING, "not using the column \"%s\": %s", name, unfit->message);
        else
            err = pt_names_append(&chosen, name);
        pt_error_free(unfit);
    }
    if (!err && chosen.size) err = pt_options_set(&settings->model_options, "features", chosen.data);
    pt_buffer_free(&chosen);
    return err;
}
