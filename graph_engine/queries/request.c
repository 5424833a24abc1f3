#include "graph_engine/queries/request.h"

#include "graph_engine/queries/query.h"

void pt_count_up(uint64_t *positions, uint64_t first, size_t count) {
    for (size_t i = 0; i < count; i++) positions[i] = first + i;
}

pt_id pt_request_id(const pt_request *request, size_t row) {
    const uint64_t *spaces = request->arguments[PT_ARG_TYPES], *offsets = request->text_offsets;
    const uint32_t space = spaces ? (uint32_t)spaces[row] : 0;
    if (offsets && offsets[row + 1] > offsets[row])
        return pt_id_from_text(space, request->text + offsets[row],
                               (uint32_t)(offsets[row + 1] - offsets[row]));
    return (pt_id){.space = space, .number = request->arguments[PT_ARG_KEYS][row]};
}

pontis_error *pt_spell_id(const pt_schema *schema, pt_id id, pt_buffer *text) {
    text->size = 0;
    pontis_error *err = schema->id_space_per_type
                            ? pt_buffer_printf(text, "%s:", schema->types[PT_NODES][id.space].name)
                            : NULL;
    if (!err)
        err = id.length ? pt_buffer_append(text, id.text, id.length)
                        : pt_buffer_printf(text, "%" PRIu64, id.number);
    return err ? err : pt_buffer_append(text, "", 1);
}

pontis_error *pt_request_without(const pt_request *request, const bool *is_left_out,
                                 pt_buffer arguments[PT_ARGS], pt_request *out) {
    *out = *request;
    for (pt_argument a = 0; a < PT_ARG_WALKERS; a++) {
        const uint64_t *from = request->arguments[a];
        if (!from && !(a == PT_ARG_POSITIONS && request->query->seeded)) continue;
        pontis_error *err = pt_buffer_reserve(&arguments[a], request->rows, sizeof(uint64_t));
        if (err) return err;
        uint64_t *to = arguments[a].data;
        size_t kept = 0;
        for (size_t row = 0; row < request->rows; row++) {
            to[kept] = from ? from[row] : request->first_position + row;
            kept += !is_left_out[row];
        }
        out->arguments[a] = to;
        out->rows = kept;
    }
    return NULL;
}

pt_request pt_request_slice(const pt_request *request, size_t first, size_t rows) {
    pt_request slice = *request;
    slice.rows = rows;
    slice.first_position += first;
    for (pt_argument a = 0; a < PT_ARGS; a++)
        if (slice.arguments[a]) slice.arguments[a] += first * pt_argument_words(a);
    if (slice.text_offsets) slice.text_offsets += first;
    return slice;
}

pt_row_filter pt_request_filter(const pt_request *request, const pt_schema *schema,
                                const pt_edge_group *group) {
    const unsigned row_sets = request->edge_splits ? request->edge_splits >> PT_TRAIN : 1;
    const bool every_type = !group || group->type_count == schema->type_count[PT_EDGES];
    return (pt_row_filter){.row_sets = row_sets & (schema->held_out_edges ? 7U : 1U),
                           .types = every_type ? NULL : group->types,
                           .type_count = every_type ? 0 : group->type_count,
                           .excluded = request->excluded,
                           .excluded_count = request->excluded_count,
                           .has_start = request->has_start,
                           .start = request->start,
                           .masks = request->masks};
}

size_t pt_array_item_size(const pt_shape *shape, pt_array array) {
    static const size_t sizes[PT_ARRAYS] = {[PT_ARRAY_STATUS] = 1,
                                            [PT_ARRAY_DEGREES] = 8,
                                            [PT_ARRAY_WALKERS] = PT_WALKER_WORDS * sizeof(uint64_t),
                                            [PT_ARRAY_NODES] = 8,
                                            [PT_ARRAY_SOURCES] = 8,
                                            [PT_ARRAY_EDGES] = 8,
                                            [PT_ARRAY_TYPES] = 4,
                                            [PT_ARRAY_SPLITS] = 1,
                                            [PT_ARRAY_WEIGHTS] = 4,
                                            [PT_ARRAY_TIMES] = 8};
    if (!(shape->arrays & PT_BIT(array))) return 0;
    if (array == PT_ARRAY_NODES && shape->has_short_nodes) return sizeof(uint32_t);
    return array == PT_ARRAY_VALUES ? shape->value_size : sizes[array];
}

size_t pt_shape_item_bytes(const pt_shape *shape) {
    size_t bytes = 0;
    for (pt_array a = PT_FIRST_ITEM_ARRAY; a < PT_ARRAYS; a++) bytes += pt_array_item_size(shape, a);
    return PT_MAX(bytes, 1);
}

size_t pt_shape_row_bytes(const pt_shape *shape) {
    size_t bytes = sizeof(uint32_t); /* its count of items */
    for (pt_array a = 0; a < PT_FIRST_ITEM_ARRAY; a++) bytes += pt_array_item_size(shape, a);
    return bytes;
}

