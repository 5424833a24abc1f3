#include "trainer/ps/remote.h"

typedef struct {
    pt_variables base;
    pt_ps_client *client;
    size_t ps_num;
    Pontis__Ps__Request *requests; /* of the call under way */
    pt_buffer keys, values;        /* of a call's requests, server by server */
    pt_arena memory;               /* for the rest of them */
} remote_variables;

static const pt_table_spec *spec_of(const remote_variables *remote, uint32_t table) {
    return (const pt_table_spec *)remote->base.weights->tables.data + table;
}

static Pontis__Ps__Rows *rows_for_key(const remote_variables *remote, size_t entry, uint64_t key) {
    return remote->requests[pt_slice_of(key) % remote->ps_num].rows[entry];
}

/* Gives each server's request an entry for each read or update, and makes room for all their rows. */
static pontis_error *begin_requests(remote_variables *remote, size_t entries, size_t keys,
                                    size_t value_bytes) {
    remote->requests = pt_ps_client_begin(remote->client, remote->ps_num);
    pt_arena_free(&remote->memory);
    for (size_t s = 0; s < remote->ps_num; s++) {
        Pontis__Ps__Request *request = &remote->requests[s];
        Pontis__Ps__Rows *rows = pt_arena_alloc(&remote->memory, entries, sizeof *rows);
        request->rows = pt_arena_alloc(&remote->memory, entries, sizeof(Pontis__Ps__Rows *));
        if (!rows || !request->rows) return pt_out_of_memory();
        for (; request->n_rows < entries; request->n_rows++)
            pontis__ps__rows__init(request->rows[request->n_rows] = &rows[request->n_rows]);
    }
    remote->keys.size = remote->values.size = 0;
    pontis_error *err = pt_buffer_reserve(&remote->keys, keys, sizeof(uint64_t));
    const size_t padding = entries * remote->ps_num * sizeof(float);
    return err ? err : pt_buffer_reserve(&remote->values, value_bytes + padding, 1);
}

/* Spreads one read's or update's keys, and its values if it has any, over the servers' requests. */
static void scatter(remote_variables *remote, size_t entry, const pt_row_update *update) {
    const pt_table_spec *table = spec_of(remote, update->table);
    const size_t bytes = update->values ? pt_row_value_bytes(table) : 0;
    for (size_t i = 0; i < update->count; i++) rows_for_key(remote, entry, update->keys[i])->n_keys++;
    for (size_t s = 0; s < remote->ps_num; s++) {
        Pontis__Ps__Rows *rows = remote->requests[s].rows[entry];
        rows->table = update->table;
        rows->kind = (Pontis__Ps__UpdateKind)update->kind;
        rows->stamp = update->stamp;
        rows->keys = (uint64_t *)((char *)remote->keys.data + remote->keys.size);
        if (bytes)
            pt_ps_set_values(rows, table, (char *)remote->values.data + remote->values.size, rows->n_keys);
        remote->keys.size += rows->n_keys * sizeof(uint64_t);
        remote->values.size += pt_round_up(rows->n_keys * bytes, sizeof(float));
        rows->n_keys = 0;
    }
    for (size_t i = 0; i < update->count; i++) {
        Pontis__Ps__Rows *rows = rows_for_key(remote, entry, update->keys[i]);
        if (bytes)
            memcpy((char *)pt_ps_values(rows, table) + rows->n_keys * bytes,
                   (const char *)update->values + i * bytes, bytes);
        rows->keys[rows->n_keys++] = update->keys[i];
    }
}

