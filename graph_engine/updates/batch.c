/* The record is streamed, since a tree of it would take many times its size. Its nesting is fixed, so the
 * depth alone says what may come next. */
#include "graph_engine/updates/batch.h"

#include <math.h>
#include <yajl/yajl_parse.h>

#define MAX_ID_BYTES ((1 << 20) - 1)

const char *const pt_update_table_names[PT_UPDATE_TABLES] = {"remove_edges", "remove_nodes", "nodes",
                                                             "edges"};

typedef enum { OUTSIDE, IN_RECORD, IN_TABLE, IN_ROW, IN_LIST } depth;
typedef enum { ID, TARGET, TYPE, SPLIT, WEIGHT, TIME, COLUMN } field;
typedef enum { NONE, BOOLEAN, NUMBER, STRING } token_kind;

typedef struct {
    token_kind kind;
    pt_string_view text;
} token;

typedef struct {
    const pt_schema *schema;
    pt_update_batch *batch;
    pontis_error *err;
    depth depth;
    bool has_format;
    bool lists_types;    /* the list under way is no table, but that of add_missing_nodes */
    pt_buffer key, text; /* each ends in a NUL */

    pt_update_table table;
    pt_update_row row;
    bool has_id[2];
    field field;
    const pt_column *column;
    pt_buffer values; /* of the cell under way; floats are not narrowed yet */
    size_t value_count;
} reader;

static pt_entity entity_of(const reader *in) {
    return in->table == PT_REMOVE_NODES || in->table == PT_PUT_NODES ? PT_NODES : PT_EDGES;
}

static pontis_error *copy_text(pt_string_view view, pt_buffer *to) {
    if (memchr(view.text, 0, view.length)) return PT_ERROR(PT_EDATA, "%s holds a NUL", pt_show(view).text);
    to->size = 0;
    pontis_error *err = pt_buffer_append(to, view.text, view.length);
    return err ? err : pt_buffer_append(to, "", 1);
}

static pontis_error *refuse(token value, const char *wanted) {
    return PT_ERROR(PT_EDATA, "%s is not %s", value.kind ? pt_show(value.text).text : "null", wanted);
}

static pontis_error *read_name(reader *in, token value, const char **out) {
    if (!value.kind || !value.text.length) return refuse(value, "a name");
    pontis_error *err = pt_require_text(value.text, "the name");
    *out = err ? NULL : pt_arena_text(&in->batch->memory, value.text.text, value.text.length);
    return err || *out ? err : pt_out_of_memory();
}

static pontis_error *read_float(reader *in, token value, float *out) {
    if (value.kind == BOOLEAN) {
        *out = value.text.text[0] == 't';
        return NULL;
    }
    pontis_error *err = value.kind == NUMBER ? copy_text(value.text, &in->text) : NULL;
    if (err || (value.kind == NUMBER && pt_parse_finite_float(in->text.data, out))) return err;
    return refuse(value, "a number that fits in a float32");
}

static pontis_error *read_integer(token value, int64_t *out) {
    const bool fits = value.kind == NUMBER && pt_parse_i64(value.text.text, value.text.length, out);
    return fits && *out != INT64_MIN ? NULL : refuse(value, "a whole number of 64 bits");
}

static pontis_error *take_space(const pt_schema *schema, pt_string_view *id, uint32_t *space) {
    const char *colon = memchr(id->text, ':', id->length);
    const size_t length = colon ? (size_t)(colon - id->text) : 0;
    for (*space = 0; colon && *space < schema->type_count[PT_NODES]; ++*space) {
        const char *name = schema->types[PT_NODES][*space].name;
        if (strlen(name) != length || memcmp(name, id->text, length) != 0) continue;
        *id = (pt_string_view){colon + 1, id->length - length - 1};
        return NULL;
    }
    return PT_ERROR(PT_EDATA, "%s does not start with a node type, as in \"%s:17\"", pt_show(*id).text,
                    schema->types[PT_NODES][0].name);
}

static pontis_error *read_id(reader *in, token value, pt_id *out) {
    pt_string_view text = value.text;
    uint32_t space = 0;
    const bool is_whole = value.kind == NUMBER && !memchr(text.text, '.', text.length) &&
                          !memchr(text.text, 'e', text.length) && !memchr(text.text, 'E', text.length);
    if (value.kind != STRING && !is_whole) return refuse(value, "an id: a string or a whole number");
    pontis_error *err = in->schema->id_space_per_type ? take_space(in->schema, &text, &space) : NULL;
    if (!err && (!text.length || text.length > MAX_ID_BYTES)) err = refuse(value, "an id of 1 byte to 1 MiB");
    if (err) return err;
    *out = pt_id_from_text(space, text.text, (uint32_t)text.length);
    return out->length ? read_name(in, (token){STRING, text}, &out->text) : NULL;
}

