/* A request's "where", which goes by the stored graph: which items meet it. */
#pragma once

#include "trainer/serving/call.h"

/* Those of one node type. Zeroed but for the type, nothing is known of them yet. */
typedef struct {
    uint32_t type;
    bool is_counted, is_listed;
    uint64_t count;
    pt_text_list ids;
} pt_wanted_items;

/* Gives up to `most` `nodes` of a type that meet the condition, if there is one. */
pontis_error *pt_list_items(pt_serving_call *call, uint32_t type, uint64_t most, pontis_result *out);
/* Sets their ids, in the request's memory, if they are at most so many. */
pontis_error *pt_wanted_items_list(pt_wanted_items *items, pt_serving_call *call, uint64_t most);
