/* Where a URL's name nodes speak HTTP. An hdfs:// URL has the RPC port or the name of a service, so that
 * comes from Hadoop's own configuration. */
#pragma once

#include "common/io/object_store/url.h"

#define PT_MAX_NAME_NODES 8

typedef struct {
    size_t count;
    const char *addresses[PT_MAX_NAME_NODES]; /* such as "http://host:9870"; all but one are on standby */
    bool is_guess;                            /* nothing said, so it is Hadoop's default port */
} pt_name_nodes;

pontis_error *pt_name_nodes_find(const pt_url *url, pt_arena *memory, pt_name_nodes *out);
