#include "graph_engine/format/partition.h"

#include "graph_engine/format/sections.h"

static pt_weight_tree view_tree(pt_sections *file, pt_section_kind kind, pt_packed_weights weights,
                                pt_packed order, uint64_t count) {
    const double *sums =
        pt_sections_array(file, kind, 0, pt_weight_tree_sum_count_of(weights, count), sizeof(double));
    return sums ? pt_weight_tree_view(weights, order, sums, count) : (pt_weight_tree){0};
}

/* The sums follow their weights in the numbering of sections. */
static pt_weight_tree view_weights_and_tree(pt_sections *file, pt_section_kind kind, uint64_t count) {
    return view_tree(file, kind + 1, pt_sections_weights(file, kind, count), (pt_packed){0}, count);
}

static pt_ragged view_ragged(pt_sections *file, pt_section_kind offsets, pt_section_kind values,
                             size_t column, uint64_t rows, size_t item_size) {
    const uint64_t items = pt_sections_items(file, values, column);
    pt_ragged ragged = {.data = pt_sections_array(file, values, column, items, item_size)};
    if (items) ragged.offsets = pt_sections_offsets(file, offsets, column, rows, items);
    return ragged;
}

static void view_ids(pt_sections *file, pt_partition *part) {
    const uint64_t nodes = part->adjacency.nodes;
    part->id_texts = view_ragged(file, PT_SECTION_ID_OFFSETS, PT_SECTION_ID_TEXT, 0, nodes, 1);
    bool has_numbers = false;
    for (uint64_t node = 0, first = 0; !file->err && !has_numbers && node < nodes; node++)
        has_numbers = !pt_ragged_row(&part->id_texts, node, &first);
    if (has_numbers)
        part->id_numbers = pt_sections_array(file, PT_SECTION_ID_NUMBERS, 0, nodes, sizeof(uint64_t));
}

static void view_directory(pt_sections *file, const pt_manifest *manifest, pt_partition *part) {
    const uint64_t size = part->directory_size = pt_sections_items(file, PT_SECTION_DIRECTORY_HASHES, 0);
    part->directory_hashes = pt_sections_array(file, PT_SECTION_DIRECTORY_HASHES, 0, size, sizeof(uint64_t));
    part->directory_handles =
        pt_sections_index(file, PT_SECTION_DIRECTORY_HANDLES, 0, size, manifest->total[PT_NODES]);
    part->directory_texts =
        view_ragged(file, PT_SECTION_DIRECTORY_OFFSETS, PT_SECTION_DIRECTORY_TEXT, 0, size, 1);
}

static void view_edge_types(pt_sections *file, const pt_schema *schema, pt_partition *part) {
    const uint16_t *types = pt_sections_array(file, PT_SECTION_EDGE_TYPES, 0, part->edges, sizeof(uint16_t));
    uint16_t last = 0;
    for (uint64_t i = 0; types && i < part->edges; i++) last = PT_MAX(last, types[i]);
    pt_sections_require(file, last < schema->type_count[PT_EDGES], PT_SECTION_EDGE_TYPES,
                        "holds an unknown type");
    part->adjacency.types = types;
    part->ranked_edges = pt_sections_packed(file, PT_SECTION_RANKED_EDGES, part->edges, part->edges);
}

