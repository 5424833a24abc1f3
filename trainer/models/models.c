#include <string.h>

#include "trainer/models/model.h"

const pt_model pt_models[] = {
    {"graphsage", "GraphSAGE with the mean aggregator", "mean", pt_graphsage},
    {"gcn", "a graph convolutional network, unbiased under sampling", "gcn", pt_gcn},
    {0},
};

pontis_error *pt_model_find(const char *name, const pt_model **out) {
    for (*out = pt_models; (*out)->name; ++*out)
        if (!strcmp((*out)->name, name)) return NULL;
    *out = NULL;
    return PT_ERROR(PT_EINVAL, "there is no model \"%s\"", name);
}
