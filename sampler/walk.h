/* A walk as a small state that any shard can carry on.
 *
 * A node2vec step (Grover and Leskovec, 2016) is drawn by rejection, as in KnightKing (Yang et al., 2019):
 * propose a neighbour of the current node, and accept it with its bias. Only some trials need to know whether
 * the previous node links to it, and those go to the previous node's shard. A small p would have most
 * proposals rejected for the sake of the one step back, so after PT_PLAIN_TRIALS the part of its bias above
 * the others' (its excess) gets a draw of its own, if that pays. After PT_MAX_TRIALS the client draws from
 * both whole rows instead. Every trial has its own place in the walker's stream, so the walk is the same
 * wherever each part of it runs. */
#pragma once

#include "sampler/random.h"
#include "sampler/row.h"

#define PT_PLAIN_TRIALS 6
#define PT_EXCESS_COST 3 /* in plain trials: it searches the row for the way back */
#define PT_MAX_TRIALS 250
#define PT_MAX_WALK (1 << 20)

typedef enum {
    PT_WALK_PROPOSING, /* needs the current node's row */
    PT_WALK_CHECKING,  /* needs the previous node's */
    PT_WALK_STALLED,   /* needs both */
    PT_WALK_DONE,
} pt_walk_stage;

typedef struct {
    uint64_t current, previous, candidate; /* `previous` is PT_NO_NODE at the start and after a restart */
    uint32_t step;
    uint16_t leg; /* of the metapath */
    uint8_t trial, stage;
} pt_walker;

/* A proposal takes at most 16 numbers. */
typedef enum { PT_FOR_PROPOSAL = 0, PT_FOR_ACCEPTANCE = 16, PT_FOR_RESTART, PT_FOR_EXCESS } pt_walk_purpose;

PT_INLINE pt_random pt_walker_random(pt_random stream, const pt_walker *walker, pt_walk_purpose purpose) {
    const uint64_t place = ((uint64_t)walker->step << 8 | walker->trial) << 5 | purpose;
    return pt_random_skip(stream, place);
}

PT_INLINE double pt_walker_unit(pt_random stream, const pt_walker *walker, pt_walk_purpose purpose) {
    pt_random random = pt_walker_random(stream, walker, purpose);
    return pt_random_unit(&random);
}

/* Not for a walker that is stalled or done. */
PT_INLINE uint64_t pt_walker_needs(const pt_walker *walker) {
    return walker->stage == PT_WALK_CHECKING ? walker->previous : walker->current;
}

/* Takes a step. The leg is the caller's to advance. */
PT_INLINE void pt_walker_move(pt_walker *walker, uint64_t node, uint32_t length) {
    walker->previous = walker->current;
    walker->current = node;
    walker->trial = 0;
    walker->stage = ++walker->step < length ? PT_WALK_PROPOSING : PT_WALK_DONE;
}

PT_INLINE void pt_walker_reject(pt_walker *walker) {
    walker->stage = ++walker->trial < PT_MAX_TRIALS ? PT_WALK_PROPOSING : PT_WALK_STALLED;
}

/* The chances that a proposal is accepted: a step back, to a node that the previous one links to, or away. */
typedef struct {
    double back, linked, away;
    double excess; /* of a step back, over a chance of 1 */
} pt_walk_bias;

static inline pt_walk_bias pt_walk_bias_of(double p, double q, bool excess_apart) {
    const double onward = PT_MAX(1 / q, 1.0);
    const double most = excess_apart && 1 / p > PT_EXCESS_COST * onward ? onward : PT_MAX(onward, 1 / p);
    const double back = 1 / p / most;
    return (pt_walk_bias){
        .back = PT_MIN(back, 1.0), .linked = 1 / most, .away = 1 / q / most, .excess = PT_MAX(back - 1, 0.0)};
}

/* A stalled walker's step, among the current node's `count` neighbours and their weights (or NULL). Sorts
 * `linked`, the previous node's. PT_NO_NODE if none has any weight. */
uint64_t pt_walk_exact_step(const pt_walker *walker, pt_random stream, pt_walk_bias bias,
                            const uint64_t *neighbors, const float *weights, size_t count, uint64_t *linked,
                            size_t linked_count);
