#include "client/queries/id_order.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    pt_id id;
    uint64_t item;
} entry;

static int by_id(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->id.space != b->id.space) return a->id.space < b->id.space ? -1 : 1;
    if (!a->id.length != !b->id.length) return a->id.length ? 1 : -1;
    const int order = a->id.length ? strcmp(a->id.text, b->id.text)
                                   : (a->id.number > b->id.number) - (a->id.number < b->id.number);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

static pontis_error *read_ids(const pt_manifest *manifest, const uint64_t *nodes, const pt_reply *ids,
                              entry *entries) {
    const uint64_t *offsets = pt_reply_offsets(ids);
    for (size_t i = 0; i < ids->rows; i++) {
        const char *text = (const char *)pt_reply_array(ids, PT_ARRAY_VALUES) + offsets[i];
        const bool spaced = manifest->schema.id_space_per_type;
        const uint32_t space = spaced ? pt_manifest_group_of(manifest, PT_NODES, nodes[i])->type : 0;
        const size_t prefix = spaced ? strlen(manifest->schema.types[PT_NODES][space].name) + 1 : 0;
        if (offsets[i + 1] - offsets[i] < prefix + 2) return PT_ERROR(PT_EDATA, "a node has an empty id");
        entries[i] = (entry){
            pt_id_from_text(space, text + prefix, (uint32_t)(offsets[i + 1] - offsets[i] - prefix - 1)), i};
    }
    return NULL;
}

static pontis_error *rearrange(pt_reply *reply, const entry *entries, uint64_t count) {
    pontis_error *err = pt_buffer_resize(&reply->scratch[1], count, sizeof(uint64_t));
    uint64_t *items = reply->scratch[1].data;
    for (uint64_t i = 0; !err && i < count; i++) items[i] = entries[i].item;
    return err ? err : pt_reply_keep_items(reply, items, count);
}

pontis_error *pt_order_by_id(const pontis_graph *graph, pt_router *router, uint64_t limit, pt_reply *reply) {
    const uint64_t items = pt_reply_items(reply), *nodes = pt_reply_array(reply, PT_ARRAY_NODES);
    pt_reply ids = {0};
    entry *entries = calloc(items + 1, sizeof *entries);
    if (!entries) return pt_out_of_memory();
    pontis_error *err = pt_route(
        graph, router, &(pt_request){.query = &pt_node_ids_query, .rows = items, .arguments = {nodes}}, &ids);
    if (!err) err = read_ids(graph->manifest, nodes, &ids, entries);
    uint64_t *offsets = pt_reply_offsets(reply);
    for (uint64_t row = 0, begin = 0; !err && row < reply->rows; row++) {
        const uint64_t count = offsets[row + 1] - begin, kept = PT_MIN(count, limit);
        qsort(entries + begin, count, sizeof *entries, by_id);
        memmove(entries + offsets[row], entries + begin, kept * sizeof *entries);
        begin = offsets[row + 1];
        offsets[row + 1] = offsets[row] + kept;
    }
    if (!err) err = rearrange(reply, entries, pt_reply_items(reply));
    pt_reply_free(&ids);
    free(entries);
    return err;
}
