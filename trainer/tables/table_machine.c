#include "trainer/tables/table_machine.h"

#include "common/base/clock.h"
#include "trainer/tables/arithmetic.h"
#include "trainer/tables/arrays.h"
#include "trainer/tables/group.h"

#define ROWS_AHEAD 8
#define MOST_BYTES_AHEAD 1536 /* of one row. The CPU finds the rest by itself */
#define MAX_SNAPSHOTS 64
#define MAX_LAPSE_SECONDS 600.0

/* A call's buffers. A check leaves the first five for its write. */
enum { KEYS, STAMPS, FOUND, GIVEN, STORED, VALUES, WRITTEN };

/* The rows that a call names. */
typedef struct {
    pt_table_share *table;
    size_t count;
    const uint64_t *keys, *stamps;
    pt_keyed_row **found; /* by the key alone */
    const void **given;   /* each one's values, in the request */
} row_list;

static row_list list_of(pt_table_share *table, const pt_ps_call *call) {
    const pt_buffer *buffers = call->buffers;
    return (row_list){table,
                      buffers[KEYS].size / sizeof(uint64_t),
                      buffers[KEYS].data,
                      buffers[STAMPS].size ? buffers[STAMPS].data : NULL,
                      buffers[FOUND].data,
                      buffers[GIVEN].data};
}

static uint64_t stamp_at(const row_list *list, size_t i) {
    return list->stamps ? list->stamps[i] : 0;
}

/* Row i, or NULL. For a loop over all: it prefetches the first `bytes` of a later one. */
static pt_keyed_row *row_at(const row_list *list, size_t i, size_t bytes) {
    const char *later = i + ROWS_AHEAD < list->count ? (const char *)list->found[i + ROWS_AHEAD] : NULL;
    for (size_t at = 0; later && at < PT_MIN(bytes, MOST_BYTES_AHEAD); at += PT_CACHE_LINE)
        __builtin_prefetch(later + at);
    if (later) __builtin_prefetch(later + bytes - 1);
    pt_keyed_row *row = list->found[i];
    return row && list->stamps && row->stamp != list->stamps[i]
               ? pt_row_map_find_stamped(&list->table->rows, list->keys[i], list->stamps[i])
               : row;
}

static pontis_error *admit(const void *state, const Pontis__Ps__Request *request) {
    const size_t groups = ((const pt_table_group *)state)->place.count;
    if (!request->table) return PT_ERROR(PT_EINVAL, "a call to a server of tables needs the field \"table\"");
    if (request->table->groups == groups) return NULL;
    return PT_ERROR(PT_EMISMATCH,
                    "the servers have been restarted with --ps_num %zu, in place of %u: open the store again",
                    groups, request->table->groups);
}

static pontis_error *arrays_of(const pt_ps_call *call, pt_table_arrays *out) {
    if (!call->exchange) {
        *out = pt_table_arrays_of_rows(call->request->rows[0]);
        return NULL;
    }
    pt_rpc_fields fields;
    if (call->exchange->part_count != 1) return PT_ERROR(PT_EINVAL, "the call takes one set of rows");
    pontis_error *err = pt_rpc_fields_find_within(call->exchange->parts[0], &fields);
    if (err) err->code = PT_EINVAL;
    *out = pt_table_arrays_of_fields(&fields);
    return err;
}

static pontis_error *copy_array(pt_table_array array, pt_buffer *to) {
    pontis_error *err = pt_buffer_resize(to, array.span.size, 1);
    if (!err) pt_table_array_read(&array, to->data, to->size);
    return err;
}

static pontis_error *check_owner(const pt_table_group *self, uint64_t key) {
    if (pt_slice_of(key) % (uint32_t)self->place.count == self->place.index) return NULL;
    return PT_ERROR(PT_EINVAL, "the key %" PRIu64 " belongs to another group", key);
}

/* Reads the keys, and looks them up. */
static pontis_error *read_keys(const pt_table_group *self, pt_ps_call *call, pt_table_arrays *arrays,
                               row_list *out) {
    pt_table_share *table = NULL;
    pontis_error *err = pt_table_group_share(self, call, PT_TABLE_LIVE, &table);
    if (!err) err = arrays_of(call, arrays);
    if (err) return err;
    const size_t bytes = arrays->keys.span.size;
    if (bytes % sizeof(uint64_t) || arrays->stamps.span.size != (table->rows.stamp_is_key ? bytes : 0))
        return PT_ERROR(PT_EINVAL, "the keys are not of the table's kind");
    err = copy_array(arrays->keys, &call->buffers[KEYS]);
    if (!err) err = copy_array(arrays->stamps, &call->buffers[STAMPS]);
    if (!err) err = pt_buffer_resize(&call->buffers[FOUND], bytes / sizeof(uint64_t), sizeof(pt_keyed_row *));
    if (err) return err;
    *out = list_of(table, call);
    for (size_t i = 0; !err && i < out->count; i++) {
        out->found[i] = pt_row_map_find_next(&table->rows, out->keys + i, out->count - i);
        err = check_owner(self, out->keys[i]);
    }
    return err;
}

