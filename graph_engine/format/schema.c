#include "graph_engine/format/schema.h"

const char *const pt_entity_names[] = {"node", "edge"};
const char *const pt_split_names[] = {"none", "train", "valid", "test"};
const char *const pt_column_kind_names[] = {"dense",  "int64", "category",  "ids",
                                            "floats", "bytes", "categories"};
const char *const pt_label_kind_names[] = {"none", "class", "multihot", "set", "value"};

static const char *const type_keys[] = {"node_types", "edge_types"};
static const char *const weight_keys[] = {"node_weights", "edge_weights"};

#define NAMES_LISTED 12

pontis_error *pt_schema_find_type(const pt_schema *schema, pt_entity entity, const char *name,
                                  uint32_t *out) {
    const pt_type *types = schema->types[entity];
    for (*out = 0; *out < schema->type_count[entity]; ++*out)
        if (!strcmp(types[*out].name, name)) return NULL;
    *out = PT_NO_TYPE;
    pt_buffer known = {0};
    pontis_error *err = pt_buffer_printf(&known, "%s", schema->type_count[entity] ? "" : "none");
    for (size_t t = 0; !err && t < PT_MIN(schema->type_count[entity], NAMES_LISTED + 1); t++)
        err = pt_buffer_printf(&known, "%s%s", t ? ", " : "", t < NAMES_LISTED ? types[t].name : "...");
    if (!err)
        err = PT_ERROR(PT_ENOTFOUND, "unknown %s type \"%s\" (the graph has: %s)", pt_entity_names[entity],
                       name, (const char *)known.data);
    pt_buffer_free(&known);
    return err;
}

static int compare_names(const pt_column *column, pt_entity entity, const char *name) {
    return column->entity != entity ? (int)column->entity - (int)entity : strcmp(column->name, name);
}

static int compare_columns(const void *left, const void *right, void *columns) {
    const pt_column *a = (const pt_column *)columns + *(const uint32_t *)left,
                    *b = (const pt_column *)columns + *(const uint32_t *)right;
    const int order = compare_names(a, b->entity, b->name);
    return order ? order : (a->type > b->type) - (a->type < b->type);
}

pontis_error *pt_schema_sort_by_name(const pt_schema *schema, pt_arena *memory, const uint32_t **out) {
    uint32_t *numbers = pt_arena_alloc(memory, schema->column_count, sizeof *numbers);
    if (!numbers) return pt_out_of_memory();
    for (size_t c = 0; c < schema->column_count; c++) numbers[c] = (uint32_t)c;
    qsort_r(numbers, schema->column_count, sizeof *numbers, compare_columns, schema->columns);
    *out = numbers;
    return NULL;
}

