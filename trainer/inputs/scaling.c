#include "trainer/inputs/scaling.h"

#include "common/base/log.h"
#include "trainer/options/query_options.h"

/* Without --standardize the means only fill gaps, and a sample of each type will do. */
#define SAMPLE_FOR_MEANS 65536
#define SAMPLE_FOR_GAPS 16384
#define NODES_AT_ONCE 4096
#define NUMBERS_AT_ONCE ((size_t)1 << 20)
/* Below this share of numbers that are not zero, adding up their rows of a matrix beats a dense product. */
#define SPARSE_BELOW 0.05F
/* First weights and step sizes suit numbers near 1. Beside PT_MAX_INPUT, these bound a number's mean in
 * deviations, and the length of a vector of its like. */
#define MAX_OFFSET 10
#define SHORTEST_LENGTH 0.1
#define ROWS_FOR_MEDIANS 1024
#define NUMBERS_FOR_MEDIANS ((size_t)1 << 22)
#define DEVIATIONS_IN_A_MEDIAN_DISTANCE 0.6745F /* of a normal distribution */

typedef struct {
    const pt_input_setup *setup;
    pt_input_layout *layout;
    double *counts;                   /* of each part: the nodes that have it */
    double *origins, *sums, *squares; /* of each number, from its first value: a large mean loses no digits */
    double *present;                  /* of each number: how often it is not zero */
    double numbers, nonzero;
    float *reservoir; /* a fair sample of each part's values, in rows like the input's */
    size_t reservoir_rows;
    pontis_result *nodes, *values;
    pt_arena memory;
} moments;

/* Whether the numbers that are out of scale are to be found and rescaled. */
static bool may_rescale(const pt_input_setup *setup) {
    const pt_settings *settings = setup->settings;
    return !setup->inputs->normalize &&
           (setup->saved || !pt_options_given(&settings->model_options, "standardize"));
}

PT_VECTORIZED static void add_moments(moments *s, size_t part, size_t at, const float *row) {
    const size_t width = s->layout->parts[part].width;
    double *restrict origins = s->origins + at, *restrict sums = s->sums + at,
                     *restrict squares = s->squares + at;
    for (size_t j = 0; s->counts[part] == 0 && j < width; j++) origins[j] = row[j];
    const uint64_t seen = (uint64_t)s->counts[part]++,
                   slot = seen < s->reservoir_rows ? seen : pt_mix(seen) % (seen + 1);
    if (slot < s->reservoir_rows)
        memcpy(s->reservoir + slot * s->layout->numbers + at, row, width * sizeof *row);
    for (size_t j = 0; j < width; j++) {
        const double offset = row[j] - origins[j];
        sums[j] += offset;
        squares[j] += offset * offset;
        s->present[at + j] += row[j] != 0;
    }
}

