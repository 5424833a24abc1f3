#include <signal.h>

#include "common/clock.h"
#include "common/program.h"
#include "tools/partition/importers.h"
#include "tools/partition/summary.h"

#define AT(member) offsetof(pt_partition_settings, member)

static const char usage[] =
    "Usage: graph_partition [--nodes FILE] --edges FILE --output FOLDER\n"
    "       graph_partition --nodes TYPE=FILE... --edges SRC_TYPE:TYPE:DST_TYPE=FILE... --output FOLDER\n"
    "       graph_partition --numpy FOLDER --output FOLDER\n"
    "Turns tables (CSV or TSV, gzip too) or NumPy arrays into a graph that Pontis can serve and train on.\n"
    "The columns id, src, dst, type, weight, label, split and time are reserved; others become features.\n";

static const pt_option input_table[] = {
    {"nodes", PT_OPTION_LIST, AT(nodes), "[TYPE=]FILE",
     .help = "a table of nodes; each TYPE has its own ids. Without it, nodes are the ends of the edges"},
    {"edges", PT_OPTION_LIST, AT(edges), "[SRC_TYPE:TYPE:DST_TYPE=]FILE",
     .help = "a table of edges; TYPE=FILE names only their type"},
    {"numpy", PT_OPTION_TEXT, AT(numpy), "FOLDER",
     .help = "edge_index.npy, and if there: edge_weight, x, y, train_idx, valid_idx, test_idx"},
    {"columns", PT_OPTION_LIST, AT(columns), "A,B,...", .help = "the columns of tables that have no header"},
    {"column", PT_OPTION_LIST, AT(column), "NAME:KIND",
     .help = "read a column as dense, int64, category, ids, floats or bytes, as a reserved one, or skip it"},
    {"label_kind", PT_OPTION_CHOICE, AT(label_kind), "auto|class|multihot|set|value", "auto",
     .help = "what labels are"},
    {"undirected", PT_OPTION_FLAG, AT(undirected), .help = "store each edge both ways, merging equal rows"},
    {"reverse", PT_OPTION_FLAG, AT(reverse), .help = "add a type rev_NAME for each edge type"},
    {0},
};

static const pt_option output_table[] = {
    {"output", PT_OPTION_TEXT, AT(output), "FOLDER", .help = "where the graph goes"},
    {"overwrite", PT_OPTION_FLAG, AT(overwrite), .help = "replace a graph that is there; other files stay"},
    {"num_partitions", PT_OPTION_COUNT, AT(num_partitions), "N", "8", 1, PT_MOST_PARTITIONS,
     "the most shards that can serve the graph"},
    {"threads", PT_OPTION_COUNT, AT(threads), "N", "0", 0, 256, "0 means one per CPU"},
    {"memory_limit", PT_OPTION_BYTES, AT(memory_limit), "SIZE", "2G", 64 << 10, 0,
     "memory for sorting and ids; the rest goes through a temporary file"},
    {"temp_dir", PT_OPTION_TEXT, AT(temp_dir), "FOLDER", .help = "where that file goes, if not in --output"},
    {"wide_handles", PT_OPTION_FLAG, AT(wide_handles),
     .help = "store 64-bit indexes, as a huge graph has; for tests"},
    {"json", PT_OPTION_FLAG, AT(json), .help = "print the summary as JSON"},
    {0},
};

typedef struct {
    const char *option;    /* chooses it */
    const char *extras[3]; /* options that only it takes */
    pontis_error *(*import)(const pt_partition_settings *settings, pt_builder *builder);
} importer;

static const importer importers[] = {
    {"edges", {"nodes", "columns", "column"}, pt_import_tables},
    {"numpy", {0}, pt_import_numpy},
};

static pontis_error *check_input(const pt_options *input, const importer *chosen) {
    for (const importer *other = importers; other < importers + PT_COUNT(importers); other++) {
        if (other == chosen) continue;
        const char *clash = pt_options_given(input, other->option) ? other->option : NULL;
        for (size_t i = 0; i < PT_COUNT(other->extras) && other->extras[i]; i++)
            if (!clash && pt_options_given(input, other->extras[i])) clash = other->extras[i];
        if (clash) return PT_ERROR(PT_EINVAL, "--%s does not go with --%s", clash, chosen->option);
    }
    return NULL;
}

static pontis_error *build(const pt_partition_settings *settings, const importer *chosen) {
    const double started = pt_now();
    pt_builder *builder = NULL;
    pt_manifest *manifest = NULL;
    pt_build_report report;
    pontis_error *err = pt_builder_open(settings, &builder);
    if (!err) err = chosen->import(settings, builder);
    if (!err) err = pt_builder_finish(builder, &manifest, &report);
    if (!err) err = pt_print_summary(settings, manifest, &report, pt_now() - started);
    pt_manifest_free(manifest);
    pt_builder_close(builder);
    return err;
}

static pontis_error *run(pt_program *program, void *context) {
    const pt_partition_settings *settings = context;
    const importer *chosen = NULL;
    for (size_t i = 0; !chosen && i < PT_COUNT(importers); i++)
        if (pt_options_given(program->tables[0], importers[i].option)) chosen = &importers[i];
    if (!chosen) return PT_ERROR(PT_EINVAL, "give the input: --edges FILE, or --numpy FOLDER");
    if (!settings->output) return PT_ERROR(PT_EINVAL, "give the folder for the graph: --output FOLDER");
    if (settings->undirected && settings->reverse)
        return PT_ERROR(PT_EINVAL, "--undirected and --reverse both add the other direction: choose one");
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error, after which we clean up */
    pontis_error *err = check_input(program->tables[0], chosen);
    return err ? err : build(settings, chosen);
}

int main(int argc, char **argv) {
    pt_partition_settings settings = {0};
    pt_options input = {.title = "Input", .table = input_table, .values = &settings};
    pt_options output = {.title = "Output", .table = output_table, .values = &settings};
    pt_program program = {
        .name = "graph_partition", .usage = usage, .tables = {&input, &output}, .catches_stop = true};
    return pt_program_main(&program, argc, argv, run, &settings);
}
