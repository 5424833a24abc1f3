#include "trainer/ps/ps_client.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/variables/rows.h"

#define POLL_SECONDS 0.05
#define CONNECT_SECONDS 20.0
#define SECONDS_AFTER_FAILURE 0.05
#define SECONDS_WITHOUT_PRIMARY 0.01
#define MIN_WAIT 0.0002
/* After "not yet", a call waits this share of its time so far. So repeats and lateness both cost little. */
#define WAIT_SHARE 0.05
#define QUIET_SECONDS 10.0
#define SECONDS_TO_SEEM_FROZEN 1.0
#define FIRST_HOLD_SECONDS 0.05

typedef struct {
    bool pending;        /* the call under way needs its answer */
    pt_rpc_packed *rows; /* of its request, for every try */
    const Pontis__Ps__Reply *reply;
    pt_ps_server server; /* that the channel leads to */
    pt_rpc_channel *channel;
    pt_rpc_call *call;
    pt_rpc_inbox inbox;
    double retry_at, failing_since, not_yet_at;
    bool has_answered, is_refused;
} connection;

struct pt_ps_client {
    pt_ps_job job;
    uint64_t step; /* in a synchronous run, the steps that this worker has pushed */
    uint64_t sequence;
    pt_rpc_queue *queue;
    Pontis__Ps__Request requests[PT_SLICES];
    connection connections[PT_SLICES];
};

pontis_error *pt_ps_client_open(const pt_ps_job *job, uint64_t step, pt_ps_client **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_ps_client){.job = *job, .step = step, .queue = pt_rpc_queue_new()};
    for (size_t s = 0; s < job->run.ps_num; s++)
        (*out)->connections[s].inbox.in_place_field = PT_PS_REPLY_ROWS;
    return NULL;
}

const pt_ps_run *pt_ps_client_run(const pt_ps_client *client) {
    return &client->job.run;
}

const Pontis__Ps__Reply *pt_ps_client_reply(const pt_ps_client *client, size_t group) {
    return client->connections[group].reply;
}

pontis_error *pt_ps_client_rows(const pt_ps_client *client, size_t group, size_t entry, pt_rpc_fields *out) {
    const pt_buffer *parts = &client->connections[group].inbox.parts;
    if (entry >= parts->size / sizeof(pt_rpc_span)) return PT_ERROR(PT_EDATA, "the reply has too few rows");
    return pt_rpc_fields_find_within(((const pt_rpc_span *)parts->data)[entry], out);
}

void pt_ps_client_close(pt_ps_client *client) {
    if (!client) return;
    for (size_t s = 0; s < client->job.run.ps_num; s++) {
        pt_rpc_channel_close(client->connections[s].channel);
        pt_rpc_packed_free(client->connections[s].rows);
        pt_rpc_inbox_free(&client->connections[s].inbox);
    }
    pt_rpc_queue_free(client->queue);
    free(client);
}

Pontis__Ps__Request *pt_ps_client_begin(pt_ps_client *client, size_t count) {
    Pontis__Ps__Request request = PONTIS__PS__REQUEST__INIT;
    request.protocol = PT_PS_PROTOCOL;
    request.run = client->job.run.id;
    request.worker = client->job.run.index;
    request.worker_incarnation = client->job.run.incarnation;
    request.sequence = ++client->sequence;
    request.step = client->step;
    for (size_t s = 0; s < client->job.run.ps_num; s++) {
        connection *conn = &client->connections[s];
        pt_rpc_packed_free(conn->rows);
        conn->rows = NULL;
        pt_rpc_inbox_trim(&conn->inbox);
        conn->pending = s < count;
        conn->retry_at = conn->failing_since = 0;
        request.group = (uint32_t)s;
        client->requests[s] = request;
    }
    return client->requests;
}

pontis_error *pt_ps_client_set_rows(pt_ps_client *client, size_t group, Pontis__Ps__Rows **rows, size_t count,
                                    pt_buffer *const *owners) {
    Pontis__Ps__Request fields = PONTIS__PS__REQUEST__INIT;
    fields.rows = rows;
    fields.n_rows = count;
    return pt_rpc_packed_new(&fields.base, owners, &client->connections[group].rows);
}

/* Its incarnation is 0 while the group has no primary that ZooKeeper has listed. */
static pt_ps_server primary_of(const pt_ps_job *job, size_t group) {
    const pt_view view = pt_slice_map_view(job->map, job->run.id, group);
    const size_t index = pt_server_of_group(group, view.side, job->run.ps_num);
    const pt_ps_server server = pt_slice_map_server(job->map, index);
    return view.epoch && server.incarnation == view.primary ? server : (pt_ps_server){.index = index};
}

