#include "trainer/models/model.h"

static const pt_model models[] = {
    {{"graphsage", "GraphSAGE with the mean aggregator."}, "mean", pt_graphsage, false},
    {{"gcn", "A graph convolutional network, unbiased under sampling."}, "gcn", pt_gcn, false},
    {{"scalable_sage", "graphsage, trained on one hop with stored hidden layers."},
     "mean",
     pt_graphsage,
     true},
    {{"scalable_gcn", "gcn, trained in the same way."}, "gcn", pt_gcn, true},
    {{0}, NULL, NULL, false},
};

const pt_catalog pt_models = {"model", models, sizeof *models};
