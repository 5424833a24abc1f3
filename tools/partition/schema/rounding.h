/* --float_type: which columns are stored in 16 bits, and whether their values survive that.
 *
 * A value that is too large is refused where it stands. Whether rounding blurs a column shows only in all its
 * values together, so each thread keeps statistics as it rounds, and they are judged at the end. Each
 * position of a vector counts by itself, since it may have its own unit. */
#pragma once

#include "common/base/buffer.h"
#include "graph_engine/format/schema.h"

/* How one column is rounded. */
typedef struct {
    const char *option;    /* the value of --float_type */
    bool is_named;         /* by that option, which so accepts whatever rounding does to it */
    size_t first_position; /* among the statistics */
} pt_rounding_plan;

/* One thread's. Zeroed is empty. */
typedef struct {
    pt_buffer positions;
    pt_buffer halves, widened; /* of the last cell */
} pt_rounding;

/* `option` may be NULL. Sets the column's float type, and takes its positions from *position_count. */
pt_rounding_plan pt_rounding_plan_column(const char *option, pt_column *column, size_t *position_count);
/* Refuses a malformed option, and unless `schema` is NULL, a name in it that is no feature of floats. */
pontis_error *pt_float_type_option_check(const char *option, const pt_schema *schema);

/* Leaves a cell's finite values in rounding->halves. */
pontis_error *pt_round_cell(pt_rounding *rounding, const pt_column *column, const pt_rounding_plan *plan,
                            const float *values, size_t count);
/* Leaves `part` empty. */
pontis_error *pt_rounding_merge(pt_rounding *rounding, pt_rounding *part);
void pt_rounding_free(pt_rounding *rounding);

/* The columns that rounding has blurred. Zeroed is empty. */
typedef struct {
    const pt_rounding_plan *plan; /* of the first */
    const pt_column *column;
    char reason[160];
    pt_buffer exceptions; /* ",NAME=float32" for each */
} pt_blurred_columns;

pontis_error *pt_rounding_judge(const pt_rounding *rounding, const pt_column *column,
                                const pt_rounding_plan *plan, pt_blurred_columns *blurred);
/* Takes `err`, and frees the list. Fails too if that had any column. */
pontis_error *pt_refuse_blurred(pt_blurred_columns *blurred, pontis_error *err);
