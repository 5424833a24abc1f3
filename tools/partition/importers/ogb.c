/* --ogb: a data set of the Open Graph Benchmark as it is downloaded. A node's id is its row, and each
 * property is a file of its own, with a line for each node or edge. */

#include "tools/partition/importers/importers.h"
#include "tools/partition/importers/pasted_table.h"

#define MAX_CODES 64 /* on a line: a longer one of whole numbers is a vector of counts or flags */

typedef struct {
    pt_table_set *set;
    const char *raw, *split_parent, *splits; /* folders; the last two may be NULL */
    uint64_t unlisted_nodes, edge_bytes;     /* nodes that have no lines, and the files that may name them */
    bool flipped, has_many_graphs;
} ogb_import;

/* A table as its files are found. */
typedef struct {
    ogb_import *job;
    const char *folder;
    pt_pasted_table found;
} ogb_table;

/* *path is NULL unless there is a parent, and it has something of that name and kind. */
static pontis_error *find_path(ogb_import *job, const char *parent, const char *name, const char *suffix,
                               pt_path_kind wanted, const char **path) {
    *path = NULL;
    if (!parent) return NULL;
    const char *joined = pt_arena_printf(&job->set->memory, "%s/%s%s", parent, name, suffix);
    pontis_error *err = joined ? NULL : pt_out_of_memory();
    if (pt_path_inspect(joined, &err) == wanted) *path = joined;
    return err;
}

static pontis_error *find_folder(ogb_import *job, const char *parent, const char *name, const char **path) {
    return find_path(job, parent, name, "", PT_PATH_FOLDER, path);
}

/* The table `stem`, packed or not. */
static pontis_error *find_file(ogb_import *job, const char *folder, const char *stem, const char **path) {
    pontis_error *err = find_path(job, folder, stem, ".csv.gz", PT_PATH_FILE, path);
    return err || *path ? err : find_path(job, folder, stem, ".csv", PT_PATH_FILE, path);
}

static pontis_error *require_file(ogb_import *job, const char *folder, const char *stem, const char **path) {
    pontis_error *err = find_file(job, folder, stem, path);
    return err || *path ? err : PT_ERROR(PT_ENOTFOUND, "%s has no %s.csv.gz", folder, stem);
}

/* Up to `most` lines of a small file that are not blank. The rest of `lines` stays NULL. */
static pontis_error *read_lines(ogb_import *job, const char *path, size_t most, char **lines) {
    pt_stream *stream = NULL;
    pt_string_view line = {"", 0};
    pontis_error *err = pt_stream_open_text(&(pt_input_file){.name = path}, NULL, &stream);
    for (size_t count = 0; !err && line.text && count < most;) {
        err = pt_stream_line(stream, &line);
        if (err || !line.length) continue;
        lines[count] = pt_arena_text(&job->set->memory, line.text, line.length);
        err = lines[count++] ? pt_stream_at_line(stream, pt_require_text(line, "the line"))
                             : pt_out_of_memory();
    }
    pt_stream_close(stream);
    return err;
}

/* A file of counts has a line for each graph, after its header if it has one. This is for one graph. */
static pontis_error *read_counts(ogb_import *job, const char *path, size_t wanted, char **lines) {
    pontis_error *err = read_lines(job, path, wanted + 1, lines);
    if (!err && !lines[wanted - 1]) return PT_ERROR(PT_EDATA, "%s has no counts", path);
    if (err || !lines[wanted]) return err;
    return PT_ERROR(PT_EUNSUPPORTED,
                    "%s lists many graphs: such a set needs graph-label.csv.gz, and no relations", path);
}

static pontis_error *parse_count(const char *path, const char *text, uint64_t *count) {
    if (pt_parse_u64(text, strlen(text), count)) return NULL;
    return PT_ERROR(PT_EDATA, "%s: %s is not a count", path, pt_show(pt_string_view_of(text)).text);
}

static pontis_error *read_count(ogb_import *job, const char *folder, const char *stem, pt_paste *paste) {
    char *lines[3] = {0};
    pontis_error *err = require_file(job, folder, stem, &paste->counted_in);
    if (!err && job->has_many_graphs) {
        pt_input_file *sizes = pt_arena_alloc(&job->set->memory, 1, sizeof *sizes);
        if (!sizes) return pt_out_of_memory();
        sizes->name = paste->counted_in;
        paste->graph_sizes = sizes;
        return pt_paste_add_up(sizes, &paste->rows);
    }
    if (!err) err = read_counts(job, paste->counted_in, 1, lines);
    return err ? err : parse_count(paste->counted_in, lines[0], &paste->rows);
}

