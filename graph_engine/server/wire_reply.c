#include <string.h>

#include "graph_engine/server/wire.h"

#define REPEATED(name)                                                                                       \
    { offsetof(Pontis__Reply, n_##name), offsetof(Pontis__Reply, name), sizeof *((Pontis__Reply *)0)->name }
#define BYTES(name)                                                                                          \
    {                                                                                                        \
        offsetof(Pontis__Reply, name) + offsetof(ProtobufCBinaryData, len),                                  \
            offsetof(Pontis__Reply, name) + offsetof(ProtobufCBinaryData, data), 1                           \
    }

static const struct {
    size_t count, data, unit;
} fields[PT_ARRAYS] = {
    [PT_ARRAY_STATUS] = BYTES(status),      [PT_ARRAY_DEGREES] = REPEATED(degrees),
    [PT_ARRAY_WALKERS] = REPEATED(walkers), [PT_ARRAY_NODES] = REPEATED(nodes),
    [PT_ARRAY_SOURCES] = REPEATED(sources), [PT_ARRAY_EDGES] = REPEATED(edges),
    [PT_ARRAY_TYPES] = REPEATED(types),     [PT_ARRAY_SPLITS] = BYTES(splits),
    [PT_ARRAY_WEIGHTS] = REPEATED(weights), [PT_ARRAY_TIMES] = REPEATED(times),
    [PT_ARRAY_VALUES] = BYTES(values),
};

pontis_error *pt_reply_to_wire(const pt_reply *reply, uint64_t skip, uint64_t most, pt_arena *memory,
                               Pontis__Reply *message) {
    const uint64_t *offsets = pt_reply_offsets(reply);
    if (skip && (!reply->rows || skip > offsets[1]))
        return PT_ERROR(PT_EINVAL, "skip_items is beyond the first row");
    size_t rows = reply->rows;
    while (rows > 1 && offsets[rows] - skip > most) rows--;
    const uint64_t items = PT_MIN(offsets[rows] - skip, most);

    pontis__reply__init(message);
    message->more = skip + items < offsets[rows];
    message->item_counts = pt_arena_alloc(memory, rows, sizeof(uint32_t));
    if (!message->item_counts) return pt_out_of_memory();
    message->n_item_counts = rows;
    for (size_t row = 0; row < rows; row++)
        message->item_counts[row] =
            (uint32_t)(PT_MIN(offsets[row + 1], skip + items) - PT_MAX(offsets[row], skip));
    for (pt_array a = 0; a < PT_ARRAYS; a++) {
        const size_t size = pt_array_item_size(&reply->shape, a);
        const bool per_item = a >= PT_FIRST_ITEM_ARRAY;
        if (!size) continue;
        *(size_t *)((char *)message + fields[a].count) = (per_item ? items : rows) * size / fields[a].unit;
        *(char **)((char *)message + fields[a].data) =
            (char *)reply->arrays[a].data + (per_item ? skip * size : 0);
    }
    return NULL;
}

static size_t bytes_of(const Pontis__Reply *message, pt_array array) {
    return *(const size_t *)((const char *)message + fields[array].count) * fields[array].unit;
}

static bool counts_fit(const Pontis__Reply *message, const pt_shape *shape, uint64_t skip, uint64_t *items) {
    bool fit = !message->more || (message->n_item_counts == 1 && message->item_counts[0]);
    *items = 0;
    for (size_t row = 0; row < message->n_item_counts; row++) {
        const uint64_t count = message->item_counts[row] + (row ? 0 : skip);
        if (shape->row_items)
            fit &= message->more ? count < shape->row_items : count == shape->row_items;
        else
            fit &= count <= shape->most_items;
        *items += message->item_counts[row];
    }
    for (pt_array a = 0; a < PT_ARRAYS; a++)
        fit &= bytes_of(message, a) ==
               (a < PT_FIRST_ITEM_ARRAY ? message->n_item_counts : *items) * pt_array_item_size(shape, a);
    return fit;
}

/* Whether every number is below `bound`, or is all ones where `may_be_none`. */
PT_VECTORIZED static bool all_within(const void *numbers, size_t bytes, size_t size, uint64_t bound,
                                     bool may_be_none) {
    uint64_t beyond = 0;
    for (size_t i = 0; size == 1 && i < bytes; i++) beyond |= ((const uint8_t *)numbers)[i] >= bound;
    for (size_t i = 0; size == 4 && i < bytes / 4; i++)
        beyond |= (uint32_t)(((const uint32_t *)numbers)[i] + may_be_none) >= bound + may_be_none;
    for (size_t i = 0; size == 8 && i < bytes / 8; i++)
        beyond |= ((const uint64_t *)numbers)[i] + may_be_none >= bound + may_be_none;
    return !beyond;
}

static bool values_fit(const Pontis__Reply *message, const pt_manifest *manifest, const pt_shape *shape) {
    const bool of_edges = shape->arrays & PT_BIT(PT_ARRAY_NODES);
    const uint64_t bounds[PT_ARRAYS] = {
        [PT_ARRAY_STATUS] = PT_ROW_STATUSES,
        [PT_ARRAY_NODES] = manifest->total[PT_NODES],
        [PT_ARRAY_SOURCES] = manifest->total[PT_NODES],
        [PT_ARRAY_EDGES] = manifest->total[PT_EDGES],
        [PT_ARRAY_TYPES] = manifest->schema.type_count[of_edges ? PT_EDGES : PT_NODES],
        [PT_ARRAY_SPLITS] = PT_SPLITS,
        [PT_ARRAY_VALUES] = shape->class_bound,
    };
    /* Only a row that says it has no answer may hold "none". */
    const bool any_unanswered =
        shape->row_items && !all_within(message->status.data, message->status.len, 1, 1, false);
    bool fit = true;
    for (pt_array a = 0; a < PT_ARRAYS; a++)
        if (bounds[a])
            fit &= all_within(*(const void *const *)((const char *)message + fields[a].data),
                              bytes_of(message, a), pt_array_item_size(shape, a), bounds[a], any_unanswered);
    return fit;
}

pontis_error *pt_reply_from_wire(const Pontis__Reply *message, const pt_manifest *manifest, size_t rows_asked,
                                 uint64_t *skip, pt_reply *reply) {
    const size_t rows = message->n_item_counts;
    uint64_t items = 0;
    if (!rows || rows > rows_asked || !counts_fit(message, &reply->shape, *skip, &items) ||
        !values_fit(message, manifest, &reply->shape))
        return PT_ERROR(PT_EDATA, "its reply does not fit the request");
    uint64_t *offsets = pt_reply_offsets(reply) + reply->rows;
    const uint64_t first_item = offsets[0] + *skip;
    pontis_error *err = pt_reply_reserve(reply, first_item + items);
    if (err) return err;
    for (pt_array a = 0; a < PT_ARRAYS; a++) {
        if (!bytes_of(message, a)) continue;
        const size_t at =
            (a < PT_FIRST_ITEM_ARRAY ? reply->rows : first_item) * pt_array_item_size(&reply->shape, a);
        memcpy((char *)reply->arrays[a].data + at,
               *(const void *const *)((const char *)message + fields[a].data), bytes_of(message, a));
    }
    if (message->more) {
        *skip += items;
        return NULL;
    }
    for (size_t row = 0; row < rows; row++)
        offsets[row + 1] = (row ? offsets[row] : first_item) + message->item_counts[row];
    reply->rows += rows;
    *skip = 0;
    return NULL;
}
