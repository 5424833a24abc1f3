/* Link prediction: the pairs are the target edges, which a batch hides from its own messages. */
#include <stdio.h>

#include "common/base/log.h"
#include "trainer/tasks/pairs.h"

/* A batch that hid much of a small graph would train the model on another graph than it is scored on. */
#define FEWEST_BATCHES 16
#define TOO_FEW_BATCHES 4

static pontis_error *fit_batch_size(pt_model *model) {
    pt_settings *settings = model->settings;
    const uint64_t edges = model->objective.seeds[PONTIS_SPLIT_TRAIN];
    if (!edges || (model->saved && !model->is_warm_start)) return NULL;
    pt_short_text size;
    snprintf(size.text, sizeof size.text, "%" PRIu64,
             PT_MIN(settings->batch_size, pt_ceil_div(edges, FEWEST_BATCHES)));
    pontis_error *err =
        pt_settings_suggest(settings, (const pt_named_value[]){{"batch_size", size.text}, {0}});
    if (!err && !settings->temporal && settings->batch_size > pt_ceil_div(edges, TOO_FEW_BATCHES))
        pt_log(PT_LOG_WARNING,
               "a batch hides its own edges from the model, and --batch_size %" PRIu64 " is much of the %s "
               "that there are: try %s",
               settings->batch_size, pt_count_text(edges).text, size.text);
    return err;
}

static pontis_error *open_task(pt_model *model) {
    if (model->settings->node_types)
        return PT_ERROR(PT_EINVAL, "--node_types has no effect with --task link: use --target_edge_type");
    pontis_error *err = pt_pairs_open(model, model->settings->target_edge_type);
    return err ? err : fit_batch_size(model);
}

static const pt_named_value defaults[] = {{"loss", "softmax"}, {"weight_decay", "0"}, {0}};

const pt_learning_task pt_link_task = {.options =
                                           "target_edge_type loss negatives eval_negatives hits temporal",
                                       .defaults = defaults,
                                       .state_bytes = sizeof(pt_pair_state),
                                       .batch_bytes = sizeof(pt_pair_batch),
                                       .open = open_task,
                                       .close = pt_pairs_close,
                                       .release_batch = pt_pairs_release,
                                       .prepare = pt_pairs_prepare_edges,
                                       .loss = pt_pairs_loss,
                                       .score = pt_pairs_score};
