#include "tools/partition/tables/file_options.h"

#include "tools/partition/sources/csv.h"

const struct pt_delimiter pt_delimiters[] = {{0, "auto", ""},
                                             {',', "comma", "commas"},
                                             {'\t', "tab", "tabs"},
                                             {';', "semicolon", "semicolons"},
                                             {'|', "bar", "bars"},
                                             {' ', "spaces", "spaces"},
                                             {':', "colons", "double colons"},
                                             {PT_CSV_HIVE, "hive", "Ctrl-A"}};

const struct pt_delimiter *pt_delimiter_of(char mark) {
    size_t i = PT_DELIMITERS - 1;
    while (i && pt_delimiters[i].mark != mark) i--;
    return &pt_delimiters[i];
}

static const char *const option_names[PT_FILE_OPTIONS] = {"columns", "header", "skip_rows", "comments"};

/* A list is for edge tables if it names src and dst, and for node tables if it names id. */
static pontis_error *parse_list(const pt_file_options *options, const pt_column_options *columns,
                                pt_file_option *choice) {
    pontis_error *err = NULL;
    bool complete = false;
    for (pt_entity entity = PT_ENTITIES; !err && !complete && entity-- > 0;) {
        pt_fields trial = {.plan = &(pt_table_plan){.entity = entity}};
        err = pt_fields_parse(&trial, columns, choice->value);
        complete = trial.has_ids;
        pt_arena_free(&trial.memory);
        choice->number = entity;
    }
    if (!err && !complete)
        return PT_ERROR(PT_EINVAL, "--columns %s must name src and dst, or id", choice->given);
    for (const pt_file_option *other = options->choices; !err && other < choice; other++)
        if (other->number == choice->number && other->value - other->given == choice->value - choice->given &&
            !strncmp(other->given, choice->given, choice->table.length))
            err = PT_ERROR(PT_EINVAL,
                           "--columns is given twice for %s tables: say which each is for, as in --columns "
                           "TYPE=%s or --columns FILE=%s",
                           pt_entity_names[choice->number], choice->value, choice->value);
    return err;
}

static pontis_error *add_choice(pt_file_options *options, const pt_column_options *columns,
                                pt_file_option_kind option, const char *given) {
    static const char *const answers[] = {"auto", "yes", "no"};
    const char *equals = memrchr(given, '=', option == PT_COLUMNS ? strcspn(given, ",") : strlen(given));
    pt_file_option *choice = &options->choices[options->choice_count++];
    *choice = (pt_file_option){.option = option, .given = given, .value = equals ? equals + 1 : given};
    if (equals) choice->table = (pt_string_view){given, (size_t)(equals - given)};
    if (option == PT_COLUMNS) return parse_list(options, columns, choice);
    if (option == PT_SKIP_ROWS)
        return pt_parse_u64(choice->value, strlen(choice->value), &choice->number)
                   ? NULL
                   : PT_ERROR(PT_EINVAL, "--skip_rows %s: write N or TABLE=N", given);
    for (; choice->number < PT_COUNT(answers); choice->number++)
        if (!strcmp(choice->value, answers[choice->number])) return NULL;
    return PT_ERROR(PT_EINVAL, "--%s %s: write auto, yes or no, perhaps after TABLE=", option_names[option],
                    given);
}

pontis_error *pt_table_options_parse(const pt_partition_settings *settings, pt_table_options *shared,
                                     pt_arena *memory, pt_table_options *out) {
    *out = (pt_table_options){.settings = settings,
                              .columns.shared = shared ? &shared->columns : NULL,
                              .files.shared = shared ? &shared->files : NULL};
    if (settings->date_format && (strstr(settings->date_format, "%Z") || strstr(settings->date_format, "%f")))
        return PT_ERROR(PT_EINVAL, "--date_format cannot read %%f, nor the names of zones: %%z reads +0100");
    const pt_text_list lists[] = {settings->columns, settings->header, settings->skip_rows,
                                  settings->comments};
    size_t count = 0;
    for (size_t o = 0; o < PT_FILE_OPTIONS; o++) count += lists[o].count;
    out->files.choices = pt_arena_alloc(memory, count, sizeof(pt_file_option));
    pontis_error *err =
        out->files.choices ? pt_column_options_parse(settings, memory, &out->columns) : pt_out_of_memory();
    for (pt_file_option_kind o = 0; o < PT_FILE_OPTIONS; o++)
        for (size_t i = 0; !err && i < lists[o].count; i++)
            err = add_choice(&out->files, &out->columns, o, lists[o].items[i]);
    return err;
}

/* The narrowest goes first: the file's, its folder's, its type's, and then that for all tables. */
pt_file_option *pt_file_options_find(const pt_file_options *options, pt_file_option_kind option,
                                     const pt_table_plan *plan, const char *file) {
    const char *names[] = {file, plan->path, plan->type, plan->is_placement ? NULL : ""};
    for (size_t n = 0; !plan->generated && n < PT_COUNT(names); n++)
        for (size_t i = options->choice_count; names[n] && i--;) {
            pt_file_option *choice = &options->choices[i];
            if (choice->option == option && (option != PT_COLUMNS || choice->number == plan->entity) &&
                choice->table.length == strlen(names[n]) &&
                !strncmp(choice->given, names[n], choice->table.length))
                return choice;
        }
    return options->shared ? pt_file_options_find(options->shared, option, plan, file) : NULL;
}

pontis_error *pt_table_options_check_use(const pt_table_options *all) {
    const pt_file_options *options = &all->files;
    for (size_t i = 0; i < options->choice_count; i++) {
        const pt_file_option *choice = &options->choices[i];
        if (!choice->used && choice->option == PT_COLUMNS)
            return PT_ERROR(
                PT_EINVAL,
                "--columns %s is not used: it is for %s tables without a header, or with --header yes%s",
                choice->given, pt_entity_names[choice->number],
                choice->table.text ? ", that have this type or file name" : "");
        if (!choice->used && choice->table.text)
            return PT_ERROR(PT_EINVAL, "--%s %s: no table has this type or file name",
                            option_names[choice->option], choice->given);
    }
    return pt_column_options_check_use(&all->columns);
}
