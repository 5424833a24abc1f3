#include "trainer/tables/names.h"

#include "client/queries/result.h"
#include "common/base/clock.h"
#include "trainer/tables/roll.h"

static pontis_error *check_patience(const pt_table_caller *caller, const char *name, double started) {
    const double timeout = caller->store->conf.call_timeout;
    if (pt_now() - started <= timeout) return NULL;
    return PT_ERROR(PT_ETIMEOUT,
                    "gave up after %g s (call_timeout): other clients keep changing the table \"%s\"",
                    timeout, name);
}

static Pontis__Ps__TableState state_of(const pt_table_facts *facts) {
    Pontis__Ps__TableState state = PONTIS__PS__TABLE_STATE__INIT;
    state.version = facts->version;
    state.live = facts->live;
    state.creating = facts->creating;
    state.loading = facts->loading;
    return state;
}

/* How the replies of all groups stand to group 0's. */
typedef struct {
    uint64_t least_version, most_version;
    bool any_is_live;
    bool all_are_creating, all_are_loading; /* the same generation as it */
} agreement;

static pontis_error *read_states(const pt_table_caller *caller, size_t groups, pt_table_facts *facts,
                                 agreement *out) {
    Pontis__Ps__TableState state;
    pontis_error *err = pt_table_caller_state(caller, 0, &state);
    if (err) return err;
    *facts = (pt_table_facts){
        .version = state.version, .live = state.live, .creating = state.creating, .loading = state.loading};
    *out = (agreement){state.version, state.version, .all_are_creating = true, .all_are_loading = true};
    if (state.live) err = pt_table_config_read(state.config.data, state.config.len, &facts->config);
    for (size_t g = 0; !err && g < groups; g++) {
        err = pt_table_caller_state(caller, g, &state);
        out->least_version = PT_MIN(out->least_version, state.version);
        out->most_version = PT_MAX(out->most_version, state.version);
        out->any_is_live |= state.live != 0;
        out->all_are_creating &= state.creating == facts->creating;
        out->all_are_loading &= state.loading == facts->loading;
        facts->is_lost |= state.live != facts->live;
        facts->rows += state.rows;
        facts->steps = PT_MAX(facts->steps, state.steps);
        facts->loaded_rows += state.loaded_rows;
    }
    return err;
}

static pontis_error *change(pt_table_caller *caller, Pontis__Ps__TableCall fields, pt_table_facts *facts,
                            agreement *out) {
    Pontis__Ps__TableState state = state_of(facts);
    /* By the clock, no generation has the number of one that restarted servers have forgotten. */
    if (fields.action) state.version = PT_MAX(state.version + 1, (uint64_t)pt_wall_micros());
    fields.state = &state;
    const size_t groups = fields.action ? 1 : caller->store->groups;
    pt_table_caller_begin(caller, fields);
    pontis_error *err = pt_table_caller_call(caller, "TableChange", groups);
    return err ? err : read_states(caller, groups, facts, out);
}

pontis_error *pt_table_look_up(pt_table_caller *caller, const char *name, pt_table_facts *out) {
    const size_t groups = caller->store->groups;
    const double started = pt_now();
    pontis_error *err = pt_table_check_name(name);
    for (uint64_t seen = 0; !err; err = check_patience(caller, name, started)) {
        agreement all = {0};
        pt_table_caller_begin(caller, pt_table_call_for(name, 0));
        err = pt_table_caller_call(caller, "TableFind", groups);
        if (!err) err = read_states(caller, groups, out, &all);
        if (!err && out->version < seen) { /* group 0 has forgotten what it decided */
            *out = (pt_table_facts){.version = all.most_version, .is_lost = all.any_is_live};
            return NULL;
        }
        if (!err && all.least_version < out->version)
            err = change(caller, pt_table_call_for(name, 0), out, &all);
        if (err || all.least_version == all.most_version) return err;
        seen = all.most_version;
    }
    return err;
}

