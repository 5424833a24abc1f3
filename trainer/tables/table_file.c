/* Saves and loads, which stream through the client. docs/internals/tables.md has the format. */
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "common/io/file.h"
#include "trainer/tables/arithmetic.h"
#include "trainer/tables/names.h"
#include "trainer/tables/roll.h"

#define MAGIC "PONTISTB"
#define VERSION 1
#define PAGE_BYTES ((size_t)1 << 20) /* for each group. A push may have to wait while one is copied */
#define MOST_BYTES_AT_ONCE ((size_t)16 << 20)
#define TRIES_TO_SAVE 10

typedef struct {
    char magic[8];
    uint64_t version;
    pt_table_config config;
    uint64_t steps, rows;
    uint64_t checksum; /* of the above */
} file_header;

static_assert(sizeof(file_header) == 120, "the header has no padding");

static uint64_t checksum_of(const file_header *header) {
    return XXH3_64bits(header, offsetof(file_header, checksum));
}

static size_t row_bytes_of(const file_header *header) {
    return pt_keyed_row_bytes(pt_table_row_floats(&header->config));
}

static size_t page_rows(const pontis_table_store *store, const file_header *header) {
    return pt_ceil_div(
        PT_MIN(PT_MIN(PAGE_BYTES, store->conf.chunk_bytes), MOST_BYTES_AT_ONCE / store->groups),
        row_bytes_of(header));
}

typedef struct {
    pt_table_caller *caller;
    Pontis__Ps__TableCall fields;
    file_header header;
    uint64_t rows[PT_SLICES]; /* of each group's snapshot */
    pt_output *output;
    bool is_gone; /* a server has lost its snapshot */
} saver;

static pontis_error *take_snapshot(saver *self, pontis_table *table) {
    pt_table_caller *caller = self->caller;
    pontis_error *err = NULL;
    do {
        self->fields.generation = table->generation;
        pt_table_caller_begin(caller, self->fields);
        err = pt_table_caller_call_at_cut(caller, "TableSnapshot");
    } while (pt_table_has_moved(table, caller, self->fields.generation, &err));
    self->header = (file_header){.version = VERSION, .config = table->config};
    memcpy(self->header.magic, MAGIC, sizeof self->header.magic);
    for (size_t g = 0; !err && g < caller->store->groups; g++) {
        Pontis__Ps__TableState state = {0};
        err = pt_table_caller_state(caller, g, &state);
        self->header.rows += self->rows[g] = state.rows;
        self->header.steps = PT_MAX(self->header.steps, state.steps);
    }
    self->header.checksum = checksum_of(&self->header);
    return err;
}

static pontis_error *write_page(saver *self, size_t group, size_t bytes, XXH3_state_t *hash) {
    pt_buffer *page = self->caller->scratch;
    pt_table_arrays arrays;
    pontis_error *err = pt_table_caller_arrays(self->caller, group, &arrays);
    if (!err && arrays.stored.span.size != bytes)
        err = PT_ERROR(PT_EDATA, "the reply of group %zu does not fit the request", group);
    if (!err) err = pt_buffer_reserve(page, bytes, 1);
    if (err) return err;
    pt_table_array_read(&arrays.stored, page->data, bytes);
    XXH3_64bits_update(hash, page->data, bytes);
    return pt_output_write(self->output, page->data, bytes);
}

static pontis_error *write_snapshot(saver *self) {
    pt_table_caller *caller = self->caller;
    const size_t groups = caller->store->groups, most = page_rows(caller->store, &self->header);
    XXH3_state_t hash;
    XXH3_INITSTATE(&hash);
    XXH3_64bits_reset(&hash);
    pontis_error *err = pt_output_write(self->output, &self->header, sizeof self->header);
    for (uint64_t first = 0, left = self->header.rows; !err && left; first += most) {
        pt_table_caller_begin(caller, self->fields);
        for (size_t g = 0; g < groups; g++) {
            caller->parts[g].table.first_row = first;
            caller->parts[g].table.row_count =
                first < self->rows[g] ? PT_MIN(most, self->rows[g] - first) : 0;
        }
        err = pt_table_caller_call(caller, "TableRead", groups);
        for (size_t g = 0; !err && g < groups; g++) {
            const uint64_t count = caller->parts[g].table.row_count;
            self->is_gone = count && pt_table_caller_reply(caller, g)->is_gone;
            if (self->is_gone) return NULL;
            if (count) err = write_page(self, g, count * row_bytes_of(&self->header), &hash);
            left -= count;
        }
    }
    const uint64_t checksum = XXH3_64bits_digest(&hash);
    return err ? err : pt_output_write(self->output, &checksum, sizeof checksum);
}

