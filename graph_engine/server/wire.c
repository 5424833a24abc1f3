#include "graph_engine/server/wire.h"

#include "graph_engine/server/narrow.h"

#define WORD sizeof(uint64_t)
#define ROWS_AT_ONCE 1024
#define WORDS_PER_EDGE (sizeof(pt_edge_key) / WORD)

/* The numbers of an array's two fields in pontis.proto. 0 if it has no narrow form. */
typedef struct {
    unsigned plain, narrow;
} array_field;

static const array_field argument_fields[PT_ARGS] = {
    [PT_ARG_KEYS] = {8, 32},   [PT_ARG_POSITIONS] = {9, 33}, [PT_ARG_OTHERS] = {10, 34},
    [PT_ARG_TYPES] = {11, 35}, [PT_ARG_CUTOFFS] = {12, 0},   [PT_ARG_WALKERS] = {13, 0},
};
static const array_field excluded_field = {26, 36}, position_runs_field = {0, 37};

static const array_field fields[PT_ARRAYS] = {
    [PT_ARRAY_STATUS] = {3, 0}, [PT_ARRAY_DEGREES] = {4, 15}, [PT_ARRAY_WALKERS] = {5, 0},
    [PT_ARRAY_NODES] = {6, 16}, [PT_ARRAY_SOURCES] = {7, 17}, [PT_ARRAY_EDGES] = {8, 18},
    [PT_ARRAY_TYPES] = {9, 19}, [PT_ARRAY_SPLITS] = {10, 0},  [PT_ARRAY_WEIGHTS] = {11, 0},
    [PT_ARRAY_TIMES] = {12, 0}, [PT_ARRAY_VALUES] = {13, 0},
};
static const array_field counts_field = {2, 14};
#define MORE_FIELD 1

/* Where a message has the length and the data of an array, and the bytes that the length counts in. */
typedef struct {
    size_t count, data, unit;
} array_layout;

static array_layout layout_of(const ProtobufCMessage *message, unsigned number) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(message->descriptor, number);
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return (array_layout){field->offset + offsetof(ProtobufCBinaryData, len),
                              field->offset + offsetof(ProtobufCBinaryData, data), 1};
    const bool is_short = field->type == PROTOBUF_C_TYPE_FIXED32 || field->type == PROTOBUF_C_TYPE_FLOAT;
    return (array_layout){field->quantifier_offset, field->offset, is_short ? sizeof(uint32_t) : WORD};
}

static void set_array(ProtobufCMessage *message, unsigned number, const void *data, size_t bytes) {
    const array_layout layout = layout_of(message, number);
    *(size_t *)((char *)message + layout.count) = bytes / layout.unit;
    *(const void **)((char *)message + layout.data) = data;
}

/* The field 0 is empty. */
static ProtobufCBinaryData get_array(const ProtobufCMessage *message, unsigned number) {
    if (!number) return (ProtobufCBinaryData){0};
    const array_layout layout = layout_of(message, number);
    return (ProtobufCBinaryData){*(const size_t *)((const char *)message + layout.count) * layout.unit,
                                 *(uint8_t *const *)((const char *)message + layout.data)};
}

/* The array is narrowed into `narrow`, if that is given and the field has such a form. */
static pontis_error *put_array(ProtobufCMessage *message, array_field field, const void *items, size_t count,
                               size_t size, uint64_t bound, pt_buffer *narrow) {
    if (!narrow || !field.narrow) {
        set_array(message, field.plain, items, count * size);
        return NULL;
    }
    pontis_error *err = pt_narrow_pack(items, count, size, bound, narrow);
    set_array(message, field.narrow, narrow->data, narrow->size);
    return err;
}

static void trim_buffers(pt_buffer *buffers, size_t count, size_t *room) {
    for (pt_buffer *buffer = buffers; buffer < buffers + count; buffer++) {
        if (buffer->capacity > *room) pt_buffer_free(buffer);
        *room -= buffer->capacity;
        buffer->size = 0;
    }
}

