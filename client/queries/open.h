/* Opening one build. */
#pragma once

#include "client/core/graph.h"
#include "client/remote/replica_set.h"

/* Gives the build's own version. */
pontis_error *pt_open_build(const pontis_conf *conf, pt_wanted_graph wanted, pontis_graph **out);
/* Call it before using servers. gRPC hangs in a child that was forked after its first use, even on a new
 * channel. */
pontis_error *pt_claim_network(void);
