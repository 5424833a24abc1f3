#include "tools/partition/tables/table_set.h"

#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/known_columns.h"
#include "tools/partition/tables/sniffer.h"
#include "tools/partition/tables/typed_table.h"

#define MANY_FEATURES 32

pontis_error *pt_table_list_add(pt_table_list *list, pt_table *table) {
    pt_table **at = (pt_table **)reallocarray((void *)list->at, list->count + 1, sizeof(pt_table *));
    if (!at) return pt_out_of_memory();
    list->at = at;
    at[list->count++] = table;
    return NULL;
}

pontis_error *pt_table_set_open(pt_partition_settings *settings, pt_builder *builder, pt_table_set *out) {
    size_t lane_bytes = 0;
    *out = (pt_table_set){
        .settings = settings, .builder = builder, .finder.scratch = pt_builder_scratch(builder, &lane_bytes)};
    return pt_table_options_parse(settings, NULL, &out->memory, &out->options);
}

void pt_table_set_free(pt_table_set *set) {
    for (size_t i = 0; i < set->all_tables.count; i++) {
        pt_row_store_free(set->all_tables.at[i]->store);
        pt_arena_free(&set->all_tables.at[i]->fields.memory);
    }
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        free((void *)set->tables[entity].at);
        pt_names_free(&set->feature_names[entity]);
        pt_buffer_free(&set->features[entity]);
    }
    free((void *)set->all_tables.at);
    pt_buffer_free(&set->named);
    pt_names_free(&set->id_spaces);
    pt_file_finder_free(&set->finder);
    pt_arena_free(&set->memory);
}

pontis_error *pt_table_set_new_table(pt_table_set *set, pt_table_plan plan, pt_table **out) {
    *out = pt_arena_alloc(&set->memory, 1, sizeof **out);
    if (!*out) return pt_out_of_memory();
    pt_table_options *options = plan.options ? plan.options : &set->options;
    plan.graph = set->settings->graph;
    **out = (pt_table){.plan = plan,
                       .builder = set->builder,
                       .settings = options->settings,
                       .options = options,
                       .fields.plan = &(*out)->plan};
    return pt_table_list_add(&set->all_tables, *out);
}

static void describe_fields(const pt_table *table, FILE *out) {
    size_t features = 0;
    for (size_t f = 0; f < table->fields.count; f++) {
        const pt_field *field = &table->fields.at[f];
        const char *role = field->role >= PT_ROLE_SKIP ? "skipped" : pt_role_names[field->role];
        features += field->role == PT_ROLE_FEATURE;
        if (field->parts)
            fprintf(out, ", %zu columns are the vector %s", field->part_count, field->feature.name);
        else if (f >= pt_table_width(table))
            fprintf(out, ", folders give %s", field->heading);
        else if (field->role != PT_ROLE_PART && *role &&
                 (!table->has_header || strcmp(field->heading, role) != 0))
            fprintf(out, ", column %zu is %s", f + 1, role);
    }
    if (features >= MANY_FEATURES)
        fprintf(out, "; --vector would store its %zu features as one, which is faster", features);
}

static pontis_error *describe(const pt_table *table, size_t other_parts) {
    const pt_decimal decimal = pt_decimal_at(table->builder, table->origin);
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out) return pt_out_of_memory();
    if (other_parts) fprintf(out, " and %zu more part%s", other_parts, other_parts > 1 ? "s" : "");
    if (table->open_batches)
        fprintf(out, ": typed columns");
    else
        fprintf(out, ": %s, %s%s header", pt_delimiter_of(table->dialect.delimiter)->plural,
                decimal == PT_DECIMAL_LIKELY_COMMA ? "decimal commas, " : "", table->has_header ? "a" : "no");
    if (table->first_line > 1) fprintf(out, ", from line %" PRIu64, table->first_line);
    describe_fields(table, out);
    pontis_error *err = fclose(out) || !text
                            ? pt_out_of_memory()
                            : pt_builder_note(table->builder, "%s%s", table->file->name, text);
    free(text);
    return err;
}

/* A column that the file has too is left to it. */
static pontis_error *add_folder_columns(pt_table_set *set, pt_table *table) {
    pt_folder_columns all, *kept = &table->folders;
    pontis_error *err = table->plan.generated ? NULL : pt_folder_columns_of(table->file, &set->memory, &all);
    for (size_t i = 0; !err && !table->plan.generated && i < all.count; i++) {
        size_t f = 0;
        while (f < table->fields.count && !pt_string_view_is(all.names[i], table->fields.at[f].feature.name))
            f++;
        kept->names[kept->count] = all.names[i];
        kept->values[kept->count] = all.values[i];
        kept->count += f == table->fields.count;
    }
    if (err || !kept->count) return err;
    err = pt_fields_append(&table->fields, &table->options->columns, kept->names, kept->count);
    return pt_error_prefix(err ? err : pt_fields_accept(&table->fields, &table->options->columns), "%s",
                           table->file->name);
}

