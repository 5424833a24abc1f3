#include "tools/partition/tables/table.h"

#include "common/base/stop.h"
#include "tools/partition/schema/cell.h"

#define FEW 20 /* bad rows are few if they are at most one in this many */

typedef struct {
    pt_table *table;
    pt_table_pass pass;
    pt_progress progress;
    _Atomic uint64_t rows, ragged_rows, comments;
    pthread_mutex_t lock; /* for the rest */
    pt_csv csv;
    uint64_t reported;
    pontis_error *failure;
    _Atomic uint64_t failed_at; /* its chunk, or in a store its origin; UINT64_MAX without one */
} pass_state;

pt_shown pt_table_column(const pt_table *table, size_t field) {
    pt_shown shown;
    const char *name = field < table->fields.count ? table->fields.at[field].feature.name : "";
    if (table->store || table->plan.generated)
        snprintf(shown.text, sizeof shown.text, "column %.100s", name);
    else
        snprintf(shown.text, sizeof shown.text, "column %zu%s%.100s%s", field + 1, *name ? " (" : "", name,
                 *name ? ")" : "");
    return shown;
}

pt_place pt_table_scope(const pt_table *table) {
    const pt_partition_settings *settings = table->settings;
    pt_place scope = {""};
    if (table->file->among_others ||
        settings->nodes.count + settings->edges.count + settings->triples.count > 1)
        snprintf(scope.text, sizeof scope.text, "%.1000s=",
                 table->file->among_others || !table->plan.path ? table->file->name : table->plan.path);
    return scope;
}

pontis_error *pt_table_open_file(const pt_table *table, pt_csv *out) {
    const pt_partition_settings *settings = table->settings;
    pontis_error *err = pt_csv_open(table->file, table->plan.generated ? NULL : settings->encoding, out);
    out->dialect.no_quotes = settings->no_quotes;
    out->dialect.backslash_escapes = settings->backslash_escapes;
    return err;
}

/* At the table's first line. */
static pontis_error *open_rows(const pt_table *table, pt_csv *out) {
    pontis_error *err = pt_table_open_file(table, out);
    for (pt_string_view line = {"", 0}; !err && line.text && out->line < table->first_line;) {
        err = pt_csv_peek_line(out, &line);
        if (!err) pt_csv_pass_line(out, line);
    }
    out->dialect = table->dialect;
    return err;
}

/* Puts each vector's numbers into one cell. Only a label may lack some and have others. */
static pontis_error *gather_vectors(const pt_table *table, pt_table_row *row, pt_buffer *text) {
    size_t bytes = 0;
    for (size_t f = 0; f < table->fields.count; f++) bytes += row->cells[f].length + sizeof "nan";
    pontis_error *err = pt_buffer_reserve(text, bytes, 1);
    char *at = text->data;
    for (size_t f = 0; !err && f < table->fields.count; f++) {
        const pt_field *field = &table->fields.at[f];
        const char *start = at;
        size_t empty = PT_NO_FIELD, present = 0;
        for (size_t i = 0; i < field->part_count; i++) {
            pt_string_view part = row->cells[field->parts[i]];
            const bool is_missing = !part.length || pt_is_na(part);
            if (is_missing) {
                empty = PT_MIN(empty, field->parts[i]);
                part = pt_string_view_of("nan");
            }
            present += !is_missing;
            at = mempcpy(at, part.text, part.length);
            *at++ = ' ';
        }
        if (field->parts) row->cells[f] = (pt_string_view){start, present ? (size_t)(at - start) - 1 : 0};
        if (!present || empty == PT_NO_FIELD || field->role == PT_ROLE_LABEL) continue;
        row->field = empty;
        err = PT_ERROR(PT_EDATA,
                       "this number of the vector %s is missing, and others are not: leave the "
                       "columns apart, or fill it in",
                       field->feature.name);
    }
    return err;
}

