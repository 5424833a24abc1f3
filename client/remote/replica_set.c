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
static uint32_t weakest_shard(const pt_replica_set *replica_set, pt_deployment deployment,
                              pt_replica_state *state) {
    uint32_t weakest = 0;
    *state = deployment.shard_num ? PT_REPLICA_SERVING : PT_REPLICA_UNTRIED;
    for (uint32_t shard = 0; shard < deployment.shard_num && *state; shard++) {
        const pt_replica_state own = pt_replica_set_shard_state(replica_set, deployment, shard);
        if (own < *state) weakest = shard;
        *state = PT_MIN(*state, own);
    }
    return weakest;
}

/* When its first server started: a restart of one must not make an old deployment the newest. */
static int64_t deployed_at(const pt_replica_set *replica_set, pt_deployment deployment) {
    int64_t first = INT64_MAX;
    for (const pt_replica *replica = replica_set->replicas; replica; replica = replica->next)
        if (pt_same_deployment(replica->deployment, deployment)) first = PT_MIN(first, replica->started_at);
    return first;
}

static bool is_newer(const pt_replica_set *replica_set, const pt_replica *a, const pt_replica *b) {
    if (a->deployment.fingerprint != b->deployment.fingerprint) return a->built_at > b->built_at;
    return deployed_at(replica_set, a->deployment) > deployed_at(replica_set, b->deployment);
}

/* The nearest to complete, and of those the newest. */
static pt_deployment best_deployment(const pt_replica_set *replica_set) {
    const pt_replica *best = NULL;
    pt_replica_state best_state = PT_REPLICA_UNTRIED, state = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = replica_set->replicas; replica; replica = replica->next) {
        if (!replica->deployment.shard_num || !pt_replica_set_wants(replica_set, replica->deployment) ||
            pt_replica_set_shuns(replica_set, replica) ||
            (best && pt_same_deployment(best->deployment, replica->deployment)))
            continue;
        weakest_shard(replica_set, replica->deployment, &state);
        if (best && (state != best_state ? state < best_state : !is_newer(replica_set, replica, best)))
            continue;
        best = replica;
        best_state = state;
    }
    if (best) return best->deployment;
    return replica_set->wanted.one_build
               ? (pt_deployment){replica_set->wanted.fingerprint, replica_set->wanted.shard_num}
               : (pt_deployment){replica_set->rolled_out.fingerprint, replica_set->rolled_out.shard_num};
}

static bool any_untried(const pt_replica_set *replica_set) {
    for (const pt_replica *replica = replica_set->replicas; replica; replica = replica->next)
        if (replica->state == PT_REPLICA_UNTRIED) return true;
    return false;
}

/* Under one ZooKeeper path a second build is a roll-out. In a list of servers it can only be a mistake. */
static pontis_error *notice_other_build(const pt_replica_set *replica_set) {
    const pt_replica *other = replica_set->replicas;
    while (other && (other->state < PT_REPLICA_LOADING ||
                     other->deployment.fingerprint == replica_set->pinned.fingerprint))
        other = other->next;
    if (!other || replica_set->wanted.one_build) return NULL;
    if (!replica_set->registry)
        return PT_ERROR(PT_EMISMATCH,
                        "the servers given have different graphs: %s has build %016" PRIx64
                        ", and others have %016" PRIx64,
                        other->address, other->deployment.fingerprint, replica_set->pinned.fingerprint);
    pt_log(PT_LOG_INFO,
           "using build %016" PRIx64 ", the newest that is complete; %s, also %s, has build %016" PRIx64,
           replica_set->pinned.fingerprint, other->address, replica_set->place,
           other->deployment.fingerprint);
    return NULL;
}

static pontis_error *check_rights(const pt_replica_set *replica_set) {
    pontis_error *trouble = replica_set->registry ? pt_registry_error(replica_set->registry) : NULL;
    if (trouble && trouble->code == PT_EMISMATCH) return trouble;
    pt_error_free(trouble);
    return NULL;
}

static pontis_error *pin_deployment(pt_replica_set *replica_set) {
    pt_shard_wait wait = {.since = pt_now()};
    pontis_error *err = NULL;
    pthread_mutex_lock(&replica_set->lock);
    while (!err && !replica_set->of_shard) {
        pt_replica_state state = PT_REPLICA_UNTRIED;
        const pt_deployment best = best_deployment(replica_set);
        const uint32_t weakest = weakest_shard(replica_set, best, &state);
        if (state != PT_REPLICA_SERVING) {
            err = check_rights(replica_set);
            if (!err) err = pt_replica_set_check_wait(replica_set, &wait, best, weakest, PT_ETIMEOUT);
            if (!err)
                pt_wait_until(&replica_set->changed, &replica_set->lock, pt_now() + SECONDS_BETWEEN_LOOKS);
        } else if (!any_untried(replica_set) || !pt_wait_until(&replica_set->changed, &replica_set->lock,
                                                               wait.since + STRAGGLER_SECONDS)) {
            replica_set->pinned = best;
            replica_set->of_shard = calloc(best.shard_num, sizeof *replica_set->of_shard);
            err = replica_set->of_shard ? notice_other_build(replica_set) : pt_out_of_memory();
        }
    }
    pt_replica_set_index(replica_set);
    pthread_mutex_unlock(&replica_set->lock);
    return err;
}

