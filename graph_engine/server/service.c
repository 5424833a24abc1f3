#include "graph_engine/server/service.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "graph_engine/server/rollout.h"
#include "graph_engine/server/watchdog.h"
#include "graph_engine/server/wire.h"

#define SECONDS_BETWEEN_LOOKS 0.05
#define BRIEF_REQUEST_BYTES (16 << 10)
#define MEMBER(name) offsetof(pt_service_settings, name)

const pt_option pt_service_options[] = {
    {"data_dir", PT_OPTION_TEXT, MEMBER(data_dir), "DIR", .help = "The folder that graph_partition wrote."},
    {"shard_idx", PT_OPTION_COUNT, MEMBER(shard_idx), "I", .initial = "0",
     .help = "The shard to serve, from 0."},
    {"shard_num", PT_OPTION_COUNT, MEMBER(shard_num), "N", .initial = "1", .least = 1,
     .help = "How many shards there are."},
    {"mmap", PT_OPTION_FLAG, MEMBER(mmap),
     .help = "Map the files instead of reading them, for a shard larger than memory. Nothing may then write "
             "to them."},
    {"zk_addr", PT_OPTION_TEXT, MEMBER(zk_addr), "HOST:PORT,...", .help = "Register in this ZooKeeper."},
    {"zk_path", PT_OPTION_TEXT, MEMBER(zk_path), "/PATH", .help = "Where to register; made if it is absent."},
    {"connect_timeout", PT_OPTION_REAL, MEMBER(connect_timeout), "SECONDS", .initial = "20", .least = 0.001,
     .most = 1e6, .help = "How long to wait for ZooKeeper at the start."},
    {"max_work_seconds", PT_OPTION_REAL, MEMBER(max_work_seconds), "SECONDS", .initial = "1", .least = 0.001,
     .most = 1e6, .help = "The CPU time that one call may take."},
    {"retire_after", PT_OPTION_REAL, MEMBER(retire_after), "SECONDS", .initial = "10", .most = 1e6,
     .help =
         "Told to stop after a compacted build has replaced its own, it serves on until no query has come "
         "for this long."},
    PT_UPDATE_OPTIONS(MEMBER(updates)),
    PT_SERVER_OPTIONS(MEMBER(server), "64M", "32M", "1G"),
    {0},
};

static pontis_error *announce(pt_service *service, bool has_failed, double timeout) {
    if (!service->registry) return NULL;
    const pt_handler *own = &service->handler;
    pt_registration entry = {.is_ready = own->shard && !has_failed,
                             .has_failed = has_failed,
                             .shard_idx = own->shard_idx,
                             .shard_num = own->shard_num,
                             .fingerprint = service->manifest->fingerprint,
                             .built_at = service->manifest->built_at,
                             .lineage = service->manifest->origin.lineage,
                             .build_version = service->manifest->origin.version};
    snprintf(entry.address, sizeof entry.address, "%s", pt_rpc_server_address(service->server));
    char text[PT_MAX_ENTRY];
    pontis_error *err = pt_registration_write(&entry, text);
    return err ? err : pt_registry_publish(service->registry, text, timeout);
}

static pontis_error *start_listening(pt_service *service, const pt_service_settings *settings) {
    pontis_error *err = pt_pool_new(settings->server.threads, &service->pool);
    if (err) return err;
    service->handler =
        (pt_handler){.manifest = service->manifest,
                     .shard_idx = (uint32_t)settings->shard_idx,
                     .shard_num = (uint32_t)settings->shard_num,
                     .started_at = pt_wall_micros(),
                     .max_request_bytes = settings->server.max_request_bytes,
                     .max_reply_bytes = settings->server.max_reply_bytes,
                     .max_work_seconds = settings->max_work_seconds,
                     .memories = calloc(1 + pt_pool_threads(service->pool), sizeof(pt_handler_memory))};
    if (!service->handler.memories) return pt_out_of_memory();
    const pt_rpc_service methods = {.methods = &pontis__graph__descriptor,
                                    .handle = pt_handle_call,
                                    .context = &service->handler,
                                    .pool = service->pool,
                                    .quick_method = "Describe",
                                    /* A mapped shard may have to wait for the disk. */
                                    .brief_request_bytes = settings->mmap ? 0 : BRIEF_REQUEST_BYTES};
    return pt_rpc_server_start(&settings->server, &service->credentials, &methods, &service->server);
}

