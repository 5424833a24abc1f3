#include "trainer/tasks/labels.h"

#include <stdatomic.h>

#include "client/queries/overlaps.h"
#include "common/base/log.h"
#include "graph_engine/format/schema.h"

typedef struct {
    size_t count;
    int32_t *outputs; /* of each of a type's classes; -1 if the model lacks it */
} class_map;

struct pt_label_map {
    bool has_several_types;
    uint32_t only_type; /* if not */
    class_map of_type[];
};

/* A type that has labels, and their column. */
typedef struct {
    uint32_t type;
    size_t column;
} labelled_type;

typedef struct {
    pontis_entity entity;
    labelled_type *items;
    size_t count;
    pt_buffer *names;
} labelled_types;

static const char *types_option(pontis_entity entity) {
    return entity == PONTIS_NODES ? "--node_types" : "--target_edge_type";
}

static bool names_classes(pontis_label_kind kind) {
    return kind == PONTIS_LABEL_CLASS || kind == PONTIS_LABEL_SET;
}

/* A trained model can be used where there are no labels. */
static pontis_error *add_type(pt_model *model, uint32_t type, labelled_types *types) {
    const pontis_graph *graph = model->graph;
    const pontis_entity entity = types->entity;
    const char *name = pontis_type_name(graph, entity, type);
    const size_t column = pt_type_column(graph, entity, type, PT_LABEL_COLUMN);
    if (column == PT_NO_COLUMN)
        return model->saved
                   ? NULL
                   : PT_ERROR(PT_EINVAL, "%ss of type \"%s\" have no labels", pt_entity_word(entity), name);
    types->items[types->count++] = (labelled_type){type, column};
    for (int split = PONTIS_SPLIT_NONE; split <= PONTIS_SPLIT_TEST; split++)
        model->objective.seeds[split] += pontis_graph_count(graph, entity, type, (pontis_split)split);
    return pt_type_list_add(types->names, name);
}

static pontis_error *add_types(pt_model *model, labelled_types *types) {
    const pontis_graph *graph = model->graph;
    const pontis_entity entity = types->entity;
    const char *named =
        entity == PONTIS_NODES ? model->settings->node_types : model->settings->target_edge_type;
    pt_text_list names = {0};
    pontis_error *err =
        named ? pt_names_split(&model->objective.memory, types_option(entity), named, &names) : NULL;
    for (size_t i = 0; !err && i < names.count; i++) {
        uint32_t type = 0;
        err = pontis_type_find(graph, entity, names.items[i], &type);
        if (!err) err = add_type(model, type, types);
    }
    for (uint32_t type = 0; !err && !named && type < pontis_type_count(graph, entity); type++)
        if (pt_type_column(graph, entity, type, PT_LABEL_COLUMN) != PT_NO_COLUMN &&
            (entity == PONTIS_NODES || !pt_is_added_reverse(graph, type)))
            err = add_type(model, type, types);
    if (!err && !types->count && !model->saved)
        err = PT_ERROR(
            PT_EDATA,
            "the graph has no labels: give its %s table a \"label\" column, or choose another --task%s",
            pt_entity_word(entity),
            entity == PONTIS_NODES && pt_first_column(graph, PONTIS_EDGES, PT_LABEL_COLUMN) != PT_NO_COLUMN
                ? ", such as --task edge"
                : "");
    return err;
}

static pontis_error *take_saved_outputs(pt_objective *objective, yajl_val saved) {
    pt_text_list *classes = &objective->classes;
    pontis_error *err = NULL;
    yajl_val *names = pt_json_get_array(saved, "classes", &classes->count, &err);
    objective->label_kind =
        (pontis_label_kind)pt_json_get_choice(saved, "labels", pt_label_kind_names, PT_LABEL_KINDS, &err);
    objective->outputs = pt_json_get_u64(saved, "outputs", PT_MAX_COLUMN_WIDTH, &err);
    classes->items =
        (const char **)pt_arena_alloc(&objective->memory, classes->count, sizeof *classes->items);
    if (!classes->items) return pt_error_first(err, pt_out_of_memory());
    const bool named = names_classes(objective->label_kind);
    bool whole =
        objective->label_kind && objective->outputs && classes->count == (named ? objective->outputs : 0);
    for (size_t c = 0; !err && whole && c < classes->count; c++) {
        const char *name = YAJL_GET_STRING(names[c]);
        whole = name && (classes->items[c] = pt_arena_strdup(&objective->memory, name));
    }
    return err || whole ? err : PT_ERROR(PT_EDATA, "the model's classes are damaged");
}

/* -1 if it is not there. The search begins at `from`, since a graph's classes and a model's are usually in
 * one order. */
static int32_t find_name(const pt_text_list *list, const char *name, size_t from) {
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[(from + i) % list->count], name)) return (int32_t)((from + i) % list->count);
    return -1;
}

