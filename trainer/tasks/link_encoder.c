#include "trainer/tasks/link_encoder.h"

#define USUAL_CHUNK 512
#define MAX_SOURCES 16384
#define MAX_ROW_VALUES ((size_t)1 << 23) /* of those sources */
#define MAX_LINKS ((size_t)1 << 23)      /* of those sources, unless there is only one */
#define AFFORDABLE_ENCODINGS 2e6

/* With all neighbours, a few nodes reach as much of the graph as a train batch does, and cost as much. */
static size_t chunk_size(const pt_model *model) {
    const bool shares_much = model->batches.sampling[false].fanouts.has_all && !model->settings->temporal;
    return shares_much ? PT_MAX(USUAL_CHUNK, PT_MIN(model->settings->batch_size, 2 * (size_t)MAX_SOURCES))
                       : USUAL_CHUNK;
}

pontis_error *pt_link_encoder_init(pt_link_encoder *encoder, pt_context *context, pontis_split split) {
    const pt_model *model = context->model;
    const size_t chunk = chunk_size(model);
    *encoder = (pt_link_encoder){.context = context,
                                 .chunk = chunk,
                                 .nodes = calloc(chunk, sizeof *encoder->nodes),
                                 .cutoffs = calloc(chunk, sizeof *encoder->cutoffs)};
    pt_batch *batch = &encoder->batch;
    pontis_error *err = pt_batch_init(batch, &model->batches, false);
    batch->split = split;
    batch->count = pt_link_sources_at_once(model);
    batch->key = batch->pass_seed = pt_subkey(model->settings->seed, split);
    return err || (encoder->nodes && encoder->cutoffs) ? err : pt_out_of_memory();
}

void pt_link_encoder_free(pt_link_encoder *encoder) {
    pt_batch_free(&encoder->batch);
    free(encoder->nodes);
    free(encoder->cutoffs);
}

pontis_error *pt_link_encode(pt_link_encoder *encoder, size_t count) {
    pt_batch *batch = &encoder->batch;
    batch->seeds.size = 0;
    batch->key = pt_subkey(batch->key, 0);
    pontis_error *err = pt_buffer_append(&batch->seeds, encoder->nodes, count * sizeof(uint64_t));
    if (!err && batch->model->settings->temporal)
        err = pontis_options_set_cutoffs(batch->sampling, encoder->cutoffs, count);
    if (!err) err = pt_batch_fetch(batch, NULL);
    if (err) return err;
    pt_forward forward;
    pt_forward_begin(&forward, encoder->context, batch);
    encoder->rows = pt_download(forward.net.tape, pt_forward_rows(&forward));
    return pt_tape_end(&encoder->context->tape);
}

pontis_error *pt_link_encode_candidates(pt_link_encoder *encoder, const pt_pair *pair, uint64_t first,
                                        size_t count) {
    const pt_batch *batch = &encoder->batch;
    const pt_pair_batch *own = batch->own;
    pontis_error *err = pt_pairs_select(batch, pair, PT_CANDIDATES, (pt_named_value){"shuffle", "false"});
    if (!err)
        err = pontis_pass_read(batch->model->graph, PONTIS_NODES, first, count, 0, own->options,
                               batch->scratch);
    if (err) return err;
    memcpy(encoder->nodes, pontis_result_nodes(batch->scratch), count * sizeof(uint64_t));
    qsort(encoder->nodes, count, sizeof(uint64_t), pt_compare_handles);
    for (size_t i = 0; i < count; i++) encoder->cutoffs[i] = pair->time;
    return pt_link_encode(encoder, count);
}

pontis_error *pt_link_fetch_known(pt_link_encoder *encoder, const pt_pair *pairs, size_t *count,
                                  const char *splits) {
    const pt_batch *batch = &encoder->batch;
    pontis_graph *graph = batch->model->graph;
    pt_pair_batch *own = batch->own;
    pt_buffer *sources = &own->sources;
    pontis_error *err = pt_buffer_resize(sources, *count, sizeof(uint64_t));
    for (size_t i = 0; !err && i < *count; i++) ((uint64_t *)sources->data)[i] = pairs[i].source;
    if (!err) err = pt_pairs_select(batch, pairs, PT_KNOWN_EDGES, (pt_named_value){"edge_splits", splits});
    if (!err) err = pontis_degrees(graph, sources->data, *count, own->options, batch->read);
    for (size_t i = 0, total = 0; !err && i < *count; i++) {
        total += pontis_result_degrees(batch->read)[i];
        if (i && total > MAX_LINKS) *count = i;
    }
    return err ? err : pontis_neighbors(graph, sources->data, *count, PONTIS_ALL, own->options, batch->read);
}

size_t pt_link_sources_at_once(const pt_model *model) {
    return PT_MIN(MAX_SOURCES, MAX_ROW_VALUES / model->objective.outputs);
}

bool pt_link_can_afford(const pt_model *model, double encodings) {
    return encodings <= PT_MAX(AFFORDABLE_ENCODINGS, 2 * (double)model->objective.seeds[PONTIS_SPLIT_TRAIN]);
}