static void view_edges(pt_sections *file, const pt_manifest *manifest, pt_partition *part) {
    const pt_schema *schema = &manifest->schema;
    pt_out_edges *adjacency = &part->adjacency;
    const uint64_t rows = adjacency->nodes * pt_rows_per_node(schema), edges = part->edges;
    adjacency->offsets = pt_sections_offsets(file, PT_SECTION_ROW_OFFSETS, 0, rows, edges);
    adjacency->neighbors = pt_sections_packed(file, PT_SECTION_NEIGHBORS, edges, manifest->total[PT_NODES]);
    if (schema->type_count[PT_EDGES] > 1) view_edge_types(file, schema, part);
    if (schema->timed_edges)
        adjacency->times = pt_sections_array(file, PT_SECTION_EDGE_TIMES, 0, edges, sizeof(int64_t));
    if (!schema->weighted[PT_EDGES]) return;
    adjacency->heaviest = pt_sections_floats(file, PT_SECTION_ROW_HEAVIEST, rows);
    part->ranked_weights = adjacency->weights = view_weights_and_tree(file, PT_SECTION_EDGE_WEIGHTS, edges);
    /* Draws read a little past the last weight, so something must follow it. */
    pt_sections_require(file,
                        !edges || (const char *)adjacency->heaviest > adjacency->weights.weights.codes.data,
                        PT_SECTION_ROW_HEAVIEST, "is out of place");
    if (part->ranked_edges.data)
        part->ranked_weights = view_tree(file, PT_SECTION_RANKED_WEIGHT_SUMS, adjacency->weights.weights,
                                         part->ranked_edges, edges);
}

static void view_time_order(pt_sections *file, const pt_manifest *manifest, pt_partition *part) {
    pt_timed_edges *order = &part->adjacency.by_time;
    const pt_weight_tree *weights = &part->adjacency.weights;
    const uint64_t edges = part->edges;
    if (!part->adjacency.times || !pt_sections_items(file, PT_SECTION_SORTED_TIMES, 0)) return;
    order->positions = pt_sections_packed(file, PT_SECTION_TIME_ORDER, edges, edges);
    order->neighbors = pt_sections_packed(file, PT_SECTION_TIMED_NEIGHBORS, edges, manifest->total[PT_NODES]);
    order->times = pt_sections_array(file, PT_SECTION_SORTED_TIMES, 0, edges, sizeof(int64_t));
    const int64_t *fences =
        pt_sections_array(file, PT_SECTION_TIME_FENCES, 0, pt_fence_count(edges), sizeof(int64_t));
    if (fences) order->fences = pt_fences_view(order->times, fences, edges);
    if (pt_has_weights(weights))
        order->weights =
            view_tree(file, PT_SECTION_TIMED_WEIGHT_SUMS, weights->weights, order->positions, edges);
}

static bool has_known_classes(const pt_column *column, const pt_column_data *data, uint64_t values) {
    const void *numbers = data->values.data;
    bool known = true;
    for (uint64_t i = 0; column->kind == PT_CATEGORY && i < values; i++)
        known &= ((const uint32_t *)numbers)[i] < column->class_count ||
                 (((const int32_t *)numbers)[i] == -1 && pt_column_is_missing(data, i));
    for (uint64_t i = 0; column->kind != PT_CATEGORY && pt_has_classes(column) && i < values; i++)
        known &= ((const uint64_t *)numbers)[i] < column->class_count;
    return known;
}

static void view_column(pt_sections *file, const pt_manifest *manifest, uint32_t number, size_t c,
                        pt_column_data *data) {
    const pt_column *column = &manifest->schema.columns[c];
    const size_t value_size = pt_column_value_size(column);
    uint64_t end = 0, values = 0;
    pt_manifest_type_range(manifest, column->entity, number, column->type, &data->first_rank, &end);
    data->rows = end - data->first_rank;
    if (__builtin_mul_overflow(data->rows, column->width, &values)) values = UINT64_MAX;
    if (column->width)
        data->values.data = pt_sections_array(file, PT_SECTION_COLUMN_VALUES, c, values, value_size);
    else
        data->values =
            view_ragged(file, PT_SECTION_COLUMN_OFFSETS, PT_SECTION_COLUMN_VALUES, c, data->rows, value_size);
    if (pt_sections_items(file, PT_SECTION_COLUMN_MISSING, c))
        data->missing = pt_sections_array(file, PT_SECTION_COLUMN_MISSING, c, pt_ceil_div(data->rows, 8), 1);
    if (column->is_indexed)
        data->index = pt_sections_index(file, PT_SECTION_COLUMN_INDEX, c, data->rows, data->rows);
    values = pt_sections_items(file, PT_SECTION_COLUMN_VALUES, c);
    pt_sections_require(file, has_known_classes(column, data, values), PT_SECTION_COLUMN_VALUES,
                        "holds an unknown class");
}