/* The classes so far keep their outputs, and this column's others follow them. */
static pontis_error *add_new_classes(pt_objective *objective, const pontis_graph *graph, size_t label) {
    const pt_text_list saved = objective->classes;
    const size_t count = pontis_feature_class_count(graph, label);
    const char **names =
        (const char **)pt_arena_alloc(&objective->memory, saved.count + count, sizeof *names);
    if (!names) return pt_out_of_memory();
    for (size_t c = 0; c < saved.count; c++) names[c] = saved.items[c];
    for (size_t c = 0; c < count; c++) {
        const char *name = pontis_feature_class_name(graph, label, c);
        if (find_name(&saved, name, c) < 0) names[objective->outputs++] = name;
    }
    objective->classes = (pt_text_list){names, objective->outputs};
    return NULL;
}

/* Types whose labels have nothing in common are different tasks. One that merely lacks a class is not. */
static pontis_error *join_types(pt_objective *objective, const pontis_graph *graph,
                                const labelled_types *types) {
    const labelled_type *fullest = types->items, *end = types->items + types->count;
    for (const labelled_type *own = types->items; own < end; own++)
        if (pontis_feature_class_count(graph, own->column) >
            pontis_feature_class_count(graph, fullest->column))
            fullest = own;
    const size_t width = pontis_feature_width(graph, fullest->column);
    objective->label_kind = pontis_feature_label_kind(graph, fullest->column);
    pontis_error *err = add_new_classes(objective, graph, fullest->column);
    if (!names_classes(objective->label_kind)) objective->outputs = width;
    for (const labelled_type *own = types->items; !err && own < end; own++) {
        const size_t before = objective->outputs, classes = pontis_feature_class_count(graph, own->column);
        bool fits = pontis_feature_label_kind(graph, own->column) == objective->label_kind &&
                    pontis_feature_width(graph, own->column) == width;
        if (fits && classes) err = add_new_classes(objective, graph, own->column);
        fits &= !classes || objective->outputs - before < classes;
        if (!err && !fits)
            err =
                PT_ERROR(PT_EINVAL, "the labels of \"%s\" are not those of \"%s\": choose with %s",
                         pontis_type_name(graph, types->entity, own->type),
                         pontis_type_name(graph, types->entity, fullest->type), types_option(types->entity));
    }
    if (err || !names_classes(objective->label_kind) || objective->outputs >= 2) return err;
    return PT_ERROR(PT_EDATA, "the labels have fewer than two classes");
}

static pontis_error *match_classes(pt_objective *objective, const pontis_graph *graph, labelled_type type) {
    class_map *map = &objective->label_map->of_type[type.type];
    const size_t label = type.column;
    const pontis_label_kind kind = pontis_feature_label_kind(graph, label);
    if (kind != objective->label_kind ||
        (!objective->classes.count && pontis_feature_width(graph, label) != objective->outputs))
        return PT_ERROR(
            PT_EMISMATCH,
            "the model has %zu outputs for labels of the kind %s, which do not fit this graph's labels (%s)",
            objective->outputs, pt_label_kind_names[objective->label_kind], pt_label_kind_names[kind]);
    map->count = pontis_feature_class_count(graph, label);
    map->outputs = pt_arena_alloc(&objective->memory, map->count, sizeof(int32_t));
    if (!map->outputs) return pt_out_of_memory();
    size_t unknown = 0, example = 0;
    for (size_t c = 0, from = 0; c < map->count; c++) {
        map->outputs[c] = find_name(&objective->classes, pontis_feature_class_name(graph, label, c), from);
        if (map->outputs[c] >= 0)
            from = (size_t)map->outputs[c];
        else if (!unknown++)
            example = c;
    }
    if (unknown && unknown == map->count)
        return PT_ERROR(PT_EMISMATCH,
                        "the model has the class \"%s\" where this graph has \"%s\", and they share none",
                        objective->classes.items[0], pontis_feature_class_name(graph, label, 0));
    static atomic_size_t most_reported; /* a run that follows the updates comes here for each version */
    if (unknown <= most_reported) return NULL;
    most_reported = unknown;
    pt_log(PT_LOG_WARNING,
           "the model lacks %zu of this graph's classes, such as \"%s\": those labels count as missed",
           unknown, pontis_feature_class_name(graph, label, example));
    return NULL;
}

static pontis_error *add_trained_type(pt_objective *objective, const char *name) {
    pt_text_list *types = &objective->trained_types;
    if (!name) return PT_ERROR(PT_EDATA, "the model's node types are damaged");
    if (find_name(types, name, 0) >= 0) return NULL;
    types->items[types->count] = pt_arena_strdup(&objective->memory, name);
    return types->items[types->count++] ? NULL : pt_out_of_memory();
}

/* A model that does not list them is taken to be for the types that have labels here. */
static pontis_error *list_trained_types(pt_model *model, const labelled_types *types) {
    pt_objective *objective = &model->objective;
    yajl_val saved = pt_json_find(model->saved, PT_TRAINED_TYPES);
    const size_t count = YAJL_IS_ARRAY(saved) ? saved->u.array.len : 0;
    objective->trained_types.items =
        (const char **)pt_arena_alloc(&objective->memory, count + types->count, sizeof(char *));
    pontis_error *err = objective->trained_types.items ? NULL : pt_out_of_memory();
    for (size_t i = 0; !err && i < count; i++)
        err = add_trained_type(objective, YAJL_GET_STRING(saved->u.array.values[i]));
    for (size_t i = 0; !err && (!count || model->is_warm_start) && i < types->count; i++)
        err =
            add_trained_type(objective, pontis_type_name(model->graph, types->entity, types->items[i].type));
    return err;
}