static pontis_error *add_reply_rows(pt_ps_call *call, Pontis__Ps__Rows **out) {
    *out = pt_arena_alloc(&call->memory, 1, sizeof **out);
    call->reply.rows = pt_arena_alloc(&call->memory, 1, sizeof(Pontis__Ps__Rows *));
    if (!*out || !call->reply.rows) return pt_out_of_memory();
    pontis__ps__rows__init(*out);
    call->reply.rows[call->reply.n_rows++] = *out;
    return NULL;
}

static pontis_error *pull(void *state, pt_ps_call *call) {
    row_list list = {0};
    pontis_error *err = read_keys(state, call, &(pt_table_arrays){0}, &list);
    if (err) return err;
    const pt_table_config *config = &list.table->config;
    const size_t bytes = config->width * sizeof(float);
    Pontis__Ps__Rows *answer = NULL;
    err = pt_ps_check_reply_size(call, list.count * (bytes + 1));
    if (!err) err = pt_buffer_reserve(&call->buffers[VALUES], list.count, bytes);
    if (!err) err = pt_buffer_reserve(&call->buffers[WRITTEN], list.count, 1);
    if (!err) err = add_reply_rows(call, &answer);
    if (err) return err;
    answer->values = call->buffers[VALUES].data;
    answer->n_values = list.count * config->width;
    answer->written = (ProtobufCBinaryData){list.count, call->buffers[WRITTEN].data};
    for (size_t i = 0; i < list.count; i++) {
        const pt_keyed_row *row = row_at(&list, i, sizeof *row + bytes);
        float *values = answer->values + i * config->width;
        answer->written.data[i] = row != NULL;
        if (row)
            memcpy(values, row->values, bytes);
        else
            pt_table_start_values(config, list.keys[i], stamp_at(&list, i), values);
    }
    return NULL;
}

static pontis_error *not_finite(void) {
    return PT_ERROR(PT_EINVAL, "a row has a number that is not finite");
}

/* The values stay in the request. Only a row that lies in two slices is copied. */
static pontis_error *locate_values(pt_table_array values, size_t count, size_t width, pt_ps_call *call) {
    const size_t bytes = width * sizeof(float);
    if (values.span.size != count * bytes)
        return PT_ERROR(PT_EINVAL, "%zu values do not make a row of %zu for each of %zu keys",
                        values.span.size / sizeof(float), width, count);
    pontis_error *err = pt_buffer_resize(&call->buffers[GIVEN], count, sizeof(void *));
    const void **given = call->buffers[GIVEN].data;
    for (void *spare = NULL; !err && count;) {
        if (!spare) spare = pt_arena_alloc(&call->memory, bytes, 1);
        if (!spare) return pt_out_of_memory();
        size_t run = count;
        const char *first = pt_table_array_next(&values, bytes, spare, &run);
        if (first == spare) spare = NULL;
        if (!pt_all_finite((const pt_loose_float *)first, run * width)) return not_finite();
        for (size_t i = 0; i < run; i++) *given++ = first + i * bytes;
        count -= run;
    }
    return err;
}

static pontis_error *check_assign(void *state, pt_ps_call *call) {
    pt_table_group *self = state;
    pt_table_arrays arrays = {0};
    row_list list = {0};
    pontis_error *err = read_keys(self, call, &arrays, &list);
    if (!err) err = locate_values(arrays.values, list.count, list.table->config.width, call);
    if (err) return err;
    const size_t row_bytes = list.table->rows.row_bytes;
    size_t added = 0, copied = 0;
    for (size_t i = 0; i < list.count; i++) added += !list.found[i];
    pt_table_group_end_snapshots(self, 0, NULL);
    const pt_table_snapshot *snapshots = self->snapshots.data;
    for (size_t s = 0; s < self->snapshots.size / sizeof *snapshots; s++)
        if (snapshots[s].table == list.table)
            copied += pt_row_snapshot_bytes(snapshots[s].rows) + (list.count - added) * row_bytes;
    return pt_ps_check_room(call, added * (row_bytes + PT_MAX_ROW_MAP_OVERHEAD), copied);
}

