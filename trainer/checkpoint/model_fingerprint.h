/* What tells a saved model from every other, so that an export can say which it is of. */
#pragma once

#include "trainer/checkpoint/index.h"
#include "trainer/checkpoint/model_file.h"

/* Never 0. */
uint64_t pt_model_fingerprint(const pt_model_file *file, const pt_checkpoint_index *index);
/* Of the model in a folder, with its epoch; 0 if it has none. */
pontis_error *pt_model_fingerprint_read(const char *folder, uint64_t *out, uint64_t *epoch);