static pontis_error *place_fault(const pt_table *table, const pt_table_row *row, pontis_error *err) {
    const pt_shown column = pt_table_column(table, row->field);
    const pt_place place = pt_builder_place(table->builder, pt_cell_origin(row, row->field));
    if (!table->store) return pt_error_prefix(err, "%s, %s", place.text, column.text);
    /* One line of a stored table's file may hold any number of rows. */
    const pt_shown id = pt_show(row->cells[pt_table_id_field(table, 0)]);
    if (table->plan.entity == PT_NODES)
        return pt_error_prefix(err, "%s, node %s, %s", place.text, id.text, column.text);
    return pt_error_prefix(err, "%s, edge %s to %s, %s", place.text, id.text,
                           pt_show(row->cells[pt_table_id_field(table, 1)]).text, column.text);
}

/* Gives a row to the pass, unless `err` is its fault already. Places any fault, and skips it if that is asked
 * for. */
static pontis_error *deliver(const pass_state *job, size_t lane, pt_table_row *row, pt_buffer *scratch,
                             pontis_error *err) {
    const pt_table *table = job->table;
    if (!err && table->fields.has_vectors) err = gather_vectors(table, row, scratch);
    if (!err) err = job->pass.row(job->pass.context, lane, row);
    if (!err || row->field == PT_NO_FIELD) return err;
    if (!table->settings->build.skip_bad_rows) return place_fault(table, row, err);
    if (job->pass.is_preliminary && err->code == PT_EDATA) {
        pt_error_free(err);
        return NULL;
    }
    return pt_builder_bad_row(table->builder, row->origin, place_fault(table, row, err));
}

/* Files that were joined have their header again, perhaps after a byte order mark. */
static bool repeats_header(const pt_table *table, const pt_string_view *cells) {
    if (!table->has_header || table->fields.count < 2) return false;
    for (size_t f = table->fields.count; f--;) {
        pt_scanner text = pt_scan(cells[f]);
        const char *name = table->fields.at[f].heading;
        if (!f) pt_skip_text(&text, PT_BYTE_ORDER_MARK);
        if (!f && pt_scan_rest(text).length > strlen(name)) pt_skip(&text, '#');
        const pt_string_view cell = pt_scan_rest(text);
        if ((cell.length && (cell.text[0] | ' ') != (name[0] | ' ')) || !pt_string_view_is(cell, name))
            return false;
    }
    return true;
}

static pontis_error *check_shape(const pt_table *table, size_t cell_count, pt_table_row *row) {
    if (table->fields.open_ended ? cell_count + 1 < table->fields.count : cell_count != table->fields.count) {
        row->field = PT_MIN(cell_count, table->fields.count);
        return PT_ERROR(PT_EDATA, "the row has %zu cell%s, and the table %zu column%s", cell_count,
                        cell_count == 1 ? "" : "s", table->fields.count, table->fields.count == 1 ? "" : "s");
    }
    for (size_t f = 0; table->fields.has_unnamed && f < PT_MIN(cell_count, table->fields.count); f++) {
        if (!table->fields.at[f].must_be_empty || !row->cells[f].length) continue;
        row->field = f;
        return PT_ERROR(PT_EDATA, "%s is in a column that has no name: name it, or add --column :skip",
                        pt_show(row->cells[f]).text);
    }
    return NULL;
}

