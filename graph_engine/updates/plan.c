#include "graph_engine/updates/plan.h"

#include "graph_engine/updates/end_types.h"

#define ROWS_AHEAD 4

typedef struct {
    const pt_manifest *manifest;
    const pt_schema *schema;
    pt_update_batch *batch;
    pt_update_plan *plan;
    uint64_t first_added; /* the handle of the plan's first new node */
} planner;

static bool is_being_removed(const planner *self, uint64_t handle) {
    return pt_stamped_find(&self->plan->removed_nodes, sizeof(pt_stamped), handle, PT_NEVER) != NULL;
}

/* As the rows so far leave it. */
static uint64_t find(const planner *self, const pt_update_row *row, size_t end) {
    const pt_stamped_list *added = &self->plan->added_nodes;
    const pt_added_node *node = pt_added_node_find(self->schema, added, row->ids[end], PT_NEVER);
    if (node) return self->first_added + pt_stamped_index(added, sizeof *node, node);
    return is_being_removed(self, row->handles[end]) ? PT_NO_NODE : row->handles[end];
}

static uint32_t type_of(const planner *self, const pt_update_row *row) {
    const uint64_t handle = row->handles[0];
    if (handle < self->first_added) return row->found_type;
    return ((const pt_stamped *)pt_stamped_at(&self->plan->added_nodes, sizeof(pt_added_node),
                                              (uint32_t)(handle - self->first_added)))
        ->tag;
}

static pt_shown show_id(const planner *self, pt_id id) {
    char text[256];
    const bool is_typed = self->schema->id_space_per_type;
    const int used =
        snprintf(text, sizeof text, "%.100s%s", is_typed ? self->schema->types[PT_NODES][id.space].name : "",
                 is_typed ? ":" : "");
    if (id.length)
        snprintf(text + used, sizeof text - (size_t)used, "%.*s", (int)id.length, id.text);
    else
        snprintf(text + used, sizeof text - (size_t)used, "%" PRIu64, id.number);
    return pt_show(pt_string_view_of(text));
}

static pontis_error *refuse_unknown(const planner *self, pt_id id) {
    return PT_ERROR(PT_EDATA, "the graph has no node %s", show_id(self, id).text);
}

static pontis_error *add_node(planner *self, pt_id id, uint32_t type, uint64_t *handle) {
    if (self->schema->id_space_per_type) type = id.space;
    if (type == PT_NO_TYPE && self->schema->type_count[PT_NODES] == 1) type = 0;
    if (type == PT_NO_TYPE)
        return PT_ERROR(PT_EDATA, "the node %s is new, so it needs a row with its type",
                        show_id(self, id).text);
    pt_added_node node = {.head = {.key = pt_id_hash(id) & PT_KEY_MASK, .tag = (uint16_t)type},
                          .length = id.length,
                          .number = id.number};
    if (id.length) node.text = id.text;
    *handle = self->first_added + self->plan->added_nodes.count;
    return pt_stamped_push(&self->plan->added_nodes, &node, sizeof node, &self->plan->memory);
}

/* Gives the row its node's type. */
static pontis_error *require_own_type(const planner *self, pt_update_row *row) {
    const uint32_t given = row->type;
    row->type = type_of(self, row);
    if (given == PT_NO_TYPE || given == row->type) return NULL;
    const pt_type *types = self->schema->types[PT_NODES];
    return PT_ERROR(PT_EDATA, "the node %s has the type \"%s\", not \"%s\"", show_id(self, row->ids[0]).text,
                    types[row->type].name, types[given].name);
}

static pontis_error *check_cell(const pt_column *column, const pt_update_cell *cell) {
    if (cell->values && column->width && cell->count != column->width)
        return PT_ERROR(PT_EDATA, "it has %u values, and the column's width is %u", cell->count,
                        column->width);
    const bool is_multihot = column->label_kind == PT_LABEL_MULTIHOT;
    for (size_t i = 0; cell->values && column->kind == PT_DENSE && column->label_kind && i < cell->count;
         i++) {
        const float label = ((const float *)cell->values)[i];
        if (isnan(label) ? !is_multihot : is_multihot && label != 0 && label != 1)
            return PT_ERROR(PT_EDATA,
                            is_multihot ? "each label must be 0, 1 or null" : "null is not a number");
    }
    return NULL;
}

/* A missing value in a column that the type lacks says nothing, so it is dropped. */
static pontis_error *plan_cells(const planner *self, pt_entity entity, pt_update_row *row) {
    pt_update_cell *cells = (pt_update_cell *)self->batch->cells.data;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < row->cell_count; i++) {
        pt_update_cell cell = cells[row->first_cell + i];
        const char *name = self->schema->columns[cell.column].name;
        cell.column = pt_schema_column_of_type(self->schema, cell.column, row->type);
        if (cell.column == PT_ABSENT_COLUMN && !cell.values) continue;
        pontis_error *err = cell.column == PT_ABSENT_COLUMN
                                ? PT_ERROR(PT_EDATA, "the type \"%s\" has no such column",
                                           self->schema->types[entity][row->type].name)
                                : check_cell(&self->schema->columns[cell.column], &cell);
        if (err) return pt_error_prefix(err, "\"%s\"", name);
        cells[row->first_cell + kept++] = cell;
    }
    row->cell_count = kept;
    return NULL;
}

