/* Opens an overlay. The planner of updates judges the batch, once its ids have been looked up in the graph
 * beneath. The rows are then kept in lists whose size is the batch's. */
#include "client/queries/overlay.h"

#include "client/queries/overlay_route.h"

typedef struct {
    pontis_graph *graph;
    pt_overlay *overlay;
    const pt_schema *schema;
    pt_update_batch *batch;
    pt_cell_encoder encoder;
    pt_router router;
    pt_reply reply;
    pt_reply found_nodes; /* describes each row of nodes that the graph beneath has */
    pt_arena memory;
    pt_buffer text, twins;
    pt_stamped_list by_hash; /* of pt_edge_link: the undirected edges so far */
} opener;

static void *allocate(const opener *self, size_t count, size_t item_size) {
    return pt_arena_alloc(&self->overlay->manifest->memory, count, item_size);
}

static pontis_error *push(const opener *self, pt_stamped_list *list, const void *item, size_t item_size) {
    return pt_stamped_push(list, item, item_size, &self->overlay->memory);
}

static pontis_error *ask_beneath(opener *self, const pt_request *request, pt_reply *reply) {
    return pt_route(self->overlay->beneath, &self->router, request, reply);
}

/* An overlay's manifest has a group for each type and split, with nothing but their count. */
static uint64_t *count_of(const opener *self, pt_entity entity, uint32_t type, pt_split split) {
    return &self->overlay->manifest->groups[entity][type * PT_SPLITS + split].count;
}

static pontis_error *make_manifest(const opener *self) {
    pt_overlay *overlay = self->overlay;
    const pt_manifest *beneath = overlay->beneath->manifest;
    pt_manifest *manifest = overlay->manifest;
    const size_t columns = beneath->schema.column_count,
                 edges = 2 * pt_update_row_count(self->batch, PT_ADD_EDGES);
    manifest->history = beneath->history;
    manifest->total[PT_EDGES] = beneath->total[PT_EDGES] + edges;
    for (pt_entity entity = 0; entity < PT_ENTITIES; entity++) {
        overlay->first[entity] = beneath->total[entity];
        const size_t count = manifest->group_count[entity] =
            (size_t)beneath->schema.type_count[entity] * PT_SPLITS;
        pt_group *groups = manifest->groups[entity] = allocate(self, count, sizeof *groups);
        if (!groups) return pt_out_of_memory();
        for (uint32_t g = 0; g < count; g++)
            groups[g] = (pt_group){.type = g / PT_SPLITS, .split = g % PT_SPLITS};
        for (size_t g = 0; g < beneath->group_count[entity]; g++) {
            const pt_group *group = &beneath->groups[entity][g];
            *count_of(self, entity, group->type, group->split) += group->count;
        }
    }
    overlay->edges = allocate(self, edges, sizeof *overlay->edges);
    overlay->cells = allocate(self, columns, sizeof *overlay->cells);
    overlay->new_classes = allocate(self, columns, sizeof *overlay->new_classes);
    return overlay->edges && overlay->cells && overlay->new_classes ? NULL : pt_out_of_memory();
}

/* Planning */

/* Counts through the rows of nodes, and then through both ends of each row of edges. */
static pt_update_row *row_of_id(const pt_update_batch *batch, size_t index, size_t *end) {
    const size_t nodes = pt_update_row_count(batch, PT_PUT_NODES);
    *end = index < nodes ? 0 : (index - nodes) % 2;
    return index < nodes ? pt_update_row_at(batch, PT_PUT_NODES, index)
                         : pt_update_row_at(batch, PT_ADD_EDGES, (index - nodes) / 2);
}

static pontis_error *find_ids(opener *self) {
    const pt_update_batch *batch = self->batch;
    const size_t count =
        pt_update_row_count(batch, PT_PUT_NODES) + 2 * pt_update_row_count(batch, PT_ADD_EDGES);
    uint64_t *numbers = pt_arena_alloc(&self->memory, 3 * count + 1, sizeof *numbers);
    if (!numbers) return pt_out_of_memory();
    uint64_t *spaces = numbers + count, *offsets = spaces + count;
    pontis_error *err = NULL;
    size_t end = 0;
    for (size_t i = 0; !err && i < count; i++) {
        const pt_update_row *row = row_of_id(batch, i, &end);
        numbers[i] = row->ids[end].number;
        spaces[i] = row->ids[end].space;
        err = pt_buffer_append(&self->text, row->ids[end].text, row->ids[end].length);
        offsets[i + 1] = self->text.size;
    }
    const pt_request request = {.query = &pt_find_nodes_query,
                                .rows = count,
                                .arguments = {[PT_ARG_KEYS] = numbers, [PT_ARG_TYPES] = spaces},
                                .text_offsets = self->text.size ? offsets : NULL,
                                .text = self->text.data};
    if (!err) err = ask_beneath(self, &request, &self->reply);
    for (size_t i = 0; !err && i < count; i++) {
        pt_update_row *row = row_of_id(batch, i, &end);
        row->handles[end] = ((const uint64_t *)pt_reply_array(&self->reply, PT_ARRAY_NODES))[i];
    }
    return err;
}

