#include "tools/partition/schema/inference.h"

#include <utf8proc.h>

#include "tools/partition/schema/cell.h"
#include "tools/partition/schema/class_list.h"

#define SEVERAL_CLASSES 5
#define MANY_CLASSES 20
#define ANY_VALUE                                                                                            \
    (PT_ANY_TEXT | PT_SAW_NUMBERS | PT_SAW_AMBIGUITY | PT_SAW_DATE | PT_SAW_SHEET_ERROR | PT_SAW_NAME)

typedef struct {
    const pt_table_stats *stats;
    pt_names features; /* numbered as in the statistics */
    pt_inferred *out;
} inference;

typedef struct {
    inference *job;
    const pt_column_stats *totals;
    const char *name;
} column_check;

typedef struct {
    char place[1400]; /* "nodes.csv, line 3, column age" */
    pt_shown cell;
} shown_example;

static shown_example first_with(const column_check *column, unsigned saw) {
    const pt_example example = pt_example_of(column->totals, saw);
    shown_example out = {.cell = pt_show((pt_string_view){example.text, example.length})};
    snprintf(out.place, sizeof out.place, "%s, column %s",
             pt_builder_place(column->job->stats->builder, example.first).text, column->name);
    return out;
}

static pontis_error *check_label(const column_check *column, pt_label_kind kind) {
    const unsigned saw = column->totals->saw;
    if (saw & PT_SAW_LIKELY_LIST && !(saw & (PT_SAW_TEXT | PT_SAW_LISTING_COMMA))) {
        const shown_example seen = first_with(column, PT_SAW_LIKELY_LIST);
        return PT_ERROR(
            PT_EMISMATCH,
            "%s: the label %s may be a quantity or a class, or a list: say which with --label_kind",
            seen.place, seen.cell.text);
    }
    const bool commas = saw & PT_SAW_BARE_COMMAS, words = saw & PT_SAW_TEXT && !(saw & PT_SAW_PUNCTUATION);
    if (kind != PT_LABEL_SET || !(saw & PT_SAW_TEXT) || !(commas || words)) return NULL;
    const shown_example seen = first_with(column, commas ? PT_SAW_BARE_COMMAS : PT_SAW_WORDS);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s may be one class, or several between %s: say which with --label_kind class or "
                    "--label_kind set",
                    seen.place, seen.cell.text, commas ? "commas" : "spaces");
}

/* A kind that the user gives also says that the column is not the time, so advice must offer that too. */
static pontis_error *unless_time(const column_check *column, pontis_error *err) {
    char advice[400];
    snprintf(advice, sizeof advice,
             "but if it is the time, add --column %s:time instead, or training would see the future",
             column->name);
    return pt_with_advice(err, advice);
}

/* `odd` are the cells that keep the `count` others from being of that kind. */
static pontis_error *refuse_few_texts(const column_check *column, unsigned odd, uint64_t count,
                                      pt_column_kind kind) {
    const shown_example seen = first_with(column, odd);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s is text, and %s other cells are %s: empty such cells if they are missing values, "
                    "or say what the column is, with --column %s:%s, %s:category or %s:bytes",
                    seen.place, seen.cell.text, pt_count_text(count).text,
                    kind == PT_DENSE ? "numbers" : "dates", column->name, pt_column_kind_names[kind],
                    column->name, column->name);
}

static pontis_error *refuse_spelling(const column_check *column, unsigned saw, const char *what,
                                     const char *fix) {
    const shown_example seen = first_with(column, saw);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s such as %s are not read: %s, or keep them as text with --column %s:bytes",
                    seen.place, what, seen.cell.text, fix, column->name);
}

/* Such as NumPy's "[0.1 ... 0.3]", "tensor([1, 2])" or Spark's "(9,[2],[1.0])". */
static bool resembles_vector(pt_example example) {
    const char *end = example.text + example.length, *at = memchr(example.text, '[', example.length);
    if (!at || (at > example.text && at[-1] != '(' && example.text[0] != '(')) return false;
    while (at < end && (*at == '[' || *at == ' ' || *at == '-')) at++;
    return at < end && *at >= '0' && *at <= '9';
}

