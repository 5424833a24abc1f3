/* The bytes of a text file in order, unpacked if it is gzip. */
#pragma once

#include "common/error.h"

typedef struct pt_text_file pt_text_file;

/* The path is kept. */
pontis_error *pt_text_file_open(const char *path, pt_text_file **out);
/* Fewer than `room` bytes mean that the file has ended. */
pontis_error *pt_text_file_read(pt_text_file *file, char *into, size_t room, size_t *got);
/* These two count bytes as they are stored. */
uint64_t pt_text_file_size(const pt_text_file *file);
uint64_t pt_text_file_position(const pt_text_file *file);
void pt_text_file_close(pt_text_file *file);