static pontis_error *describe_found_nodes(opener *self) {
    pt_update_row *rows = self->batch->tables[PT_PUT_NODES].data;
    const size_t count = pt_update_row_count(self->batch, PT_PUT_NODES);
    uint64_t *handles = pt_arena_alloc(&self->memory, count, sizeof *handles);
    if (!handles) return pt_out_of_memory();
    pt_request request = {.query = &pt_nodes_query, .arguments = {handles}};
    for (size_t r = 0; r < count; r++)
        if (rows[r].handles[0] != PT_NO_NODE) handles[request.rows++] = rows[r].handles[0];
    pontis_error *err = request.rows ? ask_beneath(self, &request, &self->found_nodes) : NULL;
    const uint32_t *types = pt_reply_array(&self->found_nodes, PT_ARRAY_TYPES);
    for (size_t r = 0; !err && types && r < count; r++)
        if (rows[r].handles[0] != PT_NO_NODE) rows[r].found_type = *types++;
    return err;
}

/* Cells */

/* Gives PT_NO_ITEM if the graph lacks the class. */
static pontis_error *find_class(pontis_graph *graph, size_t column, const char *name, uint64_t *out) {
    for (; graph->overlay; graph = graph->overlay->beneath) {
        *out = pt_class_find(&graph->overlay->new_classes[column], name);
        if (*out == PT_NO_ITEM) continue;
        *out += graph->overlay->beneath->manifest->schema.columns[column].class_count;
        return NULL;
    }
    const pt_schema *schema = &graph->manifest->schema;
    pt_class_index *index = &graph->classes;
    pthread_mutex_lock(&index->lock);
    if (!index->columns) index->columns = calloc(schema->column_count, sizeof *index->columns);
    pontis_error *err =
        index->columns ? pt_classes_list(&index->columns[column], &schema->columns[column], &index->memory)
                       : pt_out_of_memory();
    if (index->columns) *out = pt_class_find(&index->columns[column], name);
    pthread_mutex_unlock(&index->lock);
    return err;
}

static pontis_error *number_class(void *context, size_t column, const char *name, uint64_t *out) {
    const opener *self = context;
    pontis_error *err = find_class(self->graph, column, name, out);
    if (err || *out != PT_NO_ITEM) return err;
    pt_stamped_list *added = &self->overlay->new_classes[column];
    *out = self->schema->columns[column].class_count + added->count;
    return pt_class_add(added, name, 0, &self->overlay->memory);
}

/* Gives the overlay's own schema the new classes. */
static pontis_error *name_classes(const opener *self) {
    pt_schema *schema = &self->overlay->manifest->schema;
    for (size_t c = 0; c < schema->column_count; c++) {
        const pt_stamped_list *added = &self->overlay->new_classes[c];
        if (!added->count) continue;
        if (schema->columns == self->schema->columns) {
            pt_column *columns = allocate(self, schema->column_count, sizeof *columns);
            if (!columns) return pt_out_of_memory();
            schema->columns = memcpy(columns, schema->columns, schema->column_count * sizeof *columns);
        }
        pt_column *column = &schema->columns[c];
        const char **names = (const char **)allocate(self, column->class_count + added->count, sizeof *names);
        if (!names) return pt_out_of_memory();
        for (size_t i = 0; i < column->class_count; i++) names[i] = column->classes[i];
        for (uint32_t i = 0; i < added->count; i++)
            names[column->class_count++] =
                ((const pt_class *)pt_stamped_at(added, sizeof(pt_class), i))->name;
        column->classes = names;
    }
    return NULL;
}

static pt_stamped_list *cells_of(const opener *self, uint32_t column) {
    const pt_column *named = &self->schema->columns[column];
    return &self->overlay
                ->cells[pt_schema_columns_named(self->schema, named->entity, named->name).numbers[0]];
}