static pontis_error *read_type(reader *in, token value) {
    pontis_error *err = copy_text(value.text, &in->text);
    return err ? err : pt_schema_find_type(in->schema, entity_of(in), in->text.data, &in->row.type);
}

static pontis_error *read_split(reader *in, token value) {
    pt_split split = PT_NO_SPLIT;
    while (value.kind && split < PT_SPLITS && !pt_string_view_is(value.text, pt_split_names[split])) split++;
    if (split == PT_SPLITS) return refuse(value, "train, valid, test or none");
    if (entity_of(in) == PT_EDGES && split > PT_TRAIN && !in->schema->held_out_edges)
        return PT_ERROR(PT_EDATA, "the graph was imported without held-out edges");
    in->row.split = (uint8_t)split;
    in->row.has_split = true;
    return NULL;
}

static pontis_error *read_weight(reader *in, token value) {
    pontis_error *err = read_float(in, value, &in->row.weight);
    if (err) return err;
    if (in->row.weight < 0) return refuse(value, "a weight: it is negative");
    in->row.weight = fabsf(in->row.weight); /* -0 */
    in->row.has_weight = true;
    return in->row.weight == 1 || in->schema->weighted[entity_of(in)]
               ? NULL
               : PT_ERROR(PT_EDATA, "the graph was imported without weights of %ss",
                          pt_entity_names[entity_of(in)]);
}

static pontis_error *read_item(reader *in, token value) {
    const pt_column *column = in->column;
    union {
        const char *name;
        float real;
        int64_t integer;
        uint64_t number;
    } item = {.real = NAN};
    size_t size = sizeof item;
    pontis_error *err = NULL;
    if (pt_has_classes(column)) {
        err = read_name(in, value, &item.name);
    } else if (column->kind == PT_DENSE || column->kind == PT_FLOAT_LIST) {
        size = sizeof item.real;
        if (value.kind || !column->label_kind) err = read_float(in, value, &item.real);
    } else if (column->kind == PT_INT64) {
        err = read_integer(value, &item.integer);
    } else {
        const bool is_byte = column->kind == PT_BYTES;
        if (is_byte) size = 1;
        if (value.kind != NUMBER || !pt_parse_u64(value.text.text, value.text.length, &item.number) ||
            (is_byte && item.number > UINT8_MAX))
            err = refuse(value,
                         is_byte ? "a byte: write a text as a string" : "a whole number from 0 to 2^64 - 1");
    }
    in->value_count++;
    return err ? err : pt_buffer_append(&in->values, &item, size);
}

static pontis_error *end_cell(reader *in, bool is_missing) {
    const pt_float_type type = in->column->float_type;
    if (in->value_count > INT32_MAX) return PT_ERROR(PT_EDATA, "too many values are in one cell");
    void *values = is_missing ? NULL : pt_arena_alloc(&in->batch->memory, in->values.size + 1, 1);
    if (!values && !is_missing) return pt_out_of_memory();
    if (values && in->values.size && type == PT_F32) memcpy(values, in->values.data, in->values.size);
    if (in->values.size && type != PT_F32 &&
        pt_narrow(values, in->values.data, type, in->value_count) < in->value_count)
        return PT_ERROR(PT_EDATA, "a value is too large for %s", pt_float_type_names[type]);
    const pt_update_cell cell = {(uint32_t)(in->column - in->schema->columns), (uint32_t)in->value_count,
                                 values};
    in->row.cell_count++;
    return pt_buffer_append(&in->batch->cells, &cell, sizeof cell);
}

static pontis_error *read_cell(reader *in, token value) {
    pontis_error *err = NULL;
    if (value.kind == STRING && in->column->kind == PT_BYTES)
        err = pt_buffer_append(&in->values, value.text.text, in->value_count = value.text.length);
    else if (value.kind)
        err = read_item(in, value);
    return err ? err : end_cell(in, !value.kind);
}

static pontis_error *read_field(reader *in, token value) {
    if (in->field == COLUMN) return read_cell(in, value);
    if (in->field == SPLIT) return read_split(in, value);
    if (in->field <= TARGET) {
        in->has_id[in->field] = true;
        return read_id(in, value, &in->row.ids[in->field]);
    }
    in->row.has_time |= in->field == TIME;
    if (!value.kind) return NULL;
    if (in->field == TYPE) return read_type(in, value);
    if (in->field == WEIGHT) return read_weight(in, value);
    return in->schema->timed_edges ? read_integer(value, &in->row.time)
                                   : PT_ERROR(PT_EDATA, "the graph was imported without times of edges");
}

