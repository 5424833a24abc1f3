/* An earlier model's dense variables in a trainer that may have gained classes, node types or relations. */
#include <string.h>

#include "common/base/log.h"
#include "trainer/checkpoint/saved_model.h"
#include "trainer/models/relations.h"

typedef struct {
    pt_trainer *trainer;
    size_t earlier_outputs;
    pt_relation_matches relations;
    size_t copied; /* values */
} copying;

/* Those of rgcn.c. */
static bool has_a_row_a_relation(const copying *copy, const pt_variable *variable) {
    return copy->trainer->model->has_relations &&
           (!strcmp(variable->name, "relations") || !strcmp(variable->name, "mix"));
}

/* Where the columns count classes, they are runs of all the classes, and new ones come last in each. */
static pontis_error *copy_variable(copying *copy, const pt_variable *from, const char *values) {
    const pt_weights *weights = &copy->trainer->weights;
    const pt_variable *to = pt_weights_find(weights, from->name, from->layer);
    if (!to) return PT_ERROR(PT_EMISMATCH, "its variable %s has no place in this model", from->name);
    const bool by_relation = has_a_row_a_relation(copy, to), by_class = from->cols != to->cols;
    const size_t from_run = by_class ? copy->earlier_outputs : to->cols,
                 to_run = by_class ? copy->trainer->objective.outputs : to->cols;
    const size_t runs = to_run ? to->cols / to_run : 0;
    if (from->rows != (by_relation ? copy->relations.earlier_count : to->rows) || from_run > to_run ||
        from->cols != runs * from_run || to->cols != runs * to_run)
        return PT_ERROR(PT_EMISMATCH, "its variable %s is %zu by %zu, and this graph calls for %zu by %zu",
                        from->name, from->rows, from->cols, to->rows, to->cols);
    for (size_t i = 0; i < to->rows; i++) {
        const size_t row = by_relation ? copy->relations.places[i] : i;
        for (size_t run = 0; row < from->rows && run < runs; run++, copy->copied += from_run)
            memcpy(weights->values + to->offset + i * to->cols + run * to_run,
                   values + (row * from->cols + run * from_run) * sizeof(float), from_run * sizeof(float));
    }
    return NULL;
}

static pontis_error *copy_variables(copying *copy, const pt_saved_model *earlier) {
    pontis_error *err = NULL;
    size_t count = 0, offset = 0;
    yajl_val *variables = pt_json_get_array(earlier->description, "variables", &count, &err);
    for (size_t i = 0; !err && i < count; i++) {
        pt_variable from = {.name = pt_json_get_string(variables[i], "name", &err)};
        from.layer = pt_json_get_u64(variables[i], "layer", UINT32_MAX, &err);
        from.rows = pt_json_get_u64(variables[i], "rows", UINT32_MAX, &err);
        from.cols = pt_json_get_u64(variables[i], "cols", UINT32_MAX, &err);
        if (!err && from.rows * from.cols > earlier->file.weight_count - offset)
            err = PT_ERROR(PT_EDATA, "its variables have more weights than the model's file");
        if (!err) err = copy_variable(copy, &from, earlier->file.weights + offset * sizeof(float));
        offset += from.rows * from.cols;
    }
    return err;
}

static void log_news(const copying *copy) {
    const pt_trainer *trainer = copy->trainer;
    size_t relations = 0;
    for (size_t i = 0; i < copy->relations.count; i++)
        relations += copy->relations.places[i] == copy->relations.earlier_count;
    pt_log(PT_LOG_INFO,
           "warm start: %s weights are kept and %s start fresh (new classes: %zu, new relations: %zu)",
           pt_count_text(copy->copied).text, pt_count_text(trainer->weights.size - copy->copied).text,
           trainer->objective.outputs - copy->earlier_outputs, relations);
}

pontis_error *pt_saved_model_copy_weights(const pt_saved_model *earlier, pt_trainer *trainer) {
    pontis_error *err = NULL;
    pt_arena memory = {0};
    copying copy = {trainer,
                    .earlier_outputs = pt_json_get_u64(earlier->description, "outputs", UINT32_MAX, &err)};
    if (trainer->model->has_relations) {
        yajl_val types = pt_json_find(pt_json_find(earlier->description, "options"), "edge_types");
        if (!err)
            err = pt_relations_match(trainer->settings->edge_types, YAJL_GET_STRING(types), &memory,
                                     &copy.relations);
    }
    if (!err) err = copy_variables(&copy, earlier);
    if (!err && !trainer->is_warm_start && copy.copied != trainer->weights.size)
        err = PT_ERROR(PT_EMISMATCH, "the model has %zu weights, and this graph calls for %zu", copy.copied,
                       trainer->weights.size);
    if (!err && trainer->is_warm_start && trainer->weights.size) log_news(&copy);
    pt_arena_free(&memory);
    return err;
}
