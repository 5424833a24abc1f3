/* Predicting the labels of whole graphs, which are stored as graph_sets.h says.
 *
 * A batch's seeds are graphs. The layers compute a row for every one of their members, and never follow the
 * edges that say which those are. Those rows are pooled into the graph's embedding, and a linear head turns
 * that into its outputs. */
#include "common/base/log.h"
#include "graph_engine/format/graph_sets.h"
#include "trainer/tasks/calibration.h"
#include "trainer/tasks/label_loss.h"

typedef enum { SUM, MEAN, MAX, ATTENTION, POOLINGS } pooling;

typedef struct {
    pontis_options *membership;
    pt_buffer members, offsets; /* each seed's, in rising order */
} graph_batch;

static pooling pooling_of(const pt_settings *settings) {
    static const char *const names[] = {"sum", "mean", "max", "attention"};
    pooling kind = SUM;
    while (kind < POOLINGS && strcmp(settings->pooling, names[kind]) != 0) kind++;
    return kind;
}

static int by_handle(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static pt_shown id_of(const pt_batch *batch, uint64_t node) {
    pontis_error *err = pontis_node_ids(batch->model->graph, &node, 1, batch->scratch);
    const pt_shown id = pt_show(pt_string_view_of(err ? "?" : pontis_result_values(batch->scratch)));
    pt_error_free(err);
    return id;
}

static pontis_error *require_graphs(const pt_batch *batch) {
    pontis_graph *graph = batch->model->graph;
    const uint64_t *seeds = batch->seeds.data;
    pontis_error *err = pontis_describe_nodes(graph, seeds, pt_batch_seed_count(batch), batch->scratch);
    for (size_t i = 0; !err && i < pt_batch_seed_count(batch); i++)
        if (strcmp(pontis_type_name(graph, PONTIS_NODES, pontis_result_types(batch->scratch)[i]),
                   PT_GRAPH_TYPE) != 0)
            err = PT_ERROR(PT_EINVAL, "the model is for whole graphs, and %s is not of the type \"%s\"",
                           id_of(batch, seeds[i]).text, PT_GRAPH_TYPE);
    return err;
}

/* An update may have named a member twice. Gives how many are left. */
static size_t sort_distinct(uint64_t *nodes, size_t count) {
    size_t kept = 0;
    qsort(nodes, count, sizeof *nodes, by_handle);
    for (size_t i = 0; i < count; i++)
        if (!kept || nodes[i] != nodes[kept - 1]) nodes[kept++] = nodes[i];
    return kept;
}

static pontis_error *find_members(pt_batch *batch) {
    static const pt_named_value membership[] = {
        {"edge_types", PT_MEMBERSHIP_TYPE}, {"edge_splits", "train,valid,test"}, {0}};
    graph_batch *own = batch->own;
    const uint64_t *graphs = batch->seeds.data;
    const size_t count = pt_batch_seed_count(batch);
    pontis_result *found = batch->scratch;
    pontis_error *err = own->membership ? NULL : pt_options_from(membership, &own->membership);
    if (!err && !batch->training) err = require_graphs(batch);
    if (!err)
        err = pontis_neighbors(batch->model->graph, graphs, count,
                               batch->max_rows ? batch->max_rows : PONTIS_ALL, own->membership, found);
    if (!err) err = pt_buffer_resize(&own->members, pontis_result_items(found), sizeof(uint64_t));
    if (!err) err = pt_buffer_resize(&own->offsets, count + 1, sizeof(uint64_t));
    if (err) return err;
    uint64_t *members = own->members.data, *offsets = own->offsets.data;
    offsets[0] = 0;
    for (size_t g = 0; g < count; g++) {
        const uint64_t first = pontis_result_offsets(found)[g], size = pontis_result_degrees(found)[g];
        if (!size)
            return PT_ERROR(PT_EDATA, "the graph %s has no nodes: it needs a \"%s\" edge to each",
                            id_of(batch, graphs[g]).text, PT_MEMBERSHIP_TYPE);
        if (first + size > pontis_result_offsets(found)[g + 1])
            return PT_ERROR(PT_ELIMIT, "a graph has %" PRIu64 " nodes", size);
        memcpy(members + offsets[g], pontis_result_nodes(found) + first, size * sizeof *members);
        offsets[g + 1] = offsets[g] + sort_distinct(members + offsets[g], size);
    }
    batch->nodes = members;
    batch->node_count = offsets[count];
    return NULL;
}

/* An import has checked that, but an update or a request may have forgotten a member. */
static pontis_error *require_own_neighbors(const pt_batch *batch) {
    const uint64_t *offsets = ((const graph_batch *)batch->own)->offsets.data, *nodes = batch->nodes;
    const pt_adjacency edges = pt_blocks_edges(batch->blocks, 0);
    for (size_t g = 0; g < pt_batch_seed_count(batch); g++)
        for (size_t e = edges.offsets[offsets[g]]; e < edges.offsets[offsets[g + 1]]; e++) {
            const uint32_t row = edges.neighbors[e];
            if ((row < offsets[g] || row >= offsets[g + 1]) &&
                !bsearch(&nodes[row], nodes + offsets[g], offsets[g + 1] - offsets[g], sizeof *nodes,
                         by_handle))
                return PT_ERROR(PT_EDATA, "an edge of the graph %s leads to %s, which it does not contain",
                                id_of(batch, ((const uint64_t *)batch->seeds.data)[g]).text,
                                id_of(batch, nodes[row]).text);
        }
    return NULL;
}

static void release_batch(void *context) {
    graph_batch *own = context;
    pontis_options_free(own->membership);
    pt_buffer_free(&own->members);
    pt_buffer_free(&own->offsets);
}

/* Attention is a softmax over a graph's nodes, of a score that a perceptron gives each (Li et al., 2016). */
static pt_tensor *pool_rows(pt_net *net, pt_tensor *rows, const pt_adjacency *members) {
    pt_tape *tape = net->tape;
    const pooling kind = pooling_of(net->settings);
    if (kind != ATTENTION) return (kind == MAX ? pt_maximum : pt_aggregate)(tape, rows, members);
    pt_tensor *hidden = pt_dense(net, net->layers, 1, rows, NULL, net->dim, PT_RELU);
    const pt_attention attention = {
        .values = rows,
        .source_scores = pt_dense(net, net->layers, 2, hidden, NULL, 1, PT_IDENTITY),
        .row_scores = pt_constant(tape, pt_tape_zeros(tape, members->rows, sizeof(float)), members->rows, 1)};
    return pt_attend(tape, &attention, members);
}

static pt_tensor *pool(pt_forward *forward, pt_tensor *rows) {
    const pt_batch *batch = forward->batch;
    const graph_batch *own = batch->own;
    pt_tape *tape = forward->net.tape;
    const bool averages = pooling_of(batch->model->settings) == MEAN;
    const uint64_t *offsets = pt_tape_copy(tape, own->offsets.data, own->offsets.size);
    uint32_t *places = pt_tape_alloc(tape, rows->rows, sizeof *places);
    float *shares = pt_tape_alloc(tape, rows->rows, sizeof *shares);
    pt_tape_fail(tape, require_own_neighbors(batch));
    if (tape->error) return &tape->empty;
    const pt_adjacency members = {.rows = pt_batch_seed_count(batch),
                                  .sources = rows->rows,
                                  .offsets = offsets,
                                  .neighbors = places,
                                  .coefficients = shares};
    for (size_t g = 0; g < members.rows; g++)
        for (size_t i = offsets[g]; i < offsets[g + 1]; i++) {
            places[i] = (uint32_t)i;
            shares[i] = averages ? 1 / (float)(offsets[g + 1] - offsets[g]) : 1;
        }
    return pool_rows(&forward->net, rows, &members);
}

static pt_tensor *classify(pt_net *net, pt_tensor *pooled) {
    return pt_dense(net, net->layers, 0, pt_net_dropout(net, pooled), NULL, net->head_outputs, PT_IDENTITY);
}

static pt_tensor *head(pt_forward *forward, pt_tensor *pooled) {
    return classify(&forward->net, pooled);
}

static void declare(pt_net *net) {
    classify(net, pool_rows(net, pt_constant(net->tape, NULL, 0, net->dim), &(pt_adjacency){0}));
}

static pontis_error *choose_edge_types(pt_model *model) {
    pt_buffer list = {0};
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(model->graph, PONTIS_EDGES); type++) {
        const char *name = pontis_type_name(model->graph, PONTIS_EDGES, type);
        if (!pt_is_membership(name)) err = pt_type_list_add(&list, name);
    }
    if (!err)
        err = list.size ? pt_options_set(&model->settings->model_options, "edge_types", list.data)
                        : PT_ERROR(PT_EDATA, "the graphs have no edges");
    pt_buffer_free(&list);
    return err;
}

