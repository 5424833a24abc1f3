/* The roster's thread: it follows ZooKeeper's list, and asks each server that is not known to be serving to
 * describe itself. Callers' requests are never used to find out whether a server is back. */
#include <stdlib.h>
#include <string.h>

#include "client/remote/replicas.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "graph_engine/server/wire.h"

/* Both are short, since only a new try finds out that a cut link is back. */
#define PROBE_TIMEOUT 1.0
#define CONNECT_SECONDS 2.5
#define SECONDS_BETWEEN_PROBES 0.2
#define SECONDS_BETWEEN_IDLE_PROBES 1.0
#define SECONDS_TO_FORGET 60.0
#define SECONDS_TO_WARN 1.0 /* a server that was told to stop is off ZooKeeper's list by then */
#define TICK_WHILE_OPENING 0.005
#define TICK 0.05

pontis_error *pt_replica_set_list(void *context, const char *address) {
    pt_replica_set *replica_set = context;
    pt_replica **link = &replica_set->replicas;
    while (*link && strcmp((*link)->address, address) != 0) link = &(*link)->next;
    if (!*link) {
        pt_replica *replica = calloc(1, sizeof *replica);
        if (replica) replica->address = strdup(address);
        if (!replica || !replica->address) {
            free(replica);
            return pt_out_of_memory();
        }

        *link = replica;
    }
    (*link)->listed = true;
    (*link)->probed_at = 0;
    return NULL;
}

void pt_replica_fail(pt_replica *replica, pontis_error *failure) {
    if (replica->state == PT_REPLICA_SERVING) {
        pt_log(PT_LOG_INFO, "shard %u: leaving %s aside: %s", replica->shard, replica->address,
               failure->message);
        replica->down_since = pt_now();
    }
    replica->is_suspect = false;
    pt_error_free(replica->failure);
    replica->failure = failure;
    replica->failed_at = pt_now();
    replica->state = PT_REPLICA_FAILED;
}

void pt_replica_free(pt_replica *replica) {
    pt_rpc_channel_close(replica->channel);
    pt_error_free(replica->failure);
    free(replica->address);
    free(replica);
}

void pt_replica_set_index(pt_replica_set *replica_set) {
    if (!replica_set->of_shard) return;
    for (uint32_t shard = 0; shard < replica_set->pinned.shard_num; shard++)
        replica_set->of_shard[shard].replicas = NULL;
    for (pt_replica *replica = replica_set->replicas; replica; replica = replica->next) {
        if (!pt_same_deployment(replica->deployment, replica_set->pinned)) continue;
        replica->next_of_shard = replica_set->of_shard[replica->shard].replicas;
        replica_set->of_shard[replica->shard].replicas = replica;
    }
}

/* An entry that we cannot read may be a newer server's or nobody's; either way it is not for us. */
static void list_entry(pt_replica_set *replica_set, const char *text) {
    pt_server_entry entry;
    pontis_error *err = pt_server_entry_parse(text, &entry);
    const pt_deployment deployment = {entry.fingerprint, entry.shard_num};
    if (!err && (!replica_set->of_shard || pt_same_deployment(deployment, replica_set->pinned))) {
        err = pt_replica_set_list(replica_set, entry.address);
    } else if (!err && entry.is_ready &&
               !pt_rollout_supersedes(&replica_set->rolled_out, entry.fingerprint, entry.built_at)) {
        err = pt_buffer_append(&replica_set->others, &entry, sizeof entry);
    }
    pt_error_free(err);
}

static void follow_registry(pt_replica_set *replica_set, uint64_t *version, pt_buffer *entries) {
    const uint64_t before = *version;
    if (replica_set->registry) pt_error_free(pt_registry_read(replica_set->registry, version, entries));
    if (*version == before) return;
    for (pt_replica *replica = replica_set->replicas; replica; replica = replica->next)
        replica->listed = false;
    replica_set->others.size = 0;
    pt_registry_note note;
    pt_registry_read_note(replica_set->registry, &note);
    replica_set->rolled_out = pt_rollout_find(&note, entries);
    const char *texts = entries->data;
    for (size_t at = 0; at < entries->size; at += strlen(texts + at) + 1) list_entry(replica_set, texts + at);
}

static bool is_useful(const pt_replica_set *replica_set, const pt_replica *replica) {
    return replica->state == PT_REPLICA_SERVING &&
           (replica_set->of_shard ? pt_same_deployment(replica->deployment, replica_set->pinned)
                                  : pt_replica_set_wants(replica_set, replica->deployment));
}

static bool is_of_pinned(const pt_replica_set *replica_set, const pt_replica *replica) {
    return replica_set->of_shard && pt_same_deployment(replica->deployment, replica_set->pinned);
}

static bool has_stand_in(const pt_replica_set *replica_set, const pt_replica *replica) {
    for (const pt_replica *other = replica_set->replicas; other; other = other->next)
        if (other != replica && other->listed && !other->is_suspect && other->shard == replica->shard &&
            is_useful(replica_set, other))
            return true;
    return false;
}

/* A replica that is off the list may only have lost its session, and be back before ZooKeeper is. */
static bool is_needless(const pt_replica_set *replica_set, pt_replica *replica) {
    if (replica->listed || replica->state == PT_REPLICA_SERVING) replica->needless_since = 0;
    if (replica->listed || replica->outstanding || replica->probe) return false;
    if (!is_of_pinned(replica_set, replica)) return true;
    if (!replica->needless_since || !pt_registry_is_connected(replica_set->registry))
        replica->needless_since = pt_now();
    return pt_now() - replica->needless_since > SECONDS_TO_FORGET && has_stand_in(replica_set, replica);
}

