/* What each column of a table means: from its header, --columns and --column. */
#include <stdlib.h>

#include "common/log.h"
#include "tools/partition/cell.h"
#include "tools/partition/table.h"

static const char *const role_names[] = {"id",    "src",  "dst",   "type", "weight",
                                         "split", "time", "label", "",     "skip"};

/* Each counts only in a table where no column has the role by its own name. */
static const struct {
    const char *name;
    pt_role role;
} aliases[] = {{"node_id", PT_ROLE_ID}, {"source", PT_ROLE_SRC},  {"target", PT_ROLE_DST},
               {"from", PT_ROLE_SRC},   {"to", PT_ROLE_DST},      {"src_id", PT_ROLE_SRC},
               {"dst_id", PT_ROLE_DST}, {"labels", PT_ROLE_LABEL}};

static bool has_role(pt_entity entity, pt_role role) {
    return role > PT_ROLE_DST || (role == PT_ROLE_ID) == (entity == PT_NODES);
}

static pontis_error *parse_override(const char *text, pt_arena *memory, pt_field *out) {
    const char *colon = strrchr(text, ':');
    if (!colon) return PT_ERROR(PT_EINVAL, "--column %s: write NAME:KIND", text);
    *out = (pt_field){pt_arena_text(memory, text, (size_t)(colon - text)), PT_ROLE_FEATURE, PT_INFER_KIND,
                      .must_be_empty = false};
    if (!out->name) return pt_out_of_memory();
    const char *kind = strcmp(colon + 1, "labels") ? colon + 1 : PT_LABEL_COLUMN;
    for (pt_role role = 0; role <= PT_ROLE_SKIP; role++)
        if (!strcmp(kind, role_names[role])) out->role = role;
    for (pt_column_kind k = 0; k < PT_COLUMN_KINDS; k++)
        if (!strcmp(kind, pt_column_kind_names[k])) out->kind = k;
    if (out->role != PT_ROLE_FEATURE || out->kind != PT_INFER_KIND) return NULL;
    return PT_ERROR(
        PT_EINVAL,
        "--column %s: the kind must be dense, int64, category, ids, floats, bytes or skip, or one of "
        "id, src, dst, type, weight, label, split and time",
        text);
}

/* Its number, or the count of them if there is none. */
static size_t find_override(const pt_column_options *options, const char *name) {
    size_t found = options->count;
    for (size_t i = 0; i < options->count; i++) {
        if (!strcmp(options->overrides[i].name, name)) return i;
        if (!strcasecmp(options->overrides[i].name, name)) found = i;
    }
    return found;
}

static bool is_given_away(const pt_column_options *options, pt_role role) {
    for (size_t i = 0; i < options->count; i++)
        if (options->overrides[i].role == role) return true;
    return false;
}

/* Takes the kind off a name such as "tags:ids" or "label:set". Any other colon is part of the name. */
static void take_declared_kind(pt_field *field, char *name) {
    char *colon = strrchr(name, ':');
    if (!colon || colon == name) return;
    const bool is_label = !strncasecmp(name, PT_LABEL_COLUMN ":", (size_t)(colon - name) + 1);
    for (pt_column_kind kind = 0; !is_label && kind < PT_COLUMN_KINDS; kind++)
        if (!strcmp(colon + 1, pt_column_kind_names[kind])) field->kind = kind;
    for (pt_label_kind kind = PT_LABEL_CLASS; is_label && kind < PT_LABEL_KINDS; kind++)
        if (!strcmp(colon + 1, pt_label_kind_names[kind])) field->label_kind = kind;
    if (field->kind != PT_INFER_KIND || field->label_kind) *colon = '\0';
}

