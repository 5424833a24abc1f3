/* An input is a byte that shapes a run of two workers, or from 128 on one of tables, and then calls to its
 * server 0: for each, a byte that picks the method, a byte for the length, and the request. */
#include "common/io/file.h"
#include "tests/fuzz/calls.h"
#include "trainer/ps/run_state.h"
#include "trainer/ps/service.h"
#include "trainer/tables/table_machine.h"

#define WORKERS 2

static const pt_table_spec tables[] = {{"dense", PT_TABLE_LEARNED, 2, 0.1F, PT_F32},
                                       {"history", PT_TABLE_STORED, 1, 0, PT_F32}};
static pt_ps_service *service;
static pt_pool *pool;
static pt_rpc_server *server;

static void stop_server(void) {
    pt_rpc_server_free(server);
    pt_pool_free(pool);
    pt_ps_service_free(service);
}

static void start_server(void) {
    pt_fuzz_must(pt_pool_new(1, &pool));
    pt_fuzz_must(
        pt_ps_service_new(&(pt_ps_settings){.max_reply_bytes = 256, .memory_limit = 1 << 20}, &service));
    const pt_rpc_service methods = pt_ps_methods(service, pool);
    pt_fuzz_must(pt_rpc_server_start(&(pt_server_settings){.listen = "127.0.0.1:0"}, &(pt_credentials){0},
                                     &methods, &server));
    if (atexit(stop_server)) abort();
}

static void begin_run(unsigned bits, const char *folder, pt_run_plan *plan) {
    const pt_ps_run run = {.ps_num = 1 + (bits >> 1 & 1),
                           .worker_num = WORKERS,
                           .accumulate_steps = 1,
                           .end_batch = 40,
                           .sync = bits & 1};
    const pt_optimizer optimizer = {(pt_optimizer_kind)((bits >> 2) % PT_OPTIMIZERS), 0.1, 0.01};
    *plan = (pt_run_plan){run, {PT_COUNT(tables), tables, optimizer, 1}, folder, NULL};
    const pt_ps_machine machine = bits & 128 ? pt_table_machine : pt_run_machine(plan);
    pt_fuzz_must(pt_folder_make(folder));
    pt_fuzz_must(
        pt_ps_begin_run(service, &(pt_ps_server){.ps_num = run.ps_num, .replicas = 1}, NULL, &machine));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!server) start_server();
    if (!size) return 0;
    pt_run_plan plan;
    begin_run(data[0], pt_fuzz_path("model"), &plan);
    for (size_t at = 1, length = 0; at + 2 <= size; at += 2 + length) {
        length = PT_MIN(data[at + 1], size - at - 2);
        pt_fuzz_call(server, data[at], data + at + 2, length);
    }
    pt_ps_end_run(service);
    pt_fuzz_remove("model");
    return 0;
}
