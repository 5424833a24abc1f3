/* Predicting the labels of edges, with a pair head. */
#include "graph_engine/format/schema.h"
#include "trainer/tasks/calibration.h"
#include "trainer/tasks/label_loss.h"
#include "trainer/tasks/labels.h"
#include "trainer/tasks/pair_head.h"
#include "trainer/tasks/target_edges.h"

static pontis_error *read_examples(pt_batch *batch) {
    const pt_label_stats *stats = batch->model->objective.state;
    if (!batch->training || !stats->member_classes) return pt_target_edges_read(batch);
    pontis_error *err = pt_label_stats_draw_balanced(stats, batch);
    if (!err) err = pontis_describe_edges(batch->model->graph, batch->seeds.data, batch->count, batch->read);
    return err ? err : pt_target_edges_take(batch);
}

static pontis_error *prepare(pt_batch *batch) {
    const pt_head_batch *own = batch->own;
    pontis_error *err = read_examples(batch);
    if (!err) err = pt_pair_head_begin(batch);
    if (!err) err = pt_pair_head_fetch(batch);
    return err ? err
               : pt_labels_fetch(&batch->labels, batch->model, own->shown.handles.data,
                                 pt_pair_count(&own->pairs));
}

static pontis_error *check_example_features(pt_model *model) {
    const char *given = model->settings->example_features;
    pt_text_list names = {0};
    pontis_error *err = given && *given
                            ? pt_names_split(&model->objective.memory, "--example_features", given, &names)
                            : NULL;
    for (size_t i = 0; !err && i < names.count; i++)
        if (!strcmp(names.items[i], PT_LABEL_COLUMN) || !strcmp(names.items[i], PT_TIME_COLUMN))
            err = PT_ERROR(PT_EINVAL, "--example_features: an edge cannot show its own %s", names.items[i]);
    return err;
}

static pontis_error *open_task(pt_model *model) {
    pt_objective *objective = &model->objective;
    if (model->settings->node_types)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect with --task edge: use --target_edge_type");
    objective->unit = "edges";
    objective->if_empty = "no labelled edge is in the train split";
    pontis_error *err = check_example_features(model);
    if (!err) err = pt_label_task_open(model);
    return err ? err : pt_target_edges_find_overlaps(model, NULL);
}

static const pt_named_value defaults[] = {{"fanouts", "20"}, {"batch_size", "128"}, {0}};

const pt_learning_task pt_edge_task = {
    .options = "class_weights balanced_batches temporal time_window target_edge_type target_where "
               "example_features pair_head pair_past seed_shards",
    .defaults = defaults,
    .examples = PONTIS_EDGES,
    .has_pair_head = true,
    .state_bytes = sizeof(pt_label_stats),
    .batch_bytes = sizeof(pt_head_batch),
    .open = open_task,
    .close = pt_label_stats_free,
    .release_batch = pt_pair_head_release,
    .prepare = prepare,
    .head = pt_pair_head_forward,
    .declare = pt_pair_head_declare,
    .loss = pt_label_loss,
    .calibrate = pt_calibrate,
    .predict = pt_label_predict};
