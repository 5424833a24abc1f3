#include "client/remote/replica.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "graph_engine/server/wire.h"

/* Both are short, since only a new try finds out that a broken connection is back. */
#define PROBE_TIMEOUT 1.0
#define CONNECT_SECONDS 2.5

pt_replica *pt_replica_new(const char *address) {
    const size_t bytes = strlen(address) + 1;
    pt_replica *replica = calloc(1, sizeof *replica + bytes);
    if (replica) memcpy(replica->address, address, bytes);
    return replica;
}

void pt_replica_free(pt_replica *replica) {
    pt_rpc_channel_close(replica->channel);
    pt_error_free(replica->failure);
    pt_error_free(replica->exhausted);
    free(replica->log);
    free(replica);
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

void pt_replica_start_probe(pt_replica *replica, pt_rpc_queue *queue, const pt_credentials *credentials) {
    const bool is_down = replica->state <= PT_REPLICA_FAILED;
    const bool is_connecting = is_down && replica->failure && replica->failure->code == PT_ETIMEOUT &&
                               !pt_rpc_channel_is_connected(replica->channel);
    /* A channel that has failed, or whose connection has gone silent, would find the server seconds late. */
    if (is_down && !is_connecting && !replica->open_calls) {
        pt_rpc_channel_close(replica->channel);
        replica->channel = pt_rpc_channel_open(replica->address, credentials, PT_MAX_MANIFEST + PT_MAX_PAGE,
                                               CONNECT_SECONDS);
    }
    const Pontis__DescribeRequest request = PONTIS__DESCRIBE_REQUEST__INIT;
    replica->probed_at = pt_now();
    pontis_error *err = (is_connecting ? pt_rpc_call_start_when_connected : pt_rpc_call_start)(
        queue, replica->channel, PT_SERVICE_PATH "Describe", &request.base, PROBE_TIMEOUT, replica,
        &replica->probe);
    if (err) pt_replica_fail(replica, err);
}

static pontis_error *check_description(const Pontis__Description *says) {
    if (says->shard_idx >= says->shard_num || says->shard_num > PT_MAX_PARTITIONS)
        return PT_ERROR(PT_EDATA, "it is not a graph_server");
    if (says->protocol < PT_PROTOCOL)
        return PT_ERROR(PT_EMISMATCH,
                        "it speaks protocol %u and this client needs %d: upgrade the servers first",
                        says->protocol, PT_PROTOCOL);
    if (says->sampler_version == PT_SAMPLER_VERSION) return NULL;
    return PT_ERROR(PT_EMISMATCH,
                    "it has sampler version %u and this client has %d, so their samples would differ",
                    says->sampler_version, PT_SAMPLER_VERSION);
}

static void take_updates(pt_replica *replica, const Pontis__Updates *says) {
    pt_error_free(replica->exhausted);
    replica->exhausted = says && *says->stop_reason
                             ? PT_ERROR(PT_ELIMIT, "the server %s: %s", replica->address, says->stop_reason)
                             : NULL;
    free(replica->log);
    replica->log = says && *says->log ? strdup(says->log) : NULL;
    replica->version = says ? says->graph_version : 0;
    replica->lags =
        says && (says->lag_seconds > 0 || replica->exhausted || replica->version < replica->refused);
    replica->is_without_log = says && says->log_unreachable;
}

bool pt_replica_finish_probe(pt_replica *replica, const pt_credentials *credentials, bool was_cancelled,
                             pt_rpc_inbox *inbox) {
    const ProtobufCMessage *message = NULL;
    pontis_error *err = pt_rpc_call_finish(replica->probe, &pontis__description__descriptor, inbox, &message);
    const Pontis__Description *says = (const Pontis__Description *)message;
    /* A probe may time out only because it queued behind large replies. */
    const bool was_queued = err && err->code == PT_ETIMEOUT && replica->last_answer_at > replica->probed_at;
    replica->probe = NULL;
    if (!err) err = check_description(says);
    if (err) {
        if (was_cancelled || was_queued)
            pt_error_free(err);
        else
            pt_replica_fail(replica, replica->last_answer_at ? err : pt_rpc_suspect_tls(err, credentials));
        return false;
    }
    replica->state = says->ready ? PT_REPLICA_SERVING : PT_REPLICA_LOADING;
    replica->deployment = (pt_deployment){.fingerprint = says->fingerprint, .shard_num = says->shard_num};
    replica->shard = says->shard_idx;
    replica->built_at = says->built_at;
    replica->started_at = says->started_at;
    replica->max_request_bytes = says->max_request_bytes;
    take_updates(replica, says->updates);
    replica->is_suspect = false;
    replica->down_since = 0;
    replica->last_answer_at = pt_now();
    return true;
}
