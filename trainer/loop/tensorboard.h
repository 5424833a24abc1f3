/* The bytes of a TensorBoard event file: TFRecords, each of which holds a tensorflow.Event. */
#pragma once

#include "common/base/buffer.h"
#include "trainer/loop/scalars.h"

/* Each appends one record. `time` is in seconds since 1970. A file opens with its version. */
pontis_error *pt_tensorboard_version(double time, pt_buffer *out);
pontis_error *pt_tensorboard_scalars(double time, uint64_t step, const pt_scalar *values, size_t count,
                                     pt_buffer *out);
