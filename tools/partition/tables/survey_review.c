/* Second thoughts on what was decided: what may be a misreading is refused, with the option that settles it.
 * A warning is for what is read as it is typed, or as closely as a float32 can. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "common/base/log.h"
#include "common/base/text.h"
#include "tools/partition/tables/cell.h"
#include "tools/partition/tables/survey_parts.h"

#define MAX_WARNINGS 20 /* a table may have thousands of columns with one fault */
#define SEVERAL_CLASSES 5
#define MANY_CLASSES 20

static PT_PRINTF(2, 3) void warn(pt_survey *survey, const char *format, ...) {
    if (survey->warnings++ >= MAX_WARNINGS) return;
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    pt_log(PT_LOG_WARNING, "%s", text);
}

void pt_review_end(const pt_survey *survey) {
    if (survey->warnings > MAX_WARNINGS)
        pt_log(PT_LOG_WARNING, "%zu more warnings about %s columns are not shown",
               survey->warnings - MAX_WARNINGS, pt_entity_names[survey->entity]);
}

typedef struct {
    pt_survey *survey;
    const pt_column_stats *tally;
    const char *name;
} review;

typedef struct {
    char place[1400]; /* "nodes.csv, line 3, column age" */
    pt_shown cell;
} example;

static example first_with(const review *column, unsigned saw) {
    const pt_sight sight = pt_column_stats_sight(column->tally, saw);
    example out = {.cell = pt_show((pt_string_view){sight.text, sight.length})};
    snprintf(out.place, sizeof out.place, "%s, column %s",
             pt_builder_place(column->survey->builder, sight.first).text, column->name);
    return out;
}

static pontis_error *review_label(const review *column, pt_label_kind kind) {
    const unsigned saw = column->tally->saw;
    if (saw & PT_SAW_DOUBTFUL_LIST && !(saw & (PT_SAW_TEXT | PT_SAW_LISTING_COMMA))) {
        const example seen = first_with(column, PT_SAW_DOUBTFUL_LIST);
        return PT_ERROR(
            PT_EMISMATCH,
            "%s: the label %s may be a quantity or a class, or a list: say which with --label_kind",
            seen.place, seen.cell.text);
    }
    const bool commas = saw & PT_SAW_BARE_COMMAS, words = saw & PT_SAW_TEXT && !(saw & PT_SAW_PUNCTUATION);
    if (kind != PT_LABEL_SET || !(saw & PT_SAW_TEXT) || !(commas || words)) return NULL;
    const example seen = first_with(column, commas ? PT_SAW_BARE_COMMAS : PT_SAW_WORDS);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s may be one class, or several between %s: say which with --label_kind class or "
                    "--label_kind set",
                    seen.place, seen.cell.text, commas ? "commas" : "spaces");
}

/* `odd` are the cells that keep the `count` others from being of that kind. */
static pontis_error *refuse_few_texts(const review *column, unsigned odd, uint64_t count,
                                      pt_column_kind kind) {
    const example seen = first_with(column, odd);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s is text, and %s other cells are %s: empty such cells if they are missing values, "
                    "or say what the column is, with --column %s:%s, %s:category or %s:bytes",
                    seen.place, seen.cell.text, pt_count_text(count).text,
                    kind == PT_DENSE ? "numbers" : "dates", column->name, pt_column_kind_names[kind],
                    column->name, column->name);
}

static pontis_error *refuse_spelling(const review *column, unsigned saw, const char *what, const char *fix) {
    const example seen = first_with(column, saw);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s such as %s are not read: %s, or keep them as text with --column %s:bytes",
                    seen.place, what, seen.cell.text, fix, column->name);
}

/* Such as NumPy's "[0.1 ... 0.3]", "tensor([1, 2])" or Spark's "(9,[2],[1.0])". */
static bool resembles_vector(pt_sight sight) {
    const char *end = sight.text + sight.length, *at = memchr(sight.text, '[', sight.length);
    if (!at || (at > sight.text && at[-1] != '(' && sight.text[0] != '(')) return false;
    while (at < end && (*at == '[' || *at == ' ' || *at == '-')) at++;
    return at < end && *at >= '0' && *at <= '9';
}

