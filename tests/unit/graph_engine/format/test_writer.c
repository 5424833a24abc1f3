#include "graph_engine/format/partition.h"
#include "graph_engine/format/partition_writer.h"
#include "tests/unit/sandbox.h"

#define LONG_ROW 70000

typedef struct {
    pt_scratch *scratch;
    pt_graph_writer *graph;
    pt_partition_writer *partition;
} draft;

/* Two nodes in one partition, with no memory to spare. */
static draft start_graph(void) {
    static pt_type node_type = {"node", PT_NO_TYPE, false};
    static pt_type edge_types[] = {{"a", PT_NO_TYPE, false}, {"b", PT_NO_TYPE, false}};
    static pt_column column = {.name = "n", .entity = PT_EDGES, .type = 1, .kind = PT_INT64, .width = 1};
    static const pt_schema schema = {.weighted[PT_EDGES] = true,
                                     .type_count = {1, 2},
                                     .types = {&node_type, edge_types},
                                     .column_count = 1,
                                     .columns = &column};
    draft made = {0};
    assert_ok(pt_scratch_open(".", 0, &made.scratch));
    assert_ok(pt_graph_writer_open("G", false, &made.graph));
    assert_ok(pt_graph_writer_begin(made.graph, &(pt_graph_plan){.schema = &schema,
                                                                 .partition_count = 1,
                                                                 .node_count = 2,
                                                                 .scratch = made.scratch,
                                                                 .sort_bytes = 1 << 16}));
    assert_ok(pt_partition_writer_open(made.graph, 0, &made.partition));
    const uint64_t hashes[] = {pt_id_hash((pt_id){.number = 0}), pt_id_hash((pt_id){.number = 1})};
    for (uint64_t i = 0; i < 2; i++) {
        const uint64_t listed = i ^ (hashes[0] > hashes[1]);
        assert_ok(pt_partition_writer_add_node(made.partition, &(pt_node_record){.id.number = i}));
        assert_ok(pt_partition_writer_add_entry(made.partition, hashes[listed], NULL, 0, listed));
    }
    return made;
}

static void close_graph(draft made) {
    pt_partition_writer_close(made.partition);
    pt_graph_writer_close(made.graph);
    pt_scratch_close(made.scratch);
}

static void rows_larger_than_memory_reach_the_reader(void **state) {
    (void)state;
    const draft made = start_graph();
    pt_buffer packed = {0};
    for (int64_t i = 0; i < 2 * LONG_ROW; i++) {
        /* Node 0 has the edges of type 1, so ranks and positions differ. */
        const bool first = i < LONG_ROW;
        packed.size = 0;
        if (first)
            assert_ok(
                pt_pack_values(&packed, &(pt_column){.kind = PT_INT64, .width = 1}, i % 9 ? &i : NULL, 1));
        const pt_edge_record edge = {
            !first, first, first, PT_TRAIN, first ? 2 : 3, 0, {packed.data, packed.size}};
        assert_ok(pt_partition_writer_add_edge(made.partition, &edge));
    }
    pt_manifest *manifest = NULL;
    pt_partition partition = {0};
    assert_ok(pt_partition_writer_finish(made.partition));
    assert_ok(pt_graph_writer_commit(made.graph, &manifest));
    assert_true(pt_scratch_spilled(made.scratch) > 0);
    close_graph(made);
    assert_ok(pt_partition_load("G", manifest, 0, false, &partition));
    assert_int_equal(pt_packed_at(partition.ranked_edges, 0), LONG_ROW);
    assert_true(pt_weight_tree_sum(&partition.ranked_weights, 1, 2 * LONG_ROW) == 5 * LONG_ROW - 3);
    for (int64_t i = 0; i < LONG_ROW; i++) {
        assert_int_equal(pt_column_is_missing(partition.columns, (uint64_t)i), i % 9 == 0);
        assert_int_equal(((const int64_t *)partition.columns->values.data)[i], i % 9 ? i : INT64_MIN);
    }
    pt_partition_unload(&partition);
    pt_manifest_free(manifest);
    pt_buffer_free(&packed);
}

static void records_that_would_make_a_bad_file_are_refused(void **state) {
    (void)state;
    static const pt_edge_record good = {.source = 1, .neighbor = 1, .split = PT_TRAIN};
    static const pt_edge_record bad[] = {
        {.source = 0, .neighbor = 1, .split = PT_TRAIN},
        {.source = 1, .neighbor = 0, .split = PT_TRAIN},
        {.source = 2, .neighbor = 1, .split = PT_TRAIN},
        {.source = 1, .neighbor = 2, .split = PT_TRAIN},
        {.source = 1, .neighbor = 1, .split = PT_TEST},
        {.source = 1, .neighbor = 1, .split = PT_TRAIN, .type = 2},
        {.source = 1, .neighbor = 1, .split = PT_TRAIN, .weight = -1},
    };
    const draft made = start_graph();
    pt_manifest *manifest = NULL;
    assert_ok(pt_partition_writer_add_edge(made.partition, &good));
    for (size_t i = 0; i < PT_COUNT(bad); i++)
        assert_error(pt_partition_writer_add_edge(made.partition, &bad[i]), PT_EINVAL, "an edge");
    assert_error(pt_partition_writer_add_node(made.partition, &(pt_node_record){0}), PT_EINVAL, "a node");
    assert_error(pt_partition_writer_add_entry(made.partition, 0, NULL, 0, 0), PT_EINVAL,
                 "a directory entry");
    assert_ok(pt_partition_writer_add_edge(made.partition, &(pt_edge_record){1, 1, 1, .split = PT_TRAIN}));
    assert_error(pt_partition_writer_finish(made.partition), PT_EINVAL, "do not fit the column \"n\"");
    assert_error(pt_graph_writer_commit(made.graph, &manifest), PT_EINVAL,
                 "partition 0 has not been written");
    close_graph(made);
    assert_int_equal(access("G", F_OK), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(rows_larger_than_memory_reach_the_reader),
        sandboxed_test(records_that_would_make_a_bad_file_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
