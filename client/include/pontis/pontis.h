/* The Pontis C API: one graph, embedded or served by a cluster. Link with -lpontis. docs/reference/c-api.md
 * has the options and a complete program.
 *
 * Errors.    A function that can fail returns an error, or NULL for success; free it with
 *            pontis_error_free(). After a failure an `out` object is NULL and a result is empty. Nothing here
 *            exits, prints or installs a signal handler.
 * Handles.   Nodes and edges are uint64 handles, valid for one build of the graph and dense until it is
 *            updated. A handle that the graph does not have fails the call with PONTIS_ERANGE.
 * Seeds.     For one version, a request and its seed give the same bytes embedded or remote, on any number of
 *            shards and threads. Each position in a request gets its own draws.
 * Options.   Set by name; NULL means the defaults. A call refuses an option that it would ignore.
 * Ownership. Arguments are copied or only read. Texts from a graph live as long as it does. Arrays from a
 *            result, blocks or a batch live until it is used again or freed, and must not be passed to the
 *            call that refills it. Every free function accepts NULL.
 * Threads.   Any number may share a graph, and a conf or options that none is changing. Any other object
 *            belongs to one thread at a time. Close a graph after its loaders and futures, with no call
 *            running.
 * Fork.      A child cannot use a graph that it inherited, nor open one on servers if its parent had done so:
 *            both give PONTIS_EINVAL. */
#ifndef PONTIS_PONTIS_H
#define PONTIS_PONTIS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PONTIS_API __attribute__((visibility("default")))

PONTIS_API const char *pontis_version(void);

/* Errors */

typedef struct pontis_error pontis_error;

typedef enum {
    PONTIS_OK = 0,
    PONTIS_EINVAL = 1,        /* a wrong argument or option */
    PONTIS_ENOTFOUND = 2,     /* no such file, type or feature */
    PONTIS_ERANGE = 3,        /* a handle that the graph does not have */
    PONTIS_ENOMEM = 4,        /* out of memory */
    PONTIS_EIO = 5,           /* the operating system refused */
    PONTIS_EDATA = 6,         /* a file or message is malformed or damaged */
    PONTIS_EUNAVAILABLE = 7,  /* a shard has no server that answers */
    PONTIS_ETIMEOUT = 8,      /* a deadline passed */
    PONTIS_EMISMATCH = 9,     /* the other side has another graph, shard or version */
    PONTIS_ELIMIT = 10,       /* more than a stated limit allows */
    PONTIS_ECANCELLED = 11,   /* interrupted on request */
    PONTIS_EUNSUPPORTED = 12, /* this version cannot do that */
    PONTIS_EBUSY = 13,        /* a shard's servers had too much in flight for all of "call_timeout" */
} pontis_code;

PONTIS_API pontis_code pontis_error_code(const pontis_error *err);
PONTIS_API const char *pontis_error_message(const pontis_error *err);
PONTIS_API void pontis_error_free(pontis_error *err);

/* Opening a graph */

typedef struct pontis_conf pontis_conf;
typedef struct pontis_graph pontis_graph;

PONTIS_API pontis_error *pontis_conf_new(pontis_conf **out);
/* Set "data_dir", or "zk_addr" and "zk_path", or "servers". An unknown name or a bad value gives
 * PONTIS_EINVAL and leaves conf unchanged. */
PONTIS_API pontis_error *pontis_conf_set(pontis_conf *conf, const char *name, const char *value);
PONTIS_API void pontis_conf_free(pontis_conf *conf);

/* Loads the graph, or waits until every shard has a server; after "connect_timeout" it gives PONTIS_ETIMEOUT
 * and names what is missing. conf is not kept. */
PONTIS_API pontis_error *pontis_graph_open(const pontis_conf *conf, pontis_graph **out);
PONTIS_API void pontis_graph_close(pontis_graph *graph);
/* Frees an embedded graph's edge weights. Queries of edges, and those that need their weights, then fail.
 * It does nothing to a graph on servers. Threads: it must not overlap another call. */
