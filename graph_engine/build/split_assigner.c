#include "graph_engine/build/split_assigner.h"

#include <math.h>

#include "common/base/text.h"
#include "tools/partition/tables/cell.h"

#define TIME_PREFIX "time:"
#define SHARES_MAY_MISS_BY 1e-6

static pontis_error *parse_shares(pt_split_assigner *assigner, const pt_string_view parts[PT_CUTS + 1]) {
    double sum = 0;
    for (size_t i = 0; i <= PT_CUTS; i++) {
        pt_short_text text = {0};
        double share = 0;
        if (parts[i].length < sizeof text.text) memcpy(text.text, parts[i].text, parts[i].length);
        if (!pt_parse_double(text.text, &share) || share < 0 || share > 1)
            return PT_ERROR(PT_EINVAL, "%s is not a fraction from 0 to 1", pt_show(parts[i]).text);
        sum += share;
        if (i < PT_CUTS) assigner->shares[i] = sum;
    }
    if (fabs(sum - 1) > SHARES_MAY_MISS_BY)
        return PT_ERROR(PT_EINVAL, "the fractions add up to %g, not to 1", sum);
    for (size_t i = 0; i < PT_CUTS; i++) assigner->shares[i] /= sum;
    assigner->by_share = true;
    return NULL;
}

static pontis_error *parse_times(pt_split_assigner *assigner, const pt_string_view parts[PT_CUTS],
                                 pt_time_unit unit) {
    for (size_t i = 0; i < PT_CUTS; i++) {
        int64_t time = PT_NO_TIME;
        pontis_error *cause = pt_cell_time(parts[i], unit, &time), *err = NULL;
        if (cause)
            err = PT_ERROR(PT_EINVAL, "%s", cause->message);
        else if (time == PT_NO_TIME)
            err = PT_ERROR(PT_EINVAL, "%s is not a time", pt_show(parts[i]).text);
        pt_error_free(cause);
        if (err) return err;
        assigner->last_before[i] = pt_time_order(time) - 1;
    }
    if (assigner->last_before[0] <= assigner->last_before[1]) return NULL;
    return PT_ERROR(PT_EINVAL, "valid cannot start after test");
}

static pt_string_view trimmed(const char *text, size_t length) {
    const size_t spaces = strspn(text, " ");
    while (length > spaces && text[length - 1] == ' ') length--;
    return (pt_string_view){text + spaces, length - spaces};
}

pontis_error *pt_split_assigner_parse(pt_split_assigner *assigner, const char *rule, pt_time_unit unit) {
    assigner->by_time = !strncmp(rule, TIME_PREFIX, strlen(TIME_PREFIX));
    const char *at = assigner->by_time ? rule + strlen(TIME_PREFIX) : rule;
    pt_string_view parts[PT_CUTS + 2];
    size_t count = 0;
    do {
        const size_t length = strcspn(at, ",");
        parts[count++] = trimmed(at, length);
        at += length;
    } while (*at++ && count < PT_COUNT(parts));
    if (count == PT_CUTS + 1) return parse_shares(assigner, parts);
    if (count == PT_CUTS && assigner->by_time) return parse_times(assigner, parts, unit);
    return PT_ERROR(PT_EINVAL, "write 0.8,0.1,0.1 or time:0.8,0.1,0.1 or time:VALID_FROM,TEST_FROM");
}

pontis_error *pt_split_assigner_start(pt_split_assigner *assigner, pt_sorter_settings sorting) {
    sorting.buckets = 1;
    return assigner->by_share ? pt_sorter_new(sorting, &assigner->line) : NULL;
}

static uint64_t place_of(const pt_split_assigner *assigner, int64_t time, uint64_t random_key) {
    return assigner->by_time ? pt_time_order(time) : PT_MAX(random_key, 1);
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
    uint64_t passed, before_cut[PT_CUTS];
} line_walk;

static pontis_error *pass(void *context, const pt_record *record) {
    line_walk *walk = context;
    walk->passed++;
    for (size_t i = 0; i < PT_CUTS; i++)
        if (walk->passed == walk->before_cut[i]) walk->assigner->last_before[i] = record->key.high;
    return NULL;
}

pontis_error *pt_split_assigner_settle(pt_split_assigner *assigner, pt_pool *pool, uint64_t count) {
    if (!assigner->line) return NULL;
    line_walk walk = {.assigner = assigner};
    for (size_t i = 0; i < PT_CUTS; i++)
        walk.before_cut[i] = (uint64_t)llround(assigner->shares[i] * (double)count);
    pontis_error *err = pt_sorter_finish(assigner->line, pool);
    if (!err) err = pt_sorter_scan(assigner->line, 0, pass, &walk);
    pt_split_assigner_free(assigner);
    return err;
}

bool pt_split_assigner_misses(const pt_split_assigner *assigner) {
    return !assigner->by_share && !assigner->filled[1] && !(assigner->filled[0] && assigner->filled[2]);
}

pt_split pt_split_assigner_split(const pt_split_assigner *assigner, int64_t time, uint64_t random_key) {
    const uint64_t place = place_of(assigner, time, random_key);
    return (pt_split)(PT_TRAIN + (place > assigner->last_before[0]) + (place > assigner->last_before[1]));
}

void pt_split_assigner_free(pt_split_assigner *assigner) {
    pt_sorter_free(assigner->line);
    assigner->line = NULL;
}
