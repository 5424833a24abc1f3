/* What must agree between partitions is compared as sums of hashes, which take no memory and do not depend on
 * the order: one side adds, the other subtracts, and the balance of a sound graph comes to 0. */
#include "graph_engine/format/verify.h"

#include "common/cli/progress.h"
#include "graph_engine/format/column_key.h"
#include "graph_engine/format/sections.h"
#include "graph_engine/format/time_order.h"

/* A partition that has loaded, so all its indexes are in range. */
typedef struct {
    const pt_manifest *manifest;
    uint32_t number;
    pt_partition part;
    const pt_group *groups[PT_ENTITIES], *groups_end[PT_ENTITIES];
    pt_sections faults; /* only its error is used */
    uint64_t id_balance, edge_balance;
} partition_check;

PT_INLINE void expect(partition_check *check, bool holds, pt_section_kind kind, const char *fault) {
    if (!holds) pt_sections_require(&check->faults, false, kind, fault);
}

/* A number has no text, and its value is left 0. */
static pt_id id_at(const partition_check *check, const pt_ragged *texts, uint64_t row, uint64_t handle) {
    uint64_t first = 0;
    pt_id id = {.length = (uint32_t)pt_ragged_row(texts, row, &first)};
    id.text = texts->data + first;
    if (check->manifest->schema.id_space_per_type)
        id.space = pt_manifest_group_of(check->manifest, PT_NODES, handle)->type;
    return id;
}

static uint64_t entry_hash(uint64_t hash, uint64_t handle, pt_id id) {
    return pt_subkey(XXH3_64bits_withSeed(id.text, id.length, hash), handle);
}

static bool is_text_id(pt_id id) {
    return !memchr(id.text, 0, id.length) && pt_utf8_prefix(id.text, id.length) == id.length &&
           pt_id_from_text(id.space, id.text, id.length).length;
}

static void check_nodes(partition_check *check) {
    const pt_partition *part = &check->part;
    for (uint64_t node = 0; node < part->adjacency.nodes; node++) {
        const uint64_t handle = part->adjacency.first_node + node;
        pt_id id = id_at(check, &part->id_texts, node, handle);
        if (part->id_numbers) id.number = part->id_numbers[node];
        expect(check, !id.length || is_text_id(id), PT_SECTION_ID_TEXT, "holds what is not a text id");
        expect(check, !id.length || !id.number, PT_SECTION_ID_NUMBERS, "gives a text id a number");
        check->id_balance += entry_hash(pt_id_hash(id), handle, id);
    }
}

static pt_id entry_at(const partition_check *check, uint64_t i) {
    return id_at(check, &check->part.directory_texts, i, pt_index_at(check->part.directory_handles, i));
}

/* Equal ids have equal hashes, so they are neighbours here. */
static bool repeats_an_entry(const partition_check *check, uint64_t i, pt_id id) {
    const uint64_t *hashes = check->part.directory_hashes;
    for (uint64_t before = i; before && hashes[before - 1] == hashes[i]; before--) {
        const pt_id other = entry_at(check, before - 1);
        if (other.space == id.space && other.length == id.length && !memcmp(other.text, id.text, id.length))
            return true;
    }
    return false;
}

static void check_directory(partition_check *check) {
    const pt_partition *part = &check->part;
    for (uint64_t i = 0; !check->faults.err && i < part->directory_size; i++) {
        const uint64_t hash = part->directory_hashes[i];
        const pt_id id = entry_at(check, i);
        expect(check, !i || part->directory_hashes[i - 1] <= hash, PT_SECTION_DIRECTORY_HASHES,
               "is out of order");
        expect(check, pt_directory_partition(hash, check->manifest->partition_count) == check->number,
               PT_SECTION_DIRECTORY_HASHES, "holds a hash of another partition");
        expect(check, !id.length || pt_id_hash(id) == hash, PT_SECTION_DIRECTORY_TEXT,
               "holds an id that does not match its hash");
        expect(check, !repeats_an_entry(check, i, id), PT_SECTION_DIRECTORY_HASHES, "lists an id twice");
        check->id_balance -= entry_hash(hash, pt_index_at(part->directory_handles, i), id);
    }
}

static uint32_t type_at(const pt_out_edges *edges, uint64_t at) {
    return edges->types ? edges->types[at] : 0;
}

static bool follows_in_order(const pt_out_edges *edges, uint64_t at) {
    const uint64_t before = pt_packed_at(edges->neighbors, at - 1),
                   neighbor = pt_packed_at(edges->neighbors, at);
    if (type_at(edges, at - 1) != type_at(edges, at)) return type_at(edges, at - 1) < type_at(edges, at);
    if (before != neighbor) return before < neighbor;
    return !edges->times || edges->times[at - 1] <= edges->times[at];
}