PONTIS_API void pontis_graph_shed_edge_weights(pontis_graph *graph);

/* Versions and updates. An open graph is one version, the newest unless "graph_version" says otherwise, and
 * never changes. */

#define PONTIS_NEWEST UINT64_MAX

/* How many records of the update log it includes. */
PONTIS_API uint64_t pontis_graph_version(const pontis_graph *graph);
/* Opens another version, or PONTIS_NEWEST, over the same memory and connections. Close both, in any order. A
 * node or edge has the same handle in every version of a build that has it. PONTIS_ENOTFOUND if the version
 * is gone, or has not been written.
 *
 * PONTIS_NEWEST moves on to a compacted build, once that is rolled out under "zk_path" or has replaced the
 * one in "data_dir". A number does so only if `graph`'s build cannot give that version, or its servers are
 * retiring. *out then has another fingerprint and OTHER HANDLES, so find the nodes by id again. `graph` stays
 * as it is. A graph that was opened with "fingerprint", "servers" or "host_shard" never moves. */
PONTIS_API pontis_error *pontis_graph_at(pontis_graph *graph, uint64_t version, pontis_graph **out);
/* Applies a batch, which is JSON as docs/reference/update-records.md describes it, wholly or not at all. On
 * success it is durable, and *version (unless NULL) is the first that has it. PONTIS_EDATA names a bad row.
 * Only after PONTIS_ETIMEOUT may it have been applied all the same: if it has a "batch_id", send it again.
 * It moves on to a compacted build as PONTIS_NEWEST does. */
PONTIS_API pontis_error *pontis_update(pontis_graph *graph, const char *batch, size_t length,
                                       uint64_t *version);

/* The schema. These calls ask no server. A number out of range gives 0 or NULL. */

typedef enum { PONTIS_NODES = 0, PONTIS_EDGES = 1 } pontis_entity;

/* An edge without a split counts as train. */
typedef enum {
    PONTIS_SPLIT_NONE = 0,
    PONTIS_SPLIT_TRAIN = 1,
    PONTIS_SPLIT_VALID = 2,
    PONTIS_SPLIT_TEST = 3,
    PONTIS_SPLIT_ANY = 255,
} pontis_split;

/* How a feature is stored, and so the C type of its values. */
typedef enum {
    PONTIS_DENSE = 0,      /* float, `width` to a row */
    PONTIS_INT64 = 1,      /* int64_t, one to a row */
    PONTIS_CATEGORY = 2,   /* int32_t, one to a row: a class number */
    PONTIS_ID_LIST = 3,    /* uint64_t, any number to a row */
    PONTIS_FLOAT_LIST = 4, /* float, any number to a row */
    PONTIS_BYTES = 5,      /* char, any number to a row */
    PONTIS_CATEGORIES = 6, /* uint64_t, any number to a row: class numbers */
} pontis_feature_kind;

/* How a feature's floats are stored. Queries give them as `float` in any case. */
typedef enum {
    PONTIS_FLOAT32 = 0,
    PONTIS_FLOAT16 = 1,
    PONTIS_BFLOAT16 = 2,
} pontis_float_type;

/* What the feature named "label" means. */
typedef enum {
    PONTIS_NOT_A_LABEL = 0,
    PONTIS_LABEL_CLASS = 1,    /* PONTIS_CATEGORY */
    PONTIS_LABEL_MULTIHOT = 2, /* PONTIS_DENSE, each 0 or 1 */
    PONTIS_LABEL_SET = 3,      /* PONTIS_ID_LIST of class numbers */
    PONTIS_LABEL_VALUE = 4,    /* PONTIS_DENSE */
} pontis_label_kind;

#define PONTIS_ANY_TYPE UINT32_MAX
#define PONTIS_NO_TYPE UINT32_MAX
#define PONTIS_NO_HANDLE UINT64_MAX

