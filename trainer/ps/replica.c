#include "trainer/ps/replica.h"

#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "trainer/ps/link.h"
#include "trainer/ps/senders.h"

#define POLL_SECONDS 0.01
#define PIECE_BYTES ((size_t)2 << 20)
#define TIMEOUTS_TO_START 5 /* for which a group that begins waits for its other server */
#define SECONDS_TO_BE_DELISTED (1.5 * PT_SESSION_SECONDS)
#define SECONDS_AFTER_FAILED_LINK 0.025
#define LONGEST_PAUSE 30.0

/* Where the copying of rows to a new follower has got to. */
typedef struct {
    uint64_t table;
    size_t row, end; /* rows that came later reach it as writes */
    bool has_table, is_done;
} copy_cursor;

struct pt_replica {
    pt_replica_host *host;
    size_t group;
    uint64_t side;
    pthread_t keeper;
    bool has_keeper;
    atomic_bool is_closing;
    _Atomic(pontis_error *) fault;
    _Atomic unsigned status; /* the bits of a pt_replica_status */

    pthread_rwlock_t lock;
    void *state;
    pt_senders senders;
    size_t row_bytes;
    pt_view view, claim; /* a claim's epoch is 0 once it has been decided */
    bool is_primary;
    pt_link *link;            /* to the follower */
    bool follower_may_lead;   /* it is the backup, or a claim may have made it that */
    bool awaits_first_backup; /* and takes no write until then */
    pontis_error *refusal;    /* of writes, if that server is alive and cannot be linked */
    uint64_t last_link;       /* the highest that it has followed */
    pt_buffer summary;        /* while that arrives */

    pthread_mutex_t heartbeat_lock;
    uint64_t followed; /* the link whose messages it takes, or 0 */
    double heard_at, primarys_timeout;

    /* The keeper's own. */
    double begun_at, follower_seen_at, next_link_at, pause;
    uint32_t link_count;
    uint64_t follower;
    copy_cursor cursor;
};

enum { IS_PRIMARY = 1, IS_BACKUP = 2, HAS_BACKUP = 4 };

static pt_ps_group group_of(pt_replica *self) {
    return (pt_ps_group){.index = self->group, .count = self->host->self.ps_num, .lock = &self->lock};
}

static size_t other_server(const pt_replica *self) {
    return pt_server_of_group(self->group, !self->side, self->host->self.ps_num);
}

static bool is_backup(const pt_replica *self) {
    return self->state && self->view.backup == self->host->self.incarnation && self->view.side != self->side;
}

static void count_rows(pt_replica *self) {
    size_t bytes = 0;
    const pt_row_map *rows = NULL;
    for (uint64_t table = 0; self->state && (rows = self->host->machine.find_table(self->state, &table));
         table++)
        bytes += pt_row_map_bytes(rows);
    self->host->row_bytes += bytes - self->row_bytes;
    self->row_bytes = bytes;
}

static size_t own_room(const pt_replica_host *host) {
    const size_t used = host->row_bytes;
    return host->memory_limit - PT_MIN(used, host->memory_limit);
}

static void follow_link(pt_replica *self, uint64_t link) {
    pthread_mutex_lock(&self->heartbeat_lock);
    self->followed = link;
    self->heard_at = pt_now();
    pthread_mutex_unlock(&self->heartbeat_lock);
}

/* Gives the state, which is to be closed without the lock. */
static void *give_up_state(pt_replica *self) {
    void *state = self->state;
    self->state = NULL;
    self->is_primary = false;
    pt_senders_free(&self->senders);
    pt_buffer_free(&self->summary);
    count_rows(self);
    follow_link(self, 0);
    return state;
}

static void close_state(const pt_replica *self, void *state) {
    if (state) self->host->machine.close(state);
}

static const pt_ps_method *find_method(const pt_replica *self, const char *name) {
    const pt_ps_method *method = self->host->machine.methods;
    while (method->name && strcmp(method->name, name) != 0) method++;
    return method->name ? method : NULL;
}

static pontis_error *answer(pt_ps_call *call) {
    pt_buffer *owners[PT_PS_BUFFERS + 1] = {0};
    for (size_t b = 0; b < PT_PS_BUFFERS; b++) owners[b] = &call->buffers[b];
    return pt_rpc_answer_from(call->exchange, &call->reply.base, owners);
}

