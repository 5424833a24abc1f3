/* --tu: a set of graphs in the format of TUDataset (Morris et al., 2020). Each property is a file
 * DS_PROPERTY.txt with a line for each graph, node or edge. Graphs and nodes are numbered by line, from 1. */
#include "tools/partition/importers/importers.h"
#include "tools/partition/importers/pasted_table.h"

#define EDGES_SUFFIX "_A.txt"

typedef struct {
    pt_table_set *set;
    const char *folder, *name; /* "MUTAG" */
} tu_import;

static pontis_error *consider_name(void *context, const char *file) {
    tu_import *job = context;
    const size_t length = strlen(file), rest = length - strlen(EDGES_SUFFIX);
    if (*file == '.' || length <= strlen(EDGES_SUFFIX) || strcmp(file + rest, EDGES_SUFFIX) != 0) return NULL;
    if (job->name)
        return PT_ERROR(PT_EMISMATCH, "%s has both %s" EDGES_SUFFIX " and %s: give each set a folder",
                        job->folder, job->name, file);
    job->name = pt_arena_text(&job->set->memory, file, rest);
    return job->name ? NULL : pt_out_of_memory();
}

/* *path is NULL if the set lacks it. */
static pontis_error *find_file(const tu_import *job, const char *property, const char **path) {
    const char *joined = pt_arena_printf(&job->set->memory, "%s/%s_%s.txt", job->folder, job->name, property);
    pontis_error *err = joined ? NULL : pt_out_of_memory();
    *path = joined && pt_path_inspect(joined, &err) == PT_PATH_FILE ? joined : NULL;
    return err;
}

/* A table has as many rows as its first file, which it must have. */
static pontis_error *count_rows(const tu_import *job, const char *property, pt_pasted_table *table) {
    pt_file_shape shape = {0};
    pontis_error *err = find_file(job, property, &table->paste.counted_in);
    if (!err && !table->paste.counted_in)
        return PT_ERROR(PT_ENOTFOUND, "%s has no %s_%s.txt", job->folder, job->name, property);
    if (!err) err = pt_paste_measure(table->paste.counted_in, &shape);
    if (!err && !shape.lines) return PT_ERROR(PT_EDATA, "%s is empty", table->paste.counted_in);
    table->set = job->set;
    table->paste.rows = shape.lines;
    table->paste.first_number = 1;
    return err;
}

/* Beside classes, attributes are only a column. Alone, they are the values to predict. */
static pontis_error *add_graphs(const tu_import *job) {
    pt_pasted_table table = {.plan = {.entity = PT_NODES, .columns = "id", .lists_graphs = true}};
    const char *classes = NULL, *attributes = NULL;
    pt_file_shape shape = {0};
    pontis_error *err = find_file(job, "graph_labels", &classes);
    if (!err) err = find_file(job, "graph_attributes", &attributes);
    if (!err) err = count_rows(job, classes || !attributes ? "graph_labels" : "graph_attributes", &table);
    if (!err && classes) err = pt_paste_measure(classes, &shape);
    /* The two classes are often -1 and 1, so no number stands for a missing one. */
    if (!err && classes) err = pt_pasted_add_labels(&table, classes, shape.width == 1 ? ":class" : "");
    if (!err && attributes)
        err = classes ? pt_pasted_add_column(&table, attributes, "graph_attributes:dense")
                      : pt_pasted_add_labels(&table, attributes, ":value");
    return err ? err : pt_pasted_finish(&table);
}

typedef struct {
    pt_entity entity;
    const char *first, *first_columns; /* the file that every set has */
    const char *labels, *label_column; /* categories, which are inputs */
    const char *attributes, *dense_column;
} member_files;

static pontis_error *add_members(const tu_import *job, member_files files) {
    const bool of_edges = files.entity == PT_EDGES;
    pt_pasted_table table = {.plan = {.entity = files.entity, .columns = of_edges ? NULL : "id"},
                             .paste.of_edges = of_edges};
    const char *labels = NULL, *attributes = NULL;
    pt_file_shape shape = {0};
    pontis_error *err = count_rows(job, files.first, &table);
    if (!err) err = pt_pasted_add_column(&table, table.paste.counted_in, files.first_columns);
    if (!err) err = find_file(job, files.labels, &labels);
    if (!err && labels) err = pt_paste_measure(labels, &shape);
    if (!err && labels) err = pt_pasted_add_categories(&table, labels, files.label_column, shape.width);
    if (!err) err = find_file(job, files.attributes, &attributes);
    if (!err && attributes) err = pt_pasted_add_column(&table, attributes, files.dense_column);
    return err ? err : pt_pasted_finish(&table);
}

pontis_error *pt_add_tu_tables(pt_table_set *set) {
    static const member_files members[] = {
        {PT_NODES, "graph_indicator", "graph", "node_labels", "node_label", "node_attributes", "x:dense"},
        {PT_EDGES, "A", "src,dst", "edge_labels", "edge_label", "edge_attributes", "edge_feat:dense"}};
    tu_import job = {.set = set, .folder = set->settings->tu};
    pontis_error *err = pt_folder_list(job.folder, consider_name, &job);
    if (!err && !job.name)
        return PT_ERROR(PT_ENOTFOUND, "%s has no file such as MUTAG" EDGES_SUFFIX, job.folder);
    if (!err) err = add_graphs(&job);
    for (size_t i = 0; !err && i < PT_COUNT(members); i++) err = add_members(&job, members[i]);
    return err;
}