/* Leaves the weight, which is 1 where the dict is empty, as the third cell. */
static pontis_error *read_attributes(const pt_table *table, pt_csv_chunk *chunk, pt_table_row *row) {
    if (chunk->cell_count < 3) return NULL;
    const pt_string_view last = row->cells[chunk->cell_count - 1];
    const pt_string_view all = {row->cells[2].text, (size_t)(last.text + last.length - row->cells[2].text)};
    pt_scanner text = pt_scan(all);
    const bool is_weight = pt_skip_text(&text, "{'weight': ") && text.end[-1] == '}' &&
                           !pt_string_view_has(pt_scan_rest(text), ':');
    chunk->cell_count = table->fields.count;
    row->cells[2] =
        is_weight ? (pt_string_view){text.at, (size_t)(text.end - text.at) - 1} : pt_string_view_of("1");
    if (is_weight ? table->fields.count == 3 : pt_string_view_is(all, "{}")) return NULL;
    row->field = 2;
    if (is_weight)
        return PT_ERROR(PT_EMISMATCH, "the first rows have no weights: add --columns %ssrc,dst,weight",
                        pt_table_scope(table).text);
    return PT_ERROR(PT_EMISMATCH,
                    "of networkx's attributes only a weight is read, and this row has %s: save the graph "
                    "with to_pandas_edgelist(G).to_csv(FILE, index=False)",
                    pt_show(all).text);
}

/* Makes one list of the cells from `first` on, in the place that they have. */
static pt_string_view join_cells(pt_csv_chunk *chunk, size_t first) {
    const pt_string_view *cells = chunk->cells.data;
    if (first == chunk->cell_count) return pt_string_view_of("");
    char *start = (char *)chunk->text.data + (cells[first].text - (char *)chunk->text.data),
         *at = start + cells[first].length;
    for (size_t i = first + 1; i < chunk->cell_count; i++) {
        if (!cells[i].length) continue;
        *at++ = ';';
        memmove(at, cells[i].text, cells[i].length);
        at += cells[i].length;
    }
    return (pt_string_view){start, (size_t)(at - start)};
}

/* A row of an adjacency list is an edge for each neighbour. */
static pontis_error *deliver_open_ended(const pass_state *job, pt_csv_chunk *chunk, size_t lane,
                                        pt_table_row *row, pt_buffer *scratch) {
    const pt_table *table = job->table;
    const size_t last = table->fields.count - 1;
    chunk->cells.size = chunk->cell_count * sizeof(pt_string_view); /* which is what growing keeps */
    pontis_error *err =
        pt_buffer_reserve(&chunk->cells, chunk->cell_count + table->fields.count, sizeof(pt_string_view));
    if (err) return err;
    row->cells = chunk->cells.data;
    if (table->fields.at[last].role != PT_ROLE_DST) {
        row->cells[last] = join_cells(chunk, last);
        return deliver(job, lane, row, scratch, NULL);
    }
    for (size_t i = last; !err && i < chunk->cell_count; i++) {
        if (!row->cells[i].length) continue;
        pt_table_row edge = *row;
        edge.cells = row->cells + chunk->cell_count; /* a pass may change its cells */
        memcpy(edge.cells, row->cells, last * sizeof(pt_string_view));
        edge.cells[last] = row->cells[i];
        err = deliver(job, lane, &edge, scratch, NULL);
        row->field = edge.field;
    }
    return err;
}

/* A spreadsheet's row of totals would pass for a node, with the sums as its features. */
static pontis_error *check_last_row(const pt_table *table, const pt_csv_chunk *chunk, pt_table_row *row) {
    const size_t field = pt_table_id_field(table, 0);
    const pt_string_view id = row->cells[field];
    if (!PT_IS_ONE_OF(id, "total", "totals", "grand total", "sum") || table->settings->ids == PT_IDS_TEXT)
        return NULL;
    for (size_t at = chunk->at; at < chunk->text.size; at++)
        if (!strchr(" \t\r\n,;", ((const char *)chunk->text.data)[at])) return NULL;
    row->field = field;
    return PT_ERROR(PT_EDATA,
                    "%s seems to head a row of totals: remove the row, or if it is an id, add --ids text",
                    pt_show(id).text);
}

pontis_error *pt_table_refuse_comment(const pt_table *table, uint64_t line) {
    const pt_place scope = pt_table_scope(table);
    return PT_ERROR(PT_EMISMATCH,
                    "%s, line %" PRIu64
                    " may be a comment or a row: say which with --comments %syes or --comments %sno",
                    table->file->name, line, scope.text, scope.text);
}