static pontis_error *store_cells(opener *self, const pt_update_row *row, uint32_t type, uint64_t key) {
    pontis_error *err = pt_encode_cells(&self->encoder, row, type);
    const pt_update_cell *cells = self->encoder.cells.data;
    for (size_t i = 0; !err && i < self->encoder.cells.size / sizeof *cells; i++) {
        pt_changed_cell stored = {{.key = key}, cells[i].count, cells[i].values};
        if (stored.values && pt_has_classes(&self->schema->columns[cells[i].column])) {
            stored.values = pt_arena_text(&self->overlay->manifest->memory, stored.values,
                                          pt_cell_bytes(self->schema, &cells[i]));
            if (!stored.values) return pt_out_of_memory();
        }
        err = push(self, cells_of(self, cells[i].column), &stored, sizeof stored);
    }
    return err;
}

static pt_update_cell edge_cell(const opener *self, uint32_t column, size_t number) {
    const pt_changed_cell *cell = pt_stamped_find(cells_of(self, column), sizeof *cell, number, PT_NEVER);
    return (pt_update_cell){column, cell ? cell->count : 0, cell ? cell->values : NULL};
}

/* Nodes */

static pontis_error *set_node(const opener *self, uint64_t handle, pt_node node) {
    ++*count_of(self, PT_NODES, node.type, node.split);
    return push(self, &self->overlay->nodes, &(pt_overlaid_node){{.key = handle}, node},
                sizeof(pt_overlaid_node));
}

static pt_node found_node(const opener *self, size_t index) {
    const pt_reply *found = &self->found_nodes;
    return (pt_node){((const uint32_t *)found->arrays[PT_ARRAY_TYPES].data)[index],
                     ((const uint8_t *)found->arrays[PT_ARRAY_SPLITS].data)[index],
                     ((const float *)found->arrays[PT_ARRAY_WEIGHTS].data)[index]};
}

static pontis_error *put_nodes(opener *self) {
    const pt_overlay *overlay = self->overlay;
    const pt_stamped_list *added = &overlay->plan.added_nodes;
    pontis_error *err = NULL;
    for (uint32_t i = 0; !err && i < added->count; i++) {
        const pt_added_node *node = pt_stamped_at(added, sizeof *node, i);
        err = set_node(self, overlay->manifest->total[PT_NODES]++, (pt_node){node->head.tag, PT_NO_SPLIT, 1});
    }
    for (size_t r = 0, found = 0; !err && r < pt_update_row_count(self->batch, PT_PUT_NODES); r++) {
        const pt_update_row *row = pt_update_row_at(self->batch, PT_PUT_NODES, r);
        const pt_node *own = pt_overlay_node(overlay, row->handles[0]);
        pt_node node = own ? *own : found_node(self, found);
        found += row->handles[0] < overlay->first[PT_NODES];
        --*count_of(self, PT_NODES, node.type, node.split);
        if (row->has_split) node.split = row->split;
        if (row->has_weight) node.weight = row->weight;
        err = set_node(self, row->handles[0], node);
        if (!err) err = store_cells(self, row, row->type, row->handles[0]);
    }
    return err;
}

/* Edges. An undirected one is not added if the graph has its twin: one that is equal in every way. */

static bool is_undirected(const opener *self, const pt_edge *edge) {
    return self->schema->types[PT_EDGES][edge->type].reverse == edge->type;
}

static bool is_column_of(const opener *self, uint32_t column, const pt_edge *edge) {
    return self->schema->columns[column].entity == PT_EDGES &&
           self->schema->columns[column].type == edge->type;
}

static pontis_error *read_edges(opener *self, size_t r) {
    const pt_update_row *row = pt_update_row_at(self->batch, PT_ADD_EDGES, r);
    const uint32_t types[] = {row->type, pt_reverse_type(self->schema, row)};
    int64_t *latest = &self->graph->latest_times[row->split];
    *latest = PT_MAX(*latest, row->time);
    pontis_error *err = NULL;
    for (size_t from = 0; !err && from < 2; from++) {
        const size_t number = 2 * r + from;
        const bool exists = types[from] != PT_NO_TYPE;
        self->overlay->edges[number] =
            (pt_overlaid_edge){row->handles[from],
                               {.handle = exists ? self->overlay->first[PT_EDGES] + number : PT_NO_NODE,
                                .target = row->handles[!from],
                                .time = row->time,
                                .weight = row->weight,
                                .type = (uint16_t)types[from],
                                .split = row->split}};
        if (exists) err = store_cells(self, row, types[from], number);
    }
    return err;
}