static pontis_error *review_text(const review *column) {
    const pt_column_stats *tally = column->tally;
    const uint64_t numbers = tally->numbers + pt_column_stats_sight(tally, PT_SAW_AMBIGUITY).count,
                   dates = pt_column_stats_sight(tally, PT_SAW_DATE).count,
                   texts = pt_column_stats_sight(tally, PT_ANY_TEXT).count;
    const bool other_text = tally->saw & PT_SAW_TEXT;
    if (numbers >= texts + dates)
        return refuse_few_texts(column, PT_ANY_TEXT | PT_SAW_DATE, numbers, PT_DENSE);
    if (!other_text && tally->saw & PT_SAW_ODD_DATE)
        return refuse_spelling(column, PT_SAW_ODD_DATE, "dates",
                               "write them as 2024-01-31 to make them times");
    if (!other_text && tally->saw & PT_SAW_AMOUNT)
        return refuse_spelling(column, PT_SAW_AMOUNT, "amounts", "save them as plain numbers");
    if (other_text && resembles_vector(pt_column_stats_sight(tally, PT_SAW_TEXT)))
        return refuse_spelling(column, PT_SAW_TEXT, "vectors",
                               "write out all their numbers, as in [1, 2, 3]");
    if (!texts)
        return PT_ERROR(PT_EMISMATCH,
                        "the column %s has both dates and numbers: --column %s:int64 takes the numbers for "
                        "counts of --time_unit since 1970, and --column %s:bytes keeps both as text",
                        column->name, column->name, column->name);
    if (dates >= texts + numbers) return refuse_few_texts(column, PT_ANY_TEXT, dates, PT_INT64);
    if (!(tally->saw & PT_SAW_SHEET_ERROR)) return NULL;
    const example seen = first_with(column, PT_SAW_SHEET_ERROR);
    warn(column->survey, "%s: %s is a spreadsheet's error, and is kept as text", seen.place, seen.cell.text);
    return NULL;
}

static pontis_error *review_commas(const review *column, const pt_encoder *model) {
    const unsigned saw = column->tally->saw;
    if (saw & PT_SAW_AMBIGUITY) {
        const pt_sight sight = pt_column_stats_sight(column->tally, PT_SAW_AMBIGUITY);
        pontis_error *cause = pt_refuse_numbers((pt_string_view){sight.text, sight.length}, PT_SAW_AMBIGUITY);
        pontis_error *err =
            PT_ERROR(cause->code, "%s: %s; --column %s:bytes keeps the column as text",
                     first_with(column, PT_SAW_AMBIGUITY).place, cause->message, column->name);
        pt_error_free(cause);
        return err;
    }
    if (saw & PT_SAW_DECIMAL_COMMA && saw & PT_SAW_LISTING_COMMA && model->use != PT_LIST_OF_WHOLES) {
        const example list = first_with(column, PT_SAW_LISTING_COMMA);
        return PT_ERROR(PT_EMISMATCH,
                        "%s: commas separate in %s, but seem to be decimal in %s: with --decimal point they "
                        "always separate",
                        list.place, list.cell.text, first_with(column, PT_SAW_DECIMAL_COMMA).cell.text);
    }
    const pt_sight grouped = pt_column_stats_sight(column->tally, PT_SAW_THOUSANDS);
    if (!grouped.count || model->use != PT_VECTOR || saw & PT_SAW_DECIMAL_COMMA) return NULL;
    const example seen = first_with(column, PT_SAW_THOUSANDS);
    if (pt_decimal_at(column->survey->builder, grouped.first) != PT_DECIMAL_POINT)
        return PT_ERROR(
            PT_EMISMATCH,
            "%s: %s may be a fraction or thousands: say which with --decimal comma or --decimal point",
            seen.place, seen.cell.text);
    const pt_feature *feature = &column->survey->features[model->feature];
    if (grouped.count < column->tally->numbers || feature->kind != PT_INFER_KIND || feature->is_label)
        return NULL;
    return PT_ERROR(
        PT_EMISMATCH,
        "%s: %s may be one number or a vector: save a number without commas; --column %s:dense reads vectors",
        seen.place, seen.cell.text, column->name);
}

static pontis_error *review_floats(const review *column, const pt_encoder *model) {
    const char *name = column->name;
    if (column->tally->saw & PT_SAW_ROUNDING) {
        const example seen = first_with(column, PT_SAW_ROUNDING);
        warn(column->survey,
             "%s: float32 rounds whole numbers such as %s; --column %s:int64 keeps them, or %s:ids for "
             "lists, or "
             "%s:bytes beyond 64 bits",
             seen.place, seen.cell.text, name, name, name);
    }
    if (!(column->tally->saw & PT_SAW_PADDING) || model->use == PT_ONE_NUMBER) return NULL;
    const example seen = first_with(column, PT_SAW_PADDING);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s has leading zeros, so it may be a code or a number: say which with --column "
                    "%s:category, %s:bytes or %s:dense",
                    seen.place, seen.cell.text, name, name, name);
}

