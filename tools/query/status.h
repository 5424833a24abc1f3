/* status: a record for each server, and for each shard that has none. It opens no graph, so it works on a
 * cluster that is not whole. */
#pragma once

#include "client/core/conf.h"
#include "tools/query/output.h"

/* After printing, it fails unless some build has a server for every shard. */
pontis_error *pt_print_status(const pontis_conf *conf, pt_layout layout);
