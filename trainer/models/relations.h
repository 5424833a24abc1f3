/* Which edge types a model has weights for. They are its --edge_types, by name and in that order, so the
 * model fits any graph that has them, however that graph numbers its types. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/arena.h"
#include "trainer/nn/edges.h"
#include "trainer/options/settings.h"

/* If the settings name no edge types, it notes all of the graph's there. */
pontis_error *pt_relations_choose(const pontis_graph *graph, pt_settings *settings, bool is_trained,
                                  pt_arena *memory, pt_relations *out);

typedef struct {
    size_t count, saved_count;
    uint32_t *places; /* of each relation among the saved ones, or `saved_count` if it is new */
} pt_relation_matches;

/* Of two values of --edge_types. */
pontis_error *pt_relations_match(const char *names, const char *saved_names, pt_arena *memory,
                                 pt_relation_matches *out);
