#include "tools/partition/tables/join.h"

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
        if (table->fields.at[field].role == plain_roles[i])
            return &job->joined->fields.of_role[plain_roles[i]];
    return NULL;
}

static void add_column(table_join *job, size_t *column, pt_role role, pt_feature feature) {
    pt_fields *joined = &job->joined->fields;
    if (!column || *column != PT_NO_FIELD) return;
    *column = joined->count++;
    joined->at[*column] = (pt_field){.role = role, .feature = feature};
    if (role < PT_ROLE_FEATURE) joined->of_role[role] = *column;
}

/* Adds the table's columns to the join. Its role is the number of its set of columns, which is found by
 * writing that set as a text of 0 and 1. */
static pontis_error *select_table(table_join *job, const pt_table *table) {
    free(job->columns);
    job->table = table;
    job->columns = calloc(table->fields.count, sizeof *job->columns);
    if (!job->columns) return pt_out_of_memory();
    if (table->plan.split)
        add_column(job, &job->joined->fields.of_role[PT_ROLE_SPLIT], PT_ROLE_SPLIT,
                   (pt_feature){.name = pt_role_names[PT_ROLE_SPLIT]});
    pt_buffer shape = {0};
    pontis_error *err = pt_buffer_printf(&shape, "%d", table->plan.generated);
    for (size_t f = 0; !err && f < table->fields.count; f++) {
        size_t *column = column_for(job, table, f);
        add_column(job, column, table->fields.at[f].role, table->fields.at[f].feature);
        job->columns[f] = column ? *column : PT_NO_FIELD;
        while (!err && column && shape.size <= *column + 1) err = pt_buffer_append(&shape, "0", 1);
        if (!err && column) ((char *)shape.data)[*column + 1] = '1';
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
    const size_t id_field = row->field = table->fields.of_role[PT_ROLE_ID];
    pt_id id;
    pontis_error *err = pt_table_set_read_id(job->set, row, job->space, false, &id);
    if (!err) err = pt_row_spell(row, id_field); /* so that it meets the same id from any table */
    if (err) return err;
    row->field = PT_NO_FIELD;
    err = pt_buffer_reserve(&job->lanes[lane].cells, table->fields.count + 1, sizeof(pt_stored_cell));
    if (err) return err;
    pt_stored_cell *cells = job->lanes[lane].cells.data;
    size_t count = 0;
    cells[count++] = (pt_stored_cell){(uint32_t)job->columns[id_field], row->cells[id_field], PT_VALUE_TEXT};
    for (size_t f = 0; f < table->fields.count; f++)
        if (f != id_field && job->columns[f] != PT_NO_FIELD && row->cells[f].text)
            cells[count++] =
                (pt_stored_cell){(uint32_t)job->columns[f], row->cells[f], pt_row_cell(row, f).type};
    if (table->plan.split)
        cells[count++] = (pt_stored_cell){.column = (uint32_t)job->joined->fields.of_role[PT_ROLE_SPLIT],
                                          .text = pt_string_view_of(pt_split_names[table->plan.split])};
    return pt_row_store_add_by_id(job->joined->store, lane, row->origin, job->role, cells, count);
}

static pontis_error *store_ends(void *context, size_t lane, pt_table_row *row) {
    const table_join *job = context;
    pt_id ids[2];
    pontis_error *err = NULL;
    for (size_t end = 0; !err && end < 2; end++) {
        row->field = job->table->fields.of_role[PT_ROLE_SRC + end];
        err = pt_table_set_read_id(job->set, row, pt_table_set_space(job->set, job->table, end),
                                   job->table->is_numbered[end], &ids[end]);
        if (!err) err = pt_row_spell(row, row->field);
    }
    if (err) return err;
    row->field = PT_NO_FIELD;
    for (size_t end = 0; !err && end < 2; end++) {
        const pt_stored_cell cell = {.column = (uint32_t)job->joined->fields.of_role[PT_ROLE_ID],
                                     .text = row->cells[job->table->fields.of_role[PT_ROLE_SRC + end]]};
        const XXH128_hash_t hash = XXH3_128bits(cell.text.text, cell.text.length);
        XXH128_hash_t *recent = &job->lanes[lane].recent[hash.low64 % RECENT_IDS];
        if (ids[end].space != job->space || XXH128_isEqual(*recent, hash)) continue;
        *recent = hash;
        err = pt_row_store_add_by_id(job->joined->store, lane, row->origin, PT_JOIN_MENTION, &cell, 1);
    }
    return err;
}

static pontis_error *store_missing_nodes(table_join *job, size_t lanes) {
    const pt_table_list tables = job->set->tables[PT_EDGES];
    const pt_table_pass pass = {
        .task = "listing ids of", .is_preliminary = true, .context = job, .row = store_ends};
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < lanes; i++)
        if (!(job->lanes[i].recent = calloc(RECENT_IDS, sizeof(XXH128_hash_t)))) err = pt_out_of_memory();
    for (size_t i = 0; !err && i < tables.count; i++) {
        bool may_name = false;
        for (size_t end = 0; end < 2; end++) {
            const uint32_t space = pt_table_set_space(job->set, tables.at[i], end);
            may_name |= space == job->space || space == PT_NO_NAME;
        }
        job->table = tables.at[i];
        if (may_name) err = pt_table_read(tables.at[i], pass);
    }
    return err;
}

