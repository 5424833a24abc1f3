/* What the batches of the link and unsupervised tasks hold, against a list of the graph's edges. */
#include <spawn.h>
#include <sys/wait.h>

#include "client/core/graph.h"
#include "tests/unit/sandbox.h"
#include "trainer/nn/ops.h"
#include "trainer/tasks/evaluation.h"
#include "trainer/tasks/pairs.h"

enum { USERS = 30, ITEMS = 20, NODES = USERS + ITEMS, EDGES = 400, HOPS = 2 };

typedef struct {
    pontis_graph *graph;
    pt_settings settings;
    pt_model model;
    pontis_result *edges, *nodes; /* all of them, by handle */
    uint32_t target_type;
    bool linked[NODES][NODES]; /* by a target edge of any split */
    bool overlaps[4 * EDGES];  /* its pair has a train edge of its type that is as late as a held-out target
                                  edge */
} world;

/* Pairs repeat, within a split and across them, and times tie. "back" holds reverses that the graph does not
 * know as such, and "views" are beside the clicks. */
static void write_edges(const char *path, uint64_t seed, bool turned) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("src,dst,time,split\n", file);
    pt_random random = pt_random_stream(seed, 0);
    for (size_t i = 0; i < EDGES; i++) {
        const uint64_t ends[] = {i % USERS, pt_random_below(&random, ITEMS)};
        fprintf(file, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%s\n", ends[turned], ends[!turned],
                pt_random_below(&random, 100),
                i % 7 == 0   ? "valid"
                : i % 7 == 1 ? "test"
                             : "train");
    }
    assert_int_equal(fclose(file), 0);
}

