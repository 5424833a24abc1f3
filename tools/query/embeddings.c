#include "tools/query/embeddings.h"

#include <math.h>
#include <stdlib.h>

#include "client/core/graph.h"
#include "client/core/selection.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/io/file.h"
#include "trainer/export/reader.h"

#define MEMORY_BYTES ((size_t)1 << 30)

typedef struct {
    uint64_t node;
    size_t row;
} asked_id;

typedef struct {
    pt_command_context *inquiry;
    pt_embeddings *out;
    size_t exported_dim;
    float *row; /* scratch */
    bool is_cosine;
    pt_edge_group query_types, candidate_types;
    asked_id *asked;     /* by node */
    float *asked_values; /* by row */
    uint64_t strangers;  /* exported ids that the graph lacks */
    pt_buffer known;
    pt_arena memory;
} loading;

static pontis_error *add_row(pt_row_spool *rows, uint64_t node, const float *values, size_t dim) {
    rows->count++;
    pontis_error *err = pt_spool_append(&rows->nodes, &node, sizeof node);
    return err ? err : pt_spool_append(&rows->values, values, dim * sizeof *values);
}

/* An id may have been given more than once. */
static void keep_if_asked(const loading *load, uint64_t node, const float *values) {
    const size_t count = load->inquiry->node_count, dim = load->out->dim;
    const asked_id *match = bsearch(&node, load->asked, count, sizeof *match, pt_by_node);
    while (match && match > load->asked && match[-1].node == node) match--;
    for (; match && match < load->asked + count && match->node == node; match++) {
        memcpy(load->asked_values + match->row * dim, values, dim * sizeof *values);
        load->out->is_exported[match->row] = true;
    }
}

static pontis_error *take_row(const loading *load, uint64_t node, uint32_t type, float *values) {
    pt_embeddings *out = load->out;
    const double length = load->is_cosine ? sqrt(pt_dot(values, values, load->exported_dim)) : 0;
    for (size_t j = 0; length > 0 && j < load->exported_dim; j++) values[j] = (float)(values[j] / length);
    pontis_error *err = NULL;
    pt_relation_make_query(&out->relation, memcpy(load->row, values, load->exported_dim * sizeof *values));
    if (load->asked)
        keep_if_asked(load, node, load->row);
    else if (pt_group_has_type(&load->query_types, type))
        err = add_row(&out->queries, node, load->row, out->dim);
    if (err || !pt_group_has_type(&load->candidate_types, type)) return err;
    pt_relation_make_candidate(&out->relation,
                               memcpy(load->row, values, load->exported_dim * sizeof *values));
    out->longest = PT_MAX(out->longest, load->is_cosine ? 1 : sqrt(pt_dot(load->row, load->row, out->dim)));
    return add_row(&out->candidates, node, load->row, out->dim);
}

static pontis_error *take_rows(void *context, const char *const *ids, float *values, size_t rows) {
    loading *load = context;
    pt_command_context *inquiry = load->inquiry;
    pontis_error *err = pontis_find_nodes(inquiry->graph, ids, rows, inquiry->answer);
    if (!err) err = pt_buffer_resize(&load->known, rows, sizeof(uint64_t));
    if (err) return err;
    const uint64_t *nodes = pontis_result_nodes(inquiry->answer);
    size_t count = 0;
    for (size_t i = 0; i < rows; i++)
        if (nodes[i] != PONTIS_NO_HANDLE) ((uint64_t *)load->known.data)[count++] = nodes[i];
    load->strangers += rows - count;
    err = pontis_describe_nodes(inquiry->graph, load->known.data, count, inquiry->more);
    const uint32_t *type = pontis_result_types(inquiry->more);
    for (size_t i = 0; !err && i < rows; i++)
        if (nodes[i] != PONTIS_NO_HANDLE)
            err = take_row(load, nodes[i], *type++, values + i * load->exported_dim);
    return err;
}

static pontis_error *list_asked(loading *load) {
    const size_t count = load->inquiry->node_count;
    load->asked = pt_arena_alloc(&load->memory, count, sizeof *load->asked);
    load->asked_values = pt_arena_alloc(&load->memory, count, load->out->dim * sizeof(float));
    load->out->is_exported = calloc(count, sizeof(bool));
    if (!load->asked || !load->asked_values || !load->out->is_exported) return pt_out_of_memory();
    for (size_t row = 0; row < count; row++) load->asked[row] = (asked_id){load->inquiry->nodes[row], row};
    qsort(load->asked, count, sizeof *load->asked, pt_by_node);
    return NULL;
}