static pontis_error *check_text(const column_check *column) {
    const pt_column_stats *totals = column->totals;
    const uint64_t numbers = totals->numbers + pt_example_of(totals, PT_SAW_AMBIGUITY).count,
                   dates = pt_example_of(totals, PT_SAW_DATE).count,
                   texts = pt_example_of(totals, PT_ANY_TEXT).count;
    const bool other_text = totals->saw & PT_SAW_TEXT;
    if (numbers >= texts + dates)
        return unless_time(column, refuse_few_texts(column, PT_ANY_TEXT | PT_SAW_DATE, numbers, PT_DENSE));
    if (!other_text && totals->saw & PT_SAW_LOCAL_DATE)
        return PT_ERROR(
            PT_EMISMATCH,
            "%s: dates such as %s are not read. Give their --date_format, such as %%d/%%m/%%Y, or write them "
            "as 2024-01-31. If they are the time, add "
            "--column %s:time, or training would see the future. Only if they are not the time, keep "
            "them as text with --column %s:bytes",
            first_with(column, PT_SAW_LOCAL_DATE).place, first_with(column, PT_SAW_LOCAL_DATE).cell.text,
            column->name, column->name);
    if (!other_text && totals->saw & PT_SAW_AMOUNT)
        return refuse_spelling(column, PT_SAW_AMOUNT, "amounts", "save them as plain numbers");
    if (other_text && resembles_vector(pt_example_of(totals, PT_SAW_TEXT)))
        return refuse_spelling(column, PT_SAW_TEXT, "vectors",
                               "write out all their numbers, as in [1, 2, 3]");
    if (!texts)
        return unless_time(
            column,
            PT_ERROR(PT_EMISMATCH,
                     "the column %s has both dates and numbers: --column %s:int64 takes the numbers for "
                     "counts of --time_unit since 1970, and --column %s:bytes keeps both as text",
                     column->name, column->name, column->name));
    return dates < texts + numbers
               ? NULL
               : unless_time(column, refuse_few_texts(column, PT_ANY_TEXT, dates, PT_INT64));
}

static pontis_error *check_commas(const column_check *column, const pt_encoder *model) {
    const unsigned saw = column->totals->saw;
    if (saw & PT_SAW_AMBIGUITY) {
        const pt_example example = pt_example_of(column->totals, PT_SAW_AMBIGUITY);
        pontis_error *cause =
            pt_refuse_numbers((pt_string_view){example.text, example.length}, PT_SAW_AMBIGUITY);
        pontis_error *err =
            PT_ERROR(cause->code, "%s: %s; --column %s:bytes keeps the column as text",
                     first_with(column, PT_SAW_AMBIGUITY).place, cause->message, column->name);
        pt_error_free(cause);
        return err;
    }
    if (saw & PT_SAW_DECIMAL_COMMA && saw & PT_SAW_LISTING_COMMA && model->use != PT_LIST_OF_WHOLES) {
        const shown_example list = first_with(column, PT_SAW_LISTING_COMMA);
        return PT_ERROR(PT_EMISMATCH,
                        "%s: commas separate in %s, but seem to be decimal in %s: with --decimal point they "
                        "always separate",
                        list.place, list.cell.text, first_with(column, PT_SAW_DECIMAL_COMMA).cell.text);
    }
    const pt_example grouped = pt_example_of(column->totals, PT_SAW_THOUSANDS);
    if (!grouped.count || model->use != PT_VECTOR || saw & PT_SAW_DECIMAL_COMMA) return NULL;
    const shown_example seen = first_with(column, PT_SAW_THOUSANDS);
    if (pt_decimal_at(column->job->stats->builder, grouped.first) != PT_DECIMAL_POINT)
        return PT_ERROR(
            PT_EMISMATCH,
            "%s: %s may be a fraction or thousands: say which with --decimal comma or --decimal point",
            seen.place, seen.cell.text);
    const pt_feature *feature = &column->job->stats->features[model->feature];
    if (grouped.count < column->totals->numbers || feature->kind != PT_INFER_KIND || feature->is_label)
        return NULL;
    return PT_ERROR(
        PT_EMISMATCH,
        "%s: %s may be one number or a vector: save a number without commas; --column %s:dense reads vectors",
        seen.place, seen.cell.text, column->name);
}

/* Codes and clocks are large throughout, and quantities only here and there. */
static bool are_mostly_rounded(const pt_column_stats *totals) {
    return 2 * pt_example_of(totals, PT_SAW_ROUNDING).count > totals->numbers;
}

