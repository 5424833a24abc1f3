/* An overlay against the same random batch as an update, embedded and through servers. */
#include "client/queries/overlay.h"

#include <math.h>
#include <spawn.h>
#include <sys/wait.h>

#include "client/queries/result.h"
#include "graph_engine/queries/query.h"
#include "tests/unit/sandbox.h"

enum { STORED = 12, NEW = 4, NODES = STORED + 2 * NEW, SHARDS = 2, REPEATS = 2000 };
#define ALL_SPLITS (PT_BIT(PT_TRAIN) | PT_BIT(PT_VALID) | PT_BIT(PT_TEST))

typedef struct {
    const char *options;
    bool is_typed; /* even nodes are users, and odd ones items */
    bool is_rich;  /* weights, times, splits and two types of edges */
    bool has_columns;
} graph_kind;

typedef struct {
    const graph_kind *kind;
    pt_random random;
    pt_service *services[SHARDS];
    pontis_graph *graphs[16];
    pt_update_batch batches[16];
    size_t graph_count;
    pontis_result *a, *b;
} world;

static unsigned below(world *w, unsigned bound) {
    return (unsigned)pt_random_below(&w->random, bound);
}

/* Rows, as an import and a record both read them */

#define PRINT(text, ...) assert_ok(pt_buffer_printf(text, __VA_ARGS__))

static void print_id(const world *w, pt_buffer *text, const char *key, unsigned node, bool in_record) {
    const char *type = !w->kind->is_typed || !in_record ? "" : node % 2 ? "item:" : "user:";
    PRINT(text, "\"%s\": \"%s%s%u\"", key, type, node % 3 ? "" : "n", node);
}

/* An import's rows have every column. A record's leave some out, and bring new classes. */
static void print_cells(world *w, pt_buffer *text, unsigned values, bool in_record) {
    static const char *const formats[] = {"\"x\": [#, 0.5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6]",
                                          "\"year\": 200#",
                                          "\"genre\": \"g#\"",
                                          "\"tags\": [\"t#\", \"t0\"]",
                                          "\"seen\": [#, 7]",
                                          "\"curve\": [#.5]",
                                          "\"note\": \"a#\""};
    for (size_t c = 0; w->kind->has_columns && c < PT_COUNT(formats); c++) {
        const char *format = formats[c], *mark = strchr(format, '#');
        const unsigned fate = in_record && values > 1 ? below(w, 6) : 2;
        if (fate == 1) PRINT(text, ", %.*s: null", (int)strcspn(format, ":"), format);
        if (fate > 1) PRINT(text, ", %.*s%u%s", (int)(mark - format), format, below(w, values), mark + 1);
    }
    PRINT(text, "}");
}

static void print_node(world *w, pt_buffer *text, unsigned node, bool in_record) {
    PRINT(text, "{");
    print_id(w, text, "id", node, in_record);
    if (w->kind->is_rich && (!in_record || below(w, 2)))
        PRINT(text, ", \"weight\": %u, \"split\": \"%s\"", 1 + below(w, 3),
              pt_split_names[PT_TRAIN + below(w, 3)]);
    print_cells(w, text, in_record ? 9 : 3, in_record);
}

/* Few values, so that edges tie and repeat. */
static void print_edge(world *w, pt_buffer *text, unsigned nodes, bool in_record) {
    const unsigned step = w->kind->is_typed ? 2 : 1, source = below(w, 2) ? 0 : below(w, nodes / step) * step;
    PRINT(text, "{");
    print_id(w, text, "src", source, in_record);
    PRINT(text, ", ");
    print_id(w, text, "dst", below(w, nodes / step) * step + step - 1, in_record);
    if (w->kind->is_rich) {
        const unsigned weight = below(w, 4), time = below(w, 3), split = below(w, 5), type = below(w, 2);
        PRINT(text, ", \"weight\": %u, \"time\": %u, \"split\": \"%s\"", weight * weight,
              time + (source >= STORED) * nodes, pt_split_names[split < 3 ? PT_TRAIN : split - 1]);
        if (!w->kind->is_typed) PRINT(text, ", \"type\": \"e%u\"", type);
    }
    print_cells(w, text, below(w, 4) ? 1 : 2 + in_record, in_record);
}

