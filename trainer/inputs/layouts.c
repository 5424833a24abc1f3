/* Which columns each node type gives: as the graph has them, or as a saved model had. */
#include "trainer/inputs/layouts.h"

#include <string.h>

#include "graph_engine/format/schema.h"

#define MEMBER "inputs"

static pontis_error *add_layout(pt_inputs *inputs, const char *type, pt_input_layout **out) {
    pt_input_layout *layout = *out = &inputs->layouts[inputs->layout_count++];
    *layout = (pt_input_layout){
        type ? pt_arena_text(&inputs->memory, type, strlen(type)) : NULL,
        .parts = pt_arena_alloc(&inputs->memory, inputs->names.count + 1, sizeof *layout->parts)};
    return layout->parts && (layout->type || !type) ? NULL : pt_out_of_memory();
}

static pt_input_part part_in_graph(const pt_trainer *trainer, size_t column, size_t feature) {
    const bool is_dense = pontis_feature_storage(trainer->graph, feature) == PONTIS_DENSE;
    return (pt_input_part){column, is_dense ? pontis_feature_width(trainer->graph, feature) : 0};
}

static pontis_error *add_graphs_layout(pt_trainer *trainer, uint32_t type) {
    pt_inputs *inputs = &trainer->inputs;
    pt_input_layout *layout = NULL;
    pontis_error *err = add_layout(inputs, pontis_type_name(trainer->graph, PONTIS_NODES, type), &layout);
    for (size_t c = 0; !err && c < inputs->names.count; c++) {
        const size_t feature = inputs->columns[c].features[type];
        if (feature != PT_NO_COLUMN) layout->parts[layout->part_count++] = part_in_graph(trainer, c, feature);
    }
    layout->embeds_nodes = trainer->settings->id_embedding || !layout->part_count;
    return err;
}

static pontis_error *take_graphs_layouts(pt_trainer *trainer) {
    pt_inputs *inputs = &trainer->inputs;
    const pontis_graph *graph = trainer->graph;
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < inputs->names.count; c++)
        err = pt_error_prefix(pt_input_column_check(graph, inputs->names.items[c]),
                              "cannot use the column \"%s\"", inputs->names.items[c]);
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_NODES); type++)
        if (pt_type_has_nodes(graph, type)) err = add_graphs_layout(trainer, type);
    if (err) return err;
    if (!inputs->layout_count) return PT_ERROR(PT_EDATA, "the graph has no nodes");
    pt_input_layout *first = inputs->layouts;
    for (const pt_input_layout *other = first; other < first + inputs->layout_count; other++)
        if (other->part_count != first->part_count ||
            memcmp(other->parts, first->parts, first->part_count * sizeof *first->parts) != 0)
            return NULL;
    inputs->layout_count = 1;
    first->type = NULL;
    return NULL;
}