/* Identifies the build. */
PONTIS_API uint64_t pontis_graph_fingerprint(const pontis_graph *graph);
PONTIS_API size_t pontis_graph_partitions(const pontis_graph *graph);
/* 1 when embedded. */
PONTIS_API size_t pontis_graph_shards(const pontis_graph *graph);
/* Every node's handle is below this. It is the count of nodes, and of those that updates have removed. */
PONTIS_API uint64_t pontis_graph_node_limit(const pontis_graph *graph);
/* Without updates, handles run from 0 to the count for PONTIS_ANY_TYPE and PONTIS_SPLIT_ANY. A pass lists
 * them in any case. */
PONTIS_API uint64_t pontis_graph_count(const pontis_graph *graph, pontis_entity entity, uint32_t type,
                                       pontis_split split);
/* Without weights, everything weighs 1. */
PONTIS_API int pontis_graph_has_weights(const pontis_graph *graph, pontis_entity entity);
PONTIS_API int pontis_graph_has_edge_times(const pontis_graph *graph);
/* Whether each node type has its own ids. */
PONTIS_API int pontis_graph_has_typed_ids(const pontis_graph *graph);

PONTIS_API uint32_t pontis_type_count(const pontis_graph *graph, pontis_entity entity);
PONTIS_API const char *pontis_type_name(const pontis_graph *graph, pontis_entity entity, uint32_t type);
PONTIS_API pontis_error *pontis_type_find(const pontis_graph *graph, pontis_entity entity, const char *name,
                                          uint32_t *out);
/* The edge type that holds this one's edges the other way round: itself if undirected, else its "rev_" type,
 * else PONTIS_NO_TYPE. */
PONTIS_API uint32_t pontis_type_reverse(const pontis_graph *graph, uint32_t edge_type);

/* A feature is a named column of one node or edge type; several types may use one name. The names "label"
 * and "time" are reserved. */
PONTIS_API size_t pontis_feature_count(const pontis_graph *graph);
PONTIS_API const char *pontis_feature_name(const pontis_graph *graph, size_t feature);
PONTIS_API pontis_entity pontis_feature_entity(const pontis_graph *graph, size_t feature);
PONTIS_API uint32_t pontis_feature_type(const pontis_graph *graph, size_t feature);
PONTIS_API pontis_feature_kind pontis_feature_storage(const pontis_graph *graph, size_t feature);
/* PONTIS_FLOAT32 also for a feature that has no floats. */
PONTIS_API pontis_float_type pontis_feature_float_type(const pontis_graph *graph, size_t feature);
/* Values to a row; 0 for lists and bytes. */
PONTIS_API size_t pontis_feature_width(const pontis_graph *graph, size_t feature);
PONTIS_API pontis_label_kind pontis_feature_label_kind(const pontis_graph *graph, size_t feature);
/* The named classes of a category, of categories or of a set of labels. Each type numbers its own. */
PONTIS_API size_t pontis_feature_class_count(const pontis_graph *graph, size_t feature);
PONTIS_API const char *pontis_feature_class_name(const pontis_graph *graph, size_t feature, size_t number);

/* Options of queries, blocks and loaders */

typedef struct pontis_options pontis_options;

PONTIS_API pontis_error *pontis_options_new(pontis_options **out);
/* An unknown name or a bad value gives PONTIS_EINVAL and leaves options unchanged. */
PONTIS_API pontis_error *pontis_options_set(pontis_options *options, const char *name, const char *value);
/* Hides every edge from sources[i] to targets[i] of types[i] (of any type if `types` is NULL), and their
 * reverses, before anything is drawn. Replaces the earlier list. */
PONTIS_API pontis_error *pontis_options_exclude_edges(pontis_options *options, const uint64_t *sources,
                                                      const uint64_t *targets, const uint32_t *types,
                                                      size_t count);
/* A cut-off for each node of the request: only edges with an earlier time are seen, on every hop. A count of
 * 0 removes them. */