static pontis_error *check_push(void *state, pt_ps_call *call) {
    const Pontis__Ps__TableCall *asked = call->request->table;
    pt_table_share *table = NULL;
    pontis_error *err = pt_table_group_share(state, call, PT_TABLE_LIVE, &table);
    if (!err) err = pt_table_check_step(table->name, &table->config, asked->learning_rate, asked->step);
    return err ? err : check_assign(state, call);
}

/* Row i, which is about to change. If it is new it is all zero. NULL when memory runs out. */
static pt_keyed_row *open_row(const pt_table_group *self, const row_list *list, size_t i, pt_keyed_row *row) {
    if (!row)
        row = pt_row_map_get_stamped(&list->table->rows, list->keys[i], stamp_at(list, i), &(bool){false});
    const pt_table_snapshot *snapshots = self->snapshots.data;
    for (size_t s = 0; row && s < self->snapshots.size / sizeof *snapshots; s++)
        if (snapshots[s].table == list->table && !pt_row_snapshot_keep(snapshots[s].rows, row)) return NULL;
    return row;
}

static pontis_error *assign(void *state, pt_ps_call *call) {
    pt_table_share *table = NULL;
    pontis_error *err = pt_table_group_share(state, call, PT_TABLE_LIVE, &table);
    if (err) return err;
    const row_list list = list_of(table, call);
    const size_t bytes = table->config.width * sizeof(float);
    for (size_t i = 0; i < list.count; i++) {
        pt_keyed_row *old = row_at(&list, i, sizeof *old + bytes), *row = open_row(state, &list, i, old);
        if (!row) return pt_out_of_memory();
        memcpy(row->values, list.given[i], bytes);
        if (!old) pt_table_start_state(&table->config, row->values);
    }
    return NULL;
}

/* Whether a row is refused depends on that row alone, as a follower that is catching up needs. */
static pontis_error *push(void *state, pt_ps_call *call) {
    const Pontis__Ps__TableCall *asked = call->request->table;
    pt_table_share *table = NULL;
    pontis_error *err = pt_table_group_share(state, call, PT_TABLE_LIVE, &table);
    if (err) return err;
    const pt_table_config *config = &table->config;
    const size_t floats = pt_table_row_floats(config);
    float *start = pt_arena_alloc(&call->memory, 2 * floats, sizeof *start);
    if (!start) return pt_out_of_memory();
    float *next = start + floats;
    pt_table_start_state(config, start);
    const uint64_t step = asked->step ? asked->step : table->steps + 1;
    table->steps = PT_MAX(table->steps, step);
    const float stride = pt_table_stride(config, asked->learning_rate, step);
    const row_list list = list_of(table, call);
    for (size_t i = 0; i < list.count; i++) {
        pt_keyed_row *row = row_at(&list, i, table->rows.row_bytes);
        if (!row) pt_table_start_values(config, list.keys[i], stamp_at(&list, i), start);
        if (!pt_table_step_row(config, stride, row ? row->values : start, list.given[i], next)) {
            call->reply.refused_rows++;
            continue;
        }
        row = open_row(state, &list, i, row);
        if (!row) return pt_out_of_memory();
        memcpy(row->values, next, floats * sizeof *next);
    }
    return NULL;
}

static pontis_error *check_fill(void *state, pt_ps_call *call) {
    pt_table_share *table = NULL;
    pt_table_arrays arrays = {0};
    pt_buffer *stored = &call->buffers[STORED];
    pontis_error *err = pt_table_group_share(state, call, PT_TABLE_LOADING, &table);
    if (!err) err = arrays_of(call, &arrays);
    if (!err) err = copy_array(arrays.stored, stored);
    if (err) return err;
    const size_t row_bytes = table->rows.row_bytes;
    if (stored->size % row_bytes || call->request->table->step > INT64_MAX)
        return PT_ERROR(PT_EINVAL, "the rows do not fit the table");
    for (size_t at = 0; !err && at < stored->size; at += row_bytes) {
        const pt_keyed_row *row = (const pt_keyed_row *)((const char *)stored->data + at);
        err = pt_all_finite(row->values, pt_table_row_floats(&table->config)) ? check_owner(state, row->key)
                                                                              : not_finite();
    }
    return err ? err
               : pt_ps_check_room(call, stored->size / row_bytes * (row_bytes + PT_MAX_ROW_MAP_OVERHEAD), 0);
}

