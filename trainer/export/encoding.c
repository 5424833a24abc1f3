#include "trainer/export/encoding.h"

#include "trainer/export/sweep.h"

#define NARROWEST_ROW 16        /* an edge takes memory too */
#define FANOUTS_UNDER_CUTOFFS 8 /* seeds then share no rows, so a hub would be read whole for each */

pt_tensor *pt_apply_layers(pt_forward *forward, size_t first, pt_tensor **h) {
    const pt_batch *batch = forward->batch;
    const size_t end = first + (batch->blocks ? pontis_blocks_hops(batch->blocks) : 0);
    pt_forward_set_edges(forward, first);
    size_t layer = first;
    for (; !forward->net.tape->error && layer < end; layer++)
        h[layer + 1] = pt_net_layer(&forward->net, layer, h[layer]);
    return h[layer];
}

/* Where the last layer turns into predictions, the embedding is what goes into it. */
static size_t embedding_layer(const pt_model *model) {
    return model->layers - (model->task->labels_seeds && !model->task->head && model->layers > 1);
}

/* The seeds' rows, each changed by one of the task's hooks if it has that one. */
static const float *seed_rows(pt_context *context, const pt_tensor *rows, size_t count,
                              void (*hook)(const pt_model *model, float *row)) {
    const float *values = pt_download(&context->tape, rows);
    if (!hook) return values;
    float *copy = pt_tape_alloc(&context->tape, count, rows->cols * sizeof *copy);
    for (size_t at = 0; copy && at < count * rows->cols; at += rows->cols)
        hook(context->model, memcpy(copy + at, values + at, rows->cols * sizeof *copy));
    return copy;
}

pt_node_results pt_node_results_of(pt_forward *forward, pt_tensor **h) {
    const pt_model *model = forward->batch->model;
    const size_t count = pt_batch_seed_count(forward->batch);
    if (forward->net.tape->error) return (pt_node_results){0};
    const pt_learning_task *task = model->task;
    pt_tensor *embeddings = pt_forward_pool(forward, h[embedding_layer(model)]);
    pt_tensor *outputs =
        task->labels_seeds && task->head ? pt_forward_head(forward, embeddings) : h[model->layers];
    return (pt_node_results){
        seed_rows(forward->context, embeddings, count, task->embed),
        seed_rows(forward->context, outputs, count, task->labels_seeds ? task->predict : NULL)};
}

/* Only the model knows how wide its layers are, so it is run on an empty batch. */
pontis_error *pt_measure_layers(pt_context *context, pt_layer_widths *out) {
    const pt_model *model = context->model;
    *out = (pt_layer_widths){.widest = PT_MAX(NARROWEST_ROW, model->settings->dim)};
    pt_batch batch;
    pontis_error *err = pt_batch_init(&batch, &model->batches, false);
    if (!err) err = pt_batch_fetch(&batch, NULL);
    if (!err) {
        pt_forward forward;
        pt_forward_begin(&forward, context, &batch);
        pt_tensor *h[PT_MAX_HOPS + 1] = {pt_forward_inputs(&forward)};
        pt_apply_layers(&forward, 0, h);
        for (size_t layer = 0; layer <= model->layers && h[layer]; layer++) {
            out->inputs[layer] = h[layer]->cols;
            out->widest = PT_MAX(out->widest, h[layer]->cols);
        }
        err = pt_tape_end(&context->tape);
    }
    out->embedding = out->inputs[embedding_layer(model)];
    pt_batch_free(&batch);
    return err;
}

pt_similarity pt_model_similarity(const pt_model *model) {
    const pt_learning_task *task = model->task;
    return task == &pt_link_task || task == &pt_lightgcn_task || task == &pt_unsupervised_task ? PT_DOT
                                                                                               : PT_COSINE;
}

/* Taking all neighbours gives the limit of uniform sampling. Weighted sampling has another limit for each
 * model, so there the export samples too. The latest neighbours are no sample. */
bool pt_export_takes_all(const pt_model *model) {
    const pt_settings *settings = model->settings;
    return !settings->weighted && !settings->recent &&
           (!pt_is_at_node_times(model) || !settings->eval_fanouts);
}

/* "all" becomes the most that a sweep takes. Where it takes all, so does every
 * other count but 0, or at node times a multiple of itself. */
pontis_error *pt_export_hops(const pt_model *model, pt_arena *memory, pt_text_list *out) {
    const pt_fanouts *fanouts = &model->batches.sampling[false].fanouts;
    const bool takes_all = pt_export_takes_all(model), at_node_times = pt_is_at_node_times(model);
    *out = (pt_text_list){.items = (const char **)pt_arena_alloc(memory, fanouts->hop_count, sizeof(char *))};
    for (; out->items && out->count < fanouts->hop_count; out->count++) {
        const pt_hop_fanouts *hop = &fanouts->hops[out->count];
        const char *text = "";
        for (const pt_fanout *group = hop->groups; text && group < hop->groups + hop->group_count; group++) {
            const bool is_capped = takes_all ? group->count > 0 : group->count == PT_ALL;
            const uint64_t most =
                at_node_times && group->count < PT_SWEEP_MAX_NEIGHBORS / FANOUTS_UNDER_CUTOFFS
                    ? FANOUTS_UNDER_CUTOFFS * group->count
                    : PT_SWEEP_MAX_NEIGHBORS;
            text = pt_arena_printf(memory, "%s%s%s%s%" PRIu64, text, *text ? "+" : "",
                                   group->types ? group->types : "", group->types ? ":" : "",
                                   is_capped ? most : group->count);
        }
        if (!text) return pt_out_of_memory();
        out->items[out->count] = text;
    }
    return out->items ? NULL : pt_out_of_memory();
}