PONTIS_API pontis_error *pontis_options_set_cutoffs(pontis_options *options, const int64_t *times,
                                                    size_t count);
/* Gives :name a value in the conditions "where" and "edge_where", or for IN a list of them. Replaces the
 * earlier ones. A value is read as a number, date or text by the column that it is compared with, and is
 * never part of the condition's own text. One that is NULL is SQL's. */
PONTIS_API pontis_error *pontis_options_bind(pontis_options *options, const char *name,
                                             const char *const *values, size_t count);
PONTIS_API void pontis_options_free(pontis_options *options);

/* Results. Row i answers position i of the request, with the items offsets[i] to offsets[i + 1] of each
 * array. An array that the query does not give is NULL. Reuse a result: it keeps its memory. */

typedef struct pontis_result pontis_result;

typedef enum {
    PONTIS_ROW_OK = 0,         /* an isolated node is OK, with no items */
    PONTIS_ROW_UNKNOWN = 1,    /* the graph has no such id or edge */
    PONTIS_ROW_MISSING = 2,    /* the node or edge has no such value */
    PONTIS_ROW_IMPOSSIBLE = 3, /* nothing satisfies the request */
} pontis_row_status;

PONTIS_API pontis_error *pontis_result_new(pontis_result **out);
PONTIS_API void pontis_result_free(pontis_result *result);
PONTIS_API size_t pontis_result_rows(const pontis_result *result);
PONTIS_API size_t pontis_result_items(const pontis_result *result);
PONTIS_API const uint8_t *pontis_result_status(const pontis_result *result);   /* a pontis_row_status a row */
PONTIS_API const uint64_t *pontis_result_offsets(const pontis_result *result); /* rows + 1 */
PONTIS_API const uint64_t *pontis_result_degrees(const pontis_result *result); /* one a row */
PONTIS_API const uint64_t *pontis_result_nodes(const pontis_result *result);   /* of an edge: its target */
PONTIS_API const uint64_t *pontis_result_sources(const pontis_result *result);
PONTIS_API const uint64_t *pontis_result_edges(const pontis_result *result);
PONTIS_API const uint32_t *pontis_result_types(const pontis_result *result);
PONTIS_API const uint8_t *pontis_result_splits(const pontis_result *result);
PONTIS_API const float *pontis_result_weights(const pontis_result *result);
PONTIS_API const int64_t *pontis_result_times(const pontis_result *result);
PONTIS_API const void *pontis_result_values(const pontis_result *result); /* features, or the text of ids */

/* Ids and handles */

/* Gives `nodes`, one a row: PONTIS_NO_HANDLE and PONTIS_ROW_UNKNOWN where there is no such id. Where each
 * type has its own ids, they read "type:id". */
PONTIS_API pontis_error *pontis_find_nodes(pontis_graph *graph, const char *const *ids, size_t count,
                                           pontis_result *result);
/* The same for decimal ids. `type` is their id space, or PONTIS_ANY_TYPE where there is only one. */
PONTIS_API pontis_error *pontis_find_numbered_nodes(pontis_graph *graph, uint32_t type, const uint64_t *ids,
                                                    size_t count, pontis_result *result);
/* Gives `values`: each row is an id's text and a NUL, so values + offsets[i] is a C string. */
PONTIS_API pontis_error *pontis_node_ids(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                         pontis_result *result);
/* Gives `values`: each id as a uint64_t, without its type. PONTIS_ROW_MISSING where the id is a text. */
PONTIS_API pontis_error *pontis_numbered_node_ids(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                                  pontis_result *result);

/* Nodes and edges */

/* Gives `types`, `splits` and `weights`, one a row. */
PONTIS_API pontis_error *pontis_describe_nodes(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                               pontis_result *result);
/* Gives `sources`, `nodes`, `edges`, `types`, `splits`, `weights` and `times`, one a row. */
PONTIS_API pontis_error *pontis_describe_edges(pontis_graph *graph, const uint64_t *edges, size_t count,
                                               pontis_result *result);
