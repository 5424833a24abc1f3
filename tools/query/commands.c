#include "tools/query/commands.h"

#include "graph_engine/format/schema.h"

#define PASS_PAGE 65536

static void write_edge_time(pt_json_writer *json, const char *key, int64_t time) {
    if (time == PT_NO_TIME)
        pt_json_null(json, key);
    else
        pt_json_i64(json, key, time);
}

/* As a string, so that no reader rounds it. */
static void write_u64_text(pt_json_writer *json, const char *key, uint64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    pt_json_string(json, key, digits);
}

static pontis_error *fetch_answer_names(pt_command_context *cmd) {
    return pt_command_fetch_names(cmd, pontis_result_nodes(cmd->answer), pontis_result_items(cmd->answer));
}

/* info: the schema and the counts, for which no shard is asked. */

static void write_types(const pontis_graph *graph, pontis_entity entity, pt_json_writer *json,
                        const char *key) {
    pt_json_begin_array(json, key);
    for (uint32_t type = 0; type < pontis_type_count(graph, entity); type++) {
        pt_json_begin_object(json, NULL);
        pt_json_string(json, "name", pontis_type_name(graph, entity, type));
        pt_json_u64(json, "count", pontis_graph_count(graph, entity, type, PONTIS_SPLIT_ANY));
        for (pontis_split split = PONTIS_SPLIT_TRAIN; split <= PONTIS_SPLIT_TEST; split++)
            pt_json_u64(json, pt_split_names[split], pontis_graph_count(graph, entity, type, split));
        const uint32_t reverse = entity == PONTIS_EDGES ? pontis_type_reverse(graph, type) : PONTIS_NO_TYPE;
        if (reverse != PONTIS_NO_TYPE)
            pt_json_string(json, "reverse", pontis_type_name(graph, entity, reverse));
        pt_json_end_object(json);
    }
    pt_json_end_array(json);
}

static void write_feature(const pontis_graph *graph, size_t feature, pt_json_writer *json) {
    const pontis_entity entity = pontis_feature_entity(graph, feature);
    const pontis_label_kind label_kind = pontis_feature_label_kind(graph, feature);
    const pontis_float_type float_type = pontis_feature_float_type(graph, feature);
    const size_t width = pontis_feature_width(graph, feature);
    const size_t classes = pontis_feature_class_count(graph, feature);
    pt_json_begin_object(json, NULL);
    pt_json_string(json, "name", pontis_feature_name(graph, feature));
    pt_json_string(json, "of", pt_entity_names[entity]);
    pt_json_string(json, "type", pontis_type_name(graph, entity, pontis_feature_type(graph, feature)));
    pt_json_string(json, "kind", pt_column_kind_names[pontis_feature_storage(graph, feature)]);
    if (width) pt_json_u64(json, "width", width);
    if (float_type) pt_json_string(json, "float_type", pt_float_type_names[float_type]);
    if (label_kind != PONTIS_NOT_A_LABEL) pt_json_string(json, "label", pt_label_kind_names[label_kind]);
    if (classes) pt_json_u64(json, "classes", classes);
    pt_json_end_object(json);
}

static pontis_error *run_info(pt_command_context *cmd) {
    const pontis_graph *graph = cmd->graph;
    pt_json_writer *json = pt_record_begin(&cmd->records);
    pt_json_u64(json, "nodes", pontis_graph_count(graph, PONTIS_NODES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY));
    pt_json_u64(json, "edges", pontis_graph_count(graph, PONTIS_EDGES, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY));
    pt_json_u64(json, "partitions", pontis_graph_partitions(graph));
    pt_json_u64(json, "shards", pontis_graph_shards(graph));
    pt_json_hex(json, "fingerprint", pontis_graph_fingerprint(graph));
    pt_json_u64(json, "graph_version", pontis_graph_version(graph));
    pt_json_bool(json, "node_weights", pontis_graph_has_weights(graph, PONTIS_NODES));
    pt_json_bool(json, "edge_weights", pontis_graph_has_weights(graph, PONTIS_EDGES));
    pt_json_bool(json, "edge_times", pontis_graph_has_edge_times(graph));
    write_types(graph, PONTIS_NODES, json, "node_types");
    write_types(graph, PONTIS_EDGES, json, "edge_types");
    pt_json_begin_array(json, "features");
    for (size_t feature = 0; feature < pontis_feature_count(graph); feature++)
        write_feature(graph, feature, json);
    pt_json_end_array(json);
    return pt_record_end(&cmd->records);
}

