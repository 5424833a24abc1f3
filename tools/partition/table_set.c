#include "tools/partition/table_set.h"

#include "common/file.h"

/* Splits "TYPE=FILE" or "SRC_TYPE:TYPE:DST_TYPE=FILE". A file whose own name has a "=" is taken whole. */
static pontis_error *parse_argument(const char *argument, pt_table *table) {
    const char *equals = strchr(argument, '='), *option = table->entity == PT_NODES ? "--nodes" : "--edges";
    pt_path_kind kind = PT_PATH_ABSENT;
    pt_error_free(pt_path_inspect(argument, &kind));
    table->path = argument;
    if (!equals || kind != PT_PATH_ABSENT) return NULL;
    table->path = equals + 1;
    char *rest = pt_arena_text(&table->memory, argument, (size_t)(equals - argument));
    if (!rest) return pt_out_of_memory();
    const char *parts[3] = {0};
    size_t count = 0;
    bool all_named = true;
    for (; rest && count < PT_COUNT(parts); count++) {
        parts[count] = strsep(&rest, ":");
        all_named &= *parts[count] || count == 1; /* between two node types, a column may give the edge's */
    }
    if (rest || !all_named || (count != 1 && (count != 3 || table->entity == PT_NODES)))
        return PT_ERROR(PT_EINVAL, "%s %s: write FILE or TYPE=FILE%s", option, argument,
                        table->entity == PT_NODES ? "" : ", or SRC_TYPE:TYPE:DST_TYPE=FILE");
    table->type = *parts[count / 2] ? parts[count / 2] : NULL;
    table->end_types[0] = count == 3 ? parts[0] : NULL;
    table->end_types[1] = parts[2];
    return NULL;
}

static pontis_error *choose_id_spaces(pt_table_set *set) {
    const pt_table *untyped = NULL;
    for (const pt_table *table = set->tables; table < set->tables + set->count; table++) {
        set->id_space_per_type |= (table->entity == PT_NODES ? table->type : table->end_types[0]) != NULL;
        if (table->entity == PT_NODES && !table->type) untyped = table;
    }
    if (!set->id_space_per_type || !untyped) return NULL;
    return PT_ERROR(PT_EINVAL,
                    "other tables name node types, so this one needs its type too: --nodes TYPE=%s",
                    untyped->path);
}

/* Its name is NULL if the field holds none. */
static pt_feature feature_of(const pt_table *table, size_t field) {
    const pt_field *column = &table->fields[field];
    if (column->role == PT_ROLE_LABEL)
        return (pt_feature){PT_LABEL_COLUMN, PT_INFER_KIND, true, column->label_kind};
    if (column->role == PT_ROLE_TIME && table->entity == PT_NODES)
        return (pt_feature){PT_TIME_COLUMN, .kind = PT_INT64};
    return (pt_feature){column->role == PT_ROLE_FEATURE ? column->name : NULL, .kind = column->kind};
}

uint32_t pt_table_set_feature(const pt_table_set *set, const pt_table *table, size_t field) {
    const char *name = feature_of(table, field).name;
    return name ? pt_names_find(&set->feature_names[table->entity], pt_span_of(name)) : PT_NO_NAME;
}

/* What one table's header declares holds for all. */
static pontis_error *merge_kinds(pt_feature *known, pt_feature found, const char *path) {
    if (known->kind == PT_INFER_KIND) known->kind = found.kind;
    if (!known->label_kind) known->label_kind = found.label_kind;
    if ((found.kind == PT_INFER_KIND || found.kind == known->kind) &&
        (!found.label_kind || found.label_kind == known->label_kind))
        return NULL;
    return PT_ERROR(PT_EDATA, "%s: its header gives the column %s another kind than an earlier table's", path,
                    found.name);
}

static pontis_error *add_features(pt_table_set *set, const pt_table *table, pt_label_kind label_kind) {
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < table->field_count; f++) {
        pt_feature feature = feature_of(table, f);
        if (!feature.name) continue;
        if (feature.is_label && label_kind) feature.label_kind = label_kind;
        uint32_t number = pt_table_set_feature(set, table, f);
        if (number != PT_NO_NAME) {
            err = merge_kinds((pt_feature *)set->features[table->entity].data + number, feature, table->path);
            continue;
        }
        err = pt_names_add(&set->feature_names[table->entity], pt_span_of(feature.name), &number);
        if (!err) err = pt_buffer_append(&set->features[table->entity], &feature, sizeof feature);
    }
    return err;
}

pontis_error *pt_table_set_open(const pt_partition_settings *settings, pt_builder *builder,
                                pt_table_set *out) {
    const size_t node_tables = settings->nodes.count, count = node_tables + settings->edges.count;
    out->tables = pt_arena_alloc(&out->memory, count, sizeof *out->tables);
    if (!out->tables) return pt_out_of_memory();
    out->count = count;
    pt_column_options options = {0};
    pontis_error *err = pt_column_options_parse(settings, &options);
    for (size_t i = 0; !err && i < count; i++) {
        out->tables[i].entity = i < node_tables ? PT_NODES : PT_EDGES;
        err = parse_argument(i < node_tables ? settings->nodes.items[i]
                                             : settings->edges.items[i - node_tables],
                             &out->tables[i]);
    }
    if (!err) err = choose_id_spaces(out);
    for (size_t i = 0; !err && i < count; i++) {
        err = pt_table_open(&out->tables[i], &options, builder);
        if (!err) err = add_features(out, &out->tables[i], settings->label_kind);
    }
    if (!err) err = pt_column_options_check_use(&options);
    pt_arena_free(&options.memory);
    return err;
}

void pt_table_set_free(pt_table_set *set) {
    for (size_t i = 0; i < set->count; i++) pt_arena_free(&set->tables[i].memory);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        pt_names_free(&set->feature_names[entity]);
        pt_buffer_free(&set->features[entity]);
    }
    pt_arena_free(&set->memory);
}
