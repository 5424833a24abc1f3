#include "trainer/tables/group.h"

#include "common/base/clock.h"

#define MAX_SHARES 512
#define MAX_NAMES 4096 /* beyond that, the dropped one that came first is forgotten */

typedef struct {
    char text[PT_MAX_TABLE_NAME + 1];
    uint64_t version;
} known_name;

static size_t share_count(const pt_table_group *self) {
    return self->tables.size / sizeof(pt_table_share *);
}

static pt_table_share *share_at(const pt_table_group *self, size_t index) {
    return ((pt_table_share **)self->tables.data)[index];
}

static pt_table_share *share_of(const pt_table_group *self, const char *name, pt_table_role role) {
    for (size_t t = 0; t < share_count(self); t++)
        if (share_at(self, t)->role == role && !strcmp(share_at(self, t)->name, name))
            return share_at(self, t);
    return NULL;
}

static pt_table_share *generation_of(const pt_table_group *self, const char *name, uint64_t generation) {
    for (size_t t = 0; t < share_count(self); t++)
        if (share_at(self, t)->generation == generation && !strcmp(share_at(self, t)->name, name))
            return share_at(self, t);
    return NULL;
}

pontis_error *pt_table_group_share(const pt_table_group *group, const pt_ps_call *call, pt_table_role role,
                                   pt_table_share **out) {
    const Pontis__Ps__TableCall *asked = call->request->table;
    *out = generation_of(group, asked->name, asked->generation);
    if (*out && (*out)->role == role) return NULL;
    return PT_ERROR(PT_ENOTFOUND, "it has no table %s of that generation",
                    pt_show(pt_string_view_of(asked->name)).text);
}

