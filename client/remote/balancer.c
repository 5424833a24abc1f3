/* Which replica gets a call. Replicas take turns, the least busy first. One that has cost this client far
 * more time than another sits out until that has caught up: comparing sums of time needs no guess at how long
 * a request should take, and sees a replica that stalls now and then as well as one that is always slow. */
#include <math.h>

#include "client/remote/replicas.h"
#include "common/base/clock.h"

#define FADING (1 - 1.0 / 2048) /* with each call to the shard */
#define COST_ALLOWED 1.5        /* times the lowest */
#define HICCUP_SECONDS 0.1      /* which any replica may have had */
#define SLOW_CALLS 2.0          /* times as long as another's: beyond this a replica's time counts for more */
#define LONGEST_COUNTED 1.0
#define LONGEST_SITTING_OUT 1.0
#define USUAL_WEIGHT 0.1 /* of the latest call */
#define OVERDUE 4.0      /* times the usual */
#define SHORTEST_REST 0.002
#define LONGEST_REST 0.25

typedef struct {
    double now;
    const pt_turn *taken; /* replicas to pass over */
    size_t taken_count;
    double failed_before; /* so must a replica have, if ever */
} choice;

static bool is_willing(const pt_replica *replica) {
    return replica->state == PT_REPLICA_SERVING && replica->listed && !replica->is_suspect;
}

static pt_cost lowest_cost(const pt_replica *replicas, const pt_replica *besides) {
    const pt_replica *lowest = NULL;
    for (const pt_replica *replica = replicas; replica; replica = replica->next_of_shard)
        if (replica != besides && is_willing(replica) &&
            (!lowest || replica->cost.seconds < lowest->cost.seconds))
            lowest = replica;
    return lowest ? lowest->cost : (pt_cost){0};
}

static bool sits_out(const pt_replica *replica, const pt_replica *replicas, double now) {
    const double seconds = replica->cost.seconds - HICCUP_SECONDS;
    if (seconds <= 0 || now - replica->last_turn_at > LONGEST_SITTING_OUT) return false;
    for (const pt_replica *other = replicas; other; other = other->next_of_shard) {
        if (other == replica || !is_willing(other)) continue;
        const pt_cost theirs = other->cost;
        const double slowness =
            theirs.seconds > 0 ? seconds / replica->cost.calls / (theirs.seconds / theirs.calls) : 1;
        /* Of two, the quicker never sits out for the slower. */
        if (slowness >= 1 && seconds * PT_MAX(1, slowness / SLOW_CALLS) > COST_ALLOWED * theirs.seconds)
            return true;
    }
    return false;
}

static bool may_take(const pt_replica *replica, const choice *how) {
    for (size_t i = 0; i < how->taken_count; i++)
        if (how->taken[i].replica == replica) return false;
    return replica->state == PT_REPLICA_SERVING && replica->failed_at < how->failed_before;
}

/* *is_resting says whether one was passed over only for that. */
static pt_replica *choose(pt_replica *replicas, const choice *how, bool *is_resting) {
    pt_replica *best = NULL;
    unsigned best_rank = 0;
    for (pt_replica *replica = replicas; replica; replica = replica->next_of_shard) {
        if (!may_take(replica, how)) continue;
        *is_resting |= how->now < replica->resting_until;
        if (how->now < replica->resting_until) continue;
        const unsigned rank =
            4U * replica->is_suspect + 2U * !replica->listed + sits_out(replica, replicas, how->now);
        if (best &&
            (rank != best_rank                           ? rank > best_rank
             : replica->outstanding != best->outstanding ? replica->outstanding > best->outstanding
                                                         : replica->last_turn_at >= best->last_turn_at))
            continue;
        best = replica;
        best_rank = rank;
    }
    return best;
}

static pt_turn begin_turn(const pt_replica_set *replica_set, pt_replica *replica, double now) {
    if (!replica) return (pt_turn){0};
    replica->outstanding++;
    replica->last_turn_at = now;
    /* When all replicas are slow, asking twice would only make them slower. */
    const double patience =
        PT_MAX(replica_set->hedge_after, OVERDUE * replica_set->of_shard[replica->shard].usual_seconds);
    return (pt_turn){replica, replica->channel, now, replica_set->hedge_after ? now + patience : INFINITY};
}