/* The edges of an older part would silently weigh 1, have no time, or be learned from. */
static pontis_error *check_same_roles(const pt_table *first, const pt_table *part) {
    for (pt_role role = PT_ROLE_TYPE; role <= PT_ROLE_TIME; role++)
        if (part->plan.entity == PT_EDGES && (first->open_batches || part->open_batches) &&
            pt_table_has(first, role) != pt_table_has(part, role))
            return PT_ERROR(
                PT_EDATA,
                "only one of the parts %s and %s has the column %s: add it to the other, skip it, or "
                "give them as two tables",
                first->file->name, part->file->name, pt_role_names[role]);
    return NULL;
}

/* Spark writes a part even for a partition without rows. */
pontis_error *pt_table_set_add_files(pt_table_set *set, pt_table_plan plan, const pt_input_file *parts,
                                     size_t count) {
    pt_table_list *tables = &set->tables[plan.entity];
    const size_t first = tables->count;
    const pt_table *first_text = NULL;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        pt_table *table = NULL;
        err = pt_table_set_new_table(set, plan, &table);
        if (err) break;
        table->batches = table->file = &parts[i];
        if (!plan.generated) err = pt_name_typed_table(table, pt_open_arrow);
        if (!err && !table->open_batches) err = pt_sniff_table(table, first_text);
        if (err || !table->fields.count) continue;
        if (!first_text && !table->open_batches) first_text = table;
        err = pt_table_list_add(tables, table);
    }
    for (size_t i = first; !err && i < tables->count; i++) err = add_folder_columns(set, tables->at[i]);
    for (size_t i = first; !err && i < tables->count; i++)
        err = check_same_roles(tables->at[first], tables->at[i]);
    if (err) return err;
    if (first == tables->count)
        return PT_ERROR(PT_EDATA, "%s%s empty", parts[0].name,
                        count > 1 ? " and all other parts are" : " is");
    return plan.generated ? NULL : describe(tables->at[first], count - 1);
}

pontis_error *pt_table_set_add_stored(pt_table_set *set, pt_table *table, const pt_string_view *names,
                                      size_t count) {
    pontis_error *err = pt_fields_name(&table->fields, &table->options->columns, names, count);
    if (!err && !table->fields.has_ids)
        err = PT_ERROR(PT_EINVAL, "--column leaves the %ss without ids", pt_entity_names[table->plan.entity]);
    if (!err) err = pt_fields_accept(&table->fields, &table->options->columns);
    if (!err) err = pt_row_store_finish(table->store);
    return err ? err : pt_table_list_add(&set->tables[table->plan.entity], table);
}

static const char *space_name(const pt_table *table, size_t end) {
    return table->plan.entity == PT_NODES ? table->plan.type : table->plan.end_types[end];
}

static pontis_error *find_id_spaces(pt_table_set *set) {
    const pt_table *untyped = NULL;
    pontis_error *err = NULL;
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        const pt_table_list tables = set->tables[entity];
        for (size_t i = 0; !err && i < 2 * tables.count; i++) {
            const char *name = space_name(tables.at[i / 2], i % 2);
            if (name) err = pt_names_insert(&set->id_spaces, pt_string_view_of(name));
            if (!name && entity == PT_NODES) untyped = tables.at[i / 2];
        }
    }
    pt_names_sort(&set->id_spaces);
    if (err || !set->id_spaces.count || !untyped) return err;
    return PT_ERROR(PT_EINVAL,
                    "other tables name node types, so this one needs its type too: --nodes TYPE=%s",
                    untyped->file ? untyped->file->name : "FILE");
}

/* In an update the id spaces are the graph's, and so must be all types that name a table. */
static pontis_error *adopt_id_spaces(pt_table_set *set, const pt_schema *schema) {
    pontis_error *err = NULL;
    for (uint32_t t = 0; !err && schema->id_space_per_type && t < schema->type_count[PT_NODES]; t++)
        err = pt_names_insert(&set->id_spaces, pt_string_view_of(schema->types[PT_NODES][t].name));
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        for (size_t i = 0; !err && i < set->tables[entity].count; i++) {
            const pt_table *table = set->tables[entity].at[i];
            if (table->plan.type) err = pt_schema_find_type(schema, entity, table->plan.type, &(uint32_t){0});
            for (size_t end = 0; !err && end < 2 && table->plan.end_types[end]; end++)
                err = pt_schema_find_type(schema, PT_NODES, table->plan.end_types[end], &(uint32_t){0});
            err = pt_error_prefix(err, "%s", table->file->name);
        }
    return err;
}

