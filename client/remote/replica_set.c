#include <stdatomic.h>
#include <stdlib.h>

#include "client/remote/replicas.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/address.h"
#include "graph_engine/server/wire.h"

#define STRAGGLER_SECONDS 1.0 /* how long a complete set waits for servers that may be of a newer one */
#define SECONDS_BETWEEN_LOOKS 0.05

/* The shard that is furthest from serving. */
static uint32_t weakest_shard(const pt_roster *roster, pt_deployment deployment, pt_replica_state *state) {
    uint32_t weakest = 0;
    *state = deployment.shard_num ? PT_REPLICA_SERVING : PT_REPLICA_UNTRIED;
    for (uint32_t shard = 0; shard < deployment.shard_num && *state; shard++) {
        const pt_replica_state own = pt_roster_shard_state(roster, deployment, shard);
        if (own < *state) weakest = shard;
        *state = PT_MIN(*state, own);
    }
    return weakest;
}

/* When its first server started: a restart of one must not make an old deployment the newest. */
static int64_t deployed_at(const pt_roster *roster, pt_deployment deployment) {
    int64_t first = INT64_MAX;
    for (const pt_replica *replica = roster->replicas; replica; replica = replica->next)
        if (pt_same_deployment(replica->deployment, deployment)) first = PT_MIN(first, replica->started_at);
    return first;
}

static bool is_newer(const pt_roster *roster, const pt_replica *a, const pt_replica *b) {
    if (a->deployment.fingerprint != b->deployment.fingerprint) return a->built_at > b->built_at;
    return deployed_at(roster, a->deployment) > deployed_at(roster, b->deployment);
}

/* The nearest to complete, and of those the newest. */
static pt_deployment best_deployment(const pt_roster *roster) {
    const pt_replica *best = NULL;
    pt_replica_state best_state = PT_REPLICA_UNTRIED, state = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = roster->replicas; replica; replica = replica->next) {
        if (!replica->deployment.shard_num || !pt_roster_wants(roster, replica->deployment) ||
            pt_roster_shuns(roster, replica) ||
            (best && pt_same_deployment(best->deployment, replica->deployment)))
            continue;
        weakest_shard(roster, replica->deployment, &state);
        if (best && (state != best_state ? state < best_state : !is_newer(roster, replica, best))) continue;
        best = replica;
        best_state = state;
    }
    if (best) return best->deployment;
    return roster->wanted.one_build
               ? (pt_deployment){roster->wanted.fingerprint, roster->wanted.shard_num}
               : (pt_deployment){roster->rolled_out.fingerprint, roster->rolled_out.shard_num};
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
    pt_log(PT_LOG_INFO,
           "using build %016" PRIx64 ", the newest that is complete; %s, also %s, has build %016" PRIx64,
           roster->pinned.fingerprint, other->address, roster->place, other->deployment.fingerprint);
    return NULL;
}

static pontis_error *check_rights(const pt_roster *roster) {
    pontis_error *trouble = roster->registry ? pt_registry_trouble(roster->registry) : NULL;
    if (trouble && trouble->code == PT_EMISMATCH) return trouble;
    pt_error_free(trouble);
    return NULL;
}

static pontis_error *pin_deployment(pt_roster *roster) {
    pt_shard_wait wait = {.since = pt_now()};
    pontis_error *err = NULL;
    pthread_mutex_lock(&roster->lock);
    while (!err && !roster->of_shard) {
        pt_replica_state state = PT_REPLICA_UNTRIED;
        const pt_deployment best = best_deployment(roster);
        const uint32_t weakest = weakest_shard(roster, best, &state);
        if (state != PT_REPLICA_SERVING) {
            err = check_rights(roster);
            if (!err) err = pt_roster_check_wait(roster, &wait, best, weakest, PT_ETIMEOUT);
            if (!err) pt_wait_until(&roster->changed, &roster->lock, pt_now() + SECONDS_BETWEEN_LOOKS);
        } else if (!any_untried(roster) ||
                   !pt_wait_until(&roster->changed, &roster->lock, wait.since + STRAGGLER_SECONDS)) {
            roster->pinned = best;
            roster->of_shard = calloc(best.shard_num, sizeof *roster->of_shard);
            err = roster->of_shard ? notice_other_build(roster) : pt_out_of_memory();
        }
    }
    pt_roster_index(roster);
    pthread_mutex_unlock(&roster->lock);
    return err;
}

static pontis_error *ask_for_manifest(const pt_roster *roster, pt_rpc_channel *channel, double timeout,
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

static pontis_error *fetch_manifest(pt_roster *roster, pt_manifest **manifest) {
    pontis_error *err = NULL;
    for (pt_shard_wait wait = {.since = pt_now()}; !err && !*manifest;) {
        /* Short at first, to get past a frozen server, and then longer, for a large manifest. */
        const double timeout = PT_MIN(STRAGGLER_SECONDS + pt_now() - wait.since, roster->call_timeout);
        pt_turn turn = {0};
        err = pt_roster_take_turn(roster, 0, &wait, &turn);
        if (turn.replica)
            err =
                pt_roster_end_turn(roster, &turn, ask_for_manifest(roster, turn.channel, timeout, manifest));
        else
            pt_sleep(SECONDS_BETWEEN_LOOKS);
    }
    return err;
}

static pontis_error *start_watching(pt_roster *roster, const pontis_conf *conf) {
    pontis_error *err = conf->servers
                            ? pt_address_list_visit("servers", conf->servers, pt_roster_list, roster)
                            : pt_registry_open(conf->zk_addr, conf->zk_path, &roster->credentials,
                                               PT_REGISTRY_ROLE, true, &roster->registry);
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
    roster->call_timeout = conf->call_timeout;
    roster->hedge_after = conf->hedge_after;
    roster->largest_request = SIZE_MAX;
    roster->wanted = wanted;
    pthread_mutex_init(&roster->lock, NULL);
    pthread_cond_init(&roster->changed, NULL);
    pontis_error *err = pt_credentials_load(&conf->security, PT_AS_CLIENT, &roster->credentials);
    if (!err) err = start_watching(roster, conf);
    if (!err) err = pin_deployment(roster);
    if (!err) err = fetch_manifest(roster, manifest);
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
    pt_credentials_free(&roster->credentials);
    pthread_cond_destroy(&roster->changed);
    pthread_mutex_destroy(&roster->lock);
    pt_buffer_free(&roster->others);
    free(roster->of_shard);
    free(roster->place);
    free(roster);
}

uint32_t pt_roster_shards(const pt_roster *roster) {
    return roster->pinned.shard_num;
}

void pt_roster_limit_requests(pt_roster *roster, size_t bytes) {
    size_t known = roster->largest_request;
    while (bytes < known && !atomic_compare_exchange_weak(&roster->largest_request, &known, bytes)) continue;
}

size_t pt_roster_largest_request(const pt_roster *roster) {
    return roster->largest_request;
}