static void forget_needless(pt_replica_set *replica_set) {
    for (pt_replica **link = &replica_set->replicas; *link;) {
        pt_replica *replica = *link;
        if (is_needless(replica_set, replica)) {
            *link = replica->next;
            pt_replica_free(replica);
        } else {
            link = &replica->next;
        }
    }
}

static void start_probe(pt_replica_set *replica_set, pt_replica *replica) {
    const bool is_down = replica->state <= PT_REPLICA_FAILED;
    const bool is_connecting = is_down && replica->failure && replica->failure->code == PT_ETIMEOUT &&
                               !pt_rpc_channel_is_connected(replica->channel);
    /* A channel that has failed, or whose connection has gone silent, would find the server seconds late. */
    if (is_down && !is_connecting && !replica->outstanding) {
        pt_rpc_channel_close(replica->channel);
        replica->channel = pt_rpc_channel_open(replica->address, &replica_set->credentials,
                                               PT_LARGEST_MANIFEST + PT_LARGEST_PAGE, CONNECT_SECONDS);
    }
    const Pontis__DescribeRequest request = PONTIS__DESCRIBE_REQUEST__INIT;
    replica->probed_at = pt_now();
    pontis_error *err = (is_connecting ? pt_rpc_call_start_when_connected : pt_rpc_call_start)(
        replica_set->probes, replica->channel, PT_SERVICE_PATH "Describe", &request.base, PROBE_TIMEOUT,
        replica, &replica->probe);
    if (err) pt_replica_fail(replica, err);
}

static pontis_error *check_description(const Pontis__Description *says) {
    if (says->shard_idx >= says->shard_num || says->shard_num > PT_MAX_PARTITIONS)
        return PT_ERROR(PT_EDATA, "it is not a graph_server");
    if (says->sampler_version == PT_SAMPLER_VERSION) return NULL;
    return PT_ERROR(PT_EMISMATCH,
                    "it has sampler version %u and this client has %d, so their samples would differ",
                    says->sampler_version, PT_SAMPLER_VERSION);
}

static void take_description(pt_replica_set *replica_set, pt_replica *replica,
                             const Pontis__Description *says) {
    const bool was_serving = replica->state == PT_REPLICA_SERVING;
    replica->state = says->ready ? PT_REPLICA_SERVING : PT_REPLICA_LOADING;
    replica->deployment = (pt_deployment){says->fingerprint, says->shard_num};
    replica->shard = says->shard_idx;
    replica->built_at = says->built_at;
    replica->started_at = says->started_at;
    replica->is_suspect = false;
    replica->down_since = 0;
    replica->last_answer_at = pt_now();
    if (!was_serving) pt_replica_start_level(replica_set, replica);
    if (says->max_request_bytes && is_useful(replica_set, replica))
        pt_replica_set_limit_requests(replica_set, says->max_request_bytes);
}

static void finish_probe(pt_replica_set *replica_set, pt_replica *replica, pt_rpc_inbox *inbox) {
    const ProtobufCMessage *message = NULL;
    pontis_error *err = pt_rpc_call_finish(replica->probe, &pontis__description__descriptor, inbox, &message);
    const Pontis__Description *says = (const Pontis__Description *)message;
    const bool is_late = err && err->code == PT_ETIMEOUT;
    replica->probe = NULL;
    if (!err) err = check_description(says);
    if (!replica->last_answer_at) err = pt_rpc_suspect_tls(err, &replica_set->credentials);

    if (!err)
        take_description(replica_set, replica, says);
    else if (replica_set->closing || (is_late && replica->last_answer_at > replica->probed_at))
        pt_error_free(err); /* it queued behind large replies */
    else
        pt_replica_fail(replica, err);
}

static bool is_probe_due(const pt_replica_set *replica_set, const pt_replica *replica, double now) {
    if (replica->probe || replica_set->closing) return false;
    if (replica->listed && is_useful(replica_set, replica) && !replica->is_suspect) return false;
    if (!replica->listed && !is_of_pinned(replica_set, replica)) return false;
    const bool is_idle = !replica->listed && has_stand_in(replica_set, replica);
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
static size_t tend_replicas(pt_replica_set *replica_set) {
    const double now = pt_now();
    size_t open = 0;
    for (pt_replica *replica = replica_set->replicas; replica; replica = replica->next) {
        warn_if_down(replica, now);
        if (is_probe_due(replica_set, replica, now)) start_probe(replica_set, replica);
        open += replica->probe != NULL;
    }
    return open;
}

void *pt_replica_set_watch(void *context) {
    pt_replica_set *replica_set = context;
    pt_rpc_inbox inbox = {0};
    pt_buffer entries = {0};
    uint64_t version = 0;
    pthread_mutex_lock(&replica_set->lock);
    for (bool was_pinned = false;;) {
        if (replica_set->of_shard && !was_pinned) version = 0; /* list them again, without the other builds */
        was_pinned = replica_set->of_shard != NULL;
        follow_registry(replica_set, &version, &entries);
        forget_needless(replica_set);
        pt_replica_set_index(replica_set);
        if (!tend_replicas(replica_set) && replica_set->closing) break;
        const double tick = replica_set->of_shard ? TICK : TICK_WHILE_OPENING;
        pthread_cond_broadcast(&replica_set->changed);
        pthread_mutex_unlock(&replica_set->lock);
        pt_replica *answered = pt_rpc_queue_next(replica_set->probes, tick);
        pthread_mutex_lock(&replica_set->lock);
        if (answered) finish_probe(replica_set, answered, &inbox);
    }
    pthread_mutex_unlock(&replica_set->lock);
    pt_buffer_free(&entries);
    pt_rpc_inbox_free(&inbox);
    return NULL;
}
