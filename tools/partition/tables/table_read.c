/* A pass over a table in a file: each thread takes the next chunk and splits it. */
#include "common/cli/program.h"
#include "common/cli/progress.h"
#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/cell_scan.h"
#include "tools/partition/tables/table.h"

#define FEW 20 /* bad rows are few if they are at most one in this many */

typedef struct {
    const pt_table *table;
    pt_table_pass pass;
    pt_progress progress;
    _Atomic uint64_t rows, misshapen_rows, comments;
    pthread_mutex_t lock; /* for the rest */
    pt_csv csv;
    uint64_t reported;
    pontis_error *failure;
    uint64_t failed_chunk;
} reading;

/* Puts each vector's numbers into one cell. Only a label may lack some and have others. */
static pontis_error *gather_vectors(const pt_table *table, pt_table_row *row, pt_buffer *text) {
    size_t room = 0;
    for (size_t f = 0; f < table->field_count; f++) room += row->cells[f].length + sizeof "nan";
    pontis_error *err = pt_buffer_reserve(text, room, 1);
    char *at = text->data;
    for (size_t f = 0; !err && f < table->field_count; f++) {
        const pt_field *field = &table->fields[f];
        const char *start = at;
        size_t empty = PT_NO_FIELD, present = 0;
        for (size_t i = 0; i < field->part_count; i++) {
            pt_string_view part = row->cells[field->parts[i]];
            const bool is_missing = !part.length || pt_is_missing_mark(part);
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
    err = pt_error_prefix(err, "%s", pt_table_column(table, row->field).text);
    const size_t *fields = table->field_of;
    pt_buffer who = {0};
    /* One line of a stored table's file may hold any number of rows. */
    if (table->store && table->plan.entity == PT_NODES)
        pt_error_free(pt_buffer_printf(&who, "node %s, ", pt_show(row->cells[fields[PT_ROLE_ID]]).text));
    else if (table->store)
        pt_error_free(pt_buffer_printf(&who, "edge %s to %s, ", pt_show(row->cells[fields[PT_ROLE_SRC]]).text,
                                       pt_show(row->cells[fields[PT_ROLE_DST]]).text));
    const pt_origin origin = table->store ? pt_cell_origin(row, row->field) : row->origin;
    pontis_error *placed = PT_ERROR(err->code, "%s, %s%s", pt_builder_place(table->builder, origin).text,
                                    who.data ? (char *)who.data : "", err->message);
    pt_buffer_free(&who);
    pt_error_free(err);
    return placed;
}

pontis_error *pt_table_deliver(const pt_table *table, const pt_table_pass *pass, size_t lane,
                               pt_table_row *row, pt_buffer *scratch, pontis_error *err) {
    if (!err && table->has_vectors) err = gather_vectors(table, row, scratch);
    if (!err) err = pass->row(pass->context, lane, row);
    if (!err || row->field == PT_NO_FIELD) return err;
    if (!table->settings->build.skip_bad_rows) return place_fault(table, row, err);
    if (pass->rehearsal && err->code == PT_EDATA) {
        pt_error_free(err);
        return NULL;
    }
    return pt_builder_bad_row(table->builder, row->origin, place_fault(table, row, err));
}

/* Files that were joined have their header again, perhaps after a byte order mark. */
static bool repeats_header(const pt_table *table, const pt_string_view *cells) {
    static const char mark[] = "\xef\xbb\xbf";
    if (!table->has_header || table->field_count < 2) return false;
    for (size_t f = table->field_count; f--;) {
        pt_string_view cell = cells[f];
        const char *name = table->fields[f].heading;
        if (!f && cell.length >= strlen(mark) && !memcmp(cell.text, mark, strlen(mark)))
            cell = (pt_string_view){cell.text + strlen(mark), cell.length - strlen(mark)};
        if (!f && cell.length > strlen(name) && cell.text[0] == '#')
            cell = (pt_string_view){cell.text + 1, cell.length - 1};
        if ((cell.length && (cell.text[0] | ' ') != (name[0] | ' ')) || !pt_string_view_is(cell, name))
            return false;
    }
    return true;
}

static pontis_error *check_shape(const pt_table *table, size_t cell_count, pt_table_row *row) {
    if (table->open_ended ? cell_count + 1 < table->field_count : cell_count != table->field_count) {
        row->field = PT_MIN(cell_count, table->field_count);
        return PT_ERROR(PT_EDATA, "the row has %zu cell%s, and the table %zu column%s", cell_count,
                        cell_count == 1 ? "" : "s", table->field_count, table->field_count == 1 ? "" : "s");
    }
    for (size_t f = 0; table->has_unnamed && f < PT_MIN(cell_count, table->field_count); f++) {
        if (!table->fields[f].must_be_empty || !row->cells[f].length) continue;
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
    chunk->cell_count = table->field_count;
    row->cells[2] =
        is_weight ? (pt_string_view){text.at, (size_t)(text.end - text.at) - 1} : pt_string_view_of("1");
    if (is_weight ? table->field_count == 3 : pt_string_view_is(all, "{}")) return NULL;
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
static pontis_error *deliver_open_ended(const reading *job, pt_csv_chunk *chunk, size_t lane,
                                        pt_table_row *row, pt_buffer *scratch) {
    const pt_table *table = job->table;
    const size_t last = table->field_count - 1;
    chunk->cells.size = chunk->cell_count * sizeof(pt_string_view); /* which is what growing keeps */
    pontis_error *err =
        pt_buffer_reserve(&chunk->cells, chunk->cell_count + table->field_count, sizeof(pt_string_view));
    if (err) return err;
    row->cells = chunk->cells.data;
    if (table->fields[last].role != PT_ROLE_DST) {
        row->cells[last] = join_cells(chunk, last);
        return pt_table_deliver(table, &job->pass, lane, row, scratch, NULL);
    }
    for (size_t i = last; !err && i < chunk->cell_count; i++) {
        if (!row->cells[i].length) continue;
        pt_table_row edge = *row;
        edge.cells = row->cells + chunk->cell_count; /* a pass may change its cells */
        memcpy(edge.cells, row->cells, last * sizeof(pt_string_view));
        edge.cells[last] = row->cells[i];
        err = pt_table_deliver(table, &job->pass, lane, &edge, scratch, NULL);
        row->field = edge.field;
    }
    return err;
}

/* As an id it would pass, and its sums for features. */
static pontis_error *check_last_row(const pt_table *table, const pt_csv_chunk *chunk, pt_table_row *row) {
    const bool of_nodes = table->plan.entity == PT_NODES;
    const size_t field = table->field_of[of_nodes ? PT_ROLE_ID : PT_ROLE_SRC];
    const pt_string_view id = row->cells[field];
    if (!(pt_string_view_is(id, "total") || pt_string_view_is(id, "totals") ||
          pt_string_view_is(id, "grand total") || pt_string_view_is(id, "sum")) ||
        table->settings->ids == PT_IDS_TEXT)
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
                    table->feed->name, line, scope.text, scope.text);
}

/* What a chunk held. After its first bad row the others are read too, to see whether such rows are few. */
typedef struct {
    uint64_t rows, bad, misshapen;
    pontis_error *first_bad;
} row_census;

static pontis_error *read_row(const reading *job, pt_csv_chunk *chunk, size_t lane, bool is_last,
                              pt_buffer *scratch, pontis_error *err, row_census *census) {
    const pt_table *table = job->table;
    pt_table_row row = {chunk->cells.data, table->origin + chunk->row_line, NULL,
                        err ? chunk->bad_cell : PT_NO_FIELD};
    if (!err && table->has_attributes) err = read_attributes(table, chunk, &row);
    if (!err) {
        err = check_shape(table, chunk->cell_count, &row);
        census->misshapen += err && chunk->cell_count != table->field_count;
    }
    const bool is_whole = !err && chunk->cell_count >= table->field_count;
    if (is_whole && repeats_header(table, row.cells)) return NULL;
    if (is_whole && is_last) err = check_last_row(table, chunk, &row);
    census->rows++;
    err = !err && table->open_ended ? deliver_open_ended(job, chunk, lane, &row, scratch)
                                    : pt_table_deliver(table, &job->pass, lane, &row, scratch, err);
    if (!err || err->code != PT_EDATA || row.field == PT_NO_FIELD) return err;
    census->bad++;
    census->first_bad = pt_error_first(census->first_bad, err);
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

static pontis_error *advise(const pt_table *table, row_census census) {
    const bool few = census.bad * FEW <= census.rows || (census.bad == 1 && census.rows > 3);
    if (!few && census.misshapen * 2 <= census.bad) return census.first_bad;
    pontis_error *err =
        few ? PT_ERROR(PT_EDATA, "%s; --skip_bad_rows skips such rows", census.first_bad->message)
            : refuse_shapes(table, census.first_bad->message);
    pt_error_free(census.first_bad);
    return err;
}

static pontis_error *read_chunk(reading *job, pt_csv_chunk *chunk, size_t lane, bool is_last,
                                pt_buffer *scratch) {
    const pt_table *table = job->table;
    chunk->columns = chunk->comments = chunk->doubtful_line = 0;
    pontis_error *err = table->has_header && !chunk->number ? pt_csv_next_row(chunk) : NULL;
    err = pt_error_prefix(err, "%s, line %" PRIu64, table->feed->name, table->first_line);
    chunk->columns = table->open_ended ? PT_CSV_ANY_COLUMNS : table->field_count;
    row_census census = {0};
    while (!err) {
        err = pt_csv_next_row(chunk);
        if (table->doubts_comments && chunk->doubtful_line) {
            err = pt_error_first(pt_table_refuse_comment(table, chunk->doubtful_line), err);
            break;
        }
        if (!err && !chunk->cell_count) break;
        err = read_row(job, chunk, lane, is_last, scratch, err, &census);
    }
    job->rows += census.rows;
    job->misshapen_rows += census.misshapen;
    job->comments += chunk->comments;
    if (census.bad) return pt_error_first(err ? census.first_bad : advise(table, census), err);
    return err || !job->pass.chunk_ended ? err : job->pass.chunk_ended(job->pass.context, lane);
}

/* Under the lock. */
static void note_failure(reading *job, pontis_error *err, uint64_t chunk) {
    if (!err) return;
    const bool earliest = !job->failure || chunk < job->failed_chunk;
    job->failure = earliest ? pt_error_first(err, job->failure) : pt_error_first(job->failure, err);
    if (earliest) job->failed_chunk = chunk;
}

static bool take_chunk(reading *job, pt_csv_chunk *chunk) {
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
    reading *job = context;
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
static pontis_error *review_counts(const reading *job) {
    const pt_table *table = job->table;
    const pt_place scope = pt_table_scope(table);
    for (size_t i = 0; i < 2; i++) {
        const uint64_t edges = table->counted_rows[i];
        if (edges && (edges + 1 == job->rows || (table->may_list_both_ways && 2 * edges + 1 == job->rows)))
            return PT_ERROR(
                PT_EMISMATCH,
                "%s, line %" PRIu64 " may count the nodes and the %" PRIu64
                " edges below it: if so, add --skip_rows %s%" PRIu64 ", and if it is an edge, --header %sno",
                table->feed->name, table->first_line, edges, scope.text, table->first_line, scope.text);
    }
    if (job->misshapen_rows > 1 && job->misshapen_rows * 2 > job->rows)
        return pt_error_prefix(
            refuse_shapes(table,
                          "most rows have another number of cells than the table, which is too many to skip"),
            "%s", table->feed->name);
    if (job->pass.rehearsal || !job->comments) return NULL;
    return pt_builder_note(table->builder, "%s: %s comment%s among the rows", table->feed->name,
                           pt_count_text(job->comments).text, job->comments == 1 ? "" : "s");
}

pontis_error *pt_table_read(pt_table *table, pt_table_pass pass) {
    if (table->store) return pt_table_read_store(table, pass);
    reading job = {.table = table, .pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER};
    pt_pool *pool = pt_builder_pool(table->builder);
    const char *path = table->feed->name, *slash = strrchr(path, '/');
    char task[64];
    snprintf(task, sizeof task, "%s %s", pass.task, slash ? slash + 1 : path);
    job.failure = pt_table_open_rows(table, &job.csv);
    if (!job.failure) {
        pt_progress_start(&job.progress, task, "bytes", job.csv.stream->size);
        pt_parallel_for(pool, pt_pool_threads(pool), read_chunks, &job);
        pt_progress_finish(&job.progress);
    }
    pt_csv_close(&job.csv);
    return job.failure ? job.failure : review_counts(&job);
}