/* A stored edge that may be the twin of one of the overlay's. */
typedef struct {
    size_t number;
    uint64_t handle;
} twin;

/* Asks for the stored edges with the ends and type of each of these: with times, the latest `limit` up to its
 * own. */
static pontis_error *ask_for_pairs(opener *self, const size_t *numbers, size_t count, pt_split split,
                                   uint64_t limit) {
    uint64_t *sources = pt_arena_alloc(&self->memory, 4 * count, sizeof *sources);
    if (!sources) return pt_out_of_memory();
    uint64_t *targets = sources + count, *types = targets + count, *cutoffs = types + count;
    bool is_cut = self->schema->timed_edges;
    for (size_t row = 0; row < count; row++) {
        const pt_overlaid_edge *own = &self->overlay->edges[numbers[row]];
        sources[row] = own->source;
        targets[row] = own->edge.target;
        types[row] = own->edge.type;
        cutoffs[row] = (uint64_t)own->edge.time + 1;
        is_cut &= own->edge.time < INT64_MAX;
    }
    const pt_request request = {.query = &pt_neighbors_query,
                                .rows = count,
                                .arguments = {[PT_ARG_KEYS] = sources,
                                              [PT_ARG_OTHERS] = targets,
                                              [PT_ARG_TYPES] = types,
                                              [PT_ARG_CUTOFFS] = is_cut ? cutoffs : NULL},
                                .choice = is_cut ? PT_TAKE_LATEST : PT_TAKE_STORED,
                                .details = PT_EDGE_DETAILS,
                                .edge_splits = PT_BIT(split),
                                .group_count = 1,
                                .groups = &(pt_edge_group){.fanout = is_cut ? limit : PT_ALL}};
    return ask_beneath(self, &request, &self->reply);
}

/* Lists those of a split with the same ends, type, time and weight. The other direction would meet the same.
 * A pair may have met very often, so it is asked for more edges only while all so far have the wanted time.
 */
static pontis_error *list_stored_twins(opener *self, pt_split split) {
    const pt_overlay *overlay = self->overlay;
    const size_t rows = pt_update_row_count(self->batch, PT_ADD_EDGES);
    size_t *numbers = pt_arena_alloc(&self->memory, rows, sizeof *numbers), count = 0;
    if (!numbers) return pt_out_of_memory();
    for (size_t number = 0; number < 2 * rows; number += 2) {
        const pt_overlaid_edge *own = &overlay->edges[number];
        if (own->edge.split == split && is_undirected(self, &own->edge) &&
            PT_MAX(own->source, own->edge.target) < overlay->first[PT_NODES])
            numbers[count++] = number;
    }
    pontis_error *err = NULL;
    for (uint64_t limit = 2; !err && count; limit *= 16) {
        err = ask_for_pairs(self, numbers, count, split, limit);
        const pt_reply *found = &self->reply;
        const uint64_t *offsets = pt_reply_offsets(found), *handles = pt_reply_array(found, PT_ARRAY_EDGES),
                       *degrees = pt_reply_array(found, PT_ARRAY_DEGREES);
        const int64_t *times = pt_reply_array(found, PT_ARRAY_TIMES);
        const float *weights = pt_reply_array(found, PT_ARRAY_WEIGHTS);
        count = 0;
        for (size_t row = 0; !err && row < found->rows; row++) {
            const pt_edge *own = &overlay->edges[numbers[row]].edge;
            const uint64_t end = offsets[row + 1];
            const bool may_have_more =
                end - offsets[row] == limit && degrees[row] > limit && times[end - 1] == own->time;
            if (may_have_more) numbers[count++] = numbers[row];
            for (uint64_t i = offsets[row]; !err && !may_have_more && i < end; i++)
                if (times[i] == own->time && weights[i] == own->weight)
                    err = pt_buffer_append(&self->twins, &(twin){numbers[row], handles[i]}, sizeof(twin));
        }
    }
    return err;
}

