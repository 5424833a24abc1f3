#include "tools/partition/schema/fields.h"

#include <fnmatch.h>

#include "tools/partition/schema/known_columns.h"
#include "tools/partition/sources/csv.h"

static pontis_error *parse_override(const char *text, pt_arena *memory, pt_override *out) {
    const char *colon = strrchr(text, ':');
    if (!colon) return PT_ERROR(PT_EINVAL, "--column %s: write NAME:KIND", text);
    *out = (pt_override){.name = pt_arena_text(memory, text, (size_t)(colon - text)),
                         .role = PT_ROLE_FEATURE,
                         .kind = PT_INFER_KIND};
    if (!out->name) return pt_out_of_memory();
    const char *kind = strcmp(colon + 1, "labels") ? colon + 1 : PT_LABEL_COLUMN;
    for (pt_role role = 0; role <= PT_ROLE_SKIP; role++)
        if (!strcmp(kind, pt_role_names[role])) out->role = role;
    for (pt_column_kind k = 0; k < PT_COLUMN_KINDS; k++)
        if (!strcmp(kind, pt_column_kind_names[k])) out->kind = k;
    if (out->role != PT_ROLE_FEATURE || out->kind != PT_INFER_KIND || !strcmp(kind, "auto")) return NULL;
    return PT_ERROR(PT_EINVAL,
                    "--column %s: the kind must be dense, int64, category, categories, ids, floats, bytes, "
                    "auto or skip, or one of "
                    "id, src, dst, type, weight, label, split and time",
                    text);
}

/* One name may be the id of nodes and an end of edges. A role that only such tables have goes first. */
pt_override *pt_column_options_find(const pt_column_options *options, pt_entity entity, const char *name) {
    pt_override *found = options->shared ? pt_column_options_find(options->shared, entity, name) : NULL;
    for (size_t i = 0, best = found ? SIZE_MAX : 0; i < options->count; i++) {
        pt_override *override = &options->overrides[i];
        if (strcasecmp(override->name, name) != 0 || !pt_has_role(entity, override->role)) continue;
        const size_t fit = (strcmp(override->name, name) ? 1U : 3U) + (override->role <= PT_ROLE_DST);
        if (fit >= best) found = override, best = fit;
    }
    return found;
}

static bool clash(const pt_override *a, const pt_override *b) {
    return !strcmp(a->name, b->name) && pt_has_role(PT_NODES, a->role) == pt_has_role(PT_NODES, b->role) &&
           pt_has_role(PT_EDGES, a->role) == pt_has_role(PT_EDGES, b->role);
}

pontis_error *pt_column_options_parse(const pt_partition_settings *settings, pt_arena *memory,
                                      pt_column_options *out) {
    out->overrides = pt_arena_alloc(memory, settings->column.count, sizeof *out->overrides);
    out->vectors_used = pt_arena_alloc(memory, settings->vector.count, sizeof(bool));
    out->vectors = settings->vector;
    if (!out->overrides || !out->vectors_used) return pt_out_of_memory();
    for (; out->count < settings->column.count; out->count++) {
        pt_override *override = &out->overrides[out->count];
        pontis_error *err = parse_override(settings->column.items[out->count], memory, override);
        for (size_t i = 0; !err && i < out->count; i++)
            if (clash(&out->overrides[i], override))
                err = PT_ERROR(PT_EINVAL, "--column is given twice for %s", override->name);
        if (err) return err;
    }
    for (size_t i = 0; i < out->vectors.count; i++)
        if (!strchr(out->vectors.items[i], '=') || out->vectors.items[i][0] == '=')
            return PT_ERROR(PT_EINVAL, "--vector %s: write NAME=PATTERN, such as 'x=f*', or NAME=FIRST..LAST",
                            out->vectors.items[i]);
    return NULL;
}

pontis_error *pt_column_options_check_use(const pt_column_options *options) {
    for (size_t i = 0; i < options->count; i++)
        if (!options->overrides[i].used)
            return PT_ERROR(PT_EINVAL, "--column: no table has a column \"%s\" that can be of that kind",
                            options->overrides[i].name);
    for (size_t i = 0; i < options->vectors.count; i++)
        if (!options->vectors_used[i])
            return PT_ERROR(PT_EINVAL, "--vector %s: no table has such columns", options->vectors.items[i]);
    return NULL;
}