static pontis_error *check_floats(const column_check *column, const pt_encoder *model) {
    const char *name = column->name;
    const unsigned saw = column->totals->saw;
    if (model->column.kind != PT_INT64 && model->column.kind != PT_ID_LIST && saw & PT_SAW_ROUNDING &&
        (!(saw & PT_SAW_FLOAT) || are_mostly_rounded(column->totals)))
        return PT_ERROR(
            PT_EMISMATCH,
            "%s: float32 would round a whole number here: --column %s:dense takes them for quantities "
            "all the same, and --column %s:ids keeps lists exactly, or %s:bytes numbers beyond 64 bits",
            first_with(column, PT_SAW_ROUNDING).place, name, name, name);
    if (!(column->totals->saw & PT_SAW_PADDING) || model->use == PT_ONE_NUMBER) return NULL;
    const shown_example seen = first_with(column, PT_SAW_PADDING);
    return PT_ERROR(PT_EMISMATCH,
                    "%s: %s has leading zeros, so it may be a code or a number: say which with --column "
                    "%s:category, %s:bytes or %s:dense",
                    seen.place, seen.cell.text, name, name, name);
}

/* Refuses a choice of kind that may be a misreading. */
static pontis_error *check_kind(inference *job, const pt_encoder *model) {
    const pt_feature *feature = &job->stats->features[model->feature];
    const column_check column = {
        .job = job, .totals = &job->stats->totals[model->feature], .name = feature->name};
    const pt_column_kind kind = model->column.kind;
    if (feature->is_label && !model->na_is_missing && column.totals->saw & PT_SAW_NA &&
        !model->missing_class.text) {
        const shown_example seen = first_with(&column, PT_SAW_NA);
        return PT_ERROR(PT_EMISMATCH,
                        "%s: %s may be a class, or stand for no label: --missing_label %s leaves it "
                        "unlabelled, and --missing_label '' makes it a class",
                        seen.place, seen.cell.text, seen.cell.text);
    }
    if (feature->is_label && !feature->label_kind) return check_label(&column, model->column.label_kind);
    if (pt_has_classes(&model->column)) return NULL;
    const bool inferred = !feature->is_label && feature->kind == PT_INFER_KIND;
    if (kind == PT_BYTES) return inferred ? check_text(&column) : NULL;
    pontis_error *err = check_commas(&column, model);
    return err || !inferred ? err : unless_time(&column, check_floats(&column, model));
}

/* The classes that are whole numbers, in all types. */
typedef struct {
    pt_names all, negative;
    int64_t lowest, highest;  /* of those that are not negative */
    size_t others;            /* names, if any */
    pt_string_view lone_word; /* a name in a type whose classes are mostly numbers */
} class_range;

static pontis_error *measure_classes(const inference *job, const pt_encoder *model, class_range *range) {
    pontis_error *err = NULL;
    for (uint32_t t = 0; t < job->stats->types.count; t++) {
        const pt_type_stats *of_type = pt_table_stats_of_type(job->stats, t, model->feature);
        const pt_names *found = model->spaces_separate ? &of_type->classes : &of_type->phrases;
        size_t words = 0, numbers = 0;
        pt_string_view word = {0}; /* the first by name, so that no message depends on the threads */
        for (uint32_t i = 0; !err && i < found->count; i++) {
            const pt_string_view whole = pt_names_at(found, i), name = pt_whole_part(whole);
            int64_t value = 0;
            if (!pt_parse_i64(name.text, name.length, &value)) {
                if (pt_is_na(name) || pt_is_missing_class(whole, model->missing_class)) continue;
                if (!words++ || strcmp(whole.text, word.text) < 0) word = whole;
                continue;
            }
            numbers++;
            err = pt_names_insert(value < 0 ? &range->negative : &range->all, name);
            if (value >= 0) range->lowest = PT_MIN(range->lowest, value);
            range->highest = PT_MAX(range->highest, value);
        }
        range->others += words;
        if (words && words <= numbers &&
            (!range->lone_word.text || strcmp(word.text, range->lone_word.text) < 0))
            range->lone_word = word;
    }
    return err;
}

