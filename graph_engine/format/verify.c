#include "graph_engine/format/verify.h"

#include "common/base/try_each.h"
#include "common/cli/progress.h"
#include "graph_engine/format/verify_parts.h"

typedef struct {
    const char *folder;
    const pt_manifest *manifest;
    _Atomic uint64_t id_balance, edge_balance;
    pt_progress progress;
} verification;

static double tree_entry(const pt_weight_tree *tree, size_t level, uint64_t i) {
    if (level) return tree->levels[level][i];
    return tree->weights[tree->order.data ? pt_index_at(tree->order, i) : i];
}

static double sum_in_order(const pt_weight_tree *tree, size_t level, uint64_t begin, uint64_t end) {
    double sum = 0;
    for (uint64_t i = begin; i < end; i++) sum += tree_entry(tree, level, i);
    return sum;
}

static void check_tree(pt_inspection *check, const pt_weight_tree *tree, uint64_t count,
                       pt_section_kind kind) {
    for (size_t level = 0; level < tree->height; level++, count = pt_ceil_div(count, PT_TREE_ARITY))
        for (uint64_t first = 0; first < count; first += PT_TREE_ARITY)
            pt_expect(check,
                      tree->levels[level + 1][first / PT_TREE_ARITY] ==
                          sum_in_order(tree, level, first, PT_MIN(first + PT_TREE_ARITY, count)),
                      kind, "holds a wrong sum");
}

static void check_groups(pt_inspection *check, pt_entity entity, const pt_weight_tree *weights) {
    const uint64_t first = check->manifest->partitions[check->number].first[entity];
    for (const pt_group *group = check->groups[entity]; group < check->groups_end[entity]; group++) {
        const uint64_t begin = group->first - first, end = begin + group->count;
        const double weight = weights->weights ? sum_in_order(weights, 0, begin, end) : (double)group->count;
        const bool popularity_fits =
            entity == PT_EDGES || group->popularity == sum_in_order(&check->part.popularity, 0, begin, end);
        if (check->faults.err || (weight == group->weight && popularity_fits)) continue;
        check->faults.err = PT_ERROR(PT_EDATA, "damaged: the %s of its %ss of type %s is not the manifest's",
                                     popularity_fits ? "weight" : "popularity", pt_entity_names[entity],
                                     check->manifest->schema.types[entity][group->type].name);
    }
}

static void check_sums(pt_inspection *check) {
    const pt_partition *part = &check->part;
    check_tree(check, &part->node_weights, part->adjacency.nodes, PT_SECTION_NODE_WEIGHT_SUMS);
    check_tree(check, &part->popularity, part->adjacency.nodes, PT_SECTION_POPULARITY_SUMS);
    check_tree(check, &part->adjacency.weights, part->edges, PT_SECTION_EDGE_WEIGHT_SUMS);
    if (part->ranked_edges.data)
        check_tree(check, &part->ranked_weights, part->edges, PT_SECTION_RANKED_WEIGHT_SUMS);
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
    for (size_t i = 0; i < column->width; i++)
        filled &= isnan(((const float *)values)[row * column->width + i]) != 0;
    return filled;
}

static void check_missing_values(pt_inspection *check) {
    const pt_schema *schema = &check->manifest->schema;
    for (size_t c = 0; c < schema->column_count; c++) {
        const pt_column_data *data = &check->part.columns[c];
        for (uint64_t row = 0; data->missing && row < data->rows; row++)
            pt_expect(check, !pt_column_is_missing(data, row) || is_filler(&schema->columns[c], data, row),
                      PT_SECTION_COLUMN_MISSING, "marks a row that has values");
    }
}

static void find_groups(pt_inspection *check, pt_entity entity) {
    const pt_partition_entry *entry = &check->manifest->partitions[check->number];
    const uint64_t first = entry->first[entity], count = entry->count[entity];
    check->groups[entity] = check->groups_end[entity] = check->manifest->groups[entity];
    if (!count) return;
    check->groups[entity] = pt_manifest_group_of(check->manifest, entity, first);
    check->groups_end[entity] = pt_manifest_group_of(check->manifest, entity, first + count - 1) + 1;
}

static pontis_error *verify_partition(void *context, size_t number, size_t lane) {
    (void)lane;
    verification *job = context;
    const pt_partition_entry *entry = &job->manifest->partitions[number];
    pt_inspection check = {.manifest = job->manifest, .number = (uint32_t)number};
    pontis_error *err = pt_partition_load(job->folder, job->manifest, check.number, true, &check.part);
    if (!err) {
        for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) find_groups(&check, entity);
        pt_verify_ids(&check);
        pt_verify_edges(&check);
        check_sums(&check);
        check_missing_values(&check);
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
