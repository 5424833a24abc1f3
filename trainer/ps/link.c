#include "trainer/ps/link.h"

#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/pool.h"

#define BEATS_TO_A_TIMEOUT 10
#define POLL_SECONDS 0.02
#define SECONDS_FOR_A_MESSAGE 600.0 /* of a follower that still answers heartbeats */

typedef struct {
    pt_rpc_channel *channel;
    pt_rpc_queue *queue;
    pt_rpc_call *call;
    pt_rpc_inbox inbox;
    double sent_at;
} connection;

struct pt_link {
    Pontis__Ps__Request header;
    uint64_t id;
    double timeout;
    const pt_credentials *credentials;
    connection messages, beats;
    pthread_t thread;
    bool is_beating;
    _Atomic double confirmed_at; /* when the last call that was answered was sent */
    _Atomic size_t room;
    atomic_bool is_answered, is_followed;
    _Atomic(pontis_error *) failure;
};

void pt_link_fail(pt_link *link, pontis_error *cause) {
    pontis_error *none = NULL;
    if (!atomic_compare_exchange_strong(&link->failure, &none, cause)) pt_error_free(cause);
}

static pontis_error *start_call(pt_link *link, connection *over, const char *path,
                                Pontis__Ps__Replication *message, const pt_rpc_packed *write) {
    Pontis__Ps__Request request = link->header;
    message->link = link->id;
    request.replication = message;
    over->sent_at = pt_now();
    return pt_rpc_call_start_with(over->queue, over->channel, path, &request.base, write,
                                  SECONDS_FOR_A_MESSAGE, over, &over->call);
}

static bool goes_on(pt_link *link) {
    if (pt_now() - link->confirmed_at > link->timeout)
        pt_link_fail(
            link, PT_ERROR(PT_ETIMEOUT, "it has been silent for %g s (--failover_timeout)", link->timeout));
    return !link->failure;
}

static pontis_error *await_answer(pt_link *link, connection *over) {
    pt_rpc_call *call = over->call;
    over->call = NULL;
    while (!pt_rpc_queue_next(over->queue, POLL_SECONDS)) {
        if (goes_on(link)) continue;
        pt_rpc_call_abandon(over->queue, call);
        return pt_error_copy(link->failure);
    }
    const ProtobufCMessage *reply = NULL;
    pontis_error *err = pt_rpc_call_finish(call, &pontis__ps__reply__descriptor, &over->inbox, &reply);
    /* Until it has had the first message, it refuses heartbeats. */
    if (err && (err->code != PT_EMISMATCH || link->is_followed)) return err;
    if (!err) link->room = ((const Pontis__Ps__Reply *)reply)->room;
    if (!err) link->is_followed = true;
    link->is_answered = true;
    if (over->sent_at > link->confirmed_at) link->confirmed_at = over->sent_at;
    return err;
}

static void *beat(void *context) {
    pt_link *link = context;
    while (goes_on(link)) {
        if (pt_now() - link->beats.sent_at < link->timeout / BEATS_TO_A_TIMEOUT) {
            pt_sleep(PT_MIN(POLL_SECONDS, link->timeout / BEATS_TO_A_TIMEOUT));
            continue;
        }
        Pontis__Ps__Replication message = PONTIS__PS__REPLICATION__INIT;
        pontis_error *err = start_call(link, &link->beats, PT_PS_PATH "Heartbeat", &message, NULL);
        if (!err) err = await_answer(link, &link->beats);
        if (err && !link->is_answered)
            pt_link_fail(link, pt_rpc_suspect_tls(err, link->credentials));
        else
            pt_error_free(err); /* from then on only silence counts */
    }
    return NULL;
}

static connection connect_to(const char *address, const pt_credentials *credentials, double timeout) {
    return (connection){.channel = pt_rpc_channel_open(address, credentials, PT_MAX_PS_MESSAGE, timeout),
                        .queue = pt_rpc_queue_new()};
}

static void disconnect(connection *over) {
    pt_rpc_channel_close(over->channel);
    pt_rpc_queue_free(over->queue);
    pt_rpc_inbox_free(&over->inbox);
}

pontis_error *pt_link_open(const pt_ps_server *follower, size_t group, uint64_t id, double failover_timeout,
                           const pt_credentials *credentials, pt_link **out) {
    pt_link *link = *out = malloc(sizeof *link);
    if (!link) return pt_out_of_memory();
    *link = (pt_link){.header = PONTIS__PS__REQUEST__INIT,
                      .id = id,
                      .timeout = failover_timeout,
                      .credentials = credentials,
                      .messages = connect_to(follower->address, credentials, failover_timeout),
                      .beats = connect_to(follower->address, credentials, failover_timeout),
                      .confirmed_at = pt_now(),
                      .room = SIZE_MAX};
    link->header.protocol = PT_PS_PROTOCOL;
    link->header.run = follower->run;
    link->header.group = (uint32_t)group;
    link->header.server_incarnation = follower->incarnation;
    pontis_error *err = pt_thread_start(&link->thread, beat, link);
    link->is_beating = !err;
    if (!err) return NULL;
    pt_link_close(link);
    *out = NULL;
    return err;
}

void pt_link_close(pt_link *link) {
    if (!link) return;
    pt_link_fail(link, PT_ERROR(PT_ECANCELLED, "it is closed"));
    if (link->is_beating) pthread_join(link->thread, NULL);
    disconnect(&link->messages);
    disconnect(&link->beats);
    pt_error_free(link->failure);
    free(link);
}

void pt_link_send(pt_link *link, Pontis__Ps__Replication *message, const pt_rpc_packed *write) {
    pontis_error *err =
        link->failure ? NULL : start_call(link, &link->messages, PT_PS_PATH "Replicate", message, write);
    if (err) pt_link_fail(link, err);
}

bool pt_link_await(pt_link *link) {
    if (!link->messages.call) return false;
    pontis_error *err = await_answer(link, &link->messages);
    if (err) pt_link_fail(link, err);
    return !err;
}

bool pt_link_is_answered(const pt_link *link) {
    return link->is_answered;
}

bool pt_link_has_lease(const pt_link *link) {
    return !link->failure && pt_now() - link->confirmed_at < link->timeout / 2;
}

const char *pt_link_failure(const pt_link *link) {
    const pontis_error *failure = link->failure;
    return failure ? failure->message : NULL;
}

size_t pt_link_room(const pt_link *link) {
    return link->room;
}
