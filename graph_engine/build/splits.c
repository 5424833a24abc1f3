#include "graph_engine/build/splits.h"

#include <math.h>
#include <stdatomic.h>

typedef struct pt_split_cuts {
    const pt_split_rule *rule;
    uint64_t
        last_before[PT_SPLIT_CUTS]; /* the last position before each cut. No time is 0, so always train */
    pt_sorter *positions;           /* only for a rule by fractions */
    uint64_t ranks[PT_SPLIT_CUTS], rank; /* among those: of each last_before, and of the one being read */
    atomic_bool has_times[PT_SPLITS];    /* only for a rule by two times */

    pt_split_pass start;
    const pt_sorter *staged;
    pontis_error *(*visit)(void *pass, const pt_record *record);
    _Atomic uint64_t added;
    atomic_bool had_splits;
} pt_split_cuts;

static uint64_t position_of(const pt_split_rule *rule, int64_t time, uint64_t random_key) {
    return rule->by_time ? pt_time_order(time) : PT_MAX(random_key, 1);
}

pt_split pt_split_pass_assign(const pt_split_pass *pass, int64_t time, uint64_t random_key) {
    const uint64_t position = position_of(pass->cuts->rule, time, random_key),
                   *last = pass->cuts->last_before;
    return (pt_split)(PT_TRAIN + (position > last[0]) + (position > last[1]));
}

pontis_error *pt_split_pass_add(pt_split_pass *pass, int64_t time, uint64_t random_key) {
    pt_split_cuts *cuts = pass->cuts;
    const pt_sort_key key = {.high = position_of(cuts->rule, time, random_key)};
    pass->added++;
    pass->has_added = true;
    if (cuts->positions) return pt_sorter_add(cuts->positions, pass->lane, 0, key, 0, &(char *){NULL});
    atomic_bool *has_times = &cuts->has_times[pt_split_pass_assign(pass, time, random_key)];
    if (time != PT_NO_TIME && !*has_times)
        *has_times = true; /* a write each time would make threads contend */
    return NULL;
}

static pontis_error *scan_bucket(void *context, size_t bucket, size_t lane) {
    pt_split_cuts *cuts = context;
    pt_split_pass pass = cuts->start;
    pass.lane = lane;
    pontis_error *err = pt_sorter_scan(cuts->staged, bucket, cuts->visit, &pass);
    pt_buffer_free(&pass.kept);
    cuts->added += pass.added;
    if (pass.had_splits) cuts->had_splits = true;
    return err;
}

static pontis_error *cut_at_rank(void *context, const pt_record *record) {
    pt_split_cuts *cuts = context;
    cuts->rank++;
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++)
        if (cuts->rank == cuts->ranks[i]) cuts->last_before[i] = record->key.high;
    return NULL;
}

static pontis_error *review_first_pass(const pt_build_context *build, pt_entity entity,
                                       const pt_split_cuts *cuts) {
    const char *name = pt_entity_names[entity];
    if (!cuts->added)
        return PT_ERROR(PT_EMISMATCH, "--split_%ss finds no %s to split", name,
                        entity == PT_NODES ? "labelled nodes" : "edges");
    if (!cuts->positions && !cuts->has_times[PT_VALID] &&
        !(cuts->has_times[PT_TRAIN] && cuts->has_times[PT_TEST]))
        return PT_ERROR(PT_EMISMATCH,
                        "--split_%ss %s puts all in one split: write its times as the column has them, since "
                        "2021 is not 2021-01-01",
                        name, cuts->rule->text);
    char note[80];
    snprintf(note, sizeof note, "--split_%ss replaces the splits that the input gives its %ss", name, name);
    return cuts->had_splits ? pt_input_log_note(build->log, note) : NULL;
}

static pontis_error *find_cuts(const pt_build_context *build, pt_entity entity, pt_split_cuts *cuts) {
    const pt_split_rule *rule = cuts->rule;
    pt_sorter_settings sorting = pt_build_sorting(build, false);
    sorting.buckets = 1;
    for (size_t i = 0; !rule->by_fraction && i < PT_SPLIT_CUTS; i++)
        cuts->last_before[i] = pt_time_order(rule->times[i]) - 1;
    pontis_error *err = rule->by_fraction ? pt_sorter_new(sorting, &cuts->positions) : NULL;
    if (!err) err = pt_try_each(build->pool, build->options->num_partitions, scan_bucket, cuts);
    if (!err) err = review_first_pass(build, entity, cuts);
    if (!cuts->positions) return err;
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++)
        cuts->ranks[i] = (uint64_t)llround(rule->fractions[i] * (double)cuts->added);
    if (!err) err = pt_sorter_finish(cuts->positions, build->pool);
    if (!err) err = pt_sorter_scan(cuts->positions, 0, cut_at_rank, cuts);
    pt_sorter_free(cuts->positions);
    return err;
}

pontis_error *pt_split_staged(const pt_build_context *build, pt_entity entity, pt_sorter **staged,
                              pontis_error *(*visit)(void *pass, const pt_record *record), void *stage) {
    pt_split_cuts cuts = {.rule = &build->options->splits[entity],
                          .start = {.stage = stage, .cuts = &cuts},
                          .staged = *staged,
                          .visit = visit};
    pontis_error *err = pt_sorter_finish(*staged, build->pool);
    if (!err && cuts.rule->text) err = find_cuts(build, entity, &cuts);
    cuts.start.assigning = true;
    if (!err) err = pt_try_each(build->pool, build->options->num_partitions, scan_bucket, &cuts);
    pt_sorter_free(*staged);
    *staged = NULL;
    return err;
}