/* Gives `values`: a uint8_t a row, which is 1 if the node meets "where", or the edge "edge_where". */
PONTIS_API pontis_error *pontis_matches(pontis_graph *graph, pontis_entity entity, const uint64_t *handles,
                                        size_t count, const pontis_options *options, pontis_result *result);
/* Gives the `edges` from sources[i] to targets[i] of types[i] (of any type if `types` is NULL), with their
 * `types`, `weights` and `times`; PONTIS_ROW_UNKNOWN where there is none. */
PONTIS_API pontis_error *pontis_find_edges(pontis_graph *graph, const uint64_t *sources,
                                           const uint64_t *targets, const uint32_t *types, size_t count,
                                           const pontis_options *options, pontis_result *result);
/* Gives, as that does, the train `edges` that would give a held-out edge away: a row for each pair and type
 * that repeats or reverses one and is not earlier. Neither learn them nor let them carry messages. */
PONTIS_API pontis_error *pontis_find_overlaps(pontis_graph *graph, pontis_result *result);
/* `count` independent draws: `nodes`, one a row. PONTIS_ENOTFOUND if there is nothing to draw. */
PONTIS_API pontis_error *pontis_sample_nodes(pontis_graph *graph, size_t count, uint64_t seed,
                                             const pontis_options *options, pontis_result *result);
/* The same for edges, with the arrays of pontis_describe_edges(). */
PONTIS_API pontis_error *pontis_sample_edges(pontis_graph *graph, size_t count, uint64_t seed,
                                             const pontis_options *options, pontis_result *result);

/* A pass yields each node or edge that the options select exactly once, in an order that the seed shuffles.
 * Nobody holds the list: this is its length, */
PONTIS_API pontis_error *pontis_pass_length(const pontis_graph *graph, pontis_entity entity,
                                            const pontis_options *options, uint64_t *out);
/* and this reads up to `count` entries from `first` on, with the arrays of the sampling calls above. */
PONTIS_API pontis_error *pontis_pass_read(pontis_graph *graph, pontis_entity entity, uint64_t first,
                                          size_t count, uint64_t seed, const pontis_options *options,
                                          pontis_result *result);

/* Neighbours: the targets of a node's out-edges. Each call gives `degrees`, the edges that the options let
 * it see. All but the first give `nodes`, and on request `edges`, `types`, `weights` and `times`. */

#define PONTIS_ALL UINT64_MAX

PONTIS_API pontis_error *pontis_degrees(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                        const pontis_options *options, pontis_result *result);
/* The first `limit` (or PONTIS_ALL) in the "order" of the options. */
PONTIS_API pontis_error *pontis_neighbors(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                          uint64_t limit, const pontis_options *options,
                                          pontis_result *result);
/* Up to `fanout` a node; exactly that many with "replace", unless it has none. */
PONTIS_API pontis_error *pontis_sample_neighbors(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                                 uint64_t fanout, uint64_t seed,
                                                 const pontis_options *options, pontis_result *result);

/* Gives `nodes`: each row is its start and up to `length` steps. A dead end stops the walk. */
PONTIS_API pontis_error *pontis_walk(pontis_graph *graph, const uint64_t *starts, size_t count, size_t length,
                                     uint64_t seed, const pontis_options *options, pontis_result *result);

/* Gives `nodes`: `per_source` independent draws a row. With "strict" none is the source or its neighbour,
 * and a source that leaves nothing to draw has PONTIS_ROW_IMPOSSIBLE and no items. */
PONTIS_API pontis_error *pontis_sample_negatives(pontis_graph *graph, const uint64_t *sources, size_t count,
                                                 size_t per_source, uint64_t seed,
                                                 const pontis_options *options, pontis_result *result);

/* Gives the `values` of the feature `name`. A row without one has PONTIS_ROW_MISSING. If every type that has
 * the feature gives it one width, the values are a matrix of that width, in which such a row holds NaN (or
 * INT64_MIN, or class -1); otherwise such a row has no items. */
