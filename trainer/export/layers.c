#include "trainer/export/layers.h"

#include "common/base/log.h"
#include "common/cli/progress.h"
#include "common/io/file.h"
#include "trainer/export/sweep.h"

#define VALUES_TO_A_BATCH ((size_t)1 << 24) /* in its widest matrix */
#define NARROWEST_ROW 16                    /* an edge takes memory too */
#define FANOUTS_UNDER_CUTOFFS 8      /* seeds then share no rows, so a hub would be read whole for each */
#define MAX_LIST ((uint64_t)1 << 22) /* a layer that is needed for more nodes is computed for all */

/* A layer's output for some nodes: a file from each worker. */
typedef struct {
    const pt_node_set *nodes;
    size_t width;
    uint64_t rows_to_a_file;
    pt_input **files;
    const void **rows;
} stored_layer;

typedef struct {
    pt_context *context;
    const pt_model *model;
    const pt_job_place *place;
    pt_export_barrier *barrier;
    pt_export_writer *writer;
    pt_text_list hops;
    size_t widths[PT_MAX_HOPS + 1]; /* of each layer's input, and then of the outputs */
    size_t budget;
    bool takes_all; /* neighbours; otherwise it draws them as scoring does */

    size_t first_layer; /* of those that a batch goes through: it has a hop for each */
    stored_layer below;
    pt_output *above; /* NULL for the last layer */
    pt_progress progress;
} computation;

typedef struct {
    const stored_layer *layer;
    const uint64_t *nodes;
    float *out;
} gathering;

static void gather_tile(const void *context, pt_tile tile) {
    const gathering *job = context;
    const stored_layer *layer = job->layer;
    for (size_t i = tile.first; i < tile.end; i++) {
        const uint64_t at = pt_node_set_position(layer->nodes, job->nodes[i]);
        const float *rows = layer->rows[at / layer->rows_to_a_file];
        memcpy(job->out + i * layer->width, rows + at % layer->rows_to_a_file * layer->width,
               layer->width * sizeof(float));
    }
}

static pt_tensor *gather(const stored_layer *layer, const pt_batch *batch, pt_tape *tape) {
    float *rows = pt_tape_alloc(tape, batch->node_count, layer->width * sizeof *rows);
    pt_tape_tiles(tape, batch->node_count, pt_tile_rows(layer->width), gather_tile,
                  &(gathering){.layer = layer, .nodes = batch->nodes, .out = rows});
    return pt_constant(tape, rows, batch->node_count, layer->width);
}

/* Fills in h[first + 1] and on from h[first], for as many layers as the batch has hops. Gives the last. */
static pt_tensor *apply_layers(pt_forward *forward, size_t first, pt_tensor **h) {
    const pt_batch *batch = forward->batch;
    const size_t end = first + (batch->blocks ? pontis_blocks_hops(batch->blocks) : 0);
    pt_forward_set_edges(forward, first);
    size_t layer = first;
    for (; !forward->net.tape->error && layer < end; layer++)
        h[layer + 1] = pt_net_layer(&forward->net, layer, h[layer]);
    return h[layer];
}

/* Only the model knows how wide its layers are, so it is run on an empty batch. */
static pontis_error *measure(pt_context *context, size_t *widths) {
    const pt_model *model = context->model;
    pt_batch batch;
    pontis_error *err = pt_batch_init(&batch, &model->batches, false);
    if (!err) err = pt_batch_fetch(&batch, NULL);
    if (!err) {
        pt_forward forward;
        pt_forward_begin(&forward, context, &batch);
        pt_tensor *h[PT_MAX_HOPS + 1] = {pt_forward_inputs(&forward)};
        apply_layers(&forward, 0, h);
        for (size_t layer = 0; layer <= model->layers && h[layer]; layer++) widths[layer] = h[layer]->cols;
        err = pt_tape_end(&context->tape);
    }
    pt_batch_free(&batch);
    return err;
}

/* Where the last layer turns into predictions, the embedding is what goes into it. */
static size_t embedding_layer(const pt_model *model) {
    return model->layers - (model->task == &pt_node_task && model->layers > 1);
}

