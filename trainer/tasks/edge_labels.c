#include "trainer/tasks/edge_labels.h"

#include <strings.h>

#define SAMPLE_SIZE 4096

static bool means_no(const char *name) {
    static const char *const words[] = {"false", "f", "no", "n", "neg", "negative"};
    double number = 0;
    bool found = pt_parse_double(name, &number) && (number == 0 || number == -1);
    for (size_t i = 0; i < PT_COUNT(words); i++) found |= !strcasecmp(name, words[i]);
    return found;
}

/* Values have no list of classes, so a sample says whether they are only 1 and 0 or -1. */
static pontis_error *values_mean_no(const pt_model *model, size_t feature, bool *out) {
    pontis_graph *graph = model->graph;
    pontis_result *edges = model->read, *labels = model->scratch;
    pontis_options *options = NULL;
    pontis_error *err = pontis_options_new(&options);
    if (!err) err = pt_options_set_type(options, graph, PONTIS_EDGES, pontis_feature_type(graph, feature));
    if (!err) err = pontis_pass_read(graph, PONTIS_EDGES, 0, SAMPLE_SIZE, 0, options, edges);
    if (!err)
        err = pontis_features(graph, PONTIS_EDGES, PT_LABEL_COLUMN, pontis_result_edges(edges),
                              pontis_result_rows(edges), labels);
    bool has_no = false, has_others = false;
    for (size_t i = 0; !err && i < pontis_result_rows(labels); i++) {
        if (pontis_result_status(labels)[i] != PONTIS_ROW_OK) continue;
        const float value = ((const float *)pontis_result_values(labels))[pontis_result_offsets(labels)[i]];
        has_no |= value == 0 || value == -1;
        has_others |= value != 0 && value != -1 && value != 1;
    }
    *out = has_no && !has_others;
    pontis_options_free(options);
    return err;
}

/* Labels of more than two values, such as ratings, describe links. */
static pontis_error *labels_mean_no(const pt_model *model, size_t feature, bool *out) {
    const pontis_graph *graph = model->graph;
    const size_t classes = pontis_feature_class_count(graph, feature);
    for (size_t c = 0; classes <= 2 && c < classes; c++)
        *out |= means_no(pontis_feature_class_name(graph, feature, c));
    return !classes && pontis_feature_width(graph, feature) == 1 ? values_mean_no(model, feature, out) : NULL;
}

/* An encoder's edges that only carry messages may have any labels. */
static bool is_learned(const pt_text_list *types, const char *name) {
    bool found = !types->count;
    for (size_t i = 0; i < types->count; i++) found |= !strcmp(types->items[i], name);
    return found;
}

pontis_error *pt_edge_labels_check(const pt_model *model) {
    if (model->task->predict || (model->saved && !model->is_warm_start)) return NULL;
    const pt_settings *settings = model->settings;
    pontis_graph *graph = model->graph;
    pt_arena memory = {0};
    pt_text_list types = {0};
    pontis_error *err = pt_select_names(
        strcmp(settings->task, "link") ? settings->edge_types : settings->target_edge_type, &memory, &types);
    for (size_t f = 0; !err && f < pontis_feature_count(graph); f++) {
        if (pontis_feature_entity(graph, f) != PONTIS_EDGES || !pontis_feature_label_kind(graph, f)) continue;
        const char *type = pontis_type_name(graph, PONTIS_EDGES, pontis_feature_type(graph, f));
        bool is_ambiguous = false;
        if (is_learned(&types, type)) err = labels_mean_no(model, f, &is_ambiguous);
        if (!err && is_ambiguous)
            err = PT_ERROR(
                PT_EDATA,
                "the \"%s\" edges have a yes-or-no label, and every one would be learned as a link. To "
                "predict that label, use --task edge. If "
                "the rows labelled 0 or no are not links, leave them out of the table, or run "
                "graph_partition with --column label:type and name the links' type with --target_edge_type "
                "and --edge_types. If all are links, run graph_partition with --column label:skip",
                type);
    }
    pt_arena_free(&memory);
    return err;
}
