#include "trainer/tasks/overtaking.h"

#include <math.h>

#include "client/core/graph.h"
#include "trainer/inputs/columns.h"
#include "trainer/options/query_options.h"

#define SAMPLE_SIZE 4096
#define STRAYS_AMONG 20 /* as in a split by time that was imported */
#define UNLIKELY 1e-6

/* Of a sample of the examples, rising. */
typedef struct {
    size_t count;
    int64_t items[SAMPLE_SIZE];
} times;

static int by_time(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static pontis_error *sample_times(pontis_graph *graph, pontis_entity entity, const char *types,
                                  const char *splits, times *out) {
    const bool of_nodes = entity == PONTIS_NODES;
    const pt_named_value selection[] = {{of_nodes ? "node_types" : "edge_types", types},
                                        {of_nodes ? "node_splits" : "edge_splits", splits},
                                        {0}};
    pontis_options *pass = NULL;
    pontis_result *drawn = NULL, *cells = NULL;
    pontis_error *err = pt_options_from(selection, &pass);
    if (!err) err = pt_error_first(pontis_result_new(&drawn), pontis_result_new(&cells));
    if (!err) err = pontis_pass_read(graph, entity, 0, SAMPLE_SIZE, 0, pass, drawn);
    if (!err && of_nodes)
        err = pontis_features(graph, entity, PT_TIME_COLUMN, pontis_result_nodes(drawn),
                              pontis_result_rows(drawn), cells);
    out->count = 0;
    for (size_t i = 0; !err && i < pontis_result_rows(drawn); i++) {
        const int64_t *all = of_nodes ? pontis_result_values(cells) : pontis_result_times(drawn);
        if (all[i] != PT_NO_TIME) out->items[out->count++] = all[i];
    }
    qsort(out->items, out->count, sizeof *out->items, by_time);
    pontis_result_free(drawn);
    pontis_result_free(cells);
    pontis_options_free(pass);
    return err;
}

typedef struct {
    bool ends_with_held_out; /* it is split by time */
    bool begins_with_train;  /* for longer than a split at random would */
} order;

static pontis_error *find_order(pontis_graph *graph, pontis_entity entity, const char *types, order *out) {
    times train, held_out;
    int needs_cutoffs = 0;
    *out = (order){0};
    pontis_error *err = sample_times(graph, entity, types, "train", &train);
    if (!err) err = sample_times(graph, entity, types, "test", &held_out);
    if (!err && !held_out.count) err = sample_times(graph, entity, types, "valid", &held_out);
    if (err || !held_out.count || !train.count) {
        out->ends_with_held_out = true; /* there is nothing to overtake, or nothing that could */
        return err;
    }
    err = pontis_needs_cutoffs(graph, entity, types, NULL, NULL, &needs_cutoffs);
    /* That says no where edges have no times to be cut off by. */
    out->ends_with_held_out = needs_cutoffs || train.items[train.count - 1 - train.count / STRAYS_AMONG] <=
                                                   held_out.items[held_out.count / STRAYS_AMONG];
    size_t earlier = 0;
    while (earlier < train.count && train.items[earlier] < *held_out.items) earlier++;
    out->begins_with_train =
        pow(1 - (double)earlier / (double)(train.count + held_out.count), (double)held_out.count) < UNLIKELY;
    return err;
}

static bool has_times(const pontis_graph *graph, pontis_entity entity) {
    const size_t column = pt_first_column(graph, PONTIS_NODES, PT_TIME_COLUMN);
    return entity == PONTIS_EDGES
               ? pontis_graph_has_edge_times(graph)
               : column != PT_NO_COLUMN && pontis_feature_storage(graph, column) == PONTIS_INT64;
}

/* The order of all times still tells after a compaction. Only the build tells of a split that holds out each
 * source's last edges. */
pontis_error *pt_is_overtaken(pontis_graph *graph, pontis_entity entity, const char *types, bool *out) {
    *out = false;
    if (!pontis_graph_version(graph) || !has_times(graph, entity)) return NULL;
    order now;
    int was_split = 0;
    pontis_error *err = find_order(graph, entity, types, &now);
    if (err || now.ends_with_held_out) return err;
    if (!now.begins_with_train)
        err = pontis_needs_cutoffs(graph->built, entity, types, NULL, NULL, &was_split);
    *out = now.begins_with_train || was_split;
    return err;
}
