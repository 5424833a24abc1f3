/* --nodes, --edges and --triples: tables in files of any format. What stands before "=" gives their types or
 * split. */
#include "tools/partition/importers/importers.h"
#include "tools/partition/schema/cell.h"

const char *const pt_table_option_names[] = {"nodes", "edges", "triples", "remove_nodes", "remove_edges"};

/* What stands before "=", or NULL. A path that has a "=" of its own, such as day=1/part-*, is taken whole. */
static pontis_error *take_prefix(pt_table_set *set, const char **argument, const char **prefix) {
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

pontis_error *pt_add_table_at_path(pt_table_set *set, pt_table_plan plan) {
    const pt_input_file *parts = NULL;
    size_t count = 0;
    pt_batches *typed = NULL;
    pontis_error *err = pt_find_files(&set->finder, plan.path, &parts, &count);
    if (!err) err = pt_open_arrow(parts, &typed);
    const bool is_typed = typed;
    pt_batches_close(typed);
    if (err || is_typed) return err ? err : pt_table_set_add_files(set, plan, parts, count);
    bool added = false;
    err = pt_add_json_lines(set, plan, parts, count, &added);
    if (err || added) return err;
    size_t matrices = 0;
    for (added = plan.entity == PT_EDGES; !err && added && matrices < count; matrices += added)
        err = pt_add_matrix_market(set, plan, &parts[matrices], &added);
    if (err || matrices == count) return err;
    if (plan.entity == PT_EDGES && !plan.triples) err = pt_read_declaration(set, &parts[matrices], &plan);
    return err ? err : pt_table_set_add_files(set, plan, parts + matrices, count - matrices);
}

pontis_error *pt_add_named_table(pt_table_set *set, pt_named_table named) {
    static const char *const forms[] = {"TYPE=FILE", "TYPE=FILE, or SRC_TYPE:TYPE:DST_TYPE=FILE",
                                        "train=FILE, valid=FILE or test=FILE"};
    const bool is_removal = named.option >= PT_OF_REMOVED_NODES;
    if (is_removal && !set->settings->graph)
        return PT_ERROR(PT_EINVAL, "%s is for graph_update", pt_table_option_names[named.option]);
    pt_table_plan plan = {
        .entity = named.option == PT_OF_NODES || named.option == PT_OF_REMOVED_NODES ? PT_NODES : PT_EDGES,
        .is_removal = is_removal,
        .remove_by = is_removal && named.option != PT_OF_REMOVED_NODES ? set->settings->remove_by : 0,
        .triples = named.option == PT_OF_TRIPLES,
        .columns = named.option == PT_OF_TRIPLES ? "src,type,dst" : NULL,
        .path = named.path,
        .options = named.options};
    char *prefix = named.prefix ? pt_arena_strdup(&set->memory, named.prefix) : NULL;
    if (named.prefix && !prefix) return pt_out_of_memory();
    if (prefix && !(plan.triples ? read_split(prefix, &plan) : read_types(prefix, &plan)))
        return PT_ERROR(PT_EINVAL, "--%s %s=%s: write FILE or %s", pt_table_option_names[named.option],
                        named.prefix, named.path, forms[is_removal ? plan.entity : (size_t)named.option]);
    set->settings->build.triples |= plan.triples;
    named.first = set->all_tables.count;
    pontis_error *err = pt_add_table_at_path(set, plan);
    if (!err && named.options)
        err = pt_error_prefix(pt_table_options_check_use(named.options), "%s, table %s",
                              set->settings->tables, named.path);
    named.end = set->all_tables.count;
    if (!set->settings->write_tables) return err;
    set->refusal = pt_error_first(set->refusal, err);
    return pt_buffer_append(&set->named, &named, sizeof named);
}

pontis_error *pt_add_table_files(pt_table_set *set) {
    const pt_partition_settings *given = set->settings;
    const pt_text_list arguments[] = {given->nodes, given->edges, given->triples, given->remove_nodes,
                                      given->remove_edges};
    pontis_error *err = NULL;
    for (pt_table_option o = 0; o < PT_TABLE_OPTIONS; o++)
        for (size_t i = 0; !err && i < arguments[o].count; i++) {
            pt_named_table named = {.option = o, .path = arguments[o].items[i]};
            err = take_prefix(set, &named.path, &named.prefix);
            if (!err) err = pt_add_named_table(set, named);
        }
    return err;
}
