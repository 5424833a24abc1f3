/* The pass over typed batches. Threads take batches in turn, and go through their rows side by side. A cell
 * points into its batch. */
#include "common/base/stop.h"
#include "tools/partition/tables/number_columns.h"
#include "tools/partition/tables/pass.h"

typedef struct {
    pt_pass_state *job;
    bool *wanted;
    pt_batches *source; /* under the lock, as is the rest */
    uint64_t rows;
    bool ended;
} typed_pass;

static pontis_error *read_batch(const pt_batches *source, pt_pass_lane *local, const pt_typed_batch *batch,
                                uint64_t first) {
    const pt_table *table = local->job->table;
    pt_string_view *cells = pt_arena_alloc(&local->texts, table->fields.count, sizeof *cells);
    pt_value_type *types = pt_arena_alloc(&local->texts, table->fields.count, sizeof *types);
    size_t *filled = pt_arena_alloc(&local->texts, source->schema.count, sizeof *filled), count = 0;
    if (!cells || !types || !filled) return pt_out_of_memory();
    const bool *in_batch = local->job->pass.in_batch;
    for (size_t c = 0; c < source->schema.count; c++)
        if (!in_batch || !in_batch[c]) filled[count++] = c;
    const bool is_numbered = pt_table_width(table) > source->schema.count;
    pontis_error *err = NULL;
    for (uint64_t number = first; !err && number < first + batch->rows; number++) {
        for (size_t i = 0; i < count; i++) {
            const size_t c = filled[i];
            const pt_typed_cell cell =
                pt_batch_cell(&batch->columns[c], source->schema.headings[c].is_list, number - first);
            cells[c] = cell.bytes;
            types[c] = cell.type;
        }
        const uint64_t index = (uint64_t)table->index.start + number * (uint64_t)table->index.step;
        if (is_numbered) {
            cells[source->schema.count] = (pt_string_view){(const char *)&index, sizeof index};
            types[source->schema.count] = PT_VALUE_INT64;
        }
        pt_table_row row = {.cells = cells,
                            .types = types,
                            .origin = table->origin + number,
                            .field = PT_NO_FIELD,
                            .in_batch = in_batch,
                            .batch = batch,
                            .index = number - first};
        err = pt_pass_deliver(local, &row, NULL);
    }
    pt_progress_add(&local->job->progress, batch->rows, NULL);
    return pt_pass_end_chunk(local, err);
}

static void read_batches(void *context, size_t lane, size_t thread) {
    (void)thread;
    typed_pass *typed = context;
    pt_pass_state *job = typed->job;
    pt_pass_lane local = {.job = job, .lane = lane};
    pt_typed_batch batch = {0};
    pthread_mutex_lock(&job->lock);
    while (!job->failure && !typed->ended) {
        const uint64_t first = typed->rows;
        pontis_error *err = pt_check_stop();
        if (!err) err = typed->source->next(typed->source, typed->wanted, &batch);
        typed->rows += batch.rows;
        typed->ended = err || !batch.rows || (job->pass.is_glance && typed->rows >= PT_GLANCE_ROWS);
        pthread_mutex_unlock(&job->lock);
        if (!err) err = read_batch(typed->source, &local, &batch, first);
        pthread_mutex_lock(&job->lock);
        pt_pass_fail(job, err, first);
    }
    pthread_mutex_unlock(&job->lock);
    typed->source->release(&batch);
    pt_pass_lane_free(&local);
}

pontis_error *pt_read_typed_rows(pt_pass_state *job) {
    const pt_table *table = job->table;
    typed_pass typed = {.job = job, .wanted = calloc(table->fields.count, sizeof(bool))};
    pontis_error *err =
        typed.wanted ? table->open_batches(table->batches, &typed.source) : pt_out_of_memory();
    if (!err && typed.source && typed.source->schema.count == table->typed_columns) {
        for (size_t f = 0; f < table->fields.count; f++)
            typed.wanted[f] =
                table->fields.at[f].role != PT_ROLE_SKIP || &table->fields.at[f] == table->id_scope;
        pt_progress_start(&job->progress, job->pass.task, "rows", 0);
        pt_pool *pool = pt_builder_pool(table->builder);
        pt_parallel_for(pool, job->pass.is_glance ? 1 : pt_pool_threads(pool), read_batches, &typed);
        pt_progress_finish(&job->progress);
    } else if (!err) {
        err = PT_ERROR(PT_EMISMATCH, "%s has changed since it was first read", table->file->name);
    }
    pt_batches_close(typed.source);
    free(typed.wanted);
    return pt_error_first(err, job->failure);
}
