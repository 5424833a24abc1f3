/* The trainer's own batches and steps, at the peers' settings. */
#include "tools/bench/bench.h"
#include "trainer/tasks/trainer.h"

#define DEVICE_TIMEOUT 60.0

typedef struct {
    pt_trainer *trainer;
    pt_batches *batches;
} training;

static pontis_error *open_batches(void *context, uint64_t first_batch, uint64_t count) {
    training *run = context;
    pontis_error *err = pt_batches_open(run->trainer, PONTIS_SPLIT_TRAIN, &run->batches);
    return err ? err : pt_batches_request_range(run->batches, first_batch, first_batch + count);
}

static pontis_error *step(void *context, const pontis_blocks **blocks) {
    pt_trainer *trainer = ((training *)context)->trainer;
    const pt_batch *batch = NULL;
    pt_tally tally = {0};
    pontis_error *err = pt_batches_next(((training *)context)->batches, &batch);
    if (!err) err = pt_variables_pull(trainer->variables);
    if (!err) err = pt_trainer_learn(trainer, batch, &tally);
    if (!err) *blocks = batch->blocks;
    return err ? err : pt_variables_push(trainer->variables, tally.examples);
}

static void close_batches(void *context) {
    pt_batches_close(((training *)context)->batches);
}

static pontis_error *measure(pt_bench *bench, pt_trainer *trainer) {
    const pt_batch_work work = {open_batches,
                                step,
                                close_batches,
                                &(training){trainer, NULL},
                                .device = trainer->device,
                                .warm_up_is_part_of_epoch = true};
    pt_batch_timing timing;
    pt_scores test = {0};
    pontis_error *err = pt_time_batches(bench, &work, &timing);
    if (err) return err;
    const double epochs = (double)timing.seeds / (double)trainer->objective.seeds[PONTIS_SPLIT_TRAIN];
    pt_json_rounded(&bench->json, "seconds_per_epoch", timing.seconds / epochs, 3);
    err = pt_trainer_catch_up(trainer, &(pt_tally){0});
    if (!err) err = pt_trainer_score(trainer, PONTIS_SPLIT_TEST, bench->test_batches, &test);
    if (!err && test.tally.examples)
        pt_json_rounded(&bench->json, trainer->objective.metrics.items[0].name.text, test.values[0], 4);
    return err;
}

pontis_error *pt_bench_train(pt_bench *bench) {
    pt_settings settings;
    pt_settings_init(&settings);
    settings.model = "graphsage";
    settings.task = "node";
    settings.dim = 256;
    settings.embedding_dim = 32;
    settings.fanouts = PT_BENCH_FANOUTS;
    settings.batch_size = PT_BENCH_BATCH_SIZE;
    settings.optimizer = (pt_optimizer){.kind = PT_ADAM, .learning_rate = 0.003};
    pt_trainer trainer;
    pontis_error *err = pt_trainer_init(&trainer, &settings);
    pt_device *device = NULL;
    if (!err) err = pt_device_options_open(&bench->device_options, NULL, DEVICE_TIMEOUT, &device);
    if (!err) err = pt_trainer_use_device(&trainer, device);
    if (!err) err = pt_trainer_open(&trainer, bench->graph, bench->conf.threads);
    if (!err) err = pt_trainer_rehearse(&trainer, bench->device_options.cache_bytes);
    pt_table_store *store = NULL;
    if (!err) err = pt_table_store_from_weights(&trainer.weights, &settings.optimizer, &store);
    if (!err) err = pt_local_variables_new(&trainer.weights, store, &trainer.variables);
    if (!err) err = measure(bench, &trainer);
    if (!err) pt_json_string(&bench->json, "device", device ? pt_device_name(device) : "cpu");
    pt_variables_free(trainer.variables);
    pt_table_store_free(store);
    pt_trainer_close(&trainer);
    pt_device_close(device);
    pt_options_free(&settings.model_options);
    return err;
}
