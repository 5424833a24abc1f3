/* A ring of batches, each made by one job on the graph's threads. */
#include <stdatomic.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "trainer/tasks/trainer.h"

enum { PASS_STREAM, SAMPLE_STREAM };

typedef struct {
    pt_batch batch;
    pontis_future *future;
    atomic_bool *abandoned;
} slot;

struct pt_batches {
    const pt_trainer *trainer;
    pontis_split split;
    uint64_t seed, batch_size, per_epoch;
    uint64_t next, end; /* of a range */
    uint64_t started, delivered;
    atomic_bool abandoned; /* so that no later batch waits out a timeout of its own */
    size_t size;
    slot slots[];
};

/* Small batches repeat work on shared neighbours, but may have been chosen to save memory. */
static uint64_t scoring_batch_size(uint64_t batch_size) {
    return PT_MAX(batch_size, PT_MIN(4 * batch_size, 512));
}

pontis_error *pt_batches_open(const pt_trainer *trainer, pontis_split split, pt_batches **out) {
    const pt_settings *settings = trainer->settings;
    const bool training = split == PONTIS_SPLIT_TRAIN;
    const size_t size = pt_trainer_prefetch(trainer) + 1; /* with the one that the caller holds */
    *out = NULL;
    if (!trainer->objective.seeds[split])
        return PT_ERROR(PT_EDATA, "%s",
                        trainer->objective.if_empty ? trainer->objective.if_empty
                                                    : "there is nothing to learn from");
    pt_batches *batches = calloc(1, sizeof *batches + size * sizeof(slot));
    if (!batches) return pt_out_of_memory();
    *batches = (pt_batches){trainer, split, pt_subkey(settings->seed, split),
                            training ? settings->batch_size : scoring_batch_size(settings->batch_size),
                            .size = size};
    batches->per_epoch = pt_ceil_div(trainer->objective.seeds[split], batches->batch_size);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < size; i++) {
        batches->slots[i].abandoned = &batches->abandoned;
        err = pt_batch_init(&batches->slots[i].batch, trainer, training);
    }
    if (err)
        pt_batches_close(batches);
    else
        *out = batches;
    return err;
}

uint64_t pt_batches_per_epoch(const pt_batches *batches) {
    return batches->per_epoch;
}

void pt_batches_leave_out_inputs(pt_batches *batches) {
    for (size_t i = 0; i < batches->size; i++) batches->slots[i].batch.without_inputs = true;
}

static pontis_error *make_batch(pontis_graph *graph, void *context) {
    (void)graph;
    slot *place = context;
    pt_batch *batch = &place->batch;
    if (*place->abandoned) return PT_ERROR(PT_ECANCELLED, "an earlier batch failed");
    const double started = pt_now();
    batch->seeds.size = 0;
    pontis_error *err = batch->trainer->task->prepare(batch);
    const double preparing = pt_now() - started;
    if (!err) err = pt_batch_fetch(batch, NULL);
    batch->sample_seconds += preparing;
    if (!err) err = pt_batch_stage(batch);
    batch->fetch_seconds = pt_now() - started - batch->sample_seconds;
    return err;
}

pontis_error *pt_batches_request(pt_batches *batches, uint64_t number) {
    if (batches->started - batches->delivered == batches->size - 1)
        return PT_ERROR(PT_ELIMIT, "more batches were asked for than --prefetch allows");
    slot *place = &batches->slots[batches->started % batches->size];
    pt_batch *batch = &place->batch;
    batch->split = batches->split;
    batch->number = number;
    batch->epoch = number / batches->per_epoch;
    batch->first = number % batches->per_epoch * batches->batch_size;
    batch->count =
        PT_MIN(batches->batch_size, batches->trainer->objective.seeds[batches->split] - batch->first);
    batch->pass_seed = pt_subkey(pt_subkey(batches->seed, PASS_STREAM), batch->epoch);
    batch->key = pt_subkey(pt_subkey(batches->seed, SAMPLE_STREAM), number);
    pontis_error *err = pontis_future_start(batches->trainer->graph, make_batch, place, &place->future);
    batches->started += !err;
    return err;
}

pontis_error *pt_batches_request_range(pt_batches *batches, uint64_t first, uint64_t end) {
    pontis_error *err = NULL;
    batches->end = end;
    for (batches->next = first;
         !err && batches->next < end && batches->started - batches->delivered < batches->size - 1;)
        err = pt_batches_request(batches, batches->next++);
    return err;
}

pontis_error *pt_batches_next(pt_batches *batches, const pt_batch **out) {
    *out = NULL;
    if (batches->delivered == batches->started) return NULL;
    slot *place = &batches->slots[batches->delivered++ % batches->size];
    pontis_error *err = pt_batches_request_range(batches, batches->next, batches->end);
    err = pt_error_first(pontis_future_finish(place->future), err);
    if (err)
        batches->abandoned = true;
    else
        *out = &place->batch;
    return err;
}

void pt_batches_close(pt_batches *batches) {
    if (!batches) return;
    batches->abandoned = true;
    while (batches->delivered < batches->started)
        pt_error_free(pontis_future_finish(batches->slots[batches->delivered++ % batches->size].future));
    for (size_t i = 0; i < batches->size; i++) pt_batch_free(&batches->slots[i].batch);
    free(batches);
}
