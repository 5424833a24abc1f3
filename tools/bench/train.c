/* The trainer's own batches and steps, at the peers' settings. */
#include "tools/bench/bench.h"
#include "trainer/loop/device_memory.h"
#include "trainer/tasks/evaluation.h"
#include "trainer/tasks/training.h"

#define DEVICE_TIMEOUT 60.0

typedef struct {
    pt_training *training;
    pt_batches *batches;
} work_state;

static pontis_error *open_batches(void *context, uint64_t first_batch, uint64_t count) {
    work_state *run = context;
    pontis_error *err = pt_model_batches(run->training->context->model, PONTIS_SPLIT_TRAIN, &run->batches);
    if (!err) pt_batches_request_range(run->batches, first_batch, first_batch + count);
    return err;
}

static pontis_error *step(void *context, const pontis_blocks **blocks) {
    pt_training *training = ((work_state *)context)->training;
    const pt_batch *batch = NULL;
    pt_tally tally = {0};
    pontis_error *err = pt_batches_next(((work_state *)context)->batches, &batch);
    if (!err) err = pt_variables_pull(training->context->variables);
    if (!err) err = pt_training_learn(training, batch, &tally);
    if (!err) *blocks = batch->blocks;
    return err ? err : pt_variables_push(training->context->variables, tally.examples);
}

static void close_batches(void *context) {
    pt_batches_close(((work_state *)context)->batches);
}

static pontis_error *measure(pt_bench *bench, pt_training *training) {
    const pt_model *model = training->context->model;
    const pt_batch_work work = {.open = open_batches,
                                .next = step,
                                .close = close_batches,
                                .context = &(work_state){.training = training},
                                .device = model->device,
                                .warm_up_is_part_of_epoch = true};
    pt_batch_timing timing;
    pt_scores test = {0};
    pontis_error *err = pt_time_batches(bench, &work, &timing);
    if (err) return err;
    const double epochs = (double)timing.seeds / (double)model->objective.seeds[PONTIS_SPLIT_TRAIN];
    pt_json_rounded(&bench->json, "seconds_per_epoch", timing.seconds / epochs, 3);
    err = pt_training_catch_up(training, &(pt_tally){0});
    if (!err) err = pt_evaluate(training->context, PONTIS_SPLIT_TEST, bench->test_batches, false, &test);
    if (!err && test.tally.examples)
        pt_json_rounded(&bench->json, model->objective.metrics.items[0].name.text, test.values[0], 4);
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
    pt_device *device = NULL;
    pt_model model = {0};
    pt_context context = {0};
    pontis_error *err = pt_device_options_open(&bench->device_options, NULL, DEVICE_TIMEOUT, &device);
    if (!err) err = pt_model_init(&model, &settings, device, bench->device_options.precision);
    if (!err) err = pt_model_open(&model, bench->graph, NULL, false, bench->conf.threads);
    if (!err) err = pt_context_open(&context, &model, bench->conf.threads);
    if (!err) err = pt_plan_device_memory(&model, &context, bench->device_options.cache_bytes);
    pt_table_store *store = NULL;
    if (!err) err = pt_table_store_from_weights(&model.weights, &settings.optimizer, &store);
    if (!err) err = pt_local_variables_new(&model.weights, store, &context.variables);
    if (!err) err = measure(bench, &(pt_training){.context = &context});
    if (!err) pt_json_string(&bench->json, "device", device ? pt_device_name(device) : "cpu");
    pt_variables_free(context.variables);
    pt_table_store_free(store);
    pt_context_close(&context);
    pt_model_close(&model);
    pt_device_close(device);
    pt_options_free(&settings.model_options);
    return err;
}
