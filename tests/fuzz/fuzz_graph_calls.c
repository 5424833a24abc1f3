/* An input is a byte that picks a method of graph_server, and then the request. With the byte's top bit it
 * goes to a plain graph, and else to one with types, weights, times and features. Each server is shard 0
 * of 2, and its graph has had two updates. */
#include "graph_engine/server/service.h"
#include "graph_engine/updates/update_log.h"
#include "tests/fuzz/calls.h"

#define NODES 240
#define MAX_REQUEST (16 << 10)
#define MAX_REPLY (64 << 10)
#define FRAMING 128
#define TIMEOUT 60
#define METHODS 33 /* when the seeds got their first bytes */

static pt_service *services[2];

static const char *write_table(const char *name, pt_buffer *text) {
    const char *path = pt_fuzz_file(name, text->data, text->size);
    pt_buffer_free(text);
    return path;
}

/* Node 0 is a hub, and some nodes have no edges. */
static const char *write_edges(bool plain) {
    pt_buffer text = {0};
    pt_fuzz_must(pt_buffer_printf(&text, "src,dst%s\n", plain ? "" : ",type,weight,time,split,note"));
    for (int i = 0; i < 8 * NODES; i++) {
        pt_fuzz_must(pt_buffer_printf(&text, "%d,%d", i % 3 ? i % (NODES - 9) : 0, i * 7 % NODES));
        if (!plain)
            pt_fuzz_must(pt_buffer_printf(&text, ",t%d,%d,%d,%s,n%d", i % 5, i % 11 * (i % 97 ? 1 : 9999),
                                          i % 100, i % 13 ? "train" : "test", i));
        pt_fuzz_must(pt_buffer_printf(&text, "\n"));
    }
    return write_table("edges.csv", &text);
}

static const char *write_nodes(void) {
    pt_buffer text = {0};
    pt_fuzz_must(pt_buffer_printf(&text, "id,type,weight,label,x,note\nnamed,a,1,,,\n"));
    for (int i = 0; i < NODES; i++)
        pt_fuzz_must(
            pt_buffer_printf(&text, "%d,%c,%d,c%d,%d 1 2,n%d\n", i, 'a' + i % 2, i % 4, i % 3, i, i));
    return write_table("nodes.csv", &text);
}

static void append(pt_update_log *log, pt_buffer *record, uint64_t *version) {
    pt_fuzz_must(pt_update_log_append(log, (pt_string_view){record->data, record->size}, TIMEOUT, version));
    pt_buffer_free(record);
}

/* The hub and a new node gain edges. Then the hub loses some, and other nodes go or change. */
static void update_graph(const pt_service *service, bool plain) {
    const pt_shard *shard = service->handler.shard;
    const pt_update_log_settings settings = {pt_follower_state_of(shard->follower).log,
                                             .lineage = service->manifest->origin.lineage};
    pt_update_log *log = NULL;
    pt_buffer text = {0};
    uint64_t version = 0;
    pt_fuzz_must(pt_update_log_open(&settings, &log));
    pt_fuzz_must(pt_buffer_printf(&text, "{\"pontis\":1,\"nodes\":[{\"id\":%d%s}],\"edges\":[", NODES,
                                  plain ? "" : ",\"type\":\"a\",\"label\":\"new\""));
    for (int i = 0; i < NODES; i++)
        pt_fuzz_must(
            pt_buffer_printf(&text, "%s{\"src\":%d,\"dst\":%d%s}", i ? "," : "", i % 3 ? i % 2 * i : NODES, i,
                             plain ? "" : ",\"type\":\"t1\",\"weight\":2,\"time\":50,\"note\":\"u\""));
    pt_fuzz_must(pt_buffer_printf(&text, "]}"));
    append(log, &text, &version);
    pt_fuzz_must(
        pt_buffer_printf(&text,
                         "{\"pontis\":1,\"remove_edges\":[{\"src\":0,\"dst\":21},{\"src\":0,\"dst\":1}],"
                         "\"remove_nodes\":[{\"id\":7},{\"id\":42}],\"nodes\":[{\"id\":2%s}]}",
                         plain ? "" : ",\"weight\":9,\"split\":\"test\",\"x\":null"));
    append(log, &text, &version);
    pt_update_log_close(log);
    pt_fuzz_must(pt_shard_reach(shard, TIMEOUT, &version));
    if (pt_follower_state_of(shard->follower).rejected) abort();
}

static pt_service *start_service(bool plain) {
    pt_partition_settings import = pt_fuzz_settings();
    const char *edges = write_edges(plain), *nodes = write_nodes();
    import.edges = (pt_text_list){&edges, 1};
    import.nodes = (pt_text_list){&nodes, !plain};
    import.build.output = pt_fuzz_path(plain ? "plain" : "rich");
    import.build.num_partitions = 3;
    pt_fuzz_import(&import);
    pt_service_settings settings = {import.build.output, .shard_num = 2, .max_work_seconds = 0.01,
                                    .server = {"127.0.0.1:0", .threads = 1, .max_request_bytes = MAX_REQUEST,
                                               .max_reply_bytes = MAX_REPLY}};
    pt_service *service = NULL;
    pt_fuzz_must(pt_service_open(&settings, &service));
    pt_fuzz_must(pt_service_load(service, &settings));
    update_graph(service, plain);
    if (pt_rpc_server_routes(service->server)->count != METHODS)
        pt_fuzz_must(PT_ERROR(PT_EDATA, "the methods have changed: renumber the seeds, and set METHODS"));
    return service;
}

static void stop_services(void) {
    for (size_t i = 0; i < PT_COUNT(services); i++) pt_service_free(services[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!services[0]) {
        for (size_t i = 0; i < PT_COUNT(services); i++) services[i] = start_service(i);
        if (atexit(stop_services)) abort();
    }
    if (size &&
        pt_fuzz_call(services[data[0] >> 7]->server, data[0] & 127, data + 1, size - 1) > MAX_REPLY + FRAMING)
        abort();
    return 0;
}
