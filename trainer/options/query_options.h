/* Options of the public API from a table, rather than one at a time. */
#pragma once

#include <pontis/pontis.h>

#include "client/core/selection.h"
#include "trainer/options/settings.h"

/* Free *out even after a failure. */
pontis_error *pt_options_from(const pt_named_value *values, pontis_options **out);
/* Sets that option to one type. */
pontis_error *pt_options_set_type(pontis_options *options, const pontis_graph *graph, pontis_entity entity,
                                  uint32_t type);