/* Each counts only in a table where no column has the role by its own name, or by an earlier one. */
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

static pt_override *override_of(const pt_fields *fields, const pt_column_options *options,
                                const pt_field *field) {
    pt_override *found = pt_column_options_find(options, fields->plan->entity, field->heading);
    return found ? found : pt_column_options_find(options, fields->plan->entity, field->feature.name);
}

/* An unnamed first column is a data frame's index; other unnamed ones come from trailing delimiters. */
static void apply_options(const pt_fields *fields, const pt_column_options *options, pt_field *field) {
    const char *name = field->feature.name;
    if (!*name || (field == fields->at && !strcmp(name, "Unnamed: 0")) || !strcmp(name, PT_PANDAS_INDEX)) {
        field->role = PT_ROLE_SKIP;
        field->must_be_empty = field != fields->at && !*name;
    }
    const pt_override *override = override_of(fields, options, field);
    if (!override) return;
    /* --column id:skip is about the ids of edges, unless another column takes over for the nodes. */
    for (pt_role role = 0; role <= PT_ROLE_DST; role++) {
        bool is_needed = pt_has_role(fields->plan->entity, role) && PT_NAME_IS(name, pt_role_names[role]);
        for (const pt_column_options *each = options; each; each = each->shared)
            for (size_t i = 0; i < each->count; i++) is_needed &= each->overrides[i].role != role;
        if (is_needed) return;
    }
    field->role = override->role;
    field->feature.kind = override->kind;
    field->feature.may_be_ragged = field->must_be_empty = false;
    field->is_typed = true;
}

/* The import may have kept a column such as weight or date as a feature. A dump then has that name twice. */
static bool is_known_feature(const pt_fields *fields, const pt_field *field) {
    const char *name = field->feature.name;
    const pt_column *known = pt_known_column(fields->plan->graph, fields->plan->entity, name);
    if (!known || known->label_kind || (known->entity == PT_NODES && !strcmp(name, PT_TIME_COLUMN)))
        return false;
    for (const pt_field *other = fields->at; other < fields->at + fields->count; other++)
        if (other != field && other->feature.kind != PT_INFER_KIND && !strcmp(other->feature.name, name))
            return false;
    return true;
}

/* A column that was declared int64 is an id, a time or a label by its name, but not a weight. */
static bool may_take(const pt_fields *fields, const pt_field *field, pt_role role) {
    const bool by_whole_numbers = role <= PT_ROLE_DST || role >= PT_ROLE_TIME;
    return field->role == PT_ROLE_FEATURE && !field->is_typed && pt_has_role(fields->plan->entity, role) &&
           (field->feature.kind != PT_INT64 || by_whole_numbers) &&
           (role <= PT_ROLE_DST || !is_known_feature(fields, field));
}

bool pt_field_names_graphs(const pt_field *field, const char *name) {
    return field->role == PT_ROLE_FEATURE && (name ? !strcasecmp(field->feature.name, name)
                                                   : PT_NAME_IS(field->feature.name, "graph", "graphid"));
}

static void assign_role(pt_fields *fields, pt_role role) {
    size_t *found = &fields->of_role[role];
    *found = PT_NO_FIELD;
    for (size_t f = fields->count; f--;)
        if (fields->at[f].role == role) *found = f;
    /* If an option or a marker gave the role away, a column of its name is a feature. */
    const bool is_taken = *found != PT_NO_FIELD && role != PT_ROLE_LABEL && role != PT_ROLE_TIME;
    for (size_t f = 0; !is_taken && f < fields->count; f++) {
        pt_field *field = &fields->at[f];
        if (!may_take(fields, field, role) || strcasecmp(field->feature.name, pt_role_names[role]) != 0 ||
            (*found != PT_NO_FIELD && field->feature.kind == PT_INT64))
            continue;
        field->role = role;
        *found = PT_MIN(*found, f);
    }
    if (role == PT_ROLE_TYPE && fields->plan->type) return;
    for (size_t a = 0; alias_of(role, a); a++)
        for (size_t f = 0; *found == PT_NO_FIELD && f < fields->count; f++) {
            pt_field *field = &fields->at[f];
            const bool is_declared = role > PT_ROLE_DST && field->feature.kind != PT_INFER_KIND;
            if (is_declared || !may_take(fields, field, role) ||
                !PT_NAME_IS(field->feature.name, alias_of(role, a)))
                continue;
            field->role = role;
            *found = f;
        }
}