pontis_error *pt_service_open(const pt_service_settings *settings, pt_service **out) {
    pt_service *service = *out = calloc(1, sizeof *service);
    if (!service) return pt_out_of_memory();
    pontis_error *err = pt_credentials_load(&settings->server.security, PT_AS_SERVER, &service->credentials);
    if (!err) err = pt_manifest_load(settings->data_dir, &service->manifest);
    if (!err) err = pt_shard_check_place(service->manifest, settings->shard_idx, settings->shard_num);
    if (!err) err = start_listening(service, settings);
    if (!err && (settings->zk_addr || settings->zk_path))
        err = pt_registry_open(settings->zk_addr, settings->zk_path, &service->credentials, PT_REGISTRY_ROLE,
                               false, pt_rollout_edit_note, &service->registry);
    return err;
}

/* With no memory for the newest version, it still serves the jobs that read an older one. */
static pontis_error *catch_up(const pt_shard *shard, double timeout) {
    uint64_t version = PT_NEWEST;
    pontis_error *err = pt_shard_reach(shard, timeout, &version);
    if (err && err->code == PT_ELIMIT) pt_log(PT_LOG_ERROR, "%s", err->message);
    if (!err && version) pt_log(PT_LOG_INFO, "the graph is at version %" PRIu64, version);
    err = pt_error_ignore(err, PT_ELIMIT);
    return err ? err : pt_follower_start(shard->follower);
}

static pontis_error *load_shard(pt_service *service, const pt_service_settings *settings) {
    const double started = pt_now();
    pt_shard *shard = NULL;
    pontis_error *err =
        pt_shard_load(settings->data_dir, service->manifest, service->handler.shard_idx,
                      service->handler.shard_num, settings->mmap, &settings->updates, service->pool, &shard);
    if (!err) err = catch_up(shard, settings->connect_timeout);
    if (err) {
        pt_shard_free(shard);
        return err;
    }
    service->handler.shard = shard;
    pt_rpc_server_set_state(service->server, PT_SERVER_SERVING);
    pt_log(PT_LOG_INFO, "%s shard %u of %u of build %016" PRIx64 ": %s in %s",
           settings->mmap ? "mapped" : "loaded", shard->index, shard->count, service->manifest->fingerprint,
           pt_bytes_text(shard->bytes).text, pt_seconds_text(pt_now() - started).text);
    return NULL;
}

/* It stays listed, so that `status` can say why. ZooKeeper gets the entry when it can. */
static void declare_failure(void *context) {
    pt_service *service = context;
    if (service->is_leaving) return;
    pt_rpc_server_set_state(service->server, PT_SERVER_FAILED);
    pt_error_free(announce(service, true, 0));
}

pontis_error *pt_service_load(pt_service *service, const pt_service_settings *settings) {
    pontis_error *err = announce(service, false, settings->connect_timeout);
    if (!err) err = load_shard(service, settings);
    if (err) return err;
    /* ZooKeeper was there before the load, and gets the entry once it is back. */
    err = pt_error_ignore(announce(service, false, settings->connect_timeout), PT_ETIMEOUT);
    const pt_watchdog_settings watched = {service->handler.shard, settings->zk_addr, settings->zk_path,
                                          &service->credentials,  declare_failure,   service};
    return err ? err : pt_watchdog_start(&watched, &service->watchdog);
}

static void leave(pt_service *service) {
    service->is_leaving = true;
    pt_rpc_server_set_state(service->server, PT_SERVER_DRAINING);
    pt_registry_leave(service->registry);
}

/* Clients use a server that is off the list only if the shard has no other. */
void pt_service_retire(pt_service *service, const pt_service_settings *settings) {
    if (!pt_watchdog_is_replaced(service->watchdog)) return;
    leave(service);
    pt_log(PT_LOG_INFO, "serving on until no query has come for %g s (retire_after)", settings->retire_after);
    while (pt_now() < service->handler.last_query_at + settings->retire_after)
        pt_sleep(SECONDS_BETWEEN_LOOKS);
}

void pt_service_drain(pt_service *service) {
    leave(service);
    pt_rpc_server_drain(service->server);
}

void pt_service_free(pt_service *service) {
    if (!service) return;
    pt_service_drain(service);
    pt_watchdog_stop(service->watchdog);
    pt_registry_close(service->registry);
    pt_rpc_server_free(service->server);
    pt_handler_memory *memories = service->handler.memories;
    for (size_t i = 0; memories && i <= pt_pool_threads(service->pool); i++)
        pt_handler_memory_free(&memories[i]);
    pt_pool_free(service->pool);
    free(memories);
    pt_shard_free(service->handler.shard);
    pt_manifest_free(service->manifest);
    pt_credentials_free(&service->credentials);
    free(service);
}
