/* Ranks in a version that has updates, where a node's is no longer its handle, and weights are not in the
 * manifest. A key is a rank, as pt_rank_key() makes it. With another, it is the first of so many. */
#include "graph_engine/queries/query.h"

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_entity entity;
    const pt_rank_index **indexes; /* by partition, once it has been asked for */
} lookup;

/* What a row names in its partition. */
typedef struct {
    const pt_rank_index *index;
    uint64_t begin, end;
    size_t first_run, run_count; /* of edges, by weight */
} range;

static pt_entity entity_of(const pt_request *request) {
    return request->query == &pt_pick_edges_query || request->query == &pt_weigh_edges_query ? PT_EDGES
                                                                                             : PT_NODES;
}

static bool is_sum(const pt_request *request) {
    return request->query == &pt_weigh_nodes_query || request->query == &pt_weigh_edges_query;
}

static pontis_error *shape_of_ranks(const pt_manifest *manifest, const pt_request *request, pt_shape *out) {
    const pt_entity entity = entity_of(request);
    const char *method = request->query->method;
    if (!pt_has_updates(manifest))
        return PT_ERROR(PT_EINVAL, "%s is for a version after the build's own", method);
    const bool has_weights = request->choice == PT_DRAW_BY_WEIGHT
                                 ? manifest->schema.weighted[entity]
                                 : request->choice == PT_DRAW_BY_DEGREE && entity == PT_NODES;
    const bool needs_weights = is_sum(request) || request->choice != PT_DRAW_UNIFORM;
    if (needs_weights && (!has_weights || (request->rows && !request->arguments[PT_ARG_OTHERS])))
        return PT_ERROR(PT_EINVAL, "%s needs ranges, and a choice that the graph has weights for", method);
    *out = (pt_shape){.arrays = entity == PT_EDGES ? PT_WHOLE_EDGES : PT_BIT(PT_ARRAY_NODES), .row_items = 1};
    if (is_sum(request) || request->query == &pt_node_ranks_query)
        *out = (pt_shape){.arrays = PT_BIT(PT_ARRAY_VALUES), .row_items = 1, .value_size = sizeof(uint64_t)};
    return NULL;
}

static pontis_error *open_index(lookup *self, uint32_t partition) {
    return self->indexes[partition]
               ? NULL
               : pt_rank_index_get(self->shard->ranks, self->shard->snapshot, partition, self->entity,
                                   self->request->choice, &self->indexes[partition]);
}

/* The running weight of edges starts anew with each group, so a range of them is one whole group. */
static bool is_group(pt_snapshot at, const range *asked) {
    const pt_schema *schema = &at.changes->manifest->schema;
    uint64_t first = 0, count = 0;
    for (size_t g = 0; first + count <= asked->begin && g < (size_t)schema->type_count[PT_EDGES] * PT_SPLITS;
         g++) {
        first += count;
        count = pt_snapshot_count(at, PT_EDGES, asked->index->partition, (uint32_t)(g / PT_SPLITS),
                                  g % PT_SPLITS);
    }
    return first == asked->begin && first + count == asked->end;
}

static pontis_error *find_range(lookup *self, size_t row, range *out) {
    const pt_request *request = self->request;
    const uint64_t key = request->arguments[PT_ARG_KEYS][row],
                   count = request->choice ? request->arguments[PT_ARG_OTHERS][row] : 1;
    pontis_error *err = open_index(self, pt_rank_partition(key));
    if (err) return err;
    const pt_rank_index *index = self->indexes[pt_rank_partition(key)];
    const uint64_t begin = key & PT_KEY_MASK;
    *out = (range){.index = index, .begin = begin, .end = begin + count};
    const bool by_runs = self->entity == PT_EDGES && request->choice;
    if (!count || begin >= index->count || count > index->count - begin ||
        (by_runs && !is_group(self->shard->snapshot, out)))
        return PT_ERROR(PT_ERANGE, "the version does not have the ranks at position %zu", row);
    if (!by_runs) return NULL;
    out->first_run = (size_t)(pt_rank_run_of(index, begin) - (const pt_rank_run *)index->runs.data);
    out->run_count = (size_t)(pt_rank_run_of(index, out->end) - pt_rank_run_of(index, begin));
    return NULL;
}

static double weight_of(const range *asked) {
    const pt_rank_index *index = asked->index;
    return index->entity == PT_NODES
               ? pt_weight_tree_sum(&index->tree, asked->begin, asked->end)
               : ((const double *)index->sums.data)[asked->first_run + asked->run_count - 1];
}

/* The index in its partition of the first in a range, or of the one at which the running weight passes
 * *target. */
