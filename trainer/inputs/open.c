/* The inputs' tables and variables. */
#include <math.h>
#include <stdio.h>

#include "common/base/log.h"
#include "trainer/inputs/layouts.h"
#include "trainer/inputs/resident.h"

#define MAX_NAMED_COLUMNS 16  /* of a layout, in the log */
#define NARROWEST_LOCATED 16  /* a narrower row costs no more to copy than to point to */
#define NARROWEST_DROPPED 256 /* numbers: a bag of words or a text's embedding, and no table */

static pontis_error *find_column(pt_inputs *inputs, size_t index, const pontis_graph *graph) {
    pt_input_column *column = &inputs->columns[index];
    const uint32_t types = pontis_type_count(graph, PONTIS_NODES);
    column->features = pt_arena_alloc(&inputs->memory, types, sizeof *column->features);
    if (!column->features) return pt_out_of_memory();
    size_t narrowest = SIZE_MAX, widest = 0;
    for (uint32_t type = 0; type < types; type++) {
        column->features[type] = pt_node_column(graph, type, inputs->names.items[index]);
        if (column->features[type] == PT_NO_COLUMN) continue;
        column->kind = pontis_feature_storage(graph, column->features[type]);
        narrowest = PT_MIN(narrowest, pontis_feature_width(graph, column->features[type]));
        widest = PT_MAX(widest, pontis_feature_width(graph, column->features[type]));
    }
    column->is_located = column->kind == PONTIS_DENSE && narrowest == widest && widest >= NARROWEST_LOCATED;
    return pontis_result_new(&column->fetched);
}

static pontis_error *find_columns(pt_trainer *trainer) {
    pt_inputs *inputs = &trainer->inputs;
    pt_settings *settings = trainer->settings;
    pontis_error *err =
        settings->features || trainer->saved ? NULL : pt_features_choose(trainer->graph, settings);
    if (!err && settings->features)
        err = pt_names_split(&inputs->memory, "--features", settings->features, &inputs->names);
    if (err) return err;
    inputs->columns = pt_arena_alloc(&inputs->memory, inputs->names.count + 1, sizeof *inputs->columns);
    inputs->warned_of_gap = pt_arena_alloc(&inputs->memory, 1, sizeof *inputs->warned_of_gap);
    if (!inputs->columns || !inputs->warned_of_gap) return pt_out_of_memory();
    for (size_t c = 0; !err && c < inputs->names.count; c++) err = find_column(inputs, c, trainer->graph);
    return err;
}

/* Rows start at about the same length, however wide they are. Types share a column's table. */
static pontis_error *declare_table(pt_inputs *inputs, size_t index, pt_weights *weights) {
    pt_table_spec table = {PT_NODE_TABLE, PT_TABLE_LEARNED, (uint32_t)inputs->embedding_dim,
                           .scale = 1 / sqrtf((float)inputs->embedding_dim)};
    if (index < inputs->names.count && snprintf(table.name, sizeof table.name, "column/%s",
                                                inputs->names.items[index]) >= (int)sizeof table.name)
        snprintf(table.name, sizeof table.name, "column_%zu", index);
    return pt_weights_table(weights, &table, &inputs->columns[index].table);
}

static pontis_error *declare_variable(pt_trainer *trainer, const pt_input_layout *layout, const char *role,
                                      pt_variable variable, pt_variable *out) {
    *out = variable;
    out->name = pt_arena_printf(&trainer->inputs.memory, "input/%s/%s", layout->type, role);
    out->cols = trainer->settings->dim;
    if (!out->name) return pt_out_of_memory();
    return out->rows ? pt_weights_declare(&trainer->weights, *out) : NULL;
}