/* What a chunk held. After its first bad row the others are read too, to see whether such rows are few. */
typedef struct {
    uint64_t rows, bad, ragged;
    pontis_error *first_bad;
} row_counts;

static pontis_error *read_row(const pass_state *job, pt_csv_chunk *chunk, size_t lane, bool is_last,
                              pt_buffer *scratch, pontis_error *err, row_counts *counts) {
    const pt_table *table = job->table;
    pt_table_row row = {.cells = chunk->cells.data,
                        .origin = table->origin + chunk->row_line,
                        .field = err ? chunk->bad_cell : PT_NO_FIELD};
    if (!err && table->has_attributes) err = read_attributes(table, chunk, &row);
    if (!err) {
        err = check_shape(table, chunk->cell_count, &row);
        counts->ragged += err && chunk->cell_count != table->fields.count;
    }
    const bool is_whole = !err && chunk->cell_count >= table->fields.count;
    if (is_whole && repeats_header(table, row.cells)) return NULL;
    if (is_whole && is_last) err = check_last_row(table, chunk, &row);
    counts->rows++;
    err = !err && table->fields.open_ended ? deliver_open_ended(job, chunk, lane, &row, scratch)
                                           : deliver(job, lane, &row, scratch, err);
    if (!err || err->code != PT_EDATA || row.field == PT_NO_FIELD) return err;
    counts->bad++;
    counts->first_bad = pt_error_first(counts->first_bad, err);
    return NULL;
}

static pontis_error *refuse_shapes(const pt_table *table, const char *cause) {
    const bool edges = table->plan.entity == PT_EDGES;
    const pt_place scope = pt_table_scope(table);
    if (table->has_header)
        return PT_ERROR(
            PT_EMISMATCH,
            "%s. So many rows do not fit the header that --delimiter, or the quoting, may be wrong", cause);
    return PT_ERROR(
        PT_EMISMATCH,
        "%s. Many rows are like this. If each is a node and all its %s, add --columns '%s%s'; otherwise list "
        "every column with --columns, and pass over a first line that is no row with --skip_rows %s1",
        cause, edges ? "neighbours" : "classes", scope.text, edges ? "src,dst*" : "id,label*", scope.text);
}

static pontis_error *advise(const pt_table *table, row_counts counts) {
    const bool few = counts.bad * FEW <= counts.rows || (counts.bad == 1 && counts.rows > 3);
    if (few) return pt_with_advice(counts.first_bad, "--skip_bad_rows skips such rows");
    if (counts.ragged * 2 <= counts.bad) return counts.first_bad;
    pontis_error *err = refuse_shapes(table, counts.first_bad->message);
    pt_error_free(counts.first_bad);
    return err;
}

static pontis_error *read_chunk(pass_state *job, pt_csv_chunk *chunk, size_t lane, bool is_last,
                                pt_buffer *scratch) {
    const pt_table *table = job->table;
    chunk->columns = chunk->comments = chunk->ambiguous_line = 0;
    pontis_error *err = table->has_header && !chunk->number ? pt_csv_next_row(chunk) : NULL;
    err = pt_error_prefix(err, "%s, line %" PRIu64, table->file->name, table->first_line);
    chunk->columns = table->fields.open_ended ? PT_CSV_ANY_COLUMNS : table->fields.count;
    row_counts counts = {0};
    while (!err) {
        err = pt_csv_next_row(chunk);
        if (table->comments_may_be_rows && chunk->ambiguous_line) {
            err = pt_error_first(pt_table_refuse_comment(table, chunk->ambiguous_line), err);
            break;
        }
        if (!err && !chunk->cell_count) break;
        err = read_row(job, chunk, lane, is_last, scratch, err, &counts);
    }
    job->rows += counts.rows;
    job->ragged_rows += counts.ragged;
    job->comments += chunk->comments;
    if (counts.bad) return pt_error_first(err ? counts.first_bad : advise(table, counts), err);
    return err || !job->pass.chunk_ended ? err : job->pass.chunk_ended(job->pass.context, lane);
}