/* Starts the group's call if it is due, and gives up one to a server that is no longer its primary. */
static pontis_error *start_if_due(pt_ps_client *client, size_t group, const char *path) {
    connection *conn = &client->connections[group];
    const pt_ps_server primary = primary_of(&client->job, group);
    if (conn->server.incarnation != primary.incarnation || !conn->channel) {
        if (conn->call) pt_rpc_call_abandon(client->queue, conn->call);
        pt_rpc_channel_close(conn->channel);
        conn->call = NULL;
        conn->channel = NULL;
        conn->failing_since = conn->retry_at = 0;
        conn->server = primary;
    }
    if (!primary.incarnation) conn->retry_at = pt_now() + SECONDS_WITHOUT_PRIMARY;
    if (conn->call || pt_now() < conn->retry_at) return NULL;
    if (!conn->channel || conn->failing_since) {
        pt_rpc_channel_close(conn->channel);
        conn->channel =
            pt_rpc_channel_open(primary.address, client->job.credentials, PT_MAX_PS_MESSAGE, CONNECT_SECONDS);
    }
    client->requests[group].server_incarnation = primary.incarnation;
    return pt_rpc_call_start_with(client->queue, conn->channel, path, &client->requests[group].base,
                                  conn->rows, client->job.step_timeout, conn, &conn->call);
}

/* A client of tables has the C API's options, and not a job's. */
static const char *option_named(const pt_ps_job *job, const char *in_job, const char *in_conf) {
    return job->run.id == PT_TABLES_RUN ? in_conf : in_job;
}

static pontis_error *finish(pt_ps_client *client, connection *conn, double started) {
    const pt_ps_job *job = &client->job;
    const size_t server = conn->server.index;
    const double now = pt_now();
    const ProtobufCMessage *message = NULL;
    pontis_error *err =
        pt_rpc_call_finish(conn->call, &pontis__ps__reply__descriptor, &conn->inbox, &message);
    conn->call = NULL;
    conn->reply = (const Pontis__Ps__Reply *)message;
    conn->is_refused = err && err->code == PT_EBUSY;
    if (!err || conn->is_refused) {
        pt_error_free(err);
        conn->pending = conn->is_refused || conn->reply->not_yet;
        if (conn->pending && !conn->is_refused) conn->not_yet_at = now;
        conn->has_answered = true;
        conn->failing_since = 0;
        conn->retry_at = now + PT_MIN(MIN_WAIT + WAIT_SHARE * (now - started), POLL_SECONDS);
        return NULL;
    }
    if (err->code == PT_EMISMATCH) job->notify(job->context, PT_PS_FENCED, started);
    if (!conn->failing_since) conn->failing_since = now;
    if (err->code != PT_EUNAVAILABLE) return pt_error_prefix(err, "ps %zu", server);
    if (!conn->has_answered) err = pt_rpc_suspect_tls(err, job->credentials);
    if (now - conn->failing_since > job->peer_timeout)
        return pt_error_prefix(err, "ps %zu at %s has not answered for %g s (%s)", server,
                               conn->server.address, job->peer_timeout,
                               option_named(job, "--peer_timeout", "connect_timeout"));
    conn->retry_at = now + SECONDS_AFTER_FAILURE;
    pt_error_free(err);
    return NULL;
}

static pontis_error *check_deadline(const pt_ps_client *client, const connection *conn, double waited,
                                    bool *logged) {
    const size_t server = conn->server.index;
    const char *what = conn->failing_since                     ? "to answer"
                       : conn->is_refused                      ? "to have room (its --max_memory_in_flight)"
                       : client->job.run.sync && conn->channel ? "to have every worker's push"
                                                               : "to be ready";
    *logged |= client->job.run.id == PT_TABLES_RUN; /* libpontis prints nothing */
    if (!*logged && waited > QUIET_SECONDS) pt_log(PT_LOG_INFO, "waiting for ps %zu %s", server, what);
    *logged |= waited > QUIET_SECONDS;
    if (waited <= client->job.step_timeout) return NULL;
    return PT_ERROR(PT_ETIMEOUT, "gave up after %.0f s (%s) waiting for ps %zu %s", waited,
                    option_named(&client->job, "--step_timeout", "call_timeout"), server, what);
}

bool pt_ps_client_is_ahead(const pt_ps_client *client) {
    for (size_t s = 0; s < client->job.run.ps_num; s++)
        if (pt_now() - client->connections[s].not_yet_at > SECONDS_TO_SEEM_FROZEN) return false;
    return client->job.run.sync;
}

