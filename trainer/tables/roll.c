#include "trainer/tables/roll.h"

#include <xxhash.h>

#define ROLE "tables"
#define LINE_BYTES 17 /* the note has a line for each name: its hash in hex */

static pt_short_text line_of(const char *sign, const char *name) {
    pt_short_text line;
    snprintf(line.text, sizeof line.text, "%s%016" PRIx64 "\n", sign,
             (uint64_t)XXH3_64bits(name, strlen(name)));
    return line;
}

static void remove_line(char *line) {
    memmove(line, line + LINE_BYTES, strlen(line + LINE_BYTES) + 1);
}

/* An entry is a line, after a + or a -. A note holds more names than a store does tables, so it fills up only
 * with lost ones. Then the oldest goes. */
static pontis_error *edit_roll(pt_note_occasion occasion, const char *own, const pt_buffer *entries,
                               pt_registry_note *note) {
    (void)entries;
    if (occasion != PT_AFTER_PUBLISHING) return NULL;
    char *line = strstr(note->text, own + 1);
    if (line && *own == '-') remove_line(line);
    if (line || *own == '-') return NULL;
    if (strlen(note->text) + LINE_BYTES >= sizeof note->text) remove_line(note->text);
    memcpy(note->text + strlen(note->text), own + 1, LINE_BYTES + 1);
    return NULL;
}

static pontis_error *open_roll(const pontis_table_store *store, bool reads, pt_registry **out) {
    return pt_registry_open(store->conf.zk_addr, store->conf.zk_path, &store->credentials, ROLE, reads,
                            edit_roll, out);
}

pontis_error *pt_table_roll_has(const pontis_table_store *store, const char *name, bool *out) {
    *out = false;
    if (!store->map) return NULL;
    pt_registry *registry = NULL;
    pt_registry_note note = {0};
    pt_buffer entries = {0};
    pontis_error *err = open_roll(store, true, &registry);
    if (!err) err = pt_registry_await_entries(registry, store->conf.connect_timeout);
    if (!err) err = pt_registry_read(registry, &(uint64_t){0}, &entries, &note);
    *out = strstr(note.text, line_of("", name).text) != NULL;
    pt_buffer_free(&entries);
    pt_registry_close(registry);
    return err;
}

pontis_error *pt_table_roll_set(const pontis_table_store *store, const char *name, bool is_listed) {
    if (!store->map) return NULL;
    pt_registry *registry = NULL;
    pontis_error *err = open_roll(store, false, &registry);
    if (!err)
        err = pt_registry_publish(registry, line_of(is_listed ? "+" : "-", name).text,
                                  store->conf.connect_timeout);
    pt_registry_close(registry);
    return err;
}