static pontis_error *store_all(table_join *job, pt_table_list tables) {
    const size_t lanes = pt_pool_threads(pt_builder_pool(job->set->builder));
    pt_table *joined = job->joined;
    job->lanes = pt_arena_alloc(&job->set->memory, lanes, sizeof *job->lanes);
    if (!job->lanes) return pt_out_of_memory();
    pontis_error *err = pt_row_store_new(job->set->builder, &joined->store);
    for (size_t i = 0; !err && i < tables.count; i++) {
        err = select_table(job, tables.at[i]);
        if (!err)
            err = pt_table_read(tables.at[i],
                                (pt_table_pass){.task = "joining", .context = job, .row = store_node});
    }
    if (!err && job->set->settings->add_missing_nodes) err = store_missing_nodes(job, lanes);
    for (size_t i = 0; i < lanes; i++) {
        pt_buffer_free(&job->lanes[i].cells);
        free(job->lanes[i].recent);
    }
    return err ? err : pt_row_store_finish(joined->store);
}

/* Appends the space's tables to `out`, or their join. */
static pontis_error *join_space(pt_table_set *set, uint32_t space, pt_table_list tables, pt_table_list *out) {
    const size_t features = set->feature_names[PT_NODES].count;
    table_join job = {.set = set,
                      .space = space,
                      .column_of_feature = pt_arena_alloc(&set->memory, features, sizeof(size_t))};
    const pt_table_plan plan = {.entity = PT_NODES, .type = tables.at[0]->plan.type};
    pontis_error *err = pt_table_set_new_table(set, plan, &job.joined);
    if (err) return err;
    job.joined->is_join = true;
    job.joined->fields.at = pt_arena_alloc(&set->memory, PT_COUNT(plain_roles) + features, sizeof(pt_field));
    if (!job.column_of_feature || !job.joined->fields.at) return pt_out_of_memory();
    for (size_t i = 0; i < features; i++) job.column_of_feature[i] = PT_NO_FIELD;
    for (pt_role role = 0; role < PT_ROLE_FEATURE; role++) job.joined->fields.of_role[role] = PT_NO_FIELD;
    bool is_needed = set->settings->build.skip_bad_rows || set->settings->add_missing_nodes;
    size_t columns_apart = 1; /* what the join has if the shapes share only the id */
    for (size_t i = 0; !err && i < tables.count; i++) {
        const uint32_t known_shapes = job.shapes.count;
        err = select_table(&job, tables.at[i]);
        for (size_t f = 0; !err && job.shapes.count > known_shapes && f < tables.at[i]->fields.count; f++)
            columns_apart += job.columns[f] != PT_NO_FIELD && tables.at[i]->fields.at[f].role != PT_ROLE_ID;
        is_needed |= job.role != PT_JOIN_ROLES;
    }
    job.joined->has_unrelated_parts = job.shapes.count > 1 && job.joined->fields.count >= columns_apart;
    if (!err && is_needed) err = store_all(&job, tables);
    if (!err && is_needed) err = pt_table_list_add(out, job.joined);
    for (size_t i = 0; !err && !is_needed && i < tables.count; i++)
        err = pt_table_list_add(out, tables.at[i]);
    free(job.columns);
    pt_names_free(&job.shapes);
    return err;
}

pontis_error *pt_join_node_tables(pt_table_set *set) {
    const pt_table_list tables = set->tables[PT_NODES];
    pt_table_list of_space = {0};
    set->tables[PT_NODES] = (pt_table_list){0};
    pontis_error *err = NULL;
    for (uint32_t space = 0; !err && space < PT_MAX(set->id_spaces.count, 1); space++) {
        of_space.count = 0;
        for (size_t i = 0; !err && i < tables.count; i++)
            if (pt_table_set_space(set, tables.at[i], 0) == space)
                err = pt_table_list_add(&of_space, tables.at[i]);
        if (!err && of_space.count) err = join_space(set, space, of_space, &set->tables[PT_NODES]);
    }
    free((void *)of_space.at);
    free((void *)tables.at);
    return err;
}

pontis_error *pt_report_join(const pt_table *table) {
    const char *type = table->plan.type ? table->plan.type : pt_entity_names[PT_NODES];
    pontis_error *err = NULL;
    /* With a column of types, users and items are expected to have tables of their own. */
    if (table->has_unrelated_parts && !table->joined_rows && !pt_table_has(table, PT_ROLE_TYPE))
        return PT_ERROR(PT_EMISMATCH,
                        "the tables of the type %s share no id, so nothing is joined: spell the ids alike (7 "
                        "is not 007), or if these are different nodes, give each table as --nodes TYPE=FILE",
                        type);
    if (table->added_rows && table->lone_rows + table->joined_rows && !table->linked_rows)
        return PT_ERROR(PT_EMISMATCH,
                        "no edge has an end in the tables of the type %s, so --add_missing_nodes would add "
                        "every one: spell the ids alike (7 is not 007)",
                        type);
    if (table->joined_rows)
        err = pt_builder_note(
            table->builder, "joined by id: %s of the type %s are in several tables, and %s in one",
            pt_count_text(table->joined_rows).text, type, pt_count_text(table->lone_rows).text);
    if (!err && table->added_rows)
        err = pt_builder_note(table->builder, "%s of the type %s are in no table of nodes, and were added",
                              pt_count_text(table->added_rows).text, type);
    return err;
}
