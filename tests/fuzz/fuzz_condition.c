/* An input is a condition, and then a line of NAME=VALUE for each value of a parameter. It is tried on nodes
 * and on edges. It may be refused, but otherwise a pass, which uses indexes, must give just those that
 * pontis_matches() finds one by one. An update that changes nothing takes both down other paths. */
#include "client/core/options.h"
#include "tests/fuzz/import.h"

#define NODES 300
#define EDGES 600
#define MAX_LINES 16

static pontis_graph *versions[2];

static const char *write_table(const char *name, const char *header, int rows) {
    pt_buffer text = {0};
    pt_fuzz_must(pt_buffer_printf(&text,
                                  "%s,type,split,weight,time,price,serial:int64,brand:category,"
                                  "size:category,name:bytes,tags:categories,items:ids,x:dense\n",
                                  header));
    for (int i = 0; i < rows; i++) {
        if (rows == EDGES) pt_fuzz_must(pt_buffer_printf(&text, "%d,", i % 7));
        pt_fuzz_must(
            pt_buffer_printf(&text, "%d,%c,%s,%d,", i % NODES, 'a' + i % 2, i % 5 ? "train" : "test", i % 4));
        pt_fuzz_must(i % 11 ? pt_buffer_printf(&text, "2024-01-%02d,%g,%d,b%d,%d,n%d,t%d|u,%d 7,1 %d\n",
                                               1 + i % 31, i / 8.0 - 9, i - 99, i % 13, i % 12, i % 90, i % 3,
                                               i, i)
                            : pt_buffer_printf(&text, ",,,,,,,,\n"));
    }
    const char *path = pt_fuzz_file(name, text.data, text.size);
    pt_buffer_free(&text);
    return path;
}

static void close_graphs(void) {
    for (size_t i = 0; i < PT_COUNT(versions); i++) pontis_graph_close(versions[i]);
}

static void open_graphs(void) {
    static const char *indexes[] = {"price", "serial", "brand", "name"};
    static const char update[] = "{\"pontis\":1,\"nodes\":[{\"id\":1,\"weight\":1}]}";
    const char *nodes = write_table("nodes.csv", "id", NODES),
               *edges = write_table("edges.csv", "src,dst", EDGES);
    pt_partition_settings import = pt_fuzz_settings();
    import.nodes = (pt_text_list){&nodes, 1};
    import.edges = (pt_text_list){&edges, 1};
    import.build.indexes = (pt_text_list){indexes, PT_COUNT(indexes)};
    pt_fuzz_import(&import);
    pontis_conf *conf = NULL;
    uint64_t version = 0;
    pt_fuzz_must(pontis_conf_new(&conf));
    pt_fuzz_must(pontis_conf_set(conf, "data_dir", import.build.output));
    pt_fuzz_must(pontis_graph_open(conf, &versions[0]));
    pt_fuzz_must(pontis_update(versions[0], update, strlen(update), &version));
    pt_fuzz_must(pontis_graph_at(versions[0], version, &versions[1]));
    pontis_conf_free(conf);
    if (atexit(close_graphs)) abort();
}

static void check_condition(pontis_entity entity, const char *condition, pt_text_list parameters) {
    const bool of_nodes = entity == PONTIS_NODES;
    const size_t count = of_nodes ? NODES : EDGES;
    uint64_t all[EDGES];
    uint8_t found[PT_COUNT(versions)][EDGES];
    for (size_t i = 0; i < count; i++) all[i] = i;
    pontis_options *options = NULL;
    pontis_result *result = NULL;
    pt_fuzz_must(pontis_options_new(&options));
    pt_fuzz_must(pontis_result_new(&result));
    pontis_error *refusal = pontis_options_set(options, of_nodes ? "where" : "edge_where", condition);
    if (!refusal) refusal = pt_parameters_bind_all(options, parameters);
    for (size_t v = 0; !refusal && v < PT_COUNT(versions); v++) {
        refusal = pontis_matches(versions[v], entity, all, count, options, result);
        if (refusal && (v || strstr(refusal->message, "malformed"))) pt_fuzz_must(refusal);
        if (!refusal) memcpy(found[v], pontis_result_values(result), count);
        if (v && memcmp(found[v], found[0], count) != 0) abort();
    }
    if (!of_nodes) pt_fuzz_must(pontis_options_set(options, "edge_splits", "train,test"));
    for (size_t v = 0; !refusal && v < PT_COUNT(versions); v++) {
        pt_fuzz_must(pontis_pass_read(versions[v], entity, 0, count, 0, options, result));
        const uint64_t *passed = of_nodes ? pontis_result_nodes(result) : pontis_result_edges(result);
        for (size_t i = 0; i < pontis_result_rows(result); i++) found[v][passed[i]]--;
        for (size_t i = 0; i < count; i++)
            if (found[v][i]) abort();
    }
    pt_error_free(refusal);
    pontis_result_free(result);
    pontis_options_free(options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!versions[0]) open_graphs();
    char *text = strndup((const char *)data, size), *rest = NULL;
    if (!text) abort();
    const char *lines[MAX_LINES];
    size_t count = 0;
    while (count < MAX_LINES && (lines[count] = strtok_r(count ? NULL : text, "\n", &rest))) count++;
    for (pontis_entity entity = PONTIS_NODES; count && entity <= PONTIS_EDGES; entity++)
        check_condition(entity, lines[0], (pt_text_list){lines + 1, count - 1});
    free(text);
    return 0;
}