static pontis_error *name_field(pt_fields *fields, const pt_column_options *options, pt_string_view name,
                                pt_field *field) {
    char *copy = pt_arena_text(&fields->memory, name.text, name.length);
    *field = (pt_field){.heading = pt_arena_text(&fields->memory, name.text, name.length),
                        .role = PT_ROLE_FEATURE,
                        .feature = {.name = copy, .kind = PT_INFER_KIND}};
    if (!copy || !field->heading) return pt_out_of_memory();
    pt_read_heading(fields->plan->entity, copy, field);
    apply_options(fields, options, field);
    return NULL;
}

/* Takes the first pair of names that the table has both of, unless an option or a marker gives an end. */
static void pair_ends(pt_fields *fields) {
    for (size_t a = 0; fields->plan->entity == PT_EDGES && a < PT_COUNT(end_names); a++) {
        pt_field *ends[2] = {0};
        for (size_t f = fields->count; f--;) {
            pt_field *field = &fields->at[f];
            if (field->role == PT_ROLE_SRC || field->role == PT_ROLE_DST) return;
            for (size_t end = 0; end < 2; end++)
                if (may_take(fields, field, PT_ROLE_SRC) &&
                    PT_NAME_IS(field->feature.name, end_names[a][end]))
                    ends[end] = field;
        }
        if (!ends[0] || !ends[1]) continue;
        if (!a) return; /* the usual names need no help, and are checked for repeats */
        ends[0]->role = PT_ROLE_SRC;
        ends[1]->role = PT_ROLE_DST;
    }
}

pontis_error *pt_fields_name(pt_fields *fields, const pt_column_options *options, const pt_string_view *names,
                             size_t count) {
    pt_arena_free(&fields->memory);
    fields->count = 0;
    return pt_fields_append(fields, options, names, count);
}

pontis_error *pt_fields_append(pt_fields *fields, const pt_column_options *options,
                               const pt_string_view *names, size_t count) {
    pt_field *all = pt_arena_alloc(&fields->memory, fields->count + count, sizeof *all);
    if (!all) return pt_out_of_memory();
    if (fields->count) memcpy(all, fields->at, fields->count * sizeof *all);
    fields->at = all;
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < count; f++)
        err = name_field(fields, options, names[f], &all[fields->count++]);
    fields->has_ids = !err;
    if (err) return err;
    pair_ends(fields);
    for (size_t f = 0; fields->plan->lists_graphs && f < fields->count; f++)
        if (pt_field_names_graphs(&all[f], fields->plan->graph_column)) all[f].role = PT_ROLE_ID;
    for (pt_role role = 0; role < PT_ROLE_FEATURE; role++) assign_role(fields, role);
    for (pt_role role = 0; role <= PT_ROLE_DST; role++)
        fields->has_ids &= !pt_has_role(fields->plan->entity, role) || fields->of_role[role] != PT_NO_FIELD;
    return NULL;
}

