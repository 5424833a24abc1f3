#include "client/remote/replica_set.h"

#include <math.h>
#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/base/stop.h"
#include "common/net/address.h"
#include "common/net/registry/membership.h"
#include "graph_engine/server/rollout.h"
#include "graph_engine/server/wire.h"
#include "graph_engine/updates/log_choice.h"

#define STRAGGLER_SECONDS 1.0 /* a whole deployment waits so long for servers that may be of a newer one */
#define POLL_SECONDS 0.05
#define SHORT_POLL_SECONDS 0.002
#define SECONDS_BETWEEN_PROBES 0.2
#define SECONDS_BETWEEN_IDLE_PROBES 1.0
#define SECONDS_TO_FORGET 60.0
#define SECONDS_TO_WARN 1.0 /* a server that was told to stop is off ZooKeeper's list by then */
#define QUIET_SECONDS 2.0   /* a wait that lasts longer is logged */
#define CHECK_SECONDS 0.25  /* that a writer waits for a replica, which is suspect from then on */
#define REPLICAS_NAMED 4    /* in a message */

struct pt_replica_set {
    char *place; /* where the servers are looked for, for messages */
    double connect_timeout, load_timeout, call_timeout, hedge_after;
    pt_wanted_graph wanted;
    pt_credentials credentials;
    pt_membership membership; /* closed if the user listed the servers */
    pt_rpc_queue *probes;
    pthread_t watcher;
    bool watching;
    _Atomic size_t largest_request;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t changed;
    bool closing;
    pt_replica *replicas;
    pt_deployment pinned;
    pt_balancer *balancers; /* one for each shard; NULL until a deployment is pinned */
    uint64_t lineage;       /* these two are of its manifest */
    int64_t built_at;
    pt_registration rolled_out;
    pt_buffer others; /* the pt_registration of each ready server of another deployment */
};

static bool is_wanted(const pt_replica_set *set, pt_deployment deployment) {
    return (!set->wanted.one_build || deployment.fingerprint == set->wanted.fingerprint) &&
           (!set->wanted.shard_num || deployment.shard_num == set->wanted.shard_num);
}

static bool is_pinned(const pt_replica_set *set, pt_deployment deployment) {
    return set->balancers && pt_same_deployment(deployment, set->pinned);
}

/* Whether it serves a build that a roll-out has replaced, and that was not asked for. */
static bool is_superseded(const pt_replica_set *set, const pt_replica *replica) {
    return !set->wanted.one_build &&
           pt_rollout_supersedes(&set->rolled_out, replica->deployment.fingerprint, replica->built_at);
}

static bool is_useful(const pt_replica_set *set, const pt_replica *replica) {
    return replica->state == PT_REPLICA_SERVING &&
           (set->balancers ? is_pinned : is_wanted)(set, replica->deployment);
}

/* Following the servers */

static pontis_error *list_address(void *context, const char *address) {
    pt_replica_set *set = context;
    pt_replica **at = &set->replicas;
    while (*at && strcmp((*at)->address, address) != 0) at = &(*at)->next;
    if (!*at) *at = pt_replica_new(address);
    if (!*at) return pt_out_of_memory();
    (*at)->listed = true;
    (*at)->probed_at = 0;
    return NULL;
}

/* An entry that cannot be read is skipped: it may be of a newer version. */
static void list_entry(pt_replica_set *set, const char *text) {
    pt_registration entry;
    pontis_error *err = pt_registration_parse(text, &entry);
    const pt_deployment deployment = {.fingerprint = entry.fingerprint, .shard_num = entry.shard_num};
    if (!err && (!set->balancers || is_pinned(set, deployment)))
        err = list_address(set, entry.address);
    else if (!err && entry.is_ready &&
             !pt_rollout_supersedes(&set->rolled_out, entry.fingerprint, entry.built_at))
        err = pt_buffer_append(&set->others, &entry, sizeof entry);
    pt_error_free(err);
}

static void follow_membership(pt_replica_set *set) {
    pt_membership *membership = &set->membership;
    if (!pt_membership_refresh(membership)) return;
    for (pt_replica *replica = set->replicas; replica; replica = replica->next) replica->listed = false;
    set->others.size = 0;
    set->rolled_out = pt_rollout_find(&membership->note, &membership->entries);
    for (const char *entry = NULL; (entry = pt_membership_next(membership, entry));) list_entry(set, entry);
}

