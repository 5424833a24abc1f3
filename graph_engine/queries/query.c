#include "graph_engine/queries/query.h"

#define KEYS_AT_ONCE 128

static const pt_query *const queries[] = {
    &pt_find_nodes_query,    &pt_node_ids_query,       &pt_nodes_query,         &pt_draw_nodes_query,
    &pt_sum_nodes_query,     &pt_edges_query,          &pt_ranked_edges_query,  &pt_draw_edges_query,
    &pt_neighbors_query,     &pt_walk_query,           &pt_node_features_query, &pt_edge_features_query,
    &pt_newest_query,        &pt_version_query,        &pt_counts_query,        &pt_pick_nodes_query,
    &pt_pick_edges_query,    &pt_weigh_nodes_query,    &pt_weigh_edges_query,   &pt_node_ranks_query,
    &pt_sum_neighbors_query, &pt_count_matches_query,  &pt_pick_matches_query,  &pt_weigh_matches_query,
    &pt_match_ranks_query,   &pt_digest_matches_query, &pt_list_matches_query,  &pt_test_nodes_query,
    &pt_test_edges_query,
};

const pt_query *pt_query_find(const char *method) {
    for (size_t q = 0; q < PT_COUNT(queries); q++)
        if (!strcmp(queries[q]->method, method)) return queries[q];
    return NULL;
}

PT_VECTORIZED static bool all_within(const uint64_t *values, size_t count, uint64_t begin, uint64_t size) {
    uint64_t beyond = 0;
    for (size_t i = 0; i < count; i++) beyond |= values[i] - begin >= size;
    return !beyond;
}

size_t pt_count_within(const uint64_t *keys, size_t count, uint64_t begin, uint64_t size) {
    size_t at = 0;
    while (at < count && keys[at] - begin < size)
        if (++at == KEYS_AT_ONCE)
            while (at + KEYS_AT_ONCE <= count && all_within(keys + at, KEYS_AT_ONCE, begin, size))
                at += KEYS_AT_ONCE;
    return at;
}

pontis_error *pt_check_handles(const pt_manifest *manifest, pt_entity entity, const uint64_t *handles,
                               size_t count) {
    const uint64_t total = manifest->total[entity];
    const char *name = pt_entity_names[entity];
    if (count && !handles) return PT_ERROR(PT_EINVAL, "the array of %s handles is NULL", name);
    if (all_within(handles, count, 0, total)) return NULL;
    size_t at = 0;
    while (handles[at] < total) at++;
    if (handles[at] == PT_NO_NODE)
        return PT_ERROR(
            PT_ERANGE, "the %s at position %zu is PONTIS_NO_HANDLE: it was not found in the graph", name, at);
    if (pt_has_updates(manifest))
        return PT_ERROR(PT_ERANGE,
                        "version %" PRIu64 " has no %s with the handle %" PRIu64 ", at position %zu",
                        manifest->version, name, handles[at], at);
    return PT_ERROR(
        PT_ERANGE, "the %s handle %" PRIu64 " at position %zu is out of range: the graph has %" PRIu64 " %ss",
        name, handles[at], at, total, name);
}

static pontis_error *check_groups(const pt_schema *schema, const pt_request *request) {
    for (const pt_edge_group *group = request->groups; group != request->groups + request->group_count;
         group++)
        for (size_t t = 0; t < group->type_count; t++)
            if (group->types[t] >= schema->type_count[PT_EDGES] ||
                (t && group->types[t] <= group->types[t - 1]))
                return PT_ERROR(PT_EINVAL, "the edge type %u is unknown, repeated or out of order",
                                group->types[t]);
    return NULL;
}

static pontis_error *check_excluded(const pt_manifest *manifest, const pt_request *request) {
    for (size_t i = 0; i < request->excluded_count; i++) {
        const pt_edge_key *edge = &request->excluded[i];
        if (PT_MAX(edge->source, edge->target) >= manifest->total[PT_NODES])
            return PT_ERROR(PT_ERANGE, "an excluded edge has a node handle that is out of range");
        if (i && (edge->source != edge[-1].source ? edge->source < edge[-1].source
                                                  : edge->target < edge[-1].target))
            return PT_ERROR(PT_EINVAL, "the excluded edges are not ordered by source and target");
    }
    return NULL;
}

static pontis_error *check_times(const pt_schema *schema, const pt_request *request) {
    if (!schema->timed_edges && (request->arguments[PT_ARG_CUTOFFS] || request->has_start))
        return PT_ERROR(PT_EINVAL, "cut-off times need edges with times, and this graph has none");
    return request->window && request->rows && !request->arguments[PT_ARG_CUTOFFS]
               ? PT_ERROR(PT_EINVAL, "a window needs cut-offs, from which it counts back")
               : NULL;
}

static pontis_error *check_filter(const pt_manifest *manifest, const pt_request *request) {
    const pt_query *query = request->query;
    const pt_targets *targets = &request->targets;
    if (targets->digests.count
            ? !query->follows_edges ||
                  targets->digests.count != manifest->partition_count * PT_TARGET_DIGEST_WORDS
            : targets->members.count)
        return PT_ERROR(PT_EINVAL,
                        "targets are for a query that follows edges, and need a digest for each partition");
    if (!request->condition.count && !query->needs_condition) return NULL;
    pontis_error *err = pt_condition_check(&manifest->schema, request->condition);
    if (err) return err;
    const pt_key_kind entity = (pt_key_kind)pt_condition_entity(request->condition);
    const bool fits = query->follows_edges ? entity == PT_KEYS_ARE_EDGES
                                           : query->needs_condition &&
                                                 (query->keys == PT_KEYS_ARE_RANKS || query->keys == entity);
    return fits ? NULL
                : PT_ERROR(PT_EINVAL, "%s takes no condition on %ss", query->method, pt_entity_names[entity]);
}

