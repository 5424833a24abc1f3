/* A private ZooKeeper, from Debian's jars. */
#pragma once

#include "tools/cluster/supervisor.h"

/* Starts one on a free loopback port, with its files in `folder`, and waits until it serves. */
pontis_error *pt_zookeeper_start(pt_supervisor *supervisor, const char *folder, double seconds,
                                 const char **address);
