/* Reads a feature of fixed width in two steps, locating and gathering, so that a client can put rows from
 * other shards or its cache in between. The request has been checked. */
#pragma once

#include "graph_engine/queries/query.h"

/* The first of the schema's columns that the request names. */
size_t pt_features_column(const pt_schema *schema, const pt_request *request);
/* Gives each row's address in the shard: NULL if its value is missing, or is another shard's. */
pontis_error *pt_features_locate(const pt_shard *shard, const pt_request *request, pt_buffer *scratch,
                                 const void **rows);
/* Fills a reply that pt_reply_begin_fixed() began, and overwrites the NULLs among `rows`. */
pontis_error *pt_features_gather(const pt_schema *schema, const pt_request *request, const void **rows,
                                 pt_reply *reply);