pt_named_columns pt_schema_columns_named(const pt_schema *schema, pt_entity entity, const char *name) {
    const uint32_t *numbers = schema->by_name;
    size_t first = 0, end = schema->column_count;
    while (first < end) {
        const size_t middle = (first + end) / 2;
        if (compare_names(&schema->columns[numbers[middle]], entity, name) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < schema->column_count && !compare_names(&schema->columns[numbers[end]], entity, name)) end++;
    return (pt_named_columns){.numbers = numbers + first, .count = end - first};
}

pontis_error *pt_schema_refuse_name(const pt_schema *schema, pt_entity entity, const char *what,
                                    const char *name) {
    pt_buffer known = {0};
    pontis_error *err = NULL;
    for (size_t c = 0; !err && c < schema->column_count && known.size < 200; c++) {
        const bool fresh = schema->columns[c].entity == entity &&
                           pt_schema_columns_named(schema, entity, schema->columns[c].name).numbers[0] == c;
        if (fresh) err = pt_buffer_printf(&known, "%s%s", known.size ? ", " : "", schema->columns[c].name);
    }
    if (!err)
        err = PT_ERROR(PT_ENOTFOUND, "unknown %s %s \"%s\" (the graph has: %s)", pt_entity_names[entity],
                       what, name, known.size ? (const char *)known.data : "none");
    pt_buffer_free(&known);
    return err;
}

uint32_t pt_schema_column_of_type(const pt_schema *schema, uint32_t column, uint32_t type) {
    const pt_column *given = &schema->columns[column];
    if (given->type == type) return column;
    const pt_named_columns named = pt_schema_columns_named(schema, given->entity, given->name);
    for (size_t i = 0; i < named.count; i++)
        if (schema->columns[named.numbers[i]].type == type) return named.numbers[i];
    return PT_ABSENT_COLUMN;
}

/* `other` is the one before it by name, or NULL. */
static pontis_error *check_column(const pt_schema *schema, const pt_column *column, const pt_column *other) {
    static const pt_column_kind label_storage[] = {PT_DENSE, PT_CATEGORY, PT_DENSE, PT_ID_LIST, PT_DENSE};
    const bool width_fits = column->kind == PT_DENSE
                                ? column->width >= 1 && column->width <= PT_MAX_COLUMN_WIDTH
                                : column->width == (column->kind <= PT_CATEGORY);
    if (column->type >= schema->type_count[column->entity] || !width_fits ||
        column->class_count > INT32_MAX || (column->float_type && !pt_holds_float_features(column)) ||
        (column->is_indexed && !pt_is_scalar(column)) ||
        (column->label_kind && column->kind != label_storage[column->label_kind]))
        return PT_ERROR(PT_EDATA, "the column \"%s\" has an impossible type, width or kind", column->name);
    if (other && !compare_names(other, column->entity, column->name)) {
        const pt_type *types = schema->types[column->entity];
        if (other->type == column->type)
            return PT_ERROR(PT_EDATA, "%s has two columns named \"%s\"", types[column->type].name,
                            column->name);
        if (other->kind != column->kind)
            return PT_ERROR(PT_EDATA, "the column \"%s\" is %s for %s but %s for %s", column->name,
                            pt_column_kind_names[other->kind], types[other->type].name,
                            pt_column_kind_names[column->kind], types[column->type].name);
        if (other->float_type != column->float_type)
            return PT_ERROR(PT_EDATA, "the column \"%s\" has two float types", column->name);
    }
    return NULL;
}

pontis_error *pt_schema_check(const pt_schema *schema) {
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        if (schema->type_count[entity] > PT_MAX_TYPES)
            return PT_ERROR(PT_ELIMIT, "there are more than %d %s types", PT_MAX_TYPES,
                            pt_entity_names[entity]);
    for (uint32_t t = 0; schema->id_space_per_type && t < schema->type_count[PT_NODES]; t++)
        if (strchr(schema->types[PT_NODES][t].name, ':'))
            return PT_ERROR(PT_EDATA, "the node type \"%s\" has a colon, which separates type from id",
                            schema->types[PT_NODES][t].name);
    const pt_type *edge_types = schema->types[PT_EDGES];
    for (uint32_t t = 0; t < schema->type_count[PT_EDGES]; t++) {
        const uint32_t reverse = edge_types[t].reverse;
        if (reverse != PT_NO_TYPE &&
            (reverse >= schema->type_count[PT_EDGES] || edge_types[reverse].reverse != t))
            return PT_ERROR(PT_EDATA, "the edge type \"%s\" is not the reverse of its reverse",
                            edge_types[t].name);
    }
    pt_arena memory = {0};
    const uint32_t *order = schema->by_name;
    pontis_error *err = order ? NULL : pt_schema_sort_by_name(schema, &memory, &order);
    for (size_t i = 0; !err && i < schema->column_count; i++)
        err = check_column(schema, &schema->columns[order[i]], i ? &schema->columns[order[i - 1]] : NULL);
    pt_arena_free(&memory);
    return err;
}

static void write_column(const pt_column *column, pt_json_writer *json) {
    pt_json_begin_object(json, NULL);
    pt_json_string(json, "name", column->name);
    pt_json_string(json, "of", pt_entity_names[column->entity]);
    pt_json_u64(json, "type", column->type);
    pt_json_string(json, "kind", pt_column_kind_names[column->kind]);
    pt_json_u64(json, "width", column->width);
    if (column->float_type) pt_json_string(json, "float_type", pt_float_type_names[column->float_type]);
    pt_json_string(json, "label", pt_label_kind_names[column->label_kind]);
    if (column->is_indexed) pt_json_bool(json, "indexed", true);
    pt_json_begin_array(json, "classes");
    for (size_t i = 0; i < column->class_count; i++) pt_json_string(json, NULL, column->classes[i]);
    pt_json_end_array(json);
    pt_json_end_object(json);
}

void pt_schema_write(const pt_schema *schema, pt_json_writer *json, const char *key) {
    pt_json_begin_object(json, key);
    pt_json_bool(json, "id_space_per_type", schema->id_space_per_type);
    pt_json_bool(json, "edge_times", schema->timed_edges);
    pt_json_bool(json, "held_out_edges", schema->held_out_edges);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        pt_json_bool(json, weight_keys[entity], schema->weighted[entity]);
        pt_json_begin_array(json, type_keys[entity]);
        for (size_t t = 0; t < schema->type_count[entity]; t++) {
            const pt_type *type = &schema->types[entity][t];
            pt_json_begin_object(json, NULL);
            pt_json_string(json, "name", type->name);
            if (entity == PT_EDGES && type->reverse != PT_NO_TYPE) {
                pt_json_u64(json, "reverse", type->reverse);
                pt_json_bool(json, "added", type->added);
            }
            pt_json_end_object(json);
        }
        pt_json_end_array(json);
    }
    pt_json_begin_array(json, "columns");
    for (size_t c = 0; c < schema->column_count; c++) write_column(&schema->columns[c], json);
    pt_json_end_array(json);
    pt_json_end_object(json);
}

