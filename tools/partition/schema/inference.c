#include "tools/partition/schema/inference.h"

#include <utf8proc.h>

#include "tools/partition/schema/known_columns.h"

#define SEVERAL_CLASSES 5
#define MANY_CLASSES 20
#define ANY_VALUE                                                                                            \
    (PT_ANY_TEXT | PT_SAW_NUMBERS | PT_SAW_AMBIGUITY | PT_SAW_DATE | PT_SAW_SHEET_ERROR | PT_SAW_NAME)

/* A kind that the user gives also says that the column is not the time, so advice must offer that too. */
#define UNLESS_TIME                                                                                          \
    "; but if it is the time, add --column {name}:time instead, or training would see the future"
#define CLASS_OR_SET(marks)                                                                                  \
    "{cell} may be one class, or several between " marks                                                     \
    ": say which with --label_kind class or --label_kind set"
#define AS_TEXT "keep them as text with --column {name}:bytes"

typedef struct {
    const pt_table_stats *stats;
    pt_names features; /* numbered as in the statistics */
    pt_inferred *out;
    size_t rounded_positions;

    /* Of the feature whose kind is being decided. */
    const pt_feature *feature;
    const pt_column_stats *totals;
    pt_encoder *model; /* what its encoders have in common */
} inference;

static uint64_t count_with(const inference *job, unsigned saw) {
    return pt_example_of(job->totals, saw).count;
}

static pt_shown first_with(const inference *job, unsigned saw) {
    const pt_example example = pt_example_of(job->totals, saw);
    return pt_show((pt_string_view){example.text, example.length});
}

/* Is about the first cell that showed any of `saw`. In `why` that is {cell}, and its column is {name}. */
static pontis_error *refuse(const inference *job, unsigned saw, const char *why) {
    const pt_place place = pt_builder_place(job->stats->builder, pt_example_of(job->totals, saw).first);
    pt_buffer text = {0};
    pontis_error *err = pt_buffer_printf(&text, "%s, column %s: ", place.text, job->feature->name);
    for (pt_scanner rest = pt_scan(pt_string_view_of(why)); !err && rest.at < rest.end;)
        err = pt_skip_text(&rest, "{name}")   ? pt_buffer_printf(&text, "%s", job->feature->name)
              : pt_skip_text(&rest, "{cell}") ? pt_buffer_printf(&text, "%s", first_with(job, saw).text)
                                              : pt_buffer_printf(&text, "%c", *rest.at++);
    if (!err) err = PT_ERROR(PT_EMISMATCH, "%s", (const char *)text.data);
    pt_buffer_free(&text);
    return err;
}

static pontis_error *check_label(const inference *job, unsigned saw) {
    if (saw & PT_SAW_LIKELY_LIST && !(saw & (PT_SAW_TEXT | PT_SAW_LISTING_COMMA)))
        return refuse(
            job, PT_SAW_LIKELY_LIST,
            "the label {cell} may be a quantity or a class, or a list: say which with --label_kind");
    if (job->model->column.label_kind != PT_LABEL_SET || !(saw & PT_SAW_TEXT)) return NULL;
    if (saw & PT_SAW_BARE_COMMAS) return refuse(job, PT_SAW_BARE_COMMAS, CLASS_OR_SET("commas"));
    return saw & PT_SAW_PUNCTUATION ? NULL : refuse(job, PT_SAW_WORDS, CLASS_OR_SET("spaces"));
}

/* Refuses the few cells that keep `count` others from being of that kind. */
static pontis_error *refuse_few_texts(const inference *job, uint64_t count, pt_column_kind kind) {
    char why[400];
    snprintf(why, sizeof why,
             "{cell} is text, and %s other cells are %s: empty such cells if they are missing values, or say "
             "what the column is, with --column {name}:%s, {name}:category or {name}:bytes" UNLESS_TIME,
             pt_count_text(count).text, kind == PT_DENSE ? "numbers" : "dates", pt_column_kind_names[kind]);
    return refuse(job, PT_ANY_TEXT | (kind == PT_DENSE ? PT_SAW_DATE : 0), why);
}

