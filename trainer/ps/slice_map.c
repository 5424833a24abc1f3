#include "trainer/ps/slice_map.h"

#include <pthread.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "trainer/variables/rows.h"

#define ROLE "slices"

/* As text it is a line of the first two numbers, and a line for each view: 256 of them must fit in a note. */
typedef struct {
    uint64_t run, ps_num;
    pt_view views[PT_SLICES];
} view_list;

struct pt_slice_map {
    pt_registry *registry;
    pthread_mutex_t lock;
    uint64_t version;
    pt_buffer entries;
    pt_registry_note note;
    view_list agreed, claims;
    pt_ps_server self, servers[PT_SLICES];
    double listed_until[PT_SLICES];
};

static bool read_numbers(const char **text, uint64_t *const *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const size_t length = strcspn(*text, " \n");
        if (!(*text)[length] || !pt_parse_u64(*text, length, numbers[i])) return false;
        *text += length + 1;
    }
    return true;
}

static void read_views(const char *text, view_list *out) {
    *out = (view_list){0};
    if (!read_numbers(&text, (uint64_t *[]){&out->run, &out->ps_num}, 2) || out->ps_num > PT_SLICES)
        out->ps_num = 0;
    uint64_t group = 0;
    pt_view view = {0};
    while (
        read_numbers(&text, (uint64_t *[]){&group, &view.epoch, &view.side, &view.primary, &view.backup}, 5))
        if (group < out->ps_num && view.side < 2) out->views[group] = view;
}

static pontis_error *write_views(const view_list *list, pt_buffer *text) {
    pontis_error *err = pt_buffer_printf(text, "%" PRIu64 " %" PRIu64 "\n", list->run, list->ps_num);
    for (size_t group = 0; !err && group < list->ps_num; group++) {
        const pt_view *view = &list->views[group];
        if (view->epoch)
            err = pt_buffer_printf(text, "%zu %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", group,
                                   view->epoch, view->side, view->primary, view->backup);
    }
    return err;
}

/* False for an entry that is not ours. `claims` may be NULL. */
static bool read_entry(const char *text, pt_ps_server *server, view_list *claims) {
    yajl_val entry = NULL;
    pontis_error *err = pt_json_parse(text, strlen(text), &entry);
    *server = (pt_ps_server){.run = pt_json_get_u64(entry, "run", INT64_MAX, &err),
                             .ps_num = pt_json_get_u64(entry, "ps_num", PT_SLICES, &err),
                             .replicas = pt_json_get_u64(entry, "replicas", 2, &err),
                             .index = pt_json_get_u64(entry, "index", PT_SLICES - 1, &err),
                             .incarnation = pt_json_get_u64(entry, "incarnation", INT64_MAX, &err),
                             .is_present = true};
    snprintf(server->address, sizeof server->address, "%s", pt_json_get_string(entry, "address", &err));
    if (claims) read_views(pt_json_get_string(entry, "claims", &err), claims);
    yajl_tree_free(entry);
    pt_error_free(err);
    return !err && server->ps_num;
}

static bool has_server_in(const view_list *list, const pt_buffer *entries) {
    pt_ps_server server;
    for (size_t at = 0; at < entries->size; at += strlen((const char *)entries->data + at) + 1)
        if (read_entry((const char *)entries->data + at, &server, NULL) && server.run == list->run &&
            server.ps_num == list->ps_num)
            return true;
    return false;
}

/* A later run begins the note anew. An earlier one may only when the note's own servers have all gone. */
static pontis_error *apply_claims(pt_note_occasion occasion, const char *own, const pt_buffer *entries,
                                  pt_registry_note *note) {
    pt_ps_server self;
    view_list agreed, claims;
    if (occasion != PT_AFTER_PUBLISHING || !read_entry(own, &self, &claims)) return NULL;
    read_views(note->text, &agreed);
    if (agreed.run != self.run || agreed.ps_num != self.ps_num) {
        if (self.run <= agreed.run && has_server_in(&agreed, entries)) return NULL;
        agreed = (view_list){.run = self.run, .ps_num = self.ps_num};
    }
    for (size_t group = 0; group < agreed.ps_num; group++)
        if (claims.views[group].epoch > agreed.views[group].epoch) agreed.views[group] = claims.views[group];
    pt_buffer text = {0};
    pontis_error *err = write_views(&agreed, &text);
    if (!err) snprintf(note->text, sizeof note->text, "%s", (const char *)text.data);
    pt_buffer_free(&text);
    return err;
}

pontis_error *pt_slice_map_open(const char *zk_addr, const char *zk_path, const pt_credentials *credentials,
                                pt_slice_map **out) {
    pt_slice_map *map = *out = calloc(1, sizeof *map);
    if (!map) return pt_out_of_memory();
    pthread_mutex_init(&map->lock, NULL);
    return pt_registry_open(zk_addr, zk_path, credentials, ROLE, true, apply_claims, &map->registry);
}

