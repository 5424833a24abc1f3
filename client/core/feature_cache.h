/* Rows of node features that came from servers, up to a cap. A row is let in when it is fetched for the
 * second time, which favours the nodes that many batches reach and leaves out a single sweep. It then stays,
 * and never moves, so batches can read it in place. Threads: any. */
#pragma once

#include "common/base/error.h"

typedef struct pt_feature_cache pt_feature_cache;

/* Columns are numbered below `columns`. Free *out even after a failure. */
pontis_error *pt_feature_cache_new(size_t max_bytes, size_t columns, pt_feature_cache **out);
/* Gives it one more user, who frees it. */
pt_feature_cache *pt_feature_cache_share(pt_feature_cache *cache);
void pt_feature_cache_free(pt_feature_cache *cache);

/* Gives each node's row, or NULL. */
void pt_feature_cache_find(pt_feature_cache *cache, size_t column, const uint64_t *nodes, size_t count,
                           const void **rows);
/* Copies those of the rows that it lets in. One may be NULL. */
void pt_feature_cache_offer(pt_feature_cache *cache, size_t column, size_t row_bytes, const uint64_t *nodes,
                            size_t count, const void *const *rows);