static field field_named(pt_entity entity, const char *key) {
    static const char *const names[PT_ENTITIES][COLUMN] = {{"id", "", "type", "split", "weight", ""},
                                                           {"src", "dst", "type", "split", "weight", "time"}};
    field found = *key ? ID : COLUMN;
    while (found < COLUMN && strcmp(key, names[entity][found]) != 0) found++;
    return found;
}

bool pt_is_reserved_key(pt_entity entity, const char *name) {
    return field_named(entity, name) != COLUMN;
}

uint32_t pt_default_edge_type(const pt_schema *schema) {
    const pt_type *types = schema->types[PT_EDGES];
    const uint32_t count = schema->type_count[PT_EDGES];
    return count == 1 || (count == 2 && types[0].added != types[1].added) ? types[0].added : PT_NO_TYPE;
}

static pontis_error *begin_field(reader *in) {
    const char *key = in->key.data;
    const pt_entity entity = entity_of(in);
    in->field = field_named(entity, key);
    if (in->field > TYPE && in->table == PT_REMOVE_NODES)
        return PT_ERROR(PT_EDATA, "a removal takes only ids and a type");
    if ((in->field == WEIGHT || in->field == COLUMN) && in->table == PT_REMOVE_EDGES)
        return PT_ERROR(PT_EDATA, "a removal takes only ids and a type, a split or a time");
    if (in->field < COLUMN) return NULL;
    pt_named_columns named = pt_schema_columns_named(in->schema, entity, key);
    /* A feature may have a reserved name, such as weight. A colon before it tells the two apart. */
    if (!named.count && *key == ':') named = pt_schema_columns_named(in->schema, entity, key + 1);
    if (!named.count)
        return PT_ERROR(PT_EDATA, "the graph's %ss have no such column", pt_entity_names[entity]);
    in->column = &in->schema->columns[named.numbers[0]];
    in->values.size = in->value_count = 0;
    return NULL;
}

static pontis_error *read_setting(reader *in, token value) {
    const char *key = in->key.data;
    pt_update_batch *batch = in->batch;
    if (!strcmp(key, "pontis")) {
        in->has_format = true;
        uint64_t format = 0;
        const bool is_known = value.kind == NUMBER &&
                              pt_parse_u64(value.text.text, value.text.length, &format) &&
                              format == PT_RECORD_FORMAT;
        return is_known ? NULL : refuse(value, "a format of records that this Pontis reads");
    }
    if (!strcmp(key, "batch_id"))
        return value.text.length > PT_MAX_BATCH_ID ? refuse(value, "a name of at most 256 bytes")
                                                   : read_name(in, value, &batch->id);
    bool *flag = !strcmp(key, "add_missing_nodes") ? &batch->add_missing_nodes
                 : !strcmp(key, "merge_edges")     ? &batch->merge_edges
                                                   : NULL;
    if (!flag) return PT_ERROR(PT_EDATA, "a record has no such setting");
    *flag = value.kind == BOOLEAN && value.text.text[0] == 't';
    return value.kind == BOOLEAN ? NULL : refuse(value, "true or false");
}

static pontis_error *read_open_type(reader *in, token value) {
    uint32_t type = 0;
    pontis_error *err = copy_text(value.text, &in->text);
    if (!err) err = pt_schema_find_type(in->schema, PT_NODES, in->text.data, &type);
    if (!err) in->batch->open_types[type] = true;
    return err;
}

static pontis_error *begin_table(reader *in) {
    in->lists_types = !strcmp(in->key.data, "add_missing_nodes");
    if (in->lists_types) {
        in->batch->open_types =
            pt_arena_alloc(&in->batch->memory, in->schema->type_count[PT_NODES], sizeof(bool));
        return in->batch->open_types ? NULL : pt_out_of_memory();
    }
    for (in->table = 0; in->table < PT_UPDATE_TABLES; in->table++)
        if (!strcmp(in->key.data, pt_update_table_names[in->table])) return NULL;
    return PT_ERROR(PT_EDATA, "a record has no such table");
}

static pontis_error *end_row(reader *in) {
    const bool of_nodes = entity_of(in) == PT_NODES;
    in->key.size = 0;
    if (!in->has_id[ID] || (!of_nodes && !in->has_id[TARGET]))
        return PT_ERROR(PT_EDATA, of_nodes ? "it has no \"id\"" : "it needs \"src\" and \"dst\"");
    return pt_buffer_append(&in->batch->tables[in->table], &in->row, sizeof in->row);
}

static pontis_error *refuse_shape(const reader *in) {
    static const char *const wanted[] = {[OUTSIDE] = "a record is a JSON object",
                                         [IN_RECORD] = "a table is a list of rows",
                                         [IN_TABLE] = "a row is an object",
                                         [IN_ROW] = "this takes neither an object nor a list of lists",
                                         [IN_LIST] = "this takes neither an object nor a list of lists"};
    return PT_ERROR(PT_EDATA, "%s",
                    in->depth == IN_TABLE && in->lists_types ? "a type is a name" : wanted[in->depth]);
}