/* Slots that hold positions of the run, strictly in order, hold each of them once. */
static void check_run(partition_check *check, uint64_t begin, uint64_t end) {
    const pt_out_edges *edges = &check->part.adjacency;
    const pt_timed_edges *order = &edges->by_time;
    for (uint64_t slot = begin, before = 0; slot < end; slot++) {
        const uint64_t at = pt_packed_at(order->positions, slot);
        expect(check,
               at >= begin && at < end && (slot == begin || pt_time_order_precedes(edges->times, before, at)),
               PT_SECTION_TIME_ORDER, "does not list the edges by time");
        expect(check, pt_packed_at(order->neighbors, slot) == pt_packed_at(edges->neighbors, at),
               PT_SECTION_TIMED_NEIGHBORS, "does not match the time order");
        expect(check, order->times[slot] == edges->times[at], PT_SECTION_SORTED_TIMES,
               "does not match the time order");
        before = at;
    }
}

static void check_time_order(partition_check *check) {
    const pt_out_edges *edges = &check->part.adjacency;
    const uint64_t rows = edges->nodes * pt_rows_per_node(&check->manifest->schema);
    for (uint64_t row = 0, begin = 0; edges->by_time.times && row < rows; row++)
        while (begin < pt_index_at(edges->offsets, row + 1)) {
            const uint64_t end = pt_run_end(edges, begin, pt_index_at(edges->offsets, row + 1));
            check_run(check, begin, end);
            begin = end;
        }
    const int64_t *const *levels = edges->by_time.fences.levels;
    for (uint64_t level = 0, size = check->part.edges; levels[0] && (size = pt_fences_above(size)); level++)
        for (uint64_t i = 0; i < size; i++)
            expect(check, levels[level + 1][i] == levels[level][i * PT_FENCE_STRIDE], PT_SECTION_TIME_FENCES,
                   "does not match the sorted times");
}

static void check_row(partition_check *check, uint64_t row) {
    const pt_out_edges *edges = &check->part.adjacency;
    const uint64_t begin = pt_index_at(edges->offsets, row), end = pt_index_at(edges->offsets, row + 1);
    bool ordered = true;
    float heaviest = 0;
    for (uint64_t at = begin + 1; at < end; at++) ordered &= follows_in_order(edges, at);
    for (uint64_t at = begin; edges->heaviest && at < end; at++)
        heaviest = PT_MAX(heaviest, pt_tree_weight(&edges->weights, at));
    expect(check, ordered, PT_SECTION_NEIGHBORS, "has a row that is not by type, neighbour and time");
    expect(check, !edges->heaviest || edges->heaviest[row] == heaviest, PT_SECTION_ROW_HEAVIEST,
           "does not match the weights");
    expect(check,
           row >= edges->nodes || pt_tree_weight(&check->part.popularity, row) == pt_popularity(end - begin),
           PT_SECTION_POPULARITY, "does not match the degrees");
}

/* One group, as its ranks are walked. */
typedef struct {
    partition_check *check;
    const pt_group *group;
    size_t *columns, column_count; /* of its type */
    uint64_t first_row, row;
} group_walk;

static uint64_t hash_values(const group_walk *walk, uint64_t rank, uint64_t hash) {
    for (size_t i = 0; i < walk->column_count; i++) {
        const pt_column *column = &walk->check->manifest->schema.columns[walk->columns[i]];
        const pt_column_data *data = &walk->check->part.columns[walk->columns[i]];
        const uint64_t row = rank - data->first_rank, size = pt_column_value_size(column);
        uint64_t first = row * column->width;
        const uint64_t count = column->width ? column->width : pt_ragged_row(&data->values, row, &first);
        hash = XXH3_64bits_withSeed(data->values.data + first * size, count * size,
                                    hash + pt_column_is_missing(data, row));
    }
    return hash;
}

/* The edge's hash, less that of the reverse that it should have. */
static uint64_t balance_of(group_walk *walk, uint64_t rank, uint64_t at, uint32_t reverse) {
    const pt_out_edges *edges = &walk->check->part.adjacency;
    if (pt_index_at(edges->offsets, walk->row + 1) <= at)
        walk->row =
            pt_index_lower_bound(edges->offsets, walk->row + 1, walk->first_row + edges->nodes, at + 1) - 1;
    const uint64_t source = edges->first_node + walk->row - walk->first_row;
    const uint64_t target = pt_packed_at(edges->neighbors, at);
    const float value = pt_has_weights(&edges->weights) ? pt_tree_weight(&edges->weights, at) : 0;
    uint32_t weight = 0;
    memcpy(&weight, &value, sizeof weight);
    const uint64_t attributes = hash_values(walk, rank,
                                            pt_subkey((uint64_t)weight * PT_SPLITS + walk->group->split,
                                                      edges->times ? (uint64_t)edges->times[at] : 0));
    return pt_subkey(pt_subkey(attributes + walk->group->type, source), target) -
           pt_subkey(pt_subkey(attributes + reverse, target), source);
}