pontis_error *pt_replica_set_take_turn(pt_replica_set *replica_set, uint32_t shard, pt_shard_wait *wait,
                                       pt_turn *out) {
    pthread_mutex_lock(&replica_set->lock);
    choice how = {.now = pt_now(), .failed_before = INFINITY};
    /* A server that passes its probes and fails its calls must not keep a caller for ever, but each one gets
     * its chance, however long the others took. */
    if (wait->since && how.now - wait->since >= replica_set->connect_timeout) how.failed_before = wait->since;
    bool is_resting = false;
    *out = begin_turn(replica_set, choose(replica_set->of_shard[shard].replicas, &how, &is_resting), how.now);
    pontis_error *err =
        out->replica || is_resting
            ? NULL
            : pt_replica_set_check_wait(replica_set, wait, replica_set->pinned, shard, PT_EUNAVAILABLE);
    pthread_mutex_unlock(&replica_set->lock);
    return err;
}

pt_turn pt_replica_set_take_other_turn(pt_replica_set *replica_set, uint32_t shard, const pt_turn *overdue,
                                       size_t count) {
    pthread_mutex_lock(&replica_set->lock);
    const choice how = {pt_now(), overdue, count, INFINITY};
    for (size_t i = 0; i < count; i++)
        if (overdue[i].replica)
            overdue[i].replica->is_suspect |= overdue[i].replica->last_answer_at < overdue[i].started;
    bool is_resting = false;
    const pt_turn turn =
        begin_turn(replica_set, choose(replica_set->of_shard[shard].replicas, &how, &is_resting), how.now);
    pthread_mutex_unlock(&replica_set->lock);
    return turn;
}

void pt_replica_start_level(const pt_replica_set *replica_set, pt_replica *replica) {
    if (replica_set->of_shard && pt_same_deployment(replica->deployment, replica_set->pinned))
        replica->cost = lowest_cost(replica_set->of_shard[replica->shard].replicas, replica);
}

static void charge(pt_shard_replicas *shard, pt_replica *replica, double seconds) {
    for (pt_replica *each = shard->replicas; each; each = each->next_of_shard)
        each->cost = (pt_cost){each->cost.seconds * FADING, each->cost.calls * FADING};
    replica->cost.seconds += PT_MIN(seconds, LONGEST_COUNTED);
    replica->cost.calls++;
}

/* Calls that were refused together count once. The clock's low digits keep clients out of step. */
static void rest(pt_replica *replica, double now) {
    if (now < replica->resting_until) return;
    replica->rest_seconds = PT_MIN(PT_MAX(2 * replica->rest_seconds, SHORTEST_REST), LONGEST_REST);
    replica->resting_until = now + replica->rest_seconds * (0.5 + fmod(now * 1e6, 1));
}

pontis_error *pt_replica_set_end_turn(pt_replica_set *replica_set, pt_turn *turn, pontis_error *outcome) {
    pt_replica *replica = turn->replica;
    const pt_code code = outcome ? outcome->code : 0;
    const bool has_failed =
        code == PT_EUNAVAILABLE || code == PT_ETIMEOUT || code == PT_EMISMATCH || code == PT_EDATA;
    const double now = pt_now(), seconds = now - turn->started;
    pthread_mutex_lock(&replica_set->lock);
    /* A probe may have found another graph at its address meanwhile. */
    if (pt_same_deployment(replica->deployment, replica_set->pinned) && (!outcome || code == PT_ECANCELLED)) {
        pt_shard_replicas *shard = &replica_set->of_shard[replica->shard];
        charge(shard, replica, seconds);
        /* A single stall must not put off the next hedge. */
        if (!outcome)
            shard->usual_seconds +=
                USUAL_WEIGHT * (PT_MIN(seconds, turn->overdue_at - turn->started) - shard->usual_seconds);
    }
    replica->outstanding--;
    if (!outcome) replica->rest_seconds = 0;
    if (code == PT_EBUSY) rest(replica, now);
    if (!has_failed && code != PT_ECANCELLED) {
        replica->last_answer_at = now;
        replica->is_suspect = false;
    }
    if (has_failed) pt_replica_fail(replica, outcome);
    outcome = has_failed ? NULL : pt_error_prefix(outcome, "the server %s", replica->address);
    pthread_mutex_unlock(&replica_set->lock);
    *turn = (pt_turn){0};
    return outcome;
}