pontis_error *pt_table_begin(pt_table_caller *caller, const char *name, Pontis__Ps__TableAction action,
                             const pt_table_config *config, const pt_table_facts *facts,
                             uint64_t *generation) {
    const bool is_load = action == PONTIS__PS__TABLE_ACTION__LOAD;
    const double started = pt_now();
    pt_table_facts now = *facts;
    pontis_error *err = NULL;
    for (agreement all = {0}; !err; err = check_patience(caller, name, started)) {
        Pontis__Ps__TableCall fields = pt_table_call_for(name, 0);
        fields.config = (ProtobufCBinaryData){sizeof *config, (uint8_t *)config};
        fields.action = action;
        err = change(caller, fields, &now, &all);
        *generation = fields.generation = is_load ? now.loading : now.creating;
        if (err || !*generation) return err;
        fields.action = PONTIS__PS__TABLE_ACTION__FOLLOW;
        err = change(caller, fields, &now, &all);
        if (err || (is_load ? now.loading == *generation && all.all_are_loading
                            : now.creating == *generation && all.all_are_creating))
            return err;
    }
    return err;
}

pontis_error *pt_table_end(pt_table_caller *caller, const char *name, Pontis__Ps__TableAction action,
                           uint64_t generation, pt_table_facts *facts) {
    Pontis__Ps__TableCall fields = pt_table_call_for(name, generation);
    fields.action = action;
    pontis_error *err = change(caller, fields, facts, &(agreement){0});
    return err ? err : pt_table_look_up(caller, name, facts);
}

/* A table is on the roll only after it is live, and leaves the roll first. So it is lost if it is on the roll
 * both before and after it is found missing. */
static pontis_error *look_up_with_roll(pt_table_caller *caller, const char *name, pt_table_facts *out) {
    pontis_error *err = NULL;
    bool is_listed = true;
    for (int look = 0; !err && is_listed && look < 2; look++) {
        err = pt_table_look_up(caller, name, out);
        if (err || out->live || out->is_lost) return err;
        err = pt_table_roll_has(caller->store, name, &is_listed);
    }
    out->is_lost = is_listed;
    return err;
}

static pontis_error *refuse_unless_live(const char *name, const pt_table_facts *facts) {
    if (facts->is_lost)
        return PT_ERROR(PT_EDATA,
                        "the table \"%s\" has lost rows, since a server was restarted with no replica to "
                        "take over: load it from a file, or drop it",
                        name);
    return facts->live ? NULL : PT_ERROR(PT_ENOTFOUND, "there is no table \"%s\"", name);
}

static pontis_error *find_live(pt_table_caller *caller, const char *name, pt_table_facts *out) {
    pontis_error *err = look_up_with_roll(caller, name, out);
    return err ? err : refuse_unless_live(name, out);
}

pontis_error *pt_table_new(pontis_table_store *store, const char *name, const pt_table_facts *facts,
                           pontis_table **out) {
    pontis_table *table = *out = malloc(sizeof *table);
    if (!table) return pt_out_of_memory();
    *table = (pontis_table){.store = store, .config = facts->config, .generation = facts->live};
    snprintf(table->name, sizeof table->name, "%s", name);
    for (size_t s = 0; s < PT_TABLE_SETTINGS; s++)
        table->settings[s] = pt_table_setting_text(&table->config, s);
    return NULL;
}

pontis_error *pontis_table_create(pontis_table_store *store, const char *name,
                                  const pontis_table_settings *settings, pontis_table **out) {
    *out = NULL;
    pt_table_config config;
    pt_table_facts facts = {0};
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_config_of(settings, &config);
    if (!err) err = pt_table_caller_take(store, &caller);
    if (!err) err = look_up_with_roll(caller, name, &facts);
    for (const double started = pt_now(); !err && !facts.live && !facts.is_lost;) {
        uint64_t generation = 0;
        err = check_patience(caller, name, started);
        if (!err)
            err =
                pt_table_begin(caller, name, PONTIS__PS__TABLE_ACTION__CREATE, &config, &facts, &generation);
        if (!err) err = pt_table_end(caller, name, PONTIS__PS__TABLE_ACTION__COMMIT, generation, &facts);
    }
    if (!err) err = refuse_unless_live(name, &facts);
    if (!err) err = pt_table_config_compare(name, &facts.config, &config);
    if (!err) err = pt_table_roll_set(store, name, true);
    if (!err) err = pt_table_new(store, name, &facts, out);
    return pt_table_caller_return(caller, err);
}

pontis_error *pontis_table_open(pontis_table_store *store, const char *name, pontis_table **out) {
    *out = NULL;
    pt_table_facts facts = {0};
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_caller_take(store, &caller);
    if (!err) err = find_live(caller, name, &facts);
    if (!err) err = pt_table_new(store, name, &facts, out);
    return pt_table_caller_return(caller, err);
}

void pontis_table_close(pontis_table *table) {
    free(table);
}