void pt_wire_memory_trim(pt_wire_memory *memory, size_t max_kept) {
    pt_arena_free(&memory->parts);
    trim_buffers(memory->arguments, PT_ARGS, &max_kept);
    trim_buffers(&memory->excluded, 1, &max_kept);
    trim_buffers(&memory->position_runs, 1, &max_kept);
    trim_buffers(&memory->counts, 1, &max_kept);
    trim_buffers(&memory->narrow_counts, 1, &max_kept);
    trim_buffers(memory->narrow, PT_ARRAYS, &max_kept);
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

/* Leaves `runs` empty unless they are far fewer than the positions. */
static pontis_error *find_position_runs(const uint64_t *positions, size_t count, pt_buffer *runs) {
    pontis_error *err = NULL;
    runs->size = 0;
    for (size_t first = 0, end = 0; !err && first < count; first = end) {
        const uint64_t shift = positions[first] - first;
        for (end = first + 1; end < count && positions[end] - end == shift;) end++;
        const uint64_t run[] = {positions[first], end - first};
        err = pt_buffer_append(runs, run, sizeof run);
        if (runs->size <= count * WORD / 4) continue;
        runs->size = 0;
        break;
    }
    return err;
}

static pontis_error *put_argument(const pt_request *request, pt_argument a, pt_wire_memory *memory,
                                  Pontis__Request *message) {
    pt_buffer *runs = &memory->position_runs, *narrow = &memory->arguments[a];
    const uint64_t *words = request->arguments[a];
    if (a == PT_ARG_POSITIONS) {
        pontis_error *err = find_position_runs(words, request->rows, runs);
        if (err) return err;
        if (runs->size)
            return put_array(&message->base, position_runs_field, runs->data, runs->size / WORD, WORD, 0,
                             narrow);
    }
    return put_array(&message->base, argument_fields[a], words, request->rows * pt_argument_words(a), WORD, 0,
                     narrow);
}

pontis_error *pt_request_to_wire(const pt_request *request, pt_wire_memory *memory,
                                 Pontis__Request *message) {
    pontis__request__init(message);
    pontis_error *err = put_array(&message->base, excluded_field, request->excluded,
                                  request->excluded_count * WORDS_PER_EDGE, WORD, 0, &memory->excluded);
    for (pt_argument a = 0; !err && a < PT_ARGS; a++)
        if (request->arguments[a]) err = put_argument(request, a, memory, message);
    message->without_degrees = request->without_degrees;
    message->first_position = request->first_position;
    message->seed = request->seed;
    message->choice = (Pontis__Choice)request->choice;
    message->replace = request->replace;
    message->with_edges = !!(request->details & PT_BIT(PT_ARRAY_EDGES));
    message->with_types = !!(request->details & PT_BIT(PT_ARRAY_TYPES));
    message->with_weights = !!(request->details & PT_BIT(PT_ARRAY_WEIGHTS));
    message->with_times = !!(request->details & PT_BIT(PT_ARRAY_TIMES));
    message->edge_splits = request->edge_splits;
    if (request->feature) message->feature = (char *)request->feature;
    message->walk_length = request->walk_length;
    message->walk_p = request->walk_p;
    message->walk_q = request->walk_q;
    message->walk_restart = request->walk_restart;
    message->has_start = request->has_start;
    message->start = request->start;
    message->window = request->window;
    message->condition = (uint64_t *)request->condition.items;
    message->n_condition = request->condition.count;
    message->target_digests = (uint64_t *)request->targets.digests.items;
    message->n_target_digests = request->targets.digests.count;
    message->target_members = (uint64_t *)request->targets.members.items;
    message->n_target_members = request->targets.members.count;
    if (!err) err = groups_to_wire(request, &memory->parts, message);
    return err || !request->text_offsets ? err : texts_to_wire(request, &memory->parts, message);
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

/* SIZE_MAX if the array is malformed. */
static size_t narrow_words(const Pontis__Request *message, array_field field) {
    const ProtobufCBinaryData array = get_array(&message->base, field.narrow);
    return pt_narrow_count(array.len, array.len ? array.data[0] : 0, WORD);
}

static size_t widened_bytes(const Pontis__Request *message, array_field field) {
    const size_t words = narrow_words(message, field);
    return words == SIZE_MAX ? 0 : words * WORD;
}

size_t pt_request_widened_bytes(const Pontis__Request *message) {
    size_t bytes = widened_bytes(message, excluded_field) + widened_bytes(message, position_runs_field);
    for (pt_argument a = 0; a < PT_ARGS; a++) bytes += widened_bytes(message, argument_fields[a]);
    return bytes;
}

/* Gives an array in whichever form it has, or NULL. */
static pontis_error *get_words(const Pontis__Request *message, array_field field, pt_buffer *wide,
                               const uint64_t **words, size_t *count) {
    const ProtobufCBinaryData plain = get_array(&message->base, field.plain);
    const size_t narrow = narrow_words(message, field);
    if (narrow == SIZE_MAX || (narrow && plain.len))
        return PT_ERROR(PT_EINVAL, "a narrow array has an impossible width, or comes with its plain form");
    pontis_error *err = narrow ? pt_buffer_reserve(wide, narrow, WORD) : NULL;
    if (err) return err;
    pt_narrow_unpack(get_array(&message->base, field.narrow).data, narrow, WORD, wide->data);
    *words = narrow ? wide->data : plain.len ? (const void *)plain.data : NULL;
    *count = narrow + plain.len / WORD;
    return NULL;
}

static pontis_error *expand_position_runs(const Pontis__Request *message, pt_wire_memory *memory,
                                          pt_request *request) {
    const uint64_t *runs = NULL;
    size_t words = 0, row = 0, at = 0;
    pontis_error *err = get_words(message, position_runs_field, &memory->position_runs, &runs, &words);
    if (err || !words) return err;
    err = pt_buffer_reserve(&memory->arguments[PT_ARG_POSITIONS], request->rows, WORD);
    if (err) return err;
    uint64_t *positions = memory->arguments[PT_ARG_POSITIONS].data;
    for (; at + 2 <= words && runs[at + 1] <= request->rows - row; at += 2) {
        pt_count_up(positions + row, runs[at], runs[at + 1]);
        row += runs[at + 1];
    }
    if (at != words || row != request->rows || request->arguments[PT_ARG_POSITIONS])
        return PT_ERROR(PT_EINVAL, "the runs of positions do not give one position for each key");
    request->arguments[PT_ARG_POSITIONS] = positions;
    return NULL;
}

static pontis_error *arguments_from_wire(const Pontis__Request *message, pt_wire_memory *memory,
                                         pt_request *request) {
    for (pt_argument a = 0; a < PT_ARGS; a++) {
        size_t count = 0;
        pontis_error *err =
            get_words(message, argument_fields[a], &memory->arguments[a], &request->arguments[a], &count);
        if (err) return err;
        if (a == PT_ARG_KEYS) request->rows = count;
        if (count && count != request->rows * pt_argument_words(a))
            return PT_ERROR(PT_EINVAL, "an array does not have one entry for each key");
    }
    return expand_position_runs(message, memory, request);
}

pontis_error *pt_request_from_wire(const Pontis__Request *message, const pt_query *query,
                                   pt_wire_memory *memory, pt_request *request) {
    const uint64_t *excluded = NULL;
    size_t excluded_words = 0;
    pontis_error *err = get_words(message, excluded_field, &memory->excluded, &excluded, &excluded_words);
    if (err) return err;
    if ((unsigned)message->choice >= PT_CHOICES || excluded_words % WORDS_PER_EDGE)
        return PT_ERROR(PT_EINVAL, "the choice is unknown, or the excluded edges are not triples");
    *request = (pt_request){
        .query = query,
        .first_position = message->first_position,
        .seed = message->seed,
        .choice = (pt_choice)message->choice,
        .replace = message->replace,
        .details = (message->with_edges ? PT_BIT(PT_ARRAY_EDGES) : 0) |
                   (message->with_types ? PT_BIT(PT_ARRAY_TYPES) : 0) |
                   (message->with_weights ? PT_BIT(PT_ARRAY_WEIGHTS) : 0) |
                   (message->with_times ? PT_BIT(PT_ARRAY_TIMES) : 0),
        .without_degrees = message->without_degrees,
        .edge_splits = message->edge_splits,
        .excluded_count = excluded_words / WORDS_PER_EDGE,
        .excluded = (const pt_edge_key *)excluded,
        .feature = message->feature,
        .walk_length = message->walk_length,
        .walk_p = message->walk_p,
        .walk_q = message->walk_q,
        .walk_restart = message->walk_restart,
        .has_start = message->has_start,
        .start = message->start,
        .window = message->window,
        .condition = {message->condition, message->n_condition},
        .targets = {{message->target_digests, message->n_target_digests},
                    {message->target_members, message->n_target_members}},
    };
    err = arguments_from_wire(message, memory, request);
    if (!err) err = groups_from_wire(message, &memory->parts, request);
    if (!err && (message->n_text_lengths || message->texts.len))
        err = texts_from_wire(message, &memory->parts, request);
    return err;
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

PT_VECTORIZED static void count_items(const uint64_t *restrict offsets, size_t rows,
                                      uint32_t *restrict counts) {
    for (size_t row = 0; row < rows; row++) counts[row] = (uint32_t)(offsets[row + 1] - offsets[row]);
}

pontis_error *pt_reply_to_wire(const pt_reply *reply, const pt_manifest *manifest, pt_page_cut cut,
                               pt_wire_memory *memory, Pontis__Reply *message) {
    const uint64_t *offsets = pt_reply_offsets(reply), skip = cut.skip;
    if (skip && (!reply->rows || skip > offsets[1]))
        return PT_ERROR(PT_EINVAL, "skip_items is beyond the first row");
    size_t rows = reply->rows;
    while (rows > 1 && offsets[rows] - skip > cut.most) rows--;
    const uint64_t items = PT_MIN(offsets[rows] - skip, cut.most);

    pontis__reply__init(message);
    message->more = skip + items < offsets[rows];
    pontis_error *err = pt_buffer_reserve(&memory->counts, rows, sizeof(uint32_t));
    if (err) return err;
    uint32_t *counts = memory->counts.data;
    count_items(offsets, rows, counts);
    if (rows) counts[0] = (uint32_t)(PT_MIN(offsets[1], skip + items) - skip);
    err = put_array(&message->base, counts_field, counts, rows, sizeof *counts, 0,
                    cut.is_narrow ? &memory->narrow_counts : NULL);
    for (pt_array a = 0; !err && a < PT_ARRAYS; a++) {
        const size_t size = pt_array_item_size(&reply->shape, a);
        const bool per_item = a >= PT_FIRST_ITEM_ARRAY;
        /* Only rows of one width can hold "none". */
        const uint64_t bound = a == PT_ARRAY_NODES && !reply->shape.row_items ? manifest->total[PT_NODES] : 0;
        if (size)
            err = put_array(&message->base, fields[a],
                            (char *)reply->arrays[a].data + (per_item ? skip * size : 0),
                            per_item ? items : rows, size, bound, cut.is_narrow ? &memory->narrow[a] : NULL);
    }
    if (cut.is_narrow && all_within(message->status.data, rows, 1, 1, false)) message->status.len = 0;
    return err;
}

/* A page on its way into a reply. It is written beyond the reply's rows, and counts once all of it is sound.
 */
typedef struct {
    const pt_rpc_fields *page;
    pt_reply *reply;
    bool more;
    size_t rows;
    uint64_t skip, items, first_item;
} arrival;

static pt_rpc_span span_of(const arrival *in, array_field field) {
    return in->page->arrays[field.narrow ? field.narrow : field.plain];
}

static size_t length_of(const arrival *in, pt_array array) {
    return array < PT_FIRST_ITEM_ARRAY ? in->rows : in->items;
}

static void *place_of(const arrival *in, pt_array array) {
    return (char *)in->reply->arrays[array].data +
           (array < PT_FIRST_ITEM_ARRAY ? in->reply->rows : in->first_item) *
               pt_array_item_size(&in->reply->shape, array);
}

/* Turns the page's counts into the reply's offsets, and says whether they fit its shape. */
static bool read_counts(arrival *in) {
    const pt_shape *shape = &in->reply->shape;
    uint64_t *ends = pt_reply_offsets(in->reply) + in->reply->rows + 1, end = ends[-1];
    pt_narrow_unpack_span(span_of(in, counts_field), WORD, ends);
    bool fit = !in->more || (in->rows == 1 && ends[0]);
    ends[0] += in->skip;
    const uint64_t least = in->more ? 0 : shape->row_items,
                   most = shape->row_items ? shape->row_items - in->more : shape->most_items;
    for (size_t row = 0, rows = in->rows; row < rows; row++) {
        fit &= ends[row] - least <= most - least;
        ends[row] = end += ends[row];
    }
    in->items = end - ends[-1] - in->skip;
    return fit;
}

static bool lengths_fit(const arrival *in) {
    bool fit = true;
    for (pt_array a = 0; a < PT_ARRAYS; a++) {
        const pt_rpc_span array = span_of(in, fields[a]);
        const size_t size = pt_array_item_size(&in->reply->shape, a), length = size ? length_of(in, a) : 0;
        if (fields[a].narrow)
            fit &= pt_narrow_span_count(array, size) == length;
        else
            fit &= array.size == length * size || (a == PT_ARRAY_STATUS && !array.size);
    }
    return fit;
}

/* Copies some of the arrays into the reply, and says whether the graph has all that they name. */
static bool read_arrays(const arrival *in, unsigned arrays, const pt_manifest *manifest) {
    const pt_shape *shape = &in->reply->shape;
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
    memset(place_of(in, PT_ARRAY_STATUS), PT_ROW_OK, in->rows);
    bool fit = true, any_unanswered = false;
    for (; arrays; arrays &= arrays - 1) {
        const pt_array a = (pt_array)__builtin_ctz(arrays);
        const size_t size = pt_array_item_size(shape, a);
        pt_rpc_span array = span_of(in, fields[a]);
        void *place = place_of(in, a);
        if (fields[a].narrow)
            pt_narrow_unpack_span(array, size, place);
        else
            pt_rpc_span_read(&array, place, array.size);
        if (bounds[a]) fit &= all_within(place, length_of(in, a) * size, size, bounds[a], any_unanswered);
        /* Only a row that says it has no answer may hold "none". */
        if (a == PT_ARRAY_STATUS)
            any_unanswered = shape->row_items && !all_within(place, in->rows, 1, 1, false);
    }
    return fit;
}

/* On their way to a sink, values go through the reply only to be joined or checked. */
static bool stays_in_slices(const pt_rpc_fields *page, const pt_shape *shape, size_t rows) {
    return !shape->class_bound &&
           page->arrays[fields[PT_ARRAY_VALUES].plain].size == rows * shape->row_items * shape->value_size;
}

static pontis_error *misfit(void) {
    return PT_ERROR(PT_EDATA, "its reply does not fit the request");
}

pontis_error *pt_reply_from_wire(const pt_rpc_fields *page, const pt_manifest *manifest, size_t rows_asked,
                                 bool for_sink, uint64_t *skip, pt_reply *reply) {
    /* For a sink the reply holds the values of one page at most. */
    arrival in = {.page = page,
                  .reply = reply,
                  .more = page->varints[MORE_FIELD],
                  .rows = pt_narrow_span_count(page->arrays[counts_field.narrow], sizeof(uint32_t)),
                  .skip = *skip,
                  .first_item = (for_sink ? 0 : pt_reply_items(reply)) + *skip};
    if (!in.rows || in.rows > rows_asked || !read_counts(&in) || !lengths_fit(&in)) return misfit();
    const bool leaves_values = for_sink && stays_in_slices(page, &reply->shape, in.rows);
    pontis_error *err = leaves_values ? NULL : pt_reply_reserve(reply, in.first_item + in.items);
    if (err) return err;
    if (!read_arrays(&in, reply->shape.arrays & ~(leaves_values ? PT_BIT(PT_ARRAY_VALUES) : 0), manifest))
        return misfit();
    *skip = in.more ? *skip + in.items : 0;
    if (!in.more) reply->rows += in.rows;
    return NULL;
}

/* `spare` has room for all the rows. */
static void find_rows(pt_rpc_span *values, size_t row_bytes, char *spare, const void **rows, size_t count) {
    for (size_t row = 0, found = 0; row < count; row += found) {
        found = count - row;
        const char *run = pt_rpc_span_next(values, row_bytes, spare, &found);
        if (run == spare) spare += row_bytes;
        for (size_t i = 0; i < found; i++) rows[row + i] = run + i * row_bytes;
    }
}

pontis_error *pt_page_pour(const pt_rpc_fields *page, size_t first, pt_reply *reply, pt_page_sink sink) {
    const size_t total = reply->rows - first, row_bytes = reply->shape.row_items * reply->shape.value_size;
    const bool in_slices = page && stays_in_slices(page, &reply->shape, total);
    pt_rpc_span slices = in_slices ? page->arrays[fields[PT_ARRAY_VALUES].plain] : (pt_rpc_span){0};
    pontis_error *err = pt_reply_reserve(reply, PT_MIN(total, ROWS_AT_ONCE) * reply->shape.row_items);
    const uint8_t *status = (const uint8_t *)pt_reply_array(reply, PT_ARRAY_STATUS) + first;
    char *values = pt_reply_array(reply, PT_ARRAY_VALUES);
    for (size_t done = 0; !err && done < total; done += ROWS_AT_ONCE) {
        const size_t count = PT_MIN(total - done, ROWS_AT_ONCE);
        const void *rows[ROWS_AT_ONCE];
        if (in_slices) find_rows(&slices, row_bytes, values, rows, count);
        for (size_t i = 0; i < count; i++) {
            if (!in_slices) rows[i] = values + (done + i) * row_bytes;
            if (status[done + i] != PT_ROW_OK) rows[i] = NULL;
        }
        err = sink.take(sink.context, rows, count);
    }
    return err;
}
