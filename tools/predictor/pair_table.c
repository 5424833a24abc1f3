#include "tools/predictor/pair_table.h"

#include "common/io/file.h"
#include "tools/partition/importers/importers.h"
#include "tools/partition/tables/loader.h"
#include "trainer/inputs/columns.h"

/* A graph keeps no order of rows, so each gets a column with its place in the files. */
#define ORIGIN_COLUMN "(origin)"
#define MEMORY_LIMIT ((size_t)1 << 30)

typedef struct {
    const pt_pair_inputs *inputs;
    pt_table_set set;
    uint64_t rows;

    /* Of the table that is being copied. */
    const pt_table *table;
    pt_row_store *store;
    bool has_filler;
    pt_buffer cells;
} pair_import;

static size_t example_column(const pt_pair_inputs *inputs, const char *name) {
    const pt_text_list names = inputs->columns;
    for (size_t c = 0; c < names.count; c++)
        if (!strcmp(names.items[c], name)) return pt_first_column(inputs->graph, PONTIS_EDGES, name);
    return PT_NO_COLUMN;
}

/* A few rows would not show what kind a column is. What the model does not read may hold anything. */
static pontis_error *choose_fields(const pt_pair_inputs *inputs, pt_table *table) {
    const bool reads_weights = inputs->reads_weights;
    for (pt_field *field = table->fields.at; field < table->fields.at + table->fields.count; field++) {
        const size_t column =
            field->role == PT_ROLE_FEATURE ? example_column(inputs, field->feature.name) : PT_NO_COLUMN;
        if (column != PT_NO_COLUMN)
            field->feature.kind = (pt_column_kind)pontis_feature_storage(inputs->graph, column);
        else if (field->role == PT_ROLE_FEATURE || field->role == PT_ROLE_LABEL ||
                 field->role == PT_ROLE_SPLIT || (field->role == PT_ROLE_WEIGHT && !reads_weights))
            field->role = PT_ROLE_SKIP;
    }
    return !reads_weights || pt_table_has(table, PT_ROLE_WEIGHT)
               ? NULL
               : PT_ERROR(PT_EDATA, "the model reads a pair's weight, and the table has no such column");
}

/* A value that shows the importer the column's width, or what separates its classes. NULL if out of memory.
 */
static const char *filler_of(const pontis_graph *graph, size_t column, pt_arena *memory) {
    if (pontis_feature_storage(graph, column) == PONTIS_CATEGORIES) {
        const char *filler = "0";
        for (size_t c = 0; c < pontis_feature_class_count(graph, column); c++) {
            const char *name = pontis_feature_class_name(graph, column, c);
            if (strpbrk(name, ",;")) return "0|1";
            if (strchr(name, ' ')) filler = "0;1";
        }
        return filler;
    }
    const size_t width = PT_MAX(pontis_feature_width(graph, column), 1);
    char *zeros = pt_arena_alloc(memory, width, 2);
    for (size_t i = 0; zeros && i + 1 < 2 * width; i++) zeros[i] = i % 2 ? ' ' : '0';
    return zeros;
}

/* The importer would leave out a column in which all values are missing. So the first row is added once more,
 * with fillers, and with no origin. */
static pontis_error *add_filler(pair_import *job, pt_table_row *row, pt_stored_cell *cells, size_t count) {
    for (pt_stored_cell *cell = cells; cell < cells + count; cell++) {
        const pt_field *field = &job->table->fields.at[cell->column];
        if (field->role != PT_ROLE_FEATURE) continue;
        const char *filler =
            filler_of(job->inputs->graph, example_column(job->inputs, field->feature.name), row->texts);
        if (!filler) return pt_out_of_memory();
        *cell = (pt_stored_cell){cell->column, pt_string_view_of(filler), PT_VALUE_TEXT};
    }
    job->has_filler = true;
    return pt_row_store_add(job->store, 0, row->origin, cells, count);
}

static pontis_error *copy_row(void *context, size_t lane, pt_table_row *row) {
    pair_import *job = context;
    const pt_fields *fields = &job->table->fields;
    pontis_error *err = pt_buffer_resize(&job->cells, fields->count + 1, sizeof(pt_stored_cell));
    if (err) return err;
    pt_stored_cell *cells = job->cells.data;
    size_t count = 0;
    for (uint32_t f = 0; f < fields->count; f++)
        if (fields->at[f].role == PT_ROLE_FEATURE ||
            (fields->at[f].role < PT_ROLE_SKIP && row->cells[f].text))
            cells[count++] = (pt_stored_cell){f, row->cells[f], pt_row_cell(row, f).type};
    cells[count] = (pt_stored_cell){
        (uint32_t)fields->count, {(const char *)&row->origin, sizeof row->origin}, PT_VALUE_INT64};
    job->rows++;
    err = pt_row_store_add(job->store, lane, row->origin, cells, count + 1);
    return err || job->has_filler ? err : add_filler(job, row, cells, count);
}

/* Makes it a stored table that has the origins too. Its vectors and folders' columns are then plain cells. */
static pontis_error *add_origins(pair_import *job, pt_table *table) {
    pt_fields *fields = &table->fields;
    job->table = table;
    job->has_filler = false;
    pontis_error *err = choose_fields(job->inputs, table);
    if (err) return err;
    err = pt_row_store_new(job->set.builder, &job->store);
    if (!err) err = pt_table_read(table, (pt_table_pass){.task = "reading", .context = job, .row = copy_row});
    pt_row_store_free(table->store);
    table->store = job->store;
    if (!err) err = pt_row_store_finish(table->store);
    table->typed_columns = table->folders.count = 0;
    fields->has_vectors = false;
    const pt_string_view name = pt_string_view_of(ORIGIN_COLUMN);
    if (!err) err = pt_fields_append(fields, &table->options->columns, &name, 1);
    if (!err) fields->at[fields->count - 1].feature.kind = PT_INT64;
    return err;
}