static void group_by_shard(pt_replica_set *set) {
    if (!set->balancers) return;
    for (uint32_t shard = 0; shard < set->pinned.shard_num; shard++) set->balancers[shard].replicas = NULL;
    for (pt_replica *replica = set->replicas; replica; replica = replica->next) {
        if (!is_pinned(set, replica->deployment)) continue;
        replica->next_of_shard = set->balancers[replica->shard].replicas;
        set->balancers[replica->shard].replicas = replica;
    }
}

static bool has_substitute(const pt_replica_set *set, const pt_replica *replica) {
    for (const pt_replica *other = set->replicas; other; other = other->next)
        if (other != replica && other->listed && !other->is_suspect && other->shard == replica->shard &&
            is_useful(set, other))
            return true;
    return false;
}

/* A replica that is off the list may only have lost its session, and be back before ZooKeeper is. */
static bool may_forget(const pt_replica_set *set, pt_replica *replica) {
    if (replica->listed || replica->state == PT_REPLICA_SERVING) replica->unlisted_since = 0;
    if (replica->listed || replica->open_calls || replica->probe) return false;
    if (!is_pinned(set, replica->deployment)) return true;
    if (!replica->unlisted_since || !pt_registry_is_connected(set->membership.registry))
        replica->unlisted_since = pt_now();
    return pt_now() - replica->unlisted_since > SECONDS_TO_FORGET && has_substitute(set, replica);
}

static void forget_unlisted(pt_replica_set *set) {
    for (pt_replica **at = &set->replicas; *at;) {
        pt_replica *replica = *at;
        if (may_forget(set, replica)) {
            *at = replica->next;
            pt_replica_free(replica);
        } else {
            at = &replica->next;
        }
    }
}

static bool is_probe_due(const pt_replica_set *set, const pt_replica *replica, double now) {
    if (replica->probe || set->closing) return false;
    if (replica->listed && is_useful(set, replica) && !replica->is_suspect && !replica->lags) return false;
    if (!replica->listed && !is_pinned(set, replica->deployment)) return false;
    const bool is_idle = (!replica->listed || replica->exhausted) && has_substitute(set, replica);
    return now - replica->probed_at >= (is_idle ? SECONDS_BETWEEN_IDLE_PROBES : SECONDS_BETWEEN_PROBES);
}

static void warn_if_down(pt_replica *replica, double now) {
    if (!replica->down_since || now - replica->down_since < SECONDS_TO_WARN) return;
    if (replica->listed)
        pt_log(PT_LOG_WARNING, "shard %u: %s is down: %s", replica->shard, replica->address,
               replica->failure->message);
    replica->down_since = 0;
}

/* Returns how many probes are open. */
static size_t start_due_probes(pt_replica_set *set) {
    const double now = pt_now();
    size_t open = 0;
    for (pt_replica *replica = set->replicas; replica; replica = replica->next) {
        warn_if_down(replica, now);
        if (is_probe_due(set, replica, now)) pt_replica_start_probe(replica, set->probes, &set->credentials);
        open += replica->probe != NULL;
    }
    return open;
}

static void finish_probe(pt_replica_set *set, pt_replica *replica, pt_rpc_inbox *inbox) {
    const bool was_serving = replica->state == PT_REPLICA_SERVING;
    if (!pt_replica_finish_probe(replica, &set->credentials, set->closing, inbox)) return;
    if (!was_serving && is_pinned(set, replica->deployment))
        pt_balancer_admit(&set->balancers[replica->shard], replica);
    if (replica->max_request_bytes && is_useful(set, replica))
        pt_replica_set_limit_requests(set, replica->max_request_bytes);
}