/* Drops the listed twins that differ in a column. */
static pontis_error *compare_stored_cells(opener *self, uint32_t column) {
    twin *twins = self->twins.data;
    const size_t count = self->twins.size / sizeof *twins;
    uint64_t *handles = pt_arena_alloc(&self->memory, count, sizeof *handles);
    if (!handles) return pt_out_of_memory();
    pt_request request = {.query = &pt_edge_features_query,
                          .arguments = {handles},
                          .feature = self->schema->columns[column].name};
    for (size_t i = 0; i < count; i++)
        if (is_column_of(self, column, &self->overlay->edges[twins[i].number].edge))
            handles[request.rows++] = twins[i].handle;
    pontis_error *err = request.rows ? ask_beneath(self, &request, &self->reply) : NULL;
    if (err || !request.rows) return err;
    const uint64_t *offsets = pt_reply_offsets(&self->reply);
    const uint8_t *status = pt_reply_array(&self->reply, PT_ARRAY_STATUS);
    const char *values = pt_reply_array(&self->reply, PT_ARRAY_VALUES);
    size_t kept = 0;
    for (size_t i = 0, row = 0; i < count; i++) {
        bool is_equal = true;
        if (is_column_of(self, column, &self->overlay->edges[twins[i].number].edge)) {
            const pt_update_cell cell = edge_cell(self, column, twins[i].number);
            const char *stored = values + offsets[row] * self->reply.shape.value_size;
            is_equal = pt_cell_holds(self->schema, &cell, status[row] == PT_ROW_OK ? stored : NULL,
                                     offsets[row + 1] - offsets[row]);
            row++;
        }
        if (is_equal) twins[kept++] = twins[i];
    }
    self->twins.size = kept * sizeof *twins;
    return NULL;
}

static pontis_error *drop_stored_twins(opener *self) {
    pontis_error *err = NULL;
    for (pt_split split = PT_TRAIN; !err && split < PT_SPLITS; split++) err = list_stored_twins(self, split);
    for (uint32_t c = 0; !err && self->twins.size && c < self->schema->column_count; c++)
        if (self->schema->columns[c].entity == PT_EDGES) err = compare_stored_cells(self, c);
    const twin *twins = self->twins.data;
    for (size_t i = 0; !err && i < self->twins.size / sizeof *twins; i++) {
        self->overlay->edges[twins[i].number].edge.handle = twins[i].handle;
        self->overlay->edges[twins[i].number + 1].edge.handle = PT_NO_NODE;
    }
    return err;
}

static bool are_twins(const opener *self, size_t number, size_t other) {
    const pt_edge *a = &self->overlay->edges[number].edge, *b = &self->overlay->edges[other].edge;
    bool equal = self->overlay->edges[number].source == self->overlay->edges[other].source &&
                 a->target == b->target && a->type == b->type && a->split == b->split && a->time == b->time &&
                 a->weight == b->weight;
    for (uint32_t c = 0; equal && c < self->schema->column_count; c++) {
        if (!is_column_of(self, c, a)) continue;
        const pt_update_cell cell = edge_cell(self, c, number), others = edge_cell(self, c, other);
        equal = pt_cell_holds(self->schema, &cell, others.values, others.count);
    }
    return equal;
}

/* The same for twins. */
static uint64_t hash_edge(const opener *self, size_t number) {
    const pt_overlaid_edge *own = &self->overlay->edges[number];
    const uint64_t facts[] = {own->source, own->edge.target, (uint64_t)own->edge.time, own->edge.type,
                              own->edge.split};
    uint64_t hash = XXH3_64bits_withSeed(&own->edge.weight, sizeof(float), XXH3_64bits(facts, sizeof facts));
    for (uint32_t c = 0; c < self->schema->column_count; c++) {
        if (!is_column_of(self, c, &own->edge)) continue;
        const pt_update_cell cell = edge_cell(self, c, number);
        hash = pt_mix(hash + 1);
        if (cell.values) hash = XXH3_64bits_withSeed(cell.values, pt_cell_bytes(self->schema, &cell), hash);
    }
    return hash & PT_KEY_MASK;
}

/* Gives an edge the handle of an earlier twin in the batch, if there is one. */
static pontis_error *drop_own_twin(opener *self, uint32_t number) {
    const pt_edge_link own = {{.key = hash_edge(self, number)}, number},
                       *link = pt_stamped_find(&self->by_hash, sizeof own, own.head.key, PT_NEVER);
    while (link && !are_twins(self, number, link->number))
        link = pt_stamped_earlier(&self->by_hash, sizeof own, link);
    if (!link) return push(self, &self->by_hash, &own, sizeof own);
    self->overlay->edges[number].edge.handle = self->overlay->first[PT_EDGES] + link->number;
    return NULL;
}