/* features: a record for each node, with its value of one feature as its table gave it. */

/* Each type has its own column of a name, with its own classes. Past the last feature if it has none. */
static size_t feature_of_type(const pontis_graph *graph, pontis_entity entity, const char *name,
                              uint32_t type) {
    size_t feature = 0;
    for (; feature < pontis_feature_count(graph); feature++)
        if (pontis_feature_entity(graph, feature) == entity && pontis_feature_type(graph, feature) == type &&
            !strcmp(pontis_feature_name(graph, feature), name))
            break;
    return feature;
}

/* A class by its name, and any other number as an id. */
static void write_member(const pontis_graph *graph, size_t feature, uint64_t number, pt_json_writer *json,
                         const char *key) {
    const char *class_name = pontis_feature_class_name(graph, feature, number);
    if (class_name)
        pt_json_string(json, key, class_name);
    else
        write_u64_text(json, key, number);
}

/* The member "value", as the user's table gave it. */
static void write_value(const pontis_graph *graph, size_t feature, const pontis_result *result, size_t row,
                        pt_json_writer *json) {
    if (pontis_result_status(result)[row] == PONTIS_ROW_MISSING) {
        pt_json_null(json, "value");
        return;
    }
    const pontis_feature_kind kind = pontis_feature_storage(graph, feature);
    const void *values = pontis_result_values(result);
    const uint64_t *offsets = pontis_result_offsets(result);
    const size_t first = offsets[row], end = offsets[row + 1];
    switch (kind) {
    case PONTIS_INT64:
        pt_json_i64(json, "value", ((const int64_t *)values)[first]);
        break;
    case PONTIS_CATEGORY:
        write_member(graph, feature, (uint64_t)((const int32_t *)values)[first], json, "value");
        break;
    case PONTIS_BYTES:
        pt_json_text(json, "value", first < end ? (const char *)values + first : "", end - first);
        break;
    case PONTIS_DENSE:
    case PONTIS_FLOAT_LIST:
    case PONTIS_ID_LIST:
    case PONTIS_CATEGORIES:
        pt_json_begin_array(json, "value");
        for (size_t i = first; i < end; i++) {
            if (kind == PONTIS_ID_LIST || kind == PONTIS_CATEGORIES)
                write_member(graph, feature, ((const uint64_t *)values)[i], json, NULL);
            else
                pt_json_float(json, NULL, ((const float *)values)[i]);
        }
        pt_json_end_array(json);
    }
}

static void describe_value(const pt_command_context *cmd, size_t row, pt_json_writer *json) {
    const uint32_t type = pontis_result_types(cmd->more)[row];
    write_value(cmd->graph, feature_of_type(cmd->graph, PONTIS_NODES, cmd->settings.name, type), cmd->answer,
                row, json);
}

static pontis_error *run_features(pt_command_context *cmd) {
    pontis_error *err = pontis_features(cmd->graph, PONTIS_NODES, cmd->settings.name, cmd->nodes,
                                        cmd->node_count, cmd->answer);
    if (!err) err = pontis_describe_nodes(cmd->graph, cmd->nodes, cmd->node_count, cmd->more);
    return err ? err : pt_command_each_id(cmd, describe_value);
}

/* describe, walk and sample_negatives: a record for each id. */

static void describe_node(const pt_command_context *cmd, size_t row, pt_json_writer *json) {
    const pontis_result *nodes = cmd->answer;
    pt_json_string(json, "type", pontis_type_name(cmd->graph, PONTIS_NODES, pontis_result_types(nodes)[row]));
    pt_json_string(json, "split", pt_split_names[pontis_result_splits(nodes)[row]]);
    pt_json_float(json, "weight", pontis_result_weights(nodes)[row]);
    pt_json_u64(json, "degree", pontis_result_degrees(cmd->more)[row]);
}

static pontis_error *run_describe(pt_command_context *cmd) {
    pontis_error *err = pontis_describe_nodes(cmd->graph, cmd->nodes, cmd->node_count, cmd->answer);
    if (!err) err = pontis_degrees(cmd->graph, cmd->nodes, cmd->node_count, cmd->options, cmd->more);
    return err ? err : pt_command_each_id(cmd, describe_node);
}