/* What kind a bond is says as much as what its atoms are. */
static pontis_error *choose_edge_features(pt_model *model) {
    pt_settings *settings = model->settings;
    if (model->saved || settings->edge_features ||
        !pt_name_is_listed(model->architecture->options, "edge_features"))
        return NULL;
    pt_buffer names = {0};
    pontis_error *err = pt_columns_list_usable(model->graph, PONTIS_EDGES, settings, &names);
    if (!err && names.size) err = pt_options_set(&settings->model_options, "edge_features", names.data);
    pt_buffer_free(&names);
    return err;
}

static pontis_error *check_call(const pt_model *model) {
    const pt_settings *settings = model->settings;
    if (pooling_of(settings) == POOLINGS)
        return PT_ERROR(PT_EINVAL, "unknown pooling \"%s\" (there are: sum, mean, max, attention)",
                        settings->pooling);
    if (strcmp(settings->node_types, PT_GRAPH_TYPE) != 0)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect with --task graph");
    if (settings->id_embedding)
        return PT_ERROR(PT_EINVAL, "--id_embedding does not suit --task graph: no node is in two graphs");
    const pt_named_value followed[] = {{"--edge_types", settings->edge_types},
                                       {"--eval_edge_types", settings->eval_edge_types},
                                       {"--fanouts", settings->fanouts},
                                       {"--eval_fanouts", settings->eval_fanouts}};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < PT_COUNT(followed); i++)
        err = pt_error_prefix(pt_model_check_followed(model, followed[i].value), "%s", followed[i].name);
    if (err) return err;
    uint32_t type = 0;
    err = pontis_type_find(model->graph, PONTIS_NODES, PT_GRAPH_TYPE, &type);
    if (!err) err = pontis_type_find(model->graph, PONTIS_EDGES, PT_MEMBERSHIP_TYPE, &type);
    if (!err) return NULL;
    pt_error_free(err);
    return PT_ERROR(PT_EDATA, "--task graph needs a set of graphs: import one with --graphs, --ogb or --tu");
}

