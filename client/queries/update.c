#include "client/queries/update.h"

#include "client/core/conf.h"
#include "client/queries/versions.h"
#include "client/remote/replica_set.h"
#include "graph_engine/updates/batch.h"
#include "graph_engine/updates/folder_writer.h"
#include "graph_engine/updates/log_backend.h"
#include "graph_engine/updates/log_choice.h"

#define MAX_TRIED_REMOTELY ((size_t)8 << 20) /* a server applies no update while it judges one */
#define GROWTH 4 /* of the changes, for each byte of a record, at most as a rule */

/* One batch on its way. It may be begun on one build and finished on the next. */
typedef struct {
    pt_string_view record;
    pt_path log;
    uint64_t appended; /* its place in the log, while the verdict is not known; or 0 */
    bool is_rejected;
    pt_receipt receipt;
} update;

/* A shard that runs out of memory can serve no later version, so writers stop well before that. */
static pontis_error *require_room(const pontis_graph *graph, size_t record_bytes) {
    pt_reply reply = {0};
    pontis_error *err = pt_ask_about_version(graph, &pt_counts_query, (pt_string_view){0}, PT_NEWEST, &reply);
    for (size_t row = 0; !err && row < PT_MIN(reply.rows, graph->shard_count); row++) {
        yajl_val counts = NULL;
        err = pt_parse_row(&reply, row, &counts);
        const uint64_t used = pt_json_get_u64(counts, "update_bytes", INT64_MAX, &err),
                       limit = pt_json_get_u64(counts, "update_memory", UINT64_MAX, &err);
        const uint64_t room = limit - limit / 8;
        if (!err && GROWTH * record_bytes > room)
            err = PT_ERROR(PT_ELIMIT,
                           "shard %zu has no room for a batch of %s, even without other updates: its "
                           "update_memory is %s; split the batch with --batch_rows, or raise --update_memory",
                           row, pt_bytes_text(record_bytes).text, pt_bytes_text(limit).text);
        else if (!err && used + GROWTH * record_bytes > room)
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
    pontis_error *err = pt_ask_about_version(graph, &pt_version_query, tried, PT_NEWEST, &reply);
    if (!err) err = pt_parse_row(&reply, 0, out);
    pt_reply_free(&reply);
    return err;
}

static pontis_error *read_verdict(yajl_val said, update *self) {
    pt_receipt *out = &self->receipt;
    pontis_error *err = NULL;
    const pt_verdict_kind outcome =
        (pt_verdict_kind)pt_json_get_choice(said, "outcome", pt_verdict_names, PT_VERDICT_KINDS, &err);
    const char *reason = pt_json_get_string(said, "reason", &err);
    out->is_repeat = outcome == PT_REPEATED;
    if (out->is_repeat) out->version = pt_json_get_u64(said, "first_version", UINT64_MAX, &err);
    self->is_rejected = !err && outcome == PT_REJECTED;
    return self->is_rejected ? PT_ERROR(PT_EDATA, "%s", reason) : err;
}

static pontis_error *check_servers(const pontis_graph *built, const char *log) {
    return built->replica_set ? pt_replica_set_check_log(built->replica_set, log) : NULL;
}

static pontis_error *check_folder(const char *folder, const pt_update_origin *origin, const char *log) {
    pontis_error *err = *folder ? pt_log_check_lineage(folder, origin->lineage) : NULL;
    return err || !*folder ? err : pt_log_check(folder, origin, log);
}

/* Before the first write. The second check of the folder is for whoever has changed it meanwhile. */
static pontis_error *claim_log(const pontis_graph *built, const pt_update_log_settings *settings) {
    const pt_update_origin *origin = &built->manifest->origin;
    const char *log = settings->location, *own = built->state.conf->data_dir;
    const pt_path folder = own ? pt_path_of(own) : pt_log_owner(log);
    pontis_error *err = check_folder(folder.text, origin, log);
    if (!err) err = pt_folder_log_begin(settings);
    if (!err) err = check_servers(built, log);
    if (!err && *folder.text) err = pt_log_note(folder.text, origin, log);
    return err ? err : check_folder(folder.text, origin, log);
}

/* Before each later one. An import closes the default log of the graph that it replaces, but no other. */
static pontis_error *check_claim(const pontis_graph *built, const char *log) {
    const char *own = built->state.conf->data_dir;
    const bool is_apart =
        own && !pt_is_url(own) && strcmp(log, pt_path_join(own, PT_UPDATE_FOLDER).text) != 0;
    pontis_error *err = is_apart ? pt_log_check_lineage(own, built->manifest->origin.lineage) : NULL;
    return err ? err : check_servers(built, log);
}

static pontis_error *open_log(pontis_graph *built, const char *location, pt_update_log **out) {
    pt_build_state *state = &built->state;
    const pt_update_origin *origin = &built->manifest->origin;
    const pt_update_log_settings settings = {location, state->conf->updates.kafka_config, origin->lineage,
                                             origin->version};
    pthread_mutex_lock(&state->lock);
    pontis_error *err = state->log ? check_claim(built, location) : claim_log(built, &settings);
    if (!err && !state->log) err = pt_update_log_open(&settings, &state->log);
    *out = state->log;
    pthread_mutex_unlock(&state->lock);
    return err;
}

/* No batch is acknowledged that a replica will never have. */
static pontis_error *require_replicas(const pontis_graph *graph, const update *self, uint64_t version,
                                      uint64_t history) {
    if (!graph->replica_set || !pt_is_folder_log(self->log.text)) return NULL;
    return pt_error_prefix(pt_replica_set_check_version(graph->replica_set, self->log.text, version, history),
                           "the batch is in a log as version %" PRIu64 ", and will not reach every server",
                           self->appended ? self->appended : self->receipt.version);
}

/* Keeps a bad batch out of the log, and finds a retry that is not needed. The verdict that counts is the
 * later one, since other writers may come in between. */
static pontis_error *try_first(pontis_graph *newest, update *self, pt_update_log **log) {
    const pt_string_view record = self->record;
    pt_update_batch batch = {0};
    const bool fits =
        newest->local || newest->hosted ||
        record.length <= PT_MIN(MAX_TRIED_REMOTELY, pt_replica_set_largest_request(newest->replica_set) / 2);
    yajl_val said = NULL;
    pontis_error *err = fits ? NULL : pt_update_batch_read(&newest->manifest->schema, record, &batch);
    pt_update_batch_free(&batch);
    if (!err) err = ask_version(newest, fits ? record : (pt_string_view){0}, &said);
    if (!err && fits) err = read_verdict(said, self);
    const char *told = pt_json_get_string(said, "log", &err), *given = newest->built->state.conf->updates.log;
    if (!err) self->log = given && !newest->local ? pt_update_log_locate(given) : pt_path_of(told);
    if (!err && !self->receipt.is_repeat) err = require_room(newest, record.length);
    if (!err && self->receipt.is_repeat) err = check_servers(newest->built, self->log.text);
    if (!err && self->receipt.is_repeat)
        err = require_replicas(newest, self, newest->manifest->version, newest->manifest->history);
    if (!err && !self->receipt.is_repeat) err = open_log(newest->built, self->log.text, log);
    yajl_tree_free(said);
    return err;
}

/* Opening the version waits until every shard has it. */
static pontis_error *await_verdict(pontis_graph *graph, update *self) {
    pontis_graph *written = NULL;
    pontis_error *err = pt_open_version(graph, self->appended, PT_NEWEST, &written);
    yajl_val said = written ? written->manifest->tree : NULL;
    if (!err && pt_json_get_hex(said, "record", &err) != XXH3_64bits(self->record.text, self->record.length))
        err = pt_error_first(err, PT_ERROR(PT_EMISMATCH, "the graph follows another log"));
    if (!err) {
        self->receipt.version = self->appended;
        self->appended = 0;
        err = read_verdict(said, self);
    }
    if (!err && written)
        err = require_replicas(graph, self, written->manifest->version, written->manifest->history);
    pontis_error *cause = err && self->appended && err->code == PT_ENOTFOUND
                              ? require_replicas(graph, self, self->appended, 0)
                              : NULL;
    if (cause) self->appended = 0;
    err = pt_error_first(cause, err);
    pontis_graph_close(written);
    return err;
}

static pontis_error *write_batch(pontis_graph *graph, update *self) {
    pontis_graph *newest = NULL;
    pt_update_log *log = NULL;
    pontis_error *err = pt_open_version(graph, PT_NEWEST, PT_NEWEST, &newest);
    if (!err) err = try_first(newest, self, &log);
    if (!err && !self->receipt.is_repeat) {
        uint64_t version = 0;
        err = pt_update_log_append(log, self->record, graph->call_timeout, &version);
        if (!err) self->appended = version;
        if (!err) err = await_verdict(newest, self);
    }
    pontis_graph_close(newest);
    return err;
}

/* A build keeps no verdict of the versions that it includes, but it does know the ids of their batches. */
static pontis_error *write_again(pontis_graph *graph, update *self) {
    const uint64_t first = self->appended;
    pt_update_batch batch = {0};
    pontis_error *err = pt_update_batch_read(&graph->manifest->schema, self->record, &batch);
    if (!err && !batch.id)
        err = PT_ERROR(PT_ENOTFOUND, "the graph was compacted meanwhile, and the batch has no batch_id");
    pt_update_batch_free(&batch);
    if (!err) err = write_batch(graph, self);
    if (!err || self->is_rejected) self->appended = 0;
    if (!err && self->receipt.version == first) self->receipt.is_repeat = false;
    return err;
}

static pontis_error *update_step(pontis_graph *graph, void *context) {
    update *self = context;
    if (!self->appended) return write_batch(graph, self);
    return (self->appended > graph->built->manifest->version ? await_verdict : write_again)(graph, self);
}

pontis_error *pt_update_graph(pontis_graph *graph, pt_string_view record, pt_receipt *out) {
    *out = (pt_receipt){0};
    if (!record.text || !record.length) return PT_ERROR(PT_EINVAL, "the batch is empty: it is a JSON object");
    if (record.length > PT_MAX_RECORD)
        return PT_ERROR(PT_ELIMIT, "the batch has %s, and one may have %s: split it",
                        pt_bytes_text(record.length).text, pt_bytes_text(PT_MAX_RECORD).text);
    update self = {.record = record};
    pontis_error *err = pt_on_live_build(graph, PT_IF_ROLLED_OUT, PT_NEWEST, update_step, &self);
    if (!err) *out = self.receipt;
    if (!err || !self.appended) return err;
    err = pt_error_prefix(
        err, "the batch is in the log as version %" PRIu64 ", but what became of it is not known",
        self.appended);
    if (err->code != PT_ENOMEM) err->code = PT_ETIMEOUT;
    return err;
}

pontis_error *pontis_update(pontis_graph *graph, const char *batch, size_t length, uint64_t *version) {
    pt_receipt receipt;
    pontis_error *err = pt_update_graph(graph, (pt_string_view){batch, length}, &receipt);
    if (version) *version = receipt.version;
    return err;
}