uint32_t pt_table_set_space(const pt_table_set *set, const pt_table *table, size_t end) {
    const char *name = set->id_spaces.count ? space_name(table, end) : NULL;
    if (name) return pt_names_find(&set->id_spaces, pt_string_view_of(name));
    /* A dump writes the type before an id even if there is only one. */
    return set->id_spaces.count > (set->settings->graph ? 0 : 1) ? PT_NO_NAME : 0;
}

pontis_error *pt_table_set_read_id(const pt_table_set *set, pt_table_row *row, uint32_t space,
                                   bool among_numbers, pt_id *id) {
    const pt_typed_cell typed = pt_row_cell(row, row->field);
    *id = (pt_id){.space = space};
    if (typed.type && space != PT_NO_NAME && pt_item_count(typed) == 1 && pt_cell_as_ids(typed, &id->number))
        return NULL;
    pontis_error *err = pt_row_spell(row, row->field);
    if (err) return err;
    pt_string_view *cell = &row->cells[row->field];
    if (typed.type > PT_VALUE_UINT64 && !pt_is_date(typed) && !pt_is_na(*cell) &&
        !pt_parse_i64(cell->text, cell->length, &(int64_t){0}))
        return PT_ERROR(
            PT_EMISMATCH,
            "the id %s was saved as a float, and has a fraction or may be rounded: save the column again "
            "as integers or strings",
            pt_show(*cell).text);
    if (space == PT_NO_NAME && cell->length) {
        const char *colon = memchr(cell->text, ':', cell->length);
        const pt_string_view type = {cell->text, colon ? (size_t)(colon - cell->text) : 0};
        space = colon ? pt_names_find(&set->id_spaces, type) : PT_NO_NAME;
        if (space != PT_NO_NAME)
            *cell = (pt_string_view){colon + 1, cell->length - type.length - 1};
        else if (set->id_spaces.count == 1)
            space = 0;
        else
            return PT_ERROR(PT_EDATA,
                            "%s does not start with a node type: write TYPE:ID, or give the table as "
                            "--edges SRC_TYPE:TYPE:DST_TYPE=FILE%s",
                            pt_show(*cell).text, set->settings->graph ? " or --nodes TYPE=FILE" : "");
    }
    if (!cell->length) return PT_ERROR(PT_EDATA, "the id is empty");
    const pt_id_spelling spelling = set->settings->ids;
    if (spelling == PT_IDS_INTEGERS) *cell = pt_without_zero_fraction(*cell);
    *id = pt_id_from_text(space, cell->text, (uint32_t)cell->length);
    if (!id->length) return NULL;
    const bool is_listed = set->declared[space] && !set->settings->add_missing_nodes;
    err = spelling == PT_IDS_TEXT && typed.type <= PT_VALUE_UINT64
              ? NULL
              : pt_check_text_id(*cell, is_listed, among_numbers);
    return err ? err : pt_require_text(*cell, "the id");
}

/* Its name is NULL if the field holds none. */
static pt_feature feature_of(const pt_table *table, size_t field) {
    const pt_field *column = &table->fields.at[field];
    if (column->role == PT_ROLE_LABEL)
        return (pt_feature){.name = PT_LABEL_COLUMN,
                            .kind = PT_INFER_KIND,
                            .is_label = true,
                            .label_kind = column->feature.label_kind};
    if (column->role == PT_ROLE_TIME && table->plan.entity == PT_NODES)
        return (pt_feature){.name = PT_TIME_COLUMN, .kind = PT_INT64};
    return column->role == PT_ROLE_FEATURE ? column->feature : (pt_feature){0};
}

uint32_t pt_table_set_feature(const pt_table_set *set, const pt_table *table, size_t field) {
    const char *name = feature_of(table, field).name;
    return name ? pt_names_find(&set->feature_names[table->plan.entity], pt_string_view_of(name))
                : PT_NO_NAME;
}

/* What one table's header declares holds for all. */
static pontis_error *merge_kinds(pt_feature *known, pt_feature found, const pt_table *table) {
    if (known->kind == PT_INFER_KIND) known->kind = found.kind;
    if (!known->label_kind) known->label_kind = found.label_kind;
    known->may_be_ragged |= found.may_be_ragged;
    known->has_integer_items |= found.has_integer_items;
    known->colons |= found.colons;
    known->is_number |= found.is_number;
    if (!(known->is_number && known->kind == PT_BYTES) &&
        (found.kind == PT_INFER_KIND || found.kind == known->kind) &&
        (!found.label_kind || found.label_kind == known->label_kind))
        return NULL;
    return PT_ERROR(PT_EDATA,
                    "%s: its header gives the column %s another kind than an earlier table's: choose one "
                    "with --column %s:KIND",
                    table->file ? table->file->name : "the input", found.name, found.name);
}

