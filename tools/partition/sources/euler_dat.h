/* Euler 1's binary partitions: blocks, each of a node and its out-edges. */
#pragma once

#include "tools/partition/sources/json_tree.h"

/* Gives each block as the record of Euler 1's JSON that it was made from. */
pontis_error *pt_euler_dat_read(const pt_input_file *file, pt_record_sink sink);