/* Such as NumPy's "[0.1 ... 0.3]", "tensor([1, 2])" or Spark's "(9,[2],[1.0])". */
static bool resembles_vector(pt_example example) {
    const char *end = example.text + example.length, *at = memchr(example.text, '[', example.length);
    if (!at || (at > example.text && at[-1] != '(' && example.text[0] != '(')) return false;
    while (at < end && (*at == '[' || *at == ' ' || *at == '-')) at++;
    return at < end && *at >= '0' && *at <= '9';
}

static pontis_error *check_text(const inference *job, unsigned saw) {
    const uint64_t numbers = job->totals->numbers + count_with(job, PT_SAW_AMBIGUITY),
                   dates = count_with(job, PT_SAW_DATE), texts = count_with(job, PT_ANY_TEXT);
    if (numbers >= texts + dates) return refuse_few_texts(job, numbers, PT_DENSE);
    if (!(saw & PT_SAW_TEXT) && saw & PT_SAW_LOCAL_DATE)
        return refuse(
            job, PT_SAW_LOCAL_DATE,
            "dates such as {cell} are not read. Give their --date_format, such as %d/%m/%Y, or write "
            "them as 2024-01-31. If they are the time, add --column {name}:time, or training would "
            "see the future. Only if they are not the time, " AS_TEXT);
    if (!(saw & PT_SAW_TEXT) && saw & PT_SAW_AMOUNT)
        return refuse(job, PT_SAW_AMOUNT,
                      "amounts such as {cell} are not read: save them as plain numbers, or " AS_TEXT);
    if (resembles_vector(pt_example_of(job->totals, PT_SAW_TEXT)))
        return refuse(
            job, PT_SAW_TEXT,
            "vectors such as {cell} are not read: write out all their numbers, as in [1, 2, 3], or " AS_TEXT);
    if (!texts)
        return refuse(job, PT_SAW_DATE,
                      "the column {name} has both dates and numbers: --column {name}:int64 takes the numbers "
                      "for counts of --time_unit since 1970, or " AS_TEXT UNLESS_TIME);
    return dates < texts + numbers ? NULL : refuse_few_texts(job, dates, PT_INT64);
}

static pontis_error *check_commas(const inference *job, unsigned saw) {
    if (saw & PT_SAW_AMBIGUITY)
        return refuse(job, PT_SAW_AMBIGUITY,
                      "{cell} " PT_SEVERAL_READINGS "; --column {name}:bytes keeps the column as text");
    if (saw & PT_SAW_DECIMAL_COMMA && saw & PT_SAW_LISTING_COMMA &&
        job->model->style.use != PT_LIST_OF_WHOLES) {
        char why[400];
        snprintf(why, sizeof why,
                 "commas separate in {cell}, but seem to be decimal in %s: with --decimal point they always "
                 "separate",
                 first_with(job, PT_SAW_DECIMAL_COMMA).text);
        return refuse(job, PT_SAW_LISTING_COMMA, why);
    }
    const pt_example grouped = pt_example_of(job->totals, PT_SAW_THOUSANDS);
    if (!grouped.count || job->model->style.use != PT_VECTOR || saw & PT_SAW_DECIMAL_COMMA) return NULL;
    if (pt_decimal_at(job->stats->builder, grouped.first) != PT_DECIMAL_POINT)
        return refuse(
            job, PT_SAW_THOUSANDS,
            "{cell} may be a fraction or thousands: say which with --decimal comma or --decimal point");
    if (grouped.count < job->totals->numbers || job->model->kind_is_declared) return NULL;
    return refuse(job, PT_SAW_THOUSANDS,
                  "{cell} may be one number or a vector: save a number without commas; --column {name}:dense "
                  "reads vectors");
}

/* Codes and clocks are large throughout, and quantities only here and there. */
static bool are_mostly_rounded(const inference *job) {
    return 2 * count_with(job, PT_SAW_ROUNDING) > job->totals->numbers;
}

