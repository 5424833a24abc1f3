#include "trainer/ps/service.h"

#include <string.h>

#include "common/base/text.h"

#define SECONDS_TO_BE_MISSED 1.0 /* our copy of ZooKeeper's list may be behind a new worker's first call */

static pontis_error *greet(pt_ps_state *ps_state, const Pontis__Ps__Request *request, pt_arena *memory,
                           Pontis__Ps__Reply *reply) {
    (void)ps_state, (void)request, (void)memory, (void)reply;
    return NULL;
}

static const struct {
    const char *name;
    pt_ps_method *run;
} methods[] = {
    {"Hello", greet},           {"Pull", pt_ps_state_pull},
    {"Push", pt_ps_state_push}, {"Lease", pt_ps_state_lease},
    {"Save", pt_ps_state_save},
};

static pontis_error *admit(const pt_ps_service *service, const Pontis__Ps__Request *request) {
    const pt_ps_state *ps_state = service->ps_state;
    if (request->run != ps_state->run || request->server_incarnation != service->incarnation)
        return PT_ERROR(PT_EUNAVAILABLE,
                        "the call is for another run, or for an earlier process at this address");
    if (request->worker >= ps_state->shape.worker_num)
        return PT_ERROR(PT_EINVAL, "the run has no worker %u", request->worker);
    if (request->worker_incarnation < ps_state->workers[request->worker].incarnation)
        return PT_ERROR(PT_EMISMATCH, "another process has taken this one's place as worker %u",
                        request->worker);
    return NULL;
}

static pontis_error *mutate_once(pt_ps_state *ps_state, pt_ps_method *run, const Pontis__Ps__Request *request,
                                 pt_arena *memory, Pontis__Ps__Reply *reply) {
    pt_ps_state_meet(ps_state, request->worker, request->worker_incarnation);
    pt_worker_slot *slot = &ps_state->workers[request->worker];
    if (!request->sequence || request->sequence < slot->sequence)
        return PT_ERROR(PT_EINVAL, "the sequence number %" PRIu64 " is out of date", request->sequence);
    if (request->sequence == slot->sequence) {
        *reply = slot->reply;
        return NULL;
    }
    pontis_error *err = run(ps_state, request, memory, reply);
    if (err || reply->not_yet) return err;
    slot->sequence = request->sequence;
    slot->reply = *reply;
    return NULL;
}

static pontis_error *check_pull_size(const pt_ps_service *service, const Pontis__Ps__Request *request,
                                     pt_rpc_exchange *exchange) {
    const size_t bytes = pt_ps_state_pull_bytes(service->ps_state, request);
    if (bytes <= service->max_reply_bytes) return NULL;
    char what[64];
    snprintf(what, sizeof what, "a pull of %s bytes", pt_count_text(bytes).text);
    return pt_rpc_refuse(exchange, PT_REPLY_LIMIT, what, pt_bytes_text(service->max_reply_bytes).text);
}

static pontis_error *answer(pt_ps_service *service, pt_ps_method *run, const Pontis__Ps__Request *request,
                            pt_rpc_exchange *exchange) {
    pt_arena memory = {0};
    Pontis__Ps__Reply reply = PONTIS__PS__REPLY__INIT;
    const bool only_reads = run == pt_ps_state_pull;
    (only_reads ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&service->lock);
    reply.not_yet = !service->ps_state;
    pontis_error *err = service->ps_state ? admit(service, request) : NULL;
    if (!err && *exchange->abandoned) err = PT_ERROR(PT_ECANCELLED, "the caller has left");
    if (!err && service->ps_state && only_reads) err = check_pull_size(service, request, exchange);
    if (!err && service->ps_state)
        err = only_reads ? run(service->ps_state, request, &memory, &reply)
                         : mutate_once(service->ps_state, run, request, &memory, &reply);
    if (!err) err = pt_rpc_answer(exchange, &reply.base);
    pthread_rwlock_unlock(&service->lock);
    pt_arena_free(&memory);
    /* These would travel as "unavailable" and be retried, but no other server can stand in for this one. */
    if (err && (err->code == PT_ENOMEM || err->code == PT_EIO)) err->code = PT_ELIMIT;
    return err;
}

pontis_error *pt_ps_handle(void *context, pt_rpc_exchange *exchange) {
    const Pontis__Ps__Request *request = (const Pontis__Ps__Request *)exchange->request;
    if (request->protocol > PT_PS_PROTOCOL)
        return PT_ERROR(PT_EUNSUPPORTED, "the request needs protocol %u, and this server speaks %d",
                        request->protocol, PT_PS_PROTOCOL);
    for (size_t m = 0; m < PT_COUNT(methods); m++)
        if (!strcmp(methods[m].name, exchange->method))
            return answer(context, methods[m].run, request, exchange);
    return PT_ERROR(PT_EUNSUPPORTED, "this server has no method %s", exchange->method);
}

void pt_ps_hold(pt_ps_service *service, uint64_t incarnation, pt_ps_state *ps_state) {
    pthread_rwlock_wrlock(&service->lock);
    pt_ps_state *earlier = service->ps_state;
    service->incarnation = incarnation;
    service->ps_state = ps_state;
    pthread_rwlock_unlock(&service->lock);
    pt_ps_state_free(earlier);
}

void pt_ps_follow(pt_ps_service *service, pt_peers *peers) {
    pthread_rwlock_wrlock(&service->lock);
    pt_ps_state *ps_state = service->ps_state;
    for (uint32_t worker = 0; worker < ps_state->shape.worker_num; worker++) {
        pt_peer *peer = pt_peers_at(peers, PT_WORKER, worker);
        pt_ps_state_meet(ps_state, worker, peer->incarnation);
        if (pt_peer_absence(peer) > SECONDS_TO_BE_MISSED)
            pt_batch_leases_take_back(&ps_state->batch_leases, worker);
    }
    pthread_rwlock_unlock(&service->lock);
}
