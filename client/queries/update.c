#include "client/queries/update.h"

#include "client/queries/versions.h"
#include "client/remote/replica_set.h"
#include "graph_engine/updates/batch.h"

#define MAX_TRIED_REMOTELY ((size_t)8 << 20) /* a server applies no update while it judges one */
#define GROWTH 4 /* of the changes, for each byte of a record, at most as a rule */

/* A shard that runs out of memory can serve no later version, so writers stop well before that. */
static pontis_error *require_room(const pontis_graph *graph, size_t record_bytes) {
    pt_reply reply = {0};
    pontis_error *err = pt_ask_about_version(graph, &pt_counts_query, (pt_string_view){0}, &reply);
    for (size_t row = 0; !err && row < PT_MIN(reply.rows, graph->shard_count); row++) {
        yajl_val counts = NULL;
        err = pt_parse_row(&reply, row, &counts);
        const uint64_t used = pt_json_get_u64(counts, "update_bytes", INT64_MAX, &err),
                       limit = pt_json_get_u64(counts, "update_memory", UINT64_MAX, &err);
        if (!err && used + GROWTH * record_bytes > limit - limit / 8)
            err = PT_ERROR(PT_ELIMIT,
                           "shard %zu has no room for a batch of %s: its updates take %s, and update_memory "
                           "is %s; make a new build with graph_partition --compact",
                           row, pt_bytes_text(record_bytes).text, pt_bytes_text(used).text,
                           pt_bytes_text(limit).text);
        yajl_tree_free(counts);
    }
    pt_reply_free(&reply);
    return err;
}

static pontis_error *ask_version(const pontis_graph *graph, pt_string_view tried, yajl_val *out) {
    pt_reply reply = {0};
    pontis_error *err = pt_ask_about_version(graph, &pt_version_query, tried, &reply);
    if (!err) err = pt_parse_row(&reply, 0, out);
    pt_reply_free(&reply);
    return err;
}

static pontis_error *read_verdict(yajl_val said, pt_receipt *out) {
    pontis_error *err = NULL;
    const pt_verdict_kind outcome =
        (pt_verdict_kind)pt_json_get_choice(said, "outcome", pt_verdict_names, PT_VERDICT_KINDS, &err);
    const char *reason = pt_json_get_string(said, "reason", &err);
    out->is_repeat = outcome == PT_REPEATED;
    if (out->is_repeat) out->version = pt_json_get_u64(said, "first_version", UINT64_MAX, &err);
    return err || outcome != PT_REJECTED ? err : PT_ERROR(PT_EDATA, "%s", reason);
}

static pontis_error *open_log(pontis_graph *built, const char *told, pt_update_log **out) {
    pt_writing *writing = &built->writing;
    pthread_mutex_lock(&writing->lock);
    const pt_update_origin *origin = &built->manifest->origin;
    const pt_update_log_settings settings = {writing->location ? writing->location : told,
                                             writing->kafka_config, origin->lineage, origin->version};
    pontis_error *err = writing->log ? NULL : pt_update_log_open(&settings, &writing->log);
    *out = writing->log;
    pthread_mutex_unlock(&writing->lock);
    return err;
}

/* Keeps a bad batch out of the log, and finds a retry that is not needed. The verdict that counts is the
 * later one, since other writers may come in between. */
static pontis_error *try_first(pontis_graph *newest, pt_string_view record, pt_receipt *receipt,
                               pt_update_log **log) {
    pt_update_batch batch = {0};
    const bool fits =
        newest->local || newest->hosted ||
        record.length <= PT_MIN(MAX_TRIED_REMOTELY, pt_replica_set_largest_request(newest->replica_set) / 2);
    yajl_val said = NULL;
    pontis_error *err = fits ? NULL : pt_update_batch_read(&newest->manifest->schema, record, &batch);
    pt_update_batch_free(&batch);
    if (!err) err = ask_version(newest, fits ? record : (pt_string_view){0}, &said);
    if (!err && fits) err = read_verdict(said, receipt);
    const char *location = pt_json_get_string(said, "log", &err);
    if (!err && !receipt->is_repeat) err = require_room(newest, record.length);
    if (!err) err = open_log(newest->built, location, log);
    yajl_tree_free(said);
    return err;
}

/* Opening the version waits until every shard has it. */
static pontis_error *await_verdict(pontis_graph *graph, pt_string_view record, pt_receipt *receipt) {
    pontis_graph *written = NULL;
    pontis_error *err = pontis_graph_at(graph, receipt->version, &written);
    yajl_val said = written ? written->manifest->tree : NULL;
    if (!err && pt_json_get_hex(said, "record", &err) != XXH3_64bits(record.text, record.length))
        err = pt_error_first(err, PT_ERROR(PT_EMISMATCH, "the graph follows another log"));
    if (err) {
        err = pt_error_prefix(
            err, "the batch is in the log as version %" PRIu64 ", but what became of it is not known",
            receipt->version);
        if (err->code != PT_ENOMEM) err->code = PT_ETIMEOUT;
    } else {
        err = read_verdict(said, receipt);
    }
    pontis_graph_close(written);
    return err;
}

pontis_error *pt_update_graph(pontis_graph *graph, pt_string_view record, pt_receipt *out) {
    *out = (pt_receipt){0};
    if (!record.text || !record.length) return PT_ERROR(PT_EINVAL, "the batch is empty: it is a JSON object");
    if (record.length > PT_MAX_RECORD)
        return PT_ERROR(PT_ELIMIT, "the batch has %s, and one may have %s: split it",
                        pt_bytes_text(record.length).text, pt_bytes_text(PT_MAX_RECORD).text);
    pontis_graph *newest = NULL;
    pt_update_log *log = NULL;
    pontis_error *err = pontis_graph_at(graph, PONTIS_NEWEST, &newest);
    if (!err) err = try_first(newest, record, out, &log);
    if (!err && !out->is_repeat) err = pt_update_log_append(log, record, graph->call_timeout, &out->version);
    if (!err && !out->is_repeat) err = await_verdict(newest, record, out);
    if (err) *out = (pt_receipt){0};
    pontis_graph_close(newest);
    return err;
}

pontis_error *pontis_update(pontis_graph *graph, const char *batch, size_t length, uint64_t *version) {
    pt_receipt receipt;
    pontis_error *err = pt_update_graph(graph, (pt_string_view){batch, length}, &receipt);
    if (version) *version = receipt.version;
    return err;
}
