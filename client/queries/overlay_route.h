/* What an overlay holds, and how it answers: it asks the graph beneath for all that is not its own, and
 * merges. So the graph beneath, its cache and its servers only ever see their own handles. */
#pragma once

#include "client/queries/route.h"
#include "graph_engine/updates/plan.h"

/* Its key is the handle. */
typedef struct {
    pt_stamped head;
    pt_node node;
} pt_overlaid_node;

typedef struct {
    uint64_t source;
    pt_edge edge; /* its handle is that of an equal edge, or PT_NO_NODE, unless it was added */
} pt_overlaid_edge;

typedef struct {
    pt_stamped head;
    uint32_t number; /* of an edge that was added */
} pt_edge_link;

/* Nothing changes once it is open. */
typedef struct pt_overlay {
    pontis_graph *beneath;
    uint64_t depth; /* how many overlays are beneath */
    pt_manifest *manifest;
    uint64_t first[PT_ENTITIES]; /* its own handles begin here */
    pt_update_plan plan;
    pt_stamped_list nodes;   /* the new ones, and those that a row names */
    pt_overlaid_edge *edges; /* by number, which counts from `first`: two for each row, one each way */
    pt_stamped_list by_source, by_pair; /* of pt_edge_link */
    /* For each column. A pt_changed_cell is in the list of the first with its name, by a node's handle or an
     * edge's number. */
    pt_stamped_list *cells, *new_classes;
    pt_slab memory;
} pt_overlay;

void pt_overlay_free(pt_overlay *overlay);

/* pt_route() and pt_route_locate(), for a checked request. */
pontis_error *pt_overlay_route(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                               pt_shape shape, pt_reply *reply);
pontis_error *pt_overlay_locate(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                                pt_reply *reply);
/* The first of those, for Neighbors and SumNeighbors. */
pontis_error *pt_overlay_neighbors(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                                   pt_shape shape, pt_reply *reply);

/* For one of its own edges. Any meets an absent condition. */
bool pt_overlay_edge_meets(const pt_overlay *overlay, uint32_t number, pt_words condition);

/* NULL if the graph beneath knows it. */
static inline const pt_node *pt_overlay_node(const pt_overlay *overlay, uint64_t handle) {
    const pt_overlaid_node *found = pt_stamped_find(&overlay->nodes, sizeof *found, handle, PT_NEVER);
    return found ? &found->node : NULL;
}

static inline uint64_t pt_pair_key(uint64_t source, uint64_t target) {
    return pt_subkey(source, target) & PT_KEY_MASK;
}

/* Goes through the edges that a node has gained, latest first: those to `target`, unless that is NULL. Begin
 * with `link` NULL. */
const pt_edge_link *pt_overlay_next_edge(const pt_overlay *overlay, uint64_t source, const uint64_t *target,
                                         const pt_edge_link *link);
