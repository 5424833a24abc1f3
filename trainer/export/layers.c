#include "trainer/export/layers.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/stop.h"
#include "common/cli/progress.h"
#include "common/io/file.h"
#include "trainer/export/sweep.h"

#define VALUES_TO_A_BATCH ((size_t)1 << 24) /* in its widest matrix */
#define MAX_LIST ((uint64_t)1 << 22)        /* a layer that is needed for more nodes is computed for all */

/* A layer's output for some nodes: a file from each worker. */
typedef struct {
    const pt_node_set *nodes;
    size_t width;
    uint64_t rows_to_a_file;
    pt_input **files;
    const void **rows;
    size_t mapped_bytes; /* in place of `files`, when there is no barrier */
} stored_layer;

typedef struct {
    pt_context *context;
    const pt_model *model;
    const pt_job_place *place;
    pt_export_barrier *barrier;
    pt_result_sink sink;
    pt_text_list hops;
    pt_layer_widths widths;
    size_t budget;
    bool takes_all; /* neighbours; otherwise it draws them as scoring does */

    size_t first_layer; /* of those that a batch goes through: it has a hop for each */
    stored_layer below;
    bool is_last;
    pt_output *above; /* takes the rows of any other layer, */
    int temporary;    /* or without a barrier this file does */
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

static pontis_error *check_others(const computation *work) {
    return work->barrier ? pt_export_barrier_check(work->barrier) : pt_check_stop();
}

static pontis_error *store_rows(const computation *work, const float *rows, size_t values) {
    return work->barrier ? pt_output_write(work->above, rows, values * sizeof *rows)
                         : pt_fd_write(work->temporary, rows, values * sizeof *rows, pt_temporary_folder());
}

static pontis_error *compute_batch(void *context, const pt_batch *batch) {
    computation *work = context;
    pt_tape *tape = &work->context->tape;
    pt_forward forward;
    pt_tensor *h[PT_MAX_HOPS + 1];
    pt_forward_begin(&forward, work->context, batch);
    h[work->first_layer] =
        work->first_layer ? gather(&work->below, batch, tape) : pt_forward_inputs(&forward);
    const pt_tensor *rows = pt_apply_layers(&forward, work->first_layer, h);
    const float *to_store = work->is_last ? NULL : pt_download(tape, rows);
    const pt_node_results results = work->is_last ? pt_node_results_of(&forward, h) : (pt_node_results){0};
    if (!tape->error)
        pt_tape_fail(tape, work->is_last
                               ? work->sink.take(work->sink.context, batch->seeds.data, batch->count, results)
                               : store_rows(work, to_store, batch->count * rows->cols));
    if (work->barrier) pt_progress_add(&work->progress, batch->count, NULL);
    pontis_error *err = pt_tape_end(tape);
    return err ? err : check_others(work);
}

static pt_sweep sweep_of(const computation *work, const pt_node_set *nodes, size_t layer) {
    const size_t layers = work->model->layers;
    return (pt_sweep){.model = work->model,
                      .nodes = nodes,
                      .end = nodes->count,
                      .hops = layers ? (pt_text_list){work->hops.items + layers - 1 - layer, 1} : work->hops,
                      .budget = work->budget,
                      .first_hop = layers ? layers - 1 - layer : 0,
                      .with_inputs = !layer,
                      .takes_all = work->takes_all};
}

static pontis_error *compute_share(computation *work, pt_sweep sweep, const char *name) {
    sweep.first = pt_share_start(sweep.nodes->count, work->place, work->place->task_index);
    sweep.end = pt_share_start(sweep.nodes->count, work->place, work->place->task_index + 1);
    if (!work->barrier) return pt_sweep_run(&sweep, compute_batch, work);
    pt_log(PT_LOG_INFO, "%s: %s nodes", name, pt_count_text(sweep.end - sweep.first).text);
    pt_progress_start(&work->progress, name, "nodes", sweep.end - sweep.first);
    pontis_error *err = pt_sweep_run(&sweep, compute_batch, work);
    if (!err) pt_progress_finish(&work->progress);
    return err;
}

static void close_stored(stored_layer *layer, size_t workers) {
    for (size_t worker = 0; layer->files && worker < workers; worker++) pt_input_close(layer->files[worker]);
    if (layer->mapped_bytes) munmap((void *)*layer->rows, layer->mapped_bytes);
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
    return err ? err : open_stored(work, nodes, work->widths.inputs[layer + 1], name);
}

static pontis_error *store_layer_alone(computation *work, const pt_node_set *nodes, size_t layer) {
    const size_t width = work->widths.inputs[layer + 1], bytes = nodes->count * width * sizeof(float);
    pontis_error *err = pt_temporary_file_open(pt_temporary_folder(), &work->temporary);
    if (err) return err;
    err = compute_share(work, sweep_of(work, nodes, layer), NULL);
    close_stored(&work->below, 1);
    stored_layer *stored = &work->below;
    *stored = (stored_layer){nodes, width, nodes->count, .rows = (const void **)calloc(1, sizeof(void *))};
    if (!err && !stored->rows) err = pt_out_of_memory();
    if (!err && bytes &&
        (*stored->rows = mmap(NULL, bytes, PROT_READ, MAP_SHARED, work->temporary, 0)) == MAP_FAILED)
        err = PT_OS_ERROR(errno, "map a temporary file");
    if (!err) stored->mapped_bytes = bytes;
    close(work->temporary);
    return err;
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
    return err ? err : check_others(job->work);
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
        err = work->barrier ? store_layer(work, &needed[work->first_layer], work->first_layer, &stored_path)
                            : store_layer_alone(work, &needed[work->first_layer], work->first_layer);
    work->is_last = true;
    if (!err) err = compute_share(work, sweep_of(work, nodes, last), "exporting");
    close_stored(&work->below, work->place->worker_num);
    for (size_t layer = 0; layer < last; layer++) pt_node_set_free(&needed[layer]);
    return err;
}

/* Seeds that are whole graphs, or see the graph as of their own times, share no rows. So each goes through
 * all layers. */
static pontis_error *compute_by_seeds(computation *work, const pt_node_set *nodes) {
    const pt_model *model = work->model;
    const bool counts_seeds =
        model->task->pool || (!work->takes_all && !model->batches.sampling[false].fanouts.has_all);
    const pt_sweep sweep = {.model = model,
                            .nodes = nodes,
                            .hops = work->hops,
                            .budget = counts_seeds ? model->settings->batch_size : work->budget,
                            .with_inputs = true,
                            .takes_all = work->takes_all,
                            .at_node_times = pt_is_at_node_times(model),
                            .counts_seeds = counts_seeds};
    work->is_last = true;
    return compute_share(work, sweep, "exporting");
}

pontis_error *pt_export_layers(pt_context *context, const pt_node_set *nodes, const pt_job_place *place,
                               pt_export_barrier *barrier, pt_result_sink sink) {
    const pt_model *model = context->model;
    const char *eval_fanouts = model->settings->eval_fanouts;
    computation work = {.context = context,
                        .model = model,
                        .place = place,
                        .barrier = barrier,
                        .sink = sink,
                        .takes_all = pt_export_takes_all(model)};
    pt_arena memory = {0};
    pontis_error *err = pt_measure_layers(context, &work.widths);
    if (!err) err = pt_export_hops(model, &memory, &work.hops);
    work.budget = pt_ceil_div(VALUES_TO_A_BATCH, work.widths.widest);
    if (barrier && work.takes_all && eval_fanouts && !model->batches.sampling[false].fanouts.has_all)
        pt_log(PT_LOG_INFO, "an export takes all neighbours: only scoring draws --eval_fanouts %s",
               eval_fanouts);
    if (!err)
        err = (pt_is_at_node_times(model) || model->task->pool ? compute_by_seeds : compute_by_layers)(&work,
                                                                                                       nodes);
    pt_arena_free(&memory);
    return err;
}