bool pt_predicts_type(const pt_model *model, uint32_t type) {
    const pontis_entity entity = model->task->examples;
    const pt_text_list *trained = &model->objective.trained_types;
    /* A graph's only type often has no name of the user's. */
    const bool is_only_type = pontis_type_count(model->graph, entity) == 1 && !model->inputs.is_typed;
    return !trained->count || is_only_type ||
           find_name(trained, pontis_type_name(model->graph, entity, type), 0) >= 0;
}

static pontis_error *open_types(pt_model *model, pt_buffer *type_list) {
    pt_objective *objective = &model->objective;
    const pontis_graph *graph = model->graph;
    const uint32_t type_count = pontis_type_count(graph, model->task->examples);
    labelled_types types = {.entity = model->task->examples,
                            .items = pt_arena_alloc(&objective->memory, type_count, sizeof *types.items),
                            .names = type_list};
    struct pt_label_map *map =
        pt_arena_alloc(&objective->memory, 1, sizeof *map + type_count * sizeof(class_map));
    if (!types.items || !map) return pt_out_of_memory();
    objective->label_map = map;
    pontis_error *err = add_types(model, &types);
    if (!err)
        err =
            model->saved ? take_saved_outputs(objective, model->saved) : join_types(objective, graph, &types);
    for (size_t i = 0; !err && model->is_warm_start && objective->classes.count && i < types.count; i++)
        err = add_new_classes(objective, graph, types.items[i].column);
    for (size_t i = 0; !err && i < types.count; i++) err = match_classes(objective, graph, types.items[i]);
    map->has_several_types = types.count > 1;
    map->only_type = types.count ? types.items->type : 0;
    return err ? err : list_trained_types(model, &types);
}

pontis_error *pt_labels_open(pt_model *model) {
    const bool of_nodes = model->task->examples == PONTIS_NODES;
    pt_buffer types = {0};
    pontis_error *err = open_types(model, &types);
    for (size_t split = PONTIS_SPLIT_TRAIN; !err && split <= PONTIS_SPLIT_TEST; split++) {
        const pt_named_value selection[] = {{of_nodes ? "node_types" : "edge_types", types.data},
                                            {of_nodes ? "node_splits" : "edge_splits", pt_split_names[split]},
                                            {0}};
        err = types.size ? pt_model_select_pass(model, split, model->task->examples, selection)
                         : pt_model_options(model, selection, &model->objective.passes[split]);
    }
    pt_buffer_free(&types);
    return err;
}

pontis_error *pt_labels_fetch(pt_labels *labels, const pt_model *model, const uint64_t *handles,
                              size_t count) {
    const bool needs_types = model->objective.label_map->has_several_types;
    pontis_error *err = labels->values ? NULL : pontis_result_new(&labels->values);
    if (!err && needs_types && !labels->types) err = pontis_result_new(&labels->types);
    if (!err && needs_types)
        err = (model->task->examples == PONTIS_NODES ? pontis_describe_nodes : pontis_describe_edges)(
            model->graph, handles, count, labels->types);
    return err ? err
               : pontis_features(model->graph, model->task->examples, PT_LABEL_COLUMN, handles, count,
                                 labels->values);
}

void pt_labels_free(pt_labels *labels) {
    pontis_result_free(labels->values);
    pontis_result_free(labels->types);
}

int32_t pt_label_output(const pt_objective *objective, const pt_labels *labels, size_t row, uint64_t number) {
    const struct pt_label_map *all = objective->label_map;
    const class_map *map =
        &all->of_type[labels->types ? pontis_result_types(labels->types)[row] : all->only_type];
    return number < map->count ? map->outputs[number] : -1;
}

bool pt_label_targets(const pt_objective *objective, const pt_labels *labels, size_t row, float *targets,
                      uint64_t *unknown) {
    const uint64_t *offsets = pontis_result_offsets(labels->values);
    const void *values = pontis_result_values(labels->values);
    if (pontis_result_status(labels->values)[row] != PONTIS_ROW_OK) return false;
    if (!objective->classes.count) {
        memcpy(targets, (const float *)values + offsets[row], objective->outputs * sizeof *targets);
        return true;
    }
    memset(targets, 0, objective->outputs * sizeof *targets);
    for (size_t i = offsets[row]; i < offsets[row + 1]; i++) {
        const uint64_t number = objective->label_kind == PONTIS_LABEL_SET ? ((const uint64_t *)values)[i]
                                                                          : ((const uint32_t *)values)[i];
        const int32_t output = pt_label_output(objective, labels, row, number);
        if (output < 0)
            ++*unknown;
        else
            targets[output] = 1;
    }
    return true;
}
