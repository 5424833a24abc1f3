/* Sets of names, such as types or classes. A name is numbered when it is first seen, and again when the set
 * is sorted. Zeroed is empty. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"
#include "common/base/text.h"

#define PT_NO_NAME UINT32_MAX

typedef struct {
    uint32_t count;
    pt_buffer views;
    uint32_t *slots; /* a number plus 1, or 0 */
    size_t slot_count;
    pt_arena texts;
} pt_names;

uint32_t pt_names_find(const pt_names *names, pt_string_view name);
/* The name is copied, and must be text. */
pontis_error *pt_names_add(pt_names *names, pt_string_view name, uint32_t *number);
static inline pontis_error *pt_names_insert(pt_names *names, pt_string_view name) {
    return pt_names_add(names, name, &(uint32_t){0});
}
/* This one's text ends in NUL. */
pt_string_view pt_names_at(const pt_names *names, uint32_t number);
/* By value if all are numbers, otherwise by their bytes. */
void pt_names_sort(pt_names *names);
void pt_names_free(pt_names *names);
