/* Opens a graph: loads it here, or finds its servers, or hosts one shard and finds the others. */
#include "client/queries/open.h"

#include <stdatomic.h>
#include <unistd.h>

#include "client/queries/overlay_route.h"

static pontis_error *check_build(const char *folder, const pt_manifest *manifest, pt_wanted_graph wanted) {
    if (!wanted.one_build || manifest->fingerprint == wanted.fingerprint) return NULL;
    return PT_ERROR(PT_EMISMATCH, "%s has build %016" PRIx64 " of the graph, and %016" PRIx64 " is wanted",
                    folder, manifest->fingerprint, wanted.fingerprint);
}

static pontis_error *start_service(pontis_graph *graph, const pontis_conf *conf) {
    pt_service_settings settings = {.data_dir = conf->data_dir,
                                    .zk_addr = conf->zk_addr,
                                    .zk_path = conf->zk_path,
                                    .mmap = conf->mmap,
                                    .server = {.advertise = conf->advertise, .security = conf->security}};
    pt_options defaults = {.table = pt_service_options, .values = &settings};
    pontis_error *err = pt_options_set_defaults(&defaults);
    settings.updates = conf->updates;
    settings.shard_idx = conf->shard_idx;
    settings.shard_num = conf->shard_num;
    settings.connect_timeout = conf->connect_timeout;
    settings.server.threads = conf->threads;
    if (conf->listen) settings.server.listen = conf->listen;
    if (!err) err = pt_service_open(&settings, &graph->service);
    if (!err) err = pt_service_load(graph->service, &settings);
    pt_options_free(&defaults);
    return err;
}

static pontis_error *find_servers(pontis_graph *graph, const pontis_conf *conf, pt_wanted_graph wanted) {
    pontis_error *err = pt_replica_set_open(conf, wanted, &graph->replica_set, &graph->manifest);
    if (err) return err;
    graph->shard_count = pt_replica_set_shards(graph->replica_set);
    graph->cache_bytes = conf->feature_cache;
    graph->chunk_bytes = conf->chunk_bytes;
    if (!conf->feature_cache) return NULL;
    return pt_feature_cache_new(conf->feature_cache, graph->manifest->schema.column_count, &graph->cache);
}

/* The other shards must then be of the same build and shard count. */
static pontis_error *host_shard(pontis_graph *graph, const pontis_conf *conf) {
    pontis_error *err = start_service(graph, conf);
    if (err) return err;
    graph->hosted = graph->service->handler.shard;
    const pt_wanted_graph wanted = {
        .one_build = true, .fingerprint = graph->manifest->fingerprint, .shard_num = graph->hosted->count};
    /* The folder may have been replaced since its manifest was read. */
    err = check_build(conf->data_dir, graph->hosted->manifest, wanted);
    return err ? err : find_servers(graph, conf, wanted);
}

static pontis_error *open_shards(pontis_graph *graph, const pontis_conf *conf, pt_wanted_graph wanted) {
    if (!conf->data_dir) return find_servers(graph, conf, wanted);
    pontis_error *err = pt_manifest_load(conf->data_dir, &graph->manifest);
    if (!err) err = check_build(conf->data_dir, graph->manifest, wanted);
    if (err) return err;
    if (conf->host_shard) return host_shard(graph, conf);
    graph->shard_count = 1;
    return pt_shard_load(conf->data_dir, graph->manifest, 0, 1, conf->mmap, &conf->updates, graph->pool,
                         &graph->local);
}

pontis_error *pt_claim_network(void) {
    static _Atomic pid_t user;
    pid_t first = 0;
    if (atomic_compare_exchange_strong(&user, &first, getpid()) || first == getpid()) return NULL;
    return PT_ERROR(PT_EINVAL, "the parent process used servers before fork(), so this one cannot: "
                               "start it with exec or spawn");
}

/* A thread that waits for a server leaves its CPU idle. So where all CPUs may be used, there is one to spare.
 */
static size_t pool_size(const pontis_conf *conf) {
    const bool has_servers = !conf->data_dir || conf->host_shard;
    const size_t cpus = pt_cpu_count();
    return has_servers && (!conf->threads || conf->threads == cpus) ? cpus + 1 : conf->threads;
}

/* A later build is looked for in the same folder, wherever the process has gone by then. */
static pontis_error *keep_conf(const pontis_conf *conf, pontis_conf **out) {
    pontis_error *err = pontis_conf_new(out);
    if (!err) err = pt_conf_copy(conf, *out);
    const pt_path folder = conf->data_dir ? pt_path_resolve(conf->data_dir) : pt_path_of("");
    return err || !*folder.text ? err : pontis_conf_set(*out, "data_dir", folder.text);
}

pontis_error *pt_open_build(const pontis_conf *conf, pt_wanted_graph wanted, pontis_graph **out) {
    *out = NULL;
    pontis_graph *graph = malloc(sizeof *graph);
    if (!graph) return pt_out_of_memory();
    *graph = (pontis_graph){.built = graph,
                            .users = 1,
                            .opener = getpid(),
                            .call_timeout = conf->call_timeout,
                            .state.lock = PTHREAD_MUTEX_INITIALIZER,
                            .classes.lock = PTHREAD_MUTEX_INITIALIZER};
    pontis_error *err = pt_pool_new(pool_size(conf), &graph->pool);
    if (!err) err = open_shards(graph, conf, wanted);
    if (!err) err = keep_conf(conf, &graph->state.conf);
    if (err)
        pontis_graph_close(graph);
    else
        *out = graph;
    return err;
}

pontis_error *pontis_graph_open(const pontis_conf *conf, pontis_graph **out) {
    *out = NULL;
    pontis_error *err = pt_conf_check(conf);
    if (!err && (!conf->data_dir || conf->host_shard)) err = pt_claim_network();
    if (err) return err;
    pt_wanted_graph wanted = {.one_build = conf->fingerprint != NULL};
    if (conf->fingerprint) wanted.fingerprint = strtoull(conf->fingerprint, NULL, 16);
    pontis_graph *built = NULL;
    err = pt_open_build(conf, wanted, &built);
    if (!err)
        err = pontis_graph_at(
            built, pt_options_given(&conf->options, "graph_version") ? conf->graph_version : PONTIS_NEWEST,
            out);
    pontis_graph_close(built);
    return err;
}

static void close_build(pontis_graph *graph) {
    pt_update_log_close(graph->state.log);
    pontis_conf_free(graph->state.conf);
    pt_pool_free(graph->pool);
    pt_replica_set_close(graph->replica_set);
    pt_service_free(graph->service);
    pt_shard_free(graph->local);
}

void pontis_graph_close(pontis_graph *graph) {
    /* A forked child would wait for threads that it does not have. */
    while (graph && graph->opener == getpid() && !--graph->users) {
        pontis_graph *held = graph->built != graph ? graph->built : graph->state.successor;
        if (graph->built == graph) close_build(graph);
        if (graph->overlay) held = graph->overlay->beneath;
        pt_overlay_free(graph->overlay);
        free(graph->classes.columns);
        pt_slab_free(&graph->classes.memory);
        pt_feature_cache_free(graph->cache);
        pt_manifest_free(graph->manifest);
        free(graph);
        graph = held;
    }
}
