#include "tools/update/row_json.h"

#include <math.h>

#define MAX_NUMBER 32 /* bytes, with a mark on each side */
#define MAX_ESCAPE 6

/* After a failure it writes nothing more. */
typedef struct {
    pt_buffer *out;
    pontis_error *err;
} json;

/* Where so many bytes may be written, or NULL. */
PT_INLINE char *room(json *to, size_t bytes) {
    pt_buffer *out = to->out;
    if (!to->err && bytes >= out->capacity - out->size)
        to->err = pt_buffer_reserve(out, out->size + bytes, 1);
    return to->err ? NULL : (char *)out->data + out->size;
}

PT_INLINE void put(json *to, const char *text) {
    char *at = room(to, strlen(text));
    if (at) to->out->size += (size_t)(stpcpy(at, text) - at);
}

static void put_escaped(json *to, pt_string_view text) {
    char *start = room(to, MAX_ESCAPE * text.length + 1), *at = start;
    for (size_t i = 0; start && i < text.length; i++) {
        const unsigned char byte = (unsigned char)text.text[i];
        if (byte == '"' || byte == '\\') *at++ = '\\';
        if (byte < ' ')
            at += sprintf(at, "\\u%04x", byte);
        else
            *at++ = (char)byte;
    }
    if (start) to->out->size += (size_t)(at - start);
}

static void put_string(json *to, pt_string_view text) {
    put(to, "\"");
    put_escaped(to, text);
    put(to, "\"");
}

static void put_u64(json *to, uint64_t value) {
    char *at = room(to, MAX_NUMBER);
    if (at) to->out->size += pt_write_decimal(value, 0, at).length;
}

static void put_i64(json *to, int64_t value) {
    if (value < 0) put(to, "-");
    put_u64(to, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static void put_float(json *to, float value) {
    char *at = isnan(value) ? NULL : room(to, MAX_NUMBER);
    if (at) to->out->size += pt_write_float(value, at);
    if (isnan(value)) put(to, "null");
}

static void put_id(json *to, const pt_schema *schema, pt_id id) {
    const bool is_string = id.length || schema->id_space_per_type;
    if (is_string) put(to, "\"");
    if (schema->id_space_per_type) {
        put_escaped(to, pt_string_view_of(schema->types[PT_NODES][id.space].name));
        put(to, ":");
    }
    if (id.length)
        put_escaped(to, (pt_string_view){id.text, id.length});
    else
        put_u64(to, id.number);
    if (is_string) put(to, "\"");
}

static void put_item(json *to, const pt_column *column, const char *bytes) {
    union {
        float real;
        int64_t integer;
        uint64_t number; /* little-endian, so a byte or a category reads as one too */
    } item = {.number = 0};
    memcpy(&item, bytes, pt_column_value_size(column));
    if (pt_has_classes(column))
        put_string(to, pt_string_view_of(column->classes[item.number]));
    else if (column->kind == PT_DENSE || column->kind == PT_FLOAT_LIST)
        put_float(to, item.real);
    else if (column->kind == PT_INT64)
        put_i64(to, item.integer);
    else
        put_u64(to, item.number);
}

static void put_cell(json *to, const pt_column *column, const char *values, size_t count) {
    put(to, pt_is_reserved_key(column->entity, column->name) ? ",\":" : ",\"");
    put_escaped(to, pt_string_view_of(column->name));
    put(to, "\":");
    if (!values) {
        put(to, "null");
    } else if (column->kind == PT_BYTES && pt_utf8_prefix(values, count) == count &&
               !memchr(values, 0, count)) {
        put_string(to, (pt_string_view){values, count});
    } else if (column->width == 1) {
        put_item(to, column, values);
    } else {
        put(to, "[");
        for (size_t i = 0; i < count; i++) {
            if (i) put(to, ",");
            put_item(to, column, values + i * pt_column_value_size(column));
        }
        put(to, "]");
    }
}

static bool needs_type(const pt_schema *schema, const pt_loaded_row *row) {
    const uint32_t type = row->record.type;
    if (type == PT_NO_TYPE) return false;
    if (row->list == PT_ADD_EDGES) return type != pt_default_edge_type(schema);
    if (row->list == PT_REMOVE_EDGES) return true;
    return schema->id_space_per_type ? type != row->record.ends[0].space : schema->type_count[PT_NODES] > 1;
}

static void put_reserved(json *to, const pt_loaded_row *row, bool clears) {
    const pt_input_edge *record = &row->record;
    const bool of_edges = row->list == PT_ADD_EDGES;
    if (record->split > (of_edges ? PT_TRAIN : PT_NO_SPLIT) ||
        (clears && pt_table_has(row->table, PT_ROLE_SPLIT))) {
        put(to, ",\"split\":");
        put_string(to, pt_string_view_of(pt_split_names[record->split]));
    }
    if (of_edges ? record->weight != 1
                 : !isnan(record->weight) || (clears && pt_table_has(row->table, PT_ROLE_WEIGHT))) {
        put(to, ",\"weight\":");
        put_float(to, isnan(record->weight) ? 1 : record->weight);
    }
    if (of_edges && record->time != PT_NO_TIME) {
        put(to, ",\"time\":");
        put_i64(to, record->time);
    }
}

/* An empty cell narrows a removal too: to train edges, or to those without a time. */
static void put_removal_keys(json *to, const pt_loaded_row *row) {
    const pt_input_edge *record = &row->record;
    if (pt_table_has(row->table, PT_ROLE_SPLIT)) {
        put(to, ",\"split\":");
        put_string(to, pt_string_view_of(pt_split_names[record->split ? record->split : PT_TRAIN]));
    }
    if (!pt_table_has(row->table, PT_ROLE_TIME)) return;
    put(to, record->time == PT_NO_TIME ? ",\"time\":null" : ",\"time\":");
    if (record->time != PT_NO_TIME) put_i64(to, record->time);
}

pontis_error *pt_row_json(const pt_schema *schema, const pt_loaded_row *row, bool clears_empty_cells,
                          pt_buffer *out, size_t *cells) {
    const pt_entity entity = row->table->plan.entity;
    const bool clears = clears_empty_cells && entity == PT_NODES;
    json to = {.out = out};
    out->size = 0;
    put(&to, entity == PT_NODES ? "{\"id\":" : "{\"src\":");
    put_id(&to, schema, row->record.ends[0]);
    if (entity == PT_EDGES) {
        put(&to, ",\"dst\":");
        put_id(&to, schema, row->record.ends[1]);
    }
    if (needs_type(schema, row)) {
        put(&to, ",\"type\":");
        put_string(&to, pt_string_view_of(schema->types[entity][row->record.type].name));
    }
    *cells = out->size;
    if (row->table->plan.is_removal)
        put_removal_keys(&to, row);
    else
        put_reserved(&to, row, clears);
    pt_packed_values rest = row->record.values;
    for (size_t i = 0; i < row->encoder_count; i++) {
        const pt_column *column = &row->encoders[i]->column;
        const char *values = NULL;
        size_t count = 0;
        if (pt_unpack_values(&rest, column, &values, &count) && (values || clears))
            put_cell(&to, column, values, count);
    }
    put(&to, "}");
    return to.err;
}

pontis_error *pt_append_json_string(pt_buffer *out, pt_string_view text) {
    json to = {.out = out};
    put_string(&to, text);
    return to.err;
}
