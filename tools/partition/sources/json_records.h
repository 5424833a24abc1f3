/* The records of a JSON file of any size, one at a time. */
#pragma once

#include "tools/partition/sources/json_tree.h"

/* Records are the objects at the top, those in a list at the top, and those in the lists "nodes" and "edges"
 * of an object at the top. That object follows them, with these lists empty. `encoding` may be NULL. */
pontis_error *pt_json_read_records(const pt_input_file *file, const char *encoding, pt_record_sink sink);