static pontis_error *add_features(pt_table_set *set, const pt_table *table) {
    const pt_entity entity = table->plan.entity;
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < table->fields.count; f++) {
        pt_feature feature = feature_of(table, f);
        if (!feature.name) continue;
        if (feature.is_label && set->settings->label_kind) feature.label_kind = set->settings->label_kind;
        const uint32_t number = pt_table_set_feature(set, table, f);
        if (number != PT_NO_NAME) {
            err = merge_kinds((pt_feature *)set->features[entity].data + number, feature, table);
            continue;
        }
        err = pt_names_insert(&set->feature_names[entity], pt_string_view_of(feature.name));
        if (!err) err = pt_buffer_append(&set->features[entity], &feature, sizeof feature);
    }
    return err;
}

static const char *id_heading(const pt_table *table, size_t end) {
    const pt_field *field = &table->fields.at[pt_table_id_field(table, end)];
    return field->replaced_heading ? field->replaced_heading : field->heading;
}

/* The heading of its ids, if they are numbers in no id space of their own and it says what they number. */
static const char *kind_of_ids(const pt_table *table) {
    if (!table->has_number_ids || space_name(table, 0) || table->plan.triples) return NULL;
    for (size_t end = 0; end < 2; end++)
        if (pt_names_a_kind(id_heading(table, end))) return id_heading(table, end);
    return NULL;
}

/* In one id space, user 1 and movie 1 would be one node. Only a table that gives each node its type shows
 * that no number is both. */
static pontis_error *refuse_shared_numbers(const pt_table_set *set) {
    const pt_table_list nodes = set->tables[PT_NODES], edges = set->tables[PT_EDGES];
    for (size_t i = 0; i < nodes.count; i++)
        if (pt_table_has(nodes.at[i], PT_ROLE_TYPE) && !pt_names_a_kind(id_heading(nodes.at[i], 0)))
            return NULL;
    const char *known = NULL;
    for (size_t i = 0; i < nodes.count + edges.count; i++) {
        const bool is_edges = i >= nodes.count;
        const pt_table *table = is_edges ? edges.at[i - nodes.count] : nodes.at[i];
        pontis_error *err =
            is_edges && table->plan.path && table->has_number_ids
                ? pt_fields_refuse_two_kinds(&table->fields, id_heading(table, 0), id_heading(table, 1))
                : NULL;
        if (err) return err;
        const char *kind = kind_of_ids(table);
        if (known && kind && (is_edges ? pt_name_two_nouns : pt_name_two_kinds)(known, kind))
            return PT_ERROR(
                PT_EDATA,
                "%s and %s may be two kinds of node, and one number the id of both: give each table "
                "as --nodes TYPE=FILE or --edges TYPE:NAME:TYPE=FILE, with the same TYPE if they are one "
                "kind",
                known, kind);
        if (kind) known = kind;
    }
    return NULL;
}

static pontis_error *adopt_features(pt_table_set *set, const pt_manifest *graph) {
    pontis_error *err = NULL;
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        for (size_t f = 0; !err && f < set->feature_names[entity].count; f++)
            err = pt_adopt_feature(set->settings, entity, (pt_feature *)set->features[entity].data + f);
    for (uint32_t space = 0; space < PT_MAX(set->id_spaces.count, 1); space++)
        set->declared[space] = !pt_is_open_type(&graph->import, graph->schema.types[PT_NODES][space].name);
    return err;
}

pontis_error *pt_table_set_close(pt_table_set *set) {
    const pt_manifest *graph = set->settings->graph;
    pontis_error *err = graph ? adopt_id_spaces(set, &graph->schema) : find_id_spaces(set);
    if (!err && !graph) err = refuse_shared_numbers(set);
    set->declared = pt_arena_alloc(&set->memory, set->id_spaces.count + 1, sizeof *set->declared);
    if (!err && !set->declared) err = pt_out_of_memory();
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        const pt_table_list tables = set->tables[entity];
        for (size_t i = 0; !err && i < tables.count; i++) {
            if (entity == PT_NODES && !graph) set->declared[pt_table_set_space(set, tables.at[i], 0)] = true;
            err = add_features(set, tables.at[i]);
        }
    }
    if (!err && graph) err = adopt_features(set, graph);
    return err ? err : pt_table_options_check_use(&set->options);
}
