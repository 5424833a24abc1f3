/* What one thread needs to compute with a model, and a batch's way through that model.
 *
 * A context holds scratch memory only, so a result does not depend on which context made it, or on what that
 * made before. */
#pragma once

#include "trainer/inputs/reader.h"
#include "trainer/tasks/model.h"

struct pt_context {
    const pt_model *model;
    pt_variables *variables; /* borrowed: where the learned rows are. Set it before a pass */
    pt_tape tape;
    pt_input_reader reader, edge_reader, example_reader;
    pontis_blocks *refreshed; /* for pt_refresh(), once it is needed */
};

/* Its arithmetic uses so many `threads`, or with 0 one for each CPU. Close it even after a failure. */
pontis_error *pt_context_open(pt_context *context, const pt_model *model, size_t threads);
void pt_context_close(pt_context *context);

/* Begins the context's tape, which the caller ends with pt_tape_end(). The pass must not move afterwards. */
void pt_forward_begin(pt_forward *forward, pt_context *context, const pt_batch *batch);
/* The model's input for every node of the batch. */
pt_tensor *pt_forward_inputs(pt_forward *forward);
/* The model's row for every seed. */
pt_tensor *pt_forward_rows(pt_forward *forward);
/* Those through the task's head, if it has one. */
pt_tensor *pt_forward_outputs(pt_forward *forward);
/* The last steps of those two, for a caller that applies the layers itself. Each may leave the rows as they
 * are. */
pt_tensor *pt_forward_pool(pt_forward *forward, pt_tensor *rows);
pt_tensor *pt_forward_head(pt_forward *forward, pt_tensor *rows);
/* Gives the net the batch's hops, as its layers from `first` on. */
void pt_forward_set_edges(pt_forward *forward, size_t first);

/* A batch's losses and outputs, in the host's memory. */
typedef struct {
    const float *losses, *outputs;
    size_t loss_count;
    pt_predictions predictions;
    uint64_t mark; /* with a device, they are there once it has passed this */
} pt_outcome;

/* The forward pass and the task's losses. It does not wait for a device to send the outcome. */
pt_tensor *pt_forward_losses(pt_forward *forward, pt_outcome *outcome);
/* Waits for the outcome, refuses a loss that is not finite, and adds it to the tally. `card` is NULL in
 * training. */
pontis_error *pt_outcome_count(const pt_outcome *outcome, pt_device *device, pt_tally *tally,
                               pt_scorecard *card);
