/* Train edges that would give a held-out edge away: its repeats and reverses that are not earlier. They are
 * no examples and carry no messages. The import has removed most of them, but not those of a later time, or
 * the reverses in a knowledge graph. An update removes none. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/buffer.h"
#include "sampler/row.h"

enum {
    /* For a score with direction and type. An import leaves a reverse of the same time, or without one, only
     * in a knowledge graph that came with its split, and to infer from it is part of that task. */
    PT_KEEP_GIVEN_REVERSES = 1,
    PT_SKIP_ADDED_REVERSES = 2, /* among the held-out edges */
    PT_KEEP_LATER_EVENTS = 4,
};

/* Whether it is a "rev_" type that --reverse made. */
bool pt_is_added_reverse(const pontis_graph *graph, uint32_t type);
/* Whether a train edge at `time` is one, given that it repeats or reverses a held-out edge. */
bool pt_gives_away(const pontis_graph *graph, pt_edge_key train, int64_t time, bool reversed,
                   int64_t held_out_time, unsigned flags);
/* Adds to the sorted pt_edge_key in `overlaps` those for the edges of the pass that `held_out` selects. */
pontis_error *pt_find_overlaps(pontis_graph *graph, const pontis_options *held_out, unsigned flags,
                               pt_buffer *overlaps);
bool pt_is_overlap(const pt_buffer *overlaps, pt_edge_key edge);