static pontis_error *ask_for_manifest(const pt_replica_set *replica_set, pt_rpc_channel *channel,
                                      double timeout, pt_manifest **out) {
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
    if (!err && says->fingerprint != replica_set->pinned.fingerprint)
        err = PT_ERROR(PT_EMISMATCH, "it now serves another build");
    if (!err) err = pt_manifest_parse((const char *)says->manifest.data, says->manifest.len, out);
    if (!err && ((*out)->fingerprint != says->fingerprint ||
                 (*out)->partition_count < replica_set->pinned.shard_num)) {
        err = PT_ERROR(PT_EDATA, "its manifest is not that of its graph");
        pt_manifest_free(*out);
        *out = NULL;
    }
    pt_rpc_inbox_free(&inbox);
    pt_rpc_queue_free(queue);
    return err;
}

static pontis_error *fetch_manifest(pt_replica_set *replica_set, pt_manifest **manifest) {
    pontis_error *err = NULL;
    for (pt_shard_wait wait = {.since = pt_now()}; !err && !*manifest;) {
        /* Short at first, to get past a frozen server, and then longer, for a large manifest. */
        const double timeout = PT_MIN(STRAGGLER_SECONDS + pt_now() - wait.since, replica_set->call_timeout);
        pt_turn turn = {0};
        err = pt_replica_set_take_turn(replica_set, 0, &wait, &turn);
        if (turn.replica)
            err = pt_replica_set_end_turn(replica_set, &turn,
                                          ask_for_manifest(replica_set, turn.channel, timeout, manifest));
        else
            pt_sleep(SECONDS_BETWEEN_LOOKS);
    }
    return err;
}

static pontis_error *start_watching(pt_replica_set *replica_set, const pontis_conf *conf) {
    pontis_error *err =
        conf->servers ? pt_address_list_visit("servers", conf->servers, pt_replica_set_list, replica_set)
                      : pt_registry_open(conf->zk_addr, conf->zk_path, &replica_set->credentials,
                                         PT_REGISTRY_ROLE, true, &replica_set->registry);
    if (err) return err;
    pt_buffer place = {0};
    if (replica_set->wanted.one_build)
        err = pt_buffer_printf(&place, "of build %016" PRIx64 " ", replica_set->wanted.fingerprint);
    if (!err)
        err = conf->servers
                  ? pt_buffer_printf(&place, "among the servers given")
                  : pt_buffer_printf(&place, "under %s in ZooKeeper at %s", conf->zk_path, conf->zk_addr);
    replica_set->place = place.data;
    replica_set->probes = pt_rpc_queue_new();
    if (!err) err = pt_thread_start(&replica_set->watcher, pt_replica_set_watch, replica_set);
    replica_set->watching = !err;
    return err;
}

pontis_error *pt_replica_set_open(const pontis_conf *conf, pt_wanted_graph wanted, pt_replica_set **out,
                                  pt_manifest **manifest) {
    *out = NULL;
    pt_replica_set *replica_set = calloc(1, sizeof *replica_set);
    if (!replica_set) return pt_out_of_memory();
    replica_set->connect_timeout = conf->connect_timeout;
    replica_set->load_timeout = conf->load_timeout;
    replica_set->call_timeout = conf->call_timeout;
    replica_set->hedge_after = conf->hedge_after;
    replica_set->largest_request = SIZE_MAX;
    replica_set->wanted = wanted;
    pthread_mutex_init(&replica_set->lock, NULL);
    pthread_cond_init(&replica_set->changed, NULL);
    pontis_error *err = pt_credentials_load(&conf->security, PT_AS_CLIENT, &replica_set->credentials);
    if (!err) err = start_watching(replica_set, conf);
    if (!err) err = pin_deployment(replica_set);
    if (!err) err = fetch_manifest(replica_set, manifest);
    if (err)
        pt_replica_set_close(replica_set);
    else
        *out = replica_set;
    return err;
}

void pt_replica_set_close(pt_replica_set *replica_set) {
    if (!replica_set) return;
    pthread_mutex_lock(&replica_set->lock);
    replica_set->closing = true;
    for (pt_replica *replica = replica_set->replicas; replica; replica = replica->next)
        if (replica->probe) pt_rpc_call_cancel(replica->probe);
    if (replica_set->probes) pt_rpc_queue_shut(replica_set->probes);
    pthread_mutex_unlock(&replica_set->lock);
    if (replica_set->watching) pthread_join(replica_set->watcher, NULL);
    for (pt_replica *replica = replica_set->replicas, *next = NULL; replica; replica = next) {
        next = replica->next;
        pt_replica_free(replica);
    }
    pt_rpc_queue_free(replica_set->probes);
    pt_registry_close(replica_set->registry);
    pt_credentials_free(&replica_set->credentials);
    pthread_cond_destroy(&replica_set->changed);
    pthread_mutex_destroy(&replica_set->lock);
    pt_buffer_free(&replica_set->others);
    free(replica_set->of_shard);
    free(replica_set->place);
    free(replica_set);
}

uint32_t pt_replica_set_shards(const pt_replica_set *replica_set) {
    return replica_set->pinned.shard_num;
}

void pt_replica_set_limit_requests(pt_replica_set *replica_set, size_t bytes) {
    size_t known = replica_set->largest_request;
    while (bytes < known && !atomic_compare_exchange_weak(&replica_set->largest_request, &known, bytes))
        continue;
}

size_t pt_replica_set_largest_request(const pt_replica_set *replica_set) {
    return replica_set->largest_request;
}