/* An unnamed first column is a data frame's index; other unnamed ones come from trailing delimiters. */
static void assign_role(const pt_table *table, const pt_column_options *options, pt_field *field) {
    field->role = *field->name ? PT_ROLE_FEATURE : PT_ROLE_SKIP;
    field->must_be_empty = !*field->name && field != table->fields;
    for (pt_role role = 0; role < PT_ROLE_FEATURE && field->kind == PT_INFER_KIND; role++)
        if (has_role(table->entity, role) && !strcasecmp(field->name, role_names[role])) field->role = role;
    const size_t found = find_override(options, field->name);
    if (found == options->count || !has_role(table->entity, options->overrides[found].role)) return;
    /* --column id:skip is about the ids of edges, unless another column takes over for the nodes. */
    if (field->role <= PT_ROLE_DST && !is_given_away(options, field->role)) return;
    *field = (pt_field){field->name, options->overrides[found].role, options->overrides[found].kind,
                        .must_be_empty = false};
}

/* Takes `names` for the table's columns, and says whether they include its ids. */
static pontis_error *try_names(pt_table *table, const pt_column_options *options, const pt_span *names,
                               size_t count, bool *complete) {
    table->field_count = count;
    table->fields = pt_arena_alloc(&table->memory, count, sizeof *table->fields);
    if (!table->fields) return pt_out_of_memory();
    for (pt_role role = 0; role < PT_ROLE_FEATURE; role++) table->field_of[role] = PT_NO_FIELD;
    for (size_t f = count; f--;) {
        pt_field *field = &table->fields[f];
        char *name = pt_arena_text(&table->memory, names[f].text, names[f].length);
        if (!name) return pt_out_of_memory();
        *field = (pt_field){name, .kind = PT_INFER_KIND};
        if (find_override(options, name) == options->count) take_declared_kind(field, name);
        assign_role(table, options, field);
        if (field->role < PT_ROLE_FEATURE) table->field_of[field->role] = f;
    }
    for (size_t a = 0; a < PT_COUNT(aliases); a++)
        for (size_t f = 0; f < count && table->field_of[aliases[a].role] == PT_NO_FIELD; f++) {
            pt_field *field = &table->fields[f];
            if (field->role != PT_ROLE_FEATURE || field->kind != PT_INFER_KIND ||
                !has_role(table->entity, aliases[a].role) || !pt_span_is(names[f], aliases[a].name))
                continue;
            field->role = aliases[a].role;
            table->field_of[field->role] = f;
        }
    *complete = true;
    for (pt_role role = 0; role <= PT_ROLE_DST; role++)
        *complete &= !has_role(table->entity, role) || table->field_of[role] != PT_NO_FIELD;
    return NULL;
}

static pontis_error *try_list(pt_table *table, const pt_column_options *options, const char *list,
                              bool *complete) {
    pt_csv_chunk row = {.dialect = {',', '\n'}};
    pontis_error *err = pt_buffer_printf(&row.text, "%s\n", list);
    if (!err) err = pt_error_prefix(pt_csv_next_row(&row), "--columns %s", list);
    if (!err) err = try_names(table, options, row.cells.data, row.cell_count, complete);
    pt_csv_chunk_free(&row);
    return err;
}

/* A list is for edge tables if it names src and dst, and for node tables if it names id. */
static pontis_error *parse_list(pt_column_options *options, const char *list) {
    pontis_error *err = NULL;
    bool complete = false;
    for (pt_entity entity = PT_ENTITIES; !err && !complete && entity-- > 0;) {
        pt_table trial = {.entity = entity};
        err = try_list(&trial, options, list, &complete);
        pt_arena_free(&trial.memory);
        if (!err && complete && options->columns[entity])
            err = PT_ERROR(PT_EINVAL, "--columns is given twice for %s tables", pt_entity_names[entity]);
        if (complete) options->columns[entity] = list;
    }
    return err || complete ? err : PT_ERROR(PT_EINVAL, "--columns %s must name src and dst, or id", list);
}

pontis_error *pt_column_options_parse(const pt_partition_settings *settings, pt_column_options *out) {
    out->overrides = pt_arena_alloc(&out->memory, settings->column.count, sizeof *out->overrides);
    out->used = pt_arena_alloc(&out->memory, settings->column.count, sizeof *out->used);
    if (!out->overrides || !out->used) return pt_out_of_memory();
    for (; out->count < settings->column.count; out->count++) {
        pt_field *override = &out->overrides[out->count];
        pontis_error *err = parse_override(settings->column.items[out->count], &out->memory, override);
        for (size_t i = 0; !err && i < out->count; i++)
            if (!strcmp(out->overrides[i].name, override->name))
                err = PT_ERROR(PT_EINVAL, "--column is given twice for %s", override->name);
        if (err) return err;
    }
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < settings->columns.count; i++)
        err = parse_list(out, settings->columns.items[i]);
    return err;
}

