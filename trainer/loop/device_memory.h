/* Finding out what a step takes of a device's memory, and giving the rest to features. */
#pragma once

#include "trainer/tasks/context.h"

/* Before training: takes a step that is thrown away, so that too little memory shows at once, and fills what
 * the steps leave free with at most `cache_bytes` of features. On the CPU it does nothing. */
pontis_error *pt_plan_device_memory(pt_model *model, pt_context *context, uint64_t cache_bytes);