static void *watch(void *context) {
    pt_replica_set *set = context;
    pt_rpc_inbox inbox = {0};
    pthread_mutex_lock(&set->lock);
    for (bool was_pinned = false;;) {
        if (set->balancers && !was_pinned) set->membership.version = 0; /* to unlist the other builds */
        was_pinned = set->balancers != NULL;
        follow_membership(set);
        forget_unlisted(set);
        group_by_shard(set);
        const bool is_probing = start_due_probes(set);
        if (!is_probing && set->closing) break;
        pthread_cond_broadcast(&set->changed);
        /* A thread that waits on any queue reads every socket, and would have to wake each caller in turn. */
        if (was_pinned && !is_probing) pt_wait_until(&set->changed, &set->lock, pt_now() + POLL_SECONDS);
        pthread_mutex_unlock(&set->lock);
        pt_replica *answered =
            pt_rpc_queue_next(set->probes, was_pinned && is_probing ? POLL_SECONDS : SHORT_POLL_SECONDS);
        pthread_mutex_lock(&set->lock);
        if (answered) finish_probe(set, answered, &inbox);
    }
    pthread_mutex_unlock(&set->lock);
    pt_rpc_inbox_free(&inbox);
    return NULL;
}

/* Waiting for a shard that has no server */

/* That of the shard's best replica. */
static pt_replica_state shard_state(const pt_replica_set *set, pt_deployment deployment, uint32_t shard) {
    pt_replica_state best = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = set->replicas; replica; replica = replica->next)
        if (replica->shard == shard && pt_same_deployment(replica->deployment, deployment))
            best = PT_MAX(best, replica->state);
    return best;
}

static const pt_registration *newest_other(const pt_replica_set *set) {
    return pt_newest_complete_build(set->others.data, set->others.size / sizeof(pt_registration));
}

static pontis_error *describe_replica(const pt_replica *replica, bool is_usable, pt_buffer *text) {
    if (replica->state == PT_REPLICA_UNTRIED)
        return pt_buffer_printf(text, "; %s has not answered", replica->address);
    if (replica->state == PT_REPLICA_FAILED || (replica->failure && is_usable))
        return pt_buffer_printf(text, "; %s: %s", replica->address, replica->failure->message);
    return pt_buffer_printf(text, "; %s %s shard %u of %u of build %016" PRIx64, replica->address,
                            replica->state == PT_REPLICA_LOADING ? "is loading" : "serves", replica->shard,
                            replica->deployment.shard_num, replica->deployment.fingerprint);
}

/* Says what is missing, and what is known of each server that is not in order. */
static pontis_error *explain_wait(const pt_replica_set *set, pt_code code, pt_deployment deployment,
                                  uint32_t shard) {
    pt_buffer text = {0};
    pontis_error *trouble = set->membership.registry ? pt_registry_error(set->membership.registry) : NULL;
    pontis_error *err = trouble ? pt_buffer_printf(&text, "%s, and ", trouble->message) : NULL;
    if (!err && deployment.shard_num)
        err = pt_buffer_printf(&text, "shard %u of %u has no server %s", shard, deployment.shard_num,
                               set->place);
    else if (!err)
        err = pt_buffer_printf(&text, "there is no server %s", set->place);
    const pt_registration *successor = newest_other(set);
    if (!err && successor)
        err = pt_buffer_printf(
            &text,
            "; build %016" PRIx64
            " on %u shards is no longer served: open the graph again to use build %016" PRIx64 " on %u",
            deployment.fingerprint, deployment.shard_num, successor->fingerprint, successor->shard_num);
    const pt_replica *older = set->balancers ? NULL : set->replicas;
    while (older && !(older->deployment.shard_num && is_superseded(set, older))) older = older->next;
    if (!err && older)
        err = pt_buffer_printf(&text, "; " PT_HOW_TO_GO_BACK, set->rolled_out.fingerprint,
                               older->deployment.fingerprint);
    size_t named = 0;
    for (const pt_replica *replica = set->replicas; !err && replica && named < REPLICAS_NAMED;
         replica = replica->next) {
        const bool is_ours = deployment.shard_num && pt_same_deployment(replica->deployment, deployment);
        if (is_ours && replica->shard != shard) continue;
        err = describe_replica(replica, is_ours && replica->state == PT_REPLICA_SERVING, &text);
        named++;
    }
    if (!err) err = PT_ERROR(code, "%s", (const char *)text.data);
    pt_error_free(trouble);
    pt_buffer_free(&text);
    return err;
}