pontis_error *pt_column_options_check_use(const pt_column_options *options) {
    for (size_t i = 0; i < options->count; i++)
        if (!options->used[i])
            return PT_ERROR(PT_EINVAL, "--column: no table has a column \"%s\" that can be of that kind",
                            options->overrides[i].name);
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++)
        if (options->columns[entity] && !options->columns_used[entity])
            pt_log(PT_LOG_WARNING, "--columns %s is not used: it is for %s tables without a header",
                   options->columns[entity], pt_entity_names[entity]);
    return NULL;
}

pt_shown pt_table_column(const pt_table *table, size_t field) {
    pt_shown shown;
    const bool named = field < table->field_count && *table->fields[field].name;
    snprintf(shown.text, sizeof shown.text, "column %zu%s%.100s%s", field + 1, named ? " (" : "",
             named ? table->fields[field].name : "", named ? ")" : "");
    return shown;
}

static size_t count_numbers(const pt_csv_chunk *row) {
    size_t numbers = 0;
    float value = 0;
    for (size_t i = 0; i < row->cell_count; i++)
        numbers += pt_parse_float(((pt_span *)row->cells.data)[i], &value);
    return numbers;
}

static bool has_two_cells(const pt_csv_chunk *row) {
    return row->cell_count == 2 || (row->cell_count == 3 && !((const pt_span *)row->cells.data)[2].length);
}

/* Two columns are src and dst, unless the first row seems to be a header that we do not understand. */
static bool is_plain_edge_list(const pt_table *table, pt_csv_chunk *chunk) {
    if (table->entity != PT_EDGES || !has_two_cells(chunk)) return false;
    if (count_numbers(chunk)) return true;
    for (size_t f = 0; f < 2; f++)
        if (!strcasecmp(table->fields[f].name, "src") || !strcasecmp(table->fields[f].name, "dst"))
            return false;
    pt_error_free(pt_csv_next_row(chunk)); /* it comes again when the table is read */
    return !has_two_cells(chunk) || count_numbers(chunk) != 2;
}

static pontis_error *name_fields(pt_table *table, pt_column_options *options, pt_csv_chunk *chunk) {
    const char *list = options->columns[table->entity];
    const pt_span first = *(const pt_span *)chunk->cells.data;
    bool complete = false;
    pontis_error *err = try_names(table, options, chunk->cells.data, chunk->cell_count, &table->has_header);
    for (size_t f = 0; !err && table->has_header && f < chunk->cell_count; f++)
        err = pt_require_text(((const pt_span *)chunk->cells.data)[f], "the column name");
    if (err || table->has_header) return err;
    options->columns_used[table->entity] = true;
    if (list) return try_list(table, options, list, &complete);
    if (is_plain_edge_list(table, chunk))
        return try_list(table, &(pt_column_options){0}, table->field_count == 2 ? "src,dst" : "src,dst,",
                        &complete);
    const bool edges = table->entity == PT_EDGES;
    return PT_ERROR(PT_EDATA,
                    "this row, which starts with %s, does not name the %s. If it is a header, say which is "
                    "which, as in %s; if there is no header, list the columns, as in --columns %s",
                    pt_show(first).text, edges ? "columns src and dst" : "column id",
                    edges ? "--column NAME:src --column NAME:dst" : "--column NAME:id",
                    edges ? "src,dst,weight" : "id,label");
}