pontis_error *pt_review_kind(pt_survey *survey, const pt_encoder *model) {
    const pt_feature *feature = &survey->features[model->feature];
    const review column = {survey, &survey->tallies[model->feature], feature->name};
    const pt_column_kind kind = model->column.kind;
    if (feature->is_label && !model->marks_are_missing && column.tally->saw & PT_SAW_MARK &&
        !model->missing_class.text) {
        const example seen = first_with(&column, PT_SAW_MARK);
        return PT_ERROR(PT_EMISMATCH,
                        "%s: %s may be a class, or stand for no label: --missing_label %s leaves it "
                        "unlabelled, and --missing_label '' makes it a class",
                        seen.place, seen.cell.text, seen.cell.text);
    }
    if (feature->is_label && !feature->label_kind) return review_label(&column, model->column.label_kind);
    if (kind == PT_CATEGORY || model->column.label_kind == PT_LABEL_SET) return NULL;
    const bool inferred = !feature->is_label && feature->kind == PT_INFER_KIND;
    if (kind == PT_BYTES) return inferred ? review_text(&column) : NULL;
    pontis_error *err = review_commas(&column, model);
    return err || !inferred ? err : review_floats(&column, model);
}

/* The classes that are whole numbers, in all types. */
typedef struct {
    pt_names all, negative;
    int64_t lowest, highest; /* of those that are not negative */
    size_t others;           /* names, if any */
    pt_string_view stray;    /* a name in a type whose classes are mostly numbers */
} class_range;

static pontis_error *measure_classes(const pt_survey *survey, const pt_encoder *model, class_range *range) {
    pontis_error *err = NULL;
    for (uint32_t t = 0; t < survey->types.count; t++) {
        const pt_findings *findings = pt_survey_findings(survey, t, model->feature);
        const pt_names *found = model->spaces_separate ? &findings->classes : &findings->phrases;
        size_t words = 0, numbers = 0;
        pt_string_view word = {0}; /* the first by name, so that no message depends on the threads */
        for (uint32_t i = 0, unused = 0; !err && i < found->count; i++) {
            const pt_string_view whole = pt_names_at(found, i), name = pt_whole_part(whole);
            int64_t value = 0;
            if (!pt_parse_i64(name.text, name.length, &value)) {
                if (pt_is_missing_mark(name) || pt_is_missing_class(whole, model->missing_class)) continue;
                if (!words++ || strcmp(whole.text, word.text) < 0) word = whole;
                continue;
            }
            numbers++;
            err = pt_names_add(value < 0 ? &range->negative : &range->all, name, &unused);
            if (value >= 0) range->lowest = PT_MIN(range->lowest, value);
            range->highest = PT_MAX(range->highest, value);
        }
        range->others += words;
        if (words && words <= numbers && (!range->stray.text || strcmp(word.text, range->stray.text) < 0))
            range->stray = word;
    }
    return err;
}

/* Among numbered classes, a word such as ? or unknown is more often a mark for none than a class. */
static pontis_error *review_stray(const pt_encoder *model, pt_string_view stray) {
    if (!stray.text || model->whole_cell || (model->missing_class.text && !model->missing_class.length))
        return NULL;
    const pt_shown name = pt_show(stray);
    return PT_ERROR(
        PT_EMISMATCH,
        "among numbered classes, the label %s may be a class, or stand for no label: "
        "--missing_label %s leaves it unlabelled, and --label_kind %s makes it a class%s",
        name.text, name.text, pt_label_kind_names[model->column.label_kind],
        model->missing_class.text ? ". Only one label can stand for none: empty the cells of others" : "");
}

/* Beside the classes 0, 1, 2 and on, a lone -1 or -100 is the usual mark for none. Beside 0 and 1 alone, or
 * beside -2, it is as likely to be one end of a scale. */