PONTIS_API pontis_error *pontis_features(pontis_graph *graph, pontis_entity entity, const char *name,
                                         const uint64_t *handles, size_t count, pontis_result *result);
/* The same for a node feature of one width, without copying it: `values` has a `const void *` for each row,
 * or NULL for a missing one. They last until the result is used again or the graph is closed. Floats that
 * are stored in 16 bits are copied after all, to make them `float`. */
PONTIS_API pontis_error *pontis_locate_features(pontis_graph *graph, const char *name, const uint64_t *nodes,
                                                size_t count, pontis_result *result);
/* Likewise, but floats are left in their pontis_feature_float_type(), so nothing is copied. */
PONTIS_API pontis_error *pontis_locate_stored_features(pontis_graph *graph, const char *name,
                                                       const uint64_t *nodes, size_t count,
                                                       pontis_result *result);

/* Blocks: a multi-hop sample with local numbers. Nodes are listed once, the seeds first and as given, then
 * what each hop added. Hop 0 is the seeds'. Hop h has a row for each of the first rows(h) nodes, whose edges
 * offsets[i] to offsets[i + 1] lead to the local numbers `neighbors`, all below rows(h + 1). A model
 * therefore applies the last hop first. */

typedef struct pontis_blocks pontis_blocks;

PONTIS_API pontis_error *pontis_blocks_new(pontis_blocks **out);
PONTIS_API void pontis_blocks_free(pontis_blocks *blocks);
/* `fanouts` has an entry a hop, such as "15,10,5", "all,all" or "cast:5+directed:all,rev_cast:3". */
PONTIS_API pontis_error *pontis_sample_blocks(pontis_graph *graph, const uint64_t *seeds, size_t count,
                                              const char *fanouts, uint64_t seed,
                                              const pontis_options *options, pontis_blocks *blocks);
/* One hop that holds every edge among `nodes`, and adds no node. */
PONTIS_API pontis_error *pontis_subgraph(pontis_graph *graph, const uint64_t *nodes, size_t count,
                                         const pontis_options *options, pontis_blocks *blocks);
/* Whether blocks need cut-offs to hide an example's future: the edges have times, and the nodes or edges of
 * `types` ("a,b", or NULL for all) are split by time. For nodes, unless `fanouts` is NULL, it gives
 * PONTIS_EINVAL if blocks with those and `options` would reach later nodes along edges without times. */
PONTIS_API pontis_error *pontis_needs_cutoffs(pontis_graph *graph, pontis_entity entity, const char *types,
                                              const char *fanouts, const pontis_options *options, int *out);
/* Call it before relying on cut-offs. PONTIS_EDATA if updates have added edges without a time to a type whose
 * edges have times: those come before every cut-off. */
PONTIS_API pontis_error *pontis_check_edge_times(pontis_graph *graph);
PONTIS_API size_t pontis_blocks_hops(const pontis_blocks *blocks);
/* For hop = hops, all nodes. */
PONTIS_API size_t pontis_blocks_rows(const pontis_blocks *blocks, size_t hop);
PONTIS_API const uint64_t *pontis_blocks_nodes(const pontis_blocks *blocks);
/* With cut-offs, a node is listed once for each seed that reaches it, and this says which. Else NULL. */
PONTIS_API const uint32_t *pontis_blocks_node_seeds(const pontis_blocks *blocks);
PONTIS_API const uint64_t *pontis_blocks_offsets(const pontis_blocks *blocks, size_t hop);
PONTIS_API const uint32_t *pontis_blocks_neighbors(const pontis_blocks *blocks, size_t hop);
/* One an edge, if the options asked for it; else NULL. */
PONTIS_API const uint64_t *pontis_blocks_edges(const pontis_blocks *blocks, size_t hop);
PONTIS_API const uint32_t *pontis_blocks_types(const pontis_blocks *blocks, size_t hop);
PONTIS_API const float *pontis_blocks_weights(const pontis_blocks *blocks, size_t hop);
PONTIS_API const int64_t *pontis_blocks_times(const pontis_blocks *blocks, size_t hop);
PONTIS_API const float *pontis_blocks_coefficients(const pontis_blocks *blocks, size_t hop);
/* One a row, with "coefficients" = "gcn"; else NULL. */
PONTIS_API const float *pontis_blocks_self_coefficients(const pontis_blocks *blocks, size_t hop);

