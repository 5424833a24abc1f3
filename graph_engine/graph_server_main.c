/* graph_server: serves one shard until a signal stops it, and then finishes the calls under way. */

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/cli/program.h"
#include "common/net/monitor/monitor.h"
#include "graph_engine/server/service.h"

#define SECONDS_BETWEEN_CHECKS 0.2 /* a signal cuts the sleep short */

static const char usage[] =
    "Usage: graph_server --data_dir DIR --shard_idx I --shard_num N [--zk_addr HOST:PORT --zk_path /PATH]\n"
    "\n"
    "Loads one shard of a graph and serves it until interrupted. Shard I has each partition p with\n"
    "p % N == I. Start it several times for replicas. Once it is ready it prints \"serving HOST:PORT\".\n";

static void add_update_metrics(pt_follower_state state, pt_exposition *metrics) {
    pt_exposition_gauge(metrics, "pontis_graph_version", "", (double)state.version,
                        "The newest version that it has applied.");
    pt_exposition_gauge(metrics, "pontis_update_lag_versions", "", (double)(state.log_end - state.version),
                        "The versions that it has heard of and not applied.");
    pt_exposition_gauge(metrics, "pontis_update_lag_seconds", "", state.lag_seconds,
                        "Since it last knew that it had the newest version; 0 if it has.");
    pt_exposition_gauge(metrics, "pontis_update_log_reachable", "", !state.is_log_away,
                        "1 while the update log answers.");
    pt_exposition_counter(metrics, "pontis_updates_rejected_total", (double)state.rejected,
                          "The records since its build that were rejected.");
    pt_exposition_gauge(metrics, "pontis_update_memory_bytes", "", (double)state.bytes,
                        "What the updates since its build take.");
    pt_exposition_gauge(metrics, "pontis_update_memory_limit_bytes", "", (double)state.max_bytes,
                        "The most that they may take.");
    pt_exposition_gauge(metrics, "pontis_compaction_due", "", state.is_compaction_due,
                        "1 if it is time for graph_partition --compact.");
}

static void add_metrics(void *context, pt_exposition *metrics) {
    const pt_service *service = context;
    const pt_shard *shard = service->handler.shard;
    char labels[128];
    snprintf(labels, sizeof labels, "{fingerprint=\"%016" PRIx64 "\",shard_idx=\"%u\",shard_num=\"%u\"}",
             service->manifest->fingerprint, service->handler.shard_idx, service->handler.shard_num);
    pt_exposition_gauge(metrics, "pontis_graph_info", labels, 1, "What it serves.");
    pt_exposition_gauge(metrics, "pontis_graph_bytes", "", shard ? (double)shard->bytes : 0,
                        "The partition files that it has loaded.");
    if (shard) add_update_metrics(pt_follower_state_of(shard->follower), metrics);
    if (service->registry) pt_exposition_zookeeper(metrics, pt_registry_is_connected(service->registry));
}

static pontis_error *serve_until_stopped(pt_service *service, const pt_service_settings *settings) {
    pontis_error *err = pt_service_load(service, settings);
    if (err) return pt_stop_as_success(err);
    printf("serving %s\n", pt_rpc_server_address(service->server));
    fflush(stdout);
    while (!pt_stop_signal()) pt_sleep(SECONDS_BETWEEN_CHECKS);
    pt_service_retire(service, settings);
    return NULL;
}

static pontis_error *serve(pt_program *program, void *context) {
    const pt_service_settings *settings = context;
    if (!settings->data_dir) return PT_ERROR(PT_EINVAL, "--data_dir is required");
    if (settings->shard_num > 1 && !pt_options_given(program->tables[0], "shard_idx"))
        return PT_ERROR(PT_EINVAL, "with several shards, --shard_idx must say which one to serve");
    pt_service *service = NULL;
    pt_monitor *monitor = NULL;
    pontis_error *err = pt_service_open(settings, &service);
    if (!err)
        err = pt_monitor_start(settings->server.http_listen, service->server, add_metrics, service, &monitor);
    if (!err) err = serve_until_stopped(service, settings);
    if (service) pt_service_drain(service);
    if (!err) pt_log(PT_LOG_INFO, "served %" PRIu64 " queries", service->handler.queries_served);
    pt_monitor_stop(monitor);
    pt_service_free(service);
    return err;
}

int main(int argc, char **argv) {
    pt_service_settings settings = {0};
    pt_options options = {.table = pt_service_options, .values = &settings};
    pt_program program = {.name = "graph_server", .usage = usage, .tables = {&options}, .catches_stop = true};
    return pt_program_main(&program, argc, argv, serve, &settings);
}
