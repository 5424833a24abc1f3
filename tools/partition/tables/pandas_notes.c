#include "tools/partition/tables/pandas_notes.h"

#include <math.h>

#include "common/json/json.h"

static const char *text_at(yajl_val object, const char *key) {
    yajl_val value = pt_json_find(object, key);
    return YAJL_IS_STRING(value) ? value->u.string : "";
}

static int64_t number_at(yajl_val object, const char *key) {
    yajl_val value = pt_json_find(object, key);
    return YAJL_IS_INTEGER(value) ? YAJL_GET_INTEGER(value) : 0;
}

/* Parquet itself restores dictionaries of strings only. */
static void mark_categories(yajl_val columns, pt_typed_heading *headings, size_t count) {
    for (size_t i = 0; YAJL_IS_ARRAY(columns) && i < columns->u.array.len; i++) {
        yajl_val column = columns->u.array.values[i];
        if (strcmp(text_at(column, "pandas_type"), "categorical") != 0) continue;
        for (size_t c = 0; c < count; c++)
            if (!headings[c].is_list && !strcmp(headings[c].name, text_at(column, "field_name")))
                headings[c].is_dictionary = true;
    }
}

/* The notes outlive a filter, after which the range no longer fits the rows. pandas then drops it too. */
static pontis_error *read_range(yajl_val indexes, int64_t rows, pt_arena *memory, pt_range_index *index) {
    if (!YAJL_IS_ARRAY(indexes) || indexes->u.array.len != 1) return NULL;
    yajl_val range = indexes->u.array.values[0];
    const int64_t start = number_at(range, "start"), step = number_at(range, "step");
    if (strcmp(text_at(range, "kind"), "range") != 0 || !step ||
        ceill(((long double)number_at(range, "stop") - start) / step) != rows)
        return NULL;
    *index = (pt_range_index){pt_arena_strdup(memory, text_at(range, "name")), start, step};
    return index->name ? NULL : pt_out_of_memory();
}

pontis_error *pt_read_pandas_notes(const pt_typed_schema *schema, pt_arena *memory,
                                   pt_typed_heading *headings, pt_range_index *index) {
    *index = (pt_range_index){.name = "", .step = 1};
    if (!schema->pandas) return NULL;
    yajl_val notes = NULL;
    pontis_error *err = pt_error_prefix(pt_json_parse(schema->pandas, strlen(schema->pandas), &notes),
                                        "the metadata of pandas");
    if (err) return err;
    mark_categories(pt_json_find(notes, "columns"), headings, schema->count);
    err = read_range(pt_json_find(notes, "index_columns"), schema->rows, memory, index);
    yajl_tree_free(notes);
    return err;
}