static int by_int64(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The median of the first values that are measured. A saved model keeps its own. */
static void choose_shift(const moments *s, size_t p) {
    pt_input_part *part = &s->layout->parts[p];
    if (s->layout->is_saved || s->counts[p] > 0 ||
        !(s->setup->settings->standardize || may_rescale(s->setup)) ||
        s->setup->inputs->columns[part->column].kind != PONTIS_INT64)
        return;
    int64_t values[NODES_AT_ONCE];
    size_t count = 0;
    for (size_t i = 0; i < pontis_result_rows(s->values); i++)
        if (pontis_result_status(s->values)[i] == PONTIS_ROW_OK)
            values[count++] = ((const int64_t *)pontis_result_values(s->values))[i];
    qsort(values, count, sizeof *values, by_int64);
    if (count) part->shift = values[count / 2];
}

PT_VECTORIZED static void take_values(moments *s, size_t part, size_t at, bool for_means) {
    const uint8_t *status = pontis_result_status(s->values);
    const uint64_t *offsets = pontis_result_offsets(s->values);
    const float *values = pontis_result_values(s->values);
    const size_t width = s->layout->parts[part].width, rows = pontis_result_rows(s->values);
    const bool is_converted = pt_part_is_converted(s->setup->inputs, s->layout->parts[part]);
    for (size_t i = 0; i < rows; i++) {
        const bool is_there = status[i] == PONTIS_ROW_OK;
        const float converted =
            is_there && is_converted
                ? pt_part_convert(s->setup->inputs, s->layout->parts[part], values, offsets[i])
                : 0;
        const float *row = is_converted || !is_there ? &converted : values + offsets[i];
        uint32_t nonzero = is_there ? 0 : (uint32_t)width; /* a mean seldom is zero */
        for (size_t j = 0; is_there && j < width; j++) nonzero += row[j] != 0;
        s->numbers += (double)width;
        s->nonzero += nonzero;
        if (!is_there) s->layout->gaps[part] = 1;
        if (is_there && for_means) add_moments(s, part, at, row);
    }
}

/* NULL `split` is any. */
static pontis_error *measure_nodes(moments *s, uint32_t type, const char *split, uint64_t most,
                                   bool for_means) {
    pontis_graph *graph = s->setup->graph;
    const pontis_entity entity = s->setup->inputs->entity;
    const pt_input_layout *layout = s->layout;
    size_t widest = 1;
    for (size_t p = 0; p < layout->part_count; p++) widest = PT_MAX(widest, layout->parts[p].width);
    const size_t at_once = PT_MIN(pt_ceil_div(NUMBERS_AT_ONCE, widest), NODES_AT_ONCE);
    const uint64_t all =
        pontis_graph_count(graph, entity, type, split ? PONTIS_SPLIT_TRAIN : PONTIS_SPLIT_ANY);
    pontis_options *pass = NULL;
    pt_buffer types = {0};
    pontis_error *err = pt_type_list_add(&types, pontis_type_name(graph, entity, type));
    if (!err)
        err = pt_options_from(
            (const pt_named_value[]){{entity == PONTIS_NODES ? "node_types" : "edge_types", types.data},
                                     {entity == PONTIS_NODES ? "node_splits" : "edge_splits", split},
                                     {"shuffle", all > most ? "true" : "false"},
                                     {0}},
            &pass);
    for (uint64_t first = 0; !err && first < PT_MIN(all, most); first += at_once) {
        err = pontis_pass_read(graph, entity, first, at_once, 0, pass, s->nodes);
        for (size_t p = 0, at = 0; !err && p < layout->part_count; at += layout->parts[p++].width) {
            if (!layout->parts[p].width) continue;
            err = pt_inputs_fetch_values(s->setup->inputs, layout->parts[p].column,
                                         pt_result_handles(s->nodes, entity), pontis_result_rows(s->nodes),
                                         s->values);
            if (!err && for_means) choose_shift(s, p);
            if (!err) take_values(s, p, at, for_means);
        }
    }
    pontis_options_free(pass);
    pt_buffer_free(&types);
    return err;
}

static pontis_error *measure_type(moments *s, uint32_t type) {
    const pontis_entity entity = s->setup->inputs->entity;
    const bool has_train = pontis_graph_count(s->setup->graph, entity, type, PONTIS_SPLIT_TRAIN) > 0;
    if (entity == PONTIS_EDGES && !has_train)
        return NULL; /* held-out edges may have labels, or be the future */
    pontis_error *err = measure_nodes(s, type, has_train ? "train" : NULL,
                                      s->setup->settings->standardize ? UINT64_MAX : SAMPLE_FOR_MEANS, true);
    return err || !has_train || entity == PONTIS_EDGES ? err
                                                       : measure_nodes(s, type, NULL, SAMPLE_FOR_GAPS, false);
}

static const char *statistic_name(const pt_input_setup *setup, const pt_input_layout *layout,
                                  const char *name) {
    return pt_arena_printf(&setup->inputs->memory, "%s/%s%s%s", setup->inputs->scope,
                           layout->type ? layout->type : "", layout->type ? "/" : "", name);
}

static pontis_error *get_statistic(const pt_input_setup *setup, const pt_input_layout *layout,
                                   const char *name, size_t count, float **values, bool *all_known) {
    const char *whole = statistic_name(setup, layout, name);
    bool known = false;
    pontis_error *err =
        whole ? pt_statistics_get(setup->statistics, whole, count, values, &known) : pt_out_of_memory();
    *all_known &= known;
    return err;
}

/* For a layout of which only some numbers are rescaled. The others keep a centre of 0 and a deviation of 1.
 */
static pontis_error *get_own_scales(const pt_input_setup *setup, pt_input_layout *layout) {
    bool known = true;
    pontis_error *err = get_statistic(setup, layout, "centre", layout->numbers, &layout->centres, &known);
    if (!err) err = get_statistic(setup, layout, "deviation", layout->numbers, &layout->deviations, &known);
    for (size_t j = 0; !err && !known && j < layout->numbers; j++) layout->deviations[j] = 1;
    layout->damps_outliers = true;
    return err;
}

/* Zeros say nothing of how small a sparse number is. */
static bool is_out_of_scale(double mean, double deviation, double present_share, size_t width) {
    const double size = hypot(mean, deviation);
    return size > PT_MAX_INPUT || (deviation > 0 && fabs(mean) > MAX_OFFSET * deviation) ||
           size * sqrt((double)width) < SHORTEST_LENGTH * sqrt(present_share);
}

static int by_value(const void *left, const void *right) {
    const float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static float median(float *values, size_t count) {
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

/* By medians, since a few outliers would set the deviation and squeeze all other values into a point. Values
 * at the centre are left out of the spread, or that of a sparse number would be zero. */
static void find_robust_scale(const moments *s, size_t part, size_t number, float *centre, float *deviation) {
    float values[ROWS_FOR_MEDIANS];
    const size_t count = PT_MIN((size_t)s->counts[part], s->reservoir_rows);
    size_t off_centre = 0;
    for (size_t i = 0; i < count; i++) values[i] = s->reservoir[i * s->layout->numbers + number];
    if (count) *centre = median(values, count);
    for (size_t i = 0; i < count; i++)
        if (values[i] != *centre) values[off_centre++] = fabsf(values[i] - *centre);
    if (off_centre) *deviation = median(values, off_centre) / DEVIATIONS_IN_A_MEDIAN_DISTANCE;
}

/* A number that never varies is only centred. */
static pontis_error *set_scales(const moments *s, float *density) {
    pt_input_layout *layout = s->layout;
    const pt_input_setup *setup = s->setup;
    const pt_settings *settings = setup->settings;
    const bool may_choose = may_rescale(setup);
    pontis_error *err = NULL;
    size_t chosen = 0, first_column = 0;
    for (size_t p = 0, j = 0; p < layout->part_count; p++)
        for (const size_t end = j + layout->parts[p].width; !err && j < end; j++) {
            const double count = fmax(s->counts[p], 1), offset = s->sums[j] / count;
            float deviation = (float)sqrt(fmax(s->squares[j] / count - offset * offset, 0));
            layout->means[j] = (float)(s->origins[j] + offset);
            if (!settings->standardize) {
                if (!may_choose || !is_out_of_scale(layout->means[j], deviation, s->present[j] / count,
                                                    layout->parts[p].width))
                    continue;
                if (!chosen++) first_column = layout->parts[p].column;
                if (!layout->centres) err = get_own_scales(s->setup, layout);
            }
            if (err || !layout->centres) continue;
            layout->centres[j] = layout->means[j];
            if (!settings->standardize) find_robust_scale(s, p, j, &layout->centres[j], &deviation);
            layout->deviations[j] = isnormal(deviation) ? deviation : 1;
        }
    *density = (float)(s->nonzero / fmax(s->numbers, 1));
    if (chosen)
        pt_log(PT_LOG_INFO,
               "standardizing %s of the dense numbers, such as in \"%s\": they are far from the scale of 1",
               pt_count_text(chosen).text, setup->inputs->names.items[first_column]);
    return err;
}

static pontis_error *measure(const pt_input_setup *setup, pt_input_layout *layout, float *density) {
    const pt_inputs *inputs = setup->inputs;
    moments s = {.setup = setup, .layout = layout};
    s.counts = pt_arena_alloc(&s.memory, layout->part_count, sizeof(double));
    s.origins = pt_arena_alloc(&s.memory, layout->numbers, sizeof(double));
    s.sums = pt_arena_alloc(&s.memory, layout->numbers, sizeof(double));
    s.squares = pt_arena_alloc(&s.memory, layout->numbers, sizeof(double));
    s.present = pt_arena_alloc(&s.memory, layout->numbers, sizeof(double));
    s.reservoir_rows = PT_MIN(pt_ceil_div(NUMBERS_FOR_MEDIANS, layout->numbers + 1), ROWS_FOR_MEDIANS);
    s.reservoir = pt_arena_alloc(&s.memory, s.reservoir_rows * layout->numbers, sizeof(float));
    pontis_error *err = s.reservoir && s.present && s.counts && s.origins && s.sums && s.squares
                            ? pontis_result_new(&s.nodes)
                            : pt_out_of_memory();
    if (!err) err = pontis_result_new(&s.values);
    for (uint32_t type = 0; !err && type < pontis_type_count(setup->graph, inputs->entity); type++)
        if (inputs->reads_type[type] && &inputs->layouts[inputs->layout_of_type[type]] == layout)
            err = measure_type(&s, type);
    if (!err) err = set_scales(&s, density);
    pontis_result_free(s.nodes);
    pontis_result_free(s.values);
    pt_arena_free(&s.memory);
    return err;
}

pontis_error *pt_layout_measure(const pt_input_setup *setup, pt_input_layout *layout) {
    float *density = NULL;
    bool known = true;
    const char *centres = statistic_name(setup, layout, "centre");
    pontis_error *err = centres
                            ? get_statistic(setup, layout, "mean", layout->numbers, &layout->means, &known)
                            : pt_out_of_memory();
    if (!err) err = get_statistic(setup, layout, "gaps", layout->part_count, &layout->gaps, &known);
    if (!err) err = get_statistic(setup, layout, "density", 1, &density, &known);
    if (!err && setup->settings->standardize) {
        err = get_statistic(setup, layout, "deviation", layout->numbers, &layout->deviations, &known);
        layout->centres = layout->means;
    } else if (!err && pt_statistics_are_saved(setup->statistics, centres)) {
        err = get_own_scales(setup, layout);
    }
    if (!err && !known) err = measure(setup, layout, density);
    if (err) return err;
    for (size_t p = 0; p < layout->part_count; p++)
        layout->indicators += layout->parts[p].width && layout->gaps[p] != 0;
    /* A device keeps its rows dense. */
    layout->is_sparse = !setup->is_on_device && setup->inputs->is_typed && !setup->settings->standardize &&
                        *density < SPARSE_BELOW;
    return NULL;
}
