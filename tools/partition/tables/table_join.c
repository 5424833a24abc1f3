/* Sorts the rows of an id space's tables by id, into one stored table that has the columns of all. That is
 * needed where tables have different columns, and where nodes are added or dropped by their ids. */
#include <stdlib.h>

#include "tools/partition/tables/table_set.h"

/* The joined table has a column for each of these roles that any table has, and then one for each feature. */
static const pt_role plain_roles[] = {PT_ROLE_ID, PT_ROLE_TYPE, PT_ROLE_WEIGHT, PT_ROLE_SPLIT};

/* Remembers the ends of edges that came lately, so that a hub is not stored once for each of its edges. */
#define RECENT_IDS ((size_t)1 << 16)

typedef struct {
    pt_buffer cells;
    XXH128_hash_t *recent;
} join_lane;

typedef struct {
    pt_table_set *set;
    uint32_t space;
    pt_table *joined;
    pt_buffer fields;
    size_t *column_of_feature;
    pt_names shapes; /* the sets of columns */
    join_lane *lanes;

    /* Of the table that is being read. */
    const pt_table *table;
    size_t *columns; /* of each field, or PT_NO_FIELD */
    uint32_t role;
} table_join;

/* Where the joined table keeps the number of the column for this field; NULL if it takes none. */
static size_t *column_for(table_join *job, const pt_table *table, size_t field) {
    const uint32_t feature = pt_table_set_feature(job->set, table, field);
    if (feature != PT_NO_NAME) return &job->column_of_feature[feature];
    for (size_t i = 0; i < PT_COUNT(plain_roles); i++)
        if (table->fields[field].role == plain_roles[i]) return &job->joined->field_of[plain_roles[i]];
    return NULL;
}

static pontis_error *add_column(table_join *job, size_t *column, pt_field field) {
    if (!column || *column != PT_NO_FIELD) return NULL;
    *column = job->joined->field_count++;
    pontis_error *err = pt_buffer_append(&job->fields, &field, sizeof field);
    if (field.role < PT_ROLE_FEATURE) job->joined->field_of[field.role] = *column;
    return err;
}

/* Also numbers the table's set of columns. */
static pontis_error *turn_to(table_join *job, const pt_table *table) {
    free(job->columns);
    job->table = table;
    job->columns = calloc(table->field_count, sizeof *job->columns);
    pt_buffer shape = {0};
    pontis_error *err = job->columns ? NULL : pt_out_of_memory();
    if (!err && table->plan.split)
        err = add_column(job, &job->joined->field_of[PT_ROLE_SPLIT],
                         (pt_field){.role = PT_ROLE_SPLIT, .feature.name = pt_role_names[PT_ROLE_SPLIT]});
    for (size_t f = 0; !err && f < table->field_count; f++) {
        size_t *column = column_for(job, table, f);
        err = add_column(job, column,
                         (pt_field){.role = table->fields[f].role, .feature = table->fields[f].feature});
        job->columns[f] = column ? *column : PT_NO_FIELD;
    }
    if (!err) err = pt_buffer_printf(&shape, "%d", table->plan.generated);
    for (size_t f = 0; !err && f < table->field_count; f++) {
        if (job->columns[f] == PT_NO_FIELD) continue;
        while (!err && shape.size <= job->columns[f] + 1) err = pt_buffer_append(&shape, "0", 1);
        if (!err) ((char *)shape.data)[job->columns[f] + 1] = '1';
    }
    job->role = PT_JOIN_ADDITION;
    if (!err && !table->plan.only_joins) {
        err = pt_names_add(&job->shapes, (pt_string_view){shape.data, shape.size}, &job->role);
        job->role += PT_JOIN_ROLES;
    }
    pt_buffer_free(&shape);
    return err;
}

static pontis_error *store_node(void *context, size_t lane, pt_table_row *row) {
    const table_join *job = context;
    const pt_table *table = job->table;
    const size_t id_field = row->field = table->field_of[PT_ROLE_ID];
    pt_id id;
    pontis_error *err = pt_table_set_read_id(job->set, &row->cells[id_field], job->space, &id);
    if (err) return err;
    row->field = PT_NO_FIELD;
    err = pt_buffer_reserve(&job->lanes[lane].cells, table->field_count + 1, sizeof(pt_stored_cell));
    if (err) return err;
    pt_stored_cell *cells = job->lanes[lane].cells.data;
    size_t count = 0;
    cells[count++] = (pt_stored_cell){(uint32_t)job->columns[id_field], row->cells[id_field]};
    for (size_t f = 0; f < table->field_count; f++)
        if (f != id_field && job->columns[f] != PT_NO_FIELD && row->cells[f].text)
            cells[count++] = (pt_stored_cell){(uint32_t)job->columns[f], row->cells[f]};
    if (table->plan.split)
        cells[count++] = (pt_stored_cell){(uint32_t)job->joined->field_of[PT_ROLE_SPLIT],
                                          pt_string_view_of(pt_split_names[table->plan.split])};
    return pt_row_store_add_by_id(job->joined->store, lane, row->origin, job->role, cells, count);
}