/* Keeps the earliest, under the lock. */
static void note_failure(pass_state *job, pontis_error *err, uint64_t at) {
    if (!err) return;
    const bool earliest = at < job->failed_at;
    job->failure = earliest ? pt_error_first(err, job->failure) : pt_error_first(job->failure, err);
    if (earliest) job->failed_at = at;
}

static bool take_chunk(pass_state *job, pt_csv_chunk *chunk) {
    if (!job->failure) note_failure(job, pt_check_stop(), job->csv.chunk_count);
    if (job->failure) return false;
    pontis_error *err = pt_csv_next_chunk(&job->csv, chunk);
    note_failure(job, err, chunk->number);
    pt_progress_add(&job->progress, job->csv.stream->position - job->reported, NULL);
    job->reported = job->csv.stream->position;
    return chunk->text.size > 0;
}

static void read_chunks(void *context, size_t lane, size_t thread) {
    (void)thread;
    pass_state *job = context;
    pt_csv_chunk chunk = {0};
    pt_buffer scratch = {0};
    pthread_mutex_lock(&job->lock);
    while (take_chunk(job, &chunk)) {
        const bool is_last = job->csv.ended;
        pthread_mutex_unlock(&job->lock);
        pontis_error *err = read_chunk(job, &chunk, lane, is_last, &scratch);
        pthread_mutex_lock(&job->lock);
        note_failure(job, err, chunk.number);
    }
    pthread_mutex_unlock(&job->lock);
    pt_buffer_free(&scratch);
    pt_csv_chunk_free(&chunk);
}

/* What only the count of all rows shows. */
static pontis_error *check_counts(const pass_state *job) {
    const pt_table *table = job->table;
    const pt_place scope = pt_table_scope(table);
    for (size_t i = 0; i < 2; i++) {
        const uint64_t edges = table->counted_rows[i];
        if (edges && (edges + 1 == job->rows || (table->may_list_both_ways && 2 * edges + 1 == job->rows)))
            return PT_ERROR(
                PT_EMISMATCH,
                "%s, line %" PRIu64 " may count the nodes and the %" PRIu64
                " edges below it: if so, add --skip_rows %s%" PRIu64 ", and if it is an edge, --header %sno",
                table->file->name, table->first_line, edges, scope.text, table->first_line, scope.text);
    }
    if (job->ragged_rows > 1 && job->ragged_rows * 2 > job->rows)
        return pt_error_prefix(
            refuse_shapes(table,
                          "most rows have another number of cells than the table, which is too many to skip"),
            "%s", table->file->name);
    if (job->pass.is_preliminary || !job->comments) return NULL;
    return pt_builder_note(table->builder, "%s: %s comment%s among the rows", table->file->name,
                           pt_count_text(job->comments).text, job->comments == 1 ? "" : "s");
}

static pontis_error *read_file(pass_state *job) {
    pt_pool *pool = pt_builder_pool(job->table->builder);
    char task[64];
    snprintf(task, sizeof task, "%s %s", job->pass.task, basename(job->table->file->name));
    job->failure = open_rows(job->table, &job->csv);
    if (!job->failure) {
        pt_progress_start(&job->progress, task, "bytes", job->csv.stream->size);
        pt_parallel_for(pool, pt_pool_threads(pool), read_chunks, job);
        pt_progress_finish(&job->progress);
    }
    pt_csv_close(&job->csv);
    return job->failure ? job->failure : check_counts(job);
}

/* From here on, the pass over a store. */
typedef struct {
    pass_state *job;
    size_t lane;
    pt_string_view *cells;
    pt_origin *origins;
    pt_buffer scratch;
    uint64_t joined, lone, added, linked;
} bucket_scan;

