/* graph_bench: times one workload, and prints its figures as JSON. */
#include <math.h>
#include <sched.h>
#include <sys/resource.h>

#include "common/base/catalog.h"
#include "common/base/pool.h"
#include "common/cli/program.h"
#include "tools/bench/bench.h"

typedef struct {
    pt_catalog_entry entry;
    pt_workload *run;
} workload;

static const workload workloads[] = {
    {{"sample", "Three hops (" PT_BENCH_FANOUTS ") from 1024 shuffled train nodes a batch."},
     pt_bench_sample},
    {{"sample_weighted", "sample, with neighbours drawn by edge weight."}, pt_bench_sample_weighted},
    {{"sample_temporal", "sample, with a cut-off for each seed, and each node expanded once."},
     pt_bench_sample_temporal},
    {{"sample_recent", "sample_temporal, taking the latest edges."}, pt_bench_sample_recent},
    {{"hub", "Ten neighbours of the node 0 under random cut-offs, drawn or the latest."}, pt_bench_hub},
    {{"matches", "1,000 draws among the nodes with some \"code\", which is another in each call."},
     pt_bench_matches},
    {{"load", "Sample, and gather the features of every node."}, pt_bench_load},
    {{"walk", "Uniform walks of 80 steps from 100,000 nodes."}, pt_bench_walk},
    {{"node2vec", "walk, with p = 0.5 and q = 2."}, pt_bench_node2vec},
    {{"train", "GraphSAGE on those batches: three layers of 256, Adam, no dropout."}, pt_bench_train},
    {{"stream", "Add 10,000 edges a second to the graph, and time until a reader sees them."},
     pt_bench_stream},
    {{"grow_hub", "Add edges to the node 0 of the graph."}, pt_bench_grow_hub},
    {{"requests", "Ask --predictor for one random node a request. It takes no GRAPH."}, pt_bench_requests},
    {{"limits", "The machine's own best: random reads, reads in order, and matrix products."},
     pt_bench_limits},
    {{0}, NULL},
};

static const pt_catalog catalog = {"workload", workloads, sizeof *workloads};

static const pt_option bench_table[] = {
    {"batches", PT_OPTION_COUNT, offsetof(pt_bench, batches), "N", .least = 1, .most = 1e9,
     .help = "Batches to time; without it, an epoch."},
    {"test_batches", PT_OPTION_COUNT, offsetof(pt_bench, test_batches), "N",
     .help = "Batches of test nodes that train scores; without it, all."},
    {"edge_where", PT_OPTION_TEXT, offsetof(pt_bench, edge_where), "CONDITION",
     .help = "For sample, sample_weighted and load: follow only the edges that meet this."},
    {0},
};

static const pt_option request_table[] = {
    {"predictor", PT_OPTION_TEXT, offsetof(pt_request_settings, predictor), "HOST:PORT",
     .help = "A graph_predictor with a model of --task node, without TLS or a token."},
    {"nodes", PT_OPTION_COUNT, offsetof(pt_request_settings, nodes), "N", .least = 1,
     .help = "Ids are drawn from the numbers below this."},
    {"rate", PT_OPTION_REAL, offsetof(pt_request_settings, rate), "R", .most = 1e7,
     .help = "Requests a second, each timed from when it is due; without it, as many as are answered."},
    {"seconds", PT_OPTION_REAL, offsetof(pt_request_settings, seconds), "SECONDS", "5", .most = 3600,
     .help = "How long to send."},
    {"connections", PT_OPTION_COUNT, offsetof(pt_request_settings, connections), "N", "64", .least = 1,
     .most = 1000, .help = "Each has one request at a time."},
    {0},
};

static const char usage[] =
    "Usage: graph_bench WORKLOAD GRAPH [--threads N] [--batches N]\n\n"
    "Times a workload on N CPUs, and prints one line of JSON. GRAPH is --data_dir, or --zk_addr and\n"
    "--zk_path, or --servers.\n";

