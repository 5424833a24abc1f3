#include <stdio.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/program.h"
#include "graph_engine/service.h"

#define MEMBER(name) offsetof(pt_service_settings, name)
#define SECONDS_BETWEEN_CHECKS 0.2 /* a signal cuts the sleep short */

static const char usage[] =
    "Usage: graph_server --data_dir DIR --shard_idx I --shard_num N [--zk_addr HOST:PORT --zk_path /PATH]\n"
    "\n"
    "Loads one shard of a graph and serves it until interrupted. Shard I has each partition p with\n"
    "p % N == I. Start it several times for replicas. Once it is ready it prints \"serving HOST:PORT\".\n";

static const pt_option option_table[] = {
    {"data_dir", PT_OPTION_TEXT, MEMBER(data_dir), "DIR", .help = "The folder that graph_partition wrote."},
    {"shard_idx", PT_OPTION_COUNT, MEMBER(shard_idx), "I", "0", .help = "The shard to serve, from 0."},
    {"shard_num", PT_OPTION_COUNT, MEMBER(shard_num), "N", "1", 1, 0, "How many shards there are."},
    {"zk_addr", PT_OPTION_TEXT, MEMBER(zk_addr), "HOST:PORT,...", .help = "Register in this ZooKeeper."},
    {"zk_path", PT_OPTION_TEXT, MEMBER(zk_path), "/PATH", .help = "Where to register; made if it is absent."},
    {"listen", PT_OPTION_TEXT, MEMBER(listen), "HOST:PORT", "127.0.0.1:0",
     .help = "Port 0 is a free one. Use 0.0.0.0 to let other machines in."},
    {"advertise", PT_OPTION_TEXT, MEMBER(advertise), "HOST[:PORT]",
     .help = "What clients dial. Without it, the address listened on, or this machine's name for 0.0.0.0."},
    {"connect_timeout", PT_OPTION_REAL, MEMBER(connect_timeout), "SECONDS", "20", 0.001, 1e6,
     "How long to wait for ZooKeeper at the start."},
    {"threads", PT_OPTION_COUNT, MEMBER(threads), "N", "0", 0, 1024,
     "Queries answered at once; 0 is one per CPU."},
    {"mmap", PT_OPTION_FLAG, MEMBER(mmap),
     .help = "Map the files instead of reading them, for a shard larger than memory. Nothing may then write "
             "to them."},
    {0},
};

static pontis_error *serve(pt_program *program, void *context) {

    const pt_service_settings *settings = context;
    if (!settings->data_dir) return PT_ERROR(PT_EINVAL, "--data_dir is required");
    if (settings->shard_num > 1 && !pt_options_given(program->tables[0], "shard_idx"))
        return PT_ERROR(PT_EINVAL, "with several shards, --shard_idx must say which one to serve");
    pt_service *service = NULL;
    pontis_error *err = pt_service_start(settings, &service);
    if (err) return err;
    pt_catch_stop_signals();
    printf("serving %s\n", pt_service_address(service));
    fflush(stdout);
    while (!pt_stop_signal()) pt_sleep(SECONDS_BETWEEN_CHECKS);
    pt_log(PT_LOG_INFO, "served %" PRIu64 " queries", pt_service_stop(service));
    return NULL;
}

int main(int argc, char **argv) {
    pt_service_settings settings = {0};
    pt_options options = {.table = option_table, .values = &settings};
    pt_program program = {.name = "graph_server", .usage = usage, .tables = {&options}};
    return pt_program_main(&program, argc, argv, serve, &settings);
}