static pontis_error *review_negatives(pt_survey *survey, pt_encoder *model, const class_range *range) {
    if (!range->negative.count || model->missing_class.text) return NULL;
    const pt_string_view name = pt_names_at(&range->negative, 0);
    if (range->negative.count > 1 || range->highest < 2)
        return PT_ERROR(PT_EMISMATCH,
                        "the label %s may be a class, or stand for no label: --missing_label %s leaves it "
                        "unlabelled, and --missing_label '' makes it a class%s",
                        name.text, name.text,
                        model->column.label_kind == PT_LABEL_SET
                            ? ". In a vector of 0 and 1, write nan for an unknown"
                            : "");
    model->missing_class =
        (pt_string_view){pt_arena_text(&survey->memory, name.text, name.length), name.length};
    if (!model->missing_class.text) return pt_out_of_memory();
    return pt_builder_note(survey->builder,
                           "the label %s is read as unlabelled; --missing_label '' makes it a class",
                           name.text);
}

/* Classes are few, or else numbered from 0 or 1; and most have several members. Prices and ages are not so.
 */
static pontis_error *review_quantities(const pt_survey *survey, const pt_encoder *model,
                                       const class_range *range) {
    const uint64_t count = range->all.count + range->negative.count,
                   cells = survey->tallies[model->feature].numbers;
    if (model->whole_cell || model->column.label_kind != PT_LABEL_CLASS || range->others ||
        count < SEVERAL_CLASSES)
        return NULL;
    const bool are_numbered =
                   range->lowest <= 1 && (uint64_t)range->highest < 2 * count && range->negative.count < 2,
               are_rare = cells < 2 * count;
    if (count > MANY_CLASSES ? are_numbered && !are_rare : are_numbered || !are_rare) return NULL;
    return PT_ERROR(PT_EMISMATCH,
                    "the %s labels are %s different numbers, which may be quantities or classes: say which "
                    "with --label_kind value or --label_kind class",
                    pt_count_text(cells).text, pt_count_text(count).text);
}

pontis_error *pt_review_classes(pt_survey *survey, pt_encoder *model) {
    class_range range = {.lowest = INT64_MAX};
    pontis_error *err = measure_classes(survey, model, &range);
    pt_names_sort(&range.negative); /* so that no message depends on the threads */
    if (!err) err = review_stray(model, range.stray);
    if (!err) err = review_quantities(survey, model, &range);
    if (!err) err = review_negatives(survey, model, &range);
    pt_names_free(&range.all);
    pt_names_free(&range.negative);
    return err;
}

/* The same for names that differ in case, Unicode form or a final period, and for 1 and 1.0. */
static pontis_error *add_folded(pt_names *folded, pt_string_view name, uint32_t *number) {
    char *text = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name.text);
    if (!text) return pt_out_of_memory();
    pt_string_view key = pt_string_view_of(text);
    float value = 0;
    if (pt_parse_float(key, &value))
        key = pt_whole_part(key);
    else
        key.length -= key.length && text[key.length - 1] == '.';
    pontis_error *err = pt_names_add(folded, key, number);
    free(text);
    return err;
}

/* Numbers go without quotes. */
static pt_shown show_name(pt_string_view name) {
    pt_shown shown = pt_show(name);
    float value = 0;
    if (pt_parse_float(name, &value)) snprintf(shown.text, sizeof shown.text, "%s", name.text);
    return shown;
}

pontis_error *pt_review_names(pt_survey *survey, const pt_names *names, const pt_encoder *encoder) {
    const char *column = encoder ? encoder->column.name : NULL;
    char where[300];
    snprintf(where, sizeof where, column ? "in the column %s" : "among the %s types",
             column ? column : pt_entity_names[survey->entity]);
    for (uint32_t i = 0; i < names->count; i++)
        if (pt_is_sheet_error(pt_names_at(names, i)))
            warn(survey, "%s, %s is a spreadsheet's error", where, pt_show(pt_names_at(names, i)).text);
    pt_names folded = {0};
    pontis_error *err = NULL;
    /* Until the first clash, the two sets are numbered alike. */
    for (uint32_t i = 0, like = 0; !err && folded.count == i && i < names->count; i++) {
        err = add_folded(&folded, pt_names_at(names, i), &like);
        if (!err && like < i && encoder && !encoder->whole_cell)
            err = PT_ERROR(PT_EMISMATCH,
                           "%s, %s and %s may be meant as one class: spell them alike, or if they are two, "
                           "add --label_kind %s",
                           where, show_name(pt_names_at(names, like)).text,
                           show_name(pt_names_at(names, i)).text,
                           pt_label_kind_names[encoder->column.label_kind]);
        else if (!err && like < i)
            warn(survey, "%s, %s and %s are different %s is its exact text", where,
                 show_name(pt_names_at(names, like)).text, show_name(pt_names_at(names, i)).text,
                 column ? "classes: a class" : "types: a type");
    }
    pt_names_free(&folded);
    return err;
}
