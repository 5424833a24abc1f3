/* Names and numbers in lines of text. A name stands as it is, unless it is empty, starts with a quote, or
 * holds a control character or the separator. Then it is a JSON string in which all of those are \u escapes,
 * so that lines and fields can always be split first. */
#pragma once

#include "common/io/file.h"

pontis_error *pt_field_append(pt_buffer *out, const char *name, char separator) PT_MUST_USE;
/* Ends a line with these numbers, each after a separator, and with the nine digits that read back as the same
 * float. */
pontis_error *pt_numbers_append(pt_buffer *out, const float *values, size_t count,
                                char separator) PT_MUST_USE;
/* Appends the name that a field stands for, and a NUL. */
pontis_error *pt_field_read(const char *field, size_t length, pt_buffer *out) PT_MUST_USE;

/* A mapped file, and a place in it. Zeroed is closed. */
typedef struct {
    pt_input *input;
    const char *next, *end;
    uint64_t number; /* of the line taken last */
} pt_lines;

pontis_error *pt_lines_open(const char *path, pt_lines *out);
/* Gives the next line without its end, or false if there is none. */
bool pt_lines_take(pt_lines *lines, const char **line, size_t *length);
void pt_lines_close(pt_lines *lines);

/* Points `starts` at each of the texts in `names`, which end in NULs. */
pontis_error *pt_fields_list(const pt_buffer *names, pt_buffer *starts) PT_MUST_USE;
