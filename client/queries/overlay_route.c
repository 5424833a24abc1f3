#include "client/queries/overlay_route.h"

#include "graph_engine/queries/features.h"

const pt_edge_link *pt_overlay_next_edge(const pt_overlay *overlay, uint64_t source, const uint64_t *target,
                                         const pt_edge_link *link) {
    const pt_stamped_list *list = target ? &overlay->by_pair : &overlay->by_source;
    link =
        link ? pt_stamped_earlier(list, sizeof *link, link)
             : pt_stamped_find(list, sizeof *link, target ? pt_pair_key(source, *target) : source, PT_NEVER);
    while (link && target &&
           (overlay->edges[link->number].source != source ||
            overlay->edges[link->number].edge.target != *target))
        link = pt_stamped_earlier(list, sizeof *link, link);
    return link;
}

static pontis_error *find_nodes(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                                pt_reply *reply) {
    const pt_stamped_list *added = &overlay->plan.added_nodes;
    pontis_error *err = pt_route(overlay->beneath, router, request, reply);
    uint64_t *nodes = pt_reply_array(reply, PT_ARRAY_NODES);
    for (size_t row = 0; !err && row < request->rows; row++) {
        const pt_added_node *node =
            pt_added_node_find(&overlay->manifest->schema, added, pt_request_id(request, row), PT_NEVER);
        if (!node) continue;
        nodes[row] = overlay->first[PT_NODES] + pt_stamped_index(added, sizeof *node, node);
        ((uint8_t *)pt_reply_array(reply, PT_ARRAY_STATUS))[row] = PT_ROW_OK;
    }
    return err;
}

/* A request by handles, each row of which is answered wholly here or wholly beneath. */
typedef struct lookup {
    const pt_overlay *overlay;
    const pt_request *request;
    pt_shape shape;
    pt_reply *reply;
    pontis_error *(*add_own_row)(struct lookup *self, uint64_t handle);
    size_t column; /* of features */
    pt_buffer scratch;
} lookup;

static pontis_error *add_id(lookup *self, uint64_t handle) {
    const pt_overlay *overlay = self->overlay;
    const pt_schema *schema = &overlay->manifest->schema;
    const pt_added_node *node = pt_stamped_at(&overlay->plan.added_nodes, sizeof *node,
                                              (uint32_t)(handle - overlay->first[PT_NODES]));
    pontis_error *err = pt_spell_id(schema, pt_added_node_id(schema, node), &self->scratch);
    return err ? err : pt_reply_add_row(self->reply, PT_ARRAY_VALUES, self->scratch.data, self->scratch.size);
}

/* Adds a row of one item, for which there is room, and gives the item. */
static size_t add_item(pt_reply *reply) {
    const size_t item = reply->rows++;
    pt_reply_offsets(reply)[item + 1] = item + 1;
    return item;
}

static pontis_error *add_node(lookup *self, uint64_t handle) {
    const pt_node *node = pt_overlay_node(self->overlay, handle);
    const size_t item = add_item(self->reply);
    ((uint32_t *)pt_reply_array(self->reply, PT_ARRAY_TYPES))[item] = node->type;
    ((uint8_t *)pt_reply_array(self->reply, PT_ARRAY_SPLITS))[item] = (uint8_t)node->split;
    ((float *)pt_reply_array(self->reply, PT_ARRAY_WEIGHTS))[item] = node->weight;
    return NULL;
}

static pontis_error *add_edge(lookup *self, uint64_t handle) {
    const pt_overlaid_edge *own = &self->overlay->edges[handle - self->overlay->first[PT_EDGES]];
    const size_t item = add_item(self->reply);
    ((uint64_t *)pt_reply_array(self->reply, PT_ARRAY_SOURCES))[item] = own->source;
    ((uint8_t *)pt_reply_array(self->reply, PT_ARRAY_SPLITS))[item] = own->edge.split;
    pt_put_edge(&own->edge, self->reply, item);
    return NULL;
}

static const pt_changed_cell *cell_of(const lookup *self, uint64_t handle) {
    if (self->request->query->keys == PT_KEYS_ARE_EDGES) handle -= self->overlay->first[PT_EDGES];
    return pt_stamped_find(&self->overlay->cells[self->column], sizeof(pt_changed_cell), handle, PT_NEVER);
}

/* Also sets the status of the row to come. */
static const void *values_of(const lookup *self, uint64_t handle, uint64_t *count) {
    const pt_changed_cell *cell = cell_of(self, handle);
    *count = cell ? cell->count : 0;
    if (cell && cell->values) return cell->values;
    ((uint8_t *)pt_reply_array(self->reply, PT_ARRAY_STATUS))[self->reply->rows] = PT_ROW_MISSING;
    return NULL;
}

static pontis_error *add_values(lookup *self, uint64_t handle) {
    uint64_t count = 0;
    const void *values = values_of(self, handle, &count);
    if (values || !self->shape.row_items)
        return pt_reply_add_row(self->reply, PT_ARRAY_VALUES, values, count);
    const pt_column *column = &self->overlay->manifest->schema.columns[self->column];
    pontis_error *err = pt_make_blank_row(column, self->shape.row_items, &self->scratch);
    return err ? err
               : pt_reply_add_row(self->reply, PT_ARRAY_VALUES, self->scratch.data, self->shape.row_items);
}

static pontis_error *add_address(lookup *self, uint64_t handle) {
    const void *values = values_of(self, handle, &(uint64_t){0});
    return pt_reply_add_row(self->reply, PT_ARRAY_VALUES, (const void *)&values, 1);
}

