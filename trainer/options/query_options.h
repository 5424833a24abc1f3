/* Options of the public API from a table, rather than one at a time. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/buffer.h"
#include "trainer/options/settings.h"

/* Free *out even after a failure. */
pontis_error *pt_options_from(const pt_named_value *values, pontis_options **out);
/* Appends a name to a list for "node_types" or "edge_types", with its commas and backslashes escaped. */
pontis_error *pt_type_list_add(pt_buffer *list, const char *name);
/* Sets that option to one type. */
pontis_error *pt_options_set_type(pontis_options *options, const pontis_graph *graph, pontis_entity entity,
                                  uint32_t type);