static pontis_error *resize_arrays(pt_reply *reply, pt_array first, pt_array end, uint64_t count) {
    pontis_error *err = NULL;
    for (pt_array a = first; !err && a < end; a++) {
        const size_t size = pt_array_item_size(&reply->shape, a);
        if (size && (!reply->arrays[a].data || count > reply->arrays[a].size / size))
            err = pt_buffer_resize(&reply->arrays[a], count, size);
    }
    return err;
}

pontis_error *pt_reply_begin(pt_reply *reply, pt_shape shape, size_t rows) {
    reply->shape = shape;
    reply->shape.arrays |= PT_BIT(PT_ARRAY_STATUS);
    reply->rows = reply->offsets.size = reply->lacking = 0;
    for (pt_array a = 0; a < PT_ARRAYS; a++) reply->arrays[a].size = 0;
    pontis_error *err = resize_arrays(reply, 0, PT_FIRST_ITEM_ARRAY, rows);
    if (!err) err = pt_reply_reserve(reply, 0);
    if (!err) err = pt_buffer_resize(&reply->offsets, rows + 1, sizeof(uint64_t));
    if (err) return err;
    memset(reply->arrays[PT_ARRAY_STATUS].data, PT_ROW_OK, rows);
    pt_reply_offsets(reply)[0] = 0;
    return NULL;
}

pontis_error *pt_reply_begin_fixed(pt_reply *reply, pt_shape shape, size_t rows) {
    uint64_t items = 0;
    if (__builtin_mul_overflow(rows, shape.row_items, &items)) items = UINT64_MAX;
    pontis_error *err = pt_reply_begin(reply, shape, rows);
    if (!err) err = pt_reply_reserve(reply, items);
    if (err) return err;
    uint64_t *offsets = pt_reply_offsets(reply);
    for (size_t row = 1; row <= rows; row++) offsets[row] = row * shape.row_items;
    reply->rows = rows;
    return NULL;
}

pontis_error *pt_reply_reserve(pt_reply *reply, uint64_t items) {
    return resize_arrays(reply, PT_FIRST_ITEM_ARRAY, PT_ARRAYS, items);
}

pontis_error *pt_reply_add_row(pt_reply *reply, pt_array array, const void *values, uint64_t count) {
    const uint64_t at = pt_reply_items(reply);
    const size_t size = pt_array_item_size(&reply->shape, array);
    reply->arrays[array].size = at * size;
    pontis_error *err = pt_buffer_append(&reply->arrays[array], values, count * size);
    if (!err) pt_reply_offsets(reply)[++reply->rows] = at + count;
    return err;
}

pontis_error *pt_reply_copy_rows(pt_reply *to, const pt_reply *source, size_t first, size_t count) {
    const uint64_t *from = pt_reply_offsets(source) + first, items = pt_reply_items(to);
    pontis_error *err = pt_reply_reserve(to, items + from[count] - from[0]);
    for (pt_array a = 0; !err && a < PT_ARRAYS; a++) {
        const size_t size = pt_array_item_size(&to->shape, a);
        const bool per_item = a >= PT_FIRST_ITEM_ARRAY;
        if (size)
            memcpy((char *)to->arrays[a].data + (per_item ? items : to->rows) * size,
                   (const char *)source->arrays[a].data + (per_item ? from[0] : first) * size,
                   (per_item ? from[count] - from[0] : count) * size);
    }
    for (size_t row = 1; !err && row <= count; row++)
        pt_reply_offsets(to)[++to->rows] = items + from[row] - from[0];
    return err;
}

pontis_error *pt_reply_keep_items(pt_reply *reply, const uint64_t *items, uint64_t count) {
    for (pt_array a = PT_FIRST_ITEM_ARRAY; a < PT_ARRAYS; a++) {
        const size_t size = pt_array_item_size(&reply->shape, a);
        pontis_error *err = pt_buffer_resize(&reply->scratch[0], count, size);
        if (err) return err;
        char *kept = reply->scratch[0].data, *all = reply->arrays[a].data;
        for (uint64_t i = 0; size && i < count; i++) memcpy(kept + i * size, all + items[i] * size, size);
        if (size) memcpy(all, kept, count * size);
    }
    return NULL;
}

size_t pt_reply_capacity(const pt_reply *reply) {
    size_t bytes = reply->offsets.capacity;
    for (pt_array a = 0; a < PT_ARRAYS; a++) bytes += reply->arrays[a].capacity;
    for (size_t s = 0; s < PT_COUNT(reply->scratch); s++) bytes += reply->scratch[s].capacity;
    return bytes;
}

void pt_reply_free(pt_reply *reply) {
    pt_buffer_free(&reply->offsets);
    for (pt_array a = 0; a < PT_ARRAYS; a++) pt_buffer_free(&reply->arrays[a]);
    for (size_t s = 0; s < PT_COUNT(reply->scratch); s++) pt_buffer_free(&reply->scratch[s]);
    *reply = (pt_reply){0};
}
