/* Shallow models, which are only a learned row for each node. Skip-gram with negative sampling trains them on
 * sentences of nodes (tasks/proximity.h), and they differ in those sentences. */
#include "trainer/models/architecture.h"

static const pt_named_value walk_defaults[] = {{"task", "unsupervised"}, {"num_epochs", "1"}, {0}};
static const pt_named_value line_defaults[] = {{"task", "unsupervised"}, {"batch_size", "16384"}, {0}};

/* Perozzi, Al-Rfou and Skiena, 2014: uniform walks. */
const pt_architecture pt_deepwalk = {.defaults = walk_defaults};
/* Grover and Leskovec, 2016: walks that remember their last step. */
const pt_architecture pt_node2vec = {.options = "p q", .defaults = walk_defaults};
/* Dong, Chawla and Swami, 2017, in the ++ form: walks that repeat a sequence of edge types. */
const pt_architecture pt_metapath2vec = {.options = "metapath", .defaults = walk_defaults};
/* Tang et al., 2015: single edges. */
const pt_architecture pt_line = {.defaults = line_defaults};
