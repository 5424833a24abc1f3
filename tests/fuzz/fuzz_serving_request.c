/* The first byte picks an endpoint, and the rest is a request, which is put to the models of every task in
 * the sample of format 2. Each gives JSON, or an error that blames the request. */
#include <math.h>

#include "tests/fuzz/import.h"
#include "trainer/serving/answer.h"
#include "trainer/serving/item_catalog.h"

#define MODEL(name)                                                                                          \
    { PT_SAMPLE "/models/" name, .recommend_types = "user,item", .request_memory = 1 << 20 }

static const pt_serving_settings settings[] = {MODEL("history"), MODEL("events"), MODEL("link"),
                                               MODEL("skip_gram")};
static pt_model_runner runners[PT_COUNT(settings)];
static pontis_graph *graph;

static void unload(void) {
    for (size_t i = 0; i < PT_COUNT(runners); i++) pt_model_runner_close(&runners[i]);
    pontis_graph_close(graph);
}

static void load(void) {
    pontis_conf *conf = NULL;
    pt_fuzz_must(pontis_conf_new(&conf));
    pt_fuzz_must(pontis_conf_set(conf, "data_dir", PT_SAMPLE "/graph"));
    pt_fuzz_must(pontis_graph_open(conf, &graph));
    pontis_conf_free(conf);
    for (size_t i = 0; i < PT_COUNT(runners); i++) {
        pt_served_model *served = NULL;
        pt_fuzz_must(pt_served_model_load(&settings[i], graph, &served));
        pt_fuzz_must(pt_model_runner_open(&runners[i], served, 1));
        pt_fuzz_must(pt_item_catalog_new(&runners[i], NULL, &served->catalog));
        pt_served_model_release(served);
    }
    if (atexit(unload)) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!graph) load();
    if (!size) return 0;
    char *body = calloc(size, 1);
    if (!body) abort();
    memcpy(body, data + 1, size - 1);
    for (size_t i = 0; i < PT_COUNT(runners); i++) {
        pt_serving_call call = {.how.deadline = INFINITY};
        call.err =
            pt_serving_request_read(*data % PT_ENDPOINTS, (pt_string_view){body, size - 1}, &call.request);
        if (!call.err) pt_answer_calls(&runners[i], graph, &call, 1);
        yajl_val reply = NULL;
        if (!call.err) pt_fuzz_must(pt_json_parse(call.reply.data, call.reply.size, &reply));
        if (call.err && pt_status_of(call.err) >= 500) pt_fuzz_must(call.err);
        yajl_tree_free(reply);
        pt_error_free(call.err);
        pt_buffer_free(&call.reply);
        pt_serving_request_free(&call.request);
    }
    free(body);
    return 0;
}
