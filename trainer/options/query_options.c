#include "trainer/options/query_options.h"

pontis_error *pt_options_from(const pt_named_value *values, pontis_options **out) {
    pontis_error *err = pontis_options_new(out);
    for (; !err && values->name; values++)
        if (values->value) err = pontis_options_set(*out, values->name, values->value);
    return err;
}

pontis_error *pt_options_set_type(pontis_options *options, const pontis_graph *graph, pontis_entity entity,
                                  uint32_t type) {
    pt_buffer name = {0};
    pontis_error *err = pt_type_list_add(&name, pontis_type_name(graph, entity, type));
    if (!err)
        err = pontis_options_set(options, entity == PONTIS_NODES ? "node_types" : "edge_types", name.data);
    pt_buffer_free(&name);
    return err;
}