static pontis_error *run_write(pt_replica *self, const pt_ps_method *method, pt_ps_call *call) {
    pontis_error *err = method->run(self->state, call);
    count_rows(self);
    return err || method->kind == PT_PS_OWN
               ? err
               : pt_senders_note(&self->senders, call, method->kind == PT_PS_PUSH);
}

/* As the primary. */

static bool surely_leads(const pt_replica *self) {
    return self->is_primary && (!self->follower_may_lead || pt_link_has_lease(self->link));
}

/* A write that the backup may lack is not acknowledged. Its repeat is, once the view has no backup. */
static pontis_error *write_to_both(pt_replica *self, const pt_ps_method *method, pt_ps_call *call,
                                   const pt_rpc_packed *packed) {
    if (self->awaits_first_backup && self->refusal && method->kind != PT_PS_OWN)
        return pt_error_copy(self->refusal);
    call->room = PT_MIN(own_room(self->host), self->link ? pt_link_room(self->link) : SIZE_MAX);
    call->reply.not_yet = self->awaits_first_backup || (method->kind == PT_PS_PUSH &&
                                                        pt_senders_holds_back(&self->senders, call->request));
    pontis_error *err = method->check && !call->reply.not_yet ? method->check(self->state, call) : NULL;
    if (err || call->reply.not_yet) return err;
    Pontis__Ps__Replication message = PONTIS__PS__REPLICATION__INIT;
    message.method = (char *)method->name;
    if (self->link) pt_link_send(self->link, &message, packed);
    err = run_write(self, method, call);
    if (self->link && !pt_link_await(self->link) && self->follower_may_lead) {
        call->reply = (Pontis__Ps__Reply)PONTIS__PS__REPLY__INIT;
        call->reply.not_yet = true;
    }
    if (err && self->link) pt_link_fail(self->link, pt_error_copy(err)); /* the two now differ */
    return err;
}

static pontis_error *lead(pt_replica *self, const pt_ps_method *method, pt_ps_call *call) {
    const pt_ps_machine *machine = &self->host->machine;
    pontis_error *err = machine->admit ? machine->admit(self->state, call->request) : NULL;
    if (!err && *call->exchange->abandoned) err = PT_ERROR(PT_ECANCELLED, "the caller has left");
    if (err) return err;
    if (!method) return pt_senders_begin_cut(&self->senders, call);
    if (method->kind == PT_PS_LOCAL && call->request->cut &&
        !pt_senders_reach_cut(&self->senders, call, &err))
        return err;
    if (method->kind == PT_PS_READ || method->kind == PT_PS_LOCAL) return method->run(self->state, call);
    bool is_repeat = false;
    err = pt_senders_answer_repeat(&self->senders, call, &is_repeat);
    return err || is_repeat ? err : write_to_both(self, method, call, call->exchange->packed);
}

pontis_error *pt_replica_serve(pt_replica *replica, const char *method, pt_ps_call *call) {
    const pt_ps_method *found = find_method(replica, method);
    if (!found && strcmp(method, "Cut") != 0)
        return PT_ERROR(PT_EUNSUPPORTED, "this server has no method %s", method);
    (found && found->kind == PT_PS_READ ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&replica->lock);
    call->reply.not_yet = !surely_leads(replica);
    pontis_error *err = call->reply.not_yet ? NULL : lead(replica, found, call);
    if (!err) err = answer(call);
    pthread_rwlock_unlock(&replica->lock);
    return err;
}

pontis_error *pt_replica_write(pt_replica *replica, const char *method, const Pontis__Ps__Request *request) {
    if (!(replica->status & IS_PRIMARY)) return NULL;
    pt_rpc_packed *packed = NULL;
    pontis_error *err = pt_rpc_packed_new(&request->base, NULL, &packed);
    pt_ps_call call = {.request = request, .reply = PONTIS__PS__REPLY__INIT};
    pthread_rwlock_wrlock(&replica->lock);
    if (!err && surely_leads(replica))
        err = write_to_both(replica, find_method(replica, method), &call, packed);
    pthread_rwlock_unlock(&replica->lock);
    pt_rpc_packed_free(packed);
    pt_ps_call_free(&call);
    return err;
}

/* As a follower. */