/* Fails with `code` once the wait has gone on too long. A server that is loading stops the clock. */
static pontis_error *check_wait(const pt_replica_set *set, pt_shard_wait *wait, pt_deployment deployment,
                                uint32_t shard, pt_code code) {
    const double now = pt_now();
    if (!wait->since) wait->since = now;
    const bool loading = shard_state(set, deployment, shard) == PT_REPLICA_LOADING;
    if (loading && now - wait->since < set->load_timeout) wait->last_seen_loading = now;
    if (now >= PT_MAX(wait->since, wait->last_seen_loading) + set->connect_timeout)
        return pt_error_prefix(explain_wait(set, code, deployment, shard), "gave up after %s (%s)",
                               pt_seconds_text(now - wait->since).text,
                               loading ? "load_timeout" : "connect_timeout");
    /* A stop signal ends only a long wait, so that a trainer can finish its step and save. */
    if (wait->logged && pt_stop_signal()) return pt_check_stop();
    if (!wait->logged && now - wait->since > QUIET_SECONDS) {
        pontis_error *reason = explain_wait(set, code, deployment, shard);
        pt_log(PT_LOG_INFO, "waiting: %s", reason->message);
        pt_error_free(reason);
        wait->logged = true;
    }
    return NULL;
}

/* For a call that no replica can take just now. */
static pontis_error *check_shard(const pt_replica_set *set, uint32_t shard, pt_call_needs needs,
                                 pt_shard_wait *wait) {
    const pt_replica *exhausted = NULL;
    bool may_another_come = false;
    for (const pt_replica *replica = set->balancers[shard].replicas; replica;
         replica = replica->next_of_shard)
        if (replica->state == PT_REPLICA_SERVING && pt_replica_cannot_reach(replica, needs.version))
            exhausted = replica;
        else
            may_another_come |= replica->state == PT_REPLICA_LOADING;
    if (exhausted && !may_another_come) return pt_error_copy(exhausted->exhausted);
    const pt_registration *other = needs.movable_up_to ? newest_other(set) : NULL;
    if (other && other->lineage == set->lineage && other->build_version <= needs.movable_up_to &&
        shard_state(set, set->pinned, shard) != PT_REPLICA_SERVING)
        return explain_wait(set, PT_EUNAVAILABLE, set->pinned, shard);
    return check_wait(set, wait, set->pinned, shard, PT_EUNAVAILABLE);
}

pontis_error *pt_replica_set_pick(pt_replica_set *set, uint32_t shard, pt_call_needs needs,
                                  pt_shard_wait *wait, pt_pick *out) {
    pthread_mutex_lock(&set->lock);
    /* A server that passes its probes and fails its calls must not keep a caller for ever. So after the
     * timeout only those are tried that have not failed during this wait. */
    const bool is_late = wait->since && pt_now() - wait->since >= set->connect_timeout;
    bool any_backing_off = false;
    *out = pt_balancer_pick(&set->balancers[shard], needs.version, NULL, 0, is_late ? wait->since : INFINITY,
                            set->hedge_after, &any_backing_off);
    pontis_error *err = out->replica || any_backing_off ? NULL : check_shard(set, shard, needs, wait);
    pthread_mutex_unlock(&set->lock);
    return err;
}

pt_pick pt_replica_set_pick_other(pt_replica_set *set, uint32_t shard, uint64_t version,
                                  const pt_pick *overdue, size_t count) {
    pthread_mutex_lock(&set->lock);
    const pt_pick pick = pt_balancer_pick(&set->balancers[shard], version, overdue, count, INFINITY,
                                          set->hedge_after, &(bool){false});
    pthread_mutex_unlock(&set->lock);
    return pick;
}

pontis_error *pt_replica_set_release(pt_replica_set *set, pt_pick *pick, pontis_error *outcome) {
    const pt_replica *replica = pick->replica;
    pthread_mutex_lock(&set->lock);
    /* A probe may have found another graph at its address meanwhile. */
    pt_balancer *balancer = is_pinned(set, replica->deployment) ? &set->balancers[replica->shard] : NULL;
    outcome = pt_balancer_release(balancer, pick, outcome);
    pthread_mutex_unlock(&set->lock);
    *pick = (pt_pick){0};
    return outcome;
}

