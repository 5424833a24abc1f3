#include "trainer/serving/wanted_items.h"

#include "client/core/options.h"

/* It borrows from the request and `name`, so it is not to be released. */
static pontis_error *select_items(const pt_serving_call *call, uint32_t type, pt_buffer *name,
                                  pontis_options *out) {
    pt_query_options_init(out);
    pontis_error *err = pt_type_list_add(name, pontis_type_name(call->stored, PONTIS_NODES, type));
    out->node_types = name->data;
    out->where = call->request.where;
    if (out->where) out->parameters = call->request.condition->parameters;
    return err;
}

pontis_error *pt_list_items(pt_serving_call *call, uint32_t type, uint64_t most, pontis_result *out) {
    pt_buffer name = {0};
    pontis_options pass;
    pontis_error *err = select_items(call, type, &name, &pass);
    if (!err) err = pontis_pass_read(call->stored, PONTIS_NODES, 0, most, 0, &pass, out);
    pt_buffer_free(&name);
    return err;
}

static pontis_error *count_items(pt_wanted_items *items, const pt_serving_call *call) {
    pt_buffer name = {0};
    pontis_options pass;
    pontis_error *err = select_items(call, items->type, &name, &pass);
    if (!err) err = pontis_pass_length(call->stored, PONTIS_NODES, &pass, &items->count);
    items->is_counted = !err;
    pt_buffer_free(&name);
    return err;
}

pontis_error *pt_wanted_items_list(pt_wanted_items *items, pt_serving_call *call, uint64_t most) {
    pontis_error *err = items->is_counted ? NULL : count_items(items, call);
    if (err || items->is_listed || items->count > most) return err;
    pt_arena *memory = &call->request.memory;
    const char **texts = (const char **)pt_arena_alloc(memory, items->count + 1, sizeof *texts);
    if (!texts) return pt_out_of_memory();
    pontis_result *nodes = NULL, *ids = NULL;
    err = pt_error_first(pontis_result_new(&nodes), pontis_result_new(&ids));
    if (!err) err = pt_list_items(call, items->type, items->count, nodes);
    if (!err) err = pontis_node_ids(call->stored, pontis_result_nodes(nodes), items->count, ids);
    for (size_t i = 0; !err && i < items->count; i++) {
        texts[i] =
            pt_arena_strdup(memory, (const char *)pontis_result_values(ids) + pontis_result_offsets(ids)[i]);
        if (!texts[i]) err = pt_out_of_memory();
    }
    items->ids = (pt_text_list){texts, items->count};
    items->is_listed = !err;
    pontis_result_free(nodes);
    pontis_result_free(ids);
    return err;
}
