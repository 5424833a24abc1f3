#include "tools/query/embeddings.h"

#include <math.h>

#include "client/core/graph.h"
#include "common/base/log.h"
#include "common/io/file.h"
#include "trainer/export/reader.h"
#include "trainer/models/queries.h"
#include "trainer/options/query_options.h"
#include "trainer/tasks/catalog.h"

#define MEMORY_BYTES ((size_t)1 << 30)
#define MAX_NAMED 8 /* relations in a message */

typedef struct {
    const char *wanted; /* or NULL */
    pt_arena *memory;
    pt_embeddings *out;
    float *values;
    size_t count;
    pt_buffer names;
} relation_search;

static pontis_error *consider(void *context, const char *const *names, float *values, size_t rows) {
    relation_search *job = context;
    const size_t dim = job->out->manifest.relation_dim;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < rows; i++, job->count++) {
        if (job->wanted ? !strcmp(job->wanted, names[i]) : !job->count) {
            job->out->relation = pt_arena_strdup(job->memory, names[i]);
            if (!job->out->relation) return pt_out_of_memory();
            memcpy(job->values, values + i * dim, dim * sizeof *values);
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

static pontis_error *find_architecture(const pt_export_manifest *manifest, const pt_architecture **out) {
    pontis_error *err = NULL;
    const pt_named_architecture *named = pt_catalog_find(&pt_models, manifest->model, &err);
    pt_error_free(err);
    if (!named || !named->architecture->query)
        return PT_ERROR(PT_EUNSUPPORTED, "this version does not know the relations of %s", manifest->model);
    *out = named->architecture;
    const size_t width = pt_relation_width(*out, manifest->dim);
    if (manifest->relation_dim == width || manifest->relation_dim == 2 * width) return NULL;
    return PT_ERROR(PT_EDATA, "%s: its relations do not fit its embeddings", manifest->folder);
}

/* A knowledge graph's relation is the one that the options name, or the only one. --similarity uses none. */
static pontis_error *choose_rule(pt_command_context *cmd, pt_embeddings *out) {
    const pt_command_settings *settings = &cmd->settings;
    const pt_export_manifest *manifest = &out->manifest;
    const int chosen = settings->similarity;
    out->rule.is_cosine = (chosen < 0 ? manifest->similarity : (pt_similarity)chosen) == PT_COSINE;
    pontis_error *err = check_relation_options(settings, manifest);
    if (err || !manifest->has_relations || chosen >= 0) return err;
    relation_search job = {
        .wanted = settings->relation,
        .memory = &cmd->memory,
        .out = out,
        .values = pt_arena_alloc(&cmd->memory, manifest->relation_dim + manifest->dim, sizeof(float))};
    if (!job.values) return pt_out_of_memory();
    out->rule = (pt_scoring_rule){
        .relation = job.values, .relation_width = manifest->relation_dim, .wants_heads = settings->heads};
    err = find_architecture(manifest, &out->rule.architecture);
    if (!err) err = pt_export_read_relations(manifest, consider, &job);
    const char *names = job.count ? job.names.data : "none";
    if (!err && job.wanted && !out->relation)
        err = PT_ERROR(PT_EINVAL, "--relation: the model has not learned \"%s\" (it has: %s)", job.wanted,
                       names);
    if (!err && !job.wanted && job.count != 1)
        err =
            PT_ERROR(PT_EINVAL,
                     "%s ranks nodes by a relation: choose one with --relation (it has: %s), or compare the "
                     "rows alone with --similarity",
                     manifest->model, names);
    pt_buffer_free(&job.names);
    return err ? err
               : pt_find_normal(&out->rule, &out->tape, job.values + manifest->relation_dim, manifest->dim);
}

typedef struct {
    uint64_t node; /* first, for pt_compare_handles() */
    size_t row;
} asked_id;

typedef struct {
    pt_command_context *cmd;
    pt_embeddings *out;
    float *query;         /* scratch */
    asked_id *asked;      /* by node */
    float *asked_values;  /* by row */
    uint64_t unknown_ids; /* exported ids that the graph lacks */
    pt_buffer found, known;
} loader_state;

pontis_error *pt_row_spool_add(pt_row_spool *rows, uint64_t node, const float *values, size_t dim) {
    rows->count++;
    pontis_error *err = pt_spool_append(&rows->nodes, &node, sizeof node);
    return err ? err : pt_spool_append(&rows->values, values, dim * sizeof *values);
}

static void free_rows(pt_row_spool *rows) {
    pt_spool_free(&rows->nodes);
    pt_spool_free(&rows->values);
    pt_buffer_free(&rows->read_nodes);
    pt_buffer_free(&rows->read_values);
    rows->count = 0;
}

/* An id may have been given more than once. */
static pontis_error *keep_if_asked(const loader_state *load, uint64_t node, const float *values) {
    const size_t count = load->cmd->node_count, dim = load->out->manifest.dim;
    const asked_id *match = bsearch(&node, load->asked, count, sizeof *match, pt_compare_handles);
    while (match && match > load->asked && match[-1].node == node) match--;
    pontis_error *err = NULL;
    for (; !err && match && match < load->asked + count && match->node == node; match++) {
        err = pt_make_query(&load->out->rule, &load->out->tape,
                            memcpy(load->asked_values + match->row * dim, values, dim * sizeof *values), dim);
        load->out->is_exported[match->row] = true;
    }
    return err;
}

static pontis_error *take_row(const loader_state *load, pt_typed_node found, bool is_wanted, float *values) {
    pt_embeddings *out = load->out;
    const size_t dim = out->manifest.dim;
    pontis_error *err = NULL;
    if (load->asked) {
        err = keep_if_asked(load, found.node, values);
    } else if (pt_group_has_type(&out->query_types, found.type)) {
        err = pt_make_query(&out->rule, &out->tape, memcpy(load->query, values, dim * sizeof *values), dim);
        if (!err) err = pt_row_spool_add(&out->queries, found.node, load->query, dim);
    }
    if (err || !is_wanted || !pt_group_has_type(&out->candidate_types, found.type)) return err;
    pt_make_candidate(&out->rule, values, dim);
    out->longest = fmax(out->longest, out->rule.is_cosine ? 1 : pt_length(values, dim));
    return pt_row_spool_add(&out->candidates, found.node, values, dim);
}

pontis_error *pt_find_typed_nodes(pt_command_context *cmd, const char *const *ids, size_t count,
                                  pt_buffer *out) {
    pt_buffer known = {0};
    pontis_error *err = pt_buffer_resize(out, count, sizeof(pt_typed_node));
    if (!err) err = pontis_find_nodes(cmd->graph, ids, count, cmd->more);
    pt_typed_node *found = out->data;
    for (size_t i = 0; !err && i < count; i++) {
        found[i] = (pt_typed_node){pontis_result_nodes(cmd->more)[i], PONTIS_ANY_TYPE};
        if (found[i].node != PONTIS_NO_HANDLE)
            err = pt_buffer_append(&known, &found[i].node, sizeof(uint64_t));
    }
    if (!err) err = pontis_describe_nodes(cmd->graph, known.data, known.size / sizeof(uint64_t), cmd->more);
    const uint32_t *type = pontis_result_types(cmd->more);
    for (size_t i = 0; !err && i < count; i++)
        if (found[i].node != PONTIS_NO_HANDLE) found[i].type = *type++;
    pt_buffer_free(&known);
    return err;
}

/* Gives a byte for each of the found nodes that the graph has. */
static pontis_error *test_nodes(loader_state *load, size_t rows, const uint8_t **out) {
    const pt_typed_node *found = load->found.data;
    pontis_error *err = NULL;
    load->known.size = 0;
    for (size_t i = 0; !err && i < rows; i++)
        if (found[i].node != PONTIS_NO_HANDLE)
            err = pt_buffer_append(&load->known, &found[i].node, sizeof(uint64_t));
    if (!err)
        err = pontis_matches(load->cmd->graph, PONTIS_NODES, load->known.data,
                             load->known.size / sizeof(uint64_t), load->out->condition, load->cmd->more);
    *out = pontis_result_values(load->cmd->more);
    return err;
}

static pontis_error *take_rows(void *context, const char *const *ids, float *values, size_t rows) {
    loader_state *load = context;
    pontis_error *err = pt_find_typed_nodes(load->cmd, ids, rows, &load->found);
    const pt_typed_node *found = load->found.data;
    const uint8_t *meets = NULL;
    if (!err && load->out->condition) err = test_nodes(load, rows, &meets);
    for (size_t i = 0; !err && i < rows; i++)
        if (found[i].node == PONTIS_NO_HANDLE)
            load->unknown_ids++;
        else
            err = take_row(load, found[i], !meets || *meets++, values + i * load->out->manifest.dim);
    return err;
}

static pontis_error *list_asked(loader_state *load) {
    const size_t count = load->cmd->node_count;
    load->asked = pt_arena_alloc(&load->cmd->memory, count, sizeof *load->asked);
    load->asked_values = pt_arena_alloc(&load->cmd->memory, count, load->out->manifest.dim * sizeof(float));
    if (!load->asked || !load->asked_values) return pt_out_of_memory();
    for (size_t row = 0; row < count; row++)
        load->asked[row] = (asked_id){.node = load->cmd->nodes[row], .row = row};
    qsort(load->asked, count, sizeof *load->asked, pt_compare_handles);
    return NULL;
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

/* It tests no nodes, so that a mistake is refused before the export is read. */
static pontis_error *choose_condition(pt_command_context *cmd, pontis_options **out) {
    if (!cmd->options->where && !cmd->settings.parameter.count) return NULL;
    pontis_error *err = pt_options_from((pt_named_value[]){{"where", cmd->options->where}, {0}}, out);
    if (!err) err = pt_parameters_bind_all(*out, cmd->settings.parameter);
    return err ? err : pontis_matches(cmd->graph, PONTIS_NODES, NULL, 0, *out, cmd->more);
}

pontis_error *pt_embeddings_open(pt_command_context *cmd, pt_embeddings *out) {
    const char *folder = cmd->settings.export;
    const pt_schema *schema = &cmd->graph->manifest->schema;
    *out = (pt_embeddings){.is_exported = pt_arena_alloc(&cmd->memory, cmd->node_count + 1, sizeof(bool))};
    if (!out->is_exported) return pt_out_of_memory();
    pontis_error *err = pt_export_manifest_read(folder, &cmd->memory, &out->manifest);
    if (!err && !cmd->settings.allow_stale) err = refuse_stale(folder, &out->manifest, &cmd->memory);
    if (!err) err = choose_rule(cmd, out);
    if (!err) err = choose_condition(cmd, &out->condition);
    if (!err)
        err = pt_select_types(schema, PT_NODES, cmd->settings.for_each, &cmd->memory, &out->query_types);
    if (!err)
        err =
            pt_select_types(schema, PT_NODES, cmd->options->node_types, &cmd->memory, &out->candidate_types);
    if (!err) err = pt_scratch_open(pt_temporary_folder(), MEMORY_BYTES, &out->scratch);
    out->queries = out->candidates =
        (pt_row_spool){.nodes.scratch = out->scratch, .values.scratch = out->scratch};
    return err;
}

pontis_error *pt_embeddings_load(pt_command_context *cmd, pt_embeddings *out) {
    const char *folder = cmd->settings.export;
    const size_t dim = out->manifest.dim;
    loader_state load = {.cmd = cmd, .out = out, .query = pt_arena_alloc(&cmd->memory, dim, sizeof(float))};
    if (!load.query) return pt_out_of_memory();
    free_rows(&out->queries);
    pontis_error *err = cmd->node_count ? list_asked(&load) : NULL;
    if (!err) err = pt_export_read(&out->manifest, take_rows, &load);
    for (size_t row = 0; !err && row < cmd->node_count; row++)
        err = pt_row_spool_add(&out->queries, cmd->nodes[row], load.asked_values + row * dim, dim);
    if (!err && load.unknown_ids)
        pt_log(PT_LOG_WARNING,
               "%s is from another build or version: this graph lacks %s of its ids, which are left out",
               folder, pt_count_text(load.unknown_ids).text);
    if (!err && (!out->queries.count || !out->candidates.count))
        err = PT_ERROR(PT_ENOTFOUND, "%s has none of the graph's nodes%s", folder,
                       !out->queries.count        ? " of the types of --for_each"
                       : out->condition           ? " that meet --where"
                       : cmd->options->node_types ? " of --node_types"
                                                  : "");
    pt_buffer_free(&load.found);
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

void pt_embeddings_free(pt_embeddings *embeddings) {
    pontis_options_free(embeddings->condition);
    pt_tape_free(&embeddings->tape);
    if (!embeddings->scratch) return;
    free_rows(&embeddings->queries);
    free_rows(&embeddings->candidates);
    pt_scratch_close(embeddings->scratch);
}