/* A list of the fetched names bounds[0] to bounds[1]. With `places`, name i is the one at places[i]. */
static void write_names(const pt_command_context *cmd, const char *key, const uint64_t *bounds,
                        const uint32_t *places, pt_json_writer *json) {
    pt_json_begin_array(json, key);
    for (size_t i = bounds[0]; i < bounds[1]; i++)
        pt_json_string(json, NULL, pt_command_name(cmd, places ? places[i] : i));
    pt_json_end_array(json);
}

static pontis_error *write_named_rows(pt_command_context *cmd, pt_describe_id *describe) {
    pontis_error *err = fetch_answer_names(cmd);
    return err ? err : pt_command_each_id(cmd, describe);
}

static void describe_walk(const pt_command_context *cmd, size_t row, pt_json_writer *json) {
    write_names(cmd, "walk", pontis_result_offsets(cmd->answer) + row, NULL, json);
}

static void describe_negatives(const pt_command_context *cmd, size_t row, pt_json_writer *json) {
    if (pontis_result_status(cmd->answer)[row] == PONTIS_ROW_IMPOSSIBLE)
        pt_json_string(json, "error", "impossible");
    else
        write_names(cmd, "negatives", pontis_result_offsets(cmd->answer) + row, NULL, json);
}

static pontis_error *run_walk(pt_command_context *cmd) {
    pontis_error *err = pontis_walk(cmd->graph, cmd->nodes, cmd->node_count, cmd->settings.length,
                                    cmd->settings.seed, cmd->options, cmd->answer);
    return err ? err : write_named_rows(cmd, describe_walk);
}

static pontis_error *run_sample_negatives(pt_command_context *cmd) {
    pontis_error *err = pontis_sample_negatives(cmd->graph, cmd->nodes, cmd->node_count, cmd->settings.count,
                                                cmd->settings.seed, cmd->options, cmd->answer);
    if (!err) err = write_named_rows(cmd, describe_negatives);
    for (size_t row = 0; !err && row < cmd->node_count; row++)
        if (pontis_result_status(cmd->answer)[row] == PONTIS_ROW_IMPOSSIBLE &&
            pontis_result_status(cmd->found)[row] == PONTIS_ROW_OK)
            err = PT_ERROR(
                PT_ENOTFOUND,
                "\"%s\" has no strict negative: all that could be drawn is the node itself or its neighbour",
                cmd->ids.items[row]);
    return err;
}

/* neighbors, sample_neighbors, sample_blocks and subgraph: a record for each node, with lists of edges. */

/* Row i has the items offsets[i] to offsets[i + 1] of each array that is not NULL. */
typedef struct {
    const uint64_t *offsets;
    const uint32_t *locals; /* where each neighbour is among the fetched names; NULL if they are in order */
    const uint64_t *edges;
    const uint32_t *types;
    const float *weights, *coefficients;
    const int64_t *times;
} edge_rows;

static void write_floats(pt_json_writer *json, const char *key, const float *values, size_t first,
                         size_t end) {
    if (!values) return;
    pt_json_begin_array(json, key);
    for (size_t i = first; i < end; i++) pt_json_float(json, NULL, values[i]);
    pt_json_end_array(json);
}

static void write_edge_lists(const pt_command_context *cmd, const edge_rows *rows, size_t row,
                             pt_json_writer *json) {
    const size_t first = rows->offsets[row], end = rows->offsets[row + 1];
    write_names(cmd, "neighbors", rows->offsets + row, rows->locals, json);
    if (rows->types) {
        pt_json_begin_array(json, "types");
        for (size_t i = first; i < end; i++)
            pt_json_string(json, NULL, pontis_type_name(cmd->graph, PONTIS_EDGES, rows->types[i]));
        pt_json_end_array(json);
    }
    write_floats(json, "weights", rows->weights, first, end);
    if (rows->times) {
        pt_json_begin_array(json, "times");
        for (size_t i = first; i < end; i++) write_edge_time(json, NULL, rows->times[i]);
        pt_json_end_array(json);
    }
    if (rows->edges) {
        pt_json_begin_array(json, "edges");
        for (size_t i = first; i < end; i++) write_u64_text(json, NULL, rows->edges[i]);
        pt_json_end_array(json);
    }
    write_floats(json, "coefficients", rows->coefficients, first, end);
}