/* Whether all servers read one log */

static pontis_error *refuse_other_log(const pt_replica *replica, const char *log) {
    return PT_ERROR(PT_EMISMATCH,
                    "the server %s reads the update log %s, which is not the one at %s that this writer has: "
                    "all servers and writers must share one, so name it with --update_log",
                    replica->address, replica->log, log);
}

pontis_error *pt_replica_set_check_log(pt_replica_set *set, const char *log) {
    pontis_error *err = NULL;
    pthread_mutex_lock(&set->lock);
    for (const pt_replica *replica = set->replicas; !err && replica; replica = replica->next)
        if (replica->listed && replica->log && is_useful(set, replica) &&
            pt_logs_differ(log, replica->log, set->lineage))
            err = refuse_other_log(replica, log);
    pthread_mutex_unlock(&set->lock);
    return err;
}

typedef struct {
    pt_replica *replica;
    pt_rpc_call *call;
} log_question;

/* Under the lock. Gives how many it has asked. */
static size_t ask_replicas(pt_replica_set *set, uint64_t version, uint64_t history, pt_rpc_queue **queue,
                           log_question *questions) {
    Pontis__DescribeRequest request = PONTIS__DESCRIBE_REQUEST__INIT;
    request.graph_version = version;
    request.history = history;
    size_t count = 0;
    for (pt_replica *replica = set->replicas; replica; replica = replica->next) {
        if (!replica->listed || !replica->log || replica->is_suspect || !is_useful(set, replica)) continue;
        if (history && set->balancers[replica->shard].replicas == replica && !replica->next_of_shard)
            continue;
        if (!*queue) *queue = pt_rpc_queue_new();
        log_question *question = &questions[count];
        question->replica = replica;
        pontis_error *err = pt_rpc_call_start(*queue, replica->channel, PT_SERVICE_PATH "Describe",
                                              &request.base, CHECK_SECONDS, question, &question->call);
        replica->open_calls += !err;
        count += !err;
        pt_error_free(err);
    }
    return count;
}

static pontis_error *take_answer(pt_replica_set *set, const log_question *question, const char *log) {
    pt_replica *replica = question->replica;
    pt_rpc_inbox inbox = {0};
    const ProtobufCMessage *message = NULL;
    pontis_error *failure =
        pt_rpc_call_finish(question->call, &pontis__description__descriptor, &inbox, &message);
    const Pontis__Description *says = (const Pontis__Description *)message;
    const bool is_other = !failure && says->fingerprint == set->pinned.fingerprint && says->updates &&
                          says->updates->has_other_log;
    pthread_mutex_lock(&set->lock);
    replica->open_calls--;
    if (failure && replica->state == PT_REPLICA_SERVING) replica->is_suspect = true;
    pontis_error *err = is_other && replica->log ? refuse_other_log(replica, log) : NULL;
    pthread_mutex_unlock(&set->lock);
    pt_error_free(failure);
    pt_rpc_inbox_free(&inbox);
    return err;
}

pontis_error *pt_replica_set_check_version(pt_replica_set *set, const char *log, uint64_t version,
                                           uint64_t history) {
    pt_rpc_queue *queue = NULL;
    size_t known = 0;
    pthread_mutex_lock(&set->lock);
    for (const pt_replica *replica = set->replicas; replica; replica = replica->next) known++;
    log_question *questions = calloc(known + 1, sizeof *questions);
    size_t open = questions ? ask_replicas(set, version, history, &queue, questions) : 0;
    pthread_mutex_unlock(&set->lock);
    pontis_error *err = questions ? NULL : pt_out_of_memory();
    while (open) {
        const log_question *answered = pt_rpc_queue_next(queue, CHECK_SECONDS);
        if (answered) err = pt_error_first(err, take_answer(set, answered, log));
        open -= answered != NULL;
    }
    pt_rpc_queue_free(queue);
    free(questions);
    return err;
}

/* The deployment that comes next */