pontis_error *pt_partition_view(const void *bytes, const pt_manifest *manifest, uint32_t number,
                                pt_partition *partition) {
    const pt_partition_entry *entry = &manifest->partitions[number];
    const uint64_t nodes = entry->count[PT_NODES];
    partition->adjacency = (pt_out_edges){.first_node = entry->first[PT_NODES],
                                          .nodes = nodes,
                                          .first_edge = entry->first[PT_EDGES],
                                          .partition = number};
    partition->edges = entry->count[PT_EDGES];
    partition->columns = calloc(manifest->schema.column_count + 1, sizeof(pt_column_data));
    if (!partition->columns) return pt_out_of_memory();

    pt_sections file = pt_sections_open(bytes, entry, number);
    partition->popularity = view_weights_and_tree(&file, PT_SECTION_POPULARITY, nodes);
    if (manifest->schema.weighted[PT_NODES])
        partition->node_weights = view_weights_and_tree(&file, PT_SECTION_NODE_WEIGHTS, nodes);
    view_ids(&file, partition);
    view_directory(&file, manifest, partition);
    view_edges(&file, manifest, partition);
    view_time_order(&file, manifest, partition);
    for (size_t c = 0; !file.err && c < manifest->schema.column_count; c++)
        view_column(&file, manifest, number, c, &partition->columns[c]);
    return pt_sections_close(&file);
}

static pontis_error *open_file(const char *path, uint64_t size, pt_input **out) {
    pontis_error *err = pt_input_open(path, out);
    if (err || pt_input_size(*out) == size) return err;
    return PT_ERROR(PT_EDATA, "%s is %s: it has %" PRIu64 " bytes, and the manifest says %" PRIu64, path,
                    pt_input_size(*out) < size ? "truncated" : "damaged", pt_input_size(*out), size);
}

static pontis_error *read_or_map(const char *path, uint64_t size, bool map, pt_partition *partition,
                                 const void **bytes) {
    pt_input *input = NULL;
    pontis_error *err = open_file(path, size, &input);
    if (!err && map) {
        partition->mapped_file = input;
        return pt_input_map(input, bytes);
    }
    if (!err) {
        *bytes = partition->memory = pt_bulk_alloc(size);
        err = *bytes ? pt_input_read(input, 0, partition->memory, size)
                     : PT_ERROR(PT_ENOMEM, "no memory for %s: use more shards, or mmap", path);
    }
    pt_input_close(input);
    return err;
}

pontis_error *pt_partition_load(const char *folder, const pt_manifest *manifest, uint32_t number, bool map,
                                pt_partition *partition) {
    const pt_partition_entry *entry = &manifest->partitions[number];
    const pt_path path = pt_path_join(folder, pt_partition_file_name(number, entry->checksum).text);
    const void *bytes = NULL;
    pontis_error *err = read_or_map(path.text, entry->bytes, map, partition, &bytes);
    return err ? err
               : pt_error_prefix(pt_partition_view(bytes, manifest, number, partition), "%s", path.text);
}

pontis_error *pt_partition_load_directory(const char *folder, const pt_manifest *manifest, uint32_t number,
                                          pt_partition *partition) {
    const pt_partition_entry *entry = &manifest->partitions[number];
    const pt_path path = pt_path_join(folder, pt_partition_file_name(number, entry->checksum).text);
    pt_input *input = NULL;
    pontis_error *err = open_file(path.text, entry->bytes, &input);
    if (!err) {
        pt_sections file = pt_sections_read(input, entry, number, PT_SECTION_DIRECTORY_HASHES,
                                            PT_SECTION_DIRECTORY_TEXT, &partition->memory);
        view_directory(&file, manifest, partition);
        err = pt_error_prefix(pt_sections_close(&file), "%s", path.text);
    }
    pt_input_close(input);
    if (err) pt_partition_unload(partition);
    return err;
}

