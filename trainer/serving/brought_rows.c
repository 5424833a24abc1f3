#include "trainer/serving/brought_rows.h"

#include "trainer/export/pair_times.h"

void pt_brought_rows_begin(pt_json_writer *record) {
    pt_json_begin_object(record, NULL);
    pt_json_u64(record, "pontis", PT_RECORD_FORMAT);
}

pontis_error *pt_brought_rows_open(const pt_served_model *served, pontis_graph *graph, pt_json_writer *record,
                                   pt_brought_rows *out) {
    pt_buffer text = {0};
    pt_json_end_object(record);
    pontis_error *err = pt_json_finish(record, &text);
    if (!err)
        err = pt_update_batch_read(&graph->manifest->schema, (pt_string_view){text.data, text.size},
                                   &out->batch);
    pt_buffer_free(&text);
    for (size_t row = 0; !err && row < pt_update_row_count(&out->batch, PT_ADD_EDGES); row++)
        err = pt_error_prefix(pt_check_time(served, pt_update_row_at(&out->batch, PT_ADD_EDGES, row)->time),
                              "edges, row %zu", row + 1);
    return err ? err : pt_overlay_open(graph, &out->batch, &out->graph);
}

void pt_brought_rows_close(pt_brought_rows *rows) {
    pontis_graph_close(rows->graph);
    pt_update_batch_free(&rows->batch);
}

pontis_error *pt_check_time(const pt_served_model *served, int64_t time) {
    return time == PT_NO_TIME || pt_is_in_unit_of(served->period, time)
               ? NULL
               : PT_ERROR(PT_EINVAL,
                          "the time is %" PRId64 ", and the graph has times such as %" PRId64
                          ": write it in the graph's unit",
                          time, served->period.usual_last);
}
