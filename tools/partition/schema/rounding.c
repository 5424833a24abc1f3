#include "tools/partition/schema/rounding.h"

#include <math.h>

#include "common/base/text.h"

#define LEAST_RANGE 32      /* of a position's values, in units of the largest rounding error */
#define ENOUGH_ROWS 8       /* in fewer, some position of a long vector has close values by chance */
#define MAX_EXCEPTIONS 2048 /* bytes of advice */

/* Nothing in it depends on the order of the rows. */
typedef struct {
    uint64_t count, nonzero, vanished; /* the last counts those that are zero only when rounded */
    float least, most;
    float error, worst; /* the largest, and the largest value that has it */
    bool has_fraction;
} position_stats;

/* One of the option's "TYPE" or "COLUMN=TYPE". */
typedef struct {
    pt_string_view column; /* without text for all */
    pt_float_type type;    /* PT_FLOAT_TYPES if there is no such type */
} option_item;

/* *rest becomes NULL after the last. */
static option_item next_item(const char **rest) {
    const char *start = *rest, *end = strchrnul(start, ','),
               *equals = memrchr(start, '=', (size_t)(end - start)), *type = equals ? equals + 1 : start;
    option_item item = {0};
    if (equals) item.column = (pt_string_view){start, (size_t)(equals - start)};
    while (item.type < PT_FLOAT_TYPES &&
           !pt_string_view_is((pt_string_view){type, (size_t)(end - type)}, pt_float_type_names[item.type]))
        item.type++;
    *rest = *end ? end + 1 : NULL;
    return item;
}

static bool names(option_item item, const pt_column *column) {
    return item.column.text && strlen(column->name) == item.column.length &&
           !memcmp(column->name, item.column.text, item.column.length);
}

pt_rounding_plan pt_rounding_plan_column(const char *option, pt_column *column, size_t *position_count) {
    pt_rounding_plan plan = {.option = option, .first_position = *position_count};
    for (const char *rest = pt_holds_float_features(column) ? option : NULL; rest;) {
        const option_item item = next_item(&rest);
        if (item.type == PT_FLOAT_TYPES || (item.column.text ? !names(item, column) : plan.is_named))
            continue;
        column->float_type = item.type;
        plan.is_named = item.column.text;
    }
    if (column->float_type && !plan.is_named) *position_count += PT_MAX(column->width, 1);
    return plan;
}

pontis_error *pt_float_type_option_check(const char *option, const pt_schema *schema) {
    for (const char *rest = option; rest;) {
        const option_item item = next_item(&rest);
        if (item.type == PT_FLOAT_TYPES)
            return PT_ERROR(
                PT_EINVAL,
                "--float_type %s: write float32, float16 or bfloat16, and for one column NAME=TYPE", option);
        bool found = !item.column.text || !schema;
        for (size_t c = 0; !found && c < schema->column_count; c++)
            found = names(item, &schema->columns[c]) && pt_holds_float_features(&schema->columns[c]);
        if (!found)
            return PT_ERROR(PT_EINVAL, "--float_type %s: no feature of floats is named %s", option,
                            pt_show(item.column).text);
    }
    return NULL;
}

static pontis_error *make_positions(pt_rounding *rounding, size_t count) {
    const size_t had = rounding->positions.size;
    if (count * sizeof(position_stats) <= had) return NULL;
    pontis_error *err = pt_buffer_resize(&rounding->positions, count, sizeof(position_stats));
    for (size_t i = had / sizeof(position_stats); !err && i < count; i++)
        ((position_stats *)rounding->positions.data)[i] =
            (position_stats){.least = INFINITY, .most = -INFINITY};
    return err;
}

PT_INLINE void add_stats(position_stats *sum, position_stats part) {
    sum->count += part.count;
    sum->nonzero += part.nonzero;
    sum->vanished += part.vanished;
    sum->least = PT_MIN(sum->least, part.least);
    sum->most = PT_MAX(sum->most, part.most);
    sum->has_fraction |= part.has_fraction;
    if (part.error < sum->error || part.error == 0) return;
    sum->worst = part.error > sum->error ? part.worst : PT_MAX(sum->worst, part.worst);
    sum->error = part.error;
}

/* All items of a list have one position, so its `step` is 0. */
PT_VECTORIZED static void add_values(position_stats *stats, size_t step, const float *values,
                                     const float *rounded, size_t count) {
    for (size_t i = 0; i < count; i++, stats += step) {
        const float value = values[i];
        add_stats(stats, (position_stats){.count = 1,
                                          .nonzero = value != 0,
                                          .vanished = (value != 0) & (rounded[i] == 0),
                                          .least = value,
                                          .most = value,
                                          .error = fabsf(value - rounded[i]),
                                          .worst = value,
                                          .has_fraction = value != rintf(value)});
    }
}

