#include "graph_engine/build/split_assigner.h"

#include <math.h>

pontis_error *pt_split_assigner_start(pt_split_assigner *assigner, const pt_split_rule *rule,
                                      pt_sorter_settings sorting) {
    assigner->rule = rule;
    for (size_t i = 0; !rule->by_fraction && i < PT_SPLIT_CUTS; i++)
        assigner->last_before[i] = pt_time_order(rule->times[i]) - 1;
    sorting.buckets = 1;
    return assigner->rule->by_fraction ? pt_sorter_new(sorting, &assigner->line) : NULL;
}

static uint64_t place_of(const pt_split_assigner *assigner, int64_t time, uint64_t random_key) {
    return assigner->rule->by_time ? pt_time_order(time) : PT_MAX(random_key, 1);
}

pontis_error *pt_split_assigner_add(pt_split_assigner *assigner, size_t lane, int64_t time,
                                    uint64_t random_key) {
    char *nothing = NULL;
    if (!assigner->line) {
        _Atomic bool *filled =
            &assigner->filled[pt_split_assigner_split(assigner, time, random_key) - PT_TRAIN];
        if (time != PT_NO_TIME && !*filled) *filled = true;
        return NULL;
    }
    return pt_sorter_add(assigner->line, lane, 0, (pt_sort_key){place_of(assigner, time, random_key), 0}, 0,
                         &nothing);
}

typedef struct {
    pt_split_assigner *assigner;
    uint64_t passed, before_cut[PT_SPLIT_CUTS];
} line_walk;

static pontis_error *pass(void *context, const pt_record *record) {
    line_walk *walk = context;
    walk->passed++;
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++)
        if (walk->passed == walk->before_cut[i]) walk->assigner->last_before[i] = record->key.high;
    return NULL;
}

pontis_error *pt_split_assigner_settle(pt_split_assigner *assigner, pt_pool *pool, uint64_t count) {
    if (!assigner->line) return NULL;
    line_walk walk = {.assigner = assigner};
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++)
        walk.before_cut[i] = (uint64_t)llround(assigner->rule->fractions[i] * (double)count);
    pontis_error *err = pt_sorter_finish(assigner->line, pool);
    if (!err) err = pt_sorter_scan(assigner->line, 0, pass, &walk);
    pt_split_assigner_free(assigner);
    return err;
}

bool pt_split_assigner_misses(const pt_split_assigner *assigner) {
    return !assigner->rule->by_fraction && !assigner->filled[1] &&
           !(assigner->filled[0] && assigner->filled[2]);
}

pt_split pt_split_assigner_split(const pt_split_assigner *assigner, int64_t time, uint64_t random_key) {
    const uint64_t place = place_of(assigner, time, random_key);
    return (pt_split)(PT_TRAIN + (place > assigner->last_before[0]) + (place > assigner->last_before[1]));
}

void pt_split_assigner_free(pt_split_assigner *assigner) {
    pt_sorter_free(assigner->line);
    assigner->line = NULL;
}
