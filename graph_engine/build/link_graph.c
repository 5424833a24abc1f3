/* A row is packed pairs: the node's weight, then for each link the rise of the neighbour and the weight less
 * 1, and last two zeros. The first neighbour rises from -1. */
#include "graph_engine/build/link_graph.h"

#include "common/base/packed.h"
#include "common/base/stop.h"

#define ROWS_BETWEEN_STOP_CHECKS 4096

pontis_error *pt_link_sorter_new(const pt_build_context *build, pt_sorter **out) {
    pt_sorter_settings sorting = pt_build_sorting(build, false);
    sorting.buckets = 1;
    return pt_sorter_new(sorting, out);
}

pontis_error *pt_link_sorter_add(pt_sorter *links, size_t lane, uint32_t from, uint32_t to, uint32_t weight) {
    const pt_sort_key key = {.high = from, .low = to};
    char *data = NULL;
    pontis_error *err = pt_sorter_add(links, lane, 0, key, weight > 1 ? sizeof weight : 0, &data);
    if (!err && weight > 1) memcpy(data, &weight, sizeof weight);
    return err;
}

typedef struct {
    pt_link_graph *graph;
    const uint32_t *node_weights;
    uint64_t row, last_neighbor;
    uint64_t neighbor; /* of the link that is being summed, */
    uint32_t weight;   /* unless this is 0 */
} writing;

PT_INLINE pontis_error *write_pair(writing *job, uint64_t first, uint64_t second) {
    char spare[PT_MAX_PACKED], *room = pt_spool_room(&job->graph->rows, sizeof spare, spare);
    return pt_spool_commit(&job->graph->rows, room, pt_pack_pair(room, first, second));
}

static pontis_error *start_row(writing *job) {
    job->last_neighbor = UINT64_MAX;
    return job->row < job->graph->nodes ? write_pair(job, job->node_weights[job->row], 0) : NULL;
}

/* Writes the link that is being summed, and ends the rows before this one. */
PT_INLINE pontis_error *advance_to(writing *job, uint64_t row) {
    pontis_error *err =
        job->weight ? write_pair(job, job->neighbor - job->last_neighbor, job->weight - 1) : NULL;
    if (job->weight) job->last_neighbor = job->neighbor;
    job->graph->links += job->weight > 0;
    job->weight = 0;
    while (!err && job->row < row) {
        err = write_pair(job, 0, 0);
        job->row++;
        if (!err) err = start_row(job);
    }
    return err;
}

static pontis_error *write_link(void *context, const pt_record *record) {
    writing *job = context;
    uint32_t weight = 1;
    if (record->size) memcpy(&weight, record->data, sizeof weight);
    const bool is_repeat = record->key.high == job->row && record->key.low == job->neighbor;
    pontis_error *err = is_repeat ? NULL : advance_to(job, record->key.high);
    job->neighbor = record->key.low;
    job->weight = pt_add_link_weights(job->weight, weight);
    return err;
}

pontis_error *pt_link_graph_make(const pt_build_context *build, pt_sorter *links, const uint32_t *weights,
                                 uint32_t nodes, pt_link_graph *out) {
    *out = (pt_link_graph){.nodes = nodes, .rows.scratch = build->scratch};
    writing job = {.graph = out, .node_weights = weights};
    pontis_error *err = pt_sorter_finish(links, build->pool);
    if (!err) err = start_row(&job);
    if (!err) err = pt_sorter_scan(links, 0, write_link, &job);
    if (!err) err = advance_to(&job, nodes);
    return err ? err : pt_spool_seal(&out->rows);
}

pontis_error *pt_link_reader_start_row(pt_link_reader *reader) {
    const char *start = NULL;
    pontis_error *err = reader->rows++ % ROWS_BETWEEN_STOP_CHECKS ? NULL : pt_check_stop();
    if (!err) err = pt_spool_peek(&reader->spool, PT_MAX_PACKED, &start);
    if (err) return err;
    uint64_t weight = 0;
    const char *end = pt_unpack_pair(start, &weight, &(uint64_t){0});
    reader->node_weight = (uint32_t)weight;
    reader->last_neighbor = UINT64_MAX;
    reader->count = PT_LINKS_AT_ONCE;
    return pt_spool_take(&reader->spool, (size_t)(end - start), &start);
}

pontis_error *pt_link_reader_take(pt_link_reader *reader) {
    const char *start = NULL;
    pontis_error *err = pt_spool_peek(&reader->spool, (size_t)PT_LINKS_AT_ONCE * PT_MAX_PACKED, &start);
    if (err) return err;
    const char *at = start;
    size_t count = 0;
    for (uint64_t rise = 0, extra = 0; count < PT_LINKS_AT_ONCE; count++) {
        at = pt_unpack_pair(at, &rise, &extra);
        if (!rise) break;
        reader->neighbors[count] = (uint32_t)(reader->last_neighbor += rise);
        reader->weights[count] = (uint32_t)extra + 1;
    }
    reader->count = count;
    return pt_spool_take(&reader->spool, (size_t)(at - start), &start);
}
