#include "sampler/pick_lanes.h"

#include <float.h>
#include <math.h>

#define TRIES_AT_ONCE 3 /* so that one need not wait for the other */
#define STRAGGLERS 5    /* so few rows are quicker one by one */

/* Unrolled, a loop over the lanes would no longer be seen as vectors. Nor would it with a loop inside. */
#define FOR_EACH_LANE _Pragma("GCC unroll 1") for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
#define FOR_EACH_TRY _Pragma("GCC unroll 8") for (uint32_t t = 0; t < TRIES_AT_ONCE; t++)

PT_INLINE uint64_t draw_at(pt_random stream, uint32_t number) {
    stream = pt_random_skip(stream, number);
    return pt_random_bits(&stream);
}

/* pt_scale() in halves, since vectors have no wider product. */
PT_INLINE uint32_t scale(uint64_t bits, uint32_t bound) {
    return (uint32_t)(((bits >> 32) * bound + ((uint64_t)(uint32_t)bits * bound >> 32)) >> 32);
}

PT_INLINE void find_repeats(const pt_lanes *lanes, uint32_t picks, const uint32_t *drawn,
                            uint32_t *restrict repeats) {
    FOR_EACH_LANE repeats[lane] = 0;
    for (uint32_t i = 0; i < picks; i++) FOR_EACH_LANE repeats[lane] |= lanes->picks[i][lane] == drawn[lane];
}

PT_VECTORIZED static void pick_uniformly(pt_lanes *lanes, uint32_t fanout) {
    FOR_EACH_LANE lanes->counts[lane] = PT_MIN(lanes->sizes[lane], fanout);
    for (uint32_t i = 0; i < fanout; i++) {
        uint32_t last[PT_PICK_LANES], drawn[PT_PICK_LANES], repeats[PT_PICK_LANES];
        FOR_EACH_LANE {
            last[lane] = lanes->sizes[lane] - lanes->counts[lane] + i;
            drawn[lane] = scale(draw_at(lanes->streams[lane], i), last[lane] + 1);
        }
        find_repeats(lanes, i, drawn, repeats);
        FOR_EACH_LANE {
            const uint32_t takes_last = -(repeats[lane] | (lanes->sizes[lane] <= fanout));
            lanes->picks[i][lane] = (last[lane] & takes_last) | (drawn[lane] & ~takes_last);
        }
    }
}

void pt_pick_lanes(pt_lanes *lanes, uint32_t fanout) {
    pick_uniformly(lanes, fanout);
}

/* One try in each lane. A row that is taken whole tries its edges in turn, and wants only some weight.
 *
 * The tries use half of each random number, and floats. In the rare try where the rest might have made a
 * difference, the lane gives up. */
typedef struct {
    uint32_t indexes[PT_PICK_LANES];
    float bars[PT_PICK_LANES]; /* which their weights must pass */
    float weights[PT_PICK_LANES];
    uint32_t doubts[PT_PICK_LANES];
} trial;

/* Each is all ones or 0. */
typedef struct {
    uint32_t busy[PT_PICK_LANES], gave_up[PT_PICK_LANES];
} lane_states;

PT_INLINE void propose(const pt_lanes *lanes, const lane_states *states, uint32_t fanout, uint32_t number,
                       trial *restrict out) {
    uint32_t halves[PT_PICK_LANES];
    FOR_EACH_LANE halves[lane] = (uint32_t)(draw_at(lanes->streams[lane], number) >> 32);
    FOR_EACH_LANE {
        const uint32_t size = lanes->sizes[lane], draws = -(uint32_t)(size > fanout);
        const uint32_t drawn = (uint32_t)((uint64_t)halves[lane] * size >> 32),
                       fraction = halves[lane] * size & draws;
        out->indexes[lane] =
            ((drawn & draws) | (number & ~draws & -(uint32_t)(number < size))) & states->busy[lane];
        out->bars[lane] = (float)(int32_t)(fraction >> 1) * 0x1p-31F * lanes->heaviest[lane];
        out->doubts[lane] = fraction > UINT32_MAX - size;
    }
}

PT_INLINE float weight_in(const pt_lanes *lanes, size_t lane, uint64_t word, uint32_t first_bit) {
    const uint32_t code = (uint32_t)(word >> first_bit) & UINT32_MAX >> (32 - lanes->bits[lane]);
    const uint32_t bits = (code << lanes->shift[lane]) + lanes->least[lane];
    float weight = 0;
    memcpy(&weight, &bits, sizeof weight);
    return weight;
}

PT_INLINE void read_weights(const pt_lanes *lanes, trial *restrict out) {
    uint32_t bytes[PT_PICK_LANES], shifts[PT_PICK_LANES];
    uint64_t words[PT_PICK_LANES];
    FOR_EACH_LANE {
        const uint32_t bit = out->indexes[lane] * lanes->bits[lane] + lanes->first_bit[lane];
        bytes[lane] = bit / 8;
        shifts[lane] = bit % 8;
    }
#pragma GCC unroll 8
    for (size_t lane = 0; lane < PT_PICK_LANES; lane++)
        memcpy(&words[lane], lanes->weights[lane] + bytes[lane], sizeof *words);
    FOR_EACH_LANE out->weights[lane] = weight_in(lanes, lane, words[lane], shifts[lane]);
}

