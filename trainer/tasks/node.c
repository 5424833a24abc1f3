/* Predicting the labels of nodes. */
#include "common/base/log.h"
#include "graph_engine/format/graph_sets.h"
#include "graph_engine/format/schema.h"
#include "trainer/tasks/calibration.h"
#include "trainer/tasks/label_loss.h"
#include "trainer/tasks/temporal.h"

static pontis_error *prepare(pt_batch *batch) {
    pontis_error *err = pt_label_prepare_nodes(batch);
    return err || !batch->model->settings->temporal ? err : pt_temporal_cut_off_seeds(batch, true);
}

static bool has_labelled_graphs(const pontis_graph *graph) {
    uint32_t type = 0;
    pontis_error *err = pontis_type_find(graph, PONTIS_EDGES, PT_MEMBERSHIP_TYPE, &type);
    if (!err) err = pontis_type_find(graph, PONTIS_NODES, PT_GRAPH_TYPE, &type);
    const bool is_set = !err;
    pt_error_free(err);
    return is_set && pt_type_column(graph, PONTIS_NODES, type, PT_LABEL_COLUMN) != PT_NO_COLUMN;
}

static pontis_error *open_task(pt_model *model) {
    model->objective.unit = "nodes";
    model->objective.if_empty =
        "no labelled node is in the train split: give the node table a \"split\" column of "
        "train, valid and test, or partition with --split_nodes";
    if (!model->saved && !model->settings->node_types && has_labelled_graphs(model->graph))
        pt_log(PT_LOG_WARNING, "this is a set of graphs, which --task node does not pool: add --task graph");
    return pt_label_task_open(model);
}

const pt_learning_task pt_node_task = {
    .options = "where class_weights balanced_batches temporal time_window seed_shards",
    .examples = PONTIS_NODES,
    .labels_seeds = true,
    .state_bytes = sizeof(pt_label_stats),
    .open = open_task,
    .close = pt_label_stats_free,
    .prepare = prepare,
    .loss = pt_label_loss,
    .calibrate = pt_calibrate,
    .predict = pt_label_predict};