static bool is_silence(const pontis_error *err) {
    return err && (err->code == PT_ETIMEOUT || err->code == PT_EUNAVAILABLE);
}

static pontis_error *try_to_save(saver *self, pontis_table *table, const char *path) {
    self->is_gone = false;
    self->output = NULL;
    pontis_error *err = pt_output_create(path, &self->output);
    if (err) return err;
    err = take_snapshot(self, table);
    if (!err) err = write_snapshot(self);
    if (!is_silence(err)) { /* else the snapshots lapse */
        pt_table_caller_begin(self->caller, self->fields);
        pt_error_free(pt_table_caller_call(self->caller, "TableRead", self->caller->store->groups));
    }
    if (!err && !self->is_gone) err = pt_output_publish(self->output);
    pt_output_close(self->output);
    return err;
}

pontis_error *pontis_table_save(pontis_table *table, const char *path) {
    if (!path) return PT_ERROR(PT_EINVAL, "the path is NULL");
    saver self = {.is_gone = true};
    pontis_error *err = pt_table_take_caller(table, &self.caller);
    if (err) return err;
    self.fields = pt_table_call_for(table->name, 0);
    /* So that a push which waits for a vanished client's copies outlasts them. */
    self.fields.lapse_seconds = table->store->conf.call_timeout / 2;
    err = pt_table_random_id(&self.fields.snapshot);
    for (int tries = 0; !err && self.is_gone; tries++)
        err = tries < TRIES_TO_SAVE
                  ? try_to_save(&self, table, path)
                  : PT_ERROR(PT_EUNAVAILABLE,
                             "the save of \"%s\" began %d times, and each time a server lost its snapshot",
                             table->name, tries);
    return pt_table_caller_return(self.caller, err);
}

static pontis_error *damaged(const char *path, const char *fault) {
    return PT_ERROR(PT_EDATA, "%s is damaged: %s", path, fault);
}

static pontis_error *read_header(const pt_input *input, const char *path, file_header *header) {
    const uint64_t size = pt_input_size(input), frame = sizeof *header + sizeof(uint64_t);
    pontis_error *err = pt_input_read(input, 0, header, PT_MIN(size, sizeof *header));
    if (err) return err;
    if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return PT_ERROR(PT_EDATA, "%s is not a saved table", path);
    if (size < frame) return damaged(path, "it is cut short");
    if (header->checksum != checksum_of(header)) return damaged(path, "its header's checksum is wrong");
    if (header->version != VERSION)
        return PT_ERROR(PT_EUNSUPPORTED, "%s has format %" PRIu64 ", and this version of Pontis reads %d",
                        path, header->version, VERSION);
    pontis_error *fault = pt_table_config_read(&header->config, sizeof header->config, &header->config);
    err = fault ? damaged(path, fault->message) : NULL;
    pt_error_free(fault);
    if (!err &&
        ((size - frame) % row_bytes_of(header) || (size - frame) / row_bytes_of(header) != header->rows))
        err = damaged(path, "its size is not that of its rows");
    return err;
}

