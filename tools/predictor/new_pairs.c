#include "tools/predictor/new_pairs.h"

#include "common/base/log.h"
#include "common/cli/progress.h"
#include "tools/partition/schema/dates.h"
#include "trainer/export/pair_predictor.h"
#include "trainer/export/pair_times.h"
#include "trainer/options/query_options.h"

#define NODES_AT_ONCE 65536

/* The worse of a pair's two ends. */
typedef enum { KNOWN, NEW, UNKNOWN, STATUSES } node_status;
static const char *const status_names[STATUSES] = {"ok", "new_node", "unknown_node"};

typedef struct {
    pt_model *model;
    const pt_pair_table *table;
    pt_prediction_table *output;
    pt_pair_predictor predictor;
    uint32_t *types;             /* the graph's edge type for each of the table's */
    uint64_t *stand_ins;         /* for a new node of each type, or PONTIS_NO_HANDLE */
    const char *(*end_types)[2]; /* of each of the graph's edge types, or NULL for any */
    pt_period period;
    int64_t now; /* PT_NO_TIME until it is needed */
    uint64_t counts[STATUSES];

    /* Of a batch. */
    pontis_result *edges, *ids[2], *nodes[2], *scratch;
    const char **texts;
    pt_asked_pair *pairs;
    node_status *statuses;
    pt_arena memory;
} prediction;

pontis_error *pt_guess_time_unit(const pt_model *model, pt_time_unit *out) {
    pt_period period = {0};
    pontis_error *err =
        model->settings->temporal ? pt_edge_period(model->graph, NULL, PONTIS_SPLIT_TRAIN, &period) : NULL;
    *out = PT_SECONDS;
    while (*out < PT_NANOSECONDS && period.usual_last / pt_per_second[*out + 1] >= PT_MIN_EPOCH) ++*out;
    return err;
}

static pontis_error *find_type(const prediction *job, uint32_t own, uint32_t *out) {
    const pontis_graph *graph = job->model->graph;
    const char *name = pontis_type_name(job->table->graph, PONTIS_EDGES, own);
    if (job->table->names_types) {
        pontis_error *err = pontis_type_find(graph, PONTIS_EDGES, name, out);
        return err || pt_predicts_edge_type(job->model, *out)
                   ? err
                   : PT_ERROR(PT_EDATA, "the model has not learned edges of the type \"%s\"", name);
    }
    size_t learned = 0;
    for (uint32_t type = 0; type < pontis_type_count(graph, PONTIS_EDGES); type++)
        if (pt_predicts_edge_type(job->model, type) && !learned++) *out = type;
    return learned == 1 ? NULL
                        : PT_ERROR(PT_EDATA,
                                   "the model has learned %zu of the graph's edge types: give the table a "
                                   "column \"type\", or name it as TYPE=FILE",
                                   learned);
}

/* Points a column that the graph's type has at the table's. */
static pontis_error *bind_column(const prediction *job, uint32_t own, size_t column) {
    const pontis_graph *graph = job->model->graph, *table = job->table->graph;
    pt_inputs *inputs = &job->model->example_inputs.columns;
    const char *name = inputs->names.items[column];
    size_t *feature = &inputs->columns[column].features[job->types[own]];
    if (pt_first_column(table, PONTIS_EDGES, name) == PT_NO_COLUMN)
        return PT_ERROR(PT_EDATA, "the model reads the column \"%s\", which the table lacks", name);
    const size_t found = pt_type_column(table, PONTIS_EDGES, own, name);
    if (found != PT_NO_COLUMN &&
        (pontis_feature_storage(table, found) != pontis_feature_storage(graph, *feature) ||
         pontis_feature_width(table, found) != pontis_feature_width(graph, *feature)))
        return PT_ERROR(PT_EDATA, "the column \"%s\" is %s (%zu) in the graph, and %s (%zu) in the table",
                        name, pt_column_kind_names[pontis_feature_storage(graph, *feature)],
                        pontis_feature_width(graph, *feature),
                        pt_column_kind_names[pontis_feature_storage(table, found)],
                        pontis_feature_width(table, found));
    *feature = found;
    inputs->columns[column].is_read = true;
    return NULL;
}