/* Among numbered classes, a word such as ? or unknown is more often a placeholder for none than a class. */
static pontis_error *check_lone_word(const pt_encoder *model, pt_string_view lone_word) {
    if (!lone_word.text || model->kind_is_declared ||
        (model->missing_class.text && !model->missing_class.length))
        return NULL;
    const pt_shown name = pt_show(lone_word);
    return PT_ERROR(
        PT_EMISMATCH,
        "among numbered classes, the label %s may be a class, or stand for no label: "
        "--missing_label %s leaves it unlabelled, and --label_kind %s makes it a class%s",
        name.text, name.text, pt_label_kind_names[model->column.label_kind],
        model->missing_class.text ? ". Only one label can stand for none: empty the cells of others" : "");
}

/* Beside the classes 0, 1, 2 and on, a lone -1 or -100 is the usual placeholder for none. Beside 0 and 1
 * alone, or beside -2, it is as likely to be one end of a scale. */
static pontis_error *check_negatives(inference *job, pt_encoder *model, const class_range *range) {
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
        (pt_string_view){pt_arena_text(&job->out->memory, name.text, name.length), name.length};
    if (!model->missing_class.text) return pt_out_of_memory();
    return pt_builder_note(job->stats->builder,
                           "the label %s is read as unlabelled; --missing_label '' makes it a class",
                           name.text);
}

