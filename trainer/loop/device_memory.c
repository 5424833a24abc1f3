#include "trainer/loop/device_memory.h"

#include "trainer/inputs/resident.h"
#include "trainer/nn/cuda/backend.h"
#include "trainer/tasks/evaluation.h"
#include "trainer/tasks/training.h"

/* What is left free: later batches may be larger than the first, and NCCL and cuBLAS take some as they go. */
#define SPARE_STEPS 2
#define SPARE_SHARE 8

static pontis_error *try_training(pt_context *context) {
    pt_training training = {.context = context};
    pt_batches *batches = NULL;
    const pt_batch *batch = NULL;
    pt_tally tally = {0};
    pontis_error *err = pt_model_batches(context->model, PONTIS_SPLIT_TRAIN, &batches);
    if (!err) pt_batches_request(batches, 0);
    if (!err) err = pt_batches_next(batches, &batch);
    if (!err) err = pt_training_learn(&training, batch, &tally);
    if (!err) err = pt_variables_push(context->variables, 0); /* which only drops the gradient */
    if (!err) err = pt_training_catch_up(&training, &tally);
    pt_batches_close(batches);
    return err;
}

static pontis_error *try_scoring(pt_context *context, pontis_split split) {
    const pt_model *model = context->model;
    if (!model->objective.seeds[split]) return NULL;
    pt_scorecard card;
    pontis_error *err = pt_scorecard_init(&card, &model->objective.metrics, model->objective.outputs);
    if (!err) err = pt_error_prefix(pt_evaluate_batches(context, split, 1, &card, NULL), "trying to score");
    pt_scorecard_free(&card);
    return err;
}

/* On variables of its own, since parameter servers must not hear of it. While those are there, it notes what
 * is free. */
static pontis_error *try_each_split(pt_model *model, pt_context *context, size_t *step_bytes,
                                    size_t *free_bytes) {
    pt_table_store *store = NULL;
    pontis_error *err = pt_table_store_from_weights(&model->weights, &model->settings->optimizer, &store);
    if (!err) err = pt_local_variables_new(&model->weights, store, &context->variables);
    if (!err) err = pt_variables_pull(context->variables);
    for (pontis_split split = PONTIS_SPLIT_TRAIN; !err && split <= PONTIS_SPLIT_TEST; split++) {
        err = split == PONTIS_SPLIT_TRAIN ? try_training(context) : try_scoring(context, split);
        const size_t bytes = pt_tape_trim(&context->tape);
        *step_bytes = PT_MAX(*step_bytes, bytes);
    }
    *free_bytes = pt_device_free_bytes(model->device);
    pt_variables_free(context->variables);
    context->variables = NULL;
    pt_table_store_free(store);
    return err;
}

static pontis_error *count_reads(const void *model, uint64_t wanted, pt_row_map *reads) {
    pt_batches *batches = NULL;
    pontis_error *err = pt_model_batches(model, PONTIS_SPLIT_TRAIN, &batches);
    if (!err) pt_batches_leave_out_inputs(batches);
    if (!err) pt_batches_request_range(batches, 0, pt_batches_per_epoch(batches));
    const pt_batch *batch = NULL;
    for (uint64_t seen = 0; !err && seen < wanted && !(err = pt_batches_next(batches, &batch)) && batch;
         seen += batch->node_count)
        for (size_t i = 0; !err && i < batch->node_count; i++) {
            bool is_new = false;
            pt_keyed_row *row = pt_row_map_get(reads, batch->nodes[i], &is_new);
            if (row) row->stamp++;
            if (!row) err = pt_out_of_memory();
        }
    pt_batches_close(batches);
    return err;
}

pontis_error *pt_plan_device_memory(pt_model *model, pt_context *context, uint64_t cache_bytes) {
    if (!model->device) return NULL;
    size_t step = 0, unused = 0;
    pontis_error *err = try_each_split(model, context, &step, &unused);
    const size_t spare = PT_MIN(SPARE_STEPS * step + unused / SPARE_SHARE, unused);
    const pt_resident_plan plan = {.device = model->device,
                                   .reader = &context->reader,
                                   .tape = &context->tape,
                                   .bytes = PT_MIN(cache_bytes, unused - spare),
                                   .spare_bytes = spare,
                                   .count_reads = count_reads,
                                   .context = model};
    if (!err) err = pt_resident_load(&model->inputs, &plan);
    pt_tape_trim(&context->tape);
    return err;
}