static pontis_error *gather(const remote_variables *remote, size_t entry, const pt_row_read *read) {
    const pt_table_spec *table = spec_of(remote, read->table);
    const size_t bytes = pt_row_value_bytes(table);
    for (size_t s = 0; s < remote->ps_num; s++) {
        const Pontis__Ps__Reply *reply = pt_ps_client_reply(remote->client, s);
        const size_t asked = remote->requests[s].rows[entry]->n_keys;
        if (entry >= reply->n_rows || reply->rows[entry]->n_stamps != asked ||
            pt_ps_value_bytes(reply->rows[entry], table) != asked * bytes)
            return PT_ERROR(PT_EDATA, "the reply of ps %zu does not fit the request", s);
    }
    size_t taken[PT_SLICES] = {0};
    for (size_t i = 0; i < read->count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a job has at least one server */
        const size_t server = pt_slice_of(read->keys[i]) % remote->ps_num, row = taken[server]++;
        const Pontis__Ps__Rows *rows = pt_ps_client_reply(remote->client, server)->rows[entry];
        pt_widen(read->values + i * table->width, (const char *)pt_ps_values(rows, table) + row * bytes,
                 table->float_type, table->width);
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
        scatter(remote, r,
                &(pt_row_update){.table = reads[r].table, .count = reads[r].count, .keys = reads[r].keys});
    if (!err) err = pt_ps_client_call(remote->client, "Pull");
    for (size_t r = 0; !err && r < count; r++) err = gather(remote, r, &reads[r]);
    return err;
}

static pontis_error *apply(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples) {
    remote_variables *remote = (remote_variables *)variables;
    pontis_error *err = begin_requests(remote, count, variables->pending.keys.size / sizeof(uint64_t),
                                       variables->pending.values.size);
    for (size_t u = 0; !err && u < count; u++) scatter(remote, u, &updates[u]);
    for (size_t s = 0; s < remote->ps_num; s++) remote->requests[s].examples = examples;
    return err ? err : pt_ps_client_call(remote->client, "Push");
}

static void release(pt_variables *variables) {
    remote_variables *remote = (remote_variables *)variables;
    pt_buffer_free(&remote->keys);
    pt_buffer_free(&remote->values);
    pt_arena_free(&remote->memory);
}

pontis_error *pt_remote_variables_new(pt_ps_client *client, pt_weights *weights, pt_variables **out) {
    pt_weights_clear_gradient(weights); /* an earlier run may have been left in the midst of a step */
    const pt_ps_run *run = pt_ps_client_run(client);
    remote_variables *remote = malloc(sizeof *remote);
    *out = (pt_variables *)remote;
    if (!remote) return pt_out_of_memory();
    *remote = (remote_variables){.client = client, .ps_num = run->ps_num};
    remote->base = (pt_variables){.weights = weights,
                                  .read = read_rows,
                                  .apply = apply,
                                  .release = release,
                                  .rival_batches = run->worker_num * run->accumulate_steps - 1};
    return NULL;
}

pontis_error *pt_remote_lease(pt_ps_client *client, const uint64_t *finished, size_t count, size_t wanted,
                              pt_batch_preference preference, pt_buffer *leased, pt_lease_reply *out) {
    Pontis__Ps__Request *request = pt_ps_client_begin(client, 1);
    request->n_finished = count;
    request->finished = (uint64_t *)finished;
    request->wanted = (uint32_t)wanted;
    request->shard = preference.shard;
    request->shards = preference.shards;
    pontis_error *err = pt_ps_client_call(client, "Lease");
    if (err) return err;
    const Pontis__Ps__Reply *reply = pt_ps_client_reply(client, 0);
    *out = (pt_lease_reply){.position = {.steps = reply->steps, .batches = reply->batches_done},
                            .reassigned = reply->batches_reassigned};
    if (reply->n_batches > wanted) return PT_ERROR(PT_EDATA, "ps 0 leased more batches than were wanted");
    return pt_buffer_append(leased, reply->batches, reply->n_batches * sizeof(uint64_t));
}

pontis_error *pt_remote_save(pt_ps_client *client, pt_checkpoint *checkpoint) {
    checkpoint->part_count = pt_ps_client_run(client)->ps_num;
    Pontis__Ps__Request *requests = pt_ps_client_begin(client, checkpoint->part_count);
    for (size_t s = 0; s < checkpoint->part_count; s++) {
        requests[s].checkpoint = checkpoint->id;
        requests[s].step = checkpoint->position.steps;
    }
    pontis_error *err = pt_ps_client_call(client, "Save");
    for (size_t s = 0; !err && s < checkpoint->part_count; s++) {
        const Pontis__Ps__Reply *reply = pt_ps_client_reply(client, s);
        checkpoint->parts[s] = (pt_part_digest){.bytes = reply->part_bytes, .checksum = reply->part_checksum};
    }
    return err;
}

pontis_error *pt_remote_fence_out_earlier(pt_ps_client *client) {
    pt_ps_client_begin(client, pt_ps_client_run(client)->ps_num);
    return pt_ps_client_call(client, "Hello");
}

pontis_error *pt_remote_check_fence(pt_ps_client *client) {
    pt_ps_client_begin(client, 1);
    return pt_ps_client_call(client, "Hello");
}
