#include <string.h>

#include "common/log.h"
#include "trainer/inputs.h"

static const char *const kind_names[] = {
    [PONTIS_INT64] = "int64 values",   [PONTIS_CATEGORY] = "categories",
    [PONTIS_ID_LIST] = "lists of ids", [PONTIS_FLOAT_LIST] = "lists of unequal length",
    [PONTIS_BYTES] = "text",
};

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

/* Gives the width of a column that can be an input, or else the reason why it cannot. */
static pontis_error *measure_column(const pontis_graph *graph, const char *name, size_t *width) {
    const size_t first = first_column(graph, name);
    if (is_reserved(name)) return PT_ERROR(PT_EINVAL, "that name is reserved");
    if (first == PT_NO_COLUMN) return PT_ERROR(PT_EINVAL, "no node has it");
    if (strchr(name, ',')) return PT_ERROR(PT_EINVAL, "its name has a comma");
    *width = pontis_feature_width(graph, first);
    for (uint32_t type = 0; type < pontis_type_count(graph, PONTIS_NODES); type++) {
        const size_t column = pt_node_column(graph, type, name);
        if (column == PT_NO_COLUMN) continue;
        const pontis_feature_kind kind = pontis_feature_storage(graph, column);
        if (kind != PONTIS_DENSE)
            return PT_ERROR(PT_EINVAL, "it holds %s, and only dense numbers can be inputs", kind_names[kind]);
        if (pontis_feature_width(graph, column) != *width)
            return PT_ERROR(PT_EINVAL, "its width differs between node types");
    }
    return NULL;
}

/* Chosen unasked, a column must be there for whichever node a batch may reach. */
static pontis_error *require_on_every_type(const pontis_graph *graph, const char *name) {
    for (uint32_t type = 0; type < pontis_type_count(graph, PONTIS_NODES); type++)
        if (pt_node_column(graph, type, name) == PT_NO_COLUMN &&
            pontis_graph_count(graph, PONTIS_NODES, type, PONTIS_SPLIT_ANY))
            return PT_ERROR(PT_EINVAL, "nodes of type \"%s\" lack it",
                            pontis_type_name(graph, PONTIS_NODES, type));
    return NULL;
}

static pontis_error *choose_features(const pontis_graph *graph, pt_settings *settings) {
    pt_buffer chosen = {0};
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < pontis_feature_count(graph); f++) {
        const char *name = pontis_feature_name(graph, f);
        if (is_reserved(name) || first_column(graph, name) != f) continue;
        size_t width = 0;
        pontis_error *unfit = measure_column(graph, name, &width);
        if (!unfit) unfit = require_on_every_type(graph, name);
        if (unfit)
            pt_log(PT_LOG_WARNING, "not using the column \"%s\": %s", name, unfit->message);
        else
            err = pt_names_add(&chosen, name);
        pt_error_free(unfit);
    }
    if (!err && !chosen.size)
        err = PT_ERROR(PT_EDATA, "the model has no input: it needs a column of numbers that every node has");
    if (!err) err = pt_options_set(&settings->model_options, "features", chosen.data);
    pt_buffer_free(&chosen);
    return err;
}

pontis_error *pt_inputs_choose(pt_inputs *inputs, const pontis_graph *graph, pt_settings *settings) {
    inputs->normalize = settings->normalize_features;
    pontis_error *err = settings->features ? NULL : choose_features(graph, settings);
    if (!err) err = pt_names_split(&inputs->memory, "--features", settings->features, &inputs->names);
    if (err) return err;
    inputs->widths = pt_arena_alloc(&inputs->memory, inputs->names.count, sizeof *inputs->widths);
    if (!inputs->widths) return pt_out_of_memory();
    for (size_t i = 0; !err && i < inputs->names.count; i++) {
        const char *name = inputs->names.items[i];
        err = pt_error_prefix(measure_column(graph, name, &inputs->widths[i]), "cannot use the column \"%s\"",
                              name);
        if (!err)
            err = pt_buffer_printf(&inputs->summary, "%s%s (%zu)", i ? ", " : "", name, inputs->widths[i]);
        inputs->width += inputs->widths[i];
    }
    return err;
}

void pt_inputs_free(pt_inputs *inputs) {
    pt_buffer_free(&inputs->summary);
    pt_arena_free(&inputs->memory);
}
