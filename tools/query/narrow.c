/* --exclude and --before, which the library takes as arrays of handles and times. */
#include <string.h>

#include "client/core/selection.h"
#include "tools/query/command_context.h"

static pontis_error *find_excluded(pt_command_context *inquiry, const char *text, pt_arena *memory,
                                   uint64_t *source, uint64_t *target, uint32_t *type) {
    pt_text_list parts = {0};
    pontis_error *err = pt_select_names(text, memory, &parts);
    if (err) return err;
    if (parts.count < 2 || parts.count > 3)
        return PT_ERROR(PT_EINVAL, "write SRC,DST or SRC,DST,TYPE, and a comma in an id as \\,");
    *type = PONTIS_ANY_TYPE;
    if (parts.count == 3) err = pontis_type_find(inquiry->graph, PONTIS_EDGES, parts.items[2], type);
    if (!err) err = pontis_find_nodes(inquiry->graph, parts.items, 2, inquiry->answer);
    if (err) return err;
    *source = pontis_result_nodes(inquiry->answer)[0];
    *target = pontis_result_nodes(inquiry->answer)[1];
    if (*source != PONTIS_NO_HANDLE && *target != PONTIS_NO_HANDLE) return NULL;
    return PT_ERROR(PT_ENOTFOUND, "the graph has no node \"%s\"", parts.items[*source != PONTIS_NO_HANDLE]);
}

static pontis_error *set_excluded(pt_command_context *inquiry, pt_arena *memory) {
    const pt_text_list edges = inquiry->settings.exclude;
    uint64_t *ends = pt_arena_alloc(memory, 2 * edges.count, sizeof *ends);
    uint32_t *types = pt_arena_alloc(memory, edges.count, sizeof *types);
    if (!ends || !types) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (size_t i = 0; !err && i < edges.count; i++)
        err = pt_error_prefix(
            find_excluded(inquiry, edges.items[i], memory, &ends[i], &ends[edges.count + i], &types[i]),
            "--exclude %s", edges.items[i]);
    return err ? err
               : pontis_options_exclude_edges(inquiry->options, ends, ends + edges.count, types, edges.count);
}

static pontis_error *set_cutoffs(pt_command_context *inquiry, size_t ids_per_row, pt_arena *memory) {
    const size_t rows = inquiry->ids.count / ids_per_row;
    pt_text_list texts = {0};
    int64_t *times = pt_arena_alloc(memory, rows, sizeof *times);
    if (!times) return pt_out_of_memory();
    pontis_error *err = pt_select_names(inquiry->settings.before, memory, &texts);
    if (err) return err;
    if (texts.count != 1 && texts.count != rows)
        return PT_ERROR(PT_EINVAL, "--before takes one time or %zu, not %zu", rows, texts.count);
    for (size_t row = 0; row < rows; row++) {
        const char *text = texts.items[texts.count == 1 ? 0 : row];
        if (!pt_parse_i64(text, strlen(text), &times[row]))
            return PT_ERROR(PT_EINVAL, "--before takes whole numbers, not \"%s\"", text);
    }
    return pontis_options_set_cutoffs(inquiry->options, times, inquiry->node_count / ids_per_row);
}

pontis_error *pt_command_narrow(pt_command_context *inquiry, size_t ids_per_row) {
    pt_arena memory = {0};
    pontis_error *err = inquiry->settings.exclude.count ? set_excluded(inquiry, &memory) : NULL;
    if (!err && inquiry->settings.before) err = set_cutoffs(inquiry, ids_per_row, &memory);
    pt_arena_free(&memory);
    return err;
}