static bool is_any_shard_without(const pt_replica_set *set, bool must_be_listed) {
    for (uint32_t shard = 0; shard < set->pinned.shard_num; shard++) {
        const pt_replica *replica = set->balancers[shard].replicas;
        while (replica && (replica->state != PT_REPLICA_SERVING || (must_be_listed && !replica->listed)))
            replica = replica->next_of_shard;
        if (!replica) return true;
    }
    return false;
}

pontis_error *pt_replica_set_find_successor(pt_replica_set *set, pt_successor *out) {
    *out = (pt_successor){0};
    pontis_error *err = NULL;
    pthread_mutex_lock(&set->lock);
    const pt_registration *other = newest_other(set);
    if (other && other->lineage == set->lineage) {
        out->wanted = (pt_wanted_graph){
            .one_build = true, .fingerprint = other->fingerprint, .shard_num = other->shard_num};
        out->build_version = other->build_version;
        out->is_later = other->fingerprint != set->pinned.fingerprint && other->built_at > set->built_at;
        /* A server may be off the list for a moment, which is no reason to go back. */
        out->is_needed = is_any_shard_without(set, out->is_later);
        err = pt_buffer_append(&out->wanted.known, set->others.data, set->others.size);
    }
    pthread_mutex_unlock(&set->lock);
    return err;
}

/* Opening: choosing a deployment */

/* The shard that is furthest from serving. */
static uint32_t weakest_shard(const pt_replica_set *set, pt_deployment deployment, pt_replica_state *state) {
    uint32_t weakest = 0;
    *state = deployment.shard_num ? PT_REPLICA_SERVING : PT_REPLICA_UNTRIED;
    for (uint32_t shard = 0; shard < deployment.shard_num && *state; shard++) {
        const pt_replica_state own = shard_state(set, deployment, shard);
        if (own < *state) weakest = shard;
        *state = PT_MIN(*state, own);
    }
    return weakest;
}

/* When its first server started: a restart of one must not make an old deployment the newest. */
static int64_t deployed_at(const pt_replica_set *set, pt_deployment deployment) {
    int64_t first = INT64_MAX;
    for (const pt_replica *replica = set->replicas; replica; replica = replica->next)
        if (pt_same_deployment(replica->deployment, deployment)) first = PT_MIN(first, replica->started_at);
    return first;
}

static bool is_newer(const pt_replica_set *set, const pt_replica *a, const pt_replica *b) {
    if (a->deployment.fingerprint != b->deployment.fingerprint) return a->built_at > b->built_at;
    return deployed_at(set, a->deployment) > deployed_at(set, b->deployment);
}

/* The nearest to complete, and of those the newest. */
static pt_deployment best_deployment(const pt_replica_set *set) {
    const pt_replica *best = NULL;
    pt_replica_state best_state = PT_REPLICA_UNTRIED, state = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = set->replicas; replica; replica = replica->next) {
        if (!replica->deployment.shard_num || !is_wanted(set, replica->deployment) ||
            is_superseded(set, replica) ||
            (best && pt_same_deployment(best->deployment, replica->deployment)))
            continue;
        weakest_shard(set, replica->deployment, &state);
        if (best && (state != best_state ? state < best_state : !is_newer(set, replica, best))) continue;
        best = replica;
        best_state = state;
    }
    if (best) return best->deployment;
    if (set->wanted.one_build)
        return (pt_deployment){.fingerprint = set->wanted.fingerprint, .shard_num = set->wanted.shard_num};
    return (pt_deployment){.fingerprint = set->rolled_out.fingerprint,
                           .shard_num = set->rolled_out.shard_num};
}

static bool any_untried(const pt_replica_set *set) {
    for (const pt_replica *replica = set->replicas; replica; replica = replica->next)
        if (replica->state == PT_REPLICA_UNTRIED) return true;
    return false;
}