static pontis_error *hear_from(pt_replica *self, uint64_t link) {
    pthread_mutex_lock(&self->heartbeat_lock);
    const bool is_followed = link && link == self->followed;
    if (is_followed) self->heard_at = pt_now();
    pthread_mutex_unlock(&self->heartbeat_lock);
    return is_followed ? NULL : PT_ERROR(PT_EMISMATCH, "it does not follow this primary");
}

pontis_error *pt_replica_heartbeat(pt_replica *replica, pt_ps_call *call) {
    pontis_error *err = hear_from(replica, call->request->replication->link);
    call->reply.room = own_room(replica->host);
    return err ? err : answer(call);
}

/* Whatever it has that may count is given up by the keeper, when that sees the primary's view. */
static pontis_error *begin_following(pt_replica *self, const Pontis__Ps__Replication *message,
                                     void **old_state) {
    if (self->is_primary || is_backup(self) || self->claim.epoch || message->link >> 32 < self->view.epoch)
        return PT_ERROR(PT_EMISMATCH, "it has another view of the group");
    *old_state = give_up_state(self);
    self->last_link = message->link;
    self->primarys_timeout = message->failover_timeout;
    follow_link(self, message->link);
    return NULL;
}

static pontis_error *take_summary(pt_replica *self, const Pontis__Ps__Replication *message) {
    pontis_error *err = pt_buffer_append(&self->summary, message->summary.data, message->summary.len);
    if (err || self->summary.size < message->summary_bytes) return err;
    pt_string_view summary = {self->summary.data, self->summary.size};
    pt_senders_restore(&self->senders, &summary, &err);
    if (!err)
        err = self->host->machine.restore(self->host->machine.context, group_of(self), summary, &self->state);
    pt_buffer_free(&self->summary);
    return err;
}

static pontis_error *take_rows(pt_replica *self, const Pontis__Ps__Replication *message, pt_ps_call *call) {
    uint64_t table = message->table;
    pt_row_map *rows = self->host->machine.find_table(self->state, &table);
    if (!rows || table != message->table || message->rows.len % rows->row_bytes)
        return PT_ERROR(PT_EINVAL, "the rows fit no table");
    call->room = own_room(self->host);
    pontis_error *err = pt_ps_check_room(call, message->rows.len, 0);
    if (!err)
        err = pt_buffer_append(call->buffers, message->rows.data, message->rows.len); /* to align them */
    for (size_t at = 0; !err && at < message->rows.len; at += rows->row_bytes)
        err = pt_row_map_put(rows, (const pt_keyed_row *)((const char *)call->buffers->data + at));
    count_rows(self);
    return err;
}

static pontis_error *take_write(pt_replica *self, const char *name, pt_ps_call *call) {
    const pt_ps_method *method = find_method(self, name);
    if (!method || method->kind == PT_PS_READ || method->kind == PT_PS_LOCAL)
        return PT_ERROR(PT_EINVAL, "the primary has passed on no write");
    const pt_ps_machine *machine = &self->host->machine;
    call->room = SIZE_MAX;
    pontis_error *err =
        machine->admit && method->kind != PT_PS_OWN ? machine->admit(self->state, call->request) : NULL;
    if (!err && method->check) err = method->check(self->state, call);
    if (!err && call->reply.not_yet) err = PT_ERROR(PT_EMISMATCH, "it is not ready for the primary's write");
    return err ? err : run_write(self, method, call);
}

static pontis_error *take_message(pt_replica *self, const Pontis__Ps__Replication *message,
                                  pt_ps_call *call) {
    if (!self->state) return take_summary(self, message);
    return *message->method ? take_write(self, message->method, call) : take_rows(self, message, call);
}

pontis_error *pt_replica_follow(pt_replica *replica, pt_ps_call *call) {
    const Pontis__Ps__Replication *message = call->request->replication;
    void *old_state = NULL, *failed_state = NULL;
    pthread_rwlock_wrlock(&replica->lock);
    pontis_error *err = message->summary_bytes && message->link > replica->last_link
                            ? begin_following(replica, message, &old_state)
                            : hear_from(replica, message->link);
    if (!err) {
        err = take_message(replica, message, call);
        if (err) failed_state = give_up_state(replica);
    }
    pthread_rwlock_unlock(&replica->lock);
    close_state(replica, old_state);
    close_state(replica, failed_state);
    call->reply = (Pontis__Ps__Reply)PONTIS__PS__REPLY__INIT;
    call->reply.room = own_room(replica->host);
    return err ? err : answer(call);
}