/* Positions that rise within each group, and have its type and split, are each edge once. */
static void check_ranks(group_walk *walk) {
    partition_check *check = walk->check;
    const pt_partition *part = &check->part;
    const pt_group *group = walk->group;
    const uint32_t reverse = check->manifest->schema.types[PT_EDGES][group->type].reverse;
    const uint64_t first = group->first - part->adjacency.first_edge;
    const uint64_t end = pt_index_at(part->adjacency.offsets, walk->first_row + part->adjacency.nodes);
    uint64_t least = pt_index_at(part->adjacency.offsets, walk->first_row);
    for (uint64_t rank = first; !check->faults.err && rank < first + group->count; rank++) {
        const uint64_t at = part->ranked_edges.data ? pt_packed_at(part->ranked_edges, rank) : rank;
        expect(check, at >= least && at < end && type_at(&part->adjacency, at) == group->type,
               part->ranked_edges.data ? PT_SECTION_RANKED_EDGES : PT_SECTION_ROW_OFFSETS,
               "does not match the manifest's groups of edges");
        if (!check->faults.err && reverse != PT_NO_TYPE)
            check->edge_balance += balance_of(walk, rank, at, reverse);
        least = at + 1;
    }
}

static void check_edges(partition_check *check) {
    const pt_schema *schema = &check->manifest->schema;
    const uint64_t nodes = check->part.adjacency.nodes;
    for (uint64_t row = 0; row < nodes * pt_rows_per_node(schema); row++) check_row(check, row);
    size_t *columns = calloc(schema->column_count + 1, sizeof *columns);
    if (!columns) check->faults.err = pt_error_first(check->faults.err, pt_out_of_memory());
    for (const pt_group *group = check->groups[PT_EDGES]; columns && group < check->groups_end[PT_EDGES];
         group++) {
        const uint64_t first_row = (group->split - PT_TRAIN) * nodes;
        group_walk walk = {
            .check = check, .group = group, .columns = columns, .first_row = first_row, .row = first_row};
        for (size_t c = 0; c < schema->column_count; c++)
            if (schema->columns[c].entity == PT_EDGES && schema->columns[c].type == group->type)
                columns[walk.column_count++] = c;
        check_ranks(&walk);
    }
    free(columns);
}

static double sum_in_order(const pt_weight_tree *tree, size_t level, uint64_t begin, uint64_t end) {
    double sum = 0;
    for (uint64_t i = begin; i < end; i++) sum += pt_weight_tree_entry(tree, level, i);
    return sum;
}

static void check_tree(partition_check *check, const pt_weight_tree *tree, uint64_t count,
                       pt_section_kind kind) {
    const uint64_t arity = (uint64_t)1 << tree->arity_bits;
    for (size_t level = 0; level < tree->height; level++, count = pt_ceil_div(count, arity))
        for (uint64_t first = 0; first < count; first += arity)
            expect(check,
                   tree->levels[level + 1][first / arity] ==
                       sum_in_order(tree, level, first, PT_MIN(first + arity, count)),
                   kind, "holds a wrong sum");
}

static void check_groups(partition_check *check, pt_entity entity, const pt_weight_tree *weights) {
    const uint64_t first = check->manifest->partitions[check->number].first[entity];
    for (const pt_group *group = check->groups[entity]; group < check->groups_end[entity]; group++) {
        const uint64_t begin = group->first - first, end = begin + group->count;
        const double weight =
            pt_has_weights(weights) ? sum_in_order(weights, 0, begin, end) : (double)group->count;
        const bool popularity_fits =
            entity == PT_EDGES || group->popularity == sum_in_order(&check->part.popularity, 0, begin, end);
        if (check->faults.err || (weight == group->weight && popularity_fits)) continue;
        check->faults.err = PT_ERROR(PT_EDATA, "damaged: the %s of its %ss of type %s is not the manifest's",
                                     popularity_fits ? "weight" : "popularity", pt_entity_names[entity],
                                     check->manifest->schema.types[entity][group->type].name);
    }
}

static void check_sums(partition_check *check) {
    const pt_partition *part = &check->part;
    check_tree(check, &part->node_weights, part->adjacency.nodes, PT_SECTION_NODE_WEIGHT_SUMS);
    check_tree(check, &part->popularity, part->adjacency.nodes, PT_SECTION_POPULARITY_SUMS);
    check_tree(check, &part->adjacency.weights, part->edges, PT_SECTION_EDGE_WEIGHT_SUMS);
    if (part->ranked_edges.data)
        check_tree(check, &part->ranked_weights, part->edges, PT_SECTION_RANKED_WEIGHT_SUMS);
    check_tree(check, &part->adjacency.by_time.weights, part->edges, PT_SECTION_TIMED_WEIGHT_SUMS);
    check_groups(check, PT_NODES, &part->node_weights);
    check_groups(check, PT_EDGES, &part->ranked_weights);
}

