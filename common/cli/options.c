#include "common/cli/options.h"

#include <ctype.h>

static char fold(char c) {
    return c == '-' ? (char)'_' : c;
}

static bool is_withheld(const pt_options *options, const pt_option *option) {
    return options->withheld >> (option - options->table) & 1;
}

void pt_options_withhold(pt_options *options, const char *name) {
    options->withheld |= UINT64_C(1) << (pt_options_find(options, name) - options->table);
}

const pt_option *pt_options_find(const pt_options *options, const char *name) {
    for (const pt_option *option = options->table; option->name; option++) {
        size_t i = 0;
        while (name[i] && fold(name[i]) == option->name[i]) i++;
        if (!name[i] && !option->name[i]) return is_withheld(options, option) ? NULL : option;
    }
    return NULL;
}

/* The position of `word` in "a|b|c", or -1. */
static int position_in(const char *choices, const char *word) {
    const size_t length = strlen(word);
    for (int position = 0; *choices; position++) {
        const size_t span = strcspn(choices, "|");
        if (span == length && !strncasecmp(choices, word, length)) return position;
        choices += span + (choices[span] == '|');
    }
    return -1;
}

static bool parse_bytes(const char *text, uint64_t *out) {
    static const char prefixes[] = "KMGT";
    const size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits;
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    const unsigned shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;
    unit += prefix != NULL;
    if (*unit && position_in(prefix ? "B|iB" : "B", unit) < 0) return false;
    return pt_parse_u64(text, digits, out) && !__builtin_mul_overflow(*out, (uint64_t)1 << shift, out);
}

static pontis_error *check_range(const pt_option *option, double number, const char *value) {
    if (number >= option->least && (!option->most || number <= option->most)) return NULL;
    if (!option->most)
        return PT_ERROR(PT_EINVAL, "%s must be at least %.15g, not %s", option->name, option->least, value);
    return PT_ERROR(PT_EINVAL, "%s must be from %.15g to %.15g, not %s", option->name, option->least,
                    option->most, value);
}

static pontis_error *refuse(const pt_option *option, const char *wanted, const char *value) {
    return PT_ERROR(PT_EINVAL, "%s takes %s, not \"%s\"", option->name, wanted, value);
}

static pontis_error *store_text(pt_options *options, const pt_option *option, void *member,
                                const char *value) {
    const char *copy = pt_arena_strdup(&options->texts, value);
    if (!copy) return pt_out_of_memory();
    if (option->kind == PT_OPTION_TEXT) {
        *(const char **)member = copy;
        return NULL;
    }
    pt_text_list *list = member;
    if (!(list->count & (list->count - 1))) { /* full at each power of two */
        const char **items = pt_arena_alloc(&options->texts, 2 * list->count + 1, sizeof *items);
        if (!items) return pt_out_of_memory();
        if (list->count) memcpy(items, list->items, list->count * sizeof *items);
        list->items = items;
    }
    list->items[list->count++] = copy;
    return NULL;
}

static pontis_error *store(pt_options *options, const pt_option *option, const char *value) {
    void *member = (char *)options->values + option->offset;
    pontis_error *err = NULL;
    uint64_t whole = 0;
    double real = 0;
    int position = 0;
    switch (option->kind) {
    case PT_OPTION_FLAG:
        position = position_in("false|true|0|1|no|yes|off|on", value);
        if (position < 0) return refuse(option, "true or false", value);
        *(bool *)member = position % 2;
        return NULL;
    case PT_OPTION_COUNT:
    case PT_OPTION_BYTES:
        if (option->kind == PT_OPTION_COUNT && !pt_parse_u64(value, strlen(value), &whole))
            return refuse(option, "a whole number", value);
        if (option->kind == PT_OPTION_BYTES && !parse_bytes(value, &whole))
            return refuse(option, "a size such as 4096, 64K or 2G", value);
        err = check_range(option, (double)whole, value);
        if (!err) *(uint64_t *)member = whole;
        return err;
    case PT_OPTION_REAL:
        if (!pt_parse_double(value, &real)) return refuse(option, "a number", value);
        err = check_range(option, real, value);
        if (!err) *(double *)member = real;
        return err;
    case PT_OPTION_CHOICE:
        position = position_in(option->hint, value);
        if (position < 0) return refuse(option, option->hint, value);
        *(int *)member = position;
        return NULL;
    default:
        return store_text(options, option, member, value);
    }
}

pontis_error *pt_options_set_defaults(pt_options *options) {
    pontis_error *err = NULL;
    for (const pt_option *option = options->table; !err && option->name; option++)
        if (option->initial) err = store(options, option, option->initial);
    return err;
}

pontis_error *pt_options_set(pt_options *options, const char *name, const char *value) {
    const pt_option *option = pt_options_find(options, name);
    if (!option) return pt_options_unknown(&options, 1, name);
    pontis_error *err = store(options, option, value);
    if (!err) options->given |= (uint64_t)1 << (option - options->table);
    return err;
}

bool pt_options_given(const pt_options *options, const char *name) {
    const pt_option *option = pt_options_find(options, name);
    return option && (options->given >> (option - options->table) & 1);
}

#define MAX_NAME 63

static size_t edit_distance(const char *typed, const char *known) {
    size_t row[MAX_NAME + 1];
    const size_t length = strnlen(known, MAX_NAME);
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (size_t i = 0; typed[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replace = diagonal + (fold(typed[i]) != known[j - 1]);
            const size_t add_or_drop = PT_MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = PT_MIN(replace, add_or_drop);
        }
    }
    return row[length];
}

pontis_error *pt_options_unknown(pt_options *const *tables, size_t count, const char *name) {
    const char *nearest = NULL;
    size_t best = 2 + strlen(name) / 3;
    for (size_t t = 0; t < count; t++)
        for (const pt_option *option = tables[t]->table; option->name; option++) {
            const size_t distance = edit_distance(name, option->name);
            if (distance >= best) continue;
            best = distance;
            nearest = option->name;
        }
    if (nearest) return PT_ERROR(PT_EINVAL, "unknown option \"%s\": did you mean %s?", name, nearest);
    return PT_ERROR(PT_EINVAL, "unknown option \"%s\"", name);
}

#define HELP_COLUMN 30
#define HELP_WIDTH 100

/* Prints words from the given column on, wrapping to the help column. Returns the column reached. */
static int print_wrapped(FILE *out, int column, const char *words) {
    while (*words) {
        const int length = (int)strcspn(words, " ");
        if (column + 1 + length > HELP_WIDTH) column = fprintf(out, "\n%*s", HELP_COLUMN, "") - 1;
        column += fprintf(out, " %.*s", length, words);
        words += length + (words[length] == ' ');
    }
    return column;
}

void pt_options_print_help(const pt_options *options, FILE *out) {
    fprintf(out, "\n%s:\n", options->title ? options->title : "Options");
    for (const pt_option *option = options->table; option->name; option++) {
        if (is_withheld(options, option)) continue;
        int column = fprintf(out, "  --%s %s", option->name, option->hint ? option->hint : "");
        if (column >= HELP_COLUMN) column = fprintf(out, "\n") - 1; /* help2man needs a gap of two */
        column += fprintf(out, "%*s", HELP_COLUMN - column, "");
        column = print_wrapped(out, column, option->help);
        if (option->initial) {
            char note[96];
            snprintf(note, sizeof note, "(default %s)", option->initial);
            print_wrapped(out, column, note);
        }
        fputc('\n', out);
    }
}

void pt_options_free(pt_options *options) {
    pt_arena_free(&options->texts);
}
