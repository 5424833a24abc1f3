/* What each column of a table means: from its name, --column and --vector. */
#include <fnmatch.h>

#include "tools/partition/tables/table.h"

const char *const pt_role_names[] = {"id",    "src",  "dst",   "type", "weight",
                                     "split", "time", "label", "",     "skip"};

/* Each counts only in a table where no column has the role by its own name, or by one that is listed earlier.
 */
static const char *const aliases[PT_ROLE_FEATURE][4] = {
    [PT_ROLE_ID] = {"nodeid", "vertexid", "node", "vertex"},
    [PT_ROLE_TYPE] = {"nodetype", "edgetype", "relation", "predicate"},
    [PT_ROLE_WEIGHT] = {"edgeweight", "nodeweight"},
    [PT_ROLE_TIME] = {"timestamp", "datetime", "date"},
    [PT_ROLE_LABEL] = {"labels"},
};

/* An edge's ends are named in pairs: beside from and to, source is where the fact came from. */
static const char *const end_names[][2] = {{"src", "dst"},
                                           {"source", "dst"},
                                           {"src", "destination"},
                                           {"src", "dest"},
                                           {"src", "target"},
                                           {"source", "destination"},
                                           {"source", "dest"},
                                           {"source", "target"},
                                           {"from", "to"},
                                           {"srcid", "dstid"},
                                           {"sourceid", "targetid"},
                                           {"sourceid", "destinationid"},
                                           {"fromid", "toid"},
                                           {"fromnodeid", "tonodeid"},
                                           {"sourcenodeid", "targetnodeid"},
                                           {"srcnodeid", "dstnodeid"},
                                           {"sourcenode", "targetnode"},
                                           {"fromnode", "tonode"},
                                           {"srcnode", "dstnode"},
                                           {"startid", "endid"},
                                           {"head", "tail"},
                                           {"subject", "object"},
                                           {"node1", "node2"},
                                           {"id1", "id2"}};

/* NULL after the last. */
static const char *alias_of(pt_role role, size_t a) {
    if (role == PT_ROLE_SRC || role == PT_ROLE_DST)
        return a < PT_COUNT(end_names) ? end_names[a][role - PT_ROLE_SRC] : NULL;
    return a < PT_COUNT(aliases[role]) ? aliases[role][a] : NULL;
}

/* An unnamed first column is a data frame's index; other unnamed ones come from trailing delimiters. */
static void apply_options(const pt_table *table, const pt_column_options *options, pt_field *field) {
    const char *name = field->feature.name;
    if (!*name || (field == table->fields && !strcmp(name, "Unnamed: 0"))) {
        field->role = PT_ROLE_SKIP;
        field->must_be_empty = field != table->fields;
    }
    const pt_field *wish = pt_column_options_find(options, table->plan.entity, field->heading);
    if (!wish) wish = pt_column_options_find(options, table->plan.entity, name);
    if (!wish) return;
    /* --column id:skip is about the ids of edges, unless another column takes over for the nodes. */
    for (pt_role role = 0; role <= PT_ROLE_DST; role++) {
        bool is_needed = pt_has_role(table->plan.entity, role) && pt_name_is(name, pt_role_names[role]);
        for (size_t i = 0; i < options->count; i++) is_needed &= options->overrides[i].role != role;
        if (is_needed) return;
    }
    field->role = wish->role;
    field->feature.kind = wish->feature.kind;
    field->feature.may_be_ragged = field->must_be_empty = false;
    field->is_typed = true;
}

/* A column that was declared int64 is an id, a time or a label by its name, but not a weight. */
static bool may_take(const pt_table *table, const pt_field *field, pt_role role) {
    const bool by_whole_numbers = role <= PT_ROLE_DST || role >= PT_ROLE_TIME;
    return field->role == PT_ROLE_FEATURE && !field->is_typed && pt_has_role(table->plan.entity, role) &&
           (field->feature.kind != PT_INT64 || by_whole_numbers);
}

