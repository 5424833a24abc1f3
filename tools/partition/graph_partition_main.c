/* graph_partition: its options, and the choice between importing, compacting and verifying. */
#include <signal.h>

#include "common/cli/program.h"
#include "tools/partition/importers/import.h"
#include "tools/partition/importers/spelling_options.h"

#define AT(member) offsetof(pt_partition_settings, member)

/* jemalloc reads this as it starts. It would keep one phase's tables and buffers through the next, far beyond
 * --memory_limit; this way it gives large pieces back when they are freed. */
__attribute__((visibility("default"))) const char *malloc_conf = "oversize_threshold:1048576";

static const char usage[] =
    "Usage: graph_partition [--nodes FILE] --edges FILE --output FOLDER\n"
    "  or:  graph_partition --nodes TYPE=FILE... --edges SRC_TYPE:TYPE:DST_TYPE=FILE... --output FOLDER\n"
    "  or:  graph_partition --triples SPLIT=FILE... | --numpy FOLDER | --ogb FOLDER | --euler PATH --output "
    "FOLDER\n"
    "  or:  graph_partition --graphs FILE --nodes FILE --edges FILE | --tu FOLDER --output FOLDER\n"
    "  or:  graph_partition --tables FILE.json --output FOLDER\n"
    "  or:  graph_partition --compact FOLDER --output FOLDER\n"
    "  or:  graph_partition --verify FOLDER\n"
    "Turns tables, arrays and other engines' files into a graph that Pontis can serve and train on.\n"
    "A FILE may be compressed, a pattern, a folder of parts, or - for standard input.\n"
    "It may hold delimited text, Parquet, Arrow IPC or JSON Lines.\n"
    "The columns id, src, dst, type, weight, label, split and time are reserved; others become features.\n";

static const pt_option table_inputs[] = {
    {"nodes", PT_OPTION_PATHS, AT(nodes), "[TYPE=]FILE",
     .help = "a table of nodes; each TYPE has its own ids, and tables with other columns are joined by id. "
             "Without it, nodes are the ends of the edges"},
    {"edges", PT_OPTION_PATHS, AT(edges), "[SRC_TYPE:TYPE:DST_TYPE=]FILE",
     .help = "a table of edges, or a Matrix Market file; TYPE=FILE names only their type"},
    {"triples", PT_OPTION_PATHS, AT(triples), "[SPLIT=]FILE", .help = "rows of head, relation and tail"},
    {"graphs", PT_OPTION_PATHS, AT(graphs), "FILE",
     .help =
         "a table of whole graphs, with their labels and splits; the column graph says which has each node"},
    {"graph_column", PT_OPTION_TEXT, AT(graph_column), "NAME",
     .help = "with --graphs: that column, if it has another name"},
    {"tables", PT_OPTION_TEXT, AT(tables), "FILE",
     .help = "JSON that describes each table by itself: its path, types, columns and spelling"},
    {"write_tables", PT_OPTION_TEXT, AT(write_tables), "FILE",
     .help = "with --dry_run: write such a description of the tables, to start from"},
    {"numpy", PT_OPTION_TEXT, AT(numpy), "FOLDER",
     .help = "edge_index.npy, and if there: edge_weight, x, y, train_idx, valid_idx, "
             "test_idx"},
    {"euler", PT_OPTION_PATHS, AT(euler), "PATH", .help = "JSON of Euler 1 or 2, or Euler 1's .dat files"},
    {"ogb", PT_OPTION_TEXT, AT(ogb), "FOLDER",
     .help = "a data set of the Open Graph Benchmark, with its raw/"},
    {"tu", PT_OPTION_TEXT, AT(tu), "FOLDER",
     .help = "a set of graphs in the TU format: DS_A.txt and the files beside it"},
    PT_SPELLING_OPTIONS,
    {"time_unit", PT_OPTION_CHOICE, AT(time_unit), "s|ms|us|ns", .initial = "s",
     .help = "what dates, and seconds with a fraction, are counted in"},
    {"split_types", PT_OPTION_TEXT, AT(split_types), "train=TYPE,...",
     .help = "node types that stand for splits"},
    {"add_missing_nodes", PT_OPTION_FLAG, AT(add_missing_nodes),
     .help = "add the ends of edges that no table of nodes has"},
    {0},
};

