#include "trainer/batches/batches.h"

#include "client/core/prefetcher.h"
#include "common/base/clock.h"

enum { PASS_STREAM, SAMPLE_STREAM };

struct pt_batches {
    pt_prefetcher *prefetcher;
    uint64_t seed, examples, batch_size;
    pt_epochs epochs;
    uint64_t next, end; /* of a range */
    size_t size;
    pt_batch ring[];
};

/* Small batches repeat work on shared neighbours, but may have been chosen to save memory. */
static uint64_t scoring_batch_size(uint64_t batch_size) {
    return PT_MAX(batch_size, PT_MIN(4 * batch_size, 512));
}

static pontis_error *make_batch(pontis_graph *graph, void *item) {
    (void)graph;
    pt_batch *batch = item;
    const double started = pt_now();
    batch->seeds.size = 0;
    pontis_error *err = batch->source->prepare(batch);
    const double preparing = pt_now() - started;
    if (!err) err = pt_batch_fetch(batch, NULL);
    batch->sample_seconds += preparing;
    if (!err) err = pt_batch_stage(batch);
    batch->fetch_seconds = pt_now() - started - batch->sample_seconds;
    return err;
}

pontis_error *pt_batches_open(const pt_batch_source *source, pontis_split split, uint64_t examples,
                              pt_batches **out) {
    const pt_settings *settings = source->settings;
    const bool training = split == PONTIS_SPLIT_TRAIN;
    const uint64_t batch_size = training ? settings->batch_size : scoring_batch_size(settings->batch_size);
    const size_t size = source->prefetch + 1; /* with the one that the caller holds */
    pt_batches *batches = *out = calloc(1, sizeof *batches + size * sizeof(pt_batch));
    if (!batches) return pt_out_of_memory();
    *batches = (pt_batches){.seed = pt_subkey(settings->seed, split),
                            .examples = examples,
                            .batch_size = batch_size,
                            .epochs.batches = pt_ceil_div(examples, batch_size),
                            .size = size};
    pontis_error *err = pt_prefetcher_new(source->inputs->graph, make_batch, batches->ring, sizeof(pt_batch),
                                          size, &batches->prefetcher);
    for (size_t i = 0; !err && i < size; i++) {
        err = pt_batch_init(&batches->ring[i], source, training);
        batches->ring[i].split = split;
    }
    return err;
}

uint64_t pt_batches_per_epoch(const pt_batches *batches) {
    return batches->epochs.batches;
}

void pt_batches_set_epochs(pt_batches *batches, pt_epochs epochs) {
    batches->epochs = epochs;
}

void pt_batches_leave_out_inputs(pt_batches *batches) {
    for (size_t i = 0; i < batches->size; i++) batches->ring[i].without_inputs = true;
}

bool pt_batches_request(pt_batches *batches, uint64_t number) {
    pt_batch *batch = pt_prefetcher_vacant(batches->prefetcher);
    if (!batch) return false;
    batch->number = number;
    batch->epoch = pt_epochs_before(batches->epochs, number);
    batch->first = (number - pt_epoch_start(batches->epochs, batch->epoch)) * batches->batch_size;
    batch->count = PT_MIN(batches->batch_size, batches->examples - batch->first);
    batch->pass_seed = pt_subkey(pt_subkey(batches->seed, PASS_STREAM), batch->epoch);
    batch->key = pt_subkey(pt_subkey(batches->seed, SAMPLE_STREAM), number);
    pt_prefetcher_start(batches->prefetcher);
    return true;
}

void pt_batches_request_range(pt_batches *batches, uint64_t first, uint64_t end) {
    batches->end = end;
    for (batches->next = first; batches->next < end && pt_batches_request(batches, batches->next);)
        batches->next++;
}

pontis_error *pt_batches_next(pt_batches *batches, const pt_batch **out) {
    const pt_batch *batch = pt_prefetcher_take(batches->prefetcher);
    pt_batches_request_range(batches, batches->next, batches->end);
    pontis_error *err = pt_prefetcher_wait(batches->prefetcher);
    *out = err ? NULL : batch;
    return err;
}

void pt_batches_close(pt_batches *batches) {
    if (!batches) return;
    pt_prefetcher_free(batches->prefetcher);
    for (size_t i = 0; i < batches->size; i++) pt_batch_free(&batches->ring[i]);
    free(batches);
}
