/* Numbers that are measured on the train split, and then belong to the model. Zeroed is empty. */
#pragma once

#include "common/base/arena.h"
#include "common/json/json.h"

typedef struct {
    yajl_val saved; /* the description of the model that is being continued, if any */
    pt_buffer entries;
    pt_arena memory;
} pt_statistics;

/* Gives room for `count` numbers, which are saved with the model. Unless *known, they are zero, and the
 * caller fills them in. The name is copied. */
pontis_error *pt_statistics_get(pt_statistics *statistics, const char *name, size_t count, float **values,
                                bool *known);
/* Whether the model that is being continued has them. */
bool pt_statistics_are_saved(const pt_statistics *statistics, const char *name);
void pt_statistics_write(const pt_statistics *statistics, pt_json_writer *json);
void pt_statistics_free(pt_statistics *statistics);
