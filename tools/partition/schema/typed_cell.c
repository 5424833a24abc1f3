#include "tools/partition/schema/typed_cell.h"

#include <math.h>
#include <time.h>

#include "tools/partition/schema/dates.h"

#define MAX_SPELLED 40

typedef union {
    int64_t whole;
    uint64_t natural;
    float single;
    double real;
} item;

PT_INLINE item item_at(pt_typed_cell cell, size_t i) {
    item out = {0};
    if (cell.type == PT_VALUE_FLOAT)
        memcpy(&out, cell.bytes.text + i * sizeof(float), sizeof(float));
    else
        memcpy(&out, cell.bytes.text + i * sizeof out, sizeof out);
    return out;
}

PT_INLINE float float_at(pt_typed_cell cell, size_t i) {
    const item value = item_at(cell, i);
    return cell.type == PT_VALUE_FLOAT    ? value.single
           : cell.type == PT_VALUE_DOUBLE ? (float)value.real
           : cell.type == PT_VALUE_INT64  ? (float)value.whole
                                          : (float)value.natural;
}

bool pt_cell_as_floats(pt_typed_cell cell, float *out) {
    if (cell.type < PT_VALUE_INT64 || pt_is_date(cell)) return false;
    unsigned infinite = 0;
    for (size_t i = 0; i < pt_item_count(cell); i++) {
        out[i] = float_at(cell, i);
        infinite |= !isfinite(out[i]);
    }
    return !infinite;
}

bool pt_cell_as_ids(pt_typed_cell cell, uint64_t *out) {
    bool fits = cell.type == PT_VALUE_INT64 || cell.type == PT_VALUE_UINT64;
    for (size_t i = 0; fits && i < pt_item_count(cell); i++) {
        out[i] = item_at(cell, i).natural;
        fits = cell.type == PT_VALUE_UINT64 || out[i] <= INT64_MAX;
    }
    return fits;
}

static pt_date date_of(pt_typed_cell cell) {
    const int64_t ticks = item_at(cell, 0).whole, per_second = pt_per_second[cell.type - PT_VALUE_SECONDS],
                  rest = ticks % per_second;
    return (pt_date){.seconds = ticks / per_second - (rest < 0),
                     .nanoseconds = (rest < 0 ? rest + per_second : rest) *
                                    (pt_per_second[PT_NANOSECONDS] / per_second)};
}

bool pt_cell_as_int64(pt_typed_cell cell, pt_time_unit unit, int64_t *out) {
    if (cell.type < PT_VALUE_INT64 || cell.bytes.length != sizeof *out) return false;
    if (pt_is_date(cell)) return pt_count_units(date_of(cell), unit, out);
    *out = item_at(cell, 0).whole;
    return cell.type == PT_VALUE_INT64 || (cell.type == PT_VALUE_UINT64 && *out >= 0);
}

/* Beyond 2^53 a double is no longer known to be the whole number that was meant, nor beyond 2^24 a float. */
PT_INLINE bool is_whole(double value, double limit) {
    return fabs(value) < limit && value == (double)(int64_t)value;
}

PT_INLINE unsigned flags_at(pt_typed_cell cell, size_t i) {
    const item value = item_at(cell, i);
    const float near = float_at(cell, i);
    if (isnan(near)) return PT_SAW_NA;
    if (cell.type == PT_VALUE_FLOAT || (cell.type == PT_VALUE_DOUBLE && !is_whole(value.real, 0x1p53)))
        return PT_SAW_FLOAT;
    const unsigned saw = PT_SAW_NUMBERS | (near < 0 ? PT_SAW_NEGATIVE : 0);
    if (fabsf(near) < 0x1p24F) return saw;
    const long double exact = cell.type == PT_VALUE_DOUBLE  ? value.real
                              : cell.type == PT_VALUE_INT64 ? (long double)value.whole
                                                            : (long double)value.natural;
    return saw | (exact != near ? PT_SAW_ROUNDING : 0) | (exact > INT64_MAX ? PT_SAW_UNSIGNED : 0);
}

pt_cell_shape pt_typed_shape(pt_typed_cell cell) {
    if (pt_is_date(cell)) return (pt_cell_shape){.saw = PT_SAW_DATE};
    unsigned saw = 0;
    for (size_t i = 0; i < pt_item_count(cell) && !(saw & PT_SAW_FLOAT); i++) saw |= flags_at(cell, i);
    if (saw != PT_SAW_NA) saw = (saw & ~(unsigned)PT_SAW_NA) | PT_SAW_NUMBERS;
    return (pt_cell_shape){.saw = saw, .width = pt_item_count(cell)};
}

static char *spell_date(pt_date date, char *at) {
    struct tm parts = {0};
    gmtime_r(&(time_t){date.seconds}, &parts);
    at += strftime(at, MAX_SPELLED,
                   date.seconds % (24 * 60 * 60) || date.nanoseconds ? "%4Y-%m-%d %T" : "%4Y-%m-%d", &parts);
    return date.nanoseconds ? at + sprintf(at, ".%09d", (int)date.nanoseconds) : at;
}

static char *spell_item(pt_typed_cell cell, size_t i, char *at) {
    item value = item_at(cell, i);
    if (cell.type == PT_VALUE_FLOAT || cell.type == PT_VALUE_DOUBLE) {
        const bool is_single = cell.type == PT_VALUE_FLOAT;
        const double real = is_single ? value.single : value.real, limit = is_single ? 0x1p24 : 0x1p53;
        if (isnan(real)) return stpcpy(at, "nan");
        if (fabs(real) >= limit) return at + sprintf(at, "%.*e", is_single ? 8 : 16, real); /* never an id */
        if (!is_whole(real, limit))
            return is_single ? at + pt_write_float(value.single, at) : stpcpy(at, pt_double_text(real).text);
        value.whole = (int64_t)real;
    }
    if (cell.type != PT_VALUE_UINT64 && (uint64_t)value.whole < 10)
        return *at = (char)('0' + value.whole), at + 1;
    return at + sprintf(at, cell.type == PT_VALUE_UINT64 ? "%" PRIu64 : "%" PRId64, value.whole);
}

/* As class_list.h reads them. */
static char *spell_names(pt_string_view names, char *at) {
    at = stpcpy(at, "[\"");
    for (size_t i = 0; i + 1 < names.length; i++) {
        if (names.text[i] == '"' || names.text[i] == '\\') *at++ = '\\';
        at = names.text[i] ? mempcpy(at, &names.text[i], 1) : stpcpy(at, "\",\"");
    }
    return stpcpy(at, "\"]");
}

pt_string_view pt_spell_cell(pt_typed_cell cell, pt_arena *memory) {
    if (!cell.type || !cell.bytes.length) return cell.bytes.text ? cell.bytes : pt_string_view_of("");
    const size_t count = cell.type == PT_VALUE_NAMES ? 0 : pt_item_count(cell);
    char *start =
             pt_arena_alloc(memory, count ? count * MAX_SPELLED : 3 * cell.bytes.length + sizeof "[\"\"]", 1),
         *at = start;
    if (!start) return (pt_string_view){0};
    if (!count || pt_is_date(cell)) {
        at = count ? spell_date(date_of(cell), at) : spell_names(cell.bytes, at);
    } else {
        if (count > 1) *at++ = '[';
        for (size_t i = 0; i < count; i++) at = spell_item(cell, i, i ? stpcpy(at, ", ") : at);
        if (count > 1) *at++ = ']';
    }
    return (pt_string_view){start, (size_t)(at - start)};
}
