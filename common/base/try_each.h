/* A parallel loop whose steps can fail. */
#pragma once

#include "common/base/pool.h"

/* Like pt_parallel_for(). No step starts after a failure or a stop signal, and the error is that of the
 * lowest index, so it does not depend on the threads. */
pontis_error *pt_try_each(pt_pool *pool, size_t count,
                          pontis_error *(*step)(void *context, size_t index, size_t lane), void *context);