static pontis_error *store_ends(void *context, size_t lane, pt_table_row *row) {
    const table_join *job = context;
    pt_id ids[2];
    pontis_error *err = NULL;
    for (size_t end = 0; !err && end < 2; end++) {
        row->field = job->table->field_of[PT_ROLE_SRC + end];
        err = pt_table_set_read_id(job->set, &row->cells[row->field],
                                   pt_table_set_space(job->set, job->table, end), &ids[end]);
    }
    if (err) return err;
    row->field = PT_NO_FIELD;
    for (size_t end = 0; !err && end < 2; end++) {
        const pt_stored_cell cell = {(uint32_t)job->joined->field_of[PT_ROLE_ID],
                                     row->cells[job->table->field_of[PT_ROLE_SRC + end]]};
        const XXH128_hash_t hash = XXH3_128bits(cell.text.text, cell.text.length);
        XXH128_hash_t *recent = &job->lanes[lane].recent[hash.low64 % RECENT_IDS];
        if (ids[end].space != job->space || XXH128_isEqual(*recent, hash)) continue;
        *recent = hash;
        err = pt_row_store_add_by_id(job->joined->store, lane, row->origin, PT_JOIN_MENTION, &cell, 1);
    }
    return err;
}

static pontis_error *store_missing_nodes(table_join *job, size_t lanes) {
    size_t count = 0;
    pt_table **tables = pt_table_set_list(job->set, PT_EDGES, &count);
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < lanes; i++)
        if (!(job->lanes[i].recent = calloc(RECENT_IDS, sizeof(XXH128_hash_t)))) err = pt_out_of_memory();
    for (size_t i = 0; !err && i < count; i++) {
        bool may_name = false;
        for (size_t end = 0; end < 2; end++) {
            const uint32_t space = pt_table_set_space(job->set, tables[i], end);
            may_name |= space == job->space || space == PT_NO_NAME;
        }
        job->table = tables[i];
        if (may_name)
            err = pt_table_read(tables[i], (pt_table_pass){"listing ids of", true, job, store_ends, NULL});
    }
    return err;
}

static pontis_error *store_all(table_join *job, pt_table *const *tables, size_t count) {
    const size_t lanes = pt_pool_threads(pt_builder_pool(job->set->builder));
    pt_table *joined = job->joined;
    joined->fields = pt_arena_alloc(&joined->memory, joined->field_count, sizeof(pt_field));
    job->lanes = pt_arena_alloc(&job->set->memory, lanes, sizeof *job->lanes);
    if (!joined->fields || !job->lanes) return pt_out_of_memory();
    memcpy(joined->fields, job->fields.data, job->fields.size);
    pontis_error *err = pt_row_store_new(job->set->builder, &joined->store);
    for (size_t i = 0; !err && i < count; i++) {
        err = turn_to(job, tables[i]);
        if (!err) err = pt_table_read(tables[i], (pt_table_pass){"joining", false, job, store_node, NULL});
    }
    if (!err && job->set->settings->add_missing_nodes) err = store_missing_nodes(job, lanes);
    for (size_t i = 0; i < lanes; i++) {
        pt_buffer_free(&job->lanes[i].cells);
        free(job->lanes[i].recent);
    }
    return err ? err : pt_row_store_finish(joined->store);
}

/* Appends the space's tables to `out`, or their join. */
static pontis_error *join_space(pt_table_set *set, uint32_t space, pt_table *const *tables, size_t count,
                                pt_buffer *out) {
    const size_t features = set->feature_names[PT_NODES].count;
    table_join job = {set, space,
                      .column_of_feature = pt_arena_alloc(&set->memory, features, sizeof(size_t))};
    if (!job.column_of_feature) return pt_out_of_memory();
    pontis_error *err =
        pt_table_set_new_table(set, (pt_table_plan){PT_NODES, .type = tables[0]->plan.type}, &job.joined);
    if (err) return err;
    for (size_t i = 0; i < features; i++) job.column_of_feature[i] = PT_NO_FIELD;
    for (pt_role role = 0; role < PT_ROLE_FEATURE; role++) job.joined->field_of[role] = PT_NO_FIELD;
    bool is_needed = set->settings->build.skip_bad_rows || set->settings->add_missing_nodes;
    size_t columns_apart = 1; /* what the join has if the shapes share only the id */
    for (size_t i = 0; !err && i < count; i++) {
        const uint32_t known_shapes = job.shapes.count;
        err = turn_to(&job, tables[i]);
        for (size_t f = 0; !err && job.shapes.count > known_shapes && f < tables[i]->field_count; f++)
            columns_apart += job.columns[f] != PT_NO_FIELD && tables[i]->fields[f].role != PT_ROLE_ID;
        is_needed |= job.role != PT_JOIN_ROLES;
    }
    job.joined->has_unrelated_parts = job.shapes.count > 1 && job.joined->field_count >= columns_apart;
    if (!err && is_needed) err = store_all(&job, tables, count);
    if (!err)
        err = pt_buffer_append(out, (const void *)(is_needed ? &job.joined : tables),
                               (is_needed ? 1 : count) * sizeof(pt_table *));
    free(job.columns);
    pt_names_free(&job.shapes);
    pt_buffer_free(&job.fields);
    return err;
}

pontis_error *pt_table_set_join(pt_table_set *set) {
    size_t count = 0;
    pt_table **tables = pt_table_set_list(set, PT_NODES, &count);
    pt_buffer results = {0}, of_space = {0};
    pontis_error *err = NULL;
    for (uint32_t space = 0; !err && space < PT_MAX(set->id_spaces.count, 1); space++) {
        of_space.size = 0;
        for (size_t i = 0; !err && i < count; i++)
            if (pt_table_set_space(set, tables[i], 0) == space)
                err = pt_buffer_append(&of_space, (const void *)&tables[i], sizeof(pt_table *));
        if (!err && of_space.size)
            err = join_space(set, space, (pt_table **)of_space.data, of_space.size / sizeof(pt_table *),
                             &results);
    }
    pt_buffer_free(&of_space);
    pt_buffer_free(&set->tables[PT_NODES]);
    set->tables[PT_NODES] = results;
    return err;
}
