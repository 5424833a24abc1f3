/* --column and --vector, and the options that may be for one table alone. */
#include "common/base/text.h"
#include "tools/partition/tables/table.h"

static const char *const layout_names[PT_LAYOUT_OPTIONS] = {"columns", "header", "skip_rows", "comments"};

static pontis_error *parse_override(const char *text, pt_arena *memory, pt_field *out) {
    const char *colon = strrchr(text, ':');
    if (!colon) return PT_ERROR(PT_EINVAL, "--column %s: write NAME:KIND", text);
    *out = (pt_field){pt_arena_text(memory, text, (size_t)(colon - text)), PT_ROLE_FEATURE,
                      .feature.kind = PT_INFER_KIND};
    if (!out->heading) return pt_out_of_memory();
    const char *kind = strcmp(colon + 1, "labels") ? colon + 1 : PT_LABEL_COLUMN;
    for (pt_role role = 0; role <= PT_ROLE_SKIP; role++)
        if (!strcmp(kind, pt_role_names[role])) out->role = role;
    for (pt_column_kind k = 0; k < PT_COLUMN_KINDS; k++)
        if (!strcmp(kind, pt_column_kind_names[k])) out->feature.kind = k;
    if (out->role != PT_ROLE_FEATURE || out->feature.kind != PT_INFER_KIND) return NULL;
    return PT_ERROR(
        PT_EINVAL,
        "--column %s: the kind must be dense, int64, category, ids, floats, bytes or skip, or one of "
        "id, src, dst, type, weight, label, split and time",
        text);
}

/* One name may be the id of nodes and an end of edges. A role that only such tables have goes first. */
const pt_field *pt_column_options_find(const pt_column_options *options, pt_entity entity, const char *name) {
    const pt_field *found = NULL;
    for (size_t i = 0, best = 0; i < options->count; i++) {
        const pt_field *wish = &options->overrides[i];
        if (strcasecmp(wish->heading, name) != 0 || !pt_has_role(entity, wish->role)) continue;
        const size_t fit = (strcmp(wish->heading, name) ? 1U : 3U) + (wish->role <= PT_ROLE_DST);
        if (fit >= best) found = wish, best = fit;
    }
    return found;
}

static bool clash(const pt_field *a, const pt_field *b) {
    return !strcmp(a->heading, b->heading) &&
           pt_has_role(PT_NODES, a->role) == pt_has_role(PT_NODES, b->role) &&
           pt_has_role(PT_EDGES, a->role) == pt_has_role(PT_EDGES, b->role);
}

/* A list is for edge tables if it names src and dst, and for node tables if it names id. */
static pontis_error *parse_list(const pt_column_options *options, pt_layout_choice *choice) {
    pontis_error *err = NULL;
    bool complete = false;
    for (pt_entity entity = PT_ENTITIES; !err && !complete && entity-- > 0;) {
        pt_table trial = {.plan.entity = entity};
        err = pt_table_list_fields(&trial, options, choice->value, &complete);
        pt_arena_free(&trial.memory);
        choice->number = entity;
    }
    if (!err && !complete)
        return PT_ERROR(PT_EINVAL, "--columns %s must name src and dst, or id", choice->given);
    for (const pt_layout_choice *other = options->choices; !err && other < choice; other++)
        if (other->number == choice->number && other->value - other->given == choice->value - choice->given &&
            !strncmp(other->given, choice->given, choice->table.length))
            err = PT_ERROR(PT_EINVAL,
                           "--columns is given twice for %s tables: say which each is for, as in --columns "
                           "TYPE=%s or --columns FILE=%s",
                           pt_entity_names[choice->number], choice->value, choice->value);
    return err;
}

static pontis_error *add_choice(pt_column_options *options, pt_layout_option option, const char *given) {
    static const char *const answers[] = {"auto", "yes", "no"};
    const char *equals = memrchr(given, '=', option == PT_COLUMNS ? strcspn(given, ",") : strlen(given));
    pt_layout_choice *choice = &options->choices[options->choice_count++];
    *choice = (pt_layout_choice){option, given, .value = equals ? equals + 1 : given};
    if (equals) choice->table = (pt_string_view){given, (size_t)(equals - given)};
    if (option == PT_COLUMNS) return parse_list(options, choice);
    if (option == PT_SKIP_ROWS)
        return pt_parse_u64(choice->value, strlen(choice->value), &choice->number)
                   ? NULL
                   : PT_ERROR(PT_EINVAL, "--skip_rows %s: write N or TABLE=N", given);
    for (; choice->number < PT_COUNT(answers); choice->number++)
        if (!strcmp(choice->value, answers[choice->number])) return NULL;
    return PT_ERROR(PT_EINVAL, "--%s %s: write auto, yes or no, perhaps after TABLE=", layout_names[option],
                    given);
}