/* Classes are few, or else numbered from 0 or 1; and most have several members. Prices and ages are not. */
static pontis_error *check_quantities(const inference *job, const pt_encoder *model,
                                      const class_range *range) {
    const uint64_t count = range->all.count + range->negative.count,
                   cells = job->stats->totals[model->feature].numbers;
    if (model->kind_is_declared || model->column.label_kind != PT_LABEL_CLASS || range->others ||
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

/* Refuses classes that may be quantities, or stand for none. Sets `model->missing_class` where that is
 * evident. */
static pontis_error *check_classes(inference *job, pt_encoder *model) {
    class_range range = {.lowest = INT64_MAX};
    pontis_error *err = measure_classes(job, model, &range);
    pt_names_sort(&range.negative); /* so that no message depends on the threads */
    if (!err) err = check_lone_word(model, range.lone_word);
    if (!err) err = check_quantities(job, model, &range);
    if (!err) err = check_negatives(job, model, &range);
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

/* Whether a --column gives that kind to the column, or without a name to any. */
static bool is_given(const inference *job, const char *name, const char *kind) {
    const pt_text_list given = job->stats->settings->column;
    for (size_t i = 0; i < given.count; i++) {
        const char *colon = strrchr(given.items[i], ':');
        const pt_string_view column = {given.items[i], (size_t)(colon - given.items[i])};
        if (!strcmp(colon + 1, kind) &&
            (!name || (column.length == strlen(name) && !strncasecmp(column.text, name, column.length))))
            return true;
    }
    return false;
}

/* Refuses names that may be meant as one, or as none. `encoder` is NULL for types. */
static pontis_error *check_names(const inference *job, const pt_names *names, const pt_encoder *encoder) {
    if (!encoder && is_given(job, NULL, "type")) return NULL;
    const char *column = encoder ? encoder->column.name : NULL;
    char where[300], advice[400] = "say that the types are as typed, with --column NAME:type";
    snprintf(where, sizeof where, column ? "in the column %s" : "among the %s types",
             column ? column : pt_entity_names[job->stats->entity]);
    if (column && encoder->column.label_kind)
        snprintf(advice, sizeof advice, "add --label_kind %s",
                 pt_label_kind_names[encoder->column.label_kind]);
    else if (column)
        snprintf(advice, sizeof advice, "head the column %s:category, and leave out the option", column);
    for (uint32_t i = 0; (!column || is_given(job, column, "category")) && i < names->count; i++)
        if (pt_is_sheet_error(pt_names_at(names, i)) || pt_string_view_is(pt_names_at(names, i), "#n/a"))
            return PT_ERROR(
                PT_EMISMATCH,
                "%s, %s is a spreadsheet's error: mend or empty such cells, or if it is a name, %s", where,
                pt_show(pt_names_at(names, i)).text, advice);
    pt_names folded = {0};
    pontis_error *err = NULL;
    /* Until the first clash, the two sets are numbered alike. */
    for (uint32_t i = 0, like = 0; !err && folded.count == i && i < names->count; i++) {
        err = add_folded(&folded, pt_names_at(names, i), &like);
        if (err || like == i) continue;
        const pt_shown one = show_name(pt_names_at(names, like)), other = show_name(pt_names_at(names, i));
        err = encoder && encoder->kind_is_declared
                  ? pt_builder_note(job->stats->builder, "%s, %s and %s are different classes", where,
                                    one.text, other.text)
                  : PT_ERROR(PT_EMISMATCH,
                             "%s, %s and %s may be meant as one %s: spell them alike, or if they are two, %s",
                             where, one.text, other.text, column ? "class" : "type", advice);
    }
    pt_names_free(&folded);
    return err;
}

/* The widths of the cells of numbers, in one type or several. */
typedef struct {
    pt_width commonest; /* the earliest among equals; 0 wide only if all are */
    size_t widest;
    uint64_t singles; /* cells of one number */
    bool ragged;      /* within a type */
} width_summary;

static void add_widths(width_summary *sum, const pt_type_stats *of_type) {
    const size_t count = of_type->widths.size / sizeof(pt_width);
    sum->ragged |= count > 1;
    for (size_t i = 1; i <= count; i++) {
        const pt_width one = ((const pt_width *)of_type->widths.data)[i % count], best = sum->commonest;
        const bool commoner = one.count > best.count || (one.count == best.count && one.first < best.first);
        if (!best.width || (one.width && commoner)) sum->commonest = one;
        sum->widest = PT_MAX(sum->widest, one.width);
        sum->singles += one.width == 1 ? one.count : 0;
    }
}

static pt_label_kind infer_label_kind(unsigned saw, const width_summary *widths) {
    /* A set of the classes 0 and 1 has two items at most, so longer lists are vectors even if ragged. */
    if (!(saw & (PT_SAW_TEXT | PT_SAW_NON_BINARY)) && widths->widest > (widths->ragged ? 2 : 1))
        return PT_LABEL_MULTIHOT;
    return saw & (saw & PT_SAW_PUNCTUATION ? PT_SAW_ITEMS : PT_SAW_WORDS) ? PT_LABEL_SET : PT_LABEL_CLASS;
}

/* A spreadsheet's error is no reason to make numbers or dates into text: its row is a bad one. */
static pt_column_kind infer_kind(unsigned saw) {
    const bool numbers = saw & (PT_SAW_NUMBERS | PT_SAW_AMBIGUITY);
    if (saw & PT_ANY_TEXT || (numbers && saw & PT_SAW_DATE)) return PT_BYTES;
    return saw & PT_SAW_DATE ? PT_INT64 : PT_DENSE;
}

/* Whole numbers are kept exactly, where float32 would round them and another kind can hold them. */
static pt_column_kind refine_numbers(const pt_feature *feature, const pt_column_stats *totals,
                                     const width_summary *widths, bool inferred) {
    const unsigned saw = totals->saw;
    const bool is_list = feature->may_be_ragged && (widths->ragged || !widths->widest),
               is_rounded = inferred && saw & PT_SAW_ROUNDING && !(saw & PT_SAW_FLOAT),
               is_single = widths->widest == 1 && !feature->may_be_ragged;
    if (is_rounded && is_single && !(saw & PT_SAW_UNSIGNED)) return PT_INT64;
    const bool are_ids = is_rounded ? is_single || is_list || are_mostly_rounded(totals)
                                    : is_list && feature->has_integer_items;
    if (are_ids && !(saw & (PT_SAW_NEGATIVE | PT_SAW_FLOAT))) return PT_ID_LIST;
    return is_list ? PT_FLOAT_LIST : PT_DENSE;
}

/* With decimal points, 1,234 is a list, unless all else in its column is one number: 999, or 1,000. */
static bool groups_thousands(const pt_column_stats *totals, const width_summary *widths) {
    const uint64_t grouped = pt_example_of(totals, PT_SAW_THOUSANDS).count;
    return grouped && widths->widest > 1 && grouped + widths->singles == totals->numbers &&
           (widths->ragged || totals->saw & PT_SAW_PADDING);
}

/* Sets what the feature's encoders have in common. */
static pontis_error *decide_kind(inference *job, size_t f, pt_encoder *model) {
    static const pt_column_kind label_storage[] = {PT_DENSE, PT_CATEGORY, PT_DENSE, PT_ID_LIST, PT_DENSE};
    const pt_feature *feature = &job->stats->features[f];
    const unsigned saw = job->stats->totals[f].saw;
    width_summary widths = {0};
    for (uint32_t t = 0; t < job->stats->types.count; t++)
        add_widths(&widths, pt_table_stats_of_type(job->stats, t, f));
    const pt_partition_settings *settings = job->stats->settings;
    *model =
        (pt_encoder){.builder = job->stats->builder,
                     .feature = f,
                     .column = {.name = feature->name, .entity = job->stats->entity, .kind = feature->kind},
                     .use = pt_feature_use(feature),
                     .time_unit = settings->time_unit,
                     .colons = feature->colons};
    pt_column *column = &model->column;
    const bool inferred = feature->is_label ? !feature->label_kind : feature->kind == PT_INFER_KIND;
    if (feature->is_label) {
        column->label_kind = inferred ? infer_label_kind(saw, &widths) : feature->label_kind;
        column->kind = label_storage[column->label_kind];
    } else {
        if (inferred) column->kind = feature->may_be_ragged ? PT_DENSE : infer_kind(saw);
        if (column->kind == PT_DENSE)
            column->kind = refine_numbers(feature, &job->stats->totals[f], &widths, inferred);
    }
    if (column->kind == PT_DENSE && model->use == PT_VECTOR &&
        groups_thousands(&job->stats->totals[f], &widths))
        model->use = PT_ONE_NUMBER;
    const bool holds_text = column->kind == PT_BYTES || pt_has_classes(column);
    /* A heading such as label:class, which a dump has, says that each cell is what it seems. */
    const bool is_exact = feature->label_kind && !settings->label_kind && !settings->missing_label;
    model->na_is_missing = !holds_text || (feature->is_label && !is_exact && !(saw & PT_SAW_TEXT));
    if (feature->is_label)
        model->missing_class = is_exact ? pt_string_view_of("") : pt_missing_label(job->stats);
    model->kind_is_declared = !inferred;
    model->spaces_separate = !(saw & PT_SAW_PUNCTUATION);
    if (!saw || (model->na_is_missing && !(saw & ANY_VALUE)))
        return pt_builder_note(job->stats->builder, "the %s column %s has no values, and is left out",
                               pt_entity_names[job->stats->entity], feature->name);
    pontis_error *err = check_kind(job, model);
    return err || !feature->is_label || !holds_text ? err : check_classes(job, model);
}

static pontis_error *list_classes(inference *job, const pt_type_stats *of_type, size_t widest,
                                  pt_encoder *encoder) {
    pt_column *column = &encoder->column;
    const pt_names *found = encoder->spaces_separate ? &of_type->classes : &of_type->phrases;
    if (!encoder->spaces_separate && found->count > PT_MAX_PHRASES)
        return PT_ERROR(PT_ELIMIT, "the lists of the column %s have more than %u classes", column->name,
                        PT_MAX_PHRASES);
    const bool one_hot = column->label_kind == PT_LABEL_CLASS && encoder->kind_is_declared;
    pontis_error *err = NULL;
    /* A class for each position of a one-hot vector, used or not, so that its number is that position. */
    for (size_t i = 0; !err && one_hot && i < widest; i++) {
        char name[24];
        err = pt_names_insert(&encoder->classes, (pt_string_view){name, pt_write_float((float)i, name)});
    }
    for (uint32_t i = 0; !err && i < found->count; i++)
        if ((!encoder->na_is_missing || !pt_is_na(pt_names_at(found, i))) &&
            !pt_is_missing_class(pt_names_at(found, i), encoder->missing_class))
            err = pt_names_insert(&encoder->classes, pt_class_name(encoder, pt_names_at(found, i)));
    if (err) return err;
    pt_names_sort(&encoder->classes);
    column->class_count = encoder->classes.count;
    column->classes = (const char **)pt_arena_alloc(&job->out->memory, column->class_count, sizeof(char *));
    if (!column->classes) return pt_out_of_memory();
    for (uint32_t i = 0; i < column->class_count; i++)
        column->classes[i] = pt_names_at(&encoder->classes, i).text;
    return check_names(job, &encoder->classes, encoder);
}

static pontis_error *add_encoder(inference *job, pt_encoder model, uint32_t type,
                                 const pt_type_stats *of_type) {
    pt_column *column = &model.column;
    width_summary widths = {0};
    add_widths(&widths, of_type);
    /* Without a cell of numbers any width will do, as every cell is going to be refused. */
    const size_t width = widths.commonest.count && model.use != PT_ONE_NUMBER ? widths.commonest.width : 1;
    model.first = widths.commonest.first;
    if (column->kind == PT_DENSE && (!width || width > PT_MAX_COLUMN_WIDTH))
        return PT_ERROR(PT_EDATA, "%s, column %s: a vector cannot have %zu numbers",
                        pt_builder_place(job->stats->builder, model.first).text, column->name, width);
    column->type = type;
    column->width = column->kind == PT_DENSE ? (uint32_t)width : column->kind <= PT_CATEGORY;
    pontis_error *err = pt_has_classes(column) ? list_classes(job, of_type, widths.widest, &model) : NULL;
    if (!err) err = pt_buffer_append(&job->out->encoders, &model, sizeof model);
    if (err) pt_names_free(&model.classes);
    return err;
}

/* For the features that have values in this type, in name order. */
static pontis_error *add_encoders(inference *job, const pt_encoder *prototypes, uint32_t type) {
    const uint32_t found_as = pt_names_find(&job->stats->types, pt_names_at(&job->out->types, type));
    pt_names names = {0};
    pontis_error *err = NULL;
    for (uint32_t f = 0; !err && f < job->stats->feature_count; f++) {
        const unsigned saw = pt_table_stats_of_type(job->stats, found_as, f)->saw;
        if (prototypes[f].na_is_missing ? saw & ANY_VALUE : saw)
            err = pt_names_insert(&names, pt_names_at(&job->features, f));
    }
    pt_names_sort(&names);
    for (uint32_t i = 0; !err && i < names.count; i++) {
        const uint32_t f = pt_names_find(&job->features, pt_names_at(&names, i));
        err = add_encoder(job, prototypes[f], type, pt_table_stats_of_type(job->stats, found_as, f));
    }
    job->out->first_encoder[type + 1] = job->out->encoders.size / sizeof(pt_encoder);
    pt_names_free(&names);
    return err;
}

static pontis_error *add_columns(inference *job, pt_schema *schema) {
    const size_t count = job->out->encoders.size / sizeof(pt_encoder);
    pt_column *columns = pt_arena_alloc(&job->out->memory, schema->column_count + count, sizeof *columns);
    if (!columns) return pt_out_of_memory();
    for (size_t c = 0; c < schema->column_count; c++) columns[c] = schema->columns[c];
    for (size_t c = 0; c < count; c++)
        columns[schema->column_count++] = ((const pt_encoder *)job->out->encoders.data)[c].column;
    schema->columns = columns;
    return NULL;
}

pontis_error *pt_infer_schema(const pt_table_stats *stats, pt_schema *schema, pt_inferred *out) {
    const uint32_t count = stats->types.count;
    pt_encoder *prototypes = pt_arena_alloc(&out->memory, stats->feature_count, sizeof *prototypes);
    pt_type *types = pt_arena_alloc(&out->memory, count, sizeof *types);
    out->first_encoder = pt_arena_alloc(&out->memory, count + 1, sizeof(size_t));
    if (!prototypes || !types || !out->first_encoder) return pt_out_of_memory();
    inference job = {.stats = stats, .out = out};
    pontis_error *err = pt_buffer_reserve(&out->encoders, 0, 1);
    for (size_t f = 0; !err && count && f < stats->feature_count; f++) {
        err = pt_names_insert(&job.features, pt_string_view_of(stats->features[f].name));
        if (!err) err = decide_kind(&job, f, &prototypes[f]);
    }
    for (uint32_t t = 0; !err && t < count; t++)
        err = pt_names_insert(&out->types, pt_names_at(&stats->types, t));
    pt_names_sort(&out->types);
    for (uint32_t t = 0; !err && t < count; t++) {
        types[t] = (pt_type){.name = pt_names_at(&out->types, t).text, .reverse = PT_NO_TYPE};
        err = add_encoders(&job, prototypes, t);
    }
    if (!err) err = check_names(&job, &out->types, NULL);
    pt_names_free(&job.features);
    schema->type_count[stats->entity] = count;
    schema->types[stats->entity] = types;
    return err ? err : add_columns(&job, schema);
}

void pt_inferred_free(pt_inferred *inferred) {
    for (size_t i = 0; i < inferred->encoders.size / sizeof(pt_encoder); i++)
        pt_names_free(&((pt_encoder *)inferred->encoders.data)[i].classes);
    pt_buffer_free(&inferred->encoders);
    pt_names_free(&inferred->types);
    pt_arena_free(&inferred->memory);
}
