/* From the names in options to the numbers in a request. All results live in `memory`.
 * In a list, a backslash makes the next character part of a name. */
#pragma once

#include "client/core/options.h"
#include "graph_engine/queries/request.h"

#define PT_CONDITION_OPTIONS "where edge_where after"
#define PT_EDGE_FILTER_OPTIONS PT_CONDITION_OPTIONS " edge_types edge_splits excluded cutoffs window"
#define PT_EDGE_DETAIL_OPTIONS "with_weights with_types with_edges with_times"
#define PT_MAX_HOPS 64

/* The names of a comma-separated list. NULL has none. */
pontis_error *pt_select_names(const char *list, pt_arena *memory, pt_text_list *out);
/* Appends a name to a list for "node_types" or "edge_types", with its commas and backslashes escaped. */
pontis_error *pt_type_list_add(pt_buffer *list, const char *name);
/* Rising and without repeats. A NULL list gives none, which means every type. */
pontis_error *pt_select_types(const pt_schema *schema, pt_entity entity, const char *list, pt_arena *memory,
                              pt_edge_group *out);
/* A bit for each pt_split. A NULL list gives every split of nodes, and train of edges. */
pontis_error *pt_select_splits(pt_entity entity, const char *list, pt_arena *memory, unsigned *out);

/* What "where" says of nodes, or "edge_where" of edges; none if it is not set. */
pontis_error *pt_select_condition(const pt_manifest *manifest, pt_entity entity,
                                  const pontis_options *options, pt_arena *memory, pt_words *out);
/* The same, but it also says what the types, the splits and "after" do. None if those two alone decide. */
pontis_error *pt_select_whole_condition(const pt_manifest *manifest, pt_entity entity,
                                        const pontis_options *options, const pt_edge_group *types,
                                        unsigned splits, pt_arena *memory, pt_words *out);

/* A request for the neighbours of `nodes` that has all that the options say but "where": one group of
 * `fanout`, the splits, exclusions, times and condition on edges, the way of choosing and the details. */
pontis_error *pt_select_neighbors(const pt_manifest *manifest, const pontis_options *options,
                                  const uint64_t *nodes, size_t count, uint64_t fanout, pt_arena *memory,
                                  pt_request *out);

typedef struct {
    size_t group_count;
    pt_edge_group *groups;
} pt_hop_plan;

/* Fan-outs as they are written, before any graph is known. "15,cast|directed:5+rev_cast:all" has two hops,
 * and the second has two groups. */
typedef struct {
    const char *types; /* "cast|directed", or NULL */
    uint64_t count;    /* or PT_ALL */
} pt_fanout;

typedef struct {
    const char *text;
    size_t group_count;
    pt_fanout *groups;
} pt_hop_fanouts;

typedef struct {
    const char *text; /* borrowed */
    size_t hop_count;
    pt_hop_fanouts *hops;
    bool has_all;
} pt_fanouts;

pontis_error *pt_fanouts_parse(const char *text, pt_arena *memory, pt_fanouts *out);
/* Parses them, and looks up their types. A group that names no types gets those of `otherwise`. */
pontis_error *pt_select_hops(const pt_schema *schema, const char *fanouts, const pt_edge_group *otherwise,
                             pt_arena *memory, pt_hop_plan **hops, size_t *count);
/* Gives the request a group for each step of a metapath such as "cast,rev_cast|rev_directed". */
pontis_error *pt_select_metapath(const pt_schema *schema, const pontis_options *options, pt_arena *memory,
                                 pt_request *request);
