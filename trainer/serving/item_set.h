/* The embeddings of the nodes of one type, to be searched. They are known by id, so a set outlasts a
 * compaction. Threads: any. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/text.h"
#include "trainer/search/vector_index.h"

typedef struct pt_item_set pt_item_set;

/* Free *out even after a failure. */
pontis_error *pt_item_set_new(size_t dim, pt_likeness likeness, pt_item_set **out);
void pt_item_set_free(pt_item_set *set);

/* Adds or replaces an item, unless it has that of a later version of the graph. */
pontis_error *pt_item_set_put(pt_item_set *set, const char *id, const float *row, uint64_t version);
/* Once all of a version's items have been put: removes those that it no longer has. */
void pt_item_set_complete(pt_item_set *set, uint64_t version);
/* No item is older than this. */
uint64_t pt_item_set_version(const pt_item_set *set);
/* Whether most of its memory is that of items which have been removed. */
bool pt_item_set_is_worn(const pt_item_set *set);
/* Does all that pt_vector_index_link() has to. It ends at a request to stop. */
pontis_error *pt_item_set_link(pt_item_set *set, pt_pool *pool);

typedef struct {
    const char *id; /* lasts as long as the set */
    float score;
} pt_scored_item;

/* Appends the best `count` that are not `hidden` to `items`, or all if there are fewer. `normal` is as in
 * pt_vector_query. Unless `among` is NULL, only those ids are looked at. */
pontis_error *pt_item_set_search(pt_item_set *set, const float *query, const float *normal, size_t count,
                                 pt_text_list hidden, const pt_text_list *among, pt_buffer *items);
