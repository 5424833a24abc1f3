/* graph_update: adds, changes and removes nodes and edges, which it takes from tables. */
#include <signal.h>

#include "client/core/conf.h"
#include "common/cli/program.h"
#include "tools/update/batches.h"

typedef struct {
    pontis_conf conf;
    pt_table_update update;
    bool dry_run;
} invocation;

static const char usage[] =
    "Usage: graph_update GRAPH [--nodes FILE] [--edges FILE] [--remove_nodes FILE] [--remove_edges FILE]\n"
    "Changes a graph, wholly or not at all, and prints the first version that has the change.\n"
    "GRAPH is --data_dir DIR, or --zk_addr HOST:PORT --zk_path /PATH, or --servers HOST:PORT,...\n"
    "The tables are those that graph_partition takes, with the graph's own types and columns.\n"
    "Edges are removed first, then nodes. Then nodes are added or changed, and then edges are added.\n";

static const pt_option output_table[] = {
    {"dry_run", PT_OPTION_FLAG, offsetof(invocation, dry_run),
     .help = "print the records, and change nothing"},
    {0},
};

static pontis_error *run(pt_program *program, void *context) {
    (void)program;
    invocation *asked = context;
    pontis_conf *conf = &asked->conf;
    if (pt_options_given(&conf->options, "graph_version"))
        return PT_ERROR(PT_EINVAL, "an update follows the newest version: leave out --graph_version");
    if (!pt_options_given(&conf->options, "mmap")) conf->mmap = conf->data_dir && !pt_is_url(conf->data_dir);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error */
    pontis_graph *graph = NULL;
    uint64_t version = 0;
    pontis_error *err = pontis_graph_open(conf, &graph);
    if (!err) pt_catch_stop_signals(); /* so that it can say which batches were applied */
    if (!err) err = pt_apply_tables(graph, &asked->update, asked->dry_run ? stdout : NULL, &version);
    if (!err && !asked->dry_run) printf("{\"version\": %" PRIu64 "}\n", version);
    pontis_graph_close(graph);
    return err;
}

int main(int argc, char **argv) {
    invocation asked = {0};
    pt_conf_init(&asked.conf);
    pt_table_update_init(&asked.update);
    pt_options output = {.title = "Output", .table = output_table, .values = &asked};
    pt_program program = {
        .name = "graph_update",
        .usage = usage,
        .tables = {&asked.update.input_options, &asked.update.update_options, &output, &asked.conf.options}};
    return pt_program_main(&program, argc, argv, run, &asked);
}