static pontis_error *link_edge(opener *self, uint32_t number) {
    pt_overlay *overlay = self->overlay;
    const uint64_t source = overlay->edges[number].source, handle = overlay->first[PT_EDGES] + number;
    const pt_edge *edge = &overlay->edges[number].edge;
    pontis_error *err =
        edge->handle == handle && is_undirected(self, edge) ? drop_own_twin(self, number) : NULL;
    if (err || edge->handle != handle) return err;
    ++*count_of(self, PT_EDGES, edge->type, edge->split);
    const pt_edge_link by_source = {{.key = source}, number},
                       by_pair = {{.key = pt_pair_key(source, edge->target)}, number};
    err = push(self, &overlay->by_source, &by_source, sizeof by_source);
    return err ? err : push(self, &overlay->by_pair, &by_pair, sizeof by_pair);
}

static pontis_error *add_edges(opener *self) {
    const size_t rows = pt_update_row_count(self->batch, PT_ADD_EDGES);
    pontis_error *err = NULL;
    for (size_t r = 0; !err && r < rows; r++) err = read_edges(self, r);
    if (!err) err = drop_stored_twins(self);
    for (size_t number = 0; !err && number < 2 * rows; number++) err = link_edge(self, (uint32_t)number);
    return err;
}

static pontis_error *fill(pontis_graph *graph, pt_update_batch *batch) {
    pt_overlay *overlay = graph->overlay;
    const pt_schema *schema = &overlay->beneath->manifest->schema;
    opener self = {
        .graph = graph,
        .overlay = overlay,
        .schema = schema,
        .batch = batch,
        .encoder = {.schema = schema, .batch = batch, .number_class = number_class, .context = &self}};
    pontis_error *err = make_manifest(&self);
    if (!err) err = find_ids(&self);
    if (!err) err = describe_found_nodes(&self);
    if (!err) err = pt_update_plan_found(graph->manifest, overlay->first[PT_NODES], batch, &overlay->plan);
    if (!err) err = put_nodes(&self);
    if (!err) err = add_edges(&self);
    if (!err) err = name_classes(&self);
    pt_cell_encoder_free(&self.encoder);
    pt_router_free(&self.router);
    pt_reply_free(&self.reply);
    pt_reply_free(&self.found_nodes);
    pt_arena_free(&self.memory);
    pt_buffer_free(&self.text);
    pt_buffer_free(&self.twins);
    return err;
}

pontis_error *pt_overlay_open(pontis_graph *graph, pt_update_batch *batch, pontis_graph **out) {
    *out = NULL;
    pontis_error *err = pt_graph_check(graph);
    if (err) return err;
    if (batch->merge_edges || batch->tables[PT_REMOVE_EDGES].size || batch->tables[PT_REMOVE_NODES].size)
        return PT_ERROR(PT_EUNSUPPORTED, "an overlay cannot remove nodes or edges, or merge edges");
    pontis_graph *opened = malloc(sizeof *opened);
    pt_overlay *overlay = malloc(sizeof *overlay);
    pt_manifest *manifest = malloc(sizeof *manifest);
    if (!opened || !overlay || !manifest) {
        free(opened);
        free(overlay);
        free(manifest);
        return pt_out_of_memory();
    }
    *manifest = pt_manifest_borrow(graph->manifest, graph->manifest->version);
    *overlay = (pt_overlay){.beneath = pt_graph_share(graph),
                            .depth = graph->overlay ? graph->overlay->depth + 1 : 0,
                            .manifest = manifest};
    *opened = (pontis_graph){.built = graph->built,
                             .users = 1,
                             .manifest = manifest,
                             .pool = graph->pool,
                             .opener = graph->opener,
                             .shard_count = graph->shard_count,
                             .overlay = overlay};
    for (pt_split split = PT_TRAIN; split < PT_SPLITS; split++)
        opened->latest_times[split] = pt_latest_added_time(graph, (pontis_split)split);
    err = fill(opened, batch);
    if (err)
        pontis_graph_close(opened);
    else
        *out = opened;
    return err;
}

void pt_overlay_free(pt_overlay *overlay) {
    if (!overlay) return;
    pt_update_plan_free(&overlay->plan);
    pt_slab_free(&overlay->memory);
    free(overlay);
}

uint64_t pt_overlay_edge(const pontis_graph *overlay, size_t row) {
    return overlay->overlay->edges[2 * row].edge.handle;
}

int64_t pt_latest_added_time(const pontis_graph *graph, pontis_split split) {
    int64_t latest = PT_NO_TIME;
    for (pt_split one = PT_TRAIN; graph != graph->built && one < PT_SPLITS; one++)
        if (split == PONTIS_SPLIT_ANY || (pt_split)split == one)
            latest = PT_MAX(latest, graph->latest_times[one]);
    return latest;
}
