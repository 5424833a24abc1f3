#include "tools/partition/settings.h"

#include <math.h>

#include "tools/partition/tables/cell.h"

#define TIME_PREFIX "time:"
#define SUM_TOLERANCE 1e-6

static pontis_error *parse_fractions(pt_split_rule *rule, const pt_string_view parts[PT_SPLIT_CUTS + 1]) {
    double sum = 0;
    for (size_t i = 0; i <= PT_SPLIT_CUTS; i++) {
        pt_short_text text = {0};
        double fraction = 0;
        if (parts[i].length < sizeof text.text) memcpy(text.text, parts[i].text, parts[i].length);
        if (!pt_parse_double(text.text, &fraction) || fraction < 0 || fraction > 1)
            return PT_ERROR(PT_EINVAL, "%s is not a fraction from 0 to 1", pt_show(parts[i]).text);
        sum += fraction;
        if (i < PT_SPLIT_CUTS) rule->fractions[i] = sum;
    }
    if (fabs(sum - 1) > SUM_TOLERANCE)
        return PT_ERROR(PT_EINVAL, "the fractions add up to %g, not to 1", sum);
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++) rule->fractions[i] /= sum;
    rule->by_fraction = true;
    return NULL;
}

static pontis_error *parse_times(pt_split_rule *rule, const pt_string_view parts[PT_SPLIT_CUTS],
                                 pt_time_unit unit) {
    for (size_t i = 0; i < PT_SPLIT_CUTS; i++) {
        int64_t time = PT_NO_TIME;
        pontis_error *cause = pt_cell_time(parts[i], unit, &time), *err = NULL;
        if (cause)
            err = PT_ERROR(PT_EINVAL, "%s", cause->message);
        else if (time == PT_NO_TIME)
            err = PT_ERROR(PT_EINVAL, "%s is not a time", pt_show(parts[i]).text);
        pt_error_free(cause);
        if (err) return err;
        rule->times[i] = time;
    }
    if (rule->times[0] <= rule->times[1]) return NULL;
    return PT_ERROR(PT_EINVAL, "valid cannot start after test");
}

static pt_string_view trimmed(const char *text, size_t length) {
    const size_t spaces = strspn(text, " ");
    while (length > spaces && text[length - 1] == ' ') length--;
    return (pt_string_view){text + spaces, length - spaces};
}

static pontis_error *parse_rule(pt_split_rule *rule, pt_time_unit unit) {
    rule->by_time = !strncmp(rule->text, TIME_PREFIX, strlen(TIME_PREFIX));
    const char *at = rule->by_time ? rule->text + strlen(TIME_PREFIX) : rule->text;
    pt_string_view parts[PT_SPLIT_CUTS + 2];
    size_t count = 0;
    do {
        const size_t length = strcspn(at, ",");
        parts[count++] = trimmed(at, length);
        at += length;
    } while (*at++ && count < PT_COUNT(parts));
    if (count == PT_SPLIT_CUTS + 1) return parse_fractions(rule, parts);
    if (count == PT_SPLIT_CUTS && rule->by_time) return parse_times(rule, parts, unit);
    return PT_ERROR(PT_EINVAL, "write 0.8,0.1,0.1 or time:0.8,0.1,0.1 or time:VALID_FROM,TEST_FROM");
}

pontis_error *pt_complete_build_options(pt_partition_settings *settings) {
    pt_build_options *build = &settings->build;
    build->triples = settings->triples.count > 0;
    build->text_ids = settings->ids == PT_IDS_TEXT;
    if (build->split_edge_types && !build->splits[PT_EDGES].text)
        return PT_ERROR(PT_EINVAL, "--split_edge_types needs --split_edges");
    pontis_error *err = NULL;
    for (pt_entity entity = 0; !err && entity < PT_ENTITIES; entity++) {
        pt_split_rule *rule = &build->splits[entity];
        if (rule->text)
            err = pt_error_prefix(parse_rule(rule, settings->time_unit), "--split_%ss %s",
                                  pt_entity_names[entity], rule->text);
    }
    return err;
}
