#include "sampler/pick_lanes.h"

#define STRAGGLERS 2 /* so few rows are quicker one by one */

/* Unrolled, a loop over the lanes would no longer be seen as vectors. */
#define FOR_EACH_LANE _Pragma("GCC unroll 1") for (size_t lane = 0; lane < PT_PICK_LANES; lane++)

/* Number `draw` of the stream times `bound`, in halves, since vectors have no wider product. The top 32 bits
 * are pt_scale(), and the rest with *low are what lies below them. */
PT_INLINE uint64_t scaled_draw(pt_random stream, uint32_t draw, uint32_t bound, uint32_t *low) {
    stream = pt_random_skip(stream, draw);
    const uint64_t bits = pt_random_bits(&stream), lower = (uint64_t)(uint32_t)bits * bound;
    *low = (uint32_t)lower;
    return (bits >> 32) * bound + (lower >> 32);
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
            uint32_t low = 0;
            last[lane] = lanes->sizes[lane] - lanes->counts[lane] + i;
            drawn[lane] = (uint32_t)(scaled_draw(lanes->streams[lane], i, last[lane] + 1, &low) >> 32);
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

/* One try in each lane. A row that is taken whole tries its edges in turn, and wants only some weight. */
typedef struct {
    uint32_t busy[PT_PICK_LANES]; /* all ones, or 0 once the lane is done */
    uint32_t indexes[PT_PICK_LANES];
    double bars[PT_PICK_LANES]; /* which their weights must pass */
    float weights[PT_PICK_LANES];
} trial;

PT_INLINE void propose(const pt_lanes *lanes, uint32_t fanout, uint32_t number, trial *restrict out) {
    FOR_EACH_LANE {
        uint32_t low = 0;
        const uint64_t high = scaled_draw(lanes->streams[lane], number, lanes->sizes[lane], &low);
        const uint32_t draws = -(uint32_t)(lanes->sizes[lane] > fanout), middle = (uint32_t)high;
        out->indexes[lane] = (((uint32_t)(high >> 32) & draws) | (number & ~draws)) & out->busy[lane];
        /* pt_unit(), from parts that any vector unit can convert. */
        const double unit = (int32_t)(middle >> 1 & draws) * 0x1p-31 +
                            (int32_t)(((middle & 1) << 21 | low >> 11) & draws) * 0x1p-53;
        out->bars[lane] = unit * lanes->heaviest[lane];
    }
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
    FOR_EACH_LANE {
        const uint32_t code =
            (uint32_t)(words[lane] >> shifts[lane]) & UINT32_MAX >> (32 - lanes->bits[lane]);
        const uint32_t bits = (code << lanes->shift[lane]) + lanes->least[lane];
        memcpy(&out->weights[lane], &bits, sizeof bits);
    }
}

PT_VECTORIZED static void pick_by_weight(pt_lanes *lanes, uint32_t fanout) {
    trial tried;
    memset(lanes->counts, 0, sizeof lanes->counts);
    memset(lanes->picks, 0xff, fanout * sizeof *lanes->picks);
    FOR_EACH_LANE tried.busy[lane] = -(uint32_t)(lanes->sizes[lane] > 0);
    uint32_t busy = PT_PICK_LANES;
    for (uint32_t number = 0; busy > STRAGGLERS && number < PT_TRIES_PER_PICK * fanout + PT_SPARE_TRIES;
         number++) {
        uint32_t repeats[PT_PICK_LANES], places[PT_PICK_LANES];
        const uint32_t most = PT_MIN(number, fanout - 1);
        propose(lanes, fanout, number, &tried);
        read_weights(lanes, &tried);
        find_repeats(lanes, most, tried.indexes, repeats);
        busy = 0;
        FOR_EACH_LANE {
            const uint32_t accepted =
                (tried.bars[lane] < tried.weights[lane]) & ~repeats[lane] & tried.busy[lane];
            places[lane] = lanes->counts[lane] | (accepted - 1);
            lanes->counts[lane] += accepted;
            const uint32_t has_more = (lanes->sizes[lane] > fanout) | (number + 1 < lanes->sizes[lane]);
            tried.busy[lane] &= -(has_more & (lanes->counts[lane] < fanout));
            busy -= tried.busy[lane];
        }
        for (uint32_t i = 0; i <= most; i++)
            FOR_EACH_LANE lanes->picks[i][lane] &= tried.indexes[lane] | -(uint32_t)(places[lane] != i);
    }
    FOR_EACH_LANE lanes->counts[lane] |= tried.busy[lane];
}

void pt_pick_lanes_by_weight(pt_lanes *lanes, uint32_t fanout) {
    pick_by_weight(lanes, fanout);
}
