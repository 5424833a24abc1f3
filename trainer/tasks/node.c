/* Predicting the labels of nodes. */
#include "trainer/tasks/calibration.h"
#include "trainer/tasks/label_loss.h"
#include "trainer/tasks/labels.h"
#include "trainer/tasks/temporal.h"

static pontis_error *read_seeds(pt_batch *batch) {
    pontis_error *err = pt_model_read_pass(batch, PONTIS_NODES);
    if (err) return err;
    return pt_buffer_append(&batch->seeds, pontis_result_nodes(batch->read), batch->count * sizeof(uint64_t));
}

static pontis_error *prepare(pt_batch *batch) {
    const pt_model *model = batch->model;
    const pt_label_stats *stats = model->objective.state;
    pontis_error *err = batch->training && stats->member_classes ? pt_label_stats_draw_balanced(stats, batch)
                                                                 : read_seeds(batch);
    if (!err && model->settings->temporal) err = pt_temporal_cut_off_seeds(batch, true);
    return err ? err : pt_labels_fetch(&batch->labels, model, batch->seeds.data, batch->count);
}

static pontis_error *open_task(pt_model *model) {
    model->objective.unit = "nodes";
    model->objective.if_empty =
        "no labelled node is in the train split: give the node table a \"split\" column of "
        "train, valid and test, or partition with --split_nodes";
    return pt_label_task_open(model);
}

const pt_learning_task pt_node_task = {.options = "class_weights balanced_batches temporal seed_shards",
                                       .examples = PONTIS_NODES,
                                       .state_bytes = sizeof(pt_label_stats),
                                       .open = open_task,
                                       .close = pt_label_stats_free,
                                       .prepare = prepare,
                                       .loss = pt_label_loss,
                                       .calibrate = pt_calibrate,
                                       .predict = pt_label_predict};
