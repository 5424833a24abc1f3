/* The state of a training run in one process, and learning from a batch.
 *
 * A step is a pull of the variables, any number of batches, and a push. Batches only add to the gradient, so
 * a step that is given up before its push has changed nothing. */
#pragma once

#include "trainer/tasks/context.h"

/* Set `context`, and leave the rest zero. */
struct pt_training {
    pt_context *context;
    uint64_t end_batch;     /* of the run, for a task whose learning rate falls */
    pt_watch watch;         /* lets the step under way be given up */
    uint64_t sampled_edges; /* so far */
    pt_outcome uncounted;   /* of the last batch, if the device was still at work on it */
};

/* Adds a batch to the step under way, and to `tally`. Where a device keeps the variables, it does not wait
 * for that: `tally` then gets the loss and the predictions of the batch before. */
pontis_error *pt_training_learn(pt_training *training, const pt_batch *batch, pt_tally *tally);
/* Adds what the last batch has left uncounted. Call it before the context is used for anything but the next.
 */
pontis_error *pt_training_catch_up(pt_training *training, pt_tally *tally);
