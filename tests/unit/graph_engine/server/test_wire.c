/* A client must not trust a page further than it can check it. */
#include "graph_engine/server/narrow.h"
#include "graph_engine/server/wire.h"
#include "tests/unit/check.h"
#include "tests/unit/common/net/slices.h"

static const pt_manifest manifest = {.total = {10, 20}};
static const pt_shape shape = {.arrays = PT_BIT(PT_ARRAY_STATUS) | PT_BIT(PT_ARRAY_NODES), .most_items = 3};

static pontis_error *deliver(const Pontis__Reply *page, size_t slice_bytes, const pt_manifest *graph,
                             size_t rows_asked, pt_page_sink sink, uint64_t *skip, pt_reply *reply) {
    uint8_t bytes[4096];
    assert_in_range(pontis__reply__get_packed_size(page), 0, sizeof bytes);
    pt_rpc_fields fields;
    assert_ok(
        pt_rpc_fields_find(pt_test_slices(bytes, pontis__reply__pack(page, bytes), slice_bytes), &fields));
    const size_t first = reply->rows;
    pontis_error *err = pt_reply_from_wire(&fields, graph, rows_asked, sink.take != NULL, skip, reply);
    if (!err && sink.take && reply->rows > first) err = pt_page_pour(&fields, first, reply, sink);
    pt_rpc_fields_free(&fields);
    return err;
}

static ProtobufCBinaryData narrowed(const void *numbers, size_t count, size_t size, pt_buffer *memory) {
    assert_ok(pt_narrow_pack(numbers, count, size, 0, memory));
    return (ProtobufCBinaryData){memory->size, memory->data};
}

static void a_page_is_refused_unless_it_fits(void **state) {
    (void)state;
    static struct {
        const char *name;
        size_t rows, statuses, items;
        uint64_t nodes[5];
        uint32_t counts[3];
        uint8_t status[3];
        bool more, fits;
    } cases[] = {
        {"two whole rows", 2, 2, 3, {1, 2, 9}, {1, 2}, {0}, false, true},
        {"no status, so all is well", 2, 0, 3, {1, 2, 9}, {1, 2}, {0}, false, true},
        {"part of a row", 1, 1, 2, {1, 2}, {2}, {0}, true, true},
        {"no rows", 0, 0, 0, {0}, {0}, {0}, false, false},
        {"more rows than asked for", 3, 3, 0, {0}, {0}, {0}, false, false},
        {"an empty part, for ever", 1, 1, 0, {0}, {0}, {0}, true, false},
        {"a part after a whole row", 2, 2, 2, {0}, {1, 1}, {0}, true, false},
        {"too few items", 2, 2, 2, {0}, {1, 2}, {0}, false, false},
        {"too few statuses", 2, 1, 0, {0}, {0}, {0}, false, false},
        {"more than the fan-out", 1, 1, 4, {0}, {4}, {0}, false, false},
        {"a node that the graph lacks", 1, 1, 1, {10}, {1}, {0}, false, false},
        {"no node at all", 1, 1, 1, {PT_NO_NODE}, {1}, {0}, false, false},
        {"an unknown status", 1, 1, 0, {0}, {0}, {PT_ROW_STATUSES}, false, false},
    };
    pt_reply reply = {0};
    pt_buffer counts = {0}, nodes = {0};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        Pontis__Reply page = PONTIS__REPLY__INIT;
        page.more = cases[c].more;
        page.narrow_item_counts = narrowed(cases[c].counts, cases[c].rows, sizeof(uint32_t), &counts);
        page.status = (ProtobufCBinaryData){cases[c].statuses, cases[c].status};
        page.narrow_nodes = narrowed(cases[c].nodes, cases[c].items, sizeof(uint64_t), &nodes);
        uint64_t skip = 0;
        assert_ok(pt_reply_begin(&reply, shape, 2));
        pontis_error *err = deliver(&page, 3, &manifest, 2, (pt_page_sink){0}, &skip, &reply);
        if (!err != cases[c].fits) fail_msg("%s: %s", cases[c].name, err ? err->message : "accepted");
        assert_int_equal(skip + pt_reply_items(&reply), cases[c].fits ? cases[c].items : 0);
        pt_error_free(err);
    }
    pt_reply_free(&reply);
    pt_buffer_free(&counts);
    pt_buffer_free(&nodes);
}

