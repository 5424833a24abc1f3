#include "trainer/inputs/inputs.h"

#include "common/base/log.h"
#include "graph_engine/format/graph_sets.h"
#include "graph_engine/format/schema.h"
#include "trainer/inputs/resident.h"
#include "trainer/inputs/scaling.h"

#define MAX_NAMED_COLUMNS 16 /* of a layout, in the log */
#define NARROWEST_LOCATED 16 /* a narrower row costs no more to copy than to point to */

/* Of a model's description. */
static pt_short_text member_of(const pt_inputs *inputs) {
    pt_short_text name;
    snprintf(name.text, sizeof name.text, "%ss", inputs->scope ? inputs->scope : "input");
    return name;
}

static const char *kind_name(pontis_feature_kind kind) {
    static const char *const names[] = {
        [PONTIS_DENSE] = "dense numbers",
        [PONTIS_INT64] = "int64 values",
        [PONTIS_CATEGORY] = "categories",
        [PONTIS_ID_LIST] = "id lists",
        [PONTIS_FLOAT_LIST] = "lists of unequal length",
        [PONTIS_BYTES] = "texts",
        [PONTIS_CATEGORIES] = "lists of categories",
    };
    return names[kind];
}

static bool is_read(const pt_input_setup *setup, uint32_t type) {
    const pontis_entity entity = setup->inputs->entity;
    const char *name = pontis_type_name(setup->graph, entity, type);
    if (setup->reads_members &&
        (entity == PONTIS_NODES ? !strcmp(name, PT_GRAPH_TYPE) : pt_is_membership(name)))
        return false;
    return pt_type_is_used(setup->graph, entity, type);
}

static pontis_error *add_layout(pt_inputs *inputs, const char *type, pt_input_layout **out) {
    pt_input_layout *layout = *out = &inputs->layouts[inputs->layout_count++];
    *layout = (pt_input_layout){
        .type = type ? pt_arena_strdup(&inputs->memory, type) : NULL,
        .parts = pt_arena_alloc(&inputs->memory, inputs->names.count + 1, sizeof *layout->parts)};
    return layout->parts && (layout->type || !type) ? NULL : pt_out_of_memory();
}

static pt_input_part part_in_graph(const pt_input_setup *setup, size_t column, size_t feature) {
    const pontis_feature_kind kind = pontis_feature_storage(setup->graph, feature);
    const bool is_numeric =
        kind == PONTIS_DENSE || (kind == PONTIS_INT64 && setup->inputs->columns[column].is_numeric);
    return (pt_input_part){.column = column,
                           .width = is_numeric ? pontis_feature_width(setup->graph, feature) : 0};
}

static pontis_error *add_graphs_layout(const pt_input_setup *setup, uint32_t type) {
    pt_inputs *inputs = setup->inputs;
    pt_input_layout *layout = NULL;
    pontis_error *err = add_layout(inputs, pontis_type_name(setup->graph, inputs->entity, type), &layout);
    for (size_t c = 0; !err && c < inputs->names.count; c++) {
        const size_t feature = inputs->columns[c].features[type];
        if (feature != PT_NO_COLUMN) layout->parts[layout->part_count++] = part_in_graph(setup, c, feature);
    }
    layout->embeds_nodes =
        inputs->entity == PONTIS_NODES &&
        (setup->settings->id_embedding || (!layout->part_count && !setup->avoids_node_rows));
    return err;
}