void pt_inputs_describe(const pt_inputs *inputs, pt_json_writer *json) {
    pt_json_begin_array(json, MEMBER);
    for (size_t i = 0; i < inputs->layout_count; i++) {
        const pt_input_layout *layout = &inputs->layouts[i];
        pt_json_begin_object(json, NULL);
        if (layout->type) pt_json_string(json, "type", layout->type);
        pt_json_bool(json, "node_rows", layout->embeds_nodes);
        pt_json_begin_array(json, "columns");
        for (const pt_input_part *part = layout->parts; part < layout->parts + layout->part_count; part++) {
            pt_json_begin_object(json, NULL);
            pt_json_string(json, "name", inputs->names.items[part->column]);
            pt_json_string(json, "kind", pt_column_kind_names[inputs->columns[part->column].kind]);
            pt_json_u64(json, "width", part->width);
            pt_json_end_object(json);
        }
        pt_json_end_array(json);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static pontis_error *damaged(void) {
    return PT_ERROR(PT_EDATA, "the model's inputs are damaged");
}

/* Its columns are in the order of --features. */
static pontis_error *add_saved_layout(pt_inputs *inputs, yajl_val saved) {
    pt_input_layout *layout = NULL;
    size_t count = 0;
    pontis_error *err = add_layout(inputs, YAJL_GET_STRING(pt_json_find(saved, "type")), &layout);
    layout->embeds_nodes = pt_json_get_bool(saved, "node_rows", &err);
    yajl_val *parts = pt_json_get_array(saved, "columns", &count, &err);
    for (size_t c = 0; !err && layout->part_count < count; c++) {
        yajl_val part = parts[layout->part_count];
        const char *name = pt_json_get_string(part, "name", &err);
        const size_t kind = pt_json_get_choice(part, "kind", pt_column_kind_names, PT_COLUMN_KINDS, &err);
        const size_t width = pt_json_get_u64(part, "width", PT_WIDEST_COLUMN, &err);
        if (err) return err;
        while (c < inputs->names.count && strcmp(inputs->names.items[c], name) != 0) c++;
        if (c == inputs->names.count ||
            (width ? kind != PONTIS_DENSE : kind != PONTIS_CATEGORY && kind != PONTIS_ID_LIST))
            return damaged();
        inputs->columns[c].kind = (pontis_feature_kind)kind;
        layout->parts[layout->part_count++] = (pt_input_part){c, width};
    }
    return err || count || layout->embeds_nodes ? err : damaged();
}

static pt_short_text shape_text(pontis_feature_kind kind, size_t width) {
    pt_short_text shape;
    if (kind == PONTIS_DENSE)
        snprintf(shape.text, sizeof shape.text, "%zu", width);
    else
        snprintf(shape.text, sizeof shape.text, "%s", pt_input_kind_name(kind));
    return shape;
}

static pontis_error *require_part(const pt_trainer *trainer, pt_input_part saved, uint32_t type) {
    const pt_input_column *column = &trainer->inputs.columns[saved.column];
    const char *name = trainer->inputs.names.items[saved.column];
    const size_t feature = column->features[type];
    if (feature == PT_NO_COLUMN)
        return PT_ERROR(PT_EMISMATCH, "the model reads the column \"%s\", which this graph lacks", name);
    const pontis_feature_kind kind = pontis_feature_storage(trainer->graph, feature);
    const size_t width = part_in_graph(trainer, saved.column, feature).width;
    if (kind == column->kind && width == saved.width) return NULL;
    return PT_ERROR(PT_EMISMATCH, "the model has the inputs \"%s (%s)\" where this graph has \"%s (%s)\"",
                    name, shape_text(column->kind, saved.width).text, name, shape_text(kind, width).text);
}

/* A type that is new to the model gets a layout, whose projection only a warm start can train. */
static pontis_error *bind_type(pt_trainer *trainer, uint32_t type) {
    pt_inputs *inputs = &trainer->inputs;
    const char *name = pontis_type_name(trainer->graph, PONTIS_NODES, type);
    size_t i = 0;
    while (i < inputs->layout_count && inputs->layouts[i].type && strcmp(inputs->layouts[i].type, name) != 0)
        i++;
    if (i == inputs->layout_count && !trainer->is_warm_start)
        return PT_ERROR(PT_EMISMATCH,
                        "the model has no input for nodes of type \"%s\": train on with --warm_start", name);
    inputs->layout_of_type[type] = i;
    pontis_error *err = i == inputs->layout_count ? add_graphs_layout(trainer, type) : NULL;
    const pt_input_layout *layout = &inputs->layouts[i];
    for (size_t p = 0; !err && p < layout->part_count; p++) {
        err = require_part(trainer, layout->parts[p], type);
        inputs->columns[layout->parts[p].column].is_read = true;
    }
    return pontis_type_count(trainer->graph, PONTIS_NODES) > 1
               ? pt_error_prefix(err, "nodes of type \"%s\"", name)
               : err;
}

pontis_error *pt_layouts_open(pt_trainer *trainer) {
    pt_inputs *inputs = &trainer->inputs;
    const uint32_t types = pontis_type_count(trainer->graph, PONTIS_NODES);
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *saved = trainer->saved ? pt_json_get_array(trainer->saved, MEMBER, &count, &err) : NULL;
    if (err) return err;
    inputs->layouts = pt_arena_alloc(&inputs->memory, count + types + 1, sizeof *inputs->layouts);
    inputs->layout_of_type = pt_arena_alloc(&inputs->memory, types + 1, sizeof *inputs->layout_of_type);
    if (!inputs->layouts || !inputs->layout_of_type) return pt_out_of_memory();
    for (size_t i = 0; !err && i < count; i++) {
        err = add_saved_layout(inputs, saved[i]);
        if (!err && count > 1 && !inputs->layouts[i].type) err = damaged();
    }
    if (!trainer->saved) err = take_graphs_layouts(trainer);
    for (uint32_t type = 0; !err && type < types; type++)
        if (pt_type_has_nodes(trainer->graph, type)) err = bind_type(trainer, type);
    inputs->is_typed = inputs->layouts->type != NULL;
    return err;
}
