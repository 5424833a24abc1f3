#include "trainer/loader_plan.h"

#include <stdio.h>

static pontis_error *set_count(pontis_options *options, const char *name, uint64_t count) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, count);
    return count ? pontis_options_set(options, name, digits) : NULL;
}

pontis_error *pt_named_values_set(pontis_options *options, const pt_named_value *values) {
    pontis_error *err = NULL;
    for (; !err && values && values->name; values++)
        if (values->value) err = pontis_options_set(options, values->name, values->value);
    return err;
}

pontis_error *pt_loader_open(pontis_graph *graph, const pt_loader_plan *plan, const pt_named_value *others,
                             pontis_loader **out) {
    *out = NULL;
    pontis_options *options = NULL;
    pontis_error *err = pontis_options_new(&options);
    if (!err) err = set_count(options, "batch_size", plan->batch_size);
    if (!err) err = set_count(options, "epochs", plan->epochs);
    if (!err) err = set_count(options, "first_batch", plan->first_batch);
    if (!err) err = set_count(options, "prefetch", plan->prefetch);
    if (!err) err = pt_named_values_set(options, plan->sampling);
    if (!err) err = pt_named_values_set(options, others);
    if (!err) err = pontis_loader_new(graph, plan->fanouts, plan->seed, options, out);
    pontis_options_free(options);
    return err;
}
