#include "graph_engine/format/import_settings.h"

const char *const pt_time_unit_names[] = {"s", "ms", "us", "ns"};
static const char *const id_spellings[] = {"auto", "text", "integers"};
static const char *const separators[] = {"spaces", "punctuation", "bars"};
static const char *const relation_keys[] = {"src", "type", "dst"};

bool pt_is_open_type(const pt_import_settings *settings, const char *name) {
    for (size_t i = 0; i < settings->open_type_count; i++)
        if (!strcmp(settings->open_types[i], name)) return true;
    return false;
}

static void write_spelling(const pt_column_spelling *spelling, pt_json_writer *json) {
    pt_json_begin_object(json, NULL);
    pt_json_string(json, "entity", pt_entity_names[spelling->entity]);
    pt_json_string(json, "name", spelling->name);
    pt_json_string(json, "separators", separators[spelling->separators]);
    pt_json_bool(json, "declared", spelling->kind_is_declared);
    pt_json_bool(json, "na_is_missing", spelling->na_is_missing);
    pt_json_bool(json, "dates", spelling->has_only_dates);
    if (spelling->missing_label) pt_json_string(json, "missing_label", spelling->missing_label);
    pt_json_end_object(json);
}

static void write_relations(const pt_import_settings *settings, pt_json_writer *json) {
    pt_json_begin_array(json, "relations");
    for (size_t i = 0; i < settings->relation_count; i++) {
        const char *const *types = settings->relations[i].types;
        pt_json_begin_object(json, NULL);
        for (size_t k = 0; k < PT_COUNT(relation_keys); k++)
            if (types[k]) pt_json_string(json, relation_keys[k], types[k]);
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

void pt_import_settings_write(const pt_import_settings *settings, pt_json_writer *json, const char *key) {
    if (!settings->is_known) return;
    pt_json_begin_object(json, key);
    pt_json_string(json, "time_unit", pt_time_unit_names[settings->time_unit]);
    pt_json_bool(json, "times_are_seconds", settings->times_are_seconds);
    pt_json_bool(json, "small_times", settings->has_small_times);
    pt_json_bool(json, "dates", settings->has_dates);
    if (settings->lacks_time_unit) pt_json_bool(json, "lacks_time_unit", true);
    pt_json_string(json, "ids", id_spellings[settings->ids]);
    pt_json_bool(json, "merge_edges", settings->merge_edges);
    pt_json_begin_array(json, "add_missing_nodes");
    for (size_t i = 0; i < settings->open_type_count; i++)
        pt_json_string(json, NULL, settings->open_types[i]);
    pt_json_end_array(json);
    pt_json_begin_array(json, "columns");
    for (size_t i = 0; i < settings->spelling_count; i++) write_spelling(&settings->spellings[i], json);
    pt_json_end_array(json);
    if (settings->relation_count) write_relations(settings, json);
    pt_json_end_object(json);
}

static pontis_error *read_spelling(yajl_val object, pt_column_spelling *out) {
    pontis_error *err = NULL;
    out->entity = (pt_entity)pt_json_get_choice(object, "entity", pt_entity_names, PT_ENTITIES, &err);
    out->name = pt_json_get_string(object, "name", &err);
    out->separators =
        (pt_separators)pt_json_get_choice(object, "separators", separators, PT_SEPARATORS, &err);
    out->kind_is_declared = pt_json_get_bool(object, "declared", &err);
    out->na_is_missing = pt_json_get_bool(object, "na_is_missing", &err);
    out->has_only_dates = pt_json_get_bool(object, "dates", &err);
    if (pt_json_find(object, "missing_label"))
        out->missing_label = pt_json_get_string(object, "missing_label", &err);
    return err;
}

static pontis_error *read_relations(yajl_val object, pt_arena *memory, pt_import_settings *out) {
    pontis_error *err = NULL;
    yajl_val *relations = pt_json_get_array(object, "relations", &out->relation_count, &err);
    out->relations = pt_arena_alloc(memory, out->relation_count, sizeof *out->relations);
    if (!out->relations) return pt_error_first(err, pt_out_of_memory());
    for (size_t i = 0; !err && i < out->relation_count; i++)
        for (size_t k = 0; k < PT_COUNT(relation_keys); k++)
            if (pt_json_find(relations[i], relation_keys[k]))
                out->relations[i].types[k] = pt_json_get_string(relations[i], relation_keys[k], &err);
    return err;
}

pontis_error *pt_import_settings_read(yajl_val object, pt_arena *memory, pt_import_settings *out) {
    *out = (pt_import_settings){.is_known = object};
    if (!object) return NULL;
    pontis_error *err = NULL;
    out->time_unit = (pt_time_unit)pt_json_get_choice(object, "time_unit", pt_time_unit_names,
                                                      PT_COUNT(pt_time_unit_names), &err);
    out->times_are_seconds = pt_json_get_bool(object, "times_are_seconds", &err);
    out->has_small_times = pt_json_get_bool(object, "small_times", &err);
    out->has_dates = pt_json_get_bool(object, "dates", &err);
    out->lacks_time_unit =
        pt_json_find(object, "lacks_time_unit") && pt_json_get_bool(object, "lacks_time_unit", &err);
    out->ids = (pt_id_spelling)pt_json_get_choice(object, "ids", id_spellings, PT_COUNT(id_spellings), &err);
    out->merge_edges = pt_json_get_bool(object, "merge_edges", &err);
    yajl_val *types = pt_json_get_array(object, "add_missing_nodes", &out->open_type_count, &err),
             *columns = pt_json_get_array(object, "columns", &out->spelling_count, &err);
    out->open_types = (const char **)pt_arena_alloc(memory, out->open_type_count, sizeof(char *));
    out->spellings = pt_arena_alloc(memory, out->spelling_count, sizeof *out->spellings);
    if (!out->open_types || !out->spellings) return pt_error_first(err, pt_out_of_memory());
    for (size_t i = 0; !err && i < out->open_type_count; i++)
        if (!(out->open_types[i] = YAJL_GET_STRING(types[i])))
            err = PT_ERROR(PT_EDATA, "\"add_missing_nodes\" must list the names of types");
    for (size_t i = 0; !err && i < out->spelling_count; i++)
        err = read_spelling(columns[i], &out->spellings[i]);
    return err || !pt_json_find(object, "relations") ? err : read_relations(object, memory, out);
}

static const char *const by_time_keys[] = {"nodes_by_time", "edges_by_time"};

#define UNTIMED_KEY "edges_added_without_time"

static void write_types(const bool *is_listed, uint32_t type_count, pt_json_writer *json, const char *key) {
    pt_json_begin_array(json, key);
    for (uint32_t type = 0; is_listed && type < type_count; type++)
        if (is_listed[type]) pt_json_u64(json, NULL, type);
    pt_json_end_array(json);
}

void pt_split_notes_write(const pt_split_notes *notes, const pt_schema *schema, pt_json_writer *json) {
    if (!notes->kept_reverses && !notes->by_time[PT_NODES] && !notes->by_time[PT_EDGES] &&
        !notes->gained_untimed)
        return;
    pt_json_begin_object(json, "splits");
    pt_json_bool(json, "kept_reverses", notes->kept_reverses);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        write_types(notes->by_time[entity], schema->type_count[entity], json, by_time_keys[entity]);
    if (notes->gained_untimed)
        write_types(notes->gained_untimed, schema->type_count[PT_EDGES], json, UNTIMED_KEY);
    pt_json_end_object(json);
}

static pontis_error *read_types(yajl_val object, const char *key, uint32_t type_count, pt_arena *memory,
                                bool **is_listed) {
    pontis_error *err = NULL;
    size_t count = 0;
    yajl_val *types = pt_json_get_array(object, key, &count, &err);
    if (err || !count) return err;
    *is_listed = pt_arena_alloc(memory, type_count, sizeof(bool));
    if (!*is_listed) return pt_out_of_memory();
    for (size_t i = 0; i < count; i++) {
        if (!YAJL_IS_INTEGER(types[i]) || (uint64_t)YAJL_GET_INTEGER(types[i]) >= type_count)
            return PT_ERROR(PT_EDATA, "\"%s\" must list the numbers of types", key);
        (*is_listed)[YAJL_GET_INTEGER(types[i])] = true;
    }
    return NULL;
}

pontis_error *pt_split_notes_read(yajl_val manifest, const pt_schema *schema, pt_arena *memory,
                                  pt_split_notes *out) {
    yajl_val object = pt_json_find(manifest, "splits");
    if (!object) return NULL;
    pontis_error *err = NULL;
    out->kept_reverses = pt_json_get_bool(object, "kept_reverses", &err);
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++)
        err = read_types(object, by_time_keys[entity], schema->type_count[entity], memory,
                         &out->by_time[entity]);
    if (!err && pt_json_find(object, UNTIMED_KEY))
        err = read_types(object, UNTIMED_KEY, schema->type_count[PT_EDGES], memory, &out->gained_untimed);
    return err;
}
