/* Sets of names, each numbered on first sight and again when the set is sorted. Zeroed is empty. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"

#define PT_NO_NAME UINT32_MAX

/* Text that is not owned, and need not end in NUL. */
typedef struct {
    const char *text;
    size_t length;
} pt_string_view;

typedef struct {
    uint32_t count;
    pt_buffer spans;
    uint32_t *slots; /* a number plus 1, or 0 */
    size_t slot_count;
    pt_arena texts;
} pt_names;

pt_string_view pt_string_view_of(const char *text);
/* Whether it is `word`, in any letter case. */
bool pt_string_view_is(pt_string_view span, const char *word);
/* Refuses what is not UTF-8 without NUL. `what` reads like "the id". */
pontis_error *pt_require_text(pt_string_view span, const char *what);

/* In quotes for a message: cut short, and with odd bytes escaped. */
typedef struct {
    char text[200];
} pt_shown;

pt_shown pt_show(pt_string_view span);

uint32_t pt_names_find(const pt_names *names, pt_string_view name);
/* The name is copied, and must be text. */
pontis_error *pt_names_add(pt_names *names, pt_string_view name, uint32_t *number);
/* This one's text ends in NUL. */
pt_string_view pt_names_at(const pt_names *names, uint32_t number);
/* By value if all are numbers, otherwise by their bytes. */
void pt_names_sort(pt_names *names);
void pt_names_free(pt_names *names);