static void an_array_of_an_impossible_width_is_refused(void **state) {
    (void)state;
    static struct {
        size_t count_bytes, node_bytes;
        uint8_t counts[9], nodes[10];
        bool fits;
    } cases[] = {{2, 3, {1, 1}, {2, 9, 0}, true}, {2, 1, {1, 1}, {0}, false},
                 {2, 2, {1, 1}, {2, 9}, false},   {2, 10, {1, 1}, {9, 9}, false},
                 {9, 2, {8, 1}, {1, 9}, false},   {2, 2, {0, 1}, {1, 9}, false}};
    pt_reply reply = {0};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        Pontis__Reply page = PONTIS__REPLY__INIT;
        page.narrow_item_counts = (ProtobufCBinaryData){cases[c].count_bytes, cases[c].counts};
        page.narrow_nodes = (ProtobufCBinaryData){cases[c].node_bytes, cases[c].nodes};
        assert_ok(pt_reply_begin(&reply, shape, 2));
        pontis_error *err = deliver(&page, 3, &manifest, 2, (pt_page_sink){0}, &(uint64_t){0}, &reply);
        if (!err != cases[c].fits) fail_msg("case %zu: %s", c, err ? err->message : "accepted");
        pt_error_free(err);
    }
    pt_reply_free(&reply);
}

static void numbers_take_the_bytes_of_the_largest(void **state) {
    (void)state;
    pt_buffer array = {0};
    assert_int_equal(narrowed((uint64_t[]){1, 0x30200, 0}, 3, sizeof(uint64_t), &array).len, 10);
    assert_memory_equal(array.data, ((uint8_t[]){3, 1, 0, 0, 0, 2, 3, 0, 0, 0}), 10);
    for (size_t width = 1; width <= sizeof(uint64_t); width++) {
        uint64_t numbers[100], again[PT_COUNT(numbers)];
        uint32_t halves[PT_COUNT(numbers)];
        for (size_t i = 0; i < PT_COUNT(numbers); i++) numbers[i] = UINT64_MAX / (i + 1) >> (64 - 8 * width);
        for (size_t count = 1; count < PT_COUNT(numbers); count++) {
            assert_int_equal(narrowed(numbers, count, sizeof *numbers, &array).len, 1 + count * width);
            again[count] = halves[count] = UINT32_MAX;
            pt_narrow_unpack(array.data, count, sizeof *again, again);
            assert_memory_equal(again, numbers, count * sizeof *numbers);
            if (width <= sizeof *halves) pt_narrow_unpack(array.data, count, sizeof *halves, halves);
            for (size_t i = 0; width <= sizeof *halves && i < count; i++)
                assert_int_equal(halves[i], numbers[i]);
            assert_int_equal(again[count] & halves[count], UINT32_MAX);
        }
    }
    pt_buffer_free(&array);
}

static void positions_travel_as_runs_if_those_are_long(void **state) {
    (void)state;
    uint64_t keys[96] = {0}, positions[PT_COUNT(keys)];
    pt_wire_memory client = {0}, server = {0};
    for (size_t length = 1; length <= PT_COUNT(keys); length *= 2) {
        for (size_t i = 0; i < PT_COUNT(keys); i++) positions[i] = UINT64_MAX - 1000 * (i / length) + i - 3;
        const pt_request sent = {.rows = PT_COUNT(keys), .arguments = {keys, positions}};
        Pontis__Request message;
        pt_request received;
        assert_ok(pt_request_to_wire(&sent, &client, &message));
        assert_int_equal(message.narrow_position_runs.len > 0, length >= 8);
        assert_ok(pt_request_from_wire(&message, NULL, &server, &received));
        assert_memory_equal(received.arguments[PT_ARG_POSITIONS], positions, sizeof positions);
        message.narrow_keys.len--;
        assert_error(pt_request_from_wire(&message, NULL, &server, &received), PT_EINVAL, "for each key");
    }
    pt_wire_memory_trim(&client, 0);
    pt_wire_memory_trim(&server, 0);
}

/* Sends a reply in pages of `most` items, as a server would that is asked for the rest again and again. */
static void send_in_pages(const pt_reply *whole, uint64_t most, size_t slice_bytes, const pt_manifest *graph,
                          pt_page_sink sink, pt_reply *received) {
    pt_wire_memory memory = {0};
    assert_ok(pt_reply_begin(received, whole->shape, whole->rows));
    for (uint64_t skip = 0; received->rows < whole->rows;) {
        pt_reply rest = *whole;
        rest.rows = skip ? 1 : whole->rows - received->rows;
        for (pt_array a = 0; a < PT_ARRAYS; a++)
            if (pt_reply_array(whole, a))
                rest.arrays[a].data =
                    (char *)rest.arrays[a].data + pt_array_item_size(&whole->shape, a) * received->rows *
                                                      (a < PT_FIRST_ITEM_ARRAY ? 1 : whole->shape.row_items);
        Pontis__Reply page;
        assert_ok(
            pt_reply_to_wire(&rest, graph, (pt_page_cut){skip, most, .is_narrow = true}, &memory, &page));
        assert_ok(deliver(&page, slice_bytes, graph, rest.rows, sink, &skip, received));
    }
    pt_wire_memory_trim(&memory, 0);
}

#define ROWS 5
#define ROW_ITEMS 6

