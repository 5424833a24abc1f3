/* The pass over a row store, which joins the rows of one id as it meets them. */
#include "tools/partition/tables/pass.h"

typedef struct {
    pt_pass_lane local;
    pt_string_view *cells;
    pt_origin *origins;
    pt_value_type *types;
    uint64_t joined, lone, added, linked;
} bucket_scan;

static pt_string_view id_of(pt_stored_row row) {
    pt_stored_cell cell = {0};
    pt_stored_row_next(&row, &cell);
    return cell.text;
}

/* Passes the row on, or only its fault. A fault that is not skipped waits to see if it is the earliest. */
static pontis_error *deliver_stored(bucket_scan *scan, pt_table_row *row, pontis_error *err) {
    pt_pass_state *job = scan->local.job;
    err = pt_pass_deliver(&scan->local, row, err);
    if (!err || row->field == PT_NO_FIELD) return err;
    pthread_mutex_lock(&job->lock);
    pt_pass_fail(job, err, pt_cell_origin(row, row->field));
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

/* Why rows[at] cannot join those before it, with *field set; or NULL. */
static pontis_error *find_conflict(bucket_scan *scan, const pt_stored_row *rows, size_t at, size_t *field) {
    const pt_table *table = scan->local.job->table;
    for (size_t i = 0; rows[at].role >= PT_JOIN_ROLES && i < at; i++) {
        if (rows[i].role != rows[at].role) continue;
        *field = table->fields.of_role[PT_ROLE_ID];
        return PT_ERROR(PT_EDATA, "the node is a duplicate of the one at %s",
                        pt_builder_place(table->builder, rows[i].origin).text);
    }
    pt_stored_row rest = rows[at];
    for (pt_stored_cell cell; at && pt_stored_row_next(&rest, &cell);) {
        if (!scan->cells[cell.column].length || !cell.text.length) continue;
        const pt_string_view known = pt_spell_cell(
                                 (pt_typed_cell){scan->cells[cell.column], scan->types[cell.column]},
                                 &scan->local.texts),
                             found = pt_spell_cell((pt_typed_cell){cell.text, cell.type}, &scan->local.texts);
        if (!known.text || !found.text) return pt_out_of_memory();
        if (pt_same_text(known, found)) continue;
        *field = cell.column;
        return PT_ERROR(PT_EDATA, "%s differs from the %s at %s%s", pt_show(found).text, pt_show(known).text,
                        pt_builder_place(table->builder, scan->origins[cell.column]).text,
                        rows[at].role == PT_JOIN_ADDITION
                            ? ""
                            : "; if these are different nodes, give each table as --nodes TYPE=FILE");
    }
    return NULL;
}

/* Joins the rows of one id. The first that has a value gives it, and the others must agree. */
static pontis_error *read_group(bucket_scan *scan, const pt_stored_row *rows, size_t count) {
    const pt_table *table = scan->local.job->table;
    size_t taken[PT_JOIN_ROLES + 1] = {0};
    pontis_error *err = NULL;
    memset(scan->cells, 0, table->fields.count * sizeof *scan->cells);
    memset(scan->types, 0, table->fields.count * sizeof *scan->types);
    for (size_t i = 0; !err && i < count; i++) {
        pt_table_row row = {.cells = scan->cells, .types = scan->types, .origin = rows[i].origin};
        err = find_conflict(scan, rows, i, &row.field);
        if (err) {
            err = deliver_stored(scan, &row, err);
            continue;
        }
        taken[PT_MIN(rows[i].role, PT_JOIN_ROLES)]++;
        pt_stored_row rest = rows[i];
        for (pt_stored_cell cell; pt_stored_row_next(&rest, &cell);) {
            if (scan->cells[cell.column].length) continue;
            scan->cells[cell.column] = cell.text;
            scan->types[cell.column] = cell.type;
            scan->origins[cell.column] = rows[i].origin;
        }
    }
    if (err) return err;
    for (size_t f = 0; f < table->typed_columns; f++) /* a key that a row lacks is a null */
        if (!scan->cells[f].text) scan->cells[f].text = "", scan->origins[f] = rows[0].origin;
    pt_table_row row = {.cells = scan->cells,
                        .types = scan->types,
                        .origin = rows[0].origin,
                        .field = pt_table_id_field(table, 0)};
    if (taken[PT_JOIN_ADDITION] && !taken[PT_JOIN_ROLES])
        return deliver_stored(scan, &row, PT_ERROR(PT_EDATA, "no table of nodes has it"));
    scan->joined += taken[PT_JOIN_ROLES] > 1;
    scan->lone += taken[PT_JOIN_ROLES] == 1;
    scan->added += taken[PT_JOIN_MENTION] && !taken[PT_JOIN_ROLES];
    scan->linked += taken[PT_JOIN_MENTION] && taken[PT_JOIN_ROLES];
    row.origins = scan->origins;
    row.field = PT_NO_FIELD;
    return deliver_stored(scan, &row, NULL);
}

static pontis_error *read_rows(void *context, const pt_stored_row *rows, size_t count) {
    bucket_scan *scan = context;
    pontis_error *err = NULL;
    for (size_t begin = 0, end = 0; !err && begin < count; begin = end) {
        for (end = begin + 1;
             rows[begin].role && end < count && pt_same_text(id_of(rows[begin]), id_of(rows[end]));)
            end++;
        if (rows[begin].origin < scan->local.job->failed_at)
            err = read_group(scan, rows + begin, end - begin);
    }
    pt_progress_add(&scan->local.job->progress, count, NULL);
    return pt_pass_end_chunk(&scan->local, err);
}

static pontis_error *read_bucket(void *context, size_t bucket, size_t lane) {
    pt_pass_state *job = context;
    pt_table *table = job->table;
    bucket_scan scan = {.local = {.job = job, .lane = lane},
                        .types = calloc(table->fields.count, sizeof(pt_value_type)),
                        .cells = calloc(table->fields.count, sizeof(pt_string_view)),
                        .origins = calloc(table->fields.count, sizeof(pt_origin))};
    pontis_error *err = scan.cells && scan.types && scan.origins
                            ? pt_row_store_scan(table->store, bucket, read_rows, &scan)
                            : pt_out_of_memory();
    table->joined_rows += scan.joined;
    table->lone_rows += scan.lone;
    table->added_rows += scan.added;
    table->linked_rows += scan.linked;
    free(scan.cells);
    free(scan.origins);
    free(scan.types);
    pt_pass_lane_free(&scan.local);
    return err;
}

pontis_error *pt_read_stored_rows(pt_pass_state *job) {
    pt_table *table = job->table;
    table->joined_rows = table->lone_rows = table->added_rows = table->linked_rows = 0;
    pt_progress_start(&job->progress, job->pass.task, "rows", 0);
    pontis_error *err = pt_try_each(pt_builder_pool(table->builder), job->pass.is_glance ? 1 : PT_ROW_BUCKETS,
                                    read_bucket, job);
    pt_progress_finish(&job->progress);
    return pt_error_first(err, job->failure);
}
