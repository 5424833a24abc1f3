/* What a client makes of a server's pages. An input is a byte that picks the reply's shape, and with its top
 * bit a sink; a byte for the size of gRPC's slices; and then for each page a byte for its length, and the
 * page. */
#include "graph_engine/server/wire.h"
#include "tests/fuzz/import.h"
#include "tests/unit/common/net/slices.h"

#define ROWS 20
#define NODES 1000
#define WIDTH 3
#define HAS(name) PT_BIT(PT_ARRAY_##name)

static const pt_manifest manifest = {.total = {NODES, 100000}, .schema.type_count = {2, 3}};
static const pt_shape shapes[] = {
    {HAS(DEGREES) | HAS(NODES) | HAS(EDGES) | HAS(TYPES) | HAS(WEIGHTS), .most_items = PT_ALL},
    {HAS(NODES) | HAS(SOURCES) | HAS(SPLITS) | HAS(TIMES), .row_items = 1},
    {HAS(VALUES), .row_items = WIDTH, .value_size = sizeof(float)},
    {HAS(VALUES), .row_items = WIDTH, .value_size = sizeof(uint32_t), .class_bound = 5},
};

static pontis_error *take_rows(void *matrix, const void *const *rows, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (rows[i]) pt_fuzz_must(pt_buffer_append(matrix, rows[i], WIDTH * sizeof(float)));
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) return 0;
    const pt_shape shape = shapes[data[0] % PT_COUNT(shapes)];
    const bool for_sink = data[0] >> 7 && shape.value_size;
    pt_buffer matrix = {0};
    pt_reply reply = {0};
    uint64_t skip = 0;
    pt_fuzz_must(pt_reply_begin(&reply, shape, ROWS));
    for (size_t at = 2, length = 0; at < size; at += 1 + length) {
        length = PT_MIN(data[at], size - at - 1);
        const size_t first = reply.rows;
        pt_rpc_fields page;
        pontis_error *refusal =
            pt_rpc_fields_find(pt_test_slices(data + at + 1, length, data[1] + 1U), &page);
        if (!refusal) refusal = pt_reply_from_wire(&page, &manifest, ROWS - first, for_sink, &skip, &reply);
        if (for_sink && reply.rows > first)
            pt_fuzz_must(pt_page_pour(&page, first, &reply, (pt_page_sink){take_rows, &matrix}));
        pt_error_free(refusal);
        pt_rpc_fields_free(&page);
    }
    const uint64_t *nodes = pt_reply_array(&reply, PT_ARRAY_NODES);
    for (uint64_t i = 0; nodes && i < pt_reply_items(&reply); i++)
        if (nodes[i] >= NODES && !(shape.row_items && nodes[i] == PT_NO_NODE)) abort();
    if (shape.row_items && pt_reply_items(&reply) != reply.rows * shape.row_items) abort();
    pt_buffer_free(&matrix);
    pt_reply_free(&reply);
    return 0;
}
