#include "tools/update/settings.h"

#include "graph_engine/updates/batch.h"
#include "tools/partition/importers/spelling_options.h"
#include "tools/partition/schema/heading.h"

#define AT(member) offsetof(pt_table_update, member)
#define MAX_BATCH_NAME (PT_MAX_BATCH_ID - 24) /* a batch's number may follow it */

static const pt_option input_table[] = {
    {"nodes", PT_OPTION_PATHS, AT(tables.nodes), "[TYPE=]FILE",
     .help = "nodes to add, or whose cells to replace"},
    {"edges", PT_OPTION_PATHS, AT(tables.edges), "[SRC_TYPE:TYPE:DST_TYPE=]FILE", .help = "edges to add"},
    {"triples", PT_OPTION_PATHS, AT(tables.triples), "[SPLIT=]FILE",
     .help = "edges to add, as head, relation and tail"},
    {"remove_nodes", PT_OPTION_PATHS, AT(tables.remove_nodes), "[TYPE=]FILE",
     .help = "nodes to remove, with their edges"},
    {"remove_edges", PT_OPTION_PATHS, AT(tables.remove_edges), "[SRC_TYPE:TYPE:DST_TYPE=]FILE",
     .help = "pairs of nodes whose edges to remove: those of the type, if there is one"},
    {"tables", PT_OPTION_TEXT, AT(tables.tables), "FILE",
     .help = "JSON that describes each table by itself: its path, types, columns and spelling"},
    PT_SPELLING_OPTIONS,
    {"split_types", PT_OPTION_TEXT, AT(tables.split_types), "train=TYPE,...",
     .help = "node types that stand for splits"},
    {0},
};

static const pt_option update_table[] = {
    {"batch_id", PT_OPTION_TEXT, AT(batch_id), "NAME",
     .help = "with it, running the same command again changes nothing"},
    {"batch_rows", PT_OPTION_COUNT, AT(batch_rows), "N", .least = 1,
     .help = "split the tables into batches of so many rows, each atomic by itself"},
    {"remove_by", PT_OPTION_TEXT, AT(remove_by), "time,split",
     .help = "a row of --remove_edges removes only the edges that match it in these columns too"},
    {"clear_empty_cells", PT_OPTION_FLAG, AT(clear_empty_cells),
     .help = "a node's empty cell makes the value missing, rather than leave it"},
    {"add_missing_nodes", PT_OPTION_FLAG, AT(tables.add_missing_nodes),
     .help = "an unknown end of an edge becomes a node; by default as in the import"},
    {"merge_edges", PT_OPTION_FLAG, AT(tables.build.merge_edges),
     .help = "merge repeated edges, summing their weights; by default as in the import"},
    {"time_unit", PT_OPTION_CHOICE, AT(tables.time_unit), "s|ms|us|ns",
     .help = "what the graph counts dates in, if it does not say so itself"},
    {"label_kind", PT_OPTION_CHOICE, AT(tables.label_kind), "auto|class|multihot|set|value",
     .initial = "auto", .help = "the graph's kind of labels; naming it takes new classes as they are typed"},
    {"missing_label", PT_OPTION_TEXT, AT(tables.missing_label), "LABEL",
     .help = "the label that stands for none; by default as in the import"},
    {"memory_limit", PT_OPTION_BYTES, AT(tables.build.memory_limit), "SIZE", .initial = "2G",
     .least = 64 << 10,
     .help = "memory for the rows that wait for their batch; the rest goes through a temporary file"},
    {"temp_dir", PT_OPTION_TEXT, AT(tables.build.temp_dir), "FOLDER",
     .help = "where that file goes, if not in $TMPDIR"},
    {0},
};

void pt_table_update_init(pt_table_update *update) {
    /* A builder on a dry run writes nothing, and gives the tables their threads and scratch memory. */
    *update = (pt_table_update){
        .tables = {.table_options = input_table, .build = {.dry_run = true, .num_partitions = 1}},
        .input_options = {.title = "Tables", .table = input_table, .values = update},
        .update_options = {.title = "The update", .table = update_table, .values = update}};
}

static pontis_error *check_batch_id(const char *name) {
    if (!name) return NULL;
    if (!*name || strlen(name) > MAX_BATCH_NAME)
        return PT_ERROR(PT_EINVAL, "--batch_id takes a name of 1 to %d bytes", MAX_BATCH_NAME);
    return pt_require_text(pt_string_view_of(name), "the batch id");
}

static pontis_error *parse_remove_by(const char *text, pt_partition_settings *tables) {
    if (!text) return NULL;
    if (!tables->remove_edges.count && !tables->tables)
        return PT_ERROR(PT_EINVAL, "--remove_by needs --remove_edges");
    const char *at = text;
    do {
        const pt_string_view name = {at, strcspn(at, ",")};
        const pt_role role = pt_string_view_is(name, "time") ? PT_ROLE_TIME : PT_ROLE_SPLIT;
        if (!pt_string_view_is(name, pt_role_names[role]))
            return PT_ERROR(PT_EINVAL, "--remove_by %s: write time, split or time,split", text);
        tables->remove_by |= 1U << role;
        at += name.length;
    } while (*at++);
    return NULL;
}

pontis_error *pt_table_update_complete(pt_table_update *update, const pt_manifest *graph) {
    pt_partition_settings *tables = &update->tables;
    const pt_import_settings *import = &graph->import;
    if (!tables->nodes.count && !tables->edges.count && !tables->triples.count &&
        !tables->remove_nodes.count && !tables->remove_edges.count && !tables->tables)
        return PT_ERROR(PT_EINVAL,
                        "give the tables: --nodes, --edges, --remove_nodes, --remove_edges or --tables");
    const bool has_unit = pt_options_given(&update->update_options, "time_unit");
    const bool knows_unit = import->is_known && !import->lacks_time_unit;
    if (has_unit && knows_unit && tables->time_unit != import->time_unit)
        return PT_ERROR(PT_EINVAL, "the graph was imported with --time_unit %s",
                        pt_time_unit_names[import->time_unit]);
    tables->graph = graph;
    tables->lacks_time_unit = !has_unit && !knows_unit;
    /* Without one, any unit will do that makes the reader look out for fractions. */
    if (!has_unit) tables->time_unit = import->is_known ? import->time_unit : PT_MILLISECONDS;
    if (!pt_options_given(&update->input_options, "ids")) tables->ids = import->ids;
    if (!pt_options_given(&update->update_options, "merge_edges"))
        tables->build.merge_edges = import->merge_edges;
    tables->build.undirected =
        graph->schema.type_count[PT_EDGES] && graph->schema.types[PT_EDGES][0].reverse == 0;
    pontis_error *err = parse_remove_by(update->remove_by, tables);
    return err ? err : check_batch_id(update->batch_id);
}

bool pt_table_update_adds(const pt_table_update *update, const char *type) {
    return pt_options_given(&update->update_options, "add_missing_nodes")
               ? update->tables.add_missing_nodes
               : pt_is_open_type(&update->tables.graph->import, type);
}
