#include "trainer/tasks/training.h"

#include "trainer/models/refresh.h"

pontis_error *pt_training_learn(pt_training *training, const pt_batch *batch, pt_tally *tally) {
    pt_context *context = training->context;
    const pt_model *model = context->model;
    pt_tape *tape = &context->tape;
    if (model->task->learn) return model->task->learn(training, batch, tally);
    pt_forward forward;
    pt_forward_begin(&forward, context, batch);
    tape->watch = training->watch;
    pt_history history = {.plan = &model->history, .lookups = &forward.lookups, .stamp = batch->number + 1};
    if (model->history.hidden_layers) {
        if (!context->refreshed) pt_tape_fail(tape, pontis_blocks_new(&context->refreshed));
        forward.net.history = &history;
        const uint64_t key = pt_subkey(pt_subkey(model->settings->seed, PT_REFRESH_STREAM), batch->number);
        pt_refresh(&history, batch, key, context->refreshed);
    }
    pt_outcome outcome;
    pt_tensor *losses = pt_forward_losses(&forward, &outcome);
    if (tape->error) return pt_tape_end(tape);
    if (forward.net.history)
        pt_history_backward(&history, losses);
    else
        pt_tape_backward(tape, losses);
    pt_lookups_write_gradients(&forward.lookups);
    /* With history, the layers share the first one's edges. */
    for (size_t layer = 0; layer < (forward.net.history ? 1 : model->layers); layer++)
        training->sampled_edges += pt_edge_count(&forward.net.edges[layer]);
    pt_tally_add(tally, &forward.tally);
    training->watch = tape->watch; /* its clock runs on through the step's batches */
    pontis_error *err = pt_tape_end(tape);
    if (!err) err = pt_training_catch_up(training, tally);
    if (err) return err;
    training->uncounted = outcome;
    /* Variables that others read must never take a step whose loss was not finite. */
    return context->variables->on_device ? NULL : pt_training_catch_up(training, tally);
}

pontis_error *pt_training_catch_up(pt_training *training, pt_tally *tally) {
    const pt_outcome outcome = training->uncounted;
    training->uncounted = (pt_outcome){0};
    return pt_outcome_count(&outcome, training->context->model->device, tally, NULL);
}
