#include "trainer/ps/remote.h"

/* What one server gets of one read or update. gRPC takes the buffers that are large. */
typedef struct {
    Pontis__Ps__Rows rows;
    pt_buffer keys, values;
} share;

typedef struct {
    pt_variables base;
    pt_ps_client *client;
    size_t ps_num;
    share *shares;   /* of the call under way, by entry and server */
    pt_arena memory; /* of that call */
} remote_variables;

static const pt_table_spec *spec_of(const remote_variables *remote, uint32_t table) {
    return (const pt_table_spec *)remote->base.weights->tables.data + table;
}

static size_t server_of(const remote_variables *remote, uint64_t key) {
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a job has at least one server */
    return pt_slice_of(key) % remote->ps_num;
}

/* Spreads one read's or update's keys, and its values if it has any, over the servers' shares. */
static pontis_error *scatter(const remote_variables *remote, const pt_row_update *update, share *shares) {
    const pt_table_spec *table = spec_of(remote, update->table);
    const size_t bytes = update->values ? pt_row_value_bytes(table) : 0;
    size_t counts[PT_SLICES] = {0};
    for (size_t i = 0; i < update->count; i++) counts[server_of(remote, update->keys[i])]++;
    for (size_t s = 0; s < remote->ps_num; s++) {
        pontis_error *err = pt_buffer_reserve(&shares[s].keys, counts[s], sizeof(uint64_t));
        if (!err) err = pt_buffer_reserve(&shares[s].values, counts[s], bytes);
        if (err) return err;
        Pontis__Ps__Rows *rows = &shares[s].rows;
        pontis__ps__rows__init(rows);
        rows->table = update->table;
        rows->kind = (Pontis__Ps__UpdateKind)update->kind;
        rows->stamp = update->stamp;
        rows->keys = shares[s].keys.data;
        if (bytes) pt_ps_set_values(rows, table, shares[s].values.data, counts[s]);
    }
    for (size_t i = 0; i < update->count; i++) {
        share *own = &shares[server_of(remote, update->keys[i])];
        if (bytes)
            memcpy((char *)own->values.data + own->rows.n_keys * bytes,
                   (const char *)update->values + i * bytes, bytes);
        own->rows.keys[own->rows.n_keys++] = update->keys[i];
    }
    return NULL;
}

static pontis_error *hand_over(remote_variables *remote, size_t server, size_t entries) {
    Pontis__Ps__Rows **rows = pt_arena_alloc(&remote->memory, entries, sizeof(Pontis__Ps__Rows *));
    pt_buffer **owners = pt_arena_alloc(&remote->memory, 2 * entries + 1, sizeof(pt_buffer *));
    if (!rows || !owners) return pt_out_of_memory();
    for (size_t entry = 0; entry < entries; entry++) {
        share *own = &remote->shares[entry * remote->ps_num + server];
        rows[entry] = &own->rows;
        owners[2 * entry] = &own->keys;
        owners[2 * entry + 1] = &own->values;
    }
    return pt_ps_client_set_rows(remote->client, server, rows, entries, owners);
}

/* Each server's request has an entry for each update. A read is one without values. */
static pontis_error *call_all(remote_variables *remote, const char *method, const pt_row_update *updates,
                              size_t count, uint64_t examples) {
    const size_t servers = remote->ps_num;
    Pontis__Ps__Request *requests = pt_ps_client_begin(remote->client, servers);
    share *shares = remote->shares = pt_arena_alloc(&remote->memory, count * servers, sizeof *shares);
    if (!shares) return pt_out_of_memory();
    pontis_error *err = NULL;
    for (size_t u = 0; !err && u < count; u++) err = scatter(remote, &updates[u], shares + u * servers);
    for (size_t s = 0; !err && s < servers; s++) {
        requests[s].examples = examples;
        requests[s].batches = (uint64_t *)remote->base.batches;
        requests[s].n_batches = remote->base.batch_count;
        err = hand_over(remote, s, count);
    }
    for (size_t i = 0; i < count * servers; i++) {
        pt_buffer_free(&shares[i].keys);
        pt_buffer_free(&shares[i].values);
    }
    return err ? err : pt_ps_client_call(remote->client, method);
}

static pontis_error *gather(remote_variables *remote, size_t entry, const pt_row_read *read) {
    const pt_table_spec *table = spec_of(remote, read->table);
    const size_t bytes = pt_row_value_bytes(table);
    pt_rpc_span values[PT_SLICES], stamps[PT_SLICES];
    for (size_t s = 0; s < remote->ps_num; s++) {
        pt_rpc_fields rows;
        pontis_error *err = pt_ps_client_rows(remote->client, s, entry, &rows);
        if (err) return pt_error_prefix(err, "ps %zu", s);
        values[s] = pt_ps_values(&rows, table);
        stamps[s] = rows.arrays[PT_ROWS_STAMPS];
        const size_t asked = remote->shares[entry * remote->ps_num + s].rows.n_keys;
        if (stamps[s].size != asked * sizeof *read->stamps || values[s].size != asked * bytes)
            return PT_ERROR(PT_EDATA, "the reply of ps %zu does not fit the request", s);
    }
    void *spare = pt_arena_alloc(&remote->memory, bytes, 1);
    if (!spare) return pt_out_of_memory();
    for (size_t i = 0; i < read->count; i++) {
        const size_t server = server_of(remote, read->keys[i]);
        pt_widen(read->values + i * table->width,
                 pt_rpc_span_next(&values[server], bytes, spare, &(size_t){1}), table->float_type,
                 table->width);
        if (read->stamps) pt_rpc_span_read(&stamps[server], &read->stamps[i], sizeof *read->stamps);
    }
    return NULL;
}

