/* A request to graph_predictor, as far as it can be read without a model. docs/reference/serving-api.md has
 * the format. */
#pragma once

#include <pontis/pontis.h>

#include "common/base/arena.h"
#include "common/base/text.h"
#include "common/json/json.h"

#define PT_MAX_REQUEST_IDS 4096       /* or pairs */
#define PT_MAX_RECOMMENDATIONS 100000 /* in one reply */

typedef enum { PT_EMBED, PT_PREDICT, PT_RECOMMEND, PT_ENDPOINTS } pt_endpoint;

extern const char *const pt_endpoint_paths[PT_ENDPOINTS + 1];

/* Zeroed is empty. */
typedef struct {
    pt_endpoint endpoint;
    pt_text_list ids;      /* with pairs, the two ends of each in turn */
    yajl_val pairs;        /* NULL, or a list of lists and objects */
    yajl_val nodes, edges; /* NULL, or lists that are not empty */
    const char *fanouts, *node_type, *edge_type;
    bool has_time;
    int64_t time;

    uint64_t count;
    pt_text_list exclude;
    bool heads, include_known;
    const char *where;
    pontis_options *condition; /* that and its parameters, or NULL */

    yajl_val tree;
    pt_arena memory;
} pt_serving_request;

/* A NUL follows the body. PT_ELIMIT if it asks for too much. Free *out even after a failure. */
pontis_error *pt_serving_request_read(pt_endpoint endpoint, pt_string_view body, pt_serving_request *out);
void pt_serving_request_free(pt_serving_request *request);