static void describe_neighbors(const pt_command_context *cmd, size_t row, pt_json_writer *json) {
    const pontis_result *answer = cmd->answer;
    const edge_rows rows = {.offsets = pontis_result_offsets(answer),
                            .edges = pontis_result_edges(answer),
                            .types = pontis_result_types(answer),
                            .weights = pontis_result_weights(answer),
                            .times = pontis_result_times(answer)};
    pt_json_u64(json, "degree", pontis_result_degrees(answer)[row]);
    write_edge_lists(cmd, &rows, row, json);
}

static pontis_error *run_neighbors(pt_command_context *cmd) {
    pontis_error *err = pontis_neighbors(cmd->graph, cmd->nodes, cmd->node_count, cmd->settings.limit,
                                         cmd->options, cmd->answer);
    return err ? err : write_named_rows(cmd, describe_neighbors);
}

static pontis_error *run_sample_neighbors(pt_command_context *cmd) {
    pontis_error *err = pontis_sample_neighbors(cmd->graph, cmd->nodes, cmd->node_count, cmd->settings.count,
                                                cmd->settings.seed, cmd->options, cmd->answer);
    return err ? err : write_named_rows(cmd, describe_neighbors);
}

static pontis_error *write_hop(pt_command_context *cmd, const pontis_blocks *blocks, size_t hop) {
    const float *self_coefficients = pontis_blocks_self_coefficients(blocks, hop);
    const edge_rows rows = {.offsets = pontis_blocks_offsets(blocks, hop),
                            .locals = pontis_blocks_neighbors(blocks, hop),
                            .edges = pontis_blocks_edges(blocks, hop),
                            .types = pontis_blocks_types(blocks, hop),
                            .weights = pontis_blocks_weights(blocks, hop),
                            .coefficients = pontis_blocks_coefficients(blocks, hop),
                            .times = pontis_blocks_times(blocks, hop)};
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < pontis_blocks_rows(blocks, hop); row++) {
        pt_json_writer *json = pt_record_begin(&cmd->records);
        if (cmd->settings.fanouts) pt_json_u64(json, "hop", hop);
        if (pontis_blocks_node_seeds(blocks))
            pt_json_u64(json, "seed", pontis_blocks_node_seeds(blocks)[row]);
        pt_json_string(json, "id", pt_command_name(cmd, row));
        write_edge_lists(cmd, &rows, row, json);
        if (self_coefficients) pt_json_float(json, "self_coefficient", self_coefficients[row]);
        err = pt_record_end(&cmd->records);
    }
    return err;
}

/* Without --fanouts it is the subgraph. */
static pontis_error *run_blocks(pt_command_context *cmd) {
    if (cmd->settings.fanouts && !*cmd->settings.fanouts) return PT_ERROR(PT_EINVAL, "--fanouts needs a hop");
    pontis_blocks *blocks = NULL;
    pontis_error *err = pt_command_require_ids(cmd);
    if (!err) err = pontis_blocks_new(&blocks);
    if (!err && !cmd->settings.fanouts)
        err = pontis_subgraph(cmd->graph, cmd->nodes, cmd->node_count, cmd->options, blocks);
    else if (!err)
        err = pontis_sample_blocks(cmd->graph, cmd->nodes, cmd->node_count, cmd->settings.fanouts,
                                   cmd->settings.seed, cmd->options, blocks);
    const size_t hops = err ? 0 : pontis_blocks_hops(blocks);
    if (!err)
        err = pt_command_fetch_names(cmd, pontis_blocks_nodes(blocks), pontis_blocks_rows(blocks, hops));
    for (size_t hop = 0; !err && hop < hops; hop++) err = write_hop(cmd, blocks, hop);
    pontis_blocks_free(blocks);
    return err;
}

/* The record of a whole edge, and find_edges. */

/* For an answer of whole edges: fetches their ends' ids, and into `more` the feature of --name. */
static pontis_error *prepare_edges(pt_command_context *cmd) {
    pontis_error *err = pt_command_fetch_end_names(cmd);
    if (err || !cmd->settings.name) return err;
    return pontis_features(cmd->graph, PONTIS_EDGES, cmd->settings.name, pontis_result_edges(cmd->answer),
                           pontis_result_items(cmd->answer), cmd->more);
}