pontis_error *pt_request_check(const pt_manifest *manifest, const pt_request *request, pt_shape *shape) {
    const pt_query *query = request->query;
    pontis_error *err = NULL;
    if (query->keys < PT_KEYS_ARE_IDS)
        err = pt_check_handles(manifest, (pt_entity)query->keys, request->arguments[PT_ARG_KEYS],
                               request->rows);
    for (pt_argument a = 0; !err && request->rows && a < PT_ARGS; a++)
        if ((query->needs | PT_BIT(PT_ARG_KEYS)) & PT_BIT(a) && !request->arguments[a])
            err = PT_ERROR(PT_EINVAL, "%s lacks one of its arrays", query->method);
    for (size_t row = 0; !err && query->keys == PT_KEYS_ARE_RANKS && row < request->rows; row++)
        if (pt_rank_partition(request->arguments[PT_ARG_KEYS][row]) >= manifest->partition_count)
            err = PT_ERROR(PT_ERANGE, "the rank at position %zu is of no partition", row);
    if (!err && request->group_count) err = check_groups(&manifest->schema, request);
    if (!err) err = check_excluded(manifest, request);
    if (!err) err = check_times(&manifest->schema, request);
    if (!err) err = check_filter(manifest, request);
    *shape = (pt_shape){.most_items = PT_ALL};
    if (!err) err = query->shape(manifest, request, shape);
    shape->arrays |= PT_BIT(PT_ARRAY_STATUS);
    if (request->without_degrees) shape->arrays &= ~PT_BIT(PT_ARRAY_DEGREES);
    return err;
}

static bool may_read_edge_weights(const pt_request *request) {
    const pt_query *query = request->query;
    const bool by_weight = request->choice == PT_DRAW_BY_WEIGHT || request->choice == PT_TAKE_HEAVIEST;
    return query->keys == PT_KEYS_ARE_EDGES || request->details & PT_BIT(PT_ARRAY_WEIGHTS) ||
           (query->follows_edges && by_weight) ||
           (query->needs_condition ? pt_condition_entity(request->condition) == PT_EDGES
                                   : pt_condition_reads_edge_weights(request->condition));
}

pontis_error *pt_check_removed_nodes(const pt_shard *shard, const pt_request *request) {
    const pt_snapshot at = shard->snapshot;
    if (!at.changes || request->query->keys != PT_KEYS_ARE_NODES ||
        !pt_stamped_count(&at.changes->removed_nodes, sizeof(pt_stamped), at.stamp))
        return NULL;
    for (size_t row = 0; row < request->rows; row++) {
        const pt_stamped *removal = pt_snapshot_node_removal(at, request->arguments[PT_ARG_KEYS][row]);
        if (removal)
            return PT_ERROR(PT_ERANGE, "the node with the handle %" PRIu64 " was removed in version %" PRIu64,
                            (uint64_t)removal->key, shard->manifest->version + removal->stamp);
    }
    return NULL;
}

static pontis_error *run_filtered(const pt_shard *shard, const pt_request *request, uint64_t enough,
                                  pt_reply *reply) {
    pt_edge_filter *filter = NULL;
    pontis_error *err = pt_edge_filter_open(pt_shard_filter_scope(shard), request->condition,
                                            request->targets, &filter, &reply->lacking);
    if (reply->lacking) reply->rows = 0;
    if (!err && !reply->lacking) {
        pt_request masked = *request;
        masked.masks = pt_edge_filter_masks(filter);
        err = request->query->run(shard, &masked, enough, reply);
    }
    pt_edge_filter_close(filter);
    return err;
}

pontis_error *pt_shard_answer(const pt_shard *shard, const pt_request *request, pt_shape shape,
                              uint64_t enough, pt_reply *reply) {
    if (shard->has_shed_edge_weights && may_read_edge_weights(request))
        return PT_ERROR(PT_EINVAL, "%s needs the edges' weights, which this process has freed",
                        request->query->method);
    /* A hop finds the degrees in any case, and its loops are shorter if it always notes them. */
    const unsigned unwanted =
        request->query == &pt_neighbors_query ? ~shape.arrays & PT_BIT(PT_ARRAY_DEGREES) : 0;
    shape.arrays |= unwanted;
    pontis_error *err =
        shape.row_items
            ? pt_reply_begin_fixed(reply, shape, PT_MIN(request->rows, pt_ceil_div(enough, shape.row_items)))
            : pt_reply_begin(reply, shape, request->rows);
    /* Version asks the follower, which takes the lock itself. */
    const pt_snapshot locked = request->query == &pt_version_query ? (pt_snapshot){0} : shard->snapshot;
    pt_snapshot_lock(locked);
    if (!err) err = pt_check_removed_nodes(shard, request);
    const bool needs_masks =
        request->query->follows_edges && pt_request_has_filter(request) && !request->masks;
    if (!err) err = (needs_masks ? run_filtered : request->query->run)(shard, request, enough, reply);
    pt_snapshot_unlock(locked);
    reply->shape.arrays &= ~unwanted;
    return err;
}
