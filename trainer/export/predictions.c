#include "trainer/export/predictions.h"

#include <math.h>

#include "trainer/export/fields.h"

static bool has_labels(const pt_objective *objective) {
    return objective->label_kind && objective->label_kind != PONTIS_LABEL_VALUE;
}

static bool is_time(const pt_prediction_table *table, size_t key) {
    return !strcmp(table->keys.items[key], "time");
}

/* Names the outputs, and lists the columns. */
static pontis_error *name_columns(pt_prediction_table *table, pt_parquet_column *columns, size_t *count) {
    const pt_objective *objective = table->objective;
    const bool are_values = !has_labels(objective);
    for (size_t k = 0; k < table->keys.count; k++)
        columns[(*count)++] = (pt_parquet_column){table->keys.items[k],
                                                  is_time(table, k) ? PT_PARQUET_INT64 : PT_PARQUET_TEXT, 0};
    if (!are_values)
        columns[(*count)++] = objective->label_kind == PONTIS_LABEL_CLASS
                                  ? (pt_parquet_column){"label", PT_PARQUET_TEXT, 0}
                                  : (pt_parquet_column){"labels", PT_PARQUET_TEXTS, 0};
    for (size_t j = 0; j < objective->outputs; j++) {
        /* The positions of a 0/1 vector or of values have no names but their numbers. */
        const char *name = table->names[j] = objective->classes.count
                                                 ? objective->classes.items[j]
                                                 : pt_arena_printf(&table->memory, "%zu", j);
        if (name) name = pt_arena_printf(&table->memory, "%s_%s", are_values ? "value" : "p", name);
        if (!name) return pt_out_of_memory();
        if (are_values && objective->outputs == 1) name = objective->label_kind ? "value" : "score";
        columns[(*count)++] = (pt_parquet_column){name, PT_PARQUET_FLOAT, 0};
    }
    return NULL;
}

pontis_error *pt_prediction_table_open(pt_prediction_table *table) {
    const size_t outputs = table->objective->outputs, most = table->keys.count + 1 + outputs;
    pt_parquet_column *columns = pt_arena_alloc(&table->memory, most, sizeof *columns);
    table->cells = pt_arena_alloc(&table->memory, most, sizeof *table->cells);
    table->names = (const char **)pt_arena_alloc(&table->memory, 2 * outputs, sizeof *table->names);
    if (!columns || !table->cells || !table->names) return pt_out_of_memory();
    table->labels = table->names + outputs;
    size_t count = 0;
    pontis_error *err = name_columns(table, columns, &count);
    if (!err && table->is_parquet)
        return pt_parquet_open(columns, count, table->sink, table->context, &table->parquet);
    for (size_t c = 0; !err && c < count; c++) {
        err = pt_field_append(&table->line, columns[c].name, '\t');
        if (!err) err = pt_buffer_append(&table->line, c + 1 < count ? "\t" : "\n", 1);
    }
    return err ? err : table->sink(table->context, table->line.data, table->line.size);
}

/* How much a class weighed in training. */
static double weight_of(const pt_objective *objective, size_t output) {
    return objective->shifts ? exp((double)objective->shifts[output]) : 1;
}

size_t pt_next_label(const pt_objective *objective, const float *chances, size_t from) {
    size_t j = from;
    if (objective->label_kind != PONTIS_LABEL_CLASS) {
        while (j < objective->outputs && chances[j] * weight_of(objective, j) <= 1 - (double)chances[j]) j++;
        return j;
    }
    if (from) return objective->outputs;
    for (size_t other = 1; other < objective->outputs; other++)
        if (chances[other] * weight_of(objective, other) > chances[j] * weight_of(objective, j)) j = other;
    return j;
}

static pontis_error *print_labels(const pt_prediction_table *table, const float *chances, pt_buffer *text) {
    const pt_objective *objective = table->objective;
    const char separator = objective->label_kind == PONTIS_LABEL_CLASS ? '\t' : ',';
    pontis_error *err = pt_buffer_append(text, "\t", 1);
    for (size_t j = 0, printed = 0;
         !err && chances && (j = pt_next_label(objective, chances, j)) < objective->outputs; j++) {
        if (printed++) err = pt_buffer_append(text, ",", 1);
        if (!err) err = pt_field_append(text, table->names[j], separator);
    }
    return err;
}

pontis_error *pt_prediction_table_print(const pt_prediction_table *table, const char *const *keys,
                                        const float *values, pt_buffer *text) {
    const size_t outputs = table->objective->outputs;
    pontis_error *err = NULL;
    for (size_t k = 0; !err && k < table->keys.count; k++) {
        if (k) err = pt_buffer_append(text, "\t", 1);
        if (!err && keys[k]) err = pt_field_append(text, keys[k], '\t');
    }
    if (!err && has_labels(table->objective)) err = print_labels(table, values, text);
    for (size_t j = 0; !err && !values && j < outputs; j++) err = pt_buffer_append(text, "\t", 1);
    return err ? err : pt_numbers_append(text, values, values ? outputs : 0, '\t');
}

static pontis_error *add_to_parquet(pt_prediction_table *table, const char *const *keys,
                                    const float *values) {
    const pt_objective *objective = table->objective;
    pt_parquet_cell *cell = table->cells;
    for (size_t k = 0; k < table->keys.count; k++)
        *cell++ = (pt_parquet_cell){keys[k] != NULL, .texts = &keys[k],
                                    .integer = keys[k] && is_time(table, k) ? strtoll(keys[k], NULL, 10) : 0};
    if (has_labels(objective)) {
        size_t count = 0;
        for (size_t j = 0; values && (j = pt_next_label(objective, values, j)) < objective->outputs; j++)
            table->labels[count++] = table->names[j];
        *cell++ = (pt_parquet_cell){count, .texts = table->labels};
    }
    for (size_t j = 0; j < objective->outputs; j++)
        *cell++ = (pt_parquet_cell){values != NULL, .floats = values ? values + j : NULL};
    return pt_parquet_add(&table->parquet, table->cells);
}

pontis_error *pt_prediction_table_add(pt_prediction_table *table, const char *const *keys,
                                      const float *values) {
    if (table->is_parquet) return add_to_parquet(table, keys, values);
    table->line.size = 0;
    pontis_error *err = pt_prediction_table_print(table, keys, values, &table->line);
    return err ? err : table->sink(table->context, table->line.data, table->line.size);
}

pontis_error *pt_prediction_table_finish(pt_prediction_table *table) {
    return table->is_parquet ? pt_parquet_finish(&table->parquet) : NULL;
}

void pt_prediction_table_close(pt_prediction_table *table) {
    pt_parquet_close(&table->parquet);
    pt_buffer_free(&table->line);
    pt_arena_free(&table->memory);
}
