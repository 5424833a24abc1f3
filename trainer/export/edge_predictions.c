#include "trainer/export/edge_predictions.h"

#include "common/cli/progress.h"
#include "graph_engine/format/schema.h"
#include "trainer/export/layers.h"
#include "trainer/export/pair_predictor.h"

typedef struct {
    const pt_model *model;
    pt_prediction_table *table;
    pt_pair_predictor predictor;
    pontis_result *edges, *ids[2];
    pt_buffer pairs, rows; /* of those edges, the ones that are written, and their places */
} edge_export;

pt_text_list pt_edge_prediction_keys(const pt_model *model) {
    static const char *timed[] = {"src", "dst", "type", "time", "split"};
    static const char *untimed[] = {"src", "dst", "type", "split"};
    return pontis_graph_has_edge_times(model->graph) ? (pt_text_list){timed, PT_COUNT(timed)}
                                                     : (pt_text_list){untimed, PT_COUNT(untimed)};
}

static const char *id_of(const edge_export *job, size_t end, size_t row) {
    return (const char *)pontis_result_values(job->ids[end]) + pontis_result_offsets(job->ids[end])[row];
}

/* An undirected edge is stored both ways. Ids choose between those, since handles differ between builds. */
static pontis_error *list_pairs(edge_export *job) {
    pontis_graph *graph = job->model->graph;
    const size_t count = pontis_result_rows(job->edges);
    const uint64_t *sources = pontis_result_sources(job->edges), *targets = pontis_result_nodes(job->edges);
    pontis_error *err = pontis_node_ids(graph, sources, count, job->ids[0]);
    if (!err) err = pontis_node_ids(graph, targets, count, job->ids[1]);
    job->pairs.size = job->rows.size = 0;
    for (size_t i = 0; !err && i < count; i++) {
        const pt_asked_pair pair = {.ends = {sources[i], targets[i]},
                                    .type = pontis_result_types(job->edges)[i],
                                    .time = pontis_result_times(job->edges)[i],
                                    .edge = pontis_result_edges(job->edges)[i]};
        if (pontis_type_reverse(graph, pair.type) == pair.type &&
            strverscmp(id_of(job, 0, i), id_of(job, 1, i)) > 0)
            continue;
        err = pt_buffer_append(&job->pairs, &pair, sizeof pair);
        if (!err) err = pt_buffer_append(&job->rows, &i, sizeof i);
    }
    return err;
}

static pontis_error *write_batch(edge_export *job) {
    const pontis_graph *graph = job->model->graph;
    pontis_error *err = list_pairs(job);
    const pt_asked_pair *pairs = job->pairs.data;
    const size_t count = job->pairs.size / sizeof *pairs, *rows = job->rows.data;
    if (!err) err = pt_pair_predictor_run(&job->predictor, pairs, count);
    for (size_t i = 0; !err && i < count; i++) {
        pt_short_text time;
        snprintf(time.text, sizeof time.text, "%" PRId64, pairs[i].time);
        const char *keys[5] = {id_of(job, 0, rows[i]), id_of(job, 1, rows[i]),
                               pontis_type_name(graph, PONTIS_EDGES, pairs[i].type),
                               pairs[i].time == PT_NO_TIME ? NULL : time.text};
        keys[job->table->keys.count - 1] = pt_split_names[pontis_result_splits(job->edges)[rows[i]]];
        err = pt_prediction_table_add(
            job->table, keys, (const float *)job->predictor.values.data + i * job->model->objective.outputs);
    }
    return err;
}

static pontis_error *select_edges(const pt_model *model, pontis_options **out) {
    pt_buffer types = {0};
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(model->graph, PONTIS_EDGES); type++)
        if (pt_predicts_edge_type(model, type))
            err = pt_type_list_add(&types, pontis_type_name(model->graph, PONTIS_EDGES, type));
    if (!err && !types.size)
        err = PT_ERROR(PT_EMISMATCH, "the graph has no edges of a type that the model has learned");
    const pt_named_value selection[] = {
        {"edge_types", types.data}, {"edge_splits", "train,valid,test"}, {"shuffle", "false"}, {0}};
    if (!err) err = pt_options_from(selection, out);
    pt_buffer_free(&types);
    return err;
}

static pontis_error *write_share(edge_export *job, const pontis_options *pass, const pt_job_place *place,
                                 pt_export_barrier *barrier) {
    pontis_graph *graph = job->model->graph;
    uint64_t count = 0;
    pontis_error *err = pontis_pass_length(graph, PONTIS_EDGES, pass, &count);
    const uint64_t size = job->model->settings->batch_size, batches = pt_ceil_div(count, size);
    const uint64_t first = PT_MIN(count, size * pt_share_start(batches, place, place->task_index)),
                   end = PT_MIN(count, size * pt_share_start(batches, place, place->task_index + 1));
    pt_progress progress;
    pt_progress_start(&progress, "predicting", "edges", end - first);
    for (uint64_t at = first; !err && at < end; at += size) {
        err = pontis_pass_read(graph, PONTIS_EDGES, at, size, 0, pass, job->edges);
        if (!err) err = write_batch(job);
        if (!err) err = pt_export_barrier_check(barrier);
        pt_progress_add(&progress, pontis_result_rows(job->edges), NULL);
    }
    if (!err) pt_progress_finish(&progress);
    return err;
}

pontis_error *pt_export_edge_predictions(pt_context *context, const pt_job_place *place,
                                         pt_export_barrier *barrier, pt_prediction_table *table) {
    edge_export job = {.model = context->model, .table = table};
    pontis_result **results[] = {&job.edges, &job.ids[0], &job.ids[1]};
    pontis_options *pass = NULL;
    pontis_error *err = pt_pair_predictor_open(&job.predictor, context);
    for (size_t i = 0; !err && i < PT_COUNT(results); i++) err = pontis_result_new(results[i]);
    if (!err) err = select_edges(job.model, &pass);
    if (!err) err = write_share(&job, pass, place, barrier);
    pontis_options_free(pass);
    for (size_t i = 0; i < PT_COUNT(results); i++) pontis_result_free(*results[i]);
    pt_pair_predictor_close(&job.predictor);
    pt_buffer_free(&job.pairs);
    pt_buffer_free(&job.rows);
    return err;
}
