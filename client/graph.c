#include "client/graph.h"

#include <stdlib.h>
#include <unistd.h>

static pontis_error *open_shards(pontis_graph *graph, const pontis_conf *conf) {
    if (conf->data_dir) {
        graph->shard_count = 1;
        pontis_error *err = pt_manifest_load(conf->data_dir, &graph->manifest);
        return err ? err
                   : pt_shard_load(conf->data_dir, graph->manifest, 0, 1, conf->mmap, graph->pool,
                                   &graph->local);
    }
    pt_roster *roster = NULL;
    pontis_error *err = pt_roster_open(conf, &roster, &graph->manifest);
    if (err) return err;
    graph->remote = (pt_remote){roster, graph->manifest, conf->call_timeout, conf->chunk_bytes};
    graph->shard_count = pt_roster_shards(roster);
    return NULL;
}

pontis_error *pontis_graph_open(const pontis_conf *conf, pontis_graph **out) {
    *out = NULL;
    if (!conf || !!conf->data_dir + (conf->zk_addr || conf->zk_path) + !!conf->servers != 1)
        return PT_ERROR(PT_EINVAL,
                        "name the graph in one way: data_dir, or zk_addr with zk_path, or servers");
    if (conf->mmap && !conf->data_dir) return PT_ERROR(PT_EINVAL, "mmap goes with data_dir");
    pontis_graph *graph = calloc(1, sizeof *graph);
    if (!graph) return pt_out_of_memory();
    graph->opener = getpid();
    pontis_error *err = pt_pool_new(conf->threads, &graph->pool);
    if (!err) err = open_shards(graph, conf);
    if (err)
        pontis_graph_close(graph);
    else
        *out = graph;
    return err;
}

void pontis_graph_close(pontis_graph *graph) {
    if (!graph || graph->opener != getpid())
        return; /* a child would wait for threads that it does not have */
    pt_pool_free(graph->pool);
    pt_roster_close(graph->remote.roster);
    pt_shard_free(graph->local);
    pt_manifest_free(graph->manifest);
    free(graph);
}

pontis_error *pt_graph_check(const pontis_graph *graph) {
    if (!graph) return PT_ERROR(PT_EINVAL, "the graph is NULL");
    if (graph->opener == getpid()) return NULL;
    return PT_ERROR(
        PT_EINVAL,
        "the graph was opened before fork(): start the child with exec or spawn, and open it there");
}
