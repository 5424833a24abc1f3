/* A shard as a service: it listens, loads, registers and answers. */
#pragma once

#include "graph_engine/shard.h"

typedef struct pt_service pt_service;

typedef struct {
    const char *data_dir;
    uint64_t shard_idx, shard_num;
    const char *listen, *advertise;
    const char *zk_addr, *zk_path; /* both or neither */
    double connect_timeout;
    size_t threads;
    bool mmap;
} pt_service_settings;

/* Returns once the shard is loaded, served and registered as ready. */
pontis_error *pt_service_start(const pt_service_settings *settings, pt_service **out);
/* For queries from this process, until the service stops. */
const pt_shard *pt_service_shard(const pt_service *service);
/* What clients dial. */
const char *pt_service_address(const pt_service *service);
/* Deregisters, finishes the calls under way and frees the service. Returns how many queries it answered. */
uint64_t pt_service_stop(pt_service *service);