static pontis_error *check_field(const pt_table *table, size_t f, pt_names *names) {
    const pt_field *field = &table->fields[f];
    if (field->role == PT_ROLE_SKIP) return NULL;
    if (field->role == PT_ROLE_TYPE && table->type)
        return PT_ERROR(PT_EDATA,
                        "the table is given as the type %s, and also has a column of types: add --column "
                        "%s:category or --column %s:skip",
                        table->type, field->name, field->name);
    if (field->role != PT_ROLE_FEATURE)
        return table->field_of[field->role] == f
                   ? NULL
                   : PT_ERROR(PT_EDATA, "columns %zu and %zu are both %s", table->field_of[field->role] + 1,
                              f + 1, role_names[field->role]);
    if (!strcmp(field->name, PT_LABEL_COLUMN) ||
        (table->entity == PT_NODES && !strcmp(field->name, PT_TIME_COLUMN)))
        return PT_ERROR(PT_EINVAL, "a feature cannot be named %s: rename the column, or skip it%s",
                        field->name,
                        strcmp(field->name, PT_LABEL_COLUMN) ? "" : "; --label_kind says what labels are");
    uint32_t number = 0;
    const uint32_t known = names->count;
    pontis_error *err = pt_names_add(names, pt_span_of(field->name), &number);
    return err || number == known ? err : PT_ERROR(PT_EDATA, "two columns are named \"%s\"", field->name);
}

static pontis_error *check_fields(pt_table *table, pt_column_options *options) {
    pt_names names = {0};
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < table->field_count; f++) {
        const size_t override = find_override(options, table->fields[f].name);
        if (override < options->count && options->overrides[override].role == table->fields[f].role)
            options->used[override] = true;
        table->has_unnamed |= table->fields[f].must_be_empty;
        err = check_field(table, f, &names);
    }
    pt_names_free(&names);
    return err;
}

static pontis_error *describe(pt_table *table, char delimiter, uint64_t first_line, pt_builder *builder) {
    static const char *const separators[] = {
        [','] = "commas", ['\t'] = "tabs", [';'] = "semicolons", ['|'] = "bars", [' '] = "spaces"};
    pt_buffer text = {0};
    pontis_error *err =
        pt_buffer_printf(&text, "%s: %s, %s header", table->path, separators[(unsigned char)delimiter],
                         table->has_header ? "a" : "no");
    if (!err && first_line > 1) err = pt_buffer_printf(&text, ", from line %" PRIu64, first_line);
    for (size_t f = 0; !err && f < table->field_count; f++) {
        const pt_field *field = &table->fields[f];
        const char *role = field->role == PT_ROLE_SKIP ? "skipped" : role_names[field->role];
        if (*role && (!table->has_header || strcmp(field->name, role) != 0))
            err = pt_buffer_printf(&text, ", column %zu is %s", f + 1, role);
    }
    if (!err) err = pt_builder_note(builder, "%s", (const char *)text.data);
    pt_buffer_free(&text);
    const size_t first_id = table->field_of[table->entity == PT_NODES ? PT_ROLE_ID : PT_ROLE_SRC];
    const pt_source source = {
        table->path,
        "line",
        {pt_table_column(table, first_id), pt_table_column(table, table->field_of[PT_ROLE_DST])}};
    return err ? err : pt_builder_add_source(builder, source, &table->origin);
}

static pontis_error *read_header(pt_table *table, pt_column_options *options, pt_csv_chunk *chunk) {
    pontis_error *err = pt_csv_next_row(chunk);
    const uint64_t line = chunk->row_line;
    if (!err && !chunk->cell_count) return PT_ERROR(PT_EDATA, "%s is empty", table->path);
    if (!err) err = name_fields(table, options, chunk);
    if (!err) err = check_fields(table, options);
    return pt_error_prefix(err, "%s, line %" PRIu64, table->path, line);
}

pontis_error *pt_table_open(pt_table *table, pt_column_options *options, pt_builder *builder) {
    pt_csv csv;
    pt_csv_chunk chunk = {0};
    pontis_error *err = pt_csv_open(table->path, &csv);
    const uint64_t first_line = csv.line;
    if (!err) err = pt_csv_next_chunk(&csv, &chunk);
    if (!err) err = read_header(table, options, &chunk);
    if (!err) err = describe(table, csv.dialect.delimiter, first_line, builder);
    pt_csv_chunk_free(&chunk);
    pt_csv_close(&csv);
    return err;
}