static pontis_error *take_graphs_layouts(const pt_input_setup *setup) {
    pt_inputs *inputs = setup->inputs;
    pontis_graph *graph = setup->graph;
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < inputs->names.count; c++) {
        const char *name = inputs->names.items[c];
        err = pt_column_check(graph, inputs->entity, name);
        if (!err)
            err = pt_column_is_numeric(graph, inputs->entity, setup->settings, name,
                                       &inputs->columns[c].is_numeric);
    }
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, inputs->entity); type++)
        if (is_read(setup, type)) err = add_graphs_layout(setup, type);
    if (err) return err;
    if (!inputs->layout_count)
        return PT_ERROR(PT_EDATA, "the graph has no %ss", pt_entity_word(inputs->entity));
    if (inputs->entity == PONTIS_EDGES) return NULL;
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
    pt_json_begin_array(json, member_of(inputs).text);
    for (size_t i = 0; i < inputs->layout_count; i++) {
        const pt_input_layout *layout = &inputs->layouts[i];
        pt_json_begin_object(json, NULL);
        if (layout->type) pt_json_string(json, "type", layout->type);
        pt_json_bool(json, "node_rows", layout->embeds_nodes);
        pt_json_begin_array(json, "columns");
        for (const pt_input_part *part = layout->parts; part < layout->parts + layout->part_count; part++) {
            pt_json_begin_object(json, NULL);
            pt_json_string(json, "name", inputs->names.items[part->column]);
            const pontis_feature_kind kind =
                part->width > 1 ? PONTIS_DENSE : inputs->columns[part->column].kind;
            pt_json_string(json, "kind", pt_column_kind_names[kind]);
            pt_json_u64(json, "width", part->width);
            if (part->shift) pt_json_hex(json, "shift", (uint64_t)part->shift);
            pt_json_end_object(json);
        }
        pt_json_end_array(json);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

uint64_t pt_inputs_version(const pt_inputs *inputs) {
    for (size_t i = 0; i < inputs->layout_count; i++)
        if (inputs->layouts[i].is_constant) return 2;
    for (size_t i = 0; i < inputs->layout_count; i++)
        for (size_t p = 0; p < inputs->layouts[i].part_count; p++) {
            const pt_input_part part = inputs->layouts[i].parts[p];
            if (part.width ? pt_part_is_converted(inputs, part)
                           : inputs->columns[part.column].kind == PONTIS_CATEGORIES)
                return 2;
        }
    return 1;
}

static pontis_error *damaged(void) {
    return PT_ERROR(PT_EDATA, "the model's inputs are damaged");
}

/* Its columns are in the order of --features. */
static pontis_error *add_saved_layout(pt_inputs *inputs, yajl_val saved) {
    pt_input_layout *layout = NULL;
    size_t count = 0;
    pontis_error *err = add_layout(inputs, YAJL_GET_STRING(pt_json_find(saved, "type")), &layout);
    layout->is_saved = true;
    layout->embeds_nodes = pt_json_get_bool(saved, "node_rows", &err);
    yajl_val *parts = pt_json_get_array(saved, "columns", &count, &err);
    for (size_t c = 0; !err && layout->part_count < count; c++) {
        yajl_val part = parts[layout->part_count];
        const char *name = pt_json_get_string(part, "name", &err);
        const size_t kind = pt_json_get_choice(part, "kind", pt_column_kind_names, PT_COLUMN_KINDS, &err);
        const size_t width = pt_json_get_u64(part, "width", PT_MAX_COLUMN_WIDTH, &err);
        const int64_t shift = pt_json_find(part, "shift") ? (int64_t)pt_json_get_hex(part, "shift", &err) : 0;
        if (err) return err;
        while (c < inputs->names.count && strcmp(inputs->names.items[c], name) != 0) c++;
        const bool width_fits = kind == PONTIS_DENSE ? width > 0 : width <= (kind == PONTIS_INT64);
        if (c == inputs->names.count || !width_fits || kind == PONTIS_FLOAT_LIST || (shift && width != 1))
            return damaged();
        inputs->columns[c].is_numeric = width > 0;
        inputs->columns[c].kind = (pontis_feature_kind)kind;
        layout->parts[layout->part_count++] = (pt_input_part){.column = c, .width = width, .shift = shift};
    }
    return err;
}

static pt_short_text shape_text(pontis_feature_kind kind, size_t width) {
    pt_short_text shape;
    if (width)
        snprintf(shape.text, sizeof shape.text, "%zu", width);
    else
        snprintf(shape.text, sizeof shape.text, "%s", kind_name(kind));
    return shape;
}

/* The importer stores whole numbers as dense or as int64 by their size, so a quantity may come as either. */
static pontis_error *require_part(const pt_input_setup *setup, pt_input_part saved, uint32_t type) {
    pt_input_column *column = &setup->inputs->columns[saved.column];
    const char *name = setup->inputs->names.items[saved.column];
    const size_t feature = column->features[type];
    if (feature == PT_NO_COLUMN)
        return PT_ERROR(PT_EMISMATCH, "the model reads the column \"%s\", which this graph lacks", name);
    const pontis_feature_kind kind = pontis_feature_storage(setup->graph, feature);
    const size_t width = part_in_graph(setup, saved.column, feature).width;
    if (width == saved.width && (kind == column->kind || column->is_numeric)) {
        column->kind = kind;
        return NULL;
    }
    return PT_ERROR(PT_EMISMATCH, "the model has the inputs \"%s (%s)\" where this graph has \"%s (%s)\"",
                    name, shape_text(column->kind, saved.width).text, name, shape_text(kind, width).text);
}

/* A type that is new to the model gets a layout, whose projection only a warm start can train. */
static pontis_error *bind_type(const pt_input_setup *setup, uint32_t type) {
    pt_inputs *inputs = setup->inputs;
    const char *name = pontis_type_name(setup->graph, inputs->entity, type);
    size_t i = 0;
    while (i < inputs->layout_count && inputs->layouts[i].type && strcmp(inputs->layouts[i].type, name) != 0)
        i++;
    if (i == inputs->layout_count && !setup->is_warm_start)
        return PT_ERROR(PT_EMISMATCH,
                        "the model has no input for %ss of type \"%s\": train on with --warm_start",
                        pt_entity_word(inputs->entity), name);
    inputs->layout_of_type[type] = i;
    inputs->reads_type[type] = true;
    pontis_error *err = i == inputs->layout_count ? add_graphs_layout(setup, type) : NULL;
    const pt_input_layout *layout = &inputs->layouts[i];
    for (size_t p = 0; !err && p < layout->part_count; p++) {
        err = require_part(setup, layout->parts[p], type);
        inputs->columns[layout->parts[p].column].is_read = true;
    }
    return pontis_type_count(setup->graph, inputs->entity) > 1
               ? pt_error_prefix(err, "%ss of type \"%s\"", pt_entity_word(inputs->entity), name)
               : err;
}

static pontis_error *open_layouts(const pt_input_setup *setup) {
    pt_inputs *inputs = setup->inputs;
    const uint32_t types = pontis_type_count(setup->graph, inputs->entity);
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *saved =
        setup->saved ? pt_json_get_array(setup->saved, member_of(inputs).text, &count, &err) : NULL;
    if (err) return err;
    inputs->layouts = pt_arena_alloc(&inputs->memory, count + types + 1, sizeof *inputs->layouts);
    inputs->layout_of_type = pt_arena_alloc(&inputs->memory, types + 1, sizeof *inputs->layout_of_type);
    inputs->reads_type = pt_arena_alloc(&inputs->memory, types + 1, sizeof *inputs->reads_type);
    if (!inputs->layouts || !inputs->layout_of_type || !inputs->reads_type) return pt_out_of_memory();
    for (size_t i = 0; !err && i < count; i++) {
        err = add_saved_layout(inputs, saved[i]);
        if (!err && count > 1 && !inputs->layouts[i].type) err = damaged();
    }
    if (!setup->saved) err = take_graphs_layouts(setup);
    for (uint32_t type = 0; !err && type < types; type++)
        if (is_read(setup, type)) err = bind_type(setup, type);
    inputs->is_typed = inputs->layouts->type != NULL;
    return err;
}

static pontis_error *find_column(pt_inputs *inputs, size_t index, const pontis_graph *graph) {
    pt_input_column *column = &inputs->columns[index];
    const uint32_t types = pontis_type_count(graph, inputs->entity);
    column->features = pt_arena_alloc(&inputs->memory, types, sizeof *column->features);
    if (!column->features) return pt_out_of_memory();
    size_t narrowest = SIZE_MAX, widest = 0;
    for (uint32_t type = 0; type < types; type++) {
        column->features[type] = pt_type_column(graph, inputs->entity, type, inputs->names.items[index]);
        if (column->features[type] == PT_NO_COLUMN) continue;
        column->kind = pontis_feature_storage(graph, column->features[type]);
        column->float_type = (pt_float_type)pontis_feature_float_type(graph, column->features[type]);
        narrowest = PT_MIN(narrowest, pontis_feature_width(graph, column->features[type]));
        widest = PT_MAX(widest, pontis_feature_width(graph, column->features[type]));
    }
    column->is_numeric = column->kind == PONTIS_DENSE;
    column->is_located = inputs->entity == PONTIS_NODES && column->kind == PONTIS_DENSE &&
                         narrowest == widest && widest >= NARROWEST_LOCATED;
    return NULL;
}

static pontis_error *name_node_columns(const pt_input_setup *setup) {
    pt_inputs *inputs = setup->inputs;
    pt_settings *settings = setup->settings;
    pontis_error *err = setup->saved ? NULL : pt_features_check(setup->graph, settings);
    if (!err && !settings->features && !setup->saved) err = pt_features_choose(setup->graph, settings);
    if (!err && settings->features)
        err = pt_names_split(&inputs->memory, "--features", settings->features, &inputs->names);
    return err;
}

static pontis_error *find_columns(const pt_input_setup *setup) {
    pt_inputs *inputs = setup->inputs;
    pontis_error *err = NULL;
    inputs->columns = pt_arena_alloc(&inputs->memory, inputs->names.count + 1, sizeof *inputs->columns);
    if (!inputs->columns) return pt_out_of_memory();
    for (size_t c = 0; !err && c < inputs->names.count; c++) err = find_column(inputs, c, setup->graph);
    return err;
}

/* Rows start at about the same length, however wide they are. Types share a column's table. */
static pontis_error *declare_table(pt_inputs *inputs, size_t index, pt_weights *weights) {
    pt_table_spec table = {.name = PT_NODE_TABLE,
                           .kind = PT_TABLE_LEARNED,
                           .width = (uint32_t)inputs->embedding_dim,
                           .scale = 1 / sqrtf((float)inputs->embedding_dim)};
    const char *prefix = inputs->entity == PONTIS_NODES ? "column" : inputs->scope;
    if (index < inputs->names.count && snprintf(table.name, sizeof table.name, "%s/%s", prefix,
                                                inputs->names.items[index]) >= (int)sizeof table.name)
        snprintf(table.name, sizeof table.name, "%s_%zu", prefix, index);
    return pt_weights_table(weights, &table, &inputs->columns[index].table);
}

static pontis_error *declare_variable(const pt_input_setup *setup, const pt_input_layout *layout,
                                      const char *role, size_t rows, pt_initializer initializer,
                                      pt_variable *out) {
    *out = (pt_variable){.rows = rows, .cols = setup->settings->dim, .initializer = initializer};
    out->name = pt_arena_printf(&setup->inputs->memory, "%s/%s/%s", setup->inputs->scope, layout->type, role);
    if (!out->name) return pt_out_of_memory();
    return out->rows ? pt_weights_declare(setup->weights, *out) : NULL;
}

static pontis_error *open_layout(const pt_input_setup *setup, pt_input_layout *layout) {
    pt_inputs *inputs = setup->inputs;
    pontis_error *err = NULL;
    for (const pt_input_part *part = layout->parts; !err && part < layout->parts + layout->part_count;
         part++) {
        layout->numbers += part->width;
        layout->embeddings += !part->width;
        if (!part->width) err = declare_table(inputs, part->column, setup->weights);
    }
    layout->embeddings += layout->embeds_nodes;
    inputs->embeds_nodes |= layout->embeds_nodes;
    if (!err && layout->numbers) err = pt_layout_measure(setup, layout);
    layout->is_constant = !layout->numbers && !layout->embeddings;
    const size_t dense = layout->numbers + layout->indicators + layout->is_constant,
                 learned = layout->embeddings * inputs->embedding_dim;
    inputs->width = inputs->is_typed ? setup->settings->dim : dense + learned;
    if (err || !inputs->is_typed) return err;
    err = declare_variable(setup, layout, "dense", dense, PT_INIT_GLOROT, &layout->of_dense);
    if (!err) err = declare_variable(setup, layout, "learned", learned, PT_INIT_GLOROT, &layout->of_learned);
    return err ? err : declare_variable(setup, layout, "bias", 1, PT_INIT_ZERO, &layout->bias);
}

static pontis_error *summarize(pt_inputs *inputs, const pt_input_layout *layout) {
    pt_buffer *text = &inputs->summary;
    const size_t named = PT_MIN(layout->part_count, MAX_NAMED_COLUMNS);
    pontis_error *err =
        layout->type ? pt_buffer_printf(text, "%s%s: ", text->size ? "; " : "", layout->type) : NULL;
    for (size_t p = 0; !err && p < named; p++) {
        const pt_input_part part = layout->parts[p];
        err = pt_buffer_printf(text, "%s%s (%zu%s%s)", p ? ", " : "", inputs->names.items[part.column],
                               part.width ? part.width : inputs->embedding_dim,
                               part.width ? "" : " learned for ",
                               part.width ? "" : kind_name(inputs->columns[part.column].kind));
    }
    if (!err && named < layout->part_count)
        err = pt_buffer_printf(text, " and %s more columns", pt_count_text(layout->part_count - named).text);
    if (!err && layout->embeds_nodes)
        err = pt_buffer_printf(text, "%snode ids (%zu learned)", named ? ", " : "", inputs->embedding_dim);
    return err || !layout->is_constant ? err : pt_buffer_printf(text, "no columns");
}

static void log_gaps(const pt_inputs *inputs) {
    size_t count = 0;
    const char *first = NULL;
    for (const pt_input_layout *layout = inputs->layouts; layout < inputs->layouts + inputs->layout_count;
         layout++)
        for (size_t p = 0; layout->indicators && p < layout->part_count; p++)
            if (layout->gaps[p] != 0 && !count++) first = inputs->names.items[layout->parts[p].column];
    if (count == 1)
        pt_log(PT_LOG_INFO, "missing values in \"%s\" get the train mean and an indicator", first);
    else if (count)
        pt_log(PT_LOG_INFO,
               "missing values in %s columns, such as \"%s\", get the train mean and an indicator",
               pt_count_text(count).text, first);
}

static pontis_error *open_named(const pt_input_setup *setup) {
    pt_inputs *inputs = setup->inputs;
    inputs->graph = setup->graph;
    inputs->normalize = inputs->entity == PONTIS_NODES && setup->settings->normalize_features;
    inputs->embedding_dim = setup->settings->embedding_dim;
    pontis_error *err = find_columns(setup);
    if (!err) err = open_layouts(setup);
    bool needs_types = inputs->is_typed;
    for (size_t c = 0; !err && c < inputs->names.count; c++)
        needs_types |=
            inputs->columns[c].kind == PONTIS_CATEGORY || inputs->columns[c].kind == PONTIS_CATEGORIES;
    for (size_t i = 0; !err && i < inputs->layout_count; i++) {
        err = open_layout(setup, &inputs->layouts[i]);
        if (!err) err = summarize(inputs, &inputs->layouts[i]);
    }
    if (!err && inputs->is_typed)
        err = pt_buffer_printf(&inputs->summary, "; each projected to %zu", inputs->width);
    if (!err && inputs->embeds_nodes) err = declare_table(inputs, inputs->names.count, setup->weights);
    if (err) return err;
    inputs->needs_types = needs_types && pontis_type_count(setup->graph, inputs->entity) > 1;
    inputs->node_table = inputs->columns[inputs->names.count].table;
    log_gaps(inputs);
    for (size_t c = 0; setup->reads_members && !setup->saved && c < inputs->names.count; c++)
        if (!inputs->columns[c].is_read)
            pt_log(PT_LOG_WARNING, "the column \"%s\" is no input: a model reads only what is within a graph",
                   inputs->names.items[c]);
    return NULL;
}

pontis_error *pt_inputs_open(const pt_input_setup *setup) {
    setup->inputs->scope = "input";
    pontis_error *err = name_node_columns(setup);
    return err ? err : open_named(setup);
}

pontis_error *pt_inputs_open_for_edges(const pt_input_setup *setup, const char *scope, pt_text_list names) {
    *setup->inputs = (pt_inputs){.entity = PONTIS_EDGES, .scope = scope, .names = names};
    return open_named(setup);
}

/* New pairs come from a table of float32, and must read as the stored edges that they equal do. A value that
 * does not fit equals none, and stays as it is. */
static void round_as_stored(float *values, size_t count, pt_float_type type) {
    for (size_t i = 0; i < count; i++) {
        uint16_t half = 0;
        if (pt_narrow(&half, values + i, type, 1) == 1) pt_widen(values + i, &half, type, 1);
    }
}

pontis_error *pt_inputs_fetch_values(const pt_inputs *inputs, size_t column, const uint64_t *handles,
                                     size_t count, pontis_result *out) {
    const char *name = inputs->names.items[column];
    pontis_error *err = pontis_features(inputs->graph, inputs->entity, name, handles, count, out);
    if (err || inputs->columns[column].kind != PONTIS_DENSE) return err;
    float *values = (float *)pontis_result_values(out);
    const pt_float_type type = inputs->columns[column].float_type;
    if (type &&
        !pontis_feature_float_type(inputs->graph, pt_first_column(inputs->graph, inputs->entity, name)))
        round_as_stored(values, pontis_result_items(out), type);
    if (strcmp(name, PT_LABEL_COLUMN) != 0) return NULL;
    for (size_t i = 0; i < pontis_result_items(out); i++) values[i] = isnan(values[i]) ? 0 : values[i];
    return NULL;
}

pontis_error *pt_inputs_choose_ids(pt_inputs *inputs, pontis_graph *graph, pt_table_spec table,
                                   pt_weights *weights) {
    inputs->graph = graph;
    inputs->embeds_nodes = true;
    inputs->width = table.width;
    snprintf(table.name, sizeof table.name, PT_NODE_TABLE);
    const uint64_t nodes = pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    pontis_error *err = pt_buffer_printf(&inputs->summary, "node ids (%u learned for each of %s)",
                                         table.width, pt_count_text(nodes).text);
    return err ? err : pt_weights_table(weights, &table, &inputs->node_table);
}

void pt_inputs_free(pt_inputs *inputs) {
    pt_resident_free(inputs->resident);
    pt_buffer_free(&inputs->summary);
    pt_arena_free(&inputs->memory);
}
