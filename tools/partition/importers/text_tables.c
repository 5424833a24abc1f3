/* --nodes, --edges and --triples: tables of delimited text. What stands before "=" gives their types or
 * split. */
#include "tools/partition/importers/importers.h"
#include "tools/partition/schema/cell.h"

/* What stands before "=", or NULL. A path that has a "=" of its own, such as day=1/part-*, is taken whole. */
static pontis_error *take_prefix(pt_table_set *set, const char **argument, char **prefix) {
    const char *equals = strchr(*argument, '=');
    *prefix = NULL;
    if (!equals || memchr(*argument, '/', (size_t)(equals - *argument))) return NULL;
    char *first = pt_arena_text(&set->memory, *argument, strcspn(*argument, "/"));
    if (!first) return pt_out_of_memory();
    pontis_error *unseen = NULL;
    if (equals[1] != '/' && pt_path_inspect(first, &unseen) != PT_PATH_ABSENT) return NULL;
    pt_error_free(unseen);
    first[equals - *argument] = '\0';
    *prefix = first;
    *argument = equals + 1;
    return NULL;
}

/* "TYPE" or "SRC_TYPE:TYPE:DST_TYPE". */
static bool read_types(char *rest, pt_table_plan *plan) {
    const char *parts[3] = {0};
    size_t count = 0;
    bool all_named = true;
    for (; rest && count < PT_COUNT(parts); count++) {
        parts[count] = strsep(&rest, ":");
        all_named &= *parts[count] || count == 1; /* between two node types, a column may give the edge's */
    }
    if (rest || !all_named || (count != 1 && (count != 3 || plan->entity == PT_NODES))) return false;
    plan->type = *parts[count / 2] ? parts[count / 2] : NULL;
    plan->end_types[0] = count == 3 ? parts[0] : NULL;
    plan->end_types[1] = parts[2];
    return true;
}

static bool read_split(char *word, pt_table_plan *plan) {
    pt_error_free(pt_cell_split(pt_string_view_of(word), &plan->split));
    return plan->split != PT_NO_SPLIT;
}

typedef struct {
    const char *name, *forms;
    pt_text_list arguments;
    pt_table_plan plan;
} table_option;

static pontis_error *add_table(pt_table_set *set, const table_option *option, const char *argument) {
    pt_table_plan plan = option->plan;
    const char *path = argument;
    char *prefix = NULL;
    pontis_error *err = take_prefix(set, &path, &prefix);
    if (!err && prefix && !(plan.triples ? read_split(prefix, &plan) : read_types(prefix, &plan)))
        err = PT_ERROR(PT_EINVAL, "--%s %s: write FILE or %s", option->name, argument, option->forms);
    plan.path = path;
    const pt_input_file *parts = NULL;
    size_t count = 0, matrices = 0;
    if (!err) err = pt_find_files(&set->finder, path, &parts, &count);
    for (bool added = plan.entity == PT_EDGES; !err && added && matrices < count; matrices += added)
        err = pt_add_matrix_market(set, plan, &parts[matrices], &added);
    if (!err && matrices < count && plan.entity == PT_EDGES && !plan.triples)
        err = pt_read_declaration(set, &parts[matrices], &plan);
    return err || matrices == count ? err
                                    : pt_table_set_add_text(set, plan, parts + matrices, count - matrices);
}

pontis_error *pt_add_text_tables(pt_table_set *set) {
    const pt_partition_settings *settings = set->settings;
    const table_option options[] = {
        {"nodes", "TYPE=FILE", settings->nodes, {.entity = PT_NODES}},
        {"edges", "TYPE=FILE, or SRC_TYPE:TYPE:DST_TYPE=FILE", settings->edges, {.entity = PT_EDGES}},
        {"triples",
         "train=FILE, valid=FILE or test=FILE",
         settings->triples,
         {.entity = PT_EDGES, .columns = "src,type,dst", .triples = true}},
    };
    pontis_error *err = NULL;
    for (size_t o = 0; o < PT_COUNT(options); o++)
        for (size_t i = 0; !err && i < options[o].arguments.count; i++)
            err = add_table(set, &options[o], options[o].arguments.items[i]);
    return err;
}