static void partition(const char *const *options) {
    const char *words[16] = {GRAPH_PARTITION, "--output", "G", "--num_partitions", "3"};
    for (size_t i = 0; options[i]; i++) words[5 + i] = options[i];
    write_edges("clicks.csv", 1, false);
    write_edges("back.csv", 1, true);
    write_edges("views.csv", 2, false);
    pid_t child = 0;
    int status = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "summary", O_WRONLY | O_CREAT, 0600);
    assert_int_equal(posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static bool is_beside(const world *w, size_t edge) {
    return strstr(pontis_type_name(w->graph, PONTIS_EDGES, pontis_result_types(w->edges)[edge]), "views");
}

static void mark_overlaps(world *w) {
    const uint64_t *from = pontis_result_sources(w->edges), *to = pontis_result_nodes(w->edges);
    const uint32_t *types = pontis_result_types(w->edges);
    const uint8_t *splits = pontis_result_splits(w->edges);
    const int64_t *times = pontis_result_times(w->edges);
    const size_t count = pontis_result_rows(w->edges);
    for (size_t held = 0; held < count; held++) {
        if (types[held] != w->target_type || splits[held] == PONTIS_SPLIT_TRAIN) continue;
        bool is_repeated = false;
        for (size_t e = 0; e < count; e++)
            is_repeated |= types[e] == w->target_type && splits[e] == PONTIS_SPLIT_TRAIN &&
                           from[e] == from[held] && to[e] == to[held] && times[e] >= times[held];
        for (size_t e = 0; is_repeated && e < count; e++)
            w->overlaps[e] |= !is_beside(w, e) && splits[e] == PONTIS_SPLIT_TRAIN &&
                              ((from[e] == from[held] && to[e] == to[held]) ||
                               (from[e] == to[held] && to[e] == from[held]));
    }
}

static void describe_graph(world *w) {
    const uint64_t count = pontis_graph_count(w->graph, PONTIS_EDGES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
    uint64_t handles[4 * EDGES];
    for (size_t i = 0; i < PT_COUNT(handles); i++) handles[i] = i;
    assert_ok(pontis_result_new(&w->edges));
    assert_ok(pontis_result_new(&w->nodes));
    assert_ok(pontis_describe_edges(w->graph, handles, count, w->edges));
    assert_ok(pontis_describe_nodes(
        w->graph, handles, pontis_graph_count(w->graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY),
        w->nodes));
    assert_ok(pontis_type_find(w->graph, PONTIS_EDGES, "clicks", &w->target_type));
    for (size_t e = 0; e < count; e++)
        if (pontis_result_types(w->edges)[e] == w->target_type)
            w->linked[pontis_result_sources(w->edges)[e]][pontis_result_nodes(w->edges)[e]] = true;
    mark_overlaps(w);
}

static void open_world(world *w, const pt_named_value *options) {
    pontis_conf *conf = NULL;
    assert_ok(pontis_conf_new(&conf));
    assert_ok(pontis_conf_set(conf, "data_dir", "G"));
    assert_ok(pontis_graph_open(conf, &w->graph));
    pontis_conf_free(conf);
    describe_graph(w);
    pt_settings_init(&w->settings);
    assert_ok(pt_options_set_defaults(&w->settings.model_options));
    assert_ok(pt_options_set_defaults(&w->settings.training_options));
    assert_ok(pt_settings_suggest(&w->settings, options));
    assert_ok(pt_settings_suggest(
        &w->settings, (const pt_named_value[]){{"fanouts", "all,all"}, {"eval_negatives", "6"}, {0}}));
    assert_ok(pt_model_init(&w->model, &w->settings, NULL, PT_FLOAT32));
    assert_ok(pt_model_open(&w->model, w->graph, NULL, false, 1));
    for (size_t training = 0; training < 2; training++) {
        pt_named_value *last = w->model.batches.sampling[training].options;
        while (last->name) last++;
        *last = (pt_named_value){"with_edges", "true"};
    }
}

static void close_world(world *w) {
    pt_model_close(&w->model);
    pt_options_free(&w->settings.model_options);
    pt_options_free(&w->settings.training_options);
    pontis_result_free(w->edges);
    pontis_result_free(w->nodes);
    pontis_graph_close(w->graph);
}

/* What a batch may show, worked out from its pairs alone. */
typedef struct {
    bool is_target[NODES][NODES];
    const int64_t *cutoffs; /* of each seed; NULL without --temporal */
} rules;

static bool may_carry(const world *w, const rules *batch, uint64_t edge, uint32_t seed) {
    const uint64_t from = pontis_result_sources(w->edges)[edge], to = pontis_result_nodes(w->edges)[edge];
    return pontis_result_splits(w->edges)[edge] == PONTIS_SPLIT_TRAIN && !w->overlaps[edge] &&
           (batch->cutoffs || is_beside(w, edge) ||
            !(batch->is_target[from][to] || batch->is_target[to][from])) &&
           (!batch->cutoffs || pontis_result_times(w->edges)[edge] < batch->cutoffs[seed]);
}

/* Every edge that may carry a message does, since the fan-outs are "all", and no other. */
static void check_messages(const world *w, const pt_batch *batch, const rules *allowed) {
    const uint32_t *seeds = pontis_blocks_node_seeds(batch->blocks);
    for (size_t hop = 0; hop < HOPS; hop++) {
        const uint64_t *offsets = pontis_blocks_offsets(batch->blocks, hop);
        for (size_t row = 0; row < pontis_blocks_rows(batch->blocks, hop); row++) {
            const uint32_t seed = seeds ? seeds[row] : 0;
            for (size_t i = offsets[row]; i < offsets[row + 1]; i++)
                assert_true(may_carry(w, allowed, pontis_blocks_edges(batch->blocks, hop)[i], seed));
            if (hop) continue;
            size_t wanted = 0;
            for (size_t e = 0; e < pontis_result_rows(w->edges); e++)
                wanted +=
                    pontis_result_sources(w->edges)[e] == batch->nodes[row] && may_carry(w, allowed, e, seed);
            assert_int_equal(offsets[row + 1] - offsets[row], wanted);
        }
    }
}

static bool is_edge_of_split(const world *w, const pt_pair *pair, pontis_split split) {
    for (size_t e = 0; e < pontis_result_rows(w->edges); e++)
        if (pontis_result_sources(w->edges)[e] == pair->source &&
            pontis_result_nodes(w->edges)[e] == pair->target &&
            pontis_result_types(w->edges)[e] == w->target_type &&
            pontis_result_splits(w->edges)[e] == split &&
            (!w->settings.temporal || pontis_result_times(w->edges)[e] == pair->time))
            return true;
    return false;
}

static void check_pair(const world *w, const pt_batch *batch, size_t index, const int64_t *cutoffs) {
    const pt_pair_batch *own = batch->own;
    const pt_pair *pair = (const pt_pair *)own->pairs.data + index;
    const uint32_t *picks = (const uint32_t *)own->picks.data + index * (2 + own->negatives);
    const uint32_t *types = pontis_result_types(w->nodes);
    assert_true(is_edge_of_split(w, pair, batch->split));
    assert_int_equal(batch->nodes[picks[0]], pair->source);
    assert_int_equal(batch->nodes[picks[1]], pair->target);
    assert_true(!cutoffs || (cutoffs[picks[0]] <= pair->time && cutoffs[picks[1]] <= pair->time));
    for (size_t j = 2; j < 2 + own->negatives; j++) {
        if (batch->training && picks[j] == PT_NO_ROW) continue;
        assert_in_range(picks[j], 0, pt_batch_seed_count(batch) - 1);
        const uint64_t negative = batch->nodes[picks[j]];
        assert_int_equal(types[negative], types[pair->target]);
        assert_true(negative != pair->source && negative != pair->target);
        assert_true(batch->training || !w->linked[pair->source][negative]);
        assert_true(!cutoffs || cutoffs[picks[j]] == cutoffs[picks[1]]); /* or its age would give it away */
    }
}

static void check_split(world *w, pontis_split split) {
    pt_batches *batches = NULL;
    const pt_batch *batch = NULL;
    uint64_t pairs = 0;
    assert_ok(pt_model_batches(&w->model, split, &batches));
    pt_batches_request_range(batches, 0, 2 * pt_batches_per_epoch(batches));
    for (assert_ok(pt_batches_next(batches, &batch)); batch; assert_ok(pt_batches_next(batches, &batch))) {
        const pt_pair_batch *own = batch->own;
        rules allowed = {.cutoffs = w->settings.temporal ? own->cutoffs.data : NULL};
        for (size_t i = 0; i < pt_pair_count(own); i++, pairs++) {
            const pt_pair *pair = (const pt_pair *)own->pairs.data + i;
            allowed.is_target[pair->source][pair->target] = true;
            check_pair(w, batch, i, allowed.cutoffs);
        }
        check_messages(w, batch, &allowed);
    }
    pt_batches_close(batches);
    for (size_t e = 0; e < pontis_result_rows(w->edges); e++)
        if (pontis_result_types(w->edges)[e] == w->target_type &&
            pontis_result_splits(w->edges)[e] == split && !w->overlaps[e])
            pairs -= 2;
    assert_int_equal(pairs, 0);
}

static void check_link_batches(const char *const *partition_options, const char *target) {
    partition(partition_options);
    for (size_t temporal = 0; temporal < 2; temporal++) {
        world w = {0};
        open_world(&w, (const pt_named_value[]){{"task", "link"},
                                                {"temporal", temporal ? "true" : "false"},
                                                {"batch_size", "70"},
                                                {target ? "target_edge_type" : NULL, target},
                                                {0}});
        for (pontis_split split = PONTIS_SPLIT_TRAIN; split <= PONTIS_SPLIT_TEST; split++)
            check_split(&w, split);
        close_world(&w);
    }
}

static void undirected_edges_are_hidden(void **state) {
    (void)state;
    check_link_batches((const char *[]){"--edges", "clicks=clicks.csv", "--undirected", NULL}, NULL);
}

static void added_reverses_are_hidden_and_are_no_targets(void **state) {
    (void)state;
    check_link_batches((const char *[]){"--edges", "user:clicks:item=clicks.csv", "--reverse", NULL}, NULL);
}

static void other_types_stay(void **state) {
    (void)state;
    check_link_batches((const char *[]){"--edges", "user:clicks:item=clicks.csv", "--edges",
                                        "user:views:item=views.csv", "--reverse", NULL},
                       "clicks");
}

static void the_users_own_reverses_are_hidden(void **state) {
    (void)state;
    check_link_batches((const char *[]){"--edges", "user:clicks:item=clicks.csv", "--edges",
                                        "item:back:user=back.csv", NULL},
                       "clicks");
}

/* Counts the edges of two epochs, and gives how many of each epoch were not in their batch's shard. */
static void read_by_shard(world *w, uint64_t shards, size_t *seen, uint64_t (*places)[8],
                          uint64_t *strangers) {
    pt_batches *batches = NULL;
    const pt_batch *batch = NULL;
    assert_ok(pt_model_batches(&w->model, PONTIS_SPLIT_TRAIN, &batches));
    pt_batches_request_range(batches, 0, 2 * pt_batches_per_epoch(batches));
    for (assert_ok(pt_batches_next(batches, &batch)); batch; assert_ok(pt_batches_next(batches, &batch))) {
        assert_int_equal(pontis_result_rows(batch->read), batch->count);
        places[batch->epoch][batch->number % shards] += batch->count;
        for (size_t i = 0; i < batch->count; i++) {
            const uint64_t edge = pontis_result_edges(batch->read)[i];
            assert_int_equal(seen[edge]++, batch->epoch);
            strangers[batch->epoch] +=
                pt_partition_of(&w->graph->manifest->maps[PT_EDGES], edge) % shards != batch->number % shards;
        }
    }
    pt_batches_close(batches);
}

static void batches_by_shard_have_each_edge_once_and_as_few_of_others_as_can_be(void **state) {
    (void)state;
    partition((const char *[]){"--edges", "user:clicks:item=clicks.csv", NULL});
    static const char *const cases[][2] = {{"2", "20"}, {"3", "13"}, {"3", "1"}, {"5", "50"}, {"3", "999"}};
    for (size_t c = 0; c < PT_COUNT(cases); c++) {
        world w = {0};
        open_world(&w, (const pt_named_value[]){
                           {"task", "link"}, {"seed_shards", cases[c][0]}, {"batch_size", cases[c][1]}, {0}});
        const uint64_t shards = w.settings.seed_shards;
        size_t seen[4 * EDGES] = {0};
        uint64_t places[2][8] = {0}, strangers[2] = {0}, members[8] = {0};
        read_by_shard(&w, shards, seen, places, strangers);
        for (size_t e = 0; e < pontis_result_rows(w.edges); e++) {
            const bool is_train = pontis_result_splits(w.edges)[e] == PONTIS_SPLIT_TRAIN;
            assert_int_equal(seen[e], is_train ? 2 : 0);
            members[pt_partition_of(&w.graph->manifest->maps[PT_EDGES], e) % shards] += is_train;
        }
        for (size_t epoch = 0; epoch < 2; epoch++) {
            uint64_t lacking = 0;
            for (size_t s = 0; s < shards; s++)
                lacking += places[epoch][s] - PT_MIN(members[s], places[epoch][s]);
            assert_int_equal(strangers[epoch], lacking);
        }
        close_world(&w);
    }
}

/* Between users and items, a pair of one type is two steps apart. */
static void walks_give_the_pairs_of_their_window(void **state) {
    (void)state;
    partition((const char *[]){"--edges", "user:clicks:item=clicks.csv", "--reverse", NULL});
    world w = {0};
    open_world(&w,
               (const pt_named_value[]){
                   {"task", "unsupervised"}, {"pairs", "walks"}, {"walk_length", "4"}, {"window", "2"}, {0}});
    pt_batches *batches = NULL;
    const pt_batch *batch = NULL;
    assert_ok(pt_model_batches(&w.model, PONTIS_SPLIT_TRAIN, &batches));
    assert_true(pt_batches_request(batches, 0));
    assert_ok(pt_batches_next(batches, &batch));
    const pt_pair_batch *own = batch->own;
    const uint32_t *types = pontis_result_types(w.nodes);
    size_t steps = 0;
    for (size_t i = 0; i < pt_pair_count(own); i++) {
        const pt_pair *pair = (const pt_pair *)own->pairs.data + i;
        const pt_pair turned = {.source = pair->target, .target = pair->source};
        assert_int_not_equal(pair->source, pair->target);
        if (types[pair->source] == types[pair->target]) continue;
        assert_true(is_edge_of_split(&w, pair, PONTIS_SPLIT_TRAIN) ||
                    is_edge_of_split(&w, &turned, PONTIS_SPLIT_TRAIN));
        steps++;
    }
    assert_int_equal(steps, 3 * NODES);
    assert_in_range(pt_pair_count(own) - steps, NODES, 2 * NODES); /* some turn back */
    check_messages(&w, batch, &(rules){0});
    pt_batches_close(batches);
    check_split(&w, PONTIS_SPLIT_VALID);
    close_world(&w);
}

typedef struct {
    pt_context context;
    pt_scorecard card;
    pontis_error *error;
} scorer;

static void score_valid_split(void *scorers, size_t index, size_t lane) {
    (void)lane;
    scorer *own = (scorer *)scorers + index;
    own->error = pt_evaluate_batches(&own->context, PONTIS_SPLIT_VALID, UINT64_MAX, &own->card, NULL);
}

static void threads_share_a_model_through_their_own_contexts(void **state) {
    (void)state;
    partition((const char *[]){"--edges", "user:clicks:item=clicks.csv", "--reverse", NULL});
    world w = {0};
    open_world(&w, (const pt_named_value[]){{"task", "link"}, {"batch_size", "1"}, {0}});
    pt_table_store *store = NULL;
    pt_pool *pool = NULL;
    scorer scorers[5];
    assert_ok(pt_table_store_from_weights(&w.model.weights, &w.settings.optimizer, &store));
    assert_ok(pt_pool_new(PT_COUNT(scorers) - 1, &pool));
    for (scorer *own = scorers; own < scorers + PT_COUNT(scorers); own++) {
        assert_ok(pt_context_open(&own->context, &w.model, 1));
        assert_ok(pt_local_variables_new(&w.model.weights, store, &own->context.variables));
        assert_ok(pt_scorecard_init(&own->card, &w.model.objective.metrics, w.model.objective.outputs));
    }
    score_valid_split(scorers, 0, 0);
    pt_parallel_for(pool, PT_COUNT(scorers) - 1, score_valid_split, scorers + 1);
    const pt_tally alone = scorers[0].card.tally;
    assert_true(alone.examples > 0 && alone.loss > 0);
    for (scorer *own = scorers; own < scorers + PT_COUNT(scorers); own++) {
        assert_ok(own->error);
        assert_memory_equal(&own->card.tally, &alone, sizeof alone);
        pt_scorecard_free(&own->card);
        pt_variables_free(own->context.variables);
        pt_context_close(&own->context);
    }
    pt_pool_free(pool);
    pt_table_store_free(store);
    close_world(&w);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        sandboxed_test(undirected_edges_are_hidden),
        sandboxed_test(added_reverses_are_hidden_and_are_no_targets),
        sandboxed_test(other_types_stay),
        sandboxed_test(the_users_own_reverses_are_hidden),
        sandboxed_test(batches_by_shard_have_each_edge_once_and_as_few_of_others_as_can_be),
        sandboxed_test(walks_give_the_pairs_of_their_window),
        sandboxed_test(threads_share_a_model_through_their_own_contexts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
