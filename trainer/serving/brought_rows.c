#include "trainer/serving/brought_rows.h"

#include "trainer/export/pair_times.h"

void pt_brought_rows_begin(pt_json_writer *record) {
    pt_json_begin_object(record, NULL);
    pt_json_u64(record, "pontis", PT_RECORD_FORMAT);
}

pontis_error *pt_brought_rows_open(const pt_served_model *served, pontis_graph *graph, pt_json_writer *record,
                                   int64_t time, pt_brought_rows *out) {
    pt_buffer text = {0};
    pt_json_end_object(record);
    pontis_error *err = pt_json_finish(record, &text);
    if (!err)
        err = pt_update_batch_read(&graph->manifest->schema, (pt_string_view){text.data, text.size},
                                   &out->batch);
    pt_buffer_free(&text);
    for (size_t number = 0; !err && number < pt_update_row_count(&out->batch, PT_ADD_EDGES); number++) {
        pt_update_row *row = pt_update_row_at(&out->batch, PT_ADD_EDGES, number);
        const uint32_t type =
            row->type == PT_NO_TYPE ? pt_default_edge_type(&graph->manifest->schema) : row->type;
        err = pt_error_prefix(pt_check_time(served, row->time), "edges, row %zu", number + 1);
        if (!row->has_time && served->has_times && type != PT_NO_TYPE && served->has_times[type])
            row->time = time;
    }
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

int64_t pt_time_now(const pt_served_model *served, const pontis_graph *graph) {
    const int64_t latest = PT_MAX(served->latest_time, pt_latest_added_time(graph, PONTIS_SPLIT_ANY));
    return latest + (latest < INT64_MAX);
}