static pontis_error *open_layout(pt_trainer *trainer, pt_input_layout *layout) {
    pt_inputs *inputs = &trainer->inputs;
    pontis_error *err = NULL;
    for (const pt_input_part *part = layout->parts; !err && part < layout->parts + layout->part_count;
         part++) {
        layout->numbers += part->width;
        layout->embeddings += !part->width;
        if (!part->width) err = declare_table(inputs, part->column, &trainer->weights);
    }
    layout->embeddings += layout->embeds_nodes;
    inputs->embeds_nodes |= layout->embeds_nodes;
    if (!err && layout->numbers) err = pt_layout_measure(trainer, layout);
    const size_t dense = layout->numbers + layout->indicators,
                 learned = layout->embeddings * inputs->embedding_dim;
    inputs->width = inputs->is_typed ? trainer->settings->dim : dense + learned;
    if (err || !inputs->is_typed) return err;
    err = declare_variable(trainer, layout, "dense",
                           (pt_variable){.rows = dense, .initializer = PT_INIT_GLOROT}, &layout->of_dense);
    if (!err)
        err = declare_variable(trainer, layout, "learned",
                               (pt_variable){.rows = learned, .initializer = PT_INIT_GLOROT},
                               &layout->of_learned);
    return err ? err : declare_variable(trainer, layout, "bias", (pt_variable){.rows = 1}, &layout->bias);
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
                               part.width ? "" : pt_input_kind_name(inputs->columns[part.column].kind));
    }
    if (!err && named < layout->part_count)
        err = pt_buffer_printf(text, " and %s more columns", pt_count_text(layout->part_count - named).text);
    if (!err && layout->embeds_nodes)
        err = pt_buffer_printf(text, "%snode ids (%zu learned)", named ? ", " : "", inputs->embedding_dim);
    return err;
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

/* Dropout counts on other values to stand in for a dropped one, and a table's columns do not. The model would
 * learn a column only as 0 or scaled up, and so understate its effect on a prediction from the true value.
 * A projection spreads each number over all its outputs, and the scores of pairs predict no quantity. */
static bool skips_dropout(const pt_trainer *trainer) {
    const pt_inputs *inputs = &trainer->inputs;
    return trainer->task == &pt_node_task && !inputs->is_typed && inputs->layouts->numbers &&
           inputs->layouts->numbers < NARROWEST_DROPPED;
}

pontis_error *pt_inputs_open(pt_trainer *trainer) {
    pt_inputs *inputs = &trainer->inputs;
    inputs->normalize = trainer->settings->normalize_features;
    inputs->standardize = trainer->settings->standardize;
    inputs->embedding_dim = trainer->settings->embedding_dim;
    pontis_error *err = find_columns(trainer);
    if (!err) err = pt_layouts_open(trainer);
    bool needs_types = inputs->is_typed;
    for (size_t c = 0; !err && c < inputs->names.count; c++)
        needs_types |= inputs->columns[c].kind == PONTIS_CATEGORY;
    for (size_t i = 0; !err && i < inputs->layout_count; i++) {
        err = open_layout(trainer, &inputs->layouts[i]);
        if (!err) err = summarize(inputs, &inputs->layouts[i]);
    }
    if (!err && inputs->is_typed)
        err = pt_buffer_printf(&inputs->summary, "; each projected to %zu", inputs->width);
    if (!err && inputs->embeds_nodes) err = declare_table(inputs, inputs->names.count, &trainer->weights);
    if (!err && needs_types && pontis_type_count(trainer->graph, PONTIS_NODES) > 1)
        err = pontis_result_new(&inputs->types);
    if (err) return err;
    inputs->node_table = inputs->columns[inputs->names.count].table;
    inputs->skips_dropout = skips_dropout(trainer);
    log_gaps(inputs);
    return NULL;
}

pontis_error *pt_inputs_choose_ids(pt_inputs *inputs, const pontis_graph *graph, pt_table_spec table,
                                   pt_weights *weights) {
    inputs->embeds_nodes = true;
    inputs->width = table.width;
    snprintf(table.name, sizeof table.name, PT_NODE_TABLE);
    const uint64_t nodes = pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    pontis_error *err = pt_buffer_printf(&inputs->summary, "node ids (%u learned for each of %s)",
                                         table.width, pt_count_text(nodes).text);
    return err ? err : pt_weights_table(weights, &table, &inputs->node_table);
}

void pt_inputs_free(pt_inputs *inputs) {
    for (size_t c = 0; inputs->columns && c < inputs->names.count; c++)
        pontis_result_free(inputs->columns[c].fetched);
    pontis_result_free(inputs->types);
    pt_resident_free(inputs->resident);
    pt_buffer_free(&inputs->summary);
    pt_arena_free(&inputs->memory);
}