static pontis_error *bind_types(prediction *job) {
    pt_inputs *inputs = &job->model->example_inputs.columns;
    pontis_error *err = NULL;
    inputs->graph = job->table->graph;
    for (size_t c = 0; c < inputs->names.count; c++) inputs->columns[c].is_read = false;
    for (uint32_t own = 0; !err && own < pontis_type_count(job->table->graph, PONTIS_EDGES); own++) {
        err = find_type(job, own, &job->types[own]);
        if (err) break;
        if (!pt_type_is_used(job->model->graph, PONTIS_EDGES, job->types[own]))
            return PT_ERROR(PT_EDATA, "the graph has no edge of the type \"%s\"",
                            pontis_type_name(job->model->graph, PONTIS_EDGES, job->types[own]));
        const pt_input_layout *layout = &inputs->layouts[inputs->layout_of_type[job->types[own]]];
        for (size_t p = 0; !err && p < layout->part_count; p++)
            err = bind_column(job, own, layout->parts[p].column);
    }
    return err;
}

/* Where a model reads nothing of a node but its edges, any node whose edges are cut off is like a new one. */
static pontis_error *find_stand_ins(prediction *job) {
    pontis_graph *graph = job->model->graph;
    const pt_inputs *inputs = &job->model->inputs;
    pontis_options *options = NULL;
    pontis_error *err = pontis_options_new(&options);
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_NODES); type++) {
        job->stand_ins[type] = PONTIS_NO_HANDLE;
        if (!job->model->settings->temporal || !pt_type_is_used(graph, PONTIS_NODES, type) ||
            !inputs->layouts[inputs->layout_of_type[type]].is_constant)
            continue;
        err = pt_options_set_type(options, graph, PONTIS_NODES, type);
        if (!err) err = pontis_pass_read(graph, PONTIS_NODES, 0, 1, 0, options, job->scratch);
        if (!err) job->stand_ins[type] = *pontis_result_nodes(job->scratch);
    }
    pontis_options_free(options);
    return err;
}

/* Unless its id says what type a node is, that must not matter. */
static uint64_t stand_in_for(const prediction *job, const char *id) {
    const pontis_graph *graph = job->model->graph;
    for (uint32_t type = 0; type < pontis_type_count(graph, PONTIS_NODES); type++) {
        const char *name = pontis_type_name(graph, PONTIS_NODES, type);
        const bool is_named =
            pontis_graph_has_typed_ids(graph) && !strncmp(id, name, strlen(name)) && id[strlen(name)] == ':';
        if (job->stand_ins[type] != PONTIS_NO_HANDLE && (is_named || !job->model->inputs.is_typed))
            return job->stand_ins[type];
    }
    return PONTIS_NO_HANDLE;
}

/* Just after the newest edge. */
static pontis_error *find_now(prediction *job) {
    pontis_error *err = pt_find_latest_time(job->model->graph, &job->now);
    job->now += job->now < INT64_MAX;
    if (!err)
        pt_log(PT_LOG_INFO, "a pair without a time gets %" PRId64 ", just after the newest edge", job->now);
    return err;
}

static pontis_error *choose_time(prediction *job, uint64_t row, int64_t *time) {
    if (*time == PT_NO_TIME) {
        pontis_error *err = job->now == PT_NO_TIME ? find_now(job) : NULL;
        *time = job->now;
        return err;
    }
    if (pt_is_in_unit_of(job->period, *time)) return NULL;
    return PT_ERROR(PT_EDATA,
                    "row %" PRIu64 " has the time %" PRId64 ", and the graph has times such as %" PRId64
                    ": write it in the graph's unit, or as a date with the graph's --time_unit",
                    row + 1, *time, job->period.usual_last);
}

static const char *id_of(const prediction *job, size_t end, size_t i) {
    return (const char *)pontis_result_values(job->ids[end]) + pontis_result_offsets(job->ids[end])[i];
}

static pontis_error *find_ends(prediction *job, size_t end, size_t count) {
    const uint64_t *own = end ? pontis_result_nodes(job->edges) : pontis_result_sources(job->edges);
    pontis_error *err = pontis_node_ids(job->table->graph, own, count, job->ids[end]);
    for (size_t i = 0; !err && i < count; i++) job->texts[i] = id_of(job, end, i);
    return err ? err : pontis_find_nodes(job->model->graph, job->texts, count, job->nodes[end]);
}