pontis_error *pt_round_cell(pt_rounding *rounding, const pt_column *column, const pt_rounding_plan *plan,
                            const float *values, size_t count) {
    const pt_float_type type = column->float_type;
    pontis_error *err = pt_buffer_resize(&rounding->halves, count, pt_float_size(type));
    if (err) return err;
    const size_t unfit = pt_narrow(rounding->halves.data, values, type, count);
    if (unfit < count) /* and the row is not a bad one, to be skipped */
        return PT_ERROR(PT_EMISMATCH,
                        "%s does not fit %s, which ends at %g: scale the column, or keep it as it is with "
                        "--float_type %s,%s=float32",
                        pt_float_text(values[unfit]).text, pt_float_type_names[type], pt_float_max(type),
                        plan->option, column->name);
    if (plan->is_named) return NULL;
    err = make_positions(rounding, plan->first_position + PT_MAX(column->width, 1));
    if (!err) err = pt_buffer_resize(&rounding->widened, count, sizeof(float));
    if (err) return err;
    pt_widen(rounding->widened.data, rounding->halves.data, type, count);
    add_values((position_stats *)rounding->positions.data + plan->first_position, column->width != 0, values,
               rounding->widened.data, count);
    return NULL;
}

pontis_error *pt_rounding_merge(pt_rounding *rounding, pt_rounding *part) {
    const size_t count = part->positions.size / sizeof(position_stats);
    pontis_error *err = make_positions(rounding, count);
    for (size_t i = 0; !err && i < count; i++)
        add_stats((position_stats *)rounding->positions.data + i,
                  ((position_stats *)part->positions.data)[i]);
    pt_rounding_free(part);
    return err;
}

void pt_rounding_free(pt_rounding *rounding) {
    pt_buffer_free(&rounding->positions);
    pt_buffer_free(&rounding->halves);
    pt_buffer_free(&rounding->widened);
}

/* False if the values survive. */
static bool describe_loss(const position_stats *stats, const pt_column *column, char *out, size_t size) {
    const double range = (double)stats->most - stats->least;
    if (stats->error == 0) return false;
    if (!stats->has_fraction)
        return snprintf(out, size, "round whole numbers, such as %s,", pt_float_text(stats->worst).text);
    if (2 * stats->vanished > stats->nonzero)
        return snprintf(out, size, "round %s of the %s numbers that are not zero to zero,",
                        pt_count_text(stats->vanished).text, pt_count_text(stats->nonzero).text);
    return range > 0 && range < LEAST_RANGE * (double)stats->error &&
           stats->count >= PT_MIN(column->width, ENOUGH_ROWS) &&
           snprintf(out, size, "hardly tell apart the numbers from %s to %s",
                    pt_float_text(stats->least).text, pt_float_text(stats->most).text);
}

pontis_error *pt_rounding_judge(const pt_rounding *rounding, const pt_column *column,
                                const pt_rounding_plan *plan, pt_blurred_columns *blurred) {
    const size_t positions = PT_MAX(column->width, 1);
    if (!column->float_type || plan->is_named ||
        (plan->first_position + positions) * sizeof(position_stats) > rounding->positions.size)
        return NULL;
    const position_stats *stats = (const position_stats *)rounding->positions.data + plan->first_position;
    char loss[120];
    size_t at = 0;
    while (at < positions && !describe_loss(&stats[at], column, loss, sizeof loss)) at++;
    if (at == positions) return NULL;
    if (!blurred->column) {
        blurred->column = column;
        blurred->plan = plan;
        snprintf(blurred->reason, sizeof blurred->reason, positions > 1 ? "%s at position %zu of" : "%s in",
                 loss, at);
    }
    char item[300];
    snprintf(item, sizeof item, ",%s=float32", column->name);
    const pt_buffer *listed = &blurred->exceptions; /* several types may have the name */
    return listed->size > MAX_EXCEPTIONS || (listed->size && strstr(listed->data, item))
               ? NULL
               : pt_buffer_printf(&blurred->exceptions, "%s", item);
}

pontis_error *pt_refuse_blurred(pt_blurred_columns *blurred, pontis_error *err) {
    const pt_column *column = blurred->column;
    if (!err && column) {
        const char *type = pt_float_type_names[column->float_type], *option = blurred->plan->option;
        err = PT_ERROR(PT_EMISMATCH,
                       "%s would %s the %s column %s: keep such columns as they are with --float_type %s%s, "
                       "or accept the rounding with --float_type %s,%s=%s",
                       type, blurred->reason, pt_entity_names[column->entity], column->name, option,
                       (const char *)blurred->exceptions.data, option, column->name, type);
    }
    pt_buffer_free(&blurred->exceptions);
    return err;
}
