/* What one model can recommend: a set of items for each node type that has been asked for, and the work of
 * keeping those up with a live graph. Their embeddings are an export's. */
#pragma once

#include "trainer/serving/item_set.h"
#include "trainer/serving/model_runner.h"

typedef struct pt_item_catalog pt_item_catalog;

/* Embeds the types that the model is for, and those that an `earlier` catalog, unless it is NULL, was asked
 * for. Release *out even after a failure. */
pontis_error *pt_item_catalog_new(pt_model_runner *runner, const pt_item_catalog *earlier,
                                  pt_item_catalog **out);
pt_item_catalog *pt_item_catalog_share(pt_item_catalog *catalog);
void pt_item_catalog_release(pt_item_catalog *catalog);

/* It is time for a new one: see pt_item_set_is_worn(). */
bool pt_item_catalog_is_worn(const pt_item_catalog *catalog);
/* Whether it has the sets for a request with this "node_type", which may be NULL. */
bool pt_item_catalog_has(const pt_item_catalog *catalog, const pontis_graph *graph, const char *node_type);

/* Such a model scores each candidate with its pair head, and has no sets. */
bool pt_ranks_by_head(const pt_model *model);
/* Whether a request that names no type gets nodes of this one. */
bool pt_is_recommended(const pt_item_catalog *catalog, uint32_t type);
/* The first call for a type orders its set. PT_EBUSY if that takes more than a moment. */
pontis_error *pt_item_catalog_get(pt_item_catalog *catalog, const pontis_graph *graph, uint32_t type,
                                  pt_item_set **out);

/* Each of these is for one thread, which calls it over and over. The first makes the sets that have been
 * ordered, and embeds all items again when that is due. The second embeds only the latest nodes. */
pontis_error *pt_item_catalog_refresh(pt_served_model *served);
pontis_error *pt_item_catalog_add_new(pt_served_model *served);