pt_row_map *pt_table_group_rows(void *state, uint64_t *number) {
    const pt_table_group *self = state;
    size_t low = 0;
    for (size_t high = share_count(self); low < high;) {
        const size_t middle = (low + high) / 2;
        if (share_at(self, middle)->number < *number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == share_count(self)) return NULL;
    *number = share_at(self, low)->number;
    return &share_at(self, low)->rows;
}

void pt_table_group_end_snapshots(pt_table_group *group, uint64_t id, const pt_table_share *table) {
    pt_table_snapshot *list = group->snapshots.data;
    size_t kept = 0;
    for (size_t s = 0; s < group->snapshots.size / sizeof *list; s++)
        if (list[s].id == id || list[s].table == table || pt_now() - list[s].read_at > list[s].lapse_seconds)
            pt_row_snapshot_free(list[s].rows);
        else
            list[kept++] = list[s];
    group->snapshots.size = kept * sizeof *list;
}

static pontis_error *add_share(pt_table_group *self, pt_table_share facts) {
    pt_table_share *table = malloc(sizeof *table);
    if (!table) return pt_out_of_memory();
    *table = facts;
    table->rows = (pt_row_map){.row_bytes = pt_keyed_row_bytes(pt_table_row_floats(&facts.config)),
                               .stamp_is_key = facts.config.keys == PONTIS_KEYS_IDS};
    pontis_error *err = pt_buffer_append(&self->tables, (const void *)&table, sizeof(pt_table_share *));
    if (err) free(table);
    return err;
}

/* It accepts NULL. */
static void remove_share(pt_table_group *self, pt_table_share *table) {
    if (!table) return;
    pt_table_share **list = self->tables.data;
    size_t kept = 0;
    for (size_t t = 0; t < share_count(self); t++)
        if (list[t] != table) list[kept++] = list[t];
    self->tables.size = kept * sizeof(pt_table_share *);
    pt_table_group_end_snapshots(self, 0, table);
    pt_row_map_free(&table->rows);
    free(table);
}

pontis_error *pt_table_group_open(void *context, pt_ps_group place, void **state) {
    (void)context;
    pt_table_group *self = *state = malloc(sizeof *self);
    if (!self) return pt_out_of_memory();
    *self = (pt_table_group){.place = place};
    return NULL;
}

void pt_table_group_close(void *state) {
    pt_table_group *self = state;
    while (share_count(self)) remove_share(self, share_at(self, 0));
    pt_buffer_free(&self->names);
    pt_buffer_free(&self->tables);
    pt_buffer_free(&self->snapshots);
    free(self);
}

pontis_error *pt_table_group_summarize(void *state, pt_buffer *summary) {
    const pt_table_group *self = state;
    pontis_error *err = NULL;
    const uint64_t counts[] = {self->next_number, share_count(self)};
    pt_summary_put(summary, counts, sizeof counts, &err);
    pt_summary_put(summary, self->names.data, self->names.size, &err);
    for (size_t t = 0; t < share_count(self); t++)
        pt_summary_put(summary, share_at(self, t), offsetof(pt_table_share, rows), &err);
    return err;
}

pontis_error *pt_table_group_restore(void *context, pt_ps_group place, pt_string_view summary, void **state) {
    pontis_error *err = pt_table_group_open(context, place, state);
    if (err) return err;
    pt_table_group *self = *state;
    uint64_t counts[2] = {0};
    pt_summary_take(&summary, counts, sizeof counts, &err);
    self->next_number = counts[0];
    pt_summary_take_items(&summary, sizeof(known_name), &self->names, &err);
    for (size_t n = 0; n < self->names.size / sizeof(known_name); n++)
        ((known_name *)self->names.data)[n].text[PT_MAX_TABLE_NAME] = '\0';
    for (size_t t = 0; !err && t < counts[1]; t++) {
        pt_table_share facts = {0};
        pt_summary_take(&summary, &facts, offsetof(pt_table_share, rows), &err);
        facts.name[PT_MAX_TABLE_NAME] = '\0';
        if (!err) err = pt_table_config_read(&facts.config, sizeof facts.config, &facts.config);
        if (!err) err = add_share(self, facts);
    }
    return err;
}

static known_name *find_name(const pt_table_group *self, const char *name) {
    known_name *names = self->names.data;
    for (size_t n = 0; n < self->names.size / sizeof *names; n++)
        if (!strcmp(names[n].text, name)) return &names[n];
    return NULL;
}

static uint64_t version_of(const pt_table_group *self, const char *name) {
    const known_name *known = find_name(self, name);
    return known ? known->version : 0;
}

static bool is_dropped(const pt_table_group *self, const char *name) {
    return !share_of(self, name, PT_TABLE_LIVE) && !share_of(self, name, PT_TABLE_CREATING) &&
           !share_of(self, name, PT_TABLE_LOADING);
}

static pontis_error *set_version(pt_table_group *self, const char *name, uint64_t version) {
    known_name *known = find_name(self, name), *names = self->names.data, fresh = {.version = version};
    if (known) {
        known->version = version;
        return NULL;
    }
    for (size_t n = 0; self->names.size == MAX_NAMES * sizeof *names && n < MAX_NAMES; n++) {
        if (!is_dropped(self, names[n].text)) continue;
        memmove(&names[n], &names[n + 1], (MAX_NAMES - n - 1) * sizeof *names);
        self->names.size -= sizeof *names;
    }
    snprintf(fresh.text, sizeof fresh.text, "%s", name);
    return pt_buffer_append(&self->names, &fresh, sizeof fresh);
}

/* The reply has copies, since a caller in this process reads it without the lock. */
static pontis_error *describe(const pt_table_group *self, const char *name, pt_ps_call *call) {
    Pontis__Ps__TableState *state = pt_arena_alloc(&call->memory, 1, sizeof *state);
    pt_table_config *config = pt_arena_alloc(&call->memory, 1, sizeof *config);
    char *text = pt_arena_strdup(&call->memory, name);
    if (!state || !config || !text) return pt_out_of_memory();
    pontis__ps__table_state__init(state);
    call->reply.tables[call->reply.n_tables++] = state;
    state->name = text;
    state->version = version_of(self, name);
    const pt_table_share *live = share_of(self, name, PT_TABLE_LIVE),
                         *creating = share_of(self, name, PT_TABLE_CREATING),
                         *loading = share_of(self, name, PT_TABLE_LOADING);
    if (creating) state->creating = creating->generation;
    if (loading) state->loading = loading->generation;
    if (loading) state->loaded_rows = loading->rows.count;
    if (!live) return NULL;
    *config = live->config;
    state->live = live->generation;
    state->config = (ProtobufCBinaryData){sizeof *config, (uint8_t *)config};
    state->rows = live->rows.count;
    state->steps = live->steps;
    return NULL;
}

pontis_error *pt_table_group_find(void *state, pt_ps_call *call) {
    const pt_table_group *self = state;
    const char *name = call->request->table->name;
    const known_name *names = self->names.data;
    const size_t count = *name ? 1 : self->names.size / sizeof *names;
    call->reply.tables = pt_arena_alloc(&call->memory, count, sizeof(Pontis__Ps__TableState *));
    pontis_error *err = call->reply.tables ? NULL : pt_out_of_memory();
    for (size_t n = 0; !err && n < count; n++) err = describe(self, *name ? name : names[n].text, call);
    return err;
}

static bool brings_config(const Pontis__Ps__TableCall *asked) {
    return asked->config.len || asked->action == PONTIS__PS__TABLE_ACTION__CREATE ||
           asked->action == PONTIS__PS__TABLE_ACTION__LOAD;
}

pontis_error *pt_table_group_check_change(void *state, pt_ps_call *call) {
    const pt_table_group *self = state;
    const Pontis__Ps__TableCall *asked = call->request->table;
    if (!asked->state || asked->state->version > INT64_MAX ||
        (unsigned)asked->action > PONTIS__PS__TABLE_ACTION__DROP || (asked->action && self->place.index))
        return PT_ERROR(PT_EINVAL, "that is no change for group %zu", self->place.index);
    pontis_error *err = pt_table_check_name(asked->name);
    if (!err && brings_config(asked))
        err = pt_table_config_read(asked->config.data, asked->config.len, &(pt_table_config){0});
    if (err) return err;
    /* The other groups have some to spare, for the drops that they have not heard of. */
    if (brings_config(asked) && (asked->action || self->place.index) &&
        share_count(self) >= (asked->action ? 1 : 2) * (size_t)MAX_SHARES)
        return PT_ERROR(PT_ELIMIT, "a store holds at most %d tables, counting those that are being loaded",
                        MAX_SHARES);
    const pt_table_share *live = share_of(self, asked->name, PT_TABLE_LIVE),
                         *next = generation_of(self, asked->name, asked->generation);
    return asked->action == PONTIS__PS__TABLE_ACTION__COMMIT && live && next
               ? pt_table_config_compare(asked->name, &live->config, &next->config)
               : NULL;
}

/* In place of the one that has the role. */
static pontis_error *begin_generation(pt_table_group *self, const Pontis__Ps__TableCall *asked,
                                      uint64_t generation, pt_table_role role) {
    pt_table_share facts = {.number = self->next_number++, .generation = generation, .role = role};
    snprintf(facts.name, sizeof facts.name, "%s", asked->name);
    remove_share(self, share_of(self, asked->name, role));
    pontis_error *err = pt_table_config_read(asked->config.data, asked->config.len, &facts.config);
    return err ? err : add_share(self, facts);
}

static pontis_error *follow(pt_table_group *self, const Pontis__Ps__TableCall *asked) {
    const Pontis__Ps__TableState *decided = asked->state;
    if (!self->place.index || decided->version < version_of(self, asked->name)) return NULL;
    const uint64_t generations[PT_TABLE_ROLES] = {decided->live, decided->creating, decided->loading};
    pontis_error *err = set_version(self, asked->name, decided->version);
    for (pt_table_role role = 0; !err && role < PT_TABLE_ROLES; role++) {
        pt_table_share *table = share_of(self, asked->name, role);
        if (table && table->generation == decided->live)
            table->role = PT_TABLE_LIVE;
        else if (table && table->generation != generations[role])
            remove_share(self, table);
        /* Never the live one: a group that lacks that has lost it. */
        if (role != PT_TABLE_LIVE && asked->config.len && asked->generation &&
            asked->generation == generations[role] && !generation_of(self, asked->name, asked->generation))
            err = begin_generation(self, asked, asked->generation, role);
    }
    return err;
}

static pontis_error *decide(pt_table_group *self, const Pontis__Ps__TableCall *asked) {
    const char *name = asked->name;
    const uint64_t version = PT_MAX(version_of(self, name) + 1, asked->state->version);
    pt_table_share *live = share_of(self, name, PT_TABLE_LIVE),
                   *creating = share_of(self, name, PT_TABLE_CREATING),
                   *named = generation_of(self, name, asked->generation);
    pontis_error *err = NULL;
    switch (asked->action) {
    case PONTIS__PS__TABLE_ACTION__CREATE:
        /* Ranks that create one table at once all help with the same generation. */
        if (live ||
            (creating && !memcmp((const char *)&creating->config, asked->config.data, asked->config.len)))
            return NULL;
        err = begin_generation(self, asked, version, PT_TABLE_CREATING);
        break;
    case PONTIS__PS__TABLE_ACTION__LOAD:
        err = begin_generation(self, asked, version, PT_TABLE_LOADING);
        break;
    case PONTIS__PS__TABLE_ACTION__COMMIT:
        if (!named || named == live) return NULL;
        remove_share(self, live);
        if (creating != named) remove_share(self, creating);
        named->role = PT_TABLE_LIVE;
        break;
    case PONTIS__PS__TABLE_ACTION__DISCARD:
        if (!named || named == live) return NULL;
        remove_share(self, named);
        break;
    default:
        for (pt_table_role role = 0; role < PT_TABLE_ROLES; role++)
            remove_share(self, share_of(self, name, role));
    }
    return err ? err : set_version(self, name, version);
}

pontis_error *pt_table_group_change(void *state, pt_ps_call *call) {
    const Pontis__Ps__TableCall *asked = call->request->table;
    pontis_error *err = asked->action ? decide(state, asked) : follow(state, asked);
    return err ? err : pt_table_group_find(state, call);
}
