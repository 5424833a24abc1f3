/* The pass over a file of text. Threads take chunks of it in turn, and split them into rows side by side. */
#include "common/base/stop.h"
#include "tools/partition/schema/cell.h"
#include "tools/partition/tables/pass.h"

#define FEW 20 /* bad rows are few if they are at most one in this many */

typedef struct {
    pt_pass_state *job;
    _Atomic uint64_t rows, ragged_rows, comments;
    pt_csv csv; /* under the lock, as is the next */
    uint64_t reported;
} text_pass;

/* At the table's first line. */
static pontis_error *open_rows(const pt_table *table, pt_csv *out) {
    pontis_error *err = pt_table_open_file(table, out);
    for (pt_string_view line = {"", 0}; !err && line.text && out->stream->line + 1 < table->first_line;)
        err = pt_stream_line(out->stream, &line);
    out->dialect = table->dialect;
    return err;
}

/* Files that were joined have their header again, perhaps after a byte order mark. */
static bool repeats_header(const pt_table *table, const pt_string_view *cells) {
    if (!table->has_header || pt_table_width(table) < 2) return false;
    for (size_t f = pt_table_width(table); f--;) {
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
    if (table->fields.open_ended ? cell_count + 1 < pt_table_width(table)
                                 : cell_count != pt_table_width(table)) {
        row->field = PT_MIN(cell_count, pt_table_width(table));
        return PT_ERROR(PT_EDATA, "the row has %zu cell%s, and the table %zu column%s", cell_count,
                        cell_count == 1 ? "" : "s", pt_table_width(table),
                        pt_table_width(table) == 1 ? "" : "s");
    }
    for (size_t f = 0; table->fields.has_unnamed && f < PT_MIN(cell_count, pt_table_width(table)); f++) {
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
    chunk->cell_count = pt_table_width(table);
    row->cells[2] =
        is_weight ? (pt_string_view){text.at, (size_t)(text.end - text.at) - 1} : pt_string_view_of("1");
    if (is_weight ? pt_table_width(table) == 3 : pt_string_view_is(all, "{}")) return NULL;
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
static pontis_error *deliver_open_ended(pt_pass_lane *local, pt_csv_chunk *chunk, pt_table_row *row) {
    const pt_table *table = local->job->table;
    const size_t last = pt_table_width(table) - 1;
    chunk->cells.size = chunk->cell_count * sizeof(pt_string_view); /* which is what growing keeps */
    pontis_error *err =
        pt_buffer_reserve(&chunk->cells, chunk->cell_count + pt_table_width(table), sizeof(pt_string_view));
    if (err) return err;
    row->cells = chunk->cells.data;
    if (table->fields.at[last].role != PT_ROLE_DST) {
        row->cells[last] = join_cells(chunk, last);
        return pt_pass_deliver(local, row, NULL);
    }
    for (size_t i = last; !err && i < chunk->cell_count; i++) {
        if (!row->cells[i].length) continue;
        pt_table_row edge = *row;
        edge.cells = row->cells + chunk->cell_count; /* a pass may change its cells */
        memcpy(edge.cells, row->cells, last * sizeof(pt_string_view));
        edge.cells[last] = row->cells[i];
        err = pt_pass_deliver(local, &edge, NULL);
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

static pontis_error *read_row(pt_pass_lane *local, pt_csv_chunk *chunk, bool is_last, pontis_error *err,
                              row_counts *counts) {
    const pt_table *table = local->job->table;
    pt_table_row row = {.cells = chunk->cells.data,
                        .origin = table->origin + chunk->row_line,
                        .field = err ? chunk->bad_cell : PT_NO_FIELD};
    if (!err && table->has_attributes) err = read_attributes(table, chunk, &row);
    if (!err) {
        err = check_shape(table, chunk->cell_count, &row);
        counts->ragged += err && chunk->cell_count != pt_table_width(table);
    }
    const bool is_whole = !err && chunk->cell_count >= pt_table_width(table);
    if (is_whole && repeats_header(table, row.cells)) return NULL;
    if (is_whole && is_last) err = check_last_row(table, chunk, &row);
    counts->rows++;
    err = !err && table->fields.open_ended ? deliver_open_ended(local, chunk, &row)
                                           : pt_pass_deliver(local, &row, err);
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
    /* An update is whole or nothing, and so is each graph of a set. */
    if (few && (table->settings->graph || table->settings->has_many_graphs)) return counts.first_bad;
    if (few) return pt_with_advice(counts.first_bad, "--skip_bad_rows skips such rows");
    if (counts.ragged * 2 <= counts.bad) return counts.first_bad;
    pontis_error *err = refuse_shapes(table, counts.first_bad->message);
    pt_error_free(counts.first_bad);
    return err;
}

static pontis_error *read_chunk(text_pass *text, pt_pass_lane *local, pt_csv_chunk *chunk, bool is_last) {
    const pt_table *table = local->job->table;
    chunk->columns = chunk->comments = chunk->ambiguous_line = 0;
    pontis_error *err = table->has_header && !chunk->number ? pt_csv_next_row(chunk) : NULL;
    err = pt_error_prefix(err, "%s, line %" PRIu64, table->file->name, table->first_line);
    chunk->columns = table->fields.open_ended ? PT_CSV_ANY_COLUMNS : pt_table_width(table);
    row_counts counts = {0};
    while (!err) {
        err = pt_csv_next_row(chunk);
        if (table->comments_may_be_rows && chunk->ambiguous_line) {
            err = pt_error_first(pt_table_refuse_comment(table, chunk->ambiguous_line), err);
            break;
        }
        if (!err && !chunk->cell_count) break;
        err = read_row(local, chunk, is_last, err, &counts);
    }
    text->rows += counts.rows;
    text->ragged_rows += counts.ragged;
    text->comments += chunk->comments;
    if (counts.bad) return pt_error_first(err ? counts.first_bad : advise(table, counts), err);
    return pt_pass_end_chunk(local, err);
}

static bool take_chunk(text_pass *text, pt_csv_chunk *chunk) {
    pt_pass_state *job = text->job;
    if (!job->failure) pt_pass_fail(job, pt_check_stop(), text->csv.chunk_count);
    if (job->failure) return false;
    pontis_error *err = pt_csv_next_chunk(&text->csv, chunk);
    pt_pass_fail(job, err, chunk->number);
    pt_progress_add(&job->progress, text->csv.stream->position - text->reported, NULL);
    text->reported = text->csv.stream->position;
    return chunk->text.size > 0;
}

static void read_chunks(void *context, size_t lane, size_t thread) {
    (void)thread;
    text_pass *text = context;
    pt_pass_state *job = text->job;
    pt_csv_chunk chunk = {0};
    pt_pass_lane local = {.job = job, .lane = lane};
    pthread_mutex_lock(&job->lock);
    while (take_chunk(text, &chunk)) {
        const bool is_last = text->csv.ended;
        pthread_mutex_unlock(&job->lock);
        pontis_error *err = read_chunk(text, &local, &chunk, is_last);
        pthread_mutex_lock(&job->lock);
        pt_pass_fail(job, err, chunk.number);
    }
    pthread_mutex_unlock(&job->lock);
    pt_pass_lane_free(&local);
    pt_csv_chunk_free(&chunk);
}

/* What only the count of all rows shows. */
static pontis_error *check_counts(const text_pass *text) {
    const pt_pass_state *job = text->job;
    const pt_table *table = job->table;
    const pt_place scope = pt_table_scope(table);
    for (size_t i = 0; i < 2; i++) {
        const uint64_t edges = table->counted_rows[i];
        if (edges && (edges + 1 == text->rows || (table->may_list_both_ways && 2 * edges + 1 == text->rows)))
            return PT_ERROR(
                PT_EMISMATCH,
                "%s, line %" PRIu64 " may count the nodes and the %" PRIu64
                " edges below it: if so, add --skip_rows %s%" PRIu64 ", and if it is an edge, --header %sno",
                table->file->name, table->first_line, edges, scope.text, table->first_line, scope.text);
    }
    if (text->ragged_rows > 1 && text->ragged_rows * 2 > text->rows)
        return pt_error_prefix(
            refuse_shapes(table,
                          "most rows have another number of cells than the table, which is too many to skip"),
            "%s", table->file->name);
    if (job->pass.is_preliminary || !text->comments) return NULL;
    return pt_builder_note(table->builder, "%s: %s comment%s among the rows", table->file->name,
                           pt_count_text(text->comments).text, text->comments == 1 ? "" : "s");
}

pontis_error *pt_read_text_rows(pt_pass_state *job) {
    text_pass *text = &(text_pass){.job = job};
    pt_pool *pool = pt_builder_pool(job->table->builder);
    char task[64];
    snprintf(task, sizeof task, "%s %s", job->pass.task, basename(job->table->file->name));
    job->failure = open_rows(job->table, &text->csv);
    if (!job->failure) {
        pt_progress_start(&job->progress, task, "bytes", text->csv.stream->size);
        pt_parallel_for(pool, pt_pool_threads(pool), read_chunks, text);
        pt_progress_finish(&job->progress);
    }
    pt_stream_close(text->csv.stream);
    return job->failure ? job->failure : check_counts(text);
}
