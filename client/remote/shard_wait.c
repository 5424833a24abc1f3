/* The wait for a shard that has no server: when it ends, and what the user is told. */
#include "client/remote/replicas.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stop.h"
#include "common/base/text.h"

#define QUIET_SECONDS 2.0 /* a wait that lasts longer is logged */
#define REPLICAS_NAMED 4

pt_replica_state pt_replica_set_shard_state(const pt_replica_set *replica_set, pt_deployment deployment,
                                            uint32_t shard) {
    pt_replica_state best = PT_REPLICA_UNTRIED;
    for (const pt_replica *replica = replica_set->replicas; replica; replica = replica->next)
        if (replica->shard == shard && pt_same_deployment(replica->deployment, deployment))
            best = PT_MAX(best, replica->state);
    return best;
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

/* A server of a build that has been replaced, or NULL. */
static const pt_replica *find_superseded(const pt_replica_set *replica_set) {
    const pt_replica *replica = replica_set->replicas;
    while (replica && !(replica->deployment.shard_num && pt_replica_set_shuns(replica_set, replica)))
        replica = replica->next;
    return replica;
}

/* Says what is missing, and what is known of each server that is not in order. */
static pontis_error *explain(const pt_replica_set *replica_set, pt_code code, pt_deployment deployment,
                             uint32_t shard) {
    pt_buffer text = {0};
    pontis_error *trouble = replica_set->registry ? pt_registry_error(replica_set->registry) : NULL;
    pontis_error *err = trouble ? pt_buffer_printf(&text, "%s, and ", trouble->message) : NULL;
    if (!err && deployment.shard_num)
        err = pt_buffer_printf(&text, "shard %u of %u has no server %s", shard, deployment.shard_num,
                               replica_set->place);
    else if (!err)
        err = pt_buffer_printf(&text, "there is no server %s", replica_set->place);
    const pt_server_entry *successor =
        pt_newest_complete_build(replica_set->others.data, replica_set->others.size / sizeof *successor);
    if (!err && successor)
        err = pt_buffer_printf(
            &text,
            "; build %016" PRIx64
            " on %u shards is no longer served: open the graph again to use build %016" PRIx64 " on %u",
            deployment.fingerprint, deployment.shard_num, successor->fingerprint, successor->shard_num);
    const pt_replica *older = replica_set->of_shard ? NULL : find_superseded(replica_set);
    if (!err && older)
        err = pt_buffer_printf(&text, "; " PT_HOW_TO_GO_BACK, replica_set->rolled_out.fingerprint,
                               older->deployment.fingerprint);
    size_t named = 0;
    for (const pt_replica *replica = replica_set->replicas; !err && replica && named < REPLICAS_NAMED;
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

/* A server that is loading stops the clock. */
pontis_error *pt_replica_set_check_wait(const pt_replica_set *replica_set, pt_shard_wait *wait,
                                        pt_deployment deployment, uint32_t shard, pt_code code) {
    const double now = pt_now();
    if (!wait->since) wait->since = now;
    const bool loading = pt_replica_set_shard_state(replica_set, deployment, shard) == PT_REPLICA_LOADING;
    if (loading && now - wait->since < replica_set->load_timeout) wait->last_seen_loading = now;
    if (now >= PT_MAX(wait->since, wait->last_seen_loading) + replica_set->connect_timeout)
        return pt_error_prefix(explain(replica_set, code, deployment, shard), "gave up after %s (%s)",
                               pt_seconds_text(now - wait->since).text,
                               loading ? "load_timeout" : "connect_timeout");
    if (wait->logged && pt_stop_signal())
        return pt_check_stop(); /* not at once: a stop may want a last step */
    if (!wait->logged && now - wait->since > QUIET_SECONDS) {
        pontis_error *reason = explain(replica_set, code, deployment, shard);
        pt_log(PT_LOG_INFO, "waiting: %s", reason->message);
        pt_error_free(reason);
        wait->logged = true;
    }
    return NULL;
}