pontis_error *pt_export_dim(pt_context *context, size_t *out) {
    size_t widths[PT_MAX_HOPS + 1] = {0};
    pontis_error *err = measure(context, widths);
    *out = widths[embedding_layer(context->model)];
    return err;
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

static pontis_error *write_results(const computation *work, const pt_batch *batch, pt_tensor **h) {
    const pt_model *model = work->model;
    const float *embeddings =
        seed_rows(work->context, h[embedding_layer(model)], batch->count, model->task->embed);
    const float *predictions = seed_rows(work->context, h[model->layers], batch->count,
                                         model->task == &pt_node_task ? model->task->predict : NULL);
    return work->context->tape.error
               ? NULL
               : pt_export_writer_add(work->writer, batch->seeds.data, batch->count, embeddings, predictions);
}

static pontis_error *compute_batch(void *context, const pt_batch *batch) {
    computation *work = context;
    pt_tape *tape = &work->context->tape;
    pt_forward forward;
    pt_tensor *h[PT_MAX_HOPS + 1];
    pt_forward_begin(&forward, work->context, batch);
    h[work->first_layer] =
        work->first_layer ? gather(&work->below, batch, tape) : pt_forward_inputs(&forward);
    const pt_tensor *rows = apply_layers(&forward, work->first_layer, h);
    const float *to_store = work->above ? pt_download(tape, rows) : NULL;
    if (!tape->error)
        pt_tape_fail(tape, work->above ? pt_output_write(work->above, to_store,
                                                         batch->count * rows->cols * sizeof(float))
                                       : write_results(work, batch, h));
    pt_progress_add(&work->progress, batch->count, NULL);
    pontis_error *err = pt_tape_end(tape);
    return err ? err : pt_export_barrier_check(work->barrier);
}

static pt_sweep sweep_of(const computation *work, const pt_node_set *nodes, size_t layer) {
    const size_t layers = work->model->layers;
    return (pt_sweep){.model = work->model,
                      .nodes = nodes,
                      .end = nodes->count,
                      .hops = layers ? (pt_text_list){work->hops.items + layers - 1 - layer, 1} : work->hops,
                      .budget = work->budget,
                      .key = pt_subkey(work->model->settings->seed, layer),
                      .with_inputs = !layer,
                      .takes_all = work->takes_all};
}

static pontis_error *compute_share(computation *work, pt_sweep sweep, const char *name) {
    sweep.first = pt_share_start(sweep.nodes->count, work->place, work->place->task_index);
    sweep.end = pt_share_start(sweep.nodes->count, work->place, work->place->task_index + 1);
    pt_log(PT_LOG_INFO, "%s: %s nodes", name, pt_count_text(sweep.end - sweep.first).text);
    pt_progress_start(&work->progress, name, "nodes", sweep.end - sweep.first);
    pontis_error *err = pt_sweep_run(&sweep, compute_batch, work);
    if (!err) pt_progress_finish(&work->progress);
    return err;
}

static void close_stored(stored_layer *layer, size_t workers) {
    for (size_t worker = 0; layer->files && worker < workers; worker++) pt_input_close(layer->files[worker]);
    free((void *)layer->files);
    free((void *)layer->rows);
    *layer = (stored_layer){0};
}

static pontis_error *open_stored(computation *work, const pt_node_set *nodes, size_t width,
                                 const char *name) {
    const pt_job_place *place = work->place;
    stored_layer *layer = &work->below;
    *layer = (stored_layer){.nodes = nodes,
                            .width = width,
                            .rows_to_a_file = pt_share_start(nodes->count, place, 1),
                            .files = (pt_input **)calloc(place->worker_num, sizeof(pt_input *)),
                            .rows = (const void **)calloc(place->worker_num, sizeof(void *))};
    pontis_error *err = layer->files && layer->rows ? NULL : pt_out_of_memory();
    for (size_t worker = 0; !err && worker < place->worker_num; worker++) {
        const uint64_t rows =
            pt_share_start(nodes->count, place, worker + 1) - pt_share_start(nodes->count, place, worker);
        const pt_path path = pt_export_barrier_path(work->barrier, name, worker);
        err = pt_input_open(path.text, &layer->files[worker]);
        if (!err && pt_input_size(layer->files[worker]) != rows * width * sizeof(float))
            err = PT_ERROR(PT_EDATA, "%s does not hold the %" PRIu64 " rows of worker %zu", path.text, rows,
                           worker);
        if (!err && rows) err = pt_input_map(layer->files[worker], &layer->rows[worker]);
    }
    return err;
}

/* `older` is this worker's file of the layer below, and is replaced by that of this one. */
static pontis_error *store_layer(computation *work, const pt_node_set *nodes, size_t layer, pt_path *older) {
    char name[32], title[64];
    snprintf(name, sizeof name, "layer%zu", layer + 1);
    snprintf(title, sizeof title, "computing layer %zu of %zu", layer + 1, work->model->layers);
    const pt_path path = pt_export_barrier_path(work->barrier, name, work->place->task_index);
    pontis_error *err = pt_output_create(path.text, &work->above);
    if (!err) err = compute_share(work, sweep_of(work, nodes, layer), title);
    if (!err) err = pt_output_publish(work->above);
    pt_output_close(work->above);
    work->above = NULL;
    close_stored(&work->below, work->place->worker_num);
    snprintf(title, sizeof title, "finish layer %zu", layer + 1);
    if (!err) err = pt_export_barrier_gather(work->barrier, &(pt_export_barrier_note){0}, title);
    if (!err) err = pt_export_barrier_release(work->barrier);
    if (!err && *older->text) err = pt_path_remove(older->text);
    *older = path;
    return err ? err : open_stored(work, nodes, work->widths[layer + 1], name);
}

typedef struct {
    const computation *work;
    pt_node_set *reached;
    uint64_t limit;
} search;

/* PT_ELIMIT ends a search that has found too many. */
static pontis_error *note_reached(void *context, const pt_batch *batch) {
    const search *job = context;
    pt_node_set *reached = job->reached;
    pontis_error *err =
        pt_buffer_append(&reached->listed, batch->nodes, batch->node_count * sizeof(uint64_t));
    if (!err && reached->listed.size / sizeof(uint64_t) > 2 * job->limit)
        err = pt_node_set_sort(reached, job->work->model->graph);
    if (!err && reached->count > job->limit) err = PT_ERROR(PT_ELIMIT, "too many nodes to list");
    return err ? err : pt_export_barrier_check(job->work->barrier);
}

/* The nodes whose rows `layer` reads to compute those of `nodes`; or, if they are many, all. */
static pontis_error *find_sources(const computation *work, const pt_node_set *nodes, size_t layer,
                                  pt_node_set *out) {
    pontis_graph *graph = work->model->graph;
    const uint64_t all = pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    search job = {.work = work, .reached = out, .limit = PT_MIN(MAX_LIST, all / 2)};
    const pt_sweep sweep = sweep_of(work, nodes, layer);
    pontis_error *err = NULL;
    if (nodes->count <= job.limit) {
        err = pt_sweep_run(&sweep, note_reached, &job);
        if (out->count <= job.limit) return err ? err : pt_node_set_sort(out, graph);
    }
    pt_error_free(err);
    pt_node_set_free(out);
    return pt_every_node(graph, out);
}

static pontis_error *compute_by_layers(computation *work, const pt_node_set *nodes) {
    const size_t last = PT_MAX(work->model->layers, 1) - 1;
    pt_node_set needed[PT_MAX_HOPS] = {{0}};
    pt_path stored_path = {""};
    pontis_error *err = NULL;
    for (size_t layer = last; !err && layer; layer--)
        err = find_sources(work, layer == last ? nodes : &needed[layer], layer, &needed[layer - 1]);
    for (; !err && work->first_layer < last; work->first_layer++)
        err = store_layer(work, &needed[work->first_layer], work->first_layer, &stored_path);
    if (!err) err = compute_share(work, sweep_of(work, nodes, last), "exporting");
    close_stored(&work->below, work->place->worker_num);
    for (size_t layer = 0; layer < last; layer++) pt_node_set_free(&needed[layer]);
    return err;
}

/* Each seed sees the graph as of its own time, so seeds share no rows, and each goes through all layers. */
static pontis_error *compute_at_node_times(computation *work, const pt_node_set *nodes) {
    const pt_model *model = work->model;
    const bool is_sampled = !work->takes_all && !model->batches.sampling[false].fanouts.has_all;
    const pt_sweep sweep = {.model = model,
                            .nodes = nodes,
                            .hops = work->hops,
                            .budget = is_sampled ? model->settings->batch_size : work->budget,
                            .key = model->settings->seed,
                            .with_inputs = true,
                            .takes_all = work->takes_all,
                            .at_node_times = true,
                            .is_sampled = is_sampled};
    return compute_share(work, sweep, "exporting");
}

/* A text for each hop, in which "all" has become the most that a sweep takes. With `takes_all`, so has every
 * other count but 0, or at node times a multiple of itself. */
static pontis_error *cap_fanouts(const pt_fanouts *fanouts, bool takes_all, bool at_node_times,
                                 pt_arena *memory, pt_text_list *out) {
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

pontis_error *pt_export_layers(pt_context *context, const pt_node_set *nodes, const pt_job_place *place,
                               pt_export_barrier *barrier, pt_export_writer *writer) {
    const pt_model *model = context->model;
    const pt_settings *settings = model->settings;
    const bool at_node_times = settings->temporal && model->task == &pt_node_task;
    /* Taking all neighbours gives the limit of uniform sampling. Weighted sampling has another limit for each
     * model, so there the export samples too. The latest neighbours are no sample. */
    const bool takes_all =
        !settings->weighted && !settings->recent && (!at_node_times || !settings->eval_fanouts);
    computation work = {.context = context,
                        .model = model,
                        .place = place,
                        .barrier = barrier,
                        .writer = writer,
                        .takes_all = takes_all};
    const pt_fanouts *fanouts = &model->batches.sampling[false].fanouts;
    pt_arena memory = {0};
    pontis_error *err = measure(context, work.widths);
    if (!err) err = cap_fanouts(fanouts, takes_all, at_node_times, &memory, &work.hops);
    size_t widest = PT_MAX(NARROWEST_ROW, settings->dim);
    for (size_t layer = 0; layer <= model->layers; layer++) widest = PT_MAX(widest, work.widths[layer]);
    work.budget = pt_ceil_div(VALUES_TO_A_BATCH, widest);
    if (takes_all && settings->eval_fanouts && !fanouts->has_all)
        pt_log(PT_LOG_INFO, "an export takes all neighbours: only scoring draws --eval_fanouts %s",
               settings->eval_fanouts);
    if (!err) err = (at_node_times ? compute_at_node_times : compute_by_layers)(&work, nodes);
    pt_arena_free(&memory);
    return err;
}