static const pt_option graph_table[] = {
    {"label_kind", PT_OPTION_CHOICE, AT(label_kind), "auto|class|multihot|set|value", .initial = "auto",
     .help = "what labels are"},
    {"missing_label", PT_OPTION_TEXT, AT(missing_label), "LABEL",
     .help = "the label that stands for none, such as -1; with '', -1 and NA are classes"},
    {"float_type", PT_OPTION_TEXT, AT(float_type), "[COLUMN=]TYPE,...",
     .help = "store the floats of features as float32 (the default), float16 or bfloat16"},
    {"undirected", PT_OPTION_FLAG, AT(build.undirected),
     .help = "store each edge both ways, merging equal rows"},
    {"reverse", PT_OPTION_FLAG, AT(build.reverse), .help = "add a type rev_NAME for each edge type"},
    {"merge_edges", PT_OPTION_FLAG, AT(build.merge_edges),
     .help = "merge repeated edges, summing their weights"},
    {"split_nodes", PT_OPTION_TEXT, AT(build.splits[PT_NODES].text), "[time:]TRAIN,VALID,TEST",
     .help = "split the labelled nodes or graphs by these fractions, at random or oldest first; time:T1,T2 "
             "splits at "
             "two times"},
    {"split_edges", PT_OPTION_TEXT, AT(build.splits[PT_EDGES].text), "[time:]TRAIN,VALID,TEST",
     .help = "likewise the edges; those between one pair of nodes stay together"},
    {"split_edge_types", PT_OPTION_TEXT, AT(build.split_edge_types), "A,B,...",
     .help = "split only these edge types"},
    {"seed", PT_OPTION_COUNT, AT(build.seed), "N", .initial = "0", .help = "of random splits"},
    {"skip_bad_rows", PT_OPTION_FLAG, AT(build.skip_bad_rows),
     .help = "count and list bad rows, rather than stop at one"},
    {0},
};

static const pt_option output_table[] = {
    {"output", PT_OPTION_TEXT, AT(build.output), "FOLDER", .help = "where the graph goes"},
    {"overwrite", PT_OPTION_FLAG, AT(build.overwrite),
     .help = "replace a graph that is there; other files stay"},
    {"dry_run", PT_OPTION_FLAG, AT(build.dry_run), .help = "only show what is inferred of the input"},
    {"verify", PT_OPTION_TEXT, AT(verify), "FOLDER", .help = "only check the graph that is there, in full"},
    {"num_partitions", PT_OPTION_COUNT, AT(build.num_partitions), "N", .initial = "8", .least = 1,
     .most = PT_MAX_PARTITIONS, .help = "the most shards that can serve the graph"},
    {"placement", PT_OPTION_TEXT, AT(build.placement), "hash|locality|FILE", .initial = "hash",
     .help = "which partition each node goes to: by its id's hash, together with its neighbours, or as a "
             "table of id,partition says"},
    {"index", PT_OPTION_LIST, AT(build.indexes), "COLUMN",
     .help = "sort by this column too, so that a condition on it costs only its matches; may be repeated"},
    {"threads", PT_OPTION_COUNT, AT(build.threads), "N", .initial = "0", .most = 256,
     .help = "0 means one per CPU"},
    {"memory_limit", PT_OPTION_BYTES, AT(build.memory_limit), "SIZE", .initial = "2G", .least = 64 << 10,
     .help = "memory for sorting, ids and placement; the rest goes through a temporary file"},
    {"temp_dir", PT_OPTION_TEXT, AT(build.temp_dir), "FOLDER",
     .help = "where that file goes, if not in --output (for a URL, $TMPDIR)"},
    {"wide_handles", PT_OPTION_FLAG, AT(build.wide_handles),
     .help = "store 64-bit indexes, as a huge graph has; for tests"},
    {"json", PT_OPTION_FLAG, AT(json), .help = "print the summary as JSON"},
    {0},
};