/* The keeper: a thread that claims views, acts on them, and brings a follower up to date. Only it changes the
 * view, the claim and the link, so it reads those without the lock. */

static pontis_error *claim(pt_replica *self, uint64_t epoch, uint64_t backup) {
    self->claim = (pt_view){epoch + 1, self->side, self->host->self.incarnation, backup};
    return pt_slice_map_claim(self->host->map, self->group, self->claim);
}

static pt_link *give_up_link(pt_replica *self) {
    pt_link *link = self->link;
    self->link = NULL;
    self->follower_may_lead = false;
    self->next_link_at = pt_now() + self->pause;
    self->pause = PT_MIN(2 * self->pause, self->awaits_first_backup ? 1 : LONGEST_PAUSE);
    return link;
}

static void log_view(const pt_replica *self, pt_view view, bool leads) {
    const size_t group = self->group, other = other_server(self);
    if (leads && view.backup)
        pt_log(PT_LOG_INFO, "ps %zu has caught up, and is the backup of group %zu", other, group);
    else if (leads && self->link)
        pt_log(PT_LOG_WARNING, "group %zu goes on without its backup, ps %zu: %s", group, other,
               pt_link_failure(self->link));
    else if (leads && is_backup(self))
        pt_log(PT_LOG_WARNING,
               "ps %zu is silent, so this server takes over group %zu, for now without a backup", other,
               group);
    else if (!leads && self->is_primary)
        pt_log(PT_LOG_WARNING, "ps %zu has taken over group %zu, so this server drops its rows and follows",
               other, group);
}

static pontis_error *adopt(pt_replica *self, pt_view view) {
    const uint64_t own = self->host->self.incarnation;
    pt_link *link = NULL;
    void *state = NULL;
    pthread_rwlock_wrlock(&self->lock);
    const bool leads = view.primary == own && view.side == self->side && self->state,
               has_lost_claim = self->claim.epoch && !leads;
    const uint64_t followed_epoch = self->is_primary || self->claim.epoch ? 0 : self->last_link >> 32;
    log_view(self, view, leads);
    if (!leads && view.epoch > followed_epoch + (view.backup == own)) state = give_up_state(self);
    if (self->link && !(leads && view.backup)) link = give_up_link(self);
    if (leads && view.backup) self->awaits_first_backup = false;
    if (leads && view.backup) self->pause = SECONDS_AFTER_FAILED_LINK;
    self->is_primary = leads;
    self->view = view;
    self->claim = (pt_view){0};
    pthread_rwlock_unlock(&self->lock);
    pt_link_close(link);
    close_state(self, state);
    return has_lost_claim ? pt_slice_map_claim(self->host->map, self->group, (pt_view){0}) : NULL;
}

static bool other_stays_away(const pt_replica *self) {
    return pt_slice_map_absence(self->host->map, other_server(self)) >
           TIMEOUTS_TO_START * self->host->failover_timeout;
}

/* Its home begins a group, or the other server if that stays away. */
static bool is_to_begin(pt_replica *self) {
    pt_replica_host *host = self->host;
    if (self->view.epoch &&
        !(host->machine.starts_afresh && pt_slice_map_is_lost(host->map, host->self.run, self->group)))
        return false;
    return !self->side || other_stays_away(self);
}

static pontis_error *begin_group(pt_replica *self) {
    pt_replica_host *host = self->host;
    void *state = NULL;
    pontis_error *err = host->machine.open(host->machine.context, group_of(self), &state);
    pthread_rwlock_wrlock(&self->lock);
    if (!err &&
        self->last_link >> 32 <= self->view.epoch) { /* else the other server has begun it meanwhile */
        void *fresh = state;
        state = give_up_state(self);
        self->state = fresh;
        count_rows(self);
        self->awaits_first_backup = host->self.replicas > 1 && !other_stays_away(self);
        self->begun_at = pt_now();
        err = claim(self, self->view.epoch, 0);
    }
    pthread_rwlock_unlock(&self->lock);
    close_state(self, state);
    return err;
}