static pontis_error *write_edge(pt_command_context *cmd, size_t row) {
    const pontis_graph *graph = cmd->graph;
    const pontis_result *edges = cmd->answer;
    const uint32_t type = pontis_result_types(edges)[row];
    pt_json_writer *json = pt_record_begin(&cmd->records);
    pt_json_string(json, "src", pt_command_name(cmd, row));
    pt_json_string(json, "dst", pt_command_name(cmd, pontis_result_items(edges) + row));
    pt_json_string(json, "type", pontis_type_name(graph, PONTIS_EDGES, type));
    pt_json_string(json, "split", pt_split_names[pontis_result_splits(edges)[row]]);
    if (pontis_graph_has_weights(graph, PONTIS_EDGES))
        pt_json_float(json, "weight", pontis_result_weights(edges)[row]);
    if (pontis_graph_has_edge_times(graph)) write_edge_time(json, "time", pontis_result_times(edges)[row]);
    if (cmd->settings.name)
        write_value(graph, feature_of_type(graph, PONTIS_EDGES, cmd->settings.name, type), cmd->more, row,
                    json);
    return pt_record_end(&cmd->records);
}

static pontis_error *write_found(pt_command_context *cmd, const pontis_result *found) {
    const uint64_t *offsets = pontis_result_offsets(found);
    const char *const *ids = cmd->ids.items, *const *absent = NULL;
    pontis_error *err = pontis_describe_edges(cmd->graph, pontis_result_edges(found),
                                              pontis_result_items(found), cmd->answer);
    if (!err) err = prepare_edges(cmd);
    for (size_t pair = 0; !err && pair < pontis_result_rows(found); pair++) {
        for (size_t row = offsets[pair]; !err && row < offsets[pair + 1]; row++) err = write_edge(cmd, row);
        if (err || offsets[pair] < offsets[pair + 1]) continue;
        if (!absent) absent = ids + 2 * pair;
        pt_json_writer *json = pt_record_begin(&cmd->records);
        pt_json_string(json, "src", ids[2 * pair]);
        pt_json_string(json, "dst", ids[2 * pair + 1]);
        pt_json_string(json, "error", "no such edge");
        err = pt_record_end(&cmd->records);
    }
    return err || !absent
               ? err
               : PT_ERROR(PT_ENOTFOUND, "there is no such edge from \"%s\" to \"%s\"", absent[0], absent[1]);
}

static pontis_error *run_find_edges(pt_command_context *cmd) {
    const size_t pairs = cmd->node_count / 2;
    uint64_t *ends = pt_arena_alloc(&cmd->memory, 2 * pairs, sizeof *ends);
    if (!ends) return pt_out_of_memory();
    for (size_t i = 0; i < 2 * pairs; i++) ends[i % 2 * pairs + i / 2] = cmd->nodes[i];
    pontis_result *found = NULL;
    pontis_error *err = pt_command_require_ids(cmd);
    if (!err) err = pontis_result_new(&found);
    if (!err) err = pontis_find_edges(cmd->graph, ends, ends + pairs, NULL, pairs, cmd->options, found);
    if (!err) err = write_found(cmd, found);
    pontis_result_free(found);
    return err;
}

/* sample_nodes, sample_edges, pass and count: nodes or edges from the whole graph. */

static pontis_error *write_nodes(pt_command_context *cmd) {
    pontis_error *err = fetch_answer_names(cmd);
    for (size_t row = 0; !err && row < pontis_result_items(cmd->answer); row++) {
        pt_json_string(pt_record_begin(&cmd->records), "id", pt_command_name(cmd, row));
        err = pt_record_end(&cmd->records);
    }
    return err;
}

static pontis_error *write_edges(pt_command_context *cmd) {
    pontis_error *err = prepare_edges(cmd);
    for (size_t row = 0; !err && row < pontis_result_items(cmd->answer); row++) err = write_edge(cmd, row);
    return err;
}

static pontis_error *run_sample_nodes(pt_command_context *cmd) {
    pontis_error *err =
        pontis_sample_nodes(cmd->graph, cmd->settings.count, cmd->settings.seed, cmd->options, cmd->answer);
    return err ? err : write_nodes(cmd);
}

static pontis_error *run_sample_edges(pt_command_context *cmd) {
    pontis_error *err =
        pontis_sample_edges(cmd->graph, cmd->settings.count, cmd->settings.seed, cmd->options, cmd->answer);
    return err ? err : write_edges(cmd);
}