/* Swapped columns would otherwise get a prediction. An end has one type if a sample of such edges says so. */
static pontis_error *find_end_types(prediction *job, uint32_t type) {
    pontis_graph *graph = job->model->graph;
    pontis_options *options = NULL;
    pontis_error *err = pontis_options_new(&options);
    if (!err) err = pt_options_set_type(options, graph, PONTIS_EDGES, type);
    if (!err) err = pontis_pass_read(graph, PONTIS_EDGES, 0, NODES_AT_ONCE, 0, options, job->edges);
    const size_t count = pontis_result_rows(job->edges);
    for (size_t end = 0; !err && end < 2; end++) {
        err = pontis_describe_nodes(graph, (end ? pontis_result_nodes : pontis_result_sources)(job->edges),
                                    count, job->scratch);
        const uint32_t *types = pontis_result_types(job->scratch);
        bool are_alike = !err && count;
        for (size_t i = 1; are_alike && i < count; i++) are_alike = types[i] == *types;
        job->end_types[type][end] = are_alike ? pontis_type_name(graph, PONTIS_NODES, *types) : NULL;
    }
    pontis_options_free(options);
    return err;
}

static pontis_error *check_end_types(const prediction *job, uint64_t row, size_t i, uint32_t type) {
    for (size_t end = 0; end < 2; end++) {
        const char *wanted = job->end_types[type][end], *id = id_of(job, end, i);
        if (wanted && (strncmp(id, wanted, strlen(wanted)) != 0 || id[strlen(wanted)] != ':'))
            return PT_ERROR(PT_EDATA,
                            "row %" PRIu64 " has the %s \"%s\", and that of a \"%s\" edge is of the type %s",
                            row + 1, end ? "dst" : "src", id,
                            pontis_type_name(job->model->graph, PONTIS_EDGES, type), wanted);
    }
    return NULL;
}

static node_status take_ends(const prediction *job, size_t i, pt_asked_pair *pair) {
    node_status status = KNOWN;
    for (size_t end = 0; end < 2; end++) {
        pair->ends[end] = pontis_result_nodes(job->nodes[end])[i];
        pair->is_new[end] = pair->ends[end] == PONTIS_NO_HANDLE;
        if (!pair->is_new[end]) continue;
        pair->ends[end] = stand_in_for(job, id_of(job, end, i));
        status = PT_MAX(status, pair->ends[end] == PONTIS_NO_HANDLE ? UNKNOWN : NEW);
    }
    return status;
}

static pontis_error *write_rows(prediction *job, size_t count) {
    const float *values = job->predictor.values.data;
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < count; i++) {
        const bool is_scored = job->statuses[i] != UNKNOWN;
        const int64_t given = pontis_result_times(job->edges)[i];
        pt_short_text time;
        snprintf(time.text, sizeof time.text, "%" PRId64, given == PT_NO_TIME ? job->now : given);
        const char *keys[5] = {
            id_of(job, 0, i), id_of(job, 1, i),
            pontis_type_name(job->model->graph, PONTIS_EDGES, job->types[pontis_result_types(job->edges)[i]]),
            time.text};
        keys[job->output->keys.count - 1] = status_names[job->statuses[i]];
        err = pt_prediction_table_add(job->output, keys, is_scored ? values : NULL);
        if (is_scored) values += job->model->objective.outputs;
        job->counts[job->statuses[i]]++;
    }
    return err;
}

static pontis_error *predict_batch(prediction *job, uint64_t first, size_t count) {
    const uint64_t *edges = (const uint64_t *)job->table->edges.data + first;
    pontis_error *err = pontis_describe_edges(job->table->graph, edges, count, job->edges);
    for (size_t end = 0; !err && end < 2; end++) err = find_ends(job, end, count);
    size_t scored = 0;
    for (size_t i = 0; !err && i < count; i++) {
        pt_asked_pair *pair = &job->pairs[scored];
        *pair = (pt_asked_pair){.type = job->types[pontis_result_types(job->edges)[i]],
                                .time = pontis_result_times(job->edges)[i],
                                .edge = edges[i]};
        if (job->model->settings->temporal) err = choose_time(job, first + i, &pair->time);
        if (!err) err = check_end_types(job, first + i, i, pair->type);
        job->statuses[i] = take_ends(job, i, pair);
        scored += job->statuses[i] != UNKNOWN;
    }
    if (!err) err = pt_pair_predictor_run(&job->predictor, job->pairs, scored);
    return err ? err : write_rows(job, count);
}

