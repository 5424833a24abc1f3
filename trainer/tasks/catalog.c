#include "trainer/tasks/catalog.h"

#define NAME_WIDTH 28
#define LAST_START 80 /* the column after which a default starts a new line */

static const pt_named_architecture models[] = {
    {{"graphsage", "GraphSAGE, with one of four aggregators."}, &pt_graphsage, NULL},
    {{"gcn", "A graph convolutional network, unbiased under sampling."}, &pt_gcn, NULL},
    {{"scalable_sage", "graphsage, trained on one hop with stored hidden layers."}, &pt_scalable_sage, NULL},
    {{"scalable_gcn", "gcn, trained on one hop with stored hidden layers."}, &pt_scalable_gcn, NULL},
    {{"fastgcn", "gcn, with a fixed number of nodes drawn for each layer."}, &pt_fastgcn, NULL},
    {{"gat", "Attention over the neighbours, with several heads."}, &pt_gat, NULL},
    {{"gin", "A perceptron on the sum of a node and its neighbours."}, &pt_gin, NULL},
    {{"appnp", "A perceptron, whose predictions spread by personalised PageRank."}, &pt_appnp, NULL},
    {{"rgcn", "A convolution with weights for each edge type."}, &pt_rgcn, NULL},
    {{"temporal_sage", "Pools a node's latest edges, with their ages and columns."}, &pt_temporal_sage, NULL},
    {{"lightgcn", "A recommender: a row for each node, averaged over its neighbourhood."},
     &pt_lightgcn,
     &pt_lightgcn_task},
    {{"deepwalk", "A row for each node, learned from random walks."}, &pt_deepwalk, &pt_walk_task},
    {{"node2vec", "deepwalk, with walks that --p and --q steer."}, &pt_node2vec, &pt_walk_task},
    {{"metapath2vec", "deepwalk, with walks along a --metapath."}, &pt_metapath2vec, &pt_walk_task},
    {{"line", "A row for each node, learned from edges."}, &pt_line, &pt_line_task},
    {{"transe", "A knowledge graph's relations as translations."}, &pt_transe, &pt_triples_task},
    {{"transh", "transe, within a plane for each relation."}, &pt_transh, &pt_triples_task},
    {{"rotate", "A knowledge graph's relations as rotations."}, &pt_rotate, &pt_triples_task},
    {{"distmult", "A knowledge graph's relations as scalings."}, &pt_distmult, &pt_triples_task},
    {{"complex", "distmult with complex numbers, so that relations have a direction."},
     &pt_complex,
     &pt_triples_task},
    {{0}, NULL, NULL},
};

const pt_catalog pt_models = {"model", models, sizeof *models};

static const pt_named_task tasks[] = {
    {{"node", "Predict each node's class, classes or values."}, &pt_node_task},
    {{"edge", "Predict each edge's class, classes or values."}, &pt_edge_task},
    {{"link", "Tell held-out edges from pairs without one."}, &pt_link_task},
    {{"graph", "Predict each whole graph's class, classes or values."}, &pt_graph_task},
    {{"unsupervised", "Learn embeddings that are alike for nodes that are near."}, &pt_unsupervised_task},
    {{"dgi", "Learn embeddings that tell true neighbourhoods from shuffled ones."}, &pt_dgi_task},
    {{0}, NULL},
};

const pt_catalog pt_tasks = {"task", tasks, sizeof *tasks};

static bool is_among(const pt_named_value *defaults, const char *name) {
    while (defaults && defaults->name && strcmp(defaults->name, name) != 0) defaults++;
    return defaults && defaults->name;
}

/* Those of `first` win over those of `second`. Either may be NULL. */
static pontis_error *list_defaults(pt_buffer *text, const char *name, const pt_named_value *first,
                                   const pt_named_value *second) {
    const pt_named_value *const lists[] = {first, second};
    if (!first && !second) return NULL;
    size_t line = text->size;
    pontis_error *err = pt_buffer_printf(text, "  %-*s", NAME_WIDTH, name);
    for (size_t i = 0; i < PT_COUNT(lists); i++)
        for (const pt_named_value *own = lists[i]; !err && own && own->name; own++) {
            if (i && is_among(first, own->name)) continue;
            if (text->size - line > LAST_START) {
                line = text->size + 1;
                err = pt_buffer_printf(text, "\n  %*s", NAME_WIDTH, "");
            }
            if (!err) err = pt_buffer_printf(text, " --%s %s", own->name, own->value);
        }
    return err ? err : pt_buffer_printf(text, "\n");
}

const char *pt_trainer_usage(pt_buffer *text, const char *opening) {
    if (pt_catalog_usage(text, opening, (const pt_catalog *[]){&pt_models, &pt_tasks, NULL}) == opening)
        return opening;
    pontis_error *err = pt_buffer_printf(text, "\nTheir own defaults, which replace those below:\n");
    for (const pt_named_architecture *row = models; !err && row->architecture; row++)
        err = list_defaults(text, row->entry.name, row->architecture->defaults,
                            row->only_task ? row->only_task->defaults : NULL);
    for (const pt_named_task *row = tasks; !err && row->task; row++)
        err = list_defaults(text, row->entry.name, row->task->defaults, NULL);
    const char *usage = err ? opening : text->data;
    pt_error_free(err);
    return usage;
}
