/* Finding out what steps take of a device's memory, and giving the rest to features. */
#include "trainer/inputs/resident.h"
#include "trainer/nn/cuda/backend.h"
#include "trainer/tasks/trainer.h"

/* What is left free: later batches may be larger than the first, and NCCL and cuBLAS take some as they go. */
#define SPARE_STEPS 2
#define SPARE_SHARE 8

static pontis_error *try_training(pt_trainer *trainer) {
    pt_batches *batches = NULL;
    const pt_batch *batch = NULL;
    pt_tally tally = {0};
    pontis_error *err = pt_batches_open(trainer, PONTIS_SPLIT_TRAIN, &batches);
    if (!err) err = pt_batches_request(batches, 0);
    if (!err) err = pt_batches_next(batches, &batch);
    if (!err) err = pt_trainer_learn(trainer, batch, &tally);
    if (!err) err = pt_variables_push(trainer->variables, 0); /* which only drops the gradient */
    if (!err) err = pt_trainer_catch_up(trainer, &tally);
    pt_batches_close(batches);
    trainer->sampled_edges = 0;
    return err;
}

static pontis_error *try_scoring(pt_trainer *trainer, pontis_split split) {
    if (!trainer->objective.seeds[split]) return NULL;
    pt_scorecard card;
    pontis_error *err = pt_scorecard_init(&card, &trainer->objective.metrics, trainer->objective.outputs);
    if (!err) err = pt_error_prefix(pt_trainer_score_batches(trainer, split, 1, &card), "trying to score");
    pt_scorecard_free(&card);
    return err;
}

/* On variables of its own, since parameter servers must not hear of it. While those are there, it notes what
 * is free. */
static pontis_error *try_each_split(pt_trainer *trainer, size_t *step_bytes, size_t *free_bytes) {
    pt_table_store *store = NULL;
    pontis_error *err = pt_table_store_from_weights(&trainer->weights, &trainer->settings->optimizer, &store);
    if (!err) err = pt_local_variables_new(&trainer->weights, store, &trainer->variables);
    if (!err) err = pt_variables_pull(trainer->variables);
    for (pontis_split split = PONTIS_SPLIT_TRAIN; !err && split <= PONTIS_SPLIT_TEST; split++) {
        err = split == PONTIS_SPLIT_TRAIN ? try_training(trainer) : try_scoring(trainer, split);
        const size_t bytes = pt_tape_trim(&trainer->tape);
        *step_bytes = PT_MAX(*step_bytes, bytes);
    }
    *free_bytes = pt_device_free_bytes(trainer->device);
    pt_variables_free(trainer->variables);
    trainer->variables = NULL;
    pt_table_store_free(store);
    return err;
}

pontis_error *pt_trainer_rehearse(pt_trainer *trainer, uint64_t cache_bytes) {
    if (!trainer->device) return NULL;
    size_t step = 0, unused = 0;
    pontis_error *err = try_each_split(trainer, &step, &unused);
    const size_t spare = PT_MIN(SPARE_STEPS * step + unused / SPARE_SHARE, unused);
    if (!err) err = pt_resident_load(trainer, PT_MIN(cache_bytes, unused - spare), spare);
    pt_tape_trim(&trainer->tape);
    return err;
}
