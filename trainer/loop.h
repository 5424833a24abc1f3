/* The training loop: epochs of steps, each followed by a score on the validation nodes. */
#pragma once

#include "trainer/model_dir.h"

typedef struct {
    uint64_t epochs, steps;
    double seconds;  /* in steps and waiting for their batches */
    pt_tally recent; /* of the last epoch's train nodes */
} pt_training;

/* Saves each model that is the best so far; without validation nodes that is the latest. */
pontis_error *pt_train(pt_trainer *trainer, pt_model_dir *dir, pt_training *out);