static void assign_role(pt_table *table, pt_role role) {
    size_t *found = &table->field_of[role];
    *found = PT_NO_FIELD;
    for (size_t f = table->field_count; f--;)
        if (table->fields[f].role == role) *found = f;
    /* If an option or a marker gave the role away, a column of its name is a feature. */
    const bool is_taken = *found != PT_NO_FIELD && role != PT_ROLE_LABEL && role != PT_ROLE_TIME;
    for (size_t f = 0; !is_taken && f < table->field_count; f++) {
        pt_field *field = &table->fields[f];
        if (!may_take(table, field, role) || strcasecmp(field->feature.name, pt_role_names[role]) != 0 ||
            (*found != PT_NO_FIELD && field->feature.kind == PT_INT64))
            continue;
        field->role = role;
        *found = PT_MIN(*found, f);
    }
    if (role == PT_ROLE_TYPE && table->plan.type) return;
    for (size_t a = 0; alias_of(role, a); a++)
        for (size_t f = 0; *found == PT_NO_FIELD && f < table->field_count; f++) {
            pt_field *field = &table->fields[f];
            const bool is_declared = role > PT_ROLE_DST && field->feature.kind != PT_INFER_KIND;
            if (is_declared || !may_take(table, field, role) ||
                !pt_name_is(field->feature.name, alias_of(role, a)))
                continue;
            field->role = role;
            *found = f;
        }
}

static pontis_error *name_field(pt_table *table, const pt_column_options *options, pt_string_view name,
                                pt_field *field) {
    char *copy = pt_arena_text(&table->memory, name.text, name.length);
    *field = (pt_field){pt_arena_text(&table->memory, name.text, name.length), PT_ROLE_FEATURE,
                        .feature = {.name = copy, .kind = PT_INFER_KIND}};
    if (!copy || !field->heading) return pt_out_of_memory();
    pt_read_heading(table->plan.entity, copy, field);
    apply_options(table, options, field);
    return NULL;
}

/* Takes the first pair of names that the table has both of, unless an option or a marker gives an end. */
static void pair_ends(pt_table *table) {
    for (size_t a = 0; table->plan.entity == PT_EDGES && a < PT_COUNT(end_names); a++) {
        pt_field *ends[2] = {0};
        for (size_t f = table->field_count; f--;) {
            pt_field *field = &table->fields[f];
            if (field->role == PT_ROLE_SRC || field->role == PT_ROLE_DST) return;
            for (size_t end = 0; end < 2; end++)
                if (may_take(table, field, PT_ROLE_SRC) && pt_name_is(field->feature.name, end_names[a][end]))
                    ends[end] = field;
        }
        if (!ends[0] || !ends[1]) continue;
        if (!a) return; /* the usual names need no help, and are checked for repeats */
        ends[0]->role = PT_ROLE_SRC;
        ends[1]->role = PT_ROLE_DST;
    }
}

static bool assign_roles(pt_table *table) {
    bool complete = true;
    pair_ends(table);
    for (pt_role role = 0; role < PT_ROLE_FEATURE; role++) assign_role(table, role);
    for (pt_role role = 0; role <= PT_ROLE_DST; role++)
        complete &= !pt_has_role(table->plan.entity, role) || table->field_of[role] != PT_NO_FIELD;
    return complete;
}

pontis_error *pt_table_name_fields(pt_table *table, const pt_column_options *options,
                                   const pt_string_view *names, size_t count, bool *complete) {
    pt_arena_free(&table->memory);
    table->fields = pt_arena_alloc(&table->memory, count, sizeof *table->fields);
    table->field_count = table->fields ? count : 0;
    pontis_error *err = table->fields ? NULL : pt_out_of_memory();
    for (size_t f = 0; !err && f < count; f++) err = name_field(table, options, names[f], &table->fields[f]);
    *complete = !err && assign_roles(table);
    return err;
}

/* The first part's field stands for the vector. */
static pontis_error *make_vector(pt_table *table, const size_t *parts, size_t count) {
    pt_field *field = &table->fields[parts[0]];
    field->parts = pt_arena_alloc(&table->memory, count, sizeof *parts);
    if (!field->parts) return pt_out_of_memory();
    memcpy(field->parts, parts, count * sizeof *parts);
    field->part_count = count;
    if (field->role == PT_ROLE_FEATURE && field->feature.kind == PT_INFER_KIND)
        field->feature.kind = PT_DENSE;
    for (size_t i = 1; i < count; i++) table->fields[parts[i]].role = PT_ROLE_PART;
    table->has_vectors = true;
    return NULL;
}

/* Takes "*100" off the name. */
static size_t take_repeats(pt_string_view *name) {
    const char *star = memrchr(name->text, '*', name->length);
    uint64_t count = 0;
    if (!star || !pt_parse_u64(star + 1, (size_t)(name->text + name->length - star) - 1, &count) || !count)
        return 1;
    name->length = (size_t)(star - name->text);
    return count;
}

