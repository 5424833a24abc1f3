/* A pass over a table: each thread takes the next chunk and splits it. */
#include "common/program.h"
#include "common/progress.h"
#include "tools/partition/table.h"

typedef struct {
    const pt_table *table;
    pt_table_pass pass;
    pt_progress progress;
    pthread_mutex_t lock; /* for the rest */
    pt_csv csv;
    uint64_t reported;
    pontis_error *failure;
    uint64_t failed_chunk;
} reading;

/* Files that were joined have their header again, perhaps after a byte order mark. It would pass for a row.
 */
static bool repeats_header(const pt_table *table, const pt_span *cells) {
    static const char mark[] = "\xef\xbb\xbf";
    if (table->field_count < 2) return false;
    for (size_t f = table->field_count; f--;) {
        pt_span cell = cells[f];
        const char *name = table->fields[f].name;
        if (!f && cell.length >= strlen(mark) && !memcmp(cell.text, mark, strlen(mark)))
            cell = (pt_span){cell.text + strlen(mark), cell.length - strlen(mark)};
        if ((cell.length && (cell.text[0] | ' ') != (name[0] | ' ')) || !pt_span_is(cell, name)) return false;
    }
    return true;
}

static pontis_error *read_row(const reading *job, const pt_csv_chunk *chunk, size_t lane, pt_row *row) {
    const pt_table *table = job->table;
    if (chunk->cell_count != table->field_count) {
        row->field = PT_MIN(chunk->cell_count, table->field_count);
        return PT_ERROR(PT_EDATA, "the row has %zu cell%s, and the table %zu column%s", chunk->cell_count,
                        chunk->cell_count == 1 ? "" : "s", table->field_count,
                        table->field_count == 1 ? "" : "s");
    }
    if (repeats_header(table, row->cells)) {
        row->field = 0;
        return PT_ERROR(PT_EDATA, "a header among the rows: remove it, or any title above it");
    }
    for (size_t f = 0; table->has_unnamed && f < table->field_count; f++) {
        if (!table->fields[f].must_be_empty || !row->cells[f].length) continue;
        row->field = f;
        return PT_ERROR(PT_EDATA, "%s is in a column that has no name: name it, or add --column :skip",
                        pt_show(row->cells[f]).text);
    }
    return job->pass.row(job->pass.context, lane, row);
}

static pontis_error *read_chunk(const reading *job, pt_csv_chunk *chunk, size_t lane) {
    const pt_table *table = job->table;
    pontis_error *err = table->has_header && !chunk->number ? pt_csv_next_row(chunk) : NULL;
    pt_row row = {.field = PT_NO_FIELD};
    while (!err) {
        err = pt_csv_next_row(chunk);
        row = (pt_row){chunk->cells.data, table->origin + chunk->row_line,
                       err ? chunk->cell_count - 1 : PT_NO_FIELD};
        if (err || !chunk->cell_count) break;
        err = read_row(job, chunk, lane, &row);
    }
    if (err && row.field != PT_NO_FIELD)
        return pt_error_prefix(err, "%s, line %" PRIu64 ", %s", table->path, chunk->row_line,
                               pt_table_column(table, row.field).text);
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
    pt_progress_add(&job->progress, pt_text_file_position(job->csv.file) - job->reported, NULL);
    job->reported = pt_text_file_position(job->csv.file);
    return chunk->text.size > 0;
}

static void read_chunks(void *context, size_t lane, size_t thread) {
    (void)thread;
    reading *job = context;
    pt_csv_chunk chunk = {0};
    pthread_mutex_lock(&job->lock);
    while (take_chunk(job, &chunk)) {
        pthread_mutex_unlock(&job->lock);
        pontis_error *err = read_chunk(job, &chunk, lane);
        pthread_mutex_lock(&job->lock);
        note_failure(job, err, chunk.number);
    }
    pthread_mutex_unlock(&job->lock);
    pt_csv_chunk_free(&chunk);
}

pontis_error *pt_table_read(const pt_table *table, pt_pool *pool, pt_table_pass pass) {
    reading job = {.table = table, .pass = pass, .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *slash = strrchr(table->path, '/');
    char task[64];
    snprintf(task, sizeof task, "%s %s", pass.task, slash ? slash + 1 : table->path);
    job.failure = pt_csv_open(table->path, &job.csv);
    if (!job.failure) {
        pt_progress_start(&job.progress, task, "bytes", pt_text_file_size(job.csv.file));
        pt_parallel_for(pool, pt_pool_threads(pool), read_chunks, &job);
        pt_progress_finish(&job.progress);
    }
    pt_csv_close(&job.csv);
    return job.failure;
}