static pt_string_view id_of(pt_stored_row row) {
    pt_stored_cell cell = {0};
    pt_stored_row_next(&row, &cell);
    return cell.text;
}

/* Passes the row on, or only its fault. A fault that is not skipped waits to see if it is the earliest. */
static pontis_error *deliver_stored(bucket_scan *scan, pt_table_row *row, pontis_error *err) {
    pass_state *job = scan->job;
    err = deliver(job, scan->lane, row, &scan->scratch, err);
    if (!err || row->field == PT_NO_FIELD) return err;
    pthread_mutex_lock(&job->lock);
    note_failure(job, err, pt_cell_origin(row, row->field));
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

/* Why rows[at] cannot join those before it, with *field set; or NULL. */
static pontis_error *find_conflict(const bucket_scan *scan, const pt_stored_row *rows, size_t at,
                                   size_t *field) {
    const pt_table *table = scan->job->table;
    for (size_t i = 0; rows[at].role >= PT_JOIN_ROLES && i < at; i++) {
        if (rows[i].role != rows[at].role) continue;
        *field = table->fields.of_role[PT_ROLE_ID];
        return PT_ERROR(PT_EDATA, "the node is a duplicate of the one at %s",
                        pt_builder_place(table->builder, rows[i].origin).text);
    }
    pt_stored_row rest = rows[at];
    for (pt_stored_cell cell; at && pt_stored_row_next(&rest, &cell);) {
        const pt_string_view known = scan->cells[cell.column];
        if (!known.length || !cell.text.length || pt_same_text(known, cell.text)) continue;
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

/* Joins the rows of one id. The first that has a value gives it, and the others must agree. */
static pontis_error *read_group(bucket_scan *scan, const pt_stored_row *rows, size_t count) {
    const pt_table *table = scan->job->table;
    size_t taken[PT_JOIN_ROLES + 1] = {0};
    pontis_error *err = NULL;
    memset(scan->cells, 0, table->fields.count * sizeof *scan->cells);
    for (size_t i = 0; !err && i < count; i++) {
        pt_table_row row = {.cells = scan->cells, .origin = rows[i].origin};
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
            scan->origins[cell.column] = rows[i].origin;
        }
    }
    if (err) return err;
    pt_table_row row = {.cells = scan->cells, .origin = rows[0].origin, .field = pt_table_id_field(table, 0)};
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
    const pt_table_pass *pass = &scan->job->pass;
    pontis_error *err = NULL;
    for (size_t begin = 0, end = 0; !err && begin < count; begin = end) {
        for (end = begin + 1;
             rows[begin].role && end < count && pt_same_text(id_of(rows[begin]), id_of(rows[end]));)
            end++;
        if (rows[begin].origin < scan->job->failed_at) err = read_group(scan, rows + begin, end - begin);
    }
    pt_progress_add(&scan->job->progress, count, NULL);
    return err || !pass->chunk_ended ? err : pass->chunk_ended(pass->context, scan->lane);
}

static pontis_error *read_bucket(void *context, size_t bucket, size_t lane) {
    pass_state *job = context;
    pt_table *table = job->table;
    bucket_scan scan = {.job = job,
                        .lane = lane,
                        .cells = calloc(table->fields.count, sizeof(pt_string_view)),
                        .origins = calloc(table->fields.count, sizeof(pt_origin))};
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

pontis_error *pt_table_read(pt_table *table, pt_table_pass pass) {
    pass_state job = {
        .table = table, .pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER, .failed_at = UINT64_MAX};
    if (!table->store) return read_file(&job);
    table->joined_rows = table->lone_rows = table->added_rows = table->linked_rows = 0;
    pt_progress_start(&job.progress, pass.task, "rows", 0);
    pontis_error *err = pt_try_each(pt_builder_pool(table->builder), PT_ROW_BUCKETS, read_bucket, &job);
    pt_progress_finish(&job.progress);
    return pt_error_first(err, job.failure);
}