/* Under one ZooKeeper path a second build is a roll-out. In a list of servers it can only be a mistake. */
static pontis_error *notice_other_build(const pt_replica_set *set) {
    const pt_replica *other = set->replicas;
    while (other &&
           (other->state < PT_REPLICA_LOADING || other->deployment.fingerprint == set->pinned.fingerprint))
        other = other->next;
    if (!other || set->wanted.one_build) return NULL;
    if (!set->membership.registry)
        return PT_ERROR(PT_EMISMATCH,
                        "the servers given have different graphs: %s has build %016" PRIx64
                        ", and others have %016" PRIx64,
                        other->address, other->deployment.fingerprint, set->pinned.fingerprint);
    pt_log(PT_LOG_INFO,
           "using build %016" PRIx64 ", the newest that is complete; %s, also %s, has build %016" PRIx64,
           set->pinned.fingerprint, other->address, set->place, other->deployment.fingerprint);
    return NULL;
}

/* Waiting does not mend a lack of rights in ZooKeeper. */
static pontis_error *check_rights(const pt_replica_set *set) {
    pontis_error *trouble = set->membership.registry ? pt_registry_error(set->membership.registry) : NULL;
    if (trouble && trouble->code == PT_EMISMATCH) return trouble;
    pt_error_free(trouble);
    return NULL;
}

static pontis_error *pin_deployment(pt_replica_set *set) {
    pt_shard_wait wait = {.since = pt_now()};
    pontis_error *err = NULL;
    pthread_mutex_lock(&set->lock);
    while (!err && !set->balancers) {
        pt_replica_state state = PT_REPLICA_UNTRIED;
        const pt_deployment best = best_deployment(set);
        const uint32_t weakest = weakest_shard(set, best, &state);
        if (state != PT_REPLICA_SERVING) {
            err = check_rights(set);
            if (!err) err = check_wait(set, &wait, best, weakest, PT_ETIMEOUT);
            if (!err) pt_wait_until(&set->changed, &set->lock, pt_now() + POLL_SECONDS);
        } else if (!any_untried(set) ||
                   !pt_wait_until(&set->changed, &set->lock, wait.since + STRAGGLER_SECONDS)) {
            set->pinned = best;
            set->balancers = calloc(best.shard_num, sizeof *set->balancers);
            err = set->balancers ? notice_other_build(set) : pt_out_of_memory();
        }
    }
    group_by_shard(set);
    pthread_mutex_unlock(&set->lock);
    return err;
}

static pontis_error *ask_for_manifest(const pt_replica_set *set, pt_rpc_channel *channel, double timeout,
                                      pt_manifest **out) {
    Pontis__DescribeRequest request = PONTIS__DESCRIBE_REQUEST__INIT;
    request.with_manifest = true;
    pt_rpc_queue *queue = pt_rpc_queue_new();
    pt_rpc_inbox inbox = {0};
    pt_rpc_call *call = NULL;
    const ProtobufCMessage *message = NULL;
    pontis_error *err =
        pt_rpc_call_start(queue, channel, PT_SERVICE_PATH "Describe", &request.base, timeout, channel, &call);
    while (!err && !pt_rpc_queue_next(queue, timeout)) continue;
    if (!err) err = pt_rpc_call_finish(call, &pontis__description__descriptor, &inbox, &message);
    const Pontis__Description *says = (const Pontis__Description *)message;
    if (!err && says->fingerprint != set->pinned.fingerprint)
        err = PT_ERROR(PT_EMISMATCH, "it now serves another build");
    if (!err) err = pt_manifest_parse((const char *)says->manifest.data, says->manifest.len, out);
    if (!err &&
        ((*out)->fingerprint != says->fingerprint || (*out)->partition_count < set->pinned.shard_num)) {
        err = PT_ERROR(PT_EDATA, "its manifest is not that of its graph");
        pt_manifest_free(*out);
        *out = NULL;
    }
    pt_rpc_inbox_free(&inbox);
    pt_rpc_queue_free(queue);
    return err;
}

static pontis_error *fetch_manifest(pt_replica_set *set, pt_manifest **manifest) {
    pontis_error *err = NULL;
    for (pt_shard_wait wait = {.since = pt_now()}; !err && !*manifest;) {
        /* Short at first, to get past a frozen server, and then longer, for a large manifest. */
        const double timeout = PT_MIN(STRAGGLER_SECONDS + pt_now() - wait.since, set->call_timeout);
        pt_pick pick = {0};
        err = pt_replica_set_pick(set, 0, (pt_call_needs){0}, &wait, &pick);
        if (pick.replica)
            err = pt_replica_set_release(set, &pick, ask_for_manifest(set, pick.channel, timeout, manifest));
        else
            pt_sleep(POLL_SECONDS);
    }
    return err;
}