static uint64_t find_edge(const pt_partition *built, const range *asked, const double *target) {
    const pt_rank_run *run = pt_rank_run_of(asked->index, asked->begin);
    uint64_t rank = run->first + (asked->begin - run->before);
    if (target) {
        const double *sums = (const double *)asked->index->sums.data + asked->first_run;
        const size_t found = pt_running_sum_find(sums, asked->run_count, *target);
        run += found;
        rank = run->first >= built->edges ? run->first
                                          : pt_weight_tree_find(&built->ranked_weights, run->first,
                                                                run->first + (run[1].before - run->before),
                                                                *target - (found ? sums[found - 1] : 0));
    }
    return rank < built->edges && built->ranked_edges.data ? pt_packed_at(built->ranked_edges, rank) : rank;
}

static pontis_error *pick(const lookup *self, const range *asked, size_t row, pt_reply *reply) {
    const pt_snapshot at = self->shard->snapshot;
    const pt_rank_index *index = asked->index;
    pt_random random = pt_random_stream(self->request->seed, pt_request_position(self->request, row));
    const double target = self->request->choice ? pt_random_unit(&random) * weight_of(asked) : 0;
    if (self->entity == PT_EDGES) {
        const uint64_t edge = find_edge(&self->shard->partitions[index->partition], asked,
                                        self->request->choice ? &target : NULL);
        return pt_put_whole_edge(at, pt_changes_handle(at.changes, PT_EDGES, index->partition, edge), reply,
                                 row);
    }
    const uint64_t rank = self->request->choice
                              ? pt_weight_tree_find(&index->tree, asked->begin, asked->end, target)
                              : asked->begin;
    ((uint64_t *)pt_reply_array(reply, PT_ARRAY_NODES))[row] = pt_changes_handle(
        at.changes, PT_NODES, index->partition, ((const uint32_t *)index->indexes.data)[rank]);
    return NULL;
}

static pontis_error *rank_node(lookup *self, size_t row, pt_reply *reply) {
    const pt_location node = pt_changes_locate(self->shard->snapshot.changes, PT_NODES,
                                               self->request->arguments[PT_ARG_KEYS][row]);
    const uint32_t partition = node.partition->number;
    pontis_error *err = open_index(self, partition);
    if (!err)
        ((uint64_t *)pt_reply_array(reply, PT_ARRAY_VALUES))[row] =
            pt_rank_key(partition, ((const uint32_t *)self->indexes[partition]->ranks.data)[node.index]);
    return err;
}

static pontis_error *answer_row(lookup *self, size_t row, pt_reply *reply) {
    if (self->request->query == &pt_node_ranks_query) return rank_node(self, row, reply);
    range asked;
    pontis_error *err = find_range(self, row, &asked);
    if (err || !is_sum(self->request)) return err ? err : pick(self, &asked, row, reply);
    ((double *)pt_reply_array(reply, PT_ARRAY_VALUES))[row] = weight_of(&asked);
    return NULL;
}

static pontis_error *answer(const pt_shard *shard, const pt_request *request, uint64_t enough,
                            pt_reply *reply) {
    (void)enough;
    const size_t partitions = shard->manifest->partition_count;
    pontis_error *err = pt_buffer_resize(&reply->scratch[0], partitions, sizeof(void *));
    if (err) return err;
    lookup self = {shard, request, entity_of(request),
                   (const pt_rank_index **)memset(reply->scratch[0].data, 0, reply->scratch[0].size)};
    for (size_t row = 0; !err && row < reply->rows; row++) err = answer_row(&self, row, reply);
    for (size_t p = 0; p < partitions; p++) pt_rank_index_release(shard->ranks, self.indexes[p]);
    return err;
}

const pt_query pt_pick_nodes_query = {
    .method = "PickNodes", .keys = PT_KEYS_ARE_RANKS, .seeded = true, .shape = shape_of_ranks, .run = answer};
const pt_query pt_pick_edges_query = {
    .method = "PickEdges", .keys = PT_KEYS_ARE_RANKS, .seeded = true, .shape = shape_of_ranks, .run = answer};
const pt_query pt_weigh_nodes_query = {
    .method = "WeighNodes", .keys = PT_KEYS_ARE_RANKS, .shape = shape_of_ranks, .run = answer};
const pt_query pt_weigh_edges_query = {
    .method = "WeighEdges", .keys = PT_KEYS_ARE_RANKS, .shape = shape_of_ranks, .run = answer};
const pt_query pt_node_ranks_query = {
    .method = "NodeRanks", .keys = PT_KEYS_ARE_NODES, .shape = shape_of_ranks, .run = answer};