/* NULL for a file that is no property of such a table. */
static const char *column_for(const pt_pasted_table *table, const char *stem) {
    static const struct {
        pt_entity entity;
        const char *stem, *column;
    } known[] = {{PT_NODES, "node-feat", "x:dense"},  {PT_NODES, "node-label", "label"},
                 {PT_NODES, "node_year", "time"},     {PT_NODES, "species", "node_species"},
                 {PT_EDGES, "edge_weight", "weight"}, {PT_EDGES, "edge-feat", "edge_feat:dense"},
                 {PT_EDGES, "edge_year", "time"},     {PT_EDGES, "edge_reltype", "type"}};
    if (table->plan.type && !strcmp(stem, "edge_reltype")) return NULL; /* the relation's number */
    for (size_t i = 0; i < PT_COUNT(known); i++)
        if (known[i].entity == table->plan.entity && !strcmp(stem, known[i].stem)) return known[i].column;
    const char *prefix = table->plan.entity == PT_NODES ? "node_" : "edge_";
    return strncmp(stem, prefix, strlen(prefix)) ? NULL : stem;
}

/* Among many graphs, whole numbers are codes, such as those of a molecule's elements and bonds. */
static pontis_error *add_column(ogb_table *table, const char *path, const char *column) {
    pt_table_set *set = table->job->set;
    const char *kind = table->job->has_many_graphs ? strstr(column, ":dense") : NULL;
    pt_file_shape shape = {0};
    pontis_error *err = kind ? pt_paste_measure(path, &shape) : NULL;
    if (err || !kind || !shape.is_whole || shape.width > MAX_CODES)
        return err ? err : pt_pasted_add_column(&table->found, path, column);
    const char *name = pt_arena_text(&set->memory, column, (size_t)(kind - column));
    return name ? pt_pasted_add_categories(&table->found, path, name, shape.width) : pt_out_of_memory();
}

static pontis_error *consider_file(void *context, const char *name) {
    ogb_table *table = context;
    const char *stem = pt_arena_text(&table->job->set->memory, name, strcspn(name, ".")), *path = NULL;
    if (!stem) return pt_out_of_memory();
    const char *column = column_for(&table->found, stem);
    pontis_error *err = column ? find_file(table->job, table->folder, stem, &path) : NULL;
    return err || !path || strcmp(basename(path), name) != 0 ? err : add_column(table, path, column);
}

static pontis_error *add_columns_in(ogb_table *table, const char *folder) {
    table->folder = folder;
    return folder ? pt_folder_list(folder, consider_file, table) : NULL;
}

static pontis_error *add_splits(ogb_import *job, const char *type) {
    const char *folder = job->splits;
    pontis_error *err = type ? find_folder(job, folder, type, &folder) : NULL;
    for (pt_split split = PT_TRAIN; !err && folder && split < PT_SPLITS; split++) {
        const pt_table_plan plan = {.entity = PT_NODES,
                                    .type = type,
                                    .split = split,
                                    .columns = "id",
                                    .generated = true,
                                    .only_joins = true,
                                    .lists_graphs = job->has_many_graphs};
        pt_input_file *file = pt_arena_alloc(&job->set->memory, 1, sizeof *file);
        if (!file) return pt_out_of_memory();
        err = find_file(job, folder, pt_split_names[split], &file->name);
        if (!err && file->name) err = pt_table_set_add_files(job->set, plan, file, 1);
    }
    return err;
}

static pontis_error *add_nodes(ogb_import *job, const char *type, pt_paste counted) {
    static const char *const parents[] = {"node-feat", "node-label"};
    ogb_table table = {
        .job = job,
        .found = {
            .set = job->set,
            .plan = {.entity = PT_NODES, .type = type, .columns = job->has_many_graphs ? "graph,id" : "id"},
            .paste = counted}};
    pontis_error *err = type ? NULL : add_columns_in(&table, job->raw);
    for (size_t i = 0; !err && type && i < PT_COUNT(parents); i++) {
        const char *folder = NULL;
        err = find_folder(job, job->raw, parents[i], &folder);
        if (!err) err = find_folder(job, folder, type, &folder);
        if (!err) err = add_columns_in(&table, folder);
    }
    if (!table.found.paste.file_count) job->unlisted_nodes = PT_MAX(job->unlisted_nodes, counted.rows);
    if (!err) err = pt_pasted_finish(&table.found);
    return err ? err : add_splits(job, type);
}

