#include "client/core/times.h"

#include <math.h>

#include "common/base/scanner.h"

static pontis_error *require_unit(const pt_import_settings *import, pt_entity entity, const char *column) {
    for (size_t i = 0; i < import->spelling_count; i++)
        if (import->spellings[i].has_only_dates && import->spellings[i].entity == entity &&
            !strcmp(import->spellings[i].name, column))
            return NULL;
    if (import->is_known && !import->lacks_time_unit &&
        !(import->has_small_times && !strcmp(column, PT_TIME_COLUMN)))
        return NULL;
    return PT_ERROR(PT_EINVAL,
                    "the graph does not know what unit \"%s\" counts in: give a plain number, or import it "
                    "with --time_unit",
                    column);
}

pontis_error *pt_date_in_column(const pt_manifest *manifest, pt_entity entity, const char *column,
                                pt_date date, int64_t *out) {
    if (!date.exists) return PT_ERROR(PT_EINVAL, "the calendar has no such date");
    pontis_error *err = require_unit(&manifest->import, entity, column);
    if (err || pt_count_units(date, manifest->import.time_unit, out)) return err;
    return PT_ERROR(PT_EINVAL, "the date is too far off for the graph's unit");
}

pontis_error *pt_parse_edge_time(const pt_manifest *manifest, const char *text, int64_t *out) {
    pt_date date;
    if (pt_parse_i64(text, strlen(text), out)) return NULL;
    if (pt_parse_date(pt_string_view_of(text), &date))
        return pt_date_in_column(manifest, PT_EDGES, PT_TIME_COLUMN, date, out);
    return PT_ERROR(PT_EINVAL, "a time is a whole number, or a date such as 2024-01-31, and not %s",
                    pt_show(pt_string_view_of(text)).text);
}

pontis_error *pt_parse_duration(const pt_manifest *manifest, const char *text, uint64_t *out) {
    static const struct {
        const char *mark, *word, *plural;
        double seconds;
    } units[] = {{"ms", "millisecond", "milliseconds", 0.001},
                 {"s", "second", "seconds", 1},
                 {"min", "minute", "minutes", 60},
                 {"h", "hour", "hours", 3600},
                 {"d", "day", "days", 86400},
                 {"w", "week", "weeks", 7 * 86400}};
    if (pt_parse_u64(text, strlen(text), out) && *out) return NULL;
    pt_short_text number = {0};
    const size_t digits = PT_MIN(strspn(text, "0123456789."), sizeof number.text - 1);
    const pt_string_view unit = pt_string_view_of(text + digits + strspn(text + digits, " "));
    double count = 0;
    for (size_t u = 0; pt_parse_double(memcpy(number.text, text, digits), &count) && u < PT_COUNT(units);
         u++) {
        if (!PT_IS_ONE_OF(unit, units[u].mark, units[u].word, units[u].plural)) continue;
        pontis_error *err = require_unit(&manifest->import, PT_EDGES, PT_TIME_COLUMN);
        const double length =
            round(count * units[u].seconds * (double)pt_per_second[manifest->import.time_unit]);
        *out = length < 0x1p64 ? (uint64_t)length : UINT64_MAX;
        if (err || *out) return err;
    }
    return PT_ERROR(PT_EINVAL,
                    "a duration is at least one of the graph's units, as a plain number or with ms, s, min, "
                    "h, d or w, and not %s",
                    pt_show(pt_string_view_of(text)).text);
}