static pontis_error *read_types(yajl_val object, pt_entity entity, pt_arena *memory, pt_schema *schema) {
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *items = pt_json_get_array(object, type_keys[entity], &count, &err);
    schema->weighted[entity] = pt_json_get_bool(object, weight_keys[entity], &err);
    schema->type_count[entity] = (uint32_t)PT_MIN(count, PT_MAX_TYPES + 1);
    schema->types[entity] = pt_arena_alloc(memory, count, sizeof(pt_type));
    if (!schema->types[entity]) return pt_error_first(err, pt_out_of_memory());
    for (size_t t = 0; t < count; t++) {
        pt_type *type = &schema->types[entity][t];
        *type = (pt_type){.name = pt_json_get_string(items[t], "name", &err), .reverse = PT_NO_TYPE};
        if (!pt_json_find(items[t], "reverse")) continue;
        type->reverse = (uint32_t)pt_json_get_u64(items[t], "reverse", PT_MAX_TYPES, &err);
        type->added = pt_json_get_bool(items[t], "added", &err);
    }
    return err;
}

static pontis_error *read_column(yajl_val object, pt_arena *memory, pt_column *column) {
    pontis_error *err = NULL;
    column->name = pt_json_get_string(object, "name", &err);
    column->entity = (pt_entity)pt_json_get_choice(object, "of", pt_entity_names, PT_ENTITIES, &err);
    column->type = (uint32_t)pt_json_get_u64(object, "type", PT_MAX_TYPES, &err);
    column->kind =
        (pt_column_kind)pt_json_get_choice(object, "kind", pt_column_kind_names, PT_COLUMN_KINDS, &err);
    column->width = (uint32_t)pt_json_get_u64(object, "width", PT_MAX_COLUMN_WIDTH, &err);
    column->label_kind =
        (pt_label_kind)pt_json_get_choice(object, "label", pt_label_kind_names, PT_LABEL_KINDS, &err);
    if (pt_json_find(object, "float_type"))
        column->float_type = (pt_float_type)pt_json_get_choice(object, "float_type", pt_float_type_names,
                                                               PT_FLOAT_TYPES, &err);
    column->is_indexed = pt_json_find(object, "indexed") && pt_json_get_bool(object, "indexed", &err);
    yajl_val *classes = pt_json_get_array(object, "classes", &column->class_count, &err);
    column->classes = pt_arena_alloc(memory, column->class_count, sizeof(char *));
    if (!column->classes) return pt_error_first(err, pt_out_of_memory());
    for (size_t i = 0; !err && i < column->class_count; i++) {
        column->classes[i] = YAJL_GET_STRING(classes[i]);
        if (!column->classes[i]) err = PT_ERROR(PT_EDATA, "a class of \"%s\" is not a string", column->name);
        if (!err && column->sorted_classes == i)
            column->sorted_classes += !i || strcmp(column->classes[i - 1], column->classes[i]) < 0;
    }
    return err;
}

pontis_error *pt_schema_read(yajl_val object, pt_arena *memory, pt_schema *out) {
    pontis_error *err = NULL;
    *out = (pt_schema){0};
    out->id_space_per_type = pt_json_get_bool(object, "id_space_per_type", &err);
    out->timed_edges = pt_json_get_bool(object, "edge_times", &err);
    out->held_out_edges = pt_json_get_bool(object, "held_out_edges", &err);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++)
        err = read_types(object, entity, memory, out);
    yajl_val *columns = pt_json_get_array(object, "columns", &out->column_count, &err);
    out->columns = pt_arena_alloc(memory, out->column_count, sizeof(pt_column));
    if (!out->columns) return pt_error_first(err, pt_out_of_memory());
    for (size_t c = 0; !err && c < out->column_count; c++)
        err = read_column(columns[c], memory, &out->columns[c]);
    if (!err) err = pt_schema_sort_by_name(out, memory, &out->by_name);
    return err ? err : pt_schema_check(out);
}
