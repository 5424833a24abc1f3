#include "trainer/inputs/statistics.h"

#include <math.h>

#define MEMBER "statistics"

typedef struct {
    const char *name;
    size_t count;
    float *values;
} entry;

pontis_error *pt_statistics_get(pt_statistics *statistics, const char *name, size_t count, float **values,
                                bool *known) {
    const entry added = {pt_arena_strdup(&statistics->memory, name), count,
                         pt_arena_alloc(&statistics->memory, count, sizeof(float))};
    if (!added.name || !added.values) return pt_out_of_memory();
    yajl_val saved = pt_json_find(pt_json_find(statistics->saved, MEMBER), name);
    *values = added.values;
    *known = YAJL_IS_ARRAY(saved) && saved->u.array.len == count;
    for (size_t i = 0; *known && i < count; i++) {
        yajl_val item = saved->u.array.values[i];
        if (!YAJL_IS_DOUBLE(item) || !isfinite((float)YAJL_GET_DOUBLE(item)))
            return PT_ERROR(PT_EDATA, "the model's statistics of %s are damaged", name);
        added.values[i] = (float)YAJL_GET_DOUBLE(item);
    }
    return pt_buffer_append(&statistics->entries, &added, sizeof added);
}

bool pt_statistics_are_saved(const pt_statistics *statistics, const char *name) {
    return pt_json_find(pt_json_find(statistics->saved, MEMBER), name) != NULL;
}

void pt_statistics_write(const pt_statistics *statistics, pt_json_writer *json) {
    const entry *entries = statistics->entries.data;
    pt_json_begin_object(json, MEMBER);
    for (size_t e = 0; e < statistics->entries.size / sizeof *entries; e++) {
        pt_json_begin_array(json, entries[e].name);
        for (size_t i = 0; i < entries[e].count; i++) pt_json_double(json, NULL, entries[e].values[i]);
        pt_json_end_array(json);
    }
    pt_json_end_object(json);
}

void pt_statistics_free(pt_statistics *statistics) {
    pt_buffer_free(&statistics->entries);
    pt_arena_free(&statistics->memory);
}
