/* A shard as a service: it listens, loads, registers and answers. It listens and registers before it loads,
 * so that others can tell a loading server from an absent one. */
#pragma once

#include "common/net/registry/registry.h"
#include "graph_engine/server/handlers.h"

typedef struct {
    const char *data_dir;
    uint64_t shard_idx, shard_num;
    const char *zk_addr, *zk_path; /* both or neither */
    double connect_timeout, max_work_seconds, retire_after;
    bool mmap;
    pt_update_settings updates;
    pt_server_settings server;
} pt_service_settings;

/* graph_server's options, which fill a pt_service_settings. */
extern const pt_option pt_service_options[];

typedef struct {
    pt_manifest *manifest;
    pt_handler handler;
    pt_credentials credentials;
    pt_pool *pool;
    pt_rpc_server *server;
    pt_registry *registry; /* NULL without ZooKeeper */
    struct pt_watchdog *watchdog;
    _Atomic bool is_leaving;
} pt_service;

/* Does all that can go wrong quickly. The service then listens, and says that it is loading. Free *out even
 * after a failure. */
pontis_error *pt_service_open(const pt_service_settings *settings, pt_service **out);
/* Returns once the shard is loaded, served and registered as ready. */
pontis_error *pt_service_load(pt_service *service, const pt_service_settings *settings);
/* If a compacted build has replaced its own: deregisters, and serves on for as long as clients still read. */
void pt_service_retire(pt_service *service, const pt_service_settings *settings);
/* Deregisters, and finishes the calls under way. */
void pt_service_drain(pt_service *service);
/* Drains it first. */
void pt_service_free(pt_service *service);
