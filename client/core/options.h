/* The options of queries and loaders. graph_query puts `query` among its tables. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/buffer.h"
#include "common/cli/options.h"

#define PT_MAX_CONDITION_VALUES 100000

typedef enum { PT_ORDER_STORED, PT_ORDER_WEIGHT, PT_ORDER_RECENT, PT_ORDER_ID } pt_neighbor_order;
typedef enum { PT_NO_COEFFICIENTS, PT_MEAN_COEFFICIENTS, PT_GCN_COEFFICIENTS } pt_coefficients;

typedef struct {
    const char *name;
    pt_text_list values; /* one may be NULL */
    pt_arena memory;
} pt_bound_parameter;

struct pontis_options {
    pt_options query;
    const char *node_types, *node_splits, *edge_types, *edge_splits, *metapath;
    const char *where, *edge_where, *after, *window;
    bool weighted, by_degree, replace, strict, layerwise, expand_once, seeds_inclusive;
    bool with_weights, with_types, with_edges, with_times;
    pt_neighbor_order order;
    pt_coefficients coefficients;
    double p, q, restart;
    uint64_t first_position, worker, workers;

    pt_options loader;
    const char *features, *neighbor_where;
    bool labels, shuffle, on_request;
    uint64_t batch_size, epochs, first_batch, prefetch;

    /* Not by name: blocks draw for a node by its handle and not its place, so alike in any batch. */
    bool draws_by_node;
    size_t first_hop; /* they draw as if so many hops had gone before */
    /* Nor this: blocks give PT_ELIMIT before they fetch a hop that would take them past it. 0 is no limit. */
    uint64_t max_edges;

    pt_buffer excluded;   /* pt_edge_key, as given */
    pt_buffer cutoffs;    /* int64_t */
    pt_buffer parameters; /* pt_bound_parameter */
};

/* For options on the stack. */
void pt_query_options_init(pontis_options *options);
void pt_query_options_release(pontis_options *options);

/* NULL if none has that name. */
const pt_bound_parameter *pt_parameter_find(const pontis_options *options, pt_string_view name);
/* Binds each NAME=VALUE of a command line. A name that comes again makes a list. */
pontis_error *pt_parameters_bind_all(pontis_options *options, pt_text_list assignments);

/* Replaces NULL with the defaults, and refuses any option that is set but is not among the space-separated
 * `accepted`, where "excluded" and "cutoffs" stand for the two arrays. */
pontis_error *pt_query_options_accept(const pontis_options **options, const char *call, const char *accepted);
