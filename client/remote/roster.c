#include <stdlib.h>
#include <string.h>

#include "client/remote/replicas.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/log.h"
#include "graph_engine/wire.h"

#define QUIET_SECONDS 2.0     /* a wait that lasts longer is logged */
#define STRAGGLER_SECONDS 1.0 /* how long a complete set waits for servers that may be of a newer one */
#define REPLICAS_NAMED 4

/* How far the best replica of a shard has got. */
static pt_replica_state state_of_shard(const pt_roster *roster, pt_deployment deployment, uint32_t shard) {
    pt_replica_state best = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = roster->replicas; replica; replica = replica->next)
        if (replica->shard == shard && pt_same_deployment(replica->deployment, deployment))
            best = PT_MAX(best, replica->state);
    return best;
}

/* The shard that is furthest from serving. */
static uint32_t weakest_shard(const pt_roster *roster, pt_deployment deployment, pt_replica_state *state) {
    uint32_t weakest = 0;
    *state = deployment.shard_num ? PT_REPLICA_SERVING : PT_REPLICA_UNTRIED;
    for (uint32_t shard = 0; shard < deployment.shard_num && *state; shard++) {
        const pt_replica_state own = state_of_shard(roster, deployment, shard);
        if (own < *state) weakest = shard;
        *state = PT_MIN(*state, own);
    }
    return weakest;
}

/* The nearest to complete, and of those the newest. */
static pt_deployment best_deployment(const pt_roster *roster) {
    const pt_replica *best = NULL;
    pt_replica_state best_state = PT_REPLICA_UNTRIED, state = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = roster->replicas; replica; replica = replica->next) {
        if (!replica->deployment.shard_num || !pt_roster_wants(roster, replica->deployment) ||
            (best && pt_same_deployment(best->deployment, replica->deployment)))
            continue;
        weakest_shard(roster, replica->deployment, &state);
        if (best && (state != best_state ? state < best_state : replica->built_at <= best->built_at))
            continue;
        best = replica;
        best_state = state;
    }
    return best ? best->deployment : (pt_deployment){roster->wanted.fingerprint, roster->wanted.shard_num};
}

static pontis_error *describe_replica(const pt_replica *replica, bool is_wanted, pt_buffer *text) {
    if (replica->state == PT_REPLICA_UNTRIED)
        return pt_buffer_printf(text, "; %s has not answered", replica->address);
    if (replica->state == PT_REPLICA_FAILED || (replica->failure && is_wanted))
        return pt_buffer_printf(text, "; %s: %s", replica->address, replica->failure->message);
    return pt_buffer_printf(text, "; %s %s shard %u of %u of build %016" PRIx64, replica->address,
                            replica->state == PT_REPLICA_LOADING ? "is loading" : "serves", replica->shard,
                            replica->deployment.shard_num, replica->deployment.fingerprint);
}