/* From the moment that it stops answering heartbeats, the primary's lease cannot be renewed. */
static pontis_error *take_over_if_silent(pt_replica *self) {
    pthread_rwlock_wrlock(&self->lock);
    pthread_mutex_lock(&self->heartbeat_lock);
    const bool is_silent = is_backup(self) && pt_now() - self->heard_at > self->primarys_timeout;
    if (is_silent) self->followed = 0;
    pthread_mutex_unlock(&self->heartbeat_lock);
    pontis_error *err = is_silent ? claim(self, self->view.epoch, 0) : NULL;
    pthread_rwlock_unlock(&self->lock);
    return err;
}

static pontis_error *send_summary(pt_replica *self) {
    pt_buffer summary = {0};
    pontis_error *err = NULL;
    pt_senders_summarize(&self->senders, &summary, &err);
    if (!err) err = self->host->machine.summarize(self->state, &summary);
    Pontis__Ps__Replication message = PONTIS__PS__REPLICATION__INIT;
    message.summary_bytes = summary.size;
    message.failover_timeout = self->host->failover_timeout;
    for (size_t at = 0; !err && at < summary.size; at += PIECE_BYTES) {
        message.summary =
            (ProtobufCBinaryData){PT_MIN(PIECE_BYTES, summary.size - at), (uint8_t *)summary.data + at};
        pt_link_send(self->link, &message, NULL);
        if (!pt_link_await(self->link)) break;
    }
    pt_buffer_free(&summary);
    return err;
}

static void set_refusal(pt_replica *self, pontis_error *refusal) {
    pt_error_free(self->refusal);
    self->refusal = refusal;
}

static pontis_error *find_follower(pt_replica *self) {
    pt_replica_host *host = self->host;
    const pt_ps_server other = pt_slice_map_server(host->map, other_server(self));
    if (!other.is_present || other.run != host->self.run || other.ps_num != host->self.ps_num) {
        if (self->awaits_first_backup &&
            pt_now() - self->begun_at > TIMEOUTS_TO_START * host->failover_timeout) {
            pthread_rwlock_wrlock(&self->lock);
            self->awaits_first_backup = false;
            pthread_rwlock_unlock(&self->lock);
        }
        return NULL;
    }
    if (other.incarnation != self->follower) {
        self->pause = SECONDS_AFTER_FAILED_LINK;
        self->follower_seen_at = pt_now();
    }
    if (other.incarnation == self->follower && pt_now() < self->next_link_at) return NULL;
    self->follower = other.incarnation;
    self->cursor = (copy_cursor){0};
    pt_link *link = NULL;
    pontis_error *err = pt_link_open(&other, self->group, self->view.epoch << 32 | ++self->link_count,
                                     host->failover_timeout, host->credentials, &link);
    if (err) return err;
    /* ZooKeeper lists a frozen server for a while, and no write should wait for that one. */
    while (!pt_link_is_answered(link) && !pt_link_failure(link) && !self->is_closing)
        pt_sleep(POLL_SECONDS / 4);
    pthread_rwlock_wrlock(&self->lock);
    self->link = link;
    if (pt_link_is_answered(link)) set_refusal(self, NULL);
    err = send_summary(self);
    pthread_rwlock_unlock(&self->lock);
    return err;
}

static pontis_error *send_rows(pt_replica *self) {
    copy_cursor *at = &self->cursor;
    const uint64_t before = at->table;
    const pt_row_map *rows = self->host->machine.find_table(self->state, &at->table);
    at->is_done = !rows;
    if (!rows) return NULL;
    if (!at->has_table || at->table != before)
        *at = (copy_cursor){at->table, .end = rows->count, .has_table = true};
    pt_buffer piece = {0};
    pontis_error *err = NULL;
    for (; !err && at->row < at->end && piece.size < PIECE_BYTES; at->row++)
        err = pt_buffer_append(&piece, pt_row_map_at(rows, at->row), rows->row_bytes);
    Pontis__Ps__Replication message = PONTIS__PS__REPLICATION__INIT;
    message.table = at->table;
    message.rows = (ProtobufCBinaryData){piece.size, piece.data};
    if (!err && piece.size) pt_link_send(self->link, &message, NULL);
    pt_link_await(self->link);
    pt_buffer_free(&piece);
    if (at->row == at->end) *at = (copy_cursor){.table = at->table + 1};
    return err;
}