static const pt_option update_table[] = {
    {"compact", PT_OPTION_TEXT, AT(compact), "FOLDER",
     .help = "make a new build of this graph with its updates; partitions and placement stay unless given"},
    {"graph_version", PT_OPTION_COUNT, AT(graph_version), "N", .most = 0x1p62,
     .help = "the version to compact, if not the newest"},
    {"new_log", PT_OPTION_FLAG, AT(new_log),
     .help =
         "with --compact: leave the later updates behind, and start again at version 0 with an empty log"},
    {"update_log", PT_OPTION_TEXT, AT(updates.log), "FOLDER|kafka://HOST:PORT/TOPIC",
     .help = "where the graph's updates are, or will go, if not in its own folder"},
    {"kafka_config", PT_OPTION_TEXT, AT(updates.kafka_config), "FILE",
     .help = "librdkafka's properties, such as those for TLS and SASL"},
    {"update_memory", PT_OPTION_BYTES, AT(updates.max_bytes), "SIZE", .initial = "0",
     .help = "with --compact: memory for the updates, beside --memory_limit; 0 means half of what is free"},
    {0},
};

enum { TABLE_INPUTS, ANY_INPUT, OUTPUT, UPDATES };

/* The first of the table's options that was given and is not among `allowed`, which reads " a b ". */
static const char *first_given(const pt_options *options, const char *allowed) {
    for (const pt_option *option = options->table; option->name; option++) {
        pt_short_text word;
        snprintf(word.text, sizeof word.text, " %s ", option->name);
        if (pt_options_given(options, option->name) && !strstr(allowed, word.text)) return option->name;
    }
    return NULL;
}

static const char *first_of_input(const pt_program *program, const char *allowed) {
    const char *name = first_given(program->tables[TABLE_INPUTS], allowed);
    return name ? name : first_given(program->tables[ANY_INPUT], allowed);
}

static pontis_error *check_for_verify(const pt_program *program, const pt_partition_settings *settings) {
    const char *clash = first_of_input(program, "");
    if (!clash)
        clash =
            first_given(program->tables[UPDATES], settings->updates.log ? " update_log kafka_config " : "");
    if (!clash && settings->build.output) clash = "output";
    return clash ? PT_ERROR(PT_EINVAL, "--%s does not go with --verify", clash) : NULL;
}

/* Also clears the defaults that are to come from the old build. */
static pontis_error *check_for_compact(const pt_program *program, pt_partition_settings *settings) {
    pt_build_options *build = &settings->build;
    const char *clash = first_of_input(program, pt_placement_of(build) == PT_BY_FILE ? " ids encoding " : "");
    if (!clash && build->dry_run) clash = "dry_run";
    if (!pt_options_given(program->tables[OUTPUT], "num_partitions")) build->num_partitions = 0;
    if (!pt_options_given(program->tables[OUTPUT], "placement")) build->placement = NULL;
    return clash
               ? PT_ERROR(PT_EINVAL, "--%s does not go with --compact, which keeps the graph as it is", clash)
               : NULL;
}

static pontis_error *check_for_import(const pt_program *program, const pt_partition_settings *settings) {
    const bool may_read_log = settings->updates.log && settings->build.overwrite;
    const char *clash =
        first_given(program->tables[UPDATES], may_read_log ? " update_log kafka_config " : " update_log ");
    return clash ? PT_ERROR(PT_EINVAL, "--%s needs --compact", clash) : NULL;
}

static pontis_error *run(pt_program *program, void *context) {
    pt_partition_settings *settings = context;
    pontis_error *err = settings->verify    ? check_for_verify(program, settings)
                        : settings->compact ? check_for_compact(program, settings)
                                            : check_for_import(program, settings);
    if (err) return err;
    if (settings->verify) return pt_verify_and_report(settings);
    settings->lacks_time_unit = !pt_options_given(program->tables[TABLE_INPUTS], "time_unit");
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is then an error, after which we clean up */
    return pt_partition_graph(settings);
}

int main(int argc, char **argv) {
    pt_partition_settings settings = {.table_options = table_inputs, .graph_version = PT_NEWEST};
    pt_options tables = {.title = "Tables", .table = table_inputs, .values = &settings};
    pt_options graph = {.title = "Any input", .table = graph_table, .values = &settings};
    pt_options output = {.title = "Output", .table = output_table, .values = &settings};
    pt_options updates = {.title = "Updates", .table = update_table, .values = &settings};
    pt_program program = {.name = "graph_partition",
                          .usage = usage,
                          .tables = {&tables, &graph, &output, &updates},
                          .catches_stop = true};
    return pt_program_main(&program, argc, argv, run, &settings);
}