/* What yajl calls. Each goes on unless there is an error, which is then told with its place. */

static int go_on(reader *in, pontis_error *err) {
    if (!err) return true;
    if (err->code != PT_ENOMEM) err->code = PT_EDATA;
    const bool in_table = in->depth >= IN_TABLE && !in->lists_types;
    if (in->key.size && (in->depth != IN_TABLE || !in_table))
        err = pt_error_prefix(err, "%s", pt_show(pt_string_view_of(in->key.data)).text);
    if (in_table)
        err = pt_error_prefix(err, "%s, row %zu", pt_update_table_names[in->table],
                              pt_update_row_count(in->batch, in->table) + 1);
    in->err = err;
    return false;
}

static int on_token(reader *in, token value) {
    return go_on(in, in->depth == IN_ROW                        ? read_field(in, value)
                     : in->depth == IN_LIST                     ? read_item(in, value)
                     : in->depth == IN_RECORD                   ? read_setting(in, value)
                     : in->depth == IN_TABLE && in->lists_types ? read_open_type(in, value)
                                                                : refuse_shape(in));
}

static int on_null(void *context) {
    return on_token(context, (token){NONE, {"", 0}});
}

static int on_boolean(void *context, int value) {
    return on_token(context, (token){BOOLEAN, pt_string_view_of(value ? "true" : "false")});
}

static int on_number(void *context, const char *text, size_t length) {
    return on_token(context, (token){NUMBER, {text, length}});
}

static int on_string(void *context, const unsigned char *text, size_t length) {
    return on_token(context, (token){STRING, {(const char *)text, length}});
}

static int on_key(void *context, const unsigned char *text, size_t length) {
    reader *in = context;
    in->key.size = 0;
    pontis_error *err = copy_text((pt_string_view){(const char *)text, length}, &in->key);
    return go_on(in, err || in->depth != IN_ROW ? err : begin_field(in));
}

static int on_object(void *context) {
    reader *in = context;
    if (in->depth != OUTSIDE && (in->depth != IN_TABLE || in->lists_types))
        return go_on(in, refuse_shape(in));
    in->row = (pt_update_row){.time = PT_NO_TIME,
                              .first_cell = in->batch->cells.size / sizeof(pt_update_cell),
                              .type = PT_NO_TYPE,
                              .weight = 1};
    in->has_id[ID] = in->has_id[TARGET] = false;
    in->depth++;
    return true;
}

static int on_list(void *context) {
    reader *in = context;
    pontis_error *err = in->depth == IN_RECORD ? begin_table(in) : NULL;
    if (in->depth == IN_ROW && in->field != COLUMN) err = PT_ERROR(PT_EDATA, "this takes one value");
    if (in->depth != IN_RECORD && in->depth != IN_ROW) err = refuse_shape(in);
    in->depth += !err;
    return go_on(in, err);
}

static int on_end(void *context) {
    reader *in = context;
    pontis_error *err = in->depth == IN_LIST ? end_cell(in, false) : in->depth == IN_ROW ? end_row(in) : NULL;
    in->depth -= !err;
    return go_on(in, err);
}

static pontis_error *explain(yajl_handle parser) {
    unsigned char *text = yajl_get_error(parser, false, NULL, 0);
    pontis_error *err = PT_ERROR(PT_EDATA, "the record is not JSON: %s", text ? pt_trim((char *)text) : "");
    yajl_free_error(parser, text);
    return err;
}

pontis_error *pt_update_batch_read(const pt_schema *schema, pt_string_view record, pt_update_batch *out) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_list,
                                             .yajl_end_array = on_end};
    *out = (pt_update_batch){0};
    reader in = {.schema = schema, .batch = out};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &in);
    if (!parser) return pt_out_of_memory();
    const bool is_read =
        yajl_parse(parser, (const unsigned char *)record.text, record.length) == yajl_status_ok &&
        yajl_complete_parse(parser) == yajl_status_ok;
    if (!is_read && !in.err) in.err = explain(parser);
    if (!in.err && !in.has_format)
        in.err = PT_ERROR(PT_EDATA, "the record is not ours: it lacks \"pontis\": %d", PT_RECORD_FORMAT);
    yajl_free(parser);
    pt_buffer_free(&in.key);
    pt_buffer_free(&in.text);
    pt_buffer_free(&in.values);
    return in.err;
}

void pt_update_batch_free(pt_update_batch *batch) {
    for (pt_update_table table = 0; table < PT_UPDATE_TABLES; table++) pt_buffer_free(&batch->tables[table]);
    pt_buffer_free(&batch->cells);
    pt_arena_free(&batch->memory);
}
