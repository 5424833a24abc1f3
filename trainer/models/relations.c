#include "trainer/models/relations.h"

#include "client/core/selection.h"
#include "common/base/log.h"
#include "trainer/options/query_options.h"

static pontis_error *note_all_types(const pontis_graph *graph, pt_settings *settings) {
    pt_buffer list = {0};
    pontis_error *err = NULL;
    for (uint32_t type = 0; !err && type < pontis_type_count(graph, PONTIS_EDGES); type++)
        err = pt_type_list_add(&list, pontis_type_name(graph, PONTIS_EDGES, type));
    if (!err && list.size) err = pt_options_set(&settings->model_options, "edge_types", list.data);
    pt_buffer_free(&list);
    return err;
}

static uint32_t place_in(const pt_text_list *names, const char *name) {
    uint32_t place = 0;
    while (place < names->count && strcmp(names->items[place], name) != 0) place++;
    return place;
}

pontis_error *pt_relations_choose(const pontis_graph *graph, pt_settings *settings, bool is_trained,
                                  pt_arena *memory, pt_relations *out) {
    const uint32_t types = pontis_type_count(graph, PONTIS_EDGES);
    pt_text_list trained = {0}, scored = {0};
    pontis_error *err = settings->edge_types ? NULL : note_all_types(graph, settings);
    if (!err) err = pt_select_names(settings->edge_types, memory, &trained);
    if (!err) err = pt_select_names(settings->eval_edge_types, memory, &scored);
    for (size_t i = 0; !err && i < trained.count; i++)
        if (place_in(&trained, trained.items[i]) != i)
            err = PT_ERROR(PT_EINVAL, "--edge_types names \"%s\" twice", trained.items[i]);
    for (size_t i = 0; !err && i < scored.count; i++)
        if (place_in(&trained, scored.items[i]) == trained.count)
            err = PT_ERROR(PT_EINVAL, "%s learns no weights for \"%s\", which is not among its --edge_types",
                           settings->model, scored.items[i]);
    uint32_t *of_type = pt_arena_alloc(memory, types + 1, sizeof *of_type);
    if (!of_type) return pt_error_first(err, pt_out_of_memory());
    for (uint32_t type = 0; !err && type < types; type++) {
        const char *name = pontis_type_name(graph, PONTIS_EDGES, type);
        of_type[type] = place_in(&trained, name);
        if (of_type[type] == trained.count && is_trained)
            pt_log(PT_LOG_WARNING, "not following \"%s\" edges: the model has no weights for them", name);
    }
    *out = (pt_relations){.count = trained.count, .of_type = of_type};
    return err;
}

pontis_error *pt_relations_match(const char *names, const char *saved_names, pt_arena *memory,
                                 pt_relation_matches *out) {
    pt_text_list present = {0}, saved = {0};
    pontis_error *err = pt_select_names(names, memory, &present);
    if (!err) err = pt_select_names(saved_names, memory, &saved);
    if (err) return err;
    uint32_t *places = pt_arena_alloc(memory, present.count + 1, sizeof *places);
    if (!places) return pt_out_of_memory();
    for (size_t i = 0; i < present.count; i++) places[i] = place_in(&saved, present.items[i]);
    *out = (pt_relation_matches){.count = present.count, .saved_count = saved.count, .places = places};
    return NULL;
}
