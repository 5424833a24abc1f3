/* An edge is a byte that counts its pairs of fields, those pairs, and then the texts of its ids and its
 * values. Pairs of zeros at the end are left out. */
#include "graph_engine/build/edge_spool.h"

#include "common/base/packed.h"
#include "common/base/stop.h"

#define BATCH_BYTES ((size_t)1 << 20)

/* An end is a number, a length or a handle, as its form says. */
enum { ENDS, WEIGHT = ENDS + 2, FORMS, ORIGIN, VALUE_BYTES, TIME, RANDOM_KEY, SPACES, FIELDS = SPACES + 2 };
enum { NUMBER, TEXT, HANDLE, END_FORMS };

#define MAX_HEAD_BYTES (1 + FIELDS / 2 * PT_MAX_PACKED)

PT_INLINE void list_fields(const pt_input_edge *edge, uint64_t *fields) {
    uint32_t weight = 0;
    memcpy(&weight, &edge->weight, sizeof weight);
    fields[WEIGHT] = weight;
    fields[FORMS] = (uint64_t)edge->type * PT_SPLITS + edge->split;
    fields[ORIGIN] = edge->origin;
    fields[VALUE_BYTES] = edge->values.size;
    fields[TIME] = (uint64_t)edge->time;
    fields[RANDOM_KEY] = edge->random_key;
    for (size_t end = 0; end < 2; end++) {
        const pt_id *id = &edge->ends[end];
        const bool resolved = id->space == PT_RESOLVED;
        fields[FORMS] = fields[FORMS] * END_FORMS + (resolved ? HANDLE : id->length > 0);
        fields[ENDS + end] = id->length ? id->length : id->number;
        fields[SPACES + end] = resolved ? 0 : id->space;
    }
}

PT_INLINE void fill_edge(const uint64_t *fields, pt_input_edge *edge) {
    const uint32_t weight = (uint32_t)fields[WEIGHT];
    uint32_t forms = (uint32_t)fields[FORMS];
    for (size_t end = 2; end--; forms /= END_FORMS) {
        const bool is_text = forms % END_FORMS == TEXT;
        edge->ends[end] =
            (pt_id){.space = forms % END_FORMS == HANDLE ? PT_RESOLVED : (uint32_t)fields[SPACES + end],
                    .length = is_text ? (uint32_t)fields[ENDS + end] : 0,
                    .number = is_text ? 0 : fields[ENDS + end]};
    }
    memcpy(&edge->weight, &weight, sizeof weight);
    edge->type = forms / PT_SPLITS;
    edge->split = (pt_split)(forms % PT_SPLITS);
    edge->origin = fields[ORIGIN];
    edge->values.size = fields[VALUE_BYTES];
    edge->time = (int64_t)fields[TIME];
    edge->random_key = fields[RANDOM_KEY];
}

static pontis_error *add_edge(pt_spool *spool, const pt_input_edge *edge) {
    uint64_t fields[FIELDS];
    list_fields(edge, fields);
    size_t pairs = FIELDS / 2;
    while (pairs && !(fields[2 * pairs - 2] | fields[2 * pairs - 1])) pairs--;
    char spare[MAX_HEAD_BYTES], *head = pt_spool_room(spool, sizeof spare, spare), *at = head;
    *at++ = (char)pairs;
    for (size_t i = 0; i < pairs; i++) at = pt_pack_pair(at, fields[2 * i], fields[2 * i + 1]);
    pontis_error *err = pt_spool_commit(spool, head, at);
    for (size_t end = 0; !err && end < 2; end++)
        if (edge->ends[end].length)
            err = pt_spool_append(spool, edge->ends[end].text, edge->ends[end].length);
    if (!err && edge->values.size) err = pt_spool_append(spool, edge->values.data, edge->values.size);
    return err;
}

pontis_error *pt_edge_spools_add(pt_buffer *spools, pt_scratch *scratch, size_t which,
                                 const pt_input_edge *edge) {
    pontis_error *err = NULL;
    while (!err && spools->size <= which * sizeof(pt_spool))
        err = pt_buffer_append(spools, &(pt_spool){.scratch = scratch}, sizeof(pt_spool));
    return err ? err : add_edge((pt_spool *)spools->data + which, edge);
}

static pontis_error *take_edge(pt_spool_reader *reader, pt_buffer *bytes, pt_input_edge *edge) {
    const char *head = NULL;
    pontis_error *err = pt_spool_peek(reader, MAX_HEAD_BYTES, &head);
    if (err) return err;
    uint64_t fields[FIELDS] = {0};
    const char *at = head + 1;
    for (size_t i = 0; i < (uint8_t)*head; i++) at = pt_unpack_pair(at, &fields[2 * i], &fields[2 * i + 1]);
    fill_edge(fields, edge);
    const size_t head_size = (size_t)(at - head);
    const size_t size = edge->values.size + edge->ends[0].length + edge->ends[1].length;
    err = pt_spool_take(reader, head_size + size, &head);
    return err || !size ? err : pt_buffer_append(bytes, head + head_size, size);
}

/* The edges' texts and values lie in `bytes`, whose contents it replaces. */
static pontis_error *take_batch(pt_spool_reader *reader, pt_buffer *bytes, pt_input_edge *edges,
                                size_t *count) {
    pontis_error *err = pt_buffer_resize(bytes, 0, 1);
    for (*count = 0; !err && *count < PT_EDGE_BATCH && bytes->size < BATCH_BYTES && !pt_spool_at_end(reader);
         ++*count)
        err = take_edge(reader, bytes, &edges[*count]);
    const char *at = bytes->data;
    for (size_t i = 0; !err && bytes->size && i < *count; i++) {
        edges[i].ends[0].text = at;
        edges[i].ends[1].text = at += edges[i].ends[0].length;
        edges[i].values.data = at += edges[i].ends[1].length;
        at += edges[i].values.size;
    }
    return err;
}

pontis_error *pt_edge_spools_drain(pt_buffer *spools, size_t which,
                                   pontis_error *(*visit)(void *context, pt_input_edge *edges, size_t count),
                                   void *context) {
    if (spools->size <= which * sizeof(pt_spool)) return NULL;
    /* Taken out, because the array moves as later spools join it. */
    pt_spool *place = (pt_spool *)spools->data + which, spool = *place;
    *place = (pt_spool){.scratch = spool.scratch};
    pt_spool_reader reader = {.spool = &spool, .end = pt_spool_size(&spool)};
    pt_input_edge edges[PT_EDGE_BATCH] = {0};
    pt_buffer bytes = {0};
    pontis_error *err = NULL;
    for (size_t count = 0; !err && !pt_spool_at_end(&reader);) {
        err = pt_check_stop();
        if (!err) err = take_batch(&reader, &bytes, edges, &count);
        pt_spool_forget(&spool, reader.next);
        if (!err) err = visit(context, edges, count);
    }
    pt_buffer_free(&bytes);
    pt_buffer_free(&reader.window);
    pt_spool_free(&spool);
    return err;
}

void pt_edge_spools_free(pt_buffer *spools) {
    for (size_t i = 0; i < spools->size / sizeof(pt_spool); i++) pt_spool_free((pt_spool *)spools->data + i);
    pt_buffer_free(spools);
}