static pontis_error *add_edges(ogb_import *job, const char *folder, pt_table_plan plan) {
    ogb_table table = {.job = job, .found = {.set = job->set, .plan = plan, .paste.of_edges = true}};
    const char *path = NULL;
    pt_input *input = NULL;
    pontis_error *err = require_file(job, folder, "edge", &path);
    if (!err) err = pt_input_open(path, &input);
    if (!err) job->edge_bytes += pt_input_size(input);
    pt_input_close(input);
    if (!err) err = read_count(job, folder, "num-edge-list", &table.found.paste);
    if (!err) err = add_column(&table, path, job->flipped ? "dst,src" : "src,dst");
    if (!err) err = add_columns_in(&table, folder);
    return err ? err : pt_pasted_finish(&table.found);
}

static pontis_error *add_plain_graph(ogb_import *job) {
    pt_paste counted = {0};
    pontis_error *err = read_count(job, job->raw, "num-node-list", &counted);
    if (!err) err = add_nodes(job, NULL, counted);
    return err ? err
               : add_edges(
                     job, job->raw,
                     (pt_table_plan){.entity = PT_EDGES, .columns = job->has_many_graphs ? "graph" : NULL});
}

/* A graph's id is its row too, and the splits are of those. Nodes are numbered within each graph. */
static pontis_error *add_graphs(ogb_import *job, const char *labels) {
    pt_pasted_table table = {.set = job->set,
                             .plan = {.entity = PT_NODES, .columns = "id", .lists_graphs = true}};
    pt_file_shape counts = {0};
    pontis_error *err = require_file(job, job->raw, "num-node-list", &table.paste.counted_in);
    if (!err) err = pt_paste_measure(table.paste.counted_in, &counts);
    table.paste.rows = counts.lines;
    if (!err) err = pt_pasted_add_labels(&table, labels, "");
    return err ? err : pt_pasted_finish(&table);
}

static pontis_error *add_node_types(ogb_import *job) {
    pt_paste counted = {0};
    char *lines[3] = {0};
    pontis_error *err = require_file(job, job->raw, "num-node-dict", &counted.counted_in);
    if (!err) err = read_counts(job, counted.counted_in, 2, lines);
    char *types = lines[0], *counts = lines[1];
    while (!err && types && counts) {
        err = parse_count(counted.counted_in, strsep(&counts, ","), &counted.rows);
        if (!err) err = add_nodes(job, strsep(&types, ","), counted);
    }
    if (!err && (types || counts))
        err = PT_ERROR(PT_EDATA, "%s must have one count for each node type", counted.counted_in);
    return err;
}

static pontis_error *add_relation(ogb_import *job, const char *list, char *line) {
    const char *src = strsep(&line, ","), *type = strsep(&line, ","), *dst = strsep(&line, ",");
    if (!dst || line) return PT_ERROR(PT_EDATA, "%s: each line must read head,relation,tail", list);
    const char *folder =
        pt_arena_printf(&job->set->memory, "%s/relations/%s___%s___%s", job->raw, src, type, dst);
    const pt_table_plan plan = {.entity = PT_EDGES,
                                .type =
                                    job->flipped ? pt_arena_printf(&job->set->memory, "rev_%s", type) : type,
                                .end_types = {job->flipped ? dst : src, job->flipped ? src : dst}};
    return folder && plan.type ? add_edges(job, folder, plan) : pt_out_of_memory();
}

static pontis_error *add_typed_graph(ogb_import *job, const char *relations) {
    char **lines = (char **)pt_arena_alloc(&job->set->memory, PT_MAX_TYPES + 2, sizeof(char *));
    if (!lines) return pt_out_of_memory();
    pontis_error *err = add_node_types(job);
    if (!err) err = read_lines(job, relations, PT_MAX_TYPES + 1, lines);
    for (; !err && *lines; lines++) err = add_relation(job, relations, *lines);
    return err;
}