typedef struct {
    const pt_overlay *overlay;
    uint64_t key;
} own_subject;

static const void *own_cell(const void *context, size_t column, uint64_t *count) {
    const own_subject *subject = context;
    const pt_schema *schema = &subject->overlay->manifest->schema;
    const size_t first = pt_schema_columns_named(schema, PT_EDGES, schema->columns[column].name).numbers[0];
    const pt_changed_cell *cell =
        pt_stamped_find(&subject->overlay->cells[first], sizeof *cell, subject->key, PT_NEVER);
    *count = cell ? cell->count : 0;
    return cell ? cell->values : NULL;
}

bool pt_overlay_edge_meets(const pt_overlay *overlay, uint32_t number, pt_words condition) {
    const pt_edge *edge = &overlay->edges[number].edge;
    const pt_subject subject = {
        &overlay->manifest->schema,     edge->type, edge->split, edge->weight, edge->time, own_cell,
        &(own_subject){overlay, number}};
    return !condition.count || pt_subject_meets(&subject, pt_condition_root(condition));
}

static pontis_error *mark_own_rows(const lookup *self, bool *is_own, bool *has_own) {
    const pt_overlay *overlay = self->overlay;
    const pt_query *query = self->request->query;
    const uint64_t first = overlay->first[query->keys];
    for (size_t row = 0; row < self->request->rows; row++) {
        const uint64_t handle = self->request->arguments[PT_ARG_KEYS][row];
        is_own[row] = handle >= first || (query == &pt_nodes_query && pt_overlay_node(overlay, handle)) ||
                      (query == &pt_node_features_query && cell_of(self, handle));
        *has_own |= is_own[row];
        if (is_own[row] && query->keys == PT_KEYS_ARE_EDGES &&
            overlay->edges[handle - first].edge.handle != handle)
            return PT_ERROR(PT_ERANGE, "the overlay has no edge with the handle %" PRIu64 ", at position %zu",
                            handle, row);
    }
    return NULL;
}

static pontis_error *ask_beneath(const lookup *self, pt_router *router, const pt_request *request,
                                 pt_reply *reply) {
    const pontis_graph *beneath = self->overlay->beneath;
    if (self->add_own_row != add_address) return pt_route(beneath, router, request, reply);
    pt_shape shape = {0}; /* it may have fewer classes */
    pontis_error *err = pt_request_check(beneath->manifest, request, &shape);
    return err ? err : pt_route_locate(beneath, router, request, shape, reply);
}

static pontis_error *merge_rows(lookup *self, pt_router *router, const bool *is_own) {
    const pt_request *request = self->request;
    pt_reply *reply = self->reply, stored = {0};
    pt_buffer arguments[PT_ARGS] = {0};
    pt_request rest = {0};
    pontis_error *err = pt_request_without(request, is_own, arguments, &rest);
    if (!err) err = ask_beneath(self, router, &rest, &stored);
    if (!err) err = pt_reply_begin(reply, self->shape, request->rows);
    if (!err) err = pt_reply_reserve(reply, request->rows * self->shape.row_items);
    for (size_t copied = 0; !err && reply->rows < request->rows;) {
        size_t count = 0;
        while (copied + count < rest.rows && !is_own[reply->rows + count]) count++;
        err = count ? pt_reply_copy_rows(reply, &stored, copied, count)
                    : self->add_own_row(self, request->arguments[PT_ARG_KEYS][reply->rows]);
        copied += count;
    }
    for (pt_argument a = 0; a < PT_ARGS; a++) pt_buffer_free(&arguments[a]);
    pt_reply_free(&stored);
    return err;
}

static pontis_error *look_up(lookup self, pt_router *router) {
    const pt_request *request = self.request;
    bool *is_own = malloc(request->rows + 1), has_own = false;
    if (!is_own) return pt_out_of_memory();
    if (request->feature) self.column = pt_features_column(&self.overlay->manifest->schema, request);
    pontis_error *err = mark_own_rows(&self, is_own, &has_own);
    if (!err)
        err = has_own ? merge_rows(&self, router, is_own) : ask_beneath(&self, router, request, self.reply);
    pt_buffer_free(&self.scratch);
    free(is_own);
    return err;
}

pontis_error *pt_overlay_route(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                               pt_shape shape, pt_reply *reply) {
    const pt_query *query = request->query;
    if (query == &pt_find_nodes_query) return find_nodes(overlay, router, request, reply);
    if (query == &pt_neighbors_query || query == &pt_sum_neighbors_query)
        return pt_overlay_neighbors(overlay, router, request, shape, reply);
    lookup self = {.overlay = overlay, .request = request, .shape = shape, .reply = reply};
    if (query == &pt_node_ids_query) self.add_own_row = add_id;
    if (query == &pt_nodes_query) self.add_own_row = add_node;
    if (query == &pt_edges_query) self.add_own_row = add_edge;
    if (query == &pt_node_features_query || query == &pt_edge_features_query) self.add_own_row = add_values;
    return self.add_own_row ? look_up(self, router)
                            : PT_ERROR(PT_EUNSUPPORTED, "an overlay cannot answer %s", query->method);
}

pontis_error *pt_overlay_locate(const pt_overlay *overlay, pt_router *router, const pt_request *request,
                                pt_reply *reply) {
    const lookup self = {.overlay = overlay,
                         .request = request,
                         .shape = PT_ADDRESSES,
                         .reply = reply,
                         .add_own_row = add_address};
    return look_up(self, router);
}