static pontis_error *prepare(loading *load, const pt_export_manifest *manifest) {
    const pt_command_context *inquiry = load->inquiry;
    const pt_schema *schema = &inquiry->graph->manifest->schema;

    pt_embeddings *out = load->out;
    pontis_error *err = pt_relation_choose(inquiry, manifest, &out->memory, &out->relation);
    if (err) return err;
    load->exported_dim = manifest->dim;
    out->dim = manifest->dim + pt_relation_extra_values(&out->relation);
    load->row = pt_arena_alloc(&load->memory, out->dim, sizeof *load->row);
    if (!load->row) return pt_out_of_memory();
    const int chosen = inquiry->settings.similarity;
    load->is_cosine =
        !out->relation.name && (chosen < 0 ? manifest->similarity : (pt_similarity)chosen) == PT_COSINE;
    err = pt_select_types(schema, PT_NODES, inquiry->settings.for_each, &load->memory, &load->query_types);
    if (!err)
        err = pt_select_types(schema, PT_NODES, inquiry->options->node_types, &load->memory,
                              &load->candidate_types);
    if (!err) err = pt_scratch_open(pt_temporary_folder(), MEMORY_BYTES, &out->scratch);
    out->queries = out->candidates =
        (pt_row_spool){.nodes.scratch = out->scratch, .values.scratch = out->scratch};
    return err || !inquiry->node_count ? err : list_asked(load);
}

static pontis_error *refuse_stale(const char *folder, const pt_export_manifest *manifest, pt_arena *memory) {
    const char *model_dir = NULL;
    pontis_error *err =
        pt_error_prefix(pt_export_find_newer_model(folder, manifest, memory, &model_dir),
                        "cannot tell whether %s is out of date (--allow_stale does not ask)", folder);
    return err || !model_dir
               ? err
               : PT_ERROR(
                     PT_EMISMATCH,
                     "%s is older than the model in %s: export that with --overwrite, or add --allow_stale",
                     folder, model_dir);
}

pontis_error *pt_embeddings_load(pt_command_context *inquiry, pt_embeddings *out) {
    const char *folder = inquiry->settings.export;
    loading load = {inquiry, .out = out};
    pt_export_manifest manifest;
    *out = (pt_embeddings){0};
    pontis_error *err = pt_export_manifest_read(folder, &load.memory, &manifest);
    if (!err && !inquiry->settings.allow_stale) err = refuse_stale(folder, &manifest, &load.memory);
    if (!err) err = prepare(&load, &manifest);
    if (!err) err = pt_export_read(&manifest, take_rows, &load);
    for (size_t row = 0; !err && row < inquiry->node_count; row++)
        err = add_row(&out->queries, inquiry->nodes[row], load.asked_values + row * out->dim, out->dim);
    if (!err && load.strangers)
        pt_log(PT_LOG_WARNING, "%s is from another build: this graph lacks %s of its ids, which are left out",
               folder, pt_count_text(load.strangers).text);
    if (!err && (!out->queries.count || !out->candidates.count))
        err = PT_ERROR(PT_ENOTFOUND, "%s has none of the graph's nodes%s", folder,
                       !out->queries.count            ? " of the types of --for_each"
                       : inquiry->options->node_types ? " of --node_types"
                                                      : "");
    pt_buffer_free(&load.known);
    pt_arena_free(&load.memory);
    return err;
}

pontis_error *pt_row_spool_read(pt_row_spool *rows, size_t dim, uint64_t first, size_t most,
                                pt_node_rows *out) {
    const size_t count = PT_MIN(most, rows->count - first), row_bytes = dim * sizeof(float);
    pontis_error *err = pt_buffer_resize(&rows->read_nodes, count, sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&rows->read_values, count, row_bytes);
    if (!err)
        err = pt_spool_read(&rows->nodes, first * sizeof(uint64_t), rows->read_nodes.data,
                            rows->read_nodes.size);
    if (!err)
        err = pt_spool_read(&rows->values, first * row_bytes, rows->read_values.data, rows->read_values.size);
    *out = (pt_node_rows){rows->read_nodes.data, rows->read_values.data, count};
    return err;
}

static void free_rows(pt_row_spool *rows) {
    pt_spool_free(&rows->nodes);
    pt_spool_free(&rows->values);
    pt_buffer_free(&rows->read_nodes);
    pt_buffer_free(&rows->read_values);
}

void pt_embeddings_free(pt_embeddings *embeddings) {
    if (embeddings->scratch) {
        free_rows(&embeddings->queries);
        free_rows(&embeddings->candidates);
        pt_scratch_close(embeddings->scratch);
    }
    free(embeddings->is_exported);
    pt_arena_free(&embeddings->memory);
}
