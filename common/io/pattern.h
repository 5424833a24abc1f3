/* Paths with * ? and [...], matched through file.h so that they work on any store. */
#pragma once

#include "common/io/file.h"

bool pt_is_pattern(const char *path);
/* Calls `visit` with each file or folder that matches, in the order of their names, until it fails. As in a
 * shell, only a dot matches a leading dot. */
pontis_error *pt_pattern_list(const char *pattern, pt_text_visitor *visit, void *context);