/* Says what is missing, and what is known of each server that is not in order. */
static pontis_error *explain(const pt_roster *roster, pt_code code, pt_deployment deployment,
                             uint32_t shard) {
    pt_buffer text = {0};
    pontis_error *trouble = roster->registry ? pt_registry_trouble(roster->registry) : NULL;
    pontis_error *err = trouble ? pt_buffer_printf(&text, "%s, and ", trouble->message) : NULL;
    if (!err && deployment.shard_num)
        err = pt_buffer_printf(&text, "shard %u of %u has no server %s", shard, deployment.shard_num,
                               roster->place);
    else if (!err)
        err = pt_buffer_printf(&text, "there is no server %s", roster->place);
    size_t named = 0;
    for (const pt_replica *replica = roster->replicas; !err && replica && named < REPLICAS_NAMED;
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

typedef struct {
    pt_code code; /* to fail with */
    double since;
    double last_seen_loading;
    bool logged;
} waiting;

/* Waits for the watcher's next round, or fails when it is too late. A server that is loading stops the clock.
 */
static pontis_error *wait_for_shard(pt_roster *roster, waiting *wait, pt_deployment deployment,
                                    uint32_t shard) {
    const double now = pt_now();
    const bool loading = state_of_shard(roster, deployment, shard) == PT_REPLICA_LOADING;
    if (loading && now - wait->since < roster->load_timeout) wait->last_seen_loading = now;
    const double deadline = PT_MAX(wait->since, wait->last_seen_loading) + roster->connect_timeout;
    if (now >= deadline)
        return pt_error_prefix(explain(roster, wait->code, deployment, shard), "gave up after %s (%s)",
                               pt_seconds_text(now - wait->since).text,
                               loading ? "load_timeout" : "connect_timeout");
    if (!wait->logged && now - wait->since > QUIET_SECONDS) {
        pontis_error *reason = explain(roster, wait->code, deployment, shard);
        pt_log(PT_LOG_INFO, "waiting: %s", reason->message);
        pt_error_free(reason);
        wait->logged = true;
    }
    pt_wait_until(&roster->changed, &roster->lock, deadline);
    return NULL;
}

static bool any_untried(const pt_roster *roster) {
    for (const pt_replica *replica = roster->replicas; replica; replica = replica->next)
        if (replica->state == PT_REPLICA_UNTRIED) return true;
    return false;
}

/* Under one ZooKeeper path a second build is a roll-out. In a list of servers it can only be a mistake. */
static pontis_error *notice_other_build(const pt_roster *roster) {
    const pt_replica *other = roster->replicas;
    while (other &&
           (other->state < PT_REPLICA_LOADING || other->deployment.fingerprint == roster->pinned.fingerprint))
        other = other->next;
    if (!other || roster->wanted.one_build) return NULL;
    if (!roster->registry)
        return PT_ERROR(PT_EMISMATCH,
                        "the servers given have different graphs: %s has build %016" PRIx64
                        ", and others have %016" PRIx64,
                        other->address, other->deployment.fingerprint, roster->pinned.fingerprint);
    pt_log(PT_LOG_WARNING,
           "using build %016" PRIx64 ", the newest that is complete; %s, also %s, has build %016" PRIx64,
           roster->pinned.fingerprint, other->address, roster->place, other->deployment.fingerprint);
    return NULL;
}

static pontis_error *pin_deployment(pt_roster *roster) {
    waiting wait = {.code = PT_ETIMEOUT, .since = pt_now()};
    pontis_error *err = NULL;
    pthread_mutex_lock(&roster->lock);
    while (!err && !roster->of_shard) {
        pt_replica_state state = PT_REPLICA_UNTRIED;
        const pt_deployment best = best_deployment(roster);
        const uint32_t weakest = weakest_shard(roster, best, &state);
        if (state != PT_REPLICA_SERVING) {
            err = wait_for_shard(roster, &wait, best, weakest);
        } else if (!any_untried(roster) ||
                   !pt_wait_until(&roster->changed, &roster->lock, wait.since + STRAGGLER_SECONDS)) {
            roster->pinned = best;
            roster->of_shard = calloc(best.shard_num, sizeof(pt_replica *));
            err = roster->of_shard ? notice_other_build(roster) : pt_out_of_memory();
        }
    }
    pt_roster_index(roster);
    pthread_mutex_unlock(&roster->lock);
    return err;
}

static pontis_error *ask_for_manifest(const pt_roster *roster, pt_replica *replica, double timeout,
                                      pt_manifest **out) {
    Pontis__DescribeRequest request = PONTIS__DESCRIBE_REQUEST__INIT;
    request.with_manifest = true;
    pt_rpc_queue *queue = pt_rpc_queue_new();
    pt_rpc_inbox inbox = {0};
    pt_rpc_call *call = NULL;
    const ProtobufCMessage *message = NULL;
    pontis_error *err = pt_rpc_call_start(queue, replica->channel, PT_SERVICE_PATH "Describe", &request.base,
                                          timeout, replica, &call);
    while (!err && !pt_rpc_queue_next(queue, timeout)) continue;
    if (!err) err = pt_rpc_call_finish(call, &pontis__description__descriptor, &inbox, &message);
    const Pontis__Description *says = (const Pontis__Description *)message;
    if (!err && says->fingerprint != roster->pinned.fingerprint)
        err = PT_ERROR(PT_EMISMATCH, "it now serves another build");
    if (!err) err = pt_manifest_parse((const char *)says->manifest.data, says->manifest.len, out);
    if (!err &&
        ((*out)->fingerprint != says->fingerprint || (*out)->partition_count < roster->pinned.shard_num)) {
        err = PT_ERROR(PT_EDATA, "its manifest is not that of its graph");
        pt_manifest_free(*out);
        *out = NULL;
    }
    pt_rpc_inbox_free(&inbox);
    pt_rpc_queue_free(queue);
    return err;
}

static pontis_error *start_watching(pt_roster *roster, const pontis_conf *conf) {
    pontis_error *err =
        conf->servers
            ? pt_address_list_visit("servers", conf->servers, pt_roster_list, roster)
            : pt_registry_open(conf->zk_addr, conf->zk_path, PT_REGISTRY_ROLE, true, &roster->registry);
    if (err) return err;
    pt_buffer place = {0};
    if (roster->wanted.one_build)
        err = pt_buffer_printf(&place, "of build %016" PRIx64 " ", roster->wanted.fingerprint);
    if (!err)
        err = conf->servers
                  ? pt_buffer_printf(&place, "among the servers given")
                  : pt_buffer_printf(&place, "under %s in ZooKeeper at %s", conf->zk_path, conf->zk_addr);
    roster->place = place.data;
    roster->probes = pt_rpc_queue_new();
    if (!err) err = pt_thread_start(&roster->watcher, pt_roster_watch, roster);
    roster->watching = !err;
    return err;
}

pontis_error *pt_roster_open(const pontis_conf *conf, pt_wanted_graph wanted, pt_roster **out,
                             pt_manifest **manifest) {
    *out = NULL;
    pt_roster *roster = calloc(1, sizeof *roster);
    if (!roster) return pt_out_of_memory();
    roster->connect_timeout = conf->connect_timeout;
    roster->load_timeout = conf->load_timeout;
    roster->wanted = wanted;
    pthread_mutex_init(&roster->lock, NULL);
    pthread_cond_init(&roster->changed, NULL);
    pontis_error *err = start_watching(roster, conf);
    if (!err) err = pin_deployment(roster);
    for (const double since = pt_now(); !err && !*manifest;) {
        pt_replica *replica = NULL;
        err = pt_roster_acquire(roster, 0, since, &replica);
        if (!err)
            err = pt_roster_release(roster, replica,
                                    ask_for_manifest(roster, replica, conf->call_timeout, manifest));
    }
    if (err)
        pt_roster_close(roster);
    else
        *out = roster;
    return err;
}

void pt_roster_close(pt_roster *roster) {
    if (!roster) return;
    pthread_mutex_lock(&roster->lock);
    roster->closing = true;
    for (pt_replica *replica = roster->replicas; replica; replica = replica->next)
        if (replica->probe) pt_rpc_call_cancel(replica->probe);
    if (roster->probes) pt_rpc_queue_shut(roster->probes);
    pthread_mutex_unlock(&roster->lock);
    if (roster->watching) pthread_join(roster->watcher, NULL);
    for (pt_replica *replica = roster->replicas, *next = NULL; replica; replica = next) {
        next = replica->next;
        pt_replica_free(replica);
    }
    pt_rpc_queue_free(roster->probes);
    pt_registry_close(roster->registry);
    pthread_cond_destroy(&roster->changed);
    pthread_mutex_destroy(&roster->lock);
    free(roster->of_shard);
    free(roster->place);
    free(roster);
}

uint32_t pt_roster_shards(const pt_roster *roster) {
    return roster->pinned.shard_num;
}

static bool is_better(const pt_replica *a, const pt_replica *b) {
    if (a->listed != b->listed) return a->listed;
    return a->outstanding != b->outstanding ? a->outstanding < b->outstanding : a->last_turn < b->last_turn;
}

pontis_error *pt_roster_acquire(pt_roster *roster, uint32_t shard, double since, pt_replica **out) {
    waiting wait = {.code = PT_EUNAVAILABLE, .since = since};
    pontis_error *err = NULL;
    *out = NULL;
    pthread_mutex_lock(&roster->lock);
    while (!err) {
        /* A server that passes its probes and fails its calls must not keep a caller for ever, but each one
         * gets its chance, however long the others took. */
        const bool may_repeat = pt_now() - since < roster->connect_timeout;
        for (pt_replica *replica = roster->of_shard[shard]; replica; replica = replica->next_of_shard)
            if (replica->state == PT_REPLICA_SERVING && (may_repeat || replica->failed_at < since) &&
                (!*out || is_better(replica, *out)))
                *out = replica;
        if (*out) break;
        err = wait_for_shard(roster, &wait, roster->pinned, shard);
    }
    if (*out) {
        (*out)->outstanding++;
        (*out)->last_turn = ++roster->turns;
    }
    pthread_mutex_unlock(&roster->lock);
    return err;
}

pontis_error *pt_roster_release(pt_roster *roster, pt_replica *replica, pontis_error *failure) {
    const pt_code code = failure ? failure->code : 0;
    const bool is_replicas_own =
        code == PT_EUNAVAILABLE || code == PT_ETIMEOUT || code == PT_EMISMATCH || code == PT_EDATA;
    pthread_mutex_lock(&roster->lock);
    replica->outstanding--;
    if (is_replicas_own) {
        if (replica->state == PT_REPLICA_SERVING)
            pt_log(PT_LOG_WARNING, "shard %u: leaving %s aside: %s", replica->shard, replica->address,
                   failure->message);
        pt_replica_fail(replica, failure);
        failure = NULL;
    }
    failure = pt_error_prefix(failure, "the server %s", replica->address);
    pthread_mutex_unlock(&roster->lock);
    return failure;
}

pt_rpc_channel *pt_replica_channel(const pt_replica *replica) {
    return replica->channel;
}
