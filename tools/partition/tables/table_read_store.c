/* A pass over a stored table. Rows of one id are joined as they are read. */
#include <stdlib.h>

#include "common/base/pool.h"
#include "common/cli/progress.h"
#include "tools/partition/tables/table.h"

typedef struct {
    pt_table *table;
    pt_table_pass pass;
    pt_progress progress;
    pthread_mutex_t lock;
    pontis_error *failure;
    _Atomic pt_origin failed_origin; /* rows do not come in the order of the files */
} reading;

typedef struct {
    reading *job;
    size_t lane;
    pt_string_view *cells;
    pt_origin *origins;
    pt_buffer scratch;
    uint64_t joined, lone, added, linked;
} bucket_reading;

static bool same_text(pt_string_view a, pt_string_view b) {
    return a.length == b.length && !memcmp(a.text, b.text, a.length);
}

static pt_string_view id_of(pt_stored_row row) {
    pt_stored_cell cell = {0};
    pt_stored_row_next(&row, &cell);
    return cell.text;
}

/* Passes the row on, or only its fault. A fault that is not skipped waits to see if it is the earliest. */
static pontis_error *deliver(bucket_reading *scan, pt_table_row *row, pontis_error *err) {
    reading *job = scan->job;
    err = pt_table_deliver(job->table, &job->pass, scan->lane, row, &scan->scratch, err);
    if (!err || row->field == PT_NO_FIELD) return err;
    const pt_origin origin = pt_cell_origin(row, row->field);
    pthread_mutex_lock(&job->lock);
    const bool earliest = origin < job->failed_origin;
    job->failure = earliest ? pt_error_first(err, job->failure) : pt_error_first(job->failure, err);
    if (earliest) job->failed_origin = origin;
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

/* Why rows[at] cannot join those before it, with *field set; or NULL. */
static pontis_error *find_clash(const bucket_reading *scan, const pt_stored_row *rows, size_t at,
                                size_t *field) {
    const pt_table *table = scan->job->table;
    for (size_t i = 0; rows[at].role >= PT_JOIN_ROLES && i < at; i++) {
        if (rows[i].role != rows[at].role) continue;
        *field = table->field_of[PT_ROLE_ID];
        return PT_ERROR(PT_EDATA, "the node is a duplicate of the one at %s",
                        pt_builder_place(table->builder, rows[i].origin).text);
    }
    pt_stored_row rest = rows[at];
    for (pt_stored_cell cell; at && pt_stored_row_next(&rest, &cell);) {
        const pt_string_view known = scan->cells[cell.column];
        if (!known.length || !cell.text.length || same_text(known, cell.text)) continue;
        *field = cell.column;
        return PT_ERROR(PT_EDATA, "%s differs from the %s at %s%s", pt_show(cell.text).text,
                        pt_show(known).text,
                        pt_builder_place(table->builder, scan->origins[cell.column]).text,
                        rows[at].role == PT_JOIN_ADDITION
                            ? ""
                            : "; if these are different nodes, give each table as --nodes TYPE=FILE");
    }
    return NULL;
}

static pontis_error *refuse(bucket_reading *scan, pt_origin origin, size_t field, pontis_error *err) {
    pt_table_row row = {scan->cells, origin, NULL, field};
    return deliver(scan, &row, err);
}

static pontis_error *read_group(bucket_reading *scan, const pt_stored_row *rows, size_t count) {
    const pt_table *table = scan->job->table;
    size_t taken[PT_JOIN_ROLES + 1] = {0};
    pontis_error *err = NULL;
    memset(scan->cells, 0, table->field_count * sizeof *scan->cells);
    for (size_t i = 0; !err && i < count; i++) {
        size_t field = PT_NO_FIELD;
        err = find_clash(scan, rows, i, &field);
        if (err) {
            err = refuse(scan, rows[i].origin, field, err);
            continue;
        }
        taken[PT_MIN(rows[i].role, PT_JOIN_ROLES)]++;
        pt_stored_row rest = rows[i];
        for (pt_stored_cell cell; pt_stored_row_next(&rest, &cell);) {
            if (scan->cells[cell.column].length) continue;
            scan->cells[cell.column] = cell.text;
            scan->origins[cell.column] = rows[i].origin;
        }
    }
    if (err) return err;
    if (taken[PT_JOIN_ADDITION] && !taken[PT_JOIN_ROLES])
        return refuse(scan, rows[0].origin, table->field_of[PT_ROLE_ID],
                      PT_ERROR(PT_EDATA, "no table of nodes has it"));
    scan->joined += taken[PT_JOIN_ROLES] > 1;
    scan->lone += taken[PT_JOIN_ROLES] == 1;
    scan->added += taken[PT_JOIN_MENTION] && !taken[PT_JOIN_ROLES];
    scan->linked += taken[PT_JOIN_MENTION] && taken[PT_JOIN_ROLES];
    pt_table_row row = {scan->cells, rows[0].origin, scan->origins, PT_NO_FIELD};
    return deliver(scan, &row, NULL);
}

static pontis_error *read_rows(void *context, const pt_stored_row *rows, size_t count) {
    bucket_reading *scan = context;
    const pt_table_pass *pass = &scan->job->pass;
    pontis_error *err = NULL;
    for (size_t begin = 0, end = 0; !err && begin < count; begin = end) {
        for (end = begin + 1;
             rows[begin].role && end < count && same_text(id_of(rows[begin]), id_of(rows[end]));)
            end++;
        if (rows[begin].origin < scan->job->failed_origin) err = read_group(scan, rows + begin, end - begin);
    }
    pt_progress_add(&scan->job->progress, count, NULL);
    return err || !pass->chunk_ended ? err : pass->chunk_ended(pass->context, scan->lane);
}

static pontis_error *read_bucket(void *context, size_t bucket, size_t lane) {
    reading *job = context;
    pt_table *table = job->table;
    bucket_reading scan = {job, lane, calloc(table->field_count, sizeof(pt_string_view)),
                           .origins = calloc(table->field_count, sizeof(pt_origin))};
    pontis_error *err = scan.cells && scan.origins ? pt_row_store_scan(table->store, bucket, read_rows, &scan)
                                                   : pt_out_of_memory();
    table->joined_rows += scan.joined;
    table->lone_rows += scan.lone;
    table->added_rows += scan.added;
    table->linked_rows += scan.linked;
    free(scan.cells);
    free(scan.origins);
    pt_buffer_free(&scan.scratch);
    return err;
}

pontis_error *pt_table_read_store(pt_table *table, pt_table_pass pass) {
    reading job = {
        .table = table, .pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER, .failed_origin = UINT64_MAX};
    table->joined_rows = table->lone_rows = table->added_rows = table->linked_rows = 0;
    pt_progress_start(&job.progress, pass.task, "rows", 0);
    pontis_error *err = pt_try_each(pt_builder_pool(table->builder), PT_ROW_BUCKETS, read_bucket, &job);
    pt_progress_finish(&job.progress);
    return pt_error_first(err, job.failure);
}
