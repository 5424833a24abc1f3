#include "tools/update/batches.h"

#include <sys/random.h>

#include "client/core/graph.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "tools/partition/schema/cell.h"
#include "tools/update/row_json.h"
#include "tools/update/rows.h"

#define FIRST_PAUSE 0.05 /* seconds */
#define MAX_PAUSE 2.0
#define MAX_FRAMING 32 /* bytes around a row: the name of its list, and the record's end */

typedef struct {
    pontis_graph *graph;
    const pt_table_update *update;
    const pt_builder *builder;
    FILE *print;
    const char *id;
    uint64_t applied, version; /* how many batches, and the last one's */
    bool is_in_doubt;          /* the batch under way may have been applied */

    /* Of the batch under way. */
    pt_buffer record, origins;
    size_t rows[PT_UPDATE_TABLES];
} batcher;

static pontis_error *append(pt_buffer *record, const char *text) {
    return pt_buffer_append(record, text, strlen(text));
}

static pontis_error *append_open_types(batcher *job) {
    const pt_schema *schema = &job->update->tables.graph->schema;
    const pt_type *types = schema->types[PT_NODES];
    uint32_t open = 0;
    for (uint32_t t = 0; t < schema->type_count[PT_NODES]; t++)
        open += pt_table_update_adds(job->update, types[t].name);
    if (!open) return NULL;
    if (open == schema->type_count[PT_NODES]) return append(&job->record, ",\"add_missing_nodes\":true");
    pontis_error *err = append(&job->record, ",\"add_missing_nodes\":[");
    for (uint32_t t = 0; !err && open; t++) {
        if (!pt_table_update_adds(job->update, types[t].name)) continue;
        err = pt_append_json_string(&job->record, pt_string_view_of(types[t].name));
        if (!err) err = append(&job->record, --open ? "," : "]");
    }
    return err;
}

/* The first batch has the id itself, so that no choice of --batch_rows can apply it a second time. */
static pontis_error *begin_batch(batcher *job) {
    job->record.size = job->origins.size = 0;
    memset(job->rows, 0, sizeof job->rows);
    pontis_error *err =
        pt_buffer_printf(&job->record, "{\"pontis\":%d%s", PT_RECORD_FORMAT, job->id ? ",\"batch_id\":" : "");
    if (!err && job->id) {
        char id[PT_MAX_BATCH_ID + 1];
        snprintf(id, sizeof id, job->applied ? "%s#%" PRIu64 : "%s", job->id, job->applied + 1);
        err = pt_append_json_string(&job->record, pt_string_view_of(id));
    }
    if (!err) err = append_open_types(job);
    return err || !job->update->tables.build.merge_edges ? err
                                                         : append(&job->record, ",\"merge_edges\":true");
}

/* Turns the graph's "edges, row 17: ..." into the file and line. */
static pontis_error *place_rejection(const batcher *job, pontis_error *err) {
    const pt_origin *origins = job->origins.data;
    for (pt_update_table list = 0; err && err->code == PT_EDATA && list < PT_UPDATE_TABLES;
         origins += job->rows[list++]) {
        pt_scanner text = pt_scan(pt_string_view_of(err->message));
        uint64_t row = 0;
        if (!pt_skip_text(&text, pt_update_table_names[list]) || !pt_skip_text(&text, ", row ") ||
            !pt_scan_digits(&text, &row) || !row || row > job->rows[list])
            continue;
        const bool lacks_end =
            list == PT_ADD_EDGES && pt_skip_text(&(pt_scanner){text.at, text.end}, ": the graph has no node");
        pontis_error *placed =
            PT_ERROR(PT_EDATA, "%s%s%s", pt_builder_place(job->builder, origins[row - 1]).text, text.at,
                     lacks_end ? "; list it in --nodes, or give --add_missing_nodes" : "");
        pt_error_free(err);
        return placed;
    }
    return err;
}

/* The batch has an id, so another try is always safe. */
static pontis_error *send_batch(batcher *job) {
    const double deadline = pt_now() + job->graph->call_timeout;
    double pause = FIRST_PAUSE;
    while (true) {
        uint64_t version = 0;
        pontis_error *err = pt_check_stop();
        if (err) return err;
        err = pontis_update(job->graph, job->record.data, job->record.size, &version);
        if (!err) job->version = version;
        if (!err) job->is_in_doubt = false;
        if (err && (err->code == PT_ETIMEOUT || err->code == PT_ENOMEM)) job->is_in_doubt = true;
        const bool may_pass =
            err && (err->code == PT_ETIMEOUT || err->code == PT_EUNAVAILABLE || err->code == PT_EBUSY);
        if (!may_pass || pt_now() + pause > deadline) return place_rejection(job, err);
        pt_error_free(err);
        pt_sleep(pause);
        pause = PT_MIN(2 * pause, MAX_PAUSE);
    }
}

