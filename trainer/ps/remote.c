#include "trainer/ps/remote.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    pt_variables seam;
    pt_ps_client *link;
    pt_buffer keys, values; /* of a call's requests, server by server */
    pt_arena memory;        /* for the rest of them */
} remote_variables;

static size_t width_of(const remote_variables *remote, uint32_t table) {
    return ((const pt_table_spec *)remote->seam.weights->tables.data)[table].width;
}

static Pontis__Ps__Rows *rows_for_key(const pt_ps_client *link, size_t entry, uint64_t key) {
    return link->lines[pt_slice_of(key) % link->count].request.rows[entry];
}

/* Gives each server's request an entry for each read or update, and makes room for all their rows. */
static pontis_error *begin_requests(remote_variables *remote, size_t entries, size_t keys, size_t values) {
    pt_ps_client *link = remote->link;
    pt_link_begin(link, link->count);
    pt_arena_free(&remote->memory);
    for (size_t s = 0; s < link->count; s++) {
        Pontis__Ps__Request *request = &link->lines[s].request;
        Pontis__Ps__Rows *rows = pt_arena_alloc(&remote->memory, entries, sizeof *rows);
        request->rows = pt_arena_alloc(&remote->memory, entries, sizeof(Pontis__Ps__Rows *));
        if (!rows || !request->rows) return pt_out_of_memory();
        for (; request->n_rows < entries; request->n_rows++)
            pontis__ps__rows__init(request->rows[request->n_rows] = &rows[request->n_rows]);
    }
    remote->keys.size = remote->values.size = 0;
    pontis_error *err = pt_buffer_reserve(&remote->keys, keys, sizeof(uint64_t));
    return err ? err : pt_buffer_reserve(&remote->values, values, sizeof(float));
}

/* Deals one read's or update's keys, and its values if it has any, among the servers' requests. */
static void deal(remote_variables *remote, size_t entry, const pt_row_update *update) {
    const pt_ps_client *link = remote->link;
    const size_t width = update->values ? width_of(remote, update->table) : 0;
    for (size_t i = 0; i < update->count; i++) rows_for_key(link, entry, update->keys[i])->n_keys++;
    for (size_t s = 0; s < link->count; s++) {
        Pontis__Ps__Rows *rows = link->lines[s].request.rows[entry];
        rows->table = update->table;
        rows->kind = (Pontis__Ps__UpdateKind)update->kind;
        rows->stamp = update->stamp;
        rows->keys = (uint64_t *)((char *)remote->keys.data + remote->keys.size);
        rows->values = (float *)((char *)remote->values.data + remote->values.size);
        remote->keys.size += rows->n_keys * sizeof(uint64_t);
        remote->values.size += rows->n_keys * width * sizeof(float);
        rows->n_keys = 0;
    }
    for (size_t i = 0; i < update->count; i++) {
        Pontis__Ps__Rows *rows = rows_for_key(link, entry, update->keys[i]);
        rows->keys[rows->n_keys++] = update->keys[i];
        if (width) memcpy(rows->values + rows->n_values, update->values + i * width, width * sizeof(float));
        rows->n_values += width;
    }
}

static pontis_error *collect(const remote_variables *remote, size_t entry, const pt_row_read *read) {
    const pt_ps_client *link = remote->link;
    const size_t width = width_of(remote, read->table);
    for (size_t s = 0; s < link->count; s++) {
        const Pontis__Ps__Reply *reply = link->lines[s].reply;
        const size_t asked = link->lines[s].request.rows[entry]->n_keys;
        if (entry >= reply->n_rows || reply->rows[entry]->n_stamps != asked ||
            reply->rows[entry]->n_values != asked * width)
            return PT_ERROR(PT_EDATA, "the reply of ps %zu does not fit the request", s);
    }
    size_t taken[PT_SLICES] = {0};
    for (size_t i = 0; i < read->count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a link has at least one server */
        const size_t server = pt_slice_of(read->keys[i]) % link->count, row = taken[server]++;
        const Pontis__Ps__Rows *rows = link->lines[server].reply->rows[entry];
        memcpy(read->values + i * width, rows->values + row * width, width * sizeof(float));
        if (read->stamps) read->stamps[i] = rows->stamps[row];
    }
    return NULL;
}

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    remote_variables *remote = (remote_variables *)variables;
    size_t keys = 0;
    for (size_t r = 0; r < count; r++) keys += reads[r].count;
    pontis_error *err = begin_requests(remote, count, keys, 0);
    for (size_t r = 0; !err && r < count; r++)
        deal(remote, r, &(pt_row_update){reads[r].table, .count = reads[r].count, .keys = reads[r].keys});
    if (!err) err = pt_link_call(remote->link, "Pull");
    for (size_t r = 0; !err && r < count; r++) err = collect(remote, r, &reads[r]);
    return err;
}

