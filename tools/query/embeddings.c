#include "tools/query/embeddings.h"

#include <math.h>

#include "client/core/graph.h"
#include "client/core/selection.h"
#include "common/base/log.h"
#include "common/io/file.h"
#include "trainer/export/reader.h"

#define MEMORY_BYTES ((size_t)1 << 30)
#define MAX_NAMED 8 /* relations in a message */

/* A knowledge graph's rows mean nothing without a relation, so each node asks the model's own question: which
 * tails go with this head, or which heads with this tail. The rows are changed so that the dot product of a
 * query and a candidate is the model's score of their triple. Zeroed leaves rows as they are. */
typedef struct {
    const char *name;
    size_t dim;
    float *values;
    bool is_translation; /* or else a scaling */
} export_relation;

typedef struct {
    const char *wanted; /* or NULL */
    pt_arena *memory;
    export_relation *out;
    size_t count;
    pt_buffer names;
} relation_search;

static pontis_error *consider(void *context, const char *const *names, float *values, size_t rows) {
    relation_search *job = context;
    export_relation *out = job->out;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < rows; i++, job->count++) {
        if (job->wanted ? !strcmp(job->wanted, names[i]) : !job->count) {
            out->name = pt_arena_strdup(job->memory, names[i]);
            if (!out->name) return pt_out_of_memory();
            memcpy(out->values, values + i * out->dim, out->dim * sizeof *values);
        }
        if (job->count <= MAX_NAMED)
            err = pt_buffer_printf(&job->names, "%s%s", job->count ? ", " : "",
                                   job->count < MAX_NAMED ? names[i] : "...");
    }
    return err;
}

static pontis_error *check_relation_options(const pt_command_settings *settings,
                                            const pt_export_manifest *manifest) {
    if (!settings->relation && !settings->heads) return NULL;
    if (!manifest->has_relations)
        return PT_ERROR(PT_EINVAL,
                        "--relation and --heads are for a knowledge graph's model, and %s is of %s",
                        settings->export, manifest->model);
    if (settings->similarity < 0) return NULL;
    return PT_ERROR(PT_EINVAL,
                    "--similarity compares rows without any relation: it takes no --relation or --heads");
}

/* The one that the options name, or the only one. None if the export has none, or --similarity is given. */
static pontis_error *choose_relation(pt_command_context *cmd, const pt_export_manifest *manifest,
                                     export_relation *out) {
    const pt_command_settings *settings = &cmd->settings;
    pontis_error *err = check_relation_options(settings, manifest);
    if (err || !manifest->has_relations || settings->similarity >= 0) return err;
    *out = (export_relation){.dim = manifest->dim,
                             .values = pt_arena_alloc(&cmd->memory, manifest->dim, sizeof(float)),
                             .is_translation = !strcmp(manifest->model, "transe")};
    if (!out->values) return pt_out_of_memory();
    if (!out->is_translation && strcmp(manifest->model, "distmult") != 0)
        return PT_ERROR(PT_EUNSUPPORTED, "this version does not know the relations of %s", manifest->model);
    relation_search job = {.wanted = settings->relation, .memory = &cmd->memory, .out = out};
    err = pt_export_read_relations(manifest, consider, &job);
    const char *names = job.count ? job.names.data : "none";
    if (!err && job.wanted && !out->name)
        err = PT_ERROR(PT_EINVAL, "--relation: the model has not learned \"%s\" (it has: %s)", job.wanted,
                       names);
    if (!err && !job.wanted && job.count != 1)
        err =
            PT_ERROR(PT_EINVAL,
                     "%s ranks nodes by a relation: choose one with --relation (it has: %s), or compare the "
                     "rows alone with --similarity",
                     manifest->model, names);
    for (size_t j = 0; !err && settings->heads && out->is_translation && j < out->dim; j++)
        out->values[j] *= -1;
    pt_buffer_free(&job.names);
    return err;
}

/* -|q - e|^2 is the dot product of (2q, -1, -|q|^2) and (e, |e|^2, 1), so a translation adds two values. */
static void make_query(const export_relation *relation, float *row) {
    const size_t dim = relation->dim;
    for (size_t j = 0; j < dim; j++)
        row[j] = relation->is_translation ? 2 * (row[j] + relation->values[j]) : row[j] * relation->values[j];
    if (!relation->is_translation) return;
    row[dim] = -1;
    row[dim + 1] = (float)(-pt_dot(row, row, dim) / 4);
}