static pontis_error *start_watching(pt_replica_set *set, const pontis_conf *conf) {
    pontis_error *err = conf->servers ? pt_address_list_visit("servers", conf->servers, list_address, set)
                                      : pt_membership_open(&set->membership, conf->zk_addr, conf->zk_path,
                                                           &set->credentials, PT_REGISTRY_ROLE);
    const pt_registration *known = set->wanted.known.data;
    for (size_t i = 0; !err && i < set->wanted.known.size / sizeof *known; i++)
        if (known[i].fingerprint == set->wanted.fingerprint) err = list_address(set, known[i].address);
    set->wanted.known = (pt_buffer){0};
    if (err) return err;
    pt_buffer place = {0};
    if (set->wanted.one_build)
        err = pt_buffer_printf(&place, "of build %016" PRIx64 " ", set->wanted.fingerprint);
    if (!err)
        err = conf->servers
                  ? pt_buffer_printf(&place, "among the servers given")
                  : pt_buffer_printf(&place, "under %s in ZooKeeper at %s", conf->zk_path, conf->zk_addr);
    set->place = place.data;
    set->probes = pt_rpc_queue_new();
    if (!err) err = pt_thread_start(&set->watcher, watch, set);
    set->watching = !err;
    return err;
}

pontis_error *pt_replica_set_open(const pontis_conf *conf, pt_wanted_graph wanted, pt_replica_set **out,
                                  pt_manifest **manifest) {
    *out = NULL;
    pt_replica_set *set = malloc(sizeof *set);
    if (!set) return pt_out_of_memory();
    *set = (pt_replica_set){.connect_timeout = wanted.patience ? wanted.patience : conf->connect_timeout,
                            .load_timeout = wanted.patience ? 0 : conf->load_timeout,
                            .call_timeout = conf->call_timeout,
                            .hedge_after = conf->hedge_after,
                            .wanted = wanted,
                            .largest_request = SIZE_MAX,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    pontis_error *err = pt_credentials_load(&conf->security, PT_AS_CLIENT, &set->credentials);
    if (!err) err = start_watching(set, conf);
    if (!err) err = pin_deployment(set);
    if (!err) err = fetch_manifest(set, manifest);
    if (err) {
        pt_replica_set_close(set);
        return err;
    }
    set->connect_timeout = conf->connect_timeout;
    set->load_timeout = conf->load_timeout;
    set->lineage = (*manifest)->origin.lineage;
    set->built_at = (*manifest)->built_at;
    *out = set;
    return NULL;
}

void pt_replica_set_close(pt_replica_set *set) {
    if (!set) return;
    pthread_mutex_lock(&set->lock);
    set->closing = true;
    pthread_cond_broadcast(&set->changed);
    for (pt_replica *replica = set->replicas; replica; replica = replica->next)
        if (replica->probe) pt_rpc_call_cancel(replica->probe);
    if (set->probes) pt_rpc_queue_shut(set->probes);
    pthread_mutex_unlock(&set->lock);
    if (set->watching) pthread_join(set->watcher, NULL);
    for (pt_replica *replica = set->replicas, *next = NULL; replica; replica = next) {
        next = replica->next;
        pt_replica_free(replica);
    }
    pt_rpc_queue_free(set->probes);
    pt_membership_close(&set->membership);
    pt_credentials_free(&set->credentials);
    pthread_cond_destroy(&set->changed);
    pthread_mutex_destroy(&set->lock);
    pt_buffer_free(&set->others);
    free(set->balancers);
    free(set->place);
    free(set);
}

uint32_t pt_replica_set_shards(const pt_replica_set *set) {
    return set->pinned.shard_num;
}

void pt_replica_set_limit_requests(pt_replica_set *set, size_t bytes) {
    size_t known = set->largest_request;
    while (bytes < known && !atomic_compare_exchange_weak(&set->largest_request, &known, bytes)) continue;
}

size_t pt_replica_set_largest_request(const pt_replica_set *set) {
    return set->largest_request;
}