static int64_t count_of(const pontis_graph *graph, pontis_entity entity) {
    return (int64_t)pontis_graph_count(graph, entity, PONTIS_ANY_TYPE, PONTIS_SPLIT_ANY);
}

/* The batch is applied, so a failure here is none of the update's. */
static void log_counts(const batcher *job) {
    pontis_graph *before = NULL, *after = NULL;
    pontis_error *err = pontis_graph_at(job->graph, job->version - 1, &before);
    if (!err) err = pontis_graph_at(job->graph, job->version, &after);
    if (!err) {
        const int64_t nodes = count_of(after, PONTIS_NODES), edges = count_of(after, PONTIS_EDGES);
        pt_log(PT_LOG_INFO,
               "version %" PRIu64 " has %" PRId64 " nodes (%+" PRId64 ") and %" PRId64 " edges (%+" PRId64
               ")",
               job->version, nodes, nodes - count_of(before, PONTIS_NODES), edges,
               edges - count_of(before, PONTIS_EDGES));
    }
    pt_error_free(err);
    pontis_graph_close(before);
    pontis_graph_close(after);
}

static pontis_error *end_batch(batcher *job) {
    pontis_error *err = append(&job->record, job->origins.size ? "]}" : "}");
    if (!err && job->print &&
        (!fwrite(job->record.data, job->record.size, 1, job->print) || fputc('\n', job->print) < 0))
        err = PT_OS_ERROR(errno, "write the output");
    if (!err && !job->print) err = send_batch(job);
    if (!err && !job->print && pt_log_shows(PT_LOG_INFO)) log_counts(job);
    job->applied += !err;
    return err;
}

static pontis_error *add_row(void *context, const pt_record *row) {
    batcher *job = context;
    const pt_update_table list = pt_list_of_row(row);
    const pt_origin origin = pt_origin_of_row(row);
    const size_t rows = job->origins.size / sizeof origin, most = job->update->batch_rows;
    const bool is_full = job->record.size + row->size + MAX_FRAMING > PT_MAX_RECORD;
    if (is_full && !most) return pt_refuse_large_batch(PT_MAX_RECORD);
    pontis_error *err = NULL;
    if (rows && (is_full || rows == most)) {
        err = end_batch(job);
        if (!err) err = begin_batch(job);
    }
    if (!err)
        err = job->rows[list]++ ? append(&job->record, ",")
                                : pt_buffer_printf(&job->record, "%s,\"%s\":[", job->origins.size ? "]" : "",
                                                   pt_update_table_names[list]);
    if (!err) err = pt_buffer_append(&job->record, row->data, row->size);
    return err ? err : pt_buffer_append(&job->origins, &origin, sizeof origin);
}

/* Says what a failure has left behind, and how to go on. */
static pontis_error *advise(const batcher *job, pontis_error *err) {
    if (!err || job->print || (!job->applied && !job->is_in_doubt)) return err;
    char done[128] = "", advice[512];
    if (job->applied)
        snprintf(done, sizeof done, "%" PRIu64 " earlier batch%s applied, up to version %" PRIu64 "%s",
                 job->applied, job->applied == 1 ? " was" : "es were", job->version,
                 job->is_in_doubt ? ", and " : "");
    snprintf(advice, sizeof advice, "%s%s: run it again with --batch_id %s, which applies nothing twice",
             done, job->is_in_doubt ? "this batch may have been applied" : "", job->id);
    return pt_with_advice(err, advice);
}

static pontis_error *make_id(pt_short_text *out) {
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random) return PT_OS_ERROR(errno, "draw a batch id");
    snprintf(out->text, sizeof out->text, "%016" PRIx64 "%012" PRIx64, random[0], random[1] >> 16);
    return NULL;
}

pontis_error *pt_apply_tables(pontis_graph *graph, pt_table_update *update, FILE *print, uint64_t *version) {
    pt_short_text unique;
    pt_builder *builder = NULL;
    pt_sorter *rows = NULL;
    const bool needs_id = !update->batch_id && !print;
    update->tables.build.threads = pt_pool_threads(graph->pool);
    /* The build's manifest, so that the records do not depend on the updates so far. */
    pontis_error *err = pt_table_update_complete(update, graph->built->manifest);
    if (!err && needs_id) err = make_id(&unique);
    if (!err) err = pt_builder_open(&update->tables.build, &builder);
    if (!err) err = pt_read_update_rows(update, builder, &rows);
    batcher job = {.graph = graph,
                   .update = update,
                   .builder = builder,
                   .print = print,
                   .id = needs_id ? unique.text : update->batch_id};
    if (!err) err = begin_batch(&job);
    if (!err) err = pt_sorter_scan(rows, 0, add_row, &job);
    pt_sorter_free(rows);
    if (!err) err = end_batch(&job);
    *version = err ? 0 : job.version;
    pt_buffer_free(&job.record);
    pt_buffer_free(&job.origins);
    pt_builder_close(builder);
    return advise(&job, err);
}
