#include "graph_engine/server/wire.h"

#define WORDS_PER_EDGE (sizeof(pt_edge_key) / sizeof(uint64_t))

/* Where a message has the length and the data of an array, and the bytes that the length counts in. */
typedef struct {
    size_t count, data, unit;
} array_field;

#define REPEATED(kind, name)                                                                                 \
    {                                                                                                        \
        offsetof(Pontis__##kind, n_##name), offsetof(Pontis__##kind, name),                                  \
            sizeof *((Pontis__##kind *)0)->name                                                              \
    }
#define ARGUMENT(name) REPEATED(Request, name)
#define NUMBERS(name) REPEATED(Reply, name)
#define BINARY(name, part) (offsetof(Pontis__Reply, name) + offsetof(ProtobufCBinaryData, part))
#define BYTES(name)                                                                                          \
    { BINARY(name, len), BINARY(name, data), 1 }

static const array_field argument_fields[PT_ARGS] = {
    [PT_ARG_KEYS] = ARGUMENT(keys),       [PT_ARG_POSITIONS] = ARGUMENT(positions),
    [PT_ARG_OTHERS] = ARGUMENT(others),   [PT_ARG_TYPES] = ARGUMENT(types),
    [PT_ARG_CUTOFFS] = ARGUMENT(cutoffs), [PT_ARG_WALKERS] = ARGUMENT(walkers),
};

static const array_field fields[PT_ARRAYS] = {
    [PT_ARRAY_STATUS] = BYTES(status),     [PT_ARRAY_DEGREES] = NUMBERS(degrees),
    [PT_ARRAY_WALKERS] = NUMBERS(walkers), [PT_ARRAY_NODES] = NUMBERS(nodes),
    [PT_ARRAY_SOURCES] = NUMBERS(sources), [PT_ARRAY_EDGES] = NUMBERS(edges),
    [PT_ARRAY_TYPES] = NUMBERS(types),     [PT_ARRAY_SPLITS] = BYTES(splits),
    [PT_ARRAY_WEIGHTS] = NUMBERS(weights), [PT_ARRAY_TIMES] = NUMBERS(times),
    [PT_ARRAY_VALUES] = BYTES(values),
};

static void set_array(void *message, array_field field, const void *data, size_t bytes) {
    *(size_t *)((char *)message + field.count) = bytes / field.unit;
    *(const void **)((char *)message + field.data) = data;
}

static size_t bytes_of(const void *message, array_field field) {
    return *(const size_t *)((const char *)message + field.count) * field.unit;
}

static const void *data_of(const void *message, array_field field) {
    return *(const void *const *)((const char *)message + field.data);
}

static pontis_error *groups_to_wire(const pt_request *request, pt_arena *memory, Pontis__Request *message) {
    Pontis__EdgeGroup *groups = pt_arena_alloc(memory, request->group_count, sizeof *groups);
    message->groups = pt_arena_alloc(memory, request->group_count, sizeof(Pontis__EdgeGroup *));
    if (!groups || !message->groups) return pt_out_of_memory();
    for (size_t g = 0; g < request->group_count; g++) {
        pontis__edge_group__init(&groups[g]);
        groups[g].fanout = request->groups[g].fanout;
        groups[g].n_types = request->groups[g].type_count;
        groups[g].types = (uint32_t *)request->groups[g].types;
        message->groups[message->n_groups++] = &groups[g];
    }
    return NULL;
}

static pontis_error *texts_to_wire(const pt_request *request, pt_arena *memory, Pontis__Request *message) {
    const uint64_t *offsets = request->text_offsets;
    message->text_lengths = pt_arena_alloc(memory, request->rows, sizeof(uint32_t));
    if (!message->text_lengths) return pt_out_of_memory();
    message->n_text_lengths = request->rows;
    for (size_t row = 0; row < request->rows; row++)
        message->text_lengths[row] = (uint32_t)(offsets[row + 1] - offsets[row]);
    message->texts =
        (ProtobufCBinaryData){offsets[request->rows] - offsets[0], (uint8_t *)request->text + offsets[0]};
    return NULL;
}

static size_t argument_bytes(const pt_request *request, pt_argument argument) {
    return request->rows * pt_argument_words(argument) * sizeof(uint64_t);
}

pontis_error *pt_request_to_wire(const pt_request *request, pt_arena *memory, Pontis__Request *message) {
    pontis__request__init(message);
    for (pt_argument a = 0; a < PT_ARGS; a++)
        if (request->arguments[a])
            set_array(message, argument_fields[a], request->arguments[a], argument_bytes(request, a));
    message->first_position = request->first_position;
    message->seed = request->seed;
    message->choice = (Pontis__Choice)request->choice;
    message->replace = request->replace;
    message->with_edges = !!(request->details & PT_BIT(PT_ARRAY_EDGES));
    message->with_types = !!(request->details & PT_BIT(PT_ARRAY_TYPES));
    message->with_weights = !!(request->details & PT_BIT(PT_ARRAY_WEIGHTS));
    message->with_times = !!(request->details & PT_BIT(PT_ARRAY_TIMES));
    message->edge_splits = request->edge_splits;
    message->n_excluded = request->excluded_count * WORDS_PER_EDGE;
    message->excluded = (uint64_t *)request->excluded;
    if (request->feature) message->feature = (char *)request->feature;
    message->walk_length = request->walk_length;
    message->walk_p = request->walk_p;
    message->walk_q = request->walk_q;
    message->walk_restart = request->walk_restart;
    pontis_error *err = groups_to_wire(request, memory, message);
    return err || !request->text_offsets ? err : texts_to_wire(request, memory, message);
}

static pontis_error *groups_from_wire(const Pontis__Request *message, pt_arena *memory, pt_request *request) {
    pt_edge_group *groups = pt_arena_alloc(memory, message->n_groups, sizeof *groups);
    if (!groups) return pt_out_of_memory();
    for (size_t g = 0; g < message->n_groups; g++)
        groups[g] = (pt_edge_group){.fanout = message->groups[g]->fanout,
                                    .type_count = message->groups[g]->n_types,
                                    .types = message->groups[g]->types};
    request->groups = groups;
    request->group_count = message->n_groups;
    return NULL;
}

static pontis_error *texts_from_wire(const Pontis__Request *message, pt_arena *memory, pt_request *request) {
    uint64_t *offsets = pt_arena_alloc(memory, message->n_text_lengths + 1, sizeof *offsets);
    if (!offsets) return pt_out_of_memory();
    for (size_t row = 0; row < message->n_text_lengths; row++)
        offsets[row + 1] = offsets[row] + message->text_lengths[row];
    if (message->n_text_lengths != request->rows || offsets[request->rows] != message->texts.len)
        return PT_ERROR(PT_EINVAL, "text_lengths must have one for each key, and add up to the texts");
    request->text_offsets = offsets;
    request->text = (const char *)message->texts.data;
    return NULL;
}

pontis_error *pt_request_from_wire(const Pontis__Request *message, const pt_query *query, pt_arena *memory,
                                   pt_request *request) {
    if ((unsigned)message->choice >= PT_CHOICES || message->n_excluded % WORDS_PER_EDGE)
        return PT_ERROR(PT_EINVAL, "the choice is unknown, or the excluded edges are not triples");
    *request = (pt_request){
        .query = query,
        .rows = message->n_keys,
        .first_position = message->first_position,
        .seed = message->seed,
        .choice = (pt_choice)message->choice,
        .replace = message->replace,
        .details = (message->with_edges ? PT_BIT(PT_ARRAY_EDGES) : 0) |
                   (message->with_types ? PT_BIT(PT_ARRAY_TYPES) : 0) |
                   (message->with_weights ? PT_BIT(PT_ARRAY_WEIGHTS) : 0) |
                   (message->with_times ? PT_BIT(PT_ARRAY_TIMES) : 0),
        .edge_splits = message->edge_splits,
        .excluded_count = message->n_excluded / WORDS_PER_EDGE,
        .excluded = (const pt_edge_key *)message->excluded,
        .feature = message->feature,
        .walk_length = message->walk_length,
        .walk_p = message->walk_p,
        .walk_q = message->walk_q,
        .walk_restart = message->walk_restart,
    };
    for (pt_argument a = 0; a < PT_ARGS; a++) {
        if (!bytes_of(message, argument_fields[a])) continue;
        if (bytes_of(message, argument_fields[a]) != argument_bytes(request, a))
            return PT_ERROR(PT_EINVAL, "an array does not have one entry for each key");
        request->arguments[a] = data_of(message, argument_fields[a]);
    }
    pontis_error *err = groups_from_wire(message, memory, request);
    if (!err && (message->n_text_lengths || message->texts.len))
        err = texts_from_wire(message, memory, request);
    return err;
}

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
        if (size)
            set_array(message, fields[a], (char *)reply->arrays[a].data + (per_item ? skip * size : 0),
                      (per_item ? items : rows) * size);
    }
    return NULL;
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
        fit &= bytes_of(message, fields[a]) ==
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
            fit &= all_within(data_of(message, fields[a]), bytes_of(message, fields[a]),
                              pt_array_item_size(shape, a), bounds[a], any_unanswered);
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
        if (!bytes_of(message, fields[a])) continue;
        const size_t at =
            (a < PT_FIRST_ITEM_ARRAY ? reply->rows : first_item) * pt_array_item_size(&reply->shape, a);
        memcpy((char *)reply->arrays[a].data + at, data_of(message, fields[a]), bytes_of(message, fields[a]));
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