pontis_error *pt_table_list_fields(pt_table *table, const pt_column_options *options, const char *list,
                                   bool *complete) {
    pt_csv_chunk row = {.dialect = {.delimiter = ',', .newline = '\n'}};
    pt_buffer names = {0}, parts = {0};
    table->open_ended = pt_is_open_ended(list);
    pontis_error *err = pt_buffer_printf(&row.text, "%.*s\n", (int)strlen(list) - table->open_ended, list);
    if (!err) err = pt_error_prefix(pt_csv_next_row(&row), "--columns %s", list);
    for (size_t i = 0; !err && i < row.cell_count; i++) {
        pt_string_view name = ((const pt_string_view *)row.cells.data)[i];
        const size_t repeats = take_repeats(&name);
        if (repeats > PT_CSV_MAX_CELLS - names.size / sizeof name)
            err =
                PT_ERROR(PT_EINVAL, "--columns %s: a row may have %zu cells at most", list, PT_CSV_MAX_CELLS);
        for (size_t r = 0; !err && r < repeats; r++) err = pt_buffer_append(&names, &name, sizeof name);
    }
    const pt_string_view *all = names.data;
    const size_t count = names.size / sizeof *all;
    if (!err) err = pt_table_name_fields(table, options, all, count, complete);
    for (size_t f = 0; !err && f < count; f++) {
        err = pt_buffer_append(&parts, &f, sizeof f);
        if (err || (f + 1 < count && all[f + 1].text == all[f].text)) continue;
        const pt_role role = table->fields[f].role;
        if (parts.size > sizeof f && (role == PT_ROLE_FEATURE || role == PT_ROLE_LABEL))
            err = make_vector(table, parts.data, parts.size / sizeof f);
        parts.size = 0;
    }
    pt_field *last = !err && count && table->open_ended ? &table->fields[count - 1] : NULL;
    if (last && last->role == PT_ROLE_LABEL && !last->feature.label_kind)
        last->feature.label_kind = PT_LABEL_SET;
    if (last && *complete && last->role != PT_ROLE_DST && last->role < PT_ROLE_LABEL)
        err = PT_ERROR(PT_EINVAL, "--columns %s: only dst, label or a feature can take the rest of a row",
                       list);
    pt_buffer_free(&parts);
    pt_buffer_free(&names);
    pt_csv_chunk_free(&row);
    return err;
}

static int by_heading(const void *a, const void *b, void *fields) {
    return strverscmp(((const pt_field *)fields)[*(const size_t *)a].heading,
                      ((const pt_field *)fields)[*(const size_t *)b].heading);
}

static size_t find_field(const pt_table *table, pt_string_view name) {
    for (size_t f = 0; f < table->field_count; f++)
        if (pt_string_view_is(name, table->fields[f].feature.name)) return f;
    return PT_NO_FIELD;
}

/* `wish` is NAME=PATTERN, whose columns are ordered by name, or NAME=FIRST..LAST. */
static pontis_error *gather_vector(pt_table *table, const pt_column_options *options, const char *wish,
                                   bool *used) {
    const char *which = strchr(wish, '=') + 1, *dots = strstr(which, "..");
    const size_t first = dots ? find_field(table, (pt_string_view){which, (size_t)(dots - which)}) : 0,
                 last = dots ? find_field(table, pt_string_view_of(dots + 2)) : table->field_count - 1;
    pt_buffer parts = {0};
    pontis_error *err = NULL;
    for (size_t f = first; !err && last != PT_NO_FIELD && f <= last; f++) {
        const pt_field *field = &table->fields[f];
        if (field->role == PT_ROLE_FEATURE && !field->parts &&
            (dots || !fnmatch(which, field->feature.name, FNM_CASEFOLD)))
            err = pt_buffer_append(&parts, &f, sizeof f);
    }
    const size_t count = parts.size / sizeof(size_t);
    if (!err && count) {
        if (!dots) qsort_r(parts.data, count, sizeof(size_t), by_heading, table->fields);
        pt_field *field = &table->fields[*(const size_t *)parts.data];
        const char *heading = field->heading;
        err = name_field(table, options, (pt_string_view){wish, (size_t)(which - wish) - 1}, field);
        field->heading = heading;
        if (!err) assign_role(table, PT_ROLE_LABEL);
        if (!err) err = make_vector(table, parts.data, count);
        *used = true;
    }
    pt_buffer_free(&parts);
    return err;
}

static bool is_mask(const char *name) {
    return pt_name_is(name, "trainmask") || pt_name_is(name, "valmask") || pt_name_is(name, "validmask") ||
           pt_name_is(name, "testmask");
}