static pontis_error *read_rows(pt_variables *variables, const pt_row_read *reads, size_t count) {
    remote_variables *remote = (remote_variables *)variables;
    pt_row_update *asked = pt_arena_alloc(&remote->memory, count, sizeof *asked);
    if (!asked) return pt_out_of_memory();
    for (size_t r = 0; r < count; r++)
        asked[r] = (pt_row_update){.table = reads[r].table, .count = reads[r].count, .keys = reads[r].keys};
    pontis_error *err = call_all(remote, "Pull", asked, count, 0);
    for (size_t r = 0; !err && r < count; r++) err = gather(remote, r, &reads[r]);
    pt_arena_free(&remote->memory);
    return err;
}

static pontis_error *apply(pt_variables *variables, const pt_row_update *updates, size_t count,
                           uint64_t examples) {
    remote_variables *remote = (remote_variables *)variables;
    pontis_error *err = call_all(remote, "Push", updates, count, examples);
    variables->overlaps = false;
    for (size_t s = 0; !err && s < remote->ps_num; s++)
        variables->overlaps |= pt_ps_client_reply(remote->client, s)->overlaps;
    pt_arena_free(&remote->memory);
    return err;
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

static void name_checkpoint(const void *context, Pontis__Ps__Request *request) {
    const pt_checkpoint *checkpoint = context;
    request->checkpoint = checkpoint->id;
    request->step = checkpoint->position.steps;
}

static pontis_error *call_for_checkpoint(pt_ps_client *client, const char *method,
                                         const pt_checkpoint *checkpoint) {
    Pontis__Ps__Request *requests = pt_ps_client_begin(client, checkpoint->part_count);
    for (size_t g = 0; g < checkpoint->part_count; g++) name_checkpoint(checkpoint, &requests[g]);
    return pt_ps_client_call(client, method);
}

static pt_batch_set learned_by(const pt_ps_client *client, size_t group) {
    const Pontis__Ps__Reply *reply = pt_ps_client_reply(client, group);
    return (pt_batch_set){reply->batches_done, {reply->batches, .size = reply->n_batches * sizeof(uint64_t)}};
}

/* The groups differ only by the push of a worker that has just died. */
static pontis_error *write_learned(pt_ps_client *client, const char *folder,
                                   const pt_checkpoint *checkpoint) {
    const Pontis__Ps__Reply *first = pt_ps_client_reply(client, 0);
    const uint64_t end = first->n_batches ? first->batches[first->n_batches - 1] + 1 : first->batches_done;
    pt_batch_set by_all = {.floor = checkpoint->position.batches};
    pontis_error *err = NULL;
    for (uint64_t batch = by_all.floor; !err && batch < PT_MIN(end, pt_ps_client_run(client)->end_batch);
         batch++) {
        bool is_learned = true;
        for (size_t g = 0; is_learned && g < checkpoint->part_count; g++) {
            const pt_batch_set own = learned_by(client, g);
            is_learned = pt_batch_set_has(&own, batch);
        }
        if (is_learned) err = pt_batch_set_add(&by_all, batch);
    }
    if (!err) err = pt_batch_set_write(&by_all, folder, checkpoint);
    pt_buffer_free(&by_all.above);
    return err;
}

pontis_error *pt_remote_snapshot(pt_ps_client *client, const char *folder, pt_checkpoint *checkpoint) {
    checkpoint->part_count = pt_ps_client_run(client)->ps_num;
    if (pt_ps_client_run(client)->sync) return call_for_checkpoint(client, "Snapshot", checkpoint);
    pontis_error *err = pt_ps_client_call_at_cut(client, "Snapshot", name_checkpoint, checkpoint);
    if (err) return err;
    checkpoint->position.steps = pt_ps_client_reply(client, 0)->steps;
    return write_learned(client, folder, checkpoint);
}

pontis_error *pt_remote_save(pt_ps_client *client, pt_checkpoint *checkpoint, pt_save_state *out) {
    pontis_error *err = call_for_checkpoint(client, "Save", checkpoint);
    *out = PT_SAVED;
    for (size_t g = 0; !err && *out != PT_SAVE_LOST && g < checkpoint->part_count; g++) {
        const Pontis__Ps__Reply *reply = pt_ps_client_reply(client, g);
        checkpoint->parts[g] = (pt_part_digest){.bytes = reply->part_bytes, .checksum = reply->part_checksum};
        if (!reply->part_bytes) *out = reply->is_gone ? PT_SAVE_LOST : PT_BEING_SAVED;
    }
    return err;
}

pontis_error *pt_remote_fence_out_earlier(pt_ps_client *client) {
    pt_ps_client_begin(client, pt_ps_client_run(client)->ps_num);
    return pt_ps_client_call(client, "Hello");
}
