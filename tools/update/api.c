/* libpontis_tables. */
#include <pontis/tables.h>

#include "tools/update/batches.h"

static pontis_error *set_options(pt_table_update *update, const char *const *options) {
    pt_options *const tables[] = {&update->input_options, &update->update_options};
    pontis_error *err = NULL;
    for (size_t t = 0; !err && t < PT_COUNT(tables); t++) err = pt_options_set_defaults(tables[t]);
    for (; !err && *options; options += 2) {
        if (!options[1]) return PT_ERROR(PT_EINVAL, "the option %s has no value", options[0]);
        pt_options *owner = tables[!pt_options_find(tables[0], options[0])];
        err = pt_options_find(owner, options[0]) ? pt_options_set(owner, options[0], options[1])
                                                 : pt_options_unknown(tables, PT_COUNT(tables), options[0]);
    }
    return err;
}

pontis_error *pontis_update_tables(pontis_graph *graph, const char *const *options, uint64_t *version) {
    if (version) *version = 0;
    if (!graph || !options) return PT_ERROR(PT_EINVAL, "pontis_update_tables() was given NULL");
    /* This library reads the graph's own structs. */
    if (strcmp(pontis_version(), PONTIS_VERSION) != 0)
        return PT_ERROR(PT_EMISMATCH, "libpontis is of release %s, and libpontis_tables of %s",
                        pontis_version(), PONTIS_VERSION);
    pt_table_update update;
    pt_table_update_init(&update);
    pontis_error *err = set_options(&update, options);
    if (!err) err = pt_apply_tables(graph, &update, NULL, version ? version : &(uint64_t){0});
    pt_options_free(&update.input_options);
    pt_options_free(&update.update_options);
    return err;
}
