#include "trainer/variables/rows.h"

#include <math.h>

static const char *const kind_names[] = {"learned", "stored"};

/* Padded, so that the next update's floats are aligned. */
static size_t value_bytes(const pt_row_update *update, const pt_table_spec *table) {
    return pt_round_up(update->count * pt_row_value_bytes(table), sizeof(float));
}

static pontis_error *narrow(void *to, const float *values, size_t count, const pt_table_spec *table) {
    const size_t unfit = pt_narrow(to, values, table->float_type, count);
    if (unfit == count) return NULL;
    if (!isfinite(values[unfit]))
        return PT_ERROR(PT_ERANGE, "training has diverged: the table %s is given %g; lower --learning_rate",
                        table->name, values[unfit]);
    return PT_ERROR(
        PT_ERANGE,
        "the activation %g does not fit the table %s, whose %s ends at %g: use --history_type %s, "
        "scale the inputs with --standardize, or lower --learning_rate",
        values[unfit], table->name, pt_float_type_names[table->float_type], pt_float_max(table->float_type),
        pt_float_type_names[table->float_type == PT_F16 ? PT_BF16 : PT_F32]);
}

static pontis_error *add(pt_updates *updates, const pt_row_update *update, const pt_table_spec *table,
                         bool narrows) {
    const size_t at = updates->values.size;
    pontis_error *err = pt_buffer_resize(&updates->values, at + value_bytes(update, table), 1);
    if (!err && update->count) {
        char *values = (char *)updates->values.data + at;
        if (narrows)
            err = narrow(values, update->values, update->count * table->width, table);
        else
            memcpy(values, update->values, update->count * pt_row_value_bytes(table));
    }
    if (!err) err = pt_buffer_append(&updates->keys, update->keys, update->count * sizeof(uint64_t));
    if (!err) err = pt_buffer_append(&updates->list, update, sizeof *update);
    if (err) pt_updates_clear(updates);
    updates->count += !err;
    return err;
}

pontis_error *pt_updates_add(pt_updates *updates, const pt_row_update *update, const pt_table_spec *table) {
    return add(updates, update, table, false);
}

pontis_error *pt_updates_add_floats(pt_updates *updates, const pt_row_update *update,
                                    const pt_table_spec *table) {
    return add(updates, update, table, true);
}

const pt_row_update *pt_updates_list(pt_updates *updates, const pt_table_spec *tables) {
    pt_row_update *list = updates->list.data;
    const uint64_t *keys = updates->keys.data;
    const char *values = updates->values.data;
    for (size_t i = 0; i < updates->count; i++) {
        list[i].keys = keys;
        list[i].values = values;
        keys += list[i].count;
        values += value_bytes(&list[i], &tables[list[i].table]);
    }
    return list;
}

void pt_updates_clear(pt_updates *updates) {
    updates->count = updates->list.size = updates->keys.size = updates->values.size = 0;
}

void pt_updates_free(pt_updates *updates) {
    pt_buffer_free(&updates->list);
    pt_buffer_free(&updates->keys);
    pt_buffer_free(&updates->values);
}

void pt_row_start(const pt_table_spec *table, uint64_t seed, uint64_t key, float *values) {
    if (table->kind != PT_TABLE_LEARNED || !table->scale) {
        memset(values, 0, table->width * sizeof *values);
        return;
    }
    for (const char *c = table->name; *c; c++) seed = pt_subkey(seed, (unsigned char)*c);
    pt_random random = pt_random_stream(seed, key);
    for (size_t i = 0; i < table->width; i++)
        values[i] = table->scale * (float)(2 * pt_random_unit(&random) - 1);
}

void pt_table_specs_write(const pt_table_spec *tables, size_t count, pt_json_writer *json, const char *key) {
    pt_json_begin_array(json, key);
    for (size_t t = 0; t < count; t++) {
        pt_json_begin_object(json, NULL);
        pt_json_string(json, "name", tables[t].name);
        pt_json_string(json, "kind", kind_names[tables[t].kind]);
        pt_json_u64(json, "width", tables[t].width);
        pt_json_double(json, "scale", tables[t].scale);
        if (tables[t].float_type)
            pt_json_string(json, "float_type", pt_float_type_names[tables[t].float_type]);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

pontis_error *pt_table_specs_read(yajl_val object, const char *key, pt_buffer *tables) {
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *items = pt_json_get_array(object, key, &count, &err);
    if (!err && (!count || count > PT_MAX_TABLES))
        err = PT_ERROR(PT_EDATA, "there cannot be %zu tables", count);
    if (!err) err = pt_buffer_resize(tables, count, sizeof(pt_table_spec));
    for (size_t t = 0; !err && t < count; t++) {
        pt_table_spec *table = memset((pt_table_spec *)tables->data + t, 0, sizeof *table);
        snprintf(table->name, sizeof table->name, "%s", pt_json_get_string(items[t], "name", &err));
        table->kind =
            (pt_table_kind)pt_json_get_choice(items[t], "kind", kind_names, PT_COUNT(kind_names), &err);
        table->width = (uint32_t)pt_json_get_u64(items[t], "width", PT_MAX_ROW_WIDTH, &err);
        table->scale = (float)pt_json_get_double(items[t], "scale", &err);
        if (pt_json_find(items[t], "float_type"))
            table->float_type = (pt_float_type)pt_json_get_choice(items[t], "float_type", pt_float_type_names,
                                                                  PT_FLOAT_TYPES, &err);
        if (!err && !table->width) err = PT_ERROR(PT_EDATA, "the table %s has no width", table->name);
        if (!err && table->float_type && table->kind == PT_TABLE_LEARNED)
            err = PT_ERROR(PT_EDATA, "the table %s is learned, and is not float32", table->name);
    }
    return err;
}
