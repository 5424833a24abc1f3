/* Reads a condition, which is written as SQL's WHERE is. docs/guides/filters.md has the language. */
#pragma once

#include "client/core/comparison.h"
#include "client/core/options.h"

#define PT_MAX_CONDITION_BYTES 65536

/* Appends one clause to `words`. The options give the parameters. An error says where in the text it is. */
pontis_error *pt_condition_parse(const pt_manifest *manifest, pt_entity entity, const char *text,
                                 const pontis_options *options, pt_buffer *words);