/* Every group gets at least one call, which has the steps. */
static pontis_error *send_rows(pt_table_caller *caller, Pontis__Ps__TableCall fields, const pt_input *input,
                               const char *path, const file_header *header) {
    const size_t groups = caller->store->groups, row_bytes = row_bytes_of(header),
                 most = groups * page_rows(caller->store, header);
    XXH3_state_t hash;
    XXH3_INITSTATE(&hash);
    XXH3_64bits_reset(&hash);
    pt_buffer *page = caller->scratch;
    fields.step = header->steps;
    pontis_error *err = NULL;
    for (uint64_t first = 0; !err && (!first || first < header->rows); first += most) {
        pt_table_caller_begin(caller, fields);
        err = pt_buffer_resize(page, PT_MIN(most, header->rows - first), row_bytes);
        if (!err) err = pt_input_read(input, sizeof *header + first * row_bytes, page->data, page->size);
        if (!err) XXH3_64bits_update(&hash, page->data, page->size);
        for (size_t at = 0; !err && at < page->size; at += row_bytes) {
            const pt_keyed_row *row = (const pt_keyed_row *)((const char *)page->data + at);
            err = pt_all_finite(row->values, pt_table_row_floats(&header->config))
                      ? pt_buffer_append(&caller->parts[pt_table_group_of(caller->store, row->key)].stored,
                                         row, row_bytes)
                      : damaged(path, "it has a number that is not finite");
        }
        if (!err) err = pt_table_caller_call(caller, "TableFill", groups);
    }
    uint64_t checksum = 0;
    if (!err) err = pt_input_read(input, pt_input_size(input) - sizeof checksum, &checksum, sizeof checksum);
    return err || checksum == XXH3_64bits_digest(&hash) ? err : damaged(path, "its checksum is wrong");
}

static pontis_error *interrupted(const char *name) {
    return PT_ERROR(PT_EUNAVAILABLE,
                    "the load of \"%s\" was cut short by another load, a drop or a server's restart", name);
}

/* The rows go into a generation of their own, which becomes live only when all of the file has been checked.
 */
static pontis_error *load(pt_table_caller *caller, const char *name, const pt_input *input, const char *path,
                          pt_table_facts *facts) {
    file_header header = {0};
    uint64_t generation = 0;
    pontis_error *err = read_header(input, path, &header);
    if (!err) err = pt_table_look_up(caller, name, facts);
    if (!err && facts->live)
        err = pt_error_prefix(pt_table_config_compare(name, &facts->config, &header.config),
                              "%s does not fit", path);
    if (!err)
        err =
            pt_table_begin(caller, name, PONTIS__PS__TABLE_ACTION__LOAD, &header.config, facts, &generation);
    if (err) return err;
    err = send_rows(caller, pt_table_call_for(name, generation), input, path, &header);
    if (!err) err = pt_table_look_up(caller, name, facts);
    if (!err && (facts->loading != generation || facts->loaded_rows != header.rows))
        err = facts->loading != generation
                  ? interrupted(name)
                  : PT_ERROR(
                        PT_EDATA,
                        "the table got %s of the %s rows of %s: a key is repeated, or a server was restarted",
                        pt_count_text(facts->loaded_rows).text, pt_count_text(header.rows).text, path);
    if (!err) err = pt_table_end(caller, name, PONTIS__PS__TABLE_ACTION__COMMIT, generation, facts);
    if (!err && (facts->live != generation || facts->is_lost)) err = interrupted(name);
    if (err && !is_silence(err))
        pt_error_free(pt_table_end(caller, name, PONTIS__PS__TABLE_ACTION__DISCARD, generation, facts));
    if (!err || err->code != PT_ENOTFOUND) return err;
    pt_error_free(err);
    return interrupted(name);
}

pontis_error *pontis_table_load(pontis_table_store *store, const char *name, const char *path,
                                pontis_table **out) {
    if (out) *out = NULL;
    if (!path) return PT_ERROR(PT_EINVAL, "the path is NULL");
    pt_table_caller *caller = NULL;
    pt_input *input = NULL;
    pt_table_facts facts = {0};
    pontis_error *err = pt_table_caller_take(store, &caller);
    if (!err) err = pt_input_open(path, &input);
    if (!err) err = load(caller, name, input, path, &facts);
    if (!err) err = pt_table_roll_set(store, name, true);
    if (!err && out) err = pt_table_new(store, name, &facts, out);
    pt_input_close(input);
    return pt_table_caller_return(caller, err);
}