/* The first part's field stands for the vector, and keeps `parts`. */
static void make_vector(pt_fields *fields, size_t *parts, size_t count) {
    pt_field *field = &fields->at[parts[0]];
    field->parts = parts;
    field->part_count = count;
    if (field->role == PT_ROLE_FEATURE && field->feature.kind == PT_INFER_KIND)
        field->feature.kind = PT_DENSE;
    for (size_t i = 1; i < count; i++) fields->at[parts[i]].role = PT_ROLE_PART;
    fields->has_vectors = true;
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

pontis_error *pt_fields_parse(pt_fields *fields, const pt_column_options *options, const char *list) {
    pt_csv_chunk row = {.dialect = {.delimiter = ',', .newline = '\n'}};
    pt_buffer names = {0};
    fields->open_ended = pt_is_open_ended(list);
    pontis_error *err = pt_buffer_printf(&row.text, "%.*s\n", (int)strlen(list) - fields->open_ended, list);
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
    if (!err) err = pt_fields_name(fields, options, all, count);
    size_t *parts = err ? NULL : pt_arena_alloc(&fields->memory, count, sizeof *parts);
    if (!err && !parts) err = pt_out_of_memory();
    for (size_t first = 0, f = 0; !err && f < count; first = f) {
        for (; f < count && all[f].text == all[first].text; f++) parts[f] = f;
        const pt_role role = fields->at[first].role;
        if (f > first + 1 && (role == PT_ROLE_FEATURE || role == PT_ROLE_LABEL))
            make_vector(fields, parts + first, f - first);
    }
    pt_field *last = !err && count && fields->open_ended ? &fields->at[count - 1] : NULL;
    if (last && last->role == PT_ROLE_LABEL && !last->feature.label_kind)
        last->feature.label_kind = PT_LABEL_SET;
    if (last && fields->has_ids && last->role != PT_ROLE_DST && last->role < PT_ROLE_LABEL)
        err = PT_ERROR(PT_EINVAL, "--columns %s: only dst, label or a feature can take the rest of a row",
                       list);
    pt_buffer_free(&names);
    pt_csv_chunk_free(&row);
    return err;
}

static int by_heading(const void *a, const void *b, void *all) {
    return strverscmp(((const pt_field *)all)[*(const size_t *)a].heading,
                      ((const pt_field *)all)[*(const size_t *)b].heading);
}

static size_t find_field(const pt_fields *fields, pt_string_view name) {
    for (size_t f = 0; f < fields->count; f++)
        if (pt_string_view_is(name, fields->at[f].feature.name)) return f;
    return PT_NO_FIELD;
}

/* `spec` is NAME=PATTERN, whose columns are ordered by name, or NAME=FIRST..LAST. */
static pontis_error *gather_vector(pt_fields *fields, const pt_column_options *options, const char *spec,
                                   bool *used) {
    const char *which = strchr(spec, '=') + 1, *dots = strstr(which, "..");
    const size_t first = dots ? find_field(fields, (pt_string_view){which, (size_t)(dots - which)}) : 0,
                 last = dots ? find_field(fields, pt_string_view_of(dots + 2)) : fields->count - 1;
    size_t *parts = pt_arena_alloc(&fields->memory, fields->count, sizeof *parts), count = 0;
    if (!parts) return pt_out_of_memory();
    for (size_t f = first; last != PT_NO_FIELD && f <= last; f++)
        if (fields->at[f].role == PT_ROLE_FEATURE && !fields->at[f].parts &&
            (dots || !fnmatch(which, fields->at[f].feature.name, FNM_CASEFOLD)))
            parts[count++] = f;
    if (!count) return NULL;
    *used = true;
    if (!dots) qsort_r(parts, count, sizeof *parts, by_heading, fields->at);
    pt_field *field = &fields->at[parts[0]];
    const char *heading = field->heading;
    pontis_error *err =
        name_field(fields, options, (pt_string_view){spec, (size_t)(which - spec) - 1}, field);
    if (err) return err;
    field->heading = heading;
    assign_role(fields, PT_ROLE_LABEL);
    make_vector(fields, parts, count);
    return NULL;
}

static pontis_error *check_field(const pt_fields *fields, size_t f, pt_names *names) {
    const pt_field *field = &fields->at[f];
    const char *name = field->feature.name;
    if (field->role >= PT_ROLE_SKIP) return NULL;
    if (field->role == PT_ROLE_TYPE && fields->plan->type)
        return PT_ERROR(PT_EDATA,
                        "the table is given as the type %s, and also has a column of types: add --column "
                        "%s:category or --column %s:skip",
                        fields->plan->type, name, name);
    if (field->role == PT_ROLE_SPLIT && fields->plan->split)
        return PT_ERROR(
            PT_EDATA, "the table is given as a split, and also has a column of splits: add --column %s:skip",
            name);
    if (field->role != PT_ROLE_FEATURE && fields->of_role[field->role] == f) return NULL;
    if (field->role != PT_ROLE_FEATURE)
        return PT_ERROR(PT_EDATA, "columns %zu and %zu are both %s", fields->of_role[field->role] + 1, f + 1,
                        pt_role_names[field->role]);
    if (!strcmp(name, PT_LABEL_COLUMN) || (fields->plan->entity == PT_NODES && !strcmp(name, PT_TIME_COLUMN)))
        return PT_ERROR(PT_EINVAL, "a feature cannot be named %s: rename the column, or skip it%s", name,
                        strcmp(name, PT_LABEL_COLUMN) ? "" : "; --label_kind says what labels are");
    if ((!field->is_typed || field->feature.kind == PT_INFER_KIND) &&
        PT_NAME_IS(name, "trainmask", "valmask", "validmask", "testmask"))
        return PT_ERROR(PT_EDATA,
                        "as a feature, %s would tell a model the split: write the splits in one column, "
                        "split, as train, valid or test, or add --column %s:skip",
                        name, name);
    if (pt_names_find(names, pt_string_view_of(name)) != PT_NO_NAME)
        return PT_ERROR(PT_EDATA, "two columns are named \"%s\"", name);
    return pt_names_insert(names, pt_string_view_of(name));
}

/* Neo4j's id spaces are our node types, which leaves its labels as a feature. */
static void take_id_spaces(pt_fields *fields) {
    pt_table_plan *plan = fields->plan;
    if (plan->entity == PT_EDGES) {
        for (size_t end = 0; end < 2; end++)
            if (!plan->end_types[end])
                plan->end_types[end] = fields->at[fields->of_role[PT_ROLE_SRC + end]].id_space;
        return;
    }
    const char *space = fields->at[fields->of_role[PT_ROLE_ID]].id_space;
    const size_t labels = fields->of_role[PT_ROLE_TYPE];
    if (!plan->type) plan->type = space;
    if (!plan->type || labels == PT_NO_FIELD || !strchr(":~", fields->at[labels].heading[0])) return;
    fields->at[labels].role = PT_ROLE_FEATURE;
    fields->at[labels].feature = (pt_feature){.name = "node_labels", .kind = PT_CATEGORY};
    fields->of_role[PT_ROLE_TYPE] = PT_NO_FIELD;
}

/* Whatever a header calls the third column of triples, it is their type. */
static pontis_error *find_relation(pt_fields *fields) {
    size_t *found = &fields->of_role[PT_ROLE_TYPE], count = 0;
    if (!fields->plan->triples || *found != PT_NO_FIELD) return NULL;
    for (size_t f = 0; f < fields->count; f++) {
        if (!may_take(fields, &fields->at[f], PT_ROLE_TYPE)) continue;
        *found = f;
        count++;
    }
    if (count) fields->at[*found].role = PT_ROLE_TYPE;
    if (count < 2) return NULL;
    return PT_ERROR(
        PT_EDATA, "no column of these triples is named relation: say which it is, as in --column NAME:type");
}

static bool is_skipped_by_removal(const pt_table_plan *plan, pt_role role) {
    return plan->is_removal && role > PT_ROLE_TYPE && !(plan->remove_by >> role & 1);
}

static void keep_only_keys(pt_fields *fields) {
    for (pt_role role = 0; role < PT_ROLE_FEATURE; role++) {
        if (!is_skipped_by_removal(fields->plan, role) || fields->of_role[role] == PT_NO_FIELD) continue;
        fields->of_role[role] = PT_NO_FIELD;
        fields->skipped_roles |= 1U << role;
    }
    for (pt_field *field = fields->at; field < fields->at + fields->count; field++) {
        if (is_skipped_by_removal(fields->plan, field->role)) field->role = PT_ROLE_SKIP;
        field->parts = NULL;
        field->must_be_empty = false;
    }
    fields->has_vectors = fields->has_unnamed = false;
}

/* Whole numbers are left as they are: that they were inferred decides what --date_format does to them. */
static pontis_error *take_known_kind(const pt_fields *fields, const pt_override *override, pt_field *field) {
    const pt_column *known = pt_known_column(fields->plan->graph, fields->plan->entity, field->feature.name);
    if (!known || field->role != PT_ROLE_FEATURE) return NULL;
    if (override && override->kind != PT_INFER_KIND && override->kind != known->kind)
        return PT_ERROR(PT_EINVAL, "--column: the graph's column %s has the kind %s, not %s", known->name,
                        pt_column_kind_names[known->kind], pt_column_kind_names[override->kind]);
    if (known->kind != PT_INT64) field->feature.kind = known->kind;
    return NULL;
}

pontis_error *pt_fields_accept(pt_fields *fields, pt_column_options *options) {
    const bool is_described = options->shared;
    pt_names names = {0};
    pontis_error *err = find_relation(fields);
    take_id_spaces(fields);
    for (pt_column_options *each = options; each; each = each->shared)
        for (size_t i = 0; !err && i < each->vectors.count; i++)
            err = gather_vector(fields, options, each->vectors.items[i], &each->vectors_used[i]);
    for (size_t f = 0; !err && f < fields->count; f++) {
        pt_field *field = &fields->at[f];
        pt_override *override = override_of(fields, options, field);
        if (override && override->role == field->role) override->used = true;
        for (size_t i = 0; is_described && i < options->count; i++) /* even if the command line wins */
            options->overrides[i].used |= override && !strcasecmp(options->overrides[i].name, override->name);
        fields->has_unnamed |= field->must_be_empty;
        if (is_skipped_by_removal(fields->plan, field->role)) continue;
        err = check_field(fields, f, &names);
        if (!err) err = take_known_kind(fields, override, field);
    }
    if (fields->plan->is_removal) keep_only_keys(fields);
    pt_names_free(&names);
    return err;
}

pontis_error *pt_fields_refuse_two_ids(const pt_fields *fields) {
    size_t ids = 0; /* of three, such as payment_id,payer_id,payee_id, any two may be the ends */
    for (size_t f = 0; f < fields->count; f++) ids += strcasestr(fields->at[f].heading, "id") != NULL;
    pontis_error *err = NULL;
    for (size_t f = 1; !err && fields->plan->entity == PT_EDGES && ids < 3 && f < fields->count; f++)
        if (pt_names_ids(fields->at[f - 1].heading) && pt_names_ids(fields->at[f].heading))
            err = pt_fields_refuse_two_kinds(fields, fields->at[f - 1].heading, fields->at[f].heading);
    return err;
}

pontis_error *pt_fields_refuse_two_kinds(const pt_fields *fields, const char *src, const char *dst) {
    if (fields->plan->end_types[0] || fields->plan->triples || !pt_name_two_kinds(src, dst)) return NULL;
    bool is_id = false;
    const pt_string_view one = pt_heading_kind(src, &is_id), other = pt_heading_kind(dst, &is_id);
    const char *type = fields->plan->type                             ? fields->plan->type
                       : fields->of_role[PT_ROLE_TYPE] == PT_NO_FIELD ? pt_entity_names[PT_EDGES]
                                                                      : "";
    pt_place columns = {""};
    const size_t field = fields->of_role[PT_ROLE_SRC];
    if (field == PT_NO_FIELD || !fields->at[field].replaced_heading)
        snprintf(columns.text, sizeof columns.text, " --column %s:src --column %s:dst", src, dst);
    return PT_ERROR(PT_EDATA,
                    "%s and %s may be two kinds of node, and one number the id of both. If they are one "
                    "kind, give both ends one type, as in %.*s:%s:%.*s=FILE, and any table of nodes that "
                    "type too. Otherwise give each its own ids: --edges %.*s:%s:%.*s=%s%s",
                    src, dst, (int)one.length, one.text, type, (int)one.length, one.text, (int)one.length,
                    one.text, type, (int)other.length, other.text, fields->plan->path, columns.text);
}