static pontis_error *check_field(const pt_table *table, size_t f, pt_names *names) {
    const pt_field *field = &table->fields[f];
    const char *name = field->feature.name;
    if (field->role >= PT_ROLE_SKIP) return NULL;
    if (field->role == PT_ROLE_TYPE && table->plan.type)
        return PT_ERROR(PT_EDATA,
                        "the table is given as the type %s, and also has a column of types: add --column "
                        "%s:category or --column %s:skip",
                        table->plan.type, name, name);
    if (field->role == PT_ROLE_SPLIT && table->plan.split)
        return PT_ERROR(
            PT_EDATA, "the table is given as a split, and also has a column of splits: add --column %s:skip",
            name);
    if (field->role != PT_ROLE_FEATURE)
        return table->field_of[field->role] == f
                   ? NULL
                   : PT_ERROR(PT_EDATA, "columns %zu and %zu are both %s", table->field_of[field->role] + 1,
                              f + 1, pt_role_names[field->role]);
    if (!strcmp(name, PT_LABEL_COLUMN) || (table->plan.entity == PT_NODES && !strcmp(name, PT_TIME_COLUMN)))
        return PT_ERROR(PT_EINVAL, "a feature cannot be named %s: rename the column, or skip it%s", name,
                        strcmp(name, PT_LABEL_COLUMN) ? "" : "; --label_kind says what labels are");
    if (!field->is_typed && is_mask(name))
        return PT_ERROR(PT_EDATA,
                        "as a feature, %s would tell a model the split: write the splits in one column, "
                        "split, as train, valid or test, or add --column %s:skip",
                        name, name);
    uint32_t number = 0;
    const uint32_t known = names->count;
    pontis_error *err = pt_names_add(names, pt_string_view_of(name), &number);
    return err || number == known ? err : PT_ERROR(PT_EDATA, "two columns are named \"%s\"", name);
}

/* Neo4j's id spaces are our node types, which leaves its labels as a feature. */
static void take_id_spaces(pt_table *table) {
    pt_table_plan *plan = &table->plan;
    if (plan->entity == PT_EDGES) {
        for (size_t end = 0; end < 2; end++)
            if (!plan->end_types[end])
                plan->end_types[end] = table->fields[table->field_of[PT_ROLE_SRC + end]].id_space;
        return;
    }
    const char *space = table->fields[table->field_of[PT_ROLE_ID]].id_space;
    const size_t labels = table->field_of[PT_ROLE_TYPE];
    if (!plan->type) plan->type = space;
    if (!plan->type || labels == PT_NO_FIELD || !strchr(":~", table->fields[labels].heading[0])) return;
    table->fields[labels].role = PT_ROLE_FEATURE;
    table->fields[labels].feature = (pt_feature){.name = "node_labels", .kind = PT_CATEGORY};
    table->field_of[PT_ROLE_TYPE] = PT_NO_FIELD;
}

/* Whatever a header calls the third column of triples, it is their type. */
static pontis_error *find_relation(pt_table *table) {
    size_t *found = &table->field_of[PT_ROLE_TYPE], count = 0;
    if (!table->plan.triples || *found != PT_NO_FIELD) return NULL;
    for (size_t f = 0; f < table->field_count; f++) {
        if (!may_take(table, &table->fields[f], PT_ROLE_TYPE)) continue;
        *found = f;
        count++;
    }
    if (count) table->fields[*found].role = PT_ROLE_TYPE;
    return count > 1 ? PT_ERROR(PT_EDATA, "no column of these triples is named relation: say which it is, as "
                                          "in --column NAME:type")
                     : NULL;
}

pontis_error *pt_table_accept_fields(pt_table *table, pt_column_options *options) {
    pt_names names = {0};
    pontis_error *err = find_relation(table);
    take_id_spaces(table);
    for (size_t i = 0; !err && i < options->vectors.count; i++)
        err = gather_vector(table, options, options->vectors.items[i], &options->vectors_used[i]);
    for (size_t f = 0; !err && f < table->field_count; f++) {
        const pt_field *field = &table->fields[f],
                       *wish = pt_column_options_find(options, table->plan.entity, field->heading);
        if (!wish) wish = pt_column_options_find(options, table->plan.entity, field->feature.name);
        if (wish && wish->role == field->role) options->used[wish - options->overrides] = true;
        table->has_unnamed |= field->must_be_empty;
        err = check_field(table, f, &names);
    }
    pt_names_free(&names);
    return err;
}

pt_shown pt_table_column(const pt_table *table, size_t field) {
    pt_shown shown;
    const char *name = field < table->field_count ? table->fields[field].feature.name : "";
    if (table->store || table->plan.generated)
        snprintf(shown.text, sizeof shown.text, "column %.100s", name);
    else
        snprintf(shown.text, sizeof shown.text, "column %zu%s%.100s%s", field + 1, *name ? " (" : "", name,
                 *name ? ")" : "");
    return shown;
}
