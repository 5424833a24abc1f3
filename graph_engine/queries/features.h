/* Reads a feature of fixed width in two steps, locating and gathering, so that a client can put rows from
 * other shards or its cache in between. The request has been checked. */
#pragma once

#include "graph_engine/queries/query.h"

/* The first of the schema's columns that the request names. */
size_t pt_features_column(const pt_schema *schema, const pt_request *request);
/* That of the values in a shard's reply, and at the addresses below. */
pt_float_type pt_features_float_type(const pt_schema *schema, const pt_request *request);
/* The same shape with float32 values, as a client gives them. */
pt_shape pt_features_widened_shape(pt_shape shape, pt_float_type type);
/* What a missing row of a matrix holds: nothing that could pass for a value. */
pontis_error *pt_make_blank_row(const pt_column *column, uint64_t width, pt_buffer *blank);
/* Gives each row's address in the shard: NULL if its value is missing, or is another shard's. */
pontis_error *pt_features_locate(const pt_shard *shard, const pt_request *request, pt_buffer *scratch,
                                 const void **rows);
/* Fills `count` rows from `first` on of a reply that pt_reply_begin_fixed() began, and overwrites the NULLs
 * among `rows`. Floats become float32 on the way. */
pontis_error *pt_features_gather(const pt_schema *schema, const pt_request *request, size_t first,
                                 size_t count, const void **rows, pt_reply *reply);
/* Makes the floats of a shard's whole reply float32. */
pontis_error *pt_features_widen(const pt_schema *schema, const pt_request *request, pt_reply *reply);