void pt_partition_unload(pt_partition *partition) {
    pt_input_close(partition->mapped_file);
    free(partition->memory);
    pt_arena_free(&partition->time_order_memory);
    free(partition->columns);
    *partition = (pt_partition){0};
}

uint64_t pt_rank_of_edge(const pt_partition *partition, const pt_manifest *manifest, uint64_t position) {
    if (!partition->ranked_edges.data) return position;
    uint64_t begin = 0, end = 0;
    pt_manifest_type_range(manifest, PT_EDGES, partition->adjacency.partition,
                           partition->adjacency.types[position], &begin, &end);
    const uint64_t rank = pt_packed_lower_bound(partition->ranked_edges, begin, end, position);
    return PT_MIN(rank, partition->edges - 1); /* whatever the file holds */
}

/* Hashes are spread evenly, so each guess is off by about the root of the last one's error. The directory is
 * not empty. */
static uint64_t guess_entry(const pt_partition *partition, const pt_manifest *manifest, uint64_t hash,
                            unsigned depth) {
    const uint64_t size = partition->directory_size, count = manifest->partition_count;
    uint64_t entry =
        pt_scale(hash * count, size); /* the product wraps to a share of this partition's hashes */
    while (depth--) {
        const uint64_t found = partition->directory_hashes[entry];
        entry = found < hash ? PT_MIN(entry + pt_scale((hash - found) * count, size), size - 1)
                             : entry - PT_MIN(pt_scale((found - hash) * count, size), entry);
    }
    return entry;
}

void pt_partition_prefetch_node(const pt_partition *partition, const pt_manifest *manifest, uint64_t hash,
                                unsigned depth) {
    if (!partition->directory_size) return;
    const uint64_t entry = guess_entry(partition, manifest, hash, depth);
    pt_prefetch(&partition->directory_hashes[entry]);
    if (depth + 1 == PT_DIRECTORY_GUESSES) pt_prefetch(pt_index_address(partition->directory_handles, entry));
}

/* It gallops from the last guess, so uneven hashes cost O(log size) all the same. */
static uint64_t first_entry_from(const pt_partition *partition, const pt_manifest *manifest, uint64_t hash) {
    const uint64_t *hashes = partition->directory_hashes, size = partition->directory_size;
    uint64_t low = size ? guess_entry(partition, manifest, hash, PT_DIRECTORY_GUESSES - 1) : 0, high = low;
    for (uint64_t step = 2; low && hashes[low] >= hash; step *= 2) low -= PT_MIN(step, low);
    for (uint64_t step = 2; high < size && hashes[high] < hash; step *= 2) high += PT_MIN(step, size - high);
    return pt_index_lower_bound((pt_index){hashes, true}, low, high, hash);
}

uint64_t pt_partition_find_node(const pt_partition *partition, const pt_manifest *manifest, pt_id id) {
    const uint64_t hash = pt_id_hash(id);
    uint64_t entry = first_entry_from(partition, manifest, hash);
    for (; entry < partition->directory_size && partition->directory_hashes[entry] == hash; entry++) {
        const uint64_t handle = pt_index_at(partition->directory_handles, entry);
        uint64_t first = 0;
        if (pt_ragged_row(&partition->directory_texts, entry, &first) != id.length) continue;
        if (id.length && memcmp(partition->directory_texts.data + first, id.text, id.length) != 0) continue;
        if (!manifest->schema.id_space_per_type ||
            pt_manifest_group_of(manifest, PT_NODES, handle)->type == id.space)
            return handle;
    }
    return PT_NO_NODE;
}
