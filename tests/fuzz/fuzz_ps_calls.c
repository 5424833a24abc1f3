/* An input is a byte that shapes a run of two workers, and then calls to its server 0: for each, a byte that
 * picks the method, a byte for the length, and the request. */
#include "common/io/file.h"
#include "tests/fuzz/calls.h"
#include "trainer/ps/service.h"

#define WORKERS 2

static const pt_table_spec tables[] = {{"dense", PT_TABLE_LEARNED, 2, 0.1F},
                                       {"history", PT_TABLE_STORED, 1, 0}};
static pt_ps_service service = {.max_reply_bytes = 256, .lock = PTHREAD_RWLOCK_INITIALIZER};
static pt_pool *pool;
static pt_rpc_server *server;

static void stop_server(void) {
    pt_rpc_server_free(server);
    pt_pool_free(pool);
}

static void start_server(void) {
    pt_fuzz_must(pt_pool_new(1, &pool));
    const pt_rpc_service methods = {&pontis__ps__variables__descriptor, pt_ps_handle, &service, .pool = pool};
    pt_fuzz_must(pt_rpc_server_start(&(pt_server_settings){.listen = "127.0.0.1:0"}, &(pt_credentials){0},
                                     &methods, &server));
    if (atexit(stop_server)) abort();
}

static pt_ps_state *make_holding(unsigned bits) {
    pt_ps_state *holding = calloc(1, sizeof *holding);
    if (!holding) abort();
    holding->shape =
        (pt_run_shape){.worker_num = WORKERS,
                       .ps_num = 1 + (bits >> 1 & 1),
                       .sync = bits & 1,
                       .optimizer = {(pt_optimizer_kind)((bits >> 2) % PT_OPTIMIZERS), 0.1, 0.01}};
    holding->batch_leases = (pt_batch_leases){.end = 40, .window = 16};
    holding->workers = calloc(WORKERS, sizeof *holding->workers);
    pt_fuzz_must(holding->workers ? pt_index_init(&holding->index, pt_fuzz_path("model"))
                                  : pt_out_of_memory());
    pt_fuzz_must(pt_folder_make(holding->index.folder));
    pt_fuzz_must(pt_table_store_new(
        &(pt_table_store_plan){PT_COUNT(tables), tables, holding->shape.optimizer, 1}, &holding->store));
    return holding;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!server) start_server();
    if (!size) return 0;
    pt_ps_hold(&service, 0, make_holding(data[0]));
    for (size_t at = 1, length = 0; at + 2 <= size; at += 2 + length) {
        length = PT_MIN(data[at + 1], size - at - 2);
        pt_fuzz_call(server, data[at], data + at + 2, length);
    }
    pt_ps_hold(&service, 0, NULL);
    pt_fuzz_remove("model");
    return 0;
}