void pt_slice_map_close(pt_slice_map *map) {
    if (!map) return;
    pt_registry_close(map->registry);
    pt_buffer_free(&map->entries);
    pthread_mutex_destroy(&map->lock);
    free(map);
}

pontis_error *pt_slice_map_await(pt_slice_map *map, double timeout) {
    return pt_registry_await_entries(map->registry, timeout);
}

static void lock_latest(pt_slice_map *map) {
    pthread_mutex_lock(&map->lock);
    const uint64_t before = map->version;
    pt_error_free(pt_registry_read(map->registry, &map->version, &map->entries,
                                   &map->note)); /* the next call tries again */
    if (map->version == before) return;
    /* A ZooKeeper that has come back empty gets the claims again. */
    if (*map->note.text) read_views(map->note.text, &map->agreed);
    for (size_t index = 0; index < PT_SLICES; index++) {
        if (map->servers[index].is_present) map->listed_until[index] = pt_now();
        map->servers[index].is_present = false;
    }
    const char *entries = map->entries.data;
    pt_ps_server server;
    for (size_t at = 0; at < map->entries.size; at += strlen(entries + at) + 1)
        if (read_entry(entries + at, &server, NULL) &&
            server.incarnation >= map->servers[server.index].incarnation)
            map->servers[server.index] = server;
}

pt_view pt_slice_map_view(pt_slice_map *map, uint64_t run, size_t group) {
    lock_latest(map);
    const pt_view view = map->agreed.run == run ? map->agreed.views[group] : (pt_view){0};
    pthread_mutex_unlock(&map->lock);
    return view;
}

pt_ps_server pt_slice_map_server(pt_slice_map *map, size_t index) {
    lock_latest(map);
    const pt_ps_server server = map->servers[index];
    pthread_mutex_unlock(&map->lock);
    return server;
}

double pt_slice_map_absence(pt_slice_map *map, size_t index) {
    lock_latest(map);
    const double seconds = map->servers[index].is_present ? 0 : pt_now() - map->listed_until[index];
    pthread_mutex_unlock(&map->lock);
    return seconds;
}

bool pt_slice_map_is_lost(pt_slice_map *map, uint64_t run, size_t group) {
    lock_latest(map);
    const pt_view view = map->agreed.views[group];
    const size_t count = map->agreed.ps_num;
    const bool is_lost =
        map->agreed.run == run && view.epoch &&
        map->servers[pt_server_of_group(group, view.side, count)].incarnation > view.primary &&
        (!view.backup ||
         map->servers[pt_server_of_group(group, !view.side, count)].incarnation > view.backup);
    pthread_mutex_unlock(&map->lock);
    return is_lost;
}

/* Under the lock, so that the latest entry has all claims. */
static pontis_error *publish(pt_slice_map *map) {
    const pt_ps_server *self = &map->self;
    pt_buffer claims = {0}, entry = {0};
    pontis_error *err = write_views(&map->claims, &claims);
    pt_json_writer json = {0};
    pt_json_begin_object(&json, NULL);
    pt_json_u64(&json, "run", self->run);
    pt_json_u64(&json, "ps_num", self->ps_num);
    pt_json_u64(&json, "replicas", self->replicas);
    pt_json_u64(&json, "index", self->index);
    pt_json_u64(&json, "incarnation", self->incarnation);
    pt_json_string(&json, "address", self->address);
    pt_json_text(&json, "claims", claims.data, claims.size);
    pt_json_end_object(&json);
    err = pt_error_first(err, pt_json_finish(&json, &entry));
    if (!err) err = pt_error_ignore(pt_registry_publish(map->registry, entry.data, 0), PT_ETIMEOUT);
    pt_buffer_free(&claims);
    pt_buffer_free(&entry);
    return err;
}

pontis_error *pt_slice_map_join(pt_slice_map *map, const pt_ps_server *self, double timeout) {
    pthread_mutex_lock(&map->lock);
    for (size_t index = 0; !map->self.run && index < PT_SLICES; index++) map->listed_until[index] = pt_now();
    map->self = *self;
    map->claims = (view_list){.run = self->run, .ps_num = self->ps_num};
    pontis_error *err = publish(map);
    pthread_mutex_unlock(&map->lock);
    return err ? err : pt_slice_map_await(map, timeout);
}

pontis_error *pt_slice_map_claim(pt_slice_map *map, size_t group, pt_view view) {
    pthread_mutex_lock(&map->lock);
    map->claims.views[group] = view;
    pontis_error *err = publish(map);
    pthread_mutex_unlock(&map->lock);
    return err;
}