static void every_array_arrives_however_it_is_paged_and_cut(void **state) {
    (void)state;
    static const pt_manifest large = {.total = {(uint64_t)1 << 24, (uint64_t)1 << 40},
                                      .schema.type_count = {1, 1 << 16}};
    static const size_t widths[PT_ARRAYS] = {
        [PT_ARRAY_DEGREES] = 7, [PT_ARRAY_WALKERS] = 32, [PT_ARRAY_NODES] = 3,
        [PT_ARRAY_SOURCES] = 2, [PT_ARRAY_EDGES] = 5,    [PT_ARRAY_TYPES] = 2,
        [PT_ARRAY_WEIGHTS] = 4, [PT_ARRAY_TIMES] = 8,    [PT_ARRAY_VALUES] = 2};
    const pt_shape all = {.arrays = PT_BIT(PT_ARRAYS) - 1, .row_items = ROW_ITEMS, .value_size = 2};
    pt_reply sent = {0}, received = {0};
    assert_ok(pt_reply_begin_fixed(&sent, all, ROWS));
    for (pt_array a = 0; a < PT_ARRAYS; a++)
        for (size_t i = 0; i < sent.arrays[a].size; i++)
            ((uint8_t *)sent.arrays[a].data)[i] =
                i % pt_array_item_size(&all, a) < widths[a] ? (uint8_t)(37 * i + a) : 0;
    /* The fourth row has no answer. */
    ((uint8_t *)pt_reply_array(&sent, PT_ARRAY_STATUS))[3] = PT_ROW_IMPOSSIBLE;
    ((uint64_t *)pt_reply_array(&sent, PT_ARRAY_NODES))[(size_t)3 * ROW_ITEMS] = PT_NO_NODE;
    ((uint8_t *)pt_reply_array(&sent, PT_ARRAY_SPLITS))[1] = PT_TEST;
    for (uint64_t most = 1; most <= (uint64_t)ROWS * ROW_ITEMS; most++)
        for (size_t slice_bytes = 1; slice_bytes < 2000; slice_bytes += 1 + slice_bytes / 2) {
            send_in_pages(&sent, most, slice_bytes, &large, (pt_page_sink){0}, &received);
            assert_memory_equal(pt_reply_offsets(&received), pt_reply_offsets(&sent), sent.offsets.size);
            for (pt_array a = 0; a < PT_ARRAYS; a++)
                assert_memory_equal(received.arrays[a].data, sent.arrays[a].data, sent.arrays[a].size);
        }
    pt_reply_free(&sent);
    pt_reply_free(&received);
}

static pontis_error *append_rows(void *matrix, const void *const *rows, size_t count) {
    for (size_t i = 0; i < count; i++)
        assert_ok(pt_buffer_append(matrix, rows[i], ROW_ITEMS * sizeof(uint32_t)));
    return NULL;
}

static void a_sink_gets_each_row_whole_and_checked(void **state) {
    (void)state;
    pt_shape classes = {
        .arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = ROW_ITEMS, .value_size = sizeof(uint32_t)};
    pt_reply sent = {0}, received = {0};
    pt_buffer rows = {0};
    const pt_page_sink sink = {append_rows, &rows};
    for (; classes.class_bound <= 100; classes.class_bound += 100) {
        assert_ok(pt_reply_begin_fixed(&sent, classes, ROWS));
        uint32_t *values = pt_reply_array(&sent, PT_ARRAY_VALUES);
        for (uint32_t i = 0; i < ROWS * ROW_ITEMS; i++) values[i] = 99 - i;
        for (uint64_t most = 1; most <= (uint64_t)ROWS * ROW_ITEMS; most++)
            for (size_t slice_bytes = 1; slice_bytes < 200; slice_bytes += 1 + slice_bytes / 2) {
                rows.size = 0;
                send_in_pages(&sent, most, slice_bytes, &manifest, sink, &received);
                assert_int_equal(rows.size, sent.arrays[PT_ARRAY_VALUES].size);
                assert_memory_equal(rows.data, values, rows.size);
            }
    }
    pt_wire_memory memory = {0};
    Pontis__Reply page;
    assert_ok(
        pt_reply_to_wire(&sent, &manifest, (pt_page_cut){.most = PT_ALL, .is_narrow = true}, &memory, &page));
    classes.class_bound = 99;
    rows.size = 0;
    assert_ok(pt_reply_begin(&received, classes, ROWS));
    assert_error(deliver(&page, 50, &manifest, ROWS, sink, &(uint64_t){0}, &received), PT_EDATA,
                 "does not fit");
    assert_int_equal(rows.size, 0);
    pt_wire_memory_trim(&memory, 0);
    pt_buffer_free(&rows);
    pt_reply_free(&sent);
    pt_reply_free(&received);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_page_is_refused_unless_it_fits),
                                       cmocka_unit_test(an_array_of_an_impossible_width_is_refused),
                                       cmocka_unit_test(numbers_take_the_bytes_of_the_largest),
                                       cmocka_unit_test(positions_travel_as_runs_if_those_are_long),
                                       cmocka_unit_test(every_array_arrives_however_it_is_paged_and_cut),
                                       cmocka_unit_test(a_sink_gets_each_row_whole_and_checked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