/* Keeps this thread, and all that it starts, on the last `count` CPUs that it may use. */
static pontis_error *pin_to_cpus(size_t count) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus)) return PT_OS_ERROR(errno, "list the CPUs");
    if (count > (size_t)CPU_COUNT(&cpus))
        return PT_ERROR(PT_EINVAL, "--threads is %zu, but only %d CPUs are usable", count, CPU_COUNT(&cpus));
    for (size_t cpu = 0; (size_t)CPU_COUNT(&cpus) > count; cpu++) CPU_CLR(cpu, &cpus);
    return sched_setaffinity(0, sizeof cpus, &cpus) ? PT_OS_ERROR(errno, "pin to %zu CPUs", count) : NULL;
}

static pontis_error *measure(pt_bench *bench, const workload *chosen) {
    pt_json_writer *json = &bench->json;
    pt_json_begin_object(json, NULL);
    pt_json_string(json, "workload", chosen->entry.name);
    pt_json_string(json, "peer", "pontis");
    pt_json_string(json, "version", pontis_version());
    pt_json_string(json, "api",
                   bench->conf.host_shard ? "hosting"
                   : bench->conf.data_dir ? "embedded"
                                          : "remote");
    pt_json_u64(json, "threads", bench->conf.threads);
    pt_json_u64(json, "workers", 0); /* the peers' count of loader processes */
    pontis_error *err = chosen->run(bench);

    struct rusage used = {0};
    double load = NAN;
    getrusage(RUSAGE_SELF, &used);
    getloadavg(&load, 1);
    pt_json_i64(json, "peak_rss_mb", used.ru_maxrss / 1024);
    pt_json_rounded(json, "load_average", load, 2);
    pt_json_end_object(json);
    pt_buffer line = {0};
    err = pt_error_first(err, pt_json_finish(json, &line));
    if (!err) fputs(line.data, stdout);
    pt_buffer_free(&line);
    return err;
}

static pontis_error *run(pt_program *program, void *context) {
    pt_bench *bench = context;
    if (program->arguments.count != 1) return PT_ERROR(PT_EINVAL, "name one workload");
    pontis_error *err = NULL;
    const workload *chosen = pt_catalog_find(&catalog, program->arguments.items[0], &err);
    if (!err && bench->edge_where && chosen->run != pt_bench_sample &&
        chosen->run != pt_bench_sample_weighted && chosen->run != pt_bench_load)
        err = PT_ERROR(PT_EINVAL, "the workload %s takes no --edge_where", chosen->entry.name);
    if (!err && chosen->run != pt_bench_train && bench->device_options.options.given)
        err = PT_ERROR(PT_EINVAL, "only the workload train runs on a device");
    if (!bench->conf.threads) bench->conf.threads = pt_cpu_count();
    if (!err) err = pin_to_cpus(bench->conf.threads);
    if (!err && chosen->run != pt_bench_requests) err = pontis_graph_open(&bench->conf, &bench->graph);
    if (!err) err = measure(bench, chosen);
    pontis_graph_close(bench->graph);
    return err;
}

int main(int argc, char **argv) {
    pt_bench bench = {.test_batches = UINT64_MAX};
    pt_options options = {.title = "The benchmark", .table = bench_table, .values = &bench};
    pt_options request_options = {
        .title = "The workload requests", .table = request_table, .values = &bench.requests};
    pt_conf_init(&bench.conf);
    pt_device_options_init(&bench.device_options);
    pt_buffer help = {0};
    pt_program program = {
        .name = "graph_bench",
        .usage = pt_catalog_usage(&help, usage, (const pt_catalog *[]){&catalog, NULL}),
        .tables = {&options, &request_options, &bench.device_options.options, &bench.conf.options},
        .takes_arguments = true};
    const int status = pt_program_main(&program, argc, argv, run, &bench);
    pt_buffer_free(&help);
    return status;
}
