/* Predicting the labels of whole graphs. */
#include "trainer/tasks/task.h"

const pt_learning_task pt_graph_task = {.options = "pooling"};