/* Futures: any calls, run on the graph's own threads */

typedef struct pontis_future pontis_future;
typedef pontis_error *(*pontis_job)(pontis_graph *graph, void *context);

/* What the job uses must stay alive and untouched until the future is finished. */
PONTIS_API pontis_error *pontis_future_start(pontis_graph *graph, pontis_job job, void *context,
                                             pontis_future **out);
/* Whether the job has ended, after waiting at most `seconds` for it. A job that asks about one that is still
 * queued runs it first. */
PONTIS_API int pontis_future_ready(pontis_future *future, double seconds);
/* Waits for the job, frees the future and returns the job's error. */
PONTIS_API pontis_error *pontis_future_finish(pontis_future *future);

/* Loaders: mini-batches of seed nodes with their blocks, features and labels, made ahead on the graph's
 * threads and delivered in order. A batch depends only on the options, the seed and its number. */

typedef struct pontis_loader pontis_loader;
typedef struct pontis_batch pontis_batch;

/* Takes the options of pontis_sample_blocks(), and: "node_types" and "node_splits" (which seeds, as "where"
 * does here), "neighbor_where", "batch_size", "epochs", "shuffle", "features" (names), "labels", "prefetch",
 * "first_batch", "worker", "workers" and "on_request". Neither `fanouts` nor `options` is kept. */
PONTIS_API pontis_error *pontis_loader_new(pontis_graph *graph, const char *fanouts, uint64_t seed,
                                           const pontis_options *options, pontis_loader **out);
/* Of all workers together. The last batch of an epoch may be short. */
PONTIS_API uint64_t pontis_loader_batches_per_epoch(const pontis_loader *loader);
/* With "on_request", a loader makes only the batches asked for here, in that order. PONTIS_ELIMIT if
 * "prefetch" of them are already waiting to be delivered. */
PONTIS_API pontis_error *pontis_loader_request(pontis_loader *loader, uint64_t number);
/* *out is NULL after the last batch. A batch is valid until the next call. */
PONTIS_API pontis_error *pontis_loader_next(pontis_loader *loader, const pontis_batch **out);
PONTIS_API void pontis_loader_free(pontis_loader *loader);
/* Counts from 0 through all epochs and workers. */
PONTIS_API uint64_t pontis_batch_number(const pontis_batch *batch);
/* What making it took: drawing its blocks, and fetching its features and labels. */
PONTIS_API double pontis_batch_sample_seconds(const pontis_batch *batch);
PONTIS_API double pontis_batch_fetch_seconds(const pontis_batch *batch);
PONTIS_API const pontis_blocks *pontis_batch_blocks(const pontis_batch *batch);
/* The `index`th of "features", with a row for every node of the blocks. */
PONTIS_API const pontis_result *pontis_batch_features(const pontis_batch *batch, size_t index);
/* A row for every seed; NULL without "labels". */
PONTIS_API const pontis_result *pontis_batch_labels(const pontis_batch *batch);
/* Moves the batch that was delivered last into objects of yours, without copying, so that it outlives the
 * next call. `results` has `count` of them: one for each of "features", then one for "labels". The loader
 * gets their memory in exchange, and the batch is left empty. */
PONTIS_API pontis_error *pontis_loader_take(pontis_loader *loader, pontis_blocks *blocks,
                                            pontis_result *const *results, size_t count);

#ifdef __cplusplus
}
#endif
#endif