static pontis_error *run_pass(pt_command_context *cmd) {
    const bool of_nodes = cmd->entity == PONTIS_NODES;
    if (of_nodes && cmd->settings.name) return PT_ERROR(PT_EINVAL, "--name is for a pass over edges");
    uint64_t length = 0;
    pontis_error *err = pontis_pass_length(cmd->graph, cmd->entity, cmd->options, &length);
    length = PT_MIN(length, cmd->settings.limit);
    for (uint64_t first = 0; !err && first < length; first += PASS_PAGE) {
        err = pontis_pass_read(cmd->graph, cmd->entity, first, PT_MIN(length - first, PASS_PAGE),
                               cmd->settings.seed, cmd->options, cmd->answer);
        if (!err) err = of_nodes ? write_nodes(cmd) : write_edges(cmd);
    }
    return err;
}

static pontis_error *run_count(pt_command_context *cmd) {
    uint64_t length = 0;
    pontis_error *err = pontis_pass_length(cmd->graph, cmd->entity, cmd->options, &length);
    if (err) return err;
    pt_json_u64(pt_record_begin(&cmd->records), "count", length);
    return pt_record_end(&cmd->records);
}

#define EDGE_FILTERS "[--exclude EDGE] [--before TIME] [QUERY] "

const pt_command pt_commands[] = {
    {"info", "", PT_TAKES_NOTHING, run_info, .help = "The graph's counts, types and features.",
     .is_summary = true},
    {"status", "", PT_TAKES_NOTHING, NULL,
     .help = "Each server's state, load and memory, and the shards that have none. It fails if no build is "
             "whole."},
    {"describe", EDGE_FILTERS, PT_TAKES_IDS, run_describe,
     .help = "Each node's type, split, weight and degree."},
    {"features", "--name NAME ", PT_TAKES_IDS, run_features, .help = "Each node's value of one feature."},
    {"find_edges", "[--name NAME] " EDGE_FILTERS, PT_TAKES_PAIRS, run_find_edges,
     .help = "The edges from each SRC to its DST, and with --name a feature of theirs."},
    {"neighbors", "[--limit N] " EDGE_FILTERS, PT_TAKES_IDS, run_neighbors,
     .help = "The targets of each node's out-edges."},
    {"sample_neighbors", "[--count N] [--seed N] " EDGE_FILTERS, PT_TAKES_IDS, run_sample_neighbors,
     .help = "A sample of each node's neighbours."},
    {"sample_blocks", "--fanouts LIST [--seed N] " EDGE_FILTERS, PT_TAKES_IDS, run_blocks,
     .help = "A multi-hop sample, as a model gets it: a record for each node of each hop."},
    {"subgraph", "[--exclude EDGE] [QUERY] ", PT_TAKES_IDS, run_blocks,
     .help = "The edges among these nodes."},
    {"walk", "[--length N] [--seed N] [--exclude EDGE] [QUERY] ", PT_TAKES_IDS, run_walk,
     .help = "A random walk from each node."},
    {"sample_negatives", "[--count N] [--seed N] [QUERY] ", PT_TAKES_IDS, run_sample_negatives,
     .help = "Negative samples for each node."},
    {"sample_nodes", "[--count N] [--seed N] [QUERY] ", PT_TAKES_NOTHING, run_sample_nodes,
     .help = "Independent draws of nodes."},
    {"sample_edges", "[--count N] [--seed N] [--name NAME] [QUERY] ", PT_TAKES_NOTHING, run_sample_edges,
     .help = "Independent draws of edges."},
    {"pass", "[--limit N] [--seed N] [--name NAME] [QUERY] ", PT_TAKES_ENTITY, run_pass,
     .help = "Each node or edge once, shuffled; --worker and --workers take a share."},
    {"count", "[QUERY] ", PT_TAKES_ENTITY, run_count, .help = "How many nodes or edges a pass would give."},
    {"nearest",
     "--export DIR [--count N] [--similarity dot|cosine] [--node_types A,B] [--where CONDITION] [--parameter "
     "NAME=VALUE] [--without_neighbors] "
     "[--edge_types A,B] [--edge_splits A,B] [--for_each A,B] [--relation NAME] [--heads] [--allow_stale] "
     "[--exact] [--index_dir DIR] [--output FILE] [--overwrite] ",
     PT_MAY_TAKE_IDS, pt_command_nearest,
     .help = "The most similar nodes in an export: for each id, or for each node of some types."},
    {"dump", "[--without_reverses] [QUERY] ", PT_TAKES_TABLE, pt_command_dump,
     .help = "All of them, or each node's partition, as CSV that graph_partition reads back."},
    {0},
};

const pt_command *pt_command_find(const char *name) {
    for (const pt_command *command = pt_commands; command->name; command++)
        if (!strcmp(command->name, name)) return command;
    return NULL;
}
