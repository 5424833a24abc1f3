/* Text formats of graphs that are not tables, and are refused by name. */
#pragma once

#include "graph_engine/build/names.h"

/* What a file that opens with this line is, and a way to convert it; NULL if it may be a table. */
const char *pt_graph_language(pt_string_view line);
