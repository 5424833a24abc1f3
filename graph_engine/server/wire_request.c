#include "graph_engine/server/wire.h"

#define FIELD(name)                                                                                          \
    { offsetof(Pontis__Request, n_##name), offsetof(Pontis__Request, name) }
#define WORDS_PER_EDGE (sizeof(pt_edge_key) / sizeof(uint64_t))

static const struct {
    size_t count, data;
} argument_fields[PT_ARGS] = {
    [PT_ARG_KEYS] = FIELD(keys),   [PT_ARG_POSITIONS] = FIELD(positions), [PT_ARG_OTHERS] = FIELD(others),
    [PT_ARG_TYPES] = FIELD(types), [PT_ARG_CUTOFFS] = FIELD(cutoffs),     [PT_ARG_WALKERS] = FIELD(walkers),
};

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

pontis_error *pt_request_to_wire(const pt_request *request, pt_arena *memory, Pontis__Request *message) {
    pontis__request__init(message);
    for (pt_argument a = 0; a < PT_ARGS; a++) {
        if (!request->arguments[a]) continue;
        *(size_t *)((char *)message + argument_fields[a].count) = request->rows * pt_argument_words(a);
        *(const uint64_t **)((char *)message + argument_fields[a].data) = request->arguments[a];
    }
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
        groups[g] = (pt_edge_group){message->groups[g]->fanout, message->groups[g]->n_types,
                                    message->groups[g]->types};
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
        const size_t count = *(const size_t *)((const char *)message + argument_fields[a].count);
        if (!count) continue;
        if (count != request->rows * pt_argument_words(a))
            return PT_ERROR(PT_EINVAL, "an array does not have one entry for each key");
        request->arguments[a] = *(const uint64_t *const *)((const char *)message + argument_fields[a].data);
    }
    pontis_error *err = groups_from_wire(message, memory, request);
    if (!err && (message->n_text_lengths || message->texts.len))
        err = texts_from_wire(message, memory, request);
    return err;
}