/* Gives the time for which it had the lock, which pulls and pushes then get. */
static pontis_error *catch_follower_up(pt_replica *self, double *pause) {
    pthread_rwlock_wrlock(&self->lock);
    const double started = pt_now();
    pontis_error *err = send_rows(self);
    self->follower_may_lead = !err && self->cursor.is_done && !pt_link_failure(self->link);
    if (self->follower_may_lead) err = claim(self, self->view.epoch, self->follower);
    pthread_rwlock_unlock(&self->lock);
    *pause = pt_now() - started;
    return err;
}

static pontis_error *drop_follower(pt_replica *self) {
    pthread_rwlock_wrlock(&self->lock);
    if (!self->follower_may_lead && self->pause > self->host->failover_timeout)
        pt_log(PT_LOG_WARNING, "group %zu has no backup, since ps %zu cannot catch up: %s", self->group,
               other_server(self), pt_link_failure(self->link));
    /* A server that had died or frozen would have left ZooKeeper by now, so this is a mistake in the setup.
     */
    if (self->awaits_first_backup && pt_now() - self->follower_seen_at > SECONDS_TO_BE_DELISTED)
        set_refusal(self,
                    PT_ERROR(PT_EINVAL,
                             "it takes no write with one copy, and ps %zu runs but cannot be its backup: %s",
                             other_server(self), pt_link_failure(self->link)));
    pontis_error *err = self->follower_may_lead ? claim(self, self->view.epoch, 0) : NULL;
    pt_link *link = self->follower_may_lead ? NULL : give_up_link(self);
    pthread_rwlock_unlock(&self->lock);
    pt_link_close(link);
    return err;
}

static pontis_error *keep(pt_replica *self, double *pause) {
    const pt_view view = pt_slice_map_view(self->host->map, self->host->self.run, self->group);
    if (self->claim.epoch > view.epoch) return NULL;
    if (view.epoch > self->view.epoch) {
        *pause = 0;
        return adopt(self, view);
    }
    if (!(self->status & IS_PRIMARY))
        return is_to_begin(self) ? begin_group(self) : take_over_if_silent(self);
    if (!self->link) return self->host->self.replicas > 1 ? find_follower(self) : NULL;
    if (pt_link_failure(self->link)) return drop_follower(self);
    return self->cursor.is_done ? NULL : catch_follower_up(self, pause);
}

static void *run_keeper(void *context) {
    pt_replica *self = context;
    while (!self->is_closing && !self->fault) {
        double pause = POLL_SECONDS;
        self->fault = keep(self, &pause);
        const uint64_t own = self->host->self.incarnation;
        const bool leads = self->view.primary == own && self->view.side == self->side;
        self->status = leads                      ? IS_PRIMARY | (self->view.backup ? HAS_BACKUP : 0)
                       : self->view.backup == own ? IS_BACKUP
                                                  : 0;
        pt_sleep(pause);
    }
    return NULL;
}

pontis_error *pt_replica_open(pt_replica_host *host, size_t group, pt_replica **out) {
    pt_replica *self = *out = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    /* Pulls never stop coming, so a push that waited for a gap between them might wait for ever. */
    *self = (pt_replica){.host = host,
                         .group = group,
                         .side = group != host->self.index,
                         .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                         .heartbeat_lock = PTHREAD_MUTEX_INITIALIZER};
    pontis_error *err = host->map ? pt_thread_start(&self->keeper, run_keeper, self)
                                  : host->machine.open(host->machine.context, group_of(self), &self->state);
    self->has_keeper = host->map && !err;
    if (!host->map) self->is_primary = !err;
    return err;
}

void pt_replica_close(pt_replica *replica) {
    if (!replica) return;
    replica->is_closing = true;
    if (replica->has_keeper) pthread_join(replica->keeper, NULL);
    pt_link_close(replica->link);
    close_state(replica, give_up_state(replica));
    pt_error_free(replica->fault);
    pt_error_free(replica->refusal);
    pthread_rwlock_destroy(&replica->lock);
    free(replica);
}

pontis_error *pt_replica_poll(pt_replica *replica, pt_replica_status *out) {
    const unsigned status = replica->status;
    *out = (pt_replica_status){status & IS_PRIMARY, status & IS_BACKUP, status & HAS_BACKUP};
    return pt_error_copy(replica->fault);
}
