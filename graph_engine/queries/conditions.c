/* The nodes or edges that meet a condition. A key is a partition and a rank among its matches, as
 * pt_rank_key() makes it. With another, it is the first of so many. */
#include "graph_engine/queries/query.h"

static bool is_weighed(const pt_request *request) {
    return request->query == &pt_weigh_matches_query ||
           (request->query == &pt_pick_matches_query && request->choice != PT_DRAW_UNIFORM);
}

static pontis_error *shape_of_matches(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    const pt_query *query = request->query;
    const pt_entity entity = pt_condition_entity(request->condition);
    const bool has_weights = request->choice == PT_DRAW_BY_WEIGHT
                                 ? manifest->schema.weighted[entity]
                                 : request->choice == PT_DRAW_BY_DEGREE && entity == PT_NODES;
    if (is_weighed(request) && (!has_weights || (request->rows && !request->arguments[PT_ARG_OTHERS])))
        return PT_ERROR(PT_EINVAL, "%s needs ranges, and a choice that the graph has weights for",
                        query->method);
    out->arrays = query != &pt_pick_matches_query ? PT_BIT(PT_ARRAY_VALUES)
                  : entity == PT_NODES            ? PT_BIT(PT_ARRAY_NODES)
                                                  : PT_WHOLE_EDGES;
    out->row_items = query == &pt_list_matches_query     ? 0
                     : query == &pt_digest_matches_query ? PT_TARGET_DIGEST_WORDS
                                                         : 1;
    out->value_size = sizeof(uint64_t);
    return NULL;
}

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_matches *matches;
    pt_reply *reply;

    /* Of the row under way. */
    size_t row;
    uint32_t partition;
    const pt_subset *members;
} lookup;

static void *value_of(const lookup *self) {
    return (uint64_t *)pt_reply_array(self->reply, PT_ARRAY_VALUES) +
           self->row * self->reply->shape.row_items;
}

static pontis_error *put_member(const lookup *self, uint64_t member) {
    const pt_partition *built = &self->shard->partitions[self->partition];
    const pt_snapshot at = self->shard->snapshot;
    if (pt_condition_entity(self->request->condition) == PT_NODES) {
        ((uint64_t *)pt_reply_array(self->reply, PT_ARRAY_NODES))[self->row] =
            pt_handle_in_partition(self->shard->manifest, PT_NODES, self->partition, member);
        return NULL;
    }
    if (member < built->edges && built->ranked_edges.data) member = pt_packed_at(built->ranked_edges, member);
    if (at.changes)
        return pt_put_whole_edge(at, pt_changes_handle(at.changes, PT_EDGES, self->partition, member),
                                 self->reply, self->row);
    pt_put_built_edge(&self->shard->manifest->schema, &built->adjacency, member, self->reply, self->row);
    return NULL;
}

static pontis_error *pick_or_weigh(const lookup *self) {
    const pt_request *request = self->request;
    const uint64_t first = request->arguments[PT_ARG_KEYS][self->row] & PT_KEY_MASK,
                   count = is_weighed(request) ? request->arguments[PT_ARG_OTHERS][self->row] : 1;
    if (!count || first >= self->members->count || count > self->members->count - first)
        return PT_ERROR(PT_ERANGE, "the matches do not have the ranks at position %zu", self->row);
    if (!is_weighed(request)) return put_member(self, pt_subset_at(self->members, first));
    const pt_weight_tree *tree = NULL;
    pontis_error *err =
        pt_matches_weights(self->matches, self->partition, request->choice == PT_DRAW_BY_DEGREE, &tree);
    if (err) return err;
    const double sum = pt_weight_tree_sum(tree, first, first + count);
    if (request->query == &pt_weigh_matches_query) {
        memcpy(value_of(self), &sum, sizeof sum);
        return NULL;
    }
    pt_random random = pt_random_stream(request->seed, pt_request_position(request, self->row));
    return put_member(self, pt_subset_at(self->members, pt_weight_tree_find(tree, first, first + count,
                                                                            pt_random_unit(&random) * sum)));
}

static pontis_error *put_digest(const lookup *self) {
    const uint64_t *digest = NULL;
    pt_target_digest *out = value_of(self);
    pontis_error *err = pt_matches_digest(self->matches, self->partition, &digest);
    out->word_count = pt_subset_word_count(self->members);
    if (!err) memcpy(out->digest, digest, sizeof out->digest);
    return err;
}

static pontis_error *put_list(const lookup *self) {
    pt_buffer *row = &self->reply->scratch[0];
    row->size = 0;
    pontis_error *err = pt_buffer_append(row, &(uint64_t){self->partition}, sizeof(uint64_t));
    if (!err) err = pt_buffer_append(row, self->members->words.data, self->members->words.size);
    return err ? err
               : pt_reply_add_row(self->reply, PT_ARRAY_VALUES, row->data, row->size / sizeof(uint64_t));
}