static pontis_error *apply(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples) {
    remote_variables *remote = (remote_variables *)variables;
    pt_ps_client *link = remote->link;
    pontis_error *err = begin_requests(remote, count, variables->pending.keys.size / sizeof(uint64_t),
                                       variables->pending.values.size / sizeof(float));
    for (size_t u = 0; !err && u < count; u++) deal(remote, u, &updates[u]);
    for (size_t s = 0; s < link->count; s++) link->lines[s].request.examples = examples;
    if (!err) err = pt_link_call(link, "Push");
    link->step += !err;
    link->job->has_pushed = true;
    return err;
}

static void release(pt_variables *variables) {
    remote_variables *remote = (remote_variables *)variables;
    pt_buffer_free(&remote->keys);
    pt_buffer_free(&remote->values);
    pt_arena_free(&remote->memory);
}

pontis_error *pt_remote_variables_new(pt_ps_client *link, pt_weights *weights, pt_variables **out) {
    pt_weights_clear_gradient(weights); /* an earlier run may have been left in the midst of a step */
    remote_variables *remote = malloc(sizeof *remote);
    const pt_run_shape *shape = &link->job->run.shape;
    const uint64_t rivals = shape->worker_num * shape->accumulate_steps - 1;
    if (remote)
        *remote =
            (remote_variables){{weights, read_rows, apply, release, .rival_batches = rivals}, .link = link};
    *out = (pt_variables *)remote;
    return remote ? NULL : pt_out_of_memory();
}

pontis_error *pt_remote_lease(pt_ps_client *link, const uint64_t *finished, size_t count, size_t wanted,
                              pt_buffer *leased, pt_lease_news *out) {
    pt_ps_line *line = link->lines;
    pt_link_begin(link, 1);
    line->request.n_finished = count;
    line->request.finished = (uint64_t *)finished;
    line->request.wanted = (uint32_t)wanted;
    pontis_error *err = pt_link_call(link, "Lease");
    if (err) return err;
    *out = (pt_lease_news){{line->reply->steps, line->reply->batches_done}, line->reply->batches_reassigned};
    if (line->reply->n_batches > wanted)
        return PT_ERROR(PT_EDATA, "ps 0 leased more batches than were wanted");
    return pt_buffer_append(leased, line->reply->batches, line->reply->n_batches * sizeof(uint64_t));
}

pontis_error *pt_remote_save(pt_ps_client *link, pt_checkpoint *checkpoint) {
    pt_link_begin(link, link->count);
    for (size_t s = 0; s < link->count; s++) {
        link->lines[s].request.checkpoint = checkpoint->id;
        link->lines[s].request.step = checkpoint->position.steps;
    }
    pontis_error *err = pt_link_call(link, "Save");
    checkpoint->part_count = link->count;
    for (size_t s = 0; !err && s < link->count; s++)
        checkpoint->parts[s] =
            (pt_part_seal){link->lines[s].reply->part_bytes, link->lines[s].reply->part_checksum};
    return err;
}

pontis_error *pt_remote_fence_out_earlier(pt_ps_client *link) {
    pt_link_begin(link, link->count);
    return pt_link_call(link, "Hello");
}

pontis_error *pt_remote_check_fence(pt_ps_client *link) {
    pt_link_begin(link, 1);
    return pt_link_call(link, "Hello");
}
