#include "trainer/ps/ps_client.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/log.h"

#define POLL_SECONDS 0.05
#define CONNECT_SECONDS 20.0
#define SECONDS_AFTER_FAILURE 0.05
#define SHORTEST_WAIT 0.0002
/* Of the time waited so far: asking again then costs little, and so does being late. */
#define WAIT_SHARE 0.05
#define QUIET_SECONDS 10.0
#define SECONDS_TO_SEEM_FROZEN 1.0

pontis_error *pt_link_open(pt_job *job, uint64_t step, pt_ps_client **out) {
    pt_ps_client *link = *out = calloc(1, sizeof *link + job->run.shape.ps_num * sizeof(pt_ps_line));
    if (!link) return pt_out_of_memory();
    *link = (pt_ps_client){job, step, 0, pt_rpc_queue_new(), job->run.shape.ps_num};
    return NULL;
}

void pt_link_close(pt_ps_client *link) {
    if (!link) return;
    for (size_t s = 0; s < link->count; s++) {
        pt_rpc_channel_close(link->lines[s].channel);
        pt_rpc_inbox_free(&link->lines[s].inbox);
    }
    pt_rpc_queue_free(link->queue);
    free(link);
}

void pt_link_begin(pt_ps_client *link, size_t wanted) {
    link->sequence++;
    for (size_t s = 0; s < link->count; s++) {
        pt_ps_line *line = &link->lines[s];
        line->wanted = s < wanted;
        line->retry_at = line->failing_since = 0;
        pontis__ps__request__init(&line->request);
        line->request.protocol = PT_PS_PROTOCOL;
        line->request.run = link->job->run.id;
        line->request.worker = (uint32_t)link->job->peers.index;
        line->request.worker_incarnation = link->job->peers.incarnation;
        line->request.sequence = link->sequence;
        line->request.step = link->step;
    }
}

/* Starts the line's call if it is due, and cuts short one to a server that has been replaced. */
static pontis_error *tend(pt_ps_client *link, size_t server, const char *path) {
    pt_ps_line *line = &link->lines[server];
    const pt_peers *peers = &link->job->peers;
    const uint64_t incarnation = peers->servers[server].incarnation;
    if (line->call && line->incarnation != incarnation) pt_rpc_call_cancel(line->call);
    if (line->call || !incarnation || pt_now() < line->retry_at) return NULL;
    if (line->incarnation != incarnation) line->failing_since = 0;
    if (line->incarnation != incarnation || line->failing_since) {
        pt_rpc_channel_close(line->channel);
        line->channel = pt_rpc_channel_open(peers->addresses[server], &peers->credentials,
                                            PT_LARGEST_PS_MESSAGE, CONNECT_SECONDS);
    }
    line->request.server_incarnation = line->incarnation = incarnation;
    return pt_rpc_call_start(link->queue, line->channel, path, &line->request.base,
                             link->job->place->step_timeout, line, &line->call);
}

static pontis_error *finish(pt_ps_client *link, pt_ps_line *line, double started) {
    const size_t server = (size_t)(line - link->lines);
    const double now = pt_now();
    const ProtobufCMessage *message = NULL;
    pontis_error *err =
        pt_rpc_call_finish(line->call, &pontis__ps__reply__descriptor, &line->inbox, &message);
    line->call = NULL;
    line->reply = (const Pontis__Ps__Reply *)message;
    line->is_refused = err && err->code == PT_EBUSY;
    if (!err || line->is_refused) {
        pt_error_free(err);
        line->wanted = line->is_refused || line->reply->not_yet;
        if (line->wanted && !line->is_refused) line->not_yet_at = now;
        line->has_answered = true;
        line->failing_since = 0;
        line->retry_at = now + PT_MIN(SHORTEST_WAIT + WAIT_SHARE * (now - started), POLL_SECONDS);
        return NULL;
    }
    if (err->code == PT_EMISMATCH) link->job->state = PT_JOB_REPLACED;
    if (!line->failing_since) line->failing_since = now;
    if (err->code != PT_EUNAVAILABLE) return pt_error_prefix(err, "ps %zu", server);
    if (!line->has_answered) err = pt_rpc_suspect_tls(err, &link->job->peers.credentials);
    if (now - line->failing_since > link->job->place->peer_timeout)
        return pt_error_prefix(err, "ps %zu at %s has not answered for %g s (--peer_timeout)", server,
                               link->job->peers.addresses[server], link->job->place->peer_timeout);
    line->retry_at = now + SECONDS_AFTER_FAILURE;
    pt_error_free(err);
    return NULL;
}

static void abandon(pt_ps_client *link) {
    for (pt_ps_line *line = link->lines; line < link->lines + link->count; line++) {
        if (line->call) pt_rpc_call_abandon(link->queue, line->call);
        line->call = NULL;
    }
}

static pontis_error *check_patience(const pt_ps_client *link, size_t server, double waited, bool *logged) {
    const char *what = link->lines[server].failing_since ? "to answer"
                       : link->lines[server].is_refused  ? "to have room (its --max_memory_in_flight)"
                       : link->job->run.shape.sync       ? "to have every worker's push"
                                                         : "to be ready";
    if (!*logged && waited > QUIET_SECONDS) pt_log(PT_LOG_INFO, "waiting for ps %zu %s", server, what);
    *logged |= waited > QUIET_SECONDS;
    if (waited <= link->job->place->step_timeout) return NULL;
    return PT_ERROR(PT_ETIMEOUT, "gave up after %.0f s (--step_timeout) waiting for ps %zu %s", waited,
                    server, what);
}

bool pt_link_is_ahead(const pt_ps_client *link) {
    for (const pt_ps_line *line = link->lines; line < link->lines + link->count; line++)
        if (pt_now() - line->not_yet_at > SECONDS_TO_SEEM_FROZEN) return false;
    return link->job->run.shape.sync;
}

pontis_error *pt_link_call(pt_ps_client *link, const char *method) {
    char path[64];
    snprintf(path, sizeof path, PT_PS_PATH "%s", method);
    const double started = pt_now();
    const bool is_save = !strcmp(method, "Save");
    pontis_error *err = NULL;
    for (bool logged = false; !err;) {
        size_t awaited = link->count;
        double wait = POLL_SECONDS;
        bool any_open = false;
        err = pt_job_poll(link->job);
        for (size_t s = 0; !err && s < link->count; s++) {
            const pt_ps_line *line = &link->lines[s];
            if (!line->wanted) continue;
            awaited = s;
            err = tend(link, s, path);
            any_open |= line->call != NULL;
            if (!line->call && line->retry_at) wait = PT_MIN(wait, line->retry_at - pt_now());
        }
        if (err || awaited == link->count) break;
        /* A server may take its time over writing a checkpoint, but nothing else delays the chief's stop. */
        link->job->is_stuck |= link->job->stop_seen && !(any_open && is_save) &&
                               pt_now() - PT_MAX(started, link->job->stop_seen) > PT_STOP_GRACE &&
                               !link->job->peers.index;
        if (!any_open) pt_sleep(wait); /* finer than the queue's milliseconds */
        pt_ps_line *ended = any_open ? pt_rpc_queue_next(link->queue, wait) : NULL;
        err =
            ended ? finish(link, ended, started) : check_patience(link, awaited, pt_now() - started, &logged);
    }
    abandon(link);
    return err;
}
