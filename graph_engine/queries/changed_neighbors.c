/* The untouched rows go to the build's own kernels, as one request. The others are answered here, between
 * theirs. */
#include "graph_engine/queries/changed_neighbors.h"

#include "graph_engine/queries/changed_row.h"

typedef struct {
    const pt_shard *shard;
    const pt_request *request;
    pt_choice choice;
    pt_reply *reply;
    pt_buffer is_changed; /* a bool for each row */
    pt_buffer arguments[PT_ARGS];
    pt_reply untouched;
    pt_changed_row row;
} hop;

static pontis_error *answer_untouched(hop *h, uint64_t enough) {
    const pt_request *request = h->request;
    pontis_error *err = pt_buffer_resize(&h->is_changed, request->rows, sizeof(bool));
    bool *is_changed = h->is_changed.data;
    for (size_t row = 0; !err && row < request->rows; row++)
        is_changed[row] =
            pt_snapshot_has_changed_row(h->shard->snapshot, request->arguments[PT_ARG_KEYS][row]);
    pt_request rest = {0};
    if (!err) err = pt_request_without(request, is_changed, h->arguments, &rest);
    pt_shard built = *h->shard;
    built.snapshot = (pt_snapshot){0};
    return err ? err : pt_shard_answer(&built, &rest, h->reply->shape, enough, &h->untouched);
}

static pontis_error *add_changed_row(hop *h) {
    const pt_request *request = h->request;
    pt_reply *reply = h->reply;
    const size_t row = reply->rows;
    pt_random random = pt_random_stream(request->seed, pt_request_position(request, row));
    uint64_t items = pt_reply_items(reply), degree = 0;
    for (const pt_edge_group *group = request->groups; group < request->groups + request->group_count;
         group++) {
        if (group > request->groups && pt_budget_check(request->budget)) return NULL;
        pt_row_filter filter = pt_request_filter(request, &h->shard->manifest->schema, group);
        uint32_t type = 0;
        if (!pt_request_filter_row(request, row, group, &type, &filter)) continue;
        pontis_error *err = pt_changed_row_select(h->shard->snapshot, request->arguments[PT_ARG_KEYS][row],
                                                  &filter, h->choice, &h->row);
        if (!err) err = pt_changed_row_choose(&h->row, h->choice, request->replace, group->fanout, &random);
        const size_t count = h->row.chosen.size / sizeof(pt_edge);
        if (!err) err = pt_reply_reserve(reply, items + count);
        if (err) return err;
        for (size_t i = 0; i < count; i++)
            pt_put_edge((const pt_edge *)h->row.chosen.data + i, reply, items++);
        degree += h->row.size;
    }
    if (request->arguments[PT_ARG_OTHERS] && !degree)
        ((uint8_t *)pt_reply_array(reply, PT_ARRAY_STATUS))[row] = PT_ROW_UNKNOWN;
    ((uint64_t *)pt_reply_array(reply, PT_ARRAY_DEGREES))[row] = degree;
    pt_reply_offsets(reply)[++reply->rows] = items;
    return NULL;
}

pontis_error *pt_changed_neighbors(const pt_shard *shard, const pt_request *request, pt_choice choice,
                                   uint64_t enough, pt_reply *reply) {
    hop h = {.shard = shard, .request = request, .choice = choice, .reply = reply};
    pontis_error *err = answer_untouched(&h, enough);
    const bool *is_changed = h.is_changed.data;
    for (size_t copied = 0; !err && reply->rows < request->rows && pt_reply_items(reply) < enough;) {
        const size_t first = reply->rows;
        size_t count = 0;
        while (copied + count < h.untouched.rows && !is_changed[first + count]) count++;
        if (count)
            err = pt_reply_copy_rows(reply, &h.untouched, copied, count);
        else if (is_changed[first] && !(first && pt_budget_check(request->budget)))
            err = add_changed_row(&h);
        copied += count;
        if (reply->rows == first) break; /* the time for the call has run out */
    }
    pt_buffer_free(&h.is_changed);
    for (pt_argument a = 0; a < PT_ARGS; a++) pt_buffer_free(&h.arguments[a]);
    pt_reply_free(&h.untouched);
    pt_changed_row_free(&h.row);
    return err;
}
