#include "trainer/ps/ps_client.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "trainer/variables/rows.h"

#define POLL_SECONDS 0.05
#define CONNECT_SECONDS 20.0
#define SECONDS_AFTER_FAILURE 0.05
#define MIN_WAIT 0.0002
/* After "not yet", a call waits this share of its time so far. So repeats and lateness both cost little. */
#define WAIT_SHARE 0.05
#define QUIET_SECONDS 10.0
#define SECONDS_TO_SEEM_FROZEN 1.0

typedef struct {
    bool pending;        /* the call under way needs its answer */
    pt_rpc_packed *rows; /* of its request, for every try */
    const Pontis__Ps__Reply *reply;
    uint64_t incarnation; /* that the channel leads to */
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

const Pontis__Ps__Reply *pt_ps_client_reply(const pt_ps_client *client, size_t server) {
    return client->connections[server].reply;
}

pontis_error *pt_ps_client_rows(const pt_ps_client *client, size_t server, size_t entry, pt_rpc_fields *out) {
    const pt_buffer *parts = &client->connections[server].inbox.parts;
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
    request.worker = (uint32_t)client->job.run.index;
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
        client->requests[s] = request;
    }
    return client->requests;
}

pontis_error *pt_ps_client_set_rows(pt_ps_client *client, size_t server, Pontis__Ps__Rows **rows,
                                    size_t count, pt_buffer *const *owners) {
    Pontis__Ps__Request fields = PONTIS__PS__REQUEST__INIT;
    fields.rows = rows;
    fields.n_rows = count;
    return pt_rpc_packed_new(&fields.base, owners, &client->connections[server].rows);
}

/* Starts the server's call if it is due, and cuts short one to a server that has been replaced. */
static pontis_error *start_if_due(pt_ps_client *client, size_t server, const char *path) {
    connection *conn = &client->connections[server];
    uint64_t incarnation = 0;
    const char *address = client->job.find_server(client->job.context, server, &incarnation);
    if (conn->call && conn->incarnation != incarnation) pt_rpc_call_cancel(conn->call);
    if (conn->call || !incarnation || pt_now() < conn->retry_at) return NULL;
    if (conn->incarnation != incarnation) conn->failing_since = 0;
    if (conn->incarnation != incarnation || conn->failing_since) {
        pt_rpc_channel_close(conn->channel);
        conn->channel =
            pt_rpc_channel_open(address, client->job.credentials, PT_MAX_PS_MESSAGE, CONNECT_SECONDS);
    }
    client->requests[server].server_incarnation = conn->incarnation = incarnation;
    return pt_rpc_call_start_with(client->queue, conn->channel, path, &client->requests[server].base,
                                  conn->rows, client->job.step_timeout, conn, &conn->call);
}

static pontis_error *finish(pt_ps_client *client, connection *conn, double started) {
    const pt_ps_job *job = &client->job;
    const size_t server = (size_t)(conn - client->connections);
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
        return pt_error_prefix(err, "ps %zu at %s has not answered for %g s (--peer_timeout)", server,
                               job->find_server(job->context, server, &(uint64_t){0}), job->peer_timeout);
    conn->retry_at = now + SECONDS_AFTER_FAILURE;
    pt_error_free(err);
    return NULL;
}

static pontis_error *check_deadline(const pt_ps_client *client, size_t server, double waited, bool *logged) {
    const char *what = client->connections[server].failing_since ? "to answer"
                       : client->connections[server].is_refused  ? "to have room (its --max_memory_in_flight)"
                       : client->job.run.sync                    ? "to have every worker's push"
                                                                 : "to be ready";
    if (!*logged && waited > QUIET_SECONDS) pt_log(PT_LOG_INFO, "waiting for ps %zu %s", server, what);
    *logged |= waited > QUIET_SECONDS;
    if (waited <= client->job.step_timeout) return NULL;
    return PT_ERROR(PT_ETIMEOUT, "gave up after %.0f s (--step_timeout) waiting for ps %zu %s", waited,
                    server, what);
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
    const bool is_save = !strcmp(method, "Save");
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
        if (!(any_open && is_save)) client->job.notify(client->job.context, PT_PS_WAITING, started);
        if (!any_open) pt_sleep(wait); /* finer than the queue's milliseconds */
        connection *ended = any_open ? pt_rpc_queue_next(client->queue, wait) : NULL;
        err = ended ? finish(client, ended, started)
                    : check_deadline(client, awaited, pt_now() - started, &logged);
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