static pontis_error *parse_choices(const pt_partition_settings *settings, pt_column_options *out) {
    const pt_text_list lists[] = {settings->columns, settings->header, settings->skip_rows,
                                  settings->comments};
    size_t count = 0;
    for (size_t o = 0; o < PT_LAYOUT_OPTIONS; o++) count += lists[o].count;
    out->choices = pt_arena_alloc(&out->memory, count, sizeof *out->choices);
    pontis_error *err = out->choices ? NULL : pt_out_of_memory();
    for (pt_layout_option o = 0; o < PT_LAYOUT_OPTIONS; o++)
        for (size_t i = 0; !err && i < lists[o].count; i++) err = add_choice(out, o, lists[o].items[i]);
    return err;
}

/* The narrowest goes first: the file's, its folder's, its type's, and then that for all tables. */
pt_layout_choice *pt_table_choice(const pt_table *table, pt_column_options *options,
                                  pt_layout_option option) {
    const char *names[] = {table->feed->name, table->plan.path, table->plan.type, ""};
    for (size_t n = 0; !table->plan.generated && n < PT_COUNT(names); n++)
        for (size_t i = options->choice_count; names[n] && i--;) {
            pt_layout_choice *choice = &options->choices[i];
            if (choice->option == option && (option != PT_COLUMNS || choice->number == table->plan.entity) &&
                choice->table.length == strlen(names[n]) &&
                !strncmp(choice->given, names[n], choice->table.length))
                return choice;
        }
    return NULL;
}

pt_place pt_table_scope(const pt_table *table) {
    const pt_partition_settings *settings = table->settings;
    pt_place scope = {""};
    if (table->feed->among_others ||
        settings->nodes.count + settings->edges.count + settings->triples.count > 1)
        snprintf(scope.text, sizeof scope.text, "%.1000s=",
                 table->feed->among_others || !table->plan.path ? table->feed->name : table->plan.path);
    return scope;
}

pontis_error *pt_column_options_parse(const pt_partition_settings *settings, pt_column_options *out) {
    out->overrides = pt_arena_alloc(&out->memory, settings->column.count, sizeof *out->overrides);
    out->used = pt_arena_alloc(&out->memory, settings->column.count, sizeof *out->used);
    out->vectors_used = pt_arena_alloc(&out->memory, settings->vector.count, sizeof *out->used);
    out->vectors = settings->vector;
    if (!out->overrides || !out->used || !out->vectors_used) return pt_out_of_memory();
    for (; out->count < settings->column.count; out->count++) {
        pt_field *override = &out->overrides[out->count];
        pontis_error *err = parse_override(settings->column.items[out->count], &out->memory, override);
        for (size_t i = 0; !err && i < out->count; i++)
            if (clash(&out->overrides[i], override))
                err = PT_ERROR(PT_EINVAL, "--column is given twice for %s", override->heading);
        if (err) return err;
    }
    for (size_t i = 0; i < out->vectors.count; i++)
        if (!strchr(out->vectors.items[i], '=') || out->vectors.items[i][0] == '=')
            return PT_ERROR(PT_EINVAL, "--vector %s: write NAME=PATTERN, such as 'x=f*', or NAME=FIRST..LAST",
                            out->vectors.items[i]);
    return parse_choices(settings, out);
}

pontis_error *pt_column_options_check_use(const pt_column_options *options) {
    for (size_t i = 0; i < options->count; i++)
        if (!options->used[i])
            return PT_ERROR(PT_EINVAL, "--column: no table has a column \"%s\" that can be of that kind",
                            options->overrides[i].heading);
    for (size_t i = 0; i < options->vectors.count; i++)
        if (!options->vectors_used[i])
            return PT_ERROR(PT_EINVAL, "--vector %s: no table has such columns", options->vectors.items[i]);
    for (size_t i = 0; i < options->choice_count; i++) {
        const pt_layout_choice *choice = &options->choices[i];
        if (!choice->used && choice->option == PT_COLUMNS)
            return PT_ERROR(
                PT_EINVAL,
                "--columns %s is not used: it is for %s tables without a header, or with --header yes%s",
                choice->given, pt_entity_names[choice->number],
                choice->table.text ? ", that have this type or file name" : "");
        if (!choice->used && choice->table.text)
            return PT_ERROR(PT_EINVAL, "--%s %s: no table has this type or file name",
                            layout_names[choice->option], choice->given);
    }
    return NULL;
}