static void write_table(const char *path, pt_buffer *text) {
    write_text(path, text->data);
    text->size = 0;
}

static void import(world *w) {
    pt_buffer text = {0};
    for (unsigned type = 0; type <= w->kind->is_typed; type++) {
        for (unsigned node = type; node < STORED; node += 1 + w->kind->is_typed) {
            print_node(w, &text, node, false);
            PRINT(&text, "\n");
        }
        write_table(type ? "items.jsonl" : "nodes.jsonl", &text);
    }
    for (size_t i = 0; i < (w->kind->is_rich ? 150 : 40); i++) {
        print_edge(w, &text, STORED, false);
        PRINT(&text, "\n");
    }
    write_table("edges.jsonl", &text);
    PRINT(&text, "--output G --num_partitions 3 --log_level error %s %s %s", w->kind->options,
          w->kind->is_typed
              ? "--nodes user=nodes.jsonl --nodes item=items.jsonl --edges user:rates:item=edges.jsonl"
              : "--nodes nodes.jsonl --edges edges.jsonl",
          w->kind->has_columns
              ? "--column x:dense --column year:int64 --column genre:category --column tags:categories "
                "--column seen:ids --column curve:floats --column note:bytes"
              : "");
    char *words[48] = {GRAPH_PARTITION}, *rest = NULL;
    for (size_t i = 1; (words[i] = strtok_r(i == 1 ? text.data : NULL, " ", &rest)); i++) continue;
    pid_t child = 0;
    int status = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "summary", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(posix_spawn(&child, words[0], &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pt_buffer_free(&text);
}

static pt_buffer make_record(world *w, unsigned nodes) {
    pt_buffer text = {0};
    PRINT(&text, "{\"pontis\": 1, \"add_missing_nodes\": true, \"nodes\": [");
    for (unsigned i = 0; i < 12; i++) {
        PRINT(&text, "%s", i ? ", " : "");
        print_node(w, &text, below(w, nodes), true);
    }
    PRINT(&text, "], \"edges\": [");
    for (unsigned i = 0; i < (w->kind->is_rich ? 80 : 20); i++) {
        PRINT(&text, "%s", i ? ", " : "");
        print_edge(w, &text, nodes, true);
    }
    PRINT(&text, "]}");
    return text;
}

/* Graphs, all of which the world closes */

static pontis_graph *open_graph(world *w, const char *key, const char *value) {
    pontis_conf *conf = NULL;
    assert_ok(pontis_conf_new(&conf));
    assert_ok(pontis_conf_set(conf, key, value));
    assert_ok(pontis_graph_open(conf, &w->graphs[w->graph_count]));
    pontis_conf_free(conf);
    return w->graphs[w->graph_count++];
}

static pontis_graph *open_remote(world *w) {
    pt_buffer addresses = {0};
    for (size_t s = 0; s < SHARDS; s++) {
        pt_service_settings settings = {.data_dir = "G"};
        pt_options defaults = {.table = pt_service_options, .values = &settings};
        assert_ok(pt_options_set_defaults(&defaults));
        settings.shard_idx = s;
        settings.shard_num = SHARDS;
        settings.server.threads = 1;
        assert_ok(pt_service_open(&settings, &w->services[s]));
        assert_ok(pt_service_load(w->services[s], &settings));
        pt_options_free(&defaults);
        PRINT(&addresses, "%s%s", s ? "," : "", pt_rpc_server_address(w->services[s]->server));
    }
    pontis_graph *graph = open_graph(w, "servers", addresses.data);
    pt_buffer_free(&addresses);
    return graph;
}

static pontis_error *try_overlay(world *w, pontis_graph *graph, const char *record) {
    const size_t at = w->graph_count++;
    pontis_error *err =
        pt_update_batch_read(&graph->manifest->schema, pt_string_view_of(record), &w->batches[at]);
    return err ? err : pt_overlay_open(graph, &w->batches[at], &w->graphs[at]);
}

/* Each row's edge is what the row says. */
static pontis_graph *overlay(world *w, pontis_graph *graph, const char *record) {
    assert_ok(try_overlay(w, graph, record));
    pontis_graph *opened = w->graphs[w->graph_count - 1];
    const pt_update_batch *batch = &w->batches[w->graph_count - 1];
    for (size_t r = 0; r < pt_update_row_count(batch, PT_ADD_EDGES); r++) {
        const pt_update_row *row = pt_update_row_at(batch, PT_ADD_EDGES, r);
        assert_ok(pontis_describe_edges(opened, &(uint64_t){pt_overlay_edge(opened, r)}, 1, w->a));
        assert_true(*pontis_result_sources(w->a) == row->handles[0] &&
                    *pontis_result_nodes(w->a) == row->handles[1] &&
                    *pontis_result_types(w->a) == row->type && *pontis_result_times(w->a) == row->time);
    }
    return opened;
}

static pontis_graph *at_version(world *w, pontis_graph *graph, uint64_t version) {
    assert_ok(pontis_graph_at(graph, version, &w->graphs[w->graph_count]));
    return w->graphs[w->graph_count++];
}

static pontis_graph *update(world *w, pontis_graph *graph, const char *record) {
    uint64_t version = 0;
    assert_ok(pontis_update(graph, record, strlen(record), &version));
    return at_version(w, graph, version);
}

static pontis_graph *open_world(world *w, const graph_kind *kind) {
    *w = (world){.kind = kind, .random = pt_random_stream(20, strlen(kind->options))};
    import(w);
    assert_ok(pontis_result_new(&w->a));
    assert_ok(pontis_result_new(&w->b));
    return open_graph(w, "data_dir", "G");
}

static void close_world(world *w) {
    for (size_t i = 0; i < w->graph_count; i++) pontis_graph_close(w->graphs[i]);
    for (size_t i = 0; i < w->graph_count; i++) pt_update_batch_free(&w->batches[i]);
    for (size_t s = 0; s < SHARDS; s++) pt_service_free(w->services[s]);
    pontis_result_free(w->a);
    pontis_result_free(w->b);
}

/* Comparing. Nodes have the same handles in both graphs, and edges do not. */

static void assert_same_results(const world *w, unsigned ignored) {
    const pt_reply *a = &w->a->reply, *b = &w->b->reply;
    assert_int_equal(a->rows, b->rows);
    assert_int_equal(a->shape.arrays, b->shape.arrays);
    assert_memory_equal(pt_reply_offsets(a), pt_reply_offsets(b), (a->rows + 1) * sizeof(uint64_t));
    for (pt_array array = 0; array < PT_ARRAYS; array++)
        if (a->shape.arrays & ~ignored & PT_BIT(array))
            assert_memory_equal(a->arrays[array].data, b->arrays[array].data,
                                (array < PT_FIRST_ITEM_ARRAY ? a->rows : pt_reply_items(a)) *
                                    pt_array_item_size(&a->shape, array));
}

static void compare_located(const world *w, size_t bytes) {
    const void *const *a = pontis_result_values(w->a), *const *b = pontis_result_values(w->b);
    assert_same_results(w, PT_BIT(PT_ARRAY_VALUES));
    for (size_t row = 0; row < pontis_result_rows(w->a); row++) {
        assert_int_equal(!a[row], !b[row]);
        if (a[row]) assert_memory_equal(a[row], b[row], bytes);
    }
}

static void compare_features(world *w, pontis_graph *a, pontis_graph *b, pontis_entity entity,
                             const uint64_t *in_a, const uint64_t *in_b, size_t count) {
    for (size_t f = 0; f < pontis_feature_count(a); f++) {
        const pt_column *column = &b->manifest->schema.columns[f];
        if (pontis_feature_entity(a, f) != entity) continue;
        assert_int_equal(pontis_feature_class_count(a, f), column->class_count);
        for (size_t c = 0; c < column->class_count; c++)
            assert_string_equal(pontis_feature_class_name(a, f, c), column->classes[c]);
        assert_ok(pontis_features(a, entity, column->name, in_a, count, w->a));
        assert_ok(pontis_features(b, entity, column->name, in_b, count, w->b));
        assert_same_results(w, 0);
        if (entity == PONTIS_EDGES || !column->width) continue;
        assert_ok(pontis_locate_stored_features(a, column->name, in_a, count, w->a));
        assert_ok(pontis_locate_stored_features(b, column->name, in_b, count, w->b));
        compare_located(w, column->width * pt_column_value_size(column));
        assert_ok(pontis_locate_features(a, column->name, in_a, count, w->a));
        assert_ok(pontis_locate_features(b, column->name, in_b, count, w->b));
        compare_located(w, column->width * sizeof(float));
    }
}

static void compare_nodes(world *w, pontis_graph *a, pontis_graph *b) {
    uint64_t nodes[NODES];
    const char *ids[NODES + 1];
    const size_t count = pontis_graph_node_limit(b);
    assert_int_equal(pontis_graph_node_limit(a), count);
    for (size_t i = 0; i < count; i++) nodes[i] = (i + STORED / 2) % count;
    assert_ok(pontis_node_ids(a, nodes, count, w->a));
    assert_ok(pontis_node_ids(b, nodes, count, w->b));
    assert_same_results(w, 0);
    for (size_t i = 0; i < count; i++)
        ids[i] = (const char *)pontis_result_values(w->b) + pontis_result_offsets(w->b)[i];
    ids[count] = "user:nobody";
    assert_ok(pontis_find_nodes(a, ids, count + 1, w->a));
    assert_memory_equal(pontis_result_nodes(w->a), nodes, count * sizeof *nodes);
    assert_int_equal(pontis_result_status(w->a)[count], PT_ROW_UNKNOWN);
    assert_ok(pontis_describe_nodes(a, nodes, count, w->a));
    assert_ok(pontis_describe_nodes(b, nodes, count, w->b));
    assert_same_results(w, 0);
    compare_features(w, a, b, PONTIS_NODES, nodes, nodes, count);
    compare_features(w, a, b, PONTIS_NODES, &(uint64_t){count - 1}, &(uint64_t){count - 1}, 1);
}

static void compare_edges(world *w, pontis_graph *a, pontis_graph *b) {
    uint64_t nodes[NODES];
    pt_count_up(nodes, 0, NODES);
    const pt_request all = {.query = &pt_neighbors_query,
                            .rows = pontis_graph_node_limit(b),
                            .arguments = {nodes},
                            .choice = PT_TAKE_STORED,
                            .details = PT_EDGE_DETAILS,
                            .edge_splits = ALL_SPLITS,
                            .group_count = 1,
                            .groups = &(pt_edge_group){.fanout = PT_ALL}};
    assert_ok(pt_result_ask(w->a, a, &all));
    assert_ok(pt_result_ask(w->b, b, &all));
    assert_same_results(w, PT_BIT(PT_ARRAY_EDGES));
    uint64_t in_a[1024], in_b[1024];
    const size_t count = pontis_result_items(w->a);
    memcpy(in_a, pontis_result_edges(w->a), count * sizeof *in_a);
    memcpy(in_b, pontis_result_edges(w->b), count * sizeof *in_b);
    assert_ok(pontis_describe_edges(a, in_a, count, w->a));
    assert_ok(pontis_describe_edges(b, in_b, count, w->b));
    assert_same_results(w, PT_BIT(PT_ARRAY_EDGES));
    compare_features(w, a, b, PONTIS_EDGES, in_a, in_b, count);
}

static void compare_counts(pontis_graph *a, pontis_graph *b) {
    for (pontis_split split = PONTIS_SPLIT_NONE; split <= PONTIS_SPLIT_TEST; split++) {
        assert_int_equal(pt_latest_added_time(a, split), pt_latest_added_time(b, split));
        for (pontis_entity entity = PONTIS_NODES; entity <= PONTIS_EDGES; entity++)
            for (uint32_t type = 0; type < pontis_type_count(a, entity); type++)
                assert_int_equal(pontis_graph_count(a, entity, type, split),
                                 pontis_graph_count(b, entity, type, split));
    }
}

/* A request with a random filter, whose row i is for node i. */
typedef struct {
    pt_request request;
    uint64_t nodes[NODES], targets[NODES], cutoffs[NODES];
    pt_edge_group groups[2];
    pt_edge_key excluded[3];
} hop;

static void make_hop(world *w, const pontis_graph *graph, pt_choice choice, hop *out) {
    static const uint32_t types[] = {0, 1};
    const unsigned count = (unsigned)pontis_graph_node_limit(graph);
    const bool is_rich = w->kind->is_rich, has_groups = is_rich && below(w, 2);
    for (size_t i = 0; i < count; i++) {
        out->nodes[i] = i;
        out->targets[i] = below(w, count);
        out->cutoffs[i] = 1 + below(w, 3);
    }
    for (size_t g = 0; g < 2; g++) out->groups[g] = (pt_edge_group){1 + below(w, 6), has_groups, &types[g]};
    const uint64_t source = below(w, count);
    for (size_t i = 0; i < PT_COUNT(out->excluded); i++)
        out->excluded[i] = (pt_edge_key){source, i * (count / 3) + below(w, count / 3), i ? PT_ANY_TYPE : 0};
    pt_request *request = &out->request;
    *request = (pt_request){.query = &pt_neighbors_query,
                            .rows = count,
                            .arguments = {out->nodes},
                            .choice = choice,
                            .group_count = 1 + has_groups,
                            .groups = out->groups,
                            .excluded = out->excluded};
    request->seed = pt_random_bits(&w->random);
    request->details = below(w, 2) ? PT_EDGE_DETAILS : 0;
    request->without_degrees = !below(w, 4);
    request->edge_splits = below(w, 2) ? 0 : 2 * (1 + below(w, 7));
    request->excluded_count = below(w, 2) * PT_COUNT(out->excluded);
    if (is_rich && below(w, 2)) request->arguments[PT_ARG_CUTOFFS] = out->cutoffs;
}

static void compare_orders(world *w, pontis_graph *a, pontis_graph *b) {
    for (unsigned i = 0; i < 30; i++) {
        hop h;
        make_hop(w, b, PT_TAKE_STORED + i % (2 + w->kind->is_rich), &h);
        if (i % 5 == 0) h.groups[0].fanout = h.groups[1].fanout = i % 2 ? PT_ALL : 0;
        if (i % 4 == 0) h.request.arguments[PT_ARG_OTHERS] = h.targets;
        assert_ok(pt_result_ask(w->a, a, &h.request));
        assert_ok(pt_result_ask(w->b, b, &h.request));
        assert_same_results(w, PT_BIT(PT_ARRAY_EDGES));
    }
}

static void compare_blocks(pontis_graph *a, pontis_graph *b) {
    const uint64_t seeds[] = {pontis_graph_node_limit(b) - 1, 1};
    pontis_blocks *blocks[2] = {0};
    pontis_options options;
    pt_query_options_init(&options);
    assert_ok(pontis_options_set(&options, "coefficients", "gcn"));
    options.draws_by_node = true;
    double sums[2][NODES] = {0}; /* of each node's coefficients as a neighbour */
    for (size_t i = 0; i < 2; i++) {
        assert_ok(pontis_blocks_new(&blocks[i]));
        assert_ok(pontis_sample_blocks(i ? b : a, seeds, 2, "all,all", 1, &options, blocks[i]));
        for (uint64_t e = 0; e < pontis_blocks_offsets(blocks[i], 1)[pontis_blocks_rows(blocks[i], 1)]; e++)
            sums[i][pontis_blocks_nodes(blocks[i])[pontis_blocks_neighbors(blocks[i], 1)[e]]] +=
                pontis_blocks_coefficients(blocks[i], 1)[e];
        pontis_blocks_free(blocks[i]);
    }
    for (size_t node = 0; node < NODES; node++) assert_true(fabs(sums[0][node] - sums[1][node]) < 1e-9);
    pt_query_options_release(&options);
}

static void compare(world *w, pontis_graph *overlaid, pontis_graph *updated) {
    compare_counts(overlaid, updated);
    compare_nodes(w, overlaid, updated);
    compare_edges(w, overlaid, updated);
    compare_orders(w, overlaid, updated);
    compare_blocks(overlaid, updated);
}

static void make_draws(world *w, const pontis_graph *graph, unsigned number, hop *out) {
    make_hop(w, graph, number % 2 ? PT_DRAW_BY_WEIGHT : PT_DRAW_UNIFORM, out);
    out->request.replace = number % 6 >= 4;
}

/* How often each neighbour is drawn for a node. A count varies at most as a Poisson one does. */
static void compare_distributions(world *w, pontis_graph *a, pontis_graph *b) {
    static uint64_t nodes[REPEATS], cutoffs[REPEATS];
    assert_ok(pontis_find_nodes(b, (const char *[]){w->kind->is_typed ? "user:n0" : "n0"}, 1, w->b));
    const uint64_t hub = *pontis_result_nodes(w->b);
    for (unsigned i = 0; i < (w->kind->is_rich ? 9 : 2); i++) {
        hop h;
        make_draws(w, b, i, &h);
        const uint64_t node = i < 6 ? hub : below(w, (unsigned)h.request.rows);
        for (size_t e = 0; e < PT_COUNT(h.excluded); e++) h.excluded[e].source = node;
        for (size_t row = 0; row < REPEATS; row++) nodes[row] = node, cutoffs[row] = h.cutoffs[0];
        h.request.rows = REPEATS;
        h.request.arguments[PT_ARG_KEYS] = nodes;
        if (h.request.arguments[PT_ARG_CUTOFFS]) h.request.arguments[PT_ARG_CUTOFFS] = cutoffs;
        assert_ok(pt_result_ask(w->a, a, &h.request));
        h.request.seed++;
        assert_ok(pt_result_ask(w->b, b, &h.request));
        assert_same_results(w, PT_BIT(PT_ARRAY_NODES) | PT_EDGE_DETAILS);
        double counts[NODES][2] = {0}, chi_square = 0;
        for (size_t item = 0; item < pontis_result_items(w->a); item++) {
            counts[pontis_result_nodes(w->a)[item]][0]++;
            counts[pontis_result_nodes(w->b)[item]][1]++;
        }
        for (size_t n = 0; n < NODES; n++) {
            assert_int_equal(!counts[n][0], !counts[n][1]);
            if (counts[n][0])
                chi_square += pow(counts[n][0] - counts[n][1], 2) / (counts[n][0] + counts[n][1]);
        }
        if (!(chi_square < 3 * NODES)) fail_msg("request %u: chi-square is %g", i, chi_square);
    }
}

static void compare_draws(world *w, pontis_graph *embedded, pontis_graph *remote) {
    for (unsigned i = 0; i < 12; i++) {
        hop h;
        make_draws(w, embedded, i, &h);
        assert_ok(pt_result_ask(w->a, embedded, &h.request));
        assert_ok(pt_result_ask(w->b, remote, &h.request));
        assert_same_results(w, 0);
    }
}

static void check_kind(const graph_kind *kind) {
    world w;
    pontis_graph *embedded = open_world(&w, kind), *remote = open_remote(&w);
    pt_buffer first = make_record(&w, STORED + NEW), second = make_record(&w, NODES);
    pontis_graph *over = overlay(&w, embedded, first.data), *over_remote = overlay(&w, remote, first.data),
                 *once = update(&w, embedded, first.data), *twice = update(&w, embedded, second.data);
    compare(&w, over, once);
    compare(&w, over_remote, once);
    compare_draws(&w, over, over_remote);
    compare_distributions(&w, over, once);
    compare_nodes(&w, remote, embedded); /* its cache has nothing of the overlay */

    pontis_graph *over_update = overlay(&w, once, second.data), *stacked = overlay(&w, over, second.data),
                 *over_remote_update = overlay(&w, at_version(&w, remote, 1), second.data);
    compare(&w, over_update, twice);
    compare(&w, over_remote_update, twice);
    compare(&w, stacked, twice);
    compare_draws(&w, over_update, over_remote_update);
    compare_distributions(&w, stacked, twice);
    compare_distributions(&w, over_update, twice);
    pt_buffer_free(&first);
    pt_buffer_free(&second);
    close_world(&w);
}

static const graph_kind typed = {"--reverse --float_type float16", .is_typed = true, .is_rich = true,
                                 .has_columns = true};

static void matches_an_update_of_a_plain_undirected_graph(void **state) {
    (void)state;
    check_kind(&(graph_kind){.options = "--undirected"});
}

static void matches_an_update_of_a_directed_graph(void **state) {
    (void)state;
    check_kind(&(graph_kind){"", .is_rich = true, .has_columns = true});
}

static void matches_an_update_with_typed_ids_and_reverses(void **state) {
    (void)state;
    check_kind(&typed);
}

static void matches_an_update_of_a_rich_undirected_graph(void **state) {
    (void)state;
    check_kind(&(graph_kind){"--undirected --float_type bfloat16", .is_rich = true, .has_columns = true});
}

static void other_rows_keep_their_draws(void **state) {
    (void)state;
    world w;
    pontis_graph *graph = open_world(&w, &typed),
                 *over = overlay(&w, graph,
                                 "{\"pontis\": 1, \"add_missing_nodes\": true, \"edges\": "
                                 "[{\"src\": \"user:new\", \"dst\": \"item:1\", \"time\": 1}]}");
    const uint64_t item = pt_update_row_at(&w.batches[1], PT_ADD_EDGES, 0)->handles[1];
    assert_int_equal(pt_latest_added_time(graph, PONTIS_SPLIT_ANY), PT_NO_TIME);
    assert_int_equal(pt_latest_added_time(over, PONTIS_SPLIT_ANY), 1);
    assert_int_equal(pt_latest_added_time(over, PONTIS_SPLIT_TEST), PT_NO_TIME);
    for (unsigned i = 0; i < 24; i++) {
        hop h;
        make_draws(&w, graph, i, &h);
        assert_ok(pt_result_ask(w.b, graph, &h.request));
        h.nodes[0] = item ? STORED : 0;
        assert_ok(pt_result_ask(w.a, over, &h.request));
        const uint64_t *a = pontis_result_offsets(w.a), *b = pontis_result_offsets(w.b);
        for (size_t row = 1; row < STORED; row++) {
            if (row == item) continue;
            assert_int_equal(a[row + 1] - a[row], b[row + 1] - b[row]);
            assert_memory_equal(pontis_result_nodes(w.a) + a[row], pontis_result_nodes(w.b) + b[row],
                                (a[row + 1] - a[row]) * sizeof *a);
        }
    }
    close_world(&w);
}

static void finds_the_twins_among_many_edges_of_a_pair(void **state) {
    (void)state;
    enum { COUNT = 120 };
    world w;
    pontis_graph *graph = open_world(&w, &(graph_kind){"--undirected", .is_rich = true});
    pt_buffer record = {0};
    PRINT(&record, "{\"pontis\": 1, \"edges\": [");
    for (unsigned i = 0; i < 2 * COUNT; i++)
        PRINT(&record, "%s{\"src\": %u, \"dst\": %u, \"type\": \"e0\", \"time\": %u, \"weight\": %u}",
              i ? ", " : "", 1 + i / COUNT, 2 - i / COUNT, 10 + i % 3, i % COUNT);
    PRINT(&record, "]}");
    pontis_graph *over = overlay(&w, graph, record.data), *updated = update(&w, graph, record.data);
    assert_int_equal(pt_overlay_edge(over, COUNT), pt_overlay_edge(over, 0) + 1);
    compare_counts(over, updated);
    compare_counts(overlay(&w, updated, record.data), updated);
    compare_counts(overlay(&w, over, record.data), updated);
    pt_buffer_free(&record);
    close_world(&w);
}

static void refuses_what_an_update_does(void **state) {
    (void)state;
    static const char *const records[] = {
        "{\"pontis\": 1, \"edges\": [{\"src\": \"user:2\", \"dst\": \"item:1\"}, {\"src\": \"user:2\", "
        "\"dst\": \"item:77\"}]}",
        "{\"pontis\": 1, \"add_missing_nodes\": [\"user\"], \"edges\": [{\"src\": \"user:77\", \"dst\": "
        "\"item:77\"}]}",
        "{\"pontis\": 1, \"nodes\": [{\"id\": \"user:2\", \"type\": \"item\"}]}",
        "{\"pontis\": 1, \"nodes\": [{\"id\": \"user:77\"}, {\"id\": \"user:2\", \"x\": [1]}]}"};
    world w;
    pontis_graph *graph = open_world(&w, &typed);
    for (size_t i = 0; i < PT_COUNT(records); i++) {
        pontis_error *err = try_overlay(&w, graph, records[i]);
        assert_true(err && strstr(err->message, ", row "));
        assert_error(pontis_update(graph, records[i], strlen(records[i]), NULL), PT_EDATA, err->message);
        assert_error(err, PT_EDATA, "");
    }
    assert_error(try_overlay(&w, graph, "{\"pontis\": 1, \"remove_nodes\": [{\"id\": \"user:2\"}]}"),
                 PT_EUNSUPPORTED, "remove");
    pontis_graph *over = overlay(&w, graph, "{\"pontis\": 1}"), *other = NULL;
    assert_error(pontis_sample_nodes(over, 1, 0, NULL, w.a), PT_EUNSUPPORTED, "overlay");
    assert_error(pontis_pass_read(over, PONTIS_NODES, 0, 1, 0, NULL, w.a), PT_EUNSUPPORTED, "overlay");
    assert_error(pontis_graph_at(over, 0, &other), PT_EUNSUPPORTED, "overlay");
    close_world(&w);
}

static void blocks_stop_at_max_edges(void **state) {
    (void)state;
    static const char *const fanouts[] = {"all,all", "3,100", "rates:2+rev_rates:all,rates:all+rev_rates:1"};
    world w;
    pontis_graph *graph = open_world(&w, &typed);
    pontis_blocks *blocks = NULL;
    assert_ok(pontis_blocks_new(&blocks));
    for (size_t i = 0; i < PT_COUNT(fanouts) + 1; i++) {
        const uint64_t seeds[] = {0, 5, 9};
        const char *fanout = fanouts[i < PT_COUNT(fanouts) ? i : 1];
        pontis_options options;
        pt_query_options_init(&options);
        options.replace = i == PT_COUNT(fanouts);
        options.expand_once = i == 1;
        assert_ok(pontis_sample_blocks(graph, seeds, 3, fanout, 1, &options, blocks));
        for (size_t h = 0; h < 2; h++)
            options.max_edges += pontis_blocks_offsets(blocks, h)[pontis_blocks_rows(blocks, h)];
        assert_ok(pontis_sample_blocks(graph, seeds, 3, fanout, 1, &options, blocks));
        options.max_edges--;
        assert_error(pontis_sample_blocks(graph, seeds, 3, fanout, 1, &options, blocks), PT_ELIMIT,
                     "hop 2 would take");
        pt_query_options_release(&options);
    }
    pontis_blocks_free(blocks);
    close_world(&w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(matches_an_update_of_a_plain_undirected_graph),
        sandboxed_test(matches_an_update_of_a_directed_graph),
        sandboxed_test(matches_an_update_with_typed_ids_and_reverses),
        sandboxed_test(matches_an_update_of_a_rich_undirected_graph),
        sandboxed_test(other_rows_keep_their_draws),
        sandboxed_test(finds_the_twins_among_many_edges_of_a_pair),
        sandboxed_test(refuses_what_an_update_does),
        sandboxed_test(blocks_stop_at_max_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