pontis_error *pt_ps_client_call(pt_ps_client *client, const char *method) {
    char path[64];
    snprintf(path, sizeof path, PT_PS_PATH "%s", method);
    const size_t servers = client->job.run.ps_num;
    const double started = pt_now();
    pontis_error *err = NULL;
    for (bool logged = false; !err;) {
        size_t awaited = servers;
        double wait = POLL_SECONDS;
        bool any_open = false;
        err = client->job.poll(client->job.context);
        for (size_t s = 0; !err && s < servers; s++) {
            const connection *conn = &client->connections[s];
            if (!conn->pending) continue;
            awaited = s;
            err = start_if_due(client, s, path);
            any_open |= conn->call != NULL;
            if (!conn->call && conn->retry_at) wait = PT_MIN(wait, conn->retry_at - pt_now());
        }
        if (err || awaited == servers) break;
        client->job.notify(client->job.context, PT_PS_WAITING, started);
        if (!any_open) pt_sleep(wait); /* finer than the queue's milliseconds */
        connection *ended = any_open ? pt_rpc_queue_next(client->queue, wait) : NULL;
        err = ended ? finish(client, ended, started)
                    : check_deadline(client, &client->connections[awaited], pt_now() - started, &logged);
    }
    for (connection *conn = client->connections; conn < client->connections + servers; conn++) {
        if (conn->call) pt_rpc_call_abandon(client->queue, conn->call);
        conn->call = NULL;
    }
    if (strcmp(method, "Push") != 0) return err;
    client->step += !err;
    client->job.notify(client->job.context, PT_PS_PUSHED, started);
    return err;
}

static int by_worker_and_latest(const void *left, const void *right) {
    const Pontis__Ps__Mark *a = left, *b = right;
    if (a->worker != b->worker) return a->worker < b->worker ? -1 : 1;
    if (a->incarnation != b->incarnation) return a->incarnation > b->incarnation ? -1 : 1;
    return (a->sequence < b->sequence) - (a->sequence > b->sequence);
}

/* Each client's latest push in any group's reply. */
static pontis_error *merge_marks(const pt_ps_client *client, pt_buffer *marks, pt_buffer *latest) {
    pontis_error *err = NULL;
    marks->size = latest->size = 0;
    for (size_t g = 0; g < client->job.run.ps_num; g++) {
        const Pontis__Ps__Reply *reply = client->connections[g].reply;
        for (size_t i = 0; !err && i < reply->n_marks; i++) {
            Pontis__Ps__Mark mark = *reply->marks[i];
            mark.base.n_unknown_fields = 0; /* they are in the reply's memory */
            err = pt_buffer_append(marks, &mark, sizeof mark);
        }
    }
    const size_t count = marks->size / sizeof(Pontis__Ps__Mark);
    Pontis__Ps__Mark *all = marks->data;
    if (count) qsort(all, count, sizeof *all, by_worker_and_latest);
    for (Pontis__Ps__Mark *mark = all; !err && count && mark < all + count; mark++)
        if (mark == all || mark->worker != mark[-1].worker)
            err = pt_buffer_append(latest, (const void *)&mark, sizeof(Pontis__Ps__Mark *));
    return err;
}

pontis_error *pt_ps_client_call_at_cut(pt_ps_client *client, const char *method,
                                       void (*fill)(const void *context, Pontis__Ps__Request *request),
                                       const void *context) {
    const size_t groups = client->job.run.ps_num;
    const double started = pt_now();
    pt_buffer marks = {0}, latest = {0};
    pontis_error *err = NULL;
    for (double hold = FIRST_HOLD_SECONDS; !err; pt_sleep(2 * FIRST_HOLD_SECONDS)) {
        Pontis__Ps__Request *requests = pt_ps_client_begin(client, groups);
        const uint64_t cut =
            pt_subkey(pt_subkey(requests->worker, requests->worker_incarnation), requests->sequence) | 1;
        for (size_t g = 0; g < groups; g++) {
            requests[g].cut = cut;
            requests[g].hold_seconds = hold;
            fill(context, &requests[g]);
        }
        err = pt_ps_client_call(client, "Cut");
        if (!err) err = merge_marks(client, &marks, &latest);
        if (err) break;
        requests = pt_ps_client_begin(client, groups);
        for (size_t g = 0; g < groups; g++) {
            requests[g].cut = cut;
            requests[g].marks = (Pontis__Ps__Mark **)latest.data;
            requests[g].n_marks = latest.size / sizeof(Pontis__Ps__Mark *);
            fill(context, &requests[g]);
        }
        err = pt_ps_client_call(client, method);
        bool is_gone = false, has_straggler = false;
        for (size_t g = 0; !err && g < groups; g++) {
            is_gone |= client->connections[g].reply->is_gone;
            has_straggler |= client->connections[g].reply->has_straggler;
        }
        if (!is_gone) break;
        if (!has_straggler) hold *= 2;
        if (pt_now() - started > client->job.step_timeout)
            err = PT_ERROR(PT_ETIMEOUT, "gave up after %.0f s: the servers never had the same pushes",
                           pt_now() - started);
    }
    pt_buffer_free(&marks);
    pt_buffer_free(&latest);
    return err;
}