static pontis_error *fill(void *state, pt_ps_call *call) {
    const pt_buffer *stored = &call->buffers[STORED];
    pt_table_share *table = NULL;
    pontis_error *err = pt_table_group_share(state, call, PT_TABLE_LOADING, &table);
    if (!err) table->steps = call->request->table->step;
    for (size_t at = 0; !err && at < stored->size; at += table->rows.row_bytes)
        err = pt_row_map_put(&table->rows, (const pt_keyed_row *)((const char *)stored->data + at));
    return err;
}

static pontis_error *take_snapshot(void *state, pt_ps_call *call) {
    pt_table_group *self = state;
    const Pontis__Ps__TableCall *asked = call->request->table;
    if (!asked->snapshot || !(asked->lapse_seconds > 0))
        return PT_ERROR(PT_EINVAL, "a snapshot needs an id, and a time to lapse in");
    pt_table_snapshot snapshot = {.id = asked->snapshot,
                                  .read_at = pt_now(),
                                  .lapse_seconds = PT_MIN(asked->lapse_seconds, MAX_LAPSE_SECONDS)};
    pt_table_group_end_snapshots(self, snapshot.id, NULL);
    if (self->snapshots.size == MAX_SNAPSHOTS * sizeof snapshot)
        return PT_ERROR(PT_ELIMIT, "at most %d saves can run at once", MAX_SNAPSHOTS);
    pontis_error *err = pt_table_group_share(self, call, PT_TABLE_LIVE, &snapshot.table);
    if (!err) err = pt_row_snapshot_new(&snapshot.table->rows, &snapshot.rows);
    if (!err) err = pt_buffer_append(&self->snapshots, &snapshot, sizeof snapshot);
    if (err) pt_row_snapshot_free(snapshot.rows);
    return err ? err : pt_table_group_find(self, call);
}

static pontis_error *read_snapshot(void *state, pt_ps_call *call) {
    pt_table_group *self = state;
    const Pontis__Ps__TableCall *asked = call->request->table;
    pt_table_snapshot *snapshot = NULL, *snapshots = self->snapshots.data;
    if (!asked->row_count) pt_table_group_end_snapshots(self, asked->snapshot, NULL);
    for (size_t s = 0; s < self->snapshots.size / sizeof *snapshots; s++)
        if (snapshots[s].id == asked->snapshot) snapshot = &snapshots[s];
    call->reply.is_gone = !snapshot;
    if (!snapshot) return NULL;
    const size_t end = pt_row_snapshot_count(snapshot->rows), row_bytes = snapshot->table->rows.row_bytes;
    if (asked->first_row < snapshot->first_row || asked->first_row > end)
        return PT_ERROR(PT_EINVAL, "the snapshot has no row %" PRIu64 " left", asked->first_row);
    snapshot->read_at = pt_now();
    while (snapshot->first_row < asked->first_row)
        pt_row_snapshot_release(snapshot->rows, snapshot->first_row++);
    const size_t count = PT_MIN(asked->row_count, end - asked->first_row);
    Pontis__Ps__Rows *answer = NULL;
    pontis_error *err = pt_ps_check_reply_size(call, count * row_bytes);
    if (!err) err = pt_buffer_reserve(&call->buffers[STORED], count, row_bytes);
    if (!err) err = add_reply_rows(call, &answer);
    if (err) return err;
    answer->stored = (ProtobufCBinaryData){count * row_bytes, call->buffers[STORED].data};
    for (size_t i = 0; i < count; i++)
        memcpy(answer->stored.data + i * row_bytes, pt_row_snapshot_at(snapshot->rows, asked->first_row + i),
               row_bytes);
    return NULL;
}

static const pt_ps_method methods[] = {
    {"TablePull", PT_PS_READ, NULL, pull},
    {"TablePush", PT_PS_PUSH, check_push, push},
    {"TableAssign", PT_PS_PUSH, check_assign, assign},
    {"TableFind", PT_PS_READ, NULL, pt_table_group_find},
    {"TableChange", PT_PS_WRITE, pt_table_group_check_change, pt_table_group_change},
    {"TableFill", PT_PS_WRITE, check_fill, fill},
    {"TableSnapshot", PT_PS_LOCAL, NULL, take_snapshot},
    {"TableRead", PT_PS_LOCAL, NULL, read_snapshot},
    {0},
};

const pt_ps_machine pt_table_machine = {.methods = methods,
                                        .starts_afresh = true,
                                        .open = pt_table_group_open,
                                        .restore = pt_table_group_restore,
                                        .summarize = pt_table_group_summarize,
                                        .close = pt_table_group_close,
                                        .admit = admit,
                                        .find_table = pt_table_group_rows};