static pontis_error *predict_all(prediction *job, uint64_t count) {
    const pt_model *model = job->model;
    const size_t size = PT_MIN(model->settings->batch_size, count);
    pt_arena *memory = &job->memory;
    job->types =
        pt_arena_alloc(memory, pontis_type_count(job->table->graph, PONTIS_EDGES), sizeof *job->types);
    job->stand_ins = pt_arena_alloc(memory, pontis_type_count(model->graph, PONTIS_NODES), sizeof(uint64_t));
    job->texts = (const char **)pt_arena_alloc(memory, size, sizeof *job->texts);
    job->pairs = pt_arena_alloc(memory, size, sizeof *job->pairs);
    job->statuses = pt_arena_alloc(memory, size, sizeof *job->statuses);
    job->end_types = (const char *(*)[2])pt_arena_alloc(memory, pontis_type_count(model->graph, PONTIS_EDGES),
                                                        sizeof *job->end_types);
    if (!job->end_types || !job->types || !job->stand_ins || !job->texts || !job->pairs || !job->statuses)
        return pt_out_of_memory();
    pontis_error *err = bind_types(job);
    if (!err) err = find_stand_ins(job);
    for (uint32_t own = 0; !err && pontis_graph_has_typed_ids(model->graph) &&
                           pontis_type_count(model->graph, PONTIS_NODES) > 1 &&
                           own < pontis_type_count(job->table->graph, PONTIS_EDGES);
         own++)
        err = find_end_types(job, job->types[own]);
    if (!err && model->settings->temporal)
        err = pt_edge_period(model->graph, NULL, PONTIS_SPLIT_TRAIN, &job->period);
    pt_progress progress;
    pt_progress_start(&progress, "predicting", "pairs", count);
    for (uint64_t first = 0; !err && first < count; first += size) {
        err = predict_batch(job, first, PT_MIN(size, count - first));
        pt_progress_add(&progress, PT_MIN(size, count - first), NULL);
    }
    if (!err) pt_progress_finish(&progress);
    return err;
}

static void log_counts(const prediction *job, uint64_t count) {
    if (job->counts[NEW])
        pt_log(PT_LOG_INFO,
               "%s of the %s pairs have a node that the graph lacks, which is scored without a past",
               pt_count_text(job->counts[NEW]).text, pt_count_text(count).text);
    if (job->counts[UNKNOWN])
        pt_log(
            PT_LOG_WARNING,
            "%s of the %s pairs have no prediction: the graph lacks a node of theirs, and this model reads "
            "columns or learned rows of nodes, or has no cut-offs",
            pt_count_text(job->counts[UNKNOWN]).text, pt_count_text(count).text);
}

pontis_error *pt_predict_new_pairs(pt_model *model, pt_context *context, const pt_pair_table *table,
                                   pt_prediction_table *output) {
    static const char *timed[] = {"src", "dst", "type", "time", "status"};
    static const char *untimed[] = {"src", "dst", "type", "status"};
    output->keys = model->settings->temporal ? (pt_text_list){timed, PT_COUNT(timed)}
                                             : (pt_text_list){untimed, PT_COUNT(untimed)};
    const uint64_t count = table->edges.size / sizeof(uint64_t);
    prediction job = {.model = model, .table = table, .output = output, .now = PT_NO_TIME};
    pontis_result **results[] = {&job.edges,    &job.ids[0],   &job.ids[1],
                                 &job.nodes[0], &job.nodes[1], &job.scratch};
    pontis_error *err = pt_prediction_table_open(output);
    for (size_t i = 0; !err && i < PT_COUNT(results); i++) err = pontis_result_new(results[i]);
    if (!err) err = pt_pair_predictor_open(&job.predictor, context);
    if (!err && count) err = predict_all(&job, count);
    if (!err) log_counts(&job, count);
    pt_pair_predictor_close(&job.predictor);
    for (size_t i = 0; i < PT_COUNT(results); i++) pontis_result_free(*results[i]);
    pt_arena_free(&job.memory);
    return err;
}