static pontis_error *answer_row(lookup *self) {
    const pt_query *query = self->request->query;
    const uint64_t key = self->request->arguments[PT_ARG_KEYS][self->row];
    self->partition = query->keys == PT_KEYS_ARE_NODES
                          ? pt_manifest_partition(self->shard->manifest, PT_NODES, key)
                          : pt_rank_partition(key);
    pontis_error *err = pt_matches_members(self->matches, self->partition, &self->members);
    if (err) return err;
    if (query == &pt_list_matches_query) return put_list(self);
    if (query == &pt_digest_matches_query) return put_digest(self);
    if (query == &pt_count_matches_query) {
        *(uint64_t *)value_of(self) = self->members->count;
    } else if (query == &pt_match_ranks_query) {
        const uint64_t rank = pt_subset_rank(
            self->members, pt_index_in_partition(self->shard->manifest, PT_NODES, self->partition, key));
        *(uint64_t *)value_of(self) = rank == UINT64_MAX ? rank : pt_rank_key(self->partition, rank);
    } else {
        err = pick_or_weigh(self);
    }
    return err;
}

static pontis_error *answer(const pt_shard *shard, const pt_request *request, uint64_t enough,
                            pt_reply *reply) {
    lookup self = {.shard = shard, .request = request, .reply = reply};
    const size_t rows = reply->shape.row_items ? reply->rows : request->rows;
    pontis_error *err = pt_matches_open(pt_shard_filter_scope(shard), request->condition, &self.matches);
    for (; !err && self.row < rows && pt_reply_offsets(reply)[self.row] < enough; self.row++) {
        if (self.row && pt_budget_check(request->budget)) break;
        err = answer_row(&self);
    }
    reply->rows = self.row;
    pt_matches_close(self.matches);
    return err;
}

#define OF_MATCHES(name, key_kind)                                                                           \
    .method = (name), .keys = (key_kind), .needs_condition = true, .shape = shape_of_matches, .run = answer

const pt_query pt_count_matches_query = {OF_MATCHES("CountMatches", PT_KEYS_ARE_RANKS)};
const pt_query pt_pick_matches_query = {OF_MATCHES("PickMatches", PT_KEYS_ARE_RANKS), .seeded = true};
const pt_query pt_weigh_matches_query = {OF_MATCHES("WeighMatches", PT_KEYS_ARE_RANKS)};
const pt_query pt_match_ranks_query = {OF_MATCHES("MatchRanks", PT_KEYS_ARE_NODES)};
const pt_query pt_digest_matches_query = {OF_MATCHES("DigestMatches", PT_KEYS_ARE_RANKS)};
const pt_query pt_list_matches_query = {OF_MATCHES("ListMatches", PT_KEYS_ARE_RANKS)};

/* Testing some given ones needs no set of all. */

static pontis_error *shape_of_tests(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    (void)manifest, (void)request;
    *out = (pt_shape){
        .arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(bool), .class_bound = 2};
    return NULL;
}

static bool built_one_meets(const pt_shard *shard, pt_words condition, uint64_t handle) {
    const pt_entity entity = pt_condition_entity(condition);
    const pt_partition *partition = pt_shard_partition(shard, entity, handle);
    const uint64_t first =
        entity == PT_NODES ? partition->adjacency.first_node : partition->adjacency.first_edge;
    pt_stretch stretch = {
        .schema = &shard->manifest->schema, .partition = partition, .first = handle - first, .count = 1};
    if (entity == PT_EDGES) stretch.first = pt_rank_of_edge(partition, shard->manifest, stretch.first);
    stretch.group = pt_manifest_group_of(shard->manifest, entity, first + stretch.first);
    bool passes = false;
    pt_stretch_test(&stretch, condition, &passes);
    return passes;
}

static pontis_error *test(const pt_shard *shard, const pt_request *request, uint64_t enough,
                          pt_reply *reply) {
    (void)enough;
    const pt_snapshot at = shard->snapshot;
    bool *passes = pt_reply_array(reply, PT_ARRAY_VALUES);
    pontis_error *err = NULL;
    for (size_t row = 0; !err && row < reply->rows; row++) {
        const uint64_t handle = request->arguments[PT_ARG_KEYS][row];
        pt_edge edge;
        if (row && pt_budget_check(request->budget))
            reply->rows = row;
        else if (!at.changes)
            passes[row] = built_one_meets(shard, request->condition, handle);
        else if (request->query == &pt_test_nodes_query)
            passes[row] = pt_node_meets(at, handle, request->condition);
        else if (!(err = pt_require_edge(at, handle, row, &(uint64_t){0}, &edge)))
            passes[row] = pt_edge_meets(at, &edge, request->condition);
    }
    return err;
}

const pt_query pt_test_nodes_query = {.method = "TestNodes",
                                      .keys = PT_KEYS_ARE_NODES,
                                      .needs_condition = true,
                                      .shape = shape_of_tests,
                                      .run = test};
const pt_query pt_test_edges_query = {.method = "TestEdges",
                                      .keys = PT_KEYS_ARE_EDGES,
                                      .needs_condition = true,
                                      .shape = shape_of_tests,
                                      .run = test};
