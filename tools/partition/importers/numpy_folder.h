/* The arrays in the folder that --numpy names. */
#pragma once

#include "graph_engine/build/builder.h"
#include "tools/partition/settings.h"
#include "tools/partition/sources/npy.h"

/* The splits are in the order of pt_split. Each is a list of nodes, or a mask, whose `kind` is 'b'. */
enum {
    PT_NPY_EDGE_INDEX,
    PT_NPY_EDGE_WEIGHT,
    PT_NPY_X,
    PT_NPY_Y,
    PT_NPY_TRAIN,
    PT_NPY_ARRAYS = PT_NPY_TRAIN + 3
};

/* Checks their shapes, and notes which were found; edge_index gets a row for each edge. `per_node` is one of
 * those with a row for each node, or NULL. `arrays` are zeroed; close them in any case. */
pontis_error *pt_numpy_folder_open(const char *folder, pt_builder *builder, pt_npy arrays[PT_NPY_ARRAYS],
                                   const pt_npy **per_node);
