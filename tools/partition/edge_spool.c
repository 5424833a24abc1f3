/* An edge is a byte that gives the size of its numbers, those numbers at 7 bits a byte, and then the texts of
 * its ids and its values. */
#include "tools/partition/edge_spool.h"

#define MORE 0x80U
#define BATCH_BYTES ((size_t)1 << 20)

enum {
    TYPE_AND_SPLIT,
    ORIGIN,
    WEIGHT,
    TIME,
    VALUE_BYTES,
    ENDS,
    END_FIELDS = 2,
    FIELDS = ENDS + 2 * END_FIELDS
};

/* An end is its space and whether it is text, then its length or number. */
static void list_fields(const pt_input_edge *edge, uint64_t *fields) {
    uint32_t weight = 0;
    memcpy(&weight, &edge->weight, sizeof weight);
    fields[TYPE_AND_SPLIT] = (uint64_t)edge->type * PT_SPLITS + edge->split;
    fields[ORIGIN] = edge->origin;
    fields[WEIGHT] = weight;
    fields[TIME] = (uint64_t)edge->time << 1 | (uint64_t)edge->time >> 63; /* PT_NO_TIME becomes 1 */
    fields[VALUE_BYTES] = edge->values.size;
    for (size_t end = 0; end < 2; end++) {
        const pt_id id = edge->ends[end];
        fields[ENDS + end * END_FIELDS] = (uint64_t)(uint32_t)(id.space + 1) * 2 + (id.length > 0);
        fields[ENDS + end * END_FIELDS + 1] = id.length ? id.length : id.number;
    }
}

static pt_input_edge edge_of(const uint64_t *fields) {
    const uint32_t weight = (uint32_t)fields[WEIGHT];
    pt_input_edge edge = {.type = (uint32_t)(fields[TYPE_AND_SPLIT] / PT_SPLITS),
                          .split = (pt_split)(fields[TYPE_AND_SPLIT] % PT_SPLITS),
                          .time = (int64_t)(fields[TIME] >> 1 | fields[TIME] << 63),
                          .values.size = fields[VALUE_BYTES],
                          .origin = fields[ORIGIN]};
    memcpy(&edge.weight, &weight, sizeof weight);
    for (size_t end = 0; end < 2; end++) {
        const uint64_t tag = fields[ENDS + end * END_FIELDS], value = fields[ENDS + end * END_FIELDS + 1];
        edge.ends[end] = (pt_id){.space = (uint32_t)(tag / 2) - 1,
                                 .length = tag % 2 ? (uint32_t)value : 0,
                                 .number = tag % 2 ? 0 : value};
    }
    return edge;
}

pontis_error *pt_edge_spool_add(pt_spool *spool, const pt_input_edge *edge) {
    uint64_t fields[FIELDS];
    uint8_t head[1 + FIELDS * 10];
    size_t size = 1;
    list_fields(edge, fields);
    for (size_t i = 0; i < FIELDS; i++) {
        uint64_t rest = fields[i];
        for (; rest >= MORE; rest >>= 7) head[size++] = (uint8_t)(rest | MORE);
        head[size++] = (uint8_t)rest;
    }
    head[0] = (uint8_t)(size - 1);
    pontis_error *err = pt_spool_append(spool, head, size);
    for (size_t end = 0; !err && end < 2; end++)
        if (edge->ends[end].length)
            err = pt_spool_append(spool, edge->ends[end].text, edge->ends[end].length);
    if (!err && edge->values.size) err = pt_spool_append(spool, edge->values.data, edge->values.size);
    return err;
}

static pontis_error *take_edge(pt_spool_reader *reader, pt_buffer *bytes, pt_input_edge *edge) {
    const char *at = NULL;
    pontis_error *err = pt_spool_take(reader, 1, &at);
    if (!err) err = pt_spool_take(reader, (uint8_t)*at, &at);
    if (err) return err;
    uint64_t fields[FIELDS];
    for (size_t i = 0; i < FIELDS; i++) {
        uint64_t value = (uint8_t)*at % MORE;
        for (unsigned shift = 7; (uint8_t)*at++ & MORE; shift += 7)
            value |= (uint64_t)((uint8_t)*at % MORE) << shift;
        fields[i] = value;
    }
    *edge = edge_of(fields);
    const size_t size = edge->values.size + edge->ends[0].length + edge->ends[1].length;
    if (size) err = pt_spool_take(reader, size, &at);
    return err || !size ? err : pt_buffer_append(bytes, at, size);
}

pontis_error *pt_edge_spool_take(pt_spool_reader *reader, pt_buffer *bytes, pt_input_edge *edges,
                                 size_t *count) {
    pontis_error *err = pt_buffer_resize(bytes, 0, 1);
    for (*count = 0; !err && *count < PT_EDGE_BATCH && bytes->size < BATCH_BYTES && !pt_spool_at_end(reader);
         ++*count)
        err = take_edge(reader, bytes, &edges[*count]);
    const char *at = bytes->data;
    for (size_t i = 0; !err && i < *count; i++) {
        edges[i].ends[0].text = at;
        edges[i].ends[1].text = at += edges[i].ends[0].length;
        edges[i].values.data = at += edges[i].ends[1].length;
        at += edges[i].values.size;
    }
    return err;
}
