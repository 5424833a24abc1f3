#include "trainer/ps/service.h"

#include <stdatomic.h>

#define MAX_REPLICAS 2

struct pt_ps_service {
    pt_ps_settings settings;
    pt_pool *followers; /* for the calls of primaries */
    atomic_bool is_in_run;
    pthread_rwlock_t lock; /* calls share it, and keep the run from ending */
    pt_replica_host host;
    pt_replica *replicas[MAX_REPLICAS]; /* by side */
};

pontis_error *pt_ps_service_new(const pt_ps_settings *settings, pt_ps_service **out) {
    *out = malloc(sizeof **out);
    if (!*out) return pt_out_of_memory();
    **out = (pt_ps_service){.settings = *settings, .lock = PTHREAD_RWLOCK_INITIALIZER};
    return pt_pool_new(MAX_REPLICAS, &(*out)->followers);
}

void pt_ps_service_free(pt_ps_service *self) {
    if (!self) return;
    pt_pool_free(self->followers);
    pthread_rwlock_destroy(&self->lock);
    free(self);
}

static size_t group_at(const pt_ps_server *server, size_t side) {
    return (server->index + server->ps_num - side) % server->ps_num;
}

pontis_error *pt_ps_begin_run(pt_ps_service *self, const pt_ps_server *server, pt_slice_map *map,
                              const pt_ps_machine *machine) {
    self->host = (pt_replica_host){.self = *server,
                                   .map = map,
                                   .machine = *machine,
                                   .credentials = self->settings.credentials,
                                   .failover_timeout = self->settings.failover_timeout,
                                   .memory_limit = self->settings.memory_limit};
    pontis_error *err = NULL;
    for (size_t side = 0; !err && side < server->replicas; side++)
        err = pt_replica_open(&self->host, group_at(server, side), &self->replicas[side]);
    self->is_in_run = !err;
    return err;
}

void pt_ps_end_run(pt_ps_service *self) {
    self->is_in_run = false;
    pthread_rwlock_wrlock(&self->lock);
    pthread_rwlock_unlock(&self->lock);
    for (size_t side = 0; side < MAX_REPLICAS; side++) {
        pt_replica_close(self->replicas[side]);
        self->replicas[side] = NULL;
    }
}

pontis_error *pt_ps_poll(pt_ps_service *self, pt_ps_status *out) {
    const size_t replicas = self->host.self.replicas;
    *out = (pt_ps_status){.row_bytes = self->host.row_bytes};
    pontis_error *err = NULL;
    for (size_t side = 0; !err && side < replicas; side++) {
        pt_replica_status status = {0};
        err = pt_replica_poll(self->replicas[side], &status);
        out->primaries += status.is_primary;
        out->backups += status.is_backup;
        out->unprotected += status.is_primary && replicas > 1 && !status.has_backup;
    }
    out->is_ready = out->primaries + out->backups == replicas;
    return err;
}

pontis_error *pt_ps_write(pt_ps_service *self, const char *method, const Pontis__Ps__Request *request) {
    pontis_error *err = NULL;
    for (size_t side = 0; !err && side < self->host.self.replicas; side++)
        err = pt_replica_write(self->replicas[side], method, request);
    return err;
}

static pontis_error *dispatch(pt_ps_service *self, pt_ps_call *call) {
    const Pontis__Ps__Request *request = call->request;
    const pt_ps_server *own = &self->host.self;
    const char *method = call->exchange->method;
    /* A write that is passed on still names the primary. Its link vouches for it. */
    const bool is_passed_on = request->replication && *request->replication->method;
    if (request->run != own->run || (request->server_incarnation != own->incarnation && !is_passed_on))
        return PT_ERROR(PT_EUNAVAILABLE,
                        "the call is for another run, or for an earlier process at this address");
    size_t side = 0;
    while (side < own->replicas && group_at(own, side) != request->group) side++;
    if (side == own->replicas)
        return PT_ERROR(PT_EINVAL, "the group %u belongs to other servers", request->group);
    const bool is_heartbeat = !strcmp(method, "Heartbeat"),
               is_primarys = is_heartbeat || !strcmp(method, "Replicate");
    if (is_primarys != (request->replication != NULL))
        return PT_ERROR(PT_EINVAL, "only a primary's calls have \"replication\", and they all do");
    if (!is_primarys) return pt_replica_serve(self->replicas[side], method, call);
    return (is_heartbeat ? pt_replica_heartbeat : pt_replica_follow)(self->replicas[side], call);
}

static pontis_error *ask_again(pt_ps_call *call) {
    if (call->request->replication) return PT_ERROR(PT_EUNAVAILABLE, "it is in no run");
    call->reply.not_yet = true;
    return pt_rpc_answer(call->exchange, &call->reply.base);
}

static pontis_error *handle(void *context, pt_rpc_exchange *exchange) {
    pt_ps_service *self = context;
    pt_ps_call call = {.request = (const Pontis__Ps__Request *)exchange->request,
                       .exchange = exchange,
                       .reply = PONTIS__PS__REPLY__INIT,
                       .max_reply_bytes = self->settings.max_reply_bytes};
    if (call.request->protocol > PT_PS_PROTOCOL)
        return PT_ERROR(PT_EUNSUPPORTED, "the request needs protocol %u, and this server speaks %d",
                        call.request->protocol, PT_PS_PROTOCOL);
    if (!self->is_in_run) return ask_again(&call); /* so that the end of a run finds the lock free */
    pthread_rwlock_rdlock(&self->lock);
    pontis_error *err = self->is_in_run ? dispatch(self, &call) : ask_again(&call);
    pthread_rwlock_unlock(&self->lock);
    pt_ps_call_free(&call);
    /* These would travel as "unavailable" and be retried, but no other server would do better. */
    if (err && (err->code == PT_ENOMEM || err->code == PT_EIO)) err->code = PT_ELIMIT;
    return err;
}

pt_rpc_service pt_ps_methods(pt_ps_service *self, pt_pool *pool) {
    return (pt_rpc_service){.methods = &pontis__ps__variables__descriptor,
                            .handle = handle,
                            .context = self,
                            .pool = pool,
                            .quick_method = "Heartbeat",
                            .in_place_field = PT_PS_REQUEST_ROWS,
                            .reserved_method = "Replicate",
                            .reserved_pool = self ? self->followers : NULL};
}