pontis_error *pontis_table_drop(pontis_table_store *store, const char *name) {
    pt_table_facts facts = {0};
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_caller_take(store, &caller);
    if (!err) err = look_up_with_roll(caller, name, &facts);
    if (!err && !facts.is_lost && !facts.creating && !facts.loading) err = refuse_unless_live(name, &facts);
    if (!err) err = pt_table_roll_set(store, name, false);
    if (!err) err = pt_table_end(caller, name, PONTIS__PS__TABLE_ACTION__DROP, 0, &facts);
    return pt_table_caller_return(caller, err);
}

static int by_name_and_latest(const void *left, const void *right) {
    const Pontis__Ps__TableState *a = left, *b = right;
    const int order = strcmp(a->name, b->name);
    if (order) return order;
    return a->version != b->version ? (a->version < b->version ? 1 : -1) : !a->live - !b->live;
}

/* Every group is asked, so that a table that group 0 has lost is listed too. */
static pontis_error *list_names(pt_table_caller *caller, pt_reply *reply) {
    pt_buffer *states = caller->scratch;
    states->size = 0;
    pt_table_caller_begin(caller, pt_table_call_for("", 0));
    pontis_error *err = pt_table_caller_call(caller, "TableFind", caller->store->groups);
    for (size_t g = 0; !err && g < caller->store->groups; g++) {
        const Pontis__Ps__Reply *own = pt_table_caller_reply(caller, g);
        for (size_t t = 0; !err && t < own->n_tables; t++)
            err = pt_buffer_append(states, own->tables[t], sizeof *own->tables[t]);
    }
    Pontis__Ps__TableState *all = states->data;
    const size_t count = states->size / sizeof *all;
    if (count) qsort(all, count, sizeof *all, by_name_and_latest);
    if (!err)
        err = pt_reply_begin(reply, (pt_shape){.arrays = PT_BIT(PT_ARRAY_VALUES), .value_size = 1}, count);
    for (size_t t = 0; !err && t < count; t++)
        if (all[t].live && (!t || strcmp(all[t].name, all[t - 1].name) != 0))
            err = pt_reply_add_row(reply, PT_ARRAY_VALUES, all[t].name, strlen(all[t].name) + 1);
    return err;
}

pontis_error *pontis_table_list(pontis_table_store *store, pontis_result *result) {
    if (!result) return PT_ERROR(PT_EINVAL, "the result is NULL");
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_caller_take(store, &caller);
    if (!err) err = list_names(caller, &result->reply);
    return pt_result_end(result, pt_table_caller_return(caller, err));
}

size_t pontis_table_width(const pontis_table *table) {
    return table->config.width;
}

pontis_key_kind pontis_table_key_kind(const pontis_table *table) {
    return (pontis_key_kind)table->config.keys;
}

const char *pontis_table_setting(const pontis_table *table, const char *name) {
    const size_t number = name ? pt_table_setting_number(name) : PT_TABLE_SETTINGS;
    return number < PT_TABLE_SETTINGS && *table->settings[number].text ? table->settings[number].text : NULL;
}

pontis_error *pt_table_take_caller(const pontis_table *table, pt_table_caller **out) {
    *out = NULL;
    return table ? pt_table_caller_take(table->store, out) : PT_ERROR(PT_EINVAL, "the table is NULL");
}

static pontis_error *refresh(pontis_table *table, pt_table_caller *caller, pt_table_facts *facts) {
    pontis_error *err = find_live(caller, table->name, facts);
    if (!err) err = pt_table_config_compare(table->name, &facts->config, &table->config);
    if (!err) table->generation = facts->live;
    return err;
}

bool pt_table_has_moved(pontis_table *table, pt_table_caller *caller, uint64_t generation,
                        pontis_error **err) {
    if (!*err || (*err)->code != PT_ENOTFOUND) return false;
    pt_table_facts facts = {0};
    pontis_error *reason = refresh(table, caller, &facts);
    if (!reason && facts.live == generation) return false;
    pt_error_free(*err);
    *err = reason;
    return !reason;
}

pontis_error *pontis_table_describe(pontis_table *table, uint64_t *rows, uint64_t *steps) {
    pt_table_facts facts = {0};
    pt_table_caller *caller = NULL;
    pontis_error *err = pt_table_take_caller(table, &caller);
    if (!err) err = refresh(table, caller, &facts);
    if (rows) *rows = err ? 0 : facts.rows;
    if (steps) *steps = err ? 0 : facts.steps;
    return pt_table_caller_return(caller, err);
}