/* "label" is a usual heading for the kind of an atom. */
static void warn_of_inner_labels(const pt_model *model) {
    for (uint32_t type = 0; type < pontis_type_count(model->graph, PONTIS_NODES); type++) {
        const char *name = pontis_type_name(model->graph, PONTIS_NODES, type);
        if (strcmp(name, PT_GRAPH_TYPE) != 0 &&
            pt_type_column(model->graph, PONTIS_NODES, type, PT_LABEL_COLUMN) != PT_NO_COLUMN)
            pt_log(
                PT_LOG_WARNING,
                "the label of the type \"%s\" is no input: to make it one, import it under another heading",
                name);
    }
}

static pontis_error *open_task(pt_model *model) {
    model->objective.unit = "graphs";
    model->objective.if_empty =
        "no labelled graph is in the train split: give the table of graphs a \"split\" column of "
        "train, valid and test, or partition with --split_nodes";
    pontis_error *err = check_call(model);
    if (!err && !model->settings->edge_types) err = choose_edge_types(model);
    if (!err) err = choose_edge_features(model);
    if (!err && !model->saved) warn_of_inner_labels(model);
    return err ? err : pt_label_task_open(model);
}

static const pt_named_value defaults[] = {{"pooling", "mean"},
                                          {"fanouts", "all,all,all"},
                                          {"batch_size", "32"},
                                          {"node_types", PT_GRAPH_TYPE},
                                          {0}};

const pt_learning_task pt_graph_task = {.options = "where pooling class_weights balanced_batches",
                                        .defaults = defaults,
                                        .examples = PONTIS_NODES,
                                        .labels_seeds = true,
                                        .state_bytes = sizeof(pt_label_stats),
                                        .batch_bytes = sizeof(graph_batch),
                                        .open = open_task,
                                        .close = pt_label_stats_free,
                                        .release_batch = release_batch,
                                        .prepare = pt_label_prepare_nodes,
                                        .find_members = find_members,
                                        .pool = pool,
                                        .head = head,
                                        .declare = declare,
                                        .loss = pt_label_loss,
                                        .calibrate = pt_calibrate,
                                        .predict = pt_label_predict};