static bool is_filler(const pt_column *column, const pt_column_data *data, uint64_t row) {
    const void *values = data->values.data;
    uint64_t first = 0;
    if (!column->width) return !pt_ragged_row(&data->values, row, &first);
    if (column->kind == PT_INT64) return ((const int64_t *)values)[row] == INT64_MIN;
    if (column->kind == PT_CATEGORY) return ((const int32_t *)values)[row] == -1;
    bool filled = true;
    for (size_t i = row * column->width; i < (row + 1) * column->width; i++) {
        float value = 0;
        pt_widen(&value, data->values.data + i * pt_column_value_size(column), column->float_type, 1);
        filled &= isnan(value) != 0;
    }
    return filled;
}

static void check_missing_values(partition_check *check) {
    const pt_schema *schema = &check->manifest->schema;
    for (size_t c = 0; c < schema->column_count; c++) {
        const pt_column_data *data = &check->part.columns[c];
        for (uint64_t row = 0; data->missing && row < data->rows; row++)
            expect(check, !pt_column_is_missing(data, row) || is_filler(&schema->columns[c], data, row),
                   PT_SECTION_COLUMN_MISSING, "marks a row that has values");
    }
}

/* Rows that rise strictly by their keys and numbers are each there once. */
static void check_index(partition_check *check, const pt_column *column, const pt_column_data *data) {
    pt_u128 last = 0;
    for (uint64_t i = 0; data->index.data && i < data->rows; i++) {
        const uint64_t row = pt_index_at(data->index, i);
        const pt_u128 key =
            pt_column_is_missing(data, row) ? 0 : (pt_u128)pt_index_key_at(column, data, row) + 1;
        expect(check, !i || key > last || (key == last && row > pt_index_at(data->index, i - 1)),
               PT_SECTION_COLUMN_INDEX, "is out of order");
        last = key;
    }
}

static void find_groups(partition_check *check, pt_entity entity) {
    const pt_partition_entry *entry = &check->manifest->partitions[check->number];
    const uint64_t first = entry->first[entity], count = entry->count[entity];
    check->groups[entity] = check->groups_end[entity] = check->manifest->groups[entity];
    if (!count) return;
    check->groups[entity] = pt_manifest_group_of(check->manifest, entity, first);
    check->groups_end[entity] = pt_manifest_group_of(check->manifest, entity, first + count - 1) + 1;
}

typedef struct {
    const char *folder;
    const pt_manifest *manifest;
    _Atomic uint64_t id_balance, edge_balance;
    pt_progress progress;
} verification;

static pontis_error *verify_partition(void *context, size_t number, size_t lane) {
    (void)lane;
    verification *job = context;
    const pt_partition_entry *entry = &job->manifest->partitions[number];
    partition_check check = {.manifest = job->manifest, .number = (uint32_t)number};
    pontis_error *err = pt_partition_load(job->folder, job->manifest, check.number, true, &check.part);
    if (!err) {
        for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) find_groups(&check, entity);
        check_nodes(&check);
        check_directory(&check);
        check_edges(&check);
        check_time_order(&check);
        check_sums(&check);
        check_missing_values(&check);
        for (size_t c = 0; c < job->manifest->schema.column_count; c++)
            check_index(&check, &job->manifest->schema.columns[c], &check.part.columns[c]);
        err = pt_error_prefix(check.faults.err, "%s/%s", job->folder,
                              pt_partition_file_name(number, entry->checksum).text);
    }
    pt_partition_unload(&check.part);
    job->id_balance += check.id_balance;
    job->edge_balance += check.edge_balance;
    pt_progress_add(&job->progress, 1, NULL);
    return err;
}

pontis_error *pt_graph_verify(const char *folder, pt_pool *pool, pt_manifest **out) {
    pontis_error *err = pt_manifest_load(folder, out);
    if (err) return err;
    verification job = {.folder = folder, .manifest = *out};
    pt_progress_start(&job.progress, "verifying", "partitions", job.manifest->partition_count);
    err = pt_try_each(pool, job.manifest->partition_count, verify_partition, &job);
    pt_progress_finish(&job.progress);
    if (!err && job.id_balance)
        err =
            PT_ERROR(PT_EDATA, "%s: damaged: the directory does not list each node once, by its id", folder);
    if (!err && job.edge_balance)
        err = PT_ERROR(PT_EDATA, "%s: damaged: an edge lacks its reverse, or differs from it", folder);
    if (!err) return NULL;
    pt_manifest_free(*out);
    *out = NULL;
    return err;
}