static void make_candidate(const export_relation *relation, float *row) {
    if (!relation->is_translation) return;
    row[relation->dim] = (float)pt_dot(row, row, relation->dim);
    row[relation->dim + 1] = 1;
}

typedef struct {
    uint64_t node; /* first, for pt_compare_handles() */
    size_t row;
} asked_id;

typedef struct {
    pt_command_context *cmd;
    pt_embeddings *out;
    size_t exported_dim;
    float *row; /* scratch */
    export_relation relation;
    bool is_cosine;
    pt_edge_group query_types, candidate_types;
    asked_id *asked;      /* by node */
    float *asked_values;  /* by row */
    uint64_t unknown_ids; /* exported ids that the graph lacks */
    pt_buffer known;
} loader_state;

static pontis_error *add_row(pt_row_spool *rows, uint64_t node, const float *values, size_t dim) {
    rows->count++;
    pontis_error *err = pt_spool_append(&rows->nodes, &node, sizeof node);
    return err ? err : pt_spool_append(&rows->values, values, dim * sizeof *values);
}

/* An id may have been given more than once. */
static void keep_if_asked(const loader_state *load, uint64_t node, const float *values) {
    const size_t count = load->cmd->node_count, dim = load->out->dim;
    const asked_id *match = bsearch(&node, load->asked, count, sizeof *match, pt_compare_handles);
    while (match && match > load->asked && match[-1].node == node) match--;
    for (; match && match < load->asked + count && match->node == node; match++) {
        memcpy(load->asked_values + match->row * dim, values, dim * sizeof *values);
        load->out->is_exported[match->row] = true;
    }
}

static pontis_error *take_row(const loader_state *load, uint64_t node, uint32_t type, float *values) {
    pt_embeddings *out = load->out;
    const double length = load->is_cosine ? sqrt(pt_dot(values, values, load->exported_dim)) : 0;
    for (size_t j = 0; length > 0 && j < load->exported_dim; j++) values[j] = (float)(values[j] / length);
    pontis_error *err = NULL;
    make_query(&load->relation, memcpy(load->row, values, load->exported_dim * sizeof *values));
    if (load->asked)
        keep_if_asked(load, node, load->row);
    else if (pt_group_has_type(&load->query_types, type))
        err = add_row(&out->queries, node, load->row, out->dim);
    if (err || !pt_group_has_type(&load->candidate_types, type)) return err;
    make_candidate(&load->relation, memcpy(load->row, values, load->exported_dim * sizeof *values));
    out->longest = PT_MAX(out->longest, load->is_cosine ? 1 : sqrt(pt_dot(load->row, load->row, out->dim)));
    return add_row(&out->candidates, node, load->row, out->dim);
}

static pontis_error *take_rows(void *context, const char *const *ids, float *values, size_t rows) {
    loader_state *load = context;
    pt_command_context *cmd = load->cmd;
    pontis_error *err = pontis_find_nodes(cmd->graph, ids, rows, cmd->answer);
    if (!err) err = pt_buffer_resize(&load->known, rows, sizeof(uint64_t));
    if (err) return err;
    const uint64_t *nodes = pontis_result_nodes(cmd->answer);
    size_t count = 0;
    for (size_t i = 0; i < rows; i++)
        if (nodes[i] != PONTIS_NO_HANDLE) ((uint64_t *)load->known.data)[count++] = nodes[i];
    load->unknown_ids += rows - count;
    err = pontis_describe_nodes(cmd->graph, load->known.data, count, cmd->more);
    const uint32_t *type = pontis_result_types(cmd->more);
    for (size_t i = 0; !err && i < rows; i++)
        if (nodes[i] != PONTIS_NO_HANDLE)
            err = take_row(load, nodes[i], *type++, values + i * load->exported_dim);
    return err;
}

static pontis_error *list_asked(loader_state *load) {
    const size_t count = load->cmd->node_count;
    load->asked = pt_arena_alloc(&load->cmd->memory, count, sizeof *load->asked);
    load->asked_values = pt_arena_alloc(&load->cmd->memory, count, load->out->dim * sizeof(float));
    load->out->is_exported = pt_arena_alloc(&load->cmd->memory, count, sizeof(bool));
    if (!load->asked || !load->asked_values || !load->out->is_exported) return pt_out_of_memory();
    for (size_t row = 0; row < count; row++)
        load->asked[row] = (asked_id){.node = load->cmd->nodes[row], .row = row};
    qsort(load->asked, count, sizeof *load->asked, pt_compare_handles);
    return NULL;
}