static pontis_error *check_floats(const inference *job, unsigned saw) {
    const bool is_exact = job->model->column.kind == PT_INT64 || job->model->column.kind == PT_ID_LIST;
    if (!is_exact && saw & PT_SAW_ROUNDING && (!(saw & PT_SAW_FLOAT) || are_mostly_rounded(job)))
        return refuse(
            job, PT_SAW_ROUNDING,
            "float32 would round a whole number here: --column {name}:dense takes them for quantities "
            "all the same, and --column {name}:ids keeps lists exactly, or {name}:bytes numbers "
            "beyond 64 bits" UNLESS_TIME);
    if (!(saw & PT_SAW_PADDING) || job->model->style.use == PT_ONE_NUMBER) return NULL;
    return refuse(job, PT_SAW_PADDING,
                  "{cell} has leading zeros, so it may be a code or a number: say which with --column "
                  "{name}:category, {name}:bytes or {name}:dense" UNLESS_TIME);
}

/* Refuses a choice of kind that may be a misreading. */
static pontis_error *check_kind(const inference *job, unsigned saw) {
    const pt_encoder *model = job->model;
    if (job->feature->is_label && !model->na_is_missing && saw & PT_SAW_NA && !model->missing_class.text)
        return refuse(job, PT_SAW_NA,
                      "{cell} may be a class, or stand for no label: --missing_label {cell} leaves it "
                      "unlabelled, and --missing_label '' makes it a class");
    if (job->feature->is_label && !model->kind_is_declared && !model->is_known) return check_label(job, saw);
    if (pt_has_classes(&model->column)) return NULL;
    if (model->column.kind == PT_BYTES) return model->kind_is_declared ? NULL : check_text(job, saw);
    pontis_error *err = check_commas(job, saw);
    return err || model->kind_is_declared || model->is_known ? err : check_floats(job, saw);
}

/* The classes that are whole numbers, in all types. */
typedef struct {
    pt_names all, negative;
    int64_t lowest, highest;  /* of those that are not negative */
    size_t others;            /* names, if any */
    pt_string_view lone_word; /* a name in a type whose classes are mostly numbers */
} class_range;