static pontis_error *plan_edge_removal(planner *self, pt_update_row *row) {
    for (size_t end = 0; end < 2; end++)
        if (row->handles[end] == PT_NO_NODE) return refuse_unknown(self, row->ids[end]);
    return NULL;
}

static pontis_error *plan_node_removal(planner *self, pt_update_row *row) {
    const uint64_t handle = row->handles[0];
    pontis_error *err =
        handle == PT_NO_NODE ? refuse_unknown(self, row->ids[0]) : require_own_type(self, row);
    if (err || is_being_removed(self, handle)) return err;
    self->plan->rewrites_nodes = true;
    const pt_stamped removal = {.key = handle};
    return pt_stamped_push(&self->plan->removed_nodes, &removal, sizeof removal, &self->plan->memory);
}

static pontis_error *plan_node(planner *self, pt_update_row *row) {
    row->handles[0] = find(self, row, 0);
    pontis_error *err =
        row->handles[0] == PT_NO_NODE ? add_node(self, row->ids[0], row->type, row->handles) : NULL;
    if (!err) err = require_own_type(self, row);
    if (!err) err = plan_cells(self, PT_NODES, row);
    self->plan->rewrites_nodes |= row->cell_count && row->handles[0] < self->first_added;
    return err;
}

static bool may_add(const pt_update_batch *batch, pt_id id) {
    return batch->add_missing_nodes || (batch->open_types && batch->open_types[id.space]);
}

static pontis_error *plan_edge(planner *self, pt_update_row *row) {
    if (row->type == PT_NO_TYPE) row->type = pt_default_edge_type(self->schema);
    if (row->type == PT_NO_TYPE)
        return PT_ERROR(PT_EDATA, "the graph has %u types of edges, so the row needs a type",
                        self->schema->type_count[PT_EDGES]);
    pontis_error *err = pt_check_end_types(self->manifest, row->type, row->ids);
    for (size_t end = 0; !err && end < 2; end++) {
        row->handles[end] = find(self, row, end);
        if (row->handles[end] == PT_NO_NODE)
            err = may_add(self->batch, row->ids[end])
                      ? add_node(self, row->ids[end], PT_NO_TYPE, &row->handles[end])
                      : refuse_unknown(self, row->ids[end]);
    }
    if (!row->split) row->split = PT_TRAIN;
    return err ? err : plan_cells(self, PT_EDGES, row);
}

pontis_error *pt_update_plan_found(const pt_manifest *manifest, uint64_t node_limit, pt_update_batch *batch,
                                   pt_update_plan *out) {
    static pontis_error *(*const steps[PT_UPDATE_TABLES])(planner *, pt_update_row *) = {
        plan_edge_removal, plan_node_removal, plan_node, plan_edge};
    *out = (pt_update_plan){0};
    planner self = {.manifest = manifest,
                    .schema = &manifest->schema,
                    .batch = batch,
                    .plan = out,
                    .first_added = node_limit};
    if (batch->merge_edges && !self.schema->weighted[PT_EDGES])
        return PT_ERROR(PT_EDATA, "merge_edges sums weights, and the graph's edges have none");
    for (pt_update_table table = 0; table < PT_UPDATE_TABLES; table++)
        for (size_t row = 0; row < pt_update_row_count(batch, table); row++) {
            pontis_error *err = steps[table](&self, pt_update_row_at(batch, table, row));
            if (err) return pt_error_prefix(err, "%s, row %zu", pt_update_table_names[table], row + 1);
        }
    return NULL;
}

static void prefetch_ids(const pt_manifest *manifest, const pt_partition *directories,
                         const pt_update_batch *batch, pt_update_table table, size_t row) {
    for (unsigned depth = 0; depth < PT_DIRECTORY_GUESSES; depth++) {
        const size_t later = row + (size_t)(PT_DIRECTORY_GUESSES - depth) * ROWS_AHEAD;
        for (size_t end = 0; end < 2 && later < pt_update_row_count(batch, table); end++) {
            const uint64_t hash = pt_id_hash(pt_update_row_at(batch, table, later)->ids[end]);
            pt_partition_prefetch_node(&directories[pt_directory_partition(hash, manifest->partition_count)],
                                       manifest, hash, depth);
        }
    }
}

pontis_error *pt_update_plan_make(pt_snapshot at, const pt_partition *directories, pt_update_batch *batch,
                                  pt_update_plan *out) {
    const pt_manifest *manifest = at.changes->manifest;
    for (pt_update_table table = 0; table < PT_UPDATE_TABLES; table++)
        for (size_t r = 0; r < pt_update_row_count(batch, table); r++) {
            const bool of_nodes = table == PT_REMOVE_NODES || table == PT_PUT_NODES;
            pt_update_row *row = pt_update_row_at(batch, table, r);
            prefetch_ids(manifest, directories, batch, table, r);
            for (size_t end = 0; end < (of_nodes ? 1 : 2); end++) {
                const uint32_t lister =
                    pt_directory_partition(pt_id_hash(row->ids[end]), manifest->partition_count);
                row->handles[end] = pt_snapshot_find_node(at, &directories[lister], row->ids[end]);
            }
            if (of_nodes && row->handles[0] != PT_NO_NODE)
                row->found_type = pt_changes_node_type(at.changes, row->handles[0]);
        }
    return pt_update_plan_found(manifest, pt_snapshot_node_limit(at), batch, out);
}

void pt_update_plan_free(pt_update_plan *plan) {
    pt_slab_free(&plan->memory);
}
