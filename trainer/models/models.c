#include "trainer/models/model.h"

static const pt_model models[] = {
    {{"graphsage", "GraphSAGE with the mean aggregator."}, "mean", pt_graphsage},
    {{"gcn", "A graph convolutional network, unbiased under sampling."}, "gcn", pt_gcn},
    {{0}, NULL, NULL},
};

const pt_catalog pt_models = {"model", models, sizeof *models};