static pontis_error *prepare(loader_state *load, const pt_export_manifest *manifest) {
    pt_command_context *cmd = load->cmd;
    const pt_schema *schema = &cmd->graph->manifest->schema;
    pt_embeddings *out = load->out;
    pontis_error *err = choose_relation(cmd, manifest, &load->relation);
    if (err) return err;
    out->relation = load->relation.name;
    load->exported_dim = manifest->dim;
    out->dim = manifest->dim + (load->relation.is_translation ? 2 : 0);
    load->row = pt_arena_alloc(&cmd->memory, out->dim, sizeof *load->row);
    if (!load->row) return pt_out_of_memory();
    const int chosen = cmd->settings.similarity;
    load->is_cosine =
        !load->relation.name && (chosen < 0 ? manifest->similarity : (pt_similarity)chosen) == PT_COSINE;
    err = pt_select_types(schema, PT_NODES, cmd->settings.for_each, &cmd->memory, &load->query_types);
    if (!err)
        err =
            pt_select_types(schema, PT_NODES, cmd->options->node_types, &cmd->memory, &load->candidate_types);
    if (!err) err = pt_scratch_open(pt_temporary_folder(), MEMORY_BYTES, &out->scratch);
    out->queries = out->candidates =
        (pt_row_spool){.nodes.scratch = out->scratch, .values.scratch = out->scratch};
    return err || !cmd->node_count ? err : list_asked(load);
}

static pontis_error *refuse_stale(const char *folder, const pt_export_manifest *manifest, pt_arena *memory) {
    const char *model_dir = NULL;
    pontis_error *err =
        pt_error_prefix(pt_export_find_newer_model(folder, manifest, memory, &model_dir),
                        "cannot tell whether %s is out of date (--allow_stale does not ask)", folder);
    if (err || !model_dir) return err;
    return PT_ERROR(PT_EMISMATCH,
                    "%s is older than the model in %s: export that with --overwrite, or add --allow_stale",
                    folder, model_dir);
}

pontis_error *pt_embeddings_load(pt_command_context *cmd, pt_embeddings *out) {
    const char *folder = cmd->settings.export;
    loader_state load = {.cmd = cmd, .out = out};
    pt_export_manifest manifest;
    *out = (pt_embeddings){0};
    pontis_error *err = pt_export_manifest_read(folder, &cmd->memory, &manifest);
    if (!err && !cmd->settings.allow_stale) err = refuse_stale(folder, &manifest, &cmd->memory);
    if (!err) err = prepare(&load, &manifest);
    if (!err) err = pt_export_read(&manifest, take_rows, &load);
    for (size_t row = 0; !err && row < cmd->node_count; row++)
        err = add_row(&out->queries, cmd->nodes[row], load.asked_values + row * out->dim, out->dim);
    if (!err && load.unknown_ids)
        pt_log(PT_LOG_WARNING,
               "%s is from another build or version: this graph lacks %s of its ids, which are left out",
               folder, pt_count_text(load.unknown_ids).text);
    if (!err && (!out->queries.count || !out->candidates.count))
        err = PT_ERROR(PT_ENOTFOUND, "%s has none of the graph's nodes%s", folder,
                       !out->queries.count        ? " of the types of --for_each"
                       : cmd->options->node_types ? " of --node_types"
                                                  : "");
    pt_buffer_free(&load.known);
    return err;
}

pontis_error *pt_row_spool_read(pt_row_spool *rows, size_t dim, uint64_t first, size_t max_rows,
                                pt_node_rows *out) {
    const size_t count = PT_MIN(max_rows, rows->count - first), row_bytes = dim * sizeof(float);
    pontis_error *err = pt_buffer_resize(&rows->read_nodes, count, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&rows->read_values, count, row_bytes);
    if (!err)
        err = pt_spool_read(&rows->nodes, first * sizeof(uint64_t), rows->read_nodes.data,
                            rows->read_nodes.size);
    if (!err)
        err = pt_spool_read(&rows->values, first * row_bytes, rows->read_values.data, rows->read_values.size);
    *out = (pt_node_rows){.nodes = rows->read_nodes.data, .values = rows->read_values.data, .count = count};
    return err;
}

static void free_rows(pt_row_spool *rows) {
    pt_spool_free(&rows->nodes);
    pt_spool_free(&rows->values);
    pt_buffer_free(&rows->read_nodes);
    pt_buffer_free(&rows->read_values);
}

void pt_embeddings_free(pt_embeddings *embeddings) {
    if (!embeddings->scratch) return;
    free_rows(&embeddings->queries);
    free_rows(&embeddings->candidates);
    pt_scratch_close(embeddings->scratch);
}