static pontis_error *refuse_binary(void *context, const char *name) {
    const ogb_import *job = context;
    if (strcmp(name, "data.npz") != 0 && strcmp(name, "edge_index_dict.npz") != 0) return NULL;
    return PT_ERROR(PT_EUNSUPPORTED,
                    "%s/%s is OGB's binary form (.npz): unzip it, name the arrays edge_index.npy, x.npy and "
                    "y.npy, and give their folder to --numpy",
                    job->raw, name);
}

static pontis_error *consider_split(void *context, const char *name) {
    ogb_import *job = context;
    const char *folder = NULL;
    pontis_error *err = *name == '.' ? NULL : find_folder(job, job->split_parent, name, &folder);
    if (!err && folder && job->splits)
        err = PT_ERROR(PT_EMISMATCH, "%s and %s are both splits: move one away, or give --split_nodes",
                       job->splits, folder);
    if (folder) job->splits = folder;
    return err;
}

static pontis_error *note_pickled_split(void *context, const char *name) {
    const ogb_import *job = context;
    if (strcmp(name, "train.pt") != 0 && strcmp(name, "split_dict.pt") != 0) return NULL;
    return pt_builder_note(job->set->builder,
                           "%s: .pt files are not read, so OGB's valid and test edges are left out; "
                           "--split_edges makes a split of the others",
                           job->splits);
}

static pontis_error *find_splits(ogb_import *job, const char *top) {
    pontis_error *err = find_folder(job, top, "split", &job->split_parent);
    if (!err && job->split_parent) err = pt_folder_list(job->split_parent, consider_split, job);
    if (err) return err;
    return job->splits
               ? pt_folder_list(job->splits, note_pickled_split, job)
               : pt_builder_note(job->set->builder, "%s/split is absent, so there are no splits", top);
}

/* The folder that is given is the data set's, or its raw/. */
static pontis_error *find_folders(ogb_import *job) {
    const pt_partition_settings *settings = job->set->settings;
    size_t length = strlen(settings->ogb);
    while (length > 1 && settings->ogb[length - 1] == '/') length--;
    const char *top = pt_arena_text(&job->set->memory, settings->ogb, length);
    pontis_error *err = top ? find_folder(job, top, "raw", &job->raw) : pt_out_of_memory();
    if (!err && !job->raw) {
        job->raw = top;
        if (!strcmp(top, ".") || !strcmp(top, "raw"))
            top = *top == '.' ? ".." : ".";
        else if (!strcmp(basename(top), "raw"))
            top = pt_arena_text(&job->set->memory, top, length - strlen("/raw"));
        if (!top) err = pt_out_of_memory();
    }
    if (!err) err = pt_folder_list(job->raw, refuse_binary, job);
    return err || settings->build.splits[PT_NODES].text ? err : find_splits(job, top);
}

pontis_error *pt_add_ogb_tables(pt_table_set *set) {
    const pt_partition_settings *settings = set->settings;
    ogb_import job = {.set = set};
    const char *relations = NULL, *edge_types = NULL, *graph_labels = NULL;
    pontis_error *err = find_folders(&job);
    if (!err) err = find_file(&job, job.raw, "triplet-type-list", &relations);
    if (!err) err = find_file(&job, job.raw, "edge_reltype", &edge_types);
    if (!err && !relations) err = find_file(&job, job.raw, "graph-label", &graph_labels);
    job.has_many_graphs = graph_labels != NULL;
    if (!err && graph_labels) err = add_graphs(&job, graph_labels);
    job.flipped = pt_flips_edges(settings) && !edge_types; /* a knowledge graph keeps its heads and tails */
    if (!err && job.flipped) err = pt_builder_note(set->builder, PT_FLIPPED_NOTE, job.raw);
    if (!err) err = relations ? add_typed_graph(&job, relations) : add_plain_graph(&job);
    if (!err && !pt_node_count_is_plausible(job.unlisted_nodes, job.edge_bytes))
        err = PT_ERROR(PT_ELIMIT, "%s: a count of %" PRIu64 " nodes is absurd for so few edges", job.raw,
                       job.unlisted_nodes);
    if (!err && pt_flips_edges(settings))
        err = pt_builder_note(set->builder,
                              "%s: OGB lists an undirected edge once; %s adds the other direction", job.raw,
                              relations ? "--reverse" : "--undirected");
    return err;
}
