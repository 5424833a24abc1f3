#include "client/remote/balancer.h"

#include <math.h>

#include "common/base/clock.h"

#define COST_DECAY (1 - 1.0 / 2048) /* with each call to the shard */
#define COST_ALLOWED 1.5            /* times another replica's */
#define GRACE_SECONDS 0.1           /* of cost, which a single pause may give any replica */
#define SLOW_CALLS 2.0 /* times as long as another's: beyond this a replica's time counts for more */
#define MAX_CALL_COST 1.0
#define MAX_SECONDS_UNPICKED 1.0 /* after which a slow replica is tried again */
#define USUAL_WEIGHT 0.1         /* of the latest call */
#define OVERDUE 4.0              /* times the usual */
#define MIN_BACKOFF 0.002
#define MAX_BACKOFF 0.25

static bool is_healthy(const pt_replica *replica) {
    return replica->state == PT_REPLICA_SERVING && replica->listed && !replica->is_suspect;
}

static bool is_too_slow(const pt_replica *replica, const pt_replica *replicas, double now) {
    const double seconds = replica->cost.seconds - GRACE_SECONDS;
    if (seconds <= 0 || now - replica->last_picked_at > MAX_SECONDS_UNPICKED) return false;
    for (const pt_replica *other = replicas; other; other = other->next_of_shard) {
        if (other == replica || !is_healthy(other)) continue;
        const pt_replica_cost theirs = other->cost;
        const double slowness =
            theirs.seconds > 0 ? seconds / replica->cost.calls / (theirs.seconds / theirs.calls) : 1;
        /* Of two, the quicker is never passed over for the slower. */
        if (slowness >= 1 && seconds * PT_MAX(1, slowness / SLOW_CALLS) > COST_ALLOWED * theirs.seconds)
            return true;
    }
    return false;
}

/* A lower rank always wins. Load decides only within a rank. */
static unsigned rank_of(const pt_replica *replica, const pt_replica *replicas, uint64_t version, double now) {
    return 8U * replica->is_suspect + 4U * pt_replica_may_lack(replica, version) + 2U * !replica->listed +
           is_too_slow(replica, replicas, now);
}

/* Of two that have one rank. */
static bool is_better(const pt_replica *a, const pt_replica *b, uint64_t version) {
    if (pt_replica_may_lack(a, version) && a->version != b->version) return a->version > b->version;
    return a->open_calls != b->open_calls ? a->open_calls < b->open_calls
                                          : a->last_picked_at < b->last_picked_at;
}

pt_pick pt_balancer_pick(const pt_balancer *balancer, uint64_t version, const pt_pick *overdue, size_t count,
                         double failed_since, double hedge_after, bool *any_backing_off) {
    const double now = pt_now();
    for (const pt_pick *pick = overdue; count && pick < overdue + count; pick++)
        if (pick->replica) pick->replica->is_suspect |= pick->replica->last_answer_at < pick->started;
    pt_replica *best = NULL;
    unsigned best_rank = 0;
    for (pt_replica *replica = balancer->replicas; replica; replica = replica->next_of_shard) {
        bool may_pick = replica->state == PT_REPLICA_SERVING && replica->failed_at < failed_since &&
                        !pt_replica_cannot_reach(replica, version);
        for (size_t i = 0; i < count; i++) may_pick &= overdue[i].replica != replica;
        *any_backing_off |= may_pick && now < replica->backoff_until;
        if (!may_pick || now < replica->backoff_until) continue;
        const unsigned rank = rank_of(replica, balancer->replicas, version, now);
        if (best && (rank != best_rank ? rank > best_rank : !is_better(replica, best, version))) continue;
        best = replica;
        best_rank = rank;
    }
    if (!best) return (pt_pick){0};
    best->open_calls++;
    best->last_picked_at = now;
    /* When all replicas are slow, asking twice would only make them slower. */
    const double patience = hedge_after ? PT_MAX(hedge_after, OVERDUE * balancer->usual_seconds) : INFINITY;
    return (pt_pick){.replica = best,
                     .channel = best->channel,
                     .version = version,
                     .is_without_log = best->is_without_log,
                     .started = now,
                     .overdue_at = now + patience};
}

void pt_balancer_admit(const pt_balancer *balancer, pt_replica *replica) {
    const pt_replica *lowest = NULL;
    for (const pt_replica *other = balancer->replicas; other; other = other->next_of_shard)
        if (other != replica && is_healthy(other) && (!lowest || other->cost.seconds < lowest->cost.seconds))
            lowest = other;
    replica->cost = lowest ? lowest->cost : (pt_replica_cost){0};
}

static void charge(const pt_balancer *balancer, pt_replica *replica, double seconds) {
    for (pt_replica *each = balancer->replicas; each; each = each->next_of_shard) {
        each->cost.seconds *= COST_DECAY;
        each->cost.calls *= COST_DECAY;
    }
    replica->cost.seconds += PT_MIN(seconds, MAX_CALL_COST);
    replica->cost.calls++;
}

/* Exponential, with the clock's low digits as jitter. Calls that were refused together count once. */
static void back_off(pt_replica *replica, double now) {
    if (now < replica->backoff_until) return;
    replica->backoff_seconds = PT_MIN(PT_MAX(2 * replica->backoff_seconds, MIN_BACKOFF), MAX_BACKOFF);
    replica->backoff_until = now + replica->backoff_seconds * (0.5 + fmod(now * 1e6, 1));
}

pontis_error *pt_balancer_release(pt_balancer *balancer, const pt_pick *pick, pontis_error *outcome) {
    pt_replica *replica = pick->replica;
    const pt_code code = outcome ? outcome->code : 0;
    const double now = pt_now(), seconds = now - pick->started;
    if (balancer && (!outcome || code == PT_ECANCELLED)) charge(balancer, replica, seconds);
    if (balancer && !outcome) /* capped, so that a single stall does not put off the next hedge */
        balancer->usual_seconds +=
            USUAL_WEIGHT * (PT_MIN(seconds, pick->overdue_at - pick->started) - balancer->usual_seconds);
    replica->open_calls--;
    if (code == PT_EUNAVAILABLE || code == PT_ETIMEOUT || code == PT_EMISMATCH || code == PT_EDATA) {
        pt_replica_fail(replica, outcome);
        return NULL;
    }
    if (!outcome) replica->backoff_seconds = 0;
    if (code == PT_EBUSY) back_off(replica, now);
    /* A probe tells whether that was why. */
    if (code == PT_EBUSY && pick->version > replica->version) replica->lags = true;
    if (code == PT_EBUSY && pick->version != UINT64_MAX) replica->refused = pick->version;
    if (code != PT_ECANCELLED) {
        replica->last_answer_at = now;
        replica->is_suspect = false;
    }
    return pt_error_prefix(outcome, "the server %s", replica->address);
}