static pontis_error *measure_classes(const inference *job, class_range *range) {
    const pt_encoder *model = job->model;
    pontis_error *err = NULL;
    for (uint32_t t = 0; t < job->stats->types.count; t++) {
        const pt_names *found =
            &pt_table_stats_of_type(job->stats, t, model->feature)->names[model->separators];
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

/* `as_class` is the option that makes it one. */
static pontis_error *refuse_placeholder(const char *label, const char *as_class, const char *remark) {
    return PT_ERROR(PT_EMISMATCH,
                    "the label %s may be a class, or stand for no label: --missing_label %s leaves it "
                    "unlabelled, and %s makes it a class%s",
                    label, label, as_class, remark);
}

/* Among numbered classes, a word such as ? or unknown is more often a placeholder for none than a class. */
static pontis_error *check_lone_word(const pt_encoder *model, pt_string_view word) {
    const pt_string_view missing = model->missing_class;
    if (!word.text || model->kind_is_declared || (missing.text && !missing.length)) return NULL;
    return refuse_placeholder(
        pt_show(word).text,
        model->column.label_kind == PT_LABEL_SET ? "--label_kind set" : "--label_kind class",
        missing.text ? ". Only one label can stand for none: empty the cells of others" : "");
}

/* Beside the classes 0, 1, 2 and on, a lone -1 or -100 is the usual placeholder for none. Beside 0 and 1
 * alone, or beside -2, it is as likely to be one end of a scale. */
static pontis_error *check_negatives(const inference *job, pt_encoder *model, const class_range *range) {
    if (!range->negative.count || model->missing_class.text) return NULL;
    const pt_string_view name = pt_names_at(&range->negative, 0);
    const bool is_set = model->column.label_kind == PT_LABEL_SET;
    if (range->negative.count > 1 || range->highest < 2)
        return refuse_placeholder(name.text, "--missing_label ''",
                                  is_set ? ". In a vector of 0 and 1, write nan for an unknown" : "");
    model->missing_class = (pt_string_view){pt_arena_strdup(&job->out->memory, name.text), name.length};
    if (!model->missing_class.text) return pt_out_of_memory();
    return pt_builder_note(job->stats->builder,
                           "the label %s is read as unlabelled; --missing_label '' makes it a class",
                           name.text);
}

/* Classes are few, or else numbered from 0 or 1; and most have several members. Prices and ages are not. */
static pontis_error *check_quantities(const class_range *range, uint64_t cells) {
    const uint64_t count = range->all.count + range->negative.count;
    if (range->others || count < SEVERAL_CLASSES) return NULL;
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
static pontis_error *check_classes(const inference *job, pt_encoder *model) {
    class_range range = {.lowest = INT64_MAX};
    pontis_error *err = measure_classes(job, &range);
    pt_names_sort(&range.negative); /* so that no message depends on the threads */
    if (!err) err = check_lone_word(model, range.lone_word);
    if (!err && !model->kind_is_declared && !model->is_known && model->column.label_kind == PT_LABEL_CLASS)
        err = check_quantities(&range, job->totals->numbers);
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
    if (pt_is_number(key))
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
    if (pt_is_number(name)) snprintf(shown.text, sizeof shown.text, "%s", name.text);
    return shown;
}

/* Whether a --column gives that kind to the column, or without a name to any. */
static bool is_given(const inference *job, const char *name, const char *kind) {
    const pt_text_list given = job->stats->settings->column;
    for (size_t i = 0; i < given.count; i++) {
        const char *item = given.items[i], *colon = strrchr(item, ':');
        const pt_string_view column = {item, (size_t)(colon - item)};
        if (!strcmp(colon + 1, kind) && (!name || pt_string_view_is(column, name))) return true;
    }
    return false;
}

/* Refuses names that may be meant as one, or as none. `encoder` is NULL for types. */
static pontis_error *check_names(const inference *job, const pt_names *names, const pt_encoder *encoder) {
    const char *column = encoder ? encoder->column.name : NULL;
    const pt_label_kind label_kind = encoder ? encoder->column.label_kind : PT_NOT_A_LABEL;
    char where[300], advice[400] = "say that the types are as typed, with --column NAME:type";
    snprintf(where, sizeof where, column ? "in the column %s" : "among the %s types",
             column ? column : pt_entity_names[job->stats->entity]);
    if (column)
        snprintf(advice, sizeof advice, "head the column %s:category, and leave out the option", column);
    if (label_kind) snprintf(advice, sizeof advice, "add --label_kind %s", pt_label_kind_names[label_kind]);
    for (uint32_t i = 0; (!column || is_given(job, column, "category")) && i < names->count; i++)
        if (pt_is_sheet_error(pt_names_at(names, i)) || pt_string_view_is(pt_names_at(names, i), "#n/a"))
            return PT_ERROR(
                PT_EMISMATCH,
                "%s, %s is a spreadsheet's error: mend or empty such cells, or if it is a name, %s", where,
                pt_show(pt_names_at(names, i)).text, advice);
    pt_names folded = {0};
    pontis_error *err = NULL;
    uint32_t i = 0, like = 0; /* until the first clash, the two sets are numbered alike */
    while (i < names->count && !(err = add_folded(&folded, pt_names_at(names, i), &like)) && like == i) i++;
    pt_names_free(&folded);
    if (err || i == names->count) return err;
    const pt_shown one = show_name(pt_names_at(names, like)), other = show_name(pt_names_at(names, i));
    if (encoder && encoder->kind_is_declared)
        return pt_builder_note(job->stats->builder, "%s, %s and %s are different classes", where, one.text,
                               other.text);
    return PT_ERROR(PT_EMISMATCH,
                    "%s, %s and %s may be meant as one %s: spell them alike, or if they are two, %s", where,
                    one.text, other.text, column ? "class" : "type", advice);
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
static pt_column_kind refine_numbers(const inference *job, unsigned saw, const width_summary *widths) {
    const pt_feature *feature = job->feature;
    const bool is_list = feature->may_be_ragged && (widths->ragged || !widths->widest),
               is_rounded = feature->kind == PT_INFER_KIND && saw & PT_SAW_ROUNDING && !(saw & PT_SAW_FLOAT),
               is_single = widths->widest == 1 && !feature->may_be_ragged;
    if (is_rounded && is_single && !(saw & PT_SAW_UNSIGNED)) return PT_INT64;
    const bool are_ids =
        is_rounded ? is_single || is_list || are_mostly_rounded(job) : is_list && feature->has_integer_items;
    if (are_ids && !(saw & (PT_SAW_NEGATIVE | PT_SAW_FLOAT))) return PT_ID_LIST;
    return is_list ? PT_FLOAT_LIST : PT_DENSE;
}

/* With decimal points, 1,234 is a list, unless all else in its column is one number: 999, or 1,000. */
static bool groups_thousands(const inference *job, const width_summary *widths) {
    const uint64_t grouped = count_with(job, PT_SAW_THOUSANDS);
    return grouped && widths->widest > 1 && grouped + widths->singles == job->totals->numbers &&
           (widths->ragged || job->totals->saw & PT_SAW_PADDING);
}

static pt_separators separators_of(const pt_feature *feature, unsigned saw) {
    if (!feature->is_label && saw & PT_SAW_BARS) return PT_BY_BARS;
    return saw & PT_SAW_PUNCTUATION ? PT_BY_PUNCTUATION : PT_BY_SPACES;
}

static pontis_error *decide_kind(inference *job, size_t f, pt_encoder *model) {
    static const pt_column_kind label_storage[] = {PT_DENSE, PT_CATEGORY, PT_DENSE, PT_ID_LIST, PT_DENSE};
    const pt_feature *feature = job->feature = &job->stats->features[f];
    job->totals = &job->stats->totals[f];
    job->model = model;
    const unsigned saw = job->totals->saw;
    width_summary widths = {0};
    bool has_multihot_type = false;
    for (uint32_t t = 0; t < job->stats->types.count; t++) {
        const pt_type_stats *of_type = pt_table_stats_of_type(job->stats, t, f);
        width_summary own = {0};
        add_widths(&own, of_type);
        add_widths(&widths, of_type);
        has_multihot_type |= infer_label_kind(of_type->saw, &own) == PT_LABEL_MULTIHOT;
    }
    const pt_partition_settings *settings = job->stats->settings;
    *model = (pt_encoder){.builder = job->stats->builder,
                          .feature = f,
                          .style = {.use = pt_feature_use(feature), .colons = feature->colons},
                          .time_unit = settings->time_unit};
    pt_column *column = &model->column;
    *column = (pt_column){.name = feature->name, .entity = job->stats->entity, .kind = feature->kind};
    const bool inferred = feature->is_label ? !feature->label_kind : feature->kind == PT_INFER_KIND;
    if (feature->is_label) {
        column->label_kind = inferred ? infer_label_kind(saw, &widths) : feature->label_kind;
        column->kind = label_storage[column->label_kind];
        if (inferred && has_multihot_type && column->label_kind != PT_LABEL_MULTIHOT)
            return PT_ERROR(PT_EMISMATCH, "one type's labels are vectors of 0 and 1, and another's are not: "
                                          "write all as lists of classes, with --label_kind set");
    } else {
        if (inferred) column->kind = feature->may_be_ragged ? PT_DENSE : infer_kind(saw);
        if (column->kind == PT_DENSE) column->kind = refine_numbers(job, saw, &widths);
    }
    if (column->kind == PT_DENSE && model->style.use == PT_VECTOR && groups_thousands(job, &widths))
        model->style.use = PT_ONE_NUMBER;
    const bool holds_text = column->kind == PT_BYTES || pt_has_classes(column);
    const bool is_exact = pt_is_exact_label(feature, settings);
    model->na_is_missing = !holds_text || (feature->is_label && !is_exact && !(saw & PT_SAW_TEXT));
    if (feature->is_label)
        model->missing_class = is_exact ? pt_string_view_of("") : pt_missing_label(job->stats);
    model->kind_is_declared = !inferred;
    model->has_only_dates = column->kind == PT_INT64 && saw & PT_SAW_DATE && !(saw & PT_SAW_NUMBERS);
    model->separators = separators_of(feature, saw);
    if (!saw || (model->na_is_missing && !(saw & ANY_VALUE)))
        return pt_builder_note(job->stats->builder, "the %s column %s has no values, and is left out",
                               pt_entity_names[job->stats->entity], feature->name);
    pontis_error *err = check_kind(job, saw);
    return err || !feature->is_label || !holds_text ? err : check_classes(job, model);
}

static pontis_error *list_classes(inference *job, const pt_type_stats *of_type, size_t widest,
                                  pt_encoder *encoder) {
    pt_column *column = &encoder->column;
    const pt_names *found = &of_type->names[encoder->separators];
    if (encoder->separators && found->count > PT_MAX_PHRASES)
        return PT_ERROR(PT_ELIMIT, "the lists of the column %s have more than %u classes", column->name,
                        PT_MAX_PHRASES);
    const bool one_hot = column->label_kind == PT_LABEL_CLASS && encoder->kind_is_declared;
    pontis_error *err = NULL;
    /* A class for each position of a one-hot vector, used or not, so that its number is that position. */
    for (size_t i = 0; !err && one_hot && i < widest; i++)
        err = pt_names_insert(&encoder->classes, pt_write_decimal(i, 0, (char[24]){0}));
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
    const size_t width =
        widths.commonest.count && model.style.use != PT_ONE_NUMBER ? widths.commonest.width : 1;
    model.first = widths.commonest.first;
    if (column->kind == PT_DENSE && (!width || width > PT_MAX_COLUMN_WIDTH))
        return PT_ERROR(PT_EDATA, "%s, column %s: a vector cannot have %zu numbers",
                        pt_builder_place(job->stats->builder, model.first).text, column->name, width);
    column->type = type;
    column->width = column->kind == PT_DENSE ? (uint32_t)width : column->kind <= PT_CATEGORY;
    model.rounding =
        pt_rounding_plan_column(job->stats->settings->float_type, column, &job->rounded_positions);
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

static pontis_error *add_columns(pt_inferred *inferred, pt_schema *schema) {
    const pt_encoder *encoders = inferred->encoders.data;
    const size_t known = schema->column_count, count = known + inferred->encoders.size / sizeof *encoders;
    pt_column *columns = pt_arena_alloc(&inferred->memory, count, sizeof *columns);
    if (!columns) return pt_out_of_memory();
    for (size_t c = 0; c < count; c++)
        columns[c] = c < known ? schema->columns[c] : encoders[c - known].column;
    schema->columns = columns;
    schema->column_count = count;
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
    if (!err && !is_given(&job, NULL, "type")) err = check_names(&job, &out->types, NULL);
    pt_names_free(&job.features);
    schema->type_count[stats->entity] = count;
    schema->types[stats->entity] = types;
    return err ? err : add_columns(out, schema);
}

#define NO_TIME_UNIT "the graph does not say what it counts its times in: name that unit with --time_unit"

pontis_error *pt_refuse_unknown_unit(void) {
    return PT_ERROR(PT_EMISMATCH, "the times have dates or fractions, and " NO_TIME_UNIT);
}

/* A graph of format 1 does not say which label stood for none. One of its own classes did not. */
static pontis_error *require_missing_label(const inference *job, const pt_names *found) {
    const pt_encoder *model = job->model;
    pt_names known = {0};
    pontis_error *err = pt_add_known_classes(&job->stats->settings->graph->schema, &model->column, &known);
    bool may_be_none = model->column.label_kind == PT_LABEL_VALUE && job->totals->numbers;
    for (uint32_t i = 0; i < found->count; i++) {
        const pt_string_view name = pt_class_name(model, pt_names_at(found, i));
        may_be_none |= pt_names_find(&known, name) == PT_NO_NAME && !(model->na_is_missing && pt_is_na(name));
    }
    pt_names_free(&known);
    if (err || !may_be_none) return err;
    return PT_ERROR(PT_EMISMATCH,
                    "the graph does not say which label stands for none, and some of these are new to it: "
                    "give the --missing_label that it was imported with, or '' for none");
}

static pontis_error *adopt_column(inference *job, size_t f, pt_encoder *model) {
    const pt_partition_settings *settings = job->stats->settings;
    const pt_schema *schema = &settings->graph->schema;
    const pt_feature *feature = job->feature = &job->stats->features[f];
    const pt_column_spelling *spelling = &feature->spelling;
    pt_type_stats *of_type = pt_table_stats_of_type(job->stats, 0, f);
    job->totals = &job->stats->totals[f];
    job->model = model;
    const unsigned saw = job->totals->saw;
    /* A column that came as dates has the import's unit, whatever the graph's plain numbers count. */
    const pt_time_unit unit =
        spelling->has_only_dates ? settings->graph->import.time_unit : settings->time_unit;
    *model = (pt_encoder){.builder = job->stats->builder,
                          .feature = f,
                          .column = *feature->known,
                          .style = {.use = pt_feature_use(feature), .colons = feature->colons},
                          .time_unit = unit,
                          .is_known = true,
                          .na_is_missing = spelling->na_is_missing,
                          .kind_is_declared = spelling->kind_is_declared,
                          .separators = PT_MAX(spelling->separators, separators_of(feature, saw))};
    if (spelling->missing_label) model->missing_class = pt_string_view_of(spelling->missing_label);
    pt_column *column = &model->column;
    column->width = pt_known_width(schema, column);
    column->float_type = PT_F32; /* the graph rounds them */
    width_summary widths = {0};
    add_widths(&widths, of_type);
    if (column->kind == PT_DENSE && column->width == 1 && widths.widest > 1 && saw & PT_SAW_THOUSANDS)
        model->style.use = PT_ONE_NUMBER;
    if (column->kind == PT_INT64 && saw & PT_SAW_DATE && settings->lacks_time_unit &&
        !spelling->has_only_dates)
        return refuse(job, PT_SAW_DATE, "it has dates, and " NO_TIME_UNIT);
    if (spelling->has_only_dates && saw & PT_SAW_NUMBERS)
        return PT_ERROR(PT_EMISMATCH,
                        "%s, column %s: the graph has dates here, and this is a number: write a date, "
                        "or add --column %s:int64 if it counts %s since 1970",
                        pt_builder_place(model->builder, widths.commonest.first).text, column->name,
                        column->name, pt_time_unit_names[unit]);
    pt_names *found = &of_type->names[model->separators];
    if (column->kind == PT_CATEGORY && model->kind_is_declared)
        found = &of_type->names[model->separators = PT_BY_SPACES];
    pontis_error *err = check_kind(job, saw);
    if (!err && feature->is_label && !settings->graph->import.is_known && !model->missing_class.text)
        err = require_missing_label(job, found);
    if (err || !pt_has_classes(column)) return err;
    /* New labels are judged beside the old ones, as one import of both would. */
    if (feature->is_label) err = pt_add_known_classes(schema, column, found);
    if (!err && feature->is_label) err = check_classes(job, model);
    return err ? err : list_classes(job, of_type, widths.widest, model);
}

pontis_error *pt_adopt_schema(const pt_table_stats *stats, pt_inferred *out) {
    inference job = {.stats = stats, .out = out};
    pontis_error *err = NULL;
    for (size_t f = 0; !err && f < stats->feature_count; f++) {
        if (!stats->features[f].known) continue;
        pt_encoder encoder;
        err = adopt_column(&job, f, &encoder);
        if (!err) err = pt_buffer_append(&out->encoders, &encoder, sizeof encoder);
        if (err) pt_names_free(&encoder.classes);
    }
    return err;
}

void pt_inferred_free(pt_inferred *inferred) {
    for (size_t i = 0; i < inferred->encoders.size / sizeof(pt_encoder); i++)
        pt_names_free(&((pt_encoder *)inferred->encoders.data)[i].classes);
    pt_buffer_free(&inferred->encoders);
    pt_names_free(&inferred->types);
    pt_arena_free(&inferred->memory);
}
