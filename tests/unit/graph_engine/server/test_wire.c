/* A client must not trust a page further than it can check it. */
#include "graph_engine/server/wire.h"
#include "tests/unit/check.h"

static const pt_manifest manifest = {.total = {10, 20}};
static const pt_shape shape = {.arrays = PT_BIT(PT_ARRAY_STATUS) | PT_BIT(PT_ARRAY_NODES), .most_items = 3};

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
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        Pontis__Reply page = PONTIS__REPLY__INIT;
        page.more = cases[c].more;
        page.n_item_counts = cases[c].rows;
        page.item_counts = cases[c].counts;
        page.status = (ProtobufCBinaryData){cases[c].statuses, cases[c].status};
        page.n_nodes = cases[c].items;
        page.nodes = cases[c].nodes;
        uint64_t skip = 0;
        assert_ok(pt_reply_begin(&reply, shape, 2));
        pontis_error *err = pt_reply_from_wire(&page, &manifest, 2, &skip, &reply);
        if (!err != cases[c].fits) fail_msg("%s: %s", cases[c].name, err ? err->message : "accepted");
        assert_int_equal(skip + pt_reply_items(&reply), cases[c].fits ? cases[c].items : 0);
        pt_error_free(err);
    }
    pt_reply_free(&reply);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_page_is_refused_unless_it_fits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
