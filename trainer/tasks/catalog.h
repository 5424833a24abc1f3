/* The architectures and tasks by name, as --model and --task give them. */
#pragma once

#include "common/base/catalog.h"
#include "trainer/tasks/task.h"

typedef struct {
    pt_catalog_entry entry;
    const pt_architecture *architecture;
    const pt_learning_task *only_task; /* of a model that learns no other */
} pt_named_architecture;

typedef struct {
    pt_catalog_entry entry;
    const pt_learning_task *task;
} pt_named_task;

extern const pt_catalog pt_models, pt_tasks;

/* For --help: `opening`, the models and tasks, and the defaults that each has of its own. Without memory it
 * gives `opening` alone. */
const char *pt_trainer_usage(pt_buffer *text, const char *opening);
