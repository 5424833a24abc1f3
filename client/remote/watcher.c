/* The roster's thread: it follows ZooKeeper's list, and asks each server that is not known to be serving to
 * describe itself. Callers' requests are never used to find out whether a server is back. */
#include <stdlib.h>
#include <string.h>

#include "client/remote/replicas.h"
#include "common/address.h"
#include "common/clock.h"
#include "graph_engine/wire.h"

#define PROBE_TIMEOUT 3.0
#define SECONDS_BETWEEN_PROBES 0.2
#define TICK_WHILE_OPENING 0.005
#define TICK 0.05

pontis_error *pt_roster_list(void *context, const char *address) {
    pt_roster *roster = context;
    pt_replica **link = &roster->replicas;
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
    (*link)->next_probe = 0;
    return NULL;
}

void pt_replica_fail(pt_replica *replica, pontis_error *failure) {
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

void pt_roster_index(pt_roster *roster) {
    if (!roster->of_shard) return;
    memset(roster->of_shard, 0, roster->pinned.shard_num * sizeof(pt_replica *));
    for (pt_replica *replica = roster->replicas; replica; replica = replica->next) {
        if (!pt_same_deployment(replica->deployment, roster->pinned)) continue;
        replica->next_of_shard = roster->of_shard[replica->shard];
        roster->of_shard[replica->shard] = replica;
    }
}

/* An entry that we cannot read may be a newer server's or nobody's; either way it is not for us. */
static void list_entry(pt_roster *roster, const char *text) {
    yajl_val entry = NULL;
    pontis_error *err = pt_json_parse(text, strlen(text), &entry);
    const char *address = pt_json_get_string(entry, "address", &err);
    const pt_deployment deployment = {
        pt_json_get_hex(entry, "fingerprint", &err),
        (uint32_t)pt_json_get_u64(entry, "shard_num", PT_MOST_PARTITIONS, &err)};
    if (!err && (!roster->of_shard || pt_same_deployment(deployment, roster->pinned)))
        err = pt_address_list_visit("address", address, pt_roster_list, roster);
    pt_error_free(err);
    yajl_tree_free(entry);
}

static void follow_registry(pt_roster *roster, uint64_t *version, pt_buffer *entries) {
    const uint64_t before = *version;
    if (roster->registry) pt_error_free(pt_registry_read(roster->registry, version, entries));
    if (*version == before) return;
    for (pt_replica *replica = roster->replicas; replica; replica = replica->next) replica->listed = false;
    const char *texts = entries->data;
    for (size_t at = 0; at < entries->size; at += strlen(texts + at) + 1) list_entry(roster, texts + at);
}

static bool is_useful(const pt_roster *roster, const pt_replica *replica) {
    return replica->state == PT_REPLICA_SERVING &&
           (roster->of_shard ? pt_same_deployment(replica->deployment, roster->pinned)
                             : pt_roster_wants(roster, replica->deployment));
}

static bool is_needless(const pt_roster *roster, const pt_replica *replica) {
    if (replica->listed || replica->outstanding || replica->probe) return false;
    if (!roster->of_shard || !is_useful(roster, replica)) return true;
    for (const pt_replica *other = roster->replicas; other; other = other->next)
        if (other->listed && other->shard == replica->shard && is_useful(roster, other)) return true;
    return false;
}

static void forget_needless(pt_roster *roster) {
    for (pt_replica **link = &roster->replicas; *link;) {
        pt_replica *replica = *link;
        if (is_needless(roster, replica)) {
            *link = replica->next;
            pt_replica_free(replica);
        } else {
            link = &replica->next;
        }
    }
}

static void start_probe(pt_roster *roster, pt_replica *replica) {
    /* A channel that has failed backs off, and would find a restarted server seconds late. */
    if (replica->state <= PT_REPLICA_FAILED) {
        pt_rpc_channel_close(replica->channel);
        replica->channel = pt_rpc_channel_open(replica->address, PT_LARGEST_MANIFEST + PT_LARGEST_PAGE);
    }
    const Pontis__DescribeRequest request = PONTIS__DESCRIBE_REQUEST__INIT;
    pontis_error *err = pt_rpc_call_start(roster->probes, replica->channel, PT_SERVICE_PATH "Describe",
                                          &request.base, PROBE_TIMEOUT, replica, &replica->probe);
    if (err) pt_replica_fail(replica, err);
}

static void finish_probe(pt_replica *replica, pt_rpc_inbox *inbox) {
    const ProtobufCMessage *message = NULL;
    pontis_error *err = pt_rpc_call_finish(replica->probe, &pontis__description__descriptor, inbox, &message);
    const Pontis__Description *says = (const Pontis__Description *)message;
    replica->probe = NULL;
    replica->next_probe = pt_now() + SECONDS_BETWEEN_PROBES;
    if (!err && (says->shard_idx >= says->shard_num || says->shard_num > PT_MOST_PARTITIONS))
        err = PT_ERROR(PT_EDATA, "it is not a graph_server");
    if (!err && says->sampler_version != PT_SAMPLER_VERSION)
        err = PT_ERROR(PT_EMISMATCH,
                       "it has sampler version %u and this client has %d, so their samples would differ",
                       says->sampler_version, PT_SAMPLER_VERSION);
    if (err) {
        pt_replica_fail(replica, err);
        return;
    }
    replica->state = says->ready ? PT_REPLICA_SERVING : PT_REPLICA_LOADING;
    replica->deployment = (pt_deployment){says->fingerprint, says->shard_num};
    replica->shard = says->shard_idx;
    replica->built_at = says->built_at;
}

/* Returns how many probes are open. */
static size_t start_due_probes(pt_roster *roster) {
    const double now = pt_now();
    size_t open = 0;
    for (pt_replica *replica = roster->replicas; replica; replica = replica->next) {
        const bool due = replica->listed && !is_useful(roster, replica) && now >= replica->next_probe;
        if (due && !replica->probe && !replica->outstanding && !roster->closing) start_probe(roster, replica);
        open += replica->probe != NULL;
    }
    return open;
}

void *pt_roster_watch(void *context) {
    pt_roster *roster = context;
    pt_rpc_inbox inbox = {0};
    pt_buffer entries = {0};
    uint64_t version = 0;
    pthread_mutex_lock(&roster->lock);
    for (;;) {
        follow_registry(roster, &version, &entries);
        forget_needless(roster);
        pt_roster_index(roster);
        if (!start_due_probes(roster) && roster->closing) break;
        const double tick = roster->of_shard ? TICK : TICK_WHILE_OPENING;
        pthread_cond_broadcast(&roster->changed);
        pthread_mutex_unlock(&roster->lock);
        pt_replica *answered = pt_rpc_queue_next(roster->probes, tick);
        pthread_mutex_lock(&roster->lock);
        if (answered) finish_probe(answered, &inbox);
    }
    pthread_mutex_unlock(&roster->lock);
    pt_buffer_free(&entries);
    pt_rpc_inbox_free(&inbox);
    return NULL;
}
