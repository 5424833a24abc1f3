/* sample_nodes, sample_edges and pass: a record for each node or edge taken from the whole graph. */
#include "tools/query/commands.h"

#define PASS_PAGE 65536

static pontis_error *write_nodes(pt_command_context *inquiry) {
    const size_t count = pontis_result_items(inquiry->answer);
    pontis_error *err = pt_command_fetch_names(inquiry, pontis_result_nodes(inquiry->answer), count);
    for (size_t row = 0; !err && row < count; row++) {
        pt_json_string(pt_record_begin(&inquiry->records), "id", pt_command_name(inquiry, row));
        err = pt_record_end(&inquiry->records);
    }
    return err;
}

static pontis_error *write_edges(pt_command_context *inquiry) {
    pontis_error *err = pt_command_prepare_edges(inquiry);
    for (size_t row = 0; !err && row < pontis_result_items(inquiry->answer); row++)
        err = pt_command_write_edge(inquiry, row);
    return err;
}

pontis_error *pt_command_sample_nodes(pt_command_context *inquiry) {
    pontis_error *err = pontis_sample_nodes(inquiry->graph, inquiry->settings.count, inquiry->settings.seed,
                                            inquiry->options, inquiry->answer);
    return err ? err : write_nodes(inquiry);
}

pontis_error *pt_command_sample_edges(pt_command_context *inquiry) {
    pontis_error *err = pontis_sample_edges(inquiry->graph, inquiry->settings.count, inquiry->settings.seed,
                                            inquiry->options, inquiry->answer);
    return err ? err : write_edges(inquiry);
}

pontis_error *pt_command_pass(pt_command_context *inquiry) {
    const bool of_nodes = inquiry->entity == PONTIS_NODES;
    if (of_nodes && inquiry->settings.name) return PT_ERROR(PT_EINVAL, "--name is for a pass over edges");
    uint64_t length = 0;
    pontis_error *err = pontis_pass_length(inquiry->graph, inquiry->entity, inquiry->options, &length);
    length = PT_MIN(length, inquiry->settings.limit);
    for (uint64_t first = 0; !err && first < length; first += PASS_PAGE) {
        err = pontis_pass_read(inquiry->graph, inquiry->entity, first, PT_MIN(length - first, PASS_PAGE),
                               inquiry->settings.seed, inquiry->options, inquiry->answer);
        if (!err) err = of_nodes ? write_nodes(inquiry) : write_edges(inquiry);
    }
    return err;
}