/* Takes the tries from `first` on together, so that the picks are read and written once for all of them. */
PT_INLINE void take_accepted(pt_lanes *restrict lanes, lane_states *restrict states, const float *margins,
                             uint32_t fanout, uint32_t first, const trial *tried) {
    uint32_t fresh[TRIES_AT_ONCE][PT_PICK_LANES], places[TRIES_AT_ONCE][PT_PICK_LANES];
    FOR_EACH_LANE FOR_EACH_TRY fresh[t][lane] = tried[t].weights[lane] > tried[t].bars[lane];
    for (uint32_t i = 0; i < PT_MIN(first, fanout - 1); i++)
        FOR_EACH_LANE FOR_EACH_TRY fresh[t][lane] &= lanes->picks[i][lane] != tried[t].indexes[lane];
    FOR_EACH_LANE FOR_EACH_TRY {
        uint32_t accepted = fresh[t][lane] & states->busy[lane];
        for (uint32_t earlier = 0; earlier < t; earlier++)
            accepted &= ~fresh[earlier][lane] | (tried[earlier].indexes[lane] != tried[t].indexes[lane]);
        const float lead = tried[t].weights[lane] - tried[t].bars[lane];
        states->gave_up[lane] |=
            -(tried[t].doubts[lane] | (fabsf(lead) < margins[lane])) & states->busy[lane];
        places[t][lane] = lanes->counts[lane] | (accepted - 1);
        lanes->counts[lane] += accepted;
        const uint32_t has_more = (lanes->sizes[lane] > fanout) | (first + t + 1 < lanes->sizes[lane]);
        states->busy[lane] &= -(has_more & (lanes->counts[lane] < fanout));
    }
    for (uint32_t i = 0; i < PT_MIN(first + TRIES_AT_ONCE, fanout); i++)
        FOR_EACH_LANE FOR_EACH_TRY lanes->picks[i][lane] &=
            tried[t].indexes[lane] | -(uint32_t)(places[t][lane] != i);
}

/* Makes one lane's tries from `number` on, with whole random numbers. Returns the lane's count. */
PT_INLINE uint32_t finish_lane(pt_lanes *lanes, size_t lane, uint32_t fanout, uint32_t number,
                               uint32_t most_tries) {
    if (lanes->sizes[lane] <= fanout) return PT_NOT_PICKED;
    uint32_t count = lanes->counts[lane];
    for (; count < fanout && number < most_tries; number++) {
        const pt_u128 product = (pt_u128)draw_at(lanes->streams[lane], number) * lanes->sizes[lane];
        const uint32_t index = (uint32_t)(product >> 64),
                       bit = index * lanes->bits[lane] + lanes->first_bit[lane];
        uint64_t word = 0;
        memcpy(&word, lanes->weights[lane] + bit / 8, sizeof word);
        bool accepted =
            pt_unit((uint64_t)product) * lanes->heaviest[lane] < weight_in(lanes, lane, word, bit % 8);
        for (uint32_t i = 0; i < fanout - 1; i++) accepted &= lanes->picks[i][lane] != index;
        lanes->picks[count][lane] = index | ((uint32_t)accepted - 1);
        count += accepted;
    }
    return count == fanout ? count : PT_NOT_PICKED;
}

PT_VECTORIZED static void pick_by_weight(pt_lanes *lanes, uint32_t fanout, pt_backlog *backlog) {
    lane_states states = {0};
    float margins[PT_PICK_LANES]; /* more than a bar may be off */
    memset(lanes->counts, 0, sizeof lanes->counts);
    memset(lanes->picks, 0xff, fanout * sizeof *lanes->picks); /* no index, until a try is accepted */
    FOR_EACH_LANE {
        const uint32_t size = lanes->sizes[lane];
        states.busy[lane] = -(uint32_t)(size > 0);
        margins[lane] = (lanes->heaviest[lane] * ((float)(int32_t)size * 0x1p-31F + 0x1p-20F) + FLT_MIN) *
                        (float)(size > fanout);
    }
    /* The backlog is spread over the two tries that a pick takes as a rule, with two shares to each. */
    const uint32_t share = backlog->count / (4 * fanout) + 1;
    const uint32_t most_tries = PT_TRIES_PER_PICK * fanout + PT_SPARE_TRIES;
    uint32_t first = 0;
    for (uint32_t busy = PT_PICK_LANES; busy > STRAGGLERS && first + TRIES_AT_ONCE <= most_tries;
         first += TRIES_AT_ONCE) {
        trial tried[TRIES_AT_ONCE];
        for (uint32_t t = 0; t < TRIES_AT_ONCE; t++) {
            pt_backlog_issue(backlog, share);
            propose(lanes, &states, fanout, first + t, &tried[t]);
        }
        for (uint32_t t = 0; t < TRIES_AT_ONCE; t++) read_weights(lanes, &tried[t]);
        pt_backlog_issue(backlog, TRIES_AT_ONCE * share);
        take_accepted(lanes, &states, margins, fanout, first, tried);
        busy = 0;
        FOR_EACH_LANE busy -= states.busy[lane];
    }
    _Static_assert(PT_PICK_LANES <= 32, "a bit for each lane");
    uint32_t left = 0;
    FOR_EACH_LANE left |= states.busy[lane] & 1U << lane;
    for (; left; left &= left - 1) {
        const size_t lane = (size_t)__builtin_ctz(left);
        lanes->counts[lane] = finish_lane(lanes, lane, fanout, first, most_tries);
    }
    FOR_EACH_LANE lanes->counts[lane] |= states.gave_up[lane];
}

void pt_pick_lanes_by_weight(pt_lanes *lanes, uint32_t fanout, pt_backlog *backlog) {
    pick_by_weight(lanes, fanout, backlog);
    pt_backlog_flush(backlog);
}
