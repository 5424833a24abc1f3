/* The picks of pick.h without replacement, for many whole rows at once. One row's draws are a chain of slow
 * steps that ends in an unforeseeable branch. Side by side they are vector arithmetic. */
#pragma once

#include "sampler/backlog.h"
#include "sampler/pick.h"

#define PT_PICK_LANES 32
#define PT_MAX_LANE_PICKS 32
#define PT_MAX_LANE_ROW (UINT32_C(1) << 26) /* edges: a bit's place in the row fits in 32 bits */
#define PT_NOT_PICKED UINT32_MAX

typedef struct {
    pt_random streams[PT_PICK_LANES];
    uint32_t sizes[PT_PICK_LANES]; /* 0 for a lane that is not in use */

    /* By weight: what pt_lane_set_weights() notes. */
    const char *weights[PT_PICK_LANES];
    uint32_t first_bit[PT_PICK_LANES], bits[PT_PICK_LANES], least[PT_PICK_LANES], shift[PT_PICK_LANES];
    float heaviest[PT_PICK_LANES];

    uint32_t counts[PT_PICK_LANES]; /* of picks, or PT_NOT_PICKED for a row that is left to pick.h */
    uint32_t picks[PT_MAX_LANE_PICKS][PT_PICK_LANES];
} pt_lanes;

/* The row's weights start at `begin`. 8 bytes are read at each, and at `begin` even in an empty row. */
PT_INLINE void pt_lane_set_weights(pt_lanes *lanes, size_t lane, const pt_packed_weights *weights,
                                   uint64_t begin, float heaviest) {
    lanes->weights[lane] = pt_packed_address(weights->codes, begin);
    lanes->first_bit[lane] = (uint32_t)(begin * weights->codes.bits % 8);
    lanes->bits[lane] = weights->codes.bits;
    lanes->least[lane] = weights->least;
    lanes->shift[lane] = weights->shift;
    lanes->heaviest[lane] = heaviest;
}

void pt_pick_lanes(pt_lanes *lanes, uint32_t fanout);
/* Empties the backlog meanwhile. */
void pt_pick_lanes_by_weight(pt_lanes *lanes, uint32_t fanout, pt_backlog *backlog);