/* So that an id may start with its type. */
static pontis_error *add_id_spaces(pair_import *job) {
    const pontis_graph *graph = job->inputs->graph;
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_NODES); type++)
        err = pt_names_insert(&job->set.id_spaces,
                              pt_string_view_of(pontis_type_name(graph, PONTIS_NODES, type)));
    return err;
}

static pontis_error *check_end_types(const pontis_graph *graph, const pt_table *table) {
    pontis_error *err = NULL;
    for (size_t end = 0; !err && end < 2; end++) {
        const char *name = table->plan.end_types[end];
        if (name && !pontis_graph_has_typed_ids(graph))
            return PT_ERROR(PT_EINVAL, "the graph's ids have no types, so leave out those of the ends");
        if (name) err = pontis_type_find(graph, PONTIS_NODES, name, &(uint32_t){0});
    }
    return err;
}

static pontis_error *load(pair_import *job, pt_pair_table *out) {
    pt_table_set *set = &job->set;
    pontis_error *err = pt_add_table_files(set);
    for (size_t i = 0; !err && i < set->tables[PT_EDGES].count; i++) {
        pt_table *table = set->tables[PT_EDGES].at[i];
        out->names_types |= table->plan.type || pt_table_has(table, PT_ROLE_TYPE);
        err = check_end_types(job->inputs->graph, table);
        if (!err) err = add_origins(job, table);
    }
    set->settings->date_format = NULL;       /* the copies have been rewritten */
    set->settings->build.undirected = false; /* whatever a file declares */
    if (!err && pontis_graph_has_typed_ids(job->inputs->graph)) err = add_id_spaces(job);
    return err || !job->rows ? err : pt_load_tables(set);
}

static pontis_error *import(pt_partition_settings *settings, const pt_pair_inputs *inputs,
                            pt_pair_table *out) {
    pair_import job = {.inputs = inputs};
    pt_builder *builder = NULL;
    pt_manifest *manifest = NULL;
    pontis_conf *conf = NULL;
    pontis_error *err = pt_builder_open(&settings->build, &builder);
    if (!err) err = pt_table_set_open(settings, builder, &job.set);
    if (!err) err = load(&job, out);
    pt_table_set_free(&job.set);
    if (!err && job.rows) err = pt_builder_finish(builder, &manifest, &(pt_build_report){0});
    pt_manifest_free(manifest);
    pt_builder_close(builder);
    if (!err) err = pontis_conf_new(&conf);
    if (!err) err = pontis_conf_set(conf, "data_dir", settings->build.output);
    if (!err) err = pontis_conf_set(conf, "threads", "1");
    if (!err && job.rows) err = pontis_graph_open(conf, &out->graph);
    pontis_conf_free(conf);
    pt_buffer_free(&job.cells);
    return err;
}

static int by_origin(const void *left, const void *right, void *origins) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    const int64_t *of = origins;
    return of[a] != of[b] ? (of[a] > of[b]) - (of[a] < of[b]) : (a > b) - (a < b);
}

static pontis_error *list_rows(pt_pair_table *table) {
    const uint64_t count = pontis_graph_count(table->graph, PONTIS_EDGES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    pontis_result *origins = NULL;
    pontis_error *err = pt_buffer_resize(&table->edges, count, sizeof(uint64_t));
    uint64_t *edges = table->edges.data, kept = 0;
    for (uint64_t edge = 0; !err && edge < count; edge++) edges[edge] = edge;
    if (!err) err = pontis_result_new(&origins);
    if (!err) err = pontis_features(table->graph, PONTIS_EDGES, ORIGIN_COLUMN, edges, count, origins);
    for (uint64_t edge = 0; !err && edge < count; edge++)
        if (pontis_result_status(origins)[edge] == PONTIS_ROW_OK) edges[kept++] = edge;
    table->edges.size = kept * sizeof *edges;
    if (!err) qsort_r(edges, kept, sizeof *edges, by_origin, (void *)pontis_result_values(origins));
    pontis_result_free(origins);
    return err;
}

static pontis_error *remove_file(void *folder, const char *name) {
    return pt_path_remove(pt_path_join(folder, name).text);
}

pontis_error *pt_pair_table_open(const char *path, pt_partition_settings spelling,
                                 const pt_pair_inputs *inputs, pt_pair_table *out) {
    *out = (pt_pair_table){0};
    pt_path pattern = pt_path_join(pt_temporary_folder(), "pontis-pairs-XXXXXX");
    char *folder = mkdtemp(pattern.text);
    if (!folder) return PT_OS_ERROR(errno, "make a temporary folder in %s", pt_temporary_folder());
    spelling.edges = (pt_text_list){&path, 1};
    spelling.build =
        (pt_build_options){.output = folder, .num_partitions = 1, .memory_limit = MEMORY_LIMIT, .threads = 1};
    pontis_error *err = import(&spelling, inputs, out);
    /* An open graph needs no names for its files. */
    err = pt_error_first(err, pt_folder_list(folder, remove_file, folder));
    err = pt_error_first(err, pt_path_remove(folder));
    return err || !out->graph ? err : list_rows(out);
}

void pt_pair_table_close(pt_pair_table *table) {
    pontis_graph_close(table->graph);
    pt_buffer_free(&table->edges);
}
