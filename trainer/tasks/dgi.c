/* Deep Graph Infomax (Velickovic et al., 2019): embeddings without labels. A batch is encoded twice, as it is
 * and with its inputs shuffled among its nodes. A discriminator tells the two apart, by how well each seed's
 * row goes with a summary of the graph.
 *
 * The seeds are a uniform sample of the nodes, so their mean estimates that summary on a graph of any size.
 */
#include "trainer/nn/cpu/top_k.h"
#include "trainer/tasks/context.h"

#define SHUFFLE_STREAM 1 /* of the batch's key */

static pt_variable discriminator(size_t dim) {
    return (pt_variable){.name = "discriminator", .rows = dim, .cols = dim, .initializer = PT_INIT_FAN_IN};
}

static const pt_variable threshold = {
    .name = "discriminator_bias", .rows = 1, .cols = 1, .initializer = PT_INIT_ZERO};

static pontis_error *prepare(pt_batch *batch) {
    pontis_error *err = pt_model_read_pass(batch, PONTIS_NODES);
    if (err) return err;
    return pt_buffer_append(&batch->seeds, pontis_result_nodes(batch->read), batch->count * sizeof(uint64_t));
}

typedef struct {
    uint64_t key;
    uint32_t type, row;
} shuffled_row;

static int by_type_and_key(const void *left, const void *right) {
    const shuffled_row *a = left, *b = right;
    if (a->type != b->type) return a->type < b->type ? -1 : 1;
    return (a->key > b->key) - (a->key < b->key);
}

/* The nodes of each type stand in a ring, in random order, and each takes the next one's input. That of
 * another type would give the corruption away. */
static pt_tensor *corrupt(pt_forward *forward, pt_tensor *inputs) {
    pt_tape *tape = forward->net.tape;
    const pt_batch *batch = forward->batch;
    pontis_graph *graph = batch->model->graph;
    pontis_result *described = batch->scratch;
    const size_t count = batch->node_count;
    const bool has_types = pontis_type_count(graph, PONTIS_NODES) > 1;
    if (has_types) pt_tape_fail(tape, pontis_describe_nodes(graph, batch->nodes, count, described));
    shuffled_row *ring = pt_tape_alloc(tape, count, sizeof *ring);
    uint32_t *picks = pt_tape_alloc(tape, count, sizeof *picks);
    if (!picks) return &tape->empty;
    const uint64_t key = pt_subkey(batch->key, SHUFFLE_STREAM);
    for (uint32_t i = 0; i < count; i++)
        ring[i] = (shuffled_row){pt_subkey(key, i), has_types ? pontis_result_types(described)[i] : 0, i};
    qsort(ring, count, sizeof *ring, by_type_and_key);
    for (size_t i = 0, first = 0; i < count; i++) {
        const bool is_last = i + 1 == count || ring[i + 1].type != ring[i].type;
        picks[ring[i].row] = ring[is_last ? first : i + 1].row;
        if (is_last) first = i + 1;
    }
    const pt_adjacency picker = pt_row_picker(tape, picks, count, count);
    return pt_aggregate(tape, inputs, &picker);
}

/* [1, cols]: the mean of the first `count` rows. It is scaled, where the paper has a sigmoid. */
static pt_tensor *summarize(pt_tape *tape, pt_tensor *rows, size_t count) {
    uint32_t *members = pt_tape_alloc(tape, count, sizeof *members);
    for (uint32_t i = 0; members && i < count; i++) members[i] = i;
    const pt_adjacency sum = {.rows = 1,
                              .sources = rows->rows,
                              .neighbors = members,
                              .offsets = pt_tape_copy(tape, (uint64_t[]){0, count}, 2 * sizeof(uint64_t))};
    return pt_rms_norm(tape, pt_aggregate(tape, rows, &sum));
}

static pt_tensor *loss(pt_forward *forward, pt_tensor *rows) {
    pt_net *net = &forward->net;
    pt_tape *tape = net->tape;
    const size_t count = rows->rows, dim = rows->cols;
    pt_tensor *both[] = {rows, pt_net_forward(net, corrupt(forward, pt_forward_inputs(forward)))};
    /* A last layer has no activation, and nothing linear could tell shuffled inputs from the true ones. */
    const pt_term stacked = {.x = pt_concatenate(tape, both, PT_COUNT(both), PT_DOWN)};
    pt_tensor *patches = pt_linear(tape, 2 * count, &stacked, 1, NULL, PT_RELU);
    pt_tensor *probe =
        pt_product(tape, 1, summarize(tape, patches, count), pt_net_variable(net, discriminator(dim)));
    const pt_term scores = {.x = pt_head_products(tape, patches, 2 * count, probe)};
    float *targets = pt_tape_alloc(tape, 2 * count, sizeof *targets);
    for (size_t i = 0; targets && i < 2 * count; i++) targets[i] = (float)(i < count);
    forward->tally.examples = count;
    return pt_sigmoid_loss(
        tape, pt_linear(tape, 2 * count, &scores, 1, pt_net_variable(net, threshold), PT_IDENTITY), targets);
}

/* The loss leaves a row's length open, since the discriminator can make up for it. */
static void embed(const pt_model *model, float *row) {
    const double length = pt_length(row, model->objective.outputs);
    for (size_t j = 0; length > 0 && j < model->objective.outputs; j++) row[j] = (float)(row[j] / length);
}

static pontis_error *open_task(pt_model *model) {
    pt_objective *objective = &model->objective;
    objective->outputs = model->settings->dim;
    objective->unit = "nodes";
    objective->if_empty = "there is no node to learn from";
    const pt_named_value seeds[] = {{"node_types", model->settings->node_types}, {0}};
    pontis_error *err = pt_model_offer_metrics(model, 0, PT_LOSS);
    if (!err) err = pt_weights_declare(&model->weights, discriminator(objective->outputs));
    if (!err) err = pt_weights_declare(&model->weights, threshold);
    return err ? err : pt_model_select_pass(model, PONTIS_SPLIT_TRAIN, PONTIS_NODES, seeds);
}

static const pt_named_value defaults[] = {
    {"learning_rate", "0.001"}, {"dropout", "0"}, {"weight_decay", "0"}, {0}};

const pt_learning_task pt_dgi_task = {.options = "where",
                                      .defaults = defaults,
                                      .open = open_task,
                                      .prepare = prepare,
                                      .loss = loss,
                                      .embed = embed};
